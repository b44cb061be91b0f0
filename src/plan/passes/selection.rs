//! Which changes the command line names.

use petgraph::Direction;

use crate::eval::Stack;
use crate::model::{Diagnostic, Diagnostics, InstanceKey, ModuleStep, Selector};
use crate::plan::{Change, Consent, Context, Id, Order, Waiting};

/// Whether `id` names a block or module of the manifests, even one without instances.
fn names_block(stack: &Stack, id: &Id, node: usize) -> bool {
    let (Id::Selector(selector), Some(block)) = (id, stack.graph.selector(node).and_then(|block| block.to_address()))
    else {
        return false;
    };
    let unkeyed = |step: &ModuleStep| ModuleStep { key: InstanceKey::None, ..step.clone() };
    let resource = selector.resource.clone().map(|(kind, label, _)| (kind, label, InstanceKey::None));
    Selector { module: selector.module.iter().map(unkeyed).collect(), resource }.matches(&block)
}

/// An error for each selector or consent that names nothing.
pub fn unmatched(context: &Context, stack: &Stack, changes: &[Change], waiting: &[Waiting]) -> Diagnostics {
    let (options, name) = (context.options, context.header.stack.as_str());
    let consents = options.consents.0.iter().map(|(consent, id)| (consent.flag(), Some(*consent), id));
    let selectors = options
        .targets
        .iter()
        .map(|id| ("--target", None, id))
        .chain(options.excludes.iter().map(|id| ("--exclude", None, id)));
    let matches = |consent: Option<Consent>, id: &Id| {
        let is_stack = id.to_string() == name && matches!(consent, Some(Consent::AllowDestroy | Consent::Restart));
        let applies = |change: &Change| {
            consent.map_or_else(|| id.covers(change.subject(name)), |consent| id.grants(consent, change.subject(name)))
        };
        // What a group that is still waiting will hold cannot be known yet.
        let might = |waiting: &Waiting| {
            matches!(id, Id::Number(_)) && consent.is_some() || names_block(stack, id, waiting.node)
        };
        is_stack || changes.iter().any(applies) || waiting.iter().any(might)
    };
    let error = |(flag, consent, id): (&str, Option<Consent>, &Id)| {
        let error = Diagnostic::error(format!("{flag} {id} matches nothing in stack {name}"));
        if consent.is_some() && changes.iter().any(|change| id.covers(change.subject(name))) {
            return error.hint(format!("{flag} takes one object at a time: a VMID, or the address of one instance"));
        }
        let addresses: Vec<String> = changes.iter().take(2000).map(|change| change.address.to_string()).collect();
        error.suggest(&id.to_string(), addresses.iter().map(String::as_str))
    };
    consents
        .chain(selectors)
        .filter(|(_, consent, id)| !options.later_round && !matches(*consent, id))
        .map(error)
        .collect()
}

/// `--target` takes along what its objects wait for, and `--exclude` what waits for its objects.
pub fn select(context: &Context, stack: &Stack, order: &Order, changes: &mut [Change], waiting: &mut [Waiting]) {
    let count = changes.len();
    let reach = |ids: &[Id], direction| {
        let named =
            (0..count).filter(|index| ids.iter().any(|id| id.covers(changes[*index].subject(&context.header.stack))));
        let groups = waiting.iter().filter(|waiting| ids.iter().any(|id| names_block(stack, id, waiting.node)));
        order.reach(named.chain(groups.map(|waiting| Order::end_of(waiting.node, count))), direction)
    };
    let options = context.options;
    let (included, excluded) =
        (reach(&options.targets, Direction::Incoming), reach(&options.excludes, Direction::Outgoing));
    let selected = |job: usize| (options.targets.is_empty() || included[job].is_some()) && excluded[job].is_none();
    for (index, change) in changes.iter_mut().enumerate() {
        change.selected = selected(index) || change.restores.is_some_and(selected) && excluded[index].is_none();
    }
    waiting.iter_mut().for_each(|waiting| waiting.selected = selected(Order::end_of(waiting.node, count)));
}
