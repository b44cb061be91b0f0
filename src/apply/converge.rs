//! The loop that runs for each object: observe, check ownership, diff, hold that against the plan, take a step.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::locks::Held;
use super::rollout::Rollout;
use super::send::{Sent, Setbacks, failure};
use super::{Engine, Event, Stop, guard};
use crate::kinds::{Case, Desired, Diff, FRESH, Goal, Identity, Kind, Live, Marker, Next, Query, Seen, Step};
use crate::model::{Key, Record, Value};
use crate::plan::{Action, Change, REPLACING, Retired, settled, standing, triggers_replacement};
use crate::pve::Request;
use crate::schema::Leaves;

/// How often a guest without a stated VMID may lose the race for one.
const MOST_RACES: u32 = 20;
/// How long a guest may stay locked by someone else's task.
const LOCK_PATIENCE: Duration = Duration::from_secs(1800);

/// The work on one object.
pub struct Run<'a> {
    pub engine: &'a Engine<'a>,
    pub kind: &'static dyn Kind,
    change: &'a Change,
    rollout: Option<&'a Rollout>,
    pub record: Record,
    /// The record is in the state.
    pub stored: bool,
    /// What was written and cannot be read back yet.
    pub assumed: Leaves,
    pub held: Held,
    pub setbacks: Setbacks,
    /// A request went unanswered, so what exists may be our own doing.
    pub in_doubt: bool,
    pub seen_ours: bool,
    /// It has its place in the rollout, and is finished even after an interrupt.
    disrupted: bool,
    /// The steps that succeeded. One that comes up again has made no progress.
    taken: Vec<Request>,
    waiting: Option<(String, Instant)>,
}

/// How an instance ended up.
pub struct Settled {
    pub key: Key,
    pub value: Value,
    pub up: bool,
}

/// A request without its digest, which differs every time.
fn essence(step: &Step) -> Request {
    let mut request = step.request.clone();
    request.params.retain(|(name, _)| name != "digest");
    request.with("", &step.label)
}

impl Engine<'_> {
    /// Gives an object the marker of `record`, or none, and changes nothing else. `change` says whom to expect.
    pub async fn mark(&self, change: &Change, record: Record, keep: bool) -> Result<Arc<Live>, Stop> {
        let mut run = Run::new(self, change, None, record);
        let live = run.mark(keep).await?;
        if !keep {
            self.store.remove(&run.record.key)?;
        }
        live.ok_or_else(|| Stop::Refused(format!("{} is gone, or is no longer the object that it was", run.record.key)))
    }

    pub(super) async fn remove(&self, change: &Change, retired: &Retired) -> Result<(), Stop> {
        let mut run = Run { kind: retired.kind, ..Run::new(self, change, None, retired.record.clone()) };
        match change.action {
            Action::Forget if retired.present => _ = run.mark(false).await?,
            _ => run.destroy(false, change.action == Action::Destroy).await?,
        }
        Ok(self.store.remove(&retired.record.key)?)
    }

    pub(super) async fn converge(
        &self,
        change: &Change,
        desired: &Desired,
        rollout: &Rollout,
    ) -> Result<Settled, Stop> {
        let key = match &change.key {
            Some(key) => key.clone(),
            None => self.allocate(change.kind).await?,
        };
        let mut run = Run::new(self, change, Some(rollout), change.intended(desired, &key));
        run.stored = change.record.is_some();
        let mut creates = change.action == Action::Create;
        if let Some(retired) = &change.retired {
            creates |= run.replace(desired, retired).await?;
        }
        if creates {
            run.record.leaves.clear();
            run.record.confirmed = false;
            run.record.facts.insert(FRESH.to_owned(), "1".to_owned());
        }
        let outcome = run.build(desired, creates).await;
        if matches!(outcome, Err(Stop::Failed { .. } | Stop::Refused(_))) {
            run.clean_up(desired, creates).await;
        }
        outcome
    }
}

impl<'a> Run<'a> {
    fn new(engine: &'a Engine<'a>, change: &'a Change, rollout: Option<&'a Rollout>, record: Record) -> Self {
        let (assumed, held, setbacks, taken) = Default::default();
        let (stored, in_doubt, seen_ours, disrupted) = (true, false, false, false);
        Self {
            engine,
            kind: change.kind,
            change,
            rollout,
            record,
            stored,
            assumed,
            held,
            setbacks,
            in_doubt,
            seen_ours,
            disrupted,
            taken,
            waiting: None,
        }
    }

    fn marker(&self) -> Option<Marker> {
        self.kind.is_marked().then(|| Marker::new(&self.engine.header.stack, &self.engine.header.lineage, &self.record))
    }

    /// Reads the object, waiting out any task that has it locked. The answer is never `Unavailable`.
    async fn observe(&mut self, goal: Goal<'_>) -> Result<Seen, Stop> {
        let mut doubted = false;
        loop {
            let query = Query { key: &self.record.key, goal, record: Some(&self.record) };
            match self.kind.observe(&self.engine.reader, &query).await? {
                Seen::Unavailable { reason, passing: true } => {
                    self.wait(&format!("a task to end: {reason}"), LOCK_PATIENCE).await?
                }
                // The task may have ended between reading the lock and looking for it.
                Seen::Unavailable { .. } if !std::mem::replace(&mut doubted, true) => {}
                Seen::Unavailable { reason, .. } => return Err(Stop::Deferred(reason)),
                Seen::Present(mut live) if !self.assumed.is_empty() => {
                    let leaves = &mut Arc::make_mut(&mut live).leaves;
                    leaves.overlay(&self.assumed);
                    leaves.retain(|_, value| !value.is_null());
                    return Ok(Seen::Present(live));
                }
                seen => return Ok(seen),
            }
        }
    }

    fn is_ours(&self, live: &Live) -> bool {
        standing(self.kind, live, Some(&self.record).filter(|_| self.stored)).is_ours()
    }

    async fn wait(&mut self, what: &str, limit: Duration) -> Result<(), Stop> {
        self.held = Held::default();
        if self.waiting.as_ref().is_none_or(|(earlier, _)| earlier != what) {
            self.engine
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
        self.engine.interrupt.run_until_cancelled(pause).await.ok_or(Stop::Interrupted)
    }

    /// Carries out `next`. Nothing means that the object has to be read again.
    async fn advance(&mut self, next: Next, desired: Option<&Desired>, present: bool) -> Result<Option<Sent>, Stop> {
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
            self.engine.interrupt.run_until_cancelled(admission).await.ok_or(Stop::Interrupted)??;
            self.disrupted = true;
            return Ok(None);
        }
        if !self.lock(&step, present).await {
            return Ok(None);
        }
        if self.engine.interrupt.is_cancelled() && (!self.disrupted || self.taken.is_empty()) {
            return Err(Stop::Interrupted);
        }
        let sent = self.send(&step, desired).await?;
        match &sent {
            Sent::Done => self.taken.push(essence(&step)),
            // A name that is taken and yet not to be seen will not become free by trying again.
            Sent::Taken(error) if self.taken.contains(&Request::get("taken")) => return Err(failure(&step, error)),
            Sent::Taken(_) => self.taken.push(Request::get("taken")),
            Sent::LookAgain => {}
        }
        Ok(Some(sent))
    }

    /// Diffs the object as seen, and asks the kind what comes next. `judge` may refuse the diff.
    fn decide<T>(
        &self,
        goal: Goal,
        seen: &Seen,
        marker: Option<&Marker>,
        then: impl FnOnce(&Case, Diff) -> Result<T, Stop>,
    ) -> Result<T, Stop> {
        let (cluster, digests) = (self.engine.reader.cluster(), self.engine.digests);
        let restart = self.change.restart && self.change.action != Action::Replace;
        let case = Case {
            goal,
            key: Some(&self.record.key),
            record: Some(&self.record),
            seen,
            marker,
            restart,
            cluster: &cluster,
            digests,
        };
        then(&case, self.kind.diff(&case))
    }

    /// Writes or removes the marker. Nothing if the object is gone or is someone else's.
    async fn mark(&mut self, keep: bool) -> Result<Option<Arc<Live>>, Stop> {
        loop {
            let seen = self.observe(Goal::Mark).await?;
            let Seen::Present(live) = &seen else { return Ok(None) };
            let released = !keep && live.marker.is_none() && self.seen_ours;
            self.seen_ours |= self.is_ours(live);
            if !self.is_ours(live) && !released && (self.seen_ours || self.change.occupant != Some(live.identity())) {
                return Ok(None);
            }
            let marker = self.marker().filter(|_| keep);
            let next = self.decide(Goal::Mark, &seen, marker.as_ref(), |case, diff| {
                guard::costs(self.change, &diff)?;
                Ok(self.kind.next(case, &diff)?)
            })?;
            if matches!(next, Next::Done) {
                return Ok(Some(live.clone()));
            }
            self.advance(next, None, true).await?;
        }
    }

    /// Destroys the object if it is `approved` and still provably ours, and removes what it leaves behind.
    async fn destroy(&mut self, replacing: bool, approved: bool) -> Result<(), Stop> {
        let goal = Goal::Destroy { replacing };
        loop {
            let seen = match self.observe(goal).await? {
                Seen::Present(live) if !approved || !self.is_ours(&live) => {
                    let text = format!(
                        "{} is now {}, which is not this stack's; it is left alone",
                        self.record.key, live.title
                    );
                    if approved {
                        self.engine
                            .watcher
                            .notice(Event::Warning { address: &self.record.address.to_string(), text: &text });
                    }
                    Seen::absent()
                }
                Seen::Blocked(reason) if approved && self.taken.is_empty() => return Err(Stop::Refused(reason)),
                Seen::Blocked(_) => Seen::absent(),
                seen => seen,
            };
            if let Some(user) = seen.live().and_then(|live| live.users.first()) {
                return Err(Stop::Refused(format!("{} is still in use by {}", user.uses.id(), user.key)));
            }
            let next = self.decide(goal, &seen, None, |case, diff| {
                guard::costs(self.change, &diff)?;
                diff.problems.first().map_or(Ok(()), |problem| Err(Stop::Refused(problem.message.clone())))?;
                Ok(self.kind.next(case, &diff)?)
            })?;
            if matches!(next, Next::Done) {
                return Ok(());
            }
            self.advance(next, None, seen.live().is_some()).await?;
        }
    }

    /// Destroys the object that a change replaces. Says whether a new one has to be made.
    async fn replace(&mut self, desired: &Desired, retired: &Retired) -> Result<bool, Stop> {
        let in_place = retired.record.key == self.record.key;
        // The plan had to assume the worst of an unknown value, which may have turned out as it was.
        if in_place
            && self.change.diff.leaves.iter().any(|leaf| leaf.after.as_ref().is_some_and(Value::is_unknown))
            && !self.change.forced
        {
            let (seen, marker) = (self.observe(Goal::Match(desired)).await?, self.marker());
            if seen.live().is_some()
                && self.decide(Goal::Match(desired), &seen, marker.as_ref(), |_, diff| {
                    Ok(triggers_replacement(desired, &diff).is_none())
                })?
            {
                return Ok(false);
            }
        }
        if retired.present {
            self.check_creation(desired).await?;
        }
        let mut successor = Record {
            protect: self.record.protect,
            retain: self.record.retain,
            ..Record::new(self.record.key.clone(), self.change.address.clone())
        };
        let intended = std::mem::replace(&mut self.record, retired.record.clone());
        (self.kind, self.stored) = (retired.kind, true);
        self.destroy(in_place, retired.present).await?;
        self.kind = self.change.kind;
        if self.change.action == Action::Replace {
            successor.facts.insert(REPLACING.to_owned(), "1".to_owned());
            self.engine.store.swap(&retired.record.key, &successor)?;
            // Only a marker could tell a newcomer at this key from ours.
            (self.record, self.stored) = (successor, self.kind.is_marked());
        } else {
            self.engine.store.remove(&retired.record.key)?;
            (self.record, self.stored) = (intended, self.change.record.is_some());
        }
        // The new object goes through the same steps as the old one did.
        self.taken.iter_mut().for_each(|request| request.path.clear());
        Ok(self.change.action == Action::Replace)
    }

    /// Asks again, with all values known, whether the new object can be made.
    async fn check_creation(&mut self, desired: &Desired) -> Result<(), Stop> {
        let (cluster, absent, key) = (self.engine.reader.cluster(), Seen::absent(), &self.record.key);
        if self.change.retired.as_ref().is_some_and(|retired| retired.record.key != *key) {
            let seen = self.kind.observe(&self.engine.reader, &Query { key, goal: Goal::Mark, record: None }).await?;
            if !matches!(seen, Seen::Absent(_)) {
                return Err(Stop::Refused(format!("{key} was taken since the plan; nothing was destroyed")));
            }
        }
        let digests = self.engine.digests;
        let case = Case {
            goal: Goal::Match(desired),
            key: Some(key),
            record: None,
            seen: &absent,
            marker: None,
            restart: false,
            cluster: &cluster,
            digests,
        };
        let mut diff = self.kind.diff(&case);
        self.kind.check(&self.engine.reader, &case, &mut diff).await?;
        // The listing is the plan's, and does not show a pool or storage that this run has made.
        let made_since = |key: &Key| {
            self.change.links.uses.contains(key)
                && ["pool/", "storage/"].iter().any(|space| key.as_str().starts_with(space))
        };
        match diff.problems.into_iter().find(|problem| !problem.unless.as_ref().is_some_and(made_since)) {
            Some(problem) => Err(Stop::Failed {
                message: format!("it could not be made anew, so it was not destroyed: {}", problem.message),
                hint: problem.hint,
            }),
            None => Ok(()),
        }
    }

    async fn build(&mut self, desired: &Desired, creates: bool) -> Result<Settled, Stop> {
        let (goal, mut races) = (Goal::Match(desired), 0);
        let takes = matches!(self.change.action, Action::Adopt | Action::Overwrite);
        // An object without a marker is ours only by a create that this run sent, or by the record of an earlier one.
        let mut claimed = false;
        self.stored &= !creates || self.kind.is_marked();
        loop {
            let seen = self.observe(goal).await?;
            let stranger = match &seen {
                Seen::Present(live) if self.is_ours(live) => None,
                Seen::Present(live) if takes && !self.seen_ours && self.change.occupant == Some(live.identity()) => {
                    None
                }
                Seen::Present(live) => {
                    Some(format!("{} is now {}, which is not this stack's", self.record.key, live.title))
                }
                Seen::Blocked(reason) => Some(reason.clone()),
                _ if creates && !self.seen_ours => None,
                _ => return Err(Stop::Refused(format!("{} was deleted since the plan", self.record.key))),
            };
            if let Some(reason) = stranger {
                races += 1;
                let may_be_ours = claimed && matches!(seen, Seen::Blocked(_));
                self.give_way(desired, reason, creates && !may_be_ours, races).await?;
                claimed = false;
                continue;
            }
            self.seen_ours |= seen.live().is_some_and(|live| self.is_ours(live));
            let marker = self.marker();
            let next = self.decide(goal, &seen, marker.as_ref(), |case, diff| {
                if !creates {
                    guard::update(self.change, &diff)?;
                }
                if let Some(problem) = diff.problems.iter().chain(&diff.unchangeable).next() {
                    return Err(Stop::Failed { message: problem.message.clone(), hint: problem.hint.clone() });
                }
                Ok(match (self.kind.next(case, &diff)?, case.live()) {
                    (Next::Done, Some(live)) => Err(self.finish(case, live, diff)),
                    (Next::Done, None) => return Err(Stop::failed("it is not there, and nothing would make it")),
                    (next, _) => Ok(next),
                })
            })?;
            match next {
                Ok(next) => match self.advance(next, Some(desired), seen.live().is_some()).await? {
                    Some(Sent::Taken(_)) if !self.in_doubt => self.stored &= self.kind.is_marked(),
                    sent => claimed |= sent.is_some(),
                },
                Err(outcome) => {
                    let (record, settled) = outcome?;
                    self.engine.store.put([&record])?;
                    return Ok(settled);
                }
            }
        }
    }

    fn finish(&self, case: &Case, live: &Live, mut diff: Diff) -> Result<(Record, Settled), Stop> {
        let desired = case.goal.desired().ok_or_else(|| Stop::failed("there is nothing to finish"))?;
        if let Some(leaf) = diff.leaves.first() {
            return Err(Stop::failed(format!(
                "{} is still not as stated, and Proxmox offers no step that would mend it",
                leaf.path
            )));
        }
        diff.chores.clear();
        let mut record = settled(self.change, case, &diff, self.record.clone());
        record.facts.remove(REPLACING);
        let value = self.change.value(desired, Some(live), &diff);
        let up = live.leaves.text("state") != Some("stopped") || !live.down;
        Ok((record, Settled { key: self.record.key.clone(), value, up }))
    }

    /// Someone else has the key. If the manifest left the choice to pxctl it takes another, and otherwise stops.
    async fn give_way(&mut self, desired: &Desired, reason: String, never_ours: bool, races: u32) -> Result<(), Stop> {
        let movable = never_ours && !self.seen_ours;
        if movable {
            self.engine.store.remove(&self.record.key)?;
        }
        if !movable || self.kind.identity(desired) != Identity::Allocated || races > MOST_RACES {
            return Err(Stop::Refused(format!("{reason}; it was not touched")));
        }
        self.record.key = self.engine.allocate(self.kind).await?;
        self.record.facts.retain(|name, _| [FRESH, REPLACING].contains(&name.as_str()));
        self.taken.retain(|request| request.path.is_empty());
        (self.stored, self.in_doubt) = (false, false);
        Ok(())
    }

    /// After a failure: forgets an object that never came to be, and starts a guest that this run took down.
    /// If that fails too, the record already tells the next run what is owed.
    async fn clean_up(&mut self, desired: &Desired, creates: bool) {
        let goal = Goal::Match(desired);
        if creates && !self.seen_ours && !self.in_doubt && self.change.record.is_none() && self.change.retired.is_none()
        {
            if matches!(self.observe(goal).await, Ok(Seen::Absent(_))) {
                _ = self.engine.store.remove(&self.record.key);
            }
        } else if !creates && self.disrupted && self.waiting.is_none() {
            let Ok(seen) = self.observe(goal).await else { return };
            let marker = self.marker();
            if seen.live().is_some_and(|live| self.is_ours(live) && live.leaves.text("state") == Some("stopped"))
                && let Ok(next) =
                    self.decide(goal, &seen, marker.as_ref(), |case, _| Ok(self.kind.next(case, &Diff::default())?))
            {
                _ = self.advance(next, Some(desired), false).await;
            }
        }
    }
}
