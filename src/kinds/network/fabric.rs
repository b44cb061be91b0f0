//! Reading and writing a fabric. Proxmox keeps each of its nodes as an object, and checks them all at every write.

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;

use ipnet::IpNet;

use super::FABRIC;
use super::config::{Level, Object, Objects};
use super::edit::Move;
use super::routing_fields::NODES;
use crate::model::{Key, StagedEdit, Value};
use crate::pve::{Json, JsonExt, Request, Result, route};
use crate::resource::export::{Omission, unknown_options};
use crate::resource::row::{self, Reset};
use crate::resource::{AttributeDiff, Reader, Step};
use crate::schema::Attributes;

/// For each family, a node's address and the prefix of the fabric that has to hold it.
pub const FAMILIES: [(&str, &str); 2] = [("ip", "ip_prefix"), ("ip6", "ip6_prefix")];
/// What a node's row says besides its settings.
const NODE_IDENTITY: &[&str] = &["fabric_id", "node_id", "protocol", "digest"];

/// The entries of a fabric's `nodes`. There are none if that is absent or unknown.
pub fn nodes(fabric: &Attributes) -> impl Iterator<Item = (&str, &Value)> {
    fabric.value("nodes").as_map().into_iter().flatten().map(|(name, node)| (name.as_str(), node))
}

pub fn node<'a>(fabric: &'a Attributes, name: &str) -> Option<&'a Value> {
    fabric.value("nodes").as_map()?.get(name)
}

pub fn cell<'a>(row: &'a Value, name: &str) -> Option<&'a Value> {
    row.as_map()?.get(name)
}

pub fn address(node: &Value, family: &str) -> Option<IpAddr> {
    cell(node, family)?.as_str()?.parse().ok()
}

pub fn prefix(fabric: &Attributes, path: &str) -> Option<IpNet> {
    fabric.text(path)?.parse().ok()
}

pub fn interfaces(node: &Value) -> &[Value] {
    cell(node, "interfaces").and_then(Value::as_items).unwrap_or_default()
}

pub fn interface_names(node: &Value) -> impl Iterator<Item = &str> {
    interfaces(node).iter().filter_map(|interface| cell(interface, "name")?.as_str())
}

/// Each interface that a fabric runs on, after its node.
pub fn ports(fabric: &Attributes) -> impl Iterator<Item = (&str, &str)> {
    nodes(fabric).flat_map(|(name, node)| interface_names(node).map(move |interface| (name, interface)))
}

/// Whether a node has an address in the prefix of this family, or both lack that family.
pub fn fits(fabric: &Attributes, node: &Value, (family, path): (&str, &str)) -> bool {
    match (prefix(fabric, path), address(node, family)) {
        (Some(prefix), Some(address)) => prefix.contains(&address),
        (prefix, address) => prefix.is_none() && address.is_none(),
    }
}

fn is_same(one: Option<&Value>, other: Option<&Value>) -> bool {
    one.zip(other).map_or(one.is_none() && other.is_none(), |(one, other)| NODES.same_row(one, other))
}

/// Whether a node of `before` goes, or loses an address or an interface.
pub fn loses_any_part(before: &Attributes, after: &Attributes) -> bool {
    nodes(before).any(|(name, old)| {
        let Some(new) = node(after, name) else { return true };
        let moves = |family| address(old, family).is_some_and(|it| Some(it) != address(new, family));
        FAMILIES.iter().any(|(family, _)| moves(family))
            || interfaces(old).iter().any(|it| !interfaces(new).contains(it))
    })
}

/// The `nodes` that an edit is to leave, if it writes them. Proxmox takes them one by one, so they may be on their way.
pub fn nodes_under_way(edit: &StagedEdit, staged: &Attributes, applied: Option<&Attributes>) -> Option<Value> {
    let target = Value::from_json(edit.after.get("nodes")?);
    let applied = applied.filter(|_| !edit.deleted);
    let names: BTreeSet<&str> = applied.into_iter().chain([staged]).flat_map(nodes).map(|(name, _)| name).collect();
    let is_explained = |name: &&str| {
        let (now, old, new) = (node(staged, name), applied.and_then(|it| node(it, name)), cell(&target, name));
        is_same(now, new) || is_same(now, old) || now.is_none() && !is_same(old, new)
    };
    names.iter().all(is_explained).then_some(target)
}

/// One fabric in one view of the configuration.
struct View {
    attributes: Attributes,
    omissions: Vec<Omission>,
    /// Every option as Proxmox has it, with the nodes under their names.
    options: BTreeMap<String, String>,
    digest: Option<String>,
}

fn views(reply: &Json) -> BTreeMap<&str, View> {
    let rows = |name: &str| reply.get(name).map(JsonExt::rows).unwrap_or_default();
    let mut views = BTreeMap::new();
    for (id, fabric) in rows("fabrics").iter().filter_map(|row| Some((row.text("id")?, row))) {
        let (mut attributes, mut nodes) = (Attributes::default(), BTreeMap::new());
        row::read(&mut attributes, "", FABRIC.fields(), fabric);
        let mut omissions = unknown_options(FABRIC.fields(), fabric, &[]);
        let mut options: BTreeMap<String, String> = settings(fabric).collect();
        for json in rows("nodes").iter().filter(|row| row.text("fabric_id") == Some(id)) {
            let (name, mut cells) = (json.text("node_id").unwrap_or_default(), Attributes::default());
            row::read(&mut cells, "", NODES.columns(), json);
            nodes.insert(name.to_owned(), Value::map(cells.iter().map(|(name, cell)| (name.clone(), cell.clone()))));
            let unknown = unknown_options(NODES.columns(), json, NODE_IDENTITY).into_iter();
            omissions.extend(unknown.map(|it| Omission::new(format!("nodes.{name}.{}", it.name), it.reason)));
            options.extend(settings(json).map(|(option, text)| (format!("nodes.{name}.{option}"), text)));
        }
        if !nodes.is_empty() {
            attributes.set("nodes", Value::map(nodes));
        }
        views.insert(id, View { attributes, omissions, options, digest: fabric.text("digest").map(str::to_owned) });
    }
    views
}

fn settings(row: &Json) -> impl Iterator<Item = (String, String)> {
    let options = row.as_object().into_iter().flatten().filter(|(name, _)| *name != "digest");
    options.filter_map(|(name, value)| Some((name.clone(), row::text(value)?)))
}

/// The staged options that no field covers, where they are not the applied ones.
fn other_changes(staged: &View, applied: &View) -> BTreeMap<String, String> {
    let is_other = |name: &str| {
        let mut omitted = staged.omissions.iter().chain(&applied.omissions);
        omitted.any(|it| it.name == name || staged.attributes == applied.attributes && it.name.starts_with(name))
    };
    let names: BTreeSet<&String> = staged.options.keys().chain(applied.options.keys()).collect();
    let changed = names.into_iter().filter(|name| staged.options.get(*name) != applied.options.get(*name));
    let text = |name: &String| staged.options.get(name).cloned().unwrap_or_else(|| "deleted".to_owned());
    changed.filter(|name| is_other(name)).map(|name| (name.clone(), text(name))).collect()
}

/// Every fabric that the caller can see.
pub async fn read(reader: &Reader) -> Result<Objects> {
    const ALL: &str = "/cluster/sdn/fabrics/all";
    if reader.cluster().version.0 < 9 {
        return Ok(Objects::new());
    }
    let (staged, applied) = tokio::try_join!(reader.get(ALL), reader.query(ALL, "running", 1))?;
    let (staged, applied) = (views(&staged), views(&applied));
    let object = |id: &&str| {
        let (staged, applied) = (staged.get(id), applied.get(id));
        let object = Object {
            id: (*id).to_owned(),
            staged: staged.map(|view| view.attributes.clone()),
            applied: applied.map(|view| view.attributes.clone()),
            pending: staged.map(|view| &view.options) != applied.map(|view| &view.options),
            rest: staged.zip(applied).map(|(staged, applied)| other_changes(staged, applied)).unwrap_or_default(),
            digest: staged.and_then(|view| view.digest.clone()),
            omissions: staged.map(|view| view.omissions.clone()).unwrap_or_default(),
        };
        (Level::Fabric.key(id), object)
    };
    Ok(staged.keys().chain(applied.keys()).map(object).collect())
}

/// These calls take `delete` as an array.
fn with_deletions_apart(mut step: Step) -> Step {
    let apart = |(name, value): (String, String)| match name.as_str() {
        "delete" => value.split(',').map(|option| (name.clone(), option.to_owned())).collect(),
        _ => vec![(name, value)],
    };
    step.request.params = step.request.params.into_iter().flat_map(apart).collect();
    step
}

fn node_path(key: &Key, name: &str) -> String {
    route!("/cluster/sdn/fabrics/node/{}/{}", key.id(), name)
}

fn node_removal(key: &Key, name: &str) -> Step {
    Step::new(format!("staging the removal of {name}"), Request::delete(node_path(key, name))).writing("nodes")
}

fn node_write(key: &Key, object: &Object, present: &Attributes, (name, wanted): (&str, &Value)) -> Step {
    let old = node(present, name);
    let mut step = match old {
        Some(_) => {
            let request = Request::put(node_path(key, name)).with_some("digest", object.digest.as_ref());
            Step::new(format!("staging the changes of {name}"), request)
        }
        None => {
            let request = Request::post(route!("/cluster/sdn/fabrics/node/{}", key.id())).with("node_id", name);
            Step::new(format!("staging {name}"), request)
        }
    };
    step.request = step.request.with_some("protocol", present.text("type"));
    let change =
        |name| AttributeDiff::new(name, old.and_then(|old| cell(old, name)).cloned(), cell(wanted, name).cloned());
    let mut changes: Vec<AttributeDiff> = NODES.columns().iter().map(|column| change(column.name)).collect();
    changes.retain(|change| change.before.is_some() || change.after.is_some());
    row::carry(&mut step, ("", NODES.columns()), &Json::Null, &changes, Reset::Delete);
    Step { writes: vec!["nodes".to_owned()], ..step }
}

/// A node that is in the way is taken out and added again. Nothing of that is in force before the commit.
fn update(key: &Key, object: &Object, changes: &[AttributeDiff]) -> Option<Step> {
    let present = object.staged.as_ref()?;
    let wanted = AttributeDiff::apply_all(changes, present);
    let is_in_the_way = |(name, old): &(&str, &Value)| {
        let Some(new) = node(&wanted, name) else { return true };
        let has_anothers_address = |family: &str| {
            let mut others = nodes(&wanted).filter(|(other, _)| other != name);
            address(old, family).is_some_and(|own| others.any(|(_, other)| address(other, family) == Some(own)))
        };
        let is_misplaced = FAMILIES.into_iter().any(|it| !fits(&wanted, old, it) || has_anothers_address(it.0));
        is_misplaced && !NODES.same_row(new, old)
    };
    if let Some((name, _)) = nodes(present).find(is_in_the_way) {
        return Some(node_removal(key, name));
    }
    let request = Request::put(route!("/cluster/sdn/fabrics/fabric/{}", key.id()))
        .with_some("protocol", present.text("type"))
        .with_some("digest", object.digest.as_ref());
    let step = with_options(Step::new("staging its changes", request), changes);
    if !step.writes.is_empty() {
        return Some(step);
    }
    let differing = nodes(&wanted).find(|(name, new)| !is_same(Some(new), node(present, name)))?;
    Some(node_write(key, object, present, differing))
}

fn with_options(mut step: Step, changes: &[AttributeDiff]) -> Step {
    let options = changes.iter().filter(|change| change.path != "nodes");
    row::carry(&mut step, ("", FABRIC.fields()), &Json::Null, options, Reset::Delete);
    step
}

/// The next request of a move. Deleting a fabric deletes its nodes.
pub fn step(key: &Key, object: &Object, change: &Move) -> Option<Step> {
    let step = match change {
        Move::None => return None,
        Move::Delete => {
            Step::new("staging its removal", Request::delete(route!("/cluster/sdn/fabrics/fabric/{}", key.id())))
        }
        Move::Create(changes) => {
            let request = Request::post("/cluster/sdn/fabrics/fabric").with("id", key.id());
            with_options(Step::new("staging it", request), changes)
        }
        Move::Update(changes) => update(key, object, changes)?,
    };
    Some(with_deletions_apart(step))
}
