//! Asking a running guest for its addresses, and whether it is ready.

use std::net::IpAddr;
use std::time::Duration;

use super::config::{Guest, family, is_usable, static_address};
use super::{GuestQuery, GuestType, Guests, cloud_init_result};
use crate::pve::{Error, Json, JsonExt, Result};
use crate::resource::{Desired, Next, Reader};
use crate::schema::Attributes;

/// What makes a guest ready after a start.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum WaitFor {
    Running,
    Agent,
    Ip,
    CloudInit,
    Tcp(u16),
}

impl WaitFor {
    pub fn of(desired: &Desired) -> Self {
        match desired.lifecycle.wait_for.as_deref() {
            Some("agent") => Self::Agent,
            Some("ip") => Self::Ip,
            Some("cloud_init") => Self::CloudInit,
            _ => desired.lifecycle.awaited_port().map_or(Self::Running, Self::Tcp),
        }
    }
}

/// Why a guest that was started is not ready.
#[derive(Clone)]
pub enum Unready {
    /// Completes "waiting for …".
    Waiting(String),
    /// It will not become ready.
    Failed(String),
}

impl Unready {
    pub fn waiting(what: &str) -> Self {
        Self::Waiting(what.to_owned())
    }

    pub fn next(&self, limit: Duration) -> Result<Next> {
        match self {
            Self::Waiting(what) => Ok(Next::Wait { what: what.clone(), limit }),
            Self::Failed(message) => Err(Error::other(message)),
        }
    }
}

impl Guests {
    /// Asks a running guest for what is referenced, and if an apply has started it, whether it is ready.
    pub(super) async fn probe(
        &self,
        reader: &Reader,
        query: &GuestQuery<'_>,
        desired: &Desired,
        attributes: &Attributes,
        guest: &mut Guest,
    ) {
        let awaited = reader.is_applying() && query.memory.owed_up;
        let condition = if awaited { WaitFor::of(desired) } else { WaitFor::Running };
        let declared =
            |attribute: &str| static_address(attributes, attribute).and_then(|ip| ip.as_str()?.parse::<IpAddr>().ok());
        let fixed = declared("ipv4").or_else(|| declared("ipv6"));
        let can_tell = self.guest_type == GuestType::Container || attributes.flag("agent.enabled") == Some(true);
        let needs_ipv4 = can_tell && desired.referenced_values.contains("ipv4") && declared("ipv4").is_none();
        let needs_ipv6 = can_tell && desired.referenced_values.contains("ipv6") && declared("ipv6").is_none();
        let asks = match condition {
            WaitFor::Running | WaitFor::CloudInit => false,
            WaitFor::Agent | WaitFor::Ip => true,
            WaitFor::Tcp(_) => fixed.is_none(),
        };
        if condition == WaitFor::CloudInit {
            let is_new = query.record.is_some_and(|record| record.memory.is_new);
            guest.unready = cloud_init_result::read(reader, guest, is_new).await;
            if guest.unready.is_some() {
                return;
            }
        }
        let mut answered = false;
        if can_tell && (asks || needs_ipv4 || needs_ipv6) {
            let reply =
                reader.get(guest.path(self.guest_type.pick("/agent/network-get-interfaces", "/interfaces"))).await;
            answered = reply.is_ok();
            // A NIC whose change is pending still has its old MAC.
            let in_force = guest.config.in_force.as_ref().map(|options| self.flatten(options, ""));
            let hardware = in_force.as_ref().unwrap_or(attributes);
            guest.reported = reply.map(|reply| reported_addresses(&reply, hardware)).unwrap_or_default();
        }
        let address = fixed.or(guest.reported.first().copied());
        let awaits = match (condition, address) {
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
        guest.unready = awaits.map(Unready::Waiting);
    }
}

/// The usable addresses of the guest's own NICs, in slot order. Its bridges and tunnels have other MACs.
pub(super) fn reported_addresses(reply: &Json, attributes: &Attributes) -> Vec<IpAddr> {
    let macs: Vec<&str> =
        attributes.slots("networks").filter_map(|nic| attributes.text(&format!("{nic}.mac"))).collect();
    let has_host_device =
        attributes.slots("devices").any(|slot| ["devices.hostpci", "devices.usb"].contains(&family(slot)));
    let rank = |row: &Json| {
        let mac = row.text("hardware-address").or(row.text("hwaddr"))?;
        let slot = macs.iter().position(|own| own.eq_ignore_ascii_case(mac));
        // The MAC of a card that is passed through is in no config.
        slot.or((has_host_device && is_from_manufacturer(mac)).then_some(macs.len()))
    };
    let rows = reply.get("result").unwrap_or(reply).rows().iter();
    let mut interfaces: Vec<(usize, &Json)> = rows.filter_map(|row| Some((rank(row)?, row))).collect();
    interfaces.sort_by_key(|(rank, _)| *rank);
    let texts = interfaces.into_iter().flat_map(|(_, row)| {
        let listed = row.get("ip-addresses").into_iter().flat_map(JsonExt::rows).filter_map(|ip| ip.text("ip-address"));
        listed.chain(row.text("inet")).chain(row.text("inet6"))
    });
    texts.filter_map(|text| text.split('/').next()?.parse().ok()).filter(is_usable).collect()
}

/// Software that makes a MAC up sets the bit for "locally administered". Tunnels have none, or one of zeros.
fn is_from_manufacturer(mac: &str) -> bool {
    let first = mac.split(':').next().and_then(|octet| u8::from_str_radix(octet, 16).ok());
    first.is_some_and(|octet| octet & 2 == 0) && mac.contains(|digit| !matches!(digit, '0' | ':'))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn addresses(slots: &[&str], interfaces: &[(&str, &str)]) -> Vec<String> {
        let mut attributes = Attributes::default();
        slots.iter().for_each(|slot| attributes.set(*slot, true));
        attributes.set("networks.net0.mac", "BC:24:11:00:00:01");
        let row = |(mac, ip): &(&str, &str)| json!({ "hardware-address": mac, "ip-addresses": [{ "ip-address": ip }] });
        let reply = json!({ "result": interfaces.iter().map(row).collect::<Vec<_>>() });
        reported_addresses(&reply, &attributes).iter().map(ToString::to_string).collect()
    }

    const DOCKER: (&str, &str) = ("02:42:00:00:00:01", "172.17.0.1");
    const TUNNEL: (&str, &str) = ("00:00:00:00:00:00", "10.244.0.1");
    const CARD: (&str, &str) = ("a0:36:9f:00:00:01", "203.0.113.7");

    #[test]
    fn only_a_usable_address_of_an_own_nic_counts() {
        let own = |address| addresses(&["networks.net0"], &[DOCKER, TUNNEL, CARD, ("bc:24:11:00:00:01", address)]);
        assert_eq!(own("198.51.100.9"), ["198.51.100.9"]);
        assert_eq!(own("2001:db8::9"), ["2001:db8::9"]);
        for address in ["169.254.7.7", "fe80::1", "0.0.0.0"] {
            assert!(own(address).is_empty(), "{address}");
        }
    }

    #[test]
    fn a_card_that_is_passed_through_is_an_own_nic() {
        assert_eq!(addresses(&["devices.hostpci0"], &[DOCKER, TUNNEL, CARD]), ["203.0.113.7"]);
    }
}
