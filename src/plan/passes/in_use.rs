//! Nothing is deleted from under something that will still be using it.

use std::collections::HashMap;

use crate::model::{Key, Value};
use crate::plan::{Action, Change, Consent, Reason};
use crate::resource::{AttributeDiff, Dependent, Hold, Impact};
use crate::schema::{Purpose, is_within};

/// An object that the manifests still name is in use, whatever the cluster says.
pub fn refuse_still_named(changes: &mut [Change]) {
    let doomed = changes.iter().enumerate().filter(|(_, it)| it.action == Action::Destroy);
    let doomed: HashMap<Key, usize> = doomed.filter_map(|(index, it)| Some((it.key.clone()?, index))).collect();
    let mut found = Vec::new();
    for change in changes.iter().filter(|change| !doomed.is_empty() && change.action != Action::Conflict) {
        let needed = change.links.uses.iter().chain(&change.links.dropped_with);
        found.extend(needed.filter_map(|key| Some((*doomed.get(key)?, change.address.clone()))));
    }
    for (index, address) in found {
        if changes[index].action == Action::Destroy {
            changes[index].conflict(Reason::StillNamed(address));
            changes[index].dependents.clear();
        }
    }
}

/// Whether `value` names the object called `id`: alone, in a list or row, or after a prefix as in `+dc/admins`.
fn mentions(value: &Value, id: &str) -> bool {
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
fn drops(holder: &Change, dependent: &Dependent) -> bool {
    let names = |value: &Option<Value>| value.as_ref().is_some_and(|value| mentions(value, dependent.uses.id()));
    let stops_naming = |attribute: &AttributeDiff| names(&attribute.before) && !names(&attribute.after);
    let removes = |attribute: &AttributeDiff, path: &str| attribute.after.is_none() && is_within(path, &attribute.path);
    // Until a pending change takes effect, the old value is in force.
    let restarts = holder.restart
        || holder.touches(Purpose::Power)
        || holder.needs.iter().any(|need| need.consent == Consent::Restart);
    let mut effective =
        holder.diff.attributes.iter().filter(|attribute| attribute.impact != Impact::Restart || restarts);
    effective.any(|attribute| match &dependent.hold {
        Hold::Name => stops_naming(attribute),
        Hold::Attribute(path) => {
            removes(attribute, path) || is_within(&attribute.path, path) && stops_naming(attribute)
        }
        Hold::Disk(path) if removes(attribute, path) => attribute.impact == Impact::DataLoss,
        Hold::Disk(path) => is_within(&attribute.path, path) && stops_naming(attribute),
        Hold::Snapshot(_) | Hold::Fixed => false,
    })
}

/// Whether `holder` will no longer be using what `change` deletes.
fn lets_go(change: &Change, holder: &Change, dependent: &Dependent) -> bool {
    match holder.action {
        Action::Destroy | Action::Deferred => true,
        // A replacement happens in place, so there is no "after the others have moved on" for it.
        _ if change.action == Action::Replace || holder.links.waits_for().any(|key| *key == dependent.uses) => false,
        Action::Replace => true,
        Action::Update | Action::Overwrite => drops(holder, dependent),
        _ => false,
    }
}

/// Makes a conflict of each change that deletes what the cluster still uses.
pub fn refuse_in_use(changes: &mut [Change]) {
    let mut by_key: HashMap<Key, usize> = HashMap::new();
    for (index, change) in changes.iter().enumerate() {
        let outgoing = change.outgoing.as_ref().map(|outgoing| &outgoing.record);
        by_key.extend(change.key.iter().chain(outgoing.map(|record| &record.key)).map(|key| (key.clone(), index)));
        let parts = outgoing.or(change.record.as_ref()).into_iter().flat_map(|record| record.memory.parts.keys());
        by_key.extend(parts.map(|part| (part.clone(), index)));
    }
    for index in 0..changes.len() {
        let change = &changes[index];
        let holds = |dependent: &&Dependent| {
            !by_key.get(&dependent.key).is_some_and(|other| lets_go(change, &changes[*other], dependent))
        };
        let holders: Vec<Dependent> = change.dependents.iter().filter(holds).cloned().collect();
        if holders.is_empty() || !change.action.is_work() {
            continue;
        }
        changes[index].conflict(Reason::InUse(holders));
        changes[index].dependents.clear();
    }
}
