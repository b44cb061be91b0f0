//! What HA rules demand together: which of them contradict each other, and where a resource may not go.

use std::collections::BTreeSet;

use crate::sandbox::state::Cluster;
use crate::sandbox::state::guest::Guest;
use crate::sandbox::state::ha::members;
use crate::sandbox::text::{Map, split_list, value_of};

type Names<'a> = BTreeSet<&'a str>;

/// A resource affinity rule's `affinity`. It is empty for a node affinity rule, whose `affinity` is about its nodes.
pub fn resource_affinity(rule: &Map) -> &str {
    if rule.contains_key("nodes") { "" } else { value_of(rule, "affinity") }
}

fn shared(rule: &Map, resources: &Names) -> usize {
    members(rule).filter(|sid| resources.contains(sid)).count()
}

/// The enabled rules of a cluster, of which one may be about to be written.
struct Rules<'a>(Vec<&'a Map>);

impl<'a> Rules<'a> {
    fn except(cluster: &'a Cluster, id: &str) -> Self {
        let enabled = cluster.ha.rules.iter().filter(|(other, rule)| *other != id && !rule.contains_key("disable"));
        Self(enabled.map(|(_, rule)| rule).collect())
    }

    /// The rules of one resource affinity, or for an empty one those of node affinity, that name any of `resources`.
    fn naming(&self, affinity: &str, resources: &Names) -> Vec<&'a Map> {
        self.0
            .iter()
            .copied()
            .filter(|rule| resource_affinity(rule) == affinity && shared(rule, resources) > 0)
            .collect()
    }

    /// The resources, and all that positive rules tie them to.
    fn group(&self, mut resources: Names<'a>) -> Names<'a> {
        loop {
            let count = resources.len();
            resources.extend(self.naming("positive", &resources).into_iter().flat_map(members));
            if resources.len() == count {
                return resources;
            }
        }
    }

    /// Whether a positive rule's group has members of several node affinity rules.
    fn is_torn(&self, positive: &'a Map) -> bool {
        self.naming("", &self.group(members(positive).collect())).len() > 1
    }

    /// Whether node affinity rules leave the members of a negative rule too few nodes.
    fn is_crowded(&self, cluster: &Cluster, negative: &Map) -> bool {
        let resources = members(negative).collect();
        let placements = self.naming("", &resources);
        let nodes = cluster.nodes.keys().filter(|node| placements.iter().any(|rule| allows(rule, node)));
        nodes.count() < placements.iter().map(|rule| shared(rule, &resources)).sum()
    }

    /// Whether a negative rule names two resources that positive rules keep together.
    fn is_opposed(&self, negative: &'a Map, sid: &'a str) -> bool {
        shared(negative, &self.group(Names::from([sid]))) > 1
    }
}

fn allows(rule: &Map, node: &str) -> bool {
    let is_listed = split_list(value_of(rule, "nodes")).any(|entry| entry.split(':').next() == Some(node));
    is_listed != (value_of(rule, "affinity") == "negative")
}

fn has_priorities(rule: &Map) -> bool {
    let priority = |entry: &str| entry.split_once(':').and_then(|(_, number)| number.parse::<u64>().ok()).unwrap_or(0);
    split_list(value_of(rule, "nodes")).map(priority).collect::<BTreeSet<_>>().len() > 1
}

/// Why no placement could satisfy a rule along with the others.
pub fn conflict(cluster: &Cluster, id: &str, rule: &Map) -> Option<String> {
    let mut rules = Rules::except(cluster, id);
    let placed = members(rule).find(|sid| !rules.naming("", &Names::from([*sid])).is_empty());
    rules.0.push(rule);
    match (resource_affinity(rule), placed) {
        ("", Some(sid)) => Some(format!("resource '{sid}' is already used in another node affinity rule")),
        ("", None) => node_conflict(cluster, &rules, rule).map(Into::into),
        _ => resource_conflict(cluster, &rules, rule).map(Into::into),
    }
}

fn node_conflict<'a>(cluster: &Cluster, rules: &Rules<'a>, rule: &'a Map) -> Option<&'static str> {
    let resources = members(rule).collect();
    let [positive, negative] = ["positive", "negative"].map(|affinity| rules.naming(affinity, &resources));
    let is_ranked = |other: &&Map| rules.naming("", &members(other).collect()).into_iter().any(has_priorities);
    if !cluster.nodes.keys().any(|node| allows(rule, node)) {
        Some("a negative node affinity cannot name every node")
    } else if positive.iter().chain(&negative).any(is_ranked) {
        Some("resources are in a resource affinity rule and cannot be in a node affinity rule with multiple priorities")
    } else if positive.iter().any(|other| rules.is_torn(other)) {
        Some(
            "at least one resource is in a positive resource affinity rule and there are other resources in at least \
             one other node affinity rule already",
        )
    } else if negative.iter().any(|other| rules.is_crowded(cluster, other)) {
        Some(
            "at least one resource is in a negative resource affinity rule and this rule would restrict these to less \
             nodes than available to the resources",
        )
    } else {
        None
    }
}

fn resource_conflict<'a>(cluster: &Cluster, rules: &Rules<'a>, rule: &'a Map) -> Option<&'static str> {
    let resources: Names = members(rule).collect();
    if resources.len() < 2 {
        return Some("rule is ineffective as there are less than two resources");
    }
    if rules.naming("", &resources).into_iter().any(has_priorities) {
        return Some("resources are in node affinity rules with multiple priorities");
    }
    if resource_affinity(rule) == "positive" {
        let group = rules.group(resources);
        if rules.naming("negative", &group).iter().any(|other| shared(other, &group) > 1) {
            return Some("rule shares two or more resources with a negative resource affinity rule");
        }
        return rules.is_torn(rule).then_some("resources are in multiple node affinity rules");
    }
    if resources.len() > cluster.nodes.len() {
        Some("rule defines more resources than available nodes")
    } else if resources.iter().any(|sid| rules.is_opposed(rule, sid)) {
        Some("rule shares two or more resources with a positive resource affinity rule")
    } else if rules.is_crowded(cluster, rule) {
        Some("two or more resources are restricted to less nodes than available to the resources")
    } else {
        None
    }
}

/// The other resources that move when this one does.
pub fn kept_together(cluster: &Cluster, sid: &str) -> Vec<String> {
    let group = Rules::except(cluster, "").group(Names::from([sid]));
    group.into_iter().filter(|other| *other != sid).map(Into::into).collect()
}

/// The resources on a node that this one has to be kept apart from.
pub fn rivals_on(cluster: &Cluster, sid: &str, node: &str) -> BTreeSet<String> {
    let rules = Rules::except(cluster, "");
    let group = rules.group(Names::from([sid]));
    let rivals = rules.naming("negative", &group).into_iter().flat_map(members).filter(|other| !group.contains(other));
    let is_there = |guest: &Guest| guest.node == node && cluster.managed(guest).is_some();
    rivals.filter(|other| cluster.guest_of(other).is_some_and(is_there)).map(Into::into).collect()
}
