//! Keeping what the stack knows as sensitive out of its history, its records and the blocks that pxctl writes.
//!
//! A value may have been stored before it was marked, and the cluster shows it to anyone who asks.

use std::collections::{BTreeSet, HashMap};

use super::{Result, Workspace};
use crate::model::{Address, Digests, Key, Marks, Record, Secrets, Stored, Value};
use crate::plan::{Plan, Records};
use crate::resource::{AnyKind, Desired, Live};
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
    pub fn in_snapshot(workspace: &'a Workspace, snapshot: &Snapshot) -> Self {
        Self::new(workspace, snapshot.header.as_ref().map_or("", |header| &header.salt), snapshot.records.values())
    }

    /// `salt` is that of the digests in `records`.
    pub fn new<'r>(workspace: &'a Workspace, salt: &str, records: impl Iterator<Item = &'r Record>) -> Self {
        let mut sensitive = Self {
            by_address: HashMap::new(),
            by_key: HashMap::new(),
            digests: HashMap::new(),
            hasher: Digests::new(salt),
            secrets: &workspace.frontend.secrets,
        };
        for (desired, key) in &workspace.survey.instances {
            sensitive.add_instance(desired, key.as_ref());
        }
        for record in records {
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

    /// Takes every value that a sensitive attribute ever had out of the history. Returns the IDs of the changed entries.
    pub fn conceal_history(&self, entries: &mut [HistoryEntry]) -> BTreeSet<i64> {
        let mut changed = BTreeSet::new();
        let former_values = Secrets::default();
        for entry in entries.iter_mut() {
            for attribute in &mut entry.attributes {
                let is_sensitive = self.covers(Some(&entry.address), entry.key.as_ref(), &attribute.path);
                for value in [&mut attribute.before, &mut attribute.after] {
                    let concealed = if is_sensitive && !value.is_null() {
                        Value::SENSITIVE_TEXT.into()
                    } else {
                        self.secrets.scrub_json(value.clone())
                    };
                    if concealed != *value {
                        former_values.add_marked(&Value::from_json(value).marked(Marks::SENSITIVE));
                        *value = concealed;
                        changed.insert(entry.id);
                    }
                }
            }
        }
        // The reason for a failure may quote the value.
        for entry in entries {
            let outcome = entry.outcome.as_ref().map(|text| former_values.scrub(&self.secrets.scrub(text)));
            if outcome != entry.outcome {
                entry.outcome = outcome;
                changed.insert(entry.id);
            }
        }
        changed
    }

    /// After `plan` was applied to the records of `before`: erases from the state whatever has become sensitive.
    pub async fn erase(mut self, store: &Store, snapshot: &mut Snapshot, plan: &Plan, before: &Records) -> Result<()> {
        for change in &plan.changes {
            change.desired.iter().for_each(|desired| self.add_instance(desired, change.key.as_ref()));
        }
        let records = snapshot.records.values_mut();
        let records: Vec<&Record> = records.filter_map(|it| self.conceal_record(it).then_some(&*it)).collect();
        let held_any = before.iter().any(|record| self.conceal_record(&mut record.clone()));
        for change in plan.changes.iter().filter(|change| change.is_removal()) {
            change.outgoing.iter().for_each(|outgoing| self.add_record(&outgoing.record));
        }
        let mut history = store.history().await?;
        let changed = self.conceal_history(&mut history);
        let entries: Vec<&HistoryEntry> = history.iter().filter(|entry| changed.contains(&entry.id)).collect();
        if held_any || snapshot.needs_erasing || !records.is_empty() || !entries.is_empty() {
            store.erase_secrets(&records, &entries).await?;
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
    pub fn withhold(&self, kind: &dyn AnyKind, key: &Key, live: &mut Live) -> Vec<String> {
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
