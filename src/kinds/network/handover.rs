//! Ports and gateways that pass from one interface to another.
//!
//! Proxmox refuses a bond whose port a bridge still has, and a bridge whose bond is not there yet. So whatever is
//! to pass is first taken from its holder.

use super::node::{self, Network, PORTS};
use crate::model::{Key, RecordedValues, Value};
use crate::resource::{AttributeDiff, Member};
use crate::schema::{Attributes, Problem};

const GATEWAYS: [&str; 2] = ["gateway", "gateway6"];

/// Something that a member is to get and another interface has.
pub struct Claim<'a> {
    taker: &'a Key,
    /// Where the taker declares it.
    path: &'a str,
    pub holder: &'a str,
    /// Where the holder has it.
    held_at: &'static str,
    /// Absent for a gateway.
    port: Option<&'a str>,
}

fn names(value: &Value) -> impl Iterator<Item = &str> {
    value.as_items().unwrap_or_default().iter().filter_map(Value::as_str)
}

pub fn claims<'a>(network: &'a Network, members: &[Member<'a>]) -> Vec<Claim<'a>> {
    let mut claims = Vec::new();
    for member in members {
        let others = || network.interfaces.iter().filter(|(name, _)| *name != node::split(member.key).1);
        for (path, wanted) in
            member.diff.attributes.iter().filter_map(|attribute| Some((&*attribute.path, attribute.after.as_ref()?)))
        {
            let claim = |holder: &'a str, held_at, port| Claim { taker: member.key, path, holder, held_at, port };
            if let Some(gateway) = GATEWAYS.into_iter().find(|gateway| *gateway == path) {
                let holders = others().filter(|(_, other)| other.attributes.has(gateway));
                claims.extend(holders.map(|(holder, _)| claim(holder, gateway, None)));
            }
            // A bridge's port cannot have an address.
            if matches!(path, "cidr" | "cidr6") {
                let own = node::split(member.key).1;
                let holders = others().filter(|(_, other)| other.attributes.texts("bridge_ports").contains(&own));
                claims.extend(holders.map(|(holder, _)| claim(holder, "bridge_ports", Some(own))));
            }
            for port in names(wanted).filter(|_| PORTS.contains(&path)) {
                for held_at in PORTS {
                    let holders = others().filter(|(_, other)| other.attributes.texts(held_at).contains(&port));
                    claims.extend(holders.map(|(holder, _)| claim(holder, held_at, Some(port))));
                }
            }
        }
    }
    claims
}

/// The changes by which an interface gives back the ports and gateways that it did not have `before`.
pub fn returns(now: &Attributes, before: &RecordedValues) -> Vec<AttributeDiff> {
    let ports = PORTS.into_iter().filter_map(|path| {
        let (held, had) = (now.get(path)?, before.get(path).map(Value::from_json).unwrap_or(Value::NULL));
        let left: Vec<Value> =
            names(held).filter(|name| names(&had).any(|own| own == *name)).map(Value::from).collect();
        let gives_back = left.len() < names(held).count();
        gives_back.then(|| AttributeDiff::new(path, Some(held.clone()), (!left.is_empty()).then(|| Value::list(left))))
    });
    let gateways = GATEWAYS.into_iter().filter(|path| now.has(path) && !before.contains_key(*path));
    ports.chain(gateways.map(|path| AttributeDiff::new(path, now.get(path).cloned(), None))).collect()
}

impl Claim<'_> {
    /// The holder, if its own change lets go.
    pub fn yielder<'m, 'a>(&self, members: &'m [Member<'a>]) -> Option<&'m Member<'a>> {
        let holder = members.iter().find(|member| node::split(member.key).1 == self.holder)?;
        let keeps = |after: &Value| self.port.is_none_or(|port| names(after).any(|name| name == port));
        let lets_go =
            holder.diff.attribute(self.held_at).is_some_and(|attribute| !attribute.after.as_ref().is_some_and(keeps));
        (holder.goes || lets_go).then_some(holder)
    }

    pub fn problem(&self) -> (Key, Problem) {
        let (node, holder) = (node::split(self.taker).0, self.holder);
        let message = match self.port {
            Some(port) => format!("{port} on {node} is already used by {holder}"),
            None => format!("{node} already has its `{}` on {holder}", self.path),
        };
        let hint = format!("to move it, let the manifest declare {holder} without it; `pxctl import` adds its block");
        (self.taker.clone(), Problem::new(self.path, message).hint(hint))
    }

    /// The changes that take it from the holder. A bond cannot keep as its primary a port that it has given up.
    pub fn release(&self, network: &Network) -> Option<Vec<AttributeDiff>> {
        let holder = &network.interfaces.get(self.holder)?.attributes;
        let held = holder.get(self.held_at)?;
        let left: Vec<Value> = names(held).filter(|name| Some(*name) != self.port).map(Value::from).collect();
        let left = (!left.is_empty()).then(|| Value::list(left));
        let mut changes = vec![AttributeDiff::new(self.held_at, Some(held.clone()), left)];
        if let Some(primary) = holder.get("bond_primary").filter(|primary| primary.as_str() == self.port) {
            changes.push(AttributeDiff::new("bond_primary", Some(primary.clone()), None));
        }
        Some(changes)
    }
}
