//! How the interfaces of one node have to fit each other. Proxmox checks all of them at each write, so every state on
//! the way has to fit too.

use std::collections::BTreeMap;

use super::node::{self, Network};
use super::port::is_physical;
use crate::model::Key;
use crate::resource::{AttributeDiff, Member};
use crate::schema::{Attributes, Problem};

const MTU: &str = "mtu";
const USUAL_MTU: u32 = 1500;

/// An interface whose MTU is above that of one which has to carry its packets.
struct Misfit<'a> {
    sender: &'a str,
    carrier: &'a str,
    limit: u32,
    /// The sender is in the carrier, which is a bond or an OVS bridge.
    is_within: bool,
}

#[derive(Clone)]
struct Layers(BTreeMap<String, Attributes>);

fn name_of<'a>(member: &Member<'a>) -> &'a str {
    node::split(member.key).1
}

/// The interface right beneath a VLAN.
fn parent<'a>(name: &'a str, attributes: &'a Attributes) -> Option<&'a str> {
    let parent = name.rsplit_once('.').map(|(parent, _)| parent).or(attributes.text("vlan_raw_device"));
    parent.filter(|_| attributes.text("type") == Some("vlan"))
}

/// The change of a member's MTU, if that is known. One that goes has no use for its own.
fn mtu_change(member: &Member, present: &Attributes) -> Option<AttributeDiff> {
    if member.goes {
        return present.get(MTU).map(|mtu| AttributeDiff::new(MTU, Some(mtu.clone()), None));
    }
    member.diff.attribute(MTU).filter(|change| !change.is_unknown()).cloned()
}

impl Layers {
    fn of(network: &Network) -> Self {
        Self(network.interfaces.iter().map(|(name, own)| (name.clone(), own.attributes.clone())).collect())
    }

    fn with(&self, name: &str, changes: &[AttributeDiff]) -> Self {
        let mut layers = self.clone();
        let attributes = layers.0.entry(name.to_owned()).or_default();
        *attributes = AttributeDiff::apply_all(changes, attributes);
        layers
    }

    /// The highest MTU that `name` carries, and the interface whose setting that is. A bond without one carries any.
    fn limit<'a>(&'a self, name: &'a str) -> Option<(&'a str, u32)> {
        let (name, attributes, is_implicit) = match self.0.get(name) {
            Some(attributes) => (name, attributes, false),
            // A port such as `eno2.30` needs no stanza, and then has the MTU of its parent.
            None => name.rsplit_once('.').and_then(|(parent, _)| Some((parent, self.0.get(parent)?, true)))?,
        };
        match attributes.get(MTU) {
            Some(_) => Some((name, attributes.number(MTU)?)),
            None if attributes.text("type") == Some("bond") && !is_implicit => None,
            None => Some((name, USUAL_MTU)),
        }
    }

    fn misfits(&self) -> Vec<Misfit<'_>> {
        let mut pairs = Vec::new();
        for (name, attributes) in &self.0 {
            let beneath = attributes.texts("bridge_ports").into_iter().chain(parent(name, attributes));
            pairs.extend(beneath.map(|carrier| (name.as_str(), carrier, false)));
            let within = ["slaves", "ovs_bonds", "ovs_ports"].into_iter().flat_map(|path| attributes.texts(path));
            pairs.extend(within.map(|port| (port, name.as_str(), true)));
            pairs.extend(attributes.text("ovs_bridge").map(|bridge| (name.as_str(), bridge, true)));
        }
        let misfit = |(sender, carrier, is_within)| {
            let (carrier, limit) = self.limit(carrier)?;
            (self.0.get(sender)?.number::<u32>(MTU)? > limit).then_some(Misfit { sender, carrier, limit, is_within })
        };
        pairs.into_iter().filter_map(misfit).collect()
    }

    /// The interfaces whose MTU would not fit that of the member, if that changed now.
    fn in_the_way_of(&self, member: &Member) -> Vec<String> {
        let name = name_of(member);
        let Some(change) = self.0.get(name).and_then(|present| mtu_change(member, present)) else { return Vec::new() };
        let changed = self.with(name, &[change]);
        let other = |it: &Misfit| match it.carrier == name {
            true => Some(it.sender.to_owned()),
            false => (it.sender == name && it.is_within).then(|| it.carrier.to_owned()),
        };
        changed.misfits().iter().filter_map(other).collect()
    }

    /// The MTUs to write before any member is, top down, and the interfaces as that leaves them.
    fn make_way<'m, 'a>(mut self, members: &'m [Member<'a>]) -> (Vec<(&'m Member<'a>, AttributeDiff)>, Self) {
        let mut steps: Vec<(&Member, AttributeDiff)> = Vec::new();
        loop {
            let mut blocking: Vec<String> = Vec::new();
            let mut open: Vec<&Member> = members.iter().filter(|member| !member.goes).collect();
            while let Some(member) = open.pop() {
                for name in self.in_the_way_of(member) {
                    if !blocking.contains(&name) {
                        open.extend(members.iter().find(|member| name_of(member) == name));
                        blocking.push(name);
                    }
                }
            }
            let is_left = |member: &&Member| steps.iter().all(|(done, _)| done.key != member.key);
            let next = members.iter().filter(is_left).find_map(|member| {
                let name = blocking.iter().find(|name| *name == name_of(member))?;
                let change = mtu_change(member, self.0.get(name)?)?;
                let changed = self.with(name, std::slice::from_ref(&change));
                let fits = changed.misfits().is_empty();
                fits.then_some((member, change, changed))
            });
            let Some((member, change, changed)) = next else { return (steps, self) };
            steps.push((member, change));
            self = changed;
        }
    }

    /// What is wrong with the interfaces that one is built on.
    fn problems_beneath(&self, name: &str, attributes: &Attributes) -> Vec<Problem> {
        let mut problems = Vec::new();
        let is_none_of = |name: &str, kinds: &[&str]| match self.0.get(name) {
            Some(other) => other.text("type").is_some_and(|kind| !kinds.contains(&kind)),
            None => name.contains('.'),
        };
        let slaves = attributes.texts("slaves");
        if slaves.iter().any(|slave| is_none_of(slave, &["eth", "bond"])) {
            problems.push(Problem::new("slaves", "a bond bundles only physical ports and bonds"));
        }
        for path in ["ovs_ports", "ovs_bonds"] {
            if attributes.texts(path).iter().any(|port| is_none_of(port, &["eth"])) {
                problems.push(Problem::new(path, format!("`{path}` takes only physical ports")));
            }
        }
        if attributes.text("ovs_bridge").is_some_and(|bridge| is_none_of(bridge, &["OVSBridge"])) {
            problems.push(Problem::new("ovs_bridge", "`ovs_bridge` has to be of type OVSBridge"));
        }
        let is_listed = |port: &str, path: &str| self.0.values().any(|other| other.texts(path).contains(&port));
        let has_vlan = |port: &&str| self.0.iter().any(|(name, other)| parent(name, other) == Some(port));
        if parent(name, attributes).is_some_and(|parent| is_listed(parent, "ovs_ports"))
            || attributes.texts("ovs_ports").iter().any(has_vlan)
        {
            let problem = Problem::new("", "a VLAN cannot rest on a port of an OVS bridge");
            problems.push(problem.hint("use an OVSIntPort with `ovs_tag`"));
        }
        if is_physical(attributes) {
            let may_be_ovs_port =
                is_listed(name, "ovs_ports") || self.0.values().any(|it| it.value("ovs_ports").is_unknown());
            for path in ["ovs_tag", "ovs_options"].into_iter().filter(|path| attributes.has(path) && !may_be_ovs_port) {
                problems
                    .push(Problem::new(path, format!("`{path}` needs {name} to be in the `ovs_ports` of a bridge")));
            }
            let is_started = ["slaves", "ovs_bonds", "ovs_ports"].iter().any(|path| is_listed(name, path));
            if is_started && attributes.flag("autostart") == Some(false) {
                problems.push(Problem::new("autostart", "Proxmox starts every port of a bond or an OVS bridge"));
            }
        }
        let is_stray = |primary: &str| !slaves.contains(&primary) && !attributes.value("slaves").is_unknown();
        if attributes.text("bond_primary").is_some_and(is_stray) {
            problems.push(Problem::new("bond_primary", "`bond_primary` has to be one of the `slaves`"));
        }
        if parent(name, attributes).is_some_and(|parent| is_none_of(parent, &["eth", "bond", "bridge", "vlan"])) {
            problems.push(Problem::new("", "a VLAN rests on a physical port, a bond, a bridge or a declared VLAN"));
        }
        problems
    }
}

/// The MTUs that have to change before the members are written in their own order, which is bottom up.
pub fn early_mtus<'m, 'a>(network: &Network, members: &'m [Member<'a>]) -> Vec<(&'m Member<'a>, AttributeDiff)> {
    Layers::of(network).make_way(members).0
}

/// What would make Proxmox refuse the write of a member.
pub fn problems(network: &Network, members: &[Member]) -> Vec<(Key, Problem)> {
    let mut last = Layers::of(network);
    for member in members {
        if member.goes {
            last.0.remove(name_of(member));
        }
        if !member.goes || member.returns {
            last = last.with(name_of(member), &member.diff.attributes);
        }
    }
    let (_, first) = Layers::of(network).make_way(members);
    let (misfits, mut found) = (last.misfits(), Vec::new());
    let is_member = |name: &str| members.iter().any(|member| name_of(member) == name);
    for member in members {
        let name = name_of(member);
        let Some(attributes) = last.0.get(name) else { continue };
        let mut problems = last.problems_beneath(name, attributes);
        for Misfit { sender, carrier, limit, .. } in &misfits {
            if *sender == name || *carrier == name && !is_member(sender) {
                let message = format!("the MTU of {sender} cannot be above that of {carrier}, which is {limit}");
                let hint = "a physical port gets its MTU from a block with `type: eth`";
                problems.push(Problem::new(MTU, message).hint(hint));
            }
        }
        if let Some(other) = first.in_the_way_of(member).first().filter(|_| misfits.is_empty() && !member.goes) {
            let is_lowered = first.limit(name).map(|(_, mtu)| mtu) >= last.limit(name).map(|(_, mtu)| mtu)
                || first.limit(name).is_none();
            if is_lowered {
                let problem = Problem::new(MTU, format!("the MTU of {name} cannot be lowered while {other} is on it"));
                problems.push(problem.hint("move that in one apply, and lower this in the next"));
            } else if last.0.contains_key(other) {
                let problem = Problem::new(MTU, format!("the MTU of {name} cannot be raised while it is in {other}"));
                problems.push(problem.hint("take it out in one apply, and raise this in the next"));
            }
        }
        let has_address = |it: &Attributes| it.has("cidr") || it.has("cidr6");
        let mut ports = attributes.texts("bridge_ports").into_iter().filter(|_| member.diff.touches("bridge_ports"));
        if let Some(port) = ports.find(|port| last.0.get(*port).is_some_and(has_address)) {
            let problem =
                Problem::new("bridge_ports", format!("{port} has an address, so it cannot be a bridge's port"));
            problems.push(problem.hint("give the address to the bridge"));
        }
        found.extend(problems.into_iter().map(|problem| (member.key.clone(), problem)));
    }
    found
}
