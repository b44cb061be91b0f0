//! The options and content that each type of storage has.

use crate::sandbox::api::sections::Variant;

const COMMON: &str = "content disable nodes";
const BACKUPS: &str = "max-protected-backups maxfiles prune-backups";
const FILES: &str = "bwlimit content-dirs create-base-path create-subdirs format mkdir path";
const IMAGES: &str = "preallocation snapshot-as-volume-chain";

pub const TYPES: &[Variant] = &[
    Variant {
        name: "btrfs",
        required: "path",
        optional: &[
            COMMON,
            BACKUPS,
            "create-base-path create-subdirs format is_mountpoint mkdir nocow preallocation shared",
        ],
        fixed: "path",
    },
    Variant {
        name: "cephfs",
        required: "",
        optional: &[COMMON, FILES, BACKUPS, "fs-name fuse keyring monhost options subdir username"],
        fixed: "",
    },
    Variant {
        name: "cifs",
        required: "server share",
        optional: &[COMMON, FILES, BACKUPS, IMAGES, "domain options password smbversion subdir username"],
        fixed: "server share snapshot-as-volume-chain",
    },
    Variant {
        name: "dir",
        required: "path",
        optional: &[COMMON, FILES, BACKUPS, IMAGES, "is_mountpoint shared"],
        fixed: "path snapshot-as-volume-chain",
    },
    // LINSTOR's plugin.
    Variant { name: "drbd", required: "resourcegroup", optional: &[COMMON], fixed: "resourcegroup" },
    Variant {
        name: "esxi",
        required: "server username",
        optional: &[COMMON, "password port shared skip-cert-verification"],
        fixed: "",
    },
    Variant { name: "iscsi", required: "portal target", optional: &[COMMON, "bwlimit"], fixed: "portal target" },
    Variant { name: "iscsidirect", required: "portal target", optional: &[COMMON, "bwlimit"], fixed: "portal target" },
    Variant {
        name: "lvm",
        required: "vgname",
        optional: &[
            COMMON,
            "saferemove saferemove-stepsize saferemove_throughput",
            "base bwlimit shared snapshot-as-volume-chain tagged_only",
        ],
        fixed: "vgname",
    },
    Variant { name: "lvmthin", required: "vgname thinpool", optional: &[COMMON, "bwlimit"], fixed: "vgname thinpool" },
    Variant {
        name: "nfs",
        required: "server export",
        optional: &[COMMON, FILES, BACKUPS, IMAGES, "options"],
        fixed: "server export snapshot-as-volume-chain",
    },
    Variant {
        name: "pbs",
        required: "server datastore",
        optional: &[COMMON, BACKUPS, "encryption-key fingerprint master-pubkey namespace password port username"],
        fixed: "server datastore",
    },
    Variant {
        name: "rbd",
        required: "",
        optional: &[COMMON, "bwlimit data-pool keyring krbd monhost namespace pool username"],
        fixed: "",
    },
    Variant {
        name: "zfs",
        required: "blocksize iscsiprovider pool portal target",
        optional: &[COMMON, "bwlimit comstar_hg comstar_tg lio_tpg nowritecache sparse zfs-base-path"],
        fixed: "blocksize iscsiprovider pool portal target",
    },
    Variant {
        name: "zfspool",
        required: "pool",
        optional: &[COMMON, "blocksize bwlimit mountpoint sparse"],
        fixed: "pool",
    },
];

/// Whether a storage of this type can hold that content.
pub fn can_hold(storage_type: &str, content: &str) -> bool {
    match storage_type {
        "btrfs" | "cifs" | "dir" | "nfs" => true,
        "cephfs" => matches!(content, "backup" | "import" | "iso" | "snippets" | "vztmpl"),
        "esxi" => content == "import",
        "iscsi" | "iscsidirect" => matches!(content, "images" | "none"),
        "zfs" => content == "images",
        "pbs" => matches!(content, "backup" | "none"),
        _ => matches!(content, "images" | "rootdir"),
    }
}

/// The `content` of a storage that is defined without any.
pub fn default_content(storage_type: &str) -> &'static str {
    match storage_type {
        "btrfs" | "dir" | "drbd" | "lvmthin" | "zfspool" => "images,rootdir",
        "cephfs" | "pbs" => "backup",
        "esxi" => "import",
        _ => "images",
    }
}
