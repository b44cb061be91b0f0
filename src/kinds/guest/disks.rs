//! Disks: growing, moving, detaching, attaching again and deleting.

use super::config::{Drive, Guest};
use super::{Flavour, Guests, seed, seed_storage, slot_name};
use crate::kinds::{Case, Casualty, Desired, Diff, Impact, LeafChange, Live, Lock, Query, Step};
use crate::model::{Facts, Record, Value};
use crate::pve::{Cluster, Request};
use crate::schema::{Leaves, Problem, format_size};

/// Prefix of the facts that say which volume was last in a managed slot.
const VOLUME: &str = "volume.";
/// Prefix of the facts that say which size a slot was just grown to.
pub const GROWN: &str = "grown.";

pub fn describe(drive: &Drive) -> Casualty {
    let size = drive.size.as_ref().map(|size| format!(", {size}")).unwrap_or_default();
    Casualty { detail: Some(format!("{}{size}", drive.slot)), ..drive.volume.clone().into() }
}

/// Whether a volume is deleted because its disk has left the manifest.
pub fn is_deleted(query: &Query, volume: &str) -> bool {
    let Some((desired, record)) = query.goal.desired().zip(query.record) else { return false };
    let has_left = |slot: &str| !desired.leaves.has(&format!("disks.{slot}"));
    let mut facts = record.facts.iter().filter(|(_, recorded)| *recorded == volume);
    desired.lifecycle.delete_removed_disks && facts.any(|(name, _)| name.strip_prefix(VOLUME).is_some_and(has_left))
}

/// The guest's own volumes that its goal would delete, by destroying, removing, moving or migrating them,
/// or would rename, as becoming a template does.
pub fn endangered(query: &Query, cluster: &Cluster, live: &Leaves, guest: &Guest) -> Vec<String> {
    let goes = |drive: &Drive| {
        let Some(desired) = query.goal.desired() else { return query.goal.destroys() };
        let (stated, disk) = (&desired.leaves, format!("disks.{}", drive.slot));
        let differs = |key: &str, absent: &str| {
            let path = format!("{disk}.{key}");
            stated.text(&path).is_some_and(|text| text != live.text(&path).unwrap_or(absent))
                && !desired.lifecycle.ignores(&path)
        };
        let nodes = stated.texts("node");
        let migrates = !nodes.is_empty() && !nodes.contains(&guest.node.as_str()) && !guest.ha.places();
        let becomes_template = stated.flag("template") == Some(true) && live.flag("template") != Some(true);
        differs("storage", "")
            || becomes_template && !drive.is_cdrom && !drive.is_unused()
            || differs("format", "raw")
            || migrates && drive.storage().is_some_and(|name| !cluster.is_shared(name))
            || is_deleted(query, &drive.volume)
    };
    guest.config.volumes().filter(|drive| guest.may_own(drive) && goes(drive)).map(|drive| drive.volume).collect()
}

/// A move leaves a pending value pointing at the old volume. Ours is reverted first and written again afterwards.
pub fn guard_moves(ours: &[LeafChange], foreign: &[LeafChange], diff: &mut Diff) {
    let moving = |leaf: &&LeafChange| {
        let disk = leaf.path.split('.').take(2).collect::<Vec<_>>().join(".");
        ["storage", "format"].iter().any(|key| diff.leaf(&format!("{disk}.{key}")).is_some())
    };
    let rewritten: Vec<String> = ours.iter().filter(moving).map(|leaf| leaf.path.clone()).collect();
    let blocked = foreign.iter().find(moving).map(|leaf| {
        let problem = Problem::new(
            &leaf.path,
            format!("the disk cannot move while someone's change of {} is pending", leaf.path),
        );
        problem.hint("restart the guest or revert that change first")
    });
    diff.side_effects.extend(rewritten);
    diff.problems.extend(blocked);
}

fn is_slot(path: &str) -> bool {
    path.strip_prefix("disks.").is_some_and(|rest| !rest.contains('.'))
}

/// The `unusedN` entry that holds the volume which was last in `disk`.
pub fn detached<'a>(record: Option<&Record>, guest: &'a Guest, disk: &str) -> Option<Drive<'a>> {
    let volume = record?.facts.get(&format!("{VOLUME}{}", slot_name(disk)))?;
    guest.config.volumes().find(|drive| drive.is_unused() && drive.volume == *volume)
}

/// The disk that is still in a slot whose removal is pending.
fn being_detached<'a>(guest: &'a Guest, disk: &str) -> Option<Drive<'a>> {
    guest.config.volumes().find(|drive| drive.slot == slot_name(disk) && !drive.is_cdrom)
}

/// Corrects the plain comparison, to which a larger disk differs and a detached one is simply gone.
pub fn refine(kind: &Guests, case: &Case, desired: &Desired, live: &Live, guest: &Guest, diff: &mut Diff) {
    let stated = &desired.leaves;
    for disk in stated.slots("disks") {
        let leaf = |key: &str| format!("{disk}.{key}");
        let Some(volume) = live.leaves.text(&leaf("volume")) else {
            let again = detached(case.record, guest, disk)
                .or_else(|| being_detached(guest, disk))
                .filter(|_| !stated.has(&leaf("volume")) && !stated.has(&leaf("cdrom")));
            if let Some(drive) = again.filter(|_| diff.touches(disk)) {
                let change = LeafChange::implied(leaf("volume"), drive.volume);
                diff.leaves.push(LeafChange { remark: Some("attached again, with its data"), ..change });
            }
            if diff.touches(disk) {
                diff.planned.set(
                    leaf("volume"),
                    stated.get(&leaf("volume")).cloned().unwrap_or(Value::unknown(leaf("volume"))),
                );
            }
            continue;
        };
        if let (Some(wanted), Some(size)) = (stated.bytes(&leaf("size")), live.leaves.bytes(&leaf("size")))
            && wanted < size
            && diff.take(&leaf("size")).is_some()
        {
            diff.notes.push(format!(
                "{disk} is {}, more than the {} stated; a disk is never shrunk",
                format_size(size),
                format_size(wanted)
            ));
        }
        for change in diff.leaves.iter_mut().filter(|change| [leaf("volume"), leaf("cdrom")].contains(&change.path)) {
            change.remark = Some("the present volume is detached, and its data kept");
            if slot_name(disk) == "rootfs" {
                diff.unchangeable.push(crate::kinds::compare::needs_replacing(desired, &change.path));
            }
        }
        let moves = diff.touches(&leaf("storage")) || diff.touches(&leaf("format"));
        if (moves || diff.touches(&leaf("size"))) && !guest.owns(volume) {
            let message =
                format!("`{disk}` holds {volume}, which is not this guest's own, so pxctl will not move or grow it");
            diff.problems.push(Problem::new(disk, message).in_key());
        }
        if moves || diff.touches("node") {
            diff.planned.set(leaf("volume"), Value::unknown(format!("{}.{disk}.volume", desired.address)));
        }
    }
    removals(case, desired, live, guest, diff);
    if live.leaves.flag("protection") == Some(true) && !diff.touches("protection") {
        let blocked = |leaf: &&LeafChange| match kind.flavour {
            Flavour::Vm => is_slot(&leaf.path) && leaf.after.is_none(),
            Flavour::Container => {
                leaf.path.starts_with("disks.") && !(leaf.path.ends_with(".size") && leaf.before.is_some())
            }
        };
        if let Some(path) = diff.leaves.iter().find(blocked).map(|leaf| leaf.path.clone()) {
            let problem =
                Problem::new("protection", format!("Proxmox's `protection` is on, which forbids changing `{path}`"));
            diff.problems.push(problem.hint(format!(
                "state `protection: false` for this one apply, and pass --allow-destroy {}",
                guest.vmid
            )));
        }
    }
}

fn removals(case: &Case, desired: &Desired, live: &Live, guest: &Guest, diff: &mut Diff) {
    let recorded = case.record.into_iter().flat_map(|record| record.leaves.keys());
    for disk in
        recorded.filter(|path| is_slot(path) && case.wrote(path) && !desired.leaves.has(path) && !case.ignores(path))
    {
        let attached = guest.config.get(slot_name(disk)).and_then(|text| Drive::parse(slot_name(disk), text));
        // A removal that is pending takes effect in this very run if the guest stops.
        let freed = || being_detached(guest, disk).filter(|_| guest.running && (case.restart || diff.touches("state")));
        let is_attached = live.leaves.has(disk);
        let Some(drive) =
            attached.or_else(|| detached(case.record, guest, disk)).or_else(freed).filter(|drive| !drive.is_cdrom)
        else {
            continue;
        };
        // Someone may have put another volume in the slot since, and that one is not pxctl's to delete.
        let ours = case.fact(&format!("{VOLUME}{}", slot_name(disk))).is_none_or(|volume| volume == drive.volume);
        let deletes = desired.lifecycle.delete_removed_disks && ours && guest.owns(&drive.volume);
        if !is_attached && !deletes {
            continue;
        }
        let mut change = diff.take(disk).unwrap_or_else(|| LeafChange::new(disk, None, None));
        change.before = Some(drive.volume.as_str().into());
        change.remark = Some(if deletes { "deleted" } else { "detached, and its data kept" });
        if deletes {
            change.impact = Impact::DataLoss;
            diff.lose(drive.volume);
        }
        diff.leaves.push(change);
    }
}

impl Guests {
    /// Moves come before growing, and both before options: a pending option would carry the old size.
    pub(super) fn reshape_disk(
        &self,
        case: &Case,
        desired: &Desired,
        live: &Live,
        guest: &Guest,
        diff: &Diff,
    ) -> Option<Step> {
        let in_force = |disk: &&str| guest.config.in_force.as_ref().is_none_or(|now| now.contains_key(slot_name(disk)));
        let held = |disk: &&str| live.leaves.has(&format!("{disk}.volume")) && !diff.touches(&format!("{disk}.volume"));
        desired.leaves.slots("disks").filter(held).filter(in_force).find_map(|disk| {
            let (slot, leaf) = (slot_name(disk), |key: &str| format!("{disk}.{key}"));
            let present = live.leaves.text(&leaf("storage")).unwrap_or_default();
            let storage = diff.leaf(&leaf("storage")).and(desired.leaves.text(&leaf("storage"))).unwrap_or(present);
            let step = if diff.touches(&leaf("storage")) || diff.touches(&leaf("format")) {
                if guest.config.in_force.as_ref().is_some_and(|now| now.get(slot) != guest.config.options.get(slot)) {
                    let params = vec![("revert".to_owned(), slot.to_owned())];
                    return Some(self.config_step(
                        guest,
                        format!("setting aside the pending options of {slot}"),
                        params,
                        false,
                    ));
                }
                let request = Request::post(guest.path(self.flavour.pick("/move_disk", "/move_volume")))
                    .with(self.flavour.pick("disk", "volume"), slot)
                    .with("storage", storage)
                    .with_some("format", desired.leaves.text(&leaf("format")))
                    // Snapshots still need the old volume, which then stays as `unusedN`.
                    .with("delete", u8::from(guest.config.get("parent").is_none()));
                let step = Step::new(format!("moving {slot} to {storage}"), request).writing(leaf("storage"));
                if seed::is_raw(&desired.leaves) { step.intend(seed_storage::DISK_MOVED, "1") } else { step }
            } else {
                let size = diff.leaf(&leaf("size")).and(desired.leaves.text(&leaf("size")))?;
                if case.fact(&format!("{GROWN}{slot}")) == Some(size) {
                    return None;
                }
                let request = Request::put(guest.path("/resize")).with("disk", slot).with("size", size);
                let step = Step::new(format!("growing {slot} to {size}"), request).writing(leaf("size"));
                Step { patient: true, ..step.then_set(format!("{GROWN}{slot}"), size) }
            };
            let step = Step { request: step.request.clone().with("digest", guest.digest()), ..step };
            Some(step.task(&guest.node, guest.vmid).lock(Lock::storage(case.cluster, &guest.node, storage)))
        })
    }

    /// Deleting an `unusedN` entry is what destroys a volume.
    pub(super) fn delete_disk(&self, guest: &Guest, diff: &Diff) -> Option<Step> {
        let drive = guest.config.volumes().find(|drive| drive.is_unused() && diff.loses(&drive.volume))?;
        Some(self.config_step(
            guest,
            format!("deleting {}", drive.volume),
            vec![("delete".into(), drive.slot.into())],
            true,
        ))
    }
}

/// Whether removed disks are deleted, and yet this one is only detached, because it holds another volume than the
/// recorded one. Recording that volume would have the next step delete it.
pub fn is_spared(case: &Case, live: &Live, disk: &str) -> bool {
    let recorded = case.fact(&format!("{VOLUME}{}", slot_name(disk)));
    case.goal.desired().is_some_and(|desired| desired.lifecycle.delete_removed_disks)
        && recorded.is_some_and(|volume| live.leaves.text(&format!("{disk}.volume")) != Some(volume))
}

/// The facts to record before `disk` is detached, so that its volume can be found afterwards.
pub fn note_volume(live: &Live, disk: &str) -> Option<(String, Option<String>)> {
    let volume = live.leaves.text(&format!("{disk}.volume"))?;
    Some((format!("{VOLUME}{}", slot_name(disk)), Some(volume.to_owned())))
}

pub fn remember(case: &Case, live: &Live, facts: &mut Facts) {
    let (Some(desired), Some(guest)) = (case.goal.desired(), live.detail.get::<Guest>()) else { return };
    facts.retain(|name, volume| {
        !name.starts_with(VOLUME) || guest.config.volumes().any(|drive| drive.volume == *volume)
    });
    let plain =
        |disk: &&str| !desired.leaves.get(&format!("{disk}.volume")).is_some_and(|value| value.marks.is_secret());
    let volumes = desired.leaves.slots("disks").filter(plain).filter_map(|disk| note_volume(live, disk));
    facts.extend(volumes.filter_map(|(name, volume)| Some((name, volume?))));
}

/// A guest's own disk is stated by storage and size, and any other by its volume.
pub fn tidy_export(live: &Live, leaves: &mut Leaves) {
    for disk in live.leaves.slots("disks") {
        let Some(volume) = live.leaves.text(&format!("{disk}.volume")) else { continue };
        let own = live.detail.get::<Guest>().is_some_and(|guest| guest.owns(volume));
        // A new disk would be raw, which on a file-based storage cannot have snapshots.
        if let Some(format) = live.leaves.text(&format!("{disk}.format")).filter(|format| own && *format != "raw") {
            leaves.set(format!("{disk}.format"), format);
        }
        let sizeless = ["efidisk0", "tpmstate0"].contains(&slot_name(disk))
            || live.leaves.bytes(&format!("{disk}.size")) == Some(0);
        let dropped: &[&str] = match (own, sizeless) {
            (true, false) => &["volume"],
            (true, true) => &["volume", "size"],
            (false, _) => &["storage", "size"],
        };
        for key in dropped {
            leaves.remove(&format!("{disk}.{key}"));
        }
    }
}
