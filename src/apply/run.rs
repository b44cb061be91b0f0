//! The work on one object, and the moves that every loop over it makes: observing, waiting and taking a step.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::locks::{Held, LockUser};
use super::rollout::Rollout;
use super::send::{RetryCounts, Sent, failure};
use super::{Applier, Event, Stop, guard};
use crate::model::{Record, Value};
use crate::plan::{self, Action, Change, add_costs, proven_ownership};
use crate::pve::{Cluster, Request};
use crate::resource::Live;
use crate::resource::{AnyKind, Desired, Diff, Goal, Marker, Next, Observation, Proof, Query, ResourceContext, Step};
use crate::schema::Attributes;

/// How long a guest may stay locked by someone else's task.
const LOCK_PATIENCE: Duration = Duration::from_secs(1800);

/// How long a read may go on after an interrupt.
const INTERRUPT_PATIENCE: Duration = Duration::from_secs(5);

/// The work on one object.
pub struct Run<'a> {
    pub applier: &'a Applier<'a>,
    pub kind: &'static dyn AnyKind,
    pub change: &'a Change,
    rollout: Option<&'a Rollout>,
    pub record: Record,
    /// The record is in the state.
    pub is_stored: bool,
    /// What was written and cannot be read back yet.
    pub assumed: Attributes,
    pub held: Held,
    /// Others that share a file with it wait for its next write there, if it has one.
    pub turn: Option<LockUser>,
    pub retries: RetryCounts,
    pub progress: Progress,
    /// What it is waiting for, and since when.
    waiting: Option<(String, Instant)>,
}

/// What has happened to the object so far in this run.
#[derive(Default)]
pub struct Progress {
    /// A request went unanswered, so what exists may be our own doing.
    pub is_in_doubt: bool,
    pub was_seen_ours: bool,
    /// The rollout has let it go down, so it is finished even after an interrupt.
    pub is_admitted: bool,
    /// A step has succeeded, for this object or for the one that it replaces.
    pub has_sent: bool,
    /// The name that it tried to claim was taken, although nothing was seen there.
    pub name_was_taken: bool,
    /// The steps that succeeded. One that comes up again has made no progress.
    pub succeeded: Vec<SentStep>,
    /// What it has waited for since the last of those.
    pub waits: HashSet<String>,
}

/// What tells one step from another.
#[derive(PartialEq)]
pub struct SentStep {
    label: String,
    /// Without its digest, which differs every time.
    request: Request,
}

impl SentStep {
    fn of(step: &Step) -> Self {
        let mut request = step.request.clone();
        request.params.retain(|(name, _)| name != "digest");
        Self { label: step.label.clone(), request }
    }
}

impl<'a> Run<'a> {
    pub fn new(applier: &'a Applier<'a>, change: &'a Change, rollout: Option<&'a Rollout>, record: Record) -> Self {
        Self {
            applier,
            kind: change.kind,
            change,
            rollout,
            record,
            is_stored: true,
            assumed: Attributes::default(),
            held: Held::default(),
            turn: None,
            retries: RetryCounts::default(),
            progress: Progress::default(),
            waiting: None,
        }
    }

    pub fn proof(&self) -> Proof {
        self.kind.capabilities().proof()
    }

    pub fn marker(&self) -> Option<Marker> {
        let header = self.applier.header;
        (self.proof() == Proof::Marker).then(|| Marker::new(&header.stack, &header.lineage, &self.record))
    }

    /// Reads the object, waiting out any task that has it locked. The answer is never `Unavailable`.
    pub async fn observe(&mut self, goal: Goal<'_>) -> Result<Observation, Stop> {
        let mut doubted = false;
        loop {
            let query = Query { key: &self.record.key, goal, record: Some(&self.record) };
            let observation = tokio::select! {
                biased;
                observation = plan::observe(self.kind, &self.applier.reader, &query) => observation?,
                () = self.long_interrupted(), if !self.progress.is_admitted => return Err(Stop::Interrupted),
            };
            match observation {
                Observation::Unavailable { reason, passing: true } => {
                    self.wait(&format!("a task to end: {reason}"), LOCK_PATIENCE).await?
                }
                // The task may have ended between reading the lock and looking for it.
                Observation::Unavailable { .. } if !std::mem::replace(&mut doubted, true) => {}
                Observation::Unavailable { reason, .. } => return Err(Stop::Deferred(reason)),
                Observation::Present(mut live) if !self.assumed.is_empty() => {
                    let attributes = &mut Arc::make_mut(&mut live).attributes;
                    attributes.overlay(&self.assumed);
                    attributes.retain(|_, value| !value.is_null());
                    return Ok(Observation::Present(live));
                }
                observation => return Ok(observation),
            }
        }
    }

    /// Ends a while after an interrupt. A read that is still under way then has stalled.
    async fn long_interrupted(&self) {
        self.applier.interrupt.cancelled().await;
        tokio::time::sleep(INTERRUPT_PATIENCE).await;
    }

    /// Whether something is there that is provably ours.
    pub fn is_ours(&self, goal: Goal, observation: &Observation) -> bool {
        let cluster = self.applier.reader.cluster();
        let resource = ResourceContext {
            record: Some(&self.record).filter(|_| self.is_stored),
            ..self.resource(goal, observation, &cluster)
        };
        // What this run has just staged needs no proof. The commit notices any edit by someone else.
        let has_staged_it = self.progress.has_sent && self.record.confirmed && self.record.is_only_staged();
        observation.live().is_some_and(|live| has_staged_it || proven_ownership(self.kind, live, &resource).is_ours())
    }

    pub(super) fn resource<'c>(
        &'c self,
        goal: Goal<'c>,
        observation: &'c Observation,
        cluster: &'c Cluster,
    ) -> ResourceContext<'c> {
        let restart = self.change.restart && self.change.action != Action::Replace;
        let resource = ResourceContext::new(goal, &self.record.key, observation, cluster, self.applier.digests);
        ResourceContext { record: Some(&self.record), restart, ..resource }
    }

    /// Asks again who uses the object and what else the change costs, and holds that against the plan.
    pub async fn check_costs(&self, goal: Goal<'_>, observation: &Observation) -> Result<(), Stop> {
        if let Some(user) = observation.live().and_then(|live| live.dependents.first()) {
            return Err(Stop::Refused(format!("{} is still in use by {user}", user.uses.id())));
        }
        // The later steps of an update belong to what its first one began.
        if self.proof() == Proof::Marker || self.progress.has_sent && !goal.destroys() {
            return Ok(());
        }
        self.recheck_costs(goal, observation).await
    }

    /// The part of that which takes further reads.
    pub async fn recheck_costs(&self, goal: Goal<'_>, observation: &Observation) -> Result<(), Stop> {
        let (reader, cluster) = (&self.applier.reader, self.applier.reader.cluster());
        let resource = self.resource(goal, observation, &cluster);
        let mut diff = self.kind.diff(&resource);
        add_costs(self.kind, reader, &resource, &mut diff).await?;
        // The plan could not tell what a value that it did not know would shut out.
        let planned = self.change.diff.attributes.iter().filter_map(|attribute| attribute.after.as_ref());
        if planned.filter_map(Value::awaits).next().is_some() {
            let proposals = Vec::from_iter(self.change.proposal(&diff));
            let lockout = plan::joint_interruptions(reader, &proposals).await?.pop();
            diff.interruption = diff.interruption.or(lockout.map(|(_, why)| why));
        }
        match diff.obstacle.take() {
            Some(obstacle) => Err(Stop::Deferred(obstacle)),
            None => Ok(guard::costs(self.change, &diff)?),
        }
    }

    pub async fn wait(&mut self, what: &str, limit: Duration) -> Result<(), Stop> {
        self.held = Held::default();
        self.turn = None;
        self.progress.waits.insert(what.to_owned());
        if self.waiting.as_ref().is_none_or(|(earlier, _)| earlier != what) {
            self.applier
                .watcher
                .notice(Event::Doing { address: &self.record.address, what: &format!("waiting for {what}") });
            self.waiting = Some((what.to_owned(), Instant::now()));
        }
        let waited = self.waiting.as_ref().map(|(_, since)| since.elapsed()).unwrap_or_default();
        if waited >= limit {
            return Err(Stop::failed(format!(
                "gave up waiting for {what} after {}",
                humantime::format_duration(limit)
            )));
        }
        let pause = tokio::time::sleep((waited / 4).clamp(Duration::from_millis(50), Duration::from_secs(3)));
        self.applier.interrupt.run_until_cancelled(pause).await.ok_or(Stop::Interrupted)
    }

    /// Waits until its group's rollout lets it go down.
    pub(super) async fn await_admission(&mut self) -> Result<(), Stop> {
        let (Some(rollout), Some(desired)) = (self.rollout, &self.change.desired) else { return Ok(()) };
        self.held = Held::default();
        let admission = rollout.admit(&self.change.address, desired.lifecycle.max_unavailable);
        self.applier.interrupt.run_until_cancelled(admission).await.ok_or(Stop::Interrupted)??;
        self.progress.is_admitted = true;
        Ok(())
    }

    /// Carries out `next`. `seen` is the object as it was last read. Returns `None` if it has to be read again.
    pub async fn advance(
        &mut self,
        next: Next,
        desired: Option<&Desired>,
        seen: Option<&Live>,
    ) -> Result<Option<Sent>, Stop> {
        let step = match next {
            Next::Done => return Ok(None),
            Next::Wait { what, limit } => return self.wait(&what, limit).await.map(|()| None),
            Next::Send(step) => step,
        };
        let lifecycle = self.change.desired.as_ref().map(|desired| desired.lifecycle.clone()).unwrap_or_default();
        if self.progress.succeeded.contains(&SentStep::of(&step)) {
            if step.at_work.is_some_and(|wait| self.progress.waits.contains(wait)) {
                let message = format!("{} failed: the cluster tried, and left it as it was", step.label);
                return Err(Stop::Failed { message, hint: Some("the tasks of its node have the cause".to_owned()) });
            }
            if step.lagging {
                return self
                    .wait(&format!("the cluster to finish {}", step.label), lifecycle.timeout)
                    .await
                    .map(|()| None);
            }
            return Err(Stop::failed(format!("{} succeeded and yet had no lasting effect", step.label)));
        }
        if step.disrupts && self.rollout.is_some() && !self.progress.is_admitted {
            self.await_admission().await?;
            return Ok(None);
        }
        if !self.lock(&step, seen).await {
            return Ok(None);
        }
        if self.applier.interrupt.is_cancelled() && !(self.progress.is_admitted && self.progress.has_sent) {
            return Err(Stop::Interrupted);
        }
        let sent = self.send(&step, desired).await?;
        match &sent {
            Sent::Done => {
                self.progress.succeeded.retain(|earlier| step.undoes != Some(&earlier.label));
                self.progress.succeeded.push(SentStep::of(&step));
                self.progress.waits.clear();
                self.progress.has_sent = true;
            }
            // A name that is taken and yet not to be seen will not become free by trying again.
            Sent::Taken(error) if self.progress.name_was_taken => return Err(failure(&step, error)),
            Sent::Taken(_) => self.progress.name_was_taken = true,
            Sent::LookAgain => {}
        }
        Ok(Some(sent))
    }

    /// Hands `then` the context of the object as observed, and its diff.
    pub fn decide<T>(
        &self,
        goal: Goal,
        observation: &Observation,
        marker: Option<&Marker>,
        then: impl FnOnce(&ResourceContext, Diff) -> Result<T, Stop>,
    ) -> Result<T, Stop> {
        let cluster = self.applier.reader.cluster();
        let resource = ResourceContext { marker, ..self.resource(goal, observation, &cluster) };
        then(&resource, self.kind.diff(&resource))
    }
}
