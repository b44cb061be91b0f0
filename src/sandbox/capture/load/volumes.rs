//! What the storages hold.

use serde_json::Value;

use super::archives;
use crate::sandbox::api::check_volume_access;
use crate::sandbox::capture::rows::{number, rows, text};
use crate::sandbox::capture::{Read, Recording};
use crate::sandbox::oci::ImageConfig;
use crate::sandbox::ova::{Appliance, PackedDisk};
use crate::sandbox::state::Cluster;
use crate::sandbox::state::access::Caller;
use crate::sandbox::state::captured::Space;
use crate::sandbox::state::guest::volume_of;
use crate::sandbox::state::storage::Storage;
use crate::sandbox::state::volumes::{Location, ParsedVolume, Volume};
use crate::sandbox::text::{Map, map_of, parse_size, property};

pub fn load(cluster: &mut Cluster, recording: &Recording) {
    for (key, listing) in &recording.replies {
        let ["", "nodes", node, "storage", storage, "content"] = *key.split('/').collect::<Vec<_>>() else { continue };
        for row in rows(listing) {
            let volid = text(row, "volid");
            let name = volid.split_once(':').map_or("", |(_, name)| name);
            let metadata = recording.get(&format!("/nodes/{node}/storage/{storage}/import-metadata?volume={name}"));
            let is_plain_tar = row["content"] == "vztmpl" && volid.ends_with(".tar");
            let volume = Volume {
                content: text(row, "content"),
                format: text(row, "format"),
                size: number(row, "size").unwrap_or(0),
                virtual_size: number(recording.get(&format!("{key}/{volid}")), "size"),
                created: number(row, "ctime").unwrap_or(0),
                archive: archives::of_row(row).map(Box::new),
                appliance: appliance(metadata).map(Box::new),
                image: is_plain_tar.then(|| Box::new(ImageConfig::simulated())),
                volid,
                ..Volume::default()
            };
            add(cluster, node, volume);
        }
    }
}

/// A volume whose name the sandbox cannot read is left out, as it could do nothing with it.
fn add(cluster: &mut Cluster, node: &str, mut volume: Volume) {
    let Ok(key) = cluster.volume_key(node, &volume.volid) else { return };
    // A linked clone's ID begins with that of its base.
    if let Ok(ParsedVolume { storage, name, .. }) = cluster.parse_volume(&volume.volid)
        && name.owner != 0
    {
        let own_name = format!("/{}", storage.volume_name(name.owner, name.short_name));
        volume.base = volume.volid.strip_suffix(&own_name).map(str::to_owned);
    }
    cluster.volumes.insert(key, volume);
}

fn appliance(metadata: &Value) -> Option<Appliance> {
    let disk = |(slot, disk): (&String, &Value)| {
        let file = disk["volid"].as_str()?.rsplit('/').next()?.to_owned();
        Some(PackedDisk { slot: slot.clone(), file, size: number(disk, "size") })
    };
    Some(Appliance::with_disks(metadata["disks"].as_object()?.iter().filter_map(disk).collect()))
}

/// The size of each storage, and how much of it was in use.
pub fn sizes(cluster: &Cluster, recording: &Recording) -> Vec<(Location, Space)> {
    let size = |row: &Value| {
        let location = cluster.location(&text(row, "storage"), &text(row, "node"));
        let (total, used) = (number(row, "maxdisk").filter(|bytes| *bytes > 0)?, number(row, "disk")?);
        let simulated = cluster.volumes.used(&location);
        Some((location, Space { total, used, simulated }))
    };
    recording.rows("/cluster/resources").iter().filter(|row| row["type"] == "storage").filter_map(size).collect()
}

/// The type of a storage that the caller cannot see, going by the name of a volume on it.
fn guessed_storage(name: &str) -> Storage {
    let kind = match name {
        _ if name.contains('.') => "dir",
        _ if name.contains('/') || name.starts_with("subvol-") => "zfspool",
        _ => "lvmthin",
    };
    Storage { options: map_of([("type", kind), ("content", "images,import,iso,rootdir,vztmpl")]), secrets: Map::new() }
}

/// A guest has the volumes that its config names, unless a listing that would show one lacks it.
pub fn add_hidden(cluster: &mut Cluster, recording: &Recording) {
    let caller = Caller::parse(&recording.caller);
    let named = cluster.guests.values().flat_map(|guest| {
        guest.mentioned_drives().map(|(_, drive)| (guest.node.clone(), guest.kind, drive.to_owned()))
    });
    for (node, kind, drive) in named.collect::<Vec<_>>() {
        let volid = volume_of(&drive);
        let Some((id, name)) = volid.split_once(':').filter(|_| !volid.starts_with('/')) else { continue };
        let may_see = cluster.may(&caller, &format!("/storage/{id}"), "Datastore.Audit|Datastore.AllocateSpace");
        if !may_see && !cluster.storages.contains_key(id) {
            cluster.storages.insert(id.to_owned(), guessed_storage(name));
        }
        let was_refused = recording.refusal(&Read::of(format!("/nodes/{node}/storage/{id}/content"))).is_some();
        let would_be_listed = may_see && !was_refused && check_volume_access(cluster, &caller, volid).is_ok();
        let Ok(ParsedVolume { name, .. }) = cluster.parse_volume(volid) else { continue };
        if !would_be_listed && cluster.volume(&node, volid).is_err() {
            let content = if name.owner == 0 { name.content } else { kind.content() };
            let volume = Volume {
                volid: volid.to_owned(),
                content: content.to_owned(),
                format: name.format.to_owned(),
                size: property(&drive, "size").and_then(|size| parse_size(size, 1)).unwrap_or(0),
                ..Volume::default()
            };
            // What the storage has in use includes it already.
            let (location, size) = (cluster.location(id, &node), volume.size);
            let sizes = cluster.captured_mut().into_iter().flat_map(|captured| &mut captured.storages);
            for (_, space) in sizes.filter(|(own, _)| *own == location) {
                space.simulated = space.simulated.saturating_add(size);
            }
            add(cluster, &node, volume);
        }
    }
}
