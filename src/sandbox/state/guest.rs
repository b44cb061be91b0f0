//! A VM or a container.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use sha1::{Digest, Sha1};

use super::archives::SavedDisk;
use crate::sandbox::error::{Result, refuse_if};
use crate::sandbox::text::{MIB, Map, default_property, is_slot, parse_boolean, parse_size, property, split_slot};

/// The buses of a VM's drives, in the order that Proxmox looks for one to boot from.
pub const BUSES: [&str; 4] = ["ide", "scsi", "virtio", "sata"];

/// Whether a guest is a VM or a container.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum GuestType {
    #[serde(rename = "qemu")]
    Vm,
    #[serde(rename = "lxc")]
    Container,
}

impl GuestType {
    /// The first value for a VM, the second for a container.
    pub fn pick<T>(self, vm: T, container: T) -> T {
        match self {
            Self::Vm => vm,
            Self::Container => container,
        }
    }

    /// The guest type's name in paths and listings.
    pub fn name(self) -> &'static str {
        self.pick("qemu", "lxc")
    }

    /// The guest type's name in messages.
    pub fn label(self) -> &'static str {
        self.pick("VM", "CT")
    }

    pub fn folder(self) -> &'static str {
        self.pick("qemu-server", "lxc")
    }

    /// The content type that a storage needs to hold its volumes.
    pub fn content(self) -> &'static str {
        self.pick("images", "rootdir")
    }

    pub fn task(self, verb: &str) -> String {
        format!("{}{verb}", self.pick("qm", "vz"))
    }

    /// Whether the option attaches a volume. `unusedN` does not.
    pub fn is_drive(self, key: &str) -> bool {
        match self {
            Self::Vm => matches!(key, "efidisk0" | "tpmstate0") || BUSES.iter().any(|bus| is_slot(key, bus)),
            Self::Container => key == "rootfs" || is_slot(key, "mp"),
        }
    }

    /// Whether the option names a volume, attached or not.
    pub fn names_volume(self, key: &str) -> bool {
        self.is_drive(key) || is_slot(key, "unused") || key == "vmstate"
    }
}

/// The volume of a drive as it is stored, which puts the volume first.
pub fn volume_of(drive: &str) -> &str {
    drive.split(',').next().unwrap_or(drive)
}

pub fn is_cdrom(drive: &str) -> bool {
    property(drive, "media") == Some("cdrom")
}

pub fn is_cloudinit(drive: &str) -> bool {
    let volume = volume_of(drive);
    let stem = volume.strip_suffix(".qcow2").or_else(|| volume.strip_suffix(".raw")).unwrap_or(volume);
    stem.ends_with(":cloudinit") || stem.ends_with("-cloudinit")
}

/// Whether the drive is a CD-ROM whose medium belongs to no guest.
pub fn is_removable(drive: &str) -> bool {
    is_cdrom(drive) && !is_cloudinit(drive)
}

/// A guest: its config file, its node and pool, and its process if it runs.
#[derive(Clone, Serialize, Deserialize)]
pub struct Guest {
    pub vmid: u32,
    #[serde(rename = "type")]
    pub kind: GuestType,
    pub node: String,
    pub pool: Option<String>,
    /// The values in force.
    pub config: Map,
    pub pending: Map,
    /// Options whose removal is pending, and whether it was forced.
    pub deletions: BTreeMap<String, bool>,
    pub snapshots: BTreeMap<String, Snapshot>,
    /// The options that the cloud-init drive was last built from.
    #[serde(rename = "seeded")]
    pub cloudinit_inputs: Option<Map>,
    pub process: Option<Process>,
}

/// A guest's config as it was when a snapshot was taken.
#[derive(Clone, Serialize, Deserialize)]
pub struct Snapshot {
    pub config: Map,
    pub description: String,
    pub time: u64,
    /// What its volumes held, by slot.
    #[serde(default)]
    pub disks: BTreeMap<String, SavedDisk>,
}

/// The process of a running guest.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Process {
    pub pid: u32,
    pub started: u64,
    #[serde(default)]
    pub state: RunState,
}

/// Whether a VM's process executes the guest.
#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum RunState {
    #[default]
    Running,
    Paused,
    /// Started with `freeze`, and not yet resumed.
    Prelaunch,
}

impl Guest {
    pub fn new(kind: GuestType, node: &str, vmid: u32, config: Map) -> Self {
        Self {
            vmid,
            kind,
            node: node.to_owned(),
            pool: None,
            config,
            pending: Map::new(),
            deletions: BTreeMap::new(),
            snapshots: BTreeMap::new(),
            cloudinit_inputs: None,
            process: None,
        }
    }

    /// `VM 100` or `CT 100`.
    pub fn title(&self) -> String {
        format!("{} {}", self.kind.label(), self.vmid)
    }

    pub fn get(&self, key: &str) -> Option<&str> {
        self.config.get(key).map(String::as_str)
    }

    /// The pending value, or else the one in force.
    pub fn latest(&self, key: &str) -> Option<&str> {
        self.pending.get(key).map(String::as_str).or_else(|| self.get(key))
    }

    pub fn set(&mut self, key: &str, value: impl Into<String>) {
        self.config.insert(key.to_owned(), value.into());
    }

    pub fn flag(&self, key: &str) -> bool {
        self.get(key) == Some("1")
    }

    pub fn is_running(&self) -> bool {
        self.process.is_some()
    }

    pub fn status(&self) -> &'static str {
        if self.is_running() { "running" } else { "stopped" }
    }

    /// The status as QEMU tells it, which knows of pauses.
    pub fn qmp_status(&self) -> &'static str {
        match self.process.map(|process| process.state) {
            Some(RunState::Paused) => "paused",
            Some(RunState::Prelaunch) => "prelaunch",
            _ => self.status(),
        }
    }

    pub fn is_paused(&self) -> bool {
        self.process.is_some_and(|process| process.state != RunState::Running)
    }

    pub fn is_hibernated(&self) -> bool {
        self.get("lock") == Some("suspended")
    }

    pub fn is_windows(&self) -> bool {
        self.get("ostype").is_some_and(|ostype| ostype.starts_with('w'))
    }

    /// Whether the VM gets the USB controller that has more than five ports and can hot-plug.
    pub fn has_modern_usb(&self) -> bool {
        matches!(self.get("ostype"), Some("l26" | "win8" | "win10" | "win11"))
    }

    /// The CPUs that a VM has room for, whatever its `vcpus`.
    pub fn most_cpus(&self) -> u64 {
        let count = |key| self.get(key).and_then(|value| value.parse::<u64>().ok());
        let cores = count("cores").unwrap_or(self.kind.pick(1, super::node::CPUS));
        cores.saturating_mul(count("sockets").unwrap_or(1))
    }

    pub fn name(&self) -> String {
        match self.kind {
            GuestType::Vm => self.get("name").map_or_else(|| self.title(), Into::into),
            GuestType::Container => self.get("hostname").map_or_else(|| format!("CT{}", self.vmid), Into::into),
        }
    }

    pub fn cpus(&self) -> u64 {
        self.get("vcpus").and_then(|count| count.parse().ok()).unwrap_or(self.most_cpus())
    }

    pub fn memory(&self) -> u64 {
        memory_in_mib(self.get("memory")).saturating_mul(MIB)
    }

    /// The size of the disk that the guest boots from.
    pub fn boot_disk_size(&self) -> u64 {
        let slots = self.kind.pick(boot_order(self.get("boot")), vec!["rootfs"]);
        let mut disks = slots.into_iter().filter_map(|slot| self.get(slot)).filter(|drive| !is_cdrom(drive));
        disks.find_map(|drive| parse_size(property(drive, "size")?, 1)).unwrap_or(0)
    }

    pub fn has_agent(&self) -> bool {
        self.get("agent").and_then(|agent| parse_boolean(default_property(agent, "enabled")?)) == Some(true)
    }

    /// A VM without a disk has nothing that could answer the agent or a shutdown request.
    pub fn has_operating_system(&self) -> bool {
        self.drives().any(|(key, drive)| !is_cdrom(drive) && !matches!(key, "efidisk0" | "tpmstate0"))
    }

    /// The attached drives or mount points, by slot.
    pub fn drives(&self) -> impl Iterator<Item = (&str, &str)> {
        self.options().filter(|(key, _)| self.kind.is_drive(key))
    }

    /// The options of one numbered family, such as `net`.
    pub fn slots<'a>(&'a self, family: &'a str) -> impl Iterator<Item = (&'a str, &'a str)> {
        self.options().filter(move |(key, _)| is_slot(key, family))
    }

    fn options(&self) -> impl Iterator<Item = (&str, &str)> {
        self.config.iter().map(|(key, value)| (key.as_str(), value.as_str()))
    }

    /// Every drive that the guest mentions anywhere: attached, unused, pending, in a snapshot, or its saved memory.
    pub fn mentioned_drives(&self) -> impl Iterator<Item = (&str, &str)> {
        let sections = [&self.config, &self.pending].into_iter().chain(self.snapshots.values().map(|s| &s.config));
        let options = sections.flatten().map(|(key, value)| (key.as_str(), value.as_str()));
        options.filter(|(key, _)| self.kind.names_volume(key))
    }

    pub fn is_in_snapshot(&self, volid: &str) -> bool {
        self.snapshots.values().flat_map(|snapshot| snapshot.config.values()).any(|value| volume_of(value) == volid)
    }

    /// Lists a detached volume under the lowest free `unusedN`.
    pub fn add_unused(&mut self, volid: &str) {
        if self.slots("unused").all(|(_, value)| value != volid)
            && let Some(key) = (0..256).map(|n| format!("unused{n}")).find(|key| !self.config.contains_key(key))
        {
            self.set(&key, volid);
        }
    }

    /// A volume stops being unused once it is attached, even if only pending.
    pub fn drop_attached_unused(&mut self) {
        let drives = self.config.iter().chain(&self.pending).filter(|(key, _)| self.kind.is_drive(key));
        let attached: Vec<String> = drives.map(|(_, drive)| volume_of(drive).to_owned()).collect();
        self.config.retain(|key, value| split_slot(key).0 != "unused" || !attached.contains(value));
    }

    /// The config's digest. It covers the whole file, so a lock or a pending value changes it too.
    pub fn digest(&self) -> String {
        let mut text = String::new();
        let snapshots = self.snapshots.values().map(|snapshot| &snapshot.config);
        for section in [&self.config, &self.pending].into_iter().chain(snapshots) {
            text.extend(section.iter().flat_map(|(key, value)| [key, "\0", value, "\0"]));
            text.push('\n');
        }
        text.extend(self.deletions.keys().map(String::as_str));
        hex::encode(Sha1::digest(text))
    }

    pub fn check_unlocked(&self) -> Result<()> {
        let lock = self.get("lock").unwrap_or_default();
        refuse_if!(!lock.is_empty(), "{} is locked ({lock})", self.kind.label());
        Ok(())
    }

    pub fn check_unprotected(&self, action: &str) -> Result<()> {
        refuse_if!(self.flag("protection"), "{action} - protection mode enabled");
        Ok(())
    }
}

pub fn memory_in_mib(value: Option<&str>) -> u64 {
    value.and_then(|value| default_property(value, "current")?.parse().ok()).unwrap_or(512)
}

pub fn boot_order(boot: Option<&str>) -> Vec<&str> {
    boot.and_then(|boot| property(boot, "order")).map(|order| order.split_terminator(';').collect()).unwrap_or_default()
}

/// An empty order is stored as one space.
pub fn print_boot_order(devices: &[&str]) -> String {
    if devices.is_empty() { " ".into() } else { format!("order={}", devices.join(";")) }
}
