//! Backup jobs. They are kept and checked, and never run.

use serde_json::{Value, json};

use super::call::{Call, merged, sparse};
use super::sections::{Edit, Endpoint, Section, Shape, View};
use crate::sandbox::calendar::Schedule;
use crate::sandbox::error::{Error, Result, failure};
use crate::sandbox::generate::now;
use crate::sandbox::schema::keeps_some;
use crate::sandbox::state::Cluster;
use crate::sandbox::state::sections::Store;
use crate::sandbox::text::{Map, join, map_of, property, split_list, value_of, written_unencoded};

/// The ways to choose guests, each of which displaces the others.
const SELECTIONS: [&str; 3] = ["vmid", "all", "pool"];

const READ: Endpoint = Endpoint::needs("/", "Sys.Audit").replies(row);
const WRITE: Endpoint = Endpoint::needs("/", "Sys.Modify");

pub static BACKUP_JOBS: Section = Section {
    options: "+backup",
    list: READ,
    read: READ.takes("id:text(..50)").refuses(no_such_job),
    create: WRITE.takes("id:id").refuses(|id| failure!("Job '{id}' already exists")),
    update: WRITE.takes("id:text(..50) delete:list(id)").refuses(|_| failure!("no such vzdump job")),
    delete: WRITE.takes("id:text(..50)").refuses(no_such_job),
    save,
    ..Section::new("/cluster/backup", Shape::Collection { id: "id" }, Store::BackupJobs)
};

fn no_such_job(id: &str) -> Error {
    Error::parameter("id", format!("No such job '{id}'"))
}

fn row(view: &View) -> Value {
    let mut options = view.options_parsing(&["fleecing", "performance", "prune-backups"]);
    if let Some(paths) = view.entry.options.get("exclude-path") {
        options["exclude-path"] = paths.split('\0').collect();
    }
    let next = Schedule::parse(view.option("schedule")).and_then(|schedule| schedule.next(now()));
    merged(options, sparse(json!({ "id": view.id, "type": "vzdump", "next-run": next })))
}

fn check_privileges(cluster: &Cluster, call: &Call, job: &Map) -> Result<()> {
    for key in ["dumpdir", "script", "tmpdir"] {
        let is_changed = call.get(key).is_some() || call.list("delete").any(|deleted| deleted == key);
        if is_changed && !call.caller.is_root() {
            return Err(Error::parameter(key, "Only root may set this option."));
        }
    }
    let old_storage = job.get("storage").map(String::as_str);
    let new_storage = call.get("storage").or(old_storage).unwrap_or("local");
    for storage in old_storage.into_iter().chain([new_storage]) {
        cluster.require(&call.caller, &format!("/storage/{storage}"), "Datastore.Allocate")?;
    }
    if let Some(storage) = property(call.text("fleecing"), "storage") {
        cluster.require(&call.caller, &format!("/storage/{storage}"), "Datastore.AllocateSpace")?;
    }
    if let Some(pool) = call.get("pool") {
        if !cluster.pools.contains_key(pool) {
            return Err(Error::forbidden(format_args!("pool '{pool}' does not exist")));
        }
        cluster.require(&call.caller, &format!("/pool/{pool}"), "VM.Backup")?;
    }
    Ok(())
}

/// What Proxmox has against a template for notes: a second line, or escapes and variables that it does not know.
pub fn problem_in_notes(template: &str) -> Option<String> {
    if template.contains('\n') {
        return Some("contains a line feed".into());
    }
    let mut unknown = Vec::new();
    let mut characters = template.chars().enumerate();
    while let Some((position, _)) = characters.find(|(_, character)| *character == '\\') {
        if let Some((_, other)) = characters.next().filter(|(_, next)| !matches!(next, 'n' | '\\')) {
            unknown.push(format!("escape sequence '\\{other}' at char {position}"));
        }
    }
    for (end, _) in template.match_indices("}}") {
        let Some((before, name)) = template[..end].rsplit_once("{{") else { continue };
        let is_variable = !name.is_empty() && !name.contains([' ', '\t', '{', '}']);
        if is_variable && !matches!(name, "cluster" | "guestname" | "node" | "vmid") {
            unknown.push(format!("variable '{name}' at char {}", before.chars().count() + 4));
        }
    }
    (!unknown.is_empty()).then(|| format!("found unknown: {}", unknown.join(", ")))
}

fn normalize(edit: &mut Edit) -> Result<()> {
    if let Some(template) = edit.set.get_mut("notes-template") {
        // It is raised inside a lock, which turns it into a 500.
        if let Some(problem) = problem_in_notes(template) {
            return Err(failure!("400 Parameter verification failed.\nnotes-template: {problem}"));
        }
        *template = written_unencoded(template);
    }
    if let Some(retention) = edit.set.get_mut("prune-backups") {
        *retention = edit.fields.reprint("prune-backups", retention, |counts| {
            counts.remove("keep-all");
            if !keeps_some(counts) {
                *counts = map_of([("keep-all", "1")]);
            }
        });
    }
    Ok(())
}

fn save(cluster: &mut Cluster, edit: &mut Edit) -> Result<()> {
    let call = edit.call;
    if edit.delete.contains(&"enabled") {
        return Err(Error::parameter("delete", "unknown option 'enabled'"));
    }
    let job = &mut edit.entry.options;
    check_privileges(cluster, call, job)?;
    let is_chosen = |key: &&str| !matches!(call.text(key), "" | "0");
    match *SELECTIONS.into_iter().filter(is_chosen).collect::<Vec<_>>() {
        [one, other, ..] => return Err(Error::parameter(other, format!("option conflicts with option '{one}'"))),
        [one] => job.retain(|key, _| !SELECTIONS.contains(&key.as_str()) && (key != "exclude" || one == "all")),
        [] => {}
    }
    normalize(edit)?;
    edit.merge()?;

    let job = &mut edit.entry.options;
    if job.contains_key("exclude") {
        if job.contains_key("vmid") {
            return Err(Error::parameter("exclude", "option conflicts with option 'vmid'"));
        }
        if !job.contains_key("pool") {
            job.insert("all".into(), "1".into());
        }
    }
    if SELECTIONS.iter().all(|key| matches!(value_of(job, key), "" | "0")) {
        return Err(Error::parameter("vmid", "property is missing"));
    }
    if !job.contains_key("schedule") {
        return Err(Error::parameter("schedule", "neither 'starttime' nor 'schedule' were set"));
    }
    for (_, guests) in job.iter_mut().filter(|(key, _)| matches!(key.as_str(), "vmid" | "exclude")) {
        *guests = join(split_list(guests), ",");
    }
    job.entry("enabled".into()).or_insert_with(|| "1".into());
    edit.store(cluster);
    Ok(())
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
