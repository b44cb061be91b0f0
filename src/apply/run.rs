//! The work on one object, and the moves that every loop over it makes: observing, waiting and taking a step.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::locks::Held;
use super::rollout::Rollout;
use super::send::{RetryCounts, Sent, failure};
use super::{Applier, Event, Stop, guard};
use crate::model::Record;
use crate::plan::{self, Action, Change, add_costs, proven_ownership};
use crate::pve::{Cluster, Request};
use crate::resource::{Desired, Diff, Goal, Kind, Marker, Next, Observation, Proof, Query, ResourceContext, Step};
use crate::schema::Attributes;

/// How long a guest may stay locked by someone else's task.
const LOCK_PATIENCE: Duration = Duration::from_secs(1800);

/// The work on one object.
pub struct Run<'a> {
    pub applier: &'a Applier<'a>,
    pub kind: &'static dyn Kind,
    pub change: &'a Change,
    rollout: Option<&'a Rollout>,
    pub record: Record,
    /// The record is in the state.
    pub stored: bool,
    /// What was written and cannot be read back yet.
    pub assumed: Attributes,
    pub held: Held,
    pub retries: RetryCounts,
    /// A request went unanswered, so what exists may be our own doing.
    pub in_doubt: bool,
    pub seen_ours: bool,
    /// It has its place in the rollout, and is finished even after an interrupt.
    pub disrupted: bool,
    /// It has sent a step to any object.
    pub began: bool,
    /// The name that it tried to claim was taken, although nothing was seen there.
    pub rebuffed: bool,
    /// The steps that succeeded. One that comes up again has made no progress.
    pub taken: Vec<Request>,
    waiting: Option<(String, Instant)>,
}

/// A request without its digest, which differs every time.
fn essence(step: &Step) -> Request {
    let mut request = step.request.clone();
    request.params.retain(|(name, _)| name != "digest");
    request.with("", &step.label)
}

impl<'a> Run<'a> {
    pub fn new(applier: &'a Applier<'a>, change: &'a Change, rollout: Option<&'a Rollout>, record: Record) -> Self {
        let (assumed, held, retries, taken) = Default::default();
        let (stored, in_doubt, seen_ours, disrupted) = (true, false, false, false);
        Self {
            applier,
            kind: change.kind,
            change,
            rollout,
            record,
            stored,
            assumed,
            held,
            retries,
            in_doubt,
            seen_ours,
            disrupted,
            began: false,
            rebuffed: false,
            taken,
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
            match plan::observe(self.kind, &self.applier.reader, &query).await? {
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

    /// Whether something is there that is provably ours.
    pub fn is_ours(&self, goal: Goal, observation: &Observation) -> bool {
        let cluster = self.applier.reader.cluster();
        let resource = ResourceContext {
            record: Some(&self.record).filter(|_| self.stored),
            ..self.resource(goal, observation, &cluster)
        };
        // What this run has just staged needs no proof. The commit notices any edit by someone else.
        let has_staged_it = self.began && self.record.confirmed && self.record.is_only_staged();
        observation.live().is_some_and(|live| has_staged_it || proven_ownership(self.kind, live, &resource).is_ours())
    }

    fn resource<'c>(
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
        if self.proof() == Proof::Marker || self.began && !goal.destroys() {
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
        if self
            .change
            .diff
            .attributes
            .iter()
            .any(|attribute| attribute.after.as_ref().is_some_and(|it| it.awaits().is_some()))
        {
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

    /// Carries out `next`. Nothing means that the object has to be read again.
    pub async fn advance(
        &mut self,
        next: Next,
        desired: Option<&Desired>,
        present: bool,
    ) -> Result<Option<Sent>, Stop> {
        let step = match next {
            Next::Done => return Ok(None),
            Next::Wait { what, limit } => return self.wait(&what, limit).await.map(|()| None),
            Next::Send(step) => step,
        };
        let lifecycle = self.change.desired.as_ref().map(|desired| desired.lifecycle.clone()).unwrap_or_default();
        if self.taken.contains(&essence(&step)) {
            if step.lagging {
                return self
                    .wait(&format!("the cluster to finish {}", step.label), lifecycle.timeout)
                    .await
                    .map(|()| None);
            }
            return Err(Stop::failed(format!("{} succeeded and yet had no lasting effect", step.label)));
        }
        if let Some(rollout) = self.rollout.filter(|_| step.disrupts && !self.disrupted) {
            self.held = Held::default();
            let admission = rollout.admit(&self.change.address, lifecycle.max_unavailable);
            self.applier.interrupt.run_until_cancelled(admission).await.ok_or(Stop::Interrupted)??;
            self.disrupted = true;
            return Ok(None);
        }
        if !self.lock(&step, present).await {
            return Ok(None);
        }
        if self.applier.interrupt.is_cancelled() && !(self.disrupted && self.began) {
            return Err(Stop::Interrupted);
        }
        let sent = self.send(&step, desired).await?;
        match &sent {
            Sent::Done => {
                let is_undone =
                    |taken: &Request| taken.params.last().is_some_and(|(_, label)| step.undoes == Some(label));
                self.taken.retain(|taken| !is_undone(taken));
                self.taken.push(essence(&step));
                self.began = true;
            }
            // A name that is taken and yet not to be seen will not become free by trying again.
            Sent::Taken(error) if self.rebuffed => return Err(failure(&step, error)),
            Sent::Taken(_) => self.rebuffed = true,
            Sent::LookAgain => {}
        }
        Ok(Some(sent))
    }

    /// Hands `then` the case of the object as seen, and its diff.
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
