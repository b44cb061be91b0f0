//! What a zone, a vnet or a subnet must satisfy to be staged.

use std::net::IpAddr;

use ipnet::IpNet;

use super::DNS_SERVERS;
use super::objects::SdnType;
use crate::sandbox::api::sections::check_names;
use crate::sandbox::error::{Error, Result, refuse_if};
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

pub fn zone(cluster: &Cluster, options: &Map) -> Result<()> {
    let (required, own) = match value_of(options, "type") {
        "vlan" => ("bridge", "bridge-disable-mac-learning"),
        "qinq" => ("bridge tag", "bridge-disable-mac-learning vlan-protocol"),
        "vxlan" => ("peers", "vxlan-port"),
        _ => ("", "dhcp"),
    };
    check_names(options, required, &format!("{own} dns dnszone ipam mtu nodes reversedns"))?;
    for (key, server) in ["dns", "reversedns"].into_iter().filter_map(|key| options.get_key_value(key)) {
        if DNS_SERVERS.store.get(cluster, server).is_none() {
            return Err(Error::parameter(key, format!("{server} don't exist")));
        }
    }
    let ipam = value_of(options, "ipam");
    if matches!(ipam, "" | "pve") { Ok(()) } else { Err(Error::parameter("ipam", format!("{ipam} not existing"))) }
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
    // A VXLAN tag is unique across zones.
    let rival = of_kind(staged, "vnets").into_iter().find(|(other, vnet)| {
        let near = value_of(vnet, "zone") == zone || (kind == "vxlan" && type_of(value_of(vnet, "zone")) == Some(kind));
        *other != id && near && vnet.get("tag") == options.get("tag")
    });
    let problem = match (kind, tag, rival) {
        ("simple", None, _) => return Ok(()),
        ("simple", ..) => "vlan tag is not allowed on simple zone".to_owned(),
        ("vlan" | "vxlan", None, _) => format!("missing {kind} tag"),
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
