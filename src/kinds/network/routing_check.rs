//! What would make Proxmox refuse a controller, a fabric or an EVPN zone, or accept one that cannot work.

use std::collections::{BTreeMap, BTreeSet};
use std::net::Ipv4Addr;

use super::config::{Level, Objects};
use super::fabric::{self, FAMILIES};
use super::interface::sees_bridge;
use super::node::{Network, port_key};
use crate::model::Key;
use crate::pve::Result;
use crate::resource::preflight::{Preflight, choices};
use crate::resource::{Diff, Member};
use crate::schema::{Attributes, Problem, is_blank};

/// An EVPN controller and a VXLAN zone take exactly one of these.
pub const PEER_SOURCES: [&str; 2] = ["peers", "fabric"];

pub fn declares(attributes: &Attributes, path: &str) -> bool {
    attributes.get(path).is_some_and(|value| !is_blank(value))
}

/// `what` is the object, as a message names it. Needs no cluster.
pub fn peer_source(attributes: &Attributes, what: &str) -> Option<Problem> {
    let is_open = PEER_SOURCES.iter().any(|path| attributes.value(path).is_unknown());
    match PEER_SOURCES.map(|path| declares(attributes, path)) {
        [false, false] => Some(Problem::new("", format!("{what} needs `peers` or `fabric`"))),
        [true, true] if !is_open => {
            Some(Problem::new("fabric", format!("{what} takes `peers` or `fabric`, and not both")).in_key())
        }
        _ => None,
    }
}

/// An OSPF area as a number.
fn area(fabric: &Attributes) -> Option<u32> {
    let text = fabric.text("area")?;
    text.parse().ok().or_else(|| text.parse().ok().map(Ipv4Addr::to_bits))
}

/// The faults within one fabric's block. Needs no cluster.
pub fn fabric_block(attributes: &Attributes) -> Vec<Problem> {
    let mut problems = Vec::new();
    if attributes.text("type") == Some("openfabric") && !FAMILIES.iter().any(|(_, path)| attributes.has(path)) {
        problems.push(Problem::new("", "a fabric needs `ip_prefix` or `ip6_prefix`"));
    }
    for (_, path) in FAMILIES {
        if let Some(host) = fabric::prefix(attributes, path).filter(|prefix| *prefix != prefix.trunc()) {
            let problem =
                Problem::new(path, format!("`{path}` is an address within a network, not the network itself"));
            let is_secret = attributes.value(path).marks.is_secret();
            problems.push(if is_secret { problem } else { problem.hint(format!("did you mean {}?", host.trunc())) });
        }
    }
    if attributes.text("area").is_some() && area(attributes).is_none() {
        problems.push(Problem::new("area", "`area` is a number up to 4294967295, or an IPv4 address"));
    }
    let (mut addresses, is_ospf) = (BTreeMap::new(), attributes.text("type") == Some("ospf"));
    for (name, node) in fabric::nodes(attributes) {
        let mut refuse = |message: String| problems.push(Problem::new(format!("nodes.{name}"), message));
        for address in FAMILIES.iter().filter_map(|(family, _)| fabric::address(node, family)) {
            if let Some(other) = addresses.insert(address, name) {
                refuse(format!("{name} has the same address as {other}"));
            }
        }
        if fabric::interface_names(node).collect::<BTreeSet<_>>().len() < fabric::interfaces(node).len() {
            refuse(format!("{name} has an interface twice"));
        }
        for option in ["ip6", "hello_multiplier"] {
            if is_ospf && fabric::interfaces(node).iter().any(|interface| fabric::cell(interface, option).is_some()) {
                refuse(format!("an interface of an ospf fabric has no `{option}`"));
            }
        }
    }
    problems
}

/// Checks a fabric as `diff` leaves it. Changing or deleting a node takes a privilege on that node.
pub async fn fabric(preflight: &mut Preflight<'_>, present: &Attributes, after: &Attributes) -> Result<()> {
    for (name, _) in fabric::nodes(present).chain(fabric::nodes(after)) {
        if fabric::node(present, name) != fabric::node(after, name) {
            preflight.privilege("", &[&format!("/nodes/{name}")], &["Sys.Modify"]);
        }
    }
    for (name, node) in fabric::nodes(after) {
        let path = format!("nodes.{name}");
        for family @ (address, prefix) in FAMILIES {
            if after.value(prefix).is_unknown() || fabric::fits(after, node, family) {
                continue;
            }
            let message = match after.has(prefix) {
                true => format!("{name} needs an `{address}` within `{prefix}`"),
                false => format!("{name} has an `{address}`, so the fabric needs `{prefix}`"),
            };
            preflight.problems.push(Problem::new(&path, message));
        }
        let is_unchanged = fabric::node(present, name) == Some(node);
        if is_unchanged || !preflight.node(&path, name) || preflight.cluster.is_offline(name) {
            continue;
        }
        // Proxmox takes an interface that is not there, and fails when it reloads the node.
        let network = Network::read(preflight.reader, name).await?;
        for port in fabric::interface_names(node).map(|port| port.split('.').next().unwrap_or(port)) {
            if !network.interfaces.contains_key(port) && sees_bridge(&preflight.permissions, port) {
                let hint = choices(port, "interfaces", network.interfaces.keys().map(String::as_str));
                let problem = Problem::new(&path, format!("node {name} has no interface `{port}`")).hint(hint);
                preflight.problems.push(problem.unless(port_key(name, port)));
            }
        }
    }
    Ok(())
}

/// Why one object cannot exist beside another of its kind, which is called `other_name`.
fn clash(level: Level, own: &Attributes, other: &Attributes, other_name: &str, diff: &Diff) -> Option<Problem> {
    let shares = |path: &str| {
        own.get(path)
            .is_some_and(|it| Some(it.unmarked()) == other.get(path).map(|it| it.unmarked()) && !it.is_unknown())
    };
    let (path, message) = match level {
        Level::Zone if shares("vrf_vxlan") => ("vrf_vxlan", format!("zone {other_name} already has this `vrf_vxlan`")),
        Level::Controller if shares("type") && own.text("type") == Some("evpn") => {
            ("type", format!("a cluster has one EVPN controller, and that is {other_name}"))
        }
        Level::Controller if shares("type") && shares("node") && diff.touches("node") => {
            ("node", format!("this node already has {other_name}, a controller of the same type"))
        }
        Level::Fabric => {
            let overlaps = |path: &&str| {
                let both = fabric::prefix(own, path).zip(fabric::prefix(other, path));
                both.is_some_and(|(own, other)| own.contains(&other) || other.contains(&own))
            };
            if let Some(path) = FAMILIES.map(|(_, path)| path).into_iter().find(overlaps) {
                (path, format!("`{path}` overlaps that of fabric {other_name}"))
            } else if area(own).is_some() && area(own) == area(other) {
                ("area", format!("fabric {other_name} already has this `area`"))
            } else {
                let (node, port) = fabric::ports(own).find(|port| fabric::ports(other).any(|it| it == *port))?;
                ("nodes", format!("{port} of {node} is already in fabric {other_name}"))
            }
        }
        _ => return None,
    };
    Some(Problem::new(path, message))
}

/// The rules between the objects of one kind, and between a zone and its controller. `outcome` has every object as it
/// will be. Members are staged in any order, so each has to fit the others as they are now too.
pub fn together(staged: &Objects, outcome: &BTreeMap<Key, Attributes>, members: &[Member]) -> Vec<(Key, Problem)> {
    let goes = |key: &Key| members.iter().any(|member| member.key == key && member.goes && !member.returns);
    let now = || staged.iter().filter_map(|(key, object)| Some((key, object.staged.as_ref()?)));
    // A removal comes first, unless it has to wait for something that stays to let go.
    let is_removed_first = |key: &Key| {
        let holds = |(user, attributes): (&Key, &Attributes)| {
            !goes(user) && Level::of(user).schema().named(attributes).any(|named| named.key == *key)
        };
        goes(key) && !now().any(holds)
    };
    let mut problems = Vec::new();
    for (member, own) in members.iter().filter_map(|member| Some((member, outcome.get(member.key)?))) {
        let level = Level::of(member.key);
        if matches!(level, Level::Vnet | Level::Subnet) {
            continue;
        }
        let clash_with = |(key, other): (&Key, &Attributes)| {
            let is_peer = key != member.key && Level::of(key) == level;
            if is_peer { clash(level, own, other, key.id(), member.diff) } else { None }
        };
        let passing = || {
            let problem = now().filter(|(key, _)| !is_removed_first(key)).find_map(clash_with)?;
            Some(problem.hint("change or remove that in an earlier apply"))
        };
        problems.extend(outcome.iter().find_map(clash_with).or_else(passing).map(|it| (member.key.clone(), it)));
        let controller = own.text("controller").and_then(|name| outcome.get(&Level::Controller.key(name)));
        if let Some(kind) = controller.and_then(|it| it.text("type")).filter(|kind| *kind != "evpn") {
            let message = format!("`controller` has to be of type evpn, and this one is of type {kind}");
            problems.push((member.key.clone(), Problem::new("controller", message)));
        }
    }
    problems
}
