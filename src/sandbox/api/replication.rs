//! Replication jobs. They copy nothing. One that is marked for removal goes once a listing has shown it so.

use serde_json::{Value, json};

use super::call::{Answer, Call, data, list, nothing};
use super::router::{Route, delete, get, post, put};
use super::sections::{check_digest, digest};
use crate::sandbox::error::{Result, failure, refuse_if};
use crate::sandbox::state::Cluster;
use crate::sandbox::state::guest::{Guest, is_cdrom, volume_of};
use crate::sandbox::state::plugins::Plugin;
use crate::sandbox::state::replication::JOBS;
use crate::sandbox::state::sections::Entry;
use crate::sandbox::text::{property, value_of};

const ID: &str = r"!id:re([1-9][0-9]{2,8}-\d{1,9})";
const OPTIONS: &str =
    "comment:text(..4096) disable:bool rate:num(1..) remove_job:local|full schedule:calendar source:node";

pub fn routes() -> Vec<Route> {
    let one = "/cluster/replication/{id}";
    vec![
        get("/cluster/replication", index),
        get(one, read).takes(ID),
        post("/cluster/replication", create).takes(ID).takes("!target:node !type:local|").takes(OPTIONS),
        put(one, update).takes(ID).takes("+edit").takes(OPTIONS),
        delete(one, remove).takes(ID).takes("force:bool keep:bool"),
    ]
}

/// The VMID and the job's number.
fn parts(id: &str) -> (u32, u32) {
    let (vmid, number) = id.split_once('-').unwrap_or_default();
    (vmid.parse().unwrap_or_default(), number.parse().unwrap_or_default())
}

fn row(id: &str, job: &Entry) -> Value {
    let (mut row, (guest, number)) = (json!(job.options), parts(id));
    if let Some(disable) = job.options.get("disable") {
        row["disable"] = u8::from(disable == "1").into();
    }
    if let Some(rate) = job.options.get("rate").and_then(|rate| rate.parse::<serde_json::Number>().ok()) {
        row["rate"] = rate.into();
    }
    row["id"] = id.into();
    row["guest"] = guest.into();
    row["jobnum"] = number.into();
    row
}

fn file_digest(cluster: &Cluster) -> String {
    digest(json!(JOBS.entries(cluster)))
}

fn acl_path(id: &str) -> String {
    format!("/vms/{}", parts(id).0)
}

fn require_writing(cluster: &Cluster, call: &Call) -> Result<()> {
    match cluster.major {
        8 => cluster.require(&call.caller, "/storage", "Datastore.Allocate"),
        _ => cluster.require(&call.caller, &acl_path(call.text("id")), "VM.Replicate"),
    }
}

fn index(cluster: &mut Cluster, call: &Call) -> Result<Answer> {
    let mut jobs = JOBS.entries(cluster);
    for (id, _) in jobs.iter().filter(|(_, job)| job.options.contains_key("remove_job")) {
        JOBS.remove(cluster, id);
    }
    jobs.retain(|(id, _)| cluster.may(&call.caller, &acl_path(id), "VM.Audit"));
    list(jobs.iter().map(|(id, job)| row(id, job)))
}

fn read(cluster: &mut Cluster, call: &Call) -> Result<Answer> {
    let id = call.text("id");
    let job = JOBS.get(cluster, id).ok_or_else(|| failure!("no such replication job '{id}'"))?;
    cluster.require(&call.caller, &acl_path(id), "VM.Audit")?;
    let mut row = row(id, &job);
    row["digest"] = file_digest(cluster).into();
    data(row)
}

fn check_volumes(cluster: &Cluster, guest: &Guest) -> Result<()> {
    let mut count = 0;
    for (_, drive) in guest.drives().filter(|(_, drive)| !is_cdrom(drive) && property(drive, "replicate") != Some("0"))
    {
        let volid = volume_of(drive);
        let Some(storage) = volid.split_once(':').and_then(|(id, _)| cluster.storages.get(id)) else { continue };
        if !storage.is_shared() {
            refuse_if!(storage.plugin() != Plugin::Zfs, "missing replicate feature on volume '{volid}'");
            count += 1;
        }
    }
    refuse_if!(count == 0, "No replicatable volumes found");
    Ok(())
}

fn save(cluster: &mut Cluster, call: &Call, mut job: Entry) -> Result<Answer> {
    let options = call.params.iter().filter(|(key, _)| !matches!(key.as_str(), "id" | "delete" | "digest"));
    job.options.extend(options.map(|(key, value)| (key.clone(), value.clone())));
    for key in call.list("delete") {
        refuse_if!(key == "target", "unable to delete required option '{key}'");
        job.options.remove(key);
    }
    JOBS.insert(cluster, call.text("id"), job);
    nothing()
}

fn create(cluster: &mut Cluster, call: &Call) -> Result<Answer> {
    require_writing(cluster, call)?;
    let (id, target) = (call.text("id"), call.text("target"));
    let (vmid, _) = parts(id);
    let guest = cluster.guests.get(&vmid).ok_or_else(|| failure!("Guest '{vmid}' does not exist."))?;
    refuse_if!(!cluster.nodes.contains_key(target), "Target '{target}' does not exist.");
    refuse_if!(guest.node == target, "Source and target must not be identical");
    check_volumes(cluster, guest)?;
    refuse_if!(JOBS.get(cluster, id).is_some(), "replication job '{id}' already exists");
    refuse_if!(
        cluster.replication_jobs(vmid).iter().any(|(_, job)| value_of(&job.options, "target") == target),
        "replication job for guest '{vmid}' to target 'local/{target}' already exists"
    );
    let mut job = Entry::default();
    job.options.insert("source".into(), guest.node.clone());
    save(cluster, call, job)
}

fn find(cluster: &Cluster, call: &Call) -> Result<Entry> {
    JOBS.get(cluster, call.text("id")).ok_or_else(|| failure!("no such job '{}'", call.text("id")))
}

fn update(cluster: &mut Cluster, call: &Call) -> Result<Answer> {
    require_writing(cluster, call)?;
    check_digest(call, &file_digest(cluster))?;
    let job = find(cluster, call)?;
    save(cluster, call, job)
}

fn remove(cluster: &mut Cluster, call: &Call) -> Result<Answer> {
    require_writing(cluster, call)?;
    if call.flag("force") {
        JOBS.remove(cluster, call.text("id"));
        return nothing();
    }
    let mut job = find(cluster, call)?;
    job.options.insert("remove_job".into(), if call.flag("keep") { "local" } else { "full" }.into());
    JOBS.insert(cluster, call.text("id"), job);
    nothing()
}
