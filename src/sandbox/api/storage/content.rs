//! Listing, allocating and deleting what a storage holds.

use serde_json::{Value, json};

use super::{READING, check_volume_access};
use crate::sandbox::api::call::{Answer, Call, data, list, merged, nothing, sparse};
use crate::sandbox::api::router::{Route, delete, get, post, put};
use crate::sandbox::error::{Error, Result, refuse_if};
use crate::sandbox::jobs::{Job, JobOutcome};
use crate::sandbox::state::Cluster;
use crate::sandbox::state::archives::vmid_in;
use crate::sandbox::state::guest::GuestType;
use crate::sandbox::state::storage::image_format;
use crate::sandbox::state::volumes::{Allocation, ParsedVolume, Volume, VolumeKey};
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
        put(one, annotate).takes("notes protected:bool").without_quorum(),
        delete(one, remove).takes("delay:int(1..30)").without_quorum(),
    ]
}

fn index(cluster: &mut Cluster, call: &Call) -> Result<Answer> {
    let id = call.text("storage");
    let storage = cluster.active_storage(id, call.node())?;
    let location = cluster.location(id, call.node());
    let files_only = call.get("content").is_some_and(|content| !matches!(content, "images" | "rootdir"));
    let vmid = call.number("vmid");
    let of_guests = cluster.volumes.at(&location, vmid).filter(|(key, _)| key.owner != 0);
    let of_guests = (!files_only).then_some(of_guests).into_iter().flatten();
    // Of the files, only archives belong to a VMID.
    let files = cluster.volumes.at(&location, Some(0)).filter(|(_, volume)| match (&volume.archive, vmid) {
        (Some(archive), Some(vmid)) => archive.vmid == vmid,
        (_, vmid) => files_only || vmid.is_none(),
    });
    list(files.chain(of_guests).filter_map(|(VolumeKey { owner, .. }, volume)| {
        // A guest's volume has the content type that suits whichever guest now has its VMID.
        let orphaned = if *owner == 0 { volume.content.as_str() } else { "images" };
        let content = cluster.guests.get(owner).map_or(orphaned, |guest| guest.kind.content());
        let listed = storage.holds(content)
            && call.get("content").is_none_or(|wanted| wanted == content)
            && check_volume_access(cluster, &call.caller, &volume.volid).is_ok();
        listed.then(|| row(volume, content, *owner))
    }))
}

fn row(volume: &Volume, content: &str, owner: u32) -> Value {
    let row = json!({
        "volid": volume.volid, "content": content, "format": volume.format, "size": volume.size,
        "ctime": volume.created, "vmid": (owner != 0).then_some(owner), "parent": volume.base,
    });
    let of_archive = volume.archive.as_ref().map(|archive| {
        json!({
            "vmid": archive.vmid, "subtype": archive.kind, "notes": archive.notes.lines().next(),
            "protected": archive.protected.then_some(1),
        })
    });
    sparse(merged(row, of_archive.unwrap_or_default()))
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
    let is_image = matches!(name.content, "images" | "import") && volume.format != "ova";
    let format = if is_image { &volume.format } else { "raw" };
    let row = json!({ "path": storage.path_of(&name), "format": format, "size": size, "used": volume.size });
    let of_archive =
        volume.archive.as_ref().map(|it| json!({ "notes": it.notes, "protected": u8::from(it.protected) }));
    data(merged(row, of_archive.unwrap_or_default()))
}

/// Changes an archive's notes or its protection.
fn annotate(cluster: &mut Cluster, call: &Call) -> Result<Answer> {
    let volid = volume_id(call)?;
    check_volume_access(cluster, &call.caller, &volid)?;
    refuse_if!(cluster.volume(call.node(), &volid)?.archive.is_none(), "only backups support attribute 'notes'");
    cluster.edit_volume(call.node(), &volid, |volume| {
        if let Some(archive) = &mut volume.archive {
            archive.notes = call.get("notes").unwrap_or(&archive.notes).to_owned();
            archive.protected = call.optional_flag("protected").unwrap_or(archive.protected);
        }
    })?;
    nothing()
}

fn remove(cluster: &mut Cluster, call: &Call) -> Result<Answer> {
    let volid = volume_id(call)?;
    let node = call.node().to_owned();
    let path = format!("/storage/{}", call.text("storage"));
    let archived = volid.split_once(':').and_then(|(_, name)| vmid_in(name));
    match archived {
        Some(vmid) => {
            cluster.require(&call.caller, &path, "Datastore.AllocateSpace")?;
            cluster.require(&call.caller, &format!("/vms/{vmid}"), "VM.Backup")?;
        }
        None => cluster.require(&call.caller, &path, "Datastore.Allocate")?,
    }
    let VolumeKey { location, owner, .. } = cluster.volume_key(&node, &volid)?;
    let owner = archived.unwrap_or(owner);
    let id = if owner == 0 { location.storage.clone() } else { format!("{owner}@{}", location.storage) };
    let storage = location.storage.clone();
    let job = Job::new(move |cluster| {
        cluster.check_storage_writable(&storage)?;
        cluster.check_unprotected(&node, &volid)?;
        cluster.free(&node, &volid).map(|()| JobOutcome::default())
    });
    let job = job.using([location]);
    let waits = call.number("delay").is_some_and(|delay| cluster.conditions.task_time.as_secs() < delay);
    Ok(if waits { Answer::After(job) } else { Answer::Task(job.task(call.node(), "imgdel", id)) })
}
