//! Writing a guest's config. Every change is first staged as pending, and then applied where it can be.

use super::drives::Disposal;
use super::privileges::{ContainerMode, PrivilegeCheck};
use super::{drives, job, options, pending};
use crate::sandbox::api::call::{Answer, Call};
use crate::sandbox::error::{Error, Result, failure, refuse_if};
use crate::sandbox::jobs::{Job, JobOutcome};
use crate::sandbox::state::Cluster;
use crate::sandbox::state::guest::{
    Guest, GuestType, boot_order, is_cloudinit, is_removable, memory_in_mib, print_boot_order, volume_of,
};
use crate::sandbox::text::{Map, is_slot, property};

pub fn put(cluster: &mut Cluster, call: &Call) -> Result<Answer> {
    prepare(cluster, call).map(Answer::After)
}

pub fn post(cluster: &mut Cluster, call: &Call) -> Result<Answer> {
    let job = prepare(cluster, call)?;
    let waits = call.number("background_delay").is_some_and(|delay| cluster.conditions.task_time.as_secs() < delay);
    Ok(if waits { Answer::After(job) } else { Answer::Task(job.task(call.node(), "qmconfig", call.vmid())) })
}

pub fn check_digest(call: &Call, guest: &Guest) -> Result<()> {
    if call.get("digest").is_none_or(|digest| digest.is_empty() || digest == guest.digest()) {
        Ok(())
    } else if guest.kind == GuestType::Vm && !call.path.ends_with("/move_disk") {
        Err(failure!("checksum mismatch (file change by other user?)"))
    } else {
        Err(failure!("detected modified configuration - file changed by other user? Try again."))
    }
}

fn deleted(call: &Call) -> impl Iterator<Item = &str> {
    call.list("delete").map(|key| if key == "cdrom" { "ide2" } else { key })
}

fn prepare(cluster: &Cluster, call: &Call) -> Result<Job> {
    let mut options = options::sent(cluster, call)?;
    options.entry("tags".into()).and_modify(|tags| *tags = options::tags(cluster, tags));
    check_names(cluster, call, &options)?;
    let guest = check_state(cluster, call, &options)?;

    let privileges = PrivilegeCheck::for_guest(cluster, call, guest.vmid);
    let written = options.iter().map(|(key, value)| (key.as_str(), Some(value.as_str())));
    for (key, new) in written.chain(deleted(call).chain(call.list("revert")).map(|key| (key, None))) {
        privileges.check_option(key, guest.latest(key), new, ContainerMode::from_option(guest.flag("unprivileged")))?;
        if key == "tags" {
            privileges.check_tags(guest.latest(key), new)?;
        }
    }
    let mut locations = drives::check(cluster, call, &options)?;
    let freed = deleted(call).filter(|key| is_slot(key, "unused")).filter_map(|key| guest.get(key));
    locations.extend(freed.map(|volid| cluster.location(drives::storage_of(volid), &guest.node)));
    Ok(job(call, move |cluster, call| finish(cluster, call, options)).using(locations))
}

/// Each option may be named once: to be set, deleted or reverted.
fn check_names(cluster: &Cluster, call: &Call, options: &Map) -> Result<()> {
    refuse_if!(options.is_empty() && deleted(call).chain(call.list("revert")).next().is_none(), "no options specified");
    for (role, key) in deleted(call).map(|key| ("delete", key)).chain(call.list("revert").map(|key| ("revert", key))) {
        let problem = if !cluster.fields(call.kind()).contains(key) {
            format!("unknown option '{key}'")
        } else if options.contains_key(key) {
            format!("you can't use '-{key}' and -{role} {key}' at the same time")
        } else if role == "delete" && call.list("revert").any(|reverted| reverted == key) {
            format!("you can't use '-delete {key}' and '-revert {key}' at the same time")
        } else {
            continue;
        };
        return Err(Error::parameter(role, problem));
    }
    Ok(())
}

/// The checks that run before the reply, and again once the file lock is held.
fn check_state<'a>(cluster: &'a Cluster, call: &Call, options: &Map) -> Result<&'a Guest> {
    check_digest(call, call.guest(cluster)?)?;
    let guest = call.unlocked_guest(cluster)?;
    if options.contains_key("memory") || options.contains_key("balloon") {
        let value = |key| options.get(key).map(String::as_str).or(guest.latest(key));
        let balloon = value("balloon").and_then(|balloon| balloon.parse().ok()).unwrap_or(0);
        refuse_if!(
            memory_in_mib(value("memory")) < balloon,
            "balloon value too large (must be smaller than assigned memory)"
        );
    }
    Ok(guest)
}

fn finish(cluster: &mut Cluster, call: &Call, mut options: Map) -> Result<JobOutcome> {
    let mut guest = check_state(cluster, call, &options)?.clone();
    if guest.kind == GuestType::Vm
        && let Some(ostype) = call.get("ostype").filter(|_| !options.contains_key("machine"))
        && let Some(machine) = options::pinned_machine(cluster, ostype, guest.latest("machine"))
    {
        options.insert("machine".into(), machine);
    }
    // A VM's write also applies what others left pending. A container's applies only what it names.
    let selected = |key: &str| {
        call.kind() == GuestType::Vm || options.contains_key(key) || deleted(call).any(|named| named == key)
    };
    let outcome =
        stage(cluster, call, &mut guest, &options).and_then(|()| pending::apply(cluster, &mut guest, selected));
    // Nor is a VM's write atomic: what came before an error stays.
    if outcome.is_ok() || guest.kind == GuestType::Vm {
        cluster.save(guest);
    }
    outcome.map(|()| JobOutcome::default())
}

fn stage(cluster: &mut Cluster, call: &Call, guest: &mut Guest, options: &Map) -> Result<()> {
    for key in call.list("revert") {
        revert_pending(cluster, guest, key)?;
    }
    for key in deleted(call) {
        stage_deletion(cluster, call, guest, key)?;
    }
    for (key, value) in options {
        match guest.kind {
            GuestType::Vm => check_vm_value(guest, key, value, options)?,
            GuestType::Container => check_container_value(guest, key)?,
        }
        stage_value(cluster, guest, key, value)?;
    }
    Ok(())
}

/// Drops a pending change. A volume that was allocated for it becomes unused.
fn revert_pending(cluster: &mut Cluster, guest: &mut Guest, key: &str) -> Result<()> {
    guest.deletions.remove(key);
    match guest.pending.remove(key) {
        Some(drive) if guest.kind.is_drive(key) && guest.get(key).map(volume_of) != Some(volume_of(&drive)) => {
            drives::release(cluster, guest, &drive, Disposal::KeepAsUnused)
        }
        _ => Ok(()),
    }
}

/// Writing the value in force leaves nothing pending.
fn set_pending(guest: &mut Guest, key: &str, value: String) {
    if guest.get(key).unwrap_or_default() == value {
        guest.pending.remove(key);
    } else {
        guest.pending.insert(key.to_owned(), value);
    }
}

fn stage_deletion(cluster: &mut Cluster, call: &Call, guest: &mut Guest, key: &str) -> Result<()> {
    if guest.kind == GuestType::Container {
        refuse_if!(matches!(key, "memory" | "rootfs" | "ostype"), "unable to delete required option '{key}'");
        refuse_if!(key == "unprivileged", "unable to delete read-only option: '{key}'");
    }
    let Some(value) = guest.latest(key).map(str::to_owned) else { return Ok(()) };
    let unused = is_slot(key, "unused");
    if unused || guest.kind.is_drive(key) {
        guest.check_unprotected(&match guest.kind {
            GuestType::Vm if unused => format!("can't remove unused disk '{value}'"),
            GuestType::Vm => format!("can't remove drive '{key}'"),
            GuestType::Container => format!("can't remove {} drive '{key}'", guest.title()),
        })?;
    }
    if unused {
        drives::release(cluster, guest, &value, Disposal::Destroy)?;
        guest.config.remove(key);
        return Ok(());
    }
    revert_pending(cluster, guest, key)?;
    if guest.config.contains_key(key) {
        guest.deletions.insert(key.to_owned(), call.flag("force"));
    }
    let mut order = boot_order(guest.latest("boot"));
    if order.extract_if(.., |device| *device == key).count() > 0 {
        let order = print_boot_order(&order);
        set_pending(guest, "boot", order);
    }
    Ok(())
}

fn check_vm_value(vm: &Guest, key: &str, value: &str, options: &Map) -> Result<()> {
    if key == "boot" {
        for device in boot_order(Some(value)) {
            let exists =
                options.contains_key(device) || (vm.latest(device).is_some() && !vm.deletions.contains_key(device));
            refuse_if!(!exists, "invalid bootorder: device '{device}' does not exist'");
        }
    } else if key == "tpmstate0" {
        let version = |drive| property(drive, "version").unwrap_or("v1.2");
        let changed =
            vm.get(key).is_some_and(|old| volume_of(old) == volume_of(value) && version(old) != version(value));
        refuse_if!(changed, "cannot change TPM state version after creation");
    } else if GuestType::Vm.is_drive(key) && is_cloudinit(value) {
        let mut drives = vm.config.iter().chain(&vm.pending).filter(|(slot, _)| GuestType::Vm.is_drive(slot));
        let other =
            drives.find(|(slot, drive)| is_cloudinit(drive) && *slot != key && !vm.deletions.contains_key(*slot));
        if let Some((slot, _)) = other {
            return Err(failure!("{key} - cloud-init drive is already attached at '{slot}'"));
        }
    }
    Ok(())
}

fn check_container_value(container: &Guest, key: &str) -> Result<()> {
    refuse_if!(key == "unprivileged", "unable to modify read-only option: '{key}'");
    if GuestType::Container.is_drive(key) {
        container.check_unprotected(&format!("can't update {} drive '{key}'", container.title()))?;
    }
    Ok(())
}

fn stage_value(cluster: &mut Cluster, guest: &mut Guest, key: &str, value: &str) -> Result<()> {
    // A container's rootfs is stored as sent: nothing is allocated for it.
    let is_drive = guest.kind.is_drive(key) && key != "rootfs";
    let value = if is_drive { drives::allocate_or_find(cluster, guest, key, value)? } else { value.to_owned() };
    revert_pending(cluster, guest, key)?;
    let mut order = boot_order(guest.latest("boot"));
    if is_drive && is_removable(&value) && !order.contains(&key) {
        order.push(key);
        let order = print_boot_order(&order);
        set_pending(guest, "boot", order);
    }
    set_pending(guest, key, value);
    Ok(())
}
