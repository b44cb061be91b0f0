//! Listing, allocating and deleting what a storage holds.

use serde_json::json;

use super::{READING, check_volume_access};
use crate::sandbox::api::call::{Answer, Call, data, list, sparse};
use crate::sandbox::api::router::{Route, delete, get, post};
use crate::sandbox::error::{Error, Result};
use crate::sandbox::jobs::{Job, JobOutcome};
use crate::sandbox::state::Cluster;
use crate::sandbox::state::guest::GuestType;
use crate::sandbox::state::storage::image_format;
use crate::sandbox::state::volumes::{Allocation, ParsedVolume, VolumeKey};
use crate::sandbox::text::{KIB, parse_size};

pub fn routes() -> Vec<Route> {
    let all = "/nodes/{node}/storage/{storage}/content";
    let one = "/nodes/{node}/storage/{storage}/content/{*volume}";
    vec![
        get(all, index).takes("content:content vmid:vmid").needs("/storage/{storage}", READING),
        post(all, allocate)
            .takes(r"!filename !size:re(\d+[MG]?) !vmid:vmid format:raw|qcow2|subvol|vmdk")
            .needs("/storage/{storage}", "Datastore.AllocateSpace")
            .without_quorum(),
        get(one, read),
        delete(one, remove).takes("delay:int(1..30)").without_quorum(),
    ]
}

fn index(cluster: &mut Cluster, call: &Call) -> Result<Answer> {
    let id = call.text("storage");
    let storage = cluster.active_storage(id, call.node())?;
    let location = cluster.location(id, call.node());
    let files_only = call.get("content").is_some_and(|content| !matches!(content, "images" | "rootdir"));
    let owner = if files_only { Some(0) } else { call.number("vmid") };
    list(cluster.volumes.at(&location, owner).filter_map(|(VolumeKey { owner, .. }, volume)| {
        // A guest's volume has the content type that suits whichever guest now has its VMID.
        let orphaned = if *owner == 0 { volume.content.as_str() } else { "images" };
        let content = cluster.guests.get(owner).map_or(orphaned, |guest| guest.kind.content());
        let listed = storage.holds(content)
            && call.get("content").is_none_or(|wanted| wanted == content)
            && check_volume_access(cluster, &call.caller, &volume.volid).is_ok();
        listed.then(|| {
            sparse(json!({
                "volid": volume.volid, "content": content, "format": volume.format, "size": volume.size,
                "ctime": volume.created, "vmid": (*owner != 0).then_some(owner), "parent": volume.base,
            }))
        })
    }))
}

fn allocate(cluster: &mut Cluster, call: &Call) -> Result<Answer> {
    let name = call.text("filename");
    let node = call.node();
    let storage = call.text("storage");
    let format = match (call.get("format"), image_format(name).ok().filter(|format| *format != "subvol")) {
        (Some(sent), Some(named)) if sent != named => {
            return Err(Error::parameter("format", format!("different storage formats ({sent} != {named})")));
        }
        (sent, named) => sent.or(named).unwrap_or(cluster.storage(storage)?.default_format()),
    };
    cluster.check_storage_writable(storage)?;
    let size = parse_size(call.text("size"), KIB).unwrap_or_default();
    let wanted = Allocation { node, storage, kind: GuestType::Vm, owner: call.vmid(), name: Some(name), format, size };
    data(cluster.allocate(wanted)?.volid)
}

/// The path may name the volume with or without its storage.
fn volume_id(call: &Call) -> Result<String> {
    let storage = call.text("storage");
    let volume = call.text("volume");
    match volume.split_once(':') {
        None => Ok(format!("{storage}:{volume}")),
        Some((named, _)) if named == storage => Ok(volume.to_owned()),
        Some((named, _)) => Err(Error::parameter("volume", format!("storage ID mismatch ({named} != {storage})"))),
    }
}

fn read(cluster: &mut Cluster, call: &Call) -> Result<Answer> {
    let volid = volume_id(call)?;
    check_volume_access(cluster, &call.caller, &volid)?;
    let ParsedVolume { storage, name, .. } = cluster.parse_volume(&volid)?;
    let volume = cluster.volume(call.node(), &volid)?;
    let size = volume.virtual_size.unwrap_or(volume.size);
    let format = if matches!(name.content, "images" | "import") { &volume.format } else { "raw" };
    data(json!({ "path": storage.path_of(&name), "format": format, "size": size, "used": volume.size }))
}

fn remove(cluster: &mut Cluster, call: &Call) -> Result<Answer> {
    let volid = volume_id(call)?;
    let node = call.node().to_owned();
    cluster.require(&call.caller, &format!("/storage/{}", call.text("storage")), "Datastore.Allocate")?;
    let VolumeKey { location, owner, .. } = cluster.volume_key(&node, &volid)?;
    let id = if owner == 0 { location.storage.clone() } else { format!("{owner}@{}", location.storage) };
    let storage = location.storage.clone();
    let job = Job::new(move |cluster| {
        cluster.check_storage_writable(&storage)?;
        cluster.free(&node, &volid).map(|()| JobOutcome::default())
    });
    let job = job.using([location]);
    let waits = call.number("delay").is_some_and(|delay| cluster.conditions.task_time.as_secs() < delay);
    Ok(if waits { Answer::After(job) } else { Answer::Task(job.task(call.node(), "imgdel", id)) })
}
