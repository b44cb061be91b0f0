//! What routed SDN needs of the nodes: FRR, and a route to its peers. Proxmox finds out only when it reloads them.

use std::collections::BTreeMap;
use std::net::IpAddr;

use ipnet::IpNet;

use super::config::Level;
use super::fabric;
use super::interface::sees_all_bridges;
use super::node::{Interface, Network, lacks_package};
use crate::kinds::names::ROUTES;
use crate::model::Key;
use crate::pve::{Cluster, Result};
use crate::resource::permissions::Permissions;
use crate::resource::preflight::Preflight;
use crate::resource::{Member, Reader, row};
use crate::schema::{Attributes, Problem};

/// Proxmox does not list `frr` among a node's packages. This one depends on it.
const FRR_PACKAGE: &str = "frr-pythontools";

/// The names that an interface's attributes and columns have for one family of addresses.
struct Family {
    cidr: &'static str,
    gateway: &'static str,
    method: &'static str,
    /// The lines of its stanza that Proxmox does not understand.
    other_lines: &'static str,
}

const IPV4: Family = Family { cidr: "cidr", gateway: "gateway", method: "method", other_lines: "options" };
const IPV6: Family = Family { cidr: "cidr6", gateway: "gateway6", method: "method6", other_lines: "options6" };

impl Family {
    fn of(address: IpAddr) -> Self {
        if address.is_ipv4() { IPV4 } else { IPV6 }
    }

    /// Each interface of `node` that has an address of this family provides this key.
    fn routes_key(&self, node: &str) -> Key {
        Key::new(ROUTES.on_node(node), self.cidr)
    }

    /// So does each such interface of any node. An object waits for this one, so that its record names no node.
    fn any_routes_key(&self) -> Key {
        Key::new(ROUTES, self.cidr)
    }

    fn network_of(&self, interface: &Interface) -> Option<IpNet> {
        interface.attributes.text(self.cidr)?.parse().ok()
    }

    /// A lease or a hand-written line may bring any route.
    fn may_reach(&self, interface: &Interface, peer: IpAddr) -> bool {
        let has_lines = |column: &str| interface.row.get(column).and_then(row::text).is_some_and(|it| !it.is_empty());
        self.network_of(interface).is_some_and(|network| network.contains(&peer))
            || interface.attributes.has(self.gateway)
            || interface.dynamic_method(self.method).is_some()
            || [IPV4, IPV6].iter().any(|family| has_lines(family.other_lines))
    }
}

/// The keys that stand for the routes which an interface of `node` gives it.
pub fn routes_of(node: &str, interface: &Attributes) -> impl Iterator<Item = Key> {
    let families = [IPV4, IPV6].into_iter().filter(|family| interface.has(family.cidr));
    families.flat_map(move |family| [family.routes_key(node), family.any_routes_key()])
}

/// The key of the routes that an SDN object has to wait for.
pub fn routes_awaited(object: &Attributes) -> Option<Key> {
    peers(object).first().map(|peer| Family::of(*peer).any_routes_key())
}

fn peers(object: &Attributes) -> Vec<IpAddr> {
    object.texts("peers").into_iter().filter_map(|peer| peer.parse().ok()).collect()
}

/// The nodes that are given the configuration of a zone, a controller or a fabric.
fn nodes_of<'a>(level: Level, object: &'a Attributes, cluster: &'a Cluster) -> Vec<&'a str> {
    let mut nodes: Vec<&str> = match level {
        Level::Fabric => fabric::nodes(object).map(|(node, _)| node).collect(),
        _ if object.has("node") => object.text("node").into_iter().collect(),
        _ if object.has("nodes") => object.texts("nodes"),
        _ => cluster.online_nodes().collect(),
    };
    nodes.retain(|node| cluster.nodes.get(*node) == Some(&true));
    nodes
}

/// The nodes on which an object does nothing without FRR. An EVPN controller matters only to the nodes of its zones.
fn frr_nodes<'a>(level: Level, object: &'a Attributes, cluster: &'a Cluster) -> Vec<&'a str> {
    match (level, object.text("type")) {
        (Level::Fabric, _) | (Level::Zone, Some("evpn")) | (Level::Controller, Some("bgp" | "isis")) => {
            nodes_of(level, object, cluster)
        }
        _ => Vec::new(),
    }
}

/// Checks the nodes that an object comes to need FRR on. Without it their reload only warns, and nothing is routed.
pub async fn check_frr(preflight: &mut Preflight<'_>, level: Level, present: &Attributes, after: &Attributes) {
    let known = frr_nodes(level, present, preflight.cluster);
    for node in frr_nodes(level, after, preflight.cluster) {
        if !known.contains(&node) && lacks_package(preflight.reader, node, FRR_PACKAGE).await {
            let problem = Problem::new("", format!("this needs FRR on {node}, which lacks the package {FRR_PACKAGE}"));
            preflight.problems.push(problem.hint(format!("run `apt install frr {FRR_PACKAGE}` there")));
        }
    }
}

/// Whether a routing protocol other than that of `own` runs on `node`, and so may give it any route.
fn learns_routes(objects: &BTreeMap<Key, Attributes>, own: &Key, node: &str) -> bool {
    objects.iter().any(|(key, object)| match Level::of(key) {
        Level::Fabric => fabric::node(object, node).is_some(),
        Level::Controller => object.text("node") == Some(node) && (key != own || object.has("loopback")),
        _ => false,
    })
}

/// Proxmox takes a node's own address from among the peers, or else from its route to the first of them.
fn lacks_route(network: &Network, peers: &[IpAddr], first: IpAddr) -> bool {
    let is_peer = |interface| IPV4.network_of(interface).is_some_and(|own| peers.contains(&own.addr()));
    !network.interfaces.values().any(|interface| is_peer(interface) || Family::of(first).may_reach(interface, first))
}

/// The controllers and VXLAN zones among `members` whose peers a node is known to have no route to. Its reload would
/// fail for a controller, and leave out a zone's vnets. `objects` has every object as it will be.
pub async fn unreachable_peers(
    reader: &Reader,
    objects: &BTreeMap<Key, Attributes>,
    members: &[Member<'_>],
) -> Result<Vec<(Key, Problem)>> {
    let (cluster, mut problems) = (reader.cluster(), Vec::new());
    for member in members.iter().filter(|it| ["peers", "node", "nodes"].iter().any(|path| it.diff.touches(path))) {
        let Some(object) = objects.get(member.key) else { continue };
        let peers = peers(object);
        let Some(&first) = peers.first() else { continue };
        let permissions = Permissions::read(reader).await?;
        if !sees_all_bridges(&permissions) {
            break;
        }
        for node in nodes_of(Level::of(member.key), object, &cluster) {
            if !learns_routes(objects, member.key, node)
                && lacks_route(&*Network::read(reader, node).await?, &peers, first)
            {
                let family = Family::of(first);
                let problem = Problem::new("peers", format!("node {node} has no route to the first of the `peers`"))
                    .hint(format!(
                        "give an interface of {node} a `{}` in that network, or a `{}`",
                        family.cidr, family.gateway
                    ));
                problems.push((member.key.clone(), problem.unless(family.routes_key(node))));
            }
        }
    }
    Ok(problems)
}
