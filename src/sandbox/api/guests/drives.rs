//! What a drive or mount point asks of storage: allocating, attaching, copying and releasing its volume.

use crate::sandbox::api::call::Call;
use crate::sandbox::api::storage::check_volume_access;
use crate::sandbox::error::{Error, Result, failure, refuse_if};
use crate::sandbox::state::Cluster;
use crate::sandbox::state::guest::{Guest, GuestType, is_cdrom, is_cloudinit, is_removable, volume_of};
use crate::sandbox::state::volumes::{Allocation, Location, ParsedVolume, Volume};
use crate::sandbox::text::{GIB, KIB, MIB, Map, format_size, is_slot, parse_size, property};

/// What the first part of a drive stands for.
enum Source<'a> {
    /// An empty CD-ROM drive, or the host's.
    NoVolume,
    HostPath,
    /// `STORAGE:GIB`
    New {
        storage: &'a str,
        size: u64,
    },
    /// `STORAGE:cloudinit`
    NewCloudInit {
        storage: &'a str,
    },
    Existing,
}

fn source(drive: &str) -> Source<'_> {
    let volume = volume_of(drive);
    let gibibytes = |text: &str| parse_size(text, GIB).filter(|_| text.ends_with(|c: char| c.is_ascii_digit()));
    match volume.split_once(':') {
        _ if volume.starts_with('/') => Source::HostPath,
        None if matches!(volume, "none" | "cdrom") => Source::NoVolume,
        Some((storage, "cloudinit")) => Source::NewCloudInit { storage },
        Some((storage, size)) => gibibytes(size).map_or(Source::Existing, |size| Source::New { storage, size }),
        None => Source::Existing,
    }
}

/// The ID of the volume that a stored drive has on some storage.
pub fn stored_volume(drive: &str) -> Option<&str> {
    matches!(source(drive), Source::Existing).then(|| volume_of(drive))
}

/// Checks that the caller may put this kind of guest's volumes on a storage.
pub fn check_destination(cluster: &Cluster, call: &Call, id: &str, node: &str) -> Result<()> {
    cluster.require(&call.caller, &format!("/storage/{id}"), "Datastore.AllocateSpace")?;
    match (cluster.storage_on(id, node)?.holds(call.kind().content()), call.kind()) {
        (true, _) => Ok(()),
        (false, GuestType::Vm) => {
            Err(Error::parameter("storage", format!("storage '{id}' does not support vm images")))
        }
        (false, GuestType::Container) => Err(failure!("storage '{id}' does not support container directories")),
    }
}

/// Checks the drives among `options` before any task starts, and returns where each new volume will go.
pub fn check(cluster: &Cluster, call: &Call, options: &Map) -> Result<Vec<Location>> {
    let mut locations = Vec::new();
    for (key, drive) in options.iter().filter(|(key, _)| call.kind().is_drive(key) || is_slot(key, "unused")) {
        let volume = volume_of(drive);
        if let Some(origin) = property(drive, "import-from") {
            check_import(cluster, call, key, drive, origin)?;
        }
        match source(drive) {
            Source::NoVolume if volume == "cdrom" => cluster.require(&call.caller, "/", "Sys.Console")?,
            Source::NoVolume => {}
            Source::HostPath => check_volume_access(cluster, &call.caller, volume)?,
            Source::New { storage, .. } | Source::NewCloudInit { storage } => {
                check_destination(cluster, call, storage, call.node())?;
                locations.push(cluster.location(storage, call.node()));
            }
            Source::Existing => {
                check_volume_access(cluster, &call.caller, volume)?;
                match cluster.parse_volume(volume)?.name.content {
                    "images" => {}
                    "iso" if is_cdrom(drive) => {}
                    "iso" => return Err(Error::parameter(key, "explicit 'media=cdrom' is required for iso images")),
                    _ => return Err(Error::parameter(key, "content type needs to be 'images' or 'iso'")),
                }
            }
        }
    }
    Ok(locations)
}

fn check_import(cluster: &Cluster, call: &Call, key: &str, drive: &str, origin: &str) -> Result<()> {
    if !matches!(source(drive), Source::New { size: 0, .. }) {
        return Err(Error::parameter(
            key,
            "'import-from' requires special syntax - use <storage ID>:0,import-from=<source>",
        ));
    }
    if !origin.starts_with('/') {
        let name = cluster.parse_volume(origin)?.name;
        match name.content {
            "images" => return cluster.require(&call.caller, &format!("/vms/{}", name.owner), "VM.Clone"),
            "import" => {}
            other => {
                return Err(Error::parameter(
                    key,
                    format!("{origin} has wrong type '{other}' - needs to be 'images' or 'import'"),
                ));
            }
        }
    }
    check_volume_access(cluster, &call.caller, origin)
}

/// Allocates or looks up the drive's volume, and returns the drive as it is stored.
pub fn allocate_or_find(cluster: &mut Cluster, guest: &Guest, key: &str, drive: &str) -> Result<String> {
    let volume = match source(drive) {
        Source::NoVolume | Source::HostPath => return Ok(drive.to_owned()),
        Source::Existing => cluster.volume(&guest.node, volume_of(drive))?.clone(),
        Source::NewCloudInit { storage } => {
            let volume = allocate_cloudinit(cluster, guest, storage, property(drive, "format"))?;
            return Ok(cluster.fields(guest.kind).reprint(key, drive, |drive| {
                drive.remove("format");
                drive.extend([("file".into(), volume.volid), ("media".into(), "cdrom".into())]);
            }));
        }
        Source::New { storage, size } => {
            let size = match (property(drive, "import-from"), key) {
                (Some(origin), _) => image_size(cluster, &guest.node, origin)?,
                (None, "efidisk0") if property(drive, "efitype") == Some("4m") => 528 * KIB,
                (None, "efidisk0") => 128 * KIB,
                (None, "tpmstate0") => 4 * MIB,
                (None, _) => size,
            };
            cluster.allocate(allocation(guest, storage, property(drive, "format").unwrap_or("raw"), size))?
        }
    };
    Ok(with_volume(cluster, guest.kind, key, drive, &volume))
}

fn allocation<'a>(guest: &'a Guest, storage: &'a str, format: &'a str, size: u64) -> Allocation<'a> {
    Allocation { node: &guest.node, storage, kind: guest.kind, owner: guest.vmid, name: None, format, size }
}

fn allocate_cloudinit(cluster: &mut Cluster, guest: &Guest, storage: &str, format: Option<&str>) -> Result<Volume> {
    let has_files = cluster.storage(storage)?.has_files();
    let format = if has_files { format.unwrap_or("qcow2") } else { "raw" };
    let name = format!("vm-{}-cloudinit{}", guest.vmid, if has_files { format!(".{format}") } else { String::new() });
    cluster.allocate(Allocation { name: Some(&name), ..allocation(guest, storage, format, 4 * MIB) })
}

fn image_size(cluster: &Cluster, node: &str, origin: &str) -> Result<u64> {
    refuse_if!(origin.starts_with('/'), "failed to stat '{origin}'");
    let ParsedVolume { storage, name, .. } = cluster.parse_volume(origin)?;
    let image = cluster.volumes.get(&cluster.volume_key(node, origin)?);
    let image = image.ok_or_else(|| failure!("failed to stat '{}'", storage.path_of(&name)))?;
    Ok(image.virtual_size.unwrap_or(image.size))
}

/// The drive with this volume and its real size.
pub fn with_volume(cluster: &Cluster, kind: GuestType, key: &str, drive: &str, volume: &Volume) -> String {
    if is_slot(key, "unused") {
        return volume.volid.clone();
    }
    cluster.fields(kind).reprint(key, drive, |drive| {
        drive.retain(|name, _| name != "format" && name != "import-from");
        drive.insert(kind.pick("file", "volume").into(), volume.volid.clone());
        drive.insert("size".into(), format_size(volume.size));
    })
}

/// Copies a volume for `owner`, on that guest's node. A format that the storage lacks falls back to raw.
pub fn copy(
    cluster: &mut Cluster,
    original: &Volume,
    owner: &Guest,
    storage: &str,
    format: Option<&str>,
) -> Result<Volume> {
    let format = format.unwrap_or(&original.format);
    let format = if cluster.storage(storage)?.supports(format) { format } else { "raw" };
    if is_cloudinit(&original.volid) {
        return allocate_cloudinit(cluster, owner, storage, Some(format));
    }
    cluster.allocate(allocation(owner, storage, format, original.size))
}

pub fn storage_of(volid: &str) -> &str {
    volid.split(':').next().unwrap_or(volid)
}

/// Whether the drive's volume is the guest's to free.
pub fn is_owned(cluster: &Cluster, guest: &Guest, drive: &str) -> bool {
    !is_removable(drive) && cluster.owns(guest.vmid, volume_of(drive))
}

/// What becomes of a volume whose drive is removed.
#[derive(Clone, Copy, PartialEq)]
pub enum Disposal {
    KeepAsUnused,
    Destroy,
}

/// Deals with the volume of a drive that has left its slot. Another guest's volume is merely dropped.
pub fn release(cluster: &mut Cluster, guest: &mut Guest, drive: &str, disposal: Disposal) -> Result<()> {
    let destroy = disposal == Disposal::Destroy;
    let volid = volume_of(drive);
    if !is_owned(cluster, guest, drive) {
        return Ok(());
    }
    if destroy || is_cloudinit(drive) {
        let in_use = guest.drives().any(|(_, other)| volume_of(other) == volid) || guest.is_in_snapshot(volid);
        refuse_if!(in_use && destroy, "unable to delete '{volid}' - volume is still in use (snapshot?)");
        return cluster.free(&guest.node, volid);
    }
    guest.add_unused(volid);
    Ok(())
}
