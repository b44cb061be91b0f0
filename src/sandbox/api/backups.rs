//! Backup jobs. They are kept and checked, and never run.

use serde_json::{Value, json};

use super::call::{Answer, Call, data, list, merged, nothing, sparse};
use super::router::{Route, delete, get, post, put};
use super::sections::edited;
use crate::sandbox::calendar::Schedule;
use crate::sandbox::error::{Error, Result, failure, refuse_if};
use crate::sandbox::generate::{now, uuid};
use crate::sandbox::state::Cluster;
use crate::sandbox::text::{Map, join, split_list, value_of};

/// The ways to choose guests, each of which displaces the others.
const SELECTIONS: [&str; 3] = ["vmid", "all", "pool"];

pub fn routes() -> Vec<Route> {
    let (all, one) = ("/cluster/backup", "/cluster/backup/{id}");
    let routes = [
        get(all, |cluster, _| list(cluster.backup_jobs.iter().map(|(id, job)| row(cluster, id, job)))),
        get(one, |cluster, call| data(row(cluster, call.text("id"), find(cluster, call)?))),
        post(all, create).takes("+backup id:id"),
        put(one, update).takes("+backup delete:list(id)"),
        delete(one, remove),
    ];
    routes.map(|route| route.guarded("/", "Sys.Audit", "Sys.Modify")).into()
}

fn find<'a>(cluster: &'a Cluster, call: &Call) -> Result<&'a Map> {
    let id = call.text("id");
    cluster.backup_jobs.get(id).ok_or_else(|| Error::parameter("id", format!("No such job '{id}'")))
}

/// Property strings read back as objects.
fn row(cluster: &Cluster, id: &str, job: &Map) -> Value {
    let fields = cluster.section("backup");
    let read = |key: &str, value: &str| match fields.properties_of(key).and_then(|keys| keys.parse(value).ok()) {
        Some(parsed) => json!(parsed),
        None if key == "exclude-path" => value.split('\0').collect(),
        None => fields.to_json(key, value),
    };
    let next = Schedule::parse(value_of(job, "schedule")).and_then(|schedule| schedule.next(now()));
    let options = job.iter().map(|(key, value)| (key, read(key, value))).collect();
    merged(options, sparse(json!({ "id": id, "type": "vzdump", "next-run": next })))
}

fn store(cluster: &mut Cluster, call: &Call, id: &str, mut job: Map) -> Result<Answer> {
    let reserved = ["dumpdir", "script", "tmpdir"].into_iter();
    for key in reserved.filter(|key| call.get(key).is_some() || call.list("delete").any(|named| named == *key)) {
        if !call.caller.is_root() {
            return Err(Error::parameter(key, "Only root may set this option."));
        }
    }
    let current = job.get("storage").map(String::as_str);
    for storage in current.into_iter().chain([call.get("storage").or(current).unwrap_or("local")]) {
        cluster.require(&call.caller, &format!("/storage/{storage}"), "Datastore.Allocate")?;
    }
    if let Some(pool) = call.get("pool") {
        if !cluster.pools.contains_key(pool) {
            return Err(Error::forbidden(format_args!("pool '{pool}' does not exist")));
        }
        cluster.require(&call.caller, &format!("/pool/{pool}"), "VM.Backup")?;
    }
    let chosen = |key: &&str| !matches!(call.text(key), "" | "0");
    match *SELECTIONS.into_iter().filter(chosen).collect::<Vec<_>>() {
        [one, other, ..] => return Err(Error::parameter(other, format!("option conflicts with option '{one}'"))),
        [one] => job.retain(|key, _| !SELECTIONS.contains(&key.as_str()) && (key != "exclude" || one == "all")),
        [] => {}
    }
    let mut job = edited(job, call, &cluster.section("backup"))?;
    if job.contains_key("exclude") {
        if job.contains_key("vmid") {
            return Err(Error::parameter("exclude", "option conflicts with option 'vmid'"));
        }
        job.extend((!job.contains_key("pool")).then(|| ("all".into(), "1".into())));
    }
    if SELECTIONS.iter().all(|key| matches!(value_of(&job, key), "" | "0")) {
        return Err(Error::parameter("vmid", "property is missing"));
    }
    if !job.contains_key("schedule") {
        return Err(Error::parameter("schedule", "neither 'starttime' nor 'schedule' were set"));
    }
    for (_, guests) in job.iter_mut().filter(|(key, _)| matches!(key.as_str(), "vmid" | "exclude")) {
        *guests = join(split_list(guests), ",");
    }
    job.entry("enabled".into()).or_insert_with(|| "1".into());
    cluster.backup_jobs.insert(id.to_owned(), job);
    nothing()
}

fn create(cluster: &mut Cluster, call: &Call) -> Result<Answer> {
    let id = call.get("id").map_or_else(uuid, Into::into);
    refuse_if!(cluster.backup_jobs.contains_key(&id), "Job '{id}' already exists");
    store(cluster, call, &id, Map::new())
}

fn update(cluster: &mut Cluster, call: &Call) -> Result<Answer> {
    let job = find(cluster, call).map_err(|_| failure!("no such vzdump job"))?.clone();
    if call.list("delete").any(|key| key == "enabled") {
        return Err(Error::parameter("delete", "unknown option 'enabled'"));
    }
    store(cluster, call, call.text("id"), job)
}

fn remove(cluster: &mut Cluster, call: &Call) -> Result<Answer> {
    find(cluster, call)?;
    cluster.backup_jobs.remove(call.text("id"));
    nothing()
}

/// Takes a guest out of every job. A job that named no other guest goes too.
pub fn purge(cluster: &mut Cluster, vmid: u32) {
    let vmid = vmid.to_string();
    for (id, old) in cluster.backup_jobs.clone() {
        let mut job = old.clone();
        for (_, guests) in job.iter_mut().filter(|(key, _)| matches!(key.as_str(), "vmid" | "exclude")) {
            *guests = join(split_list(guests).filter(|other| *other != vmid), ",");
        }
        if job.get("vmid").is_some_and(String::is_empty) {
            cluster.backup_jobs.remove(&id);
        } else if job != old {
            job.retain(|_, value| !value.is_empty());
            cluster.backup_jobs.insert(id, job);
        }
    }
}
