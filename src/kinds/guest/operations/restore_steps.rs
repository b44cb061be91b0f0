//! The steps of a restore: stopping, restoring, repairing what an archive does not hold, and starting.

use std::collections::BTreeSet;

use super::restore::{self, is_remains};
use super::{fulfilling, media, power, rewind, unsettled};
use crate::kinds::guest::archive::{self, Contents};
use crate::kinds::guest::config::{Drive, Guest, owner};
use crate::kinds::guest::memory;
use crate::kinds::guest::{GuestContext, GuestType, Guests, guest_of};
use crate::model::{Operation, Stored};
use crate::pve::{Error, Request, Result, route};
use crate::resource::{Lock, Marker, Next, Phase, Reader, Step};
use crate::schema::{Properties, parse_size};

const GIB: f64 = (1u64 << 30) as f64;

pub async fn next(
    kind: &Guests,
    reader: &Reader,
    resource: &GuestContext<'_>,
    operation: &Operation,
    volid: &str,
    phase: Phase,
) -> Result<Next> {
    let node = restore::node(resource).ok_or_else(unsettled)?;
    let (contents, guest) = (Contents::read(reader, node, volid).await?, guest_of(resource));
    if phase == Phase::After {
        let guest = guest.filter(|guest| !is_remains(&guest.config));
        let guest = guest.ok_or_else(|| Error::other("the restore did not succeed; try it again"))?;
        return match repair(kind, reader, resource, guest, &contents).await? {
            Some(step) => Ok(step.into()),
            None => power::bring_back(resource, guest),
        };
    }
    if let Some(guest) = guest
        && let Some(stop) = power::take_down(resource, guest, restore::data(guest, &contents))
    {
        return power::gated(resource, guest, stop);
    }
    let step = fulfilling(operation, restoring(kind.guest_type, resource, node, volid, &contents)?);
    let step = rewind::minding_password(reader, guest, &contents.config, step).await;
    match guest {
        Some(guest) => power::gated(resource, guest, step),
        None if starts_anew(resource, &contents) => Ok(step.remember(memory::owe_start).into()),
        None => Ok(step.into()),
    }
}

/// Whether a guest that was gone is started once it is back, as a new one would be.
pub fn starts_anew(resource: &GuestContext, contents: &Contents) -> bool {
    let state = resource.goal.declared().and_then(|desired| desired.attributes.text("state"));
    state != Some("stopped") && contents.config.get("template") != Some("1")
}

/// Whether the restore makes a new volume for this slot of the archive.
pub fn is_made_anew(guest_type: GuestType, contents: &Contents, drive: &Drive) -> bool {
    let is_held = archive::includes(&contents.config.options, drive.slot);
    match guest_type {
        GuestType::Vm => is_held || drive.is_cloud_init(),
        // A mount point of its own that was left out comes back empty. Someone else's is only attached again.
        GuestType::Container => {
            let root = contents.config.volumes().find(|it| it.slot == "rootfs").and_then(|it| owner(&it.volume));
            is_held || !drive.is_host_path() && owner(&drive.volume) == root
        }
    }
}

/// The storage for a slot of the archive. A VM's disks go where they were, and a container's where they now are.
pub fn storage_for(resource: &GuestContext, drive: &Drive) -> Option<String> {
    let container = guest_of(resource).filter(|guest| guest.guest_type == GuestType::Container);
    let present = container.and_then(|it| it.config.volumes().find(|own| own.slot == drive.slot && it.may_own(own)));
    present.as_ref().unwrap_or(drive).storage().map(str::to_owned)
}

/// The marker goes along, so that the guest is ours from the moment that it is back, whatever the archive holds.
fn restoring(
    guest_type: GuestType,
    resource: &GuestContext,
    node: &str,
    volid: &str,
    contents: &Contents,
) -> Result<Step> {
    let vmid = resource.key.and_then(|key| key.vmid()).ok_or_else(unsettled)?;
    let is_gone = resource.live().is_none();
    let request = Request::post(route!("/nodes/{}/{}", node, guest_type.api()))
        .with("vmid", vmid)
        .with("description", Marker::join(&contents.config.notes, resource.marker))
        .with_some("force", (!is_gone).then_some(1))
        .with_some("pool", recorded(resource, "pool").filter(|pool| is_gone && resource.cluster.pools.contains(*pool)));
    let made = contents.config.volumes().filter(|drive| is_made_anew(guest_type, contents, drive));
    let storages: BTreeSet<String> = made.filter_map(|drive| storage_for(resource, &drive)).collect();
    let request = match guest_type {
        GuestType::Vm => request.with("archive", volid),
        GuestType::Container => {
            request.with("ostemplate", volid).with("restore", 1).with_all(mount_points(resource, contents))
        }
    };
    let step =
        Step::new(format!("restoring it from {volid}"), request).task(node, vmid).remember(memory::at_node(node));
    let locks = storages.iter().map(|storage| Lock::storage(resource.cluster, node, storage)).collect();
    Ok(Step { locks, leaves_lock: true, relists: is_gone, ..step })
}

/// Left to itself, Proxmox would put all of a container's volumes on one storage, and make empty ones in place of
/// those that it only borrows.
fn mount_points(resource: &GuestContext, contents: &Contents) -> Vec<(String, String)> {
    let param = |drive: Drive| {
        let mut properties = Properties::parse(contents.config.get(drive.slot).unwrap_or_default(), "volume");
        if is_made_anew(GuestType::Container, contents, &drive) {
            let bytes = properties.remove("size").and_then(|size| parse_size(&size, 1)).unwrap_or_default();
            let storage = storage_for(resource, &drive).unwrap_or_default();
            properties.set("volume", format!("{storage}:{}", bytes as f64 / GIB));
        }
        (drive.slot.to_owned(), properties.to_string())
    };
    contents.config.volumes().filter(|drive| !drive.is_unused()).map(param).collect()
}

fn recorded<'a>(resource: &GuestContext<'a>, path: &str) -> Option<&'a str> {
    match resource.record?.attributes.get(path)?.value.as_ref()? {
        Stored::Value(json) => json.as_str(),
        Stored::Digest(_) => None,
    }
}

/// Attaches the disks that backups leave out, which Proxmox has detached, and changes the media that are gone.
async fn repair(
    kind: &Guests,
    reader: &Reader,
    resource: &GuestContext<'_>,
    guest: &Guest,
    contents: &Contents,
) -> Result<Option<Step>> {
    if guest.guest_type == GuestType::Container || guest.running {
        return Ok(None);
    }
    let is_at_hand = |drive: &Drive| {
        guest.config.volumes().any(|it| it.is_unused() && it.volume == drive.volume)
            || recorded(resource, &format!("disks.{}.volume", drive.slot)) == Some(&drive.volume)
    };
    let detached = contents.config.volumes().filter(|drive| {
        !drive.is_cdrom
            && !archive::includes(&contents.config.options, drive.slot)
            && guest.config.get(drive.slot).is_none()
    });
    let mut params: Vec<(String, String)> = detached
        .filter(is_at_hand)
        .filter_map(|drive| Some((drive.slot.to_owned(), contents.config.get(drive.slot)?.to_owned())))
        .collect();
    params.extend(media::lost(reader, resource, &guest.node, &guest.config).await?);
    Ok(media::attaching(kind, guest, params))
}
