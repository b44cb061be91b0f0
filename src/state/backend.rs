//! What a store asks of the place where a state is kept. Each keeps four tables: meta, objects, journal and history.

use std::collections::BTreeMap;

use async_trait::async_trait;
use serde::{Deserialize, Serialize};

use super::{Error, JournalEntry, Result};

/// A whole state apart from its history. The bodies are JSON.
#[derive(Default)]
pub struct Rows {
    /// By name.
    pub meta: BTreeMap<String, String>,
    pub objects: Vec<String>,
    /// Oldest first.
    pub unfinished: Vec<JournalEntry>,
}

/// What a write has to survive once it has returned.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Durability {
    /// The death of the process.
    #[default]
    Kill,
    /// A power cut too. Every earlier write then survives one as well.
    PowerCut,
}

/// One transaction. The bodies are JSON. An S3 state stores it as it is serialised here.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Write {
    /// Empties every table first.
    #[serde(skip)]
    pub replaces_all: bool,
    #[serde(skip)]
    pub durability: Durability,
    /// By name.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub meta: BTreeMap<String, String>,
    /// The key of an object to remove. It is never among those in `put`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub remove: Option<String>,
    /// Objects by key.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub put: BTreeMap<String, String>,
    /// New entries of the journal.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub journal: Vec<JournalEntry>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub journal_update: Option<JournalUpdate>,
    /// By ID.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub history: BTreeMap<i64, String>,
}

/// What has been learned about a step in the journal. A part that is `None` stays as it is.
#[derive(Clone, Serialize, Deserialize)]
pub struct JournalUpdate {
    pub id: i64,
    pub task: Option<String>,
    pub outcome: Option<String>,
}

/// Who is asking for the lock, as a run that finds it taken is told.
pub struct LockHolder<'a> {
    pub person: &'a str,
    pub process: u32,
}

/// One state in one kind of storage, with its lock.
///
/// A backend is first opened, by [`open_for_reading`](Self::open_for_reading) or by [`lock`](Self::lock). Many futures
/// of one apply then call it at once, so each implementation has to see to this:
///
/// - Calls take effect in the order in which they were first polled, each as one transaction.
/// - A call that is dropped takes effect wholly or not at all.
/// - A call that is no longer being polled holds up no other.
/// - No write succeeds once the lock is lost.
#[async_trait]
pub trait Backend: Send + Sync {
    /// Opens the state without locking or creating it. Returns whether there is anything to read.
    async fn open_for_reading(&mut self) -> Result<bool>;

    /// Takes the lock and opens the state, creating it if need be. The lock is held until the backend is dropped, and
    /// ends by itself after a process is killed.
    async fn lock(&mut self, holder: &LockHolder<'_>) -> Result<()>;

    /// Comes before the backend is dropped, for one whose lock takes a request to release.
    async fn unlock(&mut self) {}

    /// Returns only if the lock is lost, with the reason.
    async fn lock_lost(&self) -> Error;

    /// Takes the lock away from whoever holds it, so that no later write of theirs succeeds. Returns who that was.
    /// Fails with [`Error::Locked`] if the holder cannot be shut out.
    async fn force_unlock(&mut self) -> Result<Option<String>>;

    /// Reads the state as of one moment.
    async fn rows(&self) -> Result<Rows>;

    /// Reads the history, oldest first.
    async fn history(&self) -> Result<Vec<String>>;

    /// The highest ID in the journal and the history.
    async fn last_id(&self) -> Result<i64>;

    /// Returns once the write is as durable as it asks to be.
    async fn write(&self, write: Write) -> Result<()>;

    /// Drops the finished steps of the journal, and whatever the storage still holds of rows that were overwritten.
    async fn erase_leftovers(&self) -> Result<()>;
}
