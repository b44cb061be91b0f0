//! How a guest is doing, from what a plan has read of it anyway.

use super::config::{Guest, static_address};
use super::{GuestContext, GuestType, Guests, cloud_init};
use crate::model::{Stored, Value};
use crate::resource::{Desired, GuestStatus, Live};
use crate::schema::is_within;

/// Whether someone has moved the guest from where pxctl left it, and where its block still wants it.
pub fn was_moved(resource: &GuestContext, desired: &Desired, guest: &Guest) -> bool {
    let left_on = resource.memory.node.as_deref().filter(|_| !resource.is_fresh());
    left_on.is_some_and(|node| node != guest.node && desired.attributes.texts("node").contains(&node))
}

fn has_secret_address(resource: &GuestContext) -> bool {
    let is_address = |path: &str| path.starts_with("networks.") && path.ends_with(".ip");
    let mut declared = resource.goal.desired().into_iter().flat_map(|desired| desired.attributes.iter());
    let mut recorded = resource.record.into_iter().flat_map(|record| &record.attributes);
    declared.any(|(path, value)| is_address(path) && value.marks.is_secret())
        || recorded.any(|(path, kept)| is_address(path) && matches!(kept.value, Some(Stored::Digest(_))))
}

fn undeclared(desired: &Desired, live: &Live) -> Vec<String> {
    let is_empty_drive = |slot: &str| live.attributes.text(&format!("{slot}.cdrom")) == Some("none");
    let slots = live.attributes.slots("disks").chain(live.attributes.slots("networks"));
    slots.filter(|slot| !desired.attributes.has(slot) && !is_empty_drive(slot)).map(str::to_owned).collect()
}

impl Guests {
    pub(super) fn status_of(&self, resource: &GuestContext, live: &Live, guest: &Guest) -> GuestStatus {
        let attributes = &live.attributes;
        let power = match guest.sleep {
            _ if attributes.flag("template") == Some(true) => "template",
            Some(sleep) => sleep.word(),
            None if guest.running => "running",
            None => "stopped",
        };
        let fixed = static_address(attributes, "ipv4").and_then(|address| address.to_text());
        let can_tell = self.guest_type == GuestType::Container || attributes.flag("agent.enabled") == Some(true);
        let mut leased_macs = Vec::new();
        let ipv4 = if has_secret_address(resource) {
            Some(Value::SENSITIVE_TEXT.to_owned())
        } else if fixed.is_some() || power != "running" {
            fixed
        } else {
            let macs = attributes.slots("networks").filter_map(|nic| attributes.text(&format!("{nic}.mac")));
            leased_macs.extend(macs.filter(|_| can_tell).map(str::to_owned));
            resource.memory.ipv4.clone()
        };
        GuestStatus {
            node: guest.node.clone(),
            power,
            ipv4,
            leased_macs,
            tells_through_agent: self.guest_type == GuestType::Vm,
            is_under_ha: guest.ha.manages,
            lock: guest.config.get("lock").map(str::to_owned),
            pending: if guest.running { self.awaiting_restart(resource, live, guest) } else { Vec::new() },
            undeclared: resource.goal.desired().map(|desired| undeclared(desired, live)).unwrap_or_default(),
        }
    }

    /// The paths that a restart would put in force. A slot stands for all that is in it.
    fn awaiting_restart(&self, resource: &GuestContext, live: &Live, guest: &Guest) -> Vec<String> {
        let (ours, foreign) = self.pending(resource, live, guest);
        let mut paths: Vec<String> = ours.into_iter().chain(foreign).map(|attribute| attribute.path).collect();
        paths.extend(self.stale_paths(resource, live, guest).into_iter().map(str::to_owned));
        if cloud_init::awaits_restart(resource, guest) {
            paths.push("cloud_init".to_owned());
        }
        paths.sort_unstable();
        paths.dedup_by(|later, earlier| is_within(later, earlier));
        paths
    }
}
