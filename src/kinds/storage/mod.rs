//! `storage`: the definition of a storage. Deleting one leaves its data.

pub(super) mod content;
mod narrowing;
pub(super) mod preflight;
pub(super) mod retention;

use async_trait::async_trait;
use retention::Retention;

use super::names::{CEPH_POOL, NODE};
use crate::pve::{Cluster, Result};
use crate::resource::compare::needs_replacing;
use crate::resource::preflight::Preflight;
use crate::resource::rest::{Endpoint, Privileges, RestContext, Table};
use crate::resource::{Diff, ImportPolicy, Lifecycle, Reader, RequiredPrivileges};
use crate::schema::{Attributes, Cost, Field, FieldMode, Format, Problem, Schema, Type, Variant, When};

const NAMES: &[&str] = &["dir", "lvm", "lvmthin", "zfspool", "nfs", "cifs", "rbd", "cephfs", "pbs"];
const CONTENTS: &[&str] = &["images", "rootdir", "iso", "vztmpl", "backup", "snippets", "import", "none"];
const FILES: &str = "path content_dirs create_base_path create_subdirs prune_backups max_protected_backups bwlimit";

fn variants() -> Vec<Variant> {
    let images = "format preallocation";
    let pbs = "password encryption_key fingerprint namespace port prune_backups max_protected_backups";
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
    ]
}

/// The content that a storage of this type can hold.
fn contents(variant: &str) -> &'static [&'static str] {
    match variant {
        "dir" => CONTENTS,
        "nfs" | "cifs" => &["images", "rootdir", "iso", "vztmpl", "backup", "snippets", "import"],
        "cephfs" => &["iso", "vztmpl", "backup", "snippets", "import"],
        "pbs" => &["backup", "none"],
        _ => &["images", "rootdir"],
    }
}

/// One with its own monitors is on another cluster's Ceph.
fn is_on_own_ceph(attributes: &Attributes) -> bool {
    attributes.text("type") == Some("rbd") && !attributes.has("monhost")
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
        let text = |name, doc| Field::new(name, Type::TEXT, doc);
        let location = |field: Field| field.on(When::Changed, Cost::Repoints);
        let ceph_pool = |field: Field| field.refers_to(CEPH_POOL).may_be_missing().only_if(is_on_own_ceph);
        let fixed = |name, doc| text(name, doc).mode(FieldMode::Fixed);
        let flag = |name, default, doc| Field::new(name, Type::Bool, doc).default(default);
        let choice = |name, words, doc| Field::new(name, Type::Enum(words), doc);
        let secret = |name, doc| Field::new(name, Type::Text(Format::Exact), doc).write_only().kept();
        let shaped = |name, pattern, what, doc| Field::new(name, Type::pattern(pattern, what), doc);
        let folder = |name, doc| shaped(name, "/.*", "an absolute path", doc);
        let limit = |name| Field::new(name, Type::Number(0.0, f64::MAX), "In KiB/s.");
        let limits = ["default", "clone", "migration", "move", "restore"].map(limit).into();
        let name = Type::pattern(r"[A-Za-z][\w.-]*[A-Za-z0-9]", "a name that begins with a letter, such as local-zfs");
        let fields = vec![
            Field::new("name", name, "Its ID.").wire(Self::ENDPOINT.id).identity(),
            Field::variant(NAMES, "What kind of storage it is."),
            folder("path", "dir: the directory. nfs, cifs, cephfs: where it is mounted.").mode(FieldMode::Fixed),
            fixed("server", "nfs, cifs, pbs: the server."),
            fixed("export", "nfs: the exported path."),
            fixed("share", "cifs: the share."),
            fixed("vgname", "lvm, lvmthin: the volume group."),
            fixed("thinpool", "lvmthin: the thin pool."),
            fixed("base", "lvm: a volume to activate first."),
            fixed("datastore", "pbs: the datastore."),
            location(ceph_pool(text("pool", "zfspool: the pool or dataset, which is fixed. rbd: the pool.")))
                .never_sensitive(),
            Field::new("content", Type::set(Type::Enum(CONTENTS), ','), "What it holds.").kept().never_sensitive(),
            Field::new("nodes", Type::set(Type::Text(Format::Id), ','), "The nodes that have it. If not set, all do.")
                .refers_to(NODE),
            flag("disable", "0", "Keep it defined and unused.").on(When::SwitchedOn, Cost::Disables),
            flag("shared", "0", "dir, lvm: every node sees the same content.").on(When::SwitchedOff, Cost::Repoints),
            location(text("username", "cifs, rbd, cephfs, pbs: whom to log in as.")),
            secret("password", "cifs, pbs: the password, or a token's secret."),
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
            Field::new("port", Type::Int(1, 65535), "pbs: the server's port."),
            location(text("namespace", "rbd, pbs: the namespace.")),
            location(Field::new(
                "monhost",
                Type::set(Type::TEXT, ' '),
                "rbd, cephfs: the monitors of an external cluster.",
            )),
            ceph_pool(text("data_pool", "rbd: the pool for erasure-coded data.").wire("data-pool")),
            flag("krbd", "0", "rbd: use the kernel's driver."),
            location(text("fs_name", "cephfs: the file system.").wire("fs-name")),
            flag("fuse", "0", "cephfs: mount through FUSE."),
            location(folder("subdir", "cifs, cephfs: the subdirectory to mount.")),
            text("domain", "cifs: the user's domain."),
            choice("smbversion", &["default", "2.0", "2.1", "3", "3.0", "3.11"], "cifs: the protocol.")
                .default("default"),
            text("options", "nfs, cifs, cephfs: mount options."),
            location(text("is_mountpoint", "dir: `1`, or a path that must be mounted for it to count as online.")),
            location(
                text("content_dirs", "Other subdirectories for content, such as `backup=dumps`.").wire("content-dirs"),
            ),
            flag("create_base_path", "1", "Make its directory if that is missing.").wire("create-base-path"),
            flag("create_subdirs", "1", "Make the directories for its content.").wire("create-subdirs"),
            choice("format", &["raw", "qcow2", "vmdk", "subvol"], "dir, nfs, cifs: the format of new disks."),
            choice("preallocation", &["off", "metadata", "falloc", "full"], "dir, nfs, cifs: for new disks.")
                .default("metadata"),
            shaped("blocksize", r"\d+[KMkm]?", "a size such as 16k", "zfspool: the block size of new disks."),
            flag("sparse", "0", "zfspool: thin provisioning."),
            location(folder("mountpoint", "zfspool: where the dataset is mounted.").generated()),
            flag("saferemove", "0", "lvm: zero a volume when it is deleted."),
            location(flag("tagged_only", "0", "lvm: use only volumes that Proxmox tagged.")),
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
            Some("pbs" | "cifs") if attributes.has("username") => vec!["password"],
            Some("rbd" | "cephfs") if attributes.has("monhost") => vec!["keyring"],
            _ => Vec::new(),
        }
    }

    fn complete(attributes: &mut Attributes) -> Vec<Problem> {
        let Some(kind) = attributes.text("type") else { return Vec::new() };
        let mut problems = Vec::new();
        // Proxmox would drop it without a word, and the plan would never settle.
        for content in attributes.texts("content").into_iter().filter(|content| !contents(kind).contains(content)) {
            let problem = Problem::new("content", format!("a {kind} storage cannot hold `{content}`"));
            problems.push(problem.hint(format!("it can hold {}", contents(kind).join(", "))));
        }
        if attributes.text("encryption_key") == Some("autogen") {
            let problem = Problem::new(
                "encryption_key",
                "pxctl would not keep a generated key, and without it no backup can be read",
            );
            problems.push(problem.hint("make one with `proxmox-backup-client key create`, and set that"));
        }
        problems
    }

    fn refine(resource: &RestContext, diff: &mut Diff) {
        match (resource.goal.desired(), resource.live()) {
            (Some(desired), Some(live)) if live.attributes.text("type") == Some("zfspool") && diff.touches("pool") => {
                diff.unchangeable.push(needs_replacing(desired, "pool"));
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
        let Some(desired) = resource.goal.desired() else { return Ok(()) };
        if resource.live().is_none()
            && desired.attributes.text("type") == Some("pbs")
            && !desired.attributes.has("password")
        {
            preflight.problems.push(Problem::new("", "a new pbs storage needs `password`"));
        }
        Ok(())
    }

    fn tidy_export(attributes: &mut Attributes) {
        let usual = format!("/mnt/pve/{}", attributes.text("name").unwrap_or_default());
        if attributes.text("type") != Some("dir") && attributes.text("path") == Some(&usual) {
            attributes.remove("path");
        }
        // Proxmox reports it for the types that are always shared.
        if !matches!(attributes.text("type"), Some("dir" | "lvm")) {
            attributes.remove("shared");
        }
    }
}
