//! Deciding about one instance, by the table of ownership.

use super::sight::{Lost, Sighting};
use super::{Action, Change, Consent, Context, REPLACING, Standing, proven_standing, removal, settled, weigh};
use crate::kinds::{Case, Desired, Diff, Goal, Impact, Kind, LeafChange, Live, Marker, Seen};
use crate::model::{Record, Value};
use crate::pve::Result;
use crate::schema::Role;

/// Why these differences call for a new object, if they do.
pub fn triggers_replacement(kind: &dyn Kind, case: &Case, diff: &Diff) -> Option<String> {
    let lifecycle = &case.goal.desired()?.lifecycle;
    // What a half-made object still lacks is no change, but what it was made from is.
    let counts =
        |leaf: &LeafChange| !case.is_fresh() || kind.schema().role(&leaf.path) == Role::Origin && leaf.before.is_some();
    match diff.leaves.iter().find(|leaf| !leaf.implied && counts(leaf) && lifecycle.replaces_on(&leaf.path)) {
        Some(leaf) => Some(format!("{} changed, which lifecycle.replace_on names", leaf.path)),
        None => diff.outdated.then(|| "it can only be made anew".to_owned()),
    }
}

/// Decides about an instance. The value is for references, and is made only if `referenced`.
pub async fn assess(
    context: &Context<'_>,
    mut change: Change,
    desired: &Desired,
    sighting: Sighting<'_>,
    referenced: bool,
) -> Result<(Change, Value)> {
    let (kind, cluster) = (change.kind, context.reader.cluster());
    change.key.clone_from(&sighting.key);
    change.token.clone_from(&context.options.token);
    change.links = kind.links(desired, &cluster);
    change.links.uses.extend([&change.links.rests_on, &change.links.follows].into_iter().flatten().cloned());
    change.record = sighting.record.cloned();
    change.restart = context.options.consents.grant(Consent::Restart, change.subject(&context.header.stack));
    change.forced = context.options.consents.grant(Consent::Replace, change.subject(&context.header.stack));
    match (&sighting.awaits, &sighting.seen) {
        (Some(awaits), _) => {
            change.awaits_value = true;
            change.defer(format!("it awaits {awaits}"));
        }
        (_, Seen::Blocked(reason)) => change.conflict(reason),
        (_, Seen::Unavailable { reason, .. }) => {
            change.down = true;
            change.defer(reason);
        }
        _ => decide(context, &mut change, desired, &sighting).await?,
    }
    if let Some(refusal) = change.diff.refusal.take() {
        change.conflict(refusal);
    }
    if let Some(obstacle) = change.diff.obstacle.take().filter(|_| !change.is_collision()) {
        change.defer(obstacle);
    }
    change.diff.notes.extend(sighting.notes);
    let live = sighting.seen.live().filter(|_| change.action != Action::Replace);
    let stated_node = desired.stated().text("node").map(str::to_owned);
    let present_node = sighting.seen.live().and_then(|live| live.leaves.text("node"));
    change.node = present_node.or(change.diff.planned.text("node")).map(str::to_owned).or(stated_node);
    let value = if referenced { change.value(desired, live, &change.diff) } else { Value::NULL };
    change.diff.leaves.sort_by_cached_key(|leaf| kind.schema().rank(&leaf.path));
    change.diff.leaves.shrink_to_fit();
    Ok((change, value))
}

async fn decide(context: &Context<'_>, change: &mut Change, desired: &Desired, sighting: &Sighting<'_>) -> Result<()> {
    let (kind, header, cluster) = (change.kind, context.header, context.reader.cluster());
    let intended = sighting.key.as_ref().map(|key| change.intended(desired, key));
    let marker = intended
        .as_ref()
        .filter(|_| kind.is_marked())
        .map(|record| Marker::new(&header.stack, &header.lineage, record));
    let mut case = Case {
        goal: Goal::Match(desired),
        key: sighting.key.as_ref(),
        record: sighting.record,
        seen: &sighting.seen,
        marker: marker.as_ref(),
        restart: change.restart,
        cluster: &cluster,
        digests: context.digests,
    };
    let owner = case.live().map(|live| (live, proven_standing(kind, live, &case)));
    if owner.as_ref().is_some_and(|(_, standing)| !standing.is_ours()) {
        case.record = sighting.lost.as_ref().and_then(Lost::record);
    }
    change.diff = kind.diff(&case);
    match owner {
        None => vacant(change, case.record),
        Some((live, Standing::Ours)) => {
            ours(context, change, sighting, live, case.marker);
            let asked = change.forced.then(|| "--replace names it".to_owned());
            if let Some(reason) = triggers_replacement(kind, &case, &change.diff).or(asked) {
                change.reasons.push(reason);
                return replace(context, change, &case).await;
            }
        }
        Some((live, standing)) => taken(context, change, live, &standing, sighting.lost.as_ref()),
    }
    if change.action == Action::Keep {
        let updated = intended.map(|record| settled(change, &case, &change.diff, record));
        change.record = updated.filter(|updated| Some(updated) != sighting.record);
    } else {
        change.diff.problems.append(&mut change.diff.unchangeable);
        kind.check(context.reader, &case, &mut change.diff).await?;
        weigh(kind, context.reader, &case, &mut change.diff).await?;
    }
    let Diff { losses, interruption, foreign, .. } = &change.diff;
    let costs = [
        (!losses.is_empty(), Consent::AllowDestroy),
        (interruption.is_some(), Consent::Restart),
        (!foreign.is_empty(), Consent::Overwrite),
    ];
    for (_, consent) in costs.into_iter().filter(|(applies, _)| *applies) {
        change.need(consent, &header.stack, &context.options.consents);
    }
    match sighting.former {
        Some(former) => removal::retire_former(context, change, former, desired.lifecycle.protect).await,
        None => Ok(()),
    }
}

/// The row of the table for a key at which there is nothing.
fn vacant(change: &mut Change, record: Option<&Record>) {
    change.action = Action::Create;
    change.down = record.is_some_and(|record| record.confirmed || record.facts.contains_key(REPLACING));
    if let Some(record) = record.filter(|record| record.confirmed) {
        change.reasons.push(format!("{} was deleted outside pxctl", record.key));
    }
}

/// The rows of the table for an object that is not ours.
fn taken(context: &Context, change: &mut Change, live: &Live, standing: &Standing, lost: Option<&Lost>) {
    let (stack, title) = (&context.header.stack, &live.title);
    change.occupant = Some(live.identity());
    let attempt = change.record.take().filter(|_| change.kind.is_marked());
    change.record = lost.and_then(Lost::record).cloned().or_else(|| attempt?.second_attempt(&change.address));
    change.action = if change.diff.is_empty() { Action::Adopt } else { Action::Overwrite };
    change.reasons.push(match &change.key {
        Some(key) if change.kind.is_marked() => format!("{key} is taken by {title}, {}", standing.describe(stack)),
        _ => format!("there already is {title}, {}", standing.describe(stack)),
    });
    match lost {
        Some(Lost::Marker(_)) => change.reasons.push(format!(
            "it seems to be {0} without its marker, so making that again would start a twin; \
             if it is another guest, run `pxctl state rm {0}`",
            change.address
        )),
        Some(Lost::Restored(_)) => change.reasons.push(format!(
            "it seems to be {0}, perhaps back from a backup, so making that again would start a twin; \
             to make a new one beside it, rename that one and run `pxctl state rm {0}`",
            change.address
        )),
        None => {}
    }
    let consent = match (standing, change.action) {
        (Standing::Marked(_), _) => Consent::TakeOver,
        (_, Action::Adopt) => Consent::Adopt,
        _ => Consent::Overwrite,
    };
    change.need(consent, stack, &context.options.consents);
}

/// A replacement is checked as a creation, and shows what differs from the object that it destroys.
async fn replace(context: &Context<'_>, change: &mut Change, case: &Case<'_>) -> Result<()> {
    let (Some(record), Some(desired)) = (case.record, case.goal.desired()) else { return Ok(()) };
    let creation = Case { seen: &Seen::absent(), record: None, ..*case };
    let differences = std::mem::replace(&mut change.diff, change.kind.diff(&creation)).leaves;
    change.kind.check(context.reader, &creation, &mut change.diff).await?;
    weigh(change.kind, context.reader, &creation, &mut change.diff).await?;
    change.action = Action::Replace;
    change.diff.leaves = differences.into_iter().map(|leaf| LeafChange { impact: Impact::DataLoss, ..leaf }).collect();
    removal::retire(context, change, record, desired.lifecycle.protect).await
}

/// The rows of the table for an object that is ours.
fn ours(context: &Context, change: &mut Change, sighting: &Sighting, live: &Live, marker: Option<&Marker>) {
    let (Some(record), Some(desired)) = (sighting.record, change.desired.clone()) else { return };
    (change.occupant, change.down, change.users) = (Some(live.identity()), live.down, live.users.clone());
    let differs = !change.diff.leaves.is_empty();
    let intended = change.intended(&desired, &record.key);
    for (name, was, is) in [("protect", record.protect, intended.protect), ("retain", record.retain, intended.retain)] {
        change.diff.leaves.extend(
            (was != is).then(|| LeafChange::new(format!("lifecycle.{name}"), Some(was.into()), Some(is.into()))),
        );
    }
    if record.protect && desired.lifecycle.protect.is_none() {
        change.diff.notes.push("it stays protected until the manifest states `lifecycle.protect: false`".to_owned());
    }
    change.from = Some(record.address.clone()).filter(|from| *from != change.address);
    if change.diff.is_empty() && change.from.is_none() && live.marker.as_ref() != marker {
        change.diff.chores.push("bring its marker up to date".to_owned());
    }
    change.action = match &change.from {
        Some(from) if differs && !sighting.declared => {
            change
                .reasons
                .push(format!("{} is {}, which was {from} and differs from this block", record.key, live.title));
            change.reasons.push(format!("if it is the same one, state `lifecycle.moved_from: {from}`"));
            change.need(Consent::Overwrite, &context.header.stack, &context.options.consents);
            Action::Overwrite
        }
        _ if !change.diff.is_empty() => Action::Update,
        Some(_) => Action::Move,
        None => Action::Keep,
    };
}
