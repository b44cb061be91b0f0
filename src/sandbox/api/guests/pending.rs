//! Which pending changes take effect on a running guest, and putting them in force.

use std::collections::BTreeMap;

use super::drives::Disposal;
use super::{cloudinit, drives};
use crate::sandbox::error::{Error, Result, refuse_if};
use crate::sandbox::state::Cluster;
use crate::sandbox::state::guest::{Guest, GuestType, is_cdrom, volume_of};
use crate::sandbox::text::{is_slot, property, split_list};

/// Applies the selected pending changes: all of them to a stopped guest, and what can be hot-plugged to a running one.
pub fn apply(cluster: &mut Cluster, guest: &mut Guest, selected: impl Fn(&str) -> bool) -> Result<()> {
    let keys: Vec<_> =
        guest.deletions.keys().chain(guest.pending.keys()).filter(|key| selected(key)).cloned().collect();
    let mut problems = BTreeMap::new();
    for key in keys {
        let applies_now = if guest.is_running() { is_live(cluster, guest, &key) } else { Ok(true) };
        match applies_now {
            Ok(true) => commit(cluster, guest, &key)?,
            Ok(false) => {}
            Err(error) => {
                problems.insert(key, format!("hotplug problem - {error}\n"));
            }
        }
    }
    if guest.kind == GuestType::Vm && guest.is_running() && hotplugs(guest, "cloudinit") {
        cloudinit::rebuild_drive(guest);
    }
    if problems.is_empty() { Ok(()) } else { Err(Error::parameters(problems)) }
}

fn commit(cluster: &mut Cluster, guest: &mut Guest, key: &str) -> Result<()> {
    let is_forced = guest.deletions.remove(key).unwrap_or_default();
    let disposal = if is_forced { Disposal::Destroy } else { Disposal::KeepAsUnused };
    let old = match guest.pending.remove(key).filter(|value| !value.is_empty()) {
        Some(value) => guest.config.insert(key.to_owned(), value),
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

fn is_live(cluster: &Cluster, guest: &Guest, key: &str) -> Result<bool> {
    let old = guest.get(key);
    let new = guest.pending.get(key).map(String::as_str);
    let live = match key {
        "description" | "tags" | "onboot" | "startup" | "protection" | "hookscript" | "lock" | "cpulimit"
        | "cpuunits" => true,
        _ if guest.kind == GuestType::Vm => is_live_on_vm(guest, key, old, new)?,
        "hostname" | "cores" | "memory" | "swap" => true,
        _ => is_slot(key, "net") || (is_slot(key, "mp") && old.is_none()),
    };
    if let Some(bridge) = new.filter(|_| live && is_slot(key, "net")).and_then(|nic| property(nic, "bridge")) {
        cluster.check_bridge(&guest.node, bridge)?;
    }
    Ok(live)
}

fn has_feature(hotplug: Option<&str>, feature: &str) -> bool {
    split_list(hotplug.filter(|features| *features != "1").unwrap_or("network,disk,usb"))
        .any(|listed| listed == feature)
}

fn hotplugs(vm: &Guest, feature: &str) -> bool {
    has_feature(vm.get("hotplug"), feature)
}

fn is_live_on_vm(vm: &Guest, key: &str, old: Option<&str>, new: Option<&str>) -> Result<bool> {
    let agree = |names: &[&str]| {
        old.zip(new).is_some_and(|(old, new)| names.iter().all(|name| property(old, name) == property(new, name)))
    };
    // The model and MAC of a NIC come first in its string, as does the volume of a drive.
    let same_device = old.map(volume_of) == new.map(volume_of);
    Ok(match key {
        "name" | "shares" | "migrate_downtime" | "migrate_speed" | "vmstatestorage" => true,
        "hotplug" => ["cpu", "memory"].iter().all(|feature| has_feature(old, feature) == has_feature(new, feature)),
        "balloon" => (old == Some("0")) == (new == Some("0")),
        "memory" if hotplugs(vm, "memory") => {
            refuse_if!(!vm.flag("numa"), "NUMA needs to be enabled for memory hotplug");
            true
        }
        "vcpus" => hotplugs(vm, "cpu"),
        "efidisk0" | "tpmstate0" => false,
        _ if cloudinit::is_option(key) => true,
        _ if key == "tablet" || is_slot(key, "usb") => hotplugs(vm, "usb"),
        _ if is_slot(key, "net") => (same_device && agree(&["queues", "mtu"])) || hotplugs(vm, "network"),
        _ if !GuestType::Vm.is_drive(key) => false,
        _ => {
            refuse_if!(old.zip(new).is_some() && old.map(is_cdrom) != new.map(is_cdrom), "unable to change media type");
            if old.is_some_and(is_cdrom) && new.is_some() {
                true
            } else if same_device {
                agree(&["aio", "cache", "discard", "iothread", "product", "queues", "ro", "ssd", "vendor"])
            } else {
                hotplugs(vm, "disk") && (is_slot(key, "scsi") || is_slot(key, "virtio"))
            }
        }
    })
}
