//! Reading and writing a state, wherever it is kept.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicI64, Ordering};

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::backend::{Backend, Durability, JournalUpdate, LockHolder, Write};
use super::postgres::Postgres;
use super::s3::S3;
use super::sqlite::Sqlite;
use super::{Error, Header, HistoryEntry, JournalEntry, Location, Output, Remote, Result, Snapshot, StepIntent, now};
use crate::model::{Address, BatchDigests, Key, Record};

/// The names of the rows of the table `meta`.
const HEADER: &str = "header";
const OUTPUTS: &str = "outputs";
const PUSHED_TO: &str = "pushed_to";
const BATCH_DIGESTS: &str = "batch_digests";
const NEEDS_ERASING: &str = "needs_erasing";

/// A state. One that was opened for writing is locked for as long as it lives.
pub struct Store {
    name: String,
    backend: Box<dyn Backend>,
    person: String,
    last_id: AtomicI64,
}

/// PostgreSQL's text cannot hold a NUL.
fn storable(text: &str) -> String {
    text.replace('\0', "\u{fffd}")
}

fn is_incomplete(record: &Record) -> bool {
    record.acquired.is_none()
}

impl Store {
    fn unopened(location: &Location, person: &str) -> Self {
        let name = location.to_string();
        let backend: Box<dyn Backend> = match location {
            Location::File(path) => Box::new(Sqlite::new(path)),
            Location::Remote { remote: Remote::Postgres(database), stack } => {
                Box::new(Postgres::new(database, stack, &name))
            }
            Location::Remote { remote: Remote::S3(bucket), stack } => Box::new(S3::new(bucket, stack, &name)),
        };
        Self { name, backend, person: person.to_owned(), last_id: AtomicI64::new(0) }
    }

    /// Reads a state without locking or creating it. One that does not exist is empty.
    pub async fn read(location: &Location) -> Result<Snapshot> {
        let mut store = Self::unopened(location, "");
        if store.backend.open_for_reading().await? { store.snapshot().await } else { Ok(Snapshot::default()) }
    }

    /// Reads a state's history in the same way.
    pub async fn read_history(location: &Location) -> Result<Vec<HistoryEntry>> {
        let mut store = Self::unopened(location, "");
        if store.backend.open_for_reading().await? { store.history().await } else { Ok(Vec::new()) }
    }

    /// Locks a state in the name of `person`, creating it if need be.
    pub async fn open(location: &Location, person: &str) -> Result<Self> {
        let mut store = Self::unopened(location, person);
        store.backend.lock(&LockHolder { person, process: std::process::id() }).await?;
        if let Err(error) = store.prepare().await {
            store.close().await;
            return Err(error);
        }
        Ok(store)
    }

    /// Readies a state that has just been locked for writing.
    async fn prepare(&self) -> Result<()> {
        self.last_id.store(self.backend.last_id().await?, Ordering::Relaxed);
        let mut records: Vec<Record> = self.decode_all(&self.backend.rows().await?.objects)?;
        if records.iter().any(is_incomplete) {
            self.complete(&mut records).await?;
            self.put(&records).await?;
        }
        Ok(())
    }

    /// Returns once the lock is released. Dropping the store releases it too, but the process may end before that.
    pub async fn close(mut self) {
        self.backend.unlock().await;
    }

    /// A state that lasts only as long as it lives, for a caller that keeps the records itself.
    pub fn in_memory() -> Result<Self> {
        let name = "in memory".to_owned();
        let backend = Box::new(Sqlite::in_memory(&name)?);
        Ok(Self { name, backend, person: String::new(), last_id: AtomicI64::new(0) })
    }

    /// Takes the lock away from whoever holds it, and returns who that was.
    #[cfg_attr(not(test), expect(dead_code, reason = "no command offers it: each lock so far ends with its holder"))]
    pub async fn force_unlock(location: &Location) -> Result<Option<String>> {
        Self::unopened(location, "").backend.force_unlock().await
    }

    /// Returns only if the lock is lost. No write succeeds after that, and so no step is sent.
    pub async fn lock_lost(&self) -> Error {
        self.backend.lock_lost().await
    }

    fn encode(&self, body: &impl Serialize) -> Result<String> {
        serde_json::to_string(body).map_err(|error| Error::Io { state: self.name.clone(), cause: error.to_string() })
    }

    fn decode<T: DeserializeOwned>(&self, body: &str) -> Result<T> {
        serde_json::from_str(body)
            .map_err(|error| Error::Damaged { state: self.name.clone(), cause: error.to_string() })
    }

    fn decode_all<T: DeserializeOwned>(&self, bodies: &[String]) -> Result<Vec<T>> {
        bodies.iter().map(|body| self.decode(body)).collect()
    }

    fn encode_records<'a>(&self, records: impl IntoIterator<Item = &'a Record>) -> Result<BTreeMap<String, String>> {
        records.into_iter().map(|record| Ok((record.key.to_stored(), self.encode(record)?))).collect()
    }

    fn encode_history<'a>(&self, entries: impl IntoIterator<Item = &'a HistoryEntry>) -> Result<BTreeMap<i64, String>> {
        entries.into_iter().map(|entry| Ok((entry.id, self.encode(entry)?))).collect()
    }

    fn encode_meta(&self, name: &str, body: &impl Serialize) -> Result<BTreeMap<String, String>> {
        Ok(BTreeMap::from([(name.to_owned(), self.encode(body)?)]))
    }

    fn next_id(&self) -> i64 {
        self.last_id.fetch_add(1, Ordering::Relaxed) + 1
    }

    /// Reads all of the state but its history.
    pub async fn snapshot(&self) -> Result<Snapshot> {
        let rows = self.backend.rows().await?;
        let mut snapshot = Snapshot { unfinished: rows.unfinished, ..Snapshot::default() };
        for (name, body) in rows.meta {
            match name.as_str() {
                HEADER => snapshot.header = Some(self.decode(&body)?),
                OUTPUTS => snapshot.outputs = self.decode(&body)?,
                PUSHED_TO => snapshot.pushed_to = self.decode(&body)?,
                NEEDS_ERASING => snapshot.needs_erasing = self.decode(&body)?,
                BATCH_DIGESTS => snapshot.batch_digests = self.decode(&body)?,
                _ => {}
            }
        }
        let mut records: Vec<Record> = self.decode_all(&rows.objects)?;
        if records.iter().any(is_incomplete) {
            self.complete(&mut records).await?;
        }
        snapshot.records = records.into_iter().map(|record| (record.key.clone(), record)).collect();
        Ok(snapshot)
    }

    /// Fills in from the history what these records do not say.
    async fn complete(&self, records: &mut [Record]) -> Result<()> {
        let history = self.history().await?;
        super::acquired::recall(records.iter_mut().filter(|record| is_incomplete(record)), &history);
        Ok(())
    }

    /// Reads the history, oldest first.
    pub async fn history(&self) -> Result<Vec<HistoryEntry>> {
        self.decode_all(&self.backend.history().await?)
    }

    async fn set_meta(&self, name: &str, body: &impl Serialize) -> Result<()> {
        self.backend.write(Write { meta: self.encode_meta(name, body)?, ..Write::default() }).await
    }

    pub async fn set_header(&self, header: &Header) -> Result<()> {
        self.set_meta(HEADER, header).await
    }

    pub async fn set_pushed_to(&self, remote: Option<&Remote>) -> Result<()> {
        self.set_meta(PUSHED_TO, &remote.map(ToString::to_string)).await
    }

    pub async fn set_outputs(&self, outputs: &BTreeMap<String, Output>) -> Result<()> {
        self.set_meta(OUTPUTS, outputs).await
    }

    pub async fn set_batch_digests(&self, batches: &BatchDigests) -> Result<()> {
        self.set_meta(BATCH_DIGESTS, batches).await
    }

    pub async fn put<'a>(&self, records: impl IntoIterator<Item = &'a Record>) -> Result<()> {
        self.backend.write(Write { put: self.encode_records(records)?, ..Write::default() }).await
    }

    pub async fn remove(&self, key: &Key) -> Result<()> {
        self.backend.write(Write { remove: Some(key.to_stored()), ..Write::default() }).await
    }

    /// Replaces the record at `old` in one step, so that an address is never without one.
    pub async fn swap(&self, old: &Key, record: &Record) -> Result<()> {
        let remove = (*old != record.key).then(|| old.to_stored());
        self.backend.write(Write { remove, put: self.encode_records([record])?, ..Write::default() }).await
    }

    /// Journals a step together with the record that holds what it will leave owed. Returns the ID of its entry, once
    /// that is durable.
    pub async fn begin(&self, address: &Address, intent: &StepIntent<'_>, record: &Record) -> Result<i64> {
        let id = self.next_id();
        let (node, subject) = intent.task.unzip();
        let entry = JournalEntry {
            id,
            time: now(),
            actor: storable(intent.actor),
            address: storable(&address.to_string()),
            step: storable(intent.step),
            request: storable(intent.request),
            node: node.map(storable),
            subject: subject.map(storable),
            task: None,
        };
        let put = self.encode_records([record])?;
        let write = Write { durability: Durability::PowerCut, put, journal: vec![entry], ..Write::default() };
        self.backend.write(write).await?;
        Ok(id)
    }

    /// Adds to a journal entry the task that its request has started.
    pub async fn note_task(&self, id: i64, upid: &str) -> Result<()> {
        let journal_update = Some(JournalUpdate { id, task: Some(storable(upid)), outcome: None });
        self.backend.write(Write { journal_update, ..Write::default() }).await
    }

    /// Closes a journal entry, together with the record as the step has left it.
    pub async fn end(&self, id: i64, outcome: &str, record: Option<&Record>) -> Result<()> {
        let journal_update = Some(JournalUpdate { id, task: None, outcome: Some(storable(outcome)) });
        self.backend.write(Write { journal_update, put: self.encode_records(record)?, ..Write::default() }).await
    }

    /// Adds an entry to the history, or brings it up to date there.
    pub async fn write_history(&self, entry: &mut HistoryEntry) -> Result<()> {
        if entry.id == 0 {
            entry.id = self.next_id();
            entry.time = now();
            entry.person.clone_from(&self.person);
        }
        self.backend.write(Write { history: self.encode_history([&*entry])?, ..Write::default() }).await
    }

    /// Stores records and history entries that have had secrets taken out, and leaves no trace of what they held.
    pub async fn erase_secrets(&self, records: &[&Record], history: &[&HistoryEntry]) -> Result<()> {
        let write = Write {
            meta: self.encode_meta(NEEDS_ERASING, &true)?,
            put: self.encode_records(records.iter().copied())?,
            history: self.encode_history(history.iter().copied())?,
            ..Write::default()
        };
        self.backend.write(write).await?;
        self.backend.erase_leftovers().await?;
        self.set_meta(NEEDS_ERASING, &false).await
    }

    /// Makes this state a copy of another, in one step.
    pub async fn replace(&self, snapshot: &Snapshot, history: &[HistoryEntry]) -> Result<()> {
        let mut meta = self.encode_meta(OUTPUTS, &snapshot.outputs)?;
        meta.extend(self.encode_meta(BATCH_DIGESTS, &snapshot.batch_digests)?);
        if let Some(header) = &snapshot.header {
            meta.extend(self.encode_meta(HEADER, header)?);
        }
        let write = Write {
            replaces_all: true,
            durability: Durability::PowerCut,
            meta,
            put: self.encode_records(snapshot.records.values())?,
            journal: snapshot.unfinished.clone(),
            history: self.encode_history(history)?,
            ..Write::default()
        };
        self.backend.write(write).await?;
        self.last_id.store(self.backend.last_id().await?, Ordering::Relaxed);
        Ok(())
    }
}
