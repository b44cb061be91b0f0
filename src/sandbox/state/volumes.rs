//! Disk images and files, and the operations that create and free them.

use std::collections::HashMap;

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use super::Cluster;
use super::guest::Kind;
use super::storage::{Storage, VolumeName, image_format};
use super::table::{Saved, Table};
use crate::sandbox::error::{Result, failure, refuse_if};
use crate::sandbox::generate::now;
use crate::sandbox::text::{KIB, MIB, Map, TIB};

/// The largest volume. It keeps sums of sizes far from overflowing.
const LARGEST: u64 = 128 * TIB;

/// One set of volumes: a shared storage, or one node's instance of a local one.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Place {
    pub storage: String,
    pub node: Option<String>,
}

/// The place, the owner and the leaf name. In this order, one guest's volumes are adjacent.
pub type Key = (Place, u32, String);

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Volume {
    pub volid: String,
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
    /// A small ISO's content. It may hold secrets, so it stays in memory.
    #[serde(skip)]
    pub bytes: Option<Bytes>,
}

#[derive(Default)]
pub struct Volumes {
    rows: Table<Key, Volume>,
    used: HashMap<Place, u64>,
    /// How many linked clones each base has.
    links: HashMap<(Place, String), u64>,
    /// What the innermost `all_or_nothing` has allocated.
    fresh: Option<Vec<Key>>,
}

impl Volumes {
    pub fn saved(&mut self) -> &mut dyn Saved {
        &mut self.rows
    }

    pub fn reindex(&mut self) {
        for (key, volume) in self.rows.clone() {
            self.count(&key.0, &volume, u64::saturating_add);
        }
    }

    fn count(&mut self, place: &Place, volume: &Volume, apply: fn(u64, u64) -> u64) {
        let used = self.used.entry(place.clone()).or_default();
        *used = apply(*used, volume.size);
        if let Some(base) = &volume.base {
            let links = self.links.entry((place.clone(), base.clone())).or_default();
            *links = apply(*links, 1);
        }
    }

    pub fn get(&self, key: &Key) -> Option<&Volume> {
        self.rows.get(key)
    }

    pub fn insert(&mut self, key: Key, volume: Volume) {
        self.remove(&key);
        self.count(&key.0, &volume, u64::saturating_add);
        self.rows.insert(key, volume);
    }

    pub fn remove(&mut self, key: &Key) -> Option<Volume> {
        let volume = self.rows.remove(key)?;
        self.count(&key.0, &volume, u64::saturating_sub);
        Some(volume)
    }

    pub fn all(&self) -> impl Iterator<Item = (&Key, &Volume)> {
        self.rows.iter()
    }

    /// The volumes of one owner, or with `None` of all. Files have owner 0.
    pub fn at<'a>(&'a self, place: &'a Place, owner: Option<u32>) -> impl Iterator<Item = (&'a Key, &'a Volume)> {
        let rows = self.rows.range((place.clone(), owner.unwrap_or(0), String::new())..);
        rows.take_while(move |(key, _)| key.0 == *place && owner.is_none_or(|owner| key.1 == owner))
    }

    pub fn used(&self, place: &Place) -> u64 {
        self.used.get(place).copied().unwrap_or(0)
    }
}

/// A volume to be made.
#[derive(Clone, Copy)]
pub struct Allocation<'a> {
    pub node: &'a str,
    pub storage: &'a str,
    pub kind: Kind,
    pub owner: u32,
    /// Without one, the lowest free `vm-ID-disk-N` is taken.
    pub name: Option<&'a str>,
    pub format: &'a str,
    pub size: u64,
}

impl Cluster {
    pub fn place(&self, storage: &str, node: &str) -> Place {
        let shared = self.storages.get(storage).is_some_and(Storage::is_shared);
        Place { storage: storage.to_owned(), node: (!shared).then(|| node.to_owned()) }
    }

    pub fn parse_volume<'a>(&self, volid: &'a str) -> Result<(&'a str, &Storage, VolumeName<'a>)> {
        let (id, name) = volid.split_once(':').ok_or_else(|| failure!("unable to parse volume ID '{volid}'"))?;
        let storage = self.storage(id)?;
        Ok((id, storage, storage.parse(name)?))
    }

    pub fn volume_key(&self, node: &str, volid: &str) -> Result<Key> {
        let (id, _, name) = self.parse_volume(volid)?;
        self.storage_on(id, node)?;
        Ok((self.place(id, node), name.owner, name.leaf.to_owned()))
    }

    pub fn volume(&self, node: &str, volid: &str) -> Result<&Volume> {
        self.volumes.get(&self.volume_key(node, volid)?).ok_or_else(|| failure!("volume '{volid}' does not exist"))
    }

    /// Whether the volume's name bears this VMID, which is all that ownership means to Proxmox.
    pub fn owns(&self, vmid: u32, volid: &str) -> bool {
        self.parse_volume(volid).is_ok_and(|(_, _, name)| name.owner == vmid)
    }

    pub fn has_linked_clones(&self, node: &str, volid: &str) -> bool {
        let links = self.volume_key(node, volid).ok().and_then(|key| self.volumes.links.get(&(key.0, volid.into())));
        links.is_some_and(|links| *links > 0)
    }

    /// Total bytes. Unless a test sets one, a storage never fills up.
    pub fn capacity(&self, place: &Place) -> u64 {
        let roomy = self.volumes.used(place).saturating_mul(2).max(4 * TIB);
        self.conditions.capacities.get(&place.storage).copied().unwrap_or(roomy)
    }

    pub fn check_room(&self, place: &Place, more: u64) -> Result<()> {
        let limit = self.conditions.capacities.get(&place.storage);
        let full = more > LARGEST || limit.is_some_and(|limit| self.volumes.used(place) + more > *limit);
        refuse_if!(full, "storage '{}': No space left on device", place.storage);
        Ok(())
    }

    /// Runs `work`, and frees what it allocated if it fails.
    pub fn all_or_nothing<T>(&mut self, work: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        let outer = self.volumes.fresh.replace(Vec::new());
        let result = work(self);
        let fresh = std::mem::replace(&mut self.volumes.fresh, outer);
        for key in fresh.iter().flatten().filter(|_| result.is_err()) {
            self.volumes.remove(key);
        }
        result
    }

    pub fn allocate(&mut self, wanted: Allocation) -> Result<Volume> {
        let Allocation { owner, format, .. } = wanted;
        let storage = self.storage_on(wanted.storage, wanted.node)?;
        refuse_if!(!storage.supports(format), "unsupported format '{format}'");
        let place = self.place(wanted.storage, wanted.node);
        let leaf = wanted.name.map_or_else(|| self.free_name(&place, owner, storage, format), Into::into);
        let name = if storage.has_files() { format!("{owner}/{leaf}") } else { leaf.clone() };
        if storage.has_files() {
            refuse_if!(
                image_format(&leaf)? != format,
                "illegal name '{leaf}' - wrong extension for format ('{format}')"
            );
        } else if wanted.name.is_some() {
            refuse_if!(!leaf.starts_with(&format!("vm-{owner}-")), "illegal name '{leaf}' - should be 'vm-{owner}-*'");
        }
        let path = storage.path_of(&storage.parse(&name)?);
        let size = rounded(storage, wanted.size);
        let key = (place, owner, leaf);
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
    pub fn add_volume(&mut self, key: Key, volume: Volume) -> Result<()> {
        self.check_room(&key.0, volume.size)?;
        self.volumes.fresh.iter_mut().for_each(|fresh| fresh.push(key.clone()));
        self.volumes.insert(key, volume);
        Ok(())
    }

    fn free_name(&self, place: &Place, owner: u32, storage: &Storage, format: &str) -> String {
        if storage.kind() == "drbd" {
            return format!("pm-{:08x}_{owner}", rand::random::<u32>());
        }
        let number_of = |leaf: &str| leaf.split_once("-disk-")?.1.split('.').next()?.parse::<usize>().ok();
        let taken: Vec<_> = self.volumes.at(place, Some(owner)).filter_map(|(key, _)| number_of(&key.2)).collect();
        let number = (0..taken.len()).find(|number| !taken.contains(number)).unwrap_or(taken.len());
        let extension = if storage.has_files() { format!(".{format}") } else { String::new() };
        format!("vm-{owner}-disk-{number}{extension}")
    }

    /// Makes a linked clone. A thin volume does not depend on its origin; an image file does.
    pub fn link(&mut self, kind: Kind, node: &str, base: &str, owner: u32) -> Result<Volume> {
        let size = self.volume(node, base)?.size;
        let (id, storage, _) = self.parse_volume(base)?;
        let has_files = storage.has_files();
        let format = if has_files { "qcow2" } else { "raw" };
        let mut volume = self.allocate(Allocation { node, storage: id, kind, owner, name: None, format, size })?;
        if has_files {
            let key = self.volume_key(node, &volume.volid)?;
            volume.volid = format!("{base}/{owner}/{}", key.2);
            volume.base = Some(base.to_owned());
            self.volumes.insert(key, volume.clone());
        }
        Ok(volume)
    }

    /// Renames a volume to the `base-` form that a template's volumes have, and returns its new ID.
    pub fn make_base(&mut self, node: &str, volid: &str) -> Result<String> {
        let (key, mut volume) = (self.volume_key(node, volid)?, self.volume(node, volid)?.clone());
        let Some(rest) = key.2.strip_prefix("vm-") else { return Ok(volid.to_owned()) };
        let leaf = format!("base-{rest}");
        volume.volid = format!("{}{leaf}", volid.strip_suffix(&key.2).unwrap_or_default());
        self.volumes.remove(&key);
        self.volumes.insert((key.0, key.1, leaf), volume.clone());
        Ok(volume.volid)
    }

    pub fn grow(&mut self, node: &str, volid: &str, size: u64) -> Result<()> {
        let (key, mut volume) = (self.volume_key(node, volid)?, self.volume(node, volid)?.clone());
        let size = rounded(self.storage(&key.0.storage)?, size);
        self.check_room(&key.0, size.saturating_sub(volume.size))?;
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

/// LVM rounds up to whole extents.
fn rounded(storage: &Storage, size: u64) -> u64 {
    let unit = if storage.kind().starts_with("lvm") { 4 * MIB } else { KIB };
    size.div_ceil(unit).saturating_mul(unit)
}
