//! The state: what a stack owns, and the journal of what it was doing.

mod origin;
mod store;

use std::collections::BTreeMap;
use std::path::PathBuf;

pub use origin::{Mismatch, Origin};
use serde::{Deserialize, Serialize};
pub use store::{Entry, Store, Unfinished};

use crate::model::{Key, Record, random_id};

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("the state {} is damaged or is not a pxctl state: {cause}", path.display())]
    Damaged { path: PathBuf, cause: String },
    #[error("the state {} is from a newer pxctl: it has format {found}, and this one reads formats up to {}", path.display(), store::FORMAT)]
    Newer { path: PathBuf, found: i64 },
    #[error("the state {} is in use by {holder}", path.display())]
    Locked { path: PathBuf, holder: String },
    #[error("cannot use the state {}: {cause}", path.display())]
    Io { path: PathBuf, cause: String },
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
    /// For the digests of secrets.
    pub salt: String,
    pub origin: Origin,
}

impl Header {
    pub fn new(stack: &str, origin: Origin) -> Self {
        Self { stack: stack.to_owned(), lineage: random_id()[..16].to_owned(), salt: random_id(), origin }
    }
}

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
    pub unfinished: Vec<Unfinished>,
}
