//! What has to wait because something else does.

use std::collections::HashMap;

use petgraph::Direction;

use crate::eval::Stack;
use crate::model::Selector;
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
