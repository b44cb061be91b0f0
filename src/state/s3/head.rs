//! The one object of a state that is ever overwritten. It holds the lock, and says which other objects count.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::client::{Client, Condition};
use super::reply::Reply;
use crate::model::random_id;
use crate::state::backend::Write;
use crate::state::{Error, FORMAT, Result};

pub const HEAD: &str = "head.json";
/// What the name of every part starts with.
pub const PART: &str = "part-";

/// Parts that one run has written, numbered from 0. Each is a list of writes, and never changes.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Series {
    /// Random, so that a run which has lost the lock cannot overwrite a part that counts.
    pub id: String,
    pub count: usize,
}

/// The writes that make up a state, oldest first.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Log {
    /// The part with the older history, which a plan has no need to read.
    pub history: Option<String>,
    pub series: Vec<Series>,
    /// The writes that are in no part yet.
    pub recent: Vec<Write>,
}

/// Who holds the lock.
#[derive(Clone, Serialize, Deserialize)]
pub struct Lock {
    /// As a run that finds the lock taken is told.
    pub holder: String,
    /// The lock expires once the head has not been written for this long.
    pub lease_seconds: u64,
    pub process: u32,
    /// Runs with the same value see each other's processes.
    pub machine: Option<String>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Head {
    format: i64,
    /// Random for each write, so that no ETag comes twice and a writer knows its own work.
    revision: String,
    pub lock: Option<Lock>,
    pub log: Log,
}

/// A head as the server has it.
pub struct StoredHead {
    pub head: Head,
    pub etag: String,
    /// How long it had been unchanged when it was read, at least.
    pub age: Duration,
    /// The bucket keeps it as a version when it is overwritten.
    pub is_versioned: bool,
}

impl Series {
    pub fn part(&self, number: impl std::fmt::Display) -> String {
        format!("{PART}{}-{number}.json", self.id)
    }
}

impl Log {
    /// The names of the parts apart from the history, oldest first.
    pub fn parts(&self) -> impl Iterator<Item = String> {
        self.series.iter().flat_map(|series| (0..series.count).map(|number| series.part(number)))
    }
}

pub fn encode(client: &Client, body: &impl Serialize) -> Result<Vec<u8>> {
    serde_json::to_vec(body).map_err(|error| Error::Io { state: client.state.clone(), cause: error.to_string() })
}

pub fn decode<'a, T: Deserialize<'a>>(client: &Client, name: &str, reply: &'a Reply) -> Result<T> {
    let damaged = |error| Error::Damaged { state: client.state.clone(), cause: format!("{name}: {error}") };
    serde_json::from_slice(&reply.body).map_err(damaged)
}

impl StoredHead {
    fn new(client: &Client, head: Head, reply: &Reply) -> Result<Self> {
        let etag = reply.header("etag").ok_or_else(|| client.lacks_conditions("sends no ETag for"))?;
        Ok(Self {
            head,
            etag: etag.to_owned(),
            age: reply.age().unwrap_or_default(),
            is_versioned: reply.header("x-amz-version-id").is_some_and(|version| version != "null"),
        })
    }

    pub async fn read(client: &Client) -> Result<Option<Self>> {
        #[derive(Deserialize)]
        struct AnyFormat {
            format: i64,
        }
        let Some(reply) = client.get(HEAD).await? else { return Ok(None) };
        let AnyFormat { format } = decode(client, HEAD, &reply)?;
        if format > FORMAT {
            return Err(Error::Newer { state: client.state.clone(), found: format });
        }
        Self::new(client, decode(client, HEAD, &reply)?, &reply).map(Some)
    }
}

/// How an attempt to replace the head has ended.
pub enum Swap {
    Done(StoredHead),
    /// Someone else has written or deleted the head first. This is what is there now.
    Overtaken(Option<StoredHead>),
}

/// Replaces the head that has `etag`, or without one creates it.
pub async fn swap(client: &Client, etag: Option<&str>, head: Head) -> Result<Swap> {
    let head = Head { format: FORMAT, revision: random_id(), ..head };
    let condition = etag.map_or(Condition::Absent, Condition::Unchanged);
    if let Some(reply) = client.put_if(condition, HEAD, encode(client, &head)?.into()).await? {
        return StoredHead::new(client, head, &reply).map(Swap::Done);
    }
    match StoredHead::read(client).await? {
        // The reply to an earlier try was lost.
        Some(stored) if stored.head.revision == head.revision => Ok(Swap::Done(stored)),
        stored if stored.as_ref().map(|stored| stored.etag.as_str()) == etag => {
            Err(client.lacks_conditions("rejects correct"))
        }
        stored => Ok(Swap::Overtaken(stored)),
    }
}
