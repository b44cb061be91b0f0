//! Deciding about objects that are to go: those that left the manifest, and those that are replaced.

use std::collections::HashSet;
use std::sync::Arc;

use super::{
    Action, Change, Consent, Context, OutgoingObject, Reason, Stranger, add_costs, proven_ownership, references,
};
use crate::kinds;
use crate::model::{Key, Record, Remedy};
use crate::pve::{Error, Result};
use crate::resource::Lifecycle;
use crate::resource::{AnyKind, Diff, Goal, Live, Observation, Query, ResourceContext, Successor};

/// What has become of the object of a record.
enum Fate {
    /// It is there and ours. The diff says what removing it costs.
    Ours(Arc<Live>, Box<Diff>),
    /// Something is there that is not provably ours.
    NotOurs(Arc<Live>, Stranger),
    Gone(Reason),
    Hidden(String),
    Unavailable(String),
}

fn kind_of(record: &Record) -> Result<&'static dyn AnyKind> {
    let unknown = || Error::other(format!("the state holds {}, a kind that this pxctl does not know", record.address));
    kinds::by_name(&record.address.kind).ok_or_else(unknown)
}

async fn fate(context: &Context<'_>, record: &Record, goal: Goal<'_>) -> Result<Fate> {
    let (kind, key) = (kind_of(record)?, &record.key);
    let observation = references::observe(kind, context.reader, &Query { key, goal, record: Some(record) }).await?;
    let (cluster, digests) = (context.reader.cluster(), context.digests);
    let live = match &observation {
        Observation::Present(live) => live,
        Observation::Absent(_) => return Ok(Fate::Gone(Reason::AlreadyGone(key.clone()))),
        Observation::Blocked(reason) if kind.capabilities().is_displaced(&cluster, key) => {
            return Ok(Fate::Gone(Reason::Displaced(reason.clone())));
        }
        Observation::Blocked(reason) => return Ok(Fate::Hidden(reason.clone())),
        Observation::Unavailable { reason, .. } => return Ok(Fate::Unavailable(reason.clone())),
    };
    let resource =
        ResourceContext { record: Some(record), ..ResourceContext::new(goal, key, &observation, &cluster, digests) };
    if let Some(stranger) = proven_ownership(kind, live, &resource).stranger(&context.header.stack, key, live) {
        return Ok(Fate::NotOurs(live.clone(), stranger));
    }
    let mut diff = kind.diff(&resource);
    references::check(kind, context.reader, &resource, &mut diff).await?;
    add_costs(kind, context.reader, &resource, &mut diff).await?;
    Ok(match diff.obstacle.take() {
        Some(obstacle) => Fate::Unavailable(obstacle),
        None => Fate::Ours(live.clone(), Box::new(diff)),
    })
}

/// Makes `change` destroy the object of `record`. `protect` is what the manifest declares, if anything.
fn destroy(context: &Context, change: &mut Change, record: &Record, live: &Live, diff: Diff, protect: Option<bool>) {
    if protect.unwrap_or(record.protect || live.marker.as_ref().is_some_and(|marker| marker.protect)) {
        let (title, address) = (live.title.clone(), record.address.clone());
        return change.conflict(if change.is_removal() {
            Reason::ProtectedFromDestroy { title, address }
        } else {
            Reason::ProtectedFromReplace { title, address }
        });
    }
    if let Some(refusal) = diff.refusal {
        return change.conflict(Reason::Refused(refusal));
    }
    change.diff.problems.extend(diff.problems);
    change.diff.losses = diff.losses;
    change.diff.detachments = diff.detachments;
    change.dependents.clone_from(&live.dependents);
    if !change.diff.losses.is_empty() {
        context.require(change, Consent::AllowDestroy);
    }
    if let Some(why) = diff.interruption {
        change.diff.interruption = Some(why);
        context.require(change, Consent::Restart);
    }
}

/// Adds the destruction of the old object to a replacement.
pub async fn destroy_replaced(
    context: &Context<'_>,
    change: &mut Change,
    record: &Record,
    protect: Option<bool>,
) -> Result<()> {
    let (kind, successor) = (kind_of(record)?, change.successor(record));
    let fate = fate(context, record, Goal::Destroy(successor)).await?;
    change.outgoing = Some(OutgoingObject { record: record.clone(), kind, present: matches!(fate, Fate::Ours(..)) });
    match fate {
        Fate::Ours(live, diff) => {
            if successor == Successor::OtherKey && change.succession.is_none() {
                change.reasons.push(Reason::KeyChanged {
                    address: record.address.clone(),
                    key: record.key.clone(),
                    title: live.title.clone(),
                });
                change.down = live.down;
            }
            destroy(context, change, record, &live, *diff, protect);
        }
        Fate::NotOurs(live, stranger)
            if successor == Successor::OtherKey
                && change.desired.as_ref().is_some_and(|desired| kind.resembles(desired, record, &live)) =>
        {
            change.conflict(Reason::FormerUnmarked { stranger, address: record.address.clone() });
        }
        Fate::NotOurs(..) | Fate::Gone(_) => {}
        Fate::Hidden(why) => change.conflict(Reason::Blocked(why)),
        Fate::Unavailable(why) => change.defer(Reason::Unavailable(why)),
    }
    Ok(())
}

/// The same, when the manifest has given the address another key. That alone is never reason enough.
pub async fn destroy_former(
    context: &Context<'_>,
    change: &mut Change,
    former: &Record,
    protect: Option<bool>,
) -> Result<()> {
    let creates = change.action == Action::Create;
    destroy_replaced(context, change, former, protect).await?;
    if !change.outgoing.as_ref().is_some_and(|outgoing| outgoing.present)
        || matches!(change.action, Action::Conflict | Action::Deferred)
    {
        return Ok(());
    }
    if creates {
        change.action = Action::Replace;
        context.require(change, Consent::Replace);
        change.needs.rotate_right(1);
    } else {
        change.conflict(Reason::BothExist { address: former.address.clone(), key: former.key.clone() });
    }
    if change.is_collision() {
        change.remedy = Some(Remedy::KeepFormer { key: former.key.clone(), address: former.address.clone() });
    }
    Ok(())
}

/// Decides about a record that no instance has. `declared` is what its block says, which may not be recorded yet.
pub async fn remove(context: &Context<'_>, record: &Record, declared: Option<&Lifecycle>) -> Result<Change> {
    let protect = declared.and_then(|lifecycle| lifecycle.protect);
    let retain = declared.is_some_and(|lifecycle| lifecycle.retain);
    let kind = kind_of(record)?;
    let mut change = Change::new(record.address.clone(), kind, Some(record.key.clone()));
    let is_singleton = kind.schema().is_singleton();
    let is_permanent = kind.capabilities().permanent.contains(&record.key.id());
    // Of the two objects of an unfinished replacement, only one is to last, whatever the block retains or protects.
    let (successor, predecessor) =
        (context.records.finished_successor(record), context.records.awaiting_predecessor(record));
    let is_spare = successor.or(predecessor).is_some();
    let protect = if is_spare { Some(false) } else { protect.filter(|on| *on) };
    let goal = if !is_spare && (retain || record.retain) || is_singleton || is_permanent {
        Goal::Mark
    } else {
        Goal::Destroy(Successor::None)
    };
    let fate = fate(context, record, goal).await?;
    change.action = Action::Forget;
    change.outgoing = Some(OutgoingObject { record: record.clone(), kind, present: matches!(fate, Fate::Ours(..)) });
    match fate {
        Fate::Ours(live, diff) => {
            change.node = kind.schema().node_in(&live.attributes).map(str::to_owned);
            change.occupant = Some(live.identity());
            if goal.destroys() {
                change.action = Action::Destroy;
                let title = live.title.clone();
                change.reasons.push(match (successor, predecessor) {
                    (Some(successor), _) => Reason::Superseded { title, successor: successor.key.clone() },
                    (_, Some(predecessor)) => Reason::Abandoned { title, predecessor: predecessor.key.clone() },
                    _ => Reason::Removed { title },
                });
                destroy(context, &mut change, record, &live, *diff, protect);
            } else {
                let title = live.title.clone();
                change.reasons.push(if is_singleton {
                    Reason::LeftAsItIs { title }
                } else {
                    Reason::Retained { title }
                });
                change.diff = *diff;
                if !change.diff.foreign.is_empty() {
                    context.require(&mut change, Consent::Overwrite);
                }
            }
        }
        Fate::NotOurs(_, stranger) => change.reasons.push(Reason::NoLongerOurs(stranger)),
        Fate::Gone(reason) => change.reasons.push(reason),
        Fate::Hidden(why) => change.conflict(Reason::Blocked(why)),
        Fate::Unavailable(why) => change.defer(Reason::Unavailable(why)),
    }
    Ok(change)
}

/// A block that was renamed looks like one removal and one creation. If the object that is being forgotten has only
/// lost its marker, the new one would be its duplicate.
pub async fn guard_renames(context: &Context<'_>, instances: &[Change], removals: &mut [Change]) -> Result<()> {
    let claimed: HashSet<&Key> = instances.iter().filter_map(|change| change.key.as_ref()).collect();
    for removal in removals.iter_mut().filter(|change| change.action == Action::Forget) {
        let is_heir = |change: &&Change| change.action == Action::Create && change.kind.name() == removal.kind.name();
        let Some(OutgoingObject { record, kind, present: false }) = removal.outgoing.clone() else { continue };
        let Some(heir) = instances.iter().find(is_heir).filter(|_| !record.retain) else { continue };
        let Some(markers) = kind.capabilities().markers else { continue };
        if let Some(key) = markers.find_unmarked(context.reader, &record).await?.filter(|key| !claimed.contains(key)) {
            removal.conflict(Reason::RenamedUnmarked { key, address: record.address, heir: heir.address.clone() });
        }
    }
    Ok(())
}

/// What stands for the removal of an object that is not read.
pub fn unread(record: &Record) -> Result<Change> {
    let kind = kind_of(record)?;
    Ok(Change {
        action: Action::Destroy,
        outgoing: Some(OutgoingObject { record: record.clone(), kind, present: true }),
        is_unread: true,
        ..Change::new(record.address.clone(), kind, Some(record.key.clone()))
    })
}
