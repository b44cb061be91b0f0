//! What a plan with `--target` reads.
//!
//! It first reads nothing, and takes each object for one that might change. The targets then take along all that they
//! could depend on. That is read, and planned again, until the plan asks for nothing more.

use std::collections::HashSet;

use super::{Action, Change, Consent, Context, Error, Plan, Records, Result};
use crate::eval::{GraphNodeId, Item, Stack};
use crate::model::{Address, KindName};
use crate::resource::{Identity, Reader};
use crate::schema::Purpose;

/// Up to this many objects are quicker to read one by one than through listings of all.
const FEW: usize = 8;

/// The objects and data sources that a plan reads.
#[derive(PartialEq, Clone)]
pub(super) enum Scope {
    Everything,
    Only {
        /// For each node of the graph, whether all of its instances are read.
        blocks: Vec<bool>,
        instances: HashSet<Address>,
    },
}

/// Makes a plan with `attempt`, which has to leave unread all that is outside the scope. Returns the plan with the
/// reader that it was made through, unless that is the context's.
pub(super) async fn plan_within(
    context: &Context<'_>,
    stack: &Stack,
    mut attempt: impl AsyncFnMut(&Context<'_>, &Scope) -> Result<Plan>,
) -> Result<(Plan, Option<Reader>)> {
    // In a later round, a target that matches nothing is no error, so it might be something that was not read.
    // A drain places what it moves.
    if context.options.targets.is_empty() || context.options.later_round || context.options.drain.is_some() {
        return Ok((attempt(context, &Scope::Everything).await?, None));
    }
    let mut scope = Scope::Only { blocks: vec![false; stack.graph.nodes.len()], instances: HashSet::new() };
    let mut size = 0;
    loop {
        // Some checks add up over a plan, so each attempt starts afresh.
        let reader = if size <= FEW { context.reader.for_few_objects() } else { context.reader.renewed() };
        match attempt(&Context { reader: &reader, ..*context }, &scope).await {
            Ok(plan) => {
                let wider = scope.widened(stack, context.records, &plan);
                if wider == scope {
                    return Ok((plan, Some(reader)));
                }
                size = plan.changes.iter().filter(|change| wider.has(change.block, &change.address)).count();
                scope = wider;
            }
            // Something that was not read may put the fault right.
            Err(Error::Invalid(_)) if scope != Scope::Everything => (scope, size) = (Scope::Everything, usize::MAX),
            Err(error) => return Err(error),
        }
    }
}

impl Scope {
    pub fn has_block(&self, node: GraphNodeId) -> bool {
        match self {
            Self::Everything => true,
            Self::Only { blocks, .. } => blocks[node],
        }
    }

    /// An object that has left the manifests has no `block`.
    pub fn has(&self, block: Option<GraphNodeId>, address: &Address) -> bool {
        match self {
            Self::Everything => true,
            Self::Only { blocks, instances } => block.is_some_and(|node| blocks[node]) || instances.contains(address),
        }
    }

    /// This scope, and all that the selected changes of `plan` turn out to depend on.
    fn widened(&self, stack: &Stack, records: &Records, plan: &Plan) -> Self {
        let Self::Only { blocks, instances } = self else { return Self::Everything };
        if plan.shown().any(|change| change.action == Action::Conflict || is_being_placed(change)) {
            return Self::Everything;
        }
        let work: Vec<&Change> = plan.shown().filter(|change| change.action.is_work()).collect();
        let kinds: HashSet<KindName> = work.iter().map(|change| change.kind.key_kind()).collect();
        let deletes = work.iter().any(|change| change.outgoing.is_some());
        let is_needed = |change: &&Change| {
            change.selected
                || !work.is_empty() && has_unknown_identity(change)
                // Its values may be those that the work claims, or name what the work deletes.
                || (deletes || kinds.contains(&change.kind.key_kind())) && has_unknown_values(change)
                // What is to be deleted may turn out to be its object.
                || deletes && is_unrecorded(change, records)
        };
        let needed: Vec<&Change> = plan.changes.iter().filter(is_needed).collect();

        let mut whole: Vec<GraphNodeId> = (0..blocks.len()).filter(|node| blocks[*node]).collect();
        let nodes: HashSet<GraphNodeId> = needed.iter().filter_map(|change| change.block).collect();
        whole.extend(nodes.into_iter().flat_map(|node| &stack.graph.nodes[node].needs));
        whole.extend(plan.waiting.iter().filter(|it| it.selected || !work.is_empty()).map(|it| it.node));
        // A rollout counts the members of the group that are down.
        whole.extend(work.iter().filter(|change| may_take_down(change)).filter_map(|change| change.block));
        whole.extend(outputs_after(stack, work.iter().filter_map(|change| change.block).collect()));
        whole.extend(plan.checks.iter().map(|check| check.node));
        let instances = instances.iter().chain(needed.iter().map(|change| &change.address)).cloned().collect();
        Self::Only { blocks: stack.graph.ancestry(whole), instances }
    }
}

/// Whether pxctl chooses its node, which goes by where all the others are.
pub(super) fn is_being_placed(change: &Change) -> bool {
    let (Some(placement), Some(desired)) = (change.kind.capabilities().placement, &change.desired) else {
        return false;
    };
    let moves = matches!(change.action, Action::Create | Action::Replace) || change.touches(Purpose::Node);
    moves && !placement.place_alone(&mut desired.as_ref().clone(), None)
}

fn may_take_down(change: &Change) -> bool {
    let is_present = change.action != Action::Create;
    change.action == Action::Replace
        || change.restart
        || change.needs.iter().any(|need| need.consent == Consent::Restart)
        || is_present && (change.touches(Purpose::Power) || change.touches(Purpose::Node))
}

fn has_unknown_identity(change: &Change) -> bool {
    change.desired.as_ref().is_some_and(|desired| matches!(change.kind.identity(desired), Identity::Unknown(_)))
}

fn has_unknown_values(change: &Change) -> bool {
    change.desired.as_ref().is_some_and(|desired| desired.attributes.values().any(|value| value.awaits().is_some()))
}

/// Whether it is an instance that the state does not have under its present address and key.
fn is_unrecorded(change: &Change, records: &Records) -> bool {
    let record = change.key.as_ref().and_then(|key| records.at(key));
    !change.is_removal() && !record.is_some_and(|record| record.confirmed && record.address == change.address)
}

/// The stack's outputs that depend on these blocks. An apply stores them anew, which takes all that is in them.
fn outputs_after(stack: &Stack, mut affected: HashSet<GraphNodeId>) -> Vec<GraphNodeId> {
    let nodes = &stack.graph.nodes;
    for node in stack.graph.waves.iter().flatten() {
        if nodes[*node].needs.iter().any(|need| affected.contains(need)) {
            affected.insert(*node);
        }
    }
    affected
        .into_iter()
        .filter(|node| nodes[*node].scope == 0 && matches!(stack.item(*node), Item::Output(_)))
        .collect()
}
