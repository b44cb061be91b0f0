//! What a kind is given: the object as wanted, as recorded and as seen.

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::Arc;

use super::{Choices, Dependent, ErasedObserved, Lifecycle, Marker};
use crate::model::{Address, Digests, InstanceKey, Key, KindName, Record};
use crate::pve::Cluster;
use crate::schema::{Attributes, Schema};

/// The names of the [costly](crate::schema::Field::is_costly) attributes that something refers to.
pub type ReferencedValues = BTreeSet<&'static str>;

/// An instance as its manifest declares it.
#[derive(Clone)]
pub struct Desired {
    pub address: Address,
    pub attributes: Attributes,
    pub lifecycle: Lifecycle,
    /// What the plan settled because the manifest left it open.
    pub choices: Choices,
    pub referenced_values: ReferencedValues,
    /// The folder of the manifest, from which its relative paths start.
    pub folder: Arc<Path>,
    /// The folder of the stack's first manifest, in full.
    pub root: Arc<Path>,
}

impl Desired {
    /// An instance that declares nothing.
    pub fn blank(address: &Address) -> Self {
        Self {
            address: address.clone(),
            attributes: Attributes::default(),
            lifecycle: Lifecycle::default(),
            choices: Choices::default(),
            referenced_values: ReferencedValues::default(),
            folder: Path::new("").into(),
            root: Path::new("").into(),
        }
    }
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

/// Which object an instance stands for.
#[derive(Clone, Debug, PartialEq)]
pub enum Identity {
    Declared(Key),
    /// Declared, and waiting for the named value.
    Unknown(Arc<str>),
    /// pxctl picks a free key when it creates the object.
    Allocated,
}

impl Identity {
    /// The key whose ID is the values of the identity fields, joined by `separator`.
    pub fn of(kind: KindName, schema: &Schema, attributes: &Attributes, separator: &str) -> Self {
        let mut parts = Vec::new();
        for field in schema.identity() {
            let value = attributes.value(field.name);
            match (value.awaits(), value.to_text()) {
                (Some(awaited), _) => return Self::Unknown(awaited.clone()),
                (None, Some(text)) => parts.push(text),
                (None, None) => return Self::Unknown(field.name.into()),
            }
        }
        Self::Declared(Key::new(kind, parts.join(separator)))
    }
}

/// An object as it is in the cluster.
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
    /// It is switched off, whether or not it should be.
    pub is_stopped: bool,
    /// Filled in only when the object is about to be removed.
    pub dependents: Vec<Dependent>,
    /// Only the kind that made it can read this.
    pub observed: ErasedObserved,
}

/// What is at a key.
#[derive(Clone)]
pub enum Observation {
    Absent(ErasedObserved),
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
        Self::Absent(ErasedObserved::default())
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

/// What is to become of an object.
#[derive(Clone, Copy)]
pub enum Goal<'a> {
    Match(&'a Desired),
    /// Give it the context's marker, or none, and change nothing else.
    Mark,
    Destroy(Successor),
    /// Carry out an operation. It comes with its block as far as that is known without a cluster, and is not made to
    /// match that.
    Operate(&'a Desired),
}

impl<'a> Goal<'a> {
    pub fn desired(self) -> Option<&'a Desired> {
        match self {
            Self::Match(desired) => Some(desired),
            _ => None,
        }
    }

    /// What the manifest declares, whether or not the object is to match it.
    pub fn declared(self) -> Option<&'a Desired> {
        match self {
            Self::Match(desired) | Self::Operate(desired) => Some(desired),
            _ => None,
        }
    }

    pub fn destroys(self) -> bool {
        matches!(self, Self::Destroy(_))
    }
}

/// Which object to read, and what for, since that decides how much has to be read.
#[derive(Clone, Copy)]
pub struct Query<'a> {
    pub key: &'a Key,
    pub goal: Goal<'a>,
    pub record: Option<&'a Record>,
}

/// One object as it is wanted, as it is recorded and as it was observed.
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
    /// The context of an object without a record, a marker or a restart.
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

    /// Whether the object has yet to be made, or to be finished.
    pub fn is_fresh(&self) -> bool {
        self.live().is_none() || self.record.is_some_and(|record| record.memory.is_new)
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
