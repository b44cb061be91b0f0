//! Cluster-wide reads, and the datacenter's options.

use serde_json::{Value, json};

use super::call::{Answer, Call, data, list, merged, nothing, sparse};
use super::router::{Route, get, put};
use super::{nodes, storage};
use crate::sandbox::error::{Error, Result, failure, refuse_if};
use crate::sandbox::state::Cluster;
use crate::sandbox::state::guest::Guest;
use crate::sandbox::state::ha::sid_of;
use crate::sandbox::state::node::CPUS;
use crate::sandbox::text::{property, split_list};

pub fn routes() -> Vec<Route> {
    vec![
        get("/version", version),
        get("/nodes/{node}/version", version),
        get("/cluster/resources", resources).takes("type:vm|storage|node|sdn"),
        get("/cluster/nextid", next_id).takes("vmid:vmid"),
        get("/cluster/status", status).needs("/", "Sys.Audit"),
        get("/cluster/options", options),
        put("/cluster/options", set_options).takes("+datacenter delete:list(id)").needs("/", "Sys.Modify"),
    ]
}

fn version(cluster: &mut Cluster, _: &Call) -> Result<Answer> {
    let (release, version) = if cluster.major == 8 { ("8.4", "8.4.21") } else { ("9.2", "9.2.11") };
    data(json!({ "release": release, "version": version, "repoid": "sandbox" }))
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
            let hastate = cluster.ha.resources.get(&sid_of(guest)).map(|resource| resource.state());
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
    let Some(last) = cluster.listing.statistics.get(vmid) else { return row };
    let statistics = json!({
        "name": last.name, "status": last.status, "template": u8::from(last.template), "maxcpu": last.cpus.min(CPUS),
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
    let bound = |name| cluster.datacenter.get("next-id").and_then(|range| property(range, name)?.parse().ok());
    let (lower, upper) = (bound("lower").unwrap_or(100), bound("upper").unwrap_or(1_000_000));
    let mut taken = cluster.guests.range(lower..).map(|(vmid, _)| *vmid);
    let free = (lower..upper).find(|vmid| taken.next() != Some(*vmid));
    data(free.ok_or_else(|| failure!("unable to get any free VMID in range [{lower}, {upper}]"))?.to_string())
}

fn status(cluster: &mut Cluster, call: &Call) -> Result<Answer> {
    let (count, quorate) = (cluster.nodes.len(), u8::from(cluster.conditions.quorate));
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
    list((count > 1).then_some(whole).into_iter().chain(nodes))
}

/// Property strings read back parsed. A caller without `Sys.Audit` gets only what the web UI needs.
fn options(cluster: &mut Cluster, call: &Call) -> Result<Answer> {
    let fields = &cluster.datacenter_fields;
    let audits = cluster.may(&call.caller, "/", "Sys.Audit");
    let visible =
        cluster.datacenter.iter().filter(|(key, _)| audits || matches!(key.as_str(), "console" | "tag-style"));
    let read = |key: &str, value: &str| match fields.properties_of(key).and_then(|keys| keys.parse(value).ok()) {
        Some(parsed) => json!(parsed),
        None if key == "registered-tags" => split_list(value).collect(),
        None => fields.to_json(key, value),
    };
    let mut options = Value::from_iter(visible.map(|(key, value)| (key, read(key, value))));
    if audits && !cluster.datacenter.contains_key("mac_prefix") {
        options["mac_prefix"] = "BC:24:11".into();
    }
    data(options)
}

fn set_options(cluster: &mut Cluster, call: &Call) -> Result<Answer> {
    let bound = |name| property(call.text("next-id"), name).and_then(|bound| bound.parse::<u32>().ok());
    if let (Some(lower), Some(upper)) = (bound("lower"), bound("upper")) {
        refuse_if!(lower > upper, "lower ({lower}) <= upper ({upper}) boundary rule broken");
    }
    for (key, value) in call.among(&cluster.datacenter_fields) {
        cluster.datacenter.insert(key, value);
    }
    for key in call.list("delete") {
        cluster.datacenter.remove(key);
    }
    nothing()
}
