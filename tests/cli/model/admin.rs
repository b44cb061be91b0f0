//! The administrator, who works through the API and knows nothing of pxctl.

use super::cluster::Guest;
use super::world::World;
use crate::support::{OSTEMPLATE, json};

/// What the administrator does to one VMID. Where there is no guest, any of them creates one.
#[derive(Clone, Debug, PartialEq)]
pub enum Deed {
    Create {
        vmid: u32,
        container: bool,
    },
    Delete,
    /// Deletes the guest, and gives its VMID to a new one.
    Reuse {
        container: bool,
    },
    /// The same, but the new one is a clone of the guest at this position, marker and all.
    ReuseForClone(usize),
    CloneTo(u32),
    /// Deletes the guest, and restores its backup under this VMID.
    RestoreTo(u32),
    Snapshot,
    Set(&'static str, &'static str),
    /// Adds a key to a property string.
    Tune(&'static str, &'static str),
    AttachDisk,
    AddNote,
    WipeDescription,
    Power,
    Migrate,
}

impl World<'_> {
    pub fn guest_at(&self, position: usize) -> Option<&Guest> {
        self.cluster.guests.values().cycle().nth(position)
    }

    pub fn administer(&mut self, vmid: u32, deed: &Deed) {
        self.tally.add("deeds", deed);
        let original = self.owners.guests.get(&vmid).cloned();
        match (deed, self.cluster.guests.get(&vmid).cloned()) {
            (&Deed::Create { vmid, container }, _) => self.create(vmid, container),
            (Deed::ReuseForClone(source), guest) => {
                let source = self.guest_at(*source).filter(|source| source.vmid != vmid).cloned();
                guest.inspect(|guest| self.delete(guest));
                source.inspect(|source| self.copy(source, vmid));
            }
            (_, None) => self.create(vmid, false),
            (_, Some(guest)) => self.alter(&guest, deed),
        }
        let before = std::mem::replace(&mut self.cluster, self.sandbox.snapshot());
        self.owners.follow_administrator(&before, &self.cluster, &self.sandbox.new_events());
        if let (Deed::RestoreTo(heir), Some(original)) = (deed, original)
            && !self.cluster.guests.contains_key(&vmid)
        {
            self.owners.get(*heir).succeed(&self.cluster.guests[heir], original);
        }
        self.sandbox.hook("cluster", json!({ "listing": if vmid.is_multiple_of(2) { "refresh" } else { "freeze" } }));
        self.sandbox.new_log();
    }

    fn alter(&mut self, guest: &Guest, deed: &Deed) {
        match *deed {
            Deed::Create { .. } | Deed::ReuseForClone(_) => {}
            Deed::Delete => self.delete(guest),
            Deed::Reuse { container } => {
                self.delete(guest);
                self.create(guest.vmid, container);
            }
            Deed::CloneTo(vmid) => self.copy(guest, vmid),
            Deed::RestoreTo(vmid) => self.restore(guest, vmid),
            Deed::Snapshot => {
                let name = format!("before{}", guest.snapshots.len());
                self.call("POST", &format!("{}/snapshot", guest.path()), &[("snapname", &name)]);
            }
            Deed::Set(option, value) => self.set(guest, option, value),
            Deed::Tune(option, pair) => {
                let key = pair.split('=').next().unwrap();
                if let Some(text) = guest.options().get(option).filter(|text| !text.contains(key)) {
                    self.set(guest, option, &format!("{text},{pair}"));
                }
            }
            Deed::AttachDisk if guest.is_container() => self.set(guest, "mp5", "local-lvm:1,mp=/theirs"),
            Deed::AttachDisk => self.set(guest, "scsi5", "local-lvm:1"),
            Deed::AddNote => self.set(guest, "description", &format!("Ask before rebooting\n{}", guest.description())),
            Deed::WipeDescription => {
                self.set(guest, "description", "Mine now");
                self.owners.get(guest.vmid).estrange(guest);
            }
            Deed::Power => {
                let action = if guest.is_running() { "stop" } else { "start" };
                self.call("POST", &format!("{}/status/{action}", guest.path()), &[]);
            }
            Deed::Migrate => {
                let node = if guest.node == "pve1" { "pve2" } else { "pve1" };
                self.say(format!("admin: moves {} to {node}", guest.vmid));
                self.sandbox.hook(&format!("guests/{}", guest.vmid), json!({ "node": node }));
            }
        }
    }

    pub fn call(&mut self, method: &str, path: &str, params: &[(&str, &str)]) {
        let refused = if self.sandbox.call(method, path, params) { "" } else { " (refused)" };
        let params: String = params.iter().map(|(name, value)| format!(" {name}={}", value.escape_debug())).collect();
        self.say(format!("admin: {method} {path}{params}{refused}"));
    }

    fn set(&mut self, guest: &Guest, option: &str, value: &str) {
        self.call("PUT", &format!("{}/config", guest.path()), &[(option, value)]);
    }

    fn create(&mut self, vmid: u32, container: bool) {
        let vmid = vmid.to_string();
        let common = [("vmid", vmid.as_str()), ("memory", "4096"), ("start", "1")];
        if container {
            self.provide_ostemplate();
            let own = [
                ("hostname", "theirs"),
                ("ostemplate", OSTEMPLATE),
                ("rootfs", "local-lvm:1"),
                ("unprivileged", "1"),
                ("net3", "name=eth3,bridge=vmbr0"),
            ];
            self.call("POST", "/nodes/pve1/lxc", &[&common[..], &own].concat());
        } else {
            let own = [("name", "theirs"), ("scsi0", "local-lvm:1")];
            self.call("POST", "/nodes/pve1/qemu", &[&common[..], &own].concat());
        }
    }

    fn delete(&mut self, guest: &Guest) {
        if guest.is_running() {
            self.call("POST", &format!("{}/status/stop", guest.path()), &[]);
        }
        self.call("DELETE", &guest.path(), &[]);
    }

    /// Never onto the VMID that the marker names: that is a restore, which is meant to count as the same guest.
    fn copy(&mut self, source: &Guest, vmid: u32) {
        let vmid = vmid.to_string();
        if source.marker("vmid") != Some(&vmid) {
            self.call("POST", &format!("{}/clone", source.path()), &[("newid", &vmid), ("full", "1")]);
        }
    }

    /// The sandbox has no backups. A restored guest is a clone that has the original's name, UUID and MACs.
    fn restore(&mut self, original: &Guest, vmid: u32) {
        if self.cluster.guests.contains_key(&vmid) {
            return;
        }
        if original.is_running() {
            self.call("POST", &format!("{}/status/stop", original.path()), &[]);
        }
        self.copy(original, vmid);
        let mut now = self.sandbox.snapshot().guests;
        let Some(heir) = now.remove(&vmid) else { return };
        let original = &now[&original.vmid];
        let kept = ["name", "hostname", "smbios1", "net0"].map(|option| Some((option, original.config.get(option)?)));
        let kept: Vec<_> = kept.into_iter().flatten().map(|(option, value)| (option, value.as_str())).collect();
        self.call("PUT", &format!("{}/config", heir.path()), &kept);
        self.delete(original);
    }

    pub fn provide_ostemplate(&mut self) {
        if !std::mem::replace(&mut self.has_ostemplate, true) {
            let url = "https://files.example/debian.tar.zst";
            let params = [("content", "vztmpl"), ("filename", "debian.tar.zst"), ("url", url)];
            assert!(self.sandbox.call("POST", "/nodes/pve1/storage/shared/download-url", &params));
            self.sandbox.new_log();
        }
    }
}
