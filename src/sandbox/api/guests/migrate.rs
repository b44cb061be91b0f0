//! Moving a guest to another node, with the volumes that the two nodes do not share.

use std::collections::BTreeMap;

use super::{drives, job, power, with_config_lock};
use crate::sandbox::api::call::{Answer, Call};
use crate::sandbox::api::ha::{Request, intercept};
use crate::sandbox::error::{Error, Result, refuse_if};
use crate::sandbox::jobs::JobOutcome;
use crate::sandbox::state::Cluster;
use crate::sandbox::state::guest::{Guest, GuestType, is_cloudinit, is_removable, volume_of};
use crate::sandbox::state::volumes::{ParsedVolume, Volume};
use crate::sandbox::text::{default_property, is_slot, property};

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
    if call.get("target-storage").is_some_and(|map| map != "1") {
        cluster.require(&call.caller, &format!("/vms/{}", guest.vmid), "VM.Config.Disk")?;
    }
    refuse_if!(
        kind == GuestType::Vm && guest.is_running() && !call.flag("online"),
        "can't migrate running VM without --online"
    );
    refuse_if!(
        guest.is_running() && !call.flag("online") && !call.flag("restart"),
        "can't migrate running container without --online or --restart"
    );
    let mut locations = Vec::new();
    for volid in guest.drives().filter_map(|(_, drive)| drives::stored_volume(drive)) {
        let from = drives::storage_of(volid);
        let to = destination(cluster, call, volid);
        cluster.storage_on(to, target)?;
        if from != to {
            drives::check_destination(cluster, call, to, target)?;
        }
        if !cluster.is_shared(volid) {
            locations.push(cluster.location(to, target));
        }
    }
    if let Some(request) = intercept(cluster, call, Request::Migrate(target.to_owned())) {
        return Ok(request);
    }
    let job = with_config_lock(job(call, |cluster, call| finish(cluster, call).map_err(aborted)), call, "migrate");
    Ok(Answer::Task(job.using(locations).task(call.node(), kind.pick("qmigrate", "vzmigrate"), call.vmid())))
}

/// The exit status says only that it failed. The reason is in the log.
fn aborted(cause: Error) -> Error {
    let log = vec![format!("ERROR: migration aborted (duration 00:00:00): {cause}")];
    Error { log, ..Error::new("migration aborted") }
}

/// The storage that a volume ends up on, by a map such as `fast` or `local-lvm:fast,slow`.
fn destination<'a>(cluster: &Cluster, call: &'a Call, volid: &'a str) -> &'a str {
    let own = drives::storage_of(volid);
    if cluster.is_shared(volid) || cluster.parse_volume(volid).is_ok_and(|volume| volume.name.owner == 0) {
        return own;
    }
    let entries = || call.list(call.kind().pick("targetstorage", "target-storage"));
    let mapped = entries().find_map(|entry| entry.strip_prefix(own)?.strip_prefix(':'));
    mapped.or_else(|| entries().find(|entry| !entry.contains(':') && *entry != "1")).unwrap_or(own)
}

fn check_devices(call: &Call, guest: &Guest) -> Result<()> {
    for (key, value) in guest.config.iter().filter(|(key, _)| is_slot(key, "hostpci") || is_slot(key, "usb")) {
        let local = default_property(value, "host").is_some_and(|host| !host.eq_ignore_ascii_case("spice"));
        refuse_if!(local && !call.flag("force"), "can't migrate VM which uses local devices: {key}");
        let mapped = property(value, "mapping").is_some();
        refuse_if!(
            mapped && guest.is_running(),
            "can't live migrate running VM which uses following mapped devices: {key}"
        );
    }
    Ok(())
}

/// The volumes that have to be copied, by ID.
fn local_volumes(cluster: &Cluster, call: &Call, guest: &Guest) -> Result<BTreeMap<String, Volume>> {
    let live = guest.kind == GuestType::Vm && guest.is_running();
    let mut volumes = BTreeMap::new();
    for (key, drive) in guest.mentioned_drives() {
        let volid = volume_of(drive);
        if volid == "none" || cluster.is_shared(volid) || property(drive, "shared") == Some("1") {
            continue;
        }
        let refusal = format!("can't migrate local disk '{volid}'");
        refuse_if!(is_removable(drive), "{refusal}: local cdrom image");
        refuse_if!(
            volid.starts_with('/') && guest.kind == GuestType::Container,
            "cannot migrate local bind mount point '{key}'"
        );
        refuse_if!(volid.starts_with('/'), "{refusal}: local file/device");
        let ParsedVolume { storage, name, .. } = cluster.parse_volume(volid)?;
        refuse_if!(name.owner != guest.vmid, "{refusal}: owned by other VM (owner = VM {})", name.owner);
        refuse_if!(cluster.has_linked_clones(&guest.node, volid), "{refusal}: referenced by linked clone(s)");
        let volume = cluster.volume(&guest.node, volid)?;
        refuse_if!(
            volume.base.is_some(),
            "can't migrate '{volid}' as it's a clone of '{}'",
            volume.base.clone().unwrap_or_default()
        );
        let keeps_snapshots = !live && (volume.format == "qcow2" || storage.kind() == "zfspool");
        refuse_if!(guest.is_in_snapshot(volid) && !keeps_snapshots, "{refusal}: non-migratable snapshot exists");
        let needs_consent = live && !is_cloudinit(drive) && !is_slot(key, "unused") && !call.flag("with-local-disks");
        refuse_if!(needs_consent, "can't live migrate attached local disks without with-local-disks option");
        volumes.insert(volid.to_owned(), volume.clone());
    }
    Ok(volumes)
}

fn finish(cluster: &mut Cluster, call: &Call) -> Result<JobOutcome> {
    let mut guest = call.guest(cluster)?.clone();
    let target = call.text("target");
    refuse_if!(!cluster.is_online(target), "Can't connect to destination address using public key");
    let restarts = guest.kind == GuestType::Container && guest.is_running();
    refuse_if!(restarts && !call.flag("restart"), "lxc live migration is currently not implemented");
    check_devices(call, &guest)?;
    let volumes = local_volumes(cluster, call, &guest)?;
    if restarts {
        power::halt(cluster, &mut guest, "shutdown")?;
    }
    guest.node = target.to_owned();
    cluster.all_or_nothing(|cluster| {
        volumes.values().try_for_each(|volume| copy_to_target(cluster, call, &mut guest, volume))?;
        if guest.is_running() { power::check_hardware(cluster, &guest) } else { Ok(()) }
    })?;
    volumes.keys().try_for_each(|volid| cluster.free(call.node(), volid))?;
    guest.process = guest.process.map(|_| power::new_process());
    guest.config.remove("lock");
    cluster.record("migrate", &guest);
    cluster.save(guest.clone());
    if restarts {
        power::boot(cluster, guest)?;
    }
    Ok(JobOutcome::default())
}

/// Copies a volume to the guest's new node. It keeps its name if it stays on its storage and the name is free.
fn copy_to_target(cluster: &mut Cluster, call: &Call, guest: &mut Guest, volume: &Volume) -> Result<()> {
    let storage = destination(cluster, call, &volume.volid);
    if storage == drives::storage_of(&volume.volid) && cluster.volume(&guest.node, &volume.volid).is_err() {
        return cluster.add_volume(cluster.volume_key(&guest.node, &volume.volid)?, volume.clone());
    }
    let copy = drives::copy(cluster, volume, guest, storage, None)?;
    let kind = guest.kind;
    let snapshots = guest.snapshots.values_mut().map(|snapshot| &mut snapshot.config);
    for (key, drive) in [&mut guest.config, &mut guest.pending].into_iter().chain(snapshots).flatten() {
        if (kind.is_drive(key) || is_slot(key, "unused")) && volume_of(drive) == volume.volid {
            *drive = drives::with_volume(cluster, kind, key, drive, &copy);
        }
    }
    Ok(())
}
