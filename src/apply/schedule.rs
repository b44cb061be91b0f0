//! Running a plan's jobs, each as soon as those before it are done.

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::sync::Arc;
use std::time::Instant;

use futures_util::stream::FuturesUnordered;
use futures_util::{FutureExt, StreamExt};

use super::commit::{Commits, MemberOutcome};
use super::converge::Converged;
use super::rollout::{Ending, Rollout, Rollouts};
use super::{Applier, Event, Report, Stop};
use crate::ephemeral::Leases;
use crate::eval::{GraphNodeId, InstanceGroup, Item, Opened, Opening, Values};
use crate::model::{Address, Key, Staging, Value};
use crate::plan::{Action, Change, Job, Order, Plan, Records};
use crate::resource::{Desired, Proof};
use crate::state::HistoryEntry;

struct Schedule<'a, 'v> {
    plan: &'a Plan,
    order: &'a Order,
    values: &'a mut Values<'v>,
    /// For each job, how many of those before it are not done.
    pending: Vec<usize>,
    /// For each job that cannot run, the change that is to blame.
    blocked: Vec<Option<Arc<str>>>,
    ready: VecDeque<usize>,
    /// Changes that can start.
    startable: VecDeque<usize>,
    /// The same for guests, and how many of those are under way. Other objects are read through listings, and all
    /// start together so as to share them.
    startable_guests: VecDeque<usize>,
    guests_under_way: usize,
    /// Ephemerals that can be opened, each with its job.
    openable: Vec<(usize, Opening)>,
    /// Commits that can start, each as its job and its number.
    closable: VecDeque<(usize, usize)>,
    /// When each change began that is staged and awaits its commit.
    staged: HashMap<usize, Instant>,
    /// The blocks under way, as evaluated with what is now known.
    groups: HashMap<GraphNodeId, Vec<InstanceGroup>>,
    desired: HashMap<Address, Desired>,
    results: HashMap<&'a Address, Value>,
    /// The history's entries for the changes under way.
    history_entries: HashMap<usize, HistoryEntry>,
    /// Entries that have their outcome, and are yet to be written.
    unwritten: Vec<HistoryEntry>,
    /// A check that has failed, after which no change starts.
    failed_check: Option<Address>,
    report: Report,
}

/// All that takes time runs beside the rest, and ends in one of these.
enum Ended {
    Change {
        index: usize,
        began: Instant,
        entry: Option<Box<HistoryEntry>>,
        outcome: Result<Option<Converged>, Stop>,
    },
    Commit(usize, Vec<MemberOutcome>),
    /// There is nothing if it was interrupted.
    Ephemeral(usize, Option<Opened>),
    HistoryEntry,
}

fn is_guest(change: &Change) -> bool {
    change.kind.capabilities().proof() == Proof::Marker
}

impl Applier<'_> {
    /// Applies `plan`, leaving in `values` what references and outputs now are.
    pub async fn apply(
        &self,
        plan: &Plan,
        records: &Records,
        values: &mut Values<'_>,
        leases: &Leases,
    ) -> crate::state::Result<Report> {
        let unchanged = plan.changes.iter().filter(|change| change.action == Action::Keep && change.selected);
        let baselines = plan.changes.iter().filter_map(|change| change.baseline.as_deref());
        self.store.put(baselines.chain(unchanged.filter_map(|change| change.record.as_ref()))).await?;
        let declared = plan
            .changes
            .iter()
            .flat_map(|change| change.key.iter().chain(change.links.avoids.iter().map(|(key, _)| key)));
        self.shared_limits.reserve(declared.chain(records.iter().map(|record| &record.key))).await;
        let rollouts = Rollouts::new(&plan.changes);
        let (order, members) = plan.order_with_commits();
        let commits = &Commits::new(self, plan, records);
        let mut schedule = Schedule::new(plan, &order, values);
        let mut running = FuturesUnordered::new();
        let mut after_commit: BTreeMap<usize, Desired> = BTreeMap::new();
        loop {
            while let Some(job) = schedule.ready.pop_front() {
                schedule.begin(job, self);
            }
            for entry in schedule.unwritten.drain(..) {
                running.push(self.write_history_entry(entry).map(|()| Ended::HistoryEntry).boxed_local());
            }
            for (job, opening) in schedule.openable.drain(..) {
                let opened = self.interrupt.run_until_cancelled(opening.run(leases, Some(&self.reader)));
                running.push(opened.map(move |opened| Ended::Ephemeral(job, opened)).boxed_local());
            }
            while let Some((job, commit)) = schedule.closable.pop_front() {
                let closing = commits.close(&members[commit], schedule.blocked[job].as_deref().map(str::to_owned));
                let owed = members[commit].iter().filter_map(|index| after_commit.remove_entry(index)).collect();
                let outcomes = closing.then(move |outcomes| self.follow_commit(plan, outcomes, owed));
                running.push(outcomes.map(move |outcomes| Ended::Commit(job, outcomes)).boxed_local());
            }
            while let Some(index) = schedule.next_startable(self.most_guests()) {
                let change = &plan.changes[index];
                let desired = change.desired.as_ref().and_then(|_| schedule.desired.remove(&change.address));
                if let Some(desired) = desired.as_ref().filter(|desired| has_work_after_commit(change, desired)) {
                    after_commit.insert(index, desired.clone());
                }
                let rollout = rollouts
                    .of(change)
                    .inspect(|rollout| rollout.begin(&change.address))
                    .inspect(|rollout| rollout.enqueue(change));
                let work = async move |staging| self.carry_out(change, desired, rollout, staging).await;
                let failed_check = schedule.failed_check.clone();
                let ending = async move {
                    let began = Instant::now();
                    let entry = match failed_check {
                        Some(check) => Err(Stop::Skipped(format!("{check} has failed"))),
                        None => self.open_history_entry(change).await,
                    };
                    let (entry, outcome) = match entry {
                        Ok(entry) => (Some(Box::new(entry)), commits.stage(index, work).await),
                        Err(why) => (None, Err(why)),
                    };
                    if let Some(rollout) = rollout {
                        rollout.end(&change.address, ending_of(&outcome));
                    }
                    Ended::Change { index, began, entry, outcome }
                };
                running.push(ending.boxed_local());
            }
            // Objects that are woken together must get to ask for their listing together, however many they are.
            let Some(ended) = tokio::task::unconstrained(running.next()).await else { return Ok(schedule.report) };
            schedule.end(ended, self);
        }
    }

    /// Gives the members that are now in force what they could not be given before.
    async fn follow_commit(
        &self,
        plan: &Plan,
        mut outcomes: Vec<MemberOutcome>,
        owed: BTreeMap<usize, Desired>,
    ) -> Vec<MemberOutcome> {
        let committed = outcomes.iter_mut().filter(|(_, outcome)| outcome.is_ok());
        let work = committed.filter_map(|(index, outcome)| {
            let (change, desired) = (&plan.changes[*index], owed.get(index)?);
            Some(async move { *outcome = Box::pin(self.converge_committed(change, desired)).await })
        });
        futures_util::future::join_all(work).await;
        outcomes
    }

    async fn carry_out(
        &self,
        change: &Change,
        desired: Option<Desired>,
        rollout: Option<&Rollout>,
        staging: Option<Staging>,
    ) -> Result<Option<Converged>, Stop> {
        match (desired, rollout, &change.outgoing) {
            _ if self.interrupt.is_cancelled() => Err(Stop::Interrupted),
            (Some(desired), Some(rollout), _) => {
                Box::pin(self.converge(change, &desired, rollout, staging)).await.map(Some)
            }
            (None, None, Some(outgoing)) => Box::pin(self.remove(change, outgoing, staging)).await.map(|()| None),
            _ => Err(Stop::failed("its block no longer yields this instance")),
        }
    }
}

fn ending_of(outcome: &Result<Option<Converged>, Stop>) -> Ending {
    match outcome {
        Ok(Some(Converged { up: true, .. })) => Ending::Up,
        Ok(_) => Ending::Down,
        Err(_) => Ending::Failed,
    }
}

impl<'a, 'v> Schedule<'a, 'v> {
    fn new(plan: &'a Plan, order: &'a Order, values: &'a mut Values<'v>) -> Self {
        let pending: Vec<usize> = order.jobs().enumerate().map(|(job, _)| order.before(job).count()).collect();
        let ready = (0..pending.len()).filter(|job| pending[*job] == 0).collect();
        let awaiting = plan.changes.iter().filter(|change| change.selected && change.diff.awaits_restart);
        let report = Report { awaiting_restart: awaiting.map(|it| it.address.clone()).collect(), ..Report::default() };
        Self {
            plan,
            order,
            values,
            blocked: vec![None; pending.len()],
            pending,
            ready,
            startable: VecDeque::new(),
            startable_guests: VecDeque::new(),
            guests_under_way: 0,
            openable: Vec::new(),
            unwritten: Vec::new(),
            closable: VecDeque::new(),
            staged: HashMap::new(),
            history_entries: HashMap::new(),
            groups: HashMap::new(),
            desired: HashMap::new(),
            results: HashMap::new(),
            failed_check: None,
            report,
        }
    }

    fn next_startable(&mut self, most_guests: usize) -> Option<usize> {
        self.startable.pop_front().or_else(|| {
            let index = self.startable_guests.pop_front_if(|_| self.guests_under_way < most_guests)?;
            self.guests_under_way += 1;
            Some(index)
        })
    }

    fn complete(&mut self, job: usize) {
        let mut later: Vec<usize> = self.order.after(job).collect();
        // In the plan's order, but members that are down first: the rest of their group may be waiting for them.
        later.sort_by_key(|next| (self.plan.changes.get(*next).is_some_and(|change| !change.down), *next));
        for next in later {
            self.blocked[next] = self.blocked[next].take().or(self.blocked[job].clone());
            self.pending[next] -= 1;
            if self.pending[next] == 0 {
                self.ready.push_back(next);
            }
        }
    }

    fn report_done(&mut self, index: usize, key: Option<&Key>, began: Instant, applier: &Applier<'_>) {
        let Change { address, action, .. } = &self.plan.changes[index];
        if let Some(history_entry) = self.history_entries.remove(&index) {
            self.unwritten.push(applier.concluded(history_entry, Ok(key)));
        }
        applier.watcher.notice(Event::Done { address, action: *action, key, took: began.elapsed() });
        self.report.done.push((address.clone(), *action));
    }

    /// Reports a change as stopped, and makes it the reason why what waits for `job` cannot run.
    fn report_stop(&mut self, index: usize, job: usize, why: Stop, applier: &Applier<'_>) {
        let address = &self.plan.changes[index].address;
        if let Some(history_entry) = self.history_entries.remove(&index) {
            self.unwritten.push(applier.concluded(history_entry, Err(&why)));
        }
        applier.watcher.notice(Event::Stopped { address, why: &why });
        self.blocked[job].get_or_insert_with(|| address.to_string().into());
        self.report.stopped.push((address.clone(), why));
    }

    fn stop(&mut self, index: usize, why: Stop, applier: &Applier<'_>) {
        self.report_stop(index, index, why, applier);
        self.complete(index);
    }

    fn end(&mut self, ended: Ended, applier: &Applier<'_>) {
        match ended {
            Ended::Change { index, began, entry, outcome } => {
                self.guests_under_way -= usize::from(is_guest(&self.plan.changes[index]));
                self.history_entries.extend(entry.map(|entry| (index, *entry)));
                match outcome {
                    Ok(converged) => self.finish(index, began, converged, applier),
                    Err(why) => self.stop(index, why, applier),
                }
            }
            Ended::Ephemeral(job, Some(opened)) => {
                self.values.publish_opened(opened);
                self.block_on_faults(job);
                self.complete(job);
            }
            Ended::Ephemeral(job, None) => {
                self.blocked[job] = Some("an interrupted ephemeral".into());
                self.complete(job);
            }
            Ended::HistoryEntry => {}
            Ended::Commit(job, outcomes) => {
                for (index, outcome) in outcomes {
                    match (self.staged.remove(&index), outcome) {
                        (Some(began), Ok(())) => self.report_done(index, None, began, applier),
                        (Some(_), Err(why)) => self.report_stop(index, job, why, applier),
                        (None, _) => {}
                    }
                }
                self.complete(job);
            }
        }
    }

    fn finish(&mut self, index: usize, began: Instant, converged: Option<Converged>, applier: &Applier<'_>) {
        let change = &self.plan.changes[index];
        if converged.as_ref().is_some_and(|converged| converged.awaits_restart) {
            self.report.awaiting_restart.insert(change.address.clone());
        } else {
            self.report.awaiting_restart.remove(&change.address);
        }
        let (key, value) = converged.map_or((change.key.clone(), None), |it| (Some(it.key), Some(it.value)));
        match change.staging() {
            Some(_) => _ = self.staged.insert(index, began),
            None => self.report_done(index, key.as_ref(), began, applier),
        }
        let referenced = change.block.is_some_and(|node| self.values.stack.is_referenced(node));
        self.results.extend(value.filter(|_| referenced).map(|value| (&change.address, value)));
        self.complete(index);
    }

    /// Reports the faults that evaluating has just found, and keeps what waits for `job` from running.
    fn block_on_faults(&mut self, job: usize) {
        if !self.values.diagnostics.is_empty() {
            self.blocked[job] = Some("an error in the manifest".into());
            self.report.diagnostics.append(&mut self.values.diagnostics);
        }
    }

    fn begin(&mut self, job: usize, applier: &Applier<'_>) {
        let (plan, stack) = (self.plan, self.values.stack);
        match (self.order.job(job), self.blocked[job].clone()) {
            (Job::Change(index), _) if !plan.changes[index].selected || !plan.changes[index].action.is_work() => {}
            (Job::Change(index), Some(_)) if applier.interrupt.is_cancelled() => {
                return self.stop(index, Stop::Interrupted, applier);
            }
            (Job::Change(index), Some(cause)) => {
                return self.stop(index, Stop::Skipped(format!("it comes after {cause}")), applier);
            }
            (Job::Change(index), None) => {
                return match self.unresolved(index) {
                    Some(why) => self.stop(index, why, applier),
                    None if is_guest(&plan.changes[index]) => self.startable_guests.push_back(index),
                    None => self.startable.push_back(index),
                };
            }
            (Job::Begin(node), None) => {
                match stack.item(node) {
                    Item::Resource(..) => self.evaluate(node),
                    Item::Check(_) => self.judge(node),
                    Item::Ephemeral(_, source)
                        if source.in_guest().is_some() && !plan.awaits_ephemeral(stack, node) => {}
                    Item::Ephemeral(..) if self.values.is_wanted(node) => {
                        self.openable.extend(self.values.opening(node).map(|opening| (job, opening)));
                        return self.block_on_faults(job);
                    }
                    _ => self.values.compute(node),
                }
                self.block_on_faults(job);
            }
            (Job::Commit(commit), _) => return self.closable.push_back((job, commit)),
            (Job::End(node), _) => self.publish(node),
            _ => {}
        }
        self.complete(job);
    }

    fn evaluate(&mut self, node: GraphNodeId) {
        let groups = self.values.expand(node);
        self.desired.extend(
            groups.iter().flat_map(|group| &group.members).map(|member| (member.address.clone(), member.clone())),
        );
        self.groups.insert(node, groups);
    }

    fn judge(&mut self, node: GraphNodeId) {
        for check in self.plan.judge_unknown_checks(node, self.values) {
            if check.stops_the_run() {
                self.report.diagnostics.extend(check.diagnostics());
                self.failed_check.get_or_insert_with(|| check.address.clone());
            }
            self.report.checks.push(check);
        }
    }

    /// Hands a change's instance the plan's choices, and says why it cannot start if its values are not as planned.
    fn unresolved(&mut self, index: usize) -> Option<Stop> {
        let change = &self.plan.changes[index];
        let (planned, desired) = change.desired.as_ref().zip(self.desired.get_mut(&change.address))?;
        if planned.choices.only_moves {
            desired.clone_from(planned);
        }
        desired.choices.clone_from(&planned.choices);
        if let Some(awaits) = desired.attributes.values().find_map(Value::awaits) {
            return Some(Stop::Deferred(format!("it awaits {awaits}")));
        }
        let altered = planned
            .attributes
            .iter()
            .find(|(path, value)| value.awaits().is_none() && desired.attributes.get(*path) != Some(value));
        altered.map(|(path, _)| Stop::Refused(format!("{path} has another value than in the plan")))
    }

    /// Gives references the values that a block's instances ended up with. The others keep their planned ones.
    fn publish(&mut self, node: GraphNodeId) {
        for group in self.groups.remove(&node).into_iter().flatten() {
            let results: Vec<Option<Value>> =
                group.members.iter().map(|member| self.results.remove(&member.address)).collect();
            if results.iter().any(Option::is_some) && self.values.stack.is_referenced(node) {
                self.values.amend(&group, results);
            }
        }
    }
}

/// Whether a staged change has attributes that are written only after its commit.
fn has_work_after_commit(change: &Change, desired: &Desired) -> bool {
    let mut paths = desired.attributes.keys().chain(change.diff.attributes.iter().map(|attribute| &attribute.path));
    change.staging().is_some() && paths.any(|path| change.kind.schema().is_live(path))
}
