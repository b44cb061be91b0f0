//! Deciding about objects that are to go: those that left the manifest, and those that are replaced.

use std::collections::HashSet;

use super::{Action, Change, Consent, Context, OutgoingObject, proven_ownership, references, weigh};
use crate::kinds;
use crate::model::{Key, Record};
use crate::pve::{Error, Result};
use crate::resource::{Diff, Goal, Kind, Live, Observation, Query, ResourceContext, Successor};
use crate::schema::Shape;

enum Fate {
    /// It is there and ours. The diff says what removing it costs.
    Ours(std::sync::Arc<Live>, Box<Diff>),
    /// Something is there that is not provably ours, for this reason.
    NotOurs(std::sync::Arc<Live>, String),
    Gone(String),
    Hidden(String),
    Unavailable(String),
}

fn kind_of(record: &Record) -> Result<&'static dyn Kind> {
    let unknown = || Error::other(format!("the state holds {}, a kind that this pxctl does not know", record.address));
    kinds::by_name(&record.address.kind).ok_or_else(unknown)
}

async fn fate(context: &Context<'_>, record: &Record, goal: Goal<'_>) -> Result<Fate> {
    let (kind, key) = (kind_of(record)?, &record.key);
    let observation = references::observe(kind, context.reader, &Query { key, goal, record: Some(record) }).await?;
    let (cluster, digests) = (context.reader.cluster(), context.digests);
    let live = match &observation {
        Observation::Present(live) => live,
        Observation::Absent(_) => return Ok(Fate::Gone(format!("{key} is already gone"))),
        Observation::Blocked(reason) if kind.capabilities().is_displaced(&cluster, key) => {
            return Ok(Fate::Gone(format!("{reason} now, which is left alone")));
        }
        Observation::Blocked(reason) => return Ok(Fate::Hidden(reason.clone())),
        Observation::Unavailable { reason, .. } => return Ok(Fate::Unavailable(reason.clone())),
    };
    let resource =
        ResourceContext { record: Some(record), ..ResourceContext::new(goal, key, &observation, &cluster, digests) };
    let ownership = proven_ownership(kind, live, &resource);
    if !ownership.is_ours() {
        let reason = format!("{key} is now {}, {}", live.title, ownership.describe(&context.header.stack));
        return Ok(Fate::NotOurs(live.clone(), reason));
    }
    let mut diff = kind.diff(&resource);
    references::check(kind, context.reader, &resource, &mut diff).await?;
    weigh(kind, context.reader, &resource, &mut diff).await?;
    Ok(match diff.obstacle.take() {
        Some(obstacle) => Fate::Unavailable(obstacle),
        None => Fate::Ours(live.clone(), Box::new(diff)),
    })
}

/// Makes `change` destroy the object of `record`. `protect` is what the manifest declares, if anything.
fn destroy(context: &Context, change: &mut Change, record: &Record, live: &Live, diff: Diff, protect: Option<bool>) {
    if protect.unwrap_or(record.protect || live.marker.as_ref().is_some_and(|marker| marker.protect)) {
        change.conflict(format!(
            "{} is protected, so it cannot be {}",
            live.title,
            if change.is_removal() { "destroyed" } else { "replaced" }
        ));
        return change.reasons.push(format!("to lift that, apply {} with `lifecycle.protect: false`", record.address));
    }
    if let Some(refusal) = diff.refusal {
        return change.conflict(refusal);
    }
    change.diff.problems.extend(diff.problems);
    (change.diff.losses, change.diff.detachments) = (diff.losses, diff.detachments);
    change.dependents.clone_from(&live.dependents);
    if !change.diff.losses.is_empty() {
        change.need(Consent::AllowDestroy, &context.header.stack, &context.options.consents);
    }
    if let Some(why) = diff.interruption {
        change.diff.interruption = Some(why);
        change.need(Consent::Restart, &context.header.stack, &context.options.consents);
    }
}

/// Adds the destruction of the old object to a replacement.
pub async fn retire(context: &Context<'_>, change: &mut Change, record: &Record, protect: Option<bool>) -> Result<()> {
    let (kind, successor) = (kind_of(record)?, change.successor(record));
    let fate = fate(context, record, Goal::Destroy(successor)).await?;
    change.outgoing = Some(OutgoingObject { record: record.clone(), kind, present: matches!(fate, Fate::Ours(..)) });
    match fate {
        Fate::Ours(live, diff) => {
            if successor == Successor::OtherKey {
                change.reasons.push(format!(
                    "{} is {}, {}, and the manifest now names another",
                    record.address, record.key, live.title
                ));
                change.down = live.down;
            }
            destroy(context, change, record, &live, *diff, protect);
        }
        Fate::NotOurs(live, reason)
            if successor == Successor::OtherKey
                && change.desired.as_ref().is_some_and(|desired| kind.resembles(desired, record, &live)) =>
        {
            let address = &record.address;
            change.conflict(format!("{reason}; it seems to be {address} without its marker"));
            change.reasons.push(format!(
                "a new one would be its twin: put its ID back to take it back first, or run `pxctl state rm {address}`"
            ));
        }
        Fate::NotOurs(..) | Fate::Gone(_) => {}
        Fate::Hidden(reason) => change.conflict(reason),
        Fate::Unavailable(reason) => change.defer(reason),
    }
    Ok(())
}

/// The same, when the manifest has given the address another key. That alone is never reason enough.
pub async fn retire_former(
    context: &Context<'_>,
    change: &mut Change,
    former: &Record,
    protect: Option<bool>,
) -> Result<()> {
    let creates = change.action == Action::Create;
    retire(context, change, former, protect).await?;
    if !change.outgoing.as_ref().is_some_and(|outgoing| outgoing.present)
        || matches!(change.action, Action::Conflict | Action::Deferred)
    {
        return Ok(());
    }
    if creates {
        change.action = Action::Replace;
        change.need(Consent::Replace, &context.header.stack, &context.options.consents);
        change.needs.rotate_right(1);
    } else {
        change.conflict(format!(
            "{} is {}, and the manifest now names another that exists too",
            former.address, former.key
        ));
    }
    if change.is_collision() {
        change.reasons.push(format!(
            "to keep {}, put its ID back, or give it a block with `lifecycle.moved_from: {}`",
            former.key, former.address
        ));
    }
    Ok(())
}

/// Decides about a record that no instance has. `protect` and `retain` are declared ones that may not be recorded yet.
pub async fn remove(context: &Context<'_>, record: &Record, protect: Option<bool>, retain: bool) -> Result<Change> {
    let kind = kind_of(record)?;
    let mut change = Change::new(record.address.clone(), kind, Some(record.key.clone()));
    let stays = retain || record.retain || kind.schema().shape() == Shape::Singleton;
    let goal = if stays { Goal::Mark } else { Goal::Destroy(Successor::None) };
    let fate = fate(context, record, goal).await?;
    change.action = Action::Forget;
    change.outgoing = Some(OutgoingObject { record: record.clone(), kind, present: matches!(fate, Fate::Ours(..)) });
    match fate {
        Fate::Ours(live, diff) => {
            change.node = kind.schema().node_in(&live.attributes).map(str::to_owned);
            change.occupant = Some(live.identity());
            if goal.destroys() {
                change.action = Action::Destroy;
                change.reasons.push(live.title.clone());
                destroy(context, &mut change, record, &live, *diff, protect.filter(|on| *on));
            } else {
                change.reasons.push(format!("{} is retained: it stays as it is, and is no longer managed", live.title));
                change.diff = *diff;
                if !change.diff.foreign.is_empty() {
                    change.need(Consent::Overwrite, &context.header.stack, &context.options.consents);
                }
            }
        }
        Fate::NotOurs(_, reason) => change.reasons.push(format!("{reason}; it is left alone")),
        Fate::Gone(reason) => change.reasons.push(reason),
        Fate::Hidden(reason) => change.conflict(reason),
        Fate::Unavailable(reason) => change.defer(reason),
    }
    Ok(change)
}

/// A block that was renamed looks like one removal and one creation. If the object that is being forgotten has only
/// lost its marker, the new one would be its twin.
pub async fn guard_renames(context: &Context<'_>, instances: &[Change], removals: &mut [Change]) -> Result<()> {
    let claimed: HashSet<&Key> = instances.iter().filter_map(|change| change.key.as_ref()).collect();
    for removal in removals.iter_mut().filter(|change| change.action == Action::Forget) {
        let is_heir = |change: &&Change| change.action == Action::Create && change.kind.name() == removal.kind.name();
        let Some(OutgoingObject { record, kind, present: false }) = removal.outgoing.clone() else { continue };
        let Some(heir) = instances.iter().find(is_heir).filter(|_| !record.retain) else { continue };
        let Some(markers) = kind.capabilities().markers else { continue };
        if let Some(key) = markers.find_unmarked(context.reader, &record).await?.filter(|key| !claimed.contains(key)) {
            let address = &record.address;
            removal.conflict(format!("{key} is {address} without its marker, and {} could be its twin", heir.address));
            removal.reasons.push(format!(
                "if that is its new name, set `lifecycle.moved_from: {address}`; if not, run `pxctl state rm {address}`"
            ));
        }
    }
    Ok(())
}
