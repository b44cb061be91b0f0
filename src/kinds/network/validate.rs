//! What involves several fields of one block, and needs no cluster.

use std::net::IpAddr;

use ipnet::IpNet;

use super::{ovs, routing_check};
use crate::model::Value;
use crate::schema::{Attributes, Problem, is_blank};

/// Proxmox takes no wider network than this.
pub const SHORTEST_PREFIX: u8 = 8;

/// For each field, the values of another that it goes with.
type Rules = &'static [(&'static str, &'static [&'static str])];

/// Proxmox drops or refuses a field that does not go with the value of `deciding`.
fn only_with(attributes: &Attributes, deciding: &str, rules: Rules) -> Vec<Problem> {
    let value = attributes.value(deciding);
    let text = value.to_text().unwrap_or_default();
    let misfits = rules.iter().filter(|(field, values)| attributes.has(field) && !values.contains(&text.as_str()));
    let problem = |(field, values): &(&str, &[&str])| {
        Problem::new(*field, format!("`{field}` needs `{deciding}` to be {}", values.join(" or "))).in_key()
    };
    misfits.filter(|_| !value.is_unknown()).map(problem).collect()
}

fn required(attributes: &Attributes, what: &str, fields: &[&str]) -> Vec<Problem> {
    let missing = fields.iter().filter(|field| attributes.get(**field).is_none_or(is_blank));
    missing.map(|field| Problem::new("", format!("{what} needs `{field}`"))).collect()
}

/// Proxmox drops the white space at the end of each line of a comment.
pub fn trim_comments(attributes: &mut Attributes) {
    if let Some(text) = attributes.text("comments") {
        let trimmed = text.lines().map(str::trim_end).collect::<Vec<_>>().join("\n");
        attributes.set("comments", Value::from(trimmed).marked(attributes.value("comments").marks));
    }
}

pub fn interface(attributes: &Attributes) -> Vec<Problem> {
    const TYPES: Rules = &[
        ("bridge_ports", &["bridge"]),
        ("bridge_vlan_aware", &["bridge"]),
        ("slaves", &["bond"]),
        ("bond_mode", &["bond", "OVSBond"]),
        ("bond_primary", &["bond"]),
        ("ovs_ports", &["OVSBridge"]),
        ("ovs_bridge", &["OVSBond", "OVSIntPort"]),
        ("ovs_bonds", &["OVSBond"]),
        ("ovs_tag", &["OVSBond", "OVSIntPort", "eth"]),
        ("ovs_options", &["OVSBridge", "OVSBond", "OVSIntPort", "eth"]),
        ("vlan_id", &["vlan"]),
        ("vlan_raw_device", &["vlan"]),
    ];
    const MODES: Rules =
        &[("bond_primary", &["active-backup"]), ("bond_xmit_hash_policy", &["balance-xor", "802.3ad"])];
    let mut problems = if attributes.has("type") { only_with(attributes, "type", TYPES) } else { Vec::new() };
    problems.extend(only_with(attributes, "bond_mode", MODES));
    problems.extend(only_with(attributes, "bridge_vlan_aware", &[("bridge_vids", &["true"])]));
    if attributes.get("bridge_vids").is_some_and(is_blank) {
        problems.push(Problem::new("bridge_vids", "Proxmox would take empty `bridge_vids` for all VLANs"));
    }
    for (gateway, cidr) in [("gateway", "cidr"), ("gateway6", "cidr6")] {
        if attributes.has(gateway) && !attributes.has(cidr) {
            problems.push(Problem::new(gateway, format!("`{gateway}` needs `{cidr}`")).in_key());
        }
    }
    match attributes.text("type") {
        Some("OVSBond") => {
            problems.extend(required(attributes, "an OVS bond", &["ovs_bridge", "ovs_bonds", "bond_mode"]))
        }
        Some("OVSIntPort") => problems.extend(required(attributes, "an OVS internal port", &["ovs_bridge"])),
        _ => {}
    }
    problems.extend(ovs::problems(attributes));
    let Some((name, kind)) = attributes.text("name").zip(attributes.text("type")) else { return problems };
    let numbered = name.strip_prefix("vlan").filter(|id| id.parse::<u16>().is_ok());
    let (device, id) = name.split_once('.').map_or((None, numbered), |(device, id)| (Some(device), Some(id)));
    if kind != "vlan" {
        problems.extend(device.map(|_| Problem::new("name", format!("`{name}` names a VLAN, not a {kind}"))));
        return problems;
    }
    for (field, implied) in [("vlan_raw_device", device), ("vlan_id", id)] {
        match implied.zip(attributes.value(field).to_text()) {
            Some((implied, declared)) if implied != declared => {
                problems.push(Problem::new(field, format!("the name `{name}` says that `{field}` is {implied}")));
            }
            _ if implied.is_none() => {
                problems.extend(required(attributes, &format!("a VLAN named `{name}`"), &[field]))
            }
            _ => {}
        }
    }
    problems
}

pub fn zone(attributes: &Attributes) -> Vec<Problem> {
    const TYPES: Rules = &[
        ("bridge", &["vlan", "qinq"]),
        ("bridge_disable_mac_learning", &["vlan", "qinq", "evpn"]),
        ("tag", &["qinq"]),
        ("vlan_protocol", &["qinq"]),
        ("peers", &["vxlan"]),
        ("fabric", &["vxlan"]),
        ("vxlan_port", &["vxlan", "evpn"]),
        ("controller", &["evpn"]),
        ("vrf_vxlan", &["evpn"]),
        ("mac", &["evpn"]),
        ("exitnodes", &["evpn"]),
        ("exitnodes_primary", &["evpn"]),
        ("exitnodes_local_routing", &["evpn"]),
        ("advertise_subnets", &["evpn"]),
        ("disable_arp_nd_suppression", &["evpn"]),
        ("rt_import", &["evpn"]),
        ("dhcp", &["simple"]),
    ];
    let Some(kind) = attributes.text("type") else { return Vec::new() };
    let needed: &[&str] = match kind {
        "vlan" => &["bridge"],
        "qinq" => &["bridge", "tag"],
        "evpn" => &["controller", "vrf_vxlan"],
        _ => &[],
    };
    let subject = if kind == "evpn" { "an evpn zone".to_owned() } else { format!("a {kind} zone") };
    let mut problems = [only_with(attributes, "type", TYPES), required(attributes, &subject, needed)].concat();
    if kind == "vxlan" {
        problems.extend(routing_check::peer_source(attributes, &subject));
    }
    let is_stray = |node| !attributes.value("exitnodes").is_unknown() && !attributes.texts("exitnodes").contains(&node);
    if attributes.text("exitnodes_primary").is_some_and(is_stray) {
        problems.push(Problem::new("exitnodes_primary", "`exitnodes_primary` has to be one of the `exitnodes`"));
    }
    if attributes.texts("rt_import").iter().flat_map(|it| it.split(':')).any(|half| half.parse::<u32>().is_err()) {
        problems.push(Problem::new("rt_import", "each half of a route target is at most 4294967295"));
    }
    problems
}

/// Also gives `cidr` the one spelling that the key has.
pub fn subnet(attributes: &mut Attributes) -> Vec<Problem> {
    let Some(text) = attributes.text("cidr") else { return Vec::new() };
    let network = match text.parse::<IpNet>() {
        Ok(network) if network == network.trunc() => network,
        Ok(host) => {
            let problem = Problem::new("cidr", "`cidr` is an address within a network, not the network itself");
            return vec![problem.hint(format!("did you mean {}?", host.trunc()))];
        }
        Err(_) => return vec![Problem::new("cidr", "`cidr` lacks its prefix length, as in 192.0.2.0/24")],
    };
    let marks = attributes.value("cidr").marks;
    attributes.set("cidr", Value::from(network.to_string()).marked(marks));
    let address = |value: &Value| value.as_str()?.parse::<IpAddr>().ok();
    let mut problems = Vec::new();
    if network.prefix_len() < SHORTEST_PREFIX {
        problems.push(Problem::new("cidr", format!("`cidr` needs a prefix length of at least {SHORTEST_PREFIX}")));
    }
    // A single IPv4 address is reached through a gateway outside it.
    let is_single = network.addr().is_ipv4() && network.prefix_len() == 32;
    if let Some(gateway) = address(attributes.value("gateway")).filter(|ip| !network.contains(ip) && !is_single) {
        problems.push(Problem::new("gateway", format!("{gateway} is not in {network}")));
    }
    let mut taken: Vec<(IpAddr, IpAddr)> = Vec::new();
    for range in attributes.value("dhcp_ranges").as_items().unwrap_or_default() {
        let bound = |name: &str| address(range.as_map()?.get(name)?);
        let Some((start, end)) = bound("start").zip(bound("end")) else { continue };
        let fault = if !network.contains(&start) || !network.contains(&end) {
            Some(format!("is not in {network}"))
        } else if start > end {
            Some("ends before it starts".to_owned())
        } else {
            taken.iter().any(|(first, last)| start <= *last && *first <= end).then(|| "overlaps another".to_owned())
        };
        problems.extend(fault.map(|fault| Problem::new("dhcp_ranges", format!("the range {start} to {end} {fault}"))));
        taken.push((start, end));
    }
    problems
}
