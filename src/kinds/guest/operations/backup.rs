//! Backing a guest up with vzdump, and leaving every older backup as it is.

use super::snapshot;
use crate::kinds::guest::GuestType;
use crate::kinds::guest::archive::{self, Archive, Contents};
use crate::kinds::guest::check::Checker;
use crate::kinds::guest::config::{Drive, Guest};
use crate::kinds::guest::storage::Unreachable;
use crate::pve::{Error, JsonExt, Request, Result, route};
use crate::resource::permissions::Permissions;
use crate::resource::preflight::choices;
use crate::resource::{Diff, Lock, Reader, Step};
use crate::schema::{Problem, Properties};

/// What it takes to tell vzdump which backups to keep.
const SETS_RETENTION: &str = "Datastore.Allocate";

/// The guest's disks for which `is_held` is false.
fn left_out<'a>(guest: &'a Guest, is_held: impl Fn(&Drive) -> bool + 'a) -> impl Iterator<Item = Drive<'a>> {
    guest.config.volumes().filter(move |drive| !drive.is_cdrom && !is_held(drive))
}

/// Whether a backup made now would hold this disk. Pending changes are not part of one.
fn would_hold(guest: &Guest, drive: &Drive) -> bool {
    let in_force = guest.config.current();
    let volume = in_force.get(drive.slot).and_then(|text| Drive::parse(drive.slot, text)).map(|it| it.volume);
    archive::includes(in_force, drive.slot) && volume.as_ref() == Some(&drive.volume)
}

fn listed(drives: impl Iterator<Item = impl std::fmt::Display>) -> Option<String> {
    let mut names: Vec<String> = drives.map(|drive| drive.to_string()).collect();
    names.dedup();
    Some(names.join(", ")).filter(|text| !text.is_empty())
}

fn describe(drive: Drive) -> String {
    format!("{} ({})", drive.slot, drive.volume)
}

pub async fn plan(
    checker: &mut Checker<'_>,
    guest: &Guest,
    storage: &str,
    tag: &str,
    before: Option<&Diff>,
    diff: &mut Diff,
) -> Result<()> {
    let (reader, node) = (checker.preflight.reader, guest.node.as_str());
    checker.needs("", &["VM.Backup"]);
    let archives = if check_storage(checker, node, storage) {
        match archive::list(reader, node, storage, Some(guest.vmid)).await {
            Err(error) if error.kind().is_some() => {
                diff.obstacle = Unreachable::of(node, storage, &error).map(|Unreachable(reason)| reason);
                Vec::new()
            }
            archives => archives?,
        }
    } else {
        Vec::new()
    };
    if archives.iter().any(|archive| archive.notes.contains(tag)) {
        return Ok(());
    }
    diff.pending_work.push(format!("back it up to {storage}"));
    // A disk that is in both views of the config is held if the one in force is.
    let is_held = |drive: &Drive| guest.config.volumes().any(|it| it.volume == drive.volume && would_hold(guest, &it));
    let (doomed, spared): (Vec<Drive>, Vec<Drive>) =
        left_out(guest, is_held).partition(|drive| before.is_some_and(|change| change.loses(&drive.volume)));
    if let Some(disks) = listed(spared.into_iter().map(describe)) {
        diff.note(format!("its backup leaves out {disks}"));
    }
    if let Some(disks) = listed(doomed.into_iter().map(describe)) {
        diff.refusal = Some(format!(
            "its backup would leave out {disks}, which would then be lost; attach each with `backup: true` first, or delete it"
        ));
    }
    if guest.guest_type == GuestType::Container && guest.running && !snapshot::is_possible(reader, guest).await? {
        diff.note("its storage takes no snapshots, so the backup pauses it for a moment");
    }
    if !archives.is_empty() && !checker.preflight.permissions.allows(&format!("/storage/{storage}"), SETS_RETENTION) {
        check_retention(reader, guest, storage, &archives, diff).await?;
    }
    Ok(())
}

/// Whether the storage can be looked at.
fn check_storage(checker: &mut Checker<'_>, node: &str, storage: &str) -> bool {
    let (cluster, known) = (checker.preflight.cluster, checker.preflight.problems.len());
    checker.preflight.privilege("", &[&format!("/storage/{storage}")], &["Datastore.AllocateSpace"]);
    let message = match cluster.storage(node, storage) {
        Some(found) if found.takes("backup") => return checker.preflight.problems.len() == known,
        Some(_) => format!("storage `{storage}` takes no backups"),
        // One that the caller may not audit is not listed.
        None if !checker.preflight.permissions.allows(&format!("/storage/{storage}"), "Datastore.Audit") => {
            checker.preflight.lacks("", &format!("/storage/{storage}"), "Datastore.Audit");
            return false;
        }
        None => format!("node {node} has no storage `{storage}`"),
    };
    let fitting: Vec<&str> = archive::storages(cluster, node).collect();
    checker.refuse(Problem::new("", message).hint(choices(storage, "storages for backups", fitting.iter().copied())));
    false
}

/// When vzdump may not prune, it refuses a guest that has as many backups as the storage keeps.
async fn check_retention(
    reader: &Reader,
    guest: &Guest,
    storage: &str,
    archives: &[Archive],
    diff: &mut Diff,
) -> Result<()> {
    let defaults = reader.query(route!("/nodes/{}/vzdump/defaults", guest.node), "storage", storage).await?;
    let retention = Properties::parse(defaults.text("prune-backups").unwrap_or_default(), "");
    let keeps: usize = retention.iter().filter_map(|(_, number)| number.parse::<usize>().ok()).sum();
    let counts = |it: &&Archive| !it.is_protected && it.guest_type.is_none_or(|it| it == guest.guest_type);
    if retention.get("keep-all") != Some("1") && keeps > 0 && archives.iter().filter(counts).count() >= keeps {
        diff.refusal.get_or_insert(format!(
            "{storage} keeps {keeps} of a guest's backups and pxctl prunes none; to go beyond that, {} needs \
             {SETS_RETENTION} on /storage/{storage}",
            reader.user()
        ));
    }
    Ok(())
}

/// The mode is set because the node's own default may be to stop the guest.
pub async fn step(reader: &Reader, guest: &Guest, storage: &str, tag: &str) -> Result<Step> {
    let sets_retention = Permissions::read(reader).await?.allows(&format!("/storage/{storage}"), SETS_RETENTION);
    let request = Request::post(route!("/nodes/{}/vzdump", guest.node))
        .with("vmid", guest.vmid)
        .with("storage", storage)
        .with("mode", "snapshot")
        .with("compress", "zstd")
        .with("remove", 0)
        .with_some("prune-backups", sets_retention.then_some("keep-all=1"))
        .with("notes-template", format!("{{{{guestname}}}}, by pxctl ({tag})"));
    let step = Step::new(format!("backing it up to {storage}"), request).task(&guest.node, guest.vmid);
    // A node makes one backup at a time.
    Ok(Step { fulfils: true, ..step.lock(Lock::new(format!("backups on {}", guest.node), 1)) })
}

/// Finds the archive, and fails unless it holds every disk that `before` loses. vzdump reports success for a guest
/// that has just left the node, and makes nothing.
pub async fn verify(reader: &Reader, guest: &Guest, storage: &str, tag: &str, before: Option<&Diff>) -> Result<String> {
    let archives = archive::list(reader, &guest.node, storage, Some(guest.vmid)).await?;
    let Some(Archive { volid, .. }) = archives.iter().find(|archive| archive.notes.contains(tag)) else {
        return Err(Error::other(format!("Proxmox reported no failure, and yet {storage} does not list the backup")));
    };
    if let Some(change) = before {
        let contents = Contents::read(reader, &guest.node, volid).await?;
        let missing = left_out(guest, |drive| contents.disks().any(|held| held.volume == drive.volume));
        if let Some(disks) = listed(missing.filter(|drive| change.loses(&drive.volume)).map(describe)) {
            return Err(Error::other(format!("the backup {volid} leaves out {disks}, so nothing was destroyed")));
        }
    }
    Ok(format!("its backup is {volid}"))
}
