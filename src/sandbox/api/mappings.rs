//! Resource mappings: one name for a PCI device, a USB device or a directory on each of several nodes.

use serde_json::{Value, json};

use super::call::merged;
use super::sections::{Edit, Endpoint, Section, Shape, View};
use crate::sandbox::error::{Result, failure, refuse_if};
use crate::sandbox::state::Cluster;
use crate::sandbox::state::guest::Guest;
use crate::sandbox::state::sections::Store;
use crate::sandbox::text::{Map, default_property, property, split_slot, value_of, written_unencoded};

const READING: &str = "Mapping.Modify|Mapping.Use|Mapping.Audit";

/// The section of one type of mapping. `$entry` names the keys of an item of its `map`, and `$update` is
/// what an update takes.
macro_rules! mappings {
    ($kind:literal, $noun:literal, $entry:literal, $options:literal, $update:literal) => {
        Section {
            options: concat!("description:text(..4096) map:[", $entry, "] ", $options),
            list: Endpoint::OPEN.takes("check-node:node").replies(|view| listed(view, $kind)),
            is_listed: |view| view.caller_may(concat!("/mapping/", $kind), READING),
            read: Endpoint::needs(concat!("/mapping/", $kind, "/{id}"), READING)
                .refuses(|id| failure!("mapping '{id}' not found"))
                .replies(|view| row(view, $kind)),
            create: Endpoint::needs(concat!("/mapping/", $kind), "Mapping.Modify")
                .takes(concat!("!id:id !map:[", $entry, "]"))
                .fails_as(concat!("create ", $noun, " mapping"))
                .refuses(|id| failure!("{} ID '{id}' already defined", $kind)),
            update: Endpoint::needs(concat!("/mapping/", $kind, "/{id}"), "Mapping.Modify")
                .takes($update)
                .fails_as(concat!("update ", $noun, " mapping"))
                .refuses(|id| failure!("{} ID '{id}' does not exist", $kind)),
            delete: Endpoint::needs(concat!("/mapping/", $kind), "Mapping.Modify"),
            save,
            ..Section::new(concat!("/cluster/mapping/", $kind), Shape::Collection { id: "id" }, Store::Mappings($kind))
        }
    };
}

pub static PCI_DEVICES: Section =
    mappings!("pci", "hardware", "pci-device", "live-migration-capable:bool mdev:bool", "+edit");
pub static USB_DEVICES: Section = mappings!("usb", "hardware", "usb-device", "", "+edit !map:[usb-device]");
pub static DIRECTORIES: Section = mappings!("dir", "directory", "directory", "", "+edit");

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

fn save(cluster: &mut Cluster, edit: &mut Edit) -> Result<()> {
    refuse_if!(!edit.set.contains_key("map"), "missing value for required option 'map'");
    edit.set.values_mut().for_each(|text| *text = written_unencoded(text));
    edit.merge()?;
    for node in cluster.nodes.keys().filter(|_| edit.call.path.starts_with("/cluster/mapping/dir")) {
        refuse_if!(entries_on(&edit.entry.options, node) > 1, "Node '{node}' is specified more than once.");
    }
    edit.store(cluster);
    Ok(())
}

/// The mapping that an option of a VM names.
pub struct Reference<'a> {
    kind: &'static str,
    pub id: &'a str,
}

impl<'a> Reference<'a> {
    pub fn of(key: &str, value: &'a str) -> Option<Self> {
        match split_slot(key).0 {
            "hostpci" => Some(Self { kind: "pci", id: property(value, "mapping")? }),
            "usb" => Some(Self { kind: "usb", id: property(value, "mapping")? }),
            "virtiofs" => Some(Self { kind: "dir", id: default_property(value, "dirid")? }),
            _ => None,
        }
    }

    fn mapping<'c>(&self, cluster: &'c Cluster) -> Option<&'c Map> {
        cluster.mappings.get(&format!("{}/{}", self.kind, self.id))
    }

    pub fn is_defined(&self, cluster: &Cluster) -> bool {
        self.mapping(cluster).is_some()
    }

    pub fn is_on(&self, cluster: &Cluster, node: &str) -> bool {
        self.mapping(cluster).is_some_and(|mapping| entries_on(mapping, node) > 0)
    }

    pub fn migrates_live(&self, cluster: &Cluster) -> bool {
        self.mapping(cluster).is_some_and(|mapping| value_of(mapping, "live-migration-capable") == "1")
    }
}

/// A config may name any mapping, but a guest runs only where each of them has an entry.
pub fn check_present(cluster: &Cluster, guest: &Guest) -> Result<()> {
    for reference in guest.config.iter().filter_map(|(key, value)| Reference::of(key, value)) {
        let absent = !reference.is_on(cluster, &guest.node);
        let Reference { kind, id } = reference;
        refuse_if!(absent && kind == "dir", "Directory ID {id} does not exist.");
        refuse_if!(absent, "{} device mapping not found for '{id}'", kind.to_uppercase());
    }
    Ok(())
}
