//! What has to wait because something else does.

use std::collections::{HashMap, HashSet};

use petgraph::Direction;

use crate::eval::Stack;
use crate::model::{Key, Selector};
use crate::plan::{Action, Change, Order, Reason, Waiting};

/// An address has not left the manifest while its group's keys are unknown.
pub fn defer_premature_moves(stack: &Stack, changes: &mut [Change], waiting: &[Waiting]) {
    let blocks: HashMap<Selector, &Waiting> =
        waiting.iter().filter_map(|w| Some((stack.graph.selector(w.node)?, w))).collect();
    for change in changes {
        if let Some(waiting) = change.from.as_ref().and_then(|from| blocks.get(&from.block())) {
            change.awaits_value = true;
            change.defer(Reason::GroupAwaitsValue { group: waiting.name.clone(), awaits: waiting.awaits.clone() });
        }
    }
}

/// What a drain keeps from its node, and what cannot be made on another, waits for the end of the drain.
pub fn defer_displaced(changes: &mut [Change]) {
    let drain = |change: &Change| change.reasons.iter().find(|reason| matches!(reason, Reason::Drained(_))).cloned();
    if changes.iter().all(|change| drain(change).is_none()) {
        return;
    }
    let coming = changes.iter().filter(|change| !change.is_removal() && change.action.is_work());
    let provided: HashSet<Key> =
        coming.flat_map(|change| change.key.iter().chain(&change.links.provides)).cloned().collect();
    for change in changes.iter_mut().filter(|change| change.action.is_work()) {
        let mut problems = change.diff.problems.iter();
        let problem = problems.find(|problem| problem.unless.as_deref().is_none_or(|key| !provided.contains(key)));
        if let Some((drain, why)) = drain(change).zip(problem.map(|problem| problem.message.clone())) {
            change.defer(drain);
            change.defer(Reason::Unavailable(format!("it cannot be made elsewhere: {why}")));
        }
    }
}

/// Defers all that comes after a deferred change or a waiting group.
pub fn defer_dependents(order: &Order, changes: &mut [Change], waiting: &[Waiting]) {
    let count = changes.len();
    let groups: HashMap<usize, &Waiting> =
        waiting.iter().map(|waiting| (Order::end_of(waiting.node, count), waiting)).collect();
    let mut roots: Vec<usize> = (0..count).filter(|index| changes[*index].action == Action::Deferred).collect();
    roots.extend(waiting.iter().map(|waiting| Order::end_of(waiting.node, count)));
    let reached = order.reach(roots, Direction::Outgoing);
    for (index, root) in reached.into_iter().take(count).enumerate().filter_map(|(index, root)| Some((index, root?))) {
        if changes[index].action.is_work() {
            let (name, awaits_value) = match groups.get(&root) {
                Some(waiting) => (waiting.name.clone(), true),
                None => (changes[root].address.to_string(), changes[root].awaits_value),
            };
            changes[index].awaits_value = awaits_value;
            changes[index].defer(Reason::AfterDeferred(name));
        }
    }
}
