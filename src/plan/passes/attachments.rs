//! No volume is attached to two guests, unless the disk says so. One guest may hand a volume to another.

use std::collections::HashMap;

use crate::model::Key;
use crate::plan::{Action, Change, Context};
use crate::resource::{Attaching, Dependent, Hold, Holder};

/// Refuses what would attach a volume twice, and has each taker wait for the guest that lets go.
pub fn attachments(context: &Context, changes: &mut [Change]) {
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
    let mut refusals: Vec<(usize, String)> = Vec::new();
    let mut handovers: Vec<(usize, usize)> = Vec::new();
    for (index, attaching) in &takers {
        let (index, path) = (*index, &attaching.path);
        let mut refuse = |why: String| refusals.push((index, format!("`{path}` would attach a volume that {why}")));
        if let Some(deleter) = deleters.get(&attaching.volume).filter(|deleter| **deleter != index) {
            refuse(format!("this plan deletes with {}", changes[*deleter].address));
        }
        if attaching.multi_attach {
            continue;
        }
        let first = *sole_takers.entry(&attaching.key).or_insert(index);
        if first != index {
            refuse(format!("{} attaches too; {}", changes[first].address, Attaching::HINT));
        }
        for Holder { key, stack } in &attaching.holders {
            match by_key.get(key).copied() {
                Some(holder) if holder == index => {}
                Some(holder) if handovers.contains(&(index, holder)) => {
                    refuse(format!("is attached to {key}, which takes one in return; detach both first"));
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
                None if context.options.foreseen && stack.as_ref() == Some(&context.header.stack) => {
                    changes[index].diff.notes.push(format!("`{path}` is attached to {key}, which has to let go first"));
                }
                _ => refuse(format!("is attached to {key}; {}", Attaching::HINT)),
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
        _ => holder.diff.releases.iter().any(|released| released == volume),
    }
}
