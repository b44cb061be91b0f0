//! Ephemerals that are read from a guest. One that cannot be read holds up only the changes that need it.

use std::sync::Arc;

use super::{Change, Plan, Reason};
use crate::ephemeral::Leases;
use crate::eval::{GraphNodeId, Stack, Values};
use crate::model::{Diagnostics, Value};
use crate::resource::Reader;

/// What kept instances of one block from being read.
pub(super) struct Unread {
    node: GraphNodeId,
    faults: Diagnostics,
    /// Why a guest does not answer now.
    outage: Option<Arc<str>>,
}

/// Gives the block's instances their values. Those that cannot be read stay unknown.
pub(super) async fn read(
    values: &mut Values<'_>,
    node: GraphNodeId,
    leases: &Leases,
    reader: &Reader,
) -> Option<Unread> {
    let opened = values.opening(node)?.run(leases, Some(reader)).await;
    let (outage, earlier) = (opened.outage(), values.diagnostics.len());
    values.publish_opened(opened);
    let faults = values.diagnostics.split_off(earlier);
    (outage.is_some() || !faults.is_empty()).then_some(Unread { node, faults, outage })
}

impl Unread {
    /// Defers the changes that need what could not be read. Returns the faults, if any change does.
    pub(super) fn hold_up(self, stack: &Stack, changes: &mut [Change]) -> Diagnostics {
        let dependents = dependents(stack, self.node);
        let mut waiting = changes.iter_mut().filter(|change| awaits_secret(change, &dependents)).peekable();
        if waiting.peek().is_none() {
            return Diagnostics::new();
        }
        if let Some(outage) = self.outage {
            waiting.for_each(|change| change.defer(Reason::Unavailable(outage.to_string())));
        }
        self.faults
    }
}

impl Plan {
    /// Whether a selected change lacks a value that may come from the ephemeral at `node`.
    pub fn awaits_ephemeral(&self, stack: &Stack, node: GraphNodeId) -> bool {
        let dependents = dependents(stack, node);
        self.changes.iter().any(|change| change.selected && awaits_secret(change, &dependents))
    }
}

/// Marks `root`, and each node that needs it directly or not.
fn dependents(stack: &Stack, root: GraphNodeId) -> Vec<bool> {
    let mut marked = vec![false; stack.graph.nodes.len()];
    for node in stack.graph.waves.iter().flatten().copied() {
        marked[node] = node == root || stack.graph.nodes[node].needs.iter().any(|need| marked[*need]);
    }
    marked
}

fn awaits_secret(change: &Change, dependents: &[bool]) -> bool {
    let is_unopened = |value: &Value| value.awaits().is_some() && value.deep_marks().ephemeral;
    change.action.is_work()
        && change.block.is_some_and(|node| dependents[node])
        && change.desired.as_ref().is_some_and(|desired| desired.attributes.values().any(is_unopened))
}
