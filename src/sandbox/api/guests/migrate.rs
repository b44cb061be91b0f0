//! Moving a guest to another node, with the volumes that the two nodes do not share.

use std::collections::BTreeMap;

use super::{devices, drives, hardware, job, power, with_config_lock};
use crate::sandbox::api::call::{Answer, Call};
use crate::sandbox::api::ha::{Request, intercept};
use crate::sandbox::error::{Error, Result, failure, refuse_if};
use crate::sandbox::generate::now;
use crate::sandbox::jobs::JobOutcome;
use crate::sandbox::state::Cluster;
use crate::sandbox::state::guest::{Guest, GuestType, Process, is_cdrom, is_cloudinit, is_removable, volume_of};
use crate::sandbox::state::plugins::{Plugin, Snapshots};
use crate::sandbox::state::volumes::{ParsedVolume, Volume};
use crate::sandbox::text::{format_time, join, map_of, property};

pub fn migrate(cluster: &mut Cluster, call: &Call) -> Result<Answer> {
    let kind = call.kind();
    let target = call.text("target");
    if target == call.node() {
        return Err(Error::parameter("target", "target is local node."));
    }
    cluster.check_node_exists(target)?;
    call.reserve_for_root(&["force", "migration_type", "migration_network"])?;
    // A container's lock is noticed only by the task.
    let guest = if kind == GuestType::Vm { call.unlocked_guest(cluster)? } else { call.guest(cluster)? };
    refuse_if!(
        kind == GuestType::Vm && guest.is_running() && !call.flag("online"),
        "can't migrate running VM without --online"
    );
    refuse_if!(
        guest.is_running() && !call.flag("online") && !call.flag("restart"),
        "can't migrate running container without --online or --restart"
    );
    let named: Vec<_> = storage_map(call).filter(|entry| *entry != "1").collect();
    for entry in &named {
        cluster.require(&call.caller, &format!("/vms/{}", guest.vmid), "VM.Config.Disk")?;
        let id = entry.rsplit(':').next().unwrap_or(entry);
        let holds = cluster.storage_on(id, target)?.holds(kind.content());
        cluster.require(&call.caller, &format!("/storage/{id}"), "Datastore.AllocateSpace")?;
        refuse_if!(!holds, "storage '{id}' does not support {}", kind.pick("vm images", "CT rootdirs"));
    }
    if kind == GuestType::Vm && named.is_empty() {
        check_storages(cluster, call, guest.drives())?;
    }
    if let Some(request) = intercept(cluster, call, Request::Migrate(target.to_owned())) {
        return Ok(request);
    }
    let volumes = guest.drives().filter_map(|(_, drive)| drives::stored_volume(drive));
    let local = volumes.filter(|volid| !cluster.is_shared(volid));
    let locations: Vec<_> = local.map(|volid| cluster.location(destination(cluster, call, volid), target)).collect();
    let job = with_config_lock(job(call, finish), call, "migrate");
    Ok(Answer::Task(job.using(locations).task(call.node(), kind.pick("qmigrate", "vzmigrate"), call.vmid())))
}

/// Migrates a guest as the HA manager does, which takes local disks along and overlooks local devices.
pub fn on_behalf_of_ha(cluster: &mut Cluster, guest: &Guest, target: &str) -> Result<()> {
    let Guest { node, kind, vmid, .. } = guest;
    let path = format!("/nodes/{node}/{}/{vmid}/migrate", kind.name());
    let id = vmid.to_string();
    let params =
        [("node", node.as_str()), ("vmid", &id), ("target", target), ("force", "1"), ("with-local-disks", "1")];
    finish(cluster, &Call::new("POST", &path, map_of(params))).map(drop)
}

/// An exit status that says only that it failed. The reason is in the log, where each line has its time.
fn logged(status: &str, lines: impl IntoIterator<Item = String>) -> Error {
    let time = format_time(now(), "%F %T");
    Error { log: lines.into_iter().map(|line| format!("{time} {line}")).collect(), ..Error::new(status) }
}

/// The failure of a migration that had not yet started anything on the target.
fn aborted(cause: Error) -> Error {
    let last = format!("ERROR: migration aborted (duration 00:00:00): {cause}");
    logged("migration aborted", cause.log.into_iter().chain([last]))
}

/// The failure to start the guest on the target.
fn troubled(cause: Error) -> Error {
    let last = "ERROR: migration finished with problems (duration 00:00:00)".to_owned();
    logged("migration problems", [cause.to_string(), "ERROR: remote command failed with exit code 255".into(), last])
}

/// The entries of a map such as `fast` or `local-lvm:fast,slow`.
fn storage_map(call: &Call) -> impl Iterator<Item = &str> {
    call.list(call.kind().pick("targetstorage", "target-storage"))
}

/// The storage that a volume ends up on.
fn destination<'a>(cluster: &Cluster, call: &'a Call, volid: &'a str) -> &'a str {
    let own = drives::storage_of(volid);
    if cluster.is_shared(volid) {
        return own;
    }
    let mapped = storage_map(call).find_map(|entry| entry.strip_prefix(own)?.strip_prefix(':'));
    mapped.or_else(|| storage_map(call).find(|entry| !entry.contains(':') && *entry != "1")).unwrap_or(own)
}

/// The target needs a storage for each volume, with the right content type.
fn check_storages<'a>(cluster: &Cluster, call: &Call, drives: impl Iterator<Item = (&'a str, &'a str)>) -> Result<()> {
    for volid in drives.filter_map(|(_, drive)| drives::stored_volume(drive)) {
        cluster.storage_on(drives::storage_of(volid), call.node())?;
        let id = destination(cluster, call, volid);
        let content = call.kind().pick(cluster.parse_volume(volid)?.name.content, "rootdir");
        refuse_if!(
            !cluster.storage_on(id, call.text("target"))?.holds(content),
            "{volid}: content type '{content}' is not available on storage '{id}'"
        );
    }
    Ok(())
}

/// Whether a drive has a medium that only its own node can read.
pub fn is_local(cluster: &Cluster, drive: &str) -> bool {
    let volid = volume_of(drive);
    volid != "none" && !cluster.is_shared(volid) && property(drive, "shared") != Some("1")
}

/// Older machines cannot take the state of a VNC clipboard along.
pub fn is_tied_by_clipboard(cluster: &Cluster, vm: &Guest) -> bool {
    let has_clipboard = vm.get("vga").and_then(|vga| property(vga, "clipboard")).is_some();
    has_clipboard && vm.is_running() && hardware::machine_version(cluster, vm) < (10, 1)
}

fn check_vm(cluster: &Cluster, call: &Call, vm: &Guest) -> Result<()> {
    let target = call.text("target");
    devices::check_defined(cluster, vm)?;
    let is_mapped = |key: &&str| devices::mapped(vm).any(|(mapped, _)| mapped == *key);
    let local = join(devices::local(cluster, vm).into_iter().filter(|key| !is_mapped(key)), ", ");
    refuse_if!(!local.is_empty() && !call.flag("force"), "can't migrate VM which uses local devices: {local}");
    let missing = devices::missing_on(cluster, vm, target).join(", ");
    refuse_if!(!missing.is_empty(), "can't migrate to '{target}': missing mapped devices {missing}");
    let fixed = devices::mapped(vm).filter(|(_, mapping)| !mapping.migrates_live(cluster));
    let fixed = join(fixed.map(|(key, mapping)| format!("{key}:{}", mapping.id)), ", ");
    refuse_if!(
        vm.is_running() && !fixed.is_empty(),
        "can't live migrate running VM which uses following mapped devices: {fixed}"
    );
    refuse_if!(
        is_tied_by_clipboard(cluster, vm),
        "VMs with 'clipboard' set to 'vnc' are not live migratable with QEMU/machine versions older than 10.1!"
    );
    Ok(())
}

fn check_container(call: &Call, container: &Guest) -> Result<()> {
    refuse_if!(container.is_running() && call.flag("online"), "lxc live migration is currently not implemented");
    for (key, mount) in container.drives().filter(|(_, mount)| mount.starts_with('/')) {
        let kind = if mount.starts_with("/dev/") { "device" } else { "bind" };
        refuse_if!(property(mount, "shared") != Some("1"), "cannot migrate local {kind} mount point '{key}'");
    }
    Ok(())
}

/// What is asked before a running container is shut down.
fn prepare(cluster: &Cluster, call: &Call, guest: &Guest) -> Result<()> {
    match guest.kind {
        GuestType::Vm => check_vm(cluster, call, guest)?,
        GuestType::Container => check_container(call, guest)?,
    }
    check_storages(cluster, call, guest.mentioned_drives())?;
    refuse_if!(!cluster.is_online(call.text("target")), "Can't connect to destination address using public key");
    Ok(())
}

/// Whether QEMU copies the volume while the VM runs. All others are sent from one storage to the other.
fn is_mirrored(guest: &Guest, volid: &str) -> bool {
    let mut disks = guest.drives().filter(|(key, drive)| *key != "tpmstate0" && !is_cdrom(drive));
    guest.is_running() && disks.any(|(_, drive)| volume_of(drive) == volid)
}

fn check_volume(cluster: &Cluster, call: &Call, guest: &Guest, drive: &str) -> Result<Volume> {
    let volid = volume_of(drive);
    refuse_if!(volid == "cdrom", "can't migrate local cdrom drive");
    refuse_if!(volid.starts_with('/'), "local file/device");
    refuse_if!(is_removable(drive), "local cdrom image");
    let volume = cluster.volume(&guest.node, volid)?;
    let ParsedVolume { storage, name, .. } = cluster.parse_volume(volid)?;
    let owner = guest.kind.pick("VM (owner = VM", "guest (owner =");
    refuse_if!(name.owner != guest.vmid, "owned by other {owner} {})", name.owner);
    if guest.is_in_snapshot(volid) && !is_cloudinit(drive) {
        refuse_if!(guest.is_running(), "online storage migration not possible if non-replicated snapshot exists");
        let is_inside = volume.format == "qcow2" && !storage.has_volume_chains();
        let is_sent = matches!(storage.plugin(), Plugin::Zfs | Plugin::Btrfs);
        refuse_if!(!is_inside && !is_sent, "non-migratable snapshot exists");
    }
    refuse_if!(cluster.has_linked_clones(&guest.node, volid), "referenced by linked clone(s)");
    if let Some(base) = &volume.base {
        let base = cluster.parse_volume(base)?.name.short_name;
        return Err(failure!("{}clone of '{base}'", guest.kind.pick("it's a ", "")));
    }
    refuse_if!(
        is_mirrored(guest, volid) && !call.flag("with-local-disks"),
        "can't live migrate attached local disks without with-local-disks option"
    );
    Ok(volume.clone())
}

/// The volumes that have to be copied. Why one cannot be is logged, but not as an error.
fn local_volumes(cluster: &Cluster, call: &Call, guest: &Guest) -> Result<Vec<Volume>> {
    let local = guest.mentioned_drives().map(|(_, drive)| drive).filter(|drive| is_local(cluster, drive));
    // A container's pending mount point has no volume yet.
    let local = local.filter(|drive| guest.kind == GuestType::Vm || drives::stored_volume(drive).is_some());
    let mut volumes = Vec::new();
    let mut log = Vec::new();
    for (volid, drive) in local.map(|drive| (volume_of(drive), drive)).collect::<BTreeMap<_, _>>() {
        match check_volume(cluster, call, guest, drive) {
            Ok(volume) => volumes.push(volume),
            Err(why) => log.push(format!("can't migrate local {} '{volid}': {why}", guest.kind.pick("disk", "volume"))),
        }
    }
    if log.is_empty() {
        return Ok(volumes);
    }
    let message = guest
        .kind
        .pick("Problem found while scanning volumes - can't migrate VM - check log", "can't migrate CT - check log");
    log.push(format!("ERROR: {message}"));
    Err(Error { log, ..Error::new(message) })
}

fn finish(cluster: &mut Cluster, call: &Call) -> Result<JobOutcome> {
    let mut guest = call.guest(cluster)?.clone();
    prepare(cluster, call, &guest).map_err(aborted)?;
    guest.config.remove("lock");
    let restarts = guest.kind == GuestType::Container && guest.is_running();
    if restarts {
        power::halt(cluster, &mut guest, "shutdown");
    }
    let moved = transfer(cluster, call, guest.clone());
    if restarts {
        // It starts again wherever it is now.
        let started = power::boot(cluster, moved.as_ref().unwrap_or(&guest).clone());
        return moved.and(started.map_err(troubled)).map(|()| JobOutcome::default());
    }
    moved.map(|_| JobOutcome::default())
}

/// Moves the guest and its volumes, and returns it as it is on the target.
fn transfer(cluster: &mut Cluster, call: &Call, mut guest: Guest) -> Result<Guest> {
    let volumes = local_volumes(cluster, call, &guest).map_err(aborted)?;
    guest.node = call.text("target").to_owned();
    cluster.all_or_nothing(|cluster| {
        volumes.iter().try_for_each(|volume| copy_to_target(cluster, call, &mut guest, volume)).map_err(aborted)?;
        if guest.is_running() { hardware::check(cluster, &guest).map_err(troubled) } else { Ok(()) }
    })?;
    volumes.iter().try_for_each(|volume| cluster.free(call.node(), &volume.volid))?;
    guest.process = guest.process.map(|process| Process { state: process.state, ..power::new_process() });
    cluster.turn_replication(guest.vmid, call.node(), &guest.node);
    cluster.record("migrate", &guest);
    cluster.save(guest.clone());
    Ok(guest)
}

fn copy_to_target(cluster: &mut Cluster, call: &Call, guest: &mut Guest, volume: &Volume) -> Result<()> {
    let Volume { volid, format, .. } = volume;
    let id = destination(cluster, call, volid);
    let source = drives::storage_of(volid);
    let copy = if is_mirrored(guest, volid) && id != source {
        drives::copy(cluster, volume, guest, id, None)?
    } else {
        if !is_mirrored(guest, volid) {
            let has_snapshots =
                matches!(format.as_str(), "qcow2" | "vmdk") || (guest.is_in_snapshot(volid) && !is_cloudinit(volid));
            let snapshots = if has_snapshots { Snapshots::Sent } else { Snapshots::None };
            let possible = cluster.storage(source)?.check_transfer(cluster.storage(id)?, format, snapshots);
            possible.map_err(|why| failure!("storage migration for '{volid}' to storage '{id}' failed - {why}"))?;
        }
        cluster.receive(volume, &guest.node, id)?
    };
    let kind = guest.kind;
    let snapshots = guest.snapshots.values_mut().map(|snapshot| &mut snapshot.config);
    for (key, drive) in [&mut guest.config, &mut guest.pending].into_iter().chain(snapshots).flatten() {
        if kind.names_volume(key) && volume_of(drive) == volid {
            *drive = drive.replacen(volid, &copy.volid, 1);
        }
    }
    Ok(())
}
