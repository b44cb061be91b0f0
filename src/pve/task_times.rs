//! How long this client's tasks take, and so when the running ones may end.
//!
//! Proxmox fails to start a task ("got no worker upid") if another task of the same daemon ends at that very moment:
//! the signal interrupts its wait for the new one.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use tokio::sync::Notify;

use super::Upid;

/// Tasks of very different lengths never leave a quiet moment, and must still overlap.
const LONGEST_WAIT: Duration = Duration::from_secs(5);
const LOOK_AGAIN: Duration = Duration::from_millis(25);

struct Running {
    task: Upid,
    since: Instant,
    /// How long the node took to start it, which is the measure of that node's speed.
    round_trip: Duration,
}

#[derive(Default)]
struct Times {
    /// For each type of task, how long the latest one was seen to run.
    durations: HashMap<String, Duration>,
    running: Vec<Running>,
}

#[derive(Default)]
pub(super) struct TaskTimes {
    times: Mutex<Times>,
    ends: Notify,
}

/// The ages at which a task may end under a request that is sent then. `latest` is how long the last of its type ran,
/// and `oldest` the age of the oldest that still runs. One that is overdue is no likelier to end now than later.
fn ending_ages(latest: Option<Duration>, oldest: Duration, round_trip: Duration) -> Range<Duration> {
    let earliest = (latest.unwrap_or(oldest) / 2).saturating_sub(round_trip * 2);
    let quick = (round_trip * 20).min(Duration::from_secs(3));
    earliest..quick.max(latest.unwrap_or_default() * 2)
}

impl Times {
    fn any_may_end_on(&self, node: &str) -> bool {
        self.running.iter().filter(|running| running.task.node == node).any(|running| {
            let kind = &running.task.kind;
            let alike = self.running.iter().filter(|other| other.task.kind == *kind);
            let oldest = alike.map(|other| other.since.elapsed()).max().unwrap_or_default();
            ending_ages(self.durations.get(kind).copied(), oldest, running.round_trip)
                .contains(&running.since.elapsed())
        })
    }
}

impl TaskTimes {
    fn times(&self) -> MutexGuard<'_, Times> {
        self.times.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn expected(&self, task: &Upid) -> Duration {
        self.times().durations.get(&task.kind).copied().unwrap_or_default()
    }

    pub fn started(&self, task: Upid, round_trip: Duration) {
        self.times().running.push(Running { task, since: Instant::now(), round_trip });
    }

    /// There is no `duration` if the task's end could not be seen.
    pub fn ended(&self, task: &Upid, duration: Option<Duration>) {
        let mut times = self.times();
        times.running.retain(|running| running.task != *task);
        times.durations.extend(duration.map(|duration| (task.kind.clone(), duration)));
        self.ends.notify_waiters();
    }

    /// Waits until none of the tasks on `node` is about to end, and says whether it had to.
    pub async fn quiet_moment(&self, node: &str) -> bool {
        let (began, mut waited) = (Instant::now(), false);
        loop {
            let an_end = self.ends.notified();
            if began.elapsed() >= LONGEST_WAIT || !self.times().any_may_end_on(node) {
                return waited;
            }
            waited = true;
            tokio::select! {
                () = an_end => {}
                () = tokio::time::sleep(LOOK_AGAIN) => {}
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn ages(latest: Option<u64>, oldest: u64, round_trip: u64) -> Range<u128> {
        let ms = Duration::from_millis;
        let ages = ending_ages(latest.map(ms), ms(oldest), ms(round_trip));
        ages.start.as_millis()..ages.end.as_millis()
    }

    #[test]
    fn a_quick_task_is_waited_for_and_long_ones_start_together() {
        assert_eq!(ages(None, 0, 100), 0..2000);
        assert_eq!(ages(Some(300), 0, 100), 0..2000);
        assert_eq!(ages(Some(300), 60_000, 100), 0..2000);
        assert_eq!(ages(Some(30_000), 0, 100), 14_800..60_000);
        // The first of its type has run for long already.
        assert!(ages(None, 10_000, 100).is_empty());
        assert_eq!(ages(None, 0, 30_000), 0..3000);
    }

    #[test]
    fn only_a_task_that_runs_on_that_node_counts() {
        let task = Upid::parse("UPID:pve1:1:1:1:qmcreate:100:root@pam:").unwrap();
        let tasks = TaskTimes::default();
        tasks.ended(&task, Some(Duration::from_secs(3600)));
        tasks.started(task.clone(), Duration::from_secs(3600));
        assert!(tasks.times().any_may_end_on("pve1"));
        assert!(!tasks.times().any_may_end_on("pve2"));
        tasks.ended(&task, None);
        assert!(!tasks.times().any_may_end_on("pve1"));
        assert_eq!(tasks.expected(&task), Duration::from_secs(3600));
    }
}
