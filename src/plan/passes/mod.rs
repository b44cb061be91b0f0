//! The last pass over a plan, which is pure: what can only be judged with every instance in view.

mod attachments;
mod handover;
mod in_use;

use std::collections::{BTreeMap, HashMap, HashSet};

use petgraph::Direction;

use super::{Action, Change, Consent, Context, Error, Id, Order, Plan, Result, Waiting, costs};
use crate::eval::{Stack, stop_on_errors};
use crate::model::{Address, Diagnostic, Diagnostics, Key, Selector, Value};
use crate::pve::Cluster;
use crate::resource::{Claim, Desired, Identity, UniqueValue};
use crate::schema::{Problem, format_size};

/// Storages that set a volume's whole size aside. The others can be promised more than they have.
const THICK: &[&str] = &["lvm", "iscsi"];

pub fn settle(
    context: &Context,
    stack: &Stack,
    mut changes: Vec<Change>,
    mut waiting: Vec<Waiting>,
    outputs: BTreeMap<String, Value>,
) -> Result<Plan> {
    stale_records(&mut changes);
    duplicate_claims(&mut changes);
    premature_moves(stack, &mut changes, &waiting);
    in_use::still_named(&mut changes);
    in_use::objects_in_use(&mut changes);
    attachments::attachments(context, &mut changes);
    handover::hand_over(context.records, &mut changes);
    handover::restorations(context.records, &mut changes);
    let order = Order::new(stack, &changes).map_err(|error| Error::Invalid(vec![error]))?;
    defer_dependents(&order, &mut changes, &waiting);
    let mut diagnostics = unmatched(context, stack, &changes, &waiting);
    select(context, stack, &order, &mut changes, &mut waiting);
    costs::excuse_own_losses(&mut changes);
    costs::guard_last_objects(context, &mut changes, &waiting);
    exclusive_values(&mut changes);
    space(&context.reader.cluster(), &mut changes);
    for Change { diff, .. } in changes.iter_mut().filter(|_| context.options.foreseen) {
        let awaited = diff.problems.extract_if(.., |problem| problem.unless.is_some());
        diff.notes.extend(awaited.map(|problem| format!("{}, so that has to be made first", problem.message)));
    }
    diagnostics.extend(problems(stack, &changes));
    stop_on_errors(diagnostics)?;
    Ok(Plan { stack: context.header.stack.clone(), changes, waiting, order, outputs })
}

/// An instance whose object is gone, or is no longer ours, leaves its key to any other instance that wants it.
fn stale_records(changes: &mut [Change]) {
    let is_free_to_move = |change: &Change| {
        let allocated = |desired: &Desired| change.kind.identity(desired) == Identity::Allocated;
        change.action == Action::Create && change.desired.as_deref().is_some_and(allocated)
    };
    let taken: HashSet<Key> =
        changes.iter().filter(|change| !is_free_to_move(change)).filter_map(|change| change.key.clone()).collect();
    for change in changes.iter_mut().filter(|change| !change.is_removal()) {
        if is_free_to_move(change) && change.key.as_ref().is_some_and(|key| taken.contains(key)) {
            (change.key, change.record) = (None, None);
        }
        // Dropping the old record would drop the other instance's, which is kept under the same key.
        let own = change.key.as_ref();
        change.outgoing.take_if(|old| !old.present && Some(&old.record.key) != own && taken.contains(&old.record.key));
    }
}

fn duplicate_claims(changes: &mut [Change]) {
    let mut claims: BTreeMap<Key, Vec<usize>> = BTreeMap::new();
    for (index, change) in changes.iter().enumerate() {
        let outgoing =
            change.outgoing.as_ref().filter(|outgoing| outgoing.present).map(|outgoing| &outgoing.record.key);
        let keys = change.key.iter().chain(outgoing.filter(|key| Some(*key) != change.key.as_ref()));
        keys.for_each(|key| claims.entry(key.clone()).or_default().push(index));
    }
    for (key, claimants) in claims.into_iter().filter(|(_, claimants)| claimants.len() > 1) {
        let mut names: Vec<String> =
            claimants.iter().take(4).map(|index| changes[*index].address.to_string()).collect();
        names.extend((claimants.len() > 4).then(|| format!("{} more", claimants.len() - 4)));
        for index in claimants {
            let from = changes[index].from.clone();
            changes[index].conflict(format!("{key} is claimed more than once: by {}", names.join(" and ")));
            changes[index]
                .reasons
                .extend(from.map(|from| format!("to hand it over, set `lifecycle.moved_from: {from}`")));
        }
    }
}

/// An address has not left the manifest while its group's keys are unknown.
fn premature_moves(stack: &Stack, changes: &mut [Change], waiting: &[Waiting]) {
    let blocks: HashMap<Selector, &Waiting> =
        waiting.iter().filter_map(|w| Some((stack.graph.selector(w.node)?, w))).collect();
    for change in changes {
        if let Some(waiting) = change.from.as_ref().and_then(|from| blocks.get(&from.block())) {
            change.awaits_value = true;
            change.defer(format!("its object is still one of {}, which awaits {}", waiting.name, waiting.awaits));
        }
    }
}

fn defer_dependents(order: &Order, changes: &mut [Change], waiting: &[Waiting]) {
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
            changes[index].defer(format!("it comes after {name}, which is deferred"));
        }
    }
}

/// Whether `id` names a block or module of the manifests, even one without instances.
fn names_block(stack: &Stack, id: &Id, node: usize) -> bool {
    let (Id::Selector(selector), Some(block)) = (id, stack.graph.selector(node).and_then(|block| block.to_address()))
    else {
        return false;
    };
    let unkeyed =
        |step: &crate::model::ModuleStep| crate::model::ModuleStep { key: Default::default(), ..step.clone() };
    let resource = selector.resource.clone().map(|(kind, label, _)| (kind, label, Default::default()));
    Selector { module: selector.module.iter().map(unkeyed).collect(), resource }.matches(&block)
}

fn unmatched(context: &Context, stack: &Stack, changes: &[Change], waiting: &[Waiting]) -> Diagnostics {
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
fn select(context: &Context, stack: &Stack, order: &Order, changes: &mut [Change], waiting: &mut [Waiting]) {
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

/// MACs and addresses that occur twice, and IDs that have to stay free.
fn exclusive_values(changes: &mut [Change]) {
    let instances = || changes.iter().filter(|change| !change.is_removal());
    let owners: HashMap<Key, Address> =
        instances().filter_map(|change| Some((change.key.clone()?, change.address.clone()))).collect();
    let mut holders: HashMap<UniqueValue, Address> = HashMap::new();
    // What is already in place holds its value, so that the fault is reported at the newcomer.
    let mut indices: Vec<usize> =
        (0..changes.len()).filter(|index| changes[*index].action != Action::Conflict).collect();
    indices.sort_by_key(|index| changes[*index].action != Action::Keep);
    for index in indices {
        let change = &mut changes[index];
        for Claim { value, path } in &change.links.claims {
            if let Some(first) = holders.insert(value.clone(), change.address.clone()) {
                change
                    .diff
                    .problems
                    .push(Problem::new(path, format!("{value} is claimed by both {first} and {}", change.address)));
            }
        }
        for (key, path, owner) in
            change.links.avoids.iter().filter_map(|(key, path)| Some((key, path, owners.get(key)?)))
        {
            change
                .diff
                .problems
                .push(Problem::new(path, format!("{key} is that of {owner}, so this would be destroyed with it")));
        }
    }
}

fn space(cluster: &Cluster, changes: &mut [Change]) {
    let mut asked: HashMap<String, u64> = HashMap::new();
    let mut warned = HashSet::new();
    for change in changes.iter_mut().filter(|change| change.selected && change.action.is_work()) {
        for demand in std::mem::take(&mut change.diff.space_requests) {
            let Some(storage) = cluster.storage(&demand.node, &demand.storage).filter(|storage| storage.total > 0)
            else {
                continue;
            };
            let (place, free) =
                (cluster.place(&demand.node, &demand.storage), storage.total.saturating_sub(storage.used));
            let sum = asked.entry(place.clone()).or_default();
            // A replacement first frees about as much as it takes.
            *sum += if change.action == Action::Replace { 0 } else { demand.bytes };
            let rounded = |bytes: u64| format_size(bytes - bytes % (1 << if bytes >> 33 > 0 { 30 } else { 20 }));
            let text = format!(
                "too little space on {place}: {} is free, and the plan asks for {}",
                rounded(free),
                rounded(demand.bytes.max(*sum))
            );
            if *sum > free && THICK.contains(&storage.plugin.as_str()) || demand.bytes > storage.total {
                change.diff.problems.push(Problem::new(demand.path, text));
            } else if *sum > storage.total {
                let hint =
                    "that is more than its whole size; to promise that much on purpose, apply in parts with --target";
                change.diff.problems.push(Problem::new(demand.path, text).hint(hint));
            } else if *sum > free && warned.insert(place) {
                change.diff.notes.push(format!("{text}; that works only while the disks are not full"));
            }
        }
    }
}

/// What a collision would run into is beside the point until it is settled.
pub fn problems(stack: &Stack, changes: &[Change]) -> Diagnostics {
    let coming =
        changes.iter().filter(|change| !change.is_removal() && change.selected && change.action != Action::Keep);
    let provided: HashSet<&Key> = coming.flat_map(|change| change.key.iter().chain(&change.links.provides)).collect();
    let excused = |problem: &&Problem| problem.unless.as_ref().is_some_and(|key| provided.contains(key));
    let mut diagnostics = Vec::new();
    for change in changes.iter().filter(|change| change.selected && change.action.is_work() && !change.is_collision()) {
        for problem in change.diff.problems.iter().filter(|problem| !excused(problem)).cloned() {
            diagnostics.push(match change.block {
                Some(node) => stack.diagnose(node, problem),
                None => Diagnostic {
                    hints: Vec::from_iter(problem.hint),
                    ..Diagnostic::error(format!("{}: {}", change.address, problem.message))
                },
            });
        }
    }
    diagnostics
}
