//! No key, and no value that has to be unique, belongs to two instances.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;

use crate::model::{Address, Key, Remedy};
use crate::plan::{Action, Change, Reason};
use crate::resource::{Claim, Desired, Identity, UniqueValue};
use crate::schema::Problem;

/// An instance whose object is gone, or is no longer ours, leaves its key to any other instance that wants it.
pub fn release_stale_keys(changes: &mut [Change]) {
    let is_free_to_move = |change: &Change| {
        let allocated = |desired: &Desired| change.kind.identity(desired) == Identity::Allocated;
        change.action == Action::Create && change.desired.as_deref().is_some_and(allocated)
    };
    let taken: HashSet<Key> =
        changes.iter().filter(|change| !is_free_to_move(change)).filter_map(|change| change.key.clone()).collect();
    for change in changes.iter_mut().filter(|change| !change.is_removal()) {
        if is_free_to_move(change) && change.key.as_ref().is_some_and(|key| taken.contains(key)) {
            (change.key, change.record) = (None, None);
        }
        // Dropping the old record would drop the other instance's, which is kept under the same key.
        let own = change.key.as_ref();
        change.outgoing.take_if(|old| !old.present && Some(&old.record.key) != own && taken.contains(&old.record.key));
    }
}

/// Makes a conflict of every change whose key another change has too.
pub fn refuse_duplicate_keys(changes: &mut [Change]) {
    let mut claims: BTreeMap<Key, Vec<usize>> = BTreeMap::new();
    for (index, change) in changes.iter().enumerate() {
        let outgoing =
            change.outgoing.as_ref().filter(|outgoing| outgoing.present).map(|outgoing| &outgoing.record.key);
        let keys = change.key.iter().chain(outgoing.filter(|key| Some(*key) != change.key.as_ref()));
        keys.for_each(|key| claims.entry(key.clone()).or_default().push(index));
    }
    for (key, claimants) in claims.into_iter().filter(|(_, claimants)| claimants.len() > 1) {
        let addresses: Arc<[Address]> = claimants.iter().map(|index| changes[*index].address.clone()).collect();
        for index in claimants {
            let change = &mut changes[index];
            change.conflict(Reason::ClaimedTwice { key: key.clone(), claimants: addresses.clone() });
            change.remedy = change.from.clone().map(Remedy::HandOver);
        }
    }
}

/// MACs and addresses that occur twice, and IDs that have to stay free.
pub fn refuse_duplicate_values(changes: &mut [Change]) {
    let instances = || changes.iter().filter(|change| !change.is_removal());
    let owners: HashMap<Key, Address> =
        instances().filter_map(|change| Some((change.key.clone()?, change.address.clone()))).collect();
    let mut holders: HashMap<UniqueValue, Address> = HashMap::new();
    // What is already in place holds its value, so that the fault is reported at the newcomer.
    let mut indices: Vec<usize> =
        (0..changes.len()).filter(|index| changes[*index].action != Action::Conflict).collect();
    indices.sort_by_key(|index| changes[*index].action != Action::Keep);
    for index in indices {
        let change = &mut changes[index];
        for Claim { value, path } in change.links.claims.iter().chain(&change.diff.claims) {
            if let Some(first) = holders.insert(value.clone(), change.address.clone()) {
                change
                    .diff
                    .problems
                    .push(Problem::new(path, format!("{value} is claimed by both {first} and {}", change.address)));
            }
        }
        for (key, path, owner) in
            change.links.avoids.iter().filter_map(|(key, path)| Some((key, path, owners.get(key)?)))
        {
            change
                .diff
                .problems
                .push(Problem::new(path, format!("{key} is that of {owner}, so this would be destroyed with it")));
        }
    }
}
