//! Proxmox's background tasks.

use std::fmt;
use std::time::{Duration, Instant};

use backon::Retryable;

use super::{ApiErrorKind, Client, Error, Json, JsonExt, Request, Result, route};

/// How long a task's status may be unreadable before pxctl leaves the task to the next run.
const SILENCE_LIMIT: Duration = Duration::from_secs(30);

/// A task's ID: `UPID:node:pid:pstart:starttime:type:id:user:`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Upid {
    text: String,
    pub node: String,
    pub kind: String,
    /// What the task works on, often a VMID. For a clone this is the source.
    pub id: String,
    pub user: String,
}

impl Upid {
    pub fn parse(text: &str) -> Option<Self> {
        let fields: Vec<&str> = text.split(':').collect();
        let ["UPID", node, _, _, _, kind, id, user, ""] = fields[..] else { return None };
        Some(Self { text: text.into(), node: node.into(), kind: kind.into(), id: id.into(), user: user.into() })
    }

    /// The task that a reply's `data` names, if it names one.
    pub fn of_reply(data: &Json) -> Option<Self> {
        Self::parse(data.as_str()?)
    }
}

impl fmt::Display for Upid {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}

/// How a task ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TaskOutcome {
    Succeeded,
    SucceededWithWarnings,
    Failed,
}

impl TaskOutcome {
    /// Reads the exit status of a task that has stopped.
    pub fn of(exit_status: &str) -> Self {
        match exit_status {
            "OK" => Self::Succeeded,
            _ if exit_status.starts_with("WARNINGS:") => Self::SucceededWithWarnings,
            _ => Self::Failed,
        }
    }
}

/// Why a poll gave no exit status.
enum NoExitStatus {
    Running,
    Unreadable(Error),
}

/// Each poll takes one of the node's three workers. So the pauses halve the way to the expected end, and are
/// otherwise a tenth of the time so far, which finds an end from there on at most a tenth late.
fn pause(elapsed: Duration, expected: Duration) -> Duration {
    (elapsed / 10).max(expected.saturating_sub(elapsed) / 2).clamp(Duration::from_millis(25), Duration::from_secs(2))
}

impl Client {
    /// Waits for as long as the task runs. A task that ends in warnings has succeeded; they are returned.
    pub async fn finish(&self, task: &Upid) -> Result<Vec<String>> {
        if task.kind == "acmenewcert" {
            return Box::pin(self.follow_order(task, self.outcome(task))).await;
        }
        self.outcome(task).await
    }

    async fn outcome(&self, task: &Upid) -> Result<Vec<String>> {
        let status = self.wait_for_exit(task).await?;
        match TaskOutcome::of(&status) {
            TaskOutcome::Succeeded => Ok(Vec::new()),
            TaskOutcome::SucceededWithWarnings => {
                let warnings = self.log_lines(task, "WARN:").await;
                Ok(if warnings.is_empty() { vec![format!("task {task} ended with {status}")] } else { warnings })
            }
            TaskOutcome::Failed => {
                // The status of a migration or a backup says only that it failed.
                let causes = match status.as_str() {
                    "job errors" => self.log_lines(task, "ERROR:").await,
                    _ if status.starts_with("migration ") => self.migration_errors(task).await,
                    _ => Vec::new(),
                };
                let kind = ApiErrorKind::of_task(causes.first().unwrap_or(&status));
                let status = causes.into_iter().next().unwrap_or_else(|| self.secrets().scrub(&status));
                Err(Error::Task { upid: task.to_string(), kind, status })
            }
        }
    }

    /// Waits, for some seconds at most, until none of this client's tasks on `node` is about to end, which could keep
    /// another from starting. Says whether it had to wait.
    pub async fn quiet_moment(&self, node: &str) -> bool {
        self.task_times.quiet_moment(node).await
    }

    /// Why a migration failed. A volume that cannot go is only a warning, and the error then says to check the log.
    async fn migration_errors(&self, task: &Upid) -> Vec<String> {
        let volumes = self.log_lines(task, "can't migrate local ").await;
        let volumes = volumes.into_iter().map(|rest| format!("cannot migrate local {rest}"));
        volumes.chain(self.log_lines(task, "ERROR:").await).collect()
    }

    /// Polls until the task has stopped, and returns its exit status.
    async fn wait_for_exit(&self, task: &Upid) -> Result<String> {
        let began = Instant::now();
        let expected = self.task_times.expected(task);
        let pauses = std::iter::repeat_with(move || pause(began.elapsed(), expected));
        let is_final = |error: &Error| error.is_refusal() || matches!(error, Error::Untrusted { .. });
        let mut last_seen_running = began;
        let polling = (|| self.exit_status(task)).retry(pauses).when(|reason| match reason {
            NoExitStatus::Running => {
                last_seen_running = Instant::now();
                true
            }
            NoExitStatus::Unreadable(error) => !is_final(error) && last_seen_running.elapsed() <= SILENCE_LIMIT,
        });
        let outcome = polling.await;
        self.task_times.ended(task, outcome.is_ok().then(|| last_seen_running - began));
        let cause = match outcome {
            Ok(status) => return Ok(status),
            Err(NoExitStatus::Unreadable(error)) if is_final(&error) => return Err(error),
            Err(NoExitStatus::Unreadable(error)) => error.to_string(),
            Err(NoExitStatus::Running) => "it is still running".to_owned(),
        };
        Err(Error::Unanswered { request: format!("task {task}"), cause })
    }

    async fn exit_status(&self, task: &Upid) -> std::result::Result<String, NoExitStatus> {
        let reply = self.get(route!("/nodes/{}/tasks/{}/status", task.node, task)).await;
        let reply = reply.map_err(NoExitStatus::Unreadable)?;
        if reply.text("status") != Some("stopped") {
            return Err(NoExitStatus::Running);
        }
        Ok(reply.text("exitstatus").unwrap_or("unexpected status").to_owned())
    }

    /// The lines of a task's log that have `tag`, from there on.
    async fn log_lines(&self, task: &Upid, tag: &str) -> Vec<String> {
        let request = Request::get(route!("/nodes/{}/tasks/{}/log", task.node, task)).with("limit", 1000);
        let log = self.send(&request).await.unwrap_or_default();
        let lines = log.rows().iter().filter_map(|row| row.text("t")?.split_once(tag));
        lines.map(|(_, line)| self.secrets().scrub(line.trim())).collect()
    }

    /// The tasks running on a node, as far as the caller may see them.
    pub async fn active_tasks(&self, node: &str) -> Result<Vec<Upid>> {
        let request = Request::get(route!("/nodes/{}/tasks", node)).with("source", "active").with("limit", 1000);
        let reply = self.send(&request).await?;
        let running = reply.rows().iter().filter(|row| row.get("endtime").is_none());
        Ok(running.filter_map(|row| Upid::parse(row.text("upid")?)).collect())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// How many polls find the end of a task, and when.
    fn polls(lasts_ms: u64, expected_ms: u64) -> (usize, u128) {
        let next = |at: &Duration| Some(*at + pause(*at, Duration::from_millis(expected_ms)));
        let times = std::iter::successors(Some(Duration::ZERO), next);
        let (earlier, at) = times.enumerate().find(|(_, at)| *at >= Duration::from_millis(lasts_ms)).unwrap();
        (earlier + 1, at.as_millis())
    }

    #[test]
    fn a_task_like_the_last_takes_few_polls_and_none_is_found_much_too_late() {
        assert!(matches!(polls(2000, 1900), (..=7, ..=2200)));
        assert!(matches!(polls(2000, 0), (_, ..=2200)));
        assert!(matches!(polls(100, 600_000), (2, 2000)));
    }
}
