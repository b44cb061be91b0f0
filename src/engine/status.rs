//! How the stack's guests are doing, and what has drifted. It changes nothing, and takes no lock.

use std::time::Duration;

use futures_util::{StreamExt, stream};

use super::lock::StackState;
use super::session::Session;
use super::{Error, Result, Workspace, guests};
use crate::model::Diagnostic;
use crate::plan::{self, Comparison, Id, Options, OwnedObject, Records};
use crate::resource::{Backup, Reader};

/// With more guests to ask for their addresses, none is asked: that would double the requests.
const MOST_ASKED: usize = 50;
/// An agent that is at work answers well within this. A silent one would take 3 s to fail.
const ANSWER_TIME: Duration = Duration::from_millis(300);
/// How many guests are read ahead. The client bounds the connections.
const WINDOW: usize = 256;

/// How much to find out about each guest.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Depth {
    /// Only what a plan reads anyway.
    Quick,
    WithSnapshotsAndBackups,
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

/// Asks the guests without a static address for theirs, and goes on without those that do not answer at once.
async fn ask_for_addresses(reader: &Reader, records: &Records, objects: &mut [OwnedObject]) {
    let mut questions = Vec::new();
    for OwnedObject { key, kind, condition, .. } in objects {
        if let plan::Condition::Owned(inspection) = condition
            && let Some(status) = inspection.guest.as_mut().filter(|status| !status.leased_macs.is_empty())
            && let Some((details, record)) = kind.capabilities().details.zip(records.at(key))
        {
            questions.push(async move {
                if let Some(address) = details.reported_ipv4(reader, record, status).await {
                    status.ipv4 = Some(address);
                }
            });
        }
    }
    if questions.len() <= MOST_ASKED {
        _ = tokio::time::timeout(ANSWER_TIME, futures_util::future::join_all(questions)).await;
    }
}

async fn row(reader: &Reader, records: &Records, object: OwnedObject, depth: Depth) -> GuestRow {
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
    pub async fn status(&self, id: Option<&Id>, depth: Depth) -> Result<Status> {
        let mut snapshot = self.read_state().await?;
        self.with_session(async |session| {
            let state = self.stack_state(&mut snapshot, &session)?;
            let Comparison { objects, edited } = session.compare(&state, id).await?;
            let (mut listed, others): (Vec<_>, Vec<_>) =
                objects.into_iter().partition(|object| object.kind.capabilities().details.is_some());
            let (reader, records) = (&session.connection.reader, &state.records);
            let rows = self.frontend.interruptible(async {
                ask_for_addresses(reader, records, &mut listed).await;
                let rows = stream::iter(listed).map(|object| row(reader, records, object, depth));
                Ok::<_, Error>(rows.buffered(WINDOW).collect().await)
            });
            Ok(Status { stack: self.name.clone(), depth, rows: rows.await?, others, edited: edited.len() })
        })
        .await
    }
}
