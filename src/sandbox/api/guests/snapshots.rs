//! Taking and listing snapshots.

use serde_json::json;

use super::{job, with_config_lock};
use crate::sandbox::api::call::{Answer, Call, list, merged, sparse};
use crate::sandbox::error::{Result, refuse_if};
use crate::sandbox::generate::now;
use crate::sandbox::jobs::JobOutcome;
use crate::sandbox::state::Cluster;
use crate::sandbox::state::guest::{Snapshot, is_cdrom, volume_of};
use crate::sandbox::state::plugins::Feature;
use crate::sandbox::text::is_slot;

pub fn index(cluster: &mut Cluster, call: &Call) -> Result<Answer> {
    let guest = call.guest(cluster)?;
    let taken = guest.snapshots.iter().map(|(name, snapshot)| {
        let row = sparse(json!({ "name": name, "snaptime": snapshot.time, "parent": snapshot.config.get("parent") }));
        merged(row, json!({ "description": snapshot.description }))
    });
    let current = json!({
        "name": "current", "description": "You are here!", "digest": guest.digest(),
        "running": u8::from(guest.is_running()), "parent": guest.get("parent"),
    });
    list(taken.chain([sparse(current)]))
}

pub fn create(cluster: &mut Cluster, call: &Call) -> Result<Answer> {
    let name = call.text("snapname");
    refuse_if!(matches!(name, "current" | "pending"), "unable to use snapshot name '{name}' (reserved name)");
    call.guest(cluster)?;
    let job = with_config_lock(job(call, finish), call, "snapshot");
    Ok(Answer::Task(job.task(call.node(), call.kind().task("snapshot"), call.vmid())))
}

fn finish(cluster: &mut Cluster, call: &Call) -> Result<JobOutcome> {
    let name = call.text("snapname");
    let mut guest = call.guest(cluster)?.clone();
    refuse_if!(guest.flag("template"), "you can't take a snapshot if it's a template");
    refuse_if!(guest.snapshots.contains_key(name), "snapshot name '{name}' already used");
    for (_, drive) in guest.drives().filter(|(_, drive)| !is_cdrom(drive)) {
        refuse_if!(!cluster.has_feature(volume_of(drive), Feature::Snapshot), "snapshot feature is not available");
    }
    guest.config.remove("lock");
    let mut config = guest.config.clone();
    config.retain(|key, _| key != "description" && !is_slot(key, "unused"));
    guest.snapshots.insert(name.into(), Snapshot { config, description: call.text("description").into(), time: now() });
    guest.set("parent", name);
    cluster.save(guest);
    Ok(JobOutcome::default())
}
