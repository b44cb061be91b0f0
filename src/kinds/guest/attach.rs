//! Attaching a volume that already exists. Two guests that write to one volume corrupt it.

use super::config::{Drive, Guest, storage_of};
use super::index::{GuestIndex, Reach};
use super::observe::is_free;
use super::{GuestContext, GuestMemory, GuestQuery, GuestType, disks, slot_name, storage};
use crate::kinds::names::{AWAITED_VOLUME, SOLE_ATTACHMENT};
use crate::kinds::storage::preflight::local_volid_key;
use crate::model::{Key, Remedy, Value};
use crate::pve::{Cluster, Error, Result};
use crate::resource::reader::Freshness;
use crate::resource::{Attaching, Desired, Diff, Holder, Impact, Links, Observation, Reader};
use crate::schema::Problem;

/// A volume that the manifest puts in a slot, and that the guest does not have attached yet.
struct Wanted<'a> {
    disk: &'a str,
    volume: Value,
    multi_attach: bool,
}

fn is_attached(drive: &Drive) -> bool {
    !drive.is_cdrom && !drive.is_unused()
}

/// Containers share a folder of the host as safely as any two processes do.
fn is_bind_mount(guest_type: GuestType, volume: &str) -> bool {
    guest_type == GuestType::Container && volume.starts_with('/') && !volume.starts_with("/dev/")
}

fn is_multi_attach(desired: &Desired, disk: &str) -> bool {
    desired.attributes.flag(&format!("{disk}.multi_attach")) == Some(true)
}

fn wanted<'a>(
    guest_type: GuestType,
    desired: &'a Desired,
    memory: &GuestMemory,
    guest: Option<&Guest>,
) -> Vec<Wanted<'a>> {
    let has = |volume: &str| {
        guest.is_some_and(|guest| guest.config.volumes().any(|drive| is_attached(&drive) && drive.volume == volume))
    };
    let mut wanted = Vec::new();
    for disk in desired.attributes.slots("disks") {
        let path = format!("{disk}.volume");
        if guest.is_some() && desired.lifecycle.ignores(&path) {
            continue;
        }
        let comes_back = || {
            let is_empty = |guest: &&Guest| guest.config.get(slot_name(disk)).is_none();
            let guest = guest.filter(is_empty).filter(|_| !desired.attributes.has(&format!("{disk}.cdrom")))?;
            Some(Value::from(disks::detached(memory, guest, disk)?.volume))
        };
        let Some(volume) = desired.attributes.get(&path).cloned().or_else(comes_back) else { continue };
        if !volume.as_str().is_some_and(|volume| has(volume) || is_bind_mount(guest_type, volume)) {
            wanted.push(Wanted { disk, volume, multi_attach: is_multi_attach(desired, disk) });
        }
    }
    wanted
}

/// The guests other than `own` that have `volume` in a slot.
fn holders(guest_index: &GuestIndex, cluster: &Cluster, own: Option<u32>, node: &str, volume: &str) -> Vec<u32> {
    let attachments =
        guest_index.attachments(cluster, node, volume).filter(|at| at.is_attached() && Some(at.vmid) != own);
    let mut vmids: Vec<u32> = attachments.map(|attachment| attachment.vmid).collect();
    vmids.dedup();
    vmids
}

/// Of two guests that attach one volume in the same apply, the one that says `multi_attach` comes second.
pub fn link(guest_type: GuestType, desired: &Desired, links: &mut Links) {
    for Wanted { volume, multi_attach, .. } in wanted(guest_type, desired, &GuestMemory::default(), None) {
        if let Some(volume) = volume.as_str().filter(|_| !volume.marks.is_secret()) {
            let key = Key::new(SOLE_ATTACHMENT, volume);
            if multi_attach {
                links.follows.push(key);
            } else {
                links.provides.push(key.clone());
                links.exclusive.push(key);
            }
        }
    }
}

/// Lists what the change attaches and who has that now. The plan judges it once it knows what the others let go of.
pub async fn check(
    guest_type: GuestType,
    reader: &Reader,
    resource: &GuestContext<'_>,
    desired: &Desired,
    node: &str,
    diff: &mut Diff,
) -> Result<()> {
    let (cluster, own) = (resource.cluster, resource.key.and_then(Key::vmid));
    for Wanted { disk, volume, multi_attach } in wanted(guest_type, desired, resource.memory, super::guest_of(resource))
    {
        let Some(name) = volume.as_str().or(volume.awaits().map(|awaited| &**awaited)) else { continue };
        let mut attaching = Attaching {
            path: disk.to_owned(),
            volume: name.to_owned(),
            key: local_volid_key(cluster, node, name),
            is_shared: multi_attach,
            holders: Vec::new(),
        };
        if volume.is_unknown() {
            attaching.key = Key::new(AWAITED_VOLUME, name);
            // Only a guest's disk has an attribute of this name.
            if name.ends_with(".volume") && !multi_attach {
                let problem = Problem::new(disk, format!("`{disk}` would attach {name}, another guest's disk"));
                diff.problems.push(problem.remedy(Remedy::DeclareShared));
            }
        } else if !multi_attach {
            let reach = Reach::of_volumes(cluster, node, [name].into_iter());
            let guest_index = GuestIndex::current(reader, reach, Freshness::Now).await?;
            let mut vmids = holders(&guest_index, cluster, own, node, name);
            if vmids.is_empty() {
                if let Some(Observation::Unavailable { reason, .. }) = guest_index.doubt(cluster, name) {
                    diff.obstacle = Some(reason);
                }
                vmids.extend(hidden_owner(reader, own, node, name).await?);
            }
            for vmid in vmids {
                let stack = guest_index.markers.get(&vmid).map(|marker| marker.stack.clone());
                attaching.holders.push(Holder { key: Key::guest(vmid), stack });
            }
        }
        diff.attaches.push(attaching);
    }
    Ok(())
}

/// The guest that a volume belongs to, if it exists and the caller cannot read it.
async fn hidden_owner(reader: &Reader, own: Option<u32>, node: &str, volume: &str) -> Result<Option<u32>> {
    let owner = storage::owner_of(reader, node, volume).await.ok().flatten();
    match owner.filter(|vmid| *vmid >= 100 && Some(*vmid) != own && !reader.cluster().guests.contains_key(vmid)) {
        Some(vmid) if !is_free(reader, vmid).await? => Ok(Some(vmid)),
        _ => Ok(None),
    }
}

/// Fails an apply if a volume that is still to be attached has another holder by now.
pub async fn confirm(
    guest_type: GuestType,
    reader: &Reader,
    query: &GuestQuery<'_>,
    guest: Option<&Guest>,
) -> Result<()> {
    let Some(desired) = query.goal.desired().filter(|_| reader.is_applying()) else { return Ok(()) };
    let present = guest.map(|guest| guest.node.as_str());
    let node = super::placement::target(desired, present).or(present).unwrap_or_default();
    for Wanted { disk, volume, multi_attach } in wanted(guest_type, desired, query.memory, guest) {
        let Some(volume) = volume.as_str().filter(|_| !multi_attach) else { continue };
        let reach = Reach::of_volumes(&reader.cluster(), node, [volume].into_iter());
        let find = |freshness| async move {
            let guest_index = GuestIndex::current(reader, reach, freshness).await?;
            Ok(holders(&guest_index, &reader.cluster(), query.key.vmid(), node, volume))
        };
        if let Some(vmid) = reader.confirmed(find).await?.first() {
            return Err(Error::other(format!("`{disk}` would attach a volume that is attached to VMID {vmid}")));
        }
    }
    Ok(())
}

/// The volumes that the guest has attached now, and will not have once the change is made.
/// With `stops`, changes that wait for a restart take effect too.
pub fn detached(guest: &Guest, diff: &Diff, stops: bool) -> Vec<String> {
    let goes = |drive: &Drive| {
        let disk = format!("disks.{}", drive.slot);
        let removal = diff.attribute(&disk).filter(|attribute| attribute.after.is_none());
        let swap = || ["volume", "cdrom"].iter().find_map(|key| diff.attribute(&format!("{disk}.{key}")));
        let written = guest.config.get(drive.slot).and_then(|text| Drive::parse(drive.slot, text));
        match removal.or_else(swap) {
            Some(attribute) if attribute.after.as_ref().and_then(Value::as_str) == Some(&drive.volume) => false,
            Some(attribute) => stops || !guest.running || attribute.impact == Impact::Live,
            None => stops && written.is_none_or(|written| written.volume != drive.volume),
        }
    };
    let (going, staying): (Vec<Drive>, Vec<Drive>) = guest.config.volumes().filter(is_attached).partition(goes);
    let stays = |volume: &str| {
        staying.iter().any(|drive| drive.volume == volume)
            || diff.attributes.iter().any(|attribute| attribute.after.as_ref().and_then(Value::as_str) == Some(volume))
    };
    going.into_iter().map(|drive| drive.volume).filter(|volume| !stays(volume)).collect()
}

/// Proxmox turns every disk of a new template into a base image, whoever owns it, and that cannot be undone.
pub fn check_template(guest_type: GuestType, desired: &Desired, resource: &GuestContext, diff: &mut Diff) {
    if desired.attributes.flag("template") != Some(true) || !diff.touches("template") {
        return;
    }
    let guest = super::guest_of(resource);
    let present = resource.live().into_iter().flat_map(|live| live.attributes.slots("disks"));
    let slots: std::collections::BTreeSet<&str> = desired.attributes.slots("disks").chain(present).collect();
    for disk in slots {
        let path = format!("{disk}.volume");
        if diff.attribute(disk).is_some_and(|attribute| attribute.after.is_none())
            || diff.touches(&format!("{disk}.cdrom"))
        {
            continue;
        }
        let changed = diff.attribute(&path).and_then(|attribute| attribute.after.as_ref());
        let Some(volume) = changed.or_else(|| resource.live()?.attributes.get(&path)) else { continue };
        let message = match volume.as_str() {
            Some(volume) if guest.is_some_and(|guest| guest.owns(volume)) => continue,
            Some(volume) if storage_of(volume).is_none() && guest_type == GuestType::Vm => continue,
            Some(volume) if storage_of(volume).is_none() => {
                format!("`{disk}` is a path on the host, which a container template cannot have")
            }
            _ => format!("`{disk}` holds a volume that is not this guest's own, and a template would take it over"),
        };
        diff.problems.push(Problem::new("template", message).hint(format!("detach `{disk}` from the template")));
    }
}
