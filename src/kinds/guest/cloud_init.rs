//! Cloud-init: Proxmox's own drive, or a NoCloud ISO that pxctl uploads because the API takes no snippets.

use std::sync::Arc;

use super::cloud_init_account as account;
use super::cloud_init_iso::Iso;
use super::cloud_init_snippets as snippets;
use super::cloud_init_storage::{self, Placement};
use super::config::{Drive, Guest, IdleIsos, storage_of};
use super::index::GuestIndex;
use super::memory::{IsoFile, IsoState};
use super::options::Written;
use super::storage::Unreachable;
use super::{GuestContext, GuestMemory, GuestQuery, GuestType, Guests, Observed, guest_of, slot_name};
use crate::kinds::storage::content;
use crate::kinds::storage::preflight::contents;
use crate::model::{Marks, Value};
use crate::pve::{Cluster, Request, Result, route};
use crate::resource::{AttributeDiff, Desired, Diff, Lock, Reader, Step};
use crate::schema::{Attributes, Problem, is_within};

/// Adding Proxmox's cloud-init drive takes both.
pub const DRIVE_PRIVILEGES: [&str; 2] = ["VM.Config.CDROM", "VM.Config.Cloudinit"];

/// The remark on an ISO that only changes its storage. The guest sees no difference.
pub const SAME_DATA: &str = "the same cloud-init data";
pub const RAW: [&str; 3] = ["cloud_init.user_data", "cloud_init.network_config", "cloud_init.vendor_data"];
pub const PREFIX: &str = "pxctl-seed-";

pub fn is_raw(attributes: &Attributes) -> bool {
    RAW.iter().any(|path| attributes.has(path))
}

pub fn is_own_iso(volume: &str) -> bool {
    volume.split_once(":iso/").is_some_and(|(_, name)| name.starts_with(PREFIX))
}

/// Whether the guest learns of this attribute through cloud-init.
pub fn is_first_boot(path: &str) -> bool {
    is_within(path, "cloud_init")
        || path.starts_with("networks.") && ["ip", "gw", "ip6", "gw6"].contains(&slot_name(path))
}

/// Whether the manifest puts something else where `drive` has its medium.
pub fn is_replaced(declared: &Attributes, drive: &Drive) -> bool {
    let other_medium = declared
        .get(&format!("disks.{}.cdrom", drive.slot))
        .is_some_and(|medium| medium.as_str() != Some(&drive.volume));
    other_medium || is_own_iso(&drive.volume) && declared.keys().any(|path| is_first_boot(path))
}

/// The name of an ISO, which holds the instance ID.
pub fn file_name(volid: &str) -> &str {
    volid.rsplit('/').next().unwrap_or(volid)
}

/// Whether the guest has had another ISO than this one, or none.
fn is_news(resource: &GuestContext, iso: &Iso) -> bool {
    let present = guest_of(resource).and_then(drive);
    let last = present.as_ref().map(|drive| file_name(&drive.volume)).or(resource.memory.cloud_init_ejected.as_deref());
    last != Some(file_name(&iso.volid))
}

pub fn drive<'a>(guest: &'a Guest) -> Option<Drive<'a>> {
    let mut drives = guest.config.options.iter().filter_map(|(slot, text)| Drive::parse(slot, text));
    drives.find(|drive| drive.is_cloud_init() || is_own_iso(&drive.volume))
}

/// Whether `slot` is where pxctl puts the guest's cloud-init data, or has just taken it from.
pub fn is_in(resource: &GuestContext, slot: &str) -> bool {
    let declared =
        resource.goal.desired().is_some_and(|desired| desired.attributes.keys().any(|path| is_first_boot(path)));
    guest_of(resource).is_some_and(|guest| match drive(guest) {
        Some(drive) => declared && drive.slot == slot,
        None => awaits_restart(resource, guest) && guest.config.get(slot).is_some_and(|text| text.starts_with("none,")),
    })
}

/// The slot that cloud-init data is in, or should go to.
fn slot<'a>(resource: &GuestContext<'a>, declared: &'a Attributes) -> Option<&'a str> {
    let guest = guest_of(resource);
    // On q35 only ide0 and ide2 are dependable.
    let free = |slot: &&str| {
        !declared.has(&format!("disks.{slot}")) && guest.is_none_or(|guest| guest.config.get(slot).is_none())
    };
    let emptied = resource
        .memory
        .cloud_init_slot
        .as_deref()
        .filter(|slot| guest.and_then(|g| g.config.get(slot)).is_some_and(|text| text.starts_with("none,")));
    let present = guest
        .and_then(drive)
        .map(|drive| drive.slot)
        .or(emptied)
        .filter(|slot| !declared.has(&format!("disks.{slot}")));
    present
        .or(declared.text("cloud_init.slot"))
        .or_else(|| ["ide2", "ide0", "ide3", "ide1", "sata5"].into_iter().find(free))
}

fn drive_storage<'a>(resource: &GuestContext<'a>, declared: &'a Attributes) -> Option<&'a str> {
    let first_disk = |attributes: &'a Attributes| {
        attributes.slots("disks").find_map(|disk| attributes.text(&format!("{disk}.storage")))
    };
    let any = || {
        let able = resource
            .cluster
            .storages
            .iter()
            .filter(|(_, nodes)| nodes.values().any(|s| s.content.iter().any(|c| c == "images")));
        able.map(|(name, _)| name.as_str()).next()
    };
    declared
        .text("cloud_init.storage")
        .or_else(|| first_disk(declared))
        .or_else(|| first_disk(&resource.live()?.attributes))
        .or_else(any)
}

/// Whether Proxmox's drive is to be added. A guest that was adopted without one is left so until its data changes.
fn lacks_drive(resource: &GuestContext, declared: &Attributes, changed: bool) -> bool {
    let written = || declared.keys().any(|path| is_first_boot(path) && resource.wrote(path));
    let asked = changed || declared.has("cloud_init.storage") || declared.has("cloud_init.slot") || written();
    let has = guest_of(resource).and_then(drive).is_some_and(|drive| drive.is_cloud_init());
    !is_raw(declared)
        && declared.keys().any(|path| is_first_boot(path))
        && asked
        && !has
        && !resource.ignores("cloud_init")
}

/// The guest's cloud-init drive and the declared slot, if it is in another.
fn misplaced<'a>(guest: &'a Guest, declared: &'a Attributes) -> Option<(Drive<'a>, &'a str)> {
    drive(guest).zip(declared.text("cloud_init.slot")).filter(|(drive, slot)| drive.slot != *slot)
}

/// Only a clone that has yet to boot gives up the drive that it inherited.
fn may_move(resource: &GuestContext, guest: &Guest) -> bool {
    resource.is_fresh() && !guest.running && !resource.ignores("cloud_init")
}

/// Removes an inherited drive from its slot. The next write makes it in the declared one.
pub fn vacate(kind: &Guests, resource: &GuestContext, desired: &Desired, guest: &Guest) -> Option<Step> {
    let (drive, _) = misplaced(guest, &desired.attributes).filter(|_| may_move(resource, guest))?;
    let params = vec![("delete".to_owned(), drive.slot.to_owned())];
    Some(kind.config_step(guest, format!("removing the cloud-init drive from {}", drive.slot), params, true))
}

pub fn diff(kind: &Guests, resource: &GuestContext, desired: &Desired, diff: &mut Diff) {
    let (declared, guest) = (&desired.attributes, guest_of(resource));
    if kind.guest_type != GuestType::Vm || resource.ignores("cloud_init") {
        return;
    }
    let present = guest.and_then(drive);
    let has_to_follow = |drive: &Drive| drive.is_local_iso(resource.cluster);
    if desired.choices.only_moves && !present.as_ref().map_or(resource.memory.cloud_init_slot.is_some(), has_to_follow)
    {
        return;
    }
    if let Some((drive, wanted)) = guest.and_then(|guest| misplaced(guest, declared)) {
        if guest.is_some_and(|guest| may_move(resource, guest)) {
            diff.pending_work.push(format!("move its cloud-init drive from {} to {wanted}", drive.slot));
            diff.side_effects.push("cloud_init".to_owned());
        } else {
            diff.note(format!(
                "the cloud-init drive is in {}, and stays there instead of moving to {wanted}",
                drive.slot
            ));
        }
    }
    let occupant = slot(resource, declared)
        .filter(|_| present.is_none())
        .and_then(|slot| Drive::parse(slot, guest?.config.get(slot)?));
    let changed = diff.attributes.iter().any(|attribute| is_first_boot(&attribute.path));
    let before = diff.attributes.len();
    snippets::note_overridden(declared, diff);
    if !resource.memory.cloud_init_iso_owed && snippets::stand_for_raw_data(resource, desired, diff) {
        // Proxmox's drive stays.
    } else if is_raw(declared) {
        diff.problems.extend(account::problem(resource, desired));
        raw_changes(kind, resource, desired, present.as_ref(), diff);
        if let Some(iso) = present.as_ref().filter(|drive| is_own_iso(&drive.volume)).and_then(Drive::storage)
            && diff.attributes.len() == before
            && !cloud_init_storage::joins_ha(diff)
        {
            if Placement::of(resource, desired, diff, None).breaks_ha(iso) {
                diff.note(format!("{}; set a shared `{}`", cloud_init_storage::pinned(iso), cloud_init_storage::PATH));
            }
        } else if guest.is_some() {
            diff.problems.extend(Placement::of(resource, desired, diff, None).ha_problem());
        }
    } else if lacks_drive(resource, declared, changed) && (guest.is_some() || !super::is_copy(declared)) {
        diff.attributes.extend(slot(resource, declared).map(|slot| AttributeDiff::implied("cloud_init.slot", slot)));
        diff.attributes.extend(
            drive_storage(resource, declared).map(|storage| AttributeDiff::implied("cloud_init.storage", storage)),
        );
    } else if present.is_some_and(|drive| is_own_iso(&drive.volume)) && RAW.iter().any(|path| resource.wrote(path)) {
        diff.attributes.push(AttributeDiff::new(RAW[0], Some(Value::from("").marked(Marks::SENSITIVE)), None));
    }
    if diff.attributes.len() > before
        && (slot(resource, declared).is_none() || occupant.is_some_and(|drive| !drive.is_cdrom))
    {
        diff.problems.push(
            Problem::new("cloud_init", "there is no free slot for the cloud-init drive")
                .hint("set a free `cloud_init.slot`"),
        );
    }
    if guest.is_some() && diff.is_empty() && (leftover(resource).is_some() || resource.memory.cloud_init_regenerate) {
        diff.pending_work.push("finish updating its cloud-init data".to_owned());
    }
    if diff.touches("cloud_init") {
        diff.side_effects
            .extend(["cloud_init.slot", "cloud_init.storage", "cloud_init.iso_storage"].map(str::to_owned));
    }
}

/// Whether some of the data is under `ignore_changes`, and nothing else that goes on the ISO changes.
fn only_ignored_data_differs(resource: &GuestContext, desired: &Desired, diff: &Diff) -> bool {
    let is_unchanged = |path: &&str| match (
        resource.record.and_then(|record| record.attributes.get(*path)?.value.as_ref()),
        desired.attributes.get(*path),
    ) {
        (Some(stored), Some(value)) => resource.digests.matches(stored, value),
        (stored, value) => stored.is_none() && value.is_none(),
    };
    let account = account::PATHS.iter().filter(|path| desired.attributes.has(path));
    RAW.iter().chain(account).any(|path| resource.ignores(path))
        && !resource.memory.cloud_init_iso_owed
        && RAW.iter().filter(|path| !resource.ignores(path)).all(is_unchanged)
        && !diff.attributes.iter().any(|attribute| {
            is_first_boot(&attribute.path) || attribute.path == "name" || attribute.is_within("networks")
        })
}

fn raw_changes(kind: &Guests, resource: &GuestContext, desired: &Desired, present: Option<&Drive>, diff: &mut Diff) {
    let wanted = Iso::of(kind, resource, desired, diff);
    if wanted.as_ref().zip(present).is_some_and(|(iso, drive)| iso.volid == drive.volume) {
        return;
    }
    let storage = match &wanted {
        Some(iso) => storage_of(&iso.volid),
        None => desired.attributes.text(cloud_init_storage::PATH),
    };
    let stays = |drive: &Drive| is_own_iso(&drive.volume) && storage.is_none_or(|it| drive.storage() == Some(it));
    if present.is_some_and(stays) && only_ignored_data_differs(resource, desired, diff) {
        return;
    }
    if let Some(iso) = wanted.filter(|iso| !is_news(resource, iso)) {
        let change = AttributeDiff::implied(cloud_init_storage::PATH, storage_of(&iso.volid).unwrap_or_default());
        let before = present.and_then(Drive::storage).map(Value::from);
        return diff.attributes.push(AttributeDiff { before, remark: Some(SAME_DATA), ..change });
    }
    let before = diff.attributes.len();
    for path in RAW {
        let (stored, value) =
            (resource.record.and_then(|r| r.attributes.get(path)?.value.as_ref()), desired.attributes.get(path));
        let same = stored
            .zip(value)
            .is_some_and(|(stored, value)| !value.is_unknown() && resource.digests.matches(stored, value));
        if !same && (stored.is_some() || value.is_some()) || resource.live().is_none() && value.is_some() {
            let stored = stored.filter(|_| resource.live().is_some());
            diff.attributes.push(AttributeDiff::new(
                path,
                stored.map(|stored| stored.shown(Marks::SENSITIVE)),
                value.cloned(),
            ));
        }
    }
    if diff.attributes.len() == before {
        let change =
            AttributeDiff::implied(cloud_init_storage::PATH, Placement::of(resource, desired, diff, None).storage());
        diff.attributes.push(AttributeDiff { remark: Some("a new cloud-init ISO"), ..change });
    }
}

/// Adds Proxmox's drive to a write, or takes an ISO that is no longer wanted out.
pub fn add_drive(
    kind: &Guests,
    resource: &GuestContext,
    desired: &Desired,
    changes: &[&AttributeDiff],
    written: &mut Written,
) {
    let text = |path: &str| changes.iter().find(|change| change.path == path)?.after.as_ref()?.as_str();
    if let (Some(slot), Some(storage)) = (text("cloud_init.slot"), text("cloud_init.storage")) {
        written.params.push((slot.to_owned(), format!("{storage}:cloudinit")));
        written.storages.push(storage.to_owned());
    } else if kind.guest_type == GuestType::Vm
        && !is_raw(&desired.attributes)
        && changes.iter().any(|change| change.path == RAW[0])
    {
        // An IDE drive cannot be unplugged from a running VM, but it can be emptied.
        written.params.extend(
            guest_of(resource).and_then(drive).map(|drive| (drive.slot.to_owned(), "none,media=cdrom".to_owned())),
        );
    }
}

/// Records that a running VM has yet to see the cloud-init options that `step` writes.
pub fn after_write(guest: &Guest, changes: &[&AttributeDiff], step: Step) -> Step {
    if guest.guest_type != GuestType::Vm || !guest.running || !changes.iter().any(|change| is_first_boot(&change.path))
    {
        return step;
    }
    let step = outdate(guest, step);
    if drive(guest).is_some_and(|drive| drive.is_cloud_init()) {
        return step.remember(|memory: &mut GuestMemory| memory.cloud_init_regenerate = true);
    }
    step
}

/// Records that the ISO has to follow the options that `step` writes. Once they are written, no diff shows that.
pub fn owe_iso(desired: &Desired, diff: &Diff, step: Step) -> Step {
    if is_raw(&desired.attributes) && RAW.iter().chain([&cloud_init_storage::PATH]).any(|path| diff.touches(path)) {
        return step.remember(|memory: &mut GuestMemory| memory.cloud_init_iso_owed = true);
    }
    step
}

/// Records that the guest's present process has not read what `step` writes.
fn outdate(guest: &Guest, step: Step) -> Step {
    let process = guest.process.clone();
    step.remember(move |memory: &mut GuestMemory| memory.cloud_init_stale = Some(process.clone()))
}

/// Records where the ISO was and which one it was, so that the same data goes back in.
pub fn after_eject(drive: &Drive, step: Step) -> Step {
    let (slot, name) = (drive.slot.to_owned(), file_name(&drive.volume).to_owned());
    step.remember(move |memory: &mut GuestMemory| {
        memory.cloud_init_slot = Some(slot.clone());
        memory.cloud_init_ejected = Some(name.clone());
    })
}

pub fn awaits_restart(resource: &GuestContext, guest: &Guest) -> bool {
    guest.running && resource.memory.cloud_init_stale.as_ref() == Some(&guest.process)
}

/// A start rebuilds the drive, and the guest reads it.
pub fn after_start(step: Step) -> Step {
    step.then_remember(|memory: &mut GuestMemory| {
        memory.cloud_init_stale = None;
        memory.cloud_init_regenerate = false;
        memory.restart_wanted = false;
    })
}

/// Records how far pxctl has got with an ISO. `None` forgets it.
fn note_iso(file: &IsoFile, state: Option<IsoState>) -> impl Fn(&mut GuestMemory) + use<> {
    let file = file.clone();
    move |memory| match state {
        Some(state) => _ = memory.isos.insert(file.clone(), state),
        None => _ = memory.isos.remove(&file),
    }
}

/// The ISOs that pxctl uploaded and that the guest does not use, each with a node that has it.
fn unused<'a>(memory: &'a GuestMemory, guest: Option<&Guest>, cluster: &'a Cluster) -> Vec<(&'a IsoFile, &'a str)> {
    let shared_storage = |file: &'a IsoFile| storage_of(&file.volid).filter(|storage| cluster.is_shared(storage));
    let is_in_use = |file: &'a IsoFile| {
        guest.is_some_and(|guest| {
            let is_within_reach = shared_storage(file).is_some() || guest.node == file.node;
            is_within_reach && guest.config.volumes().any(|drive| drive.volume == file.volid)
        })
    };
    // A shared storage can be reached without the node that the ISO was uploaded through.
    let reach = |file: &'a IsoFile| {
        let with_storage = |name| cluster.online_nodes().find(|node| cluster.storage(node, name).is_some());
        let other = shared_storage(file).and_then(with_storage);
        let node = if cluster.nodes.get(&file.node) == Some(&true) { &file.node } else { other.unwrap_or(&file.node) };
        cluster.nodes.contains_key(node).then_some((file, node))
    };
    memory.isos.keys().filter(|file| !is_in_use(file)).filter_map(reach).collect()
}

pub async fn idle(
    reader: &Reader,
    query: &GuestQuery<'_>,
    guest: Option<&Guest>,
) -> Result<std::result::Result<IdleIsos, Unreachable>> {
    let (mut idle, cluster) = (IdleIsos::default(), reader.cluster());
    for (file, node) in unused(query.memory, guest, &cluster) {
        let volid = file.volid.as_str();
        if cluster.is_offline(node) {
            // It can wait for as long as the guest's record remembers it.
            if guest.is_none() {
                return Ok(Err(Unreachable(format!("its cloud-init ISO is on node {node}, which is offline"))));
            }
            continue;
        }
        let storage = storage_of(volid).unwrap_or_default();
        let listing = contents(reader, node, storage, "iso").await;
        if listing.as_ref().is_err_and(|error| error.is_undefined_storage(storage)) {
            // Nothing can be deleted from a storage that the cluster no longer has.
            idle.shared.push(file.clone());
        } else if listing.as_ref().is_ok_and(|files| !files.contains_key(volid)) {
            idle.missing.push(file.clone());
        } else if GuestIndex::is_used_by_others(reader, query.key.vmid().unwrap_or_default(), node, volid).await? {
            idle.shared.push(file.clone());
        } else if let Some(unreachable) = listing.err().and_then(|error| Unreachable::of(node, storage, &error)) {
            return Ok(Err(unreachable));
        }
    }
    Ok(Ok(idle))
}

fn leftover<'a>(resource: &GuestContext<'a>) -> Option<(&'a IsoFile, &'a str)> {
    let shared: &[IsoFile] = match resource.observed {
        Observed::Guest(guest) => &guest.idle_isos.shared,
        Observed::Leftovers(idle) => &idle.shared,
        _ => &[],
    };
    let unused = unused(resource.memory, guest_of(resource), resource.cluster);
    unused.into_iter().find(|(file, node)| !shared.contains(file) && !resource.cluster.is_offline(node))
}

/// What is left to do once the data is in place, or the guest is gone.
pub fn tidy(resource: &GuestContext) -> Option<Step> {
    if let Some(guest) = guest_of(resource).filter(|_| resource.memory.cloud_init_regenerate) {
        return Some(
            Step::new("rebuilding its cloud-init drive", Request::put(guest.path("/cloudinit")))
                .then_remember(|memory: &mut GuestMemory| memory.cloud_init_regenerate = false),
        );
    }
    let (file, node) = leftover(resource)?;
    let step = content::deletion(node, &file.volid);
    Some(step.remember(note_iso(file, Some(IsoState::Deleting))).then_remember(note_iso(file, None)))
}

impl Guests {
    /// Uploads the ISO, and then puts it in the drive.
    pub(super) fn insert_iso(
        &self,
        resource: &GuestContext,
        desired: &Desired,
        guest: &Guest,
        diff: &Diff,
    ) -> Option<Step> {
        let declared = &desired.attributes;
        let iso = Iso::of(self, resource, desired, diff).filter(|_| is_raw(declared) && diff.touches("cloud_init"))?;
        let slot = slot(resource, declared)?;
        let file = IsoFile { node: guest.node.clone(), volid: iso.volid.clone() };
        if drive(guest).is_some_and(|drive| drive.volume == iso.volid) {
            return None;
        }
        if resource.memory.isos.get(&file) != Some(&IsoState::Whole) || guest.idle_isos.missing.contains(&file) {
            let request = Request::post(route!("/nodes/{}/storage/{}/upload", guest.node, storage_of(&iso.volid)?))
                .with("content", "iso");
            let step =
                Step::new("uploading its cloud-init ISO", request).task(&guest.node, "").lock(Lock::new("seeds", 4));
            return Some(Step {
                payload: Some(Arc::new(iso)),
                ..step
                    .remember(note_iso(&file, Some(IsoState::Uploading)))
                    .then_remember(note_iso(&file, Some(IsoState::Whole)))
            });
        }
        let params = vec![(slot.to_owned(), format!("{},media=cdrom", iso.volid))];
        let mut step = self.config_step(guest, "inserting its cloud-init ISO", params, true);
        step = step.then_remember(|memory: &mut GuestMemory| {
            memory.cloud_init_slot = None;
            memory.cloud_init_ejected = None;
            memory.cloud_init_disk_moved = false;
            memory.cloud_init_iso_owed = false;
            memory.cloud_init_snippets = false;
        });
        step.writes = RAW.iter().filter(|path| declared.has(path)).map(ToString::to_string).collect();
        if guest.running && is_news(resource, &iso) {
            step = outdate(guest, step);
        }
        Some(Step { patient: true, ..step })
    }
}

/// Leaves Proxmox's drive undeclared where a new VM would get it unasked. The data on an ISO cannot be read back.
pub fn tidy_export(attributes: &mut Attributes) {
    let (slot, storage) = (attributes.remove("cloud_init.slot"), attributes.remove("cloud_init.storage"));
    attributes.remove(cloud_init_storage::PATH);
    let Some((slot, storage)) = slot.zip(storage) else { return };
    let first_disk = attributes.slots("disks").find_map(|disk| attributes.get(&format!("{disk}.storage")));
    if first_disk != Some(&storage) || !attributes.keys().any(|path| is_first_boot(path)) {
        attributes.set("cloud_init.storage", storage);
    }
    if slot.as_str() != Some("ide2") {
        attributes.set("cloud_init.slot", slot);
    }
}
