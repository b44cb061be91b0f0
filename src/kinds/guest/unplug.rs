//! The changes that take a NIC or a disk from under a running guest. They need `--restart`, but no restart.

use super::config::family;
use super::{GuestType, Guests};
use crate::model::Value;
use crate::resource::{AttributeDiff, Live};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Unplug {
    /// The guest has the NIC again at once, as another card or on another network.
    Replug,
    Nic,
    Disk,
    Usb,
}

impl Unplug {
    /// What it does to the guest.
    pub fn effect(self) -> &'static str {
        match self {
            Self::Replug => "unplugs the NIC and plugs it in again",
            Self::Nic => "takes the running guest off that network",
            Self::Disk => "pulls the disk from the running guest",
            Self::Usb => "pulls the USB device from the running guest",
        }
    }
}

impl Guests {
    /// What a change cuts off if Proxmox makes it at once.
    pub(super) fn unplugs(&self, live: &Live, attribute: &AttributeDiff) -> Option<Unplug> {
        let (map, slot, key) = match attribute.path.split('.').collect::<Vec<_>>()[..] {
            [map, slot] => (map, slot, None),
            [map, slot, key] => (map, slot, Some(key)),
            _ => return None,
        };
        let has = |key: &str| live.attributes.get(&format!("{map}.{slot}.{key}"));
        if !live.attributes.has(&format!("{map}.{slot}")) {
            return None;
        }
        match map {
            "networks" if has("link_down").and_then(Value::as_bool) == Some(true) => None,
            "networks" => self.unplugs_nic(key, attribute),
            "disks" if has("volume").is_some() && matches!(key, None | Some("volume" | "cdrom")) => Some(Unplug::Disk),
            "devices" if family(slot) == "usb" && has("host").and_then(Value::as_str) != Some("spice") => {
                Some(Unplug::Usb)
            }
            _ => None,
        }
    }

    fn unplugs_nic(&self, key: Option<&str>, attribute: &AttributeDiff) -> Option<Unplug> {
        let after = attribute.after.as_ref();
        match (key, self.guest_type) {
            (None, _) => Some(Unplug::Nic),
            (Some("link_down"), _) if after.is_some_and(|down| down.as_bool() != Some(false)) => Some(Unplug::Nic),
            (Some("bridge"), _) if after.is_none() => Some(Unplug::Nic),
            (Some("trunks"), _) if !only_adds(attribute) => Some(Unplug::Nic),
            (Some("bridge" | "tag" | "mac"), _)
            | (Some("model" | "queues" | "mtu"), GuestType::Vm)
            | (Some("name"), GuestType::Container) => Some(Unplug::Replug),
            (Some("ip" | "ip6"), GuestType::Container) => {
                let is_address = |value: Option<&Value>| value.is_some_and(|value| value.as_str() != Some("manual"));
                (is_address(attribute.before.as_ref()) && !is_address(after)).then_some(Unplug::Nic)
            }
            _ => None,
        }
    }
}

/// Whether a list keeps all of its items. A NIC without a list of VLANs may be passing them all.
fn only_adds(attribute: &AttributeDiff) -> bool {
    let [before, after] = [&attribute.before, &attribute.after].map(|list| list.as_ref().and_then(Value::as_items));
    before.zip(after).is_some_and(|(before, after)| before.iter().all(|item| after.contains(item)))
}
