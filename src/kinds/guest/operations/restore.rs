//! Planning the restore of a guest in place, or under its old VMID if it is gone.

use std::collections::BTreeSet;

use super::power::{self, Data};
use super::restore_source::{self, Source};
use super::{media, restore_steps, rewind, snapshot, unfinished};
use crate::kinds::guest::archive::{self, Contents, Twin};
use crate::kinds::guest::check::Checker;
use crate::kinds::guest::config::{Config, Drive, Guest};
use crate::kinds::guest::index::GuestIndex;
use crate::kinds::guest::migration::{Binding, bindings};
use crate::kinds::guest::{GuestContext, GuestQuery, GuestType, guest_of};
use crate::model::{Key, Operation, Record, utc};
use crate::pve::Result;
use crate::resource::{DataLoss, Diff, Goal, Marker, OperationPlan};
use crate::schema::{Problem, format_size, parse_size};

/// All that Proxmox leaves in a VM's config while it restores the disks, and for good if that fails.
pub fn is_remains(config: &Config) -> bool {
    config.get("memory") == Some("128") && config.options.keys().all(|it| ["memory", "digest"].contains(&it.as_str()))
}

/// Counts what a restore of ours has left of a VM as still having its marker, so that the next try may go on.
pub fn recognise_remains(query: &GuestQuery, config: &mut Config) {
    let restoring = query.record.filter(|record| matches!(record.memory.operation, Some(Operation::Restore { .. })));
    if let Some(record) = restoring.filter(|_| is_remains(config)) {
        config.marker = Some(Marker::new("", "", record));
    }
}

/// An apply would give the guest empty disks in place of those that a restore has yet to bring back, and start it.
pub fn refuse_over_unfinished_restore(resource: &GuestContext, diff: &mut Diff) {
    let (Goal::Match(_), Some(key), Some(Operation::Restore { .. })) =
        (resource.goal, resource.key, unfinished(resource))
    else {
        return;
    };
    let lacks_disk = |guest: &Guest| {
        let is_added = |slot: &String| guest.config.get(slot).is_none() && diff.touches(&format!("disks.{slot}"));
        is_remains(&guest.config) || resource.memory.volumes.keys().any(is_added)
    };
    if guest_of(resource).is_none_or(lacks_disk) {
        let vmid = key.id();
        diff.refusal = Some(format!(
            "its restore did not finish, and it would get empty disks; run `pxctl restore {vmid}` again, or give the \
             guest up with `pxctl destroy --target {vmid}`"
        ));
    }
}

/// Where the guest is, or last was.
pub fn node<'a>(resource: &GuestContext<'a>) -> Option<&'a str> {
    guest_of(resource).map(|guest| guest.node.as_str()).or(resource.memory.node.as_deref())
}

/// Whether a restore deletes this volume. A container loses all its own, and a VM those in the slots that the archive
/// fills.
fn is_deleted(guest: &Guest, contents: &Contents, drive: &Drive) -> bool {
    let is_refilled = contents.disks().any(|held| held.slot == drive.slot);
    !drive.is_cdrom && guest.may_own(drive) && (is_refilled || guest.guest_type == GuestType::Container)
}

pub fn data(guest: &Guest, contents: &Contents) -> Data {
    if snapshot::disks(&guest.config).all(|drive| is_deleted(guest, contents, &drive)) {
        Data::Discarded
    } else {
        Data::Kept
    }
}

pub async fn plan(
    checker: &mut Checker<'_>,
    resource: &GuestContext<'_>,
    volid: Option<&str>,
    plan: &mut OperationPlan,
) -> Result<()> {
    let diff = &mut plan.diff;
    let Some((record, node)) = resource.record.zip(node(resource)) else {
        diff.refusal = Some("it is gone, and the state does not say which node it was on".to_owned());
        return Ok(());
    };
    if !resource.cluster.online_nodes().any(|online| online == node) {
        diff.obstacle = Some(format!("node {node} is offline"));
        return Ok(());
    }
    checker.needs("", &["VM.Backup"]);
    checker.needs("", &["VM.Config.Options"]);
    if !checker.preflight.problems.is_empty() {
        return Ok(());
    }
    let source = match volid {
        Some(volid) => restore_source::named(checker, node, volid, diff).await?,
        None => restore_source::newest(checker, node, record, diff).await?,
    };
    let Some(source) = source else { return Ok(()) };
    plan.operation = Operation::Restore { archive: Some(source.archive.volid.clone()) };
    diff.pending_work.push(format!("restore it from {}, of {}", source.archive.volid, utc(source.archive.created)));
    match guest_of(resource) {
        Some(guest) => in_place(checker, resource, guest, &source, diff).await?,
        None => {
            checker.needs("", &["VM.Allocate"]);
            diff.pending_work.push(format!("make it anew on {node}, since {} is gone", record.key));
            if restore_steps::starts_anew(resource, &source.contents) {
                diff.pending_work.push("start it".to_owned());
                checker.needs("", &["VM.PowerMgmt"]);
            }
        }
    }
    if !source.is_of(record) {
        diff.note("nothing proves that the archive was made of this guest");
    }
    if !source.is_of(record) || resource.live().is_none() {
        refuse_twin(checker, record, &source, diff).await?;
    }
    check_contents(checker, resource, node, &source.contents, diff).await
}

async fn in_place(
    checker: &mut Checker<'_>,
    resource: &GuestContext<'_>,
    guest: &Guest,
    Source { archive, contents }: &Source,
    diff: &mut Diff,
) -> Result<()> {
    let reader = checker.preflight.reader;
    power::plan(checker, resource, guest, data(guest, contents), diff).await;
    if !is_remains(&guest.config) {
        rewind::add_settings(checker.kind, guest, &contents.config, diff);
    }
    let mut deleted = Vec::new();
    for drive in guest.config.volumes().filter(|drive| !drive.is_cdrom) {
        let is_refilled = contents.disks().any(|held| held.slot == drive.slot);
        if is_deleted(guest, contents, &drive) {
            diff.losses.push(if is_refilled {
                rewind::later_writes(guest, &drive, "that backup")
            } else {
                let name = format!("the whole of {}, which the backup does not hold", drive.slot);
                DataLoss { detail: Some(drive.volume.clone()), ..name.into() }
            });
            deleted.push(drive.volume);
        } else if is_refilled {
            diff.detachments
                .push(format!("{}, which keeps its data; {} gets a copy from the backup", drive.volume, drive.slot));
        } else if !drive.is_unused() && !contents.config.volumes().any(|held| held.volume == drive.volume) {
            diff.detachments.push(format!("{}, which is detached and keeps its data", drive.slot));
        }
    }
    diff.lose(format!("any change of its config, notes and firewall rules since {}", archive.volid));
    for snapshot in snapshot::list(reader, &guest.path("")).await? {
        diff.lose(format!("snapshot {}", snapshot.name));
    }
    let own = Key::guest(guest.vmid);
    let declared = resource.goal.declared().and_then(|desired| desired.lifecycle.protect);
    if declared == Some(true) || resource.record.is_some_and(|record| record.protect) {
        let why = "it is protected, and a restore destroys its disks; first apply it with `lifecycle.protect: false`";
        diff.refusal = Some(why.to_owned());
    } else if guest.config.get("protection") == Some("1") {
        diff.refusal = Some("Proxmox's `protection` is on, which forbids a restore; first turn that off".to_owned());
    } else if let Some(user) = GuestIndex::all_users(reader, &guest.node, &deleted, |it| it.key != own).await?.first() {
        diff.refusal = Some(format!("it would delete {}, which is in use by {user}", user.uses.id()));
    }
    let turns_privileged =
        guest.config.get("unprivileged") == Some("1") && contents.config.get("unprivileged") != Some("1");
    if turns_privileged {
        checker.preflight.privilege("", &["/"], &["Sys.Modify"]);
    }
    Ok(())
}

async fn refuse_twin(checker: &Checker<'_>, record: &Record, source: &Source, diff: &mut Diff) -> Result<()> {
    match archive::twin(checker.preflight.reader, &source.archive, &source.contents, record.key.vmid()).await? {
        Some(Twin::Exists(vmid)) => {
            let why = format!("the guest in that archive still exists as VMID {vmid}, and this would be its twin");
            diff.refusal.get_or_insert(why);
        }
        Some(Twin::Unread(vmid)) => {
            diff.obstacle = Some(format!("the archive may be of VMID {vmid}, which is on an offline node"));
        }
        None => {}
    }
    Ok(())
}

/// Proxmox finds out some of this only once it has deleted the old disks.
async fn check_contents(
    checker: &mut Checker<'_>,
    resource: &GuestContext<'_>,
    node: &str,
    contents: &Contents,
    diff: &mut Diff,
) -> Result<()> {
    let guest_type = checker.kind.guest_type;
    let attributes = checker.kind.flatten(&contents.config.options, "");
    for bridge in attributes.slots("networks").filter_map(|nic| attributes.text(&format!("{nic}.bridge"))) {
        checker.may_use_bridge("", bridge);
    }
    let devices = bindings(&attributes).into_iter().filter(|(path, binding)| {
        *binding == Binding::Host && ["devices.usb", "devices.hostpci"].iter().any(|it| path.starts_with(it))
    });
    let mounts = contents.config.volumes().filter(|it| guest_type == GuestType::Container && it.is_host_path());
    let of_host = devices.map(|(path, _)| path).chain(mounts.map(|drive| drive.slot)).next();
    if let Some(slot) = of_host.filter(|_| !checker.preflight.is_root()) {
        let message = format!("in the archive {slot} belongs to the host, and Proxmox lets only root@pam restore that");
        checker.refuse(Problem::new("", message).hint("log in with `username: root@pam` and `password`"));
    }
    let made = contents.config.volumes().filter(|drive| restore_steps::is_made_anew(guest_type, contents, drive));
    let storages: BTreeSet<String> = made.filter_map(|drive| restore_steps::storage_for(resource, &drive)).collect();
    for storage in &storages {
        checker.preflight.privilege("", &[&format!("/storage/{storage}")], &["Datastore.AllocateSpace"]);
        if !resource.cluster.storage(node, storage).is_some_and(|it| it.takes(guest_type.content())) {
            checker.refuse(Problem::new(
                "",
                format!("the archive has a disk for `{storage}`, which takes none on {node}"),
            ));
        } else if let Some(problem) = lack_of_room(guest_type, resource, node, storage, contents) {
            checker.refuse(problem);
        }
    }
    media::plan(checker.preflight.reader, resource, node, &contents.config, diff).await?;
    checker.reach(node, storages, diff).await
}

/// Only a storage that sets a volume's whole size aside is known to be too full. A VM's old disks are deleted before
/// the new ones are made, and a container's afterwards.
fn lack_of_room(
    guest_type: GuestType,
    resource: &GuestContext,
    node: &str,
    storage: &str,
    contents: &Contents,
) -> Option<Problem> {
    let listed = resource.cluster.storage(node, storage).filter(|it| it.plugin().is_thick() && it.total > 0)?;
    let size = |drive: Drive| parse_size(&drive.size?, 1);
    let made = contents.config.volumes().filter(|drive| restore_steps::is_made_anew(guest_type, contents, drive));
    let here = made.filter(|drive| restore_steps::storage_for(resource, drive).as_deref() == Some(storage));
    let needed: u64 = here.filter_map(size).sum();
    let mut free = listed.total.saturating_sub(listed.used);
    if let Some(guest) = guest_of(resource).filter(|_| guest_type == GuestType::Vm) {
        let deleted = snapshot::disks(&guest.config).filter(|drive| is_deleted(guest, contents, drive));
        free += deleted.filter(|drive| drive.storage() == Some(storage)).filter_map(size).sum::<u64>();
    }
    let message =
        format!("the restore needs {} on `{storage}`, which has {} free", format_size(needed), format_size(free));
    (needed > free).then(|| Problem::new("", message))
}
