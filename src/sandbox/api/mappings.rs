//! Resource mappings: one name for a PCI device, a USB device or a directory on each of several nodes.

use serde_json::{Value, json};

use super::call::{Answer, Call, data, list, merged, nothing};
use super::router::{Route, delete, get, post, put};
use super::sections::{check_digest, digest, edited, failed};
use crate::sandbox::error::{Result, failure, refuse_if};
use crate::sandbox::state::Cluster;
use crate::sandbox::state::guest::Guest;
use crate::sandbox::text::{Map, default_property, property, split_slot, value_of};

const READING: &str = "Mapping.Modify|Mapping.Use|Mapping.Audit";

pub fn routes() -> Vec<Route> {
    let kinds = [
        ("pci", "pci-device", "/mapping/pci", "/mapping/pci/{id}"),
        ("usb", "usb-device", "/mapping/usb", "/mapping/usb/{id}"),
        ("dir", "directory", "/mapping/dir", "/mapping/dir/{id}"),
    ];
    let routes = kinds.into_iter().flat_map(|(kind, entry, any, own)| {
        let (all, one) = (format!("/cluster{any}"), format!("/cluster{own}"));
        [
            get(&all, index).takes("check-node:node"),
            get(&one, read).needs(own, READING),
            post(&all, create).takes(&format!("+{kind}-mapping !id:id !map:[{entry}]")).needs(any, "Mapping.Modify"),
            put(&one, update).takes(&format!("+{kind}-mapping +edit")).needs(own, "Mapping.Modify"),
            delete(&one, remove).needs(any, "Mapping.Modify"),
        ]
    });
    routes.collect()
}

fn kind(call: &Call) -> &str {
    call.path.split('/').nth(3).unwrap_or_default()
}

fn key(call: &Call) -> String {
    format!("{}/{}", kind(call), call.text("id"))
}

fn of_kind<'a>(cluster: &'a Cluster, call: &'a Call) -> impl Iterator<Item = (&'a str, &'a Map)> {
    cluster
        .mappings
        .iter()
        .filter_map(|(key, mapping)| Some((key.strip_prefix(kind(call))?.strip_prefix('/')?, mapping)))
}

fn file_digest(cluster: &Cluster, call: &Call) -> String {
    digest(of_kind(cluster, call).map(|(id, mapping)| (id, json!(mapping))).collect())
}

fn find<'a>(cluster: &'a Cluster, call: &Call) -> Result<&'a Map> {
    cluster.mappings.get(&key(call)).ok_or_else(|| failure!("mapping '{}' not found", call.text("id")))
}

fn row(cluster: &Cluster, call: &Call, mapping: &Map) -> Value {
    let options = cluster.section(&format!("{}-mapping", kind(call))).row(mapping);
    merged(options, json!({ "type": kind(call), "digest": file_digest(cluster, call) }))
}

fn entries_on(mapping: &Map, node: &str) -> usize {
    value_of(mapping, "map").split('\0').filter(|entry| property(entry, "node") == Some(node)).count()
}

fn index(cluster: &mut Cluster, call: &Call) -> Result<Answer> {
    let visible = of_kind(cluster, call)
        .filter(|(id, _)| cluster.may(&call.caller, &format!("/mapping/{}/{id}", kind(call)), READING));
    list(visible.map(|(id, mapping)| {
        let mut row = merged(row(cluster, call, mapping), json!({ "id": id }));
        if let Some(node) = call.get("check-node") {
            let warning = json!({ "severity": "warning", "message": format!("No mapping for node {node}.") });
            let name = if kind(call) == "usb" { "errors" } else { "checks" };
            row[name] = (entries_on(mapping, node) == 0).then_some(warning).into_iter().collect();
        }
        row
    }))
}

fn read(cluster: &mut Cluster, call: &Call) -> Result<Answer> {
    data(row(cluster, call, find(cluster, call)?))
}

fn store(cluster: &mut Cluster, call: &Call, old: Map) -> Result<Answer> {
    check_digest(call, &file_digest(cluster, call))?;
    let mapping = edited(old, call, &cluster.section(&format!("{}-mapping", kind(call))))?;
    for node in cluster.nodes.keys().filter(|_| kind(call) == "dir") {
        refuse_if!(entries_on(&mapping, node) > 1, "Node '{node}' is specified more than once.");
    }
    cluster.mappings.insert(key(call), mapping);
    nothing()
}

fn create(cluster: &mut Cluster, call: &Call) -> Result<Answer> {
    let (kind, id) = (kind(call), call.text("id"));
    refuse_if!(find(cluster, call).is_ok(), "create hardware mapping failed: {kind} ID '{id}' already defined");
    store(cluster, call, Map::new()).map_err(failed("create hardware mapping"))
}

fn update(cluster: &mut Cluster, call: &Call) -> Result<Answer> {
    find(cluster, call).cloned().and_then(|old| store(cluster, call, old)).map_err(failed("update hardware mapping"))
}

fn remove(cluster: &mut Cluster, call: &Call) -> Result<Answer> {
    cluster.mappings.remove(&key(call));
    nothing()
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
