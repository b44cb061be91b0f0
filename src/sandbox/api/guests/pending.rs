//! Which pending changes take effect on a running guest, and putting them in force.

use std::collections::{BTreeMap, BTreeSet};

use super::drives::Disposal;
use super::hardware::{FIXED_MEMORY, has_hotplug};
use super::{cloudinit, drives, hardware};
use crate::sandbox::error::{Error, Result, refuse_if};
use crate::sandbox::state::Cluster;
use crate::sandbox::state::guest::{Guest, GuestType, boot_order, is_cdrom, memory_in_mib, volume_of};
use crate::sandbox::text::{is_slot, property};

/// Applies the selected pending changes: all of them to a stopped guest, and what can be hot-plugged to a running one.
/// One that fails stays pending.
pub fn apply(cluster: &mut Cluster, guest: &mut Guest, selected: impl Fn(&str) -> bool) -> Result<()> {
    let keys: BTreeSet<_> =
        guest.deletions.keys().chain(guest.pending.keys()).filter(|key| selected(key)).cloned().collect();
    let mut problems = BTreeMap::new();
    // Each is judged by the config as it was, in which a disk that is being removed is still in the boot order.
    let before = guest.clone();
    for key in keys {
        let mut changed = guest.clone();
        match cluster.all_or_nothing(|cluster| apply_one(cluster, &before, &mut changed, &key)) {
            Ok(()) => *guest = changed,
            Err(error) => {
                let problem = match guest.kind {
                    _ if !guest.is_running() => format!("unable to apply pending change {key} : {error}\n"),
                    GuestType::Vm => format!("hotplug problem - {error}\n"),
                    GuestType::Container => format!("unable to hotplug {key}: {error}\n"),
                };
                problems.insert(key, problem);
            }
        }
    }
    if guest.kind == GuestType::Vm && guest.is_running() && hotplugs(guest, "cloudinit") {
        cloudinit::rebuild_drive(guest);
    }
    if problems.is_empty() { Ok(()) } else { Err(Error::parameters(problems)) }
}

/// Applies all that is pending at a start or a stop, neither of which fails for a change that does.
pub fn apply_all(cluster: &mut Cluster, guest: &mut Guest) {
    apply(cluster, guest, |_| true).ok();
}

fn apply_one(cluster: &mut Cluster, before: &Guest, guest: &mut Guest, key: &str) -> Result<()> {
    if guest.is_running() && !is_live(cluster, before, key)? {
        return Ok(());
    }
    let is_medium = |drive: &String| guest.kind.is_drive(key) && is_cdrom(drive) && volume_of(drive) != "none";
    refuse_if!(
        guest.is_running()
            && guest.pending.get(key).is_some_and(is_medium)
            && cluster.conditions.closing_trays.remove(&guest.vmid),
        "VM {} qmp command 'blockdev-insert-medium' failed - Tray of the device is not open",
        guest.vmid
    );
    let is_forced = guest.deletions.remove(key).unwrap_or_default();
    let disposal = if is_forced { Disposal::Destroy } else { Disposal::KeepAsUnused };
    let old = match guest.pending.remove(key).filter(|value| !value.is_empty()) {
        Some(value) => {
            let value = in_force(cluster, guest, key, value)?;
            guest.config.insert(key.to_owned(), value)
        }
        None => guest.config.remove(key),
    };
    match old {
        Some(old)
            if guest.kind.is_drive(key)
                && key != "rootfs"
                && guest.get(key).map(volume_of) != Some(volume_of(&old)) =>
        {
            drives::release(cluster, guest, &old, disposal)
        }
        _ => Ok(()),
    }
}

/// A pending value as it is stored once it takes effect. Only then does a mount point get its volume.
fn in_force(cluster: &mut Cluster, guest: &Guest, key: &str, value: String) -> Result<String> {
    if is_slot(key, "mp") {
        let mount = drives::allocate_or_find(cluster, guest, key, &value)?;
        if let Some(volid) = drives::stored_volume(&mount).filter(|_| guest.is_running()) {
            drives::check_mountable(cluster.volume(&guest.node, volid)?)?;
        }
        return Ok(mount);
    }
    let certificates = property(&value, "ms-cert").filter(|year| year.starts_with("2023"));
    let enrolls = certificates.is_some()
        && guest
            .get(key)
            .is_some_and(|old| volume_of(old) == volume_of(&value) && property(old, "ms-cert") != certificates);
    Ok(if key == "efidisk0" && enrolls { drives::with_enrolled_certificates(cluster, &value) } else { value })
}

fn is_live(cluster: &Cluster, guest: &Guest, key: &str) -> Result<bool> {
    let old = guest.get(key);
    let new = guest.pending.get(key).map(String::as_str);
    let live = match key {
        "description" | "tags" | "onboot" | "startup" | "protection" | "hookscript" | "lock" | "cpulimit"
        | "cpuunits" => true,
        _ if guest.kind == GuestType::Vm => is_live_on_vm(cluster, guest, key, old, new)?,
        "hostname" | "cores" | "memory" | "swap" => true,
        _ => is_slot(key, "net") || ((is_slot(key, "mp") || is_slot(key, "dev")) && old.is_none()),
    };
    if let Some(nic) = new.filter(|_| live && is_slot(key, "net")) {
        hardware::check_nic(cluster, guest, key, nic)?;
    }
    Ok(live)
}

fn hotplugs(vm: &Guest, feature: &str) -> bool {
    has_hotplug(vm.get("hotplug"), feature)
}

/// What a running VM has to be restarted for, of an `agent` option. A disabled agent has no settings.
fn agent_settings(cluster: &Cluster, agent: Option<&str>) -> String {
    cluster.fields(GuestType::Vm).reprint("agent", agent.unwrap_or_default(), |settings| {
        let is_enabled = settings.get("enabled").is_some_and(|enabled| enabled == "1");
        settings.retain(|name, _| is_enabled && name != "fstrim_cloned_disks");
    })
}

fn is_live_on_vm(cluster: &Cluster, vm: &Guest, key: &str, old: Option<&str>, new: Option<&str>) -> Result<bool> {
    let both = old.zip(new);
    let agree = |names: &[&str]| {
        both.is_some_and(|(old, new)| names.iter().all(|name| property(old, name) == property(new, name)))
    };
    // The model and MAC of a NIC come first in its string, as does the volume of a drive.
    let same_device = old.map(volume_of) == new.map(volume_of);
    Ok(match key {
        "name" | "shares" | "migrate_downtime" | "migrate_speed" | "vmstatestorage" => true,
        "hotplug" => !["cpu", "memory"].iter().any(|feature| has_hotplug(old, feature) || has_hotplug(new, feature)),
        "agent" => both.is_some() && agent_settings(cluster, old) == agent_settings(cluster, new),
        "balloon" => (old == Some("0")) == (new == Some("0")),
        "memory" if hotplugs(vm, "memory") => {
            refuse_if!(memory_in_mib(new) < FIXED_MEMORY, "memory can't be lower than {FIXED_MEMORY} MB");
            true
        }
        "vcpus" if hotplugs(vm, "cpu") => {
            let count = new.and_then(|count| count.parse::<u64>().ok());
            refuse_if!(count > Some(vm.most_cpus()), "you can't add more vcpus than maxcpus");
            true
        }
        "efidisk0" | "tpmstate0" => false,
        "tablet" => hotplugs(vm, "usb"),
        _ if cloudinit::is_option(key) => true,
        _ if is_slot(key, "usb") => hotplugs(vm, "usb") && vm.has_modern_usb(),
        _ if is_slot(key, "net") => {
            let is_bridged = [old, new].into_iter().flatten().all(|nic| property(nic, "bridge").is_some());
            (same_device && is_bridged && agree(&["queues", "mtu"])) || hotplugs(vm, "network")
        }
        _ if !GuestType::Vm.is_drive(key) => false,
        _ => {
            refuse_if!(both.is_some() && old.map(is_cdrom) != new.map(is_cdrom), "unable to change media type");
            if old.is_some_and(is_cdrom) && new.is_some() {
                true
            } else if same_device {
                agree(&["aio", "cache", "discard", "iothread", "product", "queues", "ro", "ssd", "vendor"])
            } else if hotplugs(vm, "disk") && (is_slot(key, "scsi") || is_slot(key, "virtio")) {
                let boots = boot_order(vm.get("boot")).contains(&key) || vm.get("bootdisk") == Some(key);
                refuse_if!(old.is_some() && boots, "can't unplug bootdisk '{key}'");
                true
            } else {
                false
            }
        }
    })
}
