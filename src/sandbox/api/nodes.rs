//! Nodes: their status and DNS settings.

use serde_json::{Value, json};

use super::call::{Answer, Call, data, list, merged, nothing};
use super::router::{Route, get, put};
use crate::sandbox::error::Result;
use crate::sandbox::generate::now;
use crate::sandbox::http::tls;
use crate::sandbox::state::Cluster;
use crate::sandbox::state::access::Caller;
use crate::sandbox::state::node::MEMORY;
use crate::sandbox::text::GIB;

/// What a node uses with no guests running.
const OWN_MEMORY: u64 = 2 * GIB;

pub fn routes() -> Vec<Route> {
    vec![
        get("/nodes", index),
        get("/nodes/{node}/status", status).needs("/nodes/{node}", "Sys.Audit"),
        get("/nodes/{node}/dns", dns).needs("/nodes/{node}", "Sys.Audit"),
        put("/nodes/{node}/dns", set_dns).takes("!search dns1:ip dns2:ip dns3:ip").needs("/nodes/{node}", "Sys.Modify"),
        get("/nodes/{node}/apt/versions", packages).needs("/nodes/{node}", "Sys.Audit"),
    ]
}

fn total_memory(cluster: &Cluster, node: &str) -> u64 {
    let captured = cluster.captured_size(node).map(|size| size.memory.total);
    cluster.conditions.memory.get(node).copied().or(captured).unwrap_or(MEMORY)
}

fn used_memory(cluster: &Cluster, node: &str) -> u64 {
    let of_guests = cluster.listing.memory.get(node).copied().unwrap_or(0);
    match cluster.captured_size(node) {
        Some(size) => size.memory.used_at(of_guests),
        None => of_guests.saturating_add(OWN_MEMORY),
    }
    .min(total_memory(cluster, node))
}

/// Every node is listed, but its statistics need `Sys.Audit`.
pub fn rows<'a>(cluster: &'a Cluster, caller: &'a Caller) -> impl Iterator<Item = Value> {
    cluster.nodes.iter().map(|(name, node)| {
        let online = cluster.is_online(name);
        let status = if online { "online" } else { "offline" };
        let row = json!({ "id": format!("node/{name}"), "type": "node", "node": name, "status": status });
        if !online || !cluster.may(caller, &format!("/nodes/{name}"), "Sys.Audit") {
            return row;
        }
        let statistics = json!({
            "maxcpu": cluster.cpus(name), "cpu": 0.01, "maxmem": total_memory(cluster, name), "mem": used_memory(cluster, name),
            "maxdisk": 100 * GIB, "disk": 4 * GIB, "uptime": now().saturating_sub(node.booted), "level": "",
        });
        merged(row, statistics)
    })
}

fn index(cluster: &mut Cluster, call: &Call) -> Result<Answer> {
    let served = cluster.nodes.keys().map(|node| json!({ "ssl_fingerprint": tls::served_fingerprint(cluster, node) }));
    list(rows(cluster, &call.caller).zip(served).map(|(row, served)| merged(row, served)))
}

fn status(cluster: &mut Cluster, call: &Call) -> Result<Answer> {
    let total = total_memory(cluster, call.node());
    let used = used_memory(cluster, call.node());
    let cpus = cluster.cpus(call.node());
    data(json!({
        "uptime": now().saturating_sub(cluster.reach(call.node())?.booted),
        "cpu": 0.01,
        "cpuinfo": { "cpus": cpus, "cores": cpus / 2, "sockets": 1, "model": "Simulated CPU" },
        "memory": { "total": total, "used": used, "free": total - used },
    }))
}

/// Of all the packages, only the optional ones that networks need. Each is listed if it is installed.
fn packages(cluster: &mut Cluster, call: &Call) -> Result<Answer> {
    cluster.reach(call.node())?;
    let packages = [
        ("dnsmasq", cluster.conditions.has_dnsmasq),
        ("frr-pythontools", cluster.conditions.has_frr),
        ("openvswitch-switch", cluster.conditions.has_open_vswitch),
    ];
    let installed = packages.into_iter().filter(|(_, is_installed)| *is_installed);
    list(installed.map(|(name, _)| json!({ "Package": name, "CurrentState": "Installed" })))
}

fn dns(cluster: &mut Cluster, call: &Call) -> Result<Answer> {
    data(json!(cluster.reach(call.node())?.dns))
}

/// The servers that are sent replace all of the node's.
fn set_dns(cluster: &mut Cluster, call: &Call) -> Result<Answer> {
    let keys = ["dns1", "dns2", "dns3"];
    let mut sent: Vec<&str> = Vec::new();
    for server in keys.into_iter().filter_map(|key| call.get(key)) {
        if server != "0.0.0.0" && !sent.contains(&server) {
            sent.push(server);
        }
    }
    let search = call.text("search").split_whitespace().next().map(|domain| ("search", domain));
    let dns = keys.into_iter().zip(sent).chain(search).map(|(key, value)| (key.to_owned(), value.to_owned()));
    if let Some(node) = cluster.nodes.get_mut(call.node()) {
        node.dns = dns.collect();
    }
    nothing()
}
