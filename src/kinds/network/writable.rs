//! What the API refuses or garbles in one interface. A file that was written by hand may have any of it, so only what
//! a change writes is checked.

use std::net::Ipv6Addr;

use ipnet::{IpNet, Ipv6Net};

use super::validate::SHORTEST_PREFIX;
use crate::kinds::text;
use crate::pve::Version;
use crate::resource::Diff;
use crate::schema::{Attributes, Problem};

/// The kernel's limit.
const LONGEST_NAME: usize = 15;
const ANY_BRIDGE_NAME_SINCE: Version = Version(8, 2);

/// Whether it is `prefix` and a number.
pub fn is_numbered(name: &str, prefix: &str) -> bool {
    name.strip_prefix(prefix).is_some_and(|number| !number.is_empty() && number.chars().all(|c| c.is_ascii_digit()))
}

fn looks_physical(name: &str) -> bool {
    ["eth", "nic", "if"].iter().any(|prefix| is_numbered(name, prefix))
        || name.len() > 2 && (name.starts_with("en") || name.starts_with("ib"))
}

/// Proxmox keeps no type for an interface, and tells it by the name and the options.
pub fn name(name: &str, kind: &str, version: Version) -> Option<Problem> {
    let tag = name.split_once('.').map(|(_, tag)| tag).or(name.strip_prefix("vlan"));
    let tag = tag.and_then(|tag| tag.parse::<u64>().ok());
    let message = match kind {
        _ if name.len() > LONGEST_NAME => format!("the name of an interface has at most {LONGEST_NAME} characters"),
        _ if name == "lo" => "`lo` is the loopback interface".to_owned(),
        "OVSIntPort" if is_numbered(name, "bond") || looks_physical(name) => {
            format!("Proxmox would take `{name}` for a bond or a physical port")
        }
        "bond" | "OVSBond" if !is_numbered(name, "bond") => {
            "Proxmox knows a bond only by a name such as bond0".to_owned()
        }
        "vlan" if is_numbered(name, "bond") => format!("Proxmox would take `{name}` for a bond"),
        "vlan" if tag.is_some_and(|tag| !(1..=4094).contains(&tag)) => "a VLAN's tag is from 1 to 4094".to_owned(),
        "bridge" | "OVSBridge" if version < ANY_BRIDGE_NAME_SINCE && !is_numbered(name, "vmbr") => {
            format!("before Proxmox VE {ANY_BRIDGE_NAME_SINCE}, a bridge needs a name such as vmbr1")
        }
        _ => return None,
    };
    Some(Problem::new("name", message))
}

/// Global, unique local or link-local, and not set aside for tunnels, benchmarks or documentation.
fn is_for_hosts(address: Ipv6Addr) -> bool {
    let is_in =
        |networks: &[&str]| networks.iter().any(|it| it.parse::<Ipv6Net>().is_ok_and(|it| it.contains(&address)));
    is_in(&["2000::/3", "fc00::/7", "fe80::/10"])
        && !is_in(&["2001::/32", "2001:2::/48", "2001:10::/28", "2001:db8::/32", "2002::/16"])
}

fn is_vlan_range(text: &str) -> bool {
    let ends: Option<Vec<u16>> = text.split('-').map(|end| end.parse().ok()).collect();
    ends.is_some_and(|ends| {
        ends.is_sorted_by(|low, high| low < high) && ends.iter().all(|end| (2..=4094).contains(end))
    })
}

/// `after` is the interface with the changes of `diff`.
pub fn options(after: &Attributes, diff: &Diff) -> Vec<Problem> {
    let mut problems = Vec::new();
    // Every update carries the addresses.
    for path in ["cidr", "cidr6"] {
        let message = match after.text(path).and_then(|text| text.parse::<IpNet>().ok()) {
            Some(address) if address.prefix_len() < SHORTEST_PREFIX => {
                format!("`{path}` needs a prefix length of at least {SHORTEST_PREFIX}")
            }
            Some(IpNet::V6(address)) if !is_for_hosts(address.addr()) => {
                format!("`{path}` is in a reserved range, of which Proxmox gives a node no address")
            }
            _ => continue,
        };
        problems.push(Problem::new(path, message));
    }
    if diff.touches("bridge_vids") && !after.texts("bridge_vids").into_iter().all(is_vlan_range) {
        problems.push(Problem::new("bridge_vids", "`bridge_vids` takes IDs from 2 to 4094, and ranges that rise"));
    }
    let Some(comments) = after.text("comments").filter(|_| diff.touches("comments")) else { return problems };
    if comments == "0" {
        problems.push(Problem::new("comments", "Proxmox takes the comment `0` for none"));
    }
    problems.extend(comments.lines().find_map(|line| text::cut_short("comments", line, &[0x85, 0xA0])));
    problems
}
