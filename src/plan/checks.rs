//! Which checks count for a plan, and what they allow.

use std::collections::{HashMap, HashSet};

use super::{Context, Plan, Result};
use crate::eval::{CheckResult, GraphNodeId, Stack, Values, stop_on_errors};
use crate::model::{Address, ModuleStep, Selector, Value};

/// Judges the checks that count for `plan`, on its values.
///
/// A drain applies nothing of the manifests, so none counts for it. With `--target` or `--exclude`, a check counts if
/// it reads something selected. One that reads no resource counts for everything in its module.
pub(super) fn judge(context: &Context, plan: &Plan, values: &mut Values) -> Vec<CheckResult> {
    let options = context.options;
    if options.drain.is_some() {
        return Vec::new();
    }
    let results = values.judge_checks();
    if !options.is_partial() || results.is_empty() {
        return results;
    }
    let mut results = without_unselected(plan, values).judge_checks();
    let stack = values.stack;
    let changes = plan.changes.iter().filter(|change| change.selected);
    let mut selected: HashSet<_> = changes.map(|it| (it.address.block(), it.address.module.clone())).collect();
    let waiting = plan.shown_waiting().filter_map(|waiting| stack.selector(waiting.node));
    selected.extend(waiting.map(|block| (block, Vec::new())));
    let mut read = HashMap::new();
    results.retain(|check| {
        let blocks = read.entry(check.node).or_insert_with(|| blocks_read_by(stack, check.node));
        let own = &check.address.module;
        selected.iter().any(|(block, module)| {
            if blocks.is_empty() { module.starts_with(own) } else { blocks.contains(block) && can_see(own, module) }
        })
    });
    results
}

/// The values in which an object that the plan leaves out stays as it is.
fn without_unselected<'a>(plan: &Plan, planned: &Values<'a>) -> Values<'a> {
    let left_out = plan.changes.iter().filter(|change| !change.selected);
    let present: HashMap<&Address, &Value> =
        left_out.filter_map(|change| Some((&change.address, change.present_value.as_ref()?))).collect();
    let (stack, mut values) = (planned.stack, planned.clone());
    for node in stack.graph.waves.iter().flatten().copied().filter(|_| !present.is_empty()) {
        if stack.selector(node).is_none() {
            values.compute(node);
            continue;
        }
        for group in values.expand(node) {
            let members = group.members.iter().map(|member| present.get(&member.address).copied().cloned());
            values.amend(&group, members.collect());
        }
    }
    values
}

/// The resource blocks that a node needs, directly or not.
fn blocks_read_by(stack: &Stack, node: GraphNodeId) -> HashSet<Selector> {
    let needed = stack.graph.ancestry([node]);
    (0..needed.len()).filter(|node| needed[*node]).filter_map(|node| stack.selector(node)).collect()
}

/// Whether values can reach one instance of a module from another. Two instances of one call share none.
fn can_see(own: &[ModuleStep], other: &[ModuleStep]) -> bool {
    own.iter().zip(other).take_while(|(own, other)| own.name == other.name).all(|(own, other)| own.key == other.key)
}

impl Plan {
    /// The checks that keep it from being applied.
    pub fn failed_checks(&self) -> impl Iterator<Item = &CheckResult> {
        self.checks.iter().filter(|check| check.stops_the_run())
    }

    pub fn require_checks(&self) -> Result<()> {
        stop_on_errors(self.failed_checks().flat_map(CheckResult::diagnostics).collect())
    }

    /// Judges anew those instances of the check at `node` that the plan could not.
    pub fn judge_unknown_checks(&self, node: GraphNodeId, values: &mut Values) -> Vec<CheckResult> {
        let (unknown, known): (Vec<&CheckResult>, Vec<&CheckResult>) =
            self.checks.iter().filter(|check| check.node == node).partition(|check| check.is_unknown());
        if unknown.is_empty() {
            return Vec::new();
        }
        // The keys of a check's own instances may have been unknown too.
        let modules: HashSet<_> = unknown.iter().map(|check| &check.address.module).collect();
        let known: HashSet<&Address> = known.iter().map(|check| &check.address).collect();
        let mut results = values.judge_check(node);
        results.retain(|check| modules.contains(&check.address.module) && !known.contains(&check.address));
        results
    }
}
