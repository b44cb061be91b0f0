//! Storage definitions, and how each type names its volumes.

use serde::{Deserialize, Serialize};

use super::Cluster;
use super::plugins::Plugin;
use crate::sandbox::error::{Result, failure, refuse_if};
use crate::sandbox::text::{Map, is_digits, map_of, split_list};

const ALL_CONTENT: &str = "backup,images,import,iso,rootdir,snippets,vztmpl";

/// A storage's definition.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Storage {
    pub options: Map,
    /// Salted hashes of its passwords and keys.
    #[serde(default)]
    pub secrets: Map,
}

/// What a volume's name says about it.
pub struct VolumeName<'a> {
    /// `images` for any guest's volume, or else a file's content type.
    pub content: &'a str,
    /// A VMID, or 0 for a file.
    pub owner: u32,
    /// The name without its owner's folder or a linked clone's base. A file keeps its folder.
    pub short_name: &'a str,
    /// A guest's volume's format. For a disk inside an OVA it is `ova`, and for any other file empty.
    pub format: &'a str,
}

impl VolumeName<'_> {
    /// Whether it is a template's volume.
    pub fn is_base(&self) -> bool {
        self.short_name.starts_with("base-") || self.short_name.starts_with("basevol-")
    }
}

impl Storage {
    pub fn defaults() -> [(&'static str, Self); 3] {
        let local = map_of([("type", "dir"), ("path", "/var/lib/vz"), ("content", ALL_CONTENT)]);
        let thin =
            map_of([("type", "lvmthin"), ("vgname", "pve"), ("thinpool", "data"), ("content", "images,rootdir")]);
        let shared = map_of([
            ("type", "nfs"),
            ("server", "192.0.2.2"),
            ("export", "/export/pve"),
            ("path", "/mnt/pve/shared"),
            ("content", ALL_CONTENT),
        ]);
        [("local", local), ("local-lvm", thin), ("shared", shared)]
            .map(|(name, options)| (name, Self { options, secrets: Map::new() }))
    }

    pub fn get(&self, key: &str) -> &str {
        self.options.get(key).map_or("", String::as_str)
    }

    pub fn kind(&self) -> &str {
        self.get("type")
    }

    pub fn is_shared(&self) -> bool {
        self.get("shared") == "1"
            || matches!(
                self.kind(),
                "nfs" | "cifs" | "cephfs" | "drbd" | "rbd" | "pbs" | "iscsi" | "iscsidirect" | "zfs"
            )
    }

    pub fn holds(&self, content: &str) -> bool {
        split_list(self.get("content")).any(|held| held == content)
    }

    pub fn is_on(&self, node: &str) -> bool {
        self.get("nodes").is_empty() || split_list(self.get("nodes")).any(|listed| listed == node)
    }

    pub fn is_enabled(&self) -> bool {
        self.get("disable") != "1"
    }

    pub fn parse<'a>(&self, name: &'a str) -> Result<VolumeName<'a>> {
        let (parsed, family) = match self.plugin() {
            _ if self.kind() == "pbs" => (parse_on_backup_server(name), "PBS"),
            Plugin::Files | Plugin::Btrfs => (parse_file(name)?, "directory"),
            Plugin::Zfs => (self.parse_device(name), "zfs"),
            Plugin::Rbd => (self.parse_device(name), "rbd"),
            _ => (self.parse_device(name), "lvm"),
        };
        parsed.ok_or_else(|| failure!("unable to parse {family} volume name '{name}'"))
    }

    /// The name of a volume on a storage that has no folders.
    fn parse_device<'a>(&self, name: &'a str) -> Option<VolumeName<'a>> {
        let plugin = self.plugin();
        let short_name = match name.split_once('/') {
            Some((base, own)) if base.starts_with("base") && matches!(plugin, Plugin::Zfs | Plugin::Rbd) => own,
            Some(_) => return None,
            None => name,
        };
        let (owner, format) = match *short_name.splitn(3, '-').collect::<Vec<_>>() {
            [_, _, rest] if rest.is_empty() || rest.contains(char::is_whitespace) => return None,
            ["vm", owner, rest] if plugin == Plugin::Lvm && rest.ends_with(".qcow2") => (owner, "qcow2"),
            ["vm" | "base", owner, _] => (owner, "raw"),
            ["subvol" | "basevol", owner, _] if plugin == Plugin::Zfs => (owner, "subvol"),
            ["pm", rest] if self.kind() == "drbd" => (rest.split_once('_')?.1, "raw"),
            _ => return None,
        };
        guest_volume(owner, short_name, format)
    }

    /// The file or device name that a guest's volume of this format has here.
    pub fn with_extension(&self, stem: &str, format: &str) -> String {
        if self.has_files() || format == "qcow2" { format!("{stem}.{format}") } else { stem.to_owned() }
    }

    /// What follows the storage's ID in the ID of a guest's volume.
    pub fn volume_name(&self, owner: u32, short_name: &str) -> String {
        if self.has_files() { format!("{owner}/{short_name}") } else { short_name.to_owned() }
    }

    /// Where a volume is on its node, which several messages quote.
    pub fn path_of(&self, name: &VolumeName) -> String {
        let root = self.get("path");
        let pool = self.get("pool");
        let short_name = name.short_name;
        match name.content {
            _ if self.plugin() == Plugin::Zfs && name.format == "subvol" => format!("/{pool}/{short_name}"),
            _ if self.plugin() == Plugin::Zfs => format!("/dev/zvol/{pool}/{short_name}"),
            _ if self.plugin() == Plugin::Rbd => format!("rbd:{pool}/{short_name}"),
            _ if !self.has_files() => format!("/dev/{}/{short_name}", self.get("vgname")),
            "images" => format!("{root}/images/{}/{short_name}", name.owner),
            "backup" => format!("{root}/{}", short_name.replacen("backup", "dump", 1)),
            "iso" => format!("{root}/template/{short_name}"),
            "vztmpl" => format!("{root}/template/{}", short_name.replacen("vztmpl", "cache", 1)),
            _ => format!("{root}/{short_name}"),
        }
    }
}

fn guest_volume<'a>(owner: &str, short_name: &'a str, format: &'a str) -> Option<VolumeName<'a>> {
    let owner = owner.parse().ok().filter(|_| is_digits(owner))?;
    Some(VolumeName { content: "images", owner, short_name, format })
}

/// `backup/TYPE/ID/TIME`
fn parse_on_backup_server(name: &str) -> Option<VolumeName<'_>> {
    let fits = name.starts_with("backup/") && name.split('/').count() == 4;
    fits.then_some(VolumeName { content: "backup", owner: 0, short_name: name, format: "" })
}

fn parse_file(name: &str) -> Result<Option<VolumeName<'_>>> {
    Ok(match *name.split('/').collect::<Vec<_>>() {
        [owner, short_name] | [_, _, owner, short_name] if is_digits(owner) => {
            guest_volume(owner, short_name, image_format(short_name)?)
        }
        [content, file] if matches!(content, "snippets" | "backup") || file_format(content, file).is_some() => {
            Some(VolumeName { content, owner: 0, short_name: name, format: "" })
        }
        ["import", archive, disk] if archive.ends_with(".ova") && image_format(disk).is_ok() => {
            let short_name = name.rsplit_once('/').map_or(name, |(archive, _)| archive);
            Some(VolumeName { content: "import", owner: 0, short_name, format: "ova" })
        }
        _ => None,
    })
}

/// The format that an image's file name shows.
pub fn image_format(short_name: &str) -> Result<&str> {
    let format = short_name.rsplit_once('.').map(|(_, extension)| extension);
    let format = format
        .filter(|format| matches!(*format, "raw" | "qcow2" | "vmdk" | "subvol") && !short_name.contains([' ', '/']));
    format.ok_or_else(|| failure!("unable to parse volume filename '{short_name}'"))
}

/// The format that a listing gives for a file, if its name suits that content type.
pub fn file_format(content: &str, file: &str) -> Option<&'static str> {
    let endings: &[(&str, &str)] = match content {
        "iso" => &[(".iso", "iso"), (".img", "iso")],
        "vztmpl" => {
            &[(".tar.gz", "tgz"), (".tar.xz", "txz"), (".tar.zst", "tzst"), (".tar.bz2", "tbz2"), (".tar", "tar")]
        }
        "import" => &[(".ova", "ova"), (".qcow2", "qcow2"), (".raw", "raw"), (".vmdk", "vmdk")],
        _ => &[],
    };
    let file = if content == "import" { file.to_owned() } else { file.to_ascii_lowercase() };
    endings.iter().find(|(ending, _)| file.len() > ending.len() && file.ends_with(ending)).map(|(_, format)| *format)
}

impl Cluster {
    pub fn storage(&self, id: &str) -> Result<&Storage> {
        self.storages.get(id).ok_or_else(|| failure!("storage '{id}' does not exist"))
    }

    /// The storage, provided that this node can use it.
    pub fn storage_on(&self, id: &str, node: &str) -> Result<&Storage> {
        let storage = self.storage(id)?;
        refuse_if!(!storage.is_enabled(), "storage '{id}' is disabled");
        refuse_if!(!storage.is_on(node), "storage '{id}' is not available on node '{node}'");
        Ok(storage)
    }

    /// The storage, provided that this node can use it and its server answers.
    pub fn active_storage(&self, id: &str, node: &str) -> Result<&Storage> {
        let storage = self.storage_on(id, node)?;
        refuse_if!(self.conditions.offline_storages.contains(id), "storage '{id}' is not online");
        Ok(storage)
    }

    /// Whether the volume is on a storage that all nodes see.
    pub fn is_shared(&self, volid: &str) -> bool {
        volid.split_once(':').and_then(|(id, _)| self.storages.get(id)).is_some_and(Storage::is_shared)
    }
}
