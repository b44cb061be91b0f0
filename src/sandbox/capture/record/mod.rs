//! Reading all of a cluster that its caller may see.

mod datacenter;
mod guests;
mod nodes;

use std::sync::{Mutex, MutexGuard, PoisonError};

use futures_util::{StreamExt, TryStreamExt, stream};
use serde_json::Value;

pub(super) use self::guests::path_of;
use super::rows::{rows, text};
use super::{Read, Recording, Reply, Source, SourceError};

type Result<T = ()> = std::result::Result<T, SourceError>;

const READS_AT_ONCE: usize = 32;
/// Columns that change from read to read, and would make two captures of one cluster differ.
const FLEETING: [&str; 5] = ["digest", "next-run", "last-run", "time", "localtime"];

struct Recorder<'a> {
    source: &'a dyn Source,
    recording: Mutex<Recording>,
}

/// Runs `read` for each item, several at once.
async fn for_each<T>(items: impl IntoIterator<Item = T>, read: impl AsyncFn(T) -> Result) -> Result {
    stream::iter(items).map(|item| read(item)).buffer_unordered(READS_AT_ONCE).try_collect().await
}

/// Calls `edit` on an object, or on each in a list.
fn edit_rows(data: &mut Value, edit: impl FnMut(&mut serde_json::Map<String, Value>)) {
    match data {
        Value::Array(rows) => rows.iter_mut().filter_map(Value::as_object_mut).for_each(edit),
        other => other.as_object_mut().into_iter().for_each(edit),
    }
}

impl Recorder<'_> {
    fn recording(&self) -> MutexGuard<'_, Recording> {
        self.recording.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Records a read once `trim` has cut its data down. Returns that data, or null if the read was refused.
    async fn trimmed(&self, read: Read, trim: impl FnOnce(&mut Value)) -> Result<Value> {
        let mut reply = self.source.get(&read).await?;
        let mut kept = Value::Null;
        if let Reply::Envelope(envelope) = &mut reply
            && let Some(data) = envelope.get_mut("data")
        {
            trim(data);
            edit_rows(data, |row| row.retain(|column, _| !FLEETING.contains(&column.as_str())));
            // Proxmox lists in no fixed order.
            data.as_array_mut().into_iter().for_each(|rows| rows.sort_by_cached_key(Value::to_string));
            kept = data.clone();
        }
        self.recording().add(&read, reply);
        Ok(kept)
    }

    async fn read(&self, read: Read) -> Result<Value> {
        self.trimmed(read, |_| {}).await
    }

    async fn get(&self, path: impl Into<String>) -> Result<Value> {
        self.read(Read::of(path)).await
    }

    /// Records only these columns.
    async fn columns(&self, read: Read, kept: &[&str]) -> Result<Value> {
        self.trimmed(read, |data| edit_rows(data, |row| row.retain(|column, _| kept.contains(&column.as_str())))).await
    }

    /// Records a listing, and each of its objects, which the column `id` names.
    async fn with_details(&self, path: &str, id: &str) -> Result {
        let listing = self.get(path).await?;
        for_each(rows(&listing), async |row| self.get(format!("{path}/{}", text(row, id))).await.map(drop)).await
    }

    /// The options and the rules of a firewall.
    async fn firewall(&self, owner: &str) -> Result {
        self.get(format!("{owner}/firewall/options")).await?;
        self.get(format!("{owner}/firewall/rules")).await.map(drop)
    }

    /// The same with its aliases and its IP sets.
    async fn firewall_with_names(&self, owner: &str) -> Result {
        self.firewall(owner).await?;
        self.get(format!("{owner}/firewall/aliases")).await?;
        self.with_details(&format!("{owner}/firewall/ipset"), "name").await
    }
}

impl Recording {
    /// Reads the cluster. What Proxmox refuses is recorded as refused.
    pub async fn make(source: &dyn Source, caller: &str) -> Result<Self> {
        let recording = Mutex::new(Self { caller: caller.to_owned(), ..Self::default() });
        let recorder = Recorder { source, recording };
        let overview = datacenter::overview(&recorder).await?;
        futures_util::try_join!(
            Box::pin(datacenter::record(&recorder)),
            Box::pin(nodes::record(&recorder, &overview)),
            Box::pin(guests::record(&recorder, &overview)),
        )?;
        guests::find_hidden(&recorder).await?;
        let mut recording = recorder.recording.into_inner().unwrap_or_else(PoisonError::into_inner);
        // Most guests have neither a firewall nor a snapshot.
        let is_empty = |data: &Value| data.as_array().is_some_and(Vec::is_empty) || *data == serde_json::json!({});
        recording
            .replies
            .retain(|key, data| !(is_empty(data) && (key.contains("/firewall/") || key.ends_with("/snapshot"))));
        Ok(recording)
    }

    /// Unless the caller is known to see every guest, asks whether each of the first VMIDs in `range` is free. Without a
    /// range, they begin at the lowest free one.
    pub async fn probe_vmids(&mut self, source: &dyn Source, range: Option<std::ops::RangeInclusive<u32>>) -> Result {
        if self.sees_every_guest() {
            return Ok(());
        }
        let recorder = Recorder { source, recording: Mutex::new(std::mem::take(self)) };
        let outcome = guests::probe_range(&recorder, range).await;
        *self = recorder.recording.into_inner().unwrap_or_else(PoisonError::into_inner);
        outcome
    }
}
