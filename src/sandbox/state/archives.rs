//! What a backup holds, and how it is named.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::Cluster;
use super::firewall::Firewall;
use super::guest::GuestType;
use super::storage::Storage;
use super::volumes::{Location, Volume, VolumeKey};
use crate::sandbox::error::{Result, refuse_if};
use crate::sandbox::text::{Map, format_time};

/// A guest as vzdump saved it.
#[derive(Clone, Serialize, Deserialize)]
pub struct Archive {
    pub kind: GuestType,
    pub vmid: u32,
    pub config: Map,
    pub firewall: Option<Firewall>,
    /// The volumes that are inside, by slot.
    pub disks: BTreeMap<String, SavedDisk>,
    pub notes: String,
    pub protected: bool,
}

/// A volume inside an archive or a snapshot.
#[derive(Clone, Serialize, Deserialize)]
pub struct SavedDisk {
    /// Empty for a host's device.
    pub storage: String,
    pub format: String,
    pub size: u64,
    pub data: String,
}

impl SavedDisk {
    pub fn of(volume: &Volume) -> Self {
        let storage = volume.volid.split(':').next().unwrap_or_default().to_owned();
        Self { storage, format: volume.format.clone(), size: volume.size, data: volume.data.clone() }
    }
}

/// An archive's name on its storage, and the format that a listing gives.
pub struct ArchiveName {
    pub short_name: String,
    pub format: String,
}

impl Archive {
    /// `compress` is vzdump's option, which a backup server ignores.
    pub fn name_on(&self, storage: &Storage, time: u64, compress: &str) -> ArchiveName {
        let Self { kind, vmid, .. } = self;
        if storage.kind() == "pbs" {
            let group = kind.pick("vm", "ct");
            let short_name = format!("backup/{group}/{vmid}/{}", format_time(time, "%FT%TZ"));
            return ArchiveName { short_name, format: format!("pbs-{group}") };
        }
        let compression = match compress {
            "1" | "lzo" => ".lzo",
            "gzip" => ".gz",
            "zstd" => ".zst",
            _ => "",
        };
        let format = format!("{}{compression}", kind.pick("vma", "tar"));
        let time = format_time(time, "%Y_%m_%d-%H_%M_%S");
        ArchiveName { short_name: format!("backup/vzdump-{}-{vmid}-{time}.{format}", kind.name()), format }
    }
}

/// The VMID in an archive's name. Privileges go by it, whether or not the archive exists.
pub fn vmid_in(short_name: &str) -> Option<u32> {
    short_name.strip_prefix("backup/")?.split(['-', '/']).find_map(|part| part.parse().ok())
}

impl Cluster {
    pub fn archives_at<'a>(
        &'a self,
        location: &'a Location,
    ) -> impl Iterator<Item = (&'a VolumeKey, &'a Volume, &'a Archive)> {
        self.volumes.at(location, Some(0)).filter_map(|(key, volume)| Some((key, volume, volume.archive.as_deref()?)))
    }

    /// The archive, provided that it is of this kind of guest.
    pub fn archive(&self, node: &str, volid: &str, kind: GuestType) -> Result<Option<&Archive>> {
        Ok(self.volume(node, volid)?.archive.as_deref().filter(|archive| archive.kind == kind))
    }

    pub fn check_unprotected(&self, node: &str, volid: &str) -> Result<()> {
        let key = self.volume_key(node, volid)?;
        let archive = self.volumes.get(&key).and_then(|volume| volume.archive.as_deref());
        refuse_if!(
            archive.is_some_and(|archive| archive.protected),
            "cannot remove protected volume '{}' on '{}'",
            key.short_name,
            key.location.storage
        );
        Ok(())
    }
}
