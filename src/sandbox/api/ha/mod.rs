//! High availability: its resources, and the requests that power and migration calls turn into.

pub mod affinity;
mod groups;
pub mod manager;
mod rules;

use serde_json::{Value, json};

pub use self::groups::GROUPS;
pub use self::rules::RULES;
use super::call::{Answer, Call, data, list, merged, nothing};
use super::router::{Route, delete, get, post, put};
use super::sections::{Endpoint, check_digest, digest, edited, failed};
use crate::sandbox::error::{Error, Result, failure, refuse_if};
use crate::sandbox::jobs::{Job, JobOutcome};
use crate::sandbox::state::Cluster;
use crate::sandbox::state::ha::{Resource, sid_of};

const READ: Endpoint = Endpoint::needs("/", "Sys.Audit");
const WRITE: Endpoint = Endpoint::needs("/", "Sys.Console");

pub fn routes() -> Vec<Route> {
    let all = "/cluster/ha/resources";
    let one = "/cluster/ha/resources/{sid}";
    let sid = r"!sid:re(((vm|ct):)?\d+)";
    let routes = [
        get(all, index).takes("type:ct|vm"),
        get(one, read).takes(sid),
        post(all, create).takes(sid).takes("+ha-resource type:ct|vm"),
        put(one, update).takes(sid).takes("+ha-resource +edit"),
        delete(one, remove).takes(sid).takes("purge@9:bool"),
        post(&format!("{one}/migrate"), migrate).takes(sid).takes("!node:node"),
        post(&format!("{one}/relocate"), migrate).takes(sid).takes("!node:node"),
        get("/cluster/ha/status/current", status),
        get("/cluster/ha/status/manager_status", manager_status),
    ];
    routes.map(|route| route.needs_by_method("/", "Sys.Audit", "Sys.Console")).into()
}

/// A bare VMID stands for whichever kind of guest has it.
fn sid(cluster: &Cluster, call: &Call) -> Result<String> {
    let sent = call.text("sid");
    if sent.contains(':') {
        return Ok(sent.to_owned());
    }
    let guest = call.number::<u32>("sid").and_then(|vmid| cluster.guests.get(&vmid));
    guest.map(sid_of).ok_or_else(|| failure!("unable to detect SID from VMID - VM/CT {sent} does not exist"))
}

fn find<'a>(cluster: &'a Cluster, sid: &str) -> Result<&'a Resource> {
    cluster.ha.resources.get(sid).ok_or_else(|| failure!("no such resource '{sid}'"))
}

fn file_digest(cluster: &Cluster) -> String {
    digest(cluster.ha.resources.iter().map(|(sid, resource)| (sid, json!(resource.options))).collect())
}

fn row(cluster: &Cluster, sid: &str, resource: &Resource, digest: &str) -> Value {
    let names = json!({ "sid": sid, "type": sid.split(':').next(), "digest": digest });
    merged(cluster.option_group("ha-resource").row(&resource.options), names)
}

fn index(cluster: &mut Cluster, call: &Call) -> Result<Answer> {
    let digest = file_digest(cluster);
    let wanted = cluster.ha.resources.iter().filter(|(sid, _)| sid.starts_with(call.text("type")));
    list(wanted.map(|(sid, resource)| row(cluster, sid, resource, &digest)))
}

fn read(cluster: &mut Cluster, call: &Call) -> Result<Answer> {
    let sid = sid(cluster, call)?;
    data(row(cluster, &sid, find(cluster, &sid)?, &file_digest(cluster)))
}

fn store(cluster: &mut Cluster, call: &Call, sid: &str, mut resource: Resource) -> Result<Answer> {
    if let Some(group) = call.get("group") {
        refuse_if!(cluster.uses_ha_rules(), "invalid parameter 'group': ha groups have been migrated to rules");
        // Only an update checks this.
        refuse_if!(call.method == "PUT" && !cluster.ha.groups.contains_key(group), "HA group '{group}' does not exist");
    }
    resource.options = edited(resource.options, call, &cluster.option_group("ha-resource"))?;
    cluster.save_resource(sid, resource);
    nothing()
}

fn create(cluster: &mut Cluster, call: &Call) -> Result<Answer> {
    let sid = sid(cluster, call)?;
    refuse_if!(!sid.starts_with(call.text("type")), "types does not match");
    refuse_if!(cluster.guest_of(&sid).is_none(), "resource '{sid}' does not exist in cluster");
    refuse_if!(cluster.ha.resources.contains_key(&sid), "create resource failed: resource ID '{sid}' already defined");
    store(cluster, call, &sid, Resource::default())
}

fn check_healthy(sid: &str, resource: &Resource) -> Result<()> {
    refuse_if!(resource.state() == "error", "service '{sid}' in error state, must be disabled and fixed first");
    Ok(())
}

fn update(cluster: &mut Cluster, call: &Call) -> Result<Answer> {
    let sid = sid(cluster, call)?;
    let resource = check_digest(call, &file_digest(cluster)).and_then(|()| find(cluster, &sid).cloned());
    let resource = resource.map_err(failed("update resource"))?;
    if call.get("state") != Some("disabled") {
        check_healthy(&sid, &resource)?;
    }
    store(cluster, call, &sid, resource)
}

fn remove(cluster: &mut Cluster, call: &Call) -> Result<Answer> {
    let sid = sid(cluster, call)?;
    let Some(removed) = cluster.ha.resources.remove(&sid) else {
        return Err(failure!("cannot delete service '{sid}', not HA managed!"));
    };
    if let Some(status) = removed.status.filter(|_| cluster.conditions.ha_frozen) {
        cluster.ha.lingering.insert(sid.clone(), status);
    }
    if call.optional_flag("purge").unwrap_or(true) {
        cluster.ha.purge(&sid);
    }
    nothing()
}

fn migrate(cluster: &mut Cluster, call: &Call) -> Result<Answer> {
    let sid = sid(cluster, call)?;
    cluster.check_node_exists(call.node())?;
    submit_request(cluster, &sid, Request::Migrate(call.node().to_owned()))?;
    data(if cluster.major >= 9 { json!({ "sid": sid, "requested-node": call.node() }) } else { Value::Null })
}

fn status(cluster: &mut Cluster, call: &Call) -> Result<Answer> {
    let quorate = cluster.conditions.quorate;
    let quorum = json!({
        "id": "quorum", "type": "quorum", "node": call.contacted_node(cluster), "quorate": u8::from(quorate),
        "status": if quorate { "OK" } else { "No quorum" },
    });
    let services = cluster.ha.resources.iter().filter_map(|(sid, resource)| {
        let node = &cluster.guest_of(sid)?.node;
        let state = resource.state();
        Some(json!({
            "id": format!("service:{sid}"), "type": "service", "sid": sid, "node": node, "state": state,
            "crm_state": state, "request_state": resource.requested(), "status": format!("{sid} ({node}, {state})"),
        }))
    });
    list([quorum].into_iter().chain(services))
}

/// The manager knows of no nodes until it has a resource to manage.
fn manager_status(cluster: &mut Cluster, call: &Call) -> Result<Answer> {
    let known = cluster.nodes.keys().filter(|_| !cluster.ha.resources.is_empty());
    let nodes = known.map(|node| (node, if cluster.is_online(node) { "online" } else { "unknown" }));
    let quorate = u8::from(cluster.conditions.quorate).to_string();
    data(json!({
        "quorum": { "node": call.contacted_node(cluster), "quorate": quorate },
        "manager_status": { "node_status": Value::from_iter(nodes) },
    }))
}

/// What a power or migration call asks the HA manager to do.
pub enum Request {
    Start,
    Shutdown,
    Stop,
    Migrate(String),
}

/// The task that stands in for a call on a managed guest. It ends before anything has happened.
pub fn intercept(cluster: &Cluster, call: &Call, request: Request) -> Option<Answer> {
    let guest = call.guest(cluster).ok()?;
    let sid = cluster.managed(guest).map(|_| sid_of(guest))?;
    let kind = match request {
        Request::Start => "hastart",
        Request::Shutdown | Request::Stop => "hastop",
        Request::Migrate(_) => "hamigrate",
    };
    let job = Job::new(move |cluster| {
        cluster.check_quorum("PUT", "/cluster/ha")?;
        if let Request::Migrate(node) = &request {
            let rivals = affinity::rivals_on(cluster, &sid, node);
            if let Some(rival) = rivals.first() {
                let log = vec![
                    format!("cannot migrate resource '{sid}' to node '{node}':"),
                    format!("- resource '{rival}' on target node '{node}' in negative affinity with resource '{sid}'"),
                ];
                return Err(Error { log, ..failure!("command 'ha-manager migrate {sid} {node}' failed: exit code 2") });
            }
        }
        submit_request(cluster, &sid, request).map(|()| JobOutcome::default())
    });
    Some(Answer::Task(job.task(call.node(), kind, guest.vmid)))
}

fn submit_request(cluster: &mut Cluster, sid: &str, request: Request) -> Result<()> {
    let mut resource = find(cluster, sid)?.clone();
    check_healthy(sid, &resource)?;
    resource.skips_shutdown = matches!(request, Request::Stop);
    match request {
        Request::Migrate(node) => resource.target = Some(node),
        Request::Start => {
            resource.options.insert("state".into(), "started".into());
        }
        Request::Shutdown | Request::Stop => {
            resource.options.insert("state".into(), "stopped".into());
        }
    }
    cluster.save_resource(sid, resource);
    Ok(())
}
