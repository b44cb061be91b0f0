//! Planning an operation on the stack's guests, asking, and carrying it out.

use std::collections::HashMap;

use futures_util::{StreamExt, TryStreamExt, stream};

use super::approval::{collect_consents, require_approval};
use super::lock::{LockedStack, StackState};
use super::{ApplyOutcome, ApplyStatus, Approver, Error, Result, Workspace, guests};
use crate::kinds;
use crate::model::{Address, Key, Operation, Record};
use crate::plan::{self, Consents, Id, Options, Plan, ownership};
use crate::resource::{Desired, Goal, Observation, Query, Reader, SnapshotEntry};

/// How many guests are read side by side. The client bounds the connections.
const WINDOW: usize = 256;

/// What the user asks of an operation.
pub struct OperationRequest {
    pub id: Id,
    pub operation: Operation,
    pub consents: Consents,
    pub approval_code: Option<String>,
}

/// The snapshots of one guest.
pub struct GuestSnapshots {
    pub address: Address,
    pub key: Key,
    /// Oldest first, or why they cannot be read.
    pub snapshots: std::result::Result<Vec<SnapshotEntry>, String>,
}

impl Workspace {
    /// Carries out one operation on each guest that the request names, as far as its consents and `approver` allow.
    pub async fn operate(&self, request: &OperationRequest, approver: &dyn Approver) -> Result<ApplyOutcome> {
        self.with_lock(async |locked| {
            let named = guests::resolve(&self.name, &locked.state.records, Some(&request.id))?;
            if let (Operation::Restore { archive: Some(_) }, [_, _, ..]) = (&request.operation, &named[..]) {
                let message = format!("{} names {} guests, and an archive holds one", request.id, named.len());
                return Err(Error::failed(message));
            }
            let targets: Vec<_> = named.into_iter().map(|record| (record, request.operation.clone())).collect();
            let plan = locked.plan_operation(&targets, &request.consents).await?;
            let plan = locked.review_operation(plan, request.approval_code.as_deref(), approver).await?;
            locked.carry_out_operation(&plan).await
        })
        .await
    }

    /// The snapshots of the guests that `id` names, or of all. It does not lock the state.
    pub async fn guest_snapshots(&self, id: Option<&Id>) -> Result<Vec<GuestSnapshots>> {
        let stored = self.read_state().await?;
        self.with_session(async |session| {
            let state = StackState::new(self.header(&stored, &session.connection.fingerprint)?, stored.records);
            let named = guests::resolve(&self.name, &state.records, id)?;
            let reads = named.into_iter().map(|record| read_snapshots(&session.connection.reader, record));
            self.frontend.interruptible(stream::iter(reads).buffered(WINDOW).try_collect()).await
        })
        .await
    }
}

async fn read_snapshots(reader: &Reader, record: &Record) -> Result<GuestSnapshots> {
    let (address, key) = (&record.address, &record.key);
    let kind = kinds::by_name(&address.kind).and_then(|kind| Some((kind, kind.capabilities().operations?)));
    let (kind, operations) = kind.ok_or_else(|| Error::failed(format!("{address} has no snapshots")))?;
    let query = Query { key, goal: Goal::Operate(&Desired::blank(address)), record: Some(record) };
    let snapshots = match kind.observe_redacting(reader, &query).await? {
        Observation::Present(live) if ownership(kind, &live, Some(record)).is_ours() => {
            Ok(operations.snapshots(reader, key, &live).await?)
        }
        Observation::Present(live) => Err(format!("{key} is now {}, which is not this stack's", live.title)),
        Observation::Absent(_) => Err(format!("{key} is gone")),
        Observation::Blocked(reason) | Observation::Unavailable { reason, .. } => Err(reason),
    };
    Ok(GuestSnapshots { address: address.clone(), key: key.clone(), snapshots })
}

impl LockedStack<'_> {
    /// Plans each of these operations on the guest of its record.
    pub async fn plan_operation(&self, targets: &[(&Record, Operation)], consents: &Consents) -> Result<Plan> {
        let Workspace { frontend, stack, survey, name, .. } = self.session.workspace;
        for (_, id) in &consents.0 {
            guests::resolve(name, &self.state.records, Some(id))?;
        }
        let options = Options { consents: consents.clone(), ..Options::default() };
        let context = self.state.plan_context(&self.session.connection.reader, &options);
        frontend.interruptible(plan::plan_operation(&context, stack, survey, targets)).await
    }

    /// Shows a plan, and returns it once it has its consents and is approved.
    pub async fn review_operation(&self, mut plan: Plan, code: Option<&str>, approver: &dyn Approver) -> Result<Plan> {
        let redeemed = self.session.redeem(&mut plan, code);
        let proposal = self.session.propose(plan, 1);
        approver.show(&proposal);
        redeemed?;
        let mut plan = proposal.plan;
        if approver.can_consent() {
            collect_consents(approver, &mut plan, &self.session.workspace.stack).await?;
        }
        require_approval(approver, &plan).await?;
        Ok(plan)
    }

    /// Carries out the plan of an operation that has been reviewed.
    pub async fn carry_out_operation(&self, plan: &Plan) -> Result<ApplyOutcome> {
        let frontend = &self.session.workspace.frontend;
        frontend.announce(plan);
        let writer = self.writer();
        let report = tokio::select! {
            report = writer.operate(plan) => report?,
            never = super::apply::announce_interrupt(frontend) => match never {},
        };
        let interrupted = frontend.interrupt.is_cancelled();
        let outcome = ApplyOutcome { report, deferred: plan.deferred(), interrupted, ..ApplyOutcome::default() };
        if outcome.status() == ApplyStatus::Done {
            self.forget_operations(plan).await?;
        }
        Ok(outcome)
    }

    /// A record remembers its operation until the whole command is done, so that a second try goes on from there.
    async fn forget_operations(&self, plan: &Plan) -> Result<()> {
        let ended: HashMap<&Key, &Operation> =
            plan.changes.iter().filter_map(|change| change.key.as_ref().zip(change.operation.as_ref())).collect();
        let mut records: Vec<Record> = self.store.snapshot().await?.records.into_values().collect();
        records
            .retain_mut(|record| record.memory.operation.take().is_some_and(|it| ended.get(&record.key) == Some(&&it)));
        Ok(self.store.put(&records).await?)
    }
}
