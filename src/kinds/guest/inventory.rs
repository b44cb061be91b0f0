//! A guest as a host that other tools connect to.

use std::net::IpAddr;

use super::config::static_address;
use super::readiness::reported_addresses;
use super::{GuestType, Guests};
use crate::model::Key;
use crate::pve::route;
use crate::resource::{Host, Live, Reader};

impl Guests {
    /// The addresses that a running guest says it has. There are none if it cannot be asked or does not answer.
    async fn ask_for_addresses(&self, reader: &Reader, node: &str, key: &Key, live: &Live) -> Vec<IpAddr> {
        let can_tell = self.guest_type == GuestType::Container || live.attributes.flag("agent.enabled") == Some(true);
        if live.is_stopped || !can_tell {
            return Vec::new();
        }
        let call = self.guest_type.pick("/agent/network-get-interfaces", "/interfaces");
        let reply = reader.get(route!("/nodes/{}/{}/{}", node, self.guest_type.api(), key.id()) + call).await;
        reply.map(|reply| reported_addresses(&reply, &live.attributes)).unwrap_or_default()
    }

    /// IPv4 comes before IPv6, and a static address before one that is reported.
    async fn best_address(&self, reader: &Reader, node: &str, key: &Key, live: &Live) -> Option<IpAddr> {
        let fixed = |family| static_address(&live.attributes, family)?.as_str()?.parse::<IpAddr>().ok();
        if let Some(address) = fixed("ipv4") {
            return Some(address);
        }
        let reported = self.ask_for_addresses(reader, node, key, live).await;
        reported.iter().copied().find(IpAddr::is_ipv4).or(fixed("ipv6")).or(reported.first().copied())
    }

    pub(super) async fn as_host(&self, reader: &Reader, key: &Key, live: &Live, withheld: &[String]) -> Option<Host> {
        let attributes = &live.attributes;
        if attributes.flag("template") == Some(true) {
            return None;
        }
        let node = attributes.text("node")?;
        let is_address = |path: &String| path.ends_with(".ip") || path.ends_with(".ip6");
        let address =
            if withheld.iter().any(is_address) { None } else { self.best_address(reader, node, key, live).await };
        Some(Host {
            vmid: key.vmid()?,
            kind: self.schema.name(),
            name: attributes.text(self.guest_type.pick("name", "hostname")).map(str::to_owned),
            node: node.to_owned(),
            pool: attributes.text("pool").map(str::to_owned),
            tags: attributes.texts("tags").into_iter().map(str::to_owned).collect(),
            is_running: !live.is_stopped,
            address,
        })
    }
}
