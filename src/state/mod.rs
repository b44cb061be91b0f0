//! The state: what a stack owns, and the journal of what it was doing.

mod acquired;
mod backend;
mod history;
mod journal;
mod location;
mod origin;
mod postgres;
mod s3;
mod sqlite;
mod store;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};
use std::time::SystemTime;

pub use history::{AttributeChange, HistoryEntry};
pub use journal::{JournalEntry, StepIntent};
pub use location::{Location, Remote};
pub use origin::{Mismatch, Origin};
use serde::{Deserialize, Serialize};
pub use store::Store;

use crate::model::{BatchDigests, Key, Record, random_id};

/// The format that this build writes, in every kind of store.
const FORMAT: i64 = 1;

fn now() -> String {
    humantime::format_rfc3339_seconds(SystemTime::now()).to_string()
}

/// Why a state cannot be used. Each variant names the state as its [`Location`] shows it.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("the state {state} is damaged or is not a pxctl state: {cause}")]
    Damaged { state: String, cause: String },
    #[error(
        "the state {state} is from a newer pxctl: it has format {found}, and this one reads formats up to {FORMAT}"
    )]
    Newer { state: String, found: i64 },
    #[error("the state {state} is in use by {holder}")]
    Locked { state: String, holder: String },
    #[error("cannot use the state {state}: {cause}")]
    Io { state: String, cause: String },
    #[error("cannot use the state {state}: {cause}")]
    Server { state: String, cause: String, hint: Option<&'static str> },
    #[error("lost the lock on the state {state}: {cause}")]
    LockLost { state: String, cause: String },
}

impl Error {
    pub fn hint(&self) -> Option<&'static str> {
        match self {
            Self::Damaged { .. } => Some(
                "it was left untouched; restore it from a backup, or move it away and \
                 run `pxctl state rebuild` to recover the guests from their markers",
            ),
            Self::Newer { .. } => Some("it was left untouched; upgrade pxctl"),
            Self::Locked { .. } => Some("wait for that run; the lock ends with it, however it ends"),
            Self::Io { .. } => Some("check that its disk has room and can be written, then run the command again"),
            Self::Server { hint, .. } => *hint,
            Self::LockLost { .. } => Some("nothing was sent without it; the next apply carries on from here"),
        }
    }
}

pub type Result<T> = std::result::Result<T, Error>;

/// What a state says about itself.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Header {
    pub stack: String,
    /// Random, and in every marker, so that two stacks of one name can be told apart.
    pub lineage: String,
    /// Salts the digests of secrets.
    pub salt: String,
    pub origin: Origin,
    /// The nodes that the stack keeps its guests off.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub drained: BTreeSet<String>,
}

impl Header {
    pub fn new(stack: &str, origin: Origin) -> Self {
        Self {
            stack: stack.to_owned(),
            lineage: random_id()[..16].to_owned(),
            salt: random_id(),
            origin,
            drained: BTreeSet::new(),
        }
    }
}

/// The value of an output, as the last apply left it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Output {
    /// Secret parts are placeholders.
    pub value: serde_json::Value,
    pub sensitive: bool,
}

/// All of a state, as it was when read.
#[derive(Clone, Debug, Default)]
pub struct Snapshot {
    /// Absent until the first write.
    pub header: Option<Header>,
    pub records: BTreeMap<Key, Record>,
    pub outputs: BTreeMap<String, Output>,
    pub batch_digests: BatchDigests,
    /// The steps that a run began and did not see the end of.
    pub unfinished: Vec<JournalEntry>,
    /// The store that this state was last pushed to.
    pub pushed_to: Option<String>,
    /// A run was cut off between forgetting secrets and erasing what was left of them.
    pub needs_erasing: bool,
}

impl Snapshot {
    /// What tells this state from another of the same name. One that owns nothing has no identity to keep.
    pub fn lineage(&self) -> Option<&str> {
        self.header.as_ref().filter(|_| !self.records.is_empty()).map(|header| header.lineage.as_str())
    }
}
