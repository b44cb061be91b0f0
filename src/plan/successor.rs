//! Deciding about a replacement under `lifecycle.create_before_destroy`.
//!
//! Both objects have a record while both exist, and the successor's names its predecessor. Until the successor is
//! finished, the predecessor is the instance's object. Whichever of the two a plan has no use for is a removal.

use super::decide::require_costs;
use super::{
    Action, Change, Context, Reason, Succession, add_costs, proven_ownership, references, removal, triggers_replacement,
};
use crate::model::Record;
use crate::pve::Result;
use crate::resource::{Impact, Marker, Observation, Query, ResourceContext};

/// Whether an earlier run began to replace the object because the user asked for that.
pub fn was_requested(context: &Context, resource: &ResourceContext) -> bool {
    let successor = resource.record.and_then(|record| context.records.unfinished_successor(record));
    let creates_first = resource.goal.desired().is_some_and(|desired| desired.lifecycle.create_before_destroy);
    creates_first && successor.and_then(|it| it.predecessor.as_ref()).is_some_and(|it| it.is_requested)
}

/// The successor that an earlier run began, if it will still do. One that will not is left to be removed.
async fn begun<'a>(
    context: &Context<'a>,
    change: &Change,
    resource: &ResourceContext<'_>,
) -> Result<Option<(&'a Record, Observation)>> {
    let Some(record) = resource.record.and_then(|record| context.records.unfinished_successor(record)) else {
        return Ok(None);
    };
    let query = Query { key: &record.key, goal: resource.goal, record: Some(record) };
    let observation = change.kind.observe_redacting(context.reader, &query).await?;
    let will_do = match &observation {
        Observation::Absent(_) | Observation::Unavailable { .. } => true,
        Observation::Blocked(_) => false,
        Observation::Present(live) => {
            let key = Some(&record.key);
            let successor = ResourceContext { key, record: Some(record), observation: &observation, ..*resource };
            proven_ownership(change.kind, live, &successor).is_ours()
                && triggers_replacement(change.kind, &successor, &change.kind.diff(&successor)).is_none()
                && !matches!(change.induced.as_deref(), Some(Reason::SourceRebuilt(_)))
        }
    };
    Ok(will_do.then_some((record, observation)))
}

/// Makes `change` replace the object of `resource` by one with another key.
pub async fn replace(context: &Context<'_>, change: &mut Change, resource: &ResourceContext<'_>) -> Result<()> {
    let Some(former) = resource.record else { return Ok(()) };
    let protect = resource.goal.desired().and_then(|desired| desired.lifecycle.protect);
    let (record, observation) = match begun(context, change, resource).await? {
        Some((_, Observation::Unavailable { reason, .. })) => {
            change.defer(Reason::Unavailable(reason));
            return Ok(());
        }
        Some((record, observation)) => (Some(record), observation),
        None => (None, Observation::absent()),
    };
    let successor = ResourceContext { key: record.map(|it| &it.key), record, observation: &observation, ..*resource };
    succeed(context, change, &successor, former, protect).await
}

/// Makes `change` the rest of a replacement whose successor, the object of `resource`, is finished.
pub async fn resume(
    context: &Context<'_>,
    change: &mut Change,
    resource: &ResourceContext<'_>,
    former: &Record,
) -> Result<()> {
    // The plan that began it has dealt with the predecessor's protection.
    succeed(context, change, resource, former, Some(false)).await
}

async fn succeed(
    context: &Context<'_>,
    change: &mut Change,
    successor: &ResourceContext<'_>,
    former: &Record,
    protect: Option<bool>,
) -> Result<()> {
    let (Some(desired), record) = (successor.goal.desired(), successor.record) else { return Ok(()) };
    change.action = Action::Replace;
    change.reasons.push(Reason::CreatesFirst(former.key.clone()));
    change.key = record.map(|record| record.key.clone());
    change.record = record.cloned();
    let (kind, header) = (change.kind, context.header);
    let marker = record.map(|it| Marker::new(&header.stack, &header.lineage, &change.intended(desired, &it.key)));
    let successor = ResourceContext { marker: marker.as_ref(), restart: false, ..*successor };
    let differences = std::mem::replace(&mut change.diff, kind.diff(&successor)).attributes;
    change.diff.problems.append(&mut change.diff.unchangeable);
    references::check(kind, context.reader, &successor, &mut change.diff).await?;
    add_costs(kind, context.reader, &successor, &mut change.diff).await?;
    if successor.live().is_some() {
        change.succession = Some(Succession::Resumes);
    } else {
        change.succession = Some(Succession::Begins);
        change.diff.attributes = differences;
        change.diff.attributes.iter_mut().for_each(|attribute| attribute.impact = Impact::DataLoss);
    }
    let own_losses = std::mem::take(&mut change.diff.losses);
    removal::destroy_replaced(context, change, former, protect).await?;
    if change.action == Action::Replace {
        change.diff.losses.extend(own_losses);
        require_costs(context, change);
    }
    Ok(())
}
