//! Ceph pools. They belong to the cluster, and any node that has Ceph answers for them.

mod monitor;
mod views;

use serde_json::json;

use self::monitor::{ErasureProfile, create_pool, crush_rules, set_pool, unrecognized_pool};
use super::call::{Answer, Call, data, list};
use super::router::{Route, get};
use super::sections::{BuiltIn, Edit, Endpoint, Section, Shape};
use super::storage;
use crate::sandbox::error::{Result, failure, refuse_if};
use crate::sandbox::schema::check_format;
use crate::sandbox::state::sections::Store;
use crate::sandbox::state::storage::Storage;
use crate::sandbox::state::{CephSetup, Cluster};
use crate::sandbox::text::{Map, map_of, parse_size, property};

const READING: &str = "Sys.Audit|Datastore.Audit";
const READ: Endpoint = Endpoint::needs("/", READING).checks(check_ceph);
const WRITE: Endpoint = Endpoint::needs("/", "Sys.Modify").checks(check_ceph);

/// What Proxmox sets on a create that does not say.
const DEFAULTS: [(&str, &str); 5] =
    [("application", "rbd"), ("min_size", "2"), ("pg_autoscale_mode", "warn"), ("pg_num", "128"), ("size", "3")];

pub static POOLS: Section = Section {
    options: r"application:rbd|cephfs|rgw crush_rule min_size:int(1..7) pg_autoscale_mode:on|off|warn
               pg_num:int(1..32768) pg_num_min:int(..32768) size:int(1..7) target_size:re(\d+(\.\d+)?[KMGT]?)
               target_size_ratio:num",
    built_in: &[BuiltIn {
        id: ".mgr",
        options: &[
            ("application", "mgr"),
            ("crush_rule", "replicated_rule"),
            ("min_size", "2"),
            ("pg_autoscale_mode", "on"),
            ("pg_num", "1"),
            ("pg_num_min", "1"),
            ("pool", "1"),
            ("size", "3"),
        ],
    }],
    list: READ.replies(views::listed),
    read: READ.at("/{name}/status").takes("verbose:bool").refuses(unrecognized_pool).replies(views::status),
    // Creating a pool that exists is no error to Ceph, so Proxmox goes on to overwrite its settings.
    create: WRITE
        .takes(r"!name:re([^:/\s]+) add_storages:bool erasure-coding:{erasure-coding}")
        .checks(check_create)
        .as_task("cephcreatepool"),
    update: WRITE.takes(r"name:re([^:/\s]+)").without_quorum().as_task("cephsetpool").refuses(unrecognized_pool),
    delete: WRITE
        .takes("force:bool remove_ecprofile:bool remove_storages:bool")
        .without_quorum()
        .checks(check_delete)
        .as_task("cephdestroypool")
        .refuses(unrecognized_pool),
    save,
    before_delete,
    ..Section::new("/nodes/{node}/ceph/pool", Shape::Collection { id: "name" }, Store::Named("ceph_pools"))
};

/// A pool's own path is only an index, which answers whether or not the pool exists.
pub fn routes() -> Vec<Route> {
    vec![
        get("/nodes/{node}/ceph/pool/{name}", |_, _| data(json!([{ "name": "status" }]))).needs("/", READING),
        get("/nodes/{node}/ceph/rules", rules).needs("/", READING),
    ]
}

fn rules(cluster: &mut Cluster, call: &Call) -> Result<Answer> {
    check_ceph(cluster, call)?;
    list(crush_rules(cluster).iter().map(|name| json!({ "name": name })))
}

fn check_ceph(cluster: &Cluster, call: &Call) -> Result<()> {
    match cluster.conditions.ceph.get(call.node()) {
        Some(CephSetup::NotInstalled) => Err(failure!("binary not installed: /usr/bin/ceph-mon")),
        Some(CephSetup::NotInitialized) => Err(failure!(
            "pveceph configuration not initialized - missing '/etc/pve/ceph.conf', missing '/etc/pve/ceph'"
        )),
        Some(CephSetup::Ready) | None => Ok(()),
    }
}

fn erasure_profile(cluster: &Cluster, call: &Call) -> Result<Option<ErasureProfile>> {
    let Some(coding) = call.get("erasure-coding") else { return Ok(None) };
    if let Some(name) = property(coding, "profile") {
        let found = ErasureProfile::named(cluster, name);
        return found.map(Some).ok_or_else(|| failure!("Erasure code profile '{name}' does not exist."));
    }
    let chunks = |key| property(coding, key).and_then(|count| count.parse().ok()).unwrap_or(u8::MAX).into();
    let name = format!("pve_ec_{}", call.text("name"));
    Ok(Some(ErasureProfile { name, data_chunks: chunks("k"), coding_chunks: chunks("m") }))
}

fn adds_storage(call: &Call) -> bool {
    call.optional_flag("add_storages").unwrap_or(call.get("erasure-coding").is_some())
}

fn check_create(cluster: &Cluster, call: &Call) -> Result<()> {
    check_ceph(cluster, call)?;
    erasure_profile(cluster, call)?;
    if adds_storage(call) {
        cluster.require(&call.caller, "/storage", "Datastore.Allocate")?;
        check_format("storage", call.text("name")).map_err(|problem| failure!("{problem}"))?;
    }
    Ok(())
}

fn check_delete(cluster: &Cluster, call: &Call) -> Result<()> {
    check_ceph(cluster, call)?;
    if call.flag("remove_storages") {
        cluster.require(&call.caller, "/storage", "Datastore.Allocate")?;
    }
    Ok(())
}

fn save(cluster: &mut Cluster, edit: &mut Edit) -> Result<()> {
    let mut settings = edit.set.clone();
    if let Some(bytes) = settings.remove("target_size").and_then(|size| parse_size(&size, 1)) {
        settings.insert("target_size_bytes".into(), bytes.to_string());
    }
    if edit.call.method == "POST" {
        create(cluster, edit.call, map_of(DEFAULTS).into_iter().chain(settings).collect())
    } else {
        set_pool(cluster, edit.id, settings)
    }
}

/// With erasure coding this makes two pools, `NAME-data` and `NAME-metadata`.
fn create(cluster: &mut Cluster, call: &Call, mut settings: Map) -> Result<()> {
    let name = call.text("name");
    let mut storage = map_of([("type", "rbd"), ("content", "images,rootdir"), ("krbd", "0")]);
    let mut pool = name.to_owned();
    if let Some(profile) = erasure_profile(cluster, call)? {
        let data_pool = format!("{name}-data");
        let mut data_settings = settings.clone();
        data_settings.retain(|key, _| !matches!(key.as_str(), "size" | "min_size" | "crush_rule"));
        create_pool(cluster, &data_pool, Some(profile), data_settings)?;
        storage.insert("data-pool".into(), data_pool);
        settings.insert("pg_num".into(), "32".into());
        pool = format!("{name}-metadata");
    }
    create_pool(cluster, &pool, None, settings)?;
    if adds_storage(call) {
        refuse_if!(
            cluster.storages.contains_key(name),
            "adding PVE storage for ceph pool '{name}' failed: create storage failed: storage ID '{name}' already defined"
        );
        storage.insert("pool".into(), pool);
        cluster.storages.insert(name.to_owned(), Storage { options: storage, secrets: Map::new() });
    }
    Ok(())
}

/// The RBD storages that name a pool, those of another Ceph cluster included.
fn storages_on<'a>(cluster: &'a Cluster, pool: &'a str) -> impl Iterator<Item = (&'a String, &'a Storage)> {
    cluster.storages.iter().filter(move |(_, storage)| {
        let main_pool = storage.options.get("pool").map_or("rbd", String::as_str);
        storage.kind() == "rbd" && (main_pool == pool || storage.get("data-pool") == pool)
    })
}

fn is_external(storage: &Storage) -> bool {
    storage.options.contains_key("monhost")
}

/// Only guests' disks keep a pool from being destroyed. An empty storage does not, and neither does other clients' data.
fn before_delete(cluster: &mut Cluster, call: &Call, pool: &str) -> Result<()> {
    let mut lost_volumes = Vec::new();
    let mut own_storages = Vec::new();
    for (id, storage) in storages_on(cluster, pool) {
        let location = cluster.location(id, call.node());
        let volumes: Vec<_> = cluster.volumes.at(&location, None).map(|(key, _)| key.clone()).collect();
        refuse_if!(!volumes.is_empty() && !call.flag("force"), "ceph pool '{pool}' still in use by storage '{id}'");
        if !is_external(storage) {
            lost_volumes.extend(volumes);
            own_storages.push(id.clone());
        }
    }
    for key in &lost_volumes {
        cluster.volumes.remove(key);
    }
    cluster.conditions.ceph_usage.remove(pool);
    if call.flag("remove_storages") {
        for id in &own_storages {
            storage::remove_references(cluster, id);
            cluster.storages.remove(id);
        }
    }
    Ok(())
}
