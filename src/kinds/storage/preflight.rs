//! Checks at plan for whatever is put on a storage, or taken from one.

use std::collections::HashMap;
use std::sync::Arc;

use crate::kinds::names::{STORAGE, VOLUME_ID};
use crate::model::Key;
use crate::pve::{Cluster, Json, JsonExt, Plugin, Request, Result, VolumeFormat, route};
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

/// The disks on a storage. Proxmox lists one as `rootdir` only while a container has its VMID, and else as `images`.
pub async fn guest_volumes(reader: &Reader, node: &str, storage: &str) -> Result<Vec<String>> {
    let (images, roots) =
        tokio::try_join!(contents(reader, node, storage, "images"), contents(reader, node, storage, "rootdir"))?;
    Ok(images.keys().chain(roots.keys()).cloned().collect())
}

/// Whether a storage keeps snapshots as a chain of qcow2 volumes, if the caller can see that.
pub async fn chains_snapshots(reader: &Reader, storage: &str) -> Option<bool> {
    let definitions = reader.index(Request::get("/storage"), "storage").await.ok()?;
    Some(definitions.get(storage)?.flag("snapshot-as-volume-chain"))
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

    /// Checks that the storage can make a volume of the format that Proxmox calls `name`.
    pub async fn format(&mut self, path: &str, node: &str, storage: &str, name: &str) {
        let Some((found, format)) = self.cluster.storage(node, storage).zip(VolumeFormat::named(name)) else { return };
        let is_possible = match (found.plugin(), format) {
            (Plugin::Lvm, VolumeFormat::Qcow2) => chains_snapshots(self.reader, storage).await != Some(false),
            (plugin, format) => plugin.allocates(format),
        };
        if !is_possible {
            let message = format!("storage `{storage}` is {}, which cannot hold {name}", found.plugin_name);
            self.problems.push(Problem::new(path, message));
        }
    }

    /// Checks that a guest's volume is there. `content` is what its storage has to take.
    /// Returns the problem of a missing one, which the caller reports.
    pub async fn missing_volume(&mut self, path: &str, node: &str, volid: &str, content: &str) -> Option<Problem> {
        let (storage, _) = volid.split_once(':')?;
        // A listing leaves out other guests' volumes unless the caller administers the storage.
        let sees_all = self.permissions.allows(&format!("/storage/{storage}"), "Datastore.Allocate");
        if !self.storage(path, node, storage, content) || !sees_all {
            return None;
        }
        let volumes = guest_volumes(self.reader, node, storage).await.ok()?;
        if volumes.iter().any(|it| it == volid) {
            return None;
        }
        let hint = choices(volid, "volumes there", volumes.iter().map(String::as_str));
        let problem = Problem::new(path, format!("`{volid}` is not on node {node}")).hint(hint);
        Some(problem.unless(local_volid_key(self.cluster, node, volid)))
    }

    /// Checks that an ISO, a container template, a snippet or an image to import is there.
    pub async fn file(&mut self, path: &str, node: &str, volid: &str, content: &str) {
        let Some((storage, _)) = volid.split_once(':') else { return };
        if !self.storage(path, node, storage, content) {
            return;
        }
        // No call can put a snippet into the sandbox, which takes any to be there.
        if !self.cluster.server.has_snippets() && content == "snippets" && volid.contains(":snippets/") {
            return;
        }
        let Ok(files) = contents(self.reader, node, storage, content).await else { return };
        if !files.contains_key(volid) {
            let hint = choices(volid, &format!("`{content}` files there"), files.keys().map(String::as_str));
            let problem = Problem::new(path, format!("`{volid}` is not on node {node}")).hint(hint);
            self.problems.push(problem.unless(local_volid_key(self.cluster, node, volid)));
        }
    }
}
