//! Looking at a stack's state, without a cluster and without the lock.
//!
//! What has been marked as sensitive since the last apply is still in the state, so it is concealed here.

use super::sensitive::Sensitive;
use super::{Error, Result, Workspace};
use crate::model::{Diagnostic, Record, Selector};
use crate::plan::Id;
use crate::state::{HistoryEntry, Snapshot, Store};

/// The records that `selector` names. It is an error if there are none.
pub fn records_matching<'a>(records: impl IntoIterator<Item = &'a Record>, selector: &Selector) -> Result<Vec<Record>> {
    let (matching, others): (Vec<&Record>, Vec<&Record>) =
        records.into_iter().partition(|record| selector.matches(&record.address));
    if !matching.is_empty() {
        return Ok(matching.into_iter().cloned().collect());
    }
    let known: Vec<String> = others.iter().map(|record| record.address.to_string()).collect();
    let error = Diagnostic::error(format!("the state has no {selector}"));
    Err(Error::Failed(vec![error.suggest(&selector.to_string(), known.iter().map(String::as_str))]))
}

impl Workspace {
    /// The stack's records and outputs.
    pub async fn snapshot(&self) -> Result<Snapshot> {
        let mut snapshot = self.read_state().await?;
        let sensitive = Sensitive::in_snapshot(self, &snapshot);
        for record in snapshot.records.values_mut() {
            sensitive.conceal_record(record);
        }
        Ok(snapshot)
    }

    /// The stack's history, oldest first, or only what it says about `id`.
    pub async fn history(&self, id: Option<&Id>) -> Result<Vec<HistoryEntry>> {
        let mut entries = Store::read_history(&self.state).await?;
        Sensitive::in_snapshot(self, &self.read_state().await?).conceal_history(&mut entries);
        let Some(id) = id else { return Ok(entries) };
        entries.retain(|entry| match id {
            Id::Selector(selector) => entry.from.iter().chain([&entry.address]).any(|it| selector.matches(it)),
            Id::Word(word) => *word == self.name,
            id => *id == Id::of(&entry.address, entry.key.as_ref()),
        });
        if entries.is_empty() {
            return Err(Error::failed(format!("the history of stack {} has nothing about {id}", self.name)));
        }
        Ok(entries)
    }
}
