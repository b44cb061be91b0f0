//! Restoring a container. All of its old volumes go before any data is read, and a failure takes the container along.

use std::sync::{Arc, OnceLock};

use super::{check_permission, check_source, claim, is_in_place, restore_firewall, save_restored};
use crate::sandbox::api::call::{Answer, Call};
use crate::sandbox::api::guests::options::{self, ExistingMac};
use crate::sandbox::api::guests::privileges::{ContainerMode, PrivilegeCheck};
use crate::sandbox::api::guests::{checks, drives, job, power};
use crate::sandbox::error::{Result, failure, refuse_if};
use crate::sandbox::jobs::JobOutcome;
use crate::sandbox::state::Cluster;
use crate::sandbox::state::archives::Archive;
use crate::sandbox::state::firewall;
use crate::sandbox::state::guest::{Guest, GuestType, volume_of};
use crate::sandbox::state::tasks::Claims;
use crate::sandbox::text::{GIB, Map, is_slot, map_of, parse_size, property};

const KIND: GuestType = GuestType::Container;

pub fn start(cluster: &mut Cluster, call: &Call) -> Result<Answer> {
    let vmid = call.vmid();
    let prefix = format!("unable to restore CT {vmid} - ");
    let in_place = is_in_place(cluster, call);
    if in_place {
        let old = call.guest(cluster)?;
        refuse_if!(old.is_running(), "can't overwrite running container");
        old.check_unprotected(&format!("unable to restore CT {vmid}"))?;
    } else if let Some(other) = cluster.guests.get(&vmid) {
        return Err(failure!("{} already exists on node '{}'", other.title(), other.node));
    }
    check_permission(cluster, call)?;
    let overrides = overrides(cluster, call)?;
    check_source(cluster, call, call.text("ostemplate"))?;
    let mut locations = drives::check(cluster, call, &overrides)?;
    if !overrides.contains_key("rootfs") {
        drives::check_destination(cluster, call, storage_id(call), call.node())?;
        locations.push(cluster.location(storage_id(call), call.node()));
    }
    claim(cluster, call).map_err(|error| error.prefixed(&prefix))?;

    // The container with its new volumes, from when those are allocated.
    let restored = Arc::new(OnceLock::new());
    let (to_set, to_save, begin_call) = (restored.clone(), restored.clone(), call.clone());
    let job = job(call, move |cluster, call| finish(cluster, call, to_save.get()));
    let job = job.using(locations).claiming(Claims { stub: Some(vmid), locked: None }).beginning(move |cluster| {
        let container = begin(cluster, &begin_call, overrides)?;
        to_set.get_or_init(|| container);
        Ok(())
    });
    let job = job.on_failure(move |cluster, error, _| {
        if let Some(container) = restored.get() {
            free_volumes(cluster, container);
            cluster.firewalls.remove(&firewall::of_guest(vmid));
        } else if in_place {
            cluster.set_lock(vmid, None);
        } else {
            cluster.remove_guest(vmid);
        }
        error.prefixed(&prefix)
    });
    Ok(Answer::Task(job.task(call.node(), "vzrestore", vmid)))
}

/// Where the volumes go, wherever they were before.
fn storage_id(call: &Call) -> &str {
    call.get("storage").unwrap_or("local")
}

/// The options that the call sets in place of the archive's.
fn overrides(cluster: &Cluster, call: &Call) -> Result<Map> {
    let mut sent = options::sent(cluster, call)?;
    let privileges = PrivilegeCheck::for_guest(cluster, call, call.vmid());
    let mode = ContainerMode::from_option(call.flag("unprivileged"));
    let empty = Guest::new(KIND, call.node(), call.vmid(), Map::new());
    for (key, value) in sent.iter().filter(|(key, _)| *key != "unprivileged") {
        privileges.check_option(key, None, Some(value), mode)?;
        checks::option(cluster, &empty, key, value)?;
    }
    if let Some(tags) = call.get("tags") {
        privileges.check_tags(None, Some(tags))?;
        sent.insert("tags".into(), options::tags(cluster, tags));
    }
    refuse_if!(
        sent.keys().any(|key| is_slot(key, "mp")) && !sent.contains_key("rootfs"),
        "mount points configured, but 'rootfs' not set - aborting"
    );
    Ok(sent)
}

fn archive(cluster: &Cluster, call: &Call) -> Result<Archive> {
    let archive = cluster.archive(call.node(), call.text("ostemplate"), KIND)?;
    archive.cloned().ok_or_else(|| failure!("ERROR: archive contains no configuration file"))
}

/// Allocates the new volumes and then frees the old ones, so both need room at once.
fn begin(cluster: &mut Cluster, call: &Call, overrides: Map) -> Result<Guest> {
    let old = call.guest(cluster)?.clone();
    let archive = archive(cluster, call)?;
    let mut container = Guest::new(KIND, call.node(), call.vmid(), merged_config(cluster, call, &archive, overrides)?);
    let was_privileged = old.config.len() > 1 && !old.flag("unprivileged");
    if !container.flag("unprivileged") && !was_privileged && cluster.major >= 9 {
        cluster.require(&call.caller, "/", "Sys.Modify")?;
    }
    if let Err(error) = cluster.all_or_nothing(|cluster| allocate(cluster, &archive, &mut container)) {
        // Even a container that was there before loses its config, while its volumes stay.
        cluster.remove_guest(old.vmid);
        cluster.firewalls.remove(&firewall::of_guest(old.vmid));
        return Err(error);
    }
    free_volumes(cluster, &old);
    cluster.save(Guest { pool: old.pool, ..Guest::new(KIND, call.node(), call.vmid(), map_of([("lock", "create")])) });
    Ok(container)
}

/// The archive's config under the overrides, with each volume as a request for a new one.
fn merged_config(cluster: &Cluster, call: &Call, archive: &Archive, overrides: Map) -> Result<Map> {
    let privileges = PrivilegeCheck::for_guest(cluster, call, call.vmid());
    let names_volumes = overrides.contains_key("rootfs");
    let mut config = overrides;
    for (key, value) in &archive.config {
        if is_slot(key, "net") && !config.contains_key(key) {
            privileges.check_attachment(key, value)?;
        }
        if is_slot(key, "net") && call.flag("unique") {
            config.insert(key.clone(), options::nic(cluster, KIND, key, value, ExistingMac::Replace));
        } else if !KIND.is_drive(key) {
            config.entry(key.clone()).or_insert_with(|| value.clone());
        } else if !names_volumes {
            config.insert(key.clone(), request_for(call, key, value)?);
        }
    }
    config.retain(|key, value| !value.is_empty() && !is_slot(key, "unused") && (key != "unprivileged" || value == "1"));
    Ok(config)
}

/// Every volume is made anew, and one that is not inside the archive stays empty.
fn request_for(call: &Call, slot: &str, drive: &str) -> Result<String> {
    if drives::stored_volume(drive).is_none() {
        let kind = if drive.starts_with("/dev/") { "device" } else { "bind" };
        refuse_if!(!call.caller.is_root(), "restoring '{slot}' to {kind} mount is only possible for root");
        return Ok(drive.to_owned());
    }
    let size = property(drive, "size").and_then(|size| parse_size(size, 1));
    let size = size.ok_or_else(|| failure!("unable to detect disk size - please specify {slot} (size)"))?;
    Ok(drive.replacen(volume_of(drive), &format!("{}:{}", storage_id(call), size as f64 / GIB as f64), 1))
}

fn allocate(cluster: &mut Cluster, archive: &Archive, container: &mut Guest) -> Result<()> {
    let mut wanted: Vec<_> = container.drives().map(|(slot, drive)| (slot.to_owned(), drive.to_owned())).collect();
    wanted.sort_by_key(|(slot, _)| slot != "rootfs");
    for (slot, drive) in wanted {
        let drive = drives::allocate_or_find(cluster, container, &slot, &drive)?;
        if let Some((volid, disk)) = drives::stored_volume(&drive).zip(archive.disks.get(&slot)) {
            cluster.write(&container.node, volid, &disk.data)?;
        }
        container.set(&slot, drive);
    }
    Ok(())
}

fn free_volumes(cluster: &mut Cluster, container: &Guest) {
    for (_, drive) in container.mentioned_drives() {
        if drives::is_owned(cluster, container, drive) {
            cluster.free(&container.node, volume_of(drive)).ok();
        }
    }
}

fn finish(cluster: &mut Cluster, call: &Call, container: Option<&Guest>) -> Result<JobOutcome> {
    let container = container.ok_or_else(|| failure!("no volumes were allocated"))?;
    let archive = archive(cluster, call)?;
    if PrivilegeCheck::for_guest(cluster, call, container.vmid).check_creation().is_ok() {
        restore_firewall(cluster, container.vmid, &archive);
    }
    save_restored(cluster, call, container.clone())?;
    Ok(JobOutcome { next: call.flag("start").then(|| power::start_task(call)), ..JobOutcome::default() })
}
