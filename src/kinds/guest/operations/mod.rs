//! What can be done to a guest besides making it match its manifest.

mod backup;
mod media;
pub mod power;
mod restore;
mod restore_source;
mod restore_steps;
mod rewind;
mod rollback;
pub(super) mod snapshot;

use async_trait::async_trait;
pub use media::is_gone;
pub use restore::{is_remains, recognise_remains, refuse_over_unfinished_restore};

use super::check::Checker;
use super::sleep::{self, Sleep};
use super::{GuestContext, GuestMemory, Guests, Observed, guest_of};
use crate::model::{Key, Operation, Record};
use crate::pve::{Error, Result, route};
use crate::resource::{
    Diff, Live, MemoryEdit, Next, OperationPlan, Operations, Phase, Reader, ResourceContext, SnapshotEntry, Step,
};

/// Makes `step` the one that fulfils `operation`, and has the record remember that it was begun.
fn fulfilling(operation: &Operation, mut step: Step) -> Step {
    let operation = operation.clone();
    step.intent.push(MemoryEdit::new(move |memory| memory.operation = Some(operation.clone())));
    Step { fulfils: true, ..step }
}

/// The operation that a run has begun on the guest and not ended.
fn unfinished<'a>(resource: &GuestContext<'a>) -> Option<&'a Operation> {
    resource.record?.memory.operation.as_ref()
}

fn is_template(resource: &GuestContext) -> bool {
    resource.live().is_some_and(|live| live.attributes.flag("template") == Some(true))
}

fn unsettled() -> Error {
    Error::other("the plan has left a choice open, or the guest is gone")
}

#[async_trait]
impl Operations for Guests {
    async fn plan(
        &self,
        reader: &Reader,
        resource: &ResourceContext<'_>,
        operation: &Operation,
        before: Option<&Diff>,
    ) -> Result<OperationPlan> {
        let memory = GuestMemory::of(resource.record);
        let resource = &GuestContext::of(resource, &memory, &Observed::Nothing);
        let mut checker = Checker::new(self, reader, resource).await?;
        let mut plan = OperationPlan::new(operation);
        match (operation, guest_of(resource)) {
            (_, Some(guest)) if guest.sleep == Some(Sleep::Hibernated) => {
                plan.diff.obstacle = Some(sleep::hibernated(guest.vmid));
            }
            (Operation::Restore { archive }, _) => {
                restore::plan(&mut checker, resource, archive.as_deref(), &mut plan).await?;
            }
            (_, None) => plan.diff.obstacle = resource.key.map(|key| format!("{key} was deleted outside pxctl")),
            (Operation::Snapshot { .. } | Operation::SnapshotBeforeChange { .. }, _) if is_template(resource) => {
                plan.inapplicable = Some("it is a template, which takes no snapshot".to_owned());
            }
            (Operation::Snapshot { name }, Some(guest)) => {
                snapshot::plan_creation(&mut checker, resource, guest, name, &mut plan).await?;
            }
            (Operation::SnapshotBeforeChange { name, .. }, Some(guest)) => {
                snapshot::plan_before_change(&mut checker, resource, guest, name, before, &mut plan).await?;
            }
            (Operation::DeleteSnapshot { name }, Some(guest)) => {
                snapshot::plan_deletion(&mut checker, resource, guest, name, &mut plan).await?;
            }
            (Operation::Rollback { name }, Some(guest)) => {
                rollback::plan(&mut checker, resource, guest, name.as_deref(), &mut plan).await?;
            }
            (Operation::Backup { storage, tag }, Some(guest)) => {
                backup::plan(&mut checker, guest, storage, tag, before, &mut plan.diff).await?;
            }
        }
        checker.preflight.finish(&mut plan.diff);
        Ok(plan)
    }

    async fn next(
        &self,
        reader: &Reader,
        resource: &ResourceContext<'_>,
        operation: &Operation,
        phase: Phase,
    ) -> Result<Next> {
        let memory = GuestMemory::of(resource.record);
        let resource = &GuestContext::of(resource, &memory, &Observed::Nothing);
        if let Operation::Restore { archive: Some(archive) } = operation {
            return restore_steps::next(self, reader, resource, operation, archive, phase).await;
        }
        let guest = guest_of(resource).ok_or_else(unsettled)?;
        Ok(match (operation, phase) {
            (Operation::Snapshot { name } | Operation::SnapshotBeforeChange { name, .. }, Phase::Before) => {
                fulfilling(operation, snapshot::creation(resource, guest, name)).into()
            }
            (Operation::DeleteSnapshot { name }, Phase::Before) => {
                fulfilling(operation, snapshot::deletion(resource, guest, name)).into()
            }
            (Operation::DeleteSnapshot { .. }, Phase::After) => snapshot::after_deletion(resource),
            (Operation::Rollback { name: Some(name) }, Phase::Before) => {
                rollback::next(reader, resource, guest, name).await?
            }
            (Operation::Rollback { .. }, Phase::After) => {
                match media::attaching(self, guest, media::lost(reader, resource, &guest.node, &guest.config).await?) {
                    Some(step) => step.into(),
                    None => power::bring_back(resource, guest)?,
                }
            }
            (Operation::Backup { storage, tag }, Phase::Before) => {
                backup::step(reader, guest, storage, tag).await?.into()
            }
            (Operation::Snapshot { .. } | Operation::SnapshotBeforeChange { .. } | Operation::Backup { .. }, _) => {
                Next::Done
            }
            (Operation::Rollback { .. } | Operation::Restore { .. }, _) => return Err(unsettled()),
        })
    }

    async fn conclude(
        &self,
        reader: &Reader,
        resource: &ResourceContext<'_>,
        operation: &Operation,
        before: Option<&Diff>,
        record: &mut Record,
    ) -> Result<Option<String>> {
        let memory = GuestMemory::of(resource.record);
        let resource = &GuestContext::of(resource, &memory, &Observed::Nothing);
        let (live, guest) = resource.live().zip(guest_of(resource)).ok_or_else(unsettled)?;
        match operation {
            Operation::Backup { storage, tag } => backup::verify(reader, guest, storage, tag, before).await.map(Some),
            Operation::Rollback { .. } | Operation::Restore { .. } => {
                rewind::settle(self, resource, live, guest, record);
                Ok(None)
            }
            Operation::SnapshotBeforeChange { name, .. } => {
                record.memory.operation = Some(Operation::SnapshotBeforeChange { name: name.clone(), is_taken: true });
                Ok(None)
            }
            Operation::Snapshot { .. } | Operation::DeleteSnapshot { .. } => Ok(None),
        }
    }

    async fn snapshots(&self, reader: &Reader, key: &Key, live: &Live) -> Result<Vec<SnapshotEntry>> {
        let node = live.attributes.text("node").unwrap_or_default();
        snapshot::list(reader, &route!("/nodes/{}/{}/{}", node, self.guest_type.api(), key.id())).await
    }
}
