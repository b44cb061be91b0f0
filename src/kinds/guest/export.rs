//! The leaves that a manifest has to state to get a guest like this one.

use super::config::Guest;
use super::{Guests, disks, ha, seed};
use crate::kinds::Live;
use crate::kinds::compare::worth_stating;
use crate::model::Value;
use crate::schema::{Field, Leaves, Type};

impl Guests {
    pub(super) fn exported(&self, live: &Live) -> Leaves {
        let mut leaves = worth_stating(&self.schema, &live.leaves);
        for field in self.schema.fields() {
            state_absent(field.name, field, &live.leaves, &mut leaves);
        }
        // Another architecture has another default CPU.
        if live.leaves.text("arch") == Some("aarch64") && !live.leaves.has("cpu.cputype") {
            leaves.remove("cpu.cputype");
        }
        // Proxmox detects a container's distribution, but never that it should leave the container alone.
        if live.leaves.text("ostype") == Some("unmanaged") {
            leaves.set("ostype", "unmanaged");
        }
        // A MAC outside Proxmox's own range may be someone's choice, with a DHCP lease resting on it.
        let is_chosen = |(path, mac): &(&String, &Value)| {
            path.ends_with(".mac") && mac.as_str().is_some_and(|mac| !mac.to_uppercase().starts_with("BC:24:11"))
        };
        leaves.extend(live.leaves.below("networks").filter(is_chosen).map(|(path, mac)| (path.clone(), mac.clone())));
        disks::tidy_export(live, &mut leaves);
        seed::tidy_export(&mut leaves);
        ha::tidy_export(&mut leaves);
        // Unstated, the power state is left alone, and so is the node of a guest that HA moves about.
        leaves.remove("state");
        if live.detail.get::<Guest>().is_some_and(|guest| guest.ha.manages) {
            leaves.remove("node");
        }
        leaves
    }
}

/// States Proxmox's default for each option that the guest lacks and that a new guest would get another value for.
fn state_absent(path: &str, field: &Field, live: &Leaves, leaves: &mut Leaves) {
    if let Some(default) = field.default.filter(|_| field.initial.is_some() && !live.has(path)) {
        leaves.set(path, field.ty.read(default));
    }
    if matches!(field.ty, Type::Slots(_)) {
        for slot in live.slots(path) {
            if let Some(child) = field.child(super::slot_name(slot)) {
                state_absent(slot, child, live, leaves);
            }
        }
    } else {
        for child in field.children() {
            state_absent(&format!("{path}.{}", child.name), child, live, leaves);
        }
    }
}
