//! What removing or replacing one object means for the others that use it, state part of it or rest on it.

use std::collections::{BTreeSet, HashMap};

use super::{Action, Change, Context};
use crate::kinds::Links;
use crate::model::{Address, Key, Record, Value};

/// An object that the manifests still name is in use, whatever the cluster says. A clone can outlive its source.
pub fn still_named(changes: &mut [Change]) {
    let doomed = changes.iter().enumerate().filter(|(_, it)| it.action == Action::Destroy);
    let doomed: HashMap<Key, usize> = doomed.filter_map(|(index, it)| Some((it.key.clone()?, index))).collect();
    let mut found = Vec::new();
    for change in changes.iter().filter(|change| !doomed.is_empty() && change.action != Action::Conflict) {
        let Links { uses, follows, rests_on, .. } = &change.links;
        let needed = uses.iter().filter(|key| key.vmid().is_none() && !follows.contains(key)).chain(rests_on);
        found.extend(needed.filter_map(|key| Some((*doomed.get(key)?, change.address.clone()))));
    }
    for (index, address) in found {
        if changes[index].action == Action::Destroy {
            changes[index].conflict(format!("it cannot be deleted: it is in use by {address}, which names it"));
            changes[index].users.clear();
        }
    }
}

/// What one instance made and another now states, such as an ACL's entry, is not the first one's to remove.
pub fn hand_over(context: &Context, changes: &mut [Change]) {
    let mut claims: HashMap<String, (usize, Address)> = HashMap::new();
    for (index, change) in changes.iter().enumerate().filter(|(_, change)| !change.kind.is_marked()) {
        let claim = (index, change.address.clone());
        claims.extend(change.links.exclusive.iter().map(|(key, _)| (key.as_str().to_owned(), claim.clone())));
    }
    let mut handed = Vec::new();
    for (index, change) in changes.iter_mut().enumerate().filter(|(_, it)| !claims.is_empty() && it.action.is_work()) {
        let record = change.retired.as_mut().map(|retired| &mut retired.record).or(change.record.as_mut());
        let Some(Record { facts, .. }) = record else { continue };
        facts.retain(|name, value| {
            let Some((heir, address)) = claims.get(name).filter(|(heir, _)| *heir != index) else { return true };
            let what = name.split_once('/').map_or("", |(_, what)| what);
            change.diff.notes.push(format!("{what} stays, since {address} states it"));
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

/// Whether `value` names the object called `id`: alone, in a list or row, or after a prefix as in `+dc/admins`.
fn mentions(value: &Value, id: &str) -> bool {
    match (value.to_text(), value.as_map()) {
        (Some(text), _) => text == id || text.split([',', ' ', '/', '+']).any(|word| word.eq_ignore_ascii_case(id)),
        (_, Some(entries)) => {
            entries.iter().any(|(key, member)| mentions(&key.as_str().into(), id) || mentions(member, id))
        }
        _ => value.as_items().unwrap_or_default().iter().any(|member| mentions(member, id)),
    }
}

/// Nothing is deleted from under something that will still be using it.
pub fn objects_in_use(changes: &mut [Change]) {
    let mut by_key: HashMap<Key, usize> = HashMap::new();
    for (index, change) in changes.iter().enumerate() {
        by_key.extend(
            change.key.iter().chain(change.retired.as_ref().map(|r| &r.record.key)).map(|key| (key.clone(), index)),
        );
        let facts = change.retired.as_ref().map(|r| &r.record).or(change.record.as_ref()).map(|record| &record.facts);
        let parts = facts.into_iter().flat_map(|facts| facts.keys()).filter_map(|name| name.split_once('/'));
        by_key.extend(parts.map(|(space, id)| (Key::new(space, id), index)));
    }
    for index in 0..changes.len() {
        let lets_go = |user: &crate::kinds::User| {
            by_key.get(&user.key).map(|other| &changes[*other]).is_some_and(|other| match other.action {
                Action::Destroy | Action::Deferred => true,
                // A replacement happens in place, so there is no "after the others have moved on" for it.
                _ if changes[index].action == Action::Replace || other.links.uses.contains(&user.uses) => false,
                Action::Replace => true,
                Action::Update | Action::Overwrite => other.diff.leaves.iter().any(|leaf| {
                    leaf.before.as_ref().is_some_and(|before| mentions(before, user.uses.id()))
                        || leaf.after.is_none() && other.is_slot(&leaf.path)
                        || leaf.after.is_none() && leaf.path.starts_with("disks.")
                }),
                _ => false,
            })
        };
        let mut holders: Vec<String> = changes[index]
            .users
            .iter()
            .filter(|user| !lets_go(user))
            .map(|user| format!("{} is in use by {}", user.uses.id(), user.key))
            .collect();
        holders.dedup();
        if !holders.is_empty() && changes[index].action.is_work() {
            let more = if holders.len() > 5 { format!(", and {} more", holders.len() - 5) } else { String::new() };
            changes[index]
                .conflict(format!("it cannot be deleted: {}{more}", holders[..holders.len().min(5)].join("; ")));
            changes[index].users.clear();
        }
    }
}

/// What Proxmox drops along with a replaced object is converged again once the new one is there.
pub fn restorations(context: &Context, changes: &mut [Change]) {
    let replaced = changes.iter().enumerate().filter(|(_, change)| change.action == Action::Replace);
    let replaced: HashMap<Key, usize> =
        replaced.filter_map(|(index, change)| Some((change.retired.as_ref()?.record.key.clone(), index))).collect();
    for change in changes.iter_mut().filter(|change| !replaced.is_empty() && !change.is_removal()) {
        // While a VMID that it names is unknown, its present value says which guest that is.
        let vague = change.diff.leaves.iter().filter(|leaf| leaf.after.as_ref().is_some_and(Value::is_unknown));
        let present = vague.filter(|_| !change.kind.is_marked()).filter_map(|leaf| leaf.before.as_ref());
        let named =
            present.flat_map(|value| replaced.keys().filter(|key| key.vmid().is_some() && mentions(value, key.id())));
        let stated = change.links.rests_on.iter().filter(|key| replaced.contains_key(key));
        let lost: BTreeSet<Key> = stated.chain(named).cloned().collect();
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
        change.diff.side_effects.extend(desired.leaves.keys().cloned());
        change.diff.chores.extend(lost.iter().map(|key| format!("put back what Proxmox drops when {key} is replaced")));
    }
}
