//! What each storage plugin can do with a guest's volume: formats, snapshots, clones, and sending it to another node.

use super::storage::{Storage, VolumeName};
use crate::sandbox::error::{Result, refuse_if};

/// The code that serves a type of storage.
#[derive(Clone, Copy, PartialEq)]
pub enum Plugin {
    /// A directory, local or mounted.
    Files,
    Btrfs,
    Lvm,
    LvmThin,
    Zfs,
    Rbd,
    /// LINSTOR, and whatever else has no folders and only raw volumes.
    Other,
}

/// Something that is asked of a volume.
#[derive(Clone, Copy)]
pub enum Feature {
    Snapshot,
    Template,
    Copy,
    CopyOfSnapshot,
    Link,
    LinkToSnapshot,
}

/// Whether a volume's snapshots go along when it is sent.
#[derive(Clone, Copy, PartialEq)]
pub enum Snapshots {
    Sent,
    None,
}

/// The form in which a volume travels between two storages.
#[derive(PartialEq)]
enum Stream {
    Raw,
    ImageFile,
    Tar,
    Zfs,
    Btrfs,
}

impl Storage {
    pub fn plugin(&self) -> Plugin {
        match self.kind() {
            "dir" | "nfs" | "cifs" | "cephfs" => Plugin::Files,
            "btrfs" => Plugin::Btrfs,
            "lvm" => Plugin::Lvm,
            "lvmthin" => Plugin::LvmThin,
            "zfspool" => Plugin::Zfs,
            "rbd" => Plugin::Rbd,
            _ => Plugin::Other,
        }
    }

    pub fn has_files(&self) -> bool {
        matches!(self.plugin(), Plugin::Files | Plugin::Btrfs)
    }

    /// Whether snapshots are volumes of their own, which is what lets thick LVM hold qcow2.
    pub fn has_volume_chains(&self) -> bool {
        self.get("snapshot-as-volume-chain") == "1"
    }

    pub fn formats(&self) -> &'static [&'static str] {
        match self.plugin() {
            Plugin::Files if self.kind() == "dir" => &["qcow2", "raw", "subvol", "vmdk"],
            Plugin::Files => &["qcow2", "raw", "vmdk"],
            Plugin::Btrfs | Plugin::Zfs => &["raw", "subvol"],
            Plugin::Lvm if self.has_volume_chains() => &["qcow2", "raw"],
            _ => &["raw"],
        }
    }

    pub fn supports(&self, format: &str) -> bool {
        self.formats().contains(&format)
    }

    pub fn default_format(&self) -> &'static str {
        if self.plugin() == Plugin::Lvm && self.has_volume_chains() {
            return "qcow2";
        }
        self.format_or(self.get("format"), "raw")
    }

    /// The format that a copy gets: the wanted one, or the storage's default if it lacks that.
    pub fn nearest_format(&self, wanted: &str) -> &'static str {
        self.format_or(wanted, self.default_format())
    }

    fn format_or(&self, wanted: &str, fallback: &'static str) -> &'static str {
        self.formats().iter().copied().find(|format| *format == wanted).unwrap_or(fallback)
    }

    /// The format of a container's new volume. One without a size is a plain folder.
    pub fn container_format(&self, size: u64) -> &'static str {
        if self.plugin() == Plugin::Zfs || (self.has_files() && size == 0) { "subvol" } else { "raw" }
    }

    pub fn has_feature(&self, feature: Feature, volume: &VolumeName) -> bool {
        let plugin = self.plugin();
        let is_qcow2 = volume.format == "qcow2";
        let is_image = volume.format != "subvol";
        match (feature, plugin) {
            (Feature::Snapshot | Feature::CopyOfSnapshot, Plugin::Files | Plugin::Lvm) => is_qcow2,
            (Feature::CopyOfSnapshot, Plugin::Zfs) => false,
            (Feature::Snapshot | Feature::CopyOfSnapshot, _) => volume.format != "vmdk",
            (Feature::Template | Feature::Link, Plugin::Lvm) => false,
            (Feature::Template, _) => !volume.is_base(),
            (Feature::Copy, _) => is_image || plugin != Plugin::Files,
            (Feature::Link, Plugin::Files) => volume.is_base() && is_image,
            (Feature::Link, Plugin::Btrfs) => volume.is_base() || volume.format == "raw",
            (Feature::Link, _) => volume.is_base(),
            (Feature::LinkToSnapshot, Plugin::LvmThin | Plugin::Rbd | Plugin::Btrfs) => volume.format == "raw",
            (Feature::LinkToSnapshot, _) => false,
        }
    }

    fn stream(&self, format: &str, snapshots: Snapshots) -> Option<Stream> {
        match (self.plugin(), snapshots, format) {
            (Plugin::Zfs, ..) => Some(Stream::Zfs),
            (Plugin::Btrfs, Snapshots::Sent, "raw" | "subvol") => Some(Stream::Btrfs),
            (Plugin::Files | Plugin::Btrfs, Snapshots::Sent, "qcow2" | "vmdk") => Some(Stream::ImageFile),
            (_, Snapshots::Sent, _) => None,
            (_, Snapshots::None, "subvol") => Some(Stream::Tar),
            (_, Snapshots::None, _) => Some(Stream::Raw),
        }
    }

    /// Checks that a volume which is not in use can be sent to a storage on another node. Nothing converts it.
    pub fn check_transfer(&self, target: &Self, format: &str, snapshots: Snapshots) -> Result<()> {
        let (from, to) = (self.kind(), target.kind());
        refuse_if!(from != to && !target.supports(format), "unsupported format '{format}' for storage type {to}");
        let stream = self.stream(format, snapshots);
        refuse_if!(
            stream.is_none() || stream != target.stream(format, snapshots),
            "cannot migrate from storage type '{from}' to '{to}'"
        );
        Ok(())
    }
}
