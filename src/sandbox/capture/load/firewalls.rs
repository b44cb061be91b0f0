//! The firewalls of the cluster, its nodes, its guests and its vnets.

use std::collections::BTreeMap;

use serde_json::Value;

use crate::sandbox::capture::Recording;
use crate::sandbox::capture::record::path_of;
use crate::sandbox::capture::rows::{number, options, text, vmid};
use crate::sandbox::state::Cluster;
use crate::sandbox::state::firewall::{CLUSTER, Firewall, List, of_guest};
use crate::sandbox::state::sdn::of_kind;
use crate::sandbox::text::Map;

pub fn load(cluster: &mut Cluster, recording: &Recording) {
    let mut owners = vec![(CLUSTER.to_owned(), "/cluster".to_owned())];
    owners.extend(cluster.nodes.keys().map(|node| (format!("nodes/{node}"), format!("/nodes/{node}"))));
    owners.extend(recording.listed_guests().filter_map(|row| Some((of_guest(vmid(row)?), path_of(row)))));
    let vnets = of_kind(&cluster.sdn.running, "vnets").into_keys();
    owners.extend(vnets.map(|vnet| (format!("vnets/{vnet}"), format!("/cluster/sdn/vnets/{vnet}"))));
    for (key, owner) in owners {
        let path = |part: &str| format!("{owner}/firewall/{part}");
        let alias = |row: &Value| (text(row, "name").to_lowercase(), options(row, &["ipversion"]));
        let firewall = Firewall {
            options: options(recording.get(&path("options")), &[]),
            rules: entries(recording.rows(&path("rules"))),
            aliases: recording.rows(&path("aliases")).iter().map(alias).collect(),
            ipsets: lists(recording, &path("ipset"), "name"),
            groups: lists(recording, &path("groups"), "group"),
        };
        if !firewall.is_empty() {
            cluster.firewalls.insert(key, firewall);
        }
    }
}

/// Rules in their order, or the addresses of an IP set in theirs.
fn entries(rows: &[Value]) -> Vec<Map> {
    let mut ordered = Vec::from_iter(rows);
    ordered.sort_by_cached_key(|row| (number(row, "pos"), text(row, "cidr")));
    ordered.into_iter().map(|row| options(row, &["pos", "ipversion", "errors"])).collect()
}

fn lists(recording: &Recording, path: &str, id: &str) -> BTreeMap<String, List> {
    let list = |row: &Value| {
        let entries = entries(recording.rows(&format!("{path}/{}", text(row, id))));
        (text(row, id).to_lowercase(), List { comment: text(row, "comment"), entries })
    };
    recording.rows(path).iter().map(list).collect()
}
