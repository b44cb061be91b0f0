//! What a drive or mount point asks of storage: allocating, attaching, copying and releasing its volume.

use super::hardware;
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
                if !cluster.owns(call.vmid(), volume) {
                    check_volume_access(cluster, &call.caller, volume)?;
                }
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
    let required: &[&str] = match key {
        "efidisk0" => &["efitype", "pre-enrolled-keys"],
        "tpmstate0" => &["version"],
        _ => &[],
    };
    if let Some(name) = required.iter().find(|name| property(drive, name).is_none()) {
        return Err(Error::parameter(key, format!("need to specify '{name}' when using 'import-from'")));
    }
    if !origin.starts_with('/') {
        let name = cluster.parse_volume(origin)?.name;
        match name.content {
            "import" if name.format == "ova" => check_extraction(cluster, call, key, origin)?,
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

/// A disk inside an OVA is first unpacked, beside the archive unless the call names another storage.
fn check_extraction(cluster: &Cluster, call: &Call, key: &str, origin: &str) -> Result<()> {
    let parameter = "import-working-storage";
    let (blamed, id) = call.get(parameter).map_or((key, storage_of(origin)), |id| (parameter, id));
    let storage = cluster.storage(id)?;
    if !storage.holds("images") || !storage.has_files() {
        let problem =
            format!("import working storage '{id}' does not support 'images' content type or is not file based.");
        return Err(Error::parameter(blamed, problem));
    }
    cluster.require(&call.caller, &format!("/storage/{id}"), "Datastore.AllocateSpace")
}

/// Allocates or looks up the drive's volume, and returns the drive as it is stored.
pub fn allocate_or_find(cluster: &mut Cluster, guest: &Guest, key: &str, drive: &str) -> Result<String> {
    let format = property(drive, "format");
    let volume = match source(drive) {
        Source::NoVolume | Source::HostPath => return Ok(drive.to_owned()),
        Source::Existing => {
            let volume = cluster.volume(&guest.node, volume_of(drive))?;
            let Volume { volid, format: actual, .. } = volume;
            if let Some(format) = format.filter(|format| format != actual && !is_cdrom(drive)) {
                return Err(failure!(
                    "drive '{key}' - volume '{volid}' - 'format={format}' option different from storage \
                     format '{actual}'"
                ));
            }
            volume.clone()
        }
        Source::NewCloudInit { storage } => {
            let kind = cluster.storage(storage)?;
            let default = if kind.has_files() || kind.has_volume_chains() { "qcow2" } else { "raw" };
            let format = format.unwrap_or(default);
            let name = kind.with_extension(&format!("vm-{}-cloudinit", guest.vmid), format);
            let volume = allocate_cloudinit(cluster, guest, storage, &name, format)?;
            return Ok(cluster.fields(guest.kind).reprint(key, drive, |drive| {
                drive.remove("format");
                drive.extend([("file".into(), volume.volid), ("media".into(), "cdrom".into())]);
            }));
        }
        Source::New { storage, size } => match property(drive, "import-from") {
            Some(origin) => {
                let image = image_to_import(cluster, &guest.node, origin)?;
                copy(cluster, &image, guest, storage, format)?
            }
            None => return allocate_blank(cluster, guest, key, drive, storage, size),
        },
    };
    Ok(with_volume(cluster, guest.kind, key, drive, &volume))
}

/// The drive shows the size that was asked for, even where the storage rounds it up.
fn allocate_blank(cluster: &mut Cluster, guest: &Guest, key: &str, drive: &str, id: &str, size: u64) -> Result<String> {
    let size = match key {
        "efidisk0" if property(drive, "efitype") == Some("4m") => 528 * KIB,
        "efidisk0" => 128 * KIB,
        "tpmstate0" => 4 * MIB,
        _ => guest.kind.pick(size.next_multiple_of(KIB), size - size % MIB),
    };
    let storage = cluster.storage(id)?;
    let format = match guest.kind {
        GuestType::Vm if key == "tpmstate0" && cluster.major == 8 => "raw",
        GuestType::Vm => property(drive, "format").unwrap_or(storage.default_format()),
        GuestType::Container => storage.container_format(size),
    };
    let mut volume = cluster.allocate(allocation(guest, id, format, size))?;
    if guest.kind == GuestType::Vm && guest.flag("template") {
        volume.volid = cluster.make_base(&guest.node, &volume.volid)?;
    }
    if key != "efidisk0" {
        return Ok(with_volume(cluster, guest.kind, key, drive, &Volume { size, ..volume }));
    }
    let drive = with_volume(cluster, guest.kind, key, drive, &volume);
    let has_keys = property(&drive, "pre-enrolled-keys") == Some("1");
    Ok(if has_keys && cluster.major >= 9 { with_enrolled_certificates(cluster, &drive) } else { drive })
}

/// An EFI disk's `ms-cert` tells what is enrolled, whatever was asked for. Only one with keys gets the newest.
pub fn with_enrolled_certificates(cluster: &Cluster, drive: &str) -> String {
    let has_keys = property(drive, "pre-enrolled-keys") == Some("1") && property(drive, "efitype") == Some("4m");
    cluster.fields(GuestType::Vm).reprint("efidisk0", drive, |drive| {
        drive.remove("ms-cert");
        if has_keys {
            drive.insert("ms-cert".into(), "2023k".into());
        }
    })
}

pub fn allocation<'a>(guest: &'a Guest, storage: &'a str, format: &'a str, size: u64) -> Allocation<'a> {
    Allocation { node: &guest.node, storage, kind: guest.kind, owner: guest.vmid, name: None, format, size }
}

fn allocate_cloudinit(cluster: &mut Cluster, guest: &Guest, storage: &str, name: &str, format: &str) -> Result<Volume> {
    cluster.allocate(Allocation { name: Some(name), ..allocation(guest, storage, format, 4 * MIB) })
}

/// Only a volume that was allocated for a container has a file system.
pub fn check_mountable(volume: &Volume) -> Result<()> {
    refuse_if!(!matches!(volume.format.as_str(), "raw" | "subvol"), "unsupported image format '{}'", volume.format);
    refuse_if!(
        volume.format == "raw" && volume.content != "rootdir",
        "command 'mount /dev/loop0' failed: exit code 32"
    );
    Ok(())
}

/// The image as a disk: with the size and the format of what it holds.
fn image_to_import(cluster: &Cluster, node: &str, origin: &str) -> Result<Volume> {
    refuse_if!(origin.starts_with('/'), "failed to stat '{origin}'");
    let ParsedVolume { storage, name, .. } = cluster.parse_volume(origin)?;
    let image = cluster.volumes.get(&cluster.volume_key(node, origin)?);
    let image = image.ok_or_else(|| failure!("failed to stat '{}'", storage.path_of(&name)))?;
    refuse_if!(is_cloudinit(origin), "cannot import from '{origin}' - cannot import from cloudinit disk");
    refuse_if!(
        cluster.guests.get(&name.owner).is_some_and(|owner| owner.node != node || owner.kind != GuestType::Vm),
        "cannot import from '{origin}' - owner VM {} not on local node",
        name.owner
    );
    let packed = origin.rsplit('.').next().filter(|_| name.format == "ova");
    let format = packed.unwrap_or(&image.format).to_owned();
    let mut size = image.virtual_size.unwrap_or(image.size);
    if let Some(appliance) = image.appliance.as_ref().filter(|_| packed.is_some()) {
        let file = origin.rsplit('/').next().unwrap_or_default();
        refuse_if!(!appliance.has_file(file), "error during extraction: command 'tar -x {file}' failed: exit code 2");
        size = appliance.disks.iter().find(|disk| disk.file == file).and_then(|disk| disk.size).unwrap_or(size);
    }
    Ok(Volume { size, format, appliance: None, ..image.clone() })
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

/// Copies a volume for `owner`, on that guest's node. A format that the storage lacks falls back to its default.
pub fn copy(
    cluster: &mut Cluster,
    original: &Volume,
    owner: &Guest,
    storage: &str,
    format: Option<&str>,
) -> Result<Volume> {
    let target = cluster.storage(storage)?;
    let format = match owner.kind {
        GuestType::Vm => target.nearest_format(format.unwrap_or(&original.format)),
        GuestType::Container => target.container_format(original.size),
    };
    if is_cloudinit(&original.volid) {
        // Only a file gets an extension here, which is why a volume chain refuses the copy.
        let stem = format!("vm-{}-cloudinit", owner.vmid);
        let name = if target.has_files() { target.with_extension(&stem, format) } else { stem };
        return allocate_cloudinit(cluster, owner, storage, &name, format);
    }
    let copy = cluster.allocate(allocation(owner, storage, format, original.size))?;
    cluster.write(&owner.node, &copy.volid, &original.data)?;
    Ok(copy)
}

/// A running VM's disk keeps its kind of AIO when it is copied, and some storages do not work with `io_uring`.
pub fn check_mirror(cluster: &Cluster, vm: &Guest, drive: &str, target: &str) -> Result<()> {
    let source = storage_of(drive);
    if vm.kind != GuestType::Vm || !vm.is_running() || is_cdrom(drive) || source == target {
        return Ok(());
    }
    let is_direct = matches!(property(drive, "cache"), None | Some("none" | "directsync"));
    let suits = |id| -> Result<bool> {
        let storage = cluster.storage(id)?;
        Ok(!matches!(storage.kind(), "lvm" | "cifs") && (is_direct || storage.get("krbd") != "1"))
    };
    let uses_io_uring = match property(drive, "aio") {
        Some(aio) => aio == "io_uring",
        // Newer machines choose again for the copy.
        None => hardware::machine_version(cluster, vm) < (10, 0) && suits(source)?,
    };
    refuse_if!(
        uses_io_uring && !suits(target)?,
        "target storage is known to cause issues with aio=io_uring (used by current drive)"
    );
    Ok(())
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
