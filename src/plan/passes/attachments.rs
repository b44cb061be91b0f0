//! No volume is attached to two guests, unless the disk says so. One guest may hand a volume to another.

use std::collections::HashMap;

use crate::model::Key;
use crate::plan::{Action, Change, Options, Reason, VolumeHolder};
use crate::resource::{Attaching, Dependent, Hold, Holder};

/// Refuses what would attach a volume twice, and has each taker wait for the guest that lets go.
pub fn check(own_stack: &str, options: &Options, changes: &mut [Change]) {
    let takers: Vec<(usize, Attaching)> = changes
        .iter()
        .enumerate()
        .filter(|(_, change)| change.action.is_work())
        .flat_map(|(index, change)| change.diff.attaches.iter().map(move |attaching| (index, attaching.clone())))
        .collect();
    if takers.is_empty() {
        return;
    }
    let mut by_key: HashMap<Key, usize> = HashMap::new();
    let mut deleters: HashMap<String, usize> = HashMap::new();
    for (index, change) in changes.iter().enumerate() {
        let outgoing = change.outgoing.as_ref().map(|outgoing| &outgoing.record.key);
        by_key.extend(change.key.iter().chain(outgoing).map(|key| (key.clone(), index)));
        deleters.extend(change.diff.losses.iter().map(|loss| (loss.name.clone(), index)));
    }
    let mut sole_takers: HashMap<&Key, usize> = HashMap::new();
    let mut refusals: Vec<(usize, Reason)> = Vec::new();
    let mut handovers: Vec<(usize, usize)> = Vec::new();
    for (index, attaching) in &takers {
        let (index, path) = (*index, &attaching.path);
        let mut refuse = |by: VolumeHolder| refusals.push((index, Reason::VolumeTaken { path: path.clone(), by }));
        if let Some(deleter) = deleters.get(&attaching.volume).filter(|deleter| **deleter != index) {
            refuse(VolumeHolder::Deleter(changes[*deleter].address.clone()));
        }
        if attaching.is_shared {
            continue;
        }
        let first = *sole_takers.entry(&attaching.key).or_insert(index);
        if first != index {
            refuse(VolumeHolder::Rival(changes[first].address.clone()));
        }
        for Holder { key, stack } in &attaching.holders {
            match by_key.get(key).copied() {
                Some(holder) if holder == index => {}
                Some(holder) if handovers.contains(&(index, holder)) => {
                    refuse(VolumeHolder::Swapper(key.clone()));
                }
                Some(holder) if lets_go(&changes[holder], &attaching.volume) => {
                    handovers.push((holder, index));
                    changes[index].dependents.push(Dependent {
                        key: key.clone(),
                        uses: attaching.key.clone(),
                        hold: Hold::Fixed,
                    });
                }
                // Pulumi plans each resource alone, so it may have the holder let go before this one's turn.
                None if options.foreseen && stack.as_deref() == Some(own_stack) => {
                    changes[index].diff.note(format!("`{path}` is attached to {key}, which has to let go first"));
                }
                _ => refuse(VolumeHolder::Keeper(key.clone())),
            }
        }
    }
    for (index, reason) in refusals {
        changes[index].conflict(reason);
        changes[index].dependents.clear();
    }
}

/// A deferred guest might let go, and whatever waits for it is deferred too.
fn lets_go(holder: &Change, volume: &str) -> bool {
    match holder.action {
        Action::Destroy | Action::Replace | Action::Deferred => true,
        _ => holder.diff.detached_volumes.iter().any(|detached| detached == volume),
    }
}
