//! The addresses that a running guest reports: a VM through its agent, a container through its host.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use ipnet::IpNet;
use serde_json::{Value, json};

use super::agent;
use crate::sandbox::api::call::{Answer, Call, data, list, nothing, sparse};
use crate::sandbox::error::Result;
use crate::sandbox::state::Cluster;
use crate::sandbox::state::guest::{Guest, GuestType, volume_of};
use crate::sandbox::text::{property, split_slot};

/// A network interface as the guest reports it.
struct Interface {
    name: String,
    mac: String,
    addresses: Vec<IpNet>,
}

pub fn of_vm(cluster: &mut Cluster, call: &Call) -> Result<Answer> {
    let vm = agent::reach(cluster, call, agent::AUDIT)?;
    let rows = interfaces(vm).into_iter().map(|interface| row(&interface, ["ipv4", "ipv6"]));
    data(json!({ "result": Value::from_iter(rows) }))
}

pub fn of_container(cluster: &mut Cluster, call: &Call) -> Result<Answer> {
    let container = call.guest(cluster)?;
    if !container.is_running() {
        return nothing();
    }
    list(interfaces(container).into_iter().map(|interface| {
        // Of several addresses, these two fields hold the last.
        let last = |is_of_family: fn(&IpAddr) -> bool| {
            interface.addresses.iter().rfind(|net| is_of_family(&net.addr())).map(ToString::to_string)
        };
        let mut row = row(&interface, ["inet", "inet6"]);
        row["hwaddr"] = json!(interface.mac);
        row["inet"] = json!(last(IpAddr::is_ipv4));
        row["inet6"] = json!(last(IpAddr::is_ipv6));
        sparse(row)
    }))
}

fn row(interface: &Interface, [v4, v6]: [&str; 2]) -> Value {
    let addresses = interface.addresses.iter().map(|net| {
        let family = if net.addr().is_ipv4() { v4 } else { v6 };
        json!({ "ip-address": net.addr(), "ip-address-type": family, "prefix": net.prefix_len() })
    });
    json!({ "name": interface.name, "hardware-address": interface.mac, "ip-addresses": Value::from_iter(addresses) })
}

fn networks(addresses: impl IntoIterator<Item = (IpAddr, u8)>) -> impl Iterator<Item = IpNet> {
    addresses.into_iter().filter_map(|(address, prefix)| IpNet::new(address, prefix).ok())
}

fn interfaces(guest: &Guest) -> Vec<Interface> {
    let addresses = networks([(Ipv4Addr::LOCALHOST.into(), 8), (Ipv6Addr::LOCALHOST.into(), 128)]).collect();
    let loopback = Interface { name: "lo".into(), mac: "00:00:00:00:00:00".into(), addresses };
    [loopback].into_iter().chain(guest.slots("net").map(|(key, nic)| interface(guest, key, nic))).collect()
}

fn interface(guest: &Guest, key: &str, nic: &str) -> Interface {
    let number = split_slot(key).1.unwrap_or(0);
    let (settings, mac) = match guest.kind {
        GuestType::Vm => {
            let ipconfig = guest.cloudinit_inputs.as_ref().and_then(|inputs| inputs.get(&format!("ipconfig{number}")));
            (ipconfig.map_or("ip=dhcp", String::as_str), volume_of(nic).split('=').nth(1))
        }
        GuestType::Container => (nic, property(nic, "hwaddr")),
    };
    // Leases come from the ranges kept for documentation, and depend only on the VMID and the slot.
    let index = (guest.vmid + number * 127) % 500;
    let [a, b, c] = if index < 250 { [198, 51, 100] } else { [203, 0, 113] };
    let lease4 = (IpAddr::from([a, b, c, (index % 250 + 2) as u8]), 24);
    let lease6 =
        |network: u128| (Ipv6Addr::from(network << 96 | u128::from(number) << 32 | u128::from(guest.vmid)).into(), 64);
    let address = |name, lease| match property(settings, name)? {
        "dhcp" | "auto" => networks([lease]).next(),
        fixed => fixed.parse().ok(),
    };
    let configured = [address("ip", lease4), address("ip6", lease6(0x2001_0db8))].into_iter().flatten();
    let connected = property(nic, "link_down") != Some("1");
    Interface {
        name: property(nic, "name").map_or_else(|| format!("eth{number}"), Into::into),
        mac: mac.unwrap_or_default().to_lowercase(),
        addresses: configured.chain(networks([lease6(0xfe80_0000)])).filter(|_| connected).collect(),
    }
}
