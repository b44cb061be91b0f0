//! What a config may say freely, but a guest cannot start with.

use super::capabilities::{Version, machine_versions, qemu_version};
use super::drives;
use crate::sandbox::api::mappings;
use crate::sandbox::error::{Result, refuse_if};
use crate::sandbox::state::Cluster;
use crate::sandbox::state::guest::{Guest, GuestType, is_cloudinit, memory_in_mib};
use crate::sandbox::text::{default_property, property, split_list, split_slot};

/// The MiB of a VM with memory hotplug that cannot be unplugged.
pub const FIXED_MEMORY: u64 = 1024;

const QEMU_FAILED: &str = "start failed: QEMU exited with code 1";

pub fn check(cluster: &Cluster, guest: &Guest) -> Result<()> {
    for volid in guest.drives().filter_map(|(_, drive)| drives::stored_volume(drive)) {
        let volume = cluster.volume(&guest.node, volid)?;
        match guest.kind {
            GuestType::Vm => {
                let id = drives::storage_of(volid);
                let content = cluster.parse_volume(volid)?.name.content;
                refuse_if!(
                    !cluster.storage(id)?.holds(content),
                    "storage '{id}' does not support content-type '{content}'"
                );
            }
            GuestType::Container => {
                refuse_if!(drives::check_mountable(volume).is_err(), "startup for container '{}' failed", guest.vmid);
            }
        }
    }
    mappings::check_present(cluster, guest)?;
    guest.slots("net").try_for_each(|(key, nic)| check_nic(cluster, guest, key, nic))?;
    if guest.kind == GuestType::Vm {
        check_machine(cluster, guest)?;
        check_devices(guest)?;
        check_cpus(cluster, guest)?;
        check_snippets(cluster, guest)?;
        refuse_if!(!guest.drives().all(|(_, drive)| qemu_accepts(drive)), "{QEMU_FAILED}");
        check_memory(guest)?;
    }
    Ok(())
}

/// What a VM starts with all the same.
pub fn warnings(guest: &Guest) -> Vec<String> {
    let mut warnings = Vec::new();
    if guest.get("bios") == Some("ovmf") && guest.get("efidisk0").is_none() {
        warnings.push("no efidisk configured! Using temporary efivars disk.".to_owned());
    }
    if guest.get("scsihw") != Some("virtio-scsi-single") {
        let ignored = guest.slots("scsi").filter(|(_, drive)| property(drive, "iothread") == Some("1"));
        let warning = "iothread is only valid with virtio disk or virtio-scsi-single controller, ignoring";
        warnings.extend(ignored.map(|_| warning.to_owned()));
    }
    warnings
}

/// Native AIO has to bypass the cache, and a burst needs a limit that it is no lower than.
fn qemu_accepts(drive: &str) -> bool {
    let number = |name: &str| property(drive, name).and_then(|value| value.parse::<f64>().ok()).unwrap_or_default();
    let bursts_fit = ["iops", "iops_rd", "iops_wr", "mbps", "mbps_rd", "mbps_wr"].into_iter().all(|name| {
        let (limit, burst) = (number(name), number(&format!("{name}_max")));
        burst == 0.0 || (limit > 0.0 && limit <= burst)
    });
    let is_direct = matches!(property(drive, "cache"), None | Some("none" | "directsync"));
    bursts_fit && (is_direct || property(drive, "aio") != Some("native"))
}

/// Snippets are read only for a VM that has a cloud-init drive.
fn check_snippets(cluster: &Cluster, vm: &Guest) -> Result<()> {
    let custom = vm.get("cicustom").filter(|_| vm.drives().any(|(_, drive)| is_cloudinit(drive)));
    for (_, volid) in split_list(custom.unwrap_or_default()).filter_map(|part| part.split_once('=')) {
        refuse_if!(cluster.parse_volume(volid)?.name.content != "snippets", "{volid} is not in the snippets directory");
    }
    Ok(())
}

pub fn has_hotplug(hotplug: Option<&str>, feature: &str) -> bool {
    split_list(hotplug.filter(|features| *features != "1").unwrap_or("network,disk,usb"))
        .any(|listed| listed == feature)
}

pub fn check_nic(cluster: &Cluster, guest: &Guest, key: &str, nic: &str) -> Result<()> {
    let Some(bridge) = property(nic, "bridge") else { return Ok(()) };
    let limit = cluster.bridge_mtu(&guest.node, bridge)?;
    let Some(mtu) = property(nic, "mtu").and_then(|mtu| mtu.parse::<u32>().ok()) else { return Ok(()) };
    if guest.kind == GuestType::Container {
        refuse_if!(mtu > limit, "{key}: MTU size '{mtu}' is bigger than bridge MTU '{limit}'");
    }
    // An MTU of 1 stands for the bridge's.
    if mtu != 1 && property(nic, "virtio").is_some() {
        refuse_if!(mtu < 576, "netdev {key}: MTU '{mtu}' is smaller than the IP minimum MTU '576'");
        refuse_if!(
            mtu > limit,
            "netdev {key}: MTU '{mtu}' is bigger than the bridge MTU '{limit}' - adjust the MTU for the network device \
             in the VM configuration, while ensuring that the bridge is configured as desired."
        );
    }
    Ok(())
}

fn machine_type(vm: &Guest) -> &str {
    vm.get("machine").and_then(|machine| default_property(machine, "type")).unwrap_or("pc")
}

/// The version of the VM's machine, which is the newest unless one is pinned.
pub fn machine_version(cluster: &Cluster, vm: &Guest) -> Version {
    let pinned = || {
        let mut numbers = machine_type(vm).rsplit('-').next()?.split(['.', '+']).map(str::parse);
        Some((numbers.next()?.ok()?, numbers.next()?.ok()?))
    };
    pinned().unwrap_or(qemu_version(cluster))
}

fn check_machine(cluster: &Cluster, vm: &Guest) -> Result<()> {
    let version = machine_version(cluster, vm);
    let (major, minor) = qemu_version(cluster);
    refuse_if!(
        version > (major, minor),
        "Installed QEMU version '{major}.{minor}.0' is too old to run machine type '{}', please upgrade node '{}'",
        machine_type(vm),
        vm.node
    );
    refuse_if!(!machine_versions(cluster).any(|known| known == version), "{QEMU_FAILED}");
    Ok(())
}

fn check_devices(vm: &Guest) -> Result<()> {
    let is_q35 = machine_type(vm).contains("q35");
    for (_, device) in vm.slots("hostpci") {
        let is_on = |name| property(device, name) == Some("1");
        let has_host = default_property(device, "host").is_some();
        let has_mapping = property(device, "mapping").is_some();
        refuse_if!(has_host && has_mapping, "Cannot set both 'host' and 'mapping'.");
        refuse_if!(!has_host && !has_mapping, "Either 'host' or 'mapping' must be set.");
        refuse_if!(is_on("pcie") && !is_q35, "q35 machine model is not enabled");
        if is_on("legacy-igd") {
            refuse_if!(vm.get("vga") != Some("none"), "legacy IGD assignment requires VGA mode to be 'none'");
            refuse_if!(property(device, "rombar") == Some("0"), "legacy IGD assignment requires rombar to be enabled");
            refuse_if!(is_on("x-vga"), "legacy IGD assignment is not compatible with x-vga");
            refuse_if!(property(device, "mdev").is_some(), "legacy IGD assignment is not compatible with mdev");
            refuse_if!(is_q35, "legacy IGD assignment is not compatible with q35");
        }
    }
    for (key, _) in vm.slots("usb") {
        refuse_if!(
            split_slot(key).1 >= Some(5) && !vm.has_modern_usb(),
            "using {key} is only possible with machine type >= 7.1 and ostype l26 or windows > 7"
        );
    }
    refuse_if!(
        vm.is_windows() && vm.slots("virtiofs").any(|(_, share)| property(share, "expose-acl") == Some("1")),
        "Please disable ACLs for virtiofs on Windows VMs, otherwise the virtiofs shared directory cannot be mounted."
    );
    Ok(())
}

fn check_cpus(cluster: &Cluster, vm: &Guest) -> Result<()> {
    let model = vm.get("cpu").and_then(|cpu| default_property(cpu, "cputype")).unwrap_or_default();
    let has_32_bits =
        matches!(model, "486" | "pentium" | "pentium2" | "pentium3" | "coreduo" | "athlon" | "kvm32" | "qemu32");
    refuse_if!(has_32_bits && vm.get("bios") == Some("ovmf"), "OVMF (UEFI) BIOS is not supported on 32-bit CPU types");
    let most = cluster.cpus(&vm.node);
    refuse_if!(vm.most_cpus() > most, "MAX {most} vcpus allowed per VM on this node");
    refuse_if!(vm.cpus() > vm.most_cpus(), "{QEMU_FAILED}");
    Ok(())
}

fn check_memory(vm: &Guest) -> Result<()> {
    let memory = memory_in_mib(vm.get("memory"));
    let has_hugepages = vm.get("hugepages").is_some();
    if has_hotplug(vm.get("hotplug"), "memory") {
        refuse_if!(!vm.flag("numa"), "NUMA needs to be enabled for memory hotplug");
        refuse_if!(vm.slots("numa").next().is_some(), "cannot enable memory hotplugging with custom NUMA topology");
        refuse_if!(memory < FIXED_MEMORY, "minimum memory must be {FIXED_MEMORY}MB");
        refuse_if!(
            vm.slots("virtiofs").next().is_some(),
            "Memory hotplug does not work in combination with virtio-fs."
        );
        check_modules(memory)?;
    }
    if !vm.flag("numa") {
        refuse_if!(has_hugepages, "numa needs to be enabled to use hugepages");
        return Ok(());
    }
    let mut total = 0.0;
    for (key, node) in vm.slots("numa") {
        let share = property(node, "memory").and_then(|share| share.parse::<f64>().ok()).unwrap_or_default();
        refuse_if!(share == 0.0, "missing NUMA node{} memory value", split_slot(key).1.unwrap_or_default());
        match property(node, "hostnodes") {
            Some(hosts) => {
                refuse_if!(property(node, "policy").is_none(), "you need to define a policy for hostnode {hosts}")
            }
            None => refuse_if!(has_hugepages, "numa hostnodes need to be defined to use hugepages"),
        }
        let mut cpus = property(node, "cpus").unwrap_or_default().split([';', '-']);
        refuse_if!(cpus.any(|cpu| cpu.parse().is_ok_and(|cpu: u64| cpu >= vm.most_cpus())), "{QEMU_FAILED}");
        total += share;
    }
    refuse_if!(total != 0.0 && total != memory as f64, "total memory for NUMA nodes must be equal to vm static memory");
    Ok(())
}

/// Memory that can be unplugged comes in modules, whose size doubles after every 32.
fn check_modules(memory: u64) -> Result<()> {
    let mut total = FIXED_MEMORY;
    for size in (0..8).flat_map(|round| [512_u64 << round; 32]) {
        if total == memory {
            break;
        }
        total += size;
        refuse_if!(total > memory, "memory size ({memory}) must be aligned to {size} for hotplugging");
    }
    Ok(())
}
