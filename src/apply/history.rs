//! Entering changes in the state's history.

use serde_json::Value as Json;

use super::{Applier, Stop};
use crate::model::{Address, Key, Operation, Record, Value};
use crate::plan::{Action, Change};
use crate::resource::AttributeDiff;
use crate::state::{AttributeChange, HistoryEntry};

impl Applier<'_> {
    /// Notes that work on a change begins, so that it is in the history even if the run is killed.
    pub(super) async fn open_history_entry(&self, change: &Change) -> Result<HistoryEntry, Stop> {
        if self.interrupt.is_cancelled() {
            return Err(Stop::Interrupted);
        }
        let secrets = self.client.secrets();
        let shown =
            |value: &Option<Value>| secrets.scrub_json(value.as_ref().map_or(Json::Null, Value::to_redacted_json));
        let declared = |attribute: &&AttributeDiff| {
            !attribute.implied && (attribute.after.is_none() || !change.is_slot(&attribute.path))
        };
        let attribute_change = |attribute: &AttributeDiff| AttributeChange {
            path: secrets.scrub(&attribute.path),
            before: shown(&attribute.before),
            after: shown(&attribute.after),
        };
        let mut history_entry = HistoryEntry {
            from: change.from.clone(),
            attributes: change.diff.attributes.iter().filter(declared).map(attribute_change).collect(),
            ..HistoryEntry::new(self.client.user(), change.history_action(), &change.address, change.key.as_ref())
        };
        self.store.write_history(&mut history_entry).await?;
        Ok(history_entry)
    }

    /// The entry with how its change has ended.
    pub(super) fn concluded(&self, mut entry: HistoryEntry, outcome: Result<Option<&Key>, &Stop>) -> HistoryEntry {
        entry.key = outcome.ok().flatten().cloned().or(entry.key);
        entry.outcome =
            Some(outcome.map_or_else(|why| self.client.secrets().scrub(&why.to_string()), |_| "ok".to_owned()));
        entry
    }

    /// The same for an operation on the object of `record`.
    pub(super) async fn open_history_entry_of(
        &self,
        operation: &Operation,
        record: &Record,
    ) -> Result<HistoryEntry, Stop> {
        let subject = operation.subject().map(|(noun, name)| AttributeChange {
            path: noun.to_owned(),
            before: Json::Null,
            after: self.client.secrets().scrub(name).into(),
        });
        let mut history_entry = HistoryEntry {
            attributes: Vec::from_iter(subject),
            ..HistoryEntry::new(self.client.user(), Action::of(operation).name(), &record.address, Some(&record.key))
        };
        self.store.write_history(&mut history_entry).await?;
        Ok(history_entry)
    }

    /// The work is done either way, so a history that cannot be written fails nothing.
    pub(super) async fn write_history_entry(&self, mut history_entry: HistoryEntry) {
        if let Err(error) = self.store.write_history(&mut history_entry).await {
            tracing::info!("the history does not show how {} ended: {error}", history_entry.address);
        }
    }

    /// Notes something that a command other than `apply` has done.
    pub async fn add_to_history(&self, action: &str, address: &Address, key: &Key, from: Option<&Address>) {
        let history_entry =
            HistoryEntry { from: from.cloned(), ..HistoryEntry::new(self.client.user(), action, address, None) };
        self.write_history_entry(self.concluded(history_entry, Ok(Some(key)))).await;
    }
}
