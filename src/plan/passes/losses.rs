//! Which losses need a consent, judged with the whole plan in view.

use std::collections::HashSet;

use crate::model::Key;
use crate::plan::{Action, Change, Consent, Consents, Reason, Waiting};
use crate::resource::{DataLoss, Successor};

/// A loss that is about one of the stack's own objects needs no second consent: a grant that one of its `acl`
/// blocks has, or the backup of a guest that this plan destroys.
pub fn excuse_own_losses(changes: &mut [Change]) {
    let matters = changes.iter().flat_map(|change| &change.diff.losses).any(|loss| loss.about.is_some());
    let mut own: HashSet<Key> = HashSet::new();
    for change in changes.iter().filter(|change| matters && change.action != Action::Forget) {
        let outgoing = change.outgoing.as_ref().map(|outgoing| &outgoing.record);
        own.extend(
            outgoing
                .filter(|record| change.selected && change.successor(record) != Successor::SameKey)
                .map(|record| record.key.clone()),
        );
        own.extend(
            outgoing.or(change.record.as_ref()).into_iter().flat_map(|record| record.memory.parts.keys().cloned()),
        );
        // What a block declares, it puts back.
        own.extend(change.links.parts.iter().cloned());
    }
    for Change { diff, needs, .. } in changes {
        let is_own = |loss: &mut DataLoss| loss.about.as_ref().is_some_and(|key| own.contains(key));
        diff.excused = diff.losses.extract_if(.., is_own).collect();
        diff.detachments.extend(diff.excused.iter().map(ToString::to_string));
        if diff.losses.is_empty() {
            needs.retain(|need| need.consent != Consent::AllowDestroy);
        }
    }
}

/// An empty file, a wrong folder or a variable that empties every group must not take a whole stack with it.
pub fn guard_last_objects(stack: &str, consents: &Consents, changes: &mut [Change], waiting: &[Waiting]) {
    let leaves_nothing = |change: &Change| match change.action {
        Action::Create => !change.selected,
        _ => change.is_removal() && change.selected,
    };
    if !waiting.is_empty() || !changes.iter().all(leaves_nothing) {
        return;
    }
    for change in changes.iter_mut().filter(|change| change.action == Action::Destroy) {
        if change.diff.losses.is_empty() {
            change.reasons.push(Reason::LastObject);
            change.need(Consent::AllowDestroy, stack, consents);
        }
    }
}
