//! Faults that involve several of a guest's fields, and need no cluster to be found.

use super::config::{family, nic_of};
use super::{Flavour, Guests, seed, slot_name};
use crate::kinds::Marker;
use crate::model::Value;
use crate::schema::{Leaves, MIB, Problem, decode};

/// Proxmox takes 8,192 characters, and the marker needs room.
const LONGEST_DESCRIPTION: usize = 7500;
/// Parameters of Proxmox's calls that are no options, or that would get around pxctl's own care.
#[rustfmt::skip]
const RESERVED: &[&str] = &[
    "vmid", "node", "pool", "start", "storage", "force", "delete", "revert", "digest", "skiplock", "lock", "archive",
    "restore", "live-restore", "unique", "background_delay", "unused", "cdrom", "smp", "template",
    "ostemplate", "password", "cipassword", "ssh-public-keys", "sshkeys", "description", "ha-managed", "meta", "parent",
    "vmstate", "vmgenid", "bwlimit",
];

/// Each stated `extra.ipconfigN` whose NIC is among the leaves `present`.
pub fn misplaced_addresses(stated: &Leaves, present: &Leaves) -> Vec<Problem> {
    let problem = |(path, _): (&String, _)| {
        let nic = Some(format!("networks.{}", nic_of(slot_name(path))?)).filter(|nic| present.has(nic))?;
        Some(Problem::new(path, format!("state these addresses as `ip` and `gw` of `{nic}`")).in_key())
    };
    stated.below("extra").filter_map(problem).collect()
}

impl Guests {
    pub(super) fn validate(&self, leaves: &mut Leaves) -> Vec<Problem> {
        let mut problems = self.absorb_extra(leaves);
        problems.extend(super::ha::complete(leaves));
        problems.extend(misplaced_addresses(leaves, leaves));
        let mut refuse = |path: &str, message: &str| problems.push(Problem::new(path, message));
        let description = leaves.text("description").unwrap_or_default();
        if description.chars().count() > LONGEST_DESCRIPTION {
            refuse("description", &format!("a description can have {LONGEST_DESCRIPTION} characters at most"));
        }
        if Marker::occurs_in(description) {
            refuse("description", "a description cannot hold a `<!-- pxctl` marker; pxctl adds its own");
        }
        if leaves.bytes("memory").is_some_and(|bytes| bytes < 16 * MIB) {
            refuse("memory", "`memory` must be at least 16M; a bare number is MiB, so write 4G for four gibibytes");
        }
        if leaves.bytes("balloon").zip(leaves.bytes("memory")).is_some_and(|(least, most)| least > most) {
            refuse("balloon", "`balloon` cannot be more than `memory`");
        }
        if leaves.flag("template") == Some(true) && leaves.text("state") == Some("running") {
            refuse("state", "a template cannot run");
        }
        if leaves.text("password").is_some_and(|password| password.chars().count() < 5) {
            refuse("password", "Proxmox wants a password of at least 5 characters");
        }
        if leaves.get("node").is_some_and(crate::schema::is_blank) {
            refuse("node", "`node` names no node");
        }
        if leaves.below("clone").next().is_some() {
            if leaves.has("clone.vmid") == leaves.has("clone.name") {
                refuse("clone", "a clone needs either the `vmid` or the `name` of its source");
            }
            if leaves.flag("clone.full") == Some(false) && leaves.has("clone.storage") {
                refuse("clone.storage", "a linked clone stays on its source's storage");
            }
            for path in ["ostemplate", "password", "ssh_keys"].into_iter().filter(|path| leaves.has(path)) {
                refuse(
                    path,
                    &format!("a clone cannot have `{path}`: Proxmox takes it only when it unpacks a template"),
                );
            }
        }
        for disk in leaves.slots("disks") {
            let stated = |key: &&str| leaves.has(&format!("{disk}.{key}"));
            for (one, others) in [("cdrom", ["volume", "storage", "size"]), ("volume", ["storage", "format", "size"])] {
                if let Some(other) = others.into_iter().chain(["import_from"]).find(stated).filter(|_| stated(&one)) {
                    refuse(
                        &format!("{disk}.{other}"),
                        &format!("`{disk}` has `{one}`, so it cannot have `{other}` too"),
                    );
                }
            }
            // Sent again, `STORAGE:SIZE` would swap in an empty disk.
            let name = leaves.text(&format!("{disk}.volume")).and_then(|volume| volume.split_once(':'));
            if name.is_some_and(|(_, name)| name == "cloudinit" || name.parse::<f64>().is_ok()) {
                refuse(
                    disk,
                    "that is no existing volume; state `storage` and `size` for a new disk, or use `cloud_init`",
                );
            }
            if leaves.bytes(&format!("{disk}.size")) == Some(0) {
                refuse(&format!("{disk}.size"), "a disk cannot be empty");
            }
            if leaves.text("cloud_init.slot") == Some(slot_name(disk)) {
                refuse("cloud_init.slot", &format!("`{disk}` is in that slot"));
            }
        }
        for device in leaves.slots("devices").filter(|path| ["hostpci", "usb"].contains(&family(slot_name(path)))) {
            if leaves.has(&format!("{device}.host")) && leaves.has(&format!("{device}.mapping")) {
                refuse(device, "a device has either a `host` or a `mapping`");
            }
        }
        if self.flavour == Flavour::Vm && seed::is_raw(leaves) {
            for key in ["user", "password", "ssh_keys", "upgrade", "type", "storage"] {
                if leaves.has(&format!("cloud_init.{key}")) {
                    refuse(
                        &format!("cloud_init.{key}"),
                        &format!("raw cloud-init data replaces `{key}`; put it in `user_data`"),
                    );
                }
            }
        }
        problems
    }

    /// An `extra` option that pxctl knows is managed as its attribute, so a manifest survives pxctl learning one.
    fn absorb_extra(&self, leaves: &mut Leaves) -> Vec<Problem> {
        let mut problems = Vec::new();
        let extra: Vec<(String, Value)> =
            leaves.below("extra").map(|(path, value)| (path.clone(), value.clone())).collect();
        for (path, value) in extra {
            let option = &path["extra.".len()..];
            let well_formed =
                !option.is_empty() && option.chars().all(|c| c.is_ascii_alphanumeric() || "_-".contains(c));
            let known = self.attribute(option).map(|(attribute, _)| attribute);
            let structural = |attribute: &str| attribute.starts_with("disks.") || attribute.starts_with("networks.");
            match known {
                None if well_formed && !RESERVED.contains(&family(option)) => continue,
                Some(attribute)
                    if !RESERVED.contains(&option) && !structural(&attribute) && !leaves.has(&attribute) =>
                {
                    let nested = attribute.rsplit('.').fold(value, |inner, name| Value::map([(name, inner)]));
                    let (decoded, faults) = decode(&self.schema, &nested);
                    leaves.overlay(&decoded);
                    problems.extend(faults.into_iter().map(|fault| Problem { path: path.clone(), ..fault }));
                }
                Some(attribute) => {
                    problems.push(
                        Problem::new(&path, format!("state `{option}` as `{attribute}`, and only there")).in_key(),
                    );
                }
                None => {
                    problems.push(Problem::new(&path, format!("`{option}` cannot be set through `extra`")).in_key())
                }
            }
            leaves.remove(&path);
        }
        problems
    }
}
