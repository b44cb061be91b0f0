//! What would make Proxmox refuse an SDN change, or accept one that cannot work.

use std::collections::BTreeMap;

use super::config::{Config, Level, Objects, subnet_parts};
use super::dependents::local_bridge_key;
use super::interface::sees_bridge;
use super::node::{Network, is_bridge, lacks_package};
use super::sdn::acl_path;
use super::{routing_check, routing_nodes};
use crate::kinds::firewall::of_vnet;
use crate::kinds::names::{SDN_DNS, SDN_IPAM};
use crate::model::Key;
use crate::pve::{Request, Result, Version};
use crate::resource::preflight::{Preflight, choices};
use crate::resource::{Diff, Member, Reader, ResourceContext};
use crate::schema::{Attributes, FieldMode, Problem};

/// Before this, an update replaces the whole object.
const PARTIAL_UPDATES_SINCE: Version = Version(8, 1);
/// Not every release of 8.1 names dnsmasq and FRR among a node's packages.
const LISTS_PACKAGES_SINCE: Version = Version(8, 2);

pub async fn object(reader: &Reader, resource: &ResourceContext<'_>, diff: &mut Diff) -> Result<()> {
    let Some(key) = resource.key else { return Ok(()) };
    let level = Level::of(key);
    if diff.touches("firewall") {
        let mut preflight = Preflight::new(reader, resource.cluster).await?;
        preflight.privilege("", &[&acl_path(reader, key, resource.goal.desired()).await?], &["SDN.Allocate"]);
        of_vnet::check(&mut preflight, diff).await?;
        preflight.finish(diff);
    }
    let is_staged = |path: &str| level.schema().mode(path) != FieldMode::Setting && !level.schema().is_live(path);
    let edits = diff.attributes.iter().any(|attribute| is_staged(&attribute.path));
    if !edits && !resource.goal.destroys() && diff.pending_work.is_empty() {
        return Ok(());
    }
    let offline = resource.cluster.nodes.keys().find(|node| resource.cluster.is_offline(node));
    diff.obstacle = offline.map(|node| format!("node {node} is offline, and applying SDN reloads every node"));
    let mut preflight = Preflight::new(reader, resource.cluster).await?;
    preflight.privilege("", &["/sdn"], &["SDN.Allocate"]);
    preflight.privilege("", &[&acl_path(reader, key, resource.goal.desired()).await?], &["SDN.Allocate"]);
    // Only a node's own tasks show whether its reload succeeded.
    for node in resource.cluster.nodes.keys() {
        preflight.privilege("", &[&format!("/nodes/{node}")], &["Sys.Audit"]);
    }
    preflight.versions(level.schema(), diff);
    let present = resource.live().map(|live| live.attributes.clone()).unwrap_or_default();
    if let Some(desired) = resource.goal.desired().filter(|_| present.is_empty()) {
        preflight.variant_version(level.schema(), &desired.attributes);
    }
    if level == Level::Controller || level == Level::Fabric && present.is_empty() {
        preflight.privilege("", &[&format!("/sdn/{}s", level.parameter())], &["SDN.Allocate"]);
    }
    let after = if resource.goal.destroys() { Attributes::default() } else { diff.outcome(&present) };
    if level == Level::Fabric {
        routing_check::fabric(&mut preflight, &present, &after).await?;
    }
    if resource.cluster.version >= LISTS_PACKAGES_SINCE {
        routing_nodes::check_frr(&mut preflight, level, &present, &after).await;
    }
    if edits && resource.live().is_some() && !resource.goal.destroys() {
        preflight.version("", &format!("changing {key}"), PARTIAL_UPDATES_SINCE);
    }
    if level == Level::Zone {
        let zone = diff.outcome(&present);
        services(&mut preflight, &zone, diff).await?;
        if diff.touches("dhcp") && zone.has("dhcp") && resource.cluster.version >= LISTS_PACKAGES_SINCE {
            dhcp_server(&mut preflight).await;
        }
    }
    if let Some(desired) = resource.goal.desired().filter(|_| offline.is_none()) {
        match level {
            Level::Zone => {
                zone(&mut preflight, &desired.attributes).await?;
                for level in [Level::Controller, Level::Fabric].into_iter().filter(|it| diff.touches(it.parameter())) {
                    parent(&mut preflight, level, &desired.attributes).await?;
                }
            }
            Level::Controller if diff.touches("fabric") => {
                parent(&mut preflight, Level::Fabric, &desired.attributes).await?
            }
            Level::Controller | Level::Fabric => {}
            Level::Vnet => parent(&mut preflight, Level::Zone, &desired.attributes).await?,
            Level::Subnet => parent(&mut preflight, Level::Vnet, &desired.attributes).await?,
        }
    }
    preflight.finish(diff);
    Ok(())
}

/// Checks the DNS servers and the IPAM that a zone comes to name.
async fn services(preflight: &mut Preflight<'_>, zone: &Attributes, diff: &Diff) -> Result<()> {
    if (diff.touches("dnszone") || diff.touches("dns")) && zone.has("dnszone") && !zone.has("dns") {
        preflight.problems.push(Problem::new("dnszone", "`dnszone` needs `dns`"));
    }
    for (path, kind, folder, column, noun) in [
        ("dns", SDN_DNS, "dns", "dns", "DNS server"),
        ("reversedns", SDN_DNS, "dns", "dns", "DNS server"),
        ("ipam", SDN_IPAM, "ipams", "ipam", "IPAM"),
    ] {
        let Some(name) = zone.text(path).filter(|_| diff.touches(path)) else { continue };
        let may_see = |privilege: &&str| preflight.permissions.allows(&format!("/sdn/{folder}/{name}"), privilege);
        if !["SDN.Audit", "SDN.Allocate"].iter().any(may_see) {
            continue;
        }
        let known = preflight.reader.index(Request::get(format!("/cluster/sdn/{folder}")), column).await?;
        if !known.contains_key(name) {
            let hint = choices(name, &format!("{noun}s"), known.keys().map(String::as_str));
            let problem = Problem::new(path, format!("SDN has no {noun} `{name}`")).hint(hint);
            preflight.problems.push(problem.unless(Key::new(kind, name)));
        }
    }
    Ok(())
}

/// Once any zone has DHCP, a node without dnsmasq fails each reload. Proxmox does not come with it.
async fn dhcp_server(preflight: &mut Preflight<'_>) {
    for node in preflight.cluster.online_nodes() {
        if lacks_package(preflight.reader, node, "dnsmasq").await {
            let problem = Problem::new("dhcp", format!("every node needs dnsmasq for this, and {node} lacks it"));
            preflight
                .problems
                .push(problem.hint("run `apt install dnsmasq` and `systemctl disable --now dnsmasq` there"));
        }
    }
}

/// Whether two vnets have a tag that only one may have. No tag is one too in a QinQ zone, and all zones share the IDs
/// of VXLAN.
fn share_tag(objects: &BTreeMap<Key, Attributes>, one: &Attributes, other: &Attributes) -> bool {
    let zone_type = |vnet: &Attributes| objects.get(&Level::Zone.key(vnet.text("zone")?))?.text("type");
    let (tag, is_same_zone) = (one.number::<u32>("tag"), one.text("zone") == other.text("zone"));
    match zone_type(one) {
        Some("qinq") if !one.has("tag") => is_same_zone && !other.has("tag"),
        _ if tag.is_none() || tag != other.number("tag") => false,
        Some("vxlan" | "evpn") => matches!(zone_type(other), Some("vxlan" | "evpn")),
        _ => is_same_zone,
    }
}

/// Proxmox takes a bridge that is not there, and only warns when it reloads the node.
async fn zone(preflight: &mut Preflight<'_>, attributes: &Attributes) -> Result<()> {
    let mut nodes = attributes.texts("nodes");
    nodes.retain(|node| preflight.node("nodes", node));
    if !attributes.has("nodes") {
        nodes.extend(preflight.cluster.online_nodes());
    }
    let Some(bridge) = attributes.text("bridge").filter(|name| sees_bridge(&preflight.permissions, name)) else {
        return Ok(());
    };
    for node in nodes {
        let network = Network::read(preflight.reader, node).await?;
        let bridges =
            network.interfaces.iter().filter(|(_, own)| is_bridge(&own.attributes)).map(|(name, _)| name.as_str());
        if !bridges.clone().any(|name| name == bridge) {
            let problem = Problem::new("bridge", format!("node {node} has no bridge `{bridge}`"));
            let problem = problem.hint(choices(bridge, "bridges", bridges));
            preflight.problems.push(problem.unless(local_bridge_key(bridge, node)));
        }
    }
    Ok(())
}

async fn parent(preflight: &mut Preflight<'_>, level: Level, attributes: &Attributes) -> Result<()> {
    let Some(name) = attributes.text(level.parameter()) else { return Ok(()) };
    let all = Config::list(preflight.reader, level, "").await?;
    let known = all.iter().filter(|(_, object)| object.staged.is_some()).map(|(key, _)| key.id());
    if !known.clone().any(|id| id == name) {
        preflight.missing(level.parameter(), level.key(name), level.parameter(), known);
    }
    Ok(())
}

/// Each object as it will be once all members are staged.
pub fn outcome(staged: Objects, members: &[Member]) -> BTreeMap<Key, Attributes> {
    let mut objects: BTreeMap<_, _> =
        staged.into_iter().filter_map(|(key, object)| Some((key, object.staged?))).collect();
    for member in members {
        let staged = objects.remove(member.key).unwrap_or_default();
        if !member.goes || member.returns {
            objects.insert(member.key.clone(), member.diff.outcome(&staged));
        }
    }
    objects
}

/// The rules that tie a vnet to its zone, to the other vnets and to its subnets.
pub async fn together(reader: &Reader, members: &[Member<'_>]) -> Result<Vec<(Key, Problem)>> {
    let staged = Config::whole(reader).await?;
    let objects = outcome(staged.clone(), members);
    let mut problems = routing_check::together(&staged, &objects, members);
    problems.extend(routing_nodes::unreachable_peers(reader, &objects, members).await?);
    for (member, attributes) in members.iter().filter_map(|member| Some((member, objects.get(member.key)?))) {
        let mut refuse = |path: &str, message: String| problems.push((member.key.clone(), Problem::new(path, message)));
        let (name, vnet) = (member.key.id(), subnet_parts(member.key).0);
        if objects.get(&Level::Vnet.key(vnet)).is_some_and(|vnet| vnet.flag("vlanaware") == Some(true)) {
            refuse("vnet", format!("vnet {vnet} is `vlanaware`, so it cannot have a subnet"));
        }
        let zone_of = |subnet: &Key| objects.get(&Level::Vnet.key(subnet_parts(subnet).0))?.text("zone");
        let is_twin = |other: &&Key| {
            *other != member.key
                && subnet_parts(other).1 == subnet_parts(member.key).1
                && zone_of(other) == zone_of(member.key)
        };
        if let Some(twin) = objects.keys().filter(|_| zone_of(member.key).is_some()).find(is_twin) {
            refuse("cidr", format!("vnet {} of the same zone already has this subnet", subnet_parts(twin).0));
        }
        let is_in_zone = |vnet: &str| {
            staged.get(&Level::Vnet.key(vnet)).and_then(|it| it.staged.as_ref()?.text("zone")) == Some(name)
        };
        let has_subnets = || {
            staged.iter().any(|(key, it)| {
                it.staged.is_some() && Level::of(key) == Level::Subnet && is_in_zone(subnet_parts(key).0)
            })
        };
        if member.diff.touches("ipam") && staged.contains_key(member.key) && has_subnets() {
            refuse("ipam", format!("zone {name} cannot change its `ipam` while it has subnets"));
        }
        let Some(zone) = attributes.text("zone") else { continue };
        let tag = attributes.number::<u32>("tag");
        match (objects.get(&Level::Zone.key(zone)).and_then(|zone| zone.text("type")), tag) {
            (Some("simple"), Some(_)) => refuse("tag", format!("zone {zone} is simple, so its vnets take no `tag`")),
            (Some("evpn"), _) if attributes.flag("vlanaware") == Some(true) => {
                refuse("vlanaware", format!("a vnet in the evpn zone {zone} cannot be `vlanaware`"));
            }
            (Some(kind @ ("vlan" | "vxlan" | "evpn")), _) if !attributes.has("tag") => {
                refuse("", format!("a vnet in the {kind} zone {zone} needs a `tag`"));
            }
            (Some("vlan" | "qinq"), Some(tag @ 4097..)) => refuse("tag", format!("{tag} is too high for a VLAN tag")),
            _ => {}
        }
        let is_rival = |key: &Key, other: &Attributes| {
            key != member.key && Level::of(key) == Level::Vnet && share_tag(&objects, attributes, other)
        };
        // Removals come first, and the other members in any order.
        let stays = |key: &Key| !members.iter().any(|it| it.key == key && it.goes && !it.returns);
        let mut holders = staged.iter().filter_map(|(key, it)| Some((key, it.staged.as_ref()?)));
        if let Some((rival, other)) = objects.iter().find(|(key, other)| is_rival(key, other)) {
            let (rival, zone) = (rival.id(), other.text("zone").unwrap_or(zone));
            match tag {
                Some(_) => refuse("tag", format!("vnet {rival} already has this tag in zone {zone}")),
                None => refuse("", format!("only one vnet of zone {zone} can be without a `tag`, and {rival} is")),
            }
        } else if let Some((holder, _)) = holders.find(|(key, other)| stays(key) && is_rival(key, other)) {
            refuse("tag", format!("vnet {} has this tag until an earlier apply has given it another", holder.id()));
        }
        let has_subnet = objects.keys().any(|key| subnet_parts(key).0 == name && staged.contains_key(key));
        if has_subnet && member.diff.attribute("zone").is_some_and(|attribute| attribute.before.is_some()) {
            refuse("zone", format!("vnet {name} cannot change its zone while it has subnets"));
        }
        if has_subnet && member.diff.touches("vlanaware") && attributes.flag("vlanaware") == Some(true) {
            refuse("vlanaware", format!("vnet {name} cannot be `vlanaware` while it has subnets"));
        }
    }
    Ok(problems)
}
