//! Faults that involve several of a guest's fields, and need no cluster to be found.

use super::config::{family, nic_of};
use super::fields::FRACTION;
use super::{GuestType, Guests, cloud_init, slot_name};
use crate::model::Value;
use crate::resource::Marker;
use crate::schema::{Attributes, MIB, Problem, decode};

/// Proxmox takes 8,192 characters, and the marker needs room.
const LONGEST_DESCRIPTION: usize = 7500;
/// Parameters of Proxmox's calls that are no options, or that would get around pxctl's own care.
#[rustfmt::skip]
const RESERVED: &[&str] = &[
    "vmid", "node", "pool", "start", "storage", "force", "delete", "revert", "digest", "skiplock", "lock", "archive",
    "restore", "live-restore", "unique", "background_delay", "unused", "cdrom", "smp", "template",
    "ostemplate", "password", "cipassword", "ssh-public-keys", "sshkeys", "description", "ha-managed", "meta", "parent",
    "vmstate", "vmgenid", "bwlimit", "import-working-storage",
];

/// Each declared `extra.ipconfigN` whose NIC is among the attributes `present`.
pub fn misplaced_addresses(declared: &Attributes, present: &Attributes) -> Vec<Problem> {
    let problem = |(path, _): (&String, _)| {
        let nic = Some(format!("networks.{}", nic_of(slot_name(path))?)).filter(|nic| present.has(nic))?;
        Some(Problem::new(path, format!("set these addresses as `ip` and `gw` of `{nic}`")).in_key())
    };
    declared.below("extra").filter_map(problem).collect()
}

/// The declared settings of Proxmox's cloud-init drive, if the VM gets an ISO instead.
fn unused_beside_raw_data(declared: &Attributes) -> Vec<Problem> {
    let ways_forward = [
        ("cloud_init.type", "remove it; the ISO is always `nocloud`"),
        ("cloud_init.storage", "remove it, or set `iso_storage`"),
        ("cloud_init.custom", "give all of the data either as text or as snippets"),
    ];
    let unused = ways_forward.into_iter().filter(|(path, _)| cloud_init::is_raw(declared) && declared.has(path));
    let problem = |(path, hint): (&str, &str)| {
        Problem::new(path, format!("`{path}` is for Proxmox's drive, which raw cloud-init data replaces")).hint(hint)
    };
    unused.map(problem).collect()
}

fn is_time_zone(name: &str) -> bool {
    name == "host" || crate::kinds::text::time_zones().any(|zone| zone == name)
}

/// Turns each limit in bytes into one in MB/s. Proxmox would do that too, and get 0 whatever the limit.
fn convert_byte_rates(attributes: &mut Attributes) -> Vec<Problem> {
    let mut problems = Vec::new();
    let disks: Vec<String> = attributes.slots("disks").map(str::to_owned).collect();
    for (disk, key) in disks.iter().flat_map(|disk| ["bps", "bps_rd", "bps_wr"].map(|key| (disk, key))) {
        let (path, converted) = (format!("{disk}.{key}"), format!("{disk}.m{key}"));
        let bytes = attributes.number::<u64>(&path);
        let Some(value) = attributes.remove(&path) else { continue };
        if attributes.has(&converted) {
            problems.push(Problem::new(path, format!("`{disk}` has `m{key}`, so it cannot have `{key}` too")));
            continue;
        }
        // Rounding down could make it 0, which is no limit.
        let rate = bytes.map(|bytes| (bytes as f64 * 1000.0 / MIB as f64).ceil() / 1000.0);
        attributes
            .set(converted, rate.map_or(value.clone(), |rate| FRACTION.read(&rate.to_string()).marked(value.marks)));
    }
    problems
}

impl Guests {
    pub(super) fn validate(&self, attributes: &mut Attributes) -> Vec<Problem> {
        let mut problems = unused_beside_raw_data(attributes);
        problems.extend(self.absorb_extra(attributes));
        problems.extend(super::ha::complete(attributes));
        problems.extend(super::smbios::complete(attributes));
        problems.extend(convert_byte_rates(attributes));
        problems.extend(misplaced_addresses(attributes, attributes));
        let mut refuse = |path: &str, message: &str| problems.push(Problem::new(path, message));
        let description = attributes.text("description").unwrap_or_default();
        if description.chars().count() > LONGEST_DESCRIPTION {
            refuse("description", &format!("a description can have {LONGEST_DESCRIPTION} characters at most"));
        }
        if Marker::occurs_in(description) {
            refuse("description", "a description cannot hold a `<!-- pxctl` marker; pxctl adds its own");
        }
        if attributes.bytes("memory").is_some_and(|bytes| bytes < 16 * MIB) {
            refuse("memory", "`memory` must be at least 16M; a bare number is MiB, so write 4G for four gibibytes");
        }
        if attributes.bytes("balloon").zip(attributes.bytes("memory")).is_some_and(|(least, most)| least > most) {
            refuse("balloon", "`balloon` cannot be more than `memory`");
        }
        if attributes.flag("template") == Some(true) && attributes.text("state") == Some("running") {
            refuse("state", "a template cannot run");
        }
        if attributes.text("password").is_some_and(|password| password.chars().count() < 5) {
            refuse("password", "Proxmox wants a password of at least 5 characters");
        }
        for (path, value) in attributes.iter().filter(|(path, _)| self.is_stored_as_written(path)) {
            let texts = value.as_items().unwrap_or(std::slice::from_ref(value)).iter().filter_map(Value::as_str);
            if texts.flat_map(str::chars).any(|character| character > '\u{ff}') {
                refuse(path, &format!("Proxmox garbles a character beyond Latin-1 in `{path}`"));
            }
        }
        if attributes.text("timezone").is_some_and(|zone| !is_time_zone(zone)) {
            refuse("timezone", "Proxmox knows no such time zone; it takes one such as Europe/Oslo, `UTC` or `host`");
        }
        if attributes.has("boot.legacy") && attributes.has("boot.order") {
            refuse("boot.legacy", "`boot` has an `order`, so Proxmox would drop `legacy`");
        }
        if attributes.get("node").is_some_and(crate::schema::is_blank) {
            refuse("node", "`node` names no node");
        }
        if attributes.below("clone").next().is_some() {
            if attributes.has("clone.vmid") == attributes.has("clone.name") {
                refuse("clone", "a clone needs either the `vmid` or the `name` of its source");
            }
            if attributes.flag("clone.full") == Some(false) && attributes.has("clone.storage") {
                refuse("clone.storage", "a linked clone stays on its source's storage");
            }
            if attributes.has("restore") {
                refuse("restore", "a guest starts from either `clone` or `restore`");
            }
        }
        if super::is_copy(attributes) {
            let subject = if attributes.has("clone") { "a clone" } else { "a restored container" };
            for path in ["ostemplate", "password", "ssh_keys"].into_iter().filter(|path| attributes.has(path)) {
                refuse(
                    path,
                    &format!("{subject} cannot have `{path}`: Proxmox takes it only when it unpacks a template"),
                );
            }
        }
        for disk in attributes.slots("disks") {
            let declared = |key: &&str| attributes.has(&format!("{disk}.{key}"));
            for (one, others) in [("cdrom", ["volume", "storage", "size"]), ("volume", ["storage", "format", "size"])] {
                if let Some(other) = others.into_iter().chain(["import_from"]).find(declared).filter(|_| declared(&one))
                {
                    refuse(
                        &format!("{disk}.{other}"),
                        &format!("`{disk}` has `{one}`, so it cannot have `{other}` too"),
                    );
                }
            }
            // Sent again, `STORAGE:SIZE` would swap in an empty disk.
            let name = attributes.text(&format!("{disk}.volume")).and_then(|volume| volume.split_once(':'));
            if name.is_some_and(|(_, name)| name == "cloudinit" || name.parse::<f64>().is_ok()) {
                refuse(
                    disk,
                    "that is no existing volume; set `storage` and `size` for a new disk, or use `cloud_init`",
                );
            }
            if self.guest_type == GuestType::Vm && attributes.bytes(&format!("{disk}.size")) == Some(0) {
                refuse(&format!("{disk}.size"), "a disk cannot be empty");
            }
            if attributes.text("cloud_init.slot") == Some(slot_name(disk)) {
                refuse("cloud_init.slot", &format!("`{disk}` is in that slot"));
            }
        }
        for device in attributes.slots("devices").filter(|path| ["hostpci", "usb"].contains(&family(slot_name(path)))) {
            if attributes.has(&format!("{device}.host")) && attributes.has(&format!("{device}.mapping")) {
                refuse(device, "a device has either a `host` or a `mapping`");
            }
        }
        problems
    }

    /// Whether an attribute's text goes into the config file without being encoded or hashed.
    fn is_stored_as_written(&self, path: &str) -> bool {
        let is_encoded = |option: &str| ["description", "sshkeys", "cipassword", "smbios1"].contains(&option);
        self.option(path).is_some_and(|(option, _)| !is_encoded(&option))
    }

    /// An `extra` option that pxctl knows is managed as its attribute, so a manifest survives pxctl learning one.
    fn absorb_extra(&self, attributes: &mut Attributes) -> Vec<Problem> {
        let mut problems = Vec::new();
        let extra: Vec<(String, Value)> =
            attributes.below("extra").map(|(path, value)| (path.clone(), value.clone())).collect();
        for (path, value) in extra {
            let option = &path["extra.".len()..];
            let well_formed =
                !option.is_empty() && option.chars().all(|c| c.is_ascii_alphanumeric() || "_-".contains(c));
            let known = self.attribute(option).map(|(attribute, _)| attribute);
            let structural = |attribute: &str| attribute.starts_with("disks.") || attribute.starts_with("networks.");
            match known {
                None if well_formed && !RESERVED.contains(&family(option)) => continue,
                Some(attribute)
                    if !RESERVED.contains(&option) && !structural(&attribute) && !attributes.has(&attribute) =>
                {
                    let nested = attribute.rsplit('.').fold(value, |inner, name| Value::map([(name, inner)]));
                    let (decoded, faults) = decode(&self.schema, &nested);
                    attributes.overlay(&decoded);
                    problems.extend(faults.into_iter().map(|fault| Problem { path: path.clone(), ..fault }));
                }
                Some(attribute) => {
                    problems
                        .push(Problem::new(&path, format!("set `{option}` as `{attribute}`, and only there")).in_key());
                }
                None => {
                    problems.push(Problem::new(&path, format!("`{option}` cannot be set through `extra`")).in_key())
                }
            }
            attributes.remove(&path);
        }
        problems
    }
}
