//! Listing, following and stopping tasks.

use serde_json::{Value, json};

use super::call::{Answer, Call, data, list, merged, nothing, sparse};
use super::router::{Route, delete, get};
use crate::sandbox::error::{Error, Result};
use crate::sandbox::state::Cluster;
use crate::sandbox::state::access::Caller;
use crate::sandbox::state::tasks::TaskRecord;

const PAGE: usize = 50;

pub fn routes() -> Vec<Route> {
    vec![
        get("/cluster/tasks", recent),
        get("/nodes/{node}/tasks", index).takes(
            "errors:bool limit:int(0..) since:int source:archive|active|all start:int(0..) statusfilter typefilter
             until:int userfilter vmid:vmid",
        ),
        get("/nodes/{node}/tasks/{upid}/status", status),
        get("/nodes/{node}/tasks/{upid}/log", log).takes("limit:int(0..) start:int(0..)"),
        delete("/nodes/{node}/tasks/{upid}", stop).without_quorum(),
    ]
}

/// A token's tasks are its user's too.
fn is_own(task: &TaskRecord, caller: &Caller) -> bool {
    task.user == caller.id() || (caller.token.is_none() && Caller::parse(&task.user).user == caller.user)
}

/// The task that the call names, if it is the caller's own or the caller has the privilege.
fn find<'a>(cluster: &'a Cluster, call: &Call, privilege: &str) -> Result<&'a TaskRecord> {
    let upid = call.text("upid");
    let number = match *upid.split(':').collect::<Vec<_>>() {
        ["UPID", _, number, _, _, _, _, _, ""] => u64::from_str_radix(number, 16).ok(),
        _ => None,
    };
    let number = number.ok_or_else(|| Error::parameter("upid", "unable to parse worker upid"))?;
    let task = cluster.tasks.get(number).filter(|task| task.node == call.node() && task.upid() == upid);
    let task = task.ok_or_else(|| Error::parameter("upid", "no such task"))?;
    if !is_own(task, &call.caller) {
        cluster.require(&call.caller, &format!("/nodes/{}", task.node), privilege)?;
    }
    Ok(task)
}

fn identity(task: &TaskRecord) -> Value {
    let Caller { user, token } = Caller::parse(&task.user);
    let row = json!({
        "upid": task.upid(), "node": task.node, "pid": task.number, "pstart": task.number, "starttime": task.started,
        "type": task.kind, "user": user, "tokenid": token,
    });
    merged(sparse(row), json!({ "id": task.id }))
}

/// Only a finished task has its token's name split from the user.
fn row(task: &TaskRecord) -> Value {
    match &task.outcome {
        Some((ended, status)) => merged(identity(task), json!({ "endtime": ended, "status": status })),
        None => sparse(merged(identity(task), json!({ "status": "RUNNING", "user": task.user, "tokenid": null }))),
    }
}

fn status_class(task: &TaskRecord) -> &str {
    match task.outcome.as_ref().map(|(_, status)| status.as_str()) {
        Some("OK") => "ok",
        Some(status) if status.starts_with("WARNINGS: ") => "warning",
        Some("unexpected status") | None => "unknown",
        Some(_) => "error",
    }
}

fn index(cluster: &mut Cluster, call: &Call) -> Result<Answer> {
    let source = call.get("source").unwrap_or("archive");
    let candidates: Box<dyn Iterator<Item = &TaskRecord>> = match call.get("vmid") {
        Some(vmid) => Box::new(cluster.tasks.with_id(vmid)),
        None if source == "active" => Box::new(cluster.tasks.running()),
        None => Box::new(cluster.tasks.all()),
    };
    let audits = cluster.may(&call.caller, &format!("/nodes/{}", call.node()), "Sys.Audit");
    let since = call.number("since").unwrap_or(0);
    let until = call.number("until").unwrap_or(u64::MAX);
    let matching = candidates.take_while(|task| task.started >= since).filter(|task| {
        task.node == call.node()
            && task.started <= until
            && (source == "all" || (source == "active") == task.outcome.is_none())
            && (audits || is_own(task, &call.caller))
            && call.get("typefilter").is_none_or(|kind| kind == task.kind)
            && task.user.to_lowercase().contains(&call.text("userfilter").to_lowercase())
            && !(call.flag("errors") && status_class(task) == "ok")
            && (call.get("statusfilter").is_none()
                || call.list("statusfilter").any(|is| is.eq_ignore_ascii_case(status_class(task))))
    });
    let start = call.number("start").unwrap_or(0);
    let rows: Vec<_> = matching.skip(start).take(call.number("limit").unwrap_or(PAGE)).map(row).collect();
    Ok(Answer::Page { total: start.saturating_add(rows.len()), rows })
}

/// The cluster's recent tasks. As in Proxmox, a token without `Sys.Audit` does not even see its own.
fn recent(cluster: &mut Cluster, call: &Call) -> Result<Answer> {
    let audits = cluster.may(&call.caller, "/", "Sys.Audit");
    let finished = cluster.tasks.all().filter(|task| task.outcome.is_some()).take(25);
    let tasks = cluster.tasks.running().chain(finished);
    list(tasks.filter(|task| audits || (call.caller.token.is_none() && is_own(task, &call.caller))).map(row))
}

fn status(cluster: &mut Cluster, call: &Call) -> Result<Answer> {
    let task = find(cluster, call, "Sys.Audit")?;
    let state = match &task.outcome {
        Some((_, status)) => json!({ "status": "stopped", "exitstatus": status }),
        None => json!({ "status": "running" }),
    };
    data(merged(identity(task), state))
}

fn log(cluster: &mut Cluster, call: &Call) -> Result<Answer> {
    let lines = &find(cluster, call, "Sys.Audit")?.log;
    let limit = call.number("limit").map_or(PAGE, |limit| if limit == 0 { usize::MAX } else { limit });
    let page = lines.iter().zip(1..).skip(call.number("start").unwrap_or(0)).take(limit);
    Ok(Answer::Page { rows: page.map(|(text, n)| json!({ "n": n, "t": text })).collect(), total: lines.len() })
}

fn stop(cluster: &mut Cluster, call: &Call) -> Result<Answer> {
    find(cluster, call, "Sys.Modify")?.interrupt.cancel();
    nothing()
}
