//! Who depends on a storage, and what an edit of its definition does to them.

use crate::kinds::backup;
use crate::kinds::guest::usage;
use crate::model::Key;
use crate::pve::{JsonExt, Result};
use crate::resource::{Dependent, Diff, Hold, Reader, ResourceContext, row};
use crate::schema::Attributes;

/// The attributes that say where its volumes are, and how they are reached.
const LOCATION: &[&str] = &[
    "pool",
    "namespace",
    "monhost",
    "username",
    "subdir",
    "fs_name",
    "content_dirs",
    "mountpoint",
    "is_mountpoint",
    "tagged_only",
];

/// The guests that have something on it, as far as the name of that `counts`.
async fn guests(reader: &Reader, key: &Key, counts: impl Fn(&str) -> bool) -> Result<Vec<Dependent>> {
    let prefix = format!("{}:", key.id());
    let names = |option: &str, property: &str| {
        option == "vmstatestorage" && property == key.id() && counts("")
            || property.rsplit('=').next().and_then(|value| value.strip_prefix(&prefix)).is_some_and(&counts)
    };
    usage::guests(reader, key, names).await
}

/// The backup jobs that fill it, or use it as a buffer.
async fn jobs(reader: &Reader, key: &Key) -> Result<Vec<Dependent>> {
    let (mut users, buffer) = (Vec::new(), format!("storage={}", key.id()));
    for (id, job) in backup::jobs(reader).await?.iter() {
        let user = Dependent::new(Key::new("backup_job", id), key.clone());
        let fleecing = job.get("fleecing").and_then(row::text).unwrap_or_default();
        if fleecing.split(',').any(|property| property == buffer) {
            users.push(user.clone().through("fleecing"));
        }
        if job.text("storage") == Some(key.id()) {
            users.push(user.through("storage"));
        }
    }
    users.sort();
    Ok(users)
}

pub async fn of(reader: &Reader, key: &Key) -> Result<Vec<Dependent>> {
    Ok([guests(reader, key, |_| true).await?, jobs(reader, key).await?].concat())
}

/// What an update takes away from a storage.
struct Narrowing<'a> {
    before: &'a Attributes,
    after: Attributes,
    /// It is disabled, or stands for other volumes than before.
    is_whole: bool,
}

impl Narrowing<'_> {
    /// Whether the list at `path` loses `item`. An absent list has every item.
    fn drops(&self, path: &str, item: &str) -> bool {
        let has = |attributes: &Attributes| {
            attributes.value(path).as_items().is_none() || attributes.texts(path).contains(&item)
        };
        has(self.before) && !has(&self.after)
    }

    /// Whether a guest's volume of this name can no longer be used, by a VM or by a container.
    fn drops_volume(&self, name: &str, is_container: bool) -> bool {
        let content = match name.split_once('/') {
            Some((folder @ ("iso" | "snippets"), _)) => folder,
            _ if is_container => "rootdir",
            _ => "images",
        };
        self.drops("content", content)
    }
}

/// Adds what disabling, narrowing or repointing it does to guests and backup jobs.
pub async fn weigh_update(
    reader: &Reader,
    resource: &ResourceContext<'_>,
    (key, live): (&Key, &Attributes),
    diff: &mut Diff,
) -> Result<()> {
    let after = diff.outcome(live);
    let switches = |path: &str, to: bool| diff.touches(path) && (after.flag(path) == Some(true)) == to;
    let (is_disabled, is_unshared) = (switches("disable", true), switches("shared", false));
    let is_whole = is_disabled || is_unshared || LOCATION.iter().any(|path| diff.touches(path));
    let narrowing = Narrowing { before: live, after, is_whole };
    let loses_node = resource.cluster.nodes.keys().any(|node| narrowing.drops("nodes", node));
    let loses_content = live.texts("content").iter().any(|content| narrowing.drops("content", content));
    if is_disabled || loses_node || narrowing.drops("content", "backup") {
        for job in jobs(reader, key).await? {
            diff.lose_about(format!("the backups that {} makes on it", job.key), job.key);
        }
    }
    if !is_whole && !loses_node && !loses_content {
        return Ok(());
    }
    let mut affected = Vec::new();
    let listed = |user: &Dependent| resource.cluster.guests.get(&user.key.vmid()?);
    if narrowing.is_whole || loses_node {
        let is_cut_off =
            |user: &Dependent| narrowing.is_whole || listed(user).is_some_and(|it| narrowing.drops("nodes", &it.node));
        affected.extend(guests(reader, key, |_| true).await?.into_iter().filter(is_cut_off));
    }
    for is_container in [false, true].into_iter().filter(|_| loses_content) {
        let users = guests(reader, key, |name| narrowing.drops_volume(name, is_container)).await?;
        affected
            .extend(users.into_iter().filter(|user| listed(user).is_some_and(|it| it.is_container == is_container)));
    }
    affected.retain(|user| !matches!(user.hold, Hold::Snapshot(_)));
    diff.interruption = usage::interruption(reader, resource, &affected, "the storage").await?;
    Ok(())
}
