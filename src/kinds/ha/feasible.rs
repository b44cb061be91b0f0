//! The HA rules that Proxmox refuses side by side.

use std::collections::{BTreeMap, BTreeSet};

use super::moves::{Constraint, Demand};

/// An enabled rule, and its name.
pub type Rule = (String, Constraint);

/// Some rules that do not go together, and why.
struct Conflict<'a> {
    rules: BTreeSet<&'a str>,
    reason: &'static str,
}

/// A node-affinity rule.
struct Pin<'a> {
    name: &'a str,
    guests: &'a BTreeSet<u32>,
    priorities: &'a BTreeMap<String, i64>,
}

/// The node-affinity rules that have any of `guests`.
fn pins<'a>(rules: &'a [Rule], guests: &BTreeSet<u32>) -> Vec<Pin<'a>> {
    let pin = |(name, rule): &'a Rule| match &rule.demand {
        Demand::Nodes { priorities, .. } => Some(Pin { name, guests: &rule.guests, priorities }),
        _ => None,
    };
    rules.iter().filter_map(pin).filter(|pin| !pin.guests.is_disjoint(guests)).collect()
}

/// The rules that keep `guests` together with others, even through a third, and all the guests of those.
fn together<'a>(rules: &'a [Rule], guests: &BTreeSet<u32>) -> (BTreeSet<&'a str>, BTreeSet<u32>) {
    let (mut names, mut guests) = (BTreeSet::new(), guests.clone());
    while let Some((name, rule)) = rules.iter().find(|(name, rule)| {
        rule.demand == Demand::Together && !names.contains(name.as_str()) && !rule.guests.is_disjoint(&guests)
    }) {
        names.insert(name.as_str());
        guests.extend(&rule.guests);
    }
    (names, guests)
}

/// The conflicts that a resource-affinity rule is at the centre of.
fn conflicts_around<'a>(rules: &'a [Rule], (name, rule): &'a Rule) -> Vec<Conflict<'a>> {
    let mut found = Vec::new();
    let own_pins = pins(rules, &rule.guests);
    let with_own_pins = || own_pins.iter().map(|pin| pin.name).chain([name.as_str()]).collect();
    if own_pins.iter().any(|pin| pin.priorities.values().min() != pin.priorities.values().max()) {
        let reason = "the nodes of a guest in a resource-affinity rule cannot have different priorities";
        found.push(Conflict { rules: with_own_pins(), reason });
    }
    if rule.demand == Demand::Apart {
        let nodes: BTreeSet<&String> = own_pins.iter().flat_map(|pin| pin.priorities.keys()).collect();
        let pinned = rule.guests.iter().filter(|vmid| own_pins.iter().any(|pin| pin.guests.contains(vmid)));
        if nodes.len() < pinned.count() {
            let reason = "guests that are kept apart need at least as many nodes as they are";
            found.push(Conflict { rules: with_own_pins(), reason });
        }
        return found;
    }
    let (ties, guests) = together(rules, &rule.guests);
    let shared_pins = pins(rules, &guests);
    if shared_pins.len() > 1 {
        let rules = shared_pins.iter().map(|pin| pin.name).chain(ties.iter().copied()).collect();
        found.push(Conflict { rules, reason: "guests that are kept together can be in only one node-affinity rule" });
    }
    for (other, _) in rules.iter().filter(|(_, it)| it.demand == Demand::Apart && (&it.guests & &guests).len() > 1) {
        let rules = ties.iter().copied().chain([other.as_str()]).collect();
        found.push(Conflict { rules, reason: "two guests cannot be kept both together and apart" });
    }
    found
}

/// Why Proxmox would refuse the rule of this name among `rules`.
pub fn conflict(rules: &[Rule], name: &str) -> Option<String> {
    let centres = rules.iter().filter(|(_, rule)| !matches!(rule.demand, Demand::Nodes { .. }));
    let conflict = centres.flat_map(|rule| conflicts_around(rules, rule)).find(|it| it.rules.contains(name))?;
    let names: Vec<String> = conflict.rules.iter().map(|name| format!("`{name}`")).collect();
    Some(format!("the rules {} do not go together: {}", names.join(", "), conflict.reason))
}
