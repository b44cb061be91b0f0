//! How the stack's guests are doing, and what has drifted. It changes nothing, and takes no lock.

use futures_util::{StreamExt, stream};

use super::lock::StackState;
use super::session::Session;
use super::{Error, Result, Workspace, guests};
use crate::model::Diagnostic;
use crate::plan::{self, Comparison, Id, Options, OwnedObject, Records};
use crate::resource::{Backup, Reader};

/// How many guests are read ahead. The client bounds the connections.
const WINDOW: usize = 256;

/// How much to find out about each guest.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Depth {
    /// Only what a plan reads anyway.
    Quick,
    WithSnapshotsAndBackups,
}

/// Whether VMs without a static address are asked for theirs. An agent that is silent takes 3 s to fail.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Agents {
    Ask,
    Leave,
}

/// One guest of the stack.
pub struct GuestRow {
    pub object: OwnedObject,
    /// `None` if that was not read, or could not be.
    pub snapshots: Option<Vec<String>>,
    pub last_backup: Option<Option<Backup>>,
}

/// What [`Workspace::status`] gives.
pub struct Status {
    pub stack: String,
    pub depth: Depth,
    pub agents: Agents,
    pub rows: Vec<GuestRow>,
    /// The objects that are no guests.
    pub others: Vec<OwnedObject>,
    /// How many objects an apply would change because the manifests have changed.
    pub edited: usize,
}

impl Status {
    pub fn objects(&self) -> impl Iterator<Item = &OwnedObject> {
        self.rows.iter().map(|row| &row.object).chain(&self.others)
    }
}

impl Session<'_> {
    /// Holds the objects that `id` names, or all, against what was last applied.
    pub(super) async fn compare(&self, state: &StackState, id: Option<&Id>) -> Result<Comparison> {
        let Workspace { frontend, stack, name, .. } = self.workspace;
        let options = Options::default();
        let context = state.plan_context(&self.connection.reader, &options);
        let mut comparison = frontend.interruptible(plan::compare(&context, stack, self.leases)).await?;
        let Some(id) = id.filter(|id| id.to_string() != *name) else { return Ok(comparison) };
        comparison.objects.retain(|object| guests::names(id, name, &object.address, Some(&object.key)));
        comparison.edited.retain(|(address, key)| guests::names(id, name, address, key.as_ref()));
        if comparison.objects.is_empty() {
            let known: Vec<String> = state.records.iter().map(|record| record.address.to_string()).collect();
            let error = Diagnostic::error(format!("stack {name} owns nothing that {id} names"));
            return Err(Error::Failed(vec![error.suggest(&id.to_string(), known.iter().map(String::as_str))]));
        }
        Ok(comparison)
    }
}

/// Asks a guest without a static address for the one that it has now.
async fn ask_for_address(reader: &Reader, records: &Records, object: &mut OwnedObject, depth: Depth, agents: Agents) {
    if let plan::Condition::Owned(inspection) = &mut object.condition
        && let Some(status) = inspection.guest.as_mut().filter(|status| !status.leased_macs.is_empty())
        && (agents == Agents::Ask || !status.tells_through_agent && depth != Depth::Quick)
        && let Some((details, record)) = object.kind.capabilities().details.zip(records.at(&object.key))
        && let Some(address) = details.reported_ipv4(reader, record, status).await
    {
        status.ipv4 = Some(address);
    }
}

async fn row(reader: &Reader, records: &Records, mut object: OwnedObject, depth: Depth, agents: Agents) -> GuestRow {
    ask_for_address(reader, records, &mut object, depth, agents).await;
    let mut row = GuestRow { object, snapshots: None, last_backup: None };
    let OwnedObject { kind, key, .. } = &row.object;
    if depth == Depth::WithSnapshotsAndBackups
        && let Some((details, record)) = kind.capabilities().details.zip(records.at(key))
    {
        if let Some(status) = row.object.inspection().and_then(|inspection| inspection.guest.as_ref()) {
            row.snapshots = details.snapshot_names(reader, record, status).await.ok();
        }
        // The backup of a guest that is gone is the one that matters most.
        row.last_backup = details.last_backup(reader, record).await.ok();
    }
    row
}

impl Workspace {
    /// The status of what `id` names, or of the whole stack.
    pub async fn status(&self, id: Option<&Id>, depth: Depth, agents: Agents) -> Result<Status> {
        let mut snapshot = self.read_state().await?;
        self.with_session(async |session| {
            let state = self.stack_state(&mut snapshot, &session)?;
            let Comparison { objects, edited, .. } = session.compare(&state, id).await?;
            let (listed, others): (Vec<_>, Vec<_>) =
                objects.into_iter().partition(|object| object.kind.capabilities().details.is_some());
            let (reader, records) = (&session.connection.reader, &state.records);
            let rows = self.frontend.interruptible(async {
                let rows = stream::iter(listed).map(|object| row(reader, records, object, depth, agents));
                Ok::<_, Error>(rows.buffered(WINDOW).collect().await)
            });
            Ok(Status { stack: self.name.clone(), depth, agents, rows: rows.await?, others, edited: edited.len() })
        })
        .await
    }
}
