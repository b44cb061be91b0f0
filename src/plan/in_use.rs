//! Nothing is deleted from under something that will still be using it.

use std::collections::HashMap;

use super::{Action, Change, Consent};
use crate::kinds::{Hold, Impact, LeafChange, Links, User};
use crate::model::{Key, Value};
use crate::schema::is_within;

const MOST_LISTED: usize = 5;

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

/// Whether `value` names the object called `id`: alone, in a list or row, or after a prefix as in `+dc/admins`.
pub(super) fn mentions(value: &Value, id: &str) -> bool {
    match (value.to_text(), value.as_map()) {
        (Some(text), _) => {
            text == id || text.split([',', ' ', '/', '+', ':', '=']).any(|word| word.eq_ignore_ascii_case(id))
        }
        (_, Some(entries)) => {
            entries.iter().any(|(key, member)| mentions(&key.as_str().into(), id) || mentions(member, id))
        }
        _ => value.as_items().unwrap_or_default().iter().any(|member| mentions(member, id)),
    }
}

/// Whether an update of `holder` ends this use.
fn drops(holder: &Change, user: &User) -> bool {
    let names = |value: &Option<Value>| value.as_ref().is_some_and(|value| mentions(value, user.uses.id()));
    let stops_naming = |leaf: &LeafChange| names(&leaf.before) && !names(&leaf.after);
    let removes = |leaf: &LeafChange, path: &str| leaf.after.is_none() && is_within(path, &leaf.path);
    // Until a pending change takes effect, the old value is in force.
    let restarts = holder.restart
        || holder.diff.touches("state")
        || holder.needs.iter().any(|need| need.consent == Consent::Restart);
    let mut effective = holder.diff.leaves.iter().filter(|leaf| leaf.impact != Impact::Restart || restarts);
    effective.any(|leaf| match &user.hold {
        Hold::Name => stops_naming(leaf),
        Hold::Attribute(path) => removes(leaf, path) || is_within(&leaf.path, path) && stops_naming(leaf),
        Hold::Disk(path) if removes(leaf, path) => leaf.impact == Impact::DataLoss,
        Hold::Disk(path) => is_within(&leaf.path, path) && stops_naming(leaf),
        Hold::Snapshot(_) | Hold::Fixed => false,
    })
}

/// Whether `holder` will no longer be using what `change` deletes.
fn lets_go(change: &Change, holder: &Change, user: &User) -> bool {
    match holder.action {
        Action::Destroy | Action::Deferred => true,
        // A replacement happens in place, so there is no "after the others have moved on" for it.
        _ if change.action == Action::Replace || holder.links.uses.contains(&user.uses) => false,
        Action::Replace => true,
        Action::Update | Action::Overwrite => drops(holder, user),
        _ => false,
    }
}

/// Makes a conflict of each change that deletes what the cluster still uses.
pub fn objects_in_use(changes: &mut [Change]) {
    let mut by_key: HashMap<Key, usize> = HashMap::new();
    for (index, change) in changes.iter().enumerate() {
        let retired = change.retired.as_ref().map(|retired| &retired.record);
        by_key.extend(change.key.iter().chain(retired.map(|record| &record.key)).map(|key| (key.clone(), index)));
        let facts = retired.or(change.record.as_ref()).into_iter().flat_map(|record| record.facts.keys());
        let parts = facts.filter_map(|name| name.split_once('/'));
        by_key.extend(parts.map(|(space, id)| (Key::new(space, id), index)));
    }
    for index in 0..changes.len() {
        let change = &changes[index];
        let holds = |user: &&User| !by_key.get(&user.key).is_some_and(|other| lets_go(change, &changes[*other], user));
        let describe = |user: &User| format!("{} is in use by {user}", user.uses.id());
        let mut holders: Vec<String> = change.users.iter().filter(holds).map(describe).collect();
        holders.dedup();
        if holders.is_empty() || !change.action.is_work() {
            continue;
        }
        let more = match holders.len().saturating_sub(MOST_LISTED) {
            0 => String::new(),
            more => format!(", and {more} more"),
        };
        holders.truncate(MOST_LISTED);
        changes[index].conflict(format!("it cannot be deleted: {}{more}", holders.join("; ")));
        changes[index].users.clear();
    }
}
