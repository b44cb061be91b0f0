//! Whether a change reaches a running guest at once, by Proxmox's hotplug rules.

use super::config::{Drive, Guest, family};
use super::diff::stays_up;
use super::unplug::Unplug;
use super::{GuestContext, GuestType, Guests, cloud_init, migration};
use crate::model::Value;
use crate::resource::{AttributeDiff, Desired, Diff, Impact, Live};
use crate::schema::Effect;

impl Guests {
    pub(super) fn label_impacts(
        &self,
        resource: &GuestContext,
        desired: &Desired,
        live: &Live,
        guest: &Guest,
        diff: &mut Diff,
    ) {
        if !guest.running || !stays_up(resource, desired) {
            return;
        }
        let stop = self.must_stop(guest, live, diff);
        let mut unplugged = Vec::new();
        for attribute in &mut diff.attributes {
            if self.takes_back(resource, guest, attribute) {
                continue;
            }
            if !self.is_live(live, guest, attribute) || stop.as_ref().is_some_and(|(path, _)| *path == attribute.path) {
                attribute.impact = attribute.impact.max(Impact::Restart);
            } else if let Some(unplug) = self.unplugs(live, attribute) {
                let verb = if attribute.after.is_some() { "changing" } else { "removing" };
                unplugged.push(format!("{verb} {} {}", attribute.path, unplug.effect()));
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
        diff.attributes.iter().any(|attribute| match attribute.impact {
            Impact::Live => false,
            Impact::Restart => true,
            // A disk is deleted only once it is out of its slot.
            Impact::DataLoss => live.attributes.has(&attribute.path) && !self.is_live(live, guest, attribute),
        })
    }

    /// What writing these changes takes from the running guest at once.
    pub(super) fn unplugged(&self, resource: &GuestContext, live: &Live, guest: &Guest, diff: &Diff) -> Vec<Unplug> {
        let at_once = |attribute: &&AttributeDiff| {
            guest.running && self.is_live(live, guest, attribute) && !self.takes_back(resource, guest, attribute)
        };
        diff.attributes.iter().filter(at_once).filter_map(|attribute| self.unplugs(live, attribute)).collect()
    }

    /// The change that Proxmox makes only to a stopped guest, and why.
    pub(super) fn must_stop(&self, guest: &Guest, live: &Live, diff: &Diff) -> Option<(String, &'static str)> {
        let is_bound = || {
            migration::rules_out_live(&live.attributes) || migration::rules_out_live(&self.attributes_in_force(guest))
        };
        let changes_medium = |slot: &str, key: &str| {
            let in_force = guest.config.current().get(slot).and_then(|text| Drive::parse(slot, text));
            in_force.is_some_and(|drive| drive.is_cdrom != (key == "cdrom"))
        };
        let reason = |attribute: &AttributeDiff| match (
            attribute.path.split('.').collect::<Vec<_>>().as_slice(),
            self.guest_type,
        ) {
            (["node"], GuestType::Container) => Some("a container has to be shut down to migrate"),
            (["node"], GuestType::Vm) if is_bound() => Some("a VM with host devices has to be shut down to migrate"),
            (["disks", slot], GuestType::Vm)
                if diff.touches("node") && attribute.after.is_none() && is_borrowed(guest, slot) =>
            {
                Some("it has to be shut down to leave that drive behind")
            }
            (["disks", slot, key @ ("cdrom" | "volume" | "storage")], GuestType::Vm)
                if attribute.after.is_some() && changes_medium(slot, key) =>
            {
                Some("a drive cannot change between disk and CD-ROM while it runs")
            }
            (["disks", _, "storage"], GuestType::Container) | (["disks", "tpmstate0", "storage"], _)
                if attribute.before.is_some() =>
            {
                Some("it has to be shut down for that volume to move")
            }
            (["disks", slot] | ["disks", slot, "volume" | "cdrom"], GuestType::Vm)
                if attribute.before.is_some() || attribute.path.ends_with("cdrom") =>
            {
                let boots = live.attributes.has(&format!("disks.{slot}.volume"))
                    && live.attributes.texts("boot.order").contains(slot);
                (boots && guest.hotplugs("disk")).then_some("a disk that it boots from cannot be pulled while it runs")
            }
            _ => None,
        };
        diff.attributes
            .iter()
            .filter(|_| guest.running)
            .find_map(|attribute| Some((attribute.path.clone(), reason(attribute)?)))
    }

    fn is_live(&self, live: &Live, guest: &Guest, attribute: &AttributeDiff) -> bool {
        let path: Vec<&str> = attribute.path.split('.').collect();
        let comes_or_goes = |map: &str, slot: &str| path.len() == 2 || !live.attributes.has(&format!("{map}.{slot}"));
        let is_off = |value: &Option<Value>| value.as_ref().and_then(Value::as_str) == Some("0B");
        let has = |value: &Option<Value>, word: &str| {
            value.iter().flat_map(Value::as_items).flatten().any(|v| v.as_str() == Some(word))
        };
        match (self.guest_type, path.as_slice()) {
            (_, ["node"]) => true,
            (GuestType::Vm, ["cloud_init", "iso_storage"]) => attribute.remark == Some(cloud_init::SAME_DATA),
            (GuestType::Vm, ["networks", _, "ip" | "gw" | "ip6" | "gw6"]) => false,
            (GuestType::Vm, ["networks", slot, ..]) if comes_or_goes("networks", slot) => guest.hotplugs("network"),
            (GuestType::Vm, ["networks", _, "model" | "mac" | "queues" | "mtu"]) => guest.hotplugs("network"),
            // Proxmox stores these at once, and uses them only when it plugs the NIC in.
            (GuestType::Container, ["networks", slot, "mtu" | "trunks"]) => comes_or_goes("networks", slot),
            (GuestType::Vm, ["disks", slot, rest @ ..]) if comes_or_goes("disks", slot) || rest == ["volume"] => {
                ["scsi", "virtio"].contains(&family(slot)) && guest.hotplugs("disk")
            }
            (GuestType::Container, ["disks", slot, ..]) if comes_or_goes("disks", slot) => attribute.after.is_some(),
            (GuestType::Vm, ["balloon"]) => is_off(&attribute.before) == is_off(&attribute.after),
            (GuestType::Vm, ["hotplug"]) => {
                !["cpu", "memory"].iter().any(|word| guest.hotplugs(word) || has(&attribute.after, word))
            }
            (GuestType::Vm, ["tablet"]) => guest.has_hotplug_feature("usb"),
            (GuestType::Vm, ["agent", "fstrim_cloned_disks"]) => guest.config.current().contains_key("agent"),
            _ => match self.schema.chain(&attribute.path).filter_map(|field| field.effect).last() {
                Some(Effect::Live) => true,
                Some(Effect::Hotplug(feature)) => guest.hotplugs(feature),
                None => false,
            },
        }
    }
}

/// Whether a slot holds something that is not the guest's own disk.
fn is_borrowed(guest: &Guest, slot: &str) -> bool {
    guest.config.volumes().any(|drive| drive.slot == slot && drive.volume != "none" && !guest.may_own(&drive))
}
