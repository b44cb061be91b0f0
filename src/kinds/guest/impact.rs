//! Whether a change reaches a running guest at once, by Proxmox's hotplug rules.

use super::config::{Guest, family};
use super::diff::stays_up;
use super::unplug::Unplug;
use super::{Flavour, Guests, seed};
use crate::kinds::{Case, Desired, Diff, Impact, LeafChange, Live};
use crate::model::Value;
use crate::schema::Effect;

impl Guests {
    pub(super) fn label_impacts(&self, case: &Case, desired: &Desired, live: &Live, guest: &Guest, diff: &mut Diff) {
        if !guest.running {
            return;
        }
        if diff.touches("template") && !diff.touches("state") {
            diff.interruption = Some("it has to be shut down for good to become a template".to_owned());
        }
        if !stays_up(case, desired) {
            return;
        }
        let stop = self.must_stop(guest, live, diff);
        let mut unplugged = Vec::new();
        for leaf in &mut diff.leaves {
            if self.takes_back(case, guest, leaf) {
                continue;
            }
            if !self.is_live(live, guest, leaf) || stop.as_ref().is_some_and(|(path, _)| *path == leaf.path) {
                leaf.impact = leaf.impact.max(Impact::Restart);
            } else if let Some(unplug) = self.unplugs(live, leaf) {
                let verb = if leaf.after.is_some() { "changing" } else { "removing" };
                unplugged.push(format!("{verb} {} {}", leaf.path, unplug.effect()));
            }
        }
        if let Some((_, why)) = stop {
            diff.interruption = Some(why.to_owned());
        } else if !unplugged.is_empty() {
            diff.interruption = Some(unplugged.join("; "));
        }
    }

    /// Whether writing these changes leaves anything for a restart to do.
    pub(super) fn leaves_pending(&self, live: &Live, guest: &Guest, diff: &Diff) -> bool {
        diff.leaves.iter().any(|leaf| match leaf.impact {
            Impact::Live => false,
            Impact::Restart => true,
            // A disk is deleted only once it is out of its slot.
            Impact::DataLoss => live.leaves.has(&leaf.path) && !self.is_live(live, guest, leaf),
        })
    }

    /// What writing these changes takes from the running guest at once.
    pub(super) fn unplugged(&self, case: &Case, live: &Live, guest: &Guest, diff: &Diff) -> Vec<Unplug> {
        let at_once = |leaf: &&LeafChange| {
            guest.running && self.is_live(live, guest, leaf) && !self.takes_back(case, guest, leaf)
        };
        diff.leaves.iter().filter(at_once).filter_map(|leaf| self.unplugs(live, leaf)).collect()
    }

    /// The change that Proxmox makes only to a stopped guest, and why.
    pub(super) fn must_stop(&self, guest: &Guest, live: &Live, diff: &Diff) -> Option<(String, &'static str)> {
        let bound_to_host = live.leaves.slots("devices").any(|slot| {
            let passed = ["devices.hostpci", "devices.usb", "devices.virtiofs"].contains(&family(slot));
            passed && live.leaves.text(&format!("{slot}.host")) != Some("spice")
        });
        let reason = |leaf: &LeafChange| match (leaf.path.split('.').collect::<Vec<_>>().as_slice(), self.flavour) {
            (["node"], Flavour::Container) => Some("a container has to be shut down to migrate"),
            (["node"], Flavour::Vm) if bound_to_host => Some("a VM with host devices has to be shut down to migrate"),
            (["disks", _, "storage"], Flavour::Container) | (["disks", "tpmstate0", "storage"], _)
                if leaf.before.is_some() =>
            {
                Some("it has to be shut down for that volume to move")
            }
            (["disks", slot] | ["disks", slot, "volume" | "cdrom"], Flavour::Vm)
                if leaf.before.is_some() || leaf.path.ends_with("cdrom") =>
            {
                let boots =
                    live.leaves.has(&format!("disks.{slot}.volume")) && live.leaves.texts("boot.order").contains(slot);
                (boots && guest.hotplugs("disk")).then_some("a disk that it boots from cannot be pulled while it runs")
            }
            _ => None,
        };
        diff.leaves.iter().filter(|_| guest.running).find_map(|leaf| Some((leaf.path.clone(), reason(leaf)?)))
    }

    fn is_live(&self, live: &Live, guest: &Guest, leaf: &LeafChange) -> bool {
        let path: Vec<&str> = leaf.path.split('.').collect();
        let comes_or_goes = |map: &str, slot: &str| path.len() == 2 || !live.leaves.has(&format!("{map}.{slot}"));
        let is_off = |value: &Option<Value>| value.as_ref().and_then(Value::as_str) == Some("0B");
        let has = |value: &Option<Value>, word: &str| {
            value.iter().flat_map(Value::as_items).flatten().any(|v| v.as_str() == Some(word))
        };
        match (self.flavour, path.as_slice()) {
            (_, ["node"]) => true,
            (Flavour::Vm, ["cloud_init", "iso_storage"]) => leaf.remark == Some(seed::SAME_DATA),
            (Flavour::Vm, ["networks", _, "ip" | "gw" | "ip6" | "gw6"]) => false,
            (Flavour::Vm, ["networks", slot, ..]) if comes_or_goes("networks", slot) => guest.hotplugs("network"),
            (Flavour::Vm, ["networks", _, "model" | "mac" | "queues" | "mtu"]) => guest.hotplugs("network"),
            // Proxmox stores these at once, and uses them only when it plugs the NIC in.
            (Flavour::Container, ["networks", slot, "mtu" | "trunks"]) => comes_or_goes("networks", slot),
            (Flavour::Vm, ["disks", slot, rest @ ..]) if comes_or_goes("disks", slot) || rest == ["volume"] => {
                ["scsi", "virtio"].contains(&family(slot)) && guest.hotplugs("disk")
            }
            (Flavour::Container, ["disks", slot, ..]) if comes_or_goes("disks", slot) => leaf.after.is_some(),
            (Flavour::Vm, ["balloon"]) => is_off(&leaf.before) == is_off(&leaf.after),
            (Flavour::Vm, ["hotplug"]) => {
                ["cpu", "memory"].iter().all(|word| has(&leaf.before, word) == has(&leaf.after, word))
            }
            _ => match self.schema.chain(&leaf.path).filter_map(|field| field.effect).last() {
                Some(Effect::Live) => true,
                Some(Effect::Hotplug(feature)) => guest.hotplugs(feature),
                None => false,
            },
        }
    }
}
