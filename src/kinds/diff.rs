//! What a kind finds to differ, and what mending it would cost.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::Attaching;
use crate::model::{Key, Value};
use crate::schema::{Leaves, Problem, is_within};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Impact {
    #[default]
    Live,
    Restart,
    DataLoss,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct LeafChange {
    pub path: String,
    pub before: Option<Value>,
    /// Absent when the leaf is reset.
    pub after: Option<Value>,
    pub impact: Impact,
    /// The cluster's value is not the one that pxctl left there.
    pub drift: bool,
    /// pxctl's choice for a new object. It is not managed afterwards.
    pub implied: bool,
    pub remark: Option<&'static str>,
}

impl LeafChange {
    pub fn new(path: impl Into<String>, before: Option<Value>, after: Option<Value>) -> Self {
        Self { path: path.into(), before, after, ..Self::default() }
    }

    /// `live` with `changes` made.
    pub(super) fn apply_all(changes: &[Self], live: &Leaves) -> Leaves {
        let mut leaves = live.clone();
        for change in changes {
            match &change.after {
                Some(value) => leaves.set(&change.path, value.clone()),
                None => leaves.retain(|path, _| !is_within(path, &change.path)),
            }
        }
        leaves
    }

    pub(super) fn is_within(&self, path: &str) -> bool {
        is_within(&self.path, path)
    }

    pub(super) fn implied(path: impl Into<String>, value: impl Into<Value>) -> Self {
        Self { implied: true, ..Self::new(path, None, Some(value.into())) }
    }
}

/// Space that a change will take.
#[derive(Clone, Debug)]
pub struct Demand {
    pub node: String,
    pub storage: String,
    pub bytes: u64,
    pub path: String,
}

/// Data that will be gone.
#[derive(Clone, Debug)]
pub struct Casualty {
    /// What an apply is held to.
    pub name: String,
    /// Helps a reader to recognise it, and may change on the way: a stop can move a volume to another slot.
    pub detail: Option<String>,
    /// Another object whose loss this is. If that is the stack's own, its own change answers for it.
    pub about: Option<Key>,
    /// The part of its own object that it is, if another instance could take that over.
    pub part: Option<Key>,
}

impl From<String> for Casualty {
    fn from(name: String) -> Self {
        Self { name, detail: None, about: None, part: None }
    }
}

impl fmt::Display for Casualty {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.detail {
            Some(detail) => write!(f, "{} ({detail})", self.name),
            None => f.write_str(&self.name),
        }
    }
}

#[derive(Clone, Debug, Default)]
pub struct Diff {
    pub leaves: Vec<LeafChange>,
    /// Work that is no change of a value, such as starting a guest that an interrupted run left down.
    pub chores: Vec<String>,
    pub notes: Vec<String>,
    /// Faults in the manifest that only the cluster could show.
    pub problems: Vec<Problem>,
    /// Faults unless the object is replaced.
    pub unchangeable: Vec<Problem>,
    /// The kind itself knows that only a new object will do.
    pub outdated: bool,
    /// Why the change cannot be made now, although its object can be read.
    pub obstacle: Option<String>,
    /// Why the change will not be made, whatever the flags.
    pub refusal: Option<String>,
    /// Any needs `--allow-destroy`.
    pub losses: Vec<Casualty>,
    /// Losses that another change of the plan answers for, so that they need no consent here.
    pub excused: Vec<Casualty>,
    /// What is merely cut off.
    pub detachments: Vec<String>,
    /// Why the change cannot be made without interrupting a guest or a node. Needs `--restart`.
    pub interruption: Option<String>,
    /// Someone else's pending changes, which this change would activate. Needs `--overwrite`.
    pub foreign: Vec<LeafChange>,
    /// Paths that Proxmox may alter in passing, and that pxctl then puts right.
    pub side_effects: Vec<String>,
    /// Leaves that left the manifest and whose reset is still pending.
    pub lingering: Vec<String>,
    /// Changes that pxctl wrote earlier will still not be in force afterwards.
    pub awaits_restart: bool,
    /// Values that references will see in place of the stated or present ones.
    pub planned: Leaves,
    pub demands: Vec<Demand>,
    /// The volumes that it attaches and that exist already.
    pub attaches: Vec<Attaching>,
    /// The volumes that it no longer has attached afterwards.
    pub releases: Vec<String>,
}

impl Diff {
    pub fn is_empty(&self) -> bool {
        self.leaves.is_empty() && self.chores.is_empty()
    }

    pub fn leaf(&self, path: &str) -> Option<&LeafChange> {
        self.leaves.iter().find(|leaf| leaf.path == path)
    }

    /// `live` as it will be once the changes are made.
    pub(super) fn outcome(&self, live: &Leaves) -> Leaves {
        LeafChange::apply_all(&self.leaves, live)
    }

    pub fn touches(&self, path: &str) -> bool {
        self.leaves.iter().any(|leaf| is_within(&leaf.path, path))
    }

    pub fn loses(&self, name: &str) -> bool {
        self.losses.iter().chain(&self.excused).any(|loss| loss.name == name)
    }

    pub fn lose(&mut self, name: impl Into<String>) {
        self.losses.push(name.into().into());
    }

    pub(super) fn lose_about(&mut self, name: String, about: Key) {
        self.losses.push(Casualty { about: Some(about), ..name.into() });
    }

    pub(super) fn take(&mut self, path: &str) -> Option<LeafChange> {
        let position = self.leaves.iter().position(|leaf| leaf.path == path)?;
        Some(self.leaves.remove(position))
    }
}
