//! Deciding about one instance, by the table of ownership.

use super::locate::{Doubt, Located, Lost, own_record};
use super::{
    Action, Change, Consent, Context, Ownership, Reason, add_costs, placement, proven_ownership, quorum, references,
    removal, settled, successor,
};
use crate::eval::Stack;
use crate::manifest::Block;
use crate::model::{Record, Value};
use crate::pve::Result;
use crate::resource::{
    AnyKind, AttributeDiff, Desired, Diff, Goal, Identity, Impact, Live, Marker, Observation, Proof, ResourceContext,
};
use crate::schema::FieldMode;

/// Why these differences call for a new object, if they do.
pub fn triggers_replacement(kind: &dyn AnyKind, resource: &ResourceContext, diff: &Diff) -> Option<Reason> {
    let lifecycle = &resource.goal.desired()?.lifecycle;
    // What a half-made object still lacks is no change, but what it was made from is.
    let counts = |attribute: &AttributeDiff| {
        !resource.is_fresh() || kind.schema().mode(&attribute.path) == FieldMode::Origin && attribute.before.is_some()
    };
    match diff
        .attributes
        .iter()
        .find(|attribute| !attribute.implied && counts(attribute) && lifecycle.replaces_on(&attribute.path))
    {
        Some(attribute) => Some(Reason::ReplaceOn(attribute.path.clone())),
        None => match diff.source.as_deref() {
            Some(source) if source.is_rebuilt && lifecycle.replaces_on(source.path) => {
                Some(Reason::SourceRebuilt(source.path))
            }
            _ => diff.outdated.then_some(Reason::Outdated),
        },
    }
}

/// Decides about an instance. The value is for references, and is made only if `referenced`.
pub async fn decide_instance(
    context: &Context<'_>,
    mut change: Change,
    desired: &Desired,
    located: Located<'_>,
    referenced: bool,
) -> Result<(Change, Value)> {
    let (kind, cluster) = (change.kind, context.reader.cluster());
    change.key.clone_from(&located.key);
    change.token.clone_from(&context.options.token);
    change.links = kind.links(desired, &cluster);

    change.record = located.record.cloned();
    change.restart = context.options.consents.grant(Consent::Restart, change.subject(&context.header.stack));
    change.forced = context.options.consents.grant(Consent::Replace, change.subject(&context.header.stack));
    // A drain restarts nothing but to move it, and a replacement that has got as far as a successor is not made twice.
    change.restart &= !desired.choices.only_moves;
    change.forced &= located.record.is_none_or(|record| context.records.predecessor(record).is_none());
    match (&located.awaits, &located.doubt, &located.observation) {
        (Some(awaits), ..) => {
            change.awaits_value = true;
            change.defer(Reason::AwaitsValue(awaits.clone()));
        }
        (_, Some(Doubt::Restored { key, is_recorded }), _) => {
            let address = change.address.clone();
            change.conflict(Reason::RestoredElsewhere { address, key: key.clone(), is_recorded: *is_recorded });
        }
        (_, Some(Doubt::Unread(key)), _) => {
            change.down = true;
            change.defer(Reason::MightExist(key.clone()));
        }
        (.., Observation::Blocked(why)) => change.conflict(Reason::Blocked(why.clone())),
        (.., Observation::Unavailable { reason, .. }) => {
            change.down = true;
            change.defer(Reason::Unavailable(reason.clone()));
        }
        _ => decide(context, &mut change, desired, &located).await?,
    }
    if let Some(refusal) = change.diff.refusal.take() {
        change.conflict(Reason::Refused(refusal));
    }
    if let Some(obstacle) = change.diff.obstacle.take().filter(|_| !change.is_collision()) {
        change.defer(Reason::Unavailable(obstacle));
    }
    placement::explain(&mut change, desired, located.observation.live());
    change.diff.notes.extend(located.notes.into_iter().map(Into::into));
    let live = located.observation.live().filter(|_| change.action != Action::Replace);
    let present = located.observation.live().map(|live| &live.attributes);
    let declared = desired.declared(kind.schema());
    let sources = [present, Some(&change.diff.planned), Some(&declared)];
    change.node = sources.into_iter().find_map(|attributes| kind.schema().node_in(attributes?)).map(str::to_owned);
    let value = if referenced { change.value(desired, live, &change.diff) } else { Value::NULL };
    if referenced && context.options.is_partial() && change.action != Action::Keep {
        // The declared secrets stand in for the present ones, which have no marks.
        let mut secrets = desired.clone();
        secrets.attributes.retain(|_, value| value.deep_marks().is_secret());
        change.present_value =
            located.observation.live().map(|live| change.value(&secrets, Some(live), &Diff::default()));
    }
    change.diff.attributes.sort_by_cached_key(|attribute| kind.schema().rank(&attribute.path));
    change.diff.attributes.shrink_to_fit();
    Ok((change, value))
}

/// The same for an instance that is not read, from the manifest and the state alone.
pub fn leave_unread(
    context: &Context,
    stack: &Stack,
    block: &Block,
    mut change: Change,
    desired: &Desired,
) -> (Change, Value) {
    let declared = if let Identity::Declared(key) = change.kind.identity(desired) { Some(key) } else { None };
    change.record = own_record(context.records, stack, block, &desired.address, declared.as_ref()).cloned();
    change.key = declared.or_else(|| Some(change.record.as_ref()?.key.clone()));
    change.links = change.kind.links(desired, &context.reader.cluster());
    change.is_unread = true;
    let is_referenced = change.block.is_some_and(|node| stack.is_referenced(node));
    let value = if is_referenced { change.value(desired, None, &change.diff) } else { Value::NULL };
    (change, value)
}

async fn decide(context: &Context<'_>, change: &mut Change, desired: &Desired, located: &Located<'_>) -> Result<()> {
    let (kind, header, cluster) = (change.kind, context.header, context.reader.cluster());
    let intended = located.key.as_ref().map(|key| change.intended(desired, key));
    let marker = intended
        .as_ref()
        .filter(|_| kind.capabilities().proof() == Proof::Marker)
        .map(|record| Marker::new(&header.stack, &header.lineage, record));
    let mut resource = ResourceContext {
        goal: Goal::Match(desired),
        key: located.key.as_ref(),
        record: located.record,
        observation: &located.observation,
        marker: marker.as_ref(),
        restart: change.restart,
        cluster: &cluster,
        digests: context.digests,
    };
    let owner = resource.live().map(|live| (live, proven_ownership(kind, live, &resource)));
    if owner.as_ref().is_some_and(|(_, ownership)| !ownership.is_ours()) {
        resource.record = located.lost.as_ref().and_then(Lost::record);
    }
    change.diff = kind.diff(&resource);
    let only_compares = context.options.only.as_ref().is_some_and(|only| !only.contains(&change.address));
    match owner {
        None => vacant(change, resource.record),
        Some((live, Ownership::Ours)) if only_compares => {
            ours(context, change, located, live, resource.marker);
            super::drift::inspect(change, &resource, live);
        }
        Some((live, Ownership::Ours)) => {
            ours(context, change, located, live, resource.marker);
            let is_requested = change.forced || successor::was_requested(context, &resource);
            let asked = is_requested.then_some(Reason::ReplaceRequested).or(change.induced.as_deref().cloned());
            if let Some(reason) = triggers_replacement(kind, &resource, &change.diff).or(asked) {
                change.reasons.push(reason);
                if desired.lifecycle.create_before_destroy {
                    return Box::pin(successor::replace(context, change, &resource)).await;
                }
                return replace(context, change, &resource).await;
            }
            if let Some(former) = located.record.and_then(|record| context.records.predecessor(record))
                && change.action != Action::Overwrite
                && !desired.choices.only_moves
            {
                return Box::pin(successor::resume(context, change, &resource, former)).await;
            }
        }
        Some((live, ownership)) => taken(context, change, live, &ownership, located.lost.as_ref()),
    }
    if only_compares {
        // These stand in the way of a change, and would hide what differs.
        (change.diff.refusal, change.diff.obstacle) = (None, None);
        return Ok(());
    }
    if change.action == Action::Keep {
        let updated = intended.map(|record| settled(change, &resource, &change.diff, record));
        change.record = updated.filter(|updated| Some(updated) != located.record);
    } else {
        change.diff.problems.append(&mut change.diff.unchangeable);
        let checked = references::check(kind, context.reader, &resource, &mut change.diff);
        quorum::ask_during(context.reader, checked).await?;
        add_costs(kind, context.reader, &resource, &mut change.diff).await?;
    }
    require_costs(context, change);
    match located.former {
        Some(former) => removal::destroy_former(context, change, former, desired.lifecycle.protect).await,
        None => Ok(()),
    }
}

/// Has `change` need a consent for each sort of cost in its diff.
pub(super) fn require_costs(context: &Context, change: &mut Change) {
    let Diff { losses, interruption, foreign, .. } = &change.diff;
    let costs = [
        (!losses.is_empty(), Consent::AllowDestroy),
        (interruption.is_some(), Consent::Restart),
        (!foreign.is_empty(), Consent::Overwrite),
    ];
    for (_, consent) in costs.into_iter().filter(|(applies, _)| *applies) {
        context.require(change, consent);
    }
}

/// The row of the table for a key at which there is nothing.
fn vacant(change: &mut Change, record: Option<&Record>) {
    change.action = Action::Create;
    change.down = record.is_some_and(|record| record.confirmed || record.memory.is_replacement);
    if let Some(record) = record.filter(|record| record.confirmed) {
        change.reasons.push(Reason::DeletedOutside(record.key.clone()));
    }
}

/// The rows of the table for an object that is not ours.
fn taken(context: &Context, change: &mut Change, live: &Live, ownership: &Ownership, lost: Option<&Lost>) {
    change.occupant = Some(live.identity());
    let attempt = change.record.take().filter(|_| change.kind.capabilities().proof() == Proof::Marker);
    change.record = lost.and_then(Lost::record).cloned().or_else(|| attempt?.second_attempt(&change.address));
    change.action = if change.diff.is_empty() { Action::Adopt } else { Action::Overwrite };
    let stranger = change.key.as_ref().and_then(|key| ownership.stranger(&context.header.stack, key, live));
    change.reasons.extend(stranger.map(Reason::Taken));
    match lost {
        Some(Lost::Marker(_)) => change.reasons.push(Reason::MarkerLost(change.address.clone())),
        Some(Lost::Restored(_)) => change.reasons.push(Reason::Restored(change.address.clone())),
        None => {}
    }
    let consent = match (ownership, change.action) {
        (Ownership::Marked(_), _) => Consent::TakeOver,
        (_, Action::Adopt) => Consent::Adopt,
        _ => Consent::Overwrite,
    };
    context.require(change, consent);
}

/// A replacement is checked as a creation, and shows what differs from the object that it destroys.
async fn replace(context: &Context<'_>, change: &mut Change, resource: &ResourceContext<'_>) -> Result<()> {
    let (Some(record), Some(desired)) = (resource.record, resource.goal.desired()) else { return Ok(()) };
    let creation = ResourceContext { observation: &Observation::absent(), record: None, ..*resource };
    let differences = std::mem::replace(&mut change.diff, change.kind.diff(&creation)).attributes;
    references::check(change.kind, context.reader, &creation, &mut change.diff).await?;
    add_costs(change.kind, context.reader, &creation, &mut change.diff).await?;
    change.action = Action::Replace;
    change.diff.attributes =
        differences.into_iter().map(|attribute| AttributeDiff { impact: Impact::DataLoss, ..attribute }).collect();
    removal::destroy_replaced(context, change, record, desired.lifecycle.protect).await
}

/// The rows of the table for an object that is ours.
fn ours(context: &Context, change: &mut Change, located: &Located, live: &Live, marker: Option<&Marker>) {
    let (Some(record), Some(desired)) = (located.record, change.desired.clone()) else { return };
    change.occupant = Some(live.identity());
    change.down = live.down;
    change.dependents.clone_from(&live.dependents);
    let differs = !change.diff.attributes.is_empty();
    let intended = change.intended(&desired, &record.key);
    for (name, was, is) in [("protect", record.protect, intended.protect), ("retain", record.retain, intended.retain)] {
        if was != is {
            change.diff.attributes.push(AttributeDiff::new(
                format!("lifecycle.{name}"),
                Some(was.into()),
                Some(is.into()),
            ));
        }
    }
    if record.protect && desired.lifecycle.protect.is_none() {
        change.diff.note("it stays protected until the manifest declares `lifecycle.protect: false`".to_owned());
    }
    change.from = Some(record.address.clone()).filter(|from| *from != change.address);
    if change.diff.is_empty() && change.from.is_none() && live.marker.as_ref() != marker {
        change.diff.pending_work.push("bring its marker up to date".to_owned());
    }
    change.action = match &change.from {
        Some(from) if differs && !located.declared => {
            change.reasons.push(Reason::OtherAddress {
                key: record.key.clone(),
                title: live.title.clone(),
                from: from.clone(),
            });
            context.require(change, Consent::Overwrite);
            Action::Overwrite
        }
        _ if !change.diff.is_empty() => Action::Update,
        Some(_) => Action::Move,
        None => Action::Keep,
    };
}
