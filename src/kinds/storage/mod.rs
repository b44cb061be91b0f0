//! `storage`: the definition of a storage. Deleting one leaves its data.

pub(super) mod content;
mod narrowing;
pub(super) mod preflight;
pub(super) mod retention;
mod validate;

use async_trait::async_trait;
use retention::Retention;

use super::disk_pool;
use super::names::{CEPH_POOL, NODE};
use super::text::{HOST, LATIN1, STORAGE_ID, latin1};
use crate::pve::{Cluster, Result};
use crate::resource::compare::needs_replacing;
use crate::resource::preflight::Preflight;
use crate::resource::rest::{Endpoint, Privileges, RestContext, Rows, Table};
use crate::resource::{Diff, ImportPolicy, Lifecycle, Links, Live, Query, Reader, RequiredPrivileges};
use crate::schema::{Attributes, Cost, Field, FieldMode, Format, Problem, Schema, Type, Variant, When};

const NAMES: &[&str] = &[
    "dir",
    "lvm",
    "lvmthin",
    "zfspool",
    "nfs",
    "cifs",
    "rbd",
    "cephfs",
    "pbs",
    "btrfs",
    "iscsi",
    "iscsidirect",
    "zfs",
    "esxi",
];
const CONTENTS: &[&str] = &["images", "rootdir", "iso", "vztmpl", "backup", "snippets", "import", "none"];
const MONITOR: &str = r"([A-Za-z0-9.-]+|\[[A-Za-z0-9.:-]+\])(:[0-9]+)?|([0-9A-Fa-f]{0,4}:){2,7}[0-9A-Fa-f.]*";
const FILES: &str = "path content_dirs create_base_path create_subdirs prune_backups max_protected_backups bwlimit";

fn variants() -> Vec<Variant> {
    let images = "format preallocation";
    let pbs = "password encryption_key fingerprint namespace port prune_backups max_protected_backups";
    let btrfs = "create_base_path create_subdirs prune_backups max_protected_backups shared is_mountpoint nocow";
    let zfs = "sparse nowritecache comstar_hg comstar_tg lio_tpg zfs_base_path bwlimit";
    vec![
        Variant::new("dir", "path", &[FILES, images, "shared is_mountpoint"]),
        Variant::new("lvm", "vgname", &["base shared saferemove tagged_only bwlimit"]),
        Variant::new("lvmthin", "vgname thinpool", &["bwlimit"]),
        Variant::new("zfspool", "pool", &["blocksize sparse mountpoint bwlimit"]),
        Variant::new("nfs", "server export", &[FILES, images, "options"]),
        Variant::new("cifs", "server share", &[FILES, images, "subdir username password domain smbversion options"]),
        Variant::new("rbd", "", &["pool data_pool namespace monhost username keyring krbd bwlimit"]),
        Variant::new("cephfs", "", &[FILES, "monhost subdir username keyring fs_name fuse options"]),
        Variant::new("pbs", "server datastore username", &[pbs]),
        Variant::new("btrfs", "path", &[btrfs, images]),
        Variant::new("iscsi", "portal target", &["bwlimit"]),
        Variant::new("iscsidirect", "portal target", &["bwlimit"]),
        Variant::new("zfs", "portal target pool blocksize iscsiprovider", &[zfs]),
        Variant::new("esxi", "server username", &["password port skip_cert_verification"]).since(8, 2),
    ]
}

/// One with its own monitors is on another cluster's Ceph.
fn is_on_own_ceph(attributes: &Attributes) -> bool {
    attributes.text("type") == Some("rbd") && !attributes.has("monhost")
}

/// Requires that the listing shows every storage, as it has to before a pool can be known to have none on it.
pub fn require_sight_of_all(preflight: &mut Preflight<'_>) {
    let sees_all = ["Datastore.Audit", "Datastore.AllocateSpace"]
        .iter()
        .any(|privilege| preflight.permissions.allows(&Storages::ENDPOINT.acl_path("any"), privilege));
    if !sees_all {
        let message = format!("{} cannot tell which storages use it", preflight.reader.user());
        preflight.problems.push(Problem::new("", message).hint("that takes Datastore.Audit on /storage"));
    }
}

pub fn needs_sight_of_all(needs: &mut RequiredPrivileges<'_>) {
    needs.perhaps(Storages::ENDPOINT.path, &[Storages::ENDPOINT.privileges.see]);
}

pub struct Storages;

#[async_trait]
impl Table for Storages {
    const ENDPOINT: Endpoint = Endpoint {
        privileges: Privileges { see: "Datastore.Audit", change: "Datastore.Allocate" },
        acl: "/storage/{id}",
        import: ImportPolicy::OnRequest,
        ..Endpoint::new("/storage", "storage")
    };

    fn schema() -> Schema {
        let text = |name, doc| Field::new(name, LATIN1, doc);
        let location = |field: Field| field.on(When::Changed, Cost::Repoints);
        let ceph_pool = |field: Field| field.refers_to(CEPH_POOL).may_be_missing().only_if(is_on_own_ceph);
        let fixed = |name, doc| text(name, doc).mode(FieldMode::Fixed);
        let flag = |name, default, doc| Field::new(name, Type::Bool, doc).default(default);
        let choice = |name, words, doc| Field::new(name, Type::Enum(words), doc);
        let secret = |name, doc| Field::new(name, Type::Text(Format::Exact), doc).write_only().kept();
        let shaped = |name, pattern, what, doc| Field::new(name, Type::pattern(pattern, what), doc);
        let folder =
            |name, doc| shaped(name, r"/[[ -~\xA0-\xFF]--[;()]][ -~\xA0-\xFF]*", "an absolute path in Latin-1", doc);
        let lvm_name = |name, doc| {
            let what = "an LVM name of at least two letters or digits, with `_`, `.` and `-` between them";
            shaped(name, "[A-Za-z0-9][A-Za-z0-9_.-]*[A-Za-z0-9]", what, doc).mode(FieldMode::Fixed)
        };
        let monitor = Type::pattern(MONITOR, "a host, with or without a port");
        let limit = |name| Field::new(name, Type::Number(0.0, f64::MAX), "In KiB/s.");
        let limits = ["default", "clone", "migration", "move", "restore"].map(limit).into();

        let fields = vec![
            Field::new("name", STORAGE_ID, "Its ID.").wire(Self::ENDPOINT.id).identity(),
            Field::variant(NAMES, "What kind of storage it is."),
            folder("path", "dir, btrfs: the directory. nfs, cifs, cephfs: where it is mounted.").mode(FieldMode::Fixed),
            Field::new("server", HOST, "nfs, cifs, pbs, esxi: the server.").mode(FieldMode::Fixed),
            folder("export", "nfs: the exported path.").mode(FieldMode::Fixed),
            fixed("share", "cifs: the share."),
            lvm_name("vgname", "lvm, lvmthin: the volume group."),
            lvm_name("thinpool", "lvmthin: the thin pool."),
            shaped(
                "base",
                "[A-Za-z][A-Za-z0-9_.-]*[A-Za-z0-9]:[ -~]+",
                "a volume ID",
                "lvm: a volume to activate first.",
            )
            .mode(FieldMode::Fixed),
            fixed("datastore", "pbs: the datastore."),
            shaped("portal", MONITOR, "a host, with or without a port", "iscsi, iscsidirect, zfs: the server.")
                .mode(FieldMode::Fixed),
            fixed("target", "iscsi, iscsidirect, zfs: the iSCSI target."),
            choice("iscsiprovider", &["LIO", "comstar", "istgt", "iet"], "zfs: what serves the target.")
                .mode(FieldMode::Fixed),
            location(ceph_pool(text("pool", "zfspool, zfs: the pool or dataset, which is fixed. rbd: the pool.")))
                .never_sensitive(),
            Field::new("content", Type::set(Type::Enum(CONTENTS), ','), "What it holds.").kept().never_sensitive(),
            Field::new("nodes", Type::set(Type::Text(Format::Id), ','), "The nodes that have it. If not set, all do.")
                .refers_to(NODE),
            flag("disable", "0", "Keep it defined and unused.").on(When::SwitchedOn, Cost::Disables),
            flag("shared", "0", "dir, btrfs, lvm: every node sees the same content.")
                .on(When::SwitchedOff, Cost::Repoints),
            location(text("username", "cifs, rbd, cephfs, pbs, esxi: whom to log in as.")),
            secret("password", "cifs, pbs, esxi: the password, or a token's secret."),
            secret("keyring", "rbd, cephfs: the key of an external Ceph cluster."),
            secret("encryption_key", "pbs: the client key, as JSON.").wire("encryption-key").on(
                When::Overwritten,
                Cost::Loses("the encryption key that the cluster has now, which its earlier backups need"),
            ),
            shaped(
                "fingerprint",
                "([0-9A-Fa-f]{2}:){31}[0-9A-Fa-f]{2}",
                "32 pairs of hexadecimal digits, with colons",
                "pbs: the SHA-256 fingerprint of the server's certificate.",
            ),
            Field::new("port", Type::Int(1, 65535), "pbs, esxi: the server's port."),
            location(text("namespace", "rbd, pbs: the namespace.")),
            location(Field::new(
                "monhost",
                Type::set(monitor, ' '),
                "rbd, cephfs: the monitors of an external cluster.",
            )),
            ceph_pool(text("data_pool", "rbd: the pool for erasure-coded data.").wire("data-pool")),
            flag("krbd", "0", "rbd: use the kernel's driver."),
            location(Field::new("fs_name", Type::CONFIG_ID, "cephfs: the file system.").wire("fs-name")),
            flag("fuse", "0", "cephfs: mount through FUSE."),
            location(folder("subdir", "cifs, cephfs: the subdirectory to mount.")),
            Field::new("domain", latin1(256), "cifs: the user's domain."),
            choice("smbversion", &["default", "2.0", "2.1", "3", "3.0", "3.11"], "cifs: the protocol.")
                .default("default"),
            shaped(
                "options",
                "[!-~]*",
                "options with commas and no spaces between them",
                "nfs, cifs, cephfs: mount options.",
            ),
            location(text(
                "is_mountpoint",
                "dir, btrfs: `1`, or a path that must be mounted for it to count as online.",
            )),
            location(
                text("content_dirs", "Other subdirectories for content, such as `backup=dumps`.").wire("content-dirs"),
            ),
            flag("create_base_path", "1", "Make its directory if that is missing.").wire("create-base-path"),
            flag("create_subdirs", "1", "Make the directories for its content.").wire("create-subdirs"),
            choice("format", &["raw", "qcow2", "vmdk", "subvol"], "dir, btrfs, nfs, cifs: the format of new disks."),
            choice("preallocation", &["off", "metadata", "falloc", "full"], "dir, btrfs, nfs, cifs: for new disks.")
                .default("metadata"),
            shaped("blocksize", r"\d+[KMkm]?", "a size such as 16k", "zfspool, zfs: the block size of new disks."),
            flag("sparse", "0", "zfspool, zfs: thin provisioning."),
            location(folder("mountpoint", "zfspool: where the dataset is mounted.").generated()),
            flag("saferemove", "0", "lvm: zero a volume when it is deleted."),
            location(flag("tagged_only", "0", "lvm: use only volumes that Proxmox tagged.")),
            flag("nocow", "0", "btrfs: no copy on write for new disks, and so no checksums."),
            flag("nowritecache", "0", "zfs: turn off the target's write cache."),
            text("lio_tpg", "zfs: the target portal group, with LIO."),
            text("comstar_hg", "zfs: the host group, with comstar."),
            text("comstar_tg", "zfs: the target group, with comstar."),
            location(folder("zfs_base_path", "zfs: where the server has its volumes' devices."))
                .wire("zfs-base-path")
                .kept()
                .generated(),
            flag("skip_cert_verification", "0", "esxi: accept any certificate.")
                .wire("skip-cert-verification")
                .on(When::SwitchedOn, Cost::Loses("the check of the server's certificate")),
            retention::field(),
            Field::new("max_protected_backups", Type::Int(-1, i64::MAX), "Per guest. -1 is no limit.")
                .wire("max-protected-backups"),
            Field::new("bwlimit", Type::Props(limits), "Bandwidth limits, by operation."),
            Lifecycle::field(),
        ];
        Schema::new("storage", "A storage's definition. It is not removed while in use, and its data stays.", fields)
            .variants(variants())
    }

    fn in_cluster_listing(cluster: &Cluster) -> Option<Vec<&str>> {
        Some(cluster.storages.keys().map(String::as_str).collect())
    }

    fn secrets(attributes: &Attributes) -> Vec<&'static str> {
        match attributes.text("type") {
            Some("pbs" | "cifs" | "esxi") if attributes.has("username") => vec!["password"],
            Some("rbd" | "cephfs") if attributes.has("monhost") => vec!["keyring"],
            _ => Vec::new(),
        }
    }

    fn complete(attributes: &mut Attributes) -> Vec<Problem> {
        validate::respell(attributes);
        validate::problems(attributes)
    }

    fn links(attributes: &Attributes) -> Links {
        Links { follows: disk_pool::users::under_storage(|option| attributes.text(option)), ..Links::default() }
    }

    async fn enrich(_: &Reader, _: &Query<'_>, _: &Rows, live: &mut Live) -> Result<()> {
        validate::respell(&mut live.attributes);
        Ok(())
    }

    fn refine(resource: &RestContext, diff: &mut Diff) {
        retention::displace(resource, diff);
        match (resource.goal.desired(), resource.live()) {
            (Some(desired), Some(live)) => {
                let fixed: &[&str] = match live.attributes.text("type") {
                    Some("zfspool") => &["pool"],
                    Some("zfs") => &["pool", "blocksize"],
                    _ => &[],
                };
                let changed: Vec<&str> = fixed.iter().copied().filter(|path| diff.touches(path)).collect();
                diff.unchangeable.extend(changed.into_iter().map(|path| needs_replacing(desired, path)));
            }
            (None, Some(live)) if resource.goal.destroys() => {
                if live.attributes.has("encryption_key") {
                    diff.lose("the cluster's copy of its encryption key, which its backups need");
                }
                diff.detachments.push("its place in pools; its data stays where it is".to_owned());
            }
            _ => {}
        }
    }

    async fn consequences(reader: &Reader, resource: &RestContext<'_>, diff: &mut Diff) -> Result<()> {
        let Some((key, live)) = resource.key.zip(resource.live()).filter(|_| !resource.goal.destroys()) else {
            return Ok(());
        };
        let [was, is] =
            [&live.attributes, &diff.outcome(&live.attributes)].map(|it| Retention::of(it).unwrap_or_default());
        diff.losses.extend(was.pruned_by(is).map(Into::into));
        narrowing::add_costs(reader, resource, (key, &live.attributes), diff).await
    }

    fn needs(_: &Attributes, needs: &mut RequiredPrivileges<'_>) {
        needs.on(Self::ENDPOINT.path, &[Self::ENDPOINT.privileges.change]);
    }

    async fn check(preflight: &mut Preflight<'_>, resource: &RestContext<'_>, diff: &Diff) -> Result<()> {
        if resource.goal.destroys() || !diff.is_empty() {
            preflight.privilege("", &[Self::ENDPOINT.path], &[Self::ENDPOINT.privileges.change]);
        }
        if resource.key.is_some_and(|key| key.id() == validate::BUILT_IN) && resource.goal.destroys() {
            let problem = Problem::new("", "Proxmox always has the storage `local`, and would put it back at once");
            preflight.problems.push(problem.hint("set `disable: true` to stop using it, or `lifecycle.retain`"));
        }
        let Some(desired) = resource.goal.desired() else { return Ok(()) };
        if resource.live().is_none()
            && let Some(variant @ ("pbs" | "esxi")) = desired.attributes.text("type")
            && !desired.attributes.has("password")
        {
            preflight.problems.push(Problem::new("", format!("a new {variant} storage needs `password`")));
        }
        Ok(())
    }

    fn tidy_export(attributes: &mut Attributes) {
        let usual = format!("/mnt/pve/{}", attributes.text("name").unwrap_or_default());
        if !matches!(attributes.text("type"), Some("dir" | "btrfs")) && attributes.text("path") == Some(&usual) {
            attributes.remove("path");
        }
        // Proxmox reports it for the types that are always shared.
        if !matches!(attributes.text("type"), Some("dir" | "btrfs" | "lvm")) {
            attributes.remove("shared");
        }
    }
}
