//! Carrying out operations, with the journal, locks, rollouts and history of an apply.

use std::time::Instant;

use futures_util::{StreamExt, stream};

use super::rollout::{Ending, Rollout, Rollouts};
use super::run::Run;
use super::send::Sent;
use super::{Applier, Event, Report, Stop, guard};
use crate::model::Operation;
use crate::plan::{Action, Change, Plan};
use crate::resource::{Desired, Diff, Goal, Next, Observation, Operations, Phase, ResourceContext};

impl Applier<'_> {
    /// Carries out the plan of an operation. No object waits for another, except in its group's rollout.
    pub async fn operate(&self, plan: &Plan) -> Report {
        let rollouts = Rollouts::new(&plan.changes);
        let mut work: Vec<(&Change, &Rollout)> = plan
            .shown()
            .filter(|change| change.action.is_work())
            .filter_map(|change| Some((change, rollouts.of(change)?)))
            .collect();
        // Members that are down come first: the rest of their group may be waiting for them.
        work.sort_by_key(|(change, _)| !change.down);
        let runs = work.into_iter().map(|(change, rollout)| {
            rollout.begin(&change.address);
            async move { (change, self.operate_and_report(change, rollout).await) }
        });
        let mut runs = stream::iter(runs).buffer_unordered(self.most_guests());
        let mut report = Report::default();
        while let Some((change, outcome)) = runs.next().await {
            match outcome {
                Ok(()) => report.done.push((change.address.clone(), change.action)),
                Err(why) => report.stopped.push((change.address.clone(), why)),
            }
        }
        report
    }

    async fn operate_and_report(&self, change: &Change, rollout: &Rollout) -> Result<(), Stop> {
        let (began, address, key) = (Instant::now(), &change.address, change.key.as_ref());
        let outcome = Box::pin(self.operate_on(change, rollout)).await;
        rollout.end(address, *outcome.as_ref().unwrap_or(&Ending::Failed));
        self.watcher.notice(match &outcome {
            Ok(_) => Event::Done { address, action: change.action, key, took: began.elapsed() },
            Err(why) => Event::Stopped { address, why },
        });
        outcome.map(|_| ())
    }

    async fn operate_on(&self, change: &Change, rollout: &Rollout) -> Result<Ending, Stop> {
        let (Some(operation), Some(desired), Some(record)) = (&change.operation, &change.desired, &change.record)
        else {
            return Err(Stop::failed("the plan has no operation for it"));
        };
        let mut run = Run::new(self, change, Some(rollout), record.clone());
        let outcome = run.operate(operation, desired, None).await;
        if outcome.is_err() {
            run.clean_up().await;
        }
        outcome
    }
}

impl Run<'_> {
    /// Takes the snapshot or backup that is to precede the change, if there is one.
    pub(super) async fn safeguard(&mut self) -> Result<(), Stop> {
        let change = self.change;
        let Some(operation) = &change.operation else { return Ok(()) };
        // What the object writes while it waits for its turn would be in no backup.
        if change.action == Action::Replace && self.outgoing_is_running().await? {
            self.await_admission().await?;
        }
        let earlier = std::mem::take(&mut self.progress);
        let outcome =
            Box::pin(self.operate(operation, &Desired::blank(&self.record.address), Some(&change.diff))).await;
        // The change itself has not begun, so an interrupt may still call it off.
        self.progress = earlier;
        outcome.map(|_| ())
    }

    async fn outgoing_is_running(&mut self) -> Result<bool, Stop> {
        let desired = Desired::blank(&self.record.address);
        Ok(self.observe(Goal::Operate(&desired)).await?.live().is_some_and(|live| !live.is_stopped))
    }

    /// Carries out one operation, and enters it in the history. `before` is the change that it precedes.
    async fn operate(
        &mut self,
        operation: &Operation,
        desired: &Desired,
        before: Option<&Diff>,
    ) -> Result<Ending, Stop> {
        if self.applier.interrupt.is_cancelled() {
            return Err(Stop::Interrupted);
        }
        let history_entry = self.applier.open_history_entry_of(operation, &self.record).await?;
        let outcome = self.take_steps(operation, desired, before).await;
        self.applier.write_history_entry(self.applier.concluded(history_entry, outcome.as_ref().map(|_| None))).await;
        outcome
    }

    async fn take_steps(
        &mut self,
        operation: &Operation,
        desired: &Desired,
        before: Option<&Diff>,
    ) -> Result<Ending, Stop> {
        let operations = self.kind.capabilities().operations.ok_or_else(|| Stop::failed("it takes no operation"))?;
        let (applier, goal) = (self.applier, Goal::Operate(desired));
        let (mut phase, mut is_checked) = (Phase::Before, false);
        loop {
            let observation = self.observe(goal).await?;
            self.require_planned_object(goal, &observation, phase)?;
            // It was gone, so the request that got no reply has brought it back.
            if self.was_gone() && observation.live().is_some() && self.progress.is_in_doubt {
                phase = Phase::After;
            }
            let (cluster, marker) = (applier.reader.cluster(), self.marker());
            let resource = ResourceContext { marker: marker.as_ref(), ..self.resource(goal, &observation, &cluster) };
            // The object is read again afterwards, so that its marker is the last thing read before a write.
            if phase == Phase::Before && !is_checked {
                phase = self.recheck(operations, &resource, operation, before).await?;
                is_checked = true;
                continue;
            }
            let next = operations.next(&applier.reader, &resource, operation, phase).await?;
            if matches!(next, Next::Done) {
                let mut record = self.record.clone();
                let result = operations.conclude(&applier.reader, &resource, operation, before, &mut record).await?;
                self.record = record;
                applier.store.put([&self.record]).await?;
                if let Some(text) = &result {
                    applier.watcher.notice(Event::Result { address: &self.record.address, text });
                }
                let is_down = observation.live().is_none_or(|live| live.is_stopped && live.down);
                return Ok(if is_down { Ending::Down } else { Ending::Up });
            }
            let fulfils = matches!(&next, Next::Send(step) if step.fulfils);
            let was_admitted = self.progress.is_admitted;
            match self.advance(next, None, observation.live()).await? {
                Some(Sent::Done) if fulfils => phase = Phase::After,
                Some(Sent::Done) => {}
                Some(Sent::Taken(_) | Sent::LookAgain) => is_checked = false,
                // Its turn in the rollout may have been long in coming.
                None => is_checked &= was_admitted == self.progress.is_admitted,
            }
        }
    }

    /// Whether the plan is for an object that was not there.
    fn was_gone(&self) -> bool {
        self.change.occupant.is_none() && self.change.outgoing.is_none()
    }

    /// Stops unless what is there is the stack's own, or is the very object that the change may take.
    fn require_planned_object(&self, goal: Goal, observation: &Observation, phase: Phase) -> Result<(), Stop> {
        let key = &self.record.key;
        let takes = self.change.action == Action::Overwrite;
        let why = match observation {
            Observation::Present(_) if self.is_ours(goal, observation) => return Ok(()),
            Observation::Present(live) if takes && self.change.occupant == Some(live.identity()) => return Ok(()),
            Observation::Present(live) => format!("{key} is now {}, which is not this stack's", live.title),
            Observation::Blocked(reason) | Observation::Unavailable { reason, .. } => reason.clone(),
            Observation::Absent(_) if self.was_gone() && phase == Phase::Before => return Ok(()),
            Observation::Absent(_) => return Err(Stop::Refused(format!("{key} was deleted since the plan"))),
        };
        Err(Stop::Refused(format!("{why}; it was not touched")))
    }

    /// Plans the operation again and holds that against the plan. Returns how far it has got.
    async fn recheck(
        &self,
        operations: &dyn Operations,
        resource: &ResourceContext<'_>,
        operation: &Operation,
        before: Option<&Diff>,
    ) -> Result<Phase, Stop> {
        let planned = operations.plan(&self.applier.reader, resource, operation, before).await?;
        let mut diff = planned.diff;
        if let Some(why) = planned.inapplicable.or(diff.refusal.take()) {
            return Err(Stop::Refused(why));
        }
        if let Some(obstacle) = diff.obstacle.take() {
            return Err(Stop::Deferred(obstacle));
        }
        if let Some(problem) = diff.problems.first() {
            return Err(Stop::Failed { message: problem.message.clone(), hint: problem.hint.clone() });
        }
        guard::costs(self.change, &diff)?;
        Ok(if diff.is_empty() { Phase::After } else { Phase::Before })
    }
}
