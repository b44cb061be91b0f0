//! Asking a running guest for its addresses, and whether it is ready.

use std::net::IpAddr;

use super::config::{Guest, static_address};
use super::{Flavour, Guests};
use crate::kinds::lifecycle::WaitFor;
use crate::kinds::{Desired, Reader};
use crate::pve::{Json, JsonExt};
use crate::schema::Leaves;

impl Guests {
    /// Asks a running guest for what is referenced, and if it is `awaited`, whether it is ready.
    pub(super) async fn probe(
        &self,
        reader: &Reader,
        desired: &Desired,
        leaves: &Leaves,
        awaited: bool,
        guest: &mut Guest,
    ) {
        let condition = if awaited { desired.lifecycle.wait_for } else { WaitFor::Running };
        let stated = |leaf: &str| static_address(leaves, leaf).and_then(|ip| ip.as_str()?.parse::<IpAddr>().ok());
        let fixed = stated("ipv4").or_else(|| stated("ipv6"));
        let can_tell = self.flavour == Flavour::Container || leaves.flag("agent.enabled") == Some(true);
        let needs_ipv4 = can_tell && desired.wants.ipv4 && stated("ipv4").is_none();
        let needs_ipv6 = can_tell && desired.wants.ipv6 && stated("ipv6").is_none();
        let asks = match condition {
            WaitFor::Running => false,
            WaitFor::Agent | WaitFor::Ip => true,
            WaitFor::Tcp(_) => fixed.is_none(),
        };
        let mut answered = false;
        if can_tell && (asks || needs_ipv4 || needs_ipv6) {
            let reply = reader.get(guest.path(self.flavour.pick("/agent/network-get-interfaces", "/interfaces"))).await;
            answered = reply.is_ok();
            guest.reported = reply.map(|reply| reported_addresses(&reply, leaves)).unwrap_or_default();
        }
        let address = fixed.or(guest.reported.first().copied());
        guest.unready = match (condition, address) {
            _ if !awaited => None,
            (WaitFor::Agent, _) if !answered => Some("its guest agent".to_owned()),
            (WaitFor::Ip, _) if guest.reported.is_empty() => Some("it to report an IP address".to_owned()),
            (WaitFor::Tcp(_), None) => Some("it to report an IP address".to_owned()),
            (WaitFor::Tcp(port), Some(ip)) if !reader.outside.accepts_connections(ip, port).await => {
                Some(format!("TCP port {port}"))
            }
            _ if needs_ipv4 && guest.learned("ipv4").is_none() || needs_ipv6 && guest.reported.is_empty() => {
                Some("it to report the address that the manifest refers to".to_owned())
            }
            _ => None,
        };
    }
}

/// The usable addresses of the guest's own NICs, in slot order. Its bridges and tunnels come after them.
fn reported_addresses(reply: &Json, leaves: &Leaves) -> Vec<IpAddr> {
    let macs: Vec<&str> = leaves.slots("networks").filter_map(|nic| leaves.text(&format!("{nic}.mac"))).collect();
    let mut interfaces: Vec<&Json> = reply.get("result").unwrap_or(reply).rows().iter().collect();
    interfaces.sort_by_key(|row| {
        let mac = row.text("hardware-address").or(row.text("hwaddr")).unwrap_or_default();
        macs.iter().position(|own| own.eq_ignore_ascii_case(mac)).unwrap_or(usize::MAX)
    });
    let texts = interfaces.into_iter().flat_map(|row| {
        let listed = row.get("ip-addresses").into_iter().flat_map(JsonExt::rows).filter_map(|ip| ip.text("ip-address"));
        listed.chain(row.text("inet")).chain(row.text("inet6"))
    });
    let usable = |ip: &IpAddr| match ip {
        IpAddr::V4(ip) => !ip.is_loopback() && !ip.is_link_local(),
        IpAddr::V6(ip) => !ip.is_loopback() && !ip.is_unicast_link_local(),
    };
    texts.filter_map(|text| text.split('/').next()?.parse().ok()).filter(usable).collect()
}
