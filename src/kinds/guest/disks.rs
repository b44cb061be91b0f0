//! Disks: growing, moving, detaching, attaching again and deleting.

use super::config::{Drive, Guest, Options};
use super::{GuestContext, GuestMemory, GuestQuery, GuestType, Guests, cloud_init, slot_name};
use crate::model::Value;
use crate::pve::{Cluster, Request, VolumeFormat};
use crate::resource::{AttributeDiff, DataLoss, Desired, Diff, Impact, Live, Lock, MemoryEdit, Step};
use crate::schema::{Attributes, Problem, format_size, parse_size};

pub fn describe(drive: &Drive) -> DataLoss {
    let size = drive.size.as_ref().map(|size| format!(", {size}")).unwrap_or_default();
    DataLoss { detail: Some(format!("{}{size}", drive.slot)), ..drive.volume.clone().into() }
}

/// Whether a volume is deleted because its disk has left the manifest.
pub fn is_deleted(query: &GuestQuery, volume: &str) -> bool {
    let Some(desired) = query.goal.desired().filter(|desired| desired.lifecycle.delete_removed_disks) else {
        return false;
    };
    let has_left = |slot: &str| !desired.attributes.has(&format!("disks.{slot}"));
    query.memory.volumes.iter().any(|(slot, recorded)| recorded == volume && has_left(slot))
}

/// The guest's own volumes that its goal would delete, by destroying, removing, moving or migrating them,
/// or would rename, as becoming a template does.
pub fn endangered(query: &GuestQuery, cluster: &Cluster, live: &Attributes, guest: &Guest) -> Vec<String> {
    let goes = |drive: &Drive| {
        let Some(desired) = query.goal.desired() else { return query.goal.destroys() };
        let (declared, disk) = (&desired.attributes, format!("disks.{}", drive.slot));
        let differs = |key: &str, absent: &str| {
            let path = format!("{disk}.{key}");
            declared.text(&path).is_some_and(|text| text != live.text(&path).unwrap_or(absent))
                && !desired.lifecycle.ignores(&path)
        };
        let may_move = desired.choices.only_moves || !guest.ha.places();
        let migrates = may_move && super::placement::must_leave(desired, &guest.node);
        let becomes_template = declared.flag("template") == Some(true) && live.flag("template") != Some(true);
        differs("storage", "")
            || becomes_template && !drive.is_cdrom && !drive.is_unused()
            || differs("format", "raw")
            || migrates && drive.storage().is_some_and(|name| !cluster.is_shared(name))
            || is_deleted(query, &drive.volume)
    };
    guest.config.volumes().filter(|drive| guest.may_own(drive) && goes(drive)).map(|drive| drive.volume).collect()
}

/// A pending option carries the size of the moment when it was written, so the size in force is the true one.
pub fn read_sizes_in_force(in_force: &Options, attributes: &mut Attributes) {
    for drive in in_force.iter().filter_map(|(slot, text)| Drive::parse(slot, text)) {
        let is_same = attributes.text(&format!("disks.{}.volume", drive.slot)) == Some(&drive.volume);
        if let Some(bytes) = drive.size.and_then(|size| parse_size(&size, 1)).filter(|_| is_same) {
            attributes.set(format!("disks.{}.size", drive.slot), format_size(bytes));
        }
    }
}

/// A move leaves a pending value pointing at the old volume. Ours is reverted first and written again afterwards.
pub fn guard_moves(ours: &[AttributeDiff], foreign: &[AttributeDiff], diff: &mut Diff) {
    let moving = |attribute: &&AttributeDiff| {
        let disk = attribute.path.split('.').take(2).collect::<Vec<_>>().join(".");
        ["storage", "format"].iter().any(|key| diff.attribute(&format!("{disk}.{key}")).is_some())
    };
    let growing = |attribute: &&AttributeDiff| {
        attribute.path.rsplit_once('.').is_some_and(|(disk, _)| diff.attribute(&format!("{disk}.size")).is_some())
    };
    let rewritten: Vec<String> =
        ours.iter().filter(|it| moving(it) || growing(it)).map(|attribute| attribute.path.clone()).collect();
    let blocked = foreign.iter().find(moving).map(|attribute| {
        let problem = Problem::new(
            &attribute.path,
            format!("the disk cannot move while someone's change of {} is pending", attribute.path),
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
pub fn detached<'a>(memory: &GuestMemory, guest: &'a Guest, disk: &str) -> Option<Drive<'a>> {
    let volume = memory.volumes.get(slot_name(disk))?;
    guest.config.volumes().find(|drive| drive.is_unused() && drive.volume == *volume)
}

/// The disk that is still in a slot whose removal is pending.
fn being_detached<'a>(guest: &'a Guest, disk: &str) -> Option<Drive<'a>> {
    guest.config.volumes().find(|drive| drive.slot == slot_name(disk) && !drive.is_cdrom)
}

/// Corrects the plain comparison, to which a larger disk differs and a detached one is simply gone.
pub fn refine(kind: &Guests, resource: &GuestContext, desired: &Desired, live: &Live, guest: &Guest, diff: &mut Diff) {
    let declared = &desired.attributes;
    for disk in declared.slots("disks") {
        let attribute = |key: &str| format!("{disk}.{key}");
        let Some(volume) = live.attributes.text(&attribute("volume")) else {
            let again = detached(resource.memory, guest, disk)
                .or_else(|| being_detached(guest, disk))
                .filter(|_| !declared.has(&attribute("volume")) && !declared.has(&attribute("cdrom")));
            if let Some(drive) = again.filter(|_| diff.touches(disk)) {
                let change = AttributeDiff::implied(attribute("volume"), drive.volume);
                diff.attributes.push(AttributeDiff { remark: Some("attached again, with its data"), ..change });
            }
            if diff.touches(disk) {
                diff.planned.set(
                    attribute("volume"),
                    declared.get(&attribute("volume")).cloned().unwrap_or(Value::unknown(attribute("volume"))),
                );
            }
            continue;
        };
        if let (Some(wanted), Some(size)) =
            (declared.bytes(&attribute("size")), live.attributes.bytes(&attribute("size")))
            && wanted < size
            && let Some(larger) = diff.take(&attribute("size"))
        {
            diff.tolerated.push(larger);
            diff.note(format!(
                "{disk} is {}, more than the {} declared; a disk is never shrunk",
                format_size(size),
                format_size(wanted)
            ));
        }
        for change in
            diff.attributes.iter_mut().filter(|change| [attribute("volume"), attribute("cdrom")].contains(&change.path))
        {
            change.remark = Some("the present volume is detached, and its data kept");
            if slot_name(disk) == "rootfs" {
                diff.unchangeable.push(crate::resource::compare::needs_replacing(desired, &change.path));
            }
        }
        let moves = diff.touches(&attribute("storage")) || diff.touches(&attribute("format"));
        if (moves || diff.touches(&attribute("size"))) && !guest.owns(volume) {
            let message =
                format!("`{disk}` holds {volume}, which is not this guest's own, so pxctl will not move or grow it");
            diff.problems.push(Problem::new(disk, message).in_key());
        }
        if moves || diff.touches("node") {
            diff.planned.set(attribute("volume"), Value::unknown(format!("{}.{disk}.volume", desired.address)));
        }
    }
    removals(resource, desired, live, guest, diff);
    if live.attributes.flag("protection") == Some(true) && !diff.touches("protection") {
        let blocked = |attribute: &&AttributeDiff| match kind.guest_type {
            GuestType::Vm => is_slot(&attribute.path) && attribute.after.is_none(),
            GuestType::Container => {
                attribute.path.starts_with("disks.")
                    && !(attribute.path.ends_with(".size") && attribute.before.is_some())
            }
        };
        if let Some(path) = diff.attributes.iter().find(blocked).map(|attribute| attribute.path.clone()) {
            let problem =
                Problem::new("protection", format!("Proxmox's `protection` is on, which forbids changing `{path}`"));
            diff.problems.push(
                problem.hint(format!(
                    "set `protection: false` for this one apply, and pass --allow-destroy {}",
                    guest.vmid
                )),
            );
        }
    }
}

fn removals(resource: &GuestContext, desired: &Desired, live: &Live, guest: &Guest, diff: &mut Diff) {
    let recorded = resource.record.into_iter().flat_map(|record| record.attributes.keys());
    for disk in recorded.filter(|path| {
        is_slot(path) && resource.wrote(path) && !desired.attributes.has(path) && !resource.ignores(path)
    }) {
        let attached = guest.config.get(slot_name(disk)).and_then(|text| Drive::parse(slot_name(disk), text));
        // A removal that is pending takes effect in this very run if the guest stops.
        let freed =
            || being_detached(guest, disk).filter(|_| guest.running && (resource.restart || diff.touches("state")));
        let is_attached = live.attributes.has(disk);
        let Some(drive) =
            attached.or_else(|| detached(resource.memory, guest, disk)).or_else(freed).filter(|drive| !drive.is_cdrom)
        else {
            continue;
        };
        // Someone may have put another volume in the slot since, and that one is not pxctl's to delete.
        let ours = resource.memory.volumes.get(slot_name(disk)).is_none_or(|volume| *volume == drive.volume);
        let deletes = desired.lifecycle.delete_removed_disks && ours && guest.owns(&drive.volume);
        if !is_attached && !deletes {
            continue;
        }
        let mut change = diff.take(disk).unwrap_or_else(|| AttributeDiff::new(disk, None, None));
        change.before = Some(drive.volume.as_str().into());
        change.remark = Some(if deletes { "deleted" } else { "detached, and its data kept" });
        if deletes {
            change.impact = Impact::DataLoss;
            diff.lose(drive.volume);
        }
        diff.attributes.push(change);
    }
}

impl Guests {
    /// Moves come before growing, and both before options: a pending option would carry the old size.
    pub(super) fn reshape_disk(
        &self,
        resource: &GuestContext,
        desired: &Desired,
        live: &Live,
        guest: &Guest,
        diff: &Diff,
    ) -> Option<Step> {
        let in_force = |disk: &&str| guest.config.in_force.as_ref().is_none_or(|now| now.contains_key(slot_name(disk)));
        let held =
            |disk: &&str| live.attributes.has(&format!("{disk}.volume")) && !diff.touches(&format!("{disk}.volume"));
        desired.attributes.slots("disks").filter(held).filter(in_force).find_map(|disk| {
            let (slot, attribute) = (slot_name(disk), |key: &str| format!("{disk}.{key}"));
            let present = live.attributes.text(&attribute("storage")).unwrap_or_default();
            let storage = diff
                .attribute(&attribute("storage"))
                .and(desired.attributes.text(&attribute("storage")))
                .unwrap_or(present);
            let moves = diff.touches(&attribute("storage")) || diff.touches(&attribute("format"));
            let is_pending = guest.config.current().get(slot) != guest.config.options.get(slot);
            let is_ours = || self.pending(resource, live, guest).1.iter().all(|foreign| !foreign.is_within(disk));
            if is_pending && (moves || diff.touches(&attribute("size")) && is_ours()) {
                let params = vec![("revert".to_owned(), slot.to_owned())];
                return Some(self.config_step(
                    guest,
                    format!("setting aside the pending options of {slot}"),
                    params,
                    false,
                ));
            }
            let step = if moves {
                let request = Request::post(guest.path(self.guest_type.pick("/move_disk", "/move_volume")))
                    .with(self.guest_type.pick("disk", "volume"), slot)
                    .with("storage", storage)
                    .with_some("format", desired.attributes.text(&attribute("format")))
                    // Snapshots still need the old volume, which then stays as `unusedN`.
                    .with("delete", u8::from(guest.config.get("parent").is_none()));
                let mut step = Step::new(format!("moving {slot} to {storage}"), request).writing(attribute("storage"));
                step.leaves_lock = self.guest_type == GuestType::Container;
                if cloud_init::is_raw(&desired.attributes) {
                    step.remember(|memory: &mut GuestMemory| memory.cloud_init_disk_moved = true)
                } else {
                    step
                }
            } else {
                let size = diff.attribute(&attribute("size")).and(desired.attributes.text(&attribute("size")))?;
                if resource.memory.grown.get(slot).is_some_and(|grown| grown == size) {
                    return None;
                }
                let request = Request::put(guest.path("/resize")).with("disk", slot).with("size", size);
                let step = Step::new(format!("growing {slot} to {size}"), request).writing(attribute("size"));
                let (slot, size) = (slot.to_owned(), size.to_owned());
                let step = step
                    .then_remember(move |memory: &mut GuestMemory| _ = memory.grown.insert(slot.clone(), size.clone()));
                Step { patient: true, ..step }
            };
            let step = Step { request: step.request.clone().with("digest", guest.digest()), ..step };
            Some(step.task(&guest.node, guest.vmid).lock(Lock::storage(resource.cluster, &guest.node, storage)))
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
pub fn is_spared(resource: &GuestContext, live: &Live, disk: &str) -> bool {
    let recorded = resource.memory.volumes.get(slot_name(disk));
    resource.goal.desired().is_some_and(|desired| desired.lifecycle.delete_removed_disks)
        && recorded.is_some_and(|volume| live.attributes.text(&format!("{disk}.volume")) != Some(volume))
}

/// What to record before `disk` is detached, so that its volume can be found afterwards.
pub fn note_volume(live: &Live, disk: &str) -> Option<MemoryEdit> {
    let volume = live.attributes.text(&format!("{disk}.volume"))?.to_owned();
    let slot = slot_name(disk).to_owned();
    Some(MemoryEdit::of_kind(move |memory: &mut GuestMemory| _ = memory.volumes.insert(slot.clone(), volume.clone())))
}

/// Records which volume is in each declared slot, and forgets those that the guest no longer has.
pub fn remember(desired: &Desired, live: &Live, guest: &Guest, memory: &mut GuestMemory) {
    memory.volumes.retain(|_, volume| guest.config.volumes().any(|drive| drive.volume == *volume));
    for disk in desired.attributes.slots("disks") {
        let path = format!("{disk}.volume");
        if let Some(volume) = live.attributes.text(&path).filter(|_| !desired.attributes.value(&path).marks.is_secret())
        {
            memory.volumes.insert(slot_name(disk).to_owned(), volume.to_owned());
        }
    }
}

/// A guest's own disk is declared by storage and size, and any other by its volume.
pub fn tidy_export(live: &Live, guest: Option<&Guest>, attributes: &mut Attributes) {
    for disk in live.attributes.slots("disks") {
        let Some(volume) = live.attributes.text(&format!("{disk}.volume")) else { continue };
        let own = guest.is_some_and(|guest| guest.owns(volume));
        // A new disk would be raw, which on a file-based storage cannot have snapshots.
        if let Some(format) = live.attributes.text(&format!("{disk}.format")).filter(|format| own && *format != "raw") {
            attributes.set(format!("{disk}.format"), format);
        }
        let is_subvolume = VolumeFormat::of(volume) == VolumeFormat::Subvolume;
        let sizeless = ["efidisk0", "tpmstate0"].contains(&slot_name(disk))
            || !is_subvolume && live.attributes.bytes(&format!("{disk}.size")) == Some(0);
        let dropped: &[&str] = match (own, sizeless) {
            (true, false) => &["volume"],
            (true, true) => &["volume", "size"],
            (false, _) => &["storage", "size"],
        };
        for key in dropped {
            attributes.remove(&format!("{disk}.{key}"));
        }
    }
}
