//! What removing or replacing one object means for the others that state part of it or rest on it.

use std::collections::{BTreeSet, HashMap};

use super::in_use::mentions;
use crate::model::{Address, Key, Record, Value};
use crate::plan::{Action, Change, Context};

/// What one instance made and another now declares, such as an ACL's entry, is not the first one's to remove.
pub fn hand_over(context: &Context, changes: &mut [Change]) {
    let mut claims: HashMap<String, (usize, Address)> = HashMap::new();
    for (index, change) in changes.iter().enumerate().filter(|(_, change)| !change.kind.is_marked()) {
        let claim = (index, change.address.clone());
        claims.extend(change.links.exclusive.iter().map(|(key, _)| (key.as_str().to_owned(), claim.clone())));
    }
    let mut handed = Vec::new();
    for (index, change) in changes.iter_mut().enumerate().filter(|(_, it)| !claims.is_empty() && it.action.is_work()) {
        let record = change.outgoing.as_mut().map(|outgoing| &mut outgoing.record).or(change.record.as_mut());
        let Some(Record { facts, .. }) = record else { continue };
        facts.retain(|name, value| {
            let Some((heir, address)) = claims.get(name).filter(|(heir, _)| *heir != index) else { return true };
            let what = name.split_once('/').map_or("", |(_, what)| what);
            change.diff.notes.push(format!("{what} stays, since {address} states it"));
            change.diff.losses.retain(|loss| loss.part.as_ref().is_none_or(|part| part.as_str() != name));
            handed.push((*heir, name.clone(), value.clone()));
            false
        });
    }
    for (heir, name, value) in handed {
        let Change { record, key, action, .. } = &mut changes[heir];
        if record.is_none() && *action == Action::Keep {
            *record = key.as_ref().and_then(|key| context.records.at(key)).cloned();
        }
        record.iter_mut().for_each(|record| _ = record.facts.insert(name.clone(), value.clone()));
    }
}

/// What Proxmox drops along with a replaced object is converged again once the new one is there.
pub fn restorations(context: &Context, changes: &mut [Change]) {
    let replaced = changes.iter().enumerate().filter(|(_, change)| change.action == Action::Replace);
    let replaced: HashMap<Key, usize> =
        replaced.filter_map(|(index, change)| Some((change.outgoing.as_ref()?.record.key.clone(), index))).collect();
    for change in changes.iter_mut().filter(|change| !replaced.is_empty() && !change.is_removal()) {
        // While a VMID that it names is unknown, its present value says which guest that is.
        let vague =
            change.diff.attributes.iter().filter(|attribute| attribute.after.as_ref().is_some_and(Value::is_unknown));
        let present = vague.filter(|_| !change.kind.is_marked()).filter_map(|attribute| attribute.before.as_ref());
        let named =
            present.flat_map(|value| replaced.keys().filter(|key| key.vmid().is_some() && mentions(value, key.id())));
        let declared = change.links.rests_on.iter().filter(|key| replaced.contains_key(key));
        let lost: BTreeSet<Key> = declared.chain(named).cloned().collect();
        let (Some(first), Some(desired)) = (lost.first(), &change.desired) else { continue };
        match change.action {
            Action::Keep => {
                change.record = change.key.as_ref().and_then(|key| context.records.at(key)).cloned();
                change.action = Action::Update;
            }
            Action::Move => change.action = Action::Update,
            Action::Update | Action::Adopt | Action::Overwrite => {}
            _ => continue,
        }
        change.restores = replaced.get(first).copied();
        change.diff.side_effects.extend(desired.attributes.keys().cloned());
        change
            .diff
            .pending_work
            .extend(lost.iter().map(|key| format!("put back what Proxmox drops when {key} is replaced")));
    }
}
