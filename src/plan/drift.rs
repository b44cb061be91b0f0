//! Holding what the stack owns against what was last applied. Unlike a plan, this asks nothing about what a change
//! would take, so it works with the right to read, without a quorum, and whatever the drift is.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use super::scope::Scope;
use super::{Action, Change, Context, Options, Reason, Result, Waiting, proven_ownership, references, walk};
use crate::ephemeral::Leases;
use crate::eval::{CheckResult, GraphNodeId, Stack, Values, Variables};
use crate::kinds;
use crate::model::{Address, Key, KindMemory, Record, Value};
use crate::resource::{AnyKind, AttributeDiff, Desired, Goal, GuestStatus, Live, Observation, Query, ResourceContext};
use crate::schema::{Purpose, is_within};

/// What was seen of an object that is the stack's own.
#[derive(Clone, Default)]
pub struct Inspection {
    /// Its instance and block. Absent if it has left the manifests.
    pub instance: Option<(Arc<Desired>, GraphNodeId)>,
    /// The values that are neither what was last applied nor what the manifest says.
    pub drift: Vec<AttributeDiff>,
    /// The paths that an apply would change, drifted or not.
    pub differing: Vec<String>,
    pub has_pending_work: bool,
    pub guest: Option<GuestStatus>,
    /// Its memory with the node that it is on, if it has drifted to that.
    pub relocated: Option<KindMemory>,
}

/// What has become of the object of a record.
pub enum Condition {
    Owned(Box<Inspection>),
    /// It is gone, or is no longer provably the stack's.
    Lost(Reason),
    /// It cannot be read or compared now.
    Unknown(Reason),
}

/// An object that the state has a record of.
pub struct OwnedObject {
    pub address: Address,
    pub key: Key,
    pub kind: &'static dyn AnyKind,
    pub condition: Condition,
}

/// Everything that the stack owns, by address.
pub struct Comparison {
    pub objects: Vec<OwnedObject>,
    /// The instances and objects that an apply would change because the manifests have changed.
    pub edited: Vec<(Address, Option<Key>)>,
    /// Judged as a plan would, but for values that take a wait.
    pub checks: Vec<CheckResult>,
}

impl Inspection {
    /// The paths that have drifted. A slot stands for all that is in it.
    pub fn drifted_paths(&self) -> Vec<&str> {
        let paths = || self.drift.iter().map(|attribute| attribute.path.as_str());
        paths().filter(|path| !paths().any(|other| other != *path && is_within(path, other))).collect()
    }
}

impl OwnedObject {
    pub fn inspection(&self) -> Option<&Inspection> {
        if let Condition::Owned(inspection) = &self.condition { Some(inspection) } else { None }
    }

    pub fn has_drifted(&self) -> bool {
        match &self.condition {
            Condition::Owned(inspection) => !inspection.drift.is_empty(),
            Condition::Lost(_) => true,
            Condition::Unknown(_) => false,
        }
    }

    pub fn awaits_restart(&self) -> bool {
        self.inspection().and_then(|it| it.guest.as_ref()).is_some_and(|guest| !guest.pending.is_empty())
    }

    pub fn is_unknown(&self) -> bool {
        matches!(self.condition, Condition::Unknown(_))
    }
}

/// Notes in `change` what there is to say about `live`, which is the stack's own.
pub(super) fn inspect(change: &mut Change, resource: &ResourceContext, live: &Live) {
    let (kind, diff) = (change.kind, &mut change.diff);
    let schema = kind.schema();
    let mut drift: Vec<AttributeDiff> =
        diff.attributes.iter().chain(&diff.tolerated).filter(|attribute| attribute.drift).cloned().collect();
    drift.sort_by_cached_key(|attribute| schema.rank(&attribute.path));
    let has_moved = drift.iter().any(|attribute| Some(attribute.path.as_str()) == schema.path_for(Purpose::Node));
    // What was not asked for is unknown to whatever refers to it, and not absent.
    for field in schema.fields().iter().filter(|field| field.is_costly && !live.attributes.has(field.name)) {
        let awaits = format!("{}.{}", change.address, field.name);
        diff.planned.entry(field.name.to_owned()).or_insert_with(|| Value::unknown(awaits));
    }
    change.inspection = Some(Box::new(Inspection {
        instance: change.desired.clone().zip(change.block),
        drift,
        differing: diff.attributes.iter().map(|attribute| attribute.path.clone()).collect(),
        has_pending_work: !diff.pending_work.is_empty(),
        guest: kind.status(resource),
        relocated: has_moved.then(|| kind.remember(&ResourceContext { goal: Goal::Mark, ..*resource })),
    }));
}

/// Whether an apply would do something for `change` that no drift accounts for.
fn is_edited(change: &Change) -> bool {
    let is_edit = |attribute: &AttributeDiff| {
        !attribute.drift && !attribute.implied && attribute.after.as_ref().is_none_or(|after| after.awaits().is_none())
    };
    match change.action {
        Action::Create => change.reasons.is_empty(),
        _ => change.inspection.is_some() && (change.from.is_some() || change.diff.attributes.iter().any(is_edit)),
    }
}

/// Reads an object that no instance has been held against.
async fn look(context: &Context<'_>, record: &Record, kind: &dyn AnyKind) -> crate::pve::Result<Condition> {
    let (key, goal, cluster) = (&record.key, Goal::Mark, context.reader.cluster());
    let observation = references::observe(kind, context.reader, &Query { key, goal, record: Some(record) }).await?;
    let live = match &observation {
        Observation::Present(live) => live,
        Observation::Absent(_) => return Ok(Condition::Lost(Reason::DeletedOutside(key.clone()))),
        Observation::Blocked(why) if kind.capabilities().is_displaced(&cluster, key) => {
            return Ok(Condition::Lost(Reason::Displaced(why.clone())));
        }
        Observation::Blocked(why) => return Ok(Condition::Unknown(Reason::Blocked(why.clone()))),
        Observation::Unavailable { reason, .. } => return Ok(Condition::Unknown(Reason::Unavailable(reason.clone()))),
    };
    let resource = ResourceContext::new(goal, key, &observation, &cluster, context.digests);
    let resource = ResourceContext { record: Some(record), ..resource };
    Ok(match proven_ownership(kind, live, &resource).stranger(&context.header.stack, key, live) {
        Some(stranger) => Condition::Lost(Reason::NoLongerOurs(stranger)),
        None => Condition::Owned(Box::new(Inspection { guest: kind.status(&resource), ..Inspection::default() })),
    })
}

/// What the walk has found out about the object of `record`, unless that needs a look of its own.
fn condition(record: &Record, change: Option<&mut Change>, waiting: &[Waiting], stack: &Stack) -> Option<Condition> {
    let Some(change) = change else {
        let block = Some(record.address.block());
        let group = waiting.iter().find(|waiting| stack.selector(waiting.node) == block)?;
        return Some(Condition::Unknown(Reason::AwaitsValue(group.awaits.clone())));
    };
    let is_here = change.key.as_ref() == Some(&record.key);
    if is_here && let Some(inspection) = change.inspection.take() {
        return Some(Condition::Owned(inspection));
    }
    match change.reasons.last()?.clone() {
        reason @ (Reason::AwaitsValue(_) | Reason::Unavailable(_)) => Some(Condition::Unknown(reason)),
        reason @ (Reason::RestoredElsewhere { .. } | Reason::Restored(_)) => Some(Condition::Lost(reason)),
        reason @ (Reason::DeletedOutside(_) | Reason::MarkerLost(_)) if is_here => Some(Condition::Lost(reason)),
        _ => None,
    }
}

/// Values for a walk that waits for no guest's agent.
pub(super) fn unhurried(stack: &Stack) -> Values<'_> {
    let mut values = Values::new(stack, Variables::Required);
    values.skips_costly = true;
    values
}

/// Reads all that the stack owns.
pub async fn compare(context: &Context<'_>, stack: &Stack, leases: &Leases) -> Result<Comparison> {
    let options = Options { only: Some(BTreeSet::new()), ..Options::default() };
    let context = &Context { options: &options, ..*context };
    let mut values = unhurried(stack);
    let (mut changes, waiting) = walk::instances(context, &Scope::Everything, &mut values, leases).await?;
    let edited = changes.iter().filter(|change| is_edited(change));
    let mut edited: Vec<_> = edited.map(|change| (change.address.clone(), change.key.clone())).collect();
    let (mut by_key, mut by_address) = (HashMap::new(), HashMap::new());
    for (index, change) in changes.iter().enumerate() {
        by_key.extend(change.key.clone().map(|key| (key, index)));
        by_address.insert(change.address.clone(), index);
    }
    let mut found = Vec::new();
    for record in context.records.iter() {
        let Some(kind) = kinds::by_name(&record.address.kind) else { continue };
        let index = by_key.get(&record.key).or_else(|| by_address.get(&record.address));
        let known = condition(record, index.map(|index| &mut changes[*index]), &waiting, stack);
        let has_left = index.is_none() && known.is_none();
        if has_left {
            edited.push((record.address.clone(), Some(record.key.clone())));
        }
        found.push((record, kind, known, has_left));
    }
    let looks = found.into_iter().map(async |(record, kind, known, has_left)| {
        let condition = match known {
            Some(condition) => condition,
            None => look(context, record, kind).await?,
        };
        // Nobody misses an object that was never finished, or that the manifests no longer want.
        let is_beside_the_point = matches!(condition, Condition::Lost(_)) && (has_left || !record.confirmed);
        let object = OwnedObject { address: record.address.clone(), key: record.key.clone(), kind, condition };
        Ok((!is_beside_the_point).then_some(object))
    });
    let mut objects: Vec<OwnedObject> = walk::all(looks).await?.into_iter().flatten().collect();
    objects.sort_by(|left, right| left.address.cmp(&right.address));
    Ok(Comparison { objects, edited, checks: values.judge_checks() })
}
