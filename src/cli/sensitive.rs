//! Keeping what the stack knows as sensitive out of its history, its records and the blocks that pxctl writes.
//!
//! A value may have been stored before it was marked, and the cluster shows it to anyone who asks.

use std::collections::{BTreeSet, HashMap};

use super::console::Console;
use super::failure::Result;
use super::session::Ledger;
use super::workspace::Workspace;
use crate::model::{Address, Digests, Key, Marks, Record, Secrets, Stored, Value};
use crate::plan::Plan;
use crate::resource::{Desired, Kind, Live};
use crate::schema::FieldMode;
use crate::state::{HistoryEntry, Snapshot, Store};

/// The attributes that a manifest marks as sensitive or that the state keeps as digests, and the secrets of this run.
pub struct Sensitive<'a> {
    by_address: HashMap<Address, BTreeSet<String>>,
    by_key: HashMap<Key, BTreeSet<String>>,
    /// By the path of their attribute.
    digests: HashMap<String, BTreeSet<String>>,
    hasher: Digests,
    secrets: &'a Secrets,
}

impl<'a> Sensitive<'a> {
    pub fn of(workspace: &Workspace, console: &'a Console, snapshot: &Snapshot) -> Self {
        let hasher = Digests::new(snapshot.header.as_ref().map_or("", |header| &header.salt));
        let (by_address, by_key, digests) = Default::default();
        let mut sensitive = Self { by_address, by_key, digests, hasher, secrets: &console.secrets };
        for (desired, key) in &workspace.survey.instances {
            sensitive.add_instance(desired, key.as_ref());
        }
        for record in snapshot.records.values() {
            sensitive.add_record(record);
        }
        sensitive
    }

    fn add(&mut self, address: &Address, key: Option<&Key>, path: &str) {
        self.by_address.entry(address.clone()).or_default().insert(path.to_owned());
        if let Some(key) = key {
            self.by_key.entry(key.clone()).or_default().insert(path.to_owned());
        }
    }

    fn add_instance(&mut self, desired: &Desired, key: Option<&Key>) {
        for (path, _) in desired.attributes.iter().filter(|(_, value)| value.marks.is_secret()) {
            self.add(&desired.address, key, path);
        }
    }

    fn add_record(&mut self, record: &Record) {
        for path in self.by_address.get(&record.address).cloned().unwrap_or_default() {
            self.add(&record.address, Some(&record.key), &path);
        }
        for (path, kept) in &record.attributes {
            if let Some(Stored::Digest(digest)) = &kept.value {
                self.add(&record.address, Some(&record.key), path);
                self.digests.entry(path.clone()).or_default().insert(digest.clone());
            }
        }
    }

    fn covers(&self, address: Option<&Address>, key: Option<&Key>, path: &str) -> bool {
        let lists = [address.and_then(|it| self.by_address.get(it)), key.and_then(|it| self.by_key.get(it))];
        lists.into_iter().flatten().any(|paths| paths.contains(path))
    }

    /// Replaces each sensitive value that a record holds as it is by its digest. Returns whether there was one.
    pub fn conceal_record(&self, record: &mut Record) -> bool {
        let mut changed = false;
        for (path, kept) in &mut record.attributes {
            if let Some(Stored::Value(json)) = &kept.value
                && self.covers(None, Some(&record.key), path)
            {
                kept.value = Some(Stored::Digest(self.hasher.of_value(&Value::from_json(json))));
                changed = true;
            }
        }
        changed
    }

    /// Takes every value that a sensitive attribute ever had out of the history. Returns the IDs of the changed deeds.
    pub fn conceal_history(&self, history_entries: &mut [HistoryEntry]) -> BTreeSet<i64> {
        let (mut changed, former_values) = (BTreeSet::new(), Secrets::default());
        for history_entry in history_entries.iter_mut() {
            for attribute in &mut history_entry.attributes {
                let is_sensitive =
                    self.covers(Some(&history_entry.address), history_entry.key.as_ref(), &attribute.path);
                for value in [&mut attribute.before, &mut attribute.after] {
                    let concealed = if is_sensitive && !value.is_null() {
                        Value::SENSITIVE_TEXT.into()
                    } else {
                        self.secrets.scrub_json(value.clone())
                    };
                    if concealed != *value {
                        former_values.add_marked(&Value::from_json(value).marked(Marks::SENSITIVE));
                        *value = concealed;
                        changed.insert(history_entry.id);
                    }
                }
            }
        }
        // The reason for a failure may quote the value.
        for history_entry in history_entries {
            let outcome = history_entry.outcome.as_ref().map(|text| former_values.scrub(&self.secrets.scrub(text)));
            if outcome != history_entry.outcome {
                history_entry.outcome = outcome;
                changed.insert(history_entry.id);
            }
        }
        changed
    }

    /// After `plan` was applied to the records of `before`: erases from the state whatever has become sensitive.
    pub async fn forget(
        mut self,
        store: &Store,
        snapshot: &mut Snapshot,
        plan: &Plan,
        before: &Ledger<'_>,
    ) -> Result<()> {
        for change in &plan.changes {
            change.desired.iter().for_each(|desired| self.add_instance(desired, change.key.as_ref()));
        }
        let records = snapshot.records.values_mut();
        let records: Vec<&Record> = records.filter_map(|it| self.conceal_record(it).then_some(&*it)).collect();
        let held_any = before.records.iter().any(|record| self.conceal_record(&mut record.clone()));
        for change in plan.changes.iter().filter(|change| change.is_removal()) {
            change.outgoing.iter().for_each(|outgoing| self.add_record(&outgoing.record));
        }
        let mut history = store.history().await?;
        let changed = self.conceal_history(&mut history);
        let history_entries: Vec<&HistoryEntry> =
            history.iter().filter(|history_entry| changed.contains(&history_entry.id)).collect();
        if held_any || snapshot.needs_erasing || !records.is_empty() || !history_entries.is_empty() {
            store.erase_secrets(&records, &history_entries).await?;
        }
        Ok(())
    }

    /// Has the run scrub what a live object holds in its sensitive attributes, and what it shares with another's.
    pub fn learn(&self, key: &Key, live: &Live) {
        for (path, value) in live.attributes.iter().filter(|(_, value)| !value.marks.is_secret()) {
            if self.is_sensitive(key, path, value) {
                self.secrets.add_marked(&value.clone().marked(Marks::SENSITIVE));
            }
        }
    }

    fn is_sensitive(&self, key: &Key, path: &str, value: &Value) -> bool {
        let is_recorded = |digests: &BTreeSet<String>| digests.contains(&self.hasher.of_value(value));
        self.covers(None, Some(key), path) || self.digests.get(path).is_some_and(is_recorded)
    }

    /// Takes the sensitive attributes out of a live object, and returns their paths.
    pub fn withhold(&self, kind: &dyn Kind, key: &Key, live: &mut Live) -> Vec<String> {
        let is_secret = |path: &str, value: &Value| {
            let json = value.to_redacted_json();
            // What names or places an object is never sensitive, so a secret can be part of it only by chance.
            let names = kind.schema().mode(path) == FieldMode::Setting || kind.schema().is_never_sensitive(path);
            let holds_secret = !names && self.secrets.scrub_json(json.clone()) != json;
            !value.marks.is_secret() && (holds_secret || self.is_sensitive(key, path, value))
        };
        let withheld: Vec<(String, Value)> =
            live.attributes.extract_if(.., |path, value| is_secret(path, value)).collect();
        for (_, value) in withheld.iter().filter(|(_, value)| value.as_str().is_some()) {
            live.title = live.title.replace(&value.to_string(), Value::SENSITIVE_TEXT);
        }
        withheld.into_iter().map(|(path, _)| path).collect()
    }
}
