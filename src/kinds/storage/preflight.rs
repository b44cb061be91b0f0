//! Checks at plan for whatever is put on a storage, or taken from one.

use std::collections::HashMap;
use std::sync::Arc;

use crate::kinds::names::{STORAGE, VOLUME_ID};
use crate::model::Key;
use crate::pve::{Cluster, Json, Request, Result, route};
use crate::resource::Reader;
use crate::resource::preflight::{Preflight, choices};
use crate::schema::Problem;

/// The key by which a guest names a file or volume, whichever node has it.
pub fn volid_key(volid: &str) -> Key {
    Key::new(VOLUME_ID, volid)
}

/// The key of a file or volume as one node sees it.
pub fn local_volid_key(cluster: &Cluster, node: &str, volid: &str) -> Key {
    let storage = volid.split_once(':').map_or(volid, |(storage, _)| storage);
    if cluster.is_shared(storage) { volid_key(volid) } else { Key::new(VOLUME_ID, format!("{volid} on {node}")) }
}

/// The volumes on a storage, by volume ID.
pub async fn contents(reader: &Reader, node: &str, storage: &str, content: &str) -> Result<Arc<HashMap<String, Json>>> {
    let request = Request::get(route!("/nodes/{}/storage/{}/content", node, storage)).with("content", content);
    reader.index(request, "volid").await
}

impl Preflight<'_> {
    /// Whether the storage is known to be on the node and to take `content`.
    pub fn storage(&mut self, path: &str, node: &str, storage: &str, content: &str) -> bool {
        let here = self.cluster.storages.iter().filter_map(|(name, nodes)| Some((name.as_str(), nodes.get(node)?)));
        let problem = match self.cluster.storage(node, storage) {
            Some(found) if found.content.iter().any(|kind| kind == content) => return true,
            Some(_) => {
                let able = here.filter(|(_, found)| found.content.iter().any(|kind| kind == content));
                Problem::new(path, format!("storage `{storage}` does not take `{content}` content")).hint(choices(
                    "",
                    &format!("storages on {node} that do"),
                    able.map(|(name, _)| name),
                ))
            }
            None if !self.permissions.allows(&format!("/storage/{storage}"), "Datastore.Audit") => return false,
            None => Problem::new(path, format!("node {node} has no storage `{storage}`")).hint(choices(
                storage,
                "storages",
                here.map(|(name, _)| name),
            )),
        };
        self.problems.push(problem.unless(Key::new(STORAGE, storage)));
        false
    }

    /// Only files, and on version 9 thick LVM, can be anything but raw.
    pub fn format(&mut self, path: &str, node: &str, storage: &str, format: Option<&str>) {
        let raw_only =
            self.cluster.storage(node, storage).filter(|found| !found.holds_files() && found.plugin != "lvm");
        if let Some((found, format)) = raw_only.zip(format.filter(|format| *format != "raw")) {
            self.problems.push(Problem::new(
                path,
                format!("storage `{storage}` is {}, which cannot hold {format}", found.plugin),
            ));
        }
    }

    /// Checks that an ISO, container template or disk image is there.
    pub async fn file(&mut self, path: &str, node: &str, volid: &str, content: &str) {
        let Some((storage, _)) = volid.split_once(':') else { return };
        if !self.storage(path, node, storage, content) {
            return;
        }
        let Ok(files) = contents(self.reader, node, storage, content).await else { return };
        // A listing leaves out other guests' volumes unless the caller administers the storage.
        let complete = !matches!(content, "images" | "rootdir")
            || self.permissions.allows(&format!("/storage/{storage}"), "Datastore.Allocate");
        if complete && !files.contains_key(volid) {
            let hint = choices(volid, &format!("`{content}` files there"), files.keys().map(String::as_str));
            let problem = Problem::new(path, format!("`{volid}` is not on node {node}")).hint(hint);
            self.problems.push(problem.unless(local_volid_key(self.cluster, node, volid)));
        }
    }
}
