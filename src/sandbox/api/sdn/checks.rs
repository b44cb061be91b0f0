//! What a zone, a vnet, a subnet or a controller must satisfy to be staged.

use std::net::IpAddr;

use ipnet::IpNet;

use super::objects::SdnType;
use super::{DNS_SERVERS, IPAMS};
use crate::sandbox::api::sections::check_names;
use crate::sandbox::error::{Error, Result, failure, refuse_if};
use crate::sandbox::state::Cluster;
use crate::sandbox::state::sdn::{key, of_kind};
use crate::sandbox::text::{Map, property, value_of};

/// An object that is built on this one.
pub fn child<'a>(cluster: &'a Cluster, kind: SdnType, id: &str) -> Option<&'a str> {
    let mut objects = cluster.sdn.staged.iter();
    objects.find(|(_, options)| value_of(options, kind.name()) == id).map(|(key, _)| key.1.as_str())
}

/// The zone, the address and the prefix length that a subnet's ID is made of.
pub fn subnet_parts(id: &str) -> [&str; 3] {
    let mut parts = id.split('-');
    [(); 3].map(|()| parts.next().unwrap_or_default())
}

const ONE_PEER_SOURCE: &str = "must have exactly one of peers / fabric defined";

fn has_one_peer_source(options: &Map) -> bool {
    options.contains_key("peers") != options.contains_key("fabric")
}

pub fn controller(cluster: &Cluster, id: &str, options: &Map) -> Result<()> {
    let kind = value_of(options, "type");
    let (required, allowed) = match kind {
        "bgp" => ("asn node peers", "bgp-multipath-as-path-relax ebgp ebgp-multihop loopback"),
        "isis" => ("isis-domain isis-ifaces isis-net node", "loopback"),
        _ if cluster.major < 9 => ("asn peers", ""),
        _ => ("asn", "fabric peers"),
    };
    check_names(options, required, allowed)?;
    if kind == "evpn" {
        let mut others = of_kind(&cluster.sdn.staged, "controllers").into_iter().filter(|(other, _)| *other != id);
        refuse_if!(
            others.any(|(_, other)| value_of(other, "type") == kind),
            "only 1 global evpn controller can be defined"
        );
        refuse_if!(!has_one_peer_source(options), "{ONE_PEER_SOURCE}");
    }
    Ok(())
}

fn evpn_zone(cluster: &Cluster, id: &str, options: &Map) -> Result<()> {
    let name = value_of(options, "controller");
    let controller = cluster.sdn.staged.get(&key("controllers", name));
    let controller = controller.ok_or_else(|| failure!("controller {name} don't exist"))?;
    refuse_if!(value_of(controller, "type") != "evpn", "{name} is not a evpn controller type");
    let vrf = value_of(options, "vrf-vxlan");
    for (other, zone) in of_kind(&cluster.sdn.staged, "zones") {
        refuse_if!(other != id && value_of(zone, "vrf-vxlan") == vrf, "vrf-vxlan {vrf} is already declared in {other}");
    }
    Ok(())
}

pub fn zone(cluster: &Cluster, id: &str, options: &Map) -> Result<()> {
    let (required, own) = match value_of(options, "type") {
        "vlan" => ("bridge", "bridge-disable-mac-learning"),
        "qinq" => ("bridge tag", "bridge-disable-mac-learning vlan-protocol"),
        "vxlan" if cluster.major < 9 => ("peers", "vxlan-port"),
        "vxlan" => ("", "fabric peers vxlan-port"),
        "evpn" => (
            "controller vrf-vxlan",
            "advertise-subnets bridge-disable-mac-learning disable-arp-nd-suppression exitnodes exitnodes-local-routing
             exitnodes-primary mac rt-import vxlan-port",
        ),
        _ => ("", "dhcp"),
    };
    check_names(options, required, &format!("{own} dns dnszone ipam mtu nodes reversedns"))?;
    for (key, server) in ["dns", "reversedns"].into_iter().filter_map(|key| options.get_key_value(key)) {
        if DNS_SERVERS.store.get(cluster, server).is_none() {
            return Err(Error::parameter(key, format!("{server} don't exist")));
        }
    }
    let ipam = value_of(options, "ipam");
    if !ipam.is_empty() && IPAMS.store.get(cluster, ipam).is_none() {
        return Err(Error::parameter("ipam", format!("{ipam} not existing")));
    }
    match value_of(options, "type") {
        "vxlan" if !has_one_peer_source(options) => Err(Error::parameter("peers", ONE_PEER_SOURCE)),
        "evpn" => evpn_zone(cluster, id, options),
        _ => Ok(()),
    }
}

/// A zone that has subnets keeps its IPAM.
pub fn no_subnets(cluster: &Cluster, zone: &str) -> Result<()> {
    if of_kind(&cluster.sdn.staged, "subnets").keys().any(|id| subnet_parts(id)[0] == zone) {
        return Err(Error::parameter("ipam", "can't change ipam if a subnet is already defined in this zone"));
    }
    Ok(())
}

pub fn vnet(cluster: &Cluster, id: &str, options: &Map) -> Result<()> {
    let staged = &cluster.sdn.staged;
    let zone = value_of(options, "zone");
    let type_of = |zone: &str| staged.get(&key("zones", zone)).map(|zone| value_of(zone, "type"));
    let kind = type_of(zone).ok_or_else(|| SdnType::Zone.missing(zone))?;
    if child(cluster, SdnType::Vnet, id).is_some() {
        if staged.get(&key("vnets", id)).is_some_and(|old| value_of(old, "zone") != zone) {
            return Err(Error::parameter("zone", "can't change zone if subnets exists"));
        }
        if value_of(options, "vlanaware") == "1" {
            return Err(Error::parameter("vlanaware", "vlanaware vnet is not compatible with subnets"));
        }
    }
    let tag = value_of(options, "tag").parse::<u32>().ok();
    if kind == "evpn" && tag.is_some() && value_of(options, "vlanaware") == "1" {
        return Err(Error::parameter("vlan-aware", "vlan-aware option can't be enabled with evpn"));
    }
    // A VXLAN tag is unique across zones.
    let is_tunnelled = |zone: &str| matches!(type_of(zone), Some("vxlan" | "evpn"));
    let rival = of_kind(staged, "vnets").into_iter().find(|(other, vnet)| {
        let near = value_of(vnet, "zone") == zone || is_tunnelled(zone) && is_tunnelled(value_of(vnet, "zone"));
        *other != id && near && vnet.get("tag") == options.get("tag")
    });
    let problem = match (kind, tag, rival) {
        ("simple", None, _) => return Ok(()),
        ("simple", ..) => "vlan tag is not allowed on simple zone".to_owned(),
        ("vlan" | "vxlan", None, _) => format!("missing {kind} tag"),
        ("evpn", None, _) => "missing vxlan tag".to_owned(),
        ("vlan" | "qinq", Some(4097..), _) => "vlan tag max value is 4096".to_owned(),
        (_, Some(tag), Some((other, _))) => format!("tag {tag} already exist in vnet {other}"),
        (_, None, Some((other, _))) => format!("tag-less vnet already exists in zone {zone} vnet {other}"),
        _ => return Ok(()),
    };
    Err(Error::parameter("tag", problem))
}

pub fn subnet(cluster: &Cluster, id: &str, options: &Map) -> Result<()> {
    let [zone, address, prefix] = subnet_parts(id);
    let name = value_of(options, "vnet");
    let vnet = cluster.sdn.staged.get(&key("vnets", name)).filter(|vnet| value_of(vnet, "zone") == zone);
    if value_of(vnet.ok_or_else(|| SdnType::Vnet.missing(name))?, "vlanaware") == "1" {
        return Err(Error::parameter("vnet", "you can't add a subnet on a vlanaware vnet"));
    }
    let cidr = format!("{address}/{prefix}");
    let network = cidr.parse::<IpNet>().ok().filter(|network| network.trunc() == *network);
    refuse_if!(network.is_none(), "value does not look like a valid CIDR network");
    let inside = |text: &str| text.parse::<IpAddr>().ok().filter(|ip| network.is_some_and(|net| net.contains(ip)));
    if let Some(gateway) = options.get("gateway").filter(|gateway| inside(gateway).is_none() && prefix != "32") {
        return Err(Error::parameter("gateway", format!("{gateway} is not in subnet {cidr}")));
    }
    let mut taken = Vec::new();
    let refusal = |problem: String| Error::parameter("dhcp-range", problem);
    for range in value_of(options, "dhcp-range").split_terminator('\0') {
        let bound = |name| {
            let text = property(range, name).unwrap_or_default();
            inside(text).ok_or_else(|| refusal(format!("{name} {text} is not in subnet {cidr}")))
        };
        let start = bound("start-address")?;
        let end = bound("end-address")?;
        if start > end {
            return Err(refusal(format!("start-address {start} must be smaller than end-address {end}")));
        }
        if taken.iter().any(|(first, last)| start <= *last && *first <= end) {
            return Err(refusal("dhcp ranges must not overlap".into()));
        }
        taken.push((start, end));
    }
    Ok(())
}
