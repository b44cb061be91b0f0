//! Nodes that keep a read waiting and then fail it. One such wait is enough: the other reads of that node fail at once.

use std::collections::HashMap;
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use tokio_util::sync::CancellationToken;

use super::{ApiErrorKind, Error, Method, Request, Result};

/// A dead node fails a read after 3 s, and a hung one after 30 s. A quicker failure is cheap to try again.
pub(super) const SLOW_FAILURE: Duration = Duration::from_secs(2);
/// After this long, a silent node is asked again.
const MEMORY: Duration = Duration::from_secs(60);

#[derive(Default)]
struct Node {
    /// Cancelled when the node falls silent.
    silence: CancellationToken,
    silent_since: Option<Instant>,
}

/// Which nodes are silent.
#[derive(Default)]
pub(super) struct SilentNodes(Mutex<HashMap<String, Node>>);

/// The node that a request is a read of, if its failure says something about all of that node.
fn node_of(request: &Request) -> Option<&str> {
    // A storage or a guest's agent can hang by itself, and a task is waited for through a node's hiccups.
    let is_part = request.path.split('/').skip(3).any(|segment| ["storage", "agent", "tasks"].contains(&segment));
    request.node().filter(|_| request.method == Method::GET && !is_part)
}

impl SilentNodes {
    /// Runs `send`, unless the node that `request` reads is silent or falls silent meanwhile.
    pub async fn watch<T>(&self, request: &Request, send: impl Future<Output = Result<T>>) -> Result<T> {
        let Some(node) = node_of(request) else { return send.await };
        let began = Instant::now();
        let Some(outcome) = self.silence_of(node).run_until_cancelled(send).await else {
            let message = format!("node {node} does not answer");
            return Err(Error::Api { request: request.to_string(), kind: ApiErrorKind::Unavailable, message });
        };
        if outcome.as_ref().is_err_and(Error::is_node_down) && began.elapsed() >= SLOW_FAILURE {
            self.fall_silent(node);
        }
        outcome
    }

    fn silence_of(&self, node: &str) -> CancellationToken {
        let mut nodes = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        nodes.retain(|_, node| node.silent_since.is_none_or(|since| since.elapsed() < MEMORY));
        nodes.entry(node.to_owned()).or_default().silence.clone()
    }

    fn fall_silent(&self, node: &str) {
        let mut nodes = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let node = nodes.entry(node.to_owned()).or_default();
        node.silent_since = Some(Instant::now());
        node.silence.cancel();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn only_the_reads_of_a_silent_node_fail_unsent() {
        let nodes = SilentNodes::default();
        nodes.fall_silent("pve2");
        for (request, is_sent) in [
            (Request::get("/nodes/pve2/qemu/104/pending"), false),
            (Request::get("/nodes/pve1/qemu/104/pending"), true),
            (Request::get("/nodes/pve2/tasks/UPID/status"), true),
            (Request::post("/nodes/pve2/qemu/104/status/start"), true),
            (Request::get("/cluster/resources"), true),
        ] {
            let outcome = nodes.watch(&request, async { Ok(()) }).await;
            assert_eq!(outcome.map_err(|error| error.is_node_down()), if is_sent { Ok(()) } else { Err(true) });
        }
    }
}
