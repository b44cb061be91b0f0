//! Planning, asking and applying, in rounds for as long as that makes more values known.

use std::collections::BTreeMap;
use std::convert::Infallible;

use super::approval::{collect_consents, require_approval};
use super::late_checks::LateChecks;
use super::lock::LockedStack;
use super::sensitive::Sensitive;
use super::writer::require_consents;
use super::{Approver, EarlierPlan, Event, Frontend, PlanRequest, Result, Selection, Workspace};
use crate::apply::{Report, Stop};
use crate::eval::{CheckResult, Values};
use crate::model::{Address, Key, Operation, Value};
use crate::plan::{Consent, Options, Plan, Records, digests_by_wave};
use crate::state::{Output, Snapshot, Store};

const MOST_ROUNDS: usize = 10;

/// What the user asks of an apply.
#[derive(Default)]
pub struct ApplyRequest {
    pub plan: PlanRequest,
    pub earlier: Option<EarlierPlan>,
}

/// What an apply has done, over all its rounds.
#[derive(Default)]
pub struct ApplyOutcome {
    pub report: Report,
    /// How much its last plan left for later.
    pub deferred: usize,
    pub outputs: BTreeMap<String, Output>,
    pub ways_back: Vec<WayBack>,
    pub(super) interrupted: bool,
}

/// The snapshot from before a change that has stopped partway.
pub struct WayBack {
    pub address: Address,
    pub key: Key,
    pub snapshot: String,
}

/// How an apply ended, going by the worst that happened to any object.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ApplyStatus {
    Done,
    Deferred,
    Refused,
    Failed,
    Interrupted,
}

impl ApplyOutcome {
    pub fn status(&self) -> ApplyStatus {
        let Report { stopped, diagnostics, .. } = &self.report;
        let any = |test: fn(&Stop) -> bool| stopped.iter().any(|(_, why)| test(why));
        if self.interrupted {
            ApplyStatus::Interrupted
        } else if !diagnostics.is_empty() || any(|why| matches!(why, Stop::Failed { .. })) {
            ApplyStatus::Failed
        } else if any(|why| matches!(why, Stop::Refused(_))) {
            ApplyStatus::Refused
        } else if self.deferred > 0 || !stopped.is_empty() {
            ApplyStatus::Deferred
        } else {
            ApplyStatus::Done
        }
    }

    /// What is done adds up. All else is as the latest round left it.
    fn add_round(&mut self, mut report: Report) {
        report.done.splice(..0, std::mem::take(&mut self.report.done));
        self.report = report;
    }
}

impl Workspace {
    /// Makes the cluster match the manifests, as far as the consents, the earlier plan and `approver` allow.
    pub async fn apply(&self, request: &ApplyRequest, approver: &dyn Approver) -> Result<ApplyOutcome> {
        // This comes first, since connecting may run a program that the manifests name.
        if let Some(earlier) = &request.earlier {
            self.refuse_other_inputs(earlier.saved())?;
        }
        self.with_lock(async |locked| locked.apply_in_rounds(request, approver).await).await
    }
}

impl LockedStack<'_> {
    pub(super) async fn apply_in_rounds(
        &mut self,
        request: &ApplyRequest,
        approver: &dyn Approver,
    ) -> Result<ApplyOutcome> {
        let interrupt = &self.session.workspace.frontend.interrupt;
        let selection = &request.plan.selection;
        let mut options = request.plan.options();
        if let Some(earlier) = &request.earlier {
            self.refuse_other_stack(earlier.saved())?;
            // A selector may name what the unfinished apply has removed already.
            options.later_round = earlier.saved().begun;
        }
        options.snapshot_name = Some(Operation::new_snapshot_name());
        let mut outcome = ApplyOutcome::default();
        let mut checks = LateChecks::default();
        for round in 1..=MOST_ROUNDS {
            let (plan, mut values) = self.session.plan(&self.state, selection, &options).await?;
            checks.add_plan(&plan, round);
            // What the earlier rounds have done is still to be reported.
            if round > 1 && plan.failed_checks().next().is_some() {
                outcome.report.diagnostics.extend(plan.failed_checks().flat_map(CheckResult::diagnostics));
                break;
            }
            let plan = self.review(plan, round, request, &options, approver).await?;
            self.save_header().await?;
            let report = self.carry_out(&plan, &mut values).await?;
            outcome.outputs = self.record_round(&plan, &values, selection).await?;
            outcome.deferred = plan.deferred();
            let is_last = !has_made_more_known(&plan, &report) || interrupt.is_cancelled();
            checks.add_report(&report);
            outcome.add_round(report);
            if is_last {
                break;
            }
            // Each replacement that was asked for is made once.
            options.consents.0.retain(|(consent, id)| *consent != Consent::Replace || !plan.replaces(id));
            options.later_round = true;
            self.session.refresh().await?;
        }
        outcome.interrupted = interrupt.is_cancelled();
        outcome.ways_back = self.ways_back(&outcome.report);
        checks.warn(&self.session.workspace.frontend, outcome.status());
        // A sandbox leaves secrets unknown for good, and a partial apply the resources that it leaves out.
        if outcome.status() == ApplyStatus::Done && selection.is_whole() && !self.session.workspace.is_simulated() {
            outcome.deferred = checks.unjudged();
        }
        Ok(outcome)
    }

    /// Those that a halted rollout has merely skipped are left out: they still run as they did.
    fn ways_back(&self, report: &Report) -> Vec<WayBack> {
        let way_back = |(address, _): &(Address, Stop)| {
            let record = self.state.records.of(address, None)?;
            let Some(Operation::SnapshotBeforeChange { name, is_taken: true }) = &record.memory.operation else {
                return None;
            };
            Some(WayBack { address: address.clone(), key: record.key.clone(), snapshot: name.clone() })
        };
        report.stopped.iter().filter(|(_, why)| !matches!(why, Stop::Skipped(_))).filter_map(way_back).collect()
    }

    /// Shows a plan, and returns it once it passes its checks, is within the limit, has its consents and is approved.
    async fn review(
        &self,
        mut plan: Plan,
        round: usize,
        request: &ApplyRequest,
        options: &Options,
        approver: &dyn Approver,
    ) -> Result<Plan> {
        // A code is for one plan. What a later round needs has not been reviewed.
        let code = request.plan.approval_code.as_deref().filter(|_| round == 1);
        let redeemed = self.session.redeem(&mut plan, code);
        let proposal = self.session.propose(plan, round);
        if round == 1 || proposal.plan.has_work() || proposal.plan.collisions() > 0 {
            approver.show(&proposal);
        }
        redeemed?;
        let mut plan = proposal.plan;
        plan.require_checks()?;
        let can_consent = approver.can_consent();
        // A collision that nobody can resolve says more than that the limit is exceeded.
        if plan.collisions() > 0 && !can_consent {
            require_consents(plan.shown())?;
        }
        if let Some(limit) = request.earlier.as_ref().and_then(EarlierPlan::limit) {
            self.refuse_excess(limit, &plan, &request.plan.selection, options).await?;
        }
        if can_consent {
            collect_consents(approver, &mut plan, &self.session.workspace.stack).await?;
        }
        require_approval(approver, &plan).await?;
        Ok(plan)
    }

    pub(super) async fn carry_out(&self, plan: &Plan, values: &mut Values<'_>) -> Result<Report> {
        let writer = self.writer();
        self.session.workspace.frontend.announce(plan);
        tokio::select! {
            report = writer.apply(plan, values, self.session.leases) => report,
            never = announce_interrupt(&self.session.workspace.frontend) => match never {},
        }
    }

    /// Stores the outputs, erases what has become sensitive, and reads the records anew. Returns the outputs.
    async fn record_round(
        &mut self,
        plan: &Plan,
        values: &Values<'_>,
        selection: &Selection,
    ) -> Result<BTreeMap<String, Output>> {
        let mut snapshot = self.store.snapshot().await?;
        let outputs = if selection.destroy { plan.outputs.clone() } else { values.outputs() };
        save_outputs(self.store, &mut snapshot, outputs, selection).await?;
        let sensitive = Sensitive::in_snapshot(self.session.workspace, &snapshot);
        sensitive.erase(self.store, &mut snapshot, plan, &self.state.records).await?;
        self.save_batch_digests(&snapshot).await?;
        self.state.records = Records::new(snapshot.records);
        self.state.outputs.clone_from(&snapshot.outputs);
        Ok(snapshot.outputs)
    }

    /// They only save time, so an interrupt leaves them as they were.
    async fn save_batch_digests(&self, snapshot: &Snapshot) -> Result<()> {
        let Workspace { stack, frontend, .. } = self.session.workspace;
        let batches = self.state.digests.batches(digests_by_wave(stack, snapshot.records.values()));
        match frontend.interrupt.run_until_cancelled(batches).await {
            Some(batches) if batches != snapshot.batch_digests => Ok(self.store.set_batch_digests(&batches).await?),
            _ => Ok(()),
        }
    }
}

/// Whether the plan left something waiting for a value, and the apply went well enough that it may now be known.
fn has_made_more_known(plan: &Plan, report: &Report) -> bool {
    let awaits_value = plan.shown_waiting().next().is_some()
        || plan.shown().any(|change| change.awaits_value)
        || report.checks.iter().any(CheckResult::is_unknown);
    awaits_value && !report.done.is_empty() && report.stopped.is_empty() && report.diagnostics.is_empty()
}

pub(super) async fn announce_interrupt(frontend: &Frontend) -> Infallible {
    frontend.interrupt.cancelled().await;
    frontend.notice(Event::Interrupting);
    std::future::pending().await
}

/// An output that is still unknown keeps its earlier value. After a partial apply, so does one that is missing.
async fn save_outputs(
    store: &Store,
    snapshot: &mut Snapshot,
    values: BTreeMap<String, Value>,
    selection: &Selection,
) -> Result<()> {
    let stored = &mut snapshot.outputs;
    let mut outputs = stored.clone();
    outputs.retain(|name, _| !selection.is_whole() || values.contains_key(name));
    for (name, value) in values.into_iter().filter(|(_, value)| value.awaits().is_none()) {
        let sensitive = value.deep_marks().is_secret();
        snapshot.needs_erasing |= sensitive && stored.get(&name).is_some_and(|earlier| !earlier.sensitive);
        outputs.insert(name, Output { value: value.to_redacted_json(), sensitive });
    }
    if outputs != *stored {
        store.set_outputs(&outputs).await?;
        *stored = outputs;
    }
    Ok(())
}
