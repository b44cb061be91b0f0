//! Whom an apply of SDN cuts off.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use super::config::{Config, Level, Objects, subnet_parts};
use super::management::Management;
use super::node::{InForce, Network};
use super::transition::Transition;
use super::{fabric, running, sdn_check};
use crate::model::Key;
use crate::pve::Result;
use crate::resource::{Member, Reader, StagedTransaction};
use crate::schema::Attributes;

/// Whether a change of this attribute disturbs the guests on the object's vnets. Additions do not.
fn disturbs(transition: &Transition, path: &str) -> bool {
    match path {
        "alias" | "ipam" | "dns" | "reversedns" | "dnszone" | "dnszoneprefix" | "dhcp_dns_server" => false,
        "vnet" | "cidr" | "firewall" => false,
        "ip_prefix" | "ip6_prefix" | "hello_interval" | "csnp_interval" => false,
        "peers" | "exitnodes" | "rt_import" | "isis_ifaces" => transition.shrinks(path),
        "advertise_subnets" | "exitnodes_local_routing" => !transition.turns_on(path),
        "nodes" if Level::of(&transition.key) == Level::Fabric => {
            let both = transition.before.as_ref().zip(transition.after.as_ref());
            both.is_none_or(|(before, after)| fabric::loses_any_part(before, after))
        }
        "nodes" => transition.new_value(path).is_some() && (transition.old(path).is_none() || transition.shrinks(path)),
        "gateway" => transition.old(path).is_some(),
        "dhcp" | "dhcp_ranges" => transition.new_value(path).is_none(),
        "isolate_ports" => transition.turns_on(path),
        _ => true,
    }
}

fn harmful(transition: &Transition) -> Vec<&'static str> {
    transition.changed().into_iter().filter(|path| disturbs(transition, path)).collect()
}

fn covers(zone: &Attributes, node: &str) -> bool {
    !zone.has("nodes") || zone.texts("nodes").contains(&node)
}

struct Apply<'a> {
    reader: &'a Reader,
    /// Every object, as it is now.
    objects: Objects,
    /// The same once all is staged.
    outcome: BTreeMap<Key, Attributes>,
    transitions: Vec<Transition>,
    spared: &'a HashSet<Key>,
}

pub async fn interruptions(
    reader: &Reader,
    transaction: &StagedTransaction,
    members: &[Member<'_>],
    spared: &HashSet<Key>,
) -> Result<Vec<(Key, String)>> {
    let objects = Config::whole(reader).await?;
    let transition = |key: &Key| {
        let object = objects.get(key).cloned().unwrap_or_default();
        let (edit, member) =
            (transaction.edits.get(key).filter(|_| object.pending), members.iter().find(|it| it.key == key));
        Transition::new((key, Level::of(key).schema()), object.applied, object.staged, edit, member)
    };
    let transitions = transaction.keys_with(members).into_iter().map(transition).collect();
    let apply = Apply { reader, outcome: sdn_check::outcome(objects.clone(), members), objects, transitions, spared };
    let mut found = Vec::new();
    for transition in &apply.transitions {
        let shuts_out = match Level::of(&transition.key) {
            Level::Fabric => apply.fabric_endangers_node(transition).await?,
            _ => apply.takes_management_route(transition).await?,
        };
        let why = match shuts_out {
            Some(why) => Some(why),
            None => apply.cuts_off(transition).await?,
        };
        found.extend(why.map(|why| (transition.key.clone(), why)));
    }
    Ok(found)
}

impl Apply<'_> {
    fn applied(&self, key: &Key) -> Option<&Attributes> {
        self.objects.get(key)?.applied.as_ref()
    }

    /// Whether a zone is the object at `key`, or gets its routes from that.
    fn rests_on(&self, zone: &str, key: &Key) -> bool {
        let Some(attributes) = self.applied(&Level::Zone.key(zone)).filter(|_| Level::of(key) != Level::Zone) else {
            return Level::Zone.key(zone) == *key;
        };
        let controller = attributes.text("controller");
        match (Level::of(key), self.applied(key).and_then(|it| it.text("type"))) {
            (Level::Controller, Some("evpn")) => controller == Some(key.id()),
            // The other controllers route what the tunnels run over.
            (Level::Controller, _) => matches!(attributes.text("type"), Some("vxlan" | "evpn")),
            _ => {
                let controller = controller.and_then(|name| self.applied(&Level::Controller.key(name)));
                controller.unwrap_or(attributes).text("fabric") == Some(key.id())
            }
        }
    }

    /// A fabric gives addresses to its interfaces, and may itself be the network that the nodes are managed through.
    async fn fabric_endangers_node(&self, transition: &Transition) -> Result<Option<String>> {
        let (name, none) = (transition.key.to_string(), Attributes::default());
        let [before, after] = [&transition.before, &transition.after].map(|it| it.as_ref().unwrap_or(&none));
        let cause = transition.cause(&name, &harmful(transition));
        for node in self.reader.cluster().online_nodes() {
            let (management, in_force) = self.management(node).await?;
            let carries = |fabric: &Attributes| management.is_within(fabric, &["ip_prefix", "ip6_prefix"]);
            if let Some(cause) = cause.as_ref().filter(|_| carries(before)) {
                return Ok(Some(format!("{cause} may cut off {node}, whose management address is in it")));
            }
            if carries(after) && !carries(before) {
                return Ok(Some(management.rival(&name)));
            }
            let [old, new] = [before, after].map(|it| fabric::node(it, node));
            let mut touched = old.into_iter().chain(new).filter(|_| old != new).flat_map(fabric::interface_names);
            if let Some(why) = touched.find_map(|port| management.dropped_with(&in_force, port)) {
                return Ok(Some(why));
            }
        }
        Ok(None)
    }

    /// The vnets that rest on the object, without those that their guests will have left.
    fn vnets<'k>(&'k self, key: &'k Key) -> Vec<&'k str> {
        let mut vnets = match Level::of(key) {
            Level::Vnet => vec![key.id()],
            Level::Subnet => vec![subnet_parts(key).0],
            Level::Zone | Level::Controller | Level::Fabric => {
                let is_in_zone = |vnet: &Attributes| vnet.text("zone").is_some_and(|zone| self.rests_on(zone, key));
                let vnets = self.objects.iter().filter(|(_, vnet)| vnet.applied.as_ref().is_some_and(is_in_zone));
                vnets.map(|(key, _)| key.id()).collect()
            }
        };
        vnets.retain(|vnet| !self.transitions.iter().any(|it| it.awaits_users && it.key == Level::Vnet.key(vnet)));
        vnets
    }

    async fn management(&self, node: &str) -> Result<(Management, InForce)> {
        let network = Network::read(self.reader, node).await?;
        let in_force = InForce::assuming_none_staged(&network);
        Ok((Management::read(self.reader, node, &network, &in_force).await?, in_force))
    }

    async fn cuts_off(&self, transition: &Transition) -> Result<Option<String>> {
        let key = &transition.key;
        let harmful = harmful(transition);
        // A subnet that gives its guests nothing can go unnoticed.
        let is_idle = Level::of(key) == Level::Subnet && transition.after.is_none() && harmful.is_empty();
        let vnets = self.vnets(key);
        let cause = transition.cause(&key.to_string(), &harmful).filter(|_| !is_idle && !vnets.is_empty());
        let Some(cause) = cause else { return Ok(None) };
        let (cluster, mut vmids) = (self.reader.cluster(), BTreeSet::new());
        for node in cluster.nodes.keys() {
            let had_it = transition.before.as_ref().is_some_and(|before| covers(before, node));
            let keeps_it = transition.after.as_ref().is_some_and(|after| covers(after, node));
            let is_spared = !had_it || keeps_it && transition.changes_only("nodes", &harmful);
            if is_spared && Level::of(key) != Level::Fabric {
                continue;
            }
            if cluster.is_offline(node) {
                return Ok(Some(format!("{cause} may cut off guests on {node}, which is offline")));
            }
            let (management, in_force) = self.management(node).await?;
            let vital = vnets.iter().find_map(|vnet| management.dropped_with(&in_force, vnet));
            if vital.is_some() && Level::of(key) != Level::Subnet {
                return Ok(vital);
            }
            let nics = running::nics(self.reader, node, self.spared).await?;
            let is_hit = |bridge: &str| vnets.iter().any(|vnet| in_force.stack(bridge).contains(vnet));
            vmids.extend(nics.iter().filter(|nic| is_hit(&nic.bridge)).map(|nic| nic.vmid));
        }
        running::cut_off(self.reader, &cause, &vmids).await
    }

    /// In a simple zone each node gets a subnet's gateway as an address, and with that a route to its network.
    async fn takes_management_route(&self, transition: &Transition) -> Result<Option<String>> {
        let (key, vnet) = (&transition.key, subnet_parts(&transition.key).0);
        let zone = self.outcome.get(&Level::Vnet.key(vnet)).and_then(|vnet| vnet.text("zone"));
        let zone = zone.and_then(|zone| self.outcome.get(&Level::Zone.key(zone)));
        let zone = zone.filter(|zone| zone.text("type") == Some("simple"));
        let gains_gateway = transition.new_value("gateway").is_some() && transition.old("gateway").is_none();
        let Some((zone, subnet)) = zone.zip(transition.after.as_ref()).filter(|_| gains_gateway) else {
            return Ok(None);
        };
        for node in self.reader.cluster().online_nodes().filter(|node| covers(zone, node)) {
            let (management, _) = self.management(node).await?;
            if management.is_within(subnet, &["cidr"]) {
                return Ok(Some(management.rival(&key.to_string())));
            }
        }
        Ok(None)
    }
}
