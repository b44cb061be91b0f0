//! How the interfaces of one node have to fit each other. Proxmox checks all of them at each write, so every state on
//! the way has to fit too.

use std::collections::BTreeMap;

use super::node::{self, Network};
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
            pairs.extend(beneath.map(|carrier| (name.as_str(), carrier)));
            pairs.extend(attributes.texts("slaves").into_iter().map(|slave| (slave, name.as_str())));
        }
        let misfit = |(sender, carrier)| {
            let (carrier, limit) = self.limit(carrier)?;
            (self.0.get(sender)?.number::<u32>(MTU)? > limit).then_some(Misfit { sender, carrier, limit })
        };
        pairs.into_iter().filter_map(misfit).collect()
    }

    /// The interfaces whose MTU would be too high for that of the member, if that changed now.
    fn in_the_way_of(&self, member: &Member) -> Vec<String> {
        let name = name_of(member);
        let Some(change) = self.0.get(name).and_then(|present| mtu_change(member, present)) else { return Vec::new() };
        let changed = self.with(name, &[change]);
        changed.misfits().iter().filter(|it| it.carrier == name).map(|it| it.sender.to_owned()).collect()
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
        for Misfit { sender, carrier, limit } in &misfits {
            if *sender == name || *carrier == name && !is_member(sender) {
                let message = format!("the MTU of {sender} cannot be above that of {carrier}, which is {limit}");
                let hint = "a physical port gets its MTU on the node or in the web UI";
                problems.push(Problem::new(MTU, message).hint(hint));
            }
        }
        if let Some(other) = first.in_the_way_of(member).first().filter(|_| misfits.is_empty() && !member.goes) {
            let problem = Problem::new(MTU, format!("the MTU of {name} cannot be lowered while {other} is on it"));
            problems.push(problem.hint("move that in one apply, and lower this in the next"));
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
