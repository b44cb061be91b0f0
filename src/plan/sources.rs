//! Copies whose source the plan itself makes anew. A copy may be decided about before its source, so they are found
//! once the walk has ended, and it is then made again.

use std::collections::HashMap;

use super::{Action, Change, Reason};
use crate::model::{Address, Key, Remedy};

/// The instances that are replaced because their source is about to be.
pub type StaleCopies = HashMap<Address, Reason>;

/// Adds to `stale` the copies that `lifecycle.replace_on` has replaced, and gives the others a note. Returns whether
/// it added any.
pub fn find_stale(changes: &mut [Change], stale: &mut StaleCopies) -> bool {
    let mut renewed: HashMap<Key, Action> = HashMap::new();
    for change in changes.iter().filter(|change| !change.is_removal() && change.action.is_work()) {
        let is_half_made = change.record.as_ref().is_some_and(|record| record.memory.is_new);
        if is_half_made || matches!(change.action, Action::Create | Action::Replace) {
            renewed.extend(change.key.iter().chain(&change.links.provides).map(|key| (key.clone(), change.action)));
        }
    }
    let known = stale.len();
    for change in changes.iter_mut().filter(|it| matches!(it.action, Action::Keep | Action::Update | Action::Move)) {
        let (Some(source), Some(desired)) = (change.diff.source.as_deref(), &change.desired) else { continue };
        // A source that is merely made may be one that this object was never a copy of.
        let becomes_stale = renewed.get(&source.key).is_some_and(|it| *it == Action::Replace || source.is_recorded);
        if !becomes_stale || source.is_rebuilt || change.links.provides.contains(&source.key) {
            continue;
        }
        if desired.lifecycle.replaces_on(source.path) {
            stale.insert(change.address.clone(), Reason::SourceRebuilt(source.path));
        } else {
            let text = format!("the source in {} is rebuilt by this plan, which matters only at creation", source.path);
            change.diff.note_with(text, Remedy::ReplaceToRebuild(change.address.clone()));
        }
    }
    stale.len() > known
}
