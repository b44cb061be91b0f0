//! Whom a reload of a node's interfaces cuts off.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use super::config::{Config, Level};
use super::handover::claims;
use super::management::Management;
use super::node::{self, InForce, Network};
use super::ovs::is_ovs_bond;
use super::port::Removals;
use super::running::{self, Nic};
use super::transition::Transition;
use super::{INTERFACE, fabric};
use crate::model::{Key, Value};
use crate::pve::Result;
use crate::resource::{Member, Reader, StagedTransaction};
use crate::schema::Attributes;

/// Among a zone's attributes, the interfaces of one node that its fabric runs on.
const FABRIC_PORTS: &str = "fabric_ports";
/// What an interface has without an `mtu`.
const USUAL_MTU: i64 = 1500;

/// Whether a change of this attribute disturbs what goes through the interface. Additions do not.
fn disturbs(transition: &Transition, path: &str) -> bool {
    match path {
        "comments" | "gateway" | "gateway6" => false,
        "bridge_ports" | "slaves" | "ovs_ports" | "ovs_bonds" => transition.shrinks(path),
        "bridge_vids" => !transition.lost_vlans().is_empty(),
        "autostart" => !transition.turns_on(path),
        // Guests may have the node's address as their gateway.
        "cidr" | "cidr6" => transition.old(path).is_some(),
        "mtu" => {
            let values = [transition.old(path), transition.new_value(path)];
            values.into_iter().flatten().any(|value| value.as_i64() != Some(USUAL_MTU))
        }
        _ => true,
    }
}

/// The same for an interface that the node is managed through, where even a new port or address can do harm.
fn endangers(transition: &Transition, path: &str) -> bool {
    path != "comments" && (path != "bridge_vids" || disturbs(transition, path))
}

/// One node, before its reload.
struct Reload<'a> {
    reader: &'a Reader,
    node: &'a str,
    in_force: InForce,
    management: Management,
    spared: &'a HashSet<Key>,
    /// The interfaces that give a port to another before their own turn.
    yielding: BTreeSet<&'a str>,
}

pub async fn interruptions(
    reader: &Reader,
    transaction: &StagedTransaction,
    members: &[Member<'_>],
    spared: &HashSet<Key>,
) -> Result<Vec<(Key, String)>> {
    let node = transaction.area.id();
    let network = Network::read(reader, node).await?;
    let removals = Removals::of(&network, members);
    let members = &removals.as_edits(members);
    let mut in_force = InForce::assuming_none_staged(&network);
    let mut transitions = Vec::new();
    for key in transaction.keys_with(members) {
        let name = node::split(key).1;
        let staged = network.interfaces.get(name).map(|own| own.attributes.clone());
        // With nothing staged, an earlier edit is in force already or was discarded.
        let edit = transaction.edits.get(key).filter(|_| !network.changes.is_empty());
        let before = edit.map_or(staged.clone(), |edit| edit.undone(staged.as_ref()));
        let before = before.filter(|_| !network.is_dormant(name));
        match &before {
            Some(attributes) => in_force.0.insert(name.to_owned(), attributes.clone()),
            None => in_force.0.remove(name),
        };
        let member = members.iter().find(|member| member.key == key);
        transitions.push(Transition::new((key, &INTERFACE), before, staged, edit, member));
    }
    let management = Management::read(reader, node, &network, &in_force).await?;
    let yielding = claims(&network, members).iter().map(|claim| claim.holder).collect();
    let reload = Reload { reader, node, in_force, management, spared, yielding };
    let mut found = Vec::new();
    for transition in &transitions {
        let reasons = [reload.shuts_out(transition), reload.cuts_off(transition).await?];
        let reasons: Vec<String> = reasons.into_iter().flatten().collect();
        if !reasons.is_empty() {
            found.push((transition.key.clone(), reasons.join("; ")));
        }
    }
    Ok(found)
}

impl Reload<'_> {
    fn shuts_out(&self, transition: &Transition) -> Option<String> {
        let name = node::split(&transition.key).1;
        let mut harmful = transition.changed();
        harmful.retain(|path| endangers(transition, path));
        let is_vital = |attributes: &Option<Attributes>| {
            attributes.as_ref().is_some_and(|attributes| self.management.is_within(attributes, &["cidr", "cidr6"]))
        };
        if is_vital(&transition.after) && !is_vital(&transition.before) {
            return Some(self.management.rival(name));
        }
        let new_bond = transition.after.as_ref().filter(|after| transition.before.is_none() && is_ovs_bond(after));
        if let Some(bridge) = new_bond.and_then(|bond| bond.text("ovs_bridge")) {
            return self.management.dropped_with(&self.in_force, bridge);
        }
        transition.cause(name, &harmful).and_then(|_| self.management.dropped_with(&self.in_force, name))
    }

    async fn cuts_off(&self, transition: &Transition) -> Result<Option<String>> {
        let name = node::split(&transition.key).1;
        let mut harmful = transition.changed();
        harmful.retain(|path| disturbs(transition, path));
        let Some(cause) = transition.cause(name, &harmful) else { return Ok(None) };
        // Whatever is built on an interface that goes has a change of its own, which answers for its guests.
        // Only an OVS bond leaves its bridge with no change of that.
        let is_left_alone = transition.after.is_some() || transition.before.as_ref().is_some_and(is_ovs_bond);
        let above = if is_left_alone { self.in_force.above(name) } else { BTreeSet::from([name]) };
        let addresses = above.iter().filter_map(|name| self.in_force.0.get(*name));
        let addresses = addresses.flat_map(|attributes| ["cidr", "cidr6"].map(|path| attributes.text(path))).flatten();
        let addresses: Vec<&str> = addresses.filter_map(|cidr| cidr.split('/').next()).collect();
        let is_vacated = transition.awaits_users && !is_left_alone && !self.yielding.contains(name);
        if is_vacated && addresses.is_empty() {
            return Ok(None);
        }
        let lost_vlans = transition.changes_only("bridge_vids", &harmful).then(|| transition.lost_vlans());
        let impact = Impact { name, bridges: if is_vacated { BTreeSet::new() } else { above }, addresses, lost_vlans };
        let nics = running::nics(self.reader, self.node, self.spared).await?;
        let (local, remote): (Vec<&Nic>, Vec<&Nic>) =
            nics.iter().partition(|nic| self.in_force.0.contains_key(&nic.bridge));
        let mut vmids: BTreeSet<u32> = local.iter().filter(|nic| impact.hits(nic)).map(|nic| nic.vmid).collect();
        if !remote.is_empty() {
            let vnets = applied_vnets(self.reader, self.node).await?;
            // A vnet or bridge that the caller cannot see may be built on anything.
            let is_hit = |nic: &&&Nic| vnets.get(&nic.bridge).is_none_or(|(vnet, zone)| impact.hits_vnet(vnet, zone));
            vmids.extend(remote.iter().filter(is_hit).map(|nic| nic.vmid));
        }
        if is_vacated && vmids.is_empty() {
            return Ok(None);
        }
        running::cut_off(self.reader, &cause, &vmids).await
    }
}

/// What a change of the interface `name` reaches.
struct Impact<'a> {
    name: &'a str,
    bridges: BTreeSet<&'a str>,
    /// The node's addresses on those, which may be the ends of VXLAN tunnels.
    addresses: Vec<&'a str>,
    /// Set if dropping these VLANs is all the harm that it does.
    lost_vlans: Option<BTreeSet<u32>>,
}

impl Impact<'_> {
    fn hits(&self, nic: &Nic) -> bool {
        match &self.lost_vlans {
            Some(lost) if nic.bridge == self.name => nic.uses_any(lost),
            _ => self.bridges.contains(nic.bridge.as_str()),
        }
    }

    fn hits_vnet(&self, vnet: &Attributes, zone: &Attributes) -> bool {
        match (zone.text("bridge"), &self.lost_vlans) {
            (Some(bridge), Some(lost)) if bridge == self.name => {
                zone.number("tag").or(vnet.number("tag")).is_none_or(|tag| lost.contains(&tag))
            }
            (Some(bridge), _) => self.bridges.contains(bridge),
            (None, _) => {
                let is_beneath = |port: &&str| {
                    self.bridges.contains(port.split('.').next().unwrap_or(port)) || self.bridges.contains(port)
                };
                zone.texts("peers").iter().any(|peer| self.addresses.contains(peer))
                    || zone.texts(FABRIC_PORTS).iter().any(is_beneath)
            }
        }
    }
}

/// The vnets that are in force and that the caller can see, by name, each with its zone. That also has
/// the `peers` of its controller, and the ports of its fabric on `node`.
async fn applied_vnets(reader: &Reader, node: &str) -> Result<BTreeMap<String, (Attributes, Attributes)>> {
    let (zones, vnets) = (Config::list(reader, Level::Zone, "").await?, Config::list(reader, Level::Vnet, "").await?);
    let (controllers, fabrics) =
        (Config::all(reader, Level::Controller).await?, Config::all(reader, Level::Fabric).await?);
    let with_underlay = |mut zone: Attributes| {
        let controller =
            zone.text("controller").and_then(|name| controllers.get(&Level::Controller.key(name))?.applied.as_ref());
        if let Some(controller) = controller {
            zone.overlay(controller);
        }
        let underlay = zone.text("fabric").and_then(|name| fabrics.get(&Level::Fabric.key(name))?.applied.as_ref());
        let ports = underlay.and_then(|it| fabric::node(it, node)).into_iter().flat_map(fabric::interface_names);
        zone.set(FABRIC_PORTS, Value::list(ports.map(Value::from)));
        zone
    };
    let with_zone = vnets.iter().filter_map(|(key, vnet)| {
        let vnet = vnet.applied.clone()?;
        let zone = zones.get(&Level::Zone.key(vnet.text("zone")?))?.applied.clone()?;
        Some((key.id().to_owned(), (vnet, with_underlay(zone))))
    });
    Ok(with_zone.collect())
}
