//! Running a plan's jobs, each as soon as those before it are done.

use std::collections::{BTreeSet, HashMap, VecDeque};
use std::sync::Arc;
use std::time::Instant;

use futures_util::stream::FuturesUnordered;
use futures_util::{FutureExt, StreamExt};

use super::commit::{Commits, MemberOutcome};
use super::converge::Converged;
use super::rollout::{Ending, Rollout};
use super::{Applier, Event, Report, Stop};
use crate::ephemeral::Leases;
use crate::eval::{GraphNodeId, InstanceGroup, Item, Values};
use crate::model::{Address, InstanceKey, Key, Staging, Value};
use crate::plan::{Action, Change, Job, Order, Plan, Records};
use crate::resource::Desired;

/// How many objects are worked on for each step that may run, since some are only waiting.
const OBJECTS_PER_STEP: usize = 4;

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
    /// Commits that can start, each as its job and its number.
    closable: VecDeque<(usize, usize)>,
    /// When each change began that is staged and awaits its commit.
    staged: HashMap<usize, Instant>,
    /// The blocks under way, as evaluated with what is now known.
    groups: HashMap<GraphNodeId, Vec<InstanceGroup>>,
    desired: HashMap<Address, Desired>,
    results: HashMap<&'a Address, Value>,
    /// The history's entries for the changes under way.
    history_entries: HashMap<usize, crate::state::HistoryEntry>,
    report: Report,
}

enum Ended {
    Change(usize, Instant, Result<Option<Converged>, Stop>),
    Commit(usize, Vec<MemberOutcome>),
}

fn group_of(change: &Change) -> Address {
    change.address.with_key(InstanceKey::None)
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
        self.store.put(unchanged.filter_map(|change| change.record.as_ref())).await?;
        let declared = plan
            .changes
            .iter()
            .flat_map(|change| change.key.iter().chain(change.links.avoids.iter().map(|(key, _)| key)));
        self.shared_limits.reserve(declared.chain(records.iter().map(|record| &record.key))).await;
        let mut down: HashMap<Address, BTreeSet<Address>> = HashMap::new();
        for change in plan.changes.iter().filter(|change| !change.is_removal()) {
            down.entry(group_of(change)).or_default().extend(change.down.then(|| change.address.clone()));
        }
        let rollouts: HashMap<Address, Rollout> =
            down.into_iter().map(|(group, down)| (group, Rollout::new(down))).collect();
        let (order, members) = plan.order_with_commits();
        let commits = &Commits::new(self, plan, records);
        let mut schedule = Schedule::new(plan, &order, values);
        let mut running = FuturesUnordered::new();
        loop {
            while let Some(job) = schedule.ready.pop_front() {
                schedule.begin(job, self, leases).await;
            }
            while let Some((job, commit)) = schedule.closable.pop_front() {
                let outcomes = commits.close(&members[commit], schedule.blocked[job].as_deref().map(str::to_owned));
                running.push(outcomes.map(move |outcomes| Ended::Commit(job, outcomes)).boxed_local());
            }
            while running.len() < self.parallelism * OBJECTS_PER_STEP
                && let Some(index) = schedule.startable.pop_front()
            {
                let change = &plan.changes[index];
                if !self.interrupt.is_cancelled() {
                    match self.open_history_entry(change).await {
                        Ok(history_entry) => _ = schedule.history_entries.insert(index, history_entry),
                        Err(error) => {
                            running.push(
                                async move { Ended::Change(index, Instant::now(), Err(error.into())) }.boxed_local(),
                            );
                            continue;
                        }
                    }
                }
                let desired = change.desired.as_ref().and_then(|_| schedule.desired.remove(&change.address));
                let rollout = rollouts
                    .get(&group_of(change))
                    .filter(|_| !change.is_removal())
                    .inspect(|rollout| rollout.begin(&change.address));
                let work = async move |staging| self.carry_out(change, desired, rollout, staging).await;
                running.push(
                    async move { Ended::Change(index, Instant::now(), commits.stage(index, work).await) }.boxed_local(),
                );
            }
            let Some(ended) = running.next().await else { return Ok(schedule.report) };
            schedule.end(ended, self).await;
        }
    }

    async fn carry_out(
        &self,
        change: &Change,
        desired: Option<Desired>,
        rollout: Option<&Rollout>,
        staging: Option<Staging>,
    ) -> Result<Option<Converged>, Stop> {
        let outcome = match (desired, rollout, &change.outgoing) {
            _ if self.interrupt.is_cancelled() => Err(Stop::Interrupted),
            (Some(desired), Some(rollout), _) => {
                Box::pin(self.converge(change, &desired, rollout, staging)).await.map(Some)
            }
            (None, None, Some(outgoing)) => Box::pin(self.remove(change, outgoing, staging)).await.map(|()| None),
            _ => Err(Stop::failed("its block no longer yields this instance")),
        };
        if let Some(rollout) = rollout {
            let ending = match &outcome {
                Ok(Some(Converged { up: true, .. })) => Ending::Up,
                Ok(_) => Ending::Down,
                Err(_) => Ending::Failed,
            };
            rollout.end(&change.address, ending);
        }
        outcome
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
            closable: VecDeque::new(),
            staged: HashMap::new(),
            history_entries: HashMap::new(),
            groups: HashMap::new(),
            desired: HashMap::new(),
            results: HashMap::new(),
            report,
        }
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

    async fn report_done(&mut self, index: usize, key: Option<&Key>, began: Instant, applier: &Applier<'_>) {
        let Change { address, action, .. } = &self.plan.changes[index];
        if let Some(history_entry) = self.history_entries.remove(&index) {
            applier.close_history_entry(history_entry, Ok(key)).await;
        }
        applier.watcher.notice(Event::Done { address, action: *action, key, took: began.elapsed() });
        self.report.done.push((address.clone(), *action));
    }

    /// Reports a change as stopped, and makes it the reason why what waits for `job` cannot run.
    async fn report_stop(&mut self, index: usize, job: usize, why: Stop, applier: &Applier<'_>) {
        let address = &self.plan.changes[index].address;
        if let Some(history_entry) = self.history_entries.remove(&index) {
            applier.close_history_entry(history_entry, Err(&why)).await;
        }
        applier.watcher.notice(Event::Stopped { address, why: &why });
        self.blocked[job].get_or_insert_with(|| address.to_string().into());
        self.report.stopped.push((address.clone(), why));
    }

    async fn stop(&mut self, index: usize, why: Stop, applier: &Applier<'_>) {
        self.report_stop(index, index, why, applier).await;
        self.complete(index);
    }

    async fn end(&mut self, ended: Ended, applier: &Applier<'_>) {
        match ended {
            Ended::Change(index, _, Err(why)) => self.stop(index, why, applier).await,
            Ended::Change(index, began, Ok(converged)) => {
                let change = &self.plan.changes[index];
                if converged.as_ref().is_some_and(|converged| converged.awaits_restart) {
                    self.report.awaiting_restart.insert(change.address.clone());
                } else {
                    self.report.awaiting_restart.remove(&change.address);
                }
                let (key, value) = converged.map_or((change.key.clone(), None), |it| (Some(it.key), Some(it.value)));
                match change.staging() {
                    Some(_) => _ = self.staged.insert(index, began),
                    None => self.report_done(index, key.as_ref(), began, applier).await,
                }
                let referenced = change.block.is_some_and(|node| self.values.stack.is_referenced(node));
                self.results.extend(value.filter(|_| referenced).map(|value| (&change.address, value)));
                self.complete(index);
            }
            Ended::Commit(job, outcomes) => {
                for (index, outcome) in outcomes {
                    match (self.staged.remove(&index), outcome) {
                        (Some(began), Ok(())) => self.report_done(index, None, began, applier).await,
                        (Some(_), Err(why)) => self.report_stop(index, job, why, applier).await,
                        (None, _) => {}
                    }
                }
                self.complete(job);
            }
        }
    }

    async fn begin(&mut self, job: usize, applier: &Applier<'_>, leases: &Leases) {
        let (plan, stack) = (self.plan, self.values.stack);
        match (self.order.job(job), self.blocked[job].clone()) {
            (Job::Change(index), _) if !plan.changes[index].selected || !plan.changes[index].action.is_work() => {}
            (Job::Change(index), Some(_)) if applier.interrupt.is_cancelled() => {
                return self.stop(index, Stop::Interrupted, applier).await;
            }
            (Job::Change(index), Some(cause)) => {
                return self.stop(index, Stop::Skipped(format!("it comes after {cause}")), applier).await;
            }
            (Job::Change(index), None) => {
                return match self.unresolved(index) {
                    Some(why) => self.stop(index, why, applier).await,
                    None => self.startable.push_back(index),
                };
            }
            (Job::Begin(node), None) => {
                match stack.item(node) {
                    Item::Resource(..) => self.evaluate(node),
                    Item::Ephemeral(..) if self.values.is_wanted(node) => self.values.open(node, leases).await,
                    _ => self.values.compute(node),
                }
                let faults = std::mem::take(&mut self.values.diagnostics);
                self.blocked[job] = faults.first().map(|_| "an error in the manifest".into());
                self.report.diagnostics.extend(faults);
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

    /// Hands a change's instance the plan's choices, and says why it cannot start if its values are not as planned.
    fn unresolved(&mut self, index: usize) -> Option<Stop> {
        let change = &self.plan.changes[index];
        let (planned, desired) = change.desired.as_ref().zip(self.desired.get_mut(&change.address))?;
        desired.choices.clone_from(&planned.choices);
        if let Some(awaits) = desired.attributes.values().find_map(Value::awaits) {
            return Some(Stop::Deferred(format!("it awaits {awaits}")));
        }
        let altered = planned
            .attributes
            .iter()
            .find(|(path, value)| !value.is_unknown() && desired.attributes.get(*path) != Some(value));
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
