//! Deciding about one instance, by the table of ownership.

use super::sight::Sighting;
use super::{Action, Change, Consent, Context, Standing, removal, settled, standing};
use crate::kinds::{Case, Desired, Diff, Goal, Kind, LeafChange, Live, Marker, Seen};
use crate::model::Value;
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
    change.links = kind.links(desired, &cluster);
    change.record = sighting.record.cloned();
    change.restart = context.options.consents.grant(Consent::Restart, change.subject(&context.header.stack));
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
    Ok((change, value))
}

async fn decide(context: &Context<'_>, change: &mut Change, desired: &Desired, sighting: &Sighting<'_>) -> Result<()> {
    let (kind, stack, consents) = (change.kind, context.header.stack.as_str(), &context.options.consents);
    let standing = sighting.seen.live().map(|live| standing(kind, live, sighting.record));
    let mut record = sighting.record.filter(|_| standing.as_ref().is_none_or(Standing::is_ours));
    let cluster = context.reader.cluster();
    let intended = sighting.key.as_ref().map(|key| change.intended(desired, key));
    let marker = intended
        .as_ref()
        .filter(|_| kind.is_marked())
        .map(|record| Marker::new(stack, &context.header.lineage, record));
    let (goal, key, digests, restart) = (Goal::Match(desired), sighting.key.as_ref(), context.digests, change.restart);
    let mut case =
        Case { goal, key, record, seen: &sighting.seen, marker: marker.as_ref(), restart, cluster: &cluster, digests };
    change.diff = kind.diff(&case);
    // A create that was never confirmed proves little about an object without a marker, unless that is just what was asked for.
    if standing.is_some()
        && !kind.is_marked()
        && record.is_some_and(|record| !record.confirmed)
        && change.diff.leaves.iter().any(|leaf| leaf.before.is_some())
    {
        record = None;
        case.record = None;
    }
    let mut rebuild = None;
    match (sighting.seen.live(), standing.filter(|standing| !standing.is_ours() || record.is_some())) {
        (None, _) => {
            change.action = Action::Create;
            change.down = record.is_some_and(|record| record.confirmed || record.facts.contains_key(super::REPLACING));
            change.reasons.extend(
                record
                    .filter(|record| record.confirmed)
                    .map(|record| format!("{} was deleted outside pxctl", record.key)),
            );
        }
        (Some(live), Some(Standing::Ours)) => {
            (change.occupant, change.down) = (Some(live.identity()), live.down);
            change.users.clone_from(&live.users);
            ours(context, change, sighting, live, marker.as_ref());
            change.forced = consents.grant(Consent::Replace, change.subject(stack));
            let asked = change.forced.then(|| "--replace names it".to_owned());
            rebuild = triggers_replacement(kind, &case, &change.diff).or(asked);
        }
        (Some(live), standing) => {
            let standing = standing.unwrap_or(Standing::Unowned);
            change.occupant = Some(live.identity());
            change.record = None;
            change.action = if change.diff.is_empty() { Action::Adopt } else { Action::Overwrite };
            let taken = key
                .filter(|_| kind.is_marked())
                .map_or("there already is".to_owned(), |key| format!("{key} is taken by"));
            change.reasons.push(format!("{taken} {}, {}", live.title, standing.describe(stack)));
            let consent = match (standing, change.action) {
                (Standing::Marked(_), _) => Consent::TakeOver,
                (_, Action::Adopt) => Consent::Adopt,
                _ => Consent::Overwrite,
            };
            change.need(consent, stack, consents);
        }
    }
    let absent = Seen::absent();
    if let Some((reason, record)) = rebuild.zip(record) {
        change.reasons.push(reason);
        change.action = Action::Replace;
        let differences = std::mem::take(&mut change.diff);
        case = Case { seen: &absent, record: None, ..case };
        change.diff = kind.diff(&case);
        kind.check(context.reader, &case, &mut change.diff).await?;
        change.diff.leaves = differences.leaves;
        change.diff.leaves.iter_mut().for_each(|leaf| leaf.impact = crate::kinds::Impact::DataLoss);
        return removal::retire(context, change, record, desired.lifecycle.protect).await;
    }
    let mut unchangeable = std::mem::take(&mut change.diff.unchangeable);
    if change.needs.iter().all(|need| need.granted) {
        change.diff.problems.append(&mut unchangeable);
    }
    if change.action == Action::Keep {
        let updated = intended.map(|record| settled(change, &case, &change.diff, record));
        change.record = updated.filter(|updated| Some(updated) != sighting.record);
    } else if !change.is_collision() {
        kind.check(context.reader, &case, &mut change.diff).await?;
    }
    let Diff { losses, interruption, foreign, .. } = &change.diff;
    let wanted = [
        (!losses.is_empty(), Consent::AllowDestroy),
        (interruption.is_some(), Consent::Restart),
        (!foreign.is_empty(), Consent::Overwrite),
    ];
    wanted.into_iter().filter(|(applies, _)| *applies).for_each(|(_, consent)| change.need(consent, stack, consents));
    match sighting.former {
        Some(former) => removal::retire_former(context, change, former, desired.lifecycle.protect).await,
        None => Ok(()),
    }
}

/// The rows of the table for an object that is ours.
fn ours(context: &Context, change: &mut Change, sighting: &Sighting, live: &Live, marker: Option<&Marker>) {
    let (Some(record), Some(desired)) = (sighting.record, change.desired.clone()) else { return };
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
