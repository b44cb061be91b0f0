//! Planning an operation on some of the stack's objects. It makes an ordinary plan, with the ordinary consents.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use futures_util::{StreamExt, TryStreamExt, stream};

use super::{Action, Change, Consent, Context, Error, Order, Plan, Reason, Result, ownership, quorum};
use crate::eval::{Stack, Survey};
use crate::kinds;
use crate::model::{Address, Diagnostic, InstanceKey, Operation, Record, Selector};
use crate::pve;
use crate::resource::{AnyKind, Desired, Diff, Goal, Marker, Observation, OperationPlan, Query, ResourceContext};

/// How many objects are read side by side. The client bounds the connections.
pub(super) const WINDOW: usize = 256;
const MOST_LISTED: usize = 5;

impl Action {
    /// The action under which a plan shows an operation.
    pub fn of(operation: &Operation) -> Self {
        match operation {
            Operation::Snapshot { .. } | Operation::SnapshotBeforeChange { .. } => Self::Snapshot,
            Operation::Rollback { .. } => Self::Rollback,
            Operation::DeleteSnapshot { .. } => Self::DeleteSnapshot,
            Operation::Backup { .. } => Self::Backup,
            Operation::Restore { .. } => Self::Restore,
        }
    }
}

/// The blocks of the manifests, as far as they are known without a cluster.
struct Declarations<'a> {
    instances: HashMap<&'a Address, &'a Desired>,
    groups: HashMap<Selector, &'a Desired>,
}

impl<'a> Declarations<'a> {
    fn new(survey: &'a Survey) -> Self {
        Self {
            instances: survey.instances.iter().map(|(desired, _)| (&desired.address, desired)).collect(),
            groups: survey.stand_ins.iter().map(|desired| (desired.address.block(), desired)).collect(),
        }
    }

    /// An object that has left the manifests declares nothing.
    fn of(&self, address: &Address) -> Desired {
        match self.instances.get(address).or_else(|| self.groups.get(&address.block())) {
            Some(desired) => {
                Desired { address: address.clone(), referenced_values: Default::default(), ..(*desired).clone() }
            }
            None => Desired::blank(address),
        }
    }
}

/// Plans each of these operations on the object of its record.
pub async fn plan_operation(
    context: &Context<'_>,
    stack: &Stack,
    survey: &Survey,
    targets: &[(&Record, Operation)],
) -> Result<Plan> {
    let declarations = Declarations::new(survey);
    let named = targets.iter().map(|(record, operation)| (*record, Some(operation)));
    let all = named.chain(fellow_members(context, targets).into_iter().map(|record| (record, None)));
    let decisions = all.map(|(record, operation)| decide(context, record, declarations.of(&record.address), operation));
    let decided: Vec<(Change, Option<String>)> = stream::iter(decisions).buffered(WINDOW).try_collect().await?;

    let passed_over = decided.iter().filter_map(|(change, why)| Some(format!("{}: {}", change.address, why.as_ref()?)));
    let passed_over: Vec<String> = passed_over.collect();
    if !targets.is_empty() && passed_over.len() == targets.len() {
        return Err(Error::Invalid(passed_over.into_iter().take(MOST_LISTED).map(Diagnostic::error).collect()));
    }
    let mut changes: Vec<Change> = decided.into_iter().map(|(change, _)| change).collect();
    quorum::defer_if_lost(context, &mut changes).await;
    let plan = Plan {
        output_changes: Vec::new(),
        stack: context.header.stack.clone(),
        changes,
        waiting: Vec::new(),
        order: Order(Default::default()),
        drained: Vec::new(),
        outputs: Default::default(),
        checks: Vec::new(),
    };
    plan.recheck(stack)?;
    Ok(plan)
}

/// The other members of the groups that may be disrupted. A rollout counts those that are down.
fn fellow_members<'a>(context: &Context<'a>, targets: &[(&Record, Operation)]) -> Vec<&'a Record> {
    let group = |record: &Record| record.address.with_key(InstanceKey::None);
    let disrupted = targets.iter().filter(|(_, operation)| operation.may_disrupt());
    let groups: HashSet<Address> = disrupted.map(|(record, _)| group(record)).collect();
    let named: HashSet<_> = targets.iter().map(|(record, _)| &record.key).collect();
    context.records.iter().filter(|record| groups.contains(&group(record)) && !named.contains(&record.key)).collect()
}

/// Reads the object of `record` for an operation.
pub(super) async fn observe(
    context: &Context<'_>,
    kind: &dyn AnyKind,
    record: &Record,
    desired: &Desired,
) -> pve::Result<Observation> {
    let query = Query { key: &record.key, goal: Goal::Operate(desired), record: Some(record) };
    kind.observe_redacting(context.reader, &query).await
}

/// Asks the kind what an operation would do to an object that is present or absent.
pub(super) async fn ask(
    context: &Context<'_>,
    kind: &dyn AnyKind,
    (record, desired, observation): (&Record, &Desired, &Observation),
    operation: &Operation,
    before: Option<&Diff>,
) -> pve::Result<OperationPlan> {
    let no_operations = || pve::Error::other(format!("a {} takes no such operation", kind.name()));
    let operations = kind.capabilities().operations.ok_or_else(no_operations)?;
    let (cluster, marker) =
        (context.reader.cluster(), Marker::new(&context.header.stack, &context.header.lineage, record));
    let resource = ResourceContext {
        record: Some(record),
        marker: Some(&marker),
        ..ResourceContext::new(Goal::Operate(desired), &record.key, observation, &cluster, context.digests)
    };
    operations.plan(context.reader, &resource, operation, before).await
}

/// Returns the change, and why the object is passed over if it is. Without an operation, the object is only looked at.
async fn decide(
    context: &Context<'_>,
    record: &Record,
    desired: Desired,
    operation: Option<&Operation>,
) -> pve::Result<(Change, Option<String>)> {
    let unknown = || pve::Error::other(format!("{} is of a kind that this pxctl does not know", record.address));
    let kind = kinds::by_name(&record.address.kind).ok_or_else(unknown)?;
    let desired = Arc::new(desired);
    let observation = observe(context, kind, record, &desired).await?;
    let live = observation.live();
    let stranger =
        live.and_then(|live| ownership(kind, live, Some(record)).stranger(&context.header.stack, &record.key, live));
    let mut change = Change {
        desired: Some(desired.clone()),
        record: Some(record.clone()),
        node: live.and_then(|live| kind.schema().node_in(&live.attributes)).map(str::to_owned),
        occupant: live.map(|live| live.identity()),
        down: stranger.is_some() || live.is_none_or(|live| live.down),
        selected: operation.is_some(),
        ..Change::new(record.address.clone(), kind, Some(record.key.clone()))
    };
    let Some(operation) = operation else { return Ok((change, None)) };
    match (stranger, &observation) {
        (Some(stranger), _) => change.conflict(Reason::NoLongerOurs(stranger)),
        (_, Observation::Blocked(why)) => change.conflict(Reason::Blocked(why.clone())),
        (_, Observation::Unavailable { reason, .. }) => change.defer(Reason::Unavailable(reason.clone())),
        _ => {
            let planned = ask(context, kind, (record, &desired, &observation), operation, None).await?;
            let inapplicable = planned.inapplicable.clone();
            adopt_plan(context, &mut change, planned);
            return Ok((change, inapplicable));
        }
    }
    Ok((change, None))
}

fn adopt_plan(context: &Context<'_>, change: &mut Change, planned: OperationPlan) {
    let OperationPlan { operation, diff, inapplicable } = planned;
    change.diff = diff;
    if let Some(why) = inapplicable {
        return change.diff.note(why);
    }
    if let Some(refusal) = change.diff.refusal.take() {
        return change.conflict(Reason::Refused(refusal));
    }
    if let Some(obstacle) = change.diff.obstacle.take() {
        return change.defer(Reason::Unavailable(obstacle));
    }
    if !change.diff.is_empty() || !change.diff.problems.is_empty() {
        change.action = Action::of(&operation);
    }
    change.operation = Some(operation);
    if !change.diff.losses.is_empty() {
        context.require(change, Consent::AllowDestroy);
    }
    if change.diff.interruption.is_some() {
        context.require(change, Consent::Restart);
    }
    if !change.diff.foreign.is_empty() {
        context.require(change, Consent::Overwrite);
    }
}
