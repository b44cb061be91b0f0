//! Combinations of options that Proxmox refuses, when they are written or when the guest starts.
//!
//! They are judged on what the guest would have, declared or not. A fault that it has already stops only a change
//! that touches it, or one that starts the guest.

use super::config::family;
use super::{GuestType, slot_name};
use crate::model::Value;
use crate::resource::Diff;
use crate::schema::{Attributes, GIB, MIB, Problem, is_within};

/// What a change means for the guest's power.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Power {
    StaysOff,
    /// It runs on, and would meet a fault at its next start.
    StaysOn,
    Starts,
}

/// When Proxmox notices a fault.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Noticed {
    AtWrite,
    AtStart,
}

struct Judge<'a> {
    after: &'a Attributes,
    diff: &'a Diff,
    power: Power,
    problems: Vec<Problem>,
}

/// The faults of a guest that has the attributes `after` once `diff` is made.
pub fn faults(guest_type: GuestType, after: &Attributes, diff: &Diff, power: Power) -> Vec<Problem> {
    let mut judge = Judge { after, diff, power, problems: Vec::new() };
    match guest_type {
        GuestType::Vm => {
            judge.machine();
            judge.certificates();
            judge.memory();
            judge.numa_nodes();
            after.slots("disks").for_each(|disk| judge.disk(disk));
            after.slots("devices").for_each(|device| judge.device(device));
        }
        GuestType::Container => judge.container_nics(),
    }
    judge.problems
}

impl Judge<'_> {
    /// Reports a fault of the attributes at `paths`, unless one of them is unknown.
    fn fault(&mut self, noticed: Noticed, paths: &[&str], message: impl Into<String>) {
        let involves = |path: &str| paths.iter().any(|involved| is_within(path, involved));
        if self.after.iter().any(|(path, value)| involves(path) && value.is_unknown()) {
            return;
        }
        let changed = self.diff.attributes.iter().find(|change| involves(&change.path)).map(|change| &change.path[..]);
        let (path, message) = match (noticed, self.power, changed) {
            (Noticed::AtWrite, _, Some(path)) => (path, message.into()),
            (Noticed::AtStart, Power::Starts, _) | (Noticed::AtStart, Power::StaysOn, Some(_)) => {
                (changed.unwrap_or("state"), format!("it could not start: {}", message.into()))
            }
            _ => return,
        };
        self.problems.push(Problem::new(path, message));
    }

    fn is_on(&self, path: &str) -> bool {
        self.after.flag(path) == Some(true)
    }

    /// Whether a limit is set. Proxmox takes 0 for none.
    fn is_limited(&self, path: &str) -> bool {
        self.after.get(path).is_some_and(|limit| limit.to_text().as_deref() != Some("0"))
    }

    fn is_q35(&self) -> bool {
        self.after.text("machine.type").is_some_and(|machine| machine.contains("q35"))
    }

    fn cpus(&self) -> u64 {
        ["cores", "sockets"].iter().map(|path| self.after.number::<u64>(path).unwrap_or(1)).fold(1, u64::saturating_mul)
    }

    fn machine(&mut self) {
        let width = self.after.number::<u32>("machine.aw_bits");
        match self.after.text("machine.viommu") {
            Some("intel") if !self.is_q35() => {
                self.fault(Noticed::AtWrite, &["machine"], "an Intel `viommu` needs the machine type q35");
            }
            Some("intel") if width.is_some_and(|bits| bits != 39 && bits != 48) => {
                self.fault(Noticed::AtWrite, &["machine"], "an Intel `viommu` has an `aw_bits` of 39 or 48");
            }
            None if width.is_some() => self.fault(Noticed::AtWrite, &["machine"], "`aw_bits` needs a `viommu`"),
            _ => {}
        }
        let display = self.after.text("vga.type").unwrap_or("std");
        if self.after.has("vga.clipboard") && (display == "none" || display.starts_with("serial")) {
            self.fault(Noticed::AtWrite, &["vga"], format!("a display of type {display} has no `clipboard`"));
        }
        if display.starts_with("serial") && !self.after.has(&format!("devices.{display}")) {
            let port = format!("devices.{display}");
            self.fault(Noticed::AtStart, &["vga", &port], format!("its display needs `{port}`"));
        }
        if self.after.number::<u64>("vcpus").is_some_and(|vcpus| vcpus > self.cpus()) {
            self.fault(
                Noticed::AtStart,
                &["vcpus", "cores", "sockets"],
                "`vcpus` is more than `cores` times `sockets`",
            );
        }
        let model = self.after.text("cpu.cputype").unwrap_or_default();
        let has_32_bits =
            ["486", "pentium", "pentium2", "pentium3", "coreduo", "athlon", "kvm32", "qemu32"].contains(&model);
        if has_32_bits && self.after.text("bios") == Some("ovmf") {
            self.fault(Noticed::AtStart, &["bios", "cpu.cputype"], "`ovmf` needs a 64-bit CPU");
        }
    }

    /// Proxmox takes a new `ms_cert` as the request to enrol all that is missing, and then writes down what it did.
    fn certificates(&mut self) {
        const CERTIFICATES: &str = "disks.efidisk0.ms_cert";
        let message = match self.after.text(CERTIFICATES) {
            Some(_) if !self.is_on("disks.efidisk0.pre_enrolled_keys") => "`ms_cert` needs `pre_enrolled_keys`",
            Some("2023k") | None => return,
            Some(_) => "`ms_cert` can only become 2023k, since Proxmox enrols all of the certificates",
        };
        self.fault(Noticed::AtWrite, &[CERTIFICATES], message);
    }

    fn memory(&mut self) {
        if self.after.has("hugepages") && !self.is_on("numa") {
            self.fault(Noticed::AtStart, &["hugepages", "numa"], "`hugepages` needs `numa: true`");
        }
        if !self.after.texts("hotplug").contains(&"memory") {
            return;
        }
        if !self.is_on("numa") {
            self.fault(Noticed::AtStart, &["hotplug", "numa"], "hotplugging memory needs `numa: true`");
        }
        for device in self.after.slots("devices").filter(|it| ["numa", "virtiofs"].contains(&family(slot_name(it)))) {
            self.fault(Noticed::AtStart, &["hotplug", device], format!("hotplugging memory rules out `{device}`"));
        }
        let memory = self.after.bytes("memory").unwrap_or(512 * MIB);
        if memory < GIB {
            self.fault(Noticed::AtStart, &["hotplug", "memory"], "hotplugging memory needs at least 1G of it");
        } else if let Some(module) = unfilled_module(memory).filter(|_| !self.after.has("hugepages")) {
            let message = format!("at this size, memory is hotplugged in steps of {}M", module / MIB);
            self.fault(Noticed::AtStart, &["hotplug", "memory"], message);
        }
    }

    fn numa_nodes(&mut self) {
        let nodes: Vec<&str> = self.after.slots("devices").filter(|it| family(slot_name(it)) == "numa").collect();
        if nodes.is_empty() || !self.is_on("numa") {
            return;
        }
        let mut total = 0_u64;
        for node in &nodes {
            total = total.saturating_add(self.after.bytes(&format!("{node}.memory")).unwrap_or_default());
            let ranges = self.after.texts(&format!("{node}.cpus"));
            let last = ranges.iter().filter_map(|range| range.rsplit('-').next()?.parse::<u64>().ok()).max();
            if last.is_some_and(|cpu| cpu >= self.cpus()) {
                self.fault(
                    Noticed::AtStart,
                    &[node, "numa", "cores", "sockets"],
                    format!("`{node}` names a CPU that the VM lacks"),
                );
            }
            if self.after.has(&format!("{node}.hostnodes")) && !self.after.has(&format!("{node}.policy")) {
                self.fault(Noticed::AtStart, &[node, "numa"], format!("`{node}` has `hostnodes` and no `policy`"));
            }
        }
        let is_unsized = |node: &&str| !self.after.has(&format!("{node}.memory"));
        if nodes.iter().any(is_unsized) || total != self.after.bytes("memory").unwrap_or(512 * MIB) {
            let paths = [nodes.as_slice(), &["memory", "numa"]].concat();
            self.fault(Noticed::AtStart, &paths, "each NUMA node needs `memory`, and theirs has to add up to the VM's");
        }
    }

    fn disk(&mut self, disk: &str) {
        let path = |key: &str| format!("{disk}.{key}");
        for (whole, part) in [("mbps", "mbps_rd"), ("mbps", "mbps_wr"), ("iops", "iops_rd"), ("iops", "iops_wr")] {
            if self.is_limited(&path(whole)) && self.is_limited(&path(part)) {
                let message = format!("`{disk}` can have `{whole}` or `{part}`, and not both");
                self.fault(Noticed::AtWrite, &[&path(whole), &path(part)], message);
            }
        }
        for way in ["", "_rd", "_wr"] {
            for (noticed, burst, base) in [
                (Noticed::AtWrite, format!("mbps{way}_max"), format!("mbps{way}")),
                (Noticed::AtWrite, format!("bps{way}_max_length"), format!("mbps{way}_max")),
                (Noticed::AtWrite, format!("iops{way}_max_length"), format!("iops{way}_max")),
                (Noticed::AtStart, format!("iops{way}_max"), format!("iops{way}")),
            ] {
                let paths = [path(&burst), path(&base)];
                let number = |path: &String| self.after.get(path).and_then(Value::to_text)?.parse::<f64>().ok();
                if self.is_limited(&paths[0]) && !self.is_limited(&paths[1]) {
                    self.fault(noticed, &[&paths[0], &paths[1]], format!("`{burst}` of `{disk}` needs `{base}`"));
                } else if burst.ends_with("_max") && self.is_limited(&paths[0]) && number(&paths[0]) < number(&paths[1])
                {
                    let message = format!("`{burst}` of `{disk}` is less than `{base}`");
                    self.fault(Noticed::AtStart, &[&paths[0], &paths[1]], message);
                }
            }
        }
        if self.after.has(&path("cdrom")) && family(slot_name(disk)) == "virtio" {
            self.fault(Noticed::AtWrite, &[&path("cdrom")], "a VirtIO slot cannot hold a CD-ROM");
        }
        let is_cached = matches!(self.after.text(&path("cache")), Some("writeback" | "writethrough" | "unsafe"));
        if is_cached && self.after.text(&path("aio")) == Some("native") {
            let message = format!("`aio: native` of `{disk}` needs a `cache` of none or directsync");
            self.fault(Noticed::AtStart, &[&path("aio"), &path("cache")], message);
        }
    }

    fn device(&mut self, device: &str) {
        let path = |key: &str| format!("{device}.{key}");
        let ostype = self.after.text("ostype").unwrap_or("other");
        match family(slot_name(device)) {
            "hostpci" => {
                if self.is_on(&path("pcie")) && !self.is_q35() {
                    self.fault(Noticed::AtStart, &[&path("pcie"), "machine"], "`pcie` needs the machine type q35");
                }
                let suits_igd = self.after.text("vga.type") == Some("none")
                    && !self.is_q35()
                    && !self.is_on(&path("x_vga"))
                    && !self.after.has(&path("mdev"))
                    && self.after.flag(&path("rombar")) != Some(false);
                if self.is_on(&path("legacy_igd")) && !suits_igd {
                    let message = "`legacy_igd` needs `vga: none` and `rombar`, and rules out q35, `x_vga` and `mdev`";
                    self.fault(Noticed::AtStart, &[device, "vga", "machine"], message);
                }
            }
            "usb" => {
                let is_high = slot_name(device).trim_start_matches("usb").parse::<u8>().is_ok_and(|index| index >= 5);
                if is_high && !["l26", "win8", "win10", "win11"].contains(&ostype) {
                    let message = format!("`{device}` needs an `ostype` of l26, or of Windows 8 or later");
                    self.fault(Noticed::AtStart, &[device, "ostype"], message);
                }
            }
            "virtiofs" if self.is_on(&path("expose_acl")) && ostype.starts_with('w') => {
                self.fault(Noticed::AtStart, &[&path("expose_acl"), "ostype"], "Windows cannot use `expose_acl`");
            }
            _ => {}
        }
    }

    fn container_nics(&mut self) {
        let nics: Vec<&str> = self.after.slots("networks").collect();
        for (index, nic) in nics.iter().enumerate() {
            let (managed, address, name) = (format!("{nic}.host_managed"), format!("{nic}.ip6"), format!("{nic}.name"));
            if self.is_on(&managed) && self.after.text(&address) == Some("auto") {
                self.fault(Noticed::AtWrite, &[&managed, &address], "a `host_managed` NIC cannot have `ip6: auto`");
            }
            for other in nics[..index].iter().map(|other| format!("{other}.name")) {
                if self.after.text(&name).is_some_and(|own| self.after.text(&other) == Some(own)) {
                    self.fault(Noticed::AtStart, &[&name, &other], format!("`{name}` is the same as `{other}`"));
                }
            }
        }
    }
}

/// The size of the module that `memory` would fill only in part. Above 1 GiB it comes in 32 modules of each size,
/// which starts at 512 MiB and doubles.
fn unfilled_module(memory: u64) -> Option<u64> {
    let mut rest = memory - GIB;
    let mut module = 512 * MIB;
    while rest / 32 > module {
        rest -= 32 * module;
        module *= 2;
    }
    (!rest.is_multiple_of(module)).then_some(module)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn hotplugged_memory_fills_whole_modules() {
        for (mebibytes, module) in [(1024, None), (1536, None), (2000, Some(512)), (17408, None), (17920, Some(1024))] {
            assert_eq!(unfilled_module(mebibytes * MIB), module.map(|size: u64| size * MIB), "{mebibytes}");
        }
    }
}
