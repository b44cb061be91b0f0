//! Growing a guest's disk, and moving it to another storage.

use super::update::check_digest;
use super::{drives, job};
use crate::sandbox::api::call::{Answer, Call};
use crate::sandbox::error::{Error, Result, failure, refuse_if};
use crate::sandbox::jobs::JobOutcome;
use crate::sandbox::state::Cluster;
use crate::sandbox::state::guest::{Guest, GuestType, is_cdrom, is_removable, volume_of};
use crate::sandbox::state::plugins::Feature;
use crate::sandbox::state::tasks::Claims;
use crate::sandbox::state::volumes::Volume;
use crate::sandbox::text::parse_size;

/// The slot that the call names.
fn slot<'a>(cluster: &Cluster, call: &'a Call) -> Result<&'a str> {
    let name = if call.get("volume").is_some() { "volume" } else { "disk" };
    let key = call.text(name);
    if call.kind().is_drive(key) && cluster.fields(call.kind()).contains(key) {
        return Ok(key);
    }
    Err(Error::parameter(name, format!("value '{key}' does not have a value in the enumeration of drives")))
}

fn drive<'a>(guest: &'a Guest, key: &str) -> Result<&'a str> {
    guest.get(key).ok_or_else(|| failure!("disk '{key}' does not exist"))
}

/// A container's resize is checked before the reply, a VM's only in its task.
pub fn resize(cluster: &mut Cluster, call: &Call) -> Result<Answer> {
    slot(cluster, call)?;
    if call.kind() == GuestType::Container {
        new_size(cluster, call)?;
    }
    let job = job(call, |cluster, call| {
        let size = new_size(cluster, call)?;
        let key = slot(cluster, call)?;
        let mut guest = call.guest(cluster)?.clone();
        let drive = drive(&guest, key)?.to_owned();
        let volume = cluster.volume(&guest.node, volume_of(&drive))?.clone();
        if size == volume.size {
            return Ok(JobOutcome::default());
        }
        cluster.grow(&guest.node, &volume.volid, size)?;
        cluster.check_config_writable(&guest)?;
        guest.set(key, drives::with_volume(cluster, guest.kind, key, &drive, &Volume { size, ..volume }));
        cluster.save(guest);
        Ok(JobOutcome::default())
    });
    Ok(Answer::Task(job.task(call.node(), "resize", call.vmid())))
}

fn new_size(cluster: &Cluster, call: &Call) -> Result<u64> {
    check_digest(call, call.guest(cluster)?)?;
    let guest = call.unlocked_guest(cluster)?;
    let drive = drive(guest, slot(cluster, call)?)?;
    refuse_if!(is_cdrom(drive), "you can't resize a cdrom");
    let owner = cluster.parse_volume(volume_of(drive))?.name.owner;
    refuse_if!(
        guest.kind == GuestType::Container && owner != guest.vmid,
        "can't resize mount point owned by another container ({owner})"
    );
    let volume = cluster.volume(&guest.node, volume_of(drive))?;
    cluster.require(
        &call.caller,
        &format!("/storage/{}", drives::storage_of(&volume.volid)),
        "Datastore.AllocateSpace",
    )?;
    let (start, amount) =
        call.text("size").strip_prefix('+').map_or((0, call.text("size")), |more| (volume.size, more));
    let size = parse_size(amount, 1).unwrap_or_default().saturating_add(start);
    refuse_if!(
        size < volume.size,
        "{}",
        guest.kind.pick("shrinking disks is not supported", "unable to shrink disk size")
    );
    refuse_if!(size == volume.size && guest.kind == GuestType::Container, "disk is already at specified size");
    Ok(size)
}

pub fn relocate(cluster: &mut Cluster, call: &Call) -> Result<Answer> {
    let kind = call.kind();
    let storage = call.text("storage");
    drives::check_destination(cluster, call, storage, call.node())?;
    check_move(cluster, call)?;
    let mut job = job(call, finish_move).using([cluster.location(storage, call.node())]);
    // A container is locked before its task starts.
    if kind == GuestType::Container {
        cluster.check_config_writable(call.guest(cluster)?)?;
        cluster.set_lock(call.vmid(), Some("disk"));
        job = job.claiming(Claims { stub: None, locked: Some(call.vmid()) });
    }
    Ok(Answer::Task(job.task(call.node(), kind.pick("qmmove", "move_volume"), call.vmid())))
}

fn check_move(cluster: &Cluster, call: &Call) -> Result<()> {
    let guest = call.unlocked_guest(cluster)?;
    let key = slot(cluster, call)?;
    check_digest(call, guest)?;
    refuse_if!(guest.is_running() && guest.kind == GuestType::Container, "cannot move volumes of a running container");
    refuse_if!(guest.is_running() && key == "tpmstate0", "cannot move TPM state while VM is running");
    refuse_if!(is_removable(drive(guest, key)?), "you can't move a cdrom");
    let Volume { volid, format, .. } = cluster.volume(&guest.node, volume_of(drive(guest, key)?))?;
    let same =
        drives::storage_of(volid) == call.text("storage") && call.get("format").is_none_or(|wanted| wanted == format);
    refuse_if!(same && guest.kind == GuestType::Vm, "you can't move to the same storage with same format");
    refuse_if!(
        call.flag("delete") && guest.is_in_snapshot(volid),
        "you can't move a {} with snapshots and delete the source",
        guest.kind.pick("disk", "volume")
    );
    Ok(())
}

fn finish_move(cluster: &mut Cluster, call: &Call) -> Result<JobOutcome> {
    if call.kind() == GuestType::Vm {
        check_move(cluster, call)?;
    }
    let key = slot(cluster, call)?;
    let mut guest = call.guest(cluster)?.clone();
    let drive = drive(&guest, key)?.to_owned();
    let original = cluster.volume(&guest.node, volume_of(&drive))?.clone();
    cluster.check_config_writable(&guest)?;
    if key != "efidisk0" {
        let possible = drives::check_mirror(cluster, &guest, &drive, call.text("storage"));
        possible.map_err(|error| error.prefixed("storage migration failed: "))?;
    }
    let copy = cluster.all_or_nothing(|cluster| {
        if guest.kind == GuestType::Container {
            drives::check_mountable(&original)?;
        }
        let mut copy = drives::copy(cluster, &original, &guest, call.text("storage"), call.get("format"))?;
        // A VM's copy stays as it is on a storage that has no bases, where a container's move fails.
        let can_be_base = guest.kind == GuestType::Container || cluster.has_feature(&copy.volid, Feature::Template);
        if guest.flag("template") && can_be_base && !is_cdrom(&drive) {
            copy.volid = cluster.make_base(&guest.node, &copy.volid)?;
        }
        Ok(copy)
    })?;
    guest.set(key, drives::with_volume(cluster, guest.kind, key, &drive, &copy));
    guest.config.remove("lock");
    let kept = !call.flag("delete") || cluster.free(&guest.node, &original.volid).is_err();
    if kept {
        guest.add_unused(&original.volid);
    }
    cluster.save(guest);
    Ok(JobOutcome::default())
}
