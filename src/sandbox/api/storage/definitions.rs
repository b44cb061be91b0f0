//! The cluster's storage definitions.

use serde_json::{Value, json};

use super::READING;
use super::types::{NAMES, SECRETS, Type};
use crate::sandbox::api::call::{Answer, Call, data, list, merged, nothing};
use crate::sandbox::api::router::{Route, delete, get, post, put};
use crate::sandbox::api::sections::{self, check_digest, check_names, edited, failed, sort_lists};
use crate::sandbox::error::{Result, failure, refuse_if};
use crate::sandbox::generate::seal;
use crate::sandbox::state::Cluster;
use crate::sandbox::state::storage::Storage;
use crate::sandbox::text::{join, split_list};

pub fn routes() -> Vec<Route> {
    let fixed = "base:volume datastore export:path path:path resourcegroup share thinpool vgname";
    vec![
        get("/storage", index).takes("type"),
        get("/storage/{storage}", read).needs("/storage/{storage}", "Datastore.Allocate"),
        post("/storage", create)
            .takes(&format!("+storage !storage:storage !type:{NAMES} {fixed}"))
            .needs("/storage", "Datastore.Allocate"),
        put("/storage/{storage}", |cluster, call| update(cluster, call).map_err(failed("update storage")))
            .takes("+storage +edit")
            .needs("/storage", "Datastore.Allocate"),
        delete("/storage/{storage}", remove).needs("/storage", "Datastore.Allocate"),
    ]
}

fn digest(cluster: &Cluster) -> String {
    sections::digest(cluster.storages.iter().map(|(id, storage)| (id, json!(storage.options))).collect())
}

fn row(cluster: &Cluster, id: &str, storage: &Storage, digest: &str) -> Value {
    let mut row = cluster.section("storage").row(&storage.options);
    if storage.is_shared() {
        row["shared"] = 1.into();
    }
    if storage.secrets.contains_key("encryption-key") {
        row["encryption-key"] = "1".into();
    }
    merged(row, json!({ "storage": id, "digest": digest }))
}

fn index(cluster: &mut Cluster, call: &Call) -> Result<Answer> {
    let digest = digest(cluster);
    let wanted = cluster.storages.iter().filter(|(id, storage)| {
        cluster.may(&call.caller, &format!("/storage/{id}"), READING)
            && call.get("type").is_none_or(|kind| kind == storage.kind())
    });
    list(wanted.map(|(id, storage)| row(cluster, id, storage, &digest)))
}

fn read(cluster: &mut Cluster, call: &Call) -> Result<Answer> {
    let id = call.text("storage");
    data(row(cluster, id, cluster.storage(id)?, &digest(cluster)))
}

fn type_of(storage: &Storage) -> Result<Type> {
    Type::named(storage.kind()).ok_or_else(|| failure!("unknown storage type '{}'", storage.kind()))
}

fn store(cluster: &mut Cluster, call: &Call, mut storage: Storage) -> Result<Answer> {
    let (id, kind) = (call.text("storage"), type_of(&storage)?);
    let mut options = edited(storage.options, call, &cluster.section("storage"))?;
    check_names(&options, kind.required, &kind.optional)?;
    storage.secrets.retain(|key, _| call.list("delete").all(|deleted| deleted != key));
    storage.secrets.extend(SECRETS.iter().filter_map(|key| Some((key.to_string(), seal(&options.remove(*key)?)))));
    let anonymous = !options.contains_key("username") || !storage.secrets.contains_key("password");
    // Only a create activates the storage.
    refuse_if!(
        kind.name == "pbs" && anonymous && !cluster.storages.contains_key(id),
        "{id}: error fetching datastores - 401 Unauthorized"
    );

    // Content that the type cannot hold is dropped without an error.
    let content = options.entry("content".into()).or_insert_with(|| kind.default_content.into());
    *content = join(split_list(content).filter(|item| split_list(kind.content).any(|held| held == *item)), ",");
    sort_lists(&mut options, &["content", "nodes"]);
    options.retain(|key, value| key != "disable" || value == "1");
    if matches!(kind.name, "nfs" | "cifs" | "cephfs") {
        options.entry("path".into()).or_insert_with(|| format!("/mnt/pve/{id}"));
    }
    cluster.storages.insert(id.to_owned(), Storage { options, ..storage });
    data(json!({ "storage": id, "type": kind.name }))
}

fn create(cluster: &mut Cluster, call: &Call) -> Result<Answer> {
    let id = call.text("storage");
    refuse_if!(cluster.storages.contains_key(id), "create storage failed: storage ID '{id}' already defined");
    let mut storage = Storage { options: call.params.clone(), ..Storage::default() };
    storage.options.remove("storage");
    store(cluster, call, storage)
}

fn update(cluster: &mut Cluster, call: &Call) -> Result<Answer> {
    check_digest(call, &digest(cluster))?;
    let storage = cluster.storage(call.text("storage"))?.clone();
    let kind = type_of(&storage)?;
    for key in call.params.keys().map(String::as_str).chain(call.list("delete")) {
        refuse_if!(kind.fixes(key), "can't change value of fixed parameter '{key}'");
    }
    store(cluster, call, storage)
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
