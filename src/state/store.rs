//! Reading and writing a state, wherever it is kept.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicI64, Ordering};
use std::time::SystemTime;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tokio_util::sync::CancellationToken;

use super::backend::{Amendment, Backend, Write};
use super::postgres::Postgres;
use super::sqlite::Sqlite;
use super::{Database, Error, Header, HistoryEntry, Location, Output, Result, Snapshot};
use crate::model::{Address, Key, Record};

/// A step about to be sent. Its parameters are never journalled.
pub struct Entry<'a> {
    pub actor: &'a str,
    pub step: &'a str,
    /// The method and path.
    pub request: &'a str,
    /// The node and ID by which its task can be found if the reply is lost.
    pub task: Option<(&'a str, &'a str)>,
}

/// A journalled step whose outcome has not been recorded.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Unfinished {
    pub id: i64,
    pub time: String,
    pub actor: String,
    pub address: String,
    pub step: String,
    pub request: String,
    pub node: Option<String>,
    pub subject: Option<String>,
    pub task: Option<String>,
}

impl Unfinished {
    /// The node and ID by which its task can be found.
    pub fn lookup(&self) -> Option<(&str, &str)> {
        self.node.as_deref().zip(self.subject.as_deref())
    }
}

/// A state. One that was opened for writing is locked for as long as it lives.
pub struct Store {
    name: String,
    backend: Box<dyn Backend>,
    person: String,
    last_id: AtomicI64,
    /// Cancelled if the lock ends early.
    lost: CancellationToken,
}

fn now() -> String {
    humantime::format_rfc3339_seconds(SystemTime::now()).to_string()
}

/// PostgreSQL's text cannot hold a NUL.
fn storable(text: &str) -> String {
    text.replace('\0', "\u{fffd}")
}

impl Store {
    fn new(location: &Location, backend: Box<dyn Backend>, person: &str, lost: CancellationToken) -> Self {
        Self { name: location.to_string(), backend, person: person.to_owned(), last_id: AtomicI64::new(0), lost }
    }

    /// Without locking or creating it.
    fn existing(location: &Location) -> Result<Option<Self>> {
        let backend: Option<Box<dyn Backend>> = match location {
            Location::File(path) => Sqlite::existing(path)?.map(|found| Box::new(found) as _),
            Location::Postgres { database, stack } => {
                Postgres::existing(database, stack, location.to_string())?.map(|found| Box::new(found) as _)
            }
        };
        Ok(backend.map(|backend| Self::new(location, backend, "", CancellationToken::new())))
    }

    /// Reads a state without locking or creating it. One that does not exist is empty.
    pub fn read(location: &Location) -> Result<Snapshot> {
        Self::existing(location)?.map_or_else(|| Ok(Snapshot::default()), |store| store.snapshot())
    }

    pub fn read_history(location: &Location) -> Result<Vec<HistoryEntry>> {
        Self::existing(location)?.map_or_else(|| Ok(Vec::new()), |store| store.history())
    }

    /// Locks a state in the name of `person`, creating it if need be.
    pub fn open(location: &Location, person: &str) -> Result<Self> {
        let (lost, process) = (CancellationToken::new(), std::process::id());
        let backend: Box<dyn Backend> = match location {
            Location::File(path) => {
                Box::new(Sqlite::locked(path, &format!("{person}, process {process}, since {}", now()))?)
            }
            Location::Postgres { database, stack } => {
                let holder = format!("{person}, process {process}");
                Box::new(Postgres::locked(database, stack, location.to_string(), &holder, lost.clone())?)
            }
        };
        let last_id = AtomicI64::new(backend.last_id()?);
        let store = Self { last_id, ..Self::new(location, backend, person, lost) };
        let (records, completed) = store.records(store.backend.rows()?.objects)?;
        if completed {
            store.put(records.values())?;
        }
        Ok(store)
    }

    /// One that lasts only as long as it lives, for a caller that keeps the records itself.
    #[cfg(feature = "pulumi")]
    pub fn transient() -> Result<Self> {
        let name = std::path::Path::new("in memory");
        Ok(Self::new(&Location::File(name.into()), Box::new(Sqlite::in_memory(name)?), "", CancellationToken::new()))
    }

    /// Ends only if the lock is lost. No write succeeds after that, and so no step is sent.
    pub async fn lost(&self) -> Error {
        self.lost.cancelled().await;
        Error::LockLost { state: self.name.clone(), cause: "the connection to the database ended".to_owned() }
    }

    fn damaged(&self, error: serde_json::Error) -> Error {
        Error::Damaged { state: self.name.clone(), cause: error.to_string() }
    }

    fn encode(&self, body: &impl Serialize) -> Result<String> {
        serde_json::to_string(body).map_err(|error| Error::Io { state: self.name.clone(), cause: error.to_string() })
    }

    fn decode<T: DeserializeOwned>(&self, body: &str) -> Result<T> {
        serde_json::from_str(body).map_err(|error| self.damaged(error))
    }

    fn bodies<'a>(&self, records: impl IntoIterator<Item = &'a Record>) -> Result<BTreeMap<&'a str, String>> {
        records.into_iter().map(|record| Ok((record.key.as_str(), self.encode(record)?))).collect()
    }

    fn next_id(&self) -> i64 {
        self.last_id.fetch_add(1, Ordering::Relaxed) + 1
    }

    pub fn snapshot(&self) -> Result<Snapshot> {
        let rows = self.backend.rows()?;
        let mut snapshot = Snapshot { unfinished: rows.unfinished, ..Snapshot::default() };
        for (name, body) in rows.meta {
            match name.as_str() {
                "header" => snapshot.header = Some(self.decode(&body)?),
                "outputs" => snapshot.outputs = self.decode(&body)?,
                "pushed_to" => snapshot.pushed_to = self.decode(&body)?,
                "needs_erasing" => snapshot.needs_erasing = self.decode(&body)?,
                _ => {}
            }
        }
        snapshot.records = self.records(rows.objects)?.0;
        Ok(snapshot)
    }

    /// Decodes records, and says whether any had to be completed from the history.
    fn records(&self, bodies: Vec<String>) -> Result<(BTreeMap<Key, Record>, bool)> {
        let mut records: Vec<Record> = bodies.iter().map(|body| self.decode(body)).collect::<Result<_>>()?;
        let is_incomplete = records.iter().any(|record| record.acquired.is_none());
        if is_incomplete {
            super::acquired::recall(records.iter_mut().filter(|record| record.acquired.is_none()), &self.history()?);
        }
        Ok((records.into_iter().map(|record| (record.key.clone(), record)).collect(), is_incomplete))
    }

    /// Oldest first.
    pub fn history(&self) -> Result<Vec<HistoryEntry>> {
        self.backend.history()?.iter().map(|body| self.decode(body)).collect()
    }

    fn set_meta(&self, name: &str, body: &impl Serialize) -> Result<()> {
        self.backend.write(&Write { meta: vec![(name, self.encode(body)?)], ..Write::default() })
    }

    pub fn set_header(&self, header: &Header) -> Result<()> {
        self.set_meta("header", header)
    }

    pub fn set_pushed_to(&self, database: Option<&Database>) -> Result<()> {
        self.set_meta("pushed_to", &database.map(ToString::to_string))
    }

    pub fn set_outputs(&self, outputs: &BTreeMap<String, Output>) -> Result<()> {
        self.set_meta("outputs", outputs)
    }

    pub fn put<'a>(&self, records: impl IntoIterator<Item = &'a Record>) -> Result<()> {
        self.backend.write(&Write { put: self.bodies(records)?, ..Write::default() })
    }

    pub fn remove(&self, key: &Key) -> Result<()> {
        self.backend.write(&Write { remove: Some(key.as_str()), ..Write::default() })
    }

    /// Replaces the record at `old` in one step, so that an address is never without one.
    pub fn swap(&self, old: &Key, record: &Record) -> Result<()> {
        let remove = (*old != record.key).then(|| old.as_str());
        self.backend.write(&Write { remove, put: self.bodies([record])?, ..Write::default() })
    }

    /// Journals a step together with the record that holds what it will leave owed.
    pub fn begin(&self, address: &Address, entry: &Entry, record: &Record) -> Result<i64> {
        let (id, (node, subject)) = (self.next_id(), entry.task.unzip());
        let journal = [Unfinished {
            id,
            time: now(),
            actor: storable(entry.actor),
            address: storable(&address.to_string()),
            step: storable(entry.step),
            request: storable(entry.request),
            node: node.map(storable),
            subject: subject.map(storable),
            task: None,
        }];
        let write = Write { durable: true, put: self.bodies([record])?, journal: &journal, ..Write::default() };
        self.backend.write(&write).map(|()| id)
    }

    pub fn note_task(&self, id: i64, upid: &str) -> Result<()> {
        let upid = storable(upid);
        self.backend
            .write(&Write { amend: Some(Amendment { id, task: Some(&upid), outcome: None }), ..Write::default() })
    }

    pub fn end(&self, id: i64, outcome: &str, record: Option<&Record>) -> Result<()> {
        let outcome = storable(outcome);
        let amend = Some(Amendment { id, task: None, outcome: Some(&outcome) });
        self.backend.write(&Write { amend, put: self.bodies(record)?, ..Write::default() })
    }

    /// Adds a deed to the history, or brings it up to date there.
    pub fn write_history(&self, history_entry: &mut HistoryEntry) -> Result<()> {
        if history_entry.id == 0 {
            (history_entry.id, history_entry.time, history_entry.person) = (self.next_id(), now(), self.person.clone());
        }
        self.backend
            .write(&Write { history: vec![(history_entry.id, self.encode(history_entry)?)], ..Write::default() })
    }

    /// Stores records and deeds that have had secrets taken out, and leaves no trace of what they held before.
    pub fn forget(&self, records: &[&Record], history_entries: &[&HistoryEntry]) -> Result<()> {
        self.backend.write(&Write {
            meta: vec![("needs_erasing", self.encode(&true)?)],
            put: self.bodies(records.iter().copied())?,
            history: history_entries
                .iter()
                .map(|history_entry| Ok((history_entry.id, self.encode(history_entry)?)))
                .collect::<Result<_>>()?,
            ..Write::default()
        })?;
        self.backend.erase_leftovers()?;
        self.set_meta("needs_erasing", &false)
    }

    /// Makes this state a copy of another, in one step.
    pub fn replace(&self, snapshot: &Snapshot, history: &[HistoryEntry]) -> Result<()> {
        let mut meta = vec![("outputs", self.encode(&snapshot.outputs)?)];
        if let Some(header) = &snapshot.header {
            meta.push(("header", self.encode(header)?));
        }
        self.backend.write(&Write {
            clears: true,
            durable: true,
            meta,
            put: self.bodies(snapshot.records.values())?,
            journal: &snapshot.unfinished,
            history: history
                .iter()
                .map(|history_entry| Ok((history_entry.id, self.encode(history_entry)?)))
                .collect::<Result<_>>()?,
            ..Write::default()
        })?;
        self.last_id.store(self.backend.last_id()?, Ordering::Relaxed);
        Ok(())
    }
}
