//! Proxmox's background tasks.

use std::fmt;
use std::time::{Duration, Instant};

use super::{Client, Error, Json, JsonExt, Request, Result, route};

/// How long a task's status may be unreadable before pxctl leaves the task to the next run.
const SILENCE_LIMIT: Duration = Duration::from_secs(30);

/// A task's ID: `UPID:node:pid:pstart:starttime:type:id:user:`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Upid {
    text: String,
    pub node: String,
    pub kind: String,
    /// What it works on, often a VMID. For a clone this is the source.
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

impl Client {
    /// Waits for as long as the task runs. A task that ends in warnings has succeeded; they are returned.
    pub async fn finish(&self, task: &Upid) -> Result<Vec<String>> {
        let (began, mut heard) = (Instant::now(), Instant::now());
        let status = loop {
            match self.get(route!("/nodes/{}/tasks/{}/status", task.node, task)).await {
                Ok(reply) if reply.text("status") == Some("stopped") => {
                    break reply.text("exitstatus").unwrap_or("unexpected status").to_owned();
                }
                Ok(_) => heard = Instant::now(),
                Err(error) if matches!(error, Error::Api { .. }) && !error.is_node_down() => return Err(error),
                Err(error @ (Error::Unauthorized { .. } | Error::Untrusted { .. })) => return Err(error),
                Err(error) if heard.elapsed() > SILENCE_LIMIT => {
                    return Err(Error::Unanswered { request: format!("task {task}"), cause: error.to_string() });
                }
                Err(_) => {}
            }
            // Polling at a tenth of the time so far finds the end at most a tenth late.
            let pause = (began.elapsed() / 10).clamp(Duration::from_millis(25), Duration::from_secs(2));
            tokio::time::sleep(pause).await;
        };
        match status.as_str() {
            "OK" => Ok(Vec::new()),
            _ if status.starts_with("WARNINGS:") => {
                let warnings = self.logged(task, "WARN:").await;
                Ok(if warnings.is_empty() { vec![format!("task {task} ended with {status}")] } else { warnings })
            }
            _ => {
                // A migration's status says only that it failed.
                let causes =
                    if status.starts_with("migration ") { self.logged(task, "ERROR:").await } else { Vec::new() };
                let status = causes.into_iter().next().unwrap_or_else(|| self.secrets().scrub(&status));
                Err(Error::Task { upid: task.to_string(), status })
            }
        }
    }

    /// The lines of a task's log that have `tag`, from there on.
    async fn logged(&self, task: &Upid, tag: &str) -> Vec<String> {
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
