//! The field tables of controllers and fabrics.

use std::sync::LazyLock;

use super::fields::{flag, port};
use crate::kinds::names::{NODE, SDN_FABRIC};
use crate::resource::Lifecycle;
use crate::schema::{Field, Format, Schema, Type, Variant};

pub const CONTROLLER_ID: Type = Type::pattern(
    "[A-Za-z][A-Za-z0-9_-]{0,62}[A-Za-z0-9]",
    "2 to 64 letters, digits, `_` and `-`, starting with a letter",
);
const FABRIC_ID: Type =
    Type::pattern("[A-Za-z0-9][A-Za-z0-9-]{0,6}[A-Za-z0-9]", "2 to 8 letters, digits and inner `-`");
const IPV4_CIDR: Type = Type::Text(Format::Ipv4Config(&[]));
const IPV6_CIDR: Type = Type::Text(Format::Ipv6Config(&[]));

/// The `nodes` of a fabric.
pub static NODES: LazyLock<Type> = LazyLock::new(|| {
    let interface = vec![
        Field::new("name", port(), "An interface of the node. The name alone will do.").required().bare(),
        Field::new("ip", IPV4_CIDR, "An IPv4 address of its own, with the prefix. If not set, it has the node's."),
        Field::new("ip6", IPV6_CIDR, "OpenFabric: the same for IPv6."),
        Field::new("hello_multiplier", Type::Int(2, 100), "OpenFabric: how many hellos a neighbour may miss."),
    ];
    let node = vec![
        Field::new("ip", Type::Text(Format::Ipv4), "The node's address in `ip_prefix`."),
        Field::new("ip6", Type::Text(Format::Ipv6), "The node's address in `ip6_prefix`."),
        Field::new("interfaces", Type::Rows(interface), "Where it looks for neighbours."),
    ];
    Type::Keyed(Format::Id, node)
});

/// The field by which a controller or a zone finds its peers in a fabric.
pub fn fabric_reference(doc: &'static str) -> Field {
    Field::new("fabric", FABRIC_ID, doc).kept().refers_to(SDN_FABRIC).since(9, 0)
}

pub fn controller() -> Schema {
    let entity = Type::pattern(
        r"[0-9A-Fa-f]{2}(\.[0-9A-Fa-f]{4}){3,9}\.[0-9A-Fa-f]{2}",
        "a network entity title, such as 49.0001.1921.6800.2001.00",
    );
    let fields = vec![
        Field::new("name", CONTROLLER_ID, "Its ID, by which zones name it.").wire("controller").identity(),
        Field::variant(&["evpn", "bgp", "isis"], "`evpn` serves EVPN zones. The others route for one node."),
        Field::new("asn", Type::Int(1, 4_294_967_295), "The number of its autonomous system.").kept(),
        Field::new("peers", Type::set(Type::Text(Format::Ip), ','), "The addresses of its BGP peers.").kept(),
        fabric_reference("The fabric whose nodes are its peers, in place of `peers`."),
        Field::new("node", Type::Text(Format::Id), "The node that it runs on.").kept().refers_to(NODE),
        Field::new("loopback", port(), "The interface that has the router's address."),
        flag("ebgp", "Its peers are in other autonomous systems."),
        Field::new("ebgp_multihop", Type::Int(1, 255), "How many hops away those may be.").wire("ebgp-multihop"),
        flag("bgp_multipath_as_path_relax", "Spread traffic over AS paths of equal length.")
            .wire("bgp-multipath-as-path-relax"),
        Field::new("isis_domain", Type::Text(Format::Id), "The name of the IS-IS domain.").wire("isis-domain").kept(),
        Field::new("isis_ifaces", Type::set(port(), ','), "The interfaces that speak IS-IS.")
            .wire("isis-ifaces")
            .kept(),
        Field::new("isis_net", entity, "The node's network entity title.").wire("isis-net").kept(),
        Lifecycle::field(),
    ];
    let variants = vec![
        Variant::new("evpn", "asn", &["peers fabric"]),
        Variant::new("bgp", "node asn peers", &["loopback ebgp ebgp_multihop bgp_multipath_as_path_relax"]),
        Variant::new("isis", "node isis_domain isis_ifaces isis_net", &["loopback"]).since(8, 1),
    ];
    Schema::new("sdn_controller", "A routing protocol that FRR runs for SDN.", fields).variants(variants)
}

pub fn fabric() -> Schema {
    let area = Type::pattern(
        r"0|[1-9][0-9]{0,9}|(0|[1-9][0-9]{0,2})(\.(0|[1-9][0-9]{0,2})){3}",
        "a number or an IPv4 address",
    );
    let fields = vec![
        Field::new("name", FABRIC_ID, "Its ID, by which controllers and zones name it.").wire("id").identity(),
        Field::variant(&["openfabric", "ospf"], "The protocol that finds its routes.").wire("protocol"),
        Field::new("ip_prefix", IPV4_CIDR, "The network of its nodes' IPv4 addresses.").kept(),
        Field::new("ip6_prefix", IPV6_CIDR, "The network of its nodes' IPv6 addresses.").kept(),
        Field::new("area", area, "The OSPF area, which no other fabric may have.").kept(),
        Field::new("hello_interval", Type::Int(1, 600), "The seconds between hellos."),
        Field::new("csnp_interval", Type::Int(1, 600), "The seconds between summaries of all link states."),
        Field::new("nodes", NODES.clone(), "All of its nodes, by name."),
        Lifecycle::field(),
    ];
    let variants = vec![
        Variant::new("openfabric", "", &["ip_prefix ip6_prefix hello_interval csnp_interval"]).since(9, 0),
        Variant::new("ospf", "ip_prefix area", &[]).since(9, 0),
    ];
    Schema::new("sdn_fabric", "A routed network between the nodes, which can carry VXLAN and EVPN.", fields)
        .variants(variants)
}
