//! Listing and deleting what is on a storage, for files and volumes alike.

use std::collections::HashMap;
use std::sync::Arc;

use crate::pve::{ApiErrorKind, Error, Json, Request, Result, route};
use crate::resource::{Observation, Reader, Step};

/// A storage's content that has one value of a parameter, by volume ID, or why there is none to be had.
pub async fn listing(
    reader: &Reader,
    node: &str,
    storage: &str,
    filter: (&str, &str),
) -> Result<std::result::Result<Arc<HashMap<String, Json>>, Observation>> {
    let cluster = reader.cluster();
    let node = match cluster.nodes.get(node) {
        // What is on shared storage outlasts a node that has left the cluster.
        None if cluster.is_shared(storage)
            && let Some(other) = cluster.online_nodes().next() =>
        {
            other
        }
        // The checks at plan name a missing node.
        None => return Ok(Err(Observation::absent())),
        Some(false) => return Ok(Err(Observation::offline(node))),
        Some(true) => node,
    };
    let request = Request::get(route!("/nodes/{}/storage/{}/content", node, storage)).with(filter.0, filter.1);
    match reader.index(request, "volid").await {
        Ok(rows) => Ok(Ok(rows)),
        Err(error) if error.is_node_down() => Ok(Err(Observation::offline(node))),
        Err(error) if error.is_forbidden() => Ok(Err(Observation::Blocked(format!(
            "{} cannot see what is on {storage}: it lacks Datastore.Audit on /storage/{storage}",
            reader.user()
        )))),
        // The checks at plan name a missing storage, and an earlier step may yet make it.
        Err(error) if error.is_undefined_storage(storage) => Ok(Err(Observation::absent())),
        // It is disabled, not mounted or not answering, which says nothing of what is on it.
        Err(Error::Api { kind, message, .. }) if kind != ApiErrorKind::Invalid => Ok(Err(Observation::Unavailable {
            reason: format!("storage {storage} cannot be read on {node}: {message}"),
            passing: false,
        })),
        Err(error) => Err(error),
    }
}

/// The node, storage and ID of all that has this `content` type. What is on shared storage comes once.
pub async fn stored(reader: &Reader, content: &str) -> Result<Vec<(String, String, String)>> {
    let (cluster, mut found) = (reader.cluster(), Vec::new());
    for (storage, nodes) in &cluster.storages {
        let able =
            nodes.iter().filter(|(node, it)| !cluster.is_offline(node) && it.content.iter().any(|c| c == content));
        for (node, _) in able.take(if cluster.is_shared(storage) { 1 } else { usize::MAX }) {
            let rows = listing(reader, node, storage, ("content", content)).await?.unwrap_or_default();
            found.extend(rows.keys().map(|volid| (node.clone(), storage.clone(), volid.clone())));
        }
    }
    Ok(found)
}

/// Deleting a file that is already gone succeeds.
pub fn deletion(node: &str, volid: &str) -> Step {
    let storage = volid.split_once(':').map_or(volid, |(storage, _)| storage);
    let request = Request::delete(route!("/nodes/{}/storage/{}/content/{}", node, storage, volid));
    Step::new(format!("deleting {volid}"), request).task(node, storage)
}
