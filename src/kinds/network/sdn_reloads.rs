//! Finding out how each node's reload went after an apply of SDN, whose own task succeeds regardless.

use std::collections::BTreeMap;

use super::node::Network;
use crate::pve::{Error, JsonExt, Request, Result, TaskOutcome, route};
use crate::resource::Reader;

/// The status of each recent reload of the node's network, by task.
async fn recent(reader: &Reader, node: &str) -> Result<BTreeMap<String, String>> {
    let request = Request::get(route!("/nodes/{}/tasks", node)).with("source", "all").with("typefilter", "srvreload");
    let tasks = reader.index(request, "upid").await?;
    let reloads = tasks.iter().filter(|(_, task)| task.text("id") == Some("networking"));
    Ok(reloads.map(|(upid, task)| (upid.clone(), task.text("status").unwrap_or("no status").to_owned())).collect())
}

/// The reloads from before an apply, by node. Telling them by their tasks needs no clock.
pub struct EarlierReloads(BTreeMap<String, BTreeMap<String, String>>);

impl EarlierReloads {
    pub async fn read(reader: &Reader) -> Result<Self> {
        let mut reloads = BTreeMap::new();
        for node in reader.cluster().nodes.keys() {
            reloads.insert(node.clone(), recent(reader, node).await?);
        }
        Ok(Self(reloads))
    }

    /// Waits for the apply, and fails unless every node has been reloaded since, with success.
    pub async fn confirm_later_ones(&self, reader: &Reader) -> Result<()> {
        for node in self.0.keys() {
            Network::after_reload(reader, node).await?;
        }
        let mut failures = Vec::new();
        for (node, earlier) in &self.0 {
            let mut later = recent(reader, node).await?;
            later.retain(|upid, _| !earlier.contains_key(upid));
            if later.is_empty() {
                failures.push(format!("{node} was not reloaded"));
            }
            let failed = later.values().find(|status| TaskOutcome::of(status) == TaskOutcome::Failed);
            failures.extend(failed.map(|status| format!("reloading {node} failed: {status}")));
        }
        if failures.is_empty() {
            return Ok(());
        }
        Err(Error::other(format!("SDN is not in force on every node: {}", failures.join("; "))))
    }
}
