//! HA rules, which place resources on version 9.

use serde_json::{Value, json};

use crate::sandbox::api::call::{Answer, Call, data, list, merged, nothing};
use crate::sandbox::api::router::{Route, delete, get, post, put};
use crate::sandbox::api::sections::{check_digest, check_names, digest, edited, failed, sort_lists};
use crate::sandbox::error::{Error, Result, failure, refuse_if};
use crate::sandbox::state::Cluster;
use crate::sandbox::state::ha::members;
use crate::sandbox::text::{Map, join, split_list, value_of};

pub fn routes() -> Vec<Route> {
    let (all, one) = ("/cluster/ha/rules", "/cluster/ha/rules/{rule}");
    let routes = [
        get(all, index).takes("resource type:node-affinity|resource-affinity"),
        get(one, |cluster, call| data(row(cluster, call.text("rule"), find(cluster, call)?))),
        post(all, |cluster, call| create(cluster, call).map_err(failed("create ha rule")))
            .takes("+ha-rule !rule:id !resources:list(ha-resource)"),
        put(one, |cluster, call| update(cluster, call).map_err(failed("update HA rules"))).takes("+ha-rule +edit"),
        delete(one, remove),
    ];
    routes.map(|route| route.since(9)).into()
}

fn find<'a>(cluster: &'a Cluster, call: &Call) -> Result<&'a Map> {
    let id = call.text("rule");
    cluster.ha.rules.get(id).ok_or_else(|| failure!("no such ha rule '{id}'"))
}

fn row(cluster: &Cluster, id: &str, rule: &Map) -> Value {
    let order = value_of(rule, "order").parse::<u32>().ok();
    merged(
        cluster.section("ha-rule").row(rule),
        json!({ "rule": id, "order": order, "digest": digest(json!(*cluster.ha.rules)) }),
    )
}

fn index(cluster: &mut Cluster, call: &Call) -> Result<Answer> {
    let wanted = cluster.ha.rules.iter().filter(|(_, rule)| {
        call.get("type").is_none_or(|kind| kind == value_of(rule, "type"))
            && call.get("resource").is_none_or(|sid| members(rule).any(|member| member == sid))
    });
    list(wanted.map(|(id, rule)| row(cluster, id, rule)))
}

fn create(cluster: &mut Cluster, call: &Call) -> Result<Answer> {
    let id = call.text("rule");
    refuse_if!(cluster.ha.rules.contains_key(id), "HA rule '{id}' already defined");
    let last = cluster.ha.rules.values().filter_map(|rule| value_of(rule, "order").parse::<u32>().ok()).max();
    store(cluster, call, Map::from([("order".into(), last.unwrap_or(0).saturating_add(1).to_string())]))
}

fn update(cluster: &mut Cluster, call: &Call) -> Result<Answer> {
    check_digest(call, &digest(json!(*cluster.ha.rules)))?;
    let rule = find(cluster, call).map_err(|_| failure!("HA rule '{}' does not exist", call.text("rule")))?.clone();
    refuse_if!(value_of(&rule, "type") != call.text("type"), "cannot change the type of a rule");
    store(cluster, call, rule)
}

fn store(cluster: &mut Cluster, call: &Call, rule: Map) -> Result<Answer> {
    refuse_if!(!cluster.uses_ha_rules(), "ha groups have not been migrated yet");
    // Only `delete=disable` enables a rule again.
    let mut call = call.clone();
    call.params.retain(|key, value| key != "disable" || value == "1");
    let mut rule = edited(rule, &call, &cluster.section("ha-rule"))?;
    sort_lists(&mut rule, &["nodes", "resources"]);
    match call.text("type") {
        "node-affinity" => check_names(&rule, "nodes resources", "affinity comment disable order strict")?,
        _ => check_names(&rule, "affinity resources", "comment disable order")?,
    }
    let unmanaged = join(members(&rule).filter(|sid| !cluster.ha.resources.contains_key(*sid)), ", ");
    refuse_if!(!unmanaged.is_empty(), "cannot use unmanaged resource(s) {unmanaged}.");
    let nodes = split_list(value_of(&rule, "nodes")).filter_map(|node| node.split(':').next());
    let unknown = join(nodes.filter(|node| !cluster.nodes.contains_key(*node)), ", ");
    refuse_if!(!unknown.is_empty(), "cannot use non-existent node(s) {unknown}.");
    let id = call.text("rule");
    if let Some(problem) = conflict(cluster, id, &rule).filter(|_| !rule.contains_key("disable")) {
        return Err(Error { message: format!("Rule '{id}' is invalid."), ..Error::parameter("resources", problem) });
    }
    cluster.ha.rules.insert(id.to_owned(), rule);
    cluster.ha.wake_all(cluster.conditions.ha_delay);
    nothing()
}

/// Empty for a node affinity, whose `affinity` is about its nodes.
pub fn resource_affinity(rule: &Map) -> &str {
    if rule.contains_key("nodes") { "" } else { value_of(rule, "affinity") }
}

/// Why no placement could satisfy a rule along with the others.
fn conflict(cluster: &Cluster, id: &str, rule: &Map) -> Option<&'static str> {
    let (affinity, count) = (resource_affinity(rule), members(rule).count());
    let names = |node: &String| split_list(value_of(rule, "nodes")).any(|it| it.split(':').next() == Some(node));
    if value_of(rule, "affinity") == "negative" && cluster.nodes.keys().all(names) {
        return Some("a negative node affinity cannot name every node");
    }
    if !affinity.is_empty() && count < 2 {
        return Some("a resource affinity needs at least two resources");
    }
    if affinity == "negative" && count > cluster.nodes.len() {
        return Some("there are more resources than nodes to keep them apart on");
    }
    let mut others = cluster.ha.rules.iter().filter(|(other, rule)| *other != id && !rule.contains_key("disable"));
    others.find_map(|(_, other)| {
        let shared = members(other).filter(|sid| members(rule).any(|own| own == *sid)).count();
        match (affinity, resource_affinity(other)) {
            ("", "") if shared > 0 => Some("a resource is already used in another node affinity rule"),
            ("positive", "negative") | ("negative", "positive") if shared > 1 => {
                Some("another rule has the opposite affinity for two of the resources")
            }
            _ => None,
        }
    })
}

fn remove(cluster: &mut Cluster, call: &Call) -> Result<Answer> {
    cluster.ha.rules.remove(call.text("rule"));
    nothing()
}
