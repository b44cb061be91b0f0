//! The built-in IPAM. Its entries are not stored, but follow from the guests in zones that have DHCP.

use std::net::IpAddr;

use ipnet::{IpAddrRange, IpNet, Ipv4AddrRange, Ipv6AddrRange};
use serde_json::{Value, json};

use super::checks::subnet_parts;
use crate::sandbox::api::call::{Answer, Call, list, merged};
use crate::sandbox::capture::text;
use crate::sandbox::error::{Result, refuse_if};
use crate::sandbox::state::Cluster;
use crate::sandbox::state::guest::{Guest, GuestType, volume_of};
use crate::sandbox::state::sdn::{key, of_kind};
use crate::sandbox::text::{Map, property, value_of};

const READING: &str = "SDN.Audit|SDN.Allocate";

fn network_of(subnet: &str) -> Option<IpNet> {
    let [_, address, prefix] = subnet_parts(subnet);
    format!("{address}/{prefix}").parse().ok()
}

fn hands_out_addresses(cluster: &Cluster, subnet: &str) -> bool {
    let zone = cluster.sdn.running.get(&key("zones", subnet_parts(subnet)[0]));
    zone.is_some_and(|zone| value_of(zone, "ipam") == "pve" && zone.contains_key("dhcp"))
}

/// The NICs that have an address of a subnet. Of a vnet's subnets, the first of each family serves them.
fn tenants<'a>(cluster: &'a Cluster, subnet: &str) -> Vec<(&'a Guest, &'a str)> {
    let subnets = of_kind(&cluster.sdn.running, "subnets");
    let Some(vnet) = subnets.get(subnet).map(|options| value_of(options, "vnet")) else { return Vec::new() };
    let first = subnets
        .iter()
        .find(|(other, options)| value_of(options, "vnet") == vnet && other.contains(':') == subnet.contains(':'));
    if !hands_out_addresses(cluster, subnet) || first.is_some_and(|(first, _)| *first != subnet) {
        return Vec::new();
    }
    let nics = cluster.guests.values().flat_map(|guest| guest.slots("net").map(move |(_, nic)| (guest, nic)));
    nics.filter(|(_, nic)| property(nic, "bridge") == Some(vnet)).collect()
}

/// A subnet cannot be deleted while a guest has one of its addresses.
pub fn check_empty(cluster: &Cluster, subnet: &str) -> Result<()> {
    let [_, address, prefix] = subnet_parts(subnet);
    refuse_if!(!tenants(cluster, subnet).is_empty(), "cannot delete subnet '{address}/{prefix}', not empty");
    Ok(())
}

/// The first DHCP range, or without one the whole subnet.
fn addresses(network: IpNet, options: &Map) -> IpAddrRange {
    let range = value_of(options, "dhcp-range").split('\0').next().unwrap_or_default();
    match ["start-address", "end-address"].map(|bound| property(range, bound)?.parse().ok()) {
        [Some(IpAddr::V4(start)), Some(IpAddr::V4(end))] => Ipv4AddrRange::new(start, end).into(),
        [Some(IpAddr::V6(start)), Some(IpAddr::V6(end))] => Ipv6AddrRange::new(start, end).into(),
        _ => network.hosts(),
    }
}

pub fn status(cluster: &mut Cluster, call: &Call) -> Result<Answer> {
    refuse_if!(call.text("ipam") != "pve", "Currently only PVE IPAM is supported!");
    let mut rows = Vec::new();
    for (id, options) in of_kind(&cluster.sdn.running, "subnets") {
        let (zone, vnet) = (subnet_parts(id)[0], value_of(options, "vnet"));
        let is_visible = cluster.may(&call.caller, &format!("/sdn/zones/{zone}/{vnet}"), READING);
        let Some(network) = network_of(id).filter(|_| is_visible && hands_out_addresses(cluster, id)) else { continue };
        let row = |entry| merged(json!({ "zone": zone, "vnet": vnet, "subnet": network.to_string() }), entry);
        let gateway = options.get("gateway");
        rows.extend(gateway.map(|ip| row(json!({ "ip": ip, "gateway": 1 }))));
        let free = addresses(network, options).map(|ip| ip.to_string()).filter(|ip| Some(ip) != gateway);
        for ((guest, nic), ip) in tenants(cluster, id).into_iter().zip(free) {
            let mac = match guest.kind {
                GuestType::Vm => volume_of(nic).split('=').nth(1),
                GuestType::Container => property(nic, "hwaddr"),
            };
            rows.push(row(json!({ "ip": ip, "mac": mac, "vmid": guest.vmid, "hostname": guest.name() })));
        }
    }
    if let Some(captured) = cluster.captured() {
        let kept = Vec::from_iter(captured.ipam_entries(cluster).cloned());
        let is_same =
            |one: &Value, other: &Value| ["vnet", "vmid"].iter().all(|key| text(one, key) == text(other, key));
        rows.retain(|row| !kept.iter().any(|entry| is_same(entry, row)));
        rows.extend(kept);
    }
    list(rows)
}
