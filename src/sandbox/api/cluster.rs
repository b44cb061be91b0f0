//! Cluster-wide reads.

use std::ops::Range;

use serde_json::{Value, json};

use super::call::{Answer, Call, data, list, merged, sparse};
use super::router::{Route, get};
use super::{nodes, storage};
use crate::sandbox::error::{Error, Result, failure};
use crate::sandbox::state::Cluster;
use crate::sandbox::state::datacenter::next_id_range;
use crate::sandbox::state::guest::Guest;
use crate::sandbox::state::ha::sid_of;

pub fn routes() -> Vec<Route> {
    vec![
        get("/version", version),
        get("/nodes/{node}/version", version),
        get("/cluster/resources", resources).takes("type:vm|storage|node|sdn"),
        get("/cluster/nextid", next_id).takes("vmid:vmid"),
        get("/cluster/status", status).needs("/", "Sys.Audit"),
        // No job can be made.
    ]
}

fn version(cluster: &mut Cluster, _: &Call) -> Result<Answer> {
    let newest = if cluster.major == 8 { "8.4.21" } else { "9.2.11" };
    let version = cluster.conditions.version.as_deref().unwrap_or(newest);
    let release = version.rsplit_once('.').map_or(version, |(release, _)| release);
    let copy_of = cluster.captured().map(|captured| &captured.recording.get("/version")["repoid"]);
    data(sparse(json!({ "release": release, "version": version, "repoid": "sandbox", "copy_of": copy_of })))
}

fn resources(cluster: &mut Cluster, call: &Call) -> Result<Answer> {
    let cluster = &*cluster;
    let wanted = |kind| call.get("type").is_none_or(|wanted| wanted == kind);
    let may = |path: String, privilege| cluster.may(&call.caller, &path, privilege);
    let mut rows = Vec::new();
    if wanted("pool") {
        let pools = cluster.pools.keys().filter(|id| may(format!("/pool/{id}"), "Pool.Audit"));
        rows.extend(pools.map(|id| json!({ "id": format!("/pool/{id}"), "type": "pool", "pool": id })));
    }
    if wanted("vm") {
        for guest in cluster.guests.values().filter(|guest| may(format!("/vms/{}", guest.vmid), "VM.Audit")) {
            let pool = guest.pool.as_ref().filter(|id| may(format!("/pool/{id}"), "Pool.Audit"));
            let sid = sid_of(guest);
            let lingering = cluster.ha.lingering.get(&sid).map(String::as_str);
            let hastate = lingering.or(cluster.ha.resources.get(&sid).map(|resource| resource.state()));
            let config =
                json!({ "hastate": hastate, "pool": pool, "tags": guest.get("tags"), "lock": guest.get("lock") });
            rows.push(merged(guest_row(cluster, guest), sparse(config)));
        }
    }
    if wanted("node") {
        rows.extend(nodes::rows(cluster, &call.caller));
    }
    if wanted("storage") {
        for id in cluster.storages.keys().filter(|id| may(format!("/storage/{id}"), "Datastore.Audit")) {
            rows.extend(cluster.nodes.keys().filter_map(|node| storage::resource_row(cluster, id, node)));
        }
    }
    if wanted("sdn") && may("/sdn/zones/localnetwork".into(), "SDN.Audit") {
        rows.extend(cluster.nodes.keys().map(|node| {
            let id = format!("sdn/{node}/localnetwork");
            json!({ "id": id, "type": "sdn", "sdn": "localnetwork", "node": node, "status": "ok" })
        }));
    }
    list(rows)
}

/// A guest as cluster-wide lists show it: where it is now, and its statistics as last broadcast.
pub fn guest_row(cluster: &Cluster, guest: &Guest) -> Value {
    let Guest { vmid, kind, node, .. } = guest;
    let id = format!("{}/{vmid}", kind.name());
    let row = json!({ "id": id, "vmid": vmid, "type": kind, "node": node, "status": "unknown" });
    let Some(last) = cluster.listing.statistics.get(vmid).filter(|_| cluster.nodes.contains_key(node)) else {
        return row;
    };
    let statistics = json!({
        "name": last.name, "status": last.status, "template": u8::from(last.template), "maxcpu": last.cpus.min(cluster.cpus(node)),
        "maxmem": last.memory, "maxdisk": last.disk, "uptime": last.uptime, "cpu": 0, "mem": 0, "disk": 0,
    });
    merged(row, statistics)
}

fn next_id(cluster: &mut Cluster, call: &Call) -> Result<Answer> {
    if let Some(vmid) = call.number::<u32>("vmid") {
        if cluster.guests.contains_key(&vmid) {
            return Err(Error::parameter("vmid", format!("VM {vmid} already exists")));
        }
        return data(vmid.to_string());
    }
    let Range { start: lower, end: upper } = next_id_range(cluster.datacenter_option("next-id"));
    let mut taken = cluster.guests.range(lower..).map(|(vmid, _)| *vmid);
    let free = (lower..upper).find(|vmid| taken.next() != Some(*vmid));
    data(free.ok_or_else(|| failure!("unable to get any free VMID in range [{lower}, {upper}]"))?.to_string())
}

fn status(cluster: &mut Cluster, call: &Call) -> Result<Answer> {
    let count = cluster.nodes.len();
    let quorate = u8::from(cluster.conditions.quorate);
    let whole = json!({
        "id": "cluster", "type": "cluster", "name": "sandbox", "nodes": count, "quorate": quorate, "version": count,
    });
    let nodes = cluster.nodes.iter().map(|(name, node)| {
        json!({
            "id": format!("node/{name}"), "type": "node", "name": name, "nodeid": node.number, "ip": node.address(),
            "online": u8::from(cluster.is_online(name)), "local": u8::from(call.contacted_node(cluster) == name),
            "level": "",
        })
    });
    if count > 1 { list([whole].into_iter().chain(nodes)) } else { list(nodes) }
}
