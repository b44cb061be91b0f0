//! The attributes that a manifest has to declare to get a guest like this one.

use super::config::Guest;
use super::{Guests, cloud_init, disks, ha};
use crate::model::Value;
use crate::resource::Live;
use crate::resource::compare::worth_declaring;
use crate::schema::{Attributes, Field, Type};

impl Guests {
    pub(super) fn exported(&self, live: &Live, guest: Option<&Guest>) -> Attributes {
        let mut attributes = worth_declaring(&self.schema, &live.attributes);
        for field in self.schema.fields() {
            declare_absent(field.name, field, &live.attributes, &mut attributes);
        }
        // Another architecture has another default CPU.
        if live.attributes.text("arch") == Some("aarch64") && !live.attributes.has("cpu.cputype") {
            attributes.remove("cpu.cputype");
        }
        // Proxmox detects a container's distribution, but never that it should leave the container alone.
        if live.attributes.text("ostype") == Some("unmanaged") {
            attributes.set("ostype", "unmanaged");
        }
        // A MAC outside Proxmox's own range may be someone's choice, with a DHCP lease resting on it.
        let is_chosen = |(path, mac): &(&String, &Value)| {
            path.ends_with(".mac") && mac.as_str().is_some_and(|mac| !mac.to_uppercase().starts_with("BC:24:11"))
        };
        attributes
            .extend(live.attributes.below("networks").filter(is_chosen).map(|(path, mac)| (path.clone(), mac.clone())));
        disks::tidy_export(live, guest, &mut attributes);
        cloud_init::tidy_export(&mut attributes);
        ha::tidy_export(&mut attributes);
        // If not set, the power state is left alone, and so is the node of a guest that HA moves about.
        attributes.remove("state");
        if guest.is_some_and(|guest| guest.ha.manages) {
            attributes.remove("node");
        }
        attributes
    }
}

/// Declares Proxmox's default for each option that the guest lacks and that a new guest would get another value for.
fn declare_absent(path: &str, field: &Field, live: &Attributes, attributes: &mut Attributes) {
    if let Some(default) = field.default.filter(|_| field.initial.is_some() && !live.has(path)) {
        attributes.set(path, field.ty.read(default));
    }
    if matches!(field.ty, Type::Slots(_)) {
        for slot in live.slots(path) {
            if let Some(child) = field.child(super::slot_name(slot)) {
                declare_absent(slot, child, live, attributes);
            }
        }
    } else {
        for child in field.children() {
            declare_absent(&format!("{path}.{}", child.name), child, live, attributes);
        }
    }
}
