//! What a kind is given: the object as wanted, as recorded and as seen.

use std::any::Any;
use std::fmt;
use std::path::Path;
use std::sync::Arc;

use super::{Lifecycle, Marker};
use crate::model::{Address, Digests, InstanceKey, Key, Record};
use crate::pve::Cluster;
use crate::schema::Attributes;

/// The fact of an object that pxctl began to make and has not finished.
pub const FRESH: &str = "fresh";

/// Which of the computed values that cost a request are referenced.
#[derive(Clone, Copy, Debug, Default)]
pub struct ReferencedValues {
    pub ipv4: bool,
    pub ipv6: bool,
}

/// An instance as its manifest declares it.
#[derive(Clone)]
pub struct Desired {
    pub address: Address,
    pub attributes: Attributes,
    pub lifecycle: Lifecycle,
    /// What the plan settled because the manifest left it open.
    pub choices: Attributes,
    pub referenced_values: ReferencedValues,
    /// The folder of the manifest, from which its relative paths start.
    pub folder: Arc<Path>,
}

impl Address {
    /// An object's name unless declared: `each.key`, or else the label with any index.
    pub fn default_name(&self) -> String {
        match &self.key {
            InstanceKey::None => self.label.clone(),
            InstanceKey::Index(index) => format!("{}-{index}", self.label),
            InstanceKey::Name(name) => name.clone(),
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum Identity {
    Declared(Key),
    /// Declared, and waiting for the named value.
    Unknown(Arc<str>),
    /// pxctl picks a free key when it creates the object.
    Allocated,
}

impl Identity {
    /// The key whose ID is the attributes at `paths`, joined by slashes.
    pub fn of(space: &str, attributes: &Attributes, paths: &[&str]) -> Self {
        Self::joined(space, attributes, paths, "/")
    }

    pub fn joined(space: &str, attributes: &Attributes, paths: &[&str], separator: &str) -> Self {
        let mut parts = Vec::new();
        for path in paths {
            match attributes.get(*path).map(|value| (value.awaits(), value.to_text())) {
                Some((None, Some(text))) => parts.push(text),
                Some((Some(awaited), _)) => return Self::Unknown(awaited.clone()),
                _ => return Self::Unknown((*path).into()),
            }
        }
        Self::Declared(Key::new(space, parts.join(separator)))
    }
}

/// How an instance relates to others by name, without any reference between their blocks.
#[derive(Clone, Debug, Default)]
pub struct Links {
    /// Names by which others can use it, besides its key.
    pub provides: Vec<Key>,
    /// It waits for whatever provides these.
    pub uses: Vec<Key>,
    /// It comes after whatever provides these, and can do without them.
    pub follows: Vec<Key>,
    /// Proxmox drops it, or part of it, with any of these. It waits for them too, and is put back after their replacement.
    pub rests_on: Vec<Key>,
    /// Nothing else in the stack may have these, each declared at the path beside it. Another record that has one as
    /// the name of a fact hands it over.
    pub exclusive: Vec<(Key, String)>,
    /// Keys that must stay unclaimed, each declared at the path beside it.
    pub avoids: Vec<(Key, String)>,
}

/// Whatever else a kind has read and will need when it decides.
#[derive(Clone, Default)]
pub struct Detail(Option<Arc<dyn Any + Send + Sync>>);

impl Detail {
    pub fn new(detail: impl Any + Send + Sync) -> Self {
        Self(Some(Arc::new(detail)))
    }

    pub fn get<T: Any>(&self) -> Option<&T> {
        self.0.as_ref()?.downcast_ref()
    }
}

/// Something that would break if an object were removed.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Dependent {
    pub key: Key,
    /// What it uses, as [`Links::uses`] would name it.
    pub uses: Key,
    pub hold: Hold,
}

/// How a user holds on to an object, and so what it takes to let go. Being deleted always does.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Hold {
    /// Whichever attribute has the object's name in it has to lose that.
    Name,
    /// The attribute at this path has to be dropped, or to stop naming the object.
    Attribute(String),
    /// The same for a disk of its own, which holds on even once it is detached.
    Disk(String),
    /// A snapshot of this name has it, which no manifest can change.
    Snapshot(String),
    /// No attribute stands for it.
    Fixed,
}

impl Dependent {
    pub fn new(key: Key, uses: Key) -> Self {
        Self { key, uses, hold: Hold::Name }
    }

    pub fn through(self, path: &str) -> Self {
        Self { hold: Hold::Attribute(path.to_owned()), ..self }
    }
}

/// As a message names it: `VMID 104`, `snapshot before of VMID 104`.
impl fmt::Display for Dependent {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.hold {
            Hold::Snapshot(name) => write!(f, "snapshot {name} of {}", self.key),
            _ => self.key.fmt(f),
        }
    }
}

#[derive(Clone, Default)]
pub struct Live {
    /// As a message names it: `"k8s-worker-1" (running)`.
    pub title: String,
    pub attributes: Attributes,
    /// Only one that was issued for this very object.
    pub marker: Option<Marker>,
    /// Tells this object from a later one at the same key.
    pub occupant: String,
    /// It should be serving, and is not.
    pub down: bool,
    /// Filled in only when the object is about to be removed.
    pub dependents: Vec<Dependent>,
    pub detail: Detail,
}

#[derive(Clone)]
pub enum Observation {
    Absent(Detail),
    /// Taken by something that this block can never manage: a hidden guest, or one of the other kind.
    Blocked(String),
    /// It cannot be read or changed now. With `passing`, a task is at work and waiting will help.
    Unavailable {
        reason: String,
        passing: bool,
    },
    Present(Arc<Live>),
}

impl Observation {
    pub fn absent() -> Self {
        Self::Absent(Detail::default())
    }

    pub fn offline(node: &str) -> Self {
        Self::Unavailable { reason: format!("node {node} is offline"), passing: false }
    }

    pub fn live(&self) -> Option<&Live> {
        match self {
            Self::Present(live) => Some(live),
            _ => None,
        }
    }
}

/// What takes the place of an object that is destroyed.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Successor {
    None,
    SameKey,
    OtherKey,
}

#[derive(Clone, Copy)]
pub enum Goal<'a> {
    Match(&'a Desired),
    /// Give it the case's marker, or none, and change nothing else.
    Mark,
    Destroy(Successor),
}

impl<'a> Goal<'a> {
    pub fn desired(self) -> Option<&'a Desired> {
        match self {
            Self::Match(desired) => Some(desired),
            _ => None,
        }
    }

    pub fn destroys(self) -> bool {
        matches!(self, Self::Destroy(_))
    }
}

pub struct Query<'a> {
    pub key: &'a Key,
    pub goal: Goal<'a>,
    pub record: Option<&'a Record>,
}

impl Query<'_> {
    pub fn fact(&self, name: &str) -> Option<&str> {
        self.record?.facts.get(name).map(String::as_str)
    }
}

#[derive(Clone, Copy)]
pub struct ResourceContext<'a> {
    pub goal: Goal<'a>,
    /// Absent while it has not been allocated.
    pub key: Option<&'a Key>,
    pub record: Option<&'a Record>,
    /// Absent or present.
    pub observation: &'a Observation,
    /// The marker that the object should carry.
    pub marker: Option<&'a Marker>,
    /// The user allows a restart, and wants pending changes to take effect.
    pub restart: bool,
    pub cluster: &'a Cluster,
    pub digests: &'a Digests,
}

impl<'a> ResourceContext<'a> {
    /// The case of an object without a record, a marker or a restart.
    pub fn new(
        goal: Goal<'a>,
        key: &'a Key,
        observation: &'a Observation,
        cluster: &'a Cluster,
        digests: &'a Digests,
    ) -> Self {
        Self { goal, key: Some(key), record: None, observation, marker: None, restart: false, cluster, digests }
    }

    pub fn live(&self) -> Option<&'a Live> {
        self.observation.live()
    }

    pub fn detail<T: Any>(&self) -> Option<&'a T> {
        match self.observation {
            Observation::Absent(detail) => detail.get(),
            Observation::Present(live) => live.detail.get(),
            _ => None,
        }
    }

    pub fn fact(&self, name: &str) -> Option<&'a str> {
        self.record?.facts.get(name).map(String::as_str)
    }

    pub fn is_fresh(&self) -> bool {
        self.live().is_none() || self.fact(FRESH).is_some()
    }

    /// Whether pxctl wrote the attribute at `path`.
    pub fn wrote(&self, path: &str) -> bool {
        self.record.and_then(|record| record.attributes.get(path)).is_some_and(|kept| kept.written)
    }

    /// `ignore_changes` holds only once the object has been made.
    pub fn ignores(&self, path: &str) -> bool {
        !self.is_fresh() && self.goal.desired().is_some_and(|desired| desired.lifecycle.ignores(path))
    }
}
