//! What removing or replacing one object means for the others that state part of it or rest on it.

use std::collections::{BTreeSet, HashMap};

use crate::model::{Address, Key};
use crate::plan::{Action, Change, Records};
use crate::schema::Strength;

/// What one instance made and another now declares, such as an ACL's entry, is not the first one's to remove.
pub fn hand_over(records: &Records, changes: &mut [Change]) {
    let mut heirs: HashMap<Key, (usize, Address)> = HashMap::new();
    for (index, change) in changes.iter().enumerate() {
        heirs.extend(change.links.parts.iter().map(|part| (part.clone(), (index, change.address.clone()))));
    }
    let mut handed = Vec::new();
    for (index, change) in changes.iter_mut().enumerate().filter(|(_, change)| change.action.is_work()) {
        let record = change.outgoing.as_mut().map(|outgoing| &mut outgoing.record).or(change.record.as_mut());
        let Some(record) = record else { continue };
        record.memory.parts.retain(|part, acquired| {
            let Some((heir, address)) = heirs.get(part).filter(|(heir, _)| *heir != index) else { return true };
            change.diff.note(format!("{} stays, since {address} declares it", part.id()));
            change.diff.losses.retain(|loss| loss.part.as_ref() != Some(part));
            handed.push((*heir, part.clone(), *acquired));
            false
        });
    }
    for (heir, part, acquired) in handed {
        let Change { record, key, action, .. } = &mut changes[heir];
        if record.is_none() && *action == Action::Keep {
            *record = key.as_ref().and_then(|key| records.at(key)).cloned();
        }
        if let Some(record) = record {
            record.memory.parts.insert(part, acquired);
        }
    }
}

/// What Proxmox drops along with a replaced object is converged again once the new one is there.
pub fn restore_dropped(records: &Records, changes: &mut [Change]) {
    let replaced = changes.iter().enumerate().filter(|(_, change)| change.action == Action::Replace);
    let replaced: HashMap<Key, usize> =
        replaced.filter_map(|(index, change)| Some((change.outgoing.as_ref()?.record.key.clone(), index))).collect();
    for change in changes.iter_mut().filter(|change| !replaced.is_empty() && !change.is_removal()) {
        let mut lost: BTreeSet<Key> = change.links.dropped_with.iter().cloned().collect();
        // While the key that it names is unknown, its present value says which object that is.
        for attribute in change.diff.attributes.iter().filter(|attribute| attribute.is_unknown()) {
            let named = attribute.before.iter().flat_map(|value| change.kind.schema().named_by(&attribute.path, value));
            lost.extend(named.filter(|it| it.reference.strength == Strength::DroppedWith).map(|it| it.key));
        }
        lost.retain(|key| replaced.contains_key(key));
        let (Some(first), Some(desired)) = (lost.first(), &change.desired) else { continue };
        match change.action {
            Action::Keep => {
                // What the plan has learned of the old object has to be stored before that goes.
                if let Some(learned) = &change.record {
                    change.baseline = Some(Box::new(learned.clone()));
                } else {
                    change.record = change.key.as_ref().and_then(|key| records.at(key)).cloned();
                }
                change.action = Action::Update;
            }
            Action::Move => change.action = Action::Update,
            Action::Update | Action::Adopt | Action::Overwrite => {}
            _ => continue,
        }
        change.restores = replaced.get(first).copied();
        change.diff.side_effects.extend(desired.attributes.keys().cloned());
        let describe = |key: &Key| match change.kind.capabilities().repeats {
            Some(describe) => describe(desired),
            None => format!("put back what Proxmox drops when {key} is replaced"),
        };
        for work in lost.iter().map(describe) {
            if !change.diff.pending_work.contains(&work) {
                change.diff.pending_work.push(work);
            }
        }
    }
}
