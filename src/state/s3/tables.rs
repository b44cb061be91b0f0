//! An S3 state in memory, as its log of writes has left it.

use std::collections::BTreeMap;

use futures_util::{StreamExt, stream};

use super::client::Client;
use super::head::{Log, StoredHead, decode};
use crate::state::backend::{Rows, Write};
use crate::state::{Error, JournalEntry, Result};

/// How many requests for parts are under way at once.
pub const AT_ONCE: usize = 16;

/// How much of a state is read.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Extent {
    WithoutHistory,
    Whole,
}

/// The four tables. The journal has only the steps that are unfinished.
#[derive(Default)]
pub struct Tables {
    meta: BTreeMap<String, String>,
    objects: BTreeMap<String, String>,
    journal: BTreeMap<i64, JournalEntry>,
    history: BTreeMap<i64, String>,
}

impl Tables {
    /// Reads the parts of `log`. It is an error if one is missing.
    pub async fn replay(client: &Client, log: &Log, extent: Extent) -> Result<Self> {
        let history = log.history.clone().filter(|_| extent == Extent::Whole);
        let names: Vec<String> = history.into_iter().chain(log.parts()).collect();
        let read = |name: String| async move {
            let missing = || Error::Damaged { state: client.state.clone(), cause: format!("{name} is missing") };
            let reply = client.get(&name).await?.ok_or_else(missing)?;
            decode::<Vec<Write>>(client, &name, &reply)
        };
        let mut parts = stream::iter(names).map(read).buffered(AT_ONCE);
        let mut tables = Self::default();
        while let Some(writes) = parts.next().await {
            writes?.into_iter().for_each(|write| tables.apply(write));
        }
        log.recent.iter().for_each(|write| tables.apply(write.clone()));
        Ok(tables)
    }

    /// Reads the state without its lock. Returns `None` if there is none.
    pub async fn read(client: &Client, extent: Extent) -> Result<Option<Self>> {
        let mut earlier_series = None;
        loop {
            let Some(StoredHead { head, .. }) = StoredHead::read(client).await? else { return Ok(None) };
            let series = Some(head.log.series.clone());
            match Self::replay(client, &head.log, extent).await {
                // The lock's holder may have merged the parts since the head was read.
                Err(Error::Damaged { .. }) if series != earlier_series => earlier_series = series,
                outcome => return outcome.map(Some),
            }
        }
    }

    /// Takes out of `write` the rows that are stored already. Returns whether anything is left.
    pub fn trim(&self, write: &mut Write) -> bool {
        if write.replaces_all {
            return true;
        }
        write.meta.retain(|name, body| self.meta.get(name) != Some(body));
        write.put.retain(|key, body| self.objects.get(key) != Some(body));
        let has_rows = !(write.meta.is_empty() && write.put.is_empty() && write.history.is_empty());
        has_rows || write.remove.is_some() || !write.journal.is_empty() || write.journal_update.is_some()
    }

    pub fn apply(&mut self, write: Write) {
        if write.replaces_all {
            *self = Self::default();
        }
        self.meta.extend(write.meta);
        if let Some(key) = &write.remove {
            self.objects.remove(key);
        }
        self.objects.extend(write.put);
        self.journal.extend(write.journal.into_iter().map(|entry| (entry.id, entry)));
        if let Some(update) = write.journal_update {
            if update.outcome.is_some() {
                self.journal.remove(&update.id);
            } else if let Some(entry) = self.journal.get_mut(&update.id) {
                entry.task = update.task.or(entry.task.take());
            }
        }
        self.history.extend(write.history);
    }

    /// The one write that makes all but the history.
    pub fn rows_as_write(&self) -> Write {
        let journal = self.journal.values().cloned().collect();
        Write { meta: self.meta.clone(), put: self.objects.clone(), journal, ..Write::default() }
    }

    pub fn history_as_write(&self) -> Write {
        Write { history: self.history.clone(), ..Write::default() }
    }

    pub fn rows(&self) -> Rows {
        Rows {
            meta: self.meta.clone(),
            objects: self.objects.values().cloned().collect(),
            unfinished: self.journal.values().cloned().collect(),
        }
    }

    pub fn history(&self) -> Vec<String> {
        self.history.values().cloned().collect()
    }

    pub fn last_id(&self) -> i64 {
        self.journal.keys().chain(self.history.keys()).copied().max().unwrap_or(0)
    }
}
