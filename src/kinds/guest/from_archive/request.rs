//! The request that restores an archive under a new guest's marker, and the step that tidies up after it.

use std::collections::BTreeMap;

use super::twins::Identity;
use super::{Ready, Restoration};
use crate::kinds::guest::config::{Drive, Guest};
use crate::kinds::guest::{GuestContext, GuestMemory, GuestType, Guests, memory};
use crate::pve::{Request, route};
use crate::resource::{Desired, Lock, Marker, Step};
use crate::schema::{GIB, Properties};

impl Ready {
    pub fn node(&self) -> &str {
        &self.restoration.node
    }

    /// The marker replaces the archive's own, so the guest is ours from the moment that it is there.
    pub fn step(&self, kind: &Guests, resource: &GuestContext, desired: &Desired, vmid: u32) -> Step {
        let (restoration, attributes, guest_type) = (&self.restoration, &desired.attributes, kind.guest_type);
        let Restoration { node, archive, contents, .. } = restoration;
        let notes = attributes.text("description").unwrap_or(&contents.config.notes);
        let request = Request::post(route!("/nodes/{}/{}", node, guest_type.api()))
            .with("vmid", vmid)
            .with(guest_type.name(), kind.initial_name(desired))
            .with("description", Marker::join(notes, resource.marker))
            .with_some("unique", (self.identity == Identity::New).then_some(1))
            // Protection would block what follows.
            .with_some("protection", restoration.has_flag("protection").then_some(0));
        let request = match guest_type {
            GuestType::Vm => request
                .with("archive", &archive.volid)
                .with_some("storage", only_storage(restoration))
                .with_some("template", restoration.has_flag("template").then_some(0)),
            GuestType::Container => request
                .with("ostemplate", &archive.volid)
                .with("restore", 1)
                .with_some("unprivileged", attributes.flag("unprivileged").map(u8::from))
                .with_all(mount_points(restoration)),
        };
        let mut step = Step::new(format!("restoring {}", archive.volid), request).task(node, vmid);
        step.locks = restoration.storages().map(|storage| Lock::storage(resource.cluster, node, storage)).collect();
        step.writes = [guest_type.name(), "description"].map(str::to_owned).into();
        let strays: BTreeMap<String, String> =
            restoration.left_out.iter().map(|(slot, drive)| (slot.clone(), drive.volume.clone())).collect();
        step.remember(memory::at_node(node)).remember(move |memory: &mut GuestMemory| {
            memory.restoring = true;
            memory.strays = if guest_type == GuestType::Vm { strays.clone() } else { BTreeMap::new() };
        })
    }
}

fn only_storage(restoration: &Restoration) -> Option<&str> {
    restoration.storages().next().filter(|first| restoration.storages().all(|storage| storage == *first))
}

/// Once volumes are named, Proxmox makes only those. Otherwise it would put all on `local`, make an empty one for each
/// that was not backed up, and share the host's folders with the original.
fn mount_points(restoration: &Restoration) -> Vec<(String, String)> {
    let mut params = Vec::new();
    for (slot, disk) in &restoration.disks {
        let mut properties = Properties::parse(restoration.contents.config.get(slot).unwrap_or_default(), "volume");
        properties.remove("size");
        properties.set("volume", format!("{}:{}", disk.storage, disk.bytes as f64 / GIB as f64));
        params.push((slot.clone(), properties.to_string()));
    }
    params
}

/// Removes the drives that a restored VM has no right to, since they still name the original's volumes.
pub fn remove_strays(kind: &Guests, resource: &GuestContext, guest: &Guest) -> Option<Step> {
    let is_stray = |drive: &Drive| resource.memory.strays.get(drive.slot) == Some(&drive.volume);
    let slots: Vec<&str> = guest.config.volumes().filter(is_stray).map(|drive| drive.slot).collect();
    if slots.is_empty() {
        return None;
    }
    let params = vec![("delete".to_owned(), slots.join(","))];
    let step = kind.config_step(guest, format!("removing {}", slots.join(", ")), params, false);
    Some(step.then_remember(|memory: &mut GuestMemory| memory.strays.clear()))
}
