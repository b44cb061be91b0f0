//! The record of running and finished tasks.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize, Serializer};
use tokio_util::sync::CancellationToken;

use super::table::{SavedTable, Table};
use crate::sandbox::generate::now;
use crate::sandbox::text::without_credentials;

/// How many tasks are remembered while running, and across a restart. Proxmox's archive rotates too.
const KEPT: usize = 50_000;
const KEPT_AT_START: usize = 1_000;

/// A task as the API lists it, running or finished.
#[derive(Serialize, Deserialize)]
pub struct TaskRecord {
    /// Counts up across the cluster, and stands in the UPID where Proxmox has a process ID.
    pub number: u64,
    pub node: String,
    pub kind: String,
    pub id: String,
    /// With the token's name, if a token started it.
    pub user: String,
    pub started: u64,
    /// When it ended, and its exit status.
    pub outcome: Option<(u64, String)>,
    #[serde(serialize_with = "without_url_credentials")]
    pub log: Vec<String>,
    pub claims: Claims,
    #[serde(skip)]
    pub interrupt: CancellationToken,
}

/// A download logs its URL, and the sandbox's folder is no place for the credentials in that.
fn without_url_credentials<S: Serializer>(log: &[String], serializer: S) -> Result<S::Ok, S::Error> {
    let mask = |word: &str| if word.contains("://") { without_credentials(word) } else { word.to_owned() };
    serializer.collect_seq(log.iter().map(|line| line.split(' ').map(mask).collect::<Vec<_>>().join(" ")))
}

/// What a task must give back if it fails.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Claims {
    /// The guest whose placeholder config it wrote.
    pub stub: Option<u32>,
    /// The guest whose config it locked.
    pub locked: Option<u32>,
}

impl TaskRecord {
    pub fn upid(&self) -> String {
        let Self { node, number, started, kind, id, user, .. } = self;
        format!("UPID:{node}:{number:08X}:{number:08X}:{started:08X}:{kind}:{id}:{user}:")
    }
}

/// The tasks of all nodes, with indexes of those that run and of those with each ID.
#[derive(Default)]
pub struct Tasks {
    rows: Table<u64, TaskRecord>,
    running: BTreeSet<u64>,
    by_id: BTreeSet<(String, u64)>,
}

impl Tasks {
    pub fn saved(&mut self) -> &mut dyn SavedTable {
        &mut self.rows
    }

    /// Rebuilds the indexes after loading, and returns the tasks that were left running.
    pub fn reindex(&mut self) -> Vec<u64> {
        self.running = self.rows.values().filter(|task| task.outcome.is_none()).map(|task| task.number).collect();
        self.by_id = self.rows.values().map(|task| (task.id.clone(), task.number)).collect();
        self.trim(KEPT_AT_START);
        self.running.iter().copied().collect()
    }

    fn trim(&mut self, kept: usize) {
        while self.rows.len() > kept {
            let oldest = self.rows.keys().copied().find(|number| !self.running.contains(number));
            let Some(task) = oldest.and_then(|number| self.rows.remove(&number)) else { return };
            self.by_id.remove(&(task.id, task.number));
        }
    }

    pub fn draft(&self, node: &str, kind: &str, id: &str, user: &str) -> TaskRecord {
        TaskRecord {
            number: self.rows.last_key_value().map_or(1, |(last, _)| last + 1),
            node: node.to_owned(),
            kind: kind.to_owned(),
            id: id.to_owned(),
            user: user.to_owned(),
            started: now(),
            outcome: None,
            log: Vec::new(),
            claims: Claims::default(),
            interrupt: CancellationToken::new(),
        }
    }

    pub fn add(&mut self, task: TaskRecord) {
        self.trim(KEPT);
        self.running.insert(task.number);
        self.by_id.insert((task.id.clone(), task.number));
        self.rows.insert(task.number, task);
    }

    pub fn end(&mut self, number: u64, status: String) {
        self.running.remove(&number);
        if let Some(task) = self.rows.get_mut(&number) {
            let status = status.replace('\n', " ");
            match status.as_str() {
                "unexpected status" => {}
                _ if status == "OK" || status.starts_with("WARNINGS: ") => task.log.push(format!("TASK {status}")),
                _ => task.log.push(format!("TASK ERROR: {status}")),
            }
            task.claims = Claims::default();
            task.outcome = Some((now(), status));
        }
    }

    pub fn get(&self, number: u64) -> Option<&TaskRecord> {
        self.rows.get(&number)
    }

    pub fn get_mut(&mut self, number: u64) -> Option<&mut TaskRecord> {
        self.rows.get_mut(&number)
    }

    /// Newest first, as are the other lists.
    pub fn all(&self) -> impl Iterator<Item = &TaskRecord> {
        self.rows.values().rev()
    }

    pub fn running(&self) -> impl Iterator<Item = &TaskRecord> {
        self.running.iter().rev().filter_map(|number| self.rows.get(number))
    }

    pub fn with_id<'a>(&'a self, id: &str) -> impl Iterator<Item = &'a TaskRecord> + use<'a> {
        let numbers = self.by_id.range((id.to_owned(), 0)..=(id.to_owned(), u64::MAX));
        numbers.rev().filter_map(|(_, number)| self.rows.get(number))
    }
}
