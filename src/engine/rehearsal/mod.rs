//! A rehearsal: an apply on a copy of the cluster and of the state. It only reads the real ones.

mod downtime;
mod timeline;

use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

pub use self::downtime::{Downtime, Outage, OutageEnd};
pub use self::timeline::Happening;
use self::timeline::{Names, Timeline};
use super::capture::Baseline;
use super::lock::LockedStack;
use super::{
    ApplyOutcome, ApplyRequest, ApplyStatus, Approver, PlanRequest, Proposal, Result, ScratchCluster, Selection,
    Workspace,
};
use crate::plan::Options as PlanOptions;
use crate::sandbox::Options;

/// Real tasks take time, and so those that an apply starts together overlap.
const TASK_TIME: Duration = Duration::from_millis(40);

/// What an apply would do.
pub struct Rehearsal {
    pub outcome: ApplyOutcome,
    pub happenings: Vec<Happening>,
    pub downtime: Downtime,
    /// The plan after it, unless it was interrupted.
    pub next: Option<Proposal>,
}

impl Workspace {
    /// Applies on a copy of the cluster, as far as the consents and `approver` allow.
    pub async fn rehearse(&self, request: &ApplyRequest, approver: &dyn Approver) -> Result<Rehearsal> {
        let state = self.read_state().await?;
        self.refuse_pushed(&state)?;
        self.with_reading_session(async |session| {
            let baseline = session.baseline(state).await?;
            let original = session.record().await?;
            let baseline = Baseline { unseen: original.recording.unseen_while_connected(), ..baseline };
            let options = Options { original: Some(original), task_time: TASK_TIME, ..Options::default() };
            let cluster = ScratchCluster::with(options, Some(Rc::new(baseline))).await?;
            let timeline = Arc::new(Timeline::new(cluster.server.clone(), self.frontend.listener.clone()));
            let copy = self.on(cluster, timeline.clone())?;
            Box::pin(copy.with_lock(async |locked| locked.rehearse(request, approver, &timeline).await)).await
        })
        .await
    }
}

impl LockedStack<'_> {
    async fn rehearse(
        &mut self,
        request: &ApplyRequest,
        approver: &dyn Approver,
        timeline: &Timeline,
    ) -> Result<Rehearsal> {
        let before = Names::of(&self.state.records);
        let outcome = self.apply_in_rounds(request, approver).await?;
        let next = match outcome.status() {
            ApplyStatus::Interrupted => None,
            _ => Some(self.next_plan(&request.plan.selection).await?),
        };
        let after = Names::of(&self.state.records);
        let happenings = timeline.happenings(&before, &after);
        let downtime = Downtime::of(&happenings, &timeline.running_at_first, &before, &after);
        Ok(Rehearsal { outcome, happenings, downtime, next })
    }

    /// The plan for the same part of the stack, without what was asked for just once.
    async fn next_plan(&mut self, applied: &Selection) -> Result<Proposal> {
        let (targets, excludes) = (applied.targets.clone(), applied.excludes.clone());
        let request = PlanRequest {
            selection: Selection { targets, excludes, ..Selection::default() },
            ..PlanRequest::default()
        };
        // A selector may name what the apply has removed.
        let options = PlanOptions { later_round: true, ..request.options() };
        self.session.refresh().await?;
        let (plan, _) = self.session.plan(&self.state, &request.selection, &options).await?;
        Ok(self.session.propose(plan, 1))
    }
}
