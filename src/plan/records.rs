//! The state's records, indexed for planning, and what a record should hold once its object has settled.

use std::collections::{BTreeMap, HashMap};

use super::Change;
use crate::eval::sensitive::secretly_named;
use crate::model::{Address, InstanceKey, Key, Memory, Record, RecordedAttribute};
use crate::resource::{Diff, ResourceContext};
use crate::schema::{FieldMode, is_within};

#[derive(Default)]
pub struct Records {
    by_key: BTreeMap<Key, Record>,
    /// An address has two records between making a file under a new name and deleting the old one.
    by_address: HashMap<Address, Vec<Key>>,
    /// The records that have a predecessor, by its token.
    successors: HashMap<String, Key>,
}

impl Records {
    pub fn new(by_key: BTreeMap<Key, Record>) -> Self {
        let mut by_address: HashMap<Address, Vec<Key>> = HashMap::new();
        let mut successors = HashMap::new();
        for record in by_key.values() {
            if let Some(predecessor) = &record.predecessor {
                successors.insert(predecessor.token.clone(), record.key.clone());
            }
            by_address.entry(record.address.clone()).or_default().push(record.key.clone());
        }
        Self { by_key, by_address, successors }
    }

    pub fn insert(&mut self, record: Record) {
        self.by_address.entry(record.address.clone()).or_default().push(record.key.clone());
        self.by_key.insert(record.key.clone(), record);
    }

    pub fn at(&self, key: &Key) -> Option<&Record> {
        self.by_key.get(key)
    }

    pub fn iter(&self) -> impl Iterator<Item = &Record> {
        self.by_key.values()
    }

    /// The record of an address: the one at `key` if it has that one, or else a confirmed one. A successor takes over
    /// once it is finished.
    pub fn of(&self, address: &Address, key: Option<&Key>) -> Option<&Record> {
        let records = self.by_address.get(address)?.iter().filter_map(|key| self.at(key));
        records.max_by_key(|record| {
            let is_spare = self.finished_successor(record).is_some() || self.awaiting_predecessor(record).is_some();
            (Some(&record.key) == key, !is_spare, record.confirmed)
        })
    }

    /// The record of the object that `record`'s was made to replace, if that has yet to be destroyed.
    pub fn predecessor(&self, record: &Record) -> Option<&Record> {
        let predecessor = record.predecessor.as_ref()?;
        self.at(&predecessor.key).filter(|it| it.token == predecessor.token)
    }

    /// The same, while `record`'s object is not finished.
    pub fn awaiting_predecessor(&self, record: &Record) -> Option<&Record> {
        self.predecessor(record).filter(|_| record.memory.is_new)
    }

    fn successor(&self, record: &Record) -> Option<&Record> {
        self.at(self.successors.get(&record.token)?)
    }

    pub fn finished_successor(&self, record: &Record) -> Option<&Record> {
        self.successor(record).filter(|successor| !successor.memory.is_new)
    }

    pub fn unfinished_successor(&self, record: &Record) -> Option<&Record> {
        self.successor(record).filter(|successor| successor.memory.is_new)
    }

    /// The record that an instance had before `count: N` was added to its block or taken away.
    pub fn before_count_changed(&self, address: &Address) -> Option<&Record> {
        match address.key {
            InstanceKey::None => self.of(&address.with_key(InstanceKey::Index(0)), None),
            InstanceKey::Index(0) => self.of(&address.with_key(InstanceKey::None), None),
            _ => None,
        }
    }
}

/// The record for the object of `case`. An attribute that `diff` still lists keeps what was recorded for it.
pub fn settled(change: &Change, resource: &ResourceContext, diff: &Diff, mut record: Record) -> Record {
    let schema = change.kind.schema();
    record.memory = Memory {
        kind: change.kind.remember(resource),
        parts: change.kind.parts(resource),
        staging: record.memory.staging.take(),
        ..Memory::default()
    };
    record.confirmed = true;
    record.requested.clear();
    record.deleting = None;
    let Some(desired) = resource.goal.desired().filter(|desired| !desired.choices.only_moves) else { return record };
    let known = |(address, token): (&Address, &Option<String>)| Some((address.clone(), token.clone()?));
    record.companions = change.companions.iter().filter_map(known).collect();
    let mut earlier = std::mem::take(&mut record.attributes);
    for (path, value) in desired.attributes.iter() {
        let (mode, kept) = (schema.mode(path), earlier.remove(path));
        let untracked = mode == FieldMode::Setting && !schema.field(path).is_some_and(|field| field.write_only);
        let kept = match kept {
            // Keeps the recorded origin, such as what it was cloned from, which Proxmox cannot report.
            Some(kept) if mode == FieldMode::Origin && kept.value.is_some() => Some(kept),
            _ if untracked || mode != FieldMode::Origin && desired.lifecycle.ignores(path) => None,
            // The record says what the cluster had, so that only a later change counts as drift.
            kept if let Some(tolerated) = diff.tolerated.iter().find(|it| it.path == *path) => match kept {
                Some(kept) if tolerated.drift => Some(kept),
                kept => Some(RecordedAttribute {
                    value: tolerated.before.as_ref().map(|present| resource.digests.store(present)),
                    written: kept.is_some_and(|kept| kept.written),
                }),
            },
            kept if value.awaits().is_some() || diff.attribute(path).is_some() => kept,
            kept => Some(RecordedAttribute {
                value: Some(resource.digests.store(value)),
                written: kept.is_some_and(|kept| kept.written),
            }),
        };
        record.attributes.extend(kept.map(|kept| (path.clone(), kept)));
    }
    earlier.retain(|path, _| diff.lingering.iter().any(|pending| is_within(path, pending)));
    record.attributes.append(&mut earlier);
    let secret = secretly_named(change.kind, desired, resource.cluster);
    record.uses = change.links.waits_for().filter(|key| !secret.contains(key)).cloned().collect();
    record.after = change.after.to_vec();
    record
}
