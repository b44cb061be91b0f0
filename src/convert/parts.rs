//! Resources that pxctl declares within another's block: a guest's HA, pool and firewall, a firewall's rules, a fabric's
//! nodes, and the settings of one node.

use std::collections::BTreeMap;

use super::code;
use super::configuration::Resource;

const GUEST_ATTRIBUTES: [&str; 3] = ["vm_id", "container_id", "resource_id"];

/// The code of the VMID that a resource is about.
fn guest_of(part: &Resource) -> Option<String> {
    let code = GUEST_ATTRIBUTES.iter().find_map(|name| part.block.code_of(name))?;
    let inner = ["\"vm:", "\"ct:"].iter().find_map(|start| code.strip_prefix(start)?.strip_suffix('"'));
    Some(inner.map_or(code, |inner| inner.trim_start_matches("${").trim_end_matches('}')).to_owned())
}

fn repetition_of(resource: &Resource) -> [Option<&str>; 2] {
    ["count", "for_each"].map(|name| resource.block.code_of(name))
}

/// Whether each instance of `part` is about the instance of `guest` that has the same key.
fn is_about(part: &Resource, address: &str, guest: &Resource) -> bool {
    let Some(vmid) = guest_of(part).filter(|_| guest.is_guest()) else { return false };
    let repeats_alike = repetition_of(part) == repetition_of(guest);
    let follows_guest = match repetition_of(part) {
        [Some(count), _] => count == format!("length({address})"),
        [_, for_each] => for_each == Some(address),
    };
    let object = vmid.strip_suffix(".vm_id").or_else(|| vmid.strip_suffix(".id"));
    let is_named = object == Some(&guest.instance(address)) && (repeats_alike || follows_guest)
        || object == Some("each.value") && follows_guest
        || guest.block.code_of("vm_id") == Some(&vmid) && repeats_alike;
    // Within the guest's block, nothing can read the guest.
    let mut others = part.block.items.iter().filter(|item| {
        !GUEST_ATTRIBUTES.contains(&&*item.name)
            && !["node_name", "depends_on", "for_each", "count"].contains(&&*item.name)
    });
    is_named
        && !others
            .any(|it| code::mentions(&it.text, address) || follows_guest && code::mentions(&it.text, "each.value"))
}

/// Whether `rules` belong to the firewall whose options `options` sets.
fn is_same_firewall(rules: &Resource, options: &Resource) -> bool {
    let owner =
        |firewall: &Resource| guest_of(firewall).ok_or_else(|| firewall.block.code_of("node_name").map(str::to_owned));
    let is_rules = |firewall: &Resource| firewall.section.is_some_and(|section| section.name == "firewall_rules");
    let are_halves = is_rules(rules) && options.kind() == "firewall" && !is_rules(options);
    are_halves && owner(rules) == owner(options) && repetition_of(rules) == repetition_of(options)
}

/// Whether both are settings of the same node.
fn is_same_node(one: &Resource, other: &Resource) -> bool {
    [one, other].iter().all(|settings| settings.kind() == "node")
        && one.block.code_of("node_name") == other.block.code_of("node_name")
        && repetition_of(one) == repetition_of(other)
}

/// Whether `node` is one of the fabric at `address`.
fn is_node_of(node: &Resource, address: &str, fabric: &Resource) -> bool {
    let is_fabric = fabric.kind() == "sdn_fabric" && !fabric.is_fabric_node() && repetition_of(fabric) == [None; 2];
    let named = node.block.code_of("fabric_id").filter(|_| is_fabric && node.is_fabric_node());
    let mut others = node.block.items.iter().filter(|item| !["fabric_id", "depends_on"].contains(&&*item.name));
    named.is_some_and(|id| id == format!("{address}.id") || Some(id) == fabric.block.code_of("id"))
        && !others.any(|item| code::mentions(&item.text, address))
}

impl Resource {
    pub fn is_fabric_node(&self) -> bool {
        self.section.is_some_and(|section| section.name.starts_with("sdn_fabric_node_"))
    }

    /// The map in its host's block that it is one entry of, if a host can have many like it.
    pub fn map_in_host(&self) -> Option<&'static str> {
        match self.kind() {
            "firewall_alias" => Some("firewall.aliases"),
            "firewall_ipset" => Some("firewall.ipsets"),
            _ => self.is_fabric_node().then_some("nodes"),
        }
    }
}

/// Gives each such resource the address of the one whose block it joins.
pub fn find_hosts(resources: &mut BTreeMap<String, Resource>) {
    let parts = resources
        .iter()
        .filter(|(_, part)| matches!(part.kind(), "guest" | "firewall" | "node") || part.map_in_host().is_some());
    let mut hosts: Vec<(String, String)> = Vec::new();
    for (address, part) in parts {
        let guest = resources.iter().find(|(address, guest)| is_about(part, address, guest));
        let host = guest.or_else(|| resources.iter().find(|(_, options)| is_same_firewall(part, options)));
        let host =
            host.or_else(|| resources.range::<String, _>(..address).find(|(_, first)| is_same_node(part, first)));
        let host = host.or_else(|| resources.iter().find(|(address, fabric)| is_node_of(part, address, fabric)));
        // A second one of its type would overwrite the first.
        let is_first = |host: &&String| {
            let is_alike = |other: &String| resources[other].block.label(0) == part.block.label(0);
            part.map_in_host().is_some() || !hosts.iter().any(|(other, theirs)| theirs == *host && is_alike(other))
        };
        if let Some(host) = host.map(|(host, _)| host).filter(is_first) {
            hosts.push((address.clone(), host.clone()));
        }
    }
    for (address, host) in hosts {
        resources.entry(address).and_modify(|part| part.host = Some(host));
    }
}
