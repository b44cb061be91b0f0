//! Writing a guest's config. Every change is first staged as pending, and then applied where it can be.

use super::drives::Disposal;
use super::privileges::{ContainerMode, PrivilegeCheck};
use super::{checks, drives, hardware, job, options, pending, suspend};
use crate::sandbox::api::call::{Answer, Call};
use crate::sandbox::error::{Error, Result, failure, refuse_if};
use crate::sandbox::jobs::{Job, JobOutcome};
use crate::sandbox::state::Cluster;
use crate::sandbox::state::guest::{
    Guest, GuestType, boot_order, is_removable, memory_in_mib, print_boot_order, volume_of,
};
use crate::sandbox::text::{Map, is_slot};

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
    if let Some(script) = call.get("hookscript").filter(|_| call.kind() == GuestType::Vm) {
        checks::hookscript(cluster, script).map_err(|error| Error::parameter("hookscript", format!("{error}\n")))?;
    }
    let guest = call.guest(cluster)?;
    // A VM's privileges are checked before its lock, and a container's after.
    if guest.kind == GuestType::Container {
        check_state(cluster, call, &options)?;
    }

    let privileges = PrivilegeCheck::for_guest(cluster, call, guest.vmid);
    let written = options.iter().map(|(key, value)| (key.as_str(), Some(value.as_str())));
    for (key, new) in written.chain(deleted(call).chain(call.list("revert")).map(|key| (key, None))) {
        privileges.check_option(key, guest.latest(key), new, ContainerMode::from_option(guest.flag("unprivileged")))?;
        if key == "tags" {
            privileges.check_tags(guest.latest(key), new)?;
        }
    }
    let mut locations = drives::check(cluster, call, &options)?;
    checks::cpu_model(cluster, call, guest.get("cpu"), call.get("cpu"))?;
    check_state(cluster, call, &options)?;
    let freed = deleted(call).filter(|key| is_slot(key, "unused")).filter_map(|key| guest.get(key));
    locations.extend(freed.map(|volid| cluster.location(drives::storage_of(volid), &guest.node)));
    Ok(job(call, move |cluster, call| finish(cluster, call, options)).using(locations))
}

/// Each option may be named once: to be set, deleted or reverted.
fn check_names(cluster: &Cluster, call: &Call, options: &Map) -> Result<()> {
    refuse_if!(options.is_empty() && deleted(call).chain(call.list("revert")).next().is_none(), "no options specified");
    for (role, key) in deleted(call).map(|key| ("delete", key)).chain(call.list("revert").map(|key| ("revert", key))) {
        let problem =
            if !cluster.fields(call.kind()).contains(key) && (key != "vmstate" || call.kind() != GuestType::Vm) {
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
    let guest = call.guest(cluster)?;
    check_digest(call, guest)?;
    if !guest.is_hibernated() || !deleted(call).any(|key| key == "vmstate") {
        call.unlocked_guest(cluster)?;
    }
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
    cluster.check_config_writable(&guest)?;
    if guest.kind == GuestType::Vm
        && !guest.pending.contains_key("machine")
        && !deleted(call).any(|key| key == "machine")
        && let Some(ostype) = call.get("ostype").filter(|_| !options.contains_key("machine"))
        && let Some(machine) = options::pinned_machine(cluster, ostype, guest.latest("machine"))
    {
        options.insert("machine".into(), machine);
    }
    // A write to a stopped VM also applies what others left pending. Any other applies only what it names.
    let applies_all = guest.kind == GuestType::Vm && !guest.is_running();
    let selected = |key: &str| applies_all || options.contains_key(key) || deleted(call).any(|named| named == key);
    let outcome =
        stage(cluster, call, &mut guest, &options).and_then(|()| pending::apply(cluster, &mut guest, selected));
    // Nor is a VM's write atomic: what came before an error stays.
    if outcome.is_ok() || guest.kind == GuestType::Vm {
        cluster.save(guest.clone());
    }
    outcome?;
    // Only after its config is written does a container turn out to have a NIC that cannot work.
    for (key, nic) in guest.slots("net").filter(|_| guest.kind == GuestType::Container) {
        hardware::check_nic(cluster, &guest, key, nic)?;
    }
    Ok(JobOutcome::default())
}

fn stage(cluster: &mut Cluster, call: &Call, guest: &mut Guest, options: &Map) -> Result<()> {
    // Drives that come and go edit the boot order that is in force, and what they make of it replaces a pending one.
    let in_force = guest.get("boot").map(str::to_owned);
    let mut order = boot_order(in_force.as_deref());
    let is_vm = guest.kind == GuestType::Vm;
    let (added, changed): (Vec<_>, Vec<_>) = call.list("revert").partition(|key| is_vm && guest.get(key).is_none());
    for key in changed {
        revert_pending(cluster, guest, key)?;
    }
    for key in deleted(call).chain(added) {
        let existed = guest.latest(key).is_some();
        stage_deletion(cluster, call, guest, key)?;
        if existed && order.extract_if(.., |device| *device == key).count() > 0 {
            set_pending(guest, "boot", print_boot_order(&order));
        }
    }
    for (key, value) in options {
        if is_vm && guest.pending.get(key) == Some(value) {
            continue;
        }
        checks::option(cluster, guest, key, value)?;
        match guest.kind {
            GuestType::Vm if key == "boot" => stage_boot(call, guest, value, options)?,
            GuestType::Vm => stage_vm_value(cluster, guest, key, value)?,
            GuestType::Container => stage_container_value(cluster, guest, key, value)?,
        }
        if guest.kind.is_drive(key) && is_removable(value) && !order.is_empty() && !order.contains(&key.as_str()) {
            order.push(key);
            set_pending(guest, "boot", print_boot_order(&order));
        }
    }
    Ok(())
}

/// Drops a pending change. A volume that was allocated for it becomes unused.
fn revert_pending(cluster: &mut Cluster, guest: &mut Guest, key: &str) -> Result<()> {
    guest.deletions.remove(key);
    match guest.pending.remove(key) {
        Some(drive) if GuestType::Vm.is_drive(key) && guest.get(key).map(volume_of) != Some(volume_of(&drive)) => {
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
    if key == "vmstate" {
        guest.check_unprotected(&format!("can't remove vmstate '{value}'"))?;
        return suspend::discard_state(cluster, guest);
    }
    if unused {
        // A container lets go of a volume that a snapshot needs, where a VM refuses.
        if guest.kind == GuestType::Vm || !guest.is_in_snapshot(&value) {
            drives::release(cluster, guest, &value, Disposal::Destroy)?;
        }
        guest.config.remove(key);
        return Ok(());
    }
    // A container's pending value outlasts a delete.
    if guest.kind == GuestType::Vm {
        revert_pending(cluster, guest, key)?;
    }
    if guest.config.contains_key(key) {
        guest.deletions.insert(key.to_owned(), call.flag("force"));
    }
    Ok(())
}

/// An order replaces the legacy settings.
fn stage_boot(call: &Call, vm: &mut Guest, boot: &str, options: &Map) -> Result<()> {
    let order = boot_order(Some(boot));
    for device in &order {
        let exists = options.contains_key(*device) || vm.latest(device).is_some();
        refuse_if!(
            !exists || deleted(call).any(|key| key == *device),
            "invalid bootorder: device '{device}' does not exist'"
        );
    }
    if !order.is_empty() && vm.config.contains_key("bootdisk") {
        vm.deletions.insert("bootdisk".into(), false);
    }
    vm.deletions.remove("boot");
    set_pending(vm, "boot", if order.is_empty() { boot.to_owned() } else { print_boot_order(&order) });
    Ok(())
}

fn stage_vm_value(cluster: &mut Cluster, vm: &mut Guest, key: &str, value: &str) -> Result<()> {
    let value =
        if vm.kind.is_drive(key) { drives::allocate_or_find(cluster, vm, key, value)? } else { value.to_owned() };
    revert_pending(cluster, vm, key)?;
    set_pending(vm, key, value);
    Ok(())
}

/// A mount point is staged as it was sent, and a rootfs stays so: nothing is allocated for it.
fn stage_container_value(cluster: &Cluster, container: &mut Guest, key: &str, value: &str) -> Result<()> {
    refuse_if!(key == "unprivileged", "unable to modify read-only option: '{key}'");
    if container.kind.is_drive(key) {
        container.check_unprotected(&format!("can't update {} drive '{key}'", container.title()))?;
        let id = drives::storage_of(value);
        refuse_if!(
            !value.starts_with('/') && !cluster.storage(id)?.holds("rootdir"),
            "storage '{id}' does not allow content type 'rootdir' (Container)"
        );
        checks::id_map(value)?;
    }
    container.deletions.remove(key);
    set_pending(container, key, value.to_owned());
    Ok(())
}
