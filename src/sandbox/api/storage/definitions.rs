//! The cluster's storage definitions.

use serde_json::{Value, json};
use sha1::{Digest, Sha1};

use super::READING;
use crate::sandbox::api::call::{Answer, Call, data, list, merged, nothing};
use crate::sandbox::api::router::{Route, delete, get, post, put};
use crate::sandbox::error::{Result, refuse_if};
use crate::sandbox::state::Cluster;
use crate::sandbox::state::storage::Storage;
use crate::sandbox::text::join;

pub fn routes() -> Vec<Route> {
    let adjustable =
        "content:list(content) disable:bool nodes:list(node) shared:bool prune-backups options sparse:bool";
    let fixed = "!storage:storage !type:dir|lvm|lvmthin|nfs|rbd|zfspool export path pool server thinpool vgname";
    vec![
        get("/storage", index).takes("type"),
        get("/storage/{storage}", read).needs("/storage/{storage}", "Datastore.Allocate"),
        post("/storage", create).takes(adjustable).takes(fixed).needs("/storage", "Datastore.Allocate"),
        put("/storage/{storage}", update)
            .takes(adjustable)
            .takes("delete:list(id) digest")
            .needs("/storage", "Datastore.Allocate"),
        delete("/storage/{storage}", remove).needs("/storage", "Datastore.Allocate"),
    ]
}

/// One digest covers all definitions.
fn digest(cluster: &Cluster) -> String {
    hex::encode(Sha1::digest(json!(*cluster.storages).to_string()))
}

fn row(id: &str, storage: &Storage, digest: &str) -> Value {
    let typed = |key: &str, value: &str| match key {
        "disable" | "shared" | "sparse" => json!(u8::from(value == "1")),
        _ => json!(value),
    };
    let mut row = Value::from_iter(storage.options.iter().map(|(key, value)| (key, typed(key, value))));
    if storage.is_shared() {
        row["shared"] = 1.into();
    }
    merged(row, json!({ "storage": id, "digest": digest }))
}

fn index(cluster: &mut Cluster, call: &Call) -> Result<Answer> {
    let digest = digest(cluster);
    let wanted = cluster.storages.iter().filter(|(id, storage)| {
        cluster.may(&call.caller, &format!("/storage/{id}"), READING)
            && call.get("type").is_none_or(|kind| kind == storage.kind())
    });
    list(wanted.map(|(id, storage)| row(id, storage, &digest)))
}

fn read(cluster: &mut Cluster, call: &Call) -> Result<Answer> {
    let id = call.text("storage");
    data(row(id, cluster.storage(id)?, &digest(cluster)))
}

fn store(cluster: &mut Cluster, call: &Call, mut storage: Storage) -> Result<Answer> {
    let id = call.text("storage");
    storage.options.retain(|key, _| key == "type" || call.list("delete").all(|deleted| deleted != key));
    for (key, value) in call.params.iter().filter(|(key, _)| !matches!(key.as_str(), "storage" | "delete" | "digest")) {
        let value = if matches!(key.as_str(), "content" | "nodes") { join(call.list(key), ",") } else { value.clone() };
        storage.options.insert(key.clone(), value);
    }
    storage.options.entry("content".into()).or_insert_with(|| "images,rootdir".into());
    if storage.kind() == "nfs" {
        storage.options.entry("path".into()).or_insert_with(|| format!("/mnt/pve/{id}"));
    }
    let reply = json!({ "storage": id, "type": storage.kind() });
    cluster.storages.insert(id.to_owned(), storage);
    data(reply)
}

fn create(cluster: &mut Cluster, call: &Call) -> Result<Answer> {
    let id = call.text("storage");
    refuse_if!(cluster.storages.contains_key(id), "create storage failed: storage ID '{id}' already defined");
    let required: &[&str] = match call.text("type") {
        "dir" => &["path"],
        "lvm" => &["vgname"],
        "lvmthin" => &["vgname", "thinpool"],
        "nfs" => &["server", "export"],
        "zfspool" => &["pool"],
        _ => &[],
    };
    for key in required {
        refuse_if!(call.get(key).is_none(), "missing value for required option '{key}'");
    }
    store(cluster, call, Storage { options: Default::default() })
}

fn update(cluster: &mut Cluster, call: &Call) -> Result<Answer> {
    let stale = call.get("digest").is_some_and(|sent| sent != digest(cluster));
    refuse_if!(
        stale,
        "update storage failed: detected modified configuration - file changed by other user? Try again."
    );
    let storage = cluster.storage(call.text("storage")).map_err(|error| error.prefixed("update storage failed: "))?;
    store(cluster, call, storage.clone())
}

/// The data stays, and nothing checks whether guests use it.
fn remove(cluster: &mut Cluster, call: &Call) -> Result<Answer> {
    let id = call.text("storage");
    cluster.storage(id).map_err(|error| error.prefixed("delete storage failed: "))?;
    cluster.storages.remove(id);
    cluster.access.acl.remove(&format!("/storage/{id}"));
    cluster.pools.edit_all(|pool| pool.storages.remove(id));
    nothing()
}
