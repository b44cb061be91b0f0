//! Work that waits for locks or takes time: tasks, and the writes that a request waits for.
//!
//! A handler describes a job, and this module runs every job through the same stages. That is why locks, task time,
//! faults and clean-up behave alike for all of them.

use std::sync::Arc;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;

use super::error::{Error, Result, failure};
use super::faults::{ActiveFaults, DelayPoint, Effect, HoldPoint};
use super::locks::Lock;
use super::simulation::{Simulation, pause};
use super::state::Cluster;
use super::state::tasks::Claims;
use super::state::volumes::Location;

/// A part of a job that has the cluster to itself.
type Step<T> = Box<dyn FnOnce(&mut Cluster) -> Result<T> + Send>;

/// The step that makes a job take effect.
pub type FinalStep = Step<JobOutcome>;

/// Cleans up after a task that failed, and words its error.
type FailureHandler = Box<dyn FnOnce(&mut Cluster, Error, Progress) -> Error + Send>;

/// How far a task had come when it failed.
#[derive(Clone, Copy, PartialEq)]
pub enum Progress {
    NothingClaimed,
    Claimed,
}

/// What a job that succeeded has to report.
#[derive(Default)]
pub struct JobOutcome {
    pub log: Vec<String>,
    pub warnings: Vec<String>,
    /// A task that follows on its own, as a start follows a create.
    pub next: Option<Task>,
}

/// Work that a handler leaves for later: the locks that it needs, and the steps to run under them.
pub struct Job {
    /// Held throughout.
    lock: Option<Lock>,
    /// Taken and released in turn, one for each volume that is allocated or freed.
    storages: Vec<Lock>,
    begin: Option<Step<()>>,
    claims: Claims,
    /// What its errors start with, once it has begun.
    prefix: String,
    /// What its task logs first.
    first_log_line: Option<String>,
    on_failure: Option<FailureHandler>,
    finish: BoxFuture<'static, Result<FinalStep>>,
}

/// A job with the names under which it is listed.
pub struct Task {
    pub node: String,
    pub kind: String,
    pub id: String,
    pub job: Job,
}

impl Job {
    pub fn new(finish: impl FnOnce(&mut Cluster) -> Result<JobOutcome> + Send + 'static) -> Self {
        Self::after(async { Ok(Box::new(finish) as FinalStep) })
    }

    /// A job that has input or output to do before it can finish.
    pub fn after(work: impl Future<Output = Result<FinalStep>> + Send + 'static) -> Self {
        Self {
            lock: None,
            storages: Vec::new(),
            begin: None,
            claims: Claims::default(),
            prefix: String::new(),
            first_log_line: None,
            on_failure: None,
            finish: work.boxed(),
        }
    }

    /// Makes the job hold a lock from start to end.
    pub fn locking(self, lock: Lock) -> Self {
        Self { lock: Some(lock), ..self }
    }

    /// Makes the job lock each of these storages in turn.
    pub fn using(self, locations: impl IntoIterator<Item = Location>) -> Self {
        Self { storages: locations.into_iter().map(Lock::storage).collect(), ..self }
    }

    /// A step to run as soon as the lock is held. If there is one, it is what makes the claims.
    pub fn beginning(self, begin: impl FnOnce(&mut Cluster) -> Result<()> + Send + 'static) -> Self {
        Self { begin: Some(Box::new(begin)), ..self }
    }

    /// Declares what the job must give back if it fails.
    pub fn claiming(self, claims: Claims) -> Self {
        Self { claims, ..self }
    }

    /// Sets what the job's errors start with, once it has made its claims.
    pub fn failing_as(self, prefix: impl Into<String>) -> Self {
        Self { prefix: prefix.into(), ..self }
    }

    /// Sets what its task does about a failure, before the claims are given back.
    pub fn on_failure(self, handler: impl FnOnce(&mut Cluster, Error, Progress) -> Error + Send + 'static) -> Self {
        Self { on_failure: Some(Box::new(handler)), ..self }
    }

    /// Sets the first line of the task's log.
    pub fn logging(self, line: String) -> Self {
        Self { first_log_line: Some(line), ..self }
    }

    /// Makes the job a task, listed on this node under this type and ID.
    pub fn task(self, node: &str, kind: impl Into<String>, id: impl ToString) -> Task {
        Task { node: node.to_owned(), kind: kind.into(), id: id.to_string(), job: self }
    }
}

/// A task that is on record but has not run yet.
pub struct RegisteredTask {
    pub upid: String,
    number: u64,
    user: String,
    job: Job,
}

/// Puts a task on record. It happens along with the handler's own writes, so no claim is ever without its task.
pub fn register(cluster: &mut Cluster, task: Task, user: &str) -> RegisteredTask {
    let mut record = cluster.tasks.draft(&task.node, &task.kind, &task.id, user);
    record.log.extend(task.job.first_log_line.clone());
    if task.job.begin.is_none() {
        record.claims = task.job.claims;
    }
    let registered =
        RegisteredTask { upid: record.upid(), number: record.number, user: user.to_owned(), job: task.job };
    cluster.tasks.add(record);
    registered
}

/// Runs a task. One that has nothing to wait for is over when this returns.
pub fn launch(simulation: &Arc<Simulation>, registered: RegisteredTask, faults: ActiveFaults) {
    let mut running = tokio::task::unconstrained(supervise(simulation.clone(), registered, faults)).boxed();
    if (&mut running).now_or_never().is_none() {
        simulation.spawn(running);
    }
}

/// Runs a job that has no task, on behalf of a request that waits for it.
pub async fn complete(simulation: &Simulation, job: Job, faults: &ActiveFaults) -> Result<()> {
    let (_held, finish) = prepare(simulation, job, None, faults).await?;
    simulation.with(finish).map(drop)
}

async fn supervise(simulation: Arc<Simulation>, registered: RegisteredTask, faults: ActiveFaults) -> Result<()> {
    let RegisteredTask { number, user, mut job, .. } = registered;
    let on_failure = job.on_failure.take();
    let prefix = job.prefix.clone();
    let interrupt = simulation.with(|cluster| Ok(cluster.tasks.get(number).map(|task| task.interrupt.clone())))?;
    let prepared =
        interrupt.unwrap_or_default().run_until_cancelled_owned(prepare(&simulation, job, Some(number), &faults));
    let (held, finish) = match prepared.await.unwrap_or_else(|| Err(failure!("received interrupt"))) {
        Ok((held, finish)) => (held, Ok(finish)),
        Err(error) => (None, Err(error)),
    };
    let next = simulation.with(|cluster| {
        if faults.has(|effect| matches!(effect, Effect::KillTask)) {
            cluster.tasks.end(number, "unexpected status".into());
            return Ok(None);
        }
        let outcome = finish.and_then(|finish| {
            cluster.tasks.get(number).map_or(Ok(()), |task| cluster.reach(&task.node).map(drop))?;
            finish(cluster)
        });
        let outcome = outcome.map_err(|error| match on_failure {
            Some(handler) => handler(cluster, error, progress(cluster, number)),
            None => error,
        });
        Ok(conclude(cluster, number, outcome, &prefix, &faults).map(|next| register(cluster, next, &user)))
    })?;
    drop(held);
    if let Some(next) = next {
        launch(&simulation, next, ActiveFaults::default());
    }
    Ok(())
}

fn progress(cluster: &Cluster, number: u64) -> Progress {
    match cluster.tasks.get(number).and_then(|task| task.claims.stub.or(task.claims.locked)) {
        Some(_) => Progress::Claimed,
        None => Progress::NothingClaimed,
    }
}

/// Records how a task ended, and returns the task that follows it.
fn conclude(
    cluster: &mut Cluster,
    number: u64,
    outcome: Result<JobOutcome>,
    prefix: &str,
    faults: &ActiveFaults,
) -> Option<Task> {
    let begun = progress(cluster, number) == Progress::Claimed;
    let task = cluster.tasks.get_mut(number)?;
    match outcome {
        Ok(JobOutcome { log, mut warnings, next }) => {
            task.log.extend(log);
            if faults.has(|effect| matches!(effect, Effect::WarnTask)) {
                warnings.push("simulated warning".into());
            }
            task.log.extend(warnings.iter().map(|warning| format!("WARN: {warning}")));
            let status = if warnings.is_empty() { "OK".into() } else { format!("WARNINGS: {}", warnings.len()) };
            cluster.tasks.end(number, status);
            next
        }
        Err(error) => {
            task.log.extend_from_slice(&error.log);
            cluster.fail_task(number, format!("{}{error}", if begun { prefix } else { "" }));
            None
        }
    }
}

/// Takes a job through every stage but the last, and returns that one with the lock to hold meanwhile.
async fn prepare(
    simulation: &Simulation,
    job: Job,
    task: Option<u64>,
    faults: &ActiveFaults,
) -> Result<(Option<tokio::sync::OwnedSemaphorePermit>, FinalStep)> {
    let (wait, storage_time, task_time) = simulation.with(|cluster| {
        let conditions = &cluster.conditions;
        Ok((conditions.lock_wait, conditions.storage_lock_time, conditions.task_time))
    })?;
    let held = match &job.lock {
        Some(lock) => Some(simulation.locks.acquire(lock, wait).await?),
        None => None,
    };
    if let Some(begin) = job.begin {
        simulation.with(|cluster| {
            begin(cluster)?;
            if let Some(task) = task.and_then(|number| cluster.tasks.get_mut(number)) {
                task.claims = job.claims;
            }
            Ok(())
        })?;
    }
    for storage in &job.storages {
        let _held = simulation.locks.acquire(storage, wait).await?;
        pause(storage_time.saturating_add(faults.delay(DelayPoint::Storage))).await;
    }
    faults.hold(HoldPoint::Task).await;
    if task.is_some() {
        pause(task_time).await;
    }
    for effect in faults.effects() {
        match (effect, job.storages.first().or(job.lock.as_ref())) {
            (Effect::FailTask { message }, _) => {
                return Err(Error::new(message.as_deref().unwrap_or("simulated failure")));
            }
            (Effect::LockTimeout, Some(lock)) => return Err(lock.timeout()),
            _ => {}
        }
    }
    Ok((held, job.finish.await?))
}
