//! What bonds, VLANs and bridges demand of the interfaces below them. Every write checks all of a node's.

use crate::sandbox::error::{Result, failure, refuse_if};
use crate::sandbox::state::node::{DEFAULT_MTU, Interfaces};
use crate::sandbox::text::{Map, is_digits, split_list, value_of};

/// An interface's name and options.
type Interface<'a> = (&'a str, &'a Map);

pub fn check(interfaces: &Interfaces) -> Result<()> {
    for (name, options) in interfaces {
        match value_of(options, "type") {
            "bond" => bond(interfaces, (name, options))?,
            "OVSBond" => ovs_bond(interfaces, (name, options))?,
            "vlan" => vlan(interfaces, (name, options))?,
            "bridge" => bridge(interfaces, (name, options))?,
            _ => {}
        }
    }
    Ok(())
}

/// A bond without an MTU fits any.
pub fn check_mtu((parent, outer): Interface, (child, inner): Interface) -> Result<()> {
    let mtu_of = |options: &Map| value_of(options, "mtu").parse::<u32>().ok();
    let Some(mtu) = mtu_of(inner) else { return Ok(()) };
    let limit = mtu_of(outer).unwrap_or(if value_of(outer, "type") == "bond" { mtu } else { DEFAULT_MTU });
    refuse_if!(limit < mtu, "interface '{parent}' - mtu {limit} is lower than '{child}' - mtu {mtu}");
    Ok(())
}

fn bond(interfaces: &Interfaces, bond: Interface) -> Result<()> {
    let (name, options) = bond;
    let slaves: Vec<_> = split_list(value_of(options, "slaves")).collect();
    for slave in &slaves {
        let found = interfaces.get(*slave).ok_or_else(|| failure!("bond '{name}' - unable to find slave '{slave}'"))?;
        let kind = value_of(found, "type");
        refuse_if!(
            !matches!(kind, "eth" | "bond"),
            "bond '{name}' - wrong interface type on slave '{slave}' ('{kind}' != 'eth or bond')"
        );
        check_mtu(bond, (slave, found))?;
    }
    refuse_if!(
        !slaves.is_empty() && options.get("bond-primary").is_some_and(|primary| !slaves.contains(&primary.as_str())),
        "bond '{name}' - bond-primary interface is not a slave"
    );
    Ok(())
}

fn ovs_bond(interfaces: &Interfaces, bond: Interface) -> Result<()> {
    let (name, options) = bond;
    for slave in split_list(value_of(options, "ovs_bonds")) {
        let found =
            interfaces.get(slave).ok_or_else(|| failure!("OVS bond '{name}' - unable to find slave '{slave}'"))?;
        let kind = value_of(found, "type");
        refuse_if!(kind != "eth", "OVS bond '{name}' - wrong interface type on slave '{slave}' ('{kind}' != 'eth')");
        check_mtu(bond, (slave, found))?;
    }
    Ok(())
}

fn vlan(interfaces: &Interfaces, vlan: Interface) -> Result<()> {
    let (name, options) = vlan;
    let parent = options.get("vlan-raw-device").ok_or_else(|| failure!("missing vlan-raw-device option"))?;
    let id = options.get("vlan-id").ok_or_else(|| failure!("missing vlan-id option"))?;
    refuse_if!(id.parse().is_ok_and(|id: u64| id > 4094), "vlan '{name}' - vlan-id {id} should be <= 4094");
    let found = interfaces.get(parent).ok_or_else(|| failure!("vlan '{name}' - unable to find parent '{parent}'"))?;
    let kind = value_of(found, "type");
    refuse_if!(
        !matches!(kind, "eth" | "bond" | "bridge" | "vlan"),
        "vlan '{name}' - wrong interface type on parent '{parent}' ('{kind}' != 'eth|bond|bridge|vlan' )"
    );
    check_mtu((parent, found), vlan)
}

fn bridge(interfaces: &Interfaces, bridge: Interface) -> Result<()> {
    let (name, options) = bridge;
    for port in split_list(value_of(options, "bridge_ports")) {
        let found = match (interfaces.get(port), port.rsplit_once('.')) {
            (Some(found), _) => found.clone(),
            // A tagged port needs no stanza. It has its device's MTU, even if there is no such device.
            (None, Some((device, tag))) if is_digits(tag) => {
                let mtu = interfaces.get(device).and_then(|device| device.get("mtu"));
                mtu.map(|mtu| ("mtu".to_owned(), mtu.clone())).into_iter().collect()
            }
            _ => return Err(failure!("bridge '{name}' - unable to find bridge port '{port}'")),
        };
        refuse_if!(
            ["method", "method6"].iter().any(|method| value_of(&found, method) == "static"),
            "iface {port} - ip address can't be set on interface if bridged in {name}"
        );
        check_mtu((port, &found), bridge)?;
    }
    Ok(())
}
