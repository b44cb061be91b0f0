//! Disk images and files, and the operations that create and free them.

use std::collections::HashMap;

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use super::Cluster;
use super::archives::Archive;
use super::guest::GuestType;
use super::plugins::{Feature, Plugin};
use super::storage::{Storage, VolumeName, image_format};
use super::table::{SavedTable, Table};
use crate::sandbox::error::{Result, failure, refuse_if};
use crate::sandbox::generate::now;
use crate::sandbox::oci::ImageConfig;
use crate::sandbox::ova::Appliance;
use crate::sandbox::text::{KIB, MIB, Map, TIB};

/// The largest volume. It keeps sums of sizes far from overflowing.
const LARGEST: u64 = 128 * TIB;

/// One set of volumes: a shared storage, or one node's instance of a local one.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Location {
    pub storage: String,
    pub node: Option<String>,
}

/// Identifies a volume. Sorted by these fields, one guest's volumes are adjacent.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(from = "SavedKey", into = "SavedKey")]
pub struct VolumeKey {
    pub location: Location,
    /// A VMID, or 0 for a file.
    pub owner: u32,
    pub short_name: String,
}

/// A volume's key as the folder spells it.
type SavedKey = (Location, u32, String);

impl From<SavedKey> for VolumeKey {
    fn from((location, owner, short_name): SavedKey) -> Self {
        Self { location, owner, short_name }
    }
}

impl From<VolumeKey> for SavedKey {
    fn from(key: VolumeKey) -> Self {
        (key.location, key.owner, key.short_name)
    }
}

/// A volume ID, split into its storage and its name.
pub struct ParsedVolume<'a> {
    pub storage_id: &'a str,
    pub storage: &'a Storage,
    pub name: VolumeName<'a>,
}

/// A disk image or a file on a storage.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Volume {
    pub volid: String,
    /// For a guest's volume, `rootdir` if it was made for a container and so has a file system.
    pub content: String,
    pub format: String,
    pub size: u64,
    /// The size of the disk inside an image file, where that differs.
    pub virtual_size: Option<u64>,
    pub created: u64,
    /// The volume that a linked clone depends on.
    pub base: Option<String>,
    /// A file's checksums, by algorithm.
    pub checksums: Map,
    /// What a test has written to it, which stands for all of a disk's data.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub data: String,
    /// What a backup holds.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub archive: Option<Box<Archive>>,
    /// What an OVA describes, if that can be read.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub appliance: Option<Box<Appliance>>,
    /// What an OCI image says about its containers.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub image: Option<Box<ImageConfig>>,
    /// A small ISO's content. It may hold secrets, so it stays in memory.
    #[serde(skip)]
    pub bytes: Option<Bytes>,
}

/// The volumes of all storages, with running totals.
#[derive(Default)]
pub struct Volumes {
    rows: Table<VolumeKey, Volume>,
    used: HashMap<Location, u64>,
    /// How many linked clones each base has.
    links: HashMap<(Location, String), u64>,
    /// What the innermost `all_or_nothing` has allocated.
    fresh: Option<Vec<VolumeKey>>,
}

impl Volumes {
    pub fn saved(&mut self) -> &mut dyn SavedTable {
        &mut self.rows
    }

    pub fn reindex(&mut self) {
        self.used.clear();
        self.links.clear();
        for (key, volume) in self.rows.clone() {
            self.count(&key.location, &volume, u64::saturating_add);
        }
    }

    fn count(&mut self, location: &Location, volume: &Volume, apply: fn(u64, u64) -> u64) {
        let used = self.used.entry(location.clone()).or_default();
        *used = apply(*used, volume.size);
        if let Some(base) = &volume.base {
            let links = self.links.entry((location.clone(), base.clone())).or_default();
            *links = apply(*links, 1);
        }
    }

    pub fn get(&self, key: &VolumeKey) -> Option<&Volume> {
        self.rows.get(key)
    }

    pub fn insert(&mut self, key: VolumeKey, volume: Volume) {
        self.remove(&key);
        self.count(&key.location, &volume, u64::saturating_add);
        self.rows.insert(key, volume);
    }

    pub fn remove(&mut self, key: &VolumeKey) -> Option<Volume> {
        let volume = self.rows.remove(key)?;
        self.count(&key.location, &volume, u64::saturating_sub);
        Some(volume)
    }

    pub fn all(&self) -> impl Iterator<Item = (&VolumeKey, &Volume)> {
        self.rows.iter()
    }

    /// The volumes of one owner, or with `None` of all. Files have owner 0.
    pub fn at<'a>(
        &'a self,
        location: &'a Location,
        owner: Option<u32>,
    ) -> impl Iterator<Item = (&'a VolumeKey, &'a Volume)> {
        let rows = self
            .rows
            .range(VolumeKey { location: location.clone(), owner: owner.unwrap_or(0), short_name: String::new() }..);
        rows.take_while(move |(key, _)| key.location == *location && owner.is_none_or(|owner| key.owner == owner))
    }

    pub fn used(&self, location: &Location) -> u64 {
        self.used.get(location).copied().unwrap_or(0)
    }
}

/// A volume to be made.
#[derive(Clone, Copy)]
pub struct Allocation<'a> {
    pub node: &'a str,
    pub storage: &'a str,
    pub kind: GuestType,
    pub owner: u32,
    /// Without one, the lowest free `vm-ID-disk-N` is taken.
    pub name: Option<&'a str>,
    pub format: &'a str,
    pub size: u64,
}

impl Cluster {
    pub fn location(&self, storage: &str, node: &str) -> Location {
        let shared = self.storages.get(storage).is_some_and(Storage::is_shared);
        Location { storage: storage.to_owned(), node: (!shared).then(|| node.to_owned()) }
    }

    pub fn parse_volume<'a>(&'a self, volid: &'a str) -> Result<ParsedVolume<'a>> {
        let (id, name) = volid.split_once(':').ok_or_else(|| failure!("unable to parse volume ID '{volid}'"))?;
        let storage = self.storage(id)?;
        Ok(ParsedVolume { storage_id: id, storage, name: storage.parse(name)? })
    }

    pub fn volume_key(&self, node: &str, volid: &str) -> Result<VolumeKey> {
        let ParsedVolume { storage_id: id, name, .. } = self.parse_volume(volid)?;
        self.active_storage(id, node)?;
        Ok(VolumeKey { location: self.location(id, node), owner: name.owner, short_name: name.short_name.to_owned() })
    }

    pub fn volume(&self, node: &str, volid: &str) -> Result<&Volume> {
        self.volumes.get(&self.volume_key(node, volid)?).ok_or_else(|| failure!("volume '{volid}' does not exist"))
    }

    /// Whether the volume's name bears this VMID, which is all that ownership means to Proxmox.
    pub fn owns(&self, vmid: u32, volid: &str) -> bool {
        self.parse_volume(volid).is_ok_and(|volume| volume.name.owner == vmid)
    }

    /// A host's path or device has no features.
    pub fn has_feature(&self, volid: &str, feature: Feature) -> bool {
        self.parse_volume(volid).is_ok_and(|volume| volume.storage.has_feature(feature, &volume.name))
    }

    pub fn has_linked_clones(&self, node: &str, volid: &str) -> bool {
        let links =
            self.volume_key(node, volid).ok().and_then(|key| self.volumes.links.get(&(key.location, volid.into())));
        links.is_some_and(|links| *links > 0)
    }

    /// Total bytes. Unless a test sets one, a storage never fills up.
    pub fn capacity(&self, location: &Location) -> u64 {
        let roomy = self.volumes.used(location).saturating_mul(2).max(4 * TIB);
        let captured = self.captured_space(location).map(|space| space.total);
        self.conditions.capacities.get(&location.storage).copied().or(captured).unwrap_or(roomy)
    }

    /// Bytes in use. Only thick LVM is known to set a new volume's whole size aside, so in a copy nothing else fills up.
    pub fn used_space(&self, location: &Location) -> u64 {
        match self.captured_space(location) {
            Some(space) if self.is_thick(location) => space.used_at(self.volumes.used(location)),
            Some(space) => space.used,
            None => self.volumes.used(location),
        }
    }

    fn is_thick(&self, location: &Location) -> bool {
        self.storages.get(&location.storage).is_some_and(|storage| storage.plugin() == Plugin::Lvm)
    }

    pub fn check_room(&self, location: &Location, more: u64) -> Result<()> {
        let captured = self.captured_space(location).filter(|_| self.is_thick(location)).map(|space| space.total);
        let limit = self.conditions.capacities.get(&location.storage).copied().or(captured);
        let full = more > LARGEST || limit.is_some_and(|limit| self.used_space(location).saturating_add(more) > limit);
        refuse_if!(full, "storage '{}': No space left on device", location.storage);
        Ok(())
    }

    /// Runs `work`, and frees what it allocated if it fails.
    pub fn all_or_nothing<T>(&mut self, work: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        let outer = self.volumes.fresh.replace(Vec::new());
        let result = work(self);
        let fresh = std::mem::replace(&mut self.volumes.fresh, outer);
        if result.is_err() {
            for key in fresh.iter().flatten() {
                self.volumes.remove(key);
            }
        }
        result
    }

    pub fn allocate(&mut self, wanted: Allocation) -> Result<Volume> {
        let Allocation { owner, format, .. } = wanted;
        let storage = self.active_storage(wanted.storage, wanted.node)?;
        let location = self.location(wanted.storage, wanted.node);
        let short_name = wanted.name.map_or_else(|| self.free_name(&location, owner, storage, format), Into::into);
        check_allocation(storage, &wanted, &short_name)?;
        let name = storage.volume_name(owner, &short_name);
        let path = storage.path_of(&storage.parse(&name)?);
        let size = rounded(storage, wanted.size);
        let key = VolumeKey { location, owner, short_name };
        refuse_if!(self.volumes.get(&key).is_some(), "disk image '{path}' already exists");
        let volume = Volume {
            volid: format!("{}:{name}", wanted.storage),
            content: wanted.kind.content().into(),
            format: format.into(),
            size,
            created: now(),
            ..Volume::default()
        };
        self.add_volume(key, volume.clone()).map(|()| volume)
    }

    /// Puts a volume on its storage, if there is room.
    pub fn add_volume(&mut self, key: VolumeKey, volume: Volume) -> Result<()> {
        self.check_room(&key.location, volume.size)?;
        if let Some(fresh) = &mut self.volumes.fresh {
            fresh.push(key.clone());
        }
        self.volumes.insert(key, volume);
        Ok(())
    }

    fn free_name(&self, location: &Location, owner: u32, storage: &Storage, format: &str) -> String {
        if storage.kind() == "drbd" {
            return format!("pm-{:08x}_{owner}", rand::random::<u32>());
        }
        let number_of = |short_name: &str| short_name.split_once("-disk-")?.1.split('.').next()?.parse::<usize>().ok();
        let taken: Vec<_> =
            self.volumes.at(location, Some(owner)).filter_map(|(key, _)| number_of(&key.short_name)).collect();
        let number = (0..taken.len()).find(|number| !taken.contains(number)).unwrap_or(taken.len());
        let prefix = if format == "subvol" { "subvol" } else { "vm" };
        storage.with_extension(&format!("{prefix}-{owner}-disk-{number}"), format)
    }

    /// Puts a volume that was sent from another node on a storage. It keeps its name if that is free.
    pub fn receive(&mut self, volume: &Volume, node: &str, id: &str) -> Result<Volume> {
        let storage = self.active_storage(id, node)?;
        let VolumeName { owner, short_name, format, .. } = self.parse_volume(&volume.volid)?.name;
        let stem = short_name.strip_suffix(&format!(".{format}")).unwrap_or(short_name);
        let mut key =
            VolumeKey { location: self.location(id, node), owner, short_name: storage.with_extension(stem, format) };
        if self.volumes.get(&key).is_some() {
            key.short_name = self.free_name(&key.location, owner, storage, format);
        }
        let volid = format!("{id}:{}", storage.volume_name(owner, &key.short_name));
        let received = Volume { volid, size: rounded(storage, volume.size), ..volume.clone() };
        self.add_volume(key, received.clone()).map(|()| received)
    }

    /// Makes a linked clone. On files, ZFS and RBD it depends on its base, and has that in its ID.
    pub fn link(&mut self, kind: GuestType, node: &str, base: &str, owner: u32) -> Result<Volume> {
        let original = self.volume(node, base)?.clone();
        let ParsedVolume { storage_id, storage, name } = self.parse_volume(base)?;
        let plugin = storage.plugin();
        let depends = name.is_base() && matches!(plugin, Plugin::Files | Plugin::Zfs | Plugin::Rbd);
        let prefix = format!("{storage_id}:{}", storage.volume_name(name.owner, name.short_name));
        let id = &storage_id.to_owned();
        let format = if plugin == Plugin::Files { "qcow2" } else { &original.format };
        let size = original.size;
        let mut volume = self.allocate(Allocation { node, storage: id, kind, owner, name: None, format, size })?;
        if depends {
            let key = self.volume_key(node, &volume.volid)?;
            volume.volid = format!("{prefix}/{}", self.storage(id)?.volume_name(owner, &key.short_name));
            volume.base = Some(base.to_owned());
            self.volumes.insert(key, volume.clone());
        }
        self.write(node, &volume.volid, &original.data)?;
        Ok(volume)
    }

    /// Renames a volume to the `base-` form that a template's volumes have, and returns its new ID.
    pub fn make_base(&mut self, node: &str, volid: &str) -> Result<String> {
        let key = self.volume_key(node, volid)?;
        let mut volume = self.volume(node, volid)?.clone();
        let plugin = self.storage(&key.location.storage)?.plugin();
        refuse_if!(plugin == Plugin::Lvm, "can't create base images in lvm storage");
        let short_name = match key.short_name.split_once('-') {
            Some(("subvol", rest)) if plugin == Plugin::Zfs => format!("basevol-{rest}"),
            Some(("subvol", rest)) if plugin == Plugin::Btrfs => format!("base-{rest}"),
            Some(("vm", rest)) => format!("base-{rest}"),
            _ => return Ok(volid.to_owned()),
        };
        volume.volid = format!("{}{short_name}", volid.strip_suffix(&key.short_name).unwrap_or_default());
        self.volumes.remove(&key);
        let volid = volume.volid.clone();
        self.add_volume(VolumeKey { short_name, ..key }, volume).map(|()| volid)
    }

    pub fn edit_volume(&mut self, node: &str, volid: &str, edit: impl FnOnce(&mut Volume)) -> Result<()> {
        let mut volume = self.volume(node, volid)?.clone();
        edit(&mut volume);
        self.volumes.insert(self.volume_key(node, volid)?, volume);
        Ok(())
    }

    pub fn write(&mut self, node: &str, volid: &str, data: &str) -> Result<()> {
        self.edit_volume(node, volid, |volume| volume.data = data.to_owned())
    }

    pub fn grow(&mut self, node: &str, volid: &str, size: u64) -> Result<()> {
        let key = self.volume_key(node, volid)?;
        let mut volume = self.volume(node, volid)?.clone();
        let ParsedVolume { storage, name, .. } = self.parse_volume(volid)?;
        let size = rounded(storage, size);
        check_growth(storage, &name, size)?;
        self.check_room(&key.location, size.saturating_sub(volume.size))?;
        volume.size = size;
        self.volumes.insert(key, volume);
        Ok(())
    }

    /// Frees a volume without asking who uses it. One that is already gone is no error.
    pub fn free(&mut self, node: &str, volid: &str) -> Result<()> {
        refuse_if!(self.has_linked_clones(node, volid), "base volume '{volid}' is still in use by linked clones");
        self.volumes.remove(&self.volume_key(node, volid)?);
        Ok(())
    }
}

/// What a plugin refuses to allocate.
fn check_allocation(storage: &Storage, wanted: &Allocation, name: &str) -> Result<()> {
    let Allocation { owner, format, size, .. } = *wanted;
    let plugin = storage.plugin();
    if storage.has_files() {
        let named = image_format(name)?;
        refuse_if!(named != format, "illegal name '{name}' - wrong extension for format ('{named} != '{format}')");
        let has_quota = format == "subvol" && size != 0;
        refuse_if!(has_quota && plugin == Plugin::Files, "storage does not support subvol quotas");
        refuse_if!(has_quota, "btrfs quotas are currently not supported, use an unsized subvolume or a raw file");
        return Ok(());
    }
    if plugin == Plugin::Lvm && matches!(format, "raw" | "qcow2") {
        let suggestion = storage.with_extension(name.rsplit_once('.').map_or(name, |(stem, _)| stem), format);
        refuse_if!(
            storage.parse(name)?.format != format,
            "volume name '{name}' does not match requested format '{format}' (did you mean '{suggestion}'?)"
        );
        refuse_if!(!storage.supports(format), "snapshot-as-volume-chain option need to be enabled to use qcow2 format");
    }
    refuse_if!(!storage.supports(format), "unsupported format '{format}'");
    let prefix = if format == "subvol" { format!("subvol-{owner}-") } else { format!("vm-{owner}-") };
    refuse_if!(wanted.name.is_some() && !name.starts_with(&prefix), "illegal name '{name}' - should be '{prefix}*'");
    refuse_if!(size == 0 && matches!(plugin, Plugin::Lvm | Plugin::LvmThin), "lvcreate error: --size may not be zero.");
    Ok(())
}

/// What a plugin refuses to resize. A template's image file is read-only.
fn check_growth(storage: &Storage, name: &VolumeName, size: u64) -> Result<()> {
    let format = name.format;
    match storage.plugin() {
        Plugin::Btrfs if format == "subvol" => {
            return Err(failure!("cannot resize subvolume - btrfs quotas are currently not supported"));
        }
        Plugin::Files => {
            refuse_if!(!matches!(format, "raw" | "qcow2"), "can't resize this image format");
            refuse_if!(
                name.is_base(),
                "command '/usr/bin/qemu-img resize '--preallocation=off' -f {format} {} {size}' failed: exit code 1",
                storage.path_of(name)
            );
        }
        _ => {}
    }
    Ok(())
}

/// LVM rounds up to whole extents, and ZFS to whole MiB.
fn rounded(storage: &Storage, size: u64) -> u64 {
    let unit = match storage.plugin() {
        Plugin::Lvm | Plugin::LvmThin => 4 * MIB,
        Plugin::Zfs => MIB,
        _ => KIB,
    };
    size.div_ceil(unit).saturating_mul(unit)
}
