//! Nodes, with their settings and their interfaces.

use std::collections::BTreeMap;

use serde_json::Value;

use crate::sandbox::capture::Recording;
use crate::sandbox::capture::rows::{flag, number, options, rows, spelled, text};
use crate::sandbox::state::Cluster;
use crate::sandbox::state::access::Caller;
use crate::sandbox::state::captured::{NodeSize, Space};
use crate::sandbox::state::node::Node;
use crate::sandbox::state::node_settings::{Certificate, Repository, Settings};
use crate::sandbox::text::{Map, map_of, property};

fn listed(recording: &Recording) -> impl Iterator<Item = &Value> {
    recording.rows("/cluster/resources").iter().filter(|row| row["type"] == "node")
}

pub fn load(cluster: &mut Cluster, recording: &Recording) {
    for (row, position) in listed(recording).zip(1..=u8::MAX) {
        let name = text(row, "node");
        let get = |part: &str| recording.get(&format!("/nodes/{name}/{part}"));
        let status = recording.rows("/cluster/status").iter().find(|row| row["id"] == format!("node/{name}"));
        let mut node = Node::new(position);
        node.captured_address = status.and_then(|status| status["ip"].as_str()).map(str::to_owned);
        node.dns = options(get("dns"), &[]);
        node.settings = Settings {
            timezone: get("time")["timezone"].as_str().map(str::to_owned),
            hosts: get("hosts")["data"].as_str().map(str::to_owned),
            options: options(get("config"), &[]),
            repositories: Some(rows(&get("apt/repositories")["files"]).iter().flat_map(repositories).collect()),
            certificate: rows(get("certificates/info")).iter().find_map(custom_certificate),
        };
        let interfaces = rows(get("network"));
        node.interfaces = interfaces.iter().map(|row| (text(row, "iface"), interface(row))).collect();
        node.inactive = interfaces.iter().filter(|row| !flag(row, "active")).map(|row| text(row, "iface")).collect();
        node.captured_changes = spelled(get("network#changes"));
        cluster.nodes.insert(name, node);
    }
}

fn repositories(file: &Value) -> impl Iterator<Item = Repository> {
    rows(&file["repositories"]).iter().map(|entry| Repository {
        path: text(file, "path"),
        uri: spelled(&entry["URIs"][0]),
        components: rows(&entry["Components"]).iter().map(spelled).collect(),
        enabled: flag(entry, "Enabled"),
    })
}

/// No read gives its key.
fn custom_certificate(row: &Value) -> Option<Certificate> {
    (row["filename"] == "pveproxy-ssl.pem").then(|| Certificate { chain: text(row, "pem"), key: String::new() })
}

fn interface(row: &Value) -> Map {
    let mut interface = options(row, &["iface", "active", "exists"]);
    // These can be there and empty.
    for name in ["bridge_ports", "families"].into_iter().filter(|name| !row[*name].is_null()) {
        interface.insert(name.to_owned(), text(row, name));
    }
    interface.retain(|name, value| value != "0" || !matches!(name.as_str(), "autostart" | "bridge_vlan_aware"));
    interface
}

pub fn sizes(cluster: &Cluster, recording: &Recording) -> BTreeMap<String, NodeSize> {
    let size = |row: &Value| {
        let name = text(row, "node");
        let running = cluster.guests.values().filter(|guest| guest.node == name && guest.is_running());
        let simulated = running.fold(0, |sum: u64, guest| sum.saturating_add(guest.memory()));
        let memory = Space { total: number(row, "maxmem")?, used: number(row, "mem")?, simulated };
        Some((name, NodeSize { cpus: number(row, "maxcpu")?, memory }))
    };
    listed(recording).filter_map(size).collect()
}

/// A guest needs its bridge to start, whether or not the caller may see that.
pub fn add_hidden_bridges(cluster: &mut Cluster, recording: &Recording) {
    let caller = Caller::parse(&recording.caller);
    let mut hidden = Vec::new();
    for guest in cluster.guests.values() {
        for bridge in guest.slots("net").filter_map(|(_, nic)| property(nic, "bridge")) {
            let is_visible = cluster.may(&caller, &cluster.bridge_path(bridge), "SDN.Audit|SDN.Use");
            if !is_visible && cluster.check_bridge(&guest.node, bridge).is_err() {
                hidden.push((guest.node.clone(), bridge.to_owned()));
            }
        }
    }
    for (node, bridge) in hidden {
        if let Some(node) = cluster.nodes.get_mut(&node) {
            node.interfaces.insert(bridge, map_of([("type", "bridge"), ("method", "manual")]));
        }
    }
}

pub fn recall(cluster: &mut Cluster, recording: &Recording) {
    let conditions = &mut cluster.conditions;
    conditions.version = recording.get("/version")["version"].as_str().map(str::to_owned);
    conditions.offline =
        listed(recording).filter(|row| row["status"] == "offline").map(|row| text(row, "node")).collect();
    let mut whole = recording.rows("/cluster/status").iter().filter(|row| row["type"] == "cluster");
    conditions.quorate = whole.all(|row| flag(row, "quorate"));
    let lacks = |package: &str| {
        let lists = listed(recording).map(|row| recording.rows(&format!("/nodes/{}/apt/versions", text(row, "node"))));
        let mut packages = lists.flatten().peekable();
        packages.peek().is_some()
            && !packages.any(|row| row["Package"] == package && row["CurrentState"] == "Installed")
    };
    conditions.has_dnsmasq = !lacks("dnsmasq");
    conditions.has_frr = !lacks("frr-pythontools");
    conditions.has_open_vswitch = !lacks("openvswitch-switch");
}
