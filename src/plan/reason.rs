//! Why a plan does what it does, or cannot. `render` words these, and the JSON plan carries their codes.

use std::fmt;
use std::sync::Arc;

use crate::model::{Address, Key, Operation, Remedy};
use crate::resource::Dependent;

/// One reason for a change's action. A `title` is the object as its kind describes it.
#[derive(Clone, Debug, PartialEq)]
pub enum Reason {
    // Why an object is made or replaced.
    DeletedOutside(Key),
    /// The attribute at this path changed, and `lifecycle.replace_on` names it.
    ReplaceOn(String),
    /// The kind knows that only a new object will do.
    Outdated,
    ReplaceRequested,
    /// What the attribute at this path names has been made anew, or is about to be, and `lifecycle.replace_on` names it.
    SourceRebuilt(&'static str),
    /// This instance has been replaced, or is about to be, and `lifecycle.replace_with` names it.
    ReplaceWith(Address),
    /// The object at this key is destroyed only once its successor is ready.
    CreatesFirst(Key),
    /// The block has come to name another key than that of its object.
    KeyChanged {
        address: Address,
        key: Key,
        title: String,
    },

    /// `watch --heal` gives it the values that were last applied.
    Healing,

    // Why an object goes to its node.
    /// The text is its kind's.
    Placed(String),
    /// It is on this node or is meant for it, and the stack keeps off it.
    Drained(String),

    // Why an object is destroyed or forgotten.
    /// An earlier run has made its successor.
    Superseded {
        title: String,
        successor: Key,
    },
    /// An earlier run began to make it as a successor, and it is no longer what the manifest asks for.
    Abandoned {
        title: String,
        predecessor: Key,
    },
    Removed {
        title: String,
    },
    /// Destroying it would leave the stack empty.
    LastObject,
    Retained {
        title: String,
    },
    /// It is a singleton, which is never deleted.
    LeftAsItIs {
        title: String,
    },
    AlreadyGone(Key),
    /// An object of another kind has its key. The text is its kind's.
    Displaced(String),
    NoLongerOurs(Stranger),

    /// The user has asked for this safeguard before the change.
    PrecededBy(Operation),

    // Collisions.
    Taken(Stranger),
    /// The object that is taken seems to be this instance's, without its marker.
    MarkerLost(Address),
    /// The object that is taken seems to be this instance's, under another key.
    Restored(Address),
    /// The declared key is free, and the instance's object seems to be at this one.
    RestoredElsewhere {
        address: Address,
        key: Key,
        is_recorded: bool,
    },
    /// The object is the stack's, under an address that nothing ties to this block.
    OtherAddress {
        key: Key,
        title: String,
        from: Address,
    },
    /// The block names another key, and its old object seems only to have lost its marker.
    FormerUnmarked {
        stranger: Stranger,
        address: Address,
    },
    /// The block names another key, and both objects exist.
    BothExist {
        address: Address,
        key: Key,
    },
    /// A block that left the manifest may have been renamed to `heir`, and its object has lost its marker.
    RenamedUnmarked {
        key: Key,
        address: Address,
        heir: Address,
    },
    ClaimedTwice {
        key: Key,
        claimants: Arc<[Address]>,
    },

    // Refusals.
    ProtectedFromDestroy {
        title: String,
        address: Address,
    },
    ProtectedFromReplace {
        title: String,
        address: Address,
    },
    /// This instance's block still names the object.
    StillNamed(Address),
    InUse(Vec<Dependent>),
    /// The slot at `path` cannot take its volume.
    VolumeTaken {
        path: String,
        by: VolumeHolder,
    },
    /// The object cannot be seen or managed. The text is its kind's.
    Blocked(String),
    /// The change will not be made, whatever the flags. The text is its kind's.
    Refused(String),

    // Why a change is deferred.
    /// The object cannot be read or changed now. The text is its kind's.
    Unavailable(String),
    /// This object cannot be read, and might be the instance's.
    MightExist(Key),
    NoQuorum,
    /// It stays on the drained `node`.
    CannotLeave {
        node: String,
        why: String,
    },
    AwaitsValue(Arc<str>),
    /// Its object still belongs to a group whose keys are not known.
    GroupAwaitsValue {
        group: String,
        awaits: Arc<str>,
    },
    /// It comes after this instance or group, which is deferred.
    AfterDeferred(String),
}

/// An object that is not the stack's own.
#[derive(Clone, Debug, PartialEq)]
pub struct Stranger {
    pub key: Key,
    pub title: String,
    pub owner: Owner,
}

/// Whose an object is that is not the stack's own.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Owner {
    Nobody,
    /// It has a marker that cannot be read.
    Unknown,
    /// A stack of this one's name, whose state is another or was lost.
    Namesake {
        stack: String,
        address: String,
        lineage: String,
    },
    Other {
        stack: String,
        address: String,
    },
}

/// What keeps a volume from being attached.
#[derive(Clone, Debug, PartialEq)]
pub enum VolumeHolder {
    /// The plan deletes it along with this instance.
    Deleter(Address),
    /// This instance attaches it too.
    Rival(Address),
    /// This object has it, and takes one from the taker in return.
    Swapper(Key),
    Keeper(Key),
}

impl Reason {
    /// A word for scripts. Codes may be added, and none is ever changed.
    pub fn code(&self) -> &'static str {
        match self {
            Self::DeletedOutside(_) => "deleted_outside",
            Self::ReplaceOn(_) => "replace_on",
            Self::Outdated => "outdated",
            Self::ReplaceRequested => "replace_requested",
            Self::Healing => "healing",
            Self::SourceRebuilt(_) => "source_rebuilt",
            Self::ReplaceWith(_) => "replace_with",
            Self::CreatesFirst(_) => "create_before_destroy",
            Self::Placed(_) => "placed",
            Self::Drained(_) => "drained",
            Self::CannotLeave { .. } => "cannot_move",
            Self::Superseded { .. } => "superseded",
            Self::Abandoned { .. } => "abandoned",
            Self::KeyChanged { .. } => "id_changed",
            Self::Removed { .. } => "removed",
            Self::LastObject => "last_object",
            Self::Retained { .. } | Self::LeftAsItIs { .. } => "retained",
            Self::AlreadyGone(_) => "already_gone",
            Self::Displaced(_) | Self::NoLongerOurs(_) => "no_longer_ours",
            Self::PrecededBy(_) => "safeguard",
            Self::Taken(_) | Self::BothExist { .. } => "taken",
            Self::MarkerLost(_) | Self::FormerUnmarked { .. } | Self::RenamedUnmarked { .. } => "marker_lost",
            Self::Restored(_) | Self::RestoredElsewhere { .. } => "restored",
            Self::OtherAddress { .. } => "other_address",
            Self::ClaimedTwice { .. } => "claimed_twice",
            Self::ProtectedFromDestroy { .. } | Self::ProtectedFromReplace { .. } => "protected",
            Self::StillNamed(_) | Self::InUse(_) => "in_use",
            Self::VolumeTaken { .. } => "volume_attached",
            Self::Blocked(_) => "blocked",
            Self::Refused(_) => "refused",
            Self::Unavailable(_) | Self::MightExist(_) => "unavailable",
            Self::AwaitsValue(_) | Self::GroupAwaitsValue { .. } => "awaits_value",
            Self::NoQuorum => "no_quorum",
            Self::AfterDeferred(_) => "after_deferred",
        }
    }

    /// The way forward that goes with this reason, beyond any consent that the change needs.
    pub fn remedy(&self) -> Option<Remedy> {
        Some(match self {
            Self::Taken(stranger) | Self::NoLongerOurs(stranger) => return stranger.owner.remedy(),
            Self::MarkerLost(address) => Remedy::ForgetIfOther(address.clone()),
            Self::Restored(address) => Remedy::RenameRestored(Some(address.clone())),
            Self::RestoredElsewhere { address, key, is_recorded } => {
                Remedy::TakeRestored { key: key.clone(), recorded: is_recorded.then(|| address.clone()) }
            }
            Self::OtherAddress { from, .. } => Remedy::ConfirmMove(from.clone()),
            Self::FormerUnmarked { address, .. } => Remedy::RevertKeyOrForget(address.clone()),
            Self::RenamedUnmarked { address, .. } => Remedy::ConfirmRenameOrForget(address.clone()),
            Self::ProtectedFromDestroy { address, .. } | Self::ProtectedFromReplace { address, .. } => {
                Remedy::Unprotect(address.clone())
            }
            Self::VolumeTaken { by: VolumeHolder::Rival(_) | VolumeHolder::Keeper(_), .. } => Remedy::DeclareShared,
            Self::VolumeTaken { by: VolumeHolder::Swapper(_), .. } => Remedy::DetachFirst,
            Self::MightExist(_) => Remedy::DeclareKey,
            _ => return None,
        })
    }
}

impl Owner {
    pub fn remedy(&self) -> Option<Remedy> {
        match self {
            Self::Namesake { lineage, .. } => Some(Remedy::RebuildState(lineage.clone())),
            _ => None,
        }
    }
}

/// Completes "VMID 104 is taken by "web" (running), …".
impl fmt::Display for Owner {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Nobody => f.write_str("which this stack does not own"),
            Self::Unknown => f.write_str("whose pxctl marker cannot be read"),
            Self::Namesake { stack, address, .. } => {
                write!(f, "which is {address} of a stack that is also called {stack}, but is not in this state")
            }
            Self::Other { stack, address } => write!(f, "which stack {stack} owns as {address}"),
        }
    }
}
