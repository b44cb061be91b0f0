//! Checks at plan that several kinds share. What the caller cannot see is unknown, never missing.

use std::collections::HashMap;
use std::sync::Arc;

use super::permissions::Permissions;
use super::{Diff, Reader};
use crate::model::{Key, nearest};
use crate::pve::{Cluster, Json, Request, Result, Version, route};
use crate::schema::{Problem, Schema};

pub struct Preflight<'a> {
    pub reader: &'a Reader,
    pub cluster: &'a Cluster,
    pub permissions: Arc<Permissions>,
    pub problems: Vec<Problem>,
    pub detachments: Vec<String>,
    pub notes: Vec<String>,
    pub interruption: Option<String>,
    pub refusal: Option<String>,
}

/// The key by which a guest names a file or volume, whichever node has it.
pub fn volid_key(volid: &str) -> Key {
    Key::new("volid", volid)
}

/// The key of a file or volume as one node sees it.
pub fn local_volid_key(cluster: &Cluster, node: &str, volid: &str) -> Key {
    let storage = volid.split_once(':').map_or(volid, |(storage, _)| storage);
    if cluster.is_shared(storage) { volid_key(volid) } else { Key::new("volid", format!("{volid} on {node}")) }
}

/// The volumes on a storage, by volume ID.
pub async fn contents(reader: &Reader, node: &str, storage: &str, content: &str) -> Result<Arc<HashMap<String, Json>>> {
    let request = Request::get(route!("/nodes/{}/storage/{}/content", node, storage)).with("content", content);
    reader.index(request, "volid").await
}

/// "did you mean …?", or else the choices.
pub fn choices<'a>(word: &str, what: &str, known: impl Iterator<Item = &'a str> + Clone) -> String {
    let mut all: Vec<&str> = known.clone().collect();
    all.sort_unstable();
    match nearest(word, known) {
        Some(name) => format!("did you mean `{name}`?"),
        None if all.is_empty() => format!("there are no {what}"),
        None => format!("the {what} are {}", all[..all.len().min(12)].join(", ")),
    }
}

impl<'a> Preflight<'a> {
    pub async fn new(reader: &'a Reader, cluster: &'a Cluster) -> Result<Self> {
        let (problems, detachments, notes, interruption, refusal) = Default::default();
        Ok(Self {
            reader,
            cluster,
            permissions: Permissions::read(reader).await?,
            problems,
            detachments,
            notes,
            interruption,
            refusal,
        })
    }

    pub fn finish(self, diff: &mut Diff) {
        diff.problems.extend(self.problems);
        diff.detachments.extend(self.detachments);
        diff.notes.extend(self.notes);
        diff.interruption = diff.interruption.take().or(self.interruption);
        diff.refusal = diff.refusal.take().or(self.refusal);
    }

    pub fn is_root(&self) -> bool {
        self.reader.user() == "root@pam"
    }

    /// Requires one of `privileges` on one of `objects`.
    pub fn privilege(&mut self, path: &str, objects: &[&str], privileges: &[&str]) {
        let granted = |object: &&str| privileges.iter().any(|privilege| self.permissions.allows(object, privilege));
        if !objects.iter().any(granted) {
            self.lacks(path, &objects.join(" or "), &privileges.join(" or "));
        }
    }

    pub fn lacks(&mut self, path: &str, object: &str, privilege: &str) {
        let message = format!("{} lacks {privilege} on {object}", self.reader.user());
        if !self.problems.iter().any(|problem| problem.message == message) {
            self.problems.push(Problem::new(path, message));
        }
    }

    pub fn root_only(&mut self, path: &str, hint: &str) {
        if !self.is_root() {
            let message = format!("Proxmox lets only root@pam set `{path}`, and then with a password, not a token");
            self.problems.push(Problem::new(path, message).hint(hint));
        }
    }

    pub fn versions(&mut self, schema: &Schema, diff: &Diff) {
        for attribute in diff.attributes.iter().filter(|attribute| attribute.after.is_some()) {
            let since = schema.chain(&attribute.path).filter_map(|field| field.since).max();
            if let Some(since) = since.map(|(major, minor)| Version(major, minor)).filter(|v| *v > self.cluster.version)
            {
                let message = format!(
                    "`{}` needs Proxmox VE {since}, and this cluster runs {}",
                    attribute.path, self.cluster.version
                );
                self.problems.push(Problem::new(&attribute.path, message).in_key());
            }
        }
    }

    /// Whether the node exists.
    pub fn node(&mut self, path: &str, node: &str) -> bool {
        let exists = self.cluster.nodes.contains_key(node);
        if !exists {
            let hint = choices(node, "nodes", self.cluster.nodes.keys().map(String::as_str));
            self.problems.push(Problem::new(path, format!("the cluster has no node `{node}`")).hint(hint));
        }
        exists
    }

    /// Checks that the cluster has the storage on any node.
    pub fn defined_storage(&mut self, path: &str, storage: &str) {
        let visible = self.permissions.allows(&format!("/storage/{storage}"), "Datastore.Audit");
        if visible && !self.cluster.storages.contains_key(storage) {
            self.missing(
                path,
                Key::new("storage", storage),
                "storage",
                self.cluster.storages.keys().map(String::as_str),
            );
        }
    }

    /// Reports that the object at `key` is not among the `known` ones, unless the manifests make it.
    pub fn missing<'k>(&mut self, path: &str, key: Key, noun: &str, known: impl Iterator<Item = &'k str> + Clone) {
        let problem = Problem::new(path, format!("the cluster has no {noun} `{}`", key.id()));
        self.problems.push(problem.hint(choices(key.id(), &format!("{noun}s"), known)).unless(key));
    }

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
        self.problems.push(problem.unless(Key::new("storage", storage)));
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
