//! The options and content that each type of storage has.

pub struct Type {
    pub name: &'static str,
    pub required: &'static str,
    /// Besides `content`, `disable` and `nodes`.
    pub optional: String,
    pub content: &'static str,
    pub default_content: &'static str,
}

pub const NAMES: &str = "cephfs|cifs|dir|drbd|lvm|lvmthin|nfs|pbs|rbd|zfspool";
/// Kept apart from the definition, and never read back.
pub const SECRETS: [&str; 4] = ["encryption-key", "keyring", "master-pubkey", "password"];

const DISKS: &str = "images,rootdir";
const EVERYTHING: &str = "backup,images,import,iso,none,rootdir,snippets,vztmpl";
const BACKUPS: &str = "max-protected-backups maxfiles prune-backups";
const FILES: &str = "bwlimit content-dirs create-base-path create-subdirs format mkdir path";
const IMAGES: &str = "preallocation snapshot-as-volume-chain";

impl Type {
    pub fn named(name: &str) -> Option<Self> {
        let (required, optional, content, default_content): (_, &[&str], _, _) = match name {
            "dir" => ("path", &[FILES, BACKUPS, IMAGES, "is_mountpoint shared"], EVERYTHING, DISKS),
            "nfs" => ("server export", &[FILES, BACKUPS, IMAGES, "options"], EVERYTHING, "images"),
            "cifs" => {
                let own = "domain options password smbversion subdir username";
                ("server share", &[FILES, BACKUPS, IMAGES, own], EVERYTHING, "images")
            }
            "cephfs" => {
                let own = "fs-name fuse keyring monhost options subdir username";
                ("", &[FILES, BACKUPS, own], "backup,import,iso,snippets,vztmpl", "backup")
            }
            "lvm" => {
                let wiping = "saferemove saferemove-stepsize saferemove_throughput";
                ("vgname", &[wiping, "base bwlimit shared snapshot-as-volume-chain tagged_only"], DISKS, "images")
            }
            "lvmthin" => ("vgname thinpool", &["bwlimit"], DISKS, DISKS),
            "zfspool" => ("pool", &["blocksize bwlimit mountpoint sparse"], DISKS, DISKS),
            "rbd" => ("", &["bwlimit data-pool keyring krbd monhost namespace pool username"], DISKS, "images"),
            // LINSTOR's plugin.
            "drbd" => ("resourcegroup", &[], DISKS, DISKS),
            "pbs" => {
                let own = "encryption-key fingerprint master-pubkey namespace password port username";
                ("server datastore", &[BACKUPS, own], "backup,none", "backup")
            }
            _ => return None,
        };
        let (name, optional) = (NAMES.split('|').find(|known| *known == name)?, optional.join(" "));
        Some(Self { name, required, optional: optional + " content disable nodes", content, default_content })
    }

    /// Whether only a create may set the option.
    pub fn fixes(&self, key: &str) -> bool {
        self.required.split(' ').any(|required| required == key)
            || (key == "snapshot-as-volume-chain" && self.name != "lvm")
    }
}
