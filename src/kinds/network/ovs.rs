//! Open vSwitch. Proxmox lists all that is in a bridge in its `ovs_ports`, and retypes the physical ports among them.
//!
//! To pxctl `ovs_ports` has only the physical ports, which stay of type `eth`. A bond or an internal port names its bridge.

use std::collections::BTreeMap;

use super::INTERFACE;
use super::node::{Interface, Network};
use super::writable::is_numbered;
use crate::model::Value;
use crate::pve::{JsonExt, Request, route};
use crate::resource::AttributeDiff;
use crate::schema::{Attributes, Problem};

const OWN_BOND_MODES: [&str; 3] = ["balance-slb", "lacp-balance-slb", "lacp-balance-tcp"];

/// Whether it joins a bridge by its own `ovs_bridge`.
pub fn names_its_bridge(attributes: &Attributes) -> bool {
    matches!(attributes.text("type"), Some("OVSBond" | "OVSIntPort"))
}

pub fn is_ovs_bond(attributes: &Attributes) -> bool {
    attributes.text("type") == Some("OVSBond")
}

/// Proxmox writes the options of a port or a bond in any order.
pub fn sort_options(attributes: &mut Attributes) {
    if let Some(text) = attributes.text("ovs_options").filter(|_| attributes.text("type") != Some("OVSBridge")) {
        let mut words: Vec<&str> = text.split_whitespace().collect();
        words.sort_unstable();
        attributes.set("ovs_options", Value::from(words.join(" ")).marked(attributes.value("ovs_options").marks));
    }
}

impl Interface {
    /// Whether it is a physical port in an OVS bridge.
    pub fn is_ovs_port(&self) -> bool {
        self.row.text("type") == Some("OVSPort")
    }
}

/// Turns a node's interfaces from Proxmox's view into pxctl's.
pub fn respell(interfaces: &mut BTreeMap<String, Interface>) {
    let joined = interfaces.iter().filter(|(_, own)| names_its_bridge(&own.attributes));
    let joined: Vec<String> = joined.map(|(name, _)| name.clone()).collect();
    for own in interfaces.values_mut() {
        if own.is_ovs_port() {
            own.attributes.set("type", "eth");
            own.attributes.remove("ovs_bridge");
        }
        sort_options(&mut own.attributes);
        let listed = own.attributes.texts("ovs_ports").into_iter();
        let ports: Vec<Value> = listed.filter(|port| !joined.iter().any(|it| it == port)).map(Value::from).collect();
        own.attributes.remove("ovs_ports");
        if !ports.is_empty() {
            own.attributes.set("ovs_ports", Value::list(ports));
        }
    }
}

fn ports(value: Option<&Value>) -> &[Value] {
    value.and_then(Value::as_items).unwrap_or_default()
}

/// A change of a bridge's `ovs_ports` as Proxmox takes it: with the bonds and internal ports, which would otherwise go.
pub fn with_joined(network: &Network, bridge: &str, change: &AttributeDiff) -> Option<Value> {
    let joined = network.interfaces.iter().filter(|(_, own)| own.attributes.text("ovs_bridge") == Some(bridge));
    let mut all = ports(change.after.as_ref()).to_vec();
    all.extend(joined.map(|(name, _)| Value::from(name.as_str())));
    (!all.is_empty()).then(|| Value::list(all))
}

/// Proxmox wipes a physical port that leaves a bridge. These requests put back the settings of those not `kept`.
pub fn restorations(network: &Network, (node, bridge): (&str, &str), kept: Option<&Value>) -> Vec<Request> {
    let present = network.interfaces.get(bridge).and_then(|own| own.attributes.get("ovs_ports"));
    let leaving = ports(present).iter().filter(|port| !ports(kept).iter().any(|it| it.as_str() == port.as_str()));
    let restoration = |port: &Value| {
        let (name, own) = network.interfaces.get_key_value(port.as_str()?)?;
        let setting = |path| Some((path, INTERFACE.field(path)?.ty.write(own.attributes.get(path)?)));
        let settings = ["mtu", "comments", "cidr", "gateway", "cidr6", "gateway6"].into_iter().filter_map(setting);
        let settings: Vec<(String, String)> = settings.map(|(path, text)| (path.to_owned(), text)).collect();
        let request = Request::put(route!("/nodes/{}/network/{}", node, name)).with("type", "eth");
        (!settings.is_empty()).then(|| request.with_all(settings))
    };
    leaving.filter_map(restoration).collect()
}

/// What Proxmox would refuse or garble in one block. Needs no cluster.
pub fn problems(attributes: &Attributes) -> Vec<Problem> {
    let (kind, mut problems) = (attributes.text("type").unwrap_or_default(), Vec::new());
    match (kind, attributes.text("bond_mode")) {
        ("bond", Some(mode)) if OWN_BOND_MODES.contains(&mode) => {
            problems.push(Problem::new("bond_mode", "this `bond_mode` needs `type` to be OVSBond"));
        }
        ("OVSBond", Some(mode)) if mode != "active-backup" && !OWN_BOND_MODES.contains(&mode) => {
            let message = format!("an OVS bond's `bond_mode` is active-backup, {}", OWN_BOND_MODES.join(" or "));
            problems.push(Problem::new("bond_mode", message));
        }
        _ => {}
    }
    if names_its_bridge(attributes) && attributes.flag("autostart") == Some(false) {
        problems.push(Problem::new("autostart", "Proxmox starts all that is in an OVS bridge"));
    }
    if attributes.texts("ovs_ports").iter().any(|port| is_numbered(port, "bond")) {
        let problem = Problem::new("ovs_ports", "`ovs_ports` takes only physical ports");
        problems.push(problem.hint("an OVS bond or internal port joins a bridge by its own `ovs_bridge`"));
    }
    let options = attributes.text("ovs_options").filter(|_| kind != "OVSBridge").unwrap_or_default();
    let mut keys = Vec::new();
    for word in options.split_whitespace() {
        let fault = match word.split_once('=').map(|(key, _)| key) {
            None | Some("" | "0") => "takes only words of the form key=value",
            Some("tag") => "cannot have `tag`; set `ovs_tag`",
            Some("bond_mode" | "lacp") if kind == "OVSBond" => "cannot have `bond_mode` or `lacp`; set `bond_mode`",
            Some(key) if keys.contains(&key) => "has a key twice",
            Some(key) => {
                keys.push(key);
                continue;
            }
        };
        problems.push(Problem::new("ovs_options", format!("`ovs_options` of a port or a bond {fault}")));
        break;
    }
    problems
}
