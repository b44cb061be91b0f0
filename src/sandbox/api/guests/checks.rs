//! What an option must satisfy beyond its format, when a create or an update writes it.

use super::hardware;
use crate::sandbox::api::call::Call;
use crate::sandbox::api::cpu_models;
use crate::sandbox::error::{Error, Result, failure, refuse_if};
use crate::sandbox::state::Cluster;
use crate::sandbox::state::guest::{Guest, GuestType, is_cloudinit, volume_of};
use crate::sandbox::text::{default_property, is_slot, property, split_list};

/// A custom CPU model has to exist, and choosing it takes a privilege.
pub fn cpu_model(cluster: &Cluster, call: &Call, old: Option<&str>, new: Option<&str>) -> Result<()> {
    let [old, new] = [old, new].map(|cpu| default_property(cpu?, "cputype"));
    let Some(name) = new.and_then(|model| model.strip_prefix("custom-")) else { return Ok(()) };
    if !cpu_models::names(cluster).iter().any(|known| known == name) {
        return Err(Error::parameter("cpu", format!("invalid format - Custom cputype '{name}' not found\n")));
    }
    match cluster.major {
        _ if old == new => Ok(()),
        8 => cluster.require(&call.caller, "/nodes", "Sys.Audit"),
        _ => cluster.require(&call.caller, &format!("/mapping/cpu/{name}"), "Mapping.Use"),
    }
}

/// Checks a value that `guest` is to get.
pub fn option(cluster: &Cluster, guest: &Guest, key: &str, value: &str) -> Result<()> {
    match (guest.kind, key) {
        (GuestType::Container, "hookscript") => hookscript(cluster, value),
        (GuestType::Vm, "machine") => machine(value),
        (GuestType::Vm, "vga") => display(value),
        (GuestType::Vm, _) if guest.kind.is_drive(key) => vm_drive(guest, key, value),
        (GuestType::Container, _) if is_slot(key, "net") => container_nic(cluster, guest, key, value),
        _ => Ok(()),
    }
}

/// No call can make a snippet, so any is taken to exist.
pub fn hookscript(cluster: &Cluster, volid: &str) -> Result<()> {
    refuse_if!(cluster.parse_volume(volid)?.name.content != "snippets", "'{volid}' is not in the snippets directory");
    Ok(())
}

fn machine(machine: &str) -> Result<()> {
    let viommu = property(machine, "viommu");
    let width = property(machine, "aw-bits");
    if viommu == Some("intel") {
        refuse_if!(!machine.contains("q35"), "to use Intel vIOMMU please set the machine type to q35");
        refuse_if!(
            !matches!(width, None | Some("39" | "48")),
            "Intel vIOMMU supports only 39 or 48 bits as address width"
        );
    }
    refuse_if!(width.is_some() && viommu.is_none(), "cannot set aw-bits if no vIOMMU is configured");
    Ok(())
}

fn display(vga: &str) -> Result<()> {
    let kind = default_property(vga, "type").unwrap_or_default();
    refuse_if!(
        property(vga, "clipboard").is_some() && (kind == "none" || is_slot(kind, "serial")),
        "vga type {kind} is not compatible with VNC clipboard"
    );
    Ok(())
}

fn vm_drive(vm: &Guest, key: &str, value: &str) -> Result<()> {
    if key == "tpmstate0" {
        let version = |drive| property(drive, "version").unwrap_or("v1.2");
        let changed =
            vm.get(key).is_some_and(|old| volume_of(old) == volume_of(value) && version(old) != version(value));
        refuse_if!(changed, "cannot change TPM state version after creation");
    }
    // One that is only being removed still counts, since a pending removal leaves the config as it is.
    let mut drives = vm.config.iter().chain(&vm.pending).filter(|(slot, _)| vm.kind.is_drive(slot));
    match drives.find(|(slot, drive)| is_cloudinit(value) && is_cloudinit(drive) && *slot != key) {
        Some((slot, _)) => Err(failure!("{key} - cloud-init drive is already attached at '{slot}'")),
        None => Ok(()),
    }
}

fn container_nic(cluster: &Cluster, container: &Guest, key: &str, nic: &str) -> Result<()> {
    if property(nic, "mtu").is_some() {
        hardware::check_nic(cluster, container, key, nic)?;
    }
    let is_on = |name| property(nic, name) == Some("1");
    refuse_if!(
        is_on("host-managed") && !is_on("link_down") && property(nic, "ip6") == Some("auto"),
        "{key}: SLAAC is not supported for host-managed network configuration."
    );
    Ok(())
}

/// No two entries of a mount point's `idmap` may cover the same ID, on either side.
pub fn id_map(mount: &str) -> Result<()> {
    let entries: Vec<Vec<_>> =
        split_list(property(mount, "idmap").unwrap_or_default()).map(|entry| entry.split(':').collect()).collect();
    let number = |entry: &[&str], index: usize| entry.get(index).and_then(|text| text.parse::<u64>().ok()).unwrap_or(0);
    for kind in ["u", "g"] {
        for (side, index) in [("container", 1), ("host", 2)] {
            let mut sorted: Vec<_> = entries.iter().filter(|entry| entry.first() == Some(&kind)).collect();
            sorted.sort_by_key(|entry| number(entry, index));
            for (earlier, entry) in sorted.iter().zip(sorted.iter().skip(1)) {
                let start = number(entry, index);
                refuse_if!(
                    number(earlier, index).saturating_add(number(earlier, 3)) > start,
                    "invalid map entry '{}': {side} {kind}id {start} is also mapped by entry '{}'",
                    entry.join(" "),
                    earlier.join(" ")
                );
            }
        }
    }
    Ok(())
}
