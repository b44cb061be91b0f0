//! HA rules, which place resources on version 9.

use percent_encoding::percent_decode;
use serde_json::{Value, json};

use super::affinity::conflict;
use super::{READ, WRITE};
use crate::sandbox::api::call::merged;
use crate::sandbox::api::sections::{Edit, Section, Shape, Variant, View};
use crate::sandbox::error::{Error, Result, failure, refuse_if};
use crate::sandbox::state::Cluster;
use crate::sandbox::state::ha::members;
use crate::sandbox::state::sections::Store;
use crate::sandbox::text::{Map, join, split_list, value_of};

pub static RULES: Section = Section {
    since: 9,
    options: "affinity:positive|negative comment:text(..4096) disable:bool nodes:list(ha-node)
              resources:list(ha-resource) strict:bool !type:node-affinity|resource-affinity",
    variants: &[
        Variant {
            name: "node-affinity",
            required: "nodes resources",
            optional: &["affinity comment disable order strict"],
            fixed: "",
        },
        Variant {
            name: "resource-affinity",
            required: "affinity resources",
            optional: &["comment disable order"],
            fixed: "",
        },
    ],
    sets: &["nodes", "resources"],
    list: READ.takes("resource type:node-affinity|resource-affinity").replies(row),
    is_listed: |view| view.call.get("resource").is_none_or(|sid| members(&view.entry.options).any(|own| own == sid)),
    read: READ.refuses(|id| failure!("no such ha rule '{id}'")).replies(row),
    create: WRITE
        .takes("!rule:id !resources:list(ha-resource)")
        .fails_as("create ha rule")
        .refuses(|id| failure!("HA rule '{id}' already defined")),
    update: WRITE.takes("+edit").fails_as("update HA rules").refuses(|id| failure!("HA rule '{id}' does not exist")),
    delete: WRITE,
    save,
    ..Section::new("/cluster/ha/rules", Shape::Collection { id: "rule" }, Store::HaRules)
};

fn order_of(rule: &Map) -> Option<u32> {
    value_of(rule, "order").parse().ok()
}

fn row(view: &View) -> Value {
    merged(view.row(), json!({ "order": order_of(&view.entry.options) }))
}

/// A comment that is sent is decoded as if it came from the file: as percent-encoded UTF-8.
fn decoded(comment: &str) -> Result<String> {
    let bytes: Result<Vec<u8>, _> = comment.chars().map(u8::try_from).collect();
    let bytes = bytes.map_err(|_| failure!("Wide character"))?;
    Ok(percent_decode(&bytes).decode_utf8_lossy().into_owned())
}

fn save(cluster: &mut Cluster, edit: &mut Edit) -> Result<()> {
    if edit.is_new {
        let last = cluster.ha.rules.values().filter_map(order_of).max();
        edit.entry.options.insert("order".into(), last.unwrap_or(0).saturating_add(1).to_string());
    } else {
        refuse_if!(edit.option("type") != edit.call.text("type"), "cannot change the type of a rule");
    }
    refuse_if!(!cluster.uses_ha_rules(), "ha groups have not been migrated yet");
    // Only `delete=disable` enables a rule again.
    edit.set.retain(|key, value| key != "disable" || value == "1");
    if let Some(comment) = edit.set.get_mut("comment") {
        *comment = decoded(comment)?;
    }
    edit.merge()?;

    let rule = &edit.entry.options;
    let unmanaged = join(members(rule).filter(|sid| !cluster.ha.resources.contains_key(*sid)), ", ");
    refuse_if!(!unmanaged.is_empty(), "cannot use unmanaged resource(s) {unmanaged}.");
    let nodes = split_list(value_of(rule, "nodes")).filter_map(|node| node.split(':').next());
    let unknown = join(nodes.filter(|node| !cluster.nodes.contains_key(*node)), ", ");
    refuse_if!(!unknown.is_empty(), "cannot use non-existent node(s) {unknown}.");
    if let Some(problem) = conflict(cluster, edit.id, rule).filter(|_| !rule.contains_key("disable")) {
        let message = format!("Rule '{}' is invalid.", edit.id);
        return Err(Error { message, ..Error::parameter("resources", problem) });
    }
    edit.store(cluster);
    cluster.ha.wake_all(cluster.conditions.ha_delay);
    Ok(())
}
