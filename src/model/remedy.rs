//! The ways forward that pxctl suggests. `render` words them, since each front end has its own flags and commands.

use super::{Address, InstanceKey, Key};

/// What the user can do about a reason, a problem or a note.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Remedy {
    /// Put an unchangeable value back, or replace the object.
    RevertOrReplace(Address),
    /// Change the attribute by hand and ignore it from then on, or replace the object.
    IgnoreOrReplace { path: String, address: Address },
    /// Replace the object, if the change is to have an effect.
    ReplaceToRebuild(Address),
    /// Replace the object, to get a new secret.
    ReplaceForSecret(Address),
    /// Restart the object, so that what is pending takes effect.
    Restart(Key),
    /// Release the object in the stack that has it, or take it over.
    TakeOver(Key),
    /// Lift `lifecycle.protect` in an apply of its own.
    Unprotect(Address),
    /// Confirm that the block is the one that had this address.
    ConfirmMove(Address),
    /// The same for the one member of a group that has the key `to`.
    ConfirmMemberMove { to: InstanceKey, from: Address },
    /// Say that the object passes from this address to another.
    HandOver(Address),
    /// Confirm that a block was renamed from this address, or else forget its object.
    ConfirmRenameOrForget(Address),
    /// Keep the object that an address has had so far.
    KeepFormer { key: Key, address: Address },
    /// Forget the instance's record, if the object at its key is someone else's.
    ForgetIfOther(Address),
    /// Rename the object that came back, and forget the instance's record if it has one.
    RenameRestored(Option<Address>),
    /// Declare the key under which the object came back, or else as [`Self::RenameRestored`].
    TakeRestored { key: Key, recorded: Option<Address> },
    /// Put the old key back in order to take the object back, or forget it.
    RevertKeyOrForget(Address),
    /// Declare a key, so that no search is needed.
    DeclareKey,
    /// Rebuild the state that has this lineage.
    RebuildState(String),
    /// Declare that guests share the volume safely.
    DeclareShared,
    /// Detach the volumes in one apply, and attach them in the next.
    DetachFirst,
    /// Drain this node again.
    Drain(String),
    /// End the drain of this node.
    UndoDrain(String),
    /// Write a line of the manifest thus. The line may hold secrets that only their place gives away.
    Rewrite { advice: &'static str, line: String },
}
