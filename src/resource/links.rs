//! How objects relate to each other.

use std::fmt;

use super::preflight::choices;
use crate::model::Key;
use crate::schema::{Attributes, Problem, Schema, Strength};

/// How an instance relates to others by name, without any reference between their blocks.
#[derive(Clone, Debug, Default)]
pub struct Links {
    /// Names by which others can use it, besides its key.
    pub provides: Vec<Key>,
    /// It waits for whatever provides these, and they are not deleted while it names them.
    pub uses: Vec<Key>,
    /// It comes after whatever provides these, and can do without them.
    pub follows: Vec<Key>,
    /// Proxmox drops it, or part of it, with any of these. It waits for them too, and is put back after their replacement.
    pub dropped_with: Vec<Key>,
    /// What it must have to itself, so that two objects which want it are never made at the same time.
    pub exclusive: Vec<Key>,
    /// Its values that no other instance may have.
    pub claims: Vec<Claim>,
    /// The parts that it consists of. Another instance that has one in its record hands that over.
    pub parts: Vec<Key>,
    /// Keys that must stay unused, each declared at the path beside it.
    pub avoids: Vec<(Key, String)>,
}

impl Links {
    /// Adds the objects that `attributes` name through the references of `schema`.
    pub(super) fn with_references(mut self, schema: &Schema, attributes: &Attributes) -> Self {
        for named in schema.named(attributes) {
            match named.reference.strength {
                Strength::Holds => self.uses.push(named.key),
                Strength::DroppedWith => self.dropped_with.push(named.key),
            }
        }
        self
    }

    /// All that has to be made before it.
    pub fn waits_for(&self) -> impl Iterator<Item = &Key> {
        self.uses.iter().chain(&self.dropped_with).chain(&self.follows)
    }
}

/// A value that only one instance of a stack may have, such as a MAC.
#[derive(Clone, Debug)]
pub struct Claim {
    pub value: UniqueValue,
    /// The attribute that declares it.
    pub path: String,
}

/// What a [`Claim`] is on.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct UniqueValue {
    /// The sort of value, as a message names it.
    sort: &'static str,
    text: String,
}

impl Claim {
    pub fn new(sort: &'static str, text: impl ToString, path: &str) -> Self {
        Self { value: UniqueValue { sort, text: text.to_string() }, path: path.to_owned() }
    }
}

impl fmt::Display for UniqueValue {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.sort, self.text)
    }
}

/// Whether the target of a reference is in the cluster.
pub enum Existence {
    Found,
    /// The fault to report, unless the manifests make the target.
    Missing(Problem),
    /// The caller cannot tell.
    Unknown,
}

impl Existence {
    /// For a key whose kind has exactly the objects with the `known` IDs.
    pub fn among<'a>(key: &Key, mut known: impl Iterator<Item = &'a str> + Clone) -> Self {
        let all = known.clone();
        if known.any(|id| id == key.id()) {
            return Self::Found;
        }
        let problem = Problem::new("", format!("the cluster has no {} `{}`", key.kind(), key.id()));
        Self::Missing(problem.hint(choices(key.id(), &format!("{}s", key.kind()), all)))
    }
}

/// What a change does to an object that others may refer to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TargetEvent {
    Deleted,
    /// See [`crate::schema::Cost::Disables`].
    Disabled,
    /// See [`crate::schema::Cost::Repoints`].
    Repointed,
}

/// Something that would break if an object were removed.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Dependent {
    pub key: Key,
    /// What it uses, as [`Links::uses`] would name it.
    pub uses: Key,
    pub hold: Hold,
}

/// How a dependent holds on to an object, and so what it takes to let go. Being deleted always does.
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
