//! Open vSwitch. A bridge's `ovs_ports` decides what is in it, and every write of the file makes the rest fit.

use super::stacking::check_mtu;
use crate::sandbox::api::call::Call;
use crate::sandbox::error::{Error, Result, failure, refuse_if};
use crate::sandbox::state::node::{Interfaces, Node};
use crate::sandbox::text::{Map, join, split_list, value_of};

const BOND_MODES: [&str; 4] = ["active-backup", "balance-slb", "lacp-balance-slb", "lacp-balance-tcp"];

fn names_its_bridge(kind: &str) -> bool {
    matches!(kind, "OVSBond" | "OVSIntPort")
}

/// Adds a new bond or internal port to the bridge that the call names.
pub fn join_bridge(interfaces: &mut Interfaces, call: &Call) -> Result<()> {
    if !names_its_bridge(call.text("type")) {
        return Ok(());
    }
    let refusal = |problem: String| Error::parameter("ovs_bridge", problem);
    let name = call.get("ovs_bridge").ok_or_else(|| refusal("parameter is required".into()))?;
    let bridge = interfaces.get_mut(name).ok_or_else(|| refusal(format!("bridge '{name}' does not exist")))?;
    if value_of(bridge, "type") != "OVSBridge" {
        return Err(refusal(format!("interface '{name}' is no OVS bridge")));
    }
    let ports = join(split_list(value_of(bridge, "ovs_ports")).chain([call.text("iface")]), " ");
    bridge.insert("ovs_ports".into(), ports);
    Ok(())
}

/// Takes a deleted bond or internal port out of its bridge.
pub fn leave_bridge(interfaces: &mut Interfaces, name: &str, options: &Map) {
    let bridge = interfaces.get_mut(value_of(options, "ovs_bridge"));
    if let Some(bridge) = bridge.filter(|_| names_its_bridge(value_of(options, "type"))) {
        let ports = join(split_list(value_of(bridge, "ovs_ports")).filter(|port| *port != name), " ");
        bridge.insert("ovs_ports".into(), ports);
        bridge.retain(|_, value| !value.is_empty());
    }
}

/// Retypes the ports that have joined a bridge, and wipes those that are in none.
pub fn settle(interfaces: &mut Interfaces) -> Result<()> {
    let before = interfaces.clone();
    let bridges = || before.iter().filter(|(_, options)| value_of(options, "type") == "OVSBridge");
    for (bridge, options) in bridges() {
        for port in split_list(value_of(options, "ovs_ports")) {
            let found =
                before.get(port).ok_or_else(|| failure!("OVS bridge '{bridge}' - unable to find port '{port}'"))?;
            let kind = value_of(found, "type");
            let fits = matches!(kind, "eth" | "OVSPort") || names_its_bridge(kind);
            refuse_if!(!fits, "interface '{port}' is not defined as OVS port/bond");
            check_mtu((bridge, options), (port, found))?;
        }
    }
    for (name, options) in interfaces.iter_mut() {
        let bridge = bridges().find(|(_, bridge)| split_list(value_of(bridge, "ovs_ports")).any(|port| port == name));
        let kind = match (value_of(options, "type"), bridge) {
            ("eth", Some(_)) => "OVSPort".to_owned(),
            ("OVSPort" | "OVSBond" | "OVSIntPort", None) => {
                *options = Node::bare_port();
                continue;
            }
            (kind, _) if kind.starts_with("OVS") => kind.to_owned(),
            _ => continue,
        };
        if let Some((bridge, _)) = bridge {
            options.extend([("ovs_bridge".into(), bridge.clone()), ("autostart".into(), "1".into())]);
        }
        if kind == "OVSBond" {
            let mode = options.entry("bond_mode".into()).or_insert_with(|| BOND_MODES[0].into());
            refuse_if!(!BOND_MODES.contains(&mode.as_str()), "OVS does not support bond mode '{mode}");
        }
        options.extend([("ovs_type".into(), kind.clone()), ("type".into(), kind)]);
    }
    Ok(())
}
