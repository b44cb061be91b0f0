//! Snapshots: taking, listing and deleting them, and rolling back to one.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::{drives, job, options, power, suspend, with_config_lock};
use crate::sandbox::api::call::{Answer, Call, data, list, merged, sparse};
use crate::sandbox::error::{Error, Result, failure, refuse_if};
use crate::sandbox::generate::{now, uuid};
use crate::sandbox::jobs::{Job, JobOutcome};
use crate::sandbox::state::Cluster;
use crate::sandbox::state::archives::SavedDisk;
use crate::sandbox::state::guest::{Guest, GuestType, Snapshot, is_cdrom, is_removable, volume_of};
use crate::sandbox::state::ha::sid_of;
use crate::sandbox::state::plugins::{Feature, Plugin};
use crate::sandbox::state::tasks::Claims;
use crate::sandbox::text::{Map, is_slot};

pub fn index(cluster: &mut Cluster, call: &Call) -> Result<Answer> {
    let guest = call.guest(cluster)?;
    let taken = guest.snapshots.iter().map(|(name, snapshot)| {
        let has_memory = guest.kind.pick(Some(u8::from(snapshot.config.contains_key("vmstate"))), None);
        let row = json!({
            "name": name, "snaptime": snapshot.time, "parent": snapshot.config.get("parent"), "vmstate": has_memory,
        });
        merged(sparse(row), json!({ "description": snapshot.description }))
    });
    let current = json!({
        "name": "current", "description": "You are here!", "digest": guest.digest(),
        "running": u8::from(guest.is_running()), "parent": guest.get("parent"),
    });
    list(taken.chain([sparse(current)]))
}

pub fn find<'a>(guest: &'a Guest, name: &str) -> Result<&'a Snapshot> {
    guest.snapshots.get(name).ok_or_else(|| failure!("snapshot '{name}' does not exist"))
}

/// What a snapshot's config has besides the guest's options. Its description is its own.
pub fn details(snapshot: &Snapshot) -> Value {
    sparse(json!({ "description": snapshot.description, "snaptime": snapshot.time }))
}

pub fn config(cluster: &mut Cluster, call: &Call) -> Result<Answer> {
    let snapshot = find(call.guest(cluster)?, call.text("snapname"))?;
    let fields = cluster.fields(call.kind());
    let options = snapshot.config.iter().map(|(key, value)| (key, fields.to_json(key, value)));
    data(merged(Value::from_iter(options), details(snapshot)))
}

fn disks_have(cluster: &Cluster, kind: GuestType, config: &Map, feature: Feature) -> bool {
    let mut disks = config.iter().filter(|(key, drive)| kind.is_drive(key) && !is_cdrom(drive));
    disks.all(|(_, drive)| cluster.has_feature(volume_of(drive), feature))
}

/// Whether all of a guest's disks can be snapshotted, linked or copied.
pub fn feature(cluster: &mut Cluster, call: &Call) -> Result<Answer> {
    let guest = call.guest(cluster)?;
    let snapshot = call.get("snapname").map(|name| find(guest, name)).transpose()?;
    let feature = match (call.text("feature"), snapshot) {
        ("clone", None) => Feature::Link,
        ("clone", Some(_)) => Feature::LinkToSnapshot,
        ("copy", None) => Feature::Copy,
        ("copy", Some(_)) => Feature::CopyOfSnapshot,
        _ => Feature::Snapshot,
    };
    let config = snapshot.map_or(&guest.config, |snapshot| &snapshot.config);
    let sees_all = |node: &&String| {
        let mut volumes = guest.drives().filter_map(|(_, drive)| drives::stored_volume(drive));
        **node == guest.node
            || volumes.all(|it| cluster.is_shared(it) && cluster.storage_on(drives::storage_of(it), node).is_ok())
    };
    let nodes = guest.kind.pick(Some(Vec::from_iter(cluster.nodes.keys().filter(sees_all))), None);
    data(sparse(json!({ "hasFeature": u8::from(disks_have(cluster, guest.kind, config, feature)), "nodes": nodes })))
}

fn task(call: &Call, verb: &str, job: Job) -> Result<Answer> {
    Ok(Answer::Task(job.task(call.node(), call.kind().task(verb), call.vmid())))
}

pub fn create(cluster: &mut Cluster, call: &Call) -> Result<Answer> {
    let name = call.text("snapname");
    if name.len() > 40 {
        return Err(Error::parameter("snapname", "value may only be 40 characters long"));
    }
    let is_reserved = name == "current" || call.kind().pick(name.eq_ignore_ascii_case("pending"), name == "vzdump");
    refuse_if!(is_reserved, "unable to use snapshot name '{}' (reserved name)", name.to_lowercase());
    if call.kind() == GuestType::Vm {
        call.guest(cluster)?;
    }
    task(call, "snapshot", with_config_lock(job(call, take), call, "snapshot"))
}

/// Whether an option belongs to the guest alone: a snapshot does not have it, and a rollback leaves it.
fn is_timeless(key: &str) -> bool {
    key == "description" || is_slot(key, "unused")
}

fn take(cluster: &mut Cluster, call: &Call) -> Result<JobOutcome> {
    let name = call.text("snapname");
    let mut guest = call.guest(cluster)?.clone();
    refuse_if!(guest.flag("template"), "you can't take a snapshot if it's a template");
    refuse_if!(guest.snapshots.contains_key(name), "snapshot name '{name}' already used");
    refuse_if!(!disks_have(cluster, guest.kind, &guest.config, Feature::Snapshot), "snapshot feature is not available");
    guest.config.remove("lock");
    let mut config = guest.config.clone();
    config.retain(|key, _| !is_timeless(key));
    let mut disks = BTreeMap::new();
    for (slot, drive) in guest.drives().filter(|(_, drive)| !is_cdrom(drive)) {
        disks.insert(slot.to_owned(), SavedDisk::of(cluster.volume(&guest.node, volume_of(drive))?));
    }
    if call.flag("vmstate") && guest.is_running() {
        config.extend(suspend::save_state(cluster, call, &guest, name)?);
    }
    // A real snapshot takes a moment, so their times tell their order.
    let time = guest.snapshots.values().map(|snapshot| snapshot.time + 1).fold(now(), u64::max);
    let description = options::description(guest.kind, call.text("description"));
    guest.snapshots.insert(name.into(), Snapshot { config, description, time, disks });
    guest.set("parent", name);
    cluster.record("snapshot", &guest);
    cluster.save(guest);
    Ok(JobOutcome::default())
}

pub fn delete(_: &mut Cluster, call: &Call) -> Result<Answer> {
    let job = job(call, |cluster, call| {
        let name = call.text("snapname");
        let mut guest = call.guest(cluster)?.clone();
        let snapshot = find(&guest, name)?.clone();
        if let Some(volid) = snapshot.config.get("vmstate") {
            cluster.free(&guest.node, volid)?;
        }
        guest.snapshots.remove(name);
        guest.config.remove("lock");
        let sections = guest.snapshots.values_mut().map(|other| &mut other.config).chain([&mut guest.config]);
        for child in sections.filter(|section| section.get("parent").is_some_and(|parent| parent == name)) {
            child.remove("parent");
            child.extend(snapshot.config.get("parent").map(|parent| ("parent".to_owned(), parent.clone())));
        }
        cluster.save(guest);
        Ok(JobOutcome::default())
    });
    task(call, "delsnapshot", with_config_lock(job, call, "snapshot-delete"))
}

pub fn roll_back(cluster: &mut Cluster, call: &Call) -> Result<Answer> {
    if call.flag("start") && call.kind() == GuestType::Vm {
        cluster.require(&call.caller, &format!("/vms/{}", call.vmid()), "VM.PowerMgmt")?;
    }
    let begin_call = call.clone();
    let job = job(call, finish_rollback).claiming(Claims { stub: None, locked: Some(call.vmid()) });
    task(call, "rollback", job.beginning(move |cluster| begin_rollback(cluster, &begin_call)))
}

/// Stops the guest without asking it, and without telling HA, which will start it again.
fn begin_rollback(cluster: &mut Cluster, call: &Call) -> Result<()> {
    let name = call.text("snapname");
    let mut guest = call.guest(cluster)?.clone();
    let snapshot = find(&guest, name)?;
    let is_newest = guest.snapshots.values().all(|other| other.time <= snapshot.time);
    for (_, drive) in snapshot.config.iter().filter(|(key, drive)| guest.kind.is_drive(key) && !is_cdrom(drive)) {
        let volid = volume_of(drive);
        let storage = cluster.active_storage(drives::storage_of(volid), &guest.node)?;
        let is_linear = storage.plugin() == Plugin::Zfs || storage.has_volume_chains();
        refuse_if!(is_linear && !is_newest, "can't rollback, '{name}' is not most recent snapshot on '{volid}'");
    }
    guest.check_unlocked()?;
    power::halt(cluster, &mut guest, "stop");
    cluster.check_config_writable(&guest)?;
    cluster.set_lock(guest.vmid, Some("rollback"));
    if cluster.managed(&guest).is_some() {
        cluster.ha.wake(&sid_of(&guest), cluster.conditions.ha_delay);
    }
    Ok(())
}

fn finish_rollback(cluster: &mut Cluster, call: &Call) -> Result<JobOutcome> {
    let name = call.text("snapname");
    let old = call.guest(cluster)?.clone();
    let snapshot = find(&old, name)?;
    for (slot, disk) in &snapshot.disks {
        if let Some(drive) = snapshot.config.get(slot) {
            cluster.edit_volume(&old.node, volume_of(drive), |volume| {
                volume.size = disk.size;
                volume.data = disk.data.clone();
            })?;
        }
    }
    let mut guest = Guest { pending: Map::new(), deletions: BTreeMap::new(), ..old.clone() };
    guest.config.retain(|key, _| is_timeless(key));
    guest.config.extend(snapshot.config.clone());
    guest.config.retain(|key, _| !suspend::SAVED_STATE.contains(&key.as_str()));
    for volid in old.drives().filter(|(_, it)| !is_removable(it)).filter_map(|(_, it)| drives::stored_volume(it)) {
        if guest.drives().all(|(_, drive)| volume_of(drive) != volid) {
            guest.add_unused(volid);
        }
    }
    guest.set("parent", name);
    if guest.get("vmgenid").is_some_and(|id| id != "0") {
        guest.set("vmgenid", uuid());
    }
    cluster.record("rollback", &guest);
    cluster.save(guest.clone());
    if snapshot.config.contains_key("vmstate") {
        return power::boot(cluster, guest).map(|()| JobOutcome::default());
    }
    Ok(JobOutcome { next: call.flag("start").then(|| power::start_task(call)), ..JobOutcome::default() })
}
