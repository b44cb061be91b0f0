//! `storage`: the definition of a storage. Deleting one leaves its data.

pub(super) mod content;
mod dependents;
pub(super) mod retention;

use async_trait::async_trait;
use retention::Retention;

use super::access::entry::{self, Anchor};
use super::guest::usage;

use crate::pve::{Json, JsonExt, Result};
use crate::resource::compare::needs_replacing;
use crate::resource::preflight::Preflight;
use crate::resource::rest::{RestKind, Rows, Table};
use crate::resource::{Diff, Kind, Lifecycle, Live, Query, Reader, RequiredPrivileges, ResourceContext};
use crate::schema::{Attributes, Field, FieldMode, Format, Problem, Schema, Type};

const NAMES: &[&str] = &["dir", "lvm", "lvmthin", "zfspool", "nfs", "cifs", "rbd", "cephfs", "pbs"];
const CONTENTS: &[&str] = &["images", "rootdir", "iso", "vztmpl", "backup", "snippets", "import", "none"];
const COMMON: &str = "name type content nodes disable lifecycle";
const FILES: &str = "path content_dirs create_base_path create_subdirs prune_backups max_protected_backups bwlimit";
const DISKS: &str = "images rootdir";

/// For a type: the attributes that it needs, the others that it has, and the content that it can hold.
fn shape(kind: &str) -> (&'static str, Vec<&'static str>, &'static str) {
    let (images, all) = ("format preallocation", "images rootdir iso vztmpl backup snippets import");
    match kind {
        "dir" => (
            "path",
            vec![FILES, images, "shared is_mountpoint"],
            "images rootdir iso vztmpl backup snippets import none",
        ),
        "lvm" => ("vgname", vec!["base shared saferemove tagged_only bwlimit"], DISKS),
        "lvmthin" => ("vgname thinpool", vec!["bwlimit"], DISKS),
        "zfspool" => ("pool", vec!["blocksize sparse mountpoint bwlimit"], DISKS),
        "nfs" => ("server export", vec![FILES, images, "options"], all),
        "cifs" => ("server share", vec![FILES, images, "subdir username password domain smbversion options"], all),
        "rbd" => ("", vec!["pool data_pool namespace monhost username keyring krbd bwlimit"], DISKS),
        "cephfs" => (
            "",
            vec![FILES, "monhost subdir username keyring fs_name fuse options"],
            "iso vztmpl backup snippets import",
        ),
        _ => {
            let own = "password encryption_key fingerprint namespace port prune_backups max_protected_backups";
            ("server datastore username", vec![own], "backup none")
        }
    }
}

fn has(words: &str, word: &str) -> bool {
    words.split(' ').any(|it| it == word)
}

pub(super) fn kind() -> Box<dyn Kind> {
    RestKind::<Storages>::boxed()
}

struct Storages;

#[async_trait]
impl Table for Storages {
    const COLLECTION: &str = "/storage";
    const ID: &str = "storage";
    const PRIVILEGES: (&str, &str) = ("Datastore.Audit", "Datastore.Allocate");
    const IN_CLUSTER_LISTING: bool = true;
    const HAS_BUILT_INS: bool = false;

    fn schema() -> Schema {
        let text = |name, doc| Field::new(name, Type::TEXT, doc);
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
            Field::new("name", name, "Its ID.").wire(Self::ID).mode(FieldMode::Setting),
            choice("type", NAMES, "What kind of storage it is.").mode(FieldMode::Fixed).required(),
            folder("path", "dir: the directory. nfs, cifs, cephfs: where it is mounted.").mode(FieldMode::Fixed),
            fixed("server", "nfs, cifs, pbs: the server."),
            fixed("export", "nfs: the exported path."),
            fixed("share", "cifs: the share."),
            fixed("vgname", "lvm, lvmthin: the volume group."),
            fixed("thinpool", "lvmthin: the thin pool."),
            fixed("base", "lvm: a volume to activate first."),
            fixed("datastore", "pbs: the datastore."),
            text("pool", "zfspool: the pool or dataset, which is fixed. rbd: the pool."),
            Field::new("content", Type::set(Type::Enum(CONTENTS), ','), "What it holds.").kept(),
            Field::new("nodes", Type::set(Type::Text(Format::Id), ','), "The nodes that have it. If not set, all do."),
            flag("disable", "0", "Keep it defined and unused."),
            flag("shared", "0", "dir, lvm: every node sees the same content."),
            text("username", "cifs, rbd, cephfs, pbs: whom to log in as."),
            secret("password", "cifs, pbs: the password, or a token's secret."),
            secret("keyring", "rbd, cephfs: the key of an external Ceph cluster."),
            secret("encryption_key", "pbs: the client key, as JSON.").wire("encryption-key"),
            shaped(
                "fingerprint",
                "([0-9A-Fa-f]{2}:){31}[0-9A-Fa-f]{2}",
                "32 pairs of hexadecimal digits, with colons",
                "pbs: the SHA-256 fingerprint of the server's certificate.",
            ),
            Field::new("port", Type::Int(1, 65535), "pbs: the server's port."),
            text("namespace", "rbd, pbs: the namespace."),
            Field::new("monhost", Type::set(Type::TEXT, ' '), "rbd, cephfs: the monitors of an external cluster."),
            text("data_pool", "rbd: the pool for erasure-coded data.").wire("data-pool"),
            flag("krbd", "0", "rbd: use the kernel's driver."),
            text("fs_name", "cephfs: the file system.").wire("fs-name"),
            flag("fuse", "0", "cephfs: mount through FUSE."),
            folder("subdir", "cifs, cephfs: the subdirectory to mount."),
            text("domain", "cifs: the user's domain."),
            choice("smbversion", &["default", "2.0", "2.1", "3", "3.0", "3.11"], "cifs: the protocol.")
                .default("default"),
            text("options", "nfs, cifs, cephfs: mount options."),
            text("is_mountpoint", "dir: `1`, or a path that must be mounted for it to count as online."),
            text("content_dirs", "Other subdirectories for content, such as `backup=dumps`.").wire("content-dirs"),
            flag("create_base_path", "1", "Make its directory if that is missing.").wire("create-base-path"),
            flag("create_subdirs", "1", "Make the directories for its content.").wire("create-subdirs"),
            choice("format", &["raw", "qcow2", "vmdk", "subvol"], "dir, nfs, cifs: the format of new disks."),
            choice("preallocation", &["off", "metadata", "falloc", "full"], "dir, nfs, cifs: for new disks.")
                .default("metadata"),
            shaped("blocksize", r"\d+[KMkm]?", "a size such as 16k", "zfspool: the block size of new disks."),
            flag("sparse", "0", "zfspool: thin provisioning."),
            folder("mountpoint", "zfspool: where the dataset is mounted.").generated(),
            flag("saferemove", "0", "lvm: zero a volume when it is deleted."),
            flag("tagged_only", "0", "lvm: use only volumes that Proxmox tagged."),
            retention::field(),
            Field::new("max_protected_backups", Type::Int(-1, i64::MAX), "Per guest. -1 is no limit.")
                .wire("max-protected-backups"),
            Field::new("bwlimit", Type::Props(limits), "Bandwidth limits, by operation."),
            Lifecycle::field(false),
        ];
        Schema::new("storage", "A storage's definition. It is not removed while in use, and its data stays.", fields)
    }

    fn acl_path(id: &str) -> String {
        format!("/storage/{id}")
    }

    fn out_of_reach(row: &Json) -> Option<String> {
        row.text("type")
            .filter(|kind| !NAMES.contains(kind))
            .map(|kind| format!("is of type {kind}, which pxctl does not manage"))
    }

    fn secrets(attributes: &Attributes) -> Vec<&'static str> {
        match attributes.text("type") {
            Some("pbs") if attributes.has("encryption_key") => vec!["password", "encryption_key"],
            Some("pbs" | "cifs") if attributes.has("username") => vec!["password"],
            Some("rbd" | "cephfs") if attributes.has("monhost") => vec!["keyring"],
            _ => Vec::new(),
        }
    }

    fn complete(attributes: &mut Attributes) -> Vec<Problem> {
        let Some(kind) = attributes.text("type") else { return Vec::new() };
        let (needed, others, contents) = shape(kind);
        let lacking = needed.split_whitespace().filter(|path| !attributes.has(path));
        let mut problems: Vec<Problem> =
            lacking.map(|path| Problem::new("", format!("a {kind} storage needs `{path}`"))).collect();
        let declared: std::collections::BTreeSet<&str> =
            attributes.keys().filter_map(|path| path.split('.').next()).collect();
        let alien =
            declared.into_iter().filter(|path| ![COMMON, needed].iter().chain(&others).any(|words| has(words, path)));
        problems.extend(alien.map(|path| Problem::new(path, format!("a {kind} storage has no `{path}`")).in_key()));
        // Proxmox would drop it without a word, and the plan would never settle.
        let unfit = attributes.texts("content").into_iter().filter(|content| !has(contents, content));
        let problem = |content| Problem::new("content", format!("a {kind} storage cannot hold `{content}`"));
        problems
            .extend(unfit.map(|content| problem(content).hint(format!("it can hold {}", contents.replace(' ', ", ")))));
        if attributes.text("encryption_key") == Some("autogen") {
            let problem = Problem::new(
                "encryption_key",
                "pxctl would not keep a generated key, and without it no backup can be read",
            );
            problems.push(problem.hint("make one with `proxmox-backup-client key create`, and set that"));
        }
        problems
    }

    async fn enrich(reader: &Reader, query: &Query<'_>, _: &Rows, live: &mut Live) -> Result<()> {
        if !query.goal.destroys() {
            return Ok(());
        }
        live.dependents = dependents::of(reader, query.key).await?;
        Ok(())
    }

    fn refine(resource: &ResourceContext, diff: &mut Diff) {
        diff.obstacle = usage::doubt(resource);
        match (resource.goal.desired(), resource.live()) {
            (Some(desired), Some(live)) if live.attributes.text("type") == Some("zfspool") && diff.touches("pool") => {
                diff.unchangeable.push(needs_replacing(desired, "pool"));
            }
            (Some(_), Some(live)) if diff.touches("encryption_key") && live.attributes.has("encryption_key") => {
                diff.lose("the encryption key that the cluster has now, which its earlier backups need");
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

    async fn consequences(reader: &Reader, resource: &ResourceContext<'_>, diff: &mut Diff) -> Result<()> {
        let (Some(key), Some(live)) = (resource.key, resource.live()) else { return Ok(()) };
        if resource.goal.destroys() {
            usage::weigh_hidden_guests(reader, resource, diff).await?;
            return entry::weigh_grants(reader, Anchor::Path(&Self::acl_path(key.id())), diff).await;
        }
        let [was, is] =
            [&live.attributes, &diff.outcome(&live.attributes)].map(|it| Retention::of(it).unwrap_or_default());
        diff.losses.extend(was.pruned_by(is).map(Into::into));
        dependents::weigh_update(reader, resource, (key, &live.attributes), diff).await
    }

    fn needs(_: &Attributes, needs: &mut RequiredPrivileges<'_>) {
        usage::needs(needs);
        needs.on(Self::COLLECTION, &[Self::PRIVILEGES.1]);
    }

    async fn check(preflight: &mut Preflight<'_>, resource: &ResourceContext<'_>, diff: &Diff) -> Result<()> {
        if resource.goal.destroys() || !diff.is_empty() {
            preflight.privilege("", &[Self::COLLECTION], &[Self::PRIVILEGES.1]);
        }
        let Some(desired) = resource.goal.desired() else { return Ok(()) };
        for node in desired.attributes.texts("nodes").into_iter().filter(|_| diff.touches("nodes")) {
            preflight.node("nodes", node);
        }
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
