//! Fabrics and their nodes, which version 9 has. Each write is checked against all of them.

use std::collections::BTreeSet;
use std::net::{IpAddr, Ipv4Addr};

use ipnet::IpNet;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::check_lock;
use crate::sandbox::api::call::{Answer, Call, data, merged};
use crate::sandbox::api::router::{Route, delete, get, post, put};
use crate::sandbox::api::sections::{check_digest, failed};
use crate::sandbox::error::{Result, failure, refuse_if};
use crate::sandbox::state::Cluster;
use crate::sandbox::state::sdn::{Objects, key, of_kind};
use crate::sandbox::text::{Map, map_of, property, value_of};

const FABRICS: &str = "fabrics";
const NODES: &str = "fabric_nodes";
const READING: &str = "SDN.Audit|SDN.Allocate";
/// A node's address, and the option of its fabric that has to hold it.
const FAMILIES: [(&str, &str); 2] = [("ip", "ip_prefix"), ("ip6", "ip6_prefix")];

pub fn routes() -> Vec<Route> {
    let (fabrics, nodes) = ("/cluster/sdn/fabrics/fabric", "/cluster/sdn/fabrics/node/{fabric_id}");
    let (fabric, node) = (format!("{fabrics}/{{id}}"), format!("{nodes}/{{node_id}}"));
    let of_fabric = [
        put(&fabric, |cluster, call| write(cluster, call, "updating fabric", update_fabric)).takes("+fabrics delete"),
        delete(&fabric, |cluster, call| write(cluster, call, "deleting fabric", remove_fabric)),
    ];
    let of_node = [
        post(nodes, |cluster, call| write(cluster, call, "adding node", add_node)).takes("+fabric-nodes !node_id:node"),
        put(&node, |cluster, call| write(cluster, call, "updating node", update_node)).takes("+fabric-nodes delete"),
        delete(&node, |cluster, call| write(cluster, call, "deleting node", remove_node)),
    ];
    let creation = post(fabrics, |cluster, call| write(cluster, call, "adding fabric", add_fabric))
        .takes("+fabrics !id:re([a-zA-Z0-9][a-zA-Z0-9-]{0,6}[a-zA-Z0-9])")
        .needs("/sdn/fabrics", "SDN.Allocate");
    let of_fabric = of_fabric.map(|route| route.needs("/sdn/fabrics/{id}", "SDN.Allocate"));
    let of_node = of_node
        .map(|route| route.needs("/sdn/fabrics/{fabric_id}", "SDN.Allocate").needs("/nodes/{node_id}", "Sys.Modify"));
    // The published schema gives the deletes no lock token, but they allow any parameter and do read that one.
    let writes = [creation].into_iter().chain(of_fabric).chain(of_node).map(|route| route.takes("digest lock-token"));
    let reads = [
        get("/cluster/sdn/fabrics/all", index),
        get(&fabric, read_fabric).needs("/sdn/fabrics/{id}", READING),
        get(&node, read_node)
            .needs("/sdn/fabrics/{fabric_id}", READING)
            .needs("/nodes/{node_id}", "Sys.Audit|Sys.Modify"),
    ];
    writes.chain(reads.map(|route| route.takes("pending:bool running:bool"))).map(|route| route.since(9)).collect()
}

fn digest(objects: &Objects) -> String {
    hex::encode(Sha256::digest(json!([of_kind(objects, FABRICS), of_kind(objects, NODES)]).to_string()))
}

fn index(cluster: &mut Cluster, call: &Call) -> Result<Answer> {
    let is_running = call.flag("running") && !call.flag("pending");
    let objects = if is_running { &cluster.sdn.running } else { &cluster.sdn.staged };
    let stamp = if is_running { json!({}) } else { json!({ "digest": digest(objects) }) };
    let sees = |fabric: &str| cluster.may(&call.caller, &format!("/sdn/fabrics/{fabric}"), READING);
    let view = |kind: &str, group: &str, id: &str, options: &Map| {
        let fields = cluster.option_group(group);
        let running = cluster.sdn.running.get(&key(kind, id));
        let row = match call.flag("pending") {
            true => super::views::difference(&fields, running, objects.get(&key(kind, id))).unwrap_or_default(),
            false => fields.row(options),
        };
        merged(row, stamp.clone())
    };
    let all = |kind: &str| {
        let mut all = if call.flag("pending") { of_kind(&cluster.sdn.running, kind) } else { Default::default() };
        all.extend(of_kind(objects, kind));
        all
    };
    let fabrics = all(FABRICS).into_iter().filter(|(id, _)| sees(id));
    // Proxmox takes the whole ID, `FABRIC_NODE`, for the name of the node.
    let nodes = all(NODES).into_iter().filter(|(id, node)| {
        sees(value_of(node, "fabric_id")) && cluster.may(&call.caller, &format!("/nodes/{id}"), "Sys.Audit|Sys.Modify")
    });
    let node_view = |(id, node)| {
        let empty = if call.flag("pending") { json!({}) } else { json!({ "interfaces": [] }) };
        merged(empty, view(NODES, "fabric-nodes", id, node))
    };
    data(json!({
        "fabrics": Value::from_iter(fabrics.map(|(id, fabric)| view(FABRICS, "fabrics", id, fabric))),
        "nodes": Value::from_iter(nodes.map(node_view)),
    }))
}

fn read_fabric(cluster: &mut Cluster, call: &Call) -> Result<Answer> {
    let row = cluster.option_group("fabrics").row(&find_fabric(cluster, call.text("id"))?);
    data(merged(row, json!({ "digest": digest(&cluster.sdn.staged) })))
}

fn read_node(cluster: &mut Cluster, call: &Call) -> Result<Answer> {
    let row = cluster.option_group("fabric-nodes").row(&find_node(cluster, call)?);
    data(merged(json!({ "interfaces": [], "digest": digest(&cluster.sdn.staged) }), row))
}

/// Makes a change, and takes it back unless all the fabrics are valid afterwards.
fn write(
    cluster: &mut Cluster,
    call: &Call,
    action: &str,
    change: fn(&mut Cluster, &Call) -> Result<()>,
) -> Result<Answer> {
    let before = cluster.sdn.staged.clone();
    let changed = check_lock(cluster, call)
        .and_then(|()| check_digest(call, &digest(&cluster.sdn.staged)))
        .and_then(|()| change(cluster, call))
        .and_then(|()| validate(&cluster.sdn.staged));
    if changed.is_err() {
        cluster.sdn.staged.replace_rows(before);
    }
    changed.map_err(failed(action))?;
    data("")
}

fn find_fabric(cluster: &Cluster, id: &str) -> Result<Map> {
    let fabric = cluster.sdn.staged.get(&key(FABRICS, id));
    fabric.cloned().ok_or_else(|| failure!("fabric '{id}' does not exist in configuration"))
}

/// `options` after the call, which may unset only what is `deletable`.
fn edited(cluster: &Cluster, call: &Call, group: &str, mut options: Map, deletable: &[&str]) -> Result<Map> {
    let is_other = options.get("protocol").is_some_and(|protocol| protocol != call.text("protocol"));
    refuse_if!(is_other, "node has a different protocol than the referenced fabric");
    options.extend(call.among(&cluster.option_group(group)));
    for option in call.text("delete").split_terminator('\0') {
        refuse_if!(!deletable.contains(&option), "'{option}' cannot be deleted");
        options.remove(option);
    }
    Ok(options)
}

fn add_fabric(cluster: &mut Cluster, call: &Call) -> Result<()> {
    let id = call.text("id");
    refuse_if!(find_fabric(cluster, id).is_ok(), "fabric '{id}' already exists in config");
    let mut options = edited(cluster, call, "fabrics", Map::from([("id".into(), id.into())]), &[])?;
    for (_, prefix) in FAMILIES {
        if let Some(network) = network(&options, prefix) {
            options.insert(prefix.into(), network.trunc().to_string());
        }
    }
    cluster.sdn.staged.insert(key(FABRICS, id), options);
    Ok(())
}

fn update_fabric(cluster: &mut Cluster, call: &Call) -> Result<()> {
    let id = call.text("id");
    let options = edited(cluster, call, "fabrics", find_fabric(cluster, id)?, &["hello_interval", "csnp_interval"])?;
    cluster.sdn.staged.insert(key(FABRICS, id), options);
    Ok(())
}

fn remove_fabric(cluster: &mut Cluster, call: &Call) -> Result<()> {
    let id = call.text("id");
    find_fabric(cluster, id)?;
    let mut going = vec![key(FABRICS, id)];
    for (name, node) in
        of_kind(&cluster.sdn.staged, NODES).into_iter().filter(|(_, it)| value_of(it, "fabric_id") == id)
    {
        let node = value_of(node, "node_id");
        let may = cluster.may(&call.caller, &format!("/nodes/{node}"), "Sys.Modify");
        refuse_if!(!may, "permission check failed: missing 'Sys.Modify' on node {node}");
        going.push(key(NODES, name));
    }
    for (kind, noun) in [("controllers", "EVPN controller"), ("zones", "VXLAN zone")] {
        for (user, options) in of_kind(&cluster.sdn.staged, kind) {
            refuse_if!(value_of(options, "fabric") == id, "this fabric is still used in the {noun} \"{user}\"");
        }
    }
    going.iter().for_each(|key| _ = cluster.sdn.staged.remove(key));
    Ok(())
}

fn node_key(call: &Call) -> (String, String) {
    key(NODES, &format!("{}_{}", call.text("fabric_id"), call.text("node_id")))
}

fn find_node(cluster: &Cluster, call: &Call) -> Result<Map> {
    let (fabric, node) = (call.text("fabric_id"), call.text("node_id"));
    find_fabric(cluster, fabric)?;
    let found = cluster.sdn.staged.get(&node_key(call));
    found.cloned().ok_or_else(|| failure!("node '{node}' does not exist in fabric '{fabric}'"))
}

fn add_node(cluster: &mut Cluster, call: &Call) -> Result<()> {
    let (id, node) = (call.text("fabric_id"), call.text("node_id"));
    let fabric = find_fabric(cluster, id)?;
    refuse_if!(find_node(cluster, call).is_ok(), "node '{node}' already exists in config for fabric {id}");
    let names = [("fabric_id", id), ("node_id", node), ("protocol", value_of(&fabric, "protocol"))];
    let options = edited(cluster, call, "fabric-nodes", map_of(names), &[])?;
    cluster.sdn.staged.insert(node_key(call), options);
    Ok(())
}

fn update_node(cluster: &mut Cluster, call: &Call) -> Result<()> {
    let options = edited(cluster, call, "fabric-nodes", find_node(cluster, call)?, &["interfaces", "ip", "ip6"])?;
    cluster.sdn.staged.insert(node_key(call), options);
    Ok(())
}

fn remove_node(cluster: &mut Cluster, call: &Call) -> Result<()> {
    find_node(cluster, call)?;
    cluster.sdn.staged.remove(&node_key(call));
    Ok(())
}

fn network(fabric: &Map, option: &str) -> Option<IpNet> {
    fabric.get(option)?.parse().ok()
}

fn validate(objects: &Objects) -> Result<()> {
    let fabrics = of_kind(objects, FABRICS);
    let mut areas = BTreeSet::new();
    for (id, fabric) in &fabrics {
        for ((other_id, other), (_, option)) in fabrics.range(..*id).flat_map(|other| FAMILIES.map(|it| (other, it))) {
            if let Some((own, theirs)) = network(fabric, option).zip(network(other, option)) {
                refuse_if!(
                    own.contains(&theirs) || theirs.contains(&own),
                    "IP prefix {own} in fabric '{id}' overlaps with IPv4 prefix {theirs} in fabric '{other_id}'"
                );
            }
        }
        let has_prefix = FAMILIES.iter().any(|(_, option)| fabric.contains_key(*option));
        refuse_if!(!has_prefix, "fabric '{id}' does not have an IP prefix configured");
        if value_of(fabric, "protocol") == "ospf" {
            refuse_if!(fabric.contains_key("ip6_prefix"), "IPv6 is currently not supported for protocol ospf");
            let text = value_of(fabric, "area");
            let area = text.parse().ok().or(text.parse().ok().map(Ipv4Addr::to_bits));
            refuse_if!(!areas.insert(area.ok_or_else(|| failure!("invalid area"))?), "duplicate OSPF area");
        }
    }
    let (mut addresses, mut interfaces) = (BTreeSet::new(), BTreeSet::new());
    for (name, node) in of_kind(objects, NODES) {
        let id = value_of(node, "fabric_id");
        for interface in value_of(node, "interfaces").split_terminator('\0') {
            let is_free = interfaces.insert((value_of(node, "node_id"), property(interface, "name")));
            refuse_if!(!is_free, "interface is already in use by another fabric");
        }
        for (family, option) in FAMILIES {
            let prefix = fabrics.get(id).and_then(|fabric| network(fabric, option));
            match (prefix, node.get(family).and_then(|text| text.parse::<IpAddr>().ok())) {
                (None, None) => {}
                (None, Some(ip)) => {
                    return Err(failure!("fabric '{id}' does not have an IP prefix configured for the node IP {ip}"));
                }
                (Some(prefix), None) => {
                    return Err(failure!(
                        "node '{name}' does not have an IP configured for this fabric prefix {prefix}"
                    ));
                }
                (Some(prefix), Some(ip)) => {
                    refuse_if!(!addresses.insert(ip), "fabric {id} contains nodes with duplicated IPs");
                    refuse_if!(!prefix.contains(&ip), "node IP {ip} is outside the IP prefix {prefix} of the fabric");
                }
            }
        }
    }
    Ok(())
}
