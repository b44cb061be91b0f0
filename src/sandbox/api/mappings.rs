//! Resource mappings: one name for a PCI device, a USB device or a directory on each of several nodes.

use serde_json::{Value, json};

use super::call::merged;
use super::sections::{Edit, Endpoint, Section, Shape, View};
use crate::sandbox::error::{Result, failure, refuse_if};
use crate::sandbox::state::Cluster;
use crate::sandbox::state::guest::Guest;
use crate::sandbox::state::sections::Store;
use crate::sandbox::text::{Map, default_property, property, split_slot, value_of};

const READING: &str = "Mapping.Modify|Mapping.Use|Mapping.Audit";

/// The section of one type of mapping. `$entry` names the keys of an item of its `map`.
macro_rules! mappings {
    ($kind:literal, $entry:literal, $options:literal) => {
        Section {
            options: concat!("description:text(..4096) map:[", $entry, "] ", $options),
            list: Endpoint::OPEN.takes("check-node:node").replies(|view| listed(view, $kind)),
            is_listed: |view| view.caller_may(concat!("/mapping/", $kind), READING),
            read: Endpoint::needs(concat!("/mapping/", $kind, "/{id}"), READING)
                .refuses(|id| failure!("mapping '{id}' not found"))
                .replies(|view| row(view, $kind)),
            create: Endpoint::needs(concat!("/mapping/", $kind), "Mapping.Modify")
                .takes(concat!("!id:id !map:[", $entry, "]"))
                .fails_as("create hardware mapping")
                .refuses(|id| failure!("{} ID '{id}' already defined", $kind)),
            update: Endpoint::needs(concat!("/mapping/", $kind, "/{id}"), "Mapping.Modify")
                .takes("+edit")
                .fails_as("update hardware mapping")
                .refuses(|id| failure!("mapping '{id}' not found")),
            delete: Endpoint::needs(concat!("/mapping/", $kind), "Mapping.Modify"),
            ..Section::new(concat!("/cluster/mapping/", $kind), Shape::Collection { id: "id" }, Store::Mappings($kind))
        }
    };
}

pub static PCI_DEVICES: Section = mappings!("pci", "pci-device", "live-migration-capable:bool mdev:bool");
pub static USB_DEVICES: Section = mappings!("usb", "usb-device", "");
pub static DIRECTORIES: Section = Section { save: save_directory, ..mappings!("dir", "directory", "") };

fn entries_on(mapping: &Map, node: &str) -> usize {
    value_of(mapping, "map").split('\0').filter(|entry| property(entry, "node") == Some(node)).count()
}

fn row(view: &View, kind: &str) -> Value {
    merged(view.options(), json!({ "type": kind, "digest": view.digest }))
}

fn listed(view: &View, kind: &str) -> Value {
    let mut row = merged(row(view, kind), json!({ "id": view.id }));
    if let Some(node) = view.call.get("check-node") {
        let name = if kind == "usb" { "errors" } else { "checks" };
        row[name] = match entries_on(&view.entry.options, node) {
            0 => json!([{ "severity": "warning", "message": format!("No mapping for node {node}.") }]),
            _ => json!([]),
        };
    }
    row
}

fn save_directory(cluster: &mut Cluster, edit: &mut Edit) -> Result<()> {
    edit.merge()?;
    for node in cluster.nodes.keys() {
        refuse_if!(entries_on(&edit.entry.options, node) > 1, "Node '{node}' is specified more than once.");
    }
    edit.store(cluster);
    Ok(())
}

/// A config may name any mapping, but a guest runs only where each of them has an entry.
pub fn check_present(cluster: &Cluster, guest: &Guest) -> Result<()> {
    for (key, value) in &guest.config {
        let (kind, id) = match (split_slot(key).0, property(value, "mapping")) {
            ("hostpci", Some(id)) => ("pci", id),
            ("usb", Some(id)) => ("usb", id),
            ("virtiofs", _) => ("dir", default_property(value, "dirid").unwrap_or_default()),
            _ => continue,
        };
        let absent =
            cluster.mappings.get(&format!("{kind}/{id}")).is_none_or(|found| entries_on(found, &guest.node) == 0);
        refuse_if!(absent && kind == "dir", "Directory ID {id} does not exist.");
        refuse_if!(absent, "{} device mapping not found for '{id}'", kind.to_uppercase());
    }
    Ok(())
}
