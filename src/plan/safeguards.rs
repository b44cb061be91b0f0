//! The snapshot or backup that an apply is asked to make before a change.

use futures_util::{StreamExt, TryStreamExt, stream};
use serde::{Deserialize, Serialize};

use super::operation::{WINDOW, ask, observe};
use super::{Action, Change, Context, Plan, Reason, Result};
use crate::eval::Stack;
use crate::model::{Operation, Record};
use crate::pve;
use crate::resource::{Desired, Impact, Observation};
use crate::schema::Problem;

/// Which ways back the user wants.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Safeguards {
    /// A snapshot of each object before its first change.
    pub snapshot: bool,
    /// The storage for a backup of each object before it, or a part of it, is destroyed.
    pub backup_to: Option<String>,
}

impl Safeguards {
    /// These, and those of `earlier` that they leave open.
    pub fn or(&self, earlier: &Self) -> Self {
        Self {
            snapshot: self.snapshot || earlier.snapshot,
            backup_to: self.backup_to.clone().or(earlier.backup_to.clone()),
        }
    }

    /// The operation that is to precede `change`, and the record of the object that it is for.
    fn before(&self, change: &mut Change, snapshot_name: &str) -> Option<(Operation, Record)> {
        let backup = self.backup_to.as_deref().map(Operation::backup);
        match change.action {
            Action::Destroy | Action::Replace => {
                let record = change.outgoing.as_ref().filter(|outgoing| outgoing.present)?.record.clone();
                if self.snapshot && backup.is_none() {
                    change
                        .diff
                        .note("it gets no snapshot, which would be destroyed with it; a backup would outlive it");
                }
                Some((backup?, record))
            }
            Action::Update | Action::Overwrite => {
                let record = change.intended(change.desired.as_ref()?, change.key.as_ref()?);
                let loses_data = change.diff.attributes.iter().any(|attribute| attribute.impact == Impact::DataLoss);
                match backup {
                    Some(backup) if loses_data => Some((backup, record)),
                    // What is half-made has no earlier state to go back to.
                    _ if !self.snapshot || record.memory.is_new => None,
                    _ => Some((
                        Operation::SnapshotBeforeChange { name: snapshot_name.to_owned(), is_taken: false },
                        record,
                    )),
                }
            }
            _ => None,
        }
    }
}

/// Gives each change its safeguard. One that cannot be had stops the whole plan.
pub async fn add_safeguards(context: &Context<'_>, stack: &Stack, plan: &mut Plan, wanted: &Safeguards) -> Result<()> {
    if *wanted == Safeguards::default() {
        return Ok(());
    }
    let name = context.options.snapshot_name.clone().unwrap_or_else(Operation::new_snapshot_name);
    let operable = |change: &&mut Change| change.selected && change.kind.capabilities().operations.is_some();
    let additions = plan.changes.iter_mut().filter(operable).map(async |change| match wanted.before(change, &name) {
        Some((operation, record)) => add(context, change, &record, &operation).await,
        None => Ok(()),
    });
    stream::iter(additions).buffered(WINDOW).try_collect::<()>().await?;
    plan.recheck(stack)
}

async fn add(context: &Context<'_>, change: &mut Change, record: &Record, operation: &Operation) -> pve::Result<()> {
    let kind = change.outgoing.as_ref().filter(|it| it.record.key == record.key).map_or(change.kind, |it| it.kind);
    let desired = Desired::blank(&record.address);
    let observation = observe(context, kind, record, &desired).await?;
    if let Observation::Blocked(reason) | Observation::Unavailable { reason, .. } = observation {
        change.diff.problems.push(Problem::new("", reason));
        return Ok(());
    }
    let planned = ask(context, kind, (record, &desired, &observation), operation, Some(&change.diff)).await?;
    let (operation, mut diff) = (planned.operation, planned.diff);
    change.diff.notes.append(&mut diff.notes);
    if let Some(why) = planned.inapplicable {
        change.diff.note(why);
    } else if let Some(why) = diff.refusal.take() {
        change.conflict(Reason::Refused(why));
    } else if let Some(why) = diff.obstacle.take() {
        change.diff.problems.push(Problem::new("", why));
    } else {
        if !diff.is_empty() {
            change.reasons.push(Reason::PrecededBy(operation.clone()));
        }
        change.diff.problems.append(&mut diff.problems);
        change.operation = Some(operation);
    }
    Ok(())
}
