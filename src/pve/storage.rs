//! What each type of storage can do. Every check of a format, a snapshot, a clone or a migration goes by this.
//!
//! An unknown plugin is assumed to be capable, so that nothing is refused on a guess.

/// A storage as one node sees it.
#[derive(Clone, Debug)]
pub struct Storage {
    /// `dir`, `lvmthin`, `nfs` and so on.
    pub plugin_name: String,
    pub shared: bool,
    pub content: Vec<String>,
    pub total: u64,
    pub used: u64,
}

impl Storage {
    pub fn plugin(&self) -> Plugin {
        match self.plugin_name.as_str() {
            "dir" => Plugin::Directory,
            "nfs" | "cifs" | "glusterfs" => Plugin::FileShare,
            "btrfs" => Plugin::Btrfs,
            "lvm" => Plugin::Lvm,
            "lvmthin" => Plugin::LvmThin,
            "zfspool" => Plugin::Zfs,
            "rbd" => Plugin::Rbd,
            "iscsi" | "iscsidirect" => Plugin::Iscsi,
            _ => Plugin::Unknown,
        }
    }

    /// Whether QEMU may use `io_uring` on it, as it does by default.
    pub fn suits_io_uring(&self) -> bool {
        !["lvm", "cifs"].contains(&self.plugin_name.as_str())
    }

    pub fn takes(&self, content: &str) -> bool {
        self.content.iter().any(|it| it == content)
    }
}

/// A type of storage. Types that behave alike are one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Plugin {
    Directory,
    /// NFS, CIFS and GlusterFS.
    FileShare,
    Btrfs,
    Lvm,
    LvmThin,
    Zfs,
    Rbd,
    Iscsi,
    Unknown,
}

/// How a volume keeps its data.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum VolumeFormat {
    Raw,
    Qcow2,
    Vmdk,
    /// A folder or a dataset, which only a container can use.
    Subvolume,
}

impl VolumeFormat {
    /// The format that Proxmox calls `name`.
    pub fn named(name: &str) -> Option<Self> {
        Some(match name {
            "raw" => Self::Raw,
            "qcow2" => Self::Qcow2,
            "vmdk" => Self::Vmdk,
            "subvol" => Self::Subvolume,
            _ => return None,
        })
    }

    /// The format of the volume with this ID.
    pub fn of(volume: &str) -> Self {
        let name = volume.rsplit([':', '/']).next().unwrap_or(volume);
        match name.rsplit_once('.').and_then(|(_, extension)| Self::named(extension)) {
            Some(format) => format,
            None if name.starts_with("subvol-") || name.starts_with("basevol-") => Self::Subvolume,
            None => Self::Raw,
        }
    }
}

impl Plugin {
    /// Whether it sets a volume's whole size aside. The others can be promised more than they have.
    pub fn is_thick(self) -> bool {
        matches!(self, Self::Lvm | Self::Iscsi)
    }

    /// Whether a volume on it is a file, in a folder named after its VMID.
    pub fn holds_files(self) -> bool {
        matches!(self, Self::Directory | Self::FileShare | Self::Btrfs)
    }

    /// Whether it can make a volume of this format. LVM takes qcow2 too, if it keeps snapshots as a volume chain.
    pub fn allocates(self, format: VolumeFormat) -> bool {
        match (self, format) {
            (Self::Iscsi, _) => false,
            (Self::Unknown | Self::Directory, _) | (_, VolumeFormat::Raw) => true,
            (Self::FileShare, format) => format != VolumeFormat::Subvolume,
            (Self::Zfs | Self::Btrfs, format) => format == VolumeFormat::Subvolume,
            (Self::Lvm | Self::LvmThin | Self::Rbd, _) => false,
        }
    }

    /// Whether a volume on it can become a template's base image. A VM's disks stay as they are if not.
    pub fn makes_base_images(self) -> bool {
        !self.is_thick()
    }

    /// Whether it can make a linked clone of a container's volume. A file's would be qcow2, which no container mounts.
    pub fn links_container_volumes(self) -> bool {
        self.makes_base_images() && !matches!(self, Self::Directory | Self::FileShare)
    }

    /// Whether a full clone can be made from a snapshot of such a volume.
    pub fn copies_snapshots(self, format: VolumeFormat) -> bool {
        match self {
            Self::Directory | Self::FileShare | Self::Lvm => format == VolumeFormat::Qcow2,
            Self::Zfs | Self::Iscsi => false,
            Self::Btrfs | Self::LvmThin | Self::Rbd | Self::Unknown => true,
        }
    }

    /// Whether its volumes can be replicated to other nodes.
    pub fn replicates(self) -> bool {
        matches!(self, Self::Zfs | Self::Unknown)
    }

    /// Whether a migration takes volumes along from it, if it is not shared. Proxmox lists those that it does.
    pub fn migrates(self) -> bool {
        matches!(self, Self::Directory | Self::Btrfs | Self::Lvm | Self::LvmThin | Self::Zfs)
    }

    /// Whether an offline migration takes such a volume's snapshots along.
    pub fn migrates_snapshots(self, format: VolumeFormat) -> bool {
        match self {
            Self::Zfs | Self::Btrfs => true,
            Self::Directory => format == VolumeFormat::Qcow2,
            _ => false,
        }
    }

    /// Whether an offline migration can send such a volume to `target`. A running VM's disks are copied to any.
    pub fn streams_to(self, target: Self, format: VolumeFormat) -> bool {
        match (self, target, format) {
            (Self::Unknown, ..) | (_, Self::Unknown, _) => true,
            (Self::Zfs, ..) | (_, Self::Zfs, _) => self == target,
            (.., VolumeFormat::Raw) => target != Self::Iscsi,
            _ => self.holds_files() && target.holds_files(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::Plugin::*;
    use super::VolumeFormat::{self, *};

    #[test]
    fn a_format_shows_in_the_name() {
        for (volume, format) in [
            ("local:104/vm-104-disk-0.qcow2", Qcow2),
            ("local:100/base-100-disk-0.raw/104/vm-104-disk-0.qcow2", Qcow2),
            ("local:104/subvol-104-disk-0.subvol", Subvolume),
            ("tank:basevol-100-disk-0/subvol-104-disk-0", Subvolume),
            ("tank:vm-104-disk-0", Raw),
            ("san:vm-104-disk-0.qcow2", Qcow2),
            ("drbd:pm-12cf742a_104", Raw),
        ] {
            assert_eq!(VolumeFormat::of(volume), format, "{volume}");
        }
    }

    #[test]
    fn an_offline_migration_stays_within_a_family() {
        for (source, target, format, streams) in [
            (LvmThin, Directory, Raw, true),
            (Directory, Rbd, Raw, true),
            (Zfs, Zfs, Subvolume, true),
            (Directory, FileShare, Qcow2, true),
            (LvmThin, Zfs, Raw, false),
            (Zfs, Directory, Raw, false),
            (Directory, LvmThin, Qcow2, false),
            (Directory, Zfs, Subvolume, false),
            (Lvm, Lvm, Qcow2, false),
        ] {
            assert_eq!(source.streams_to(target, format), streams, "{source:?} {target:?} {format:?}");
        }
    }
}
