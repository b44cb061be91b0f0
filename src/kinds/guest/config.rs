//! A guest as Proxmox describes it, and its translation to attributes.

use std::collections::{BTreeMap, HashMap};
use std::net::IpAddr;

use percent_encoding::percent_decode_str;

use super::cloud_init_iso::Resolver;
use super::fields_vm::NIC_MODELS;
use super::ha::Ha;
use super::memory::IsoFile;
use super::sleep::Sleep;
use super::tags::TagStyle;
use super::{GuestType, Guests, cloud_init, smbios};
use crate::pve::{Cluster, Json, JsonExt, route};
use crate::resource::{Marker, Successor};
use crate::schema::{Attributes, Field, FieldMode, Properties};

/// Options by Proxmox's name.
pub type Options = BTreeMap<String, String>;

/// Keys that Proxmox keeps for itself, without any slot number.
const SERVER_KEYS: &[&str] =
    &["digest", "meta", "lock", "parent", "unused", "vmstate", "vmgenid", "snaptime", "snapstate", "lxc", "cloudinit"];
/// Attributes that are no option of the guest's config.
const NOT_OPTIONS: &[&str] = &["state", "pool", "ha", "disks", "networks", "devices", "cloud_init", "extra"];
pub const ADDRESS_KEYS: [&str; 4] = ["ip", "gw", "ip6", "gw6"];

pub struct Config {
    /// With pending changes merged in.
    pub options: Options,
    /// What is in force, if any change is pending.
    pub in_force: Option<Options>,
    /// The description without the marker.
    pub notes: String,
    pub marker: Option<Marker>,
}

impl Config {
    /// Reads the rows of `/pending`, which hold both views and the digest.
    pub fn parse(rows: &Json, vmid: u32) -> Self {
        let text = |row: &Json, column: &str| row.get(column).and_then(JsonExt::as_text).map(|text| text.into_owned());
        let view = |value: &dyn Fn(&Json) -> Option<String>| -> Options {
            rows.rows().iter().filter_map(|row| Some((row.text("key")?.to_owned(), value(row)?))).collect()
        };
        let options = view(&|row| text(row, "pending").or_else(|| text(row, "value")).filter(|_| !row.flag("delete")));
        let any_pending = rows.rows().iter().any(|row| row.get("pending").is_some() || row.flag("delete"));
        let (notes, marker) = Marker::split(options.get("description").map_or("", String::as_str), vmid);
        Self { in_force: any_pending.then(|| view(&|row| text(row, "value"))), options, notes, marker }
    }

    /// The options that a running guest has.
    pub fn current(&self) -> &Options {
        self.in_force.as_ref().unwrap_or(&self.options)
    }

    /// Whether it has nothing but a lock, if that.
    pub fn is_empty(&self) -> bool {
        self.options.keys().all(|option| ["digest", "lock"].contains(&option.as_str()))
    }

    pub fn get(&self, option: &str) -> Option<&str> {
        self.options.get(option).map(String::as_str)
    }

    /// Each slot that names a volume in either view, `unusedN` included, with that volume.
    pub fn volumes(&self) -> impl Iterator<Item = Drive<'_>> {
        let replaced = self.in_force.iter().flatten().filter(|(slot, text)| self.options.get(*slot) != Some(text));
        let drives = self.options.iter().chain(replaced).filter_map(|(slot, text)| Drive::parse(slot, text));
        drives.filter(|drive| !drive.is_unallocated())
    }
}

/// A slot that names a volume.
pub struct Drive<'a> {
    pub slot: &'a str,
    pub volume: String,
    pub is_cdrom: bool,
    pub size: Option<String>,
    /// It says that every node has the volume.
    pub is_shared: bool,
}

impl<'a> Drive<'a> {
    pub fn parse(slot: &'a str, text: &str) -> Option<Self> {
        let families = ["scsi", "virtio", "sata", "ide", "efidisk", "tpmstate", "unused", "mp", "rootfs"];
        if !families.contains(&family(slot)) {
            return None;
        }
        let properties = Properties::parse(text, "file");
        let volume = properties.get("file").or_else(|| properties.get("volume"))?.to_owned();
        let size = properties.get("size").map(str::to_owned);
        let is_shared = matches!(properties.get("shared"), Some("1" | "on" | "yes" | "true"));
        Some(Self { slot, volume, is_cdrom: properties.get("media") == Some("cdrom"), size, is_shared })
    }

    pub fn storage(&self) -> Option<&str> {
        storage_of(&self.volume)
    }

    pub fn is_cloud_init(&self) -> bool {
        self.is_cdrom && owner(&self.volume).is_some() && self.volume.contains("-cloudinit")
    }

    /// Proxmox migrates no VM that has such a medium in a drive.
    pub fn is_local_iso(&self, cluster: &Cluster) -> bool {
        self.is_cdrom && !self.is_cloud_init() && self.storage().is_some_and(|name| !cluster.is_shared(name))
    }

    /// A path on the host, or its own CD drive.
    pub fn is_host_path(&self) -> bool {
        self.volume.starts_with('/') || self.volume == "cdrom"
    }

    /// A container's pending mount point stays `STORAGE:SIZE` until Proxmox applies it, and has no volume until then.
    fn is_unallocated(&self) -> bool {
        let size = self.storage().and(self.volume.split_once(':')).map(|(_, size)| size);
        size.is_some_and(|size| size.chars().all(|c| c.is_ascii_digit() || c == '.'))
    }

    pub fn is_unused(&self) -> bool {
        self.slot.starts_with("unused")
    }
}

/// A slot without its number.
pub fn family(slot: &str) -> &str {
    slot.trim_end_matches(|c: char| c.is_ascii_digit())
}

/// The NIC whose addresses an `ipconfigN` holds. Without that NIC, the option is one of `extra`.
pub fn nic_of(option: &str) -> Option<String> {
    (family(option) == "ipconfig").then(|| option.replace("ipconfig", "net"))
}

/// A host path has none.
pub fn storage_of(volume: &str) -> Option<&str> {
    volume.split_once(':').map(|(storage, _)| storage).filter(|storage| !storage.contains('/'))
}

/// The VMID in the name of a volume, if it is named as on Proxmox's own storages.
pub fn owner(volume: &str) -> Option<u32> {
    let name = volume.strip_prefix(storage_of(volume)?)?.strip_prefix(':')?;
    let mut parts = name.rsplit('/');
    let file = parts.next()?;
    if let Some(folder) = parts.next().filter(|folder| !folder.starts_with("base")) {
        return folder.parse().ok();
    }
    let mut words = file.split('-');
    words.next().filter(|word| ["vm", "base", "subvol", "basevol"].contains(word))?;
    words.next()?.parse().ok()
}

/// What is known of the cloud-init ISOs that pxctl uploaded for a guest and that it does not use.
#[derive(Default)]
pub struct IdleIsos {
    /// They are left alone: snapshots or other guests use them, as clones do that inherited one.
    pub shared: Vec<IsoFile>,
    pub missing: Vec<IsoFile>,
}

pub struct Guest {
    pub guest_type: GuestType,
    pub vmid: u32,
    pub node: String,
    pub config: Config,
    /// The owners of its disks, where the storage's listing had to say. 0 stands for none.
    pub listed_owners: HashMap<String, u32>,
    /// The DNS settings of its node. Read only by an apply that may build a cloud-init ISO.
    pub resolver: Resolver,
    /// It runs, is paused, or is hibernated and about to be resumed.
    pub running: bool,
    pub sleep: Option<Sleep>,
    /// It was started paused, as with `freeze`, and has not run since. It refuses a shutdown, and a stop loses nothing.
    pub is_frozen: bool,
    /// The cluster's. Read only if that could make a difference.
    pub tag_style: TagStyle,
    /// The boot order to put back, after Proxmox has added a CD drive to it.
    pub boot_repair: Option<String>,
    /// A live migration can take its firewall's connections along. Read only by an apply that migrates it.
    pub migrates_connections: bool,
    /// Changes when it is restarted.
    pub process: String,
    pub ha: Ha,
    /// It has a replication job. Read only before a replacement.
    pub replicated: bool,
    /// The guest that its `clone` names now, if that can be told.
    pub source: Option<super::source_identity::SourceIdentity>,
    /// What its OCI image gave a container, which `config` lacks.
    pub image: Option<super::oci_image::ImageDefaults>,
    pub idle_isos: IdleIsos,
    pub firewall: super::firewall::Observed,
    /// The addresses that it reported, if it was asked.
    pub reported: Vec<IpAddr>,
    /// What it is not yet doing, if it was probed for being ready.
    pub unready: Option<super::readiness::Unready>,
}

impl Guest {
    pub fn path(&self, rest: &str) -> String {
        route!("/nodes/{}/{}/{}", self.node, self.guest_type.api(), self.vmid) + rest
    }

    pub fn digest(&self) -> &str {
        self.config.get("digest").unwrap_or_default()
    }

    /// The VMID that one of its volumes belongs to, and is destroyed with.
    pub fn owner(&self, volume: &str) -> Option<u32> {
        owner(volume).or_else(|| self.listed_owners.get(volume).copied())
    }

    pub fn owns(&self, volume: &str) -> bool {
        self.owner(volume) == Some(self.vmid)
    }

    /// Whether a disk would be destroyed with it. One whose owner the caller cannot see has to count.
    pub fn may_own(&self, drive: &Drive) -> bool {
        self.owner(&drive.volume).map_or(!drive.is_cdrom && drive.storage().is_some(), |vmid| vmid == self.vmid)
    }

    /// The reported address for the attribute `ipv4` or `ipv6`.
    pub fn learned(&self, attribute: &str) -> Option<String> {
        self.reported.iter().find(|ip| ip.is_ipv4() == (attribute == "ipv4")).map(ToString::to_string)
    }

    pub fn hotplugs(&self, feature: &str) -> bool {
        let ostype = self.config.current().get("ostype").map(String::as_str);
        if feature == "usb" && !matches!(ostype, Some("l26" | "win8" | "win10" | "win11")) {
            return false;
        }
        self.has_hotplug_feature(feature)
    }

    /// Whether its `hotplug` has this word. For a USB device that is not enough.
    pub fn has_hotplug_feature(&self, feature: &str) -> bool {
        match self.config.current().get("hotplug").map(String::as_str) {
            None | Some("1") => ["network", "disk", "usb"].contains(&feature),
            Some(features) => features.split([',', ';', ' ']).any(|word| word == feature),
        }
    }

    /// Proxmox destroys a guest under HA or replication only with a purge. Otherwise a successor with the same VMID
    /// keeps its place in backup jobs.
    pub fn needs_purge(&self, successor: Successor) -> bool {
        successor != Successor::SameKey || self.ha.is_resource() || self.replicated
    }

    /// Whether it has anything to boot from or to lose. A guest without ignores a shutdown.
    pub fn has_disk(&self) -> bool {
        self.config.volumes().any(|drive| !drive.is_cdrom && !drive.is_unused())
    }
}

/// Whether another host could reach a guest at this address.
pub fn is_usable(address: &IpAddr) -> bool {
    let is_link_local = match address {
        IpAddr::V4(address) => address.is_link_local(),
        IpAddr::V6(address) => address.is_unicast_link_local(),
    };
    !is_link_local && !address.is_loopback() && !address.is_unspecified()
}

/// The first declared address for the attribute `ipv4` or `ipv6`.
pub fn static_address(attributes: &Attributes, attribute: &str) -> Option<crate::model::Value> {
    let key = if attribute == "ipv4" { "ip" } else { "ip6" };
    attributes.slots("networks").filter_map(|nic| attributes.get(&format!("{nic}.{key}"))).find_map(|value| {
        let address = |text: &str| {
            let (address, _) = text.split_once('/')?;
            is_usable(&address.parse().ok()?).then(|| crate::model::Value::from(address).marked(value.marks))
        };
        value.as_str().map_or(Some(value.clone()), address)
    })
}

impl Guests {
    /// The attribute that holds an option.
    pub(super) fn attribute(&self, option: &str) -> Option<(String, &Field)> {
        let is_option =
            |field: &&Field| matches!(field.mode, FieldMode::Managed | FieldMode::Fixed) && field.wire == option;
        if let Some(field) = self.schema.fields().iter().find(is_option).filter(|_| !NOT_OPTIONS.contains(&option)) {
            return Some((field.name.to_owned(), field));
        }
        let root = self.schema.root();
        let slot = |map: &str| Some((format!("{map}.{option}"), root.child(map)?.child(option)?));
        let first_boot = || root.child("cloud_init")?.children().iter().find(is_option);
        let first_boot = || first_boot().map(|field| (format!("cloud_init.{}", field.name), field));
        ["disks", "networks", "devices"].into_iter().find_map(slot).or_else(first_boot)
    }

    /// The option that holds an attribute, and the attribute's key if that option is a property string.
    pub(super) fn option(&self, path: &str) -> Option<(String, Option<&'static str>)> {
        let field = self.schema.field(path)?;
        if !matches!(self.schema.mode(path), FieldMode::Managed | FieldMode::Fixed) && field.name != "import_from" {
            return None;
        }
        Some(match path.split('.').collect::<Vec<_>>()[..] {
            ["state" | "pool" | "template"] | ["firewall" | "ha", ..] => return None,
            ["networks", nic, key] if self.guest_type == GuestType::Vm && ADDRESS_KEYS.contains(&key) => {
                (nic.replace("net", "ipconfig"), Some(field.wire))
            }
            ["extra" | "disks" | "networks" | "devices", option] => (option.to_owned(), None),
            ["disks" | "networks" | "devices", option, _] => (option.to_owned(), Some(field.wire)),
            [_] | ["cloud_init", _] => (field.wire.to_owned(), None),
            ["cloud_init", parent, _] => {
                (self.schema.field(&format!("cloud_init.{parent}"))?.wire.to_owned(), Some(field.wire))
            }
            [parent, _] => (self.schema.field(parent)?.wire.to_owned(), Some(field.wire)),
            _ => return None,
        })
    }

    /// An option's property string, with the aliases that Proxmox prints replaced by the keys that pxctl uses.
    pub(super) fn properties(&self, field: &Field, text: &str) -> Properties {
        let mut properties = field.properties(text);
        for model in NIC_MODELS.iter().filter(|_| field.name == "net") {
            if let Some(mac) = properties.remove(model) {
                properties.set("model", *model);
                properties.set("macaddr", mac);
            }
        }
        for alias in ["freeze-fs", "guest-fsfreeze"].into_iter().filter(|_| field.name == "agent") {
            if let Some(value) = properties.remove(alias) {
                properties.set("freeze-fs-on-backup", value);
            }
        }
        properties
    }

    pub(super) fn flatten(&self, options: &Options, notes: &str) -> Attributes {
        let mut attributes = Attributes::default();
        let own = |option: &str| SERVER_KEYS.contains(&family(option)) || option.starts_with("running");
        for (option, text) in options.iter().filter(|(option, _)| !own(option)) {
            match (self.attribute(option), Drive::parse(option, text)) {
                (_, Some(drive)) if drive.is_cloud_init() || cloud_init::is_own_iso(&drive.volume) => {
                    attributes.set("cloud_init.slot", option.as_str());
                    let path = if drive.is_cloud_init() { "cloud_init.storage" } else { "cloud_init.iso_storage" };
                    attributes.set(path, drive.storage().unwrap_or_default());
                }
                (Some((path, field)), drive) => {
                    match option.as_str() {
                        "description" => attributes.read(&path, field, notes),
                        "sshkeys" => attributes.read(&path, field, &percent_decode_str(text).decode_utf8_lossy()),
                        "smbios1" => attributes.read_properties(&path, field, &smbios::decoded(text)),
                        _ if field.is_branch() => {
                            attributes.read_properties(&path, field, &self.properties(field, text))
                        }
                        _ => attributes.read(&path, field, text),
                    }
                    if field.is_branch() && path.contains('.') && !cloud_init::is_first_boot(&path) {
                        attributes.set(&path, true);
                    }
                    if let Some(drive) = drive {
                        self.read_drive(&path, &drive, &mut attributes);
                    }
                }
                (None, _) if let Some(nic) = nic_of(option).filter(|nic| options.contains_key(nic)) => {
                    if let Some((path, field)) = self.attribute(&nic) {
                        attributes.read_properties(&path, field, &Properties::parse(text, ""));
                    }
                }
                (None, _) => attributes.set(format!("extra.{option}"), text.as_str()),
            }
        }
        attributes
    }

    fn read_drive(&self, path: &str, drive: &Drive, attributes: &mut Attributes) {
        if drive.is_cdrom {
            attributes.remove(&format!("{path}.volume"));
            attributes.remove(&format!("{path}.size"));
            return attributes.set(format!("{path}.cdrom"), drive.volume.as_str());
        }
        attributes.set(format!("{path}.volume"), drive.volume.as_str());
        attributes.extend(drive.storage().map(|storage| (format!("{path}.storage"), storage.into())));
        let extension = drive.volume.rsplit_once('.').map(|(_, extension)| extension);
        if let Some(format) = extension.filter(|format| ["qcow2", "vmdk"].contains(format)) {
            attributes.set(format!("{path}.format"), format);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::owner;

    #[test]
    fn a_volume_belongs_to_the_vmid_that_it_bears() {
        assert_eq!(owner("local-lvm:vm-104-disk-0"), Some(104));
        assert_eq!(owner("local:9999/vm-9999-pg.raw"), Some(9999));
        assert_eq!(owner("local:200/base-200-disk-0.qcow2/201/vm-201-disk-0.qcow2"), Some(201));
        assert_eq!(owner("zfs:base-200-disk-0/vm-201-disk-0"), Some(201));
        assert_eq!(owner("zfs:subvol-110-disk-0"), Some(110));
        for volume in ["local:iso/vm-104-disk.iso", "/dev/disk/by-path/pci-0000:00:17.0", "none"] {
            assert_eq!(owner(volume), None, "{volume}");
        }
    }
}
