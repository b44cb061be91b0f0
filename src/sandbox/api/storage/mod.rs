//! Storages as a node sees them, and who may use which volume.

mod content;
mod definitions;
mod metadata;
mod transfer;
mod types;

use serde_json::{Value, json};

pub use self::definitions::{DEFINITIONS, remove_references};
use super::call::{Answer, Call, data, list, merged, sparse};
use super::router::{Route, get};
use crate::sandbox::error::{Result, failure, refuse_if};
use crate::sandbox::state::Cluster;
use crate::sandbox::state::access::Caller;
use crate::sandbox::state::archives::vmid_in;
use crate::sandbox::state::storage::Storage;
use crate::sandbox::state::volumes::ParsedVolume;

const READING: &str = "Datastore.Audit|Datastore.AllocateSpace";

pub fn routes() -> Vec<Route> {
    let own = vec![
        get("/nodes/{node}/storage", index)
            .takes("content:list(content) enabled:bool format:bool storage:storage target:node"),
        get("/nodes/{node}/storage/{storage}/status", status).needs("/storage/{storage}", READING),
    ];
    [own, content::routes(), metadata::routes(), transfer::routes()].into_iter().flatten().collect()
}

/// A guest's volume is open to whoever may edit that guest's disks, an archive to whoever may back it up there,
/// and another file to whoever may read the storage.
pub fn check_volume_access(cluster: &Cluster, caller: &Caller, volid: &str) -> Result<()> {
    if volid.starts_with('/') {
        refuse_if!(!caller.is_root(), "Only root can pass arbitrary filesystem paths.");
        return Ok(());
    }
    let ParsedVolume { storage_id: id, name, .. } = cluster.parse_volume(volid)?;
    let path = format!("/storage/{id}");
    match name.content {
        _ if cluster.may(caller, &path, "Datastore.Allocate") => Ok(()),
        "iso" | "vztmpl" | "import" => cluster.require(caller, &path, "Datastore.AllocateSpace|Datastore.Audit"),
        "images" => {
            cluster.require(caller, &path, "Datastore.Audit")?;
            cluster.require(caller, &format!("/vms/{}", name.owner), "VM.Config.Disk")
        }
        "backup" if let Some(vmid) = vmid_in(name.short_name) => {
            cluster.require(caller, &path, "Datastore.AllocateSpace")?;
            cluster.require(caller, &format!("/vms/{vmid}"), "VM.Backup")
        }
        _ => Err(failure!("missing privileges to access {volid}")),
    }
}

/// A storage as cluster-wide lists show it, if that node has it.
pub fn resource_row(cluster: &Cluster, id: &str, node: &str) -> Option<Value> {
    let storage = cluster.storage_on(id, node).ok()?;
    let is_active = cluster.is_online(node) && cluster.active_storage(id, node).is_ok();
    let location = cluster.location(id, node);
    Some(json!({
        "id": format!("storage/{node}/{id}"), "type": "storage", "storage": id, "node": node,
        "status": if is_active { "available" } else { "unknown" }, "plugintype": storage.kind(),
        "content": storage.get("content"), "shared": u8::from(storage.is_shared()),
        "maxdisk": cluster.capacity(&location), "disk": cluster.used_space(&location),
    }))
}

fn row(cluster: &Cluster, id: &str, storage: &Storage, node: &str) -> Value {
    let location = cluster.location(id, node);
    let enabled = cluster.storage_on(id, node).is_ok();
    let usable = cluster.active_storage(id, node).is_ok();
    let (total, used) = if usable { (cluster.capacity(&location), cluster.used_space(&location)) } else { (0, 0) };
    json!({
        "storage": id, "type": storage.kind(), "content": storage.get("content"),
        "shared": u8::from(storage.is_shared()), "active": u8::from(usable), "enabled": u8::from(enabled),
        "total": total, "used": used,
        "avail": total.saturating_sub(used), "used_fraction": used as f64 / total.max(1) as f64,
    })
}

fn index(cluster: &mut Cluster, call: &Call) -> Result<Answer> {
    let target = call.get("target").filter(|target| *target != call.node());
    let wanted = cluster.storages.iter().filter(|(id, storage)| {
        cluster.may(&call.caller, &format!("/storage/{id}"), READING)
            && call.get("storage").is_none_or(|wanted| wanted == *id)
            && (call.get("content").is_none() || call.list("content").any(|content| storage.holds(content)))
            && (!call.flag("enabled") || cluster.storage_on(id, call.node()).is_ok())
            && target.is_none_or(|target| storage.is_shared() && storage.is_on(target))
    });
    list(wanted.map(|(id, storage)| {
        let row = row(cluster, id, storage, call.node());
        if call.flag("format") { merged(row, formats(cluster, storage)) } else { row }
    }))
}

fn formats(cluster: &Cluster, storage: &Storage) -> Value {
    let default = storage.default_format();
    let valid = Value::from_iter(storage.formats().iter().map(|format| (*format, 1)));
    let described = (cluster.major >= 9).then(|| json!({ "supported": storage.formats(), "default": default }));
    sparse(json!({ "format": [valid, default], "formats": described }))
}

fn status(cluster: &mut Cluster, call: &Call) -> Result<Answer> {
    let id = call.text("storage");
    data(row(cluster, id, cluster.storage(id)?, call.node()))
}
