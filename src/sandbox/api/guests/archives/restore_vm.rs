//! Restoring a VM. The disks that it replaces go before any data is read, and a failure is not cleaned up.

use super::{check_permission, check_source, claim, restore_firewall, save_restored};
use crate::sandbox::api::call::{Answer, Call};
use crate::sandbox::api::guests::options::{self, ExistingMac};
use crate::sandbox::api::guests::privileges::{ContainerMode, PrivilegeCheck};
use crate::sandbox::api::guests::{checks, drives, job, power};
use crate::sandbox::error::{Error, Result, failure, refuse_if};
use crate::sandbox::generate::uuid;
use crate::sandbox::jobs::JobOutcome;
use crate::sandbox::state::Cluster;
use crate::sandbox::state::archives::Archive;
use crate::sandbox::state::guest::{Guest, GuestType, is_cloudinit, volume_of};
use crate::sandbox::state::volumes::Volume;
use crate::sandbox::text::{Map, default_property, is_slot, map_of, parse_boolean, property};

pub fn start(cluster: &mut Cluster, call: &Call) -> Result<Answer> {
    let vmid = call.vmid();
    if let Some(id) = call.get("storage") {
        cluster.require(&call.caller, &format!("/storage/{id}"), "Datastore.AllocateSpace")?;
    }
    check_permission(cluster, call)?;
    let overrides = options::sent(cluster, call)?;
    if let Some(key) = overrides.keys().find(|key| GuestType::Vm.is_drive(key)) {
        return Err(Error::parameter(key, "option conflicts with option 'archive'"));
    }
    check_source(cluster, call, call.text("archive"))?;
    let archive = cluster.archive(call.node(), call.text("archive"), GuestType::Vm)?;
    let storages = archive.into_iter().flat_map(|archive| storages(call, archive));
    let locations: Vec<_> = storages.map(|id| cluster.location(id, call.node())).collect();
    let privileges = PrivilegeCheck::for_guest(cluster, call, vmid);
    for (key, value) in &overrides {
        privileges.check_option(key, None, Some(value), ContainerMode::Privileged)?;
    }
    checks::cpu_model(cluster, call, None, call.get("cpu"))?;
    claim(cluster, call).map_err(|error| error.prefixed(&format!("unable to restore VM {vmid} - ")))?;

    let (begin_call, begin_overrides) = (call.clone(), overrides.clone());
    let job = job(call, move |cluster, call| cluster.all_or_nothing(|cluster| finish(cluster, call, overrides)));
    let job = job.using(locations).beginning(move |cluster| begin(cluster, &begin_call, begin_overrides));
    let job = job.on_failure(move |cluster, error, _| {
        cluster.set_lock(vmid, None);
        error
    });
    Ok(Answer::Task(job.task(call.node(), "qmrestore", vmid)))
}

fn archive(cluster: &Cluster, call: &Call) -> Result<Archive> {
    let archive = cluster.archive(call.node(), call.text("archive"), GuestType::Vm)?;
    archive.cloned().ok_or_else(|| failure!("unable to read qemu-server.conf - No such file or directory"))
}

/// Without the parameter `storage`, a volume goes where it was when it was backed up.
fn destination<'a>(call: &'a Call, original: &'a str) -> &'a str {
    call.get("storage").unwrap_or(if original.is_empty() { "local" } else { original })
}

/// The storage of each volume that the restore makes.
fn storages<'a>(call: &'a Call, archive: &'a Archive) -> impl Iterator<Item = &'a str> {
    let cloudinit = archive.config.iter().filter(|(key, drive)| GuestType::Vm.is_drive(key) && is_cloudinit(drive));
    let originals = archive.disks.values().map(|disk| disk.storage.as_str());
    originals.chain(cloudinit.map(|(_, drive)| drives::storage_of(drive))).map(|id| destination(call, id))
}

/// Frees the volumes that will be replaced. Until the end the config is a placeholder, without even a lock.
fn begin(cluster: &mut Cluster, call: &Call, overrides: Map) -> Result<()> {
    let old = call.guest(cluster)?.clone();
    old.check_unprotected(&format!("unable to restore VM {} -", old.vmid))?;
    refuse_if!(old.is_running(), "unable to restore VM {} - vm is running", old.vmid);
    let archive = archive(cluster, call)?;
    let mut config = archive.config.clone();
    config.extend(overrides);
    check_devices(cluster, call, &config)?;
    restore_firewall(cluster, old.vmid, &archive);
    for id in storages(call, &archive) {
        refuse_if!(!cluster.storage(id)?.holds("images"), "Content type 'images' is not available on storage '{id}'");
        cluster.require(&call.caller, &format!("/storage/{id}"), "Datastore.AllocateSpace")?;
    }

    let placeholder = Guest::new(GuestType::Vm, &old.node, old.vmid, map_of([("memory", "128")]));
    cluster.save(Guest { pool: old.pool.clone(), ..placeholder });
    let is_replaced =
        |slot: &str| archive.disks.contains_key(slot) || archive.config.get(slot).is_some_and(|it| is_cloudinit(it));
    let replaced = old.drives().filter(|(slot, _)| is_replaced(slot)).map(|(_, drive)| drive);
    let saved_memory = old.snapshots.values().filter_map(|snapshot| snapshot.config.get("vmstate"));
    for drive in replaced.chain(saved_memory.map(String::as_str)) {
        if drives::is_owned(cluster, &old, drive) {
            // One that cannot be freed stays, and comes back as unused.
            cluster.free(&old.node, volume_of(drive)).ok();
        }
    }
    Ok(())
}

/// Of the archive's own options, only bridges and devices take a privilege.
fn check_devices(cluster: &Cluster, call: &Call, config: &Map) -> Result<()> {
    let privileges = PrivilegeCheck::for_guest(cluster, call, call.vmid());
    for (key, value) in config.iter().filter(|_| !call.caller.is_root()) {
        let is_real = default_property(value, "host").is_some_and(|host| !host.eq_ignore_ascii_case("spice"));
        refuse_if!(is_real && is_slot(key, "usb"), "only root can set '{key}' config for real devices");
        refuse_if!(is_real && is_slot(key, "hostpci"), "only root can set '{key}' config for non-mapped devices");
        privileges.check_attachment(key, value)?;
    }
    Ok(())
}

fn finish(cluster: &mut Cluster, call: &Call, mut overrides: Map) -> Result<JobOutcome> {
    let archive = archive(cluster, call)?;
    let mut vm = Guest::new(GuestType::Vm, call.node(), call.vmid(), archive.config.clone());
    for (slot, drive) in archive.config.iter().filter(|(key, _)| GuestType::Vm.is_drive(key)) {
        restore_drive(cluster, call, &archive, &mut vm, slot, drive)?;
    }
    if vm.get("vmgenid").is_some_and(|id| id != "0") {
        vm.set("vmgenid", uuid());
    }
    if call.flag("unique") {
        make_unique(cluster, &mut vm);
    }
    vm.config.append(&mut overrides);
    vm.config.retain(|_, value| !value.is_empty());
    adopt_unreferenced(cluster, &mut vm);
    save_restored(cluster, call, vm)?;
    Ok(JobOutcome { next: call.flag("start").then(|| power::start_task(call)), ..JobOutcome::default() })
}

/// A drive that is neither inside nor marked `backup=0` keeps naming the volume that the original had.
fn restore_drive(
    cluster: &mut Cluster,
    call: &Call,
    archive: &Archive,
    vm: &mut Guest,
    slot: &str,
    drive: &str,
) -> Result<()> {
    if property(drive, "backup").and_then(parse_boolean) == Some(false) {
        // Its line is commented out, which makes it part of the description.
        vm.config.remove(slot);
        let before = vm.get("description").map(|text| format!("{text}\n")).unwrap_or_default();
        vm.set("description", format!("{before}{slot}: {drive}"));
    } else if let Some(disk) = archive.disks.get(slot) {
        let original =
            Volume { format: disk.format.clone(), size: disk.size, data: disk.data.clone(), ..Volume::default() };
        let volume = drives::copy(cluster, &original, vm, destination(call, &disk.storage), None)?;
        vm.set(slot, drives::with_volume(cluster, GuestType::Vm, slot, drive, &volume));
    } else if is_cloudinit(drive) {
        let volid = volume_of(drive);
        let format = if volid.ends_with(".qcow2") { "qcow2" } else { "raw" };
        let original = Volume { volid: volid.into(), format: format.into(), ..Volume::default() };
        let volume = drives::copy(cluster, &original, vm, destination(call, drives::storage_of(volid)), None)?;
        vm.set(slot, drive.replacen(volid, &volume.volid, 1));
    }
    Ok(())
}

fn make_unique(cluster: &Cluster, vm: &mut Guest) {
    for (key, value) in &mut vm.config {
        if is_slot(key, "net") {
            *value = options::nic(cluster, GuestType::Vm, key, value, ExistingMac::Replace);
        } else if key == "smbios1" {
            *value = cluster.fields(GuestType::Vm).reprint(key, value, |smbios| {
                smbios.insert("uuid".into(), uuid());
            });
        }
    }
}

/// A restore ends with a rescan, which lists every other volume that bears the VMID as unused.
fn adopt_unreferenced(cluster: &Cluster, vm: &mut Guest) {
    let usable = cluster.storages.keys().filter(|id| cluster.active_storage(id, &vm.node).is_ok());
    let locations: Vec<_> = usable.map(|id| cluster.location(id, &vm.node)).collect();
    for location in &locations {
        for (key, volume) in cluster.volumes.at(location, Some(vm.vmid)) {
            let is_attached = vm.drives().any(|(_, drive)| volume_of(drive) == volume.volid);
            if !is_attached && !key.short_name.contains("-state-") {
                vm.add_unused(&volume.volid);
            }
        }
    }
}
