//! A node's interfaces. Edits go to one staging area that all users share, until someone reloads or reverts.

mod ovs;
mod stacking;

use std::collections::BTreeSet;
use std::net::{Ipv4Addr, Ipv6Addr};

use serde_json::{Value, json};
use similar::TextDiff;

use super::call::{Answer, Call, data, merged, nothing, sparse};
use super::router::{Route, delete, get, post, put};
use crate::sandbox::error::{Error, Result, refuse_if};
use crate::sandbox::jobs::{Job, JobOutcome};
use crate::sandbox::state::Cluster;
use crate::sandbox::state::node::{Interfaces, Node};
use crate::sandbox::text::{Map, is_digits, is_slot, join, split_list, value_of};

/// The names of one address family's options.
struct Family {
    cidr: &'static str,
    address: &'static str,
    netmask: &'static str,
    method: &'static str,
    gateway: &'static str,
}

const IPV4: Family =
    Family { cidr: "cidr", address: "address", netmask: "netmask", method: "method", gateway: "gateway" };
const IPV6: Family =
    Family { cidr: "cidr6", address: "address6", netmask: "netmask6", method: "method6", gateway: "gateway6" };
const FAMILIES: [Family; 2] = [IPV4, IPV6];
const PORT_LISTS: [&str; 4] = ["bridge_ports", "ovs_ports", "slaves", "ovs_bonds"];

pub fn routes() -> Vec<Route> {
    let all = "/nodes/{node}/network";
    let one = "/nodes/{node}/network/{iface}";
    let types = "bridge|bond|eth|alias|vlan|OVSBridge|OVSBond|OVSPort|OVSIntPort|vnet|any_bridge|any_local_bridge";
    let writing = |route: Route| route.needs("/nodes/{node}", "Sys.Modify").without_quorum();
    vec![
        get(all, index).takes(&format!("type@8:{types} type@9:{types}|fabric|include_sdn")),
        get(one, read).needs("/nodes/{node}", "Sys.Audit"),
        writing(post(all, create).takes("+interface !iface:iface")),
        writing(put(one, update).takes("+interface delete:list(id)")),
        writing(delete(one, remove)),
        writing(put(all, reload).takes("regenerate-frr@9:bool")),
        writing(delete(all, revert)),
    ]
}

fn row(node: &Node, name: &str, options: &Map) -> Value {
    let typed =
        |key: &str, value: &str| if matches!(key, "autostart" | "bridge_vlan_aware") { json!(1) } else { json!(value) };
    let mut row = Value::from_iter(options.iter().map(|(key, value)| (key, typed(key, value))));
    let [v4, v6] = ["method", "method6"].map(|key| value_of(options, key) == "static");
    row["families"] = [(v4 || !v6).then_some("inet"), v6.then_some("inet6")].into_iter().flatten().collect();
    // A stanza that names no family, as ifupdown2 allows.
    if let Some(families) = options.get("families") {
        row["families"] = families.split('\0').map(|name| Some(name).filter(|name| !name.is_empty())).collect();
    }
    // Only a real node has these lists.
    for key in ["altnames", "options", "options6"].into_iter().filter(|key| options.contains_key(*key)) {
        row[key] = value_of(options, key).split('\0').collect();
    }
    row["method6"] = options.get("method6").map_or("manual", String::as_str).into();
    let active = node.interfaces.contains_key(name).then_some(1);
    if matches!(value_of(options, "type"), "eth" | "vlan" | "OVSPort") {
        row["exists"] = json!(active);
    }
    let active = active.filter(|_| !node.inactive.contains(name));
    merged(row, sparse(json!({ "active": active })))
}

/// The interfaces as a file, for `changes` to be a diff of.
fn render(interfaces: &Interfaces) -> String {
    let stanzas = interfaces.iter().map(|(name, options)| {
        let lines = options.iter().map(|(key, value)| format!("\t{key} {}\n", value.trim_end()));
        format!("iface {name}\n{}", join(lines, ""))
    });
    join(stanzas, "\n")
}

fn index(cluster: &mut Cluster, call: &Call) -> Result<Answer> {
    let node = cluster.reach(call.node())?;
    let filter = call.text("type");
    let usable = |name: &str| cluster.may(&call.caller, &cluster.bridge_path(name), "SDN.Audit|SDN.Use");
    let own = node.latest().iter().filter(|(name, options)| {
        let kind = value_of(options, "type");
        let is_bridge = matches!(kind, "bridge" | "OVSBridge");
        let wanted = match filter {
            "" | "include_sdn" => true,
            "any_bridge" | "any_local_bridge" => is_bridge,
            _ => kind == filter,
        };
        wanted && (!is_bridge || usable(name))
    });
    let mut rows: Vec<_> =
        own.map(|(name, options)| merged(row(node, name, options), json!({ "iface": name }))).collect();
    if matches!(filter, "any_bridge" | "include_sdn" | "vnet") {
        rows.extend(cluster.vnets_on(call.node()).into_iter().filter(|(name, _)| usable(name)).map(|(name, vnet)| {
            sparse(json!({ "iface": name, "type": "vnet", "active": 1, "comments": vnet.get("alias") }))
        }));
    }
    let old = render(&node.interfaces);
    let new = render(node.latest());
    let file = "/etc/network/interfaces";
    let changes = TextDiff::from_lines(&old, &new).unified_diff().header(file, &format!("{file}.new")).to_string();
    // A diff has its heading only once.
    let own_lines =
        changes.find("@@").filter(|_| !node.captured_changes.is_empty()).map_or(&*changes, |at| &changes[at..]);
    let changes = format!("{}{own_lines}", node.captured_changes);
    Ok(Answer::Envelope(sparse(json!({ "data": rows, "changes": changes }))))
}

fn find<'a>(node: &'a Node, call: &Call) -> Result<&'a Map> {
    node.latest().get(call.text("iface")).ok_or_else(|| Error::parameter("iface", "interface does not exist"))
}

fn read(cluster: &mut Cluster, call: &Call) -> Result<Answer> {
    let node = cluster.reach(call.node())?;
    data(row(node, call.text("iface"), find(node, call)?))
}

fn create(cluster: &mut Cluster, call: &Call) -> Result<Answer> {
    if cluster.reach(call.node())?.latest().contains_key(call.text("iface")) {
        return Err(Error::parameter("iface", "interface already exists"));
    }
    store(cluster, call, Map::new())
}

fn update(cluster: &mut Cluster, call: &Call) -> Result<Answer> {
    let mut options = find(cluster.reach(call.node())?, call)?.clone();
    for key in call.list("delete") {
        options.remove(key);
        for Family { address, netmask, .. } in FAMILIES.into_iter().filter(|family| family.cidr == key) {
            options.retain(|key, _| key != address && key != netmask);
        }
    }
    store(cluster, call, options)
}

fn store(cluster: &mut Cluster, call: &Call, mut options: Map) -> Result<Answer> {
    let name = call.text("iface");
    let mut interfaces = cluster.reach(call.node())?.latest().clone();
    let is_new = interfaces.remove(name).is_none();
    refuse_if!(
        is_new && call.text("type").starts_with("OVS") && !cluster.conditions.has_open_vswitch,
        "Open VSwitch is not installed (need package 'openvswitch-switch')"
    );
    options.remove("families");
    check_conflicts(&interfaces, call)?;
    check_host_address(call)?;
    if is_new {
        ovs::join_bridge(&mut interfaces, call)?;
    }
    options.extend(call.among(&cluster.option_group("interface")));
    FAMILIES.into_iter().try_for_each(|family| set_address(&mut options, call, family))?;
    drop_unwritten_family(&mut options);
    normalize(name, &mut options);
    interfaces.insert(name.to_owned(), options);
    stage(cluster, call, interfaces)
}

fn ports(options: &Map) -> impl Iterator<Item = &str> {
    PORT_LISTS.into_iter().flat_map(|key| split_list(value_of(options, key)))
}

fn check_conflicts(others: &Interfaces, call: &Call) -> Result<()> {
    for (other, options) in others {
        for (key, what) in [("gateway", "gateway"), ("gateway6", "ipv6 gateway")] {
            if call.get(key).is_some() && options.contains_key(key) {
                return Err(Error::parameter(key, format!("Default {what} already exists on interface '{other}'.")));
            }
        }
        for key in PORT_LISTS {
            if let Some(port) = call.list(key).find(|port| ports(options).any(|used| used == *port)) {
                return Err(Error::parameter(key, format!("{port} is already used on interface '{other}'.")));
            }
        }
    }
    Ok(())
}

/// An IPv6 address has to be a global, a unique local or a link-local one, and not one for documentation.
fn check_host_address(call: &Call) -> Result<()> {
    let text = call.get("cidr6").or(call.get("address6")).and_then(|text| text.split('/').next());
    let Some(address) = text.and_then(|text| text.parse::<Ipv6Addr>().ok()) else { return Ok(()) };
    let kind = match address.segments() {
        [0x2001, 0xdb8, ..] => "DOCUMENTATION",
        [0x2002, ..] => "6TO4",
        [0x2000..=0x3fff, ..] => return Ok(()),
        _ if address.is_unique_local() || address.is_unicast_link_local() => return Ok(()),
        _ if address.is_multicast() => "MULTICAST",
        _ if address.is_loopback() => "LOOPBACK",
        _ => "RESERVED",
    };
    Err(Error::parameter("address", format!("{address} with type '{kind}', cannot be used as host IPv6 address.")))
}

/// The method follows from the request alone, so an update that leaves out the address turns it off.
fn set_address(options: &mut Map, call: &Call, family: Family) -> Result<()> {
    let Family { cidr, address, netmask, method, .. } = family;
    if let Some((host, prefix)) = call.text(cidr).split_once('/') {
        if call.get(address).is_some() {
            return Err(Error::parameter(address, format!("{address} conflicts with {cidr}")));
        }
        options.extend([(address.into(), host.into()), (netmask.into(), prefix.into())]);
    } else if call.get(address).is_some() && call.get(netmask).is_none() {
        return Err(Error::parameter(netmask, format!("missing property - '{address}' requires this property")));
    } else if let Ok(mask) = call.text(netmask).parse::<Ipv4Addr>() {
        options.insert(netmask.into(), mask.to_bits().leading_ones().to_string());
    }
    let whole = options.get(address).zip(options.get(netmask)).map(|(host, prefix)| format!("{host}/{prefix}"));
    options.insert(cidr.into(), whole.unwrap_or_default());
    let has_address = call.get(cidr).or(call.get(address)).is_some();
    options.insert(method.into(), if has_address { "static" } else { "manual" }.into());
    Ok(())
}

/// The file gets a stanza for each family that the request has an address of, or else one for IPv4.
fn drop_unwritten_family(options: &mut Map) {
    let unwritten = match FAMILIES.map(|family| value_of(options, family.method) == "static") {
        [_, false] => IPV6,
        [false, true] => IPV4,
        [true, true] => return,
    };
    let Family { cidr, address, netmask, gateway, .. } = unwritten;
    options.retain(|key, _| ![cidr, address, netmask, gateway].contains(&key.as_str()));
}

/// What writing the file and reading it again does to an interface.
fn normalize(name: &str, options: &mut Map) {
    let kind = value_of(options, "type").to_owned();
    let mode = value_of(options, "bond_mode").to_owned();
    let aware = value_of(options, "bridge_vlan_aware") == "1";
    for (key, value) in options.iter_mut() {
        match key.as_str() {
            "bridge_ports" | "slaves" => *value = join(split_list(value).collect::<BTreeSet<_>>(), " "),
            "bridge_vids" => *value = join(split_list(value), " "),
            "comments" | "comments6" => *value = value.lines().flat_map(|line| [line, "\n"]).collect(),
            _ => {}
        }
    }
    options.retain(|key, value| match key.as_str() {
        _ if value.is_empty() => false,
        "autostart" => value == "1",
        "bridge_vlan_aware" | "bridge_vids" => aware && kind == "bridge",
        "bond-primary" => mode == "active-backup",
        "bond_xmit_hash_policy" => matches!(mode.as_str(), "balance-xor" | "802.3ad"),
        _ => true,
    });
    let defaults = match (kind.as_str(), name.rsplit_once('.'), name.strip_prefix("vlan")) {
        ("bridge", ..) => {
            let mut defaults = vec![("bridge_ports", ""), ("bridge_stp", "off"), ("bridge_fd", "0")];
            if aware {
                defaults.push(("bridge_vids", "2-4094"));
            }
            defaults
        }
        ("bond", ..) => vec![("bond_miimon", "100"), ("bond_mode", "balance-rr")],
        ("vlan", Some((device, id)), _) => vec![("vlan-id", id), ("vlan-raw-device", device)],
        ("vlan", _, Some(id)) if is_digits(id) => vec![("vlan-id", id)],
        _ => Vec::new(),
    };
    for (key, value) in defaults {
        options.entry(key.into()).or_insert_with(|| value.into());
    }
}

/// Stages a node's interfaces, provided that each fits those that it is built on.
fn stage(cluster: &mut Cluster, call: &Call, mut interfaces: Interfaces) -> Result<Answer> {
    ovs::settle(&mut interfaces)?;
    stacking::check(&interfaces)?;
    let bundled = interfaces.values().flat_map(|options| ["slaves", "ovs_bonds"].map(|key| value_of(options, key)));
    let slaves = bundled.flat_map(split_list);
    let slaves: BTreeSet<String> = slaves.map(Into::into).collect();
    for (name, options) in &mut interfaces {
        if slaves.contains(name) {
            options.insert("autostart".into(), "1".into());
        }
        // The file does not say what is a bond. Only the name does.
        if value_of(options, "type") == "bond" && !is_slot(name, "bond") {
            options.insert("type".into(), "unknown".into());
        }
    }
    if let Some(node) = cluster.nodes.get_mut(call.node()) {
        node.staged = Some(interfaces);
    }
    nothing()
}

fn remove(cluster: &mut Cluster, call: &Call) -> Result<Answer> {
    let node = cluster.reach(call.node())?;
    let mut interfaces = node.latest().clone();
    interfaces.remove(call.text("iface"));
    ovs::leave_bridge(&mut interfaces, call.text("iface"), find(node, call)?);
    // A physical port loses only its settings.
    if value_of(find(node, call)?, "type") == "eth" {
        interfaces.insert(call.text("iface").to_owned(), Node::bare_port());
    }
    stage(cluster, call, interfaces)
}

fn reload(_: &mut Cluster, call: &Call) -> Result<Answer> {
    let node = call.node().to_owned();
    let job = Job::new(move |cluster| {
        cluster.reload_network(&node)?;
        Ok(JobOutcome::default())
    });
    Ok(Answer::Task(job.task(call.node(), "srvreload", "networking")))
}

fn revert(cluster: &mut Cluster, call: &Call) -> Result<Answer> {
    if let Some(node) = cluster.nodes.get_mut(call.node()) {
        node.staged = None;
        node.captured_changes.clear();
    }
    nothing()
}
