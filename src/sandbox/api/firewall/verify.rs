//! What a firewall rule must satisfy, and what its addresses refer to.

use std::net::IpAddr;

use super::{firewall_key, macros};
use crate::sandbox::api::call::Call;
use crate::sandbox::error::{Error, Result};
use crate::sandbox::schema::is_icmp_type;
use crate::sandbox::state::Cluster;
use crate::sandbox::state::firewall::{CLUSTER, Firewall};
use crate::sandbox::state::sdn::key;
use crate::sandbox::text::{Map, is_slot, value_of};

const WITH_PORTS: [&str; 10] = ["tcp", "udp", "udplite", "dccp", "sctp", "6", "17", "136", "33", "132"];

/// The IP version of an address, a network or a range.
pub fn literal_version(text: &str) -> Option<u8> {
    let version = |part: &str| {
        let address = part.parse::<IpAddr>().or_else(|_| part.parse::<ipnet::IpNet>().map(|net| net.addr())).ok()?;
        Some(if address.is_ipv4() { 4 } else { 6 })
    };
    match text.split_once('-') {
        Some((first, last)) => version(first).filter(|own| Some(*own) == version(last)),
        None => version(text),
    }
}

/// Finds a name in the call's own firewall and then the cluster's, or only where `guest/` or `dc/` says.
fn look_up<T>(cluster: &Cluster, call: &Call, name: &str, find: impl Fn(&Firewall, &str) -> Option<T>) -> Option<T> {
    let name = name.to_lowercase();
    let own = firewall_key(call);
    let (firewalls, name) = match name.split_once('/') {
        Some(("dc", name)) => (vec![CLUSTER], name),
        Some(("guest", name)) if call.get("vmid").is_some() => (vec![own.as_str()], name),
        _ => (vec![own.as_str(), CLUSTER], name.as_str()),
    };
    firewalls.into_iter().find_map(|key| find(cluster.firewalls.get(key)?, name))
}

/// The IP version of an alias, if there is one of that name.
pub fn alias_version(cluster: &Cluster, call: &Call, name: &str) -> Option<u8> {
    look_up(cluster, call, name, |firewall, name| literal_version(firewall.aliases.get(name)?.get("cidr")?))
}

fn has_set(cluster: &Cluster, call: &Call, name: &str) -> bool {
    // Each applied vnet brings sets of its own.
    let of_vnet = name.trim_start_matches("sdn/").split_once('-').is_some_and(|(vnet, part)| {
        matches!(part, "all" | "gateway" | "no-gateway" | "dhcp")
            && cluster.sdn.running.contains_key(&key("vnets", vnet))
    });
    of_vnet || look_up(cluster, call, name, |firewall, name| firewall.ipsets.get(name).map(drop)).is_some()
}

/// The IP version that a rule's addresses confine it to. It fails if one of them means nothing.
pub fn ip_version(cluster: &Cluster, call: &Call, rule: &Map) -> Result<Option<u8>> {
    let mut found = match value_of(rule, "proto") {
        "icmp" => Some(4),
        "icmpv6" | "ipv6-icmp" => Some(6),
        _ => None,
    };
    for (key, text) in ["source", "dest"].into_iter().filter_map(|key| Some((key, rule.get(key)?))) {
        let refusal = |problem: String| Error::parameter(key, problem);
        if let Some(set) = text.strip_prefix('+') {
            if !has_set(cluster, call, set) {
                return Err(refusal(format!("no such ipset '{set}'")));
            }
            continue;
        }
        for item in text.split(',') {
            let version = literal_version(item).or_else(|| alias_version(cluster, call, text)).ok_or_else(|| {
                let named = item.starts_with(char::is_alphabetic) && !text.contains([',', ':']);
                refusal(if named { format!("no such alias '{item}'") } else { format!("invalid IP address: {item}") })
            })?;
            if *found.get_or_insert(version) != version {
                return Err(refusal("detected mixed ipv4/ipv6 addresses in rule".into()));
            }
        }
    }
    Ok(found)
}

/// Checks a rule, and gives its macro the spelling that it reads back with.
pub fn rule(cluster: &Cluster, call: &Call, rule: &mut Map) -> Result<()> {
    if let Some(name) = rule.get_mut("macro") {
        let known = macros::names().find(|known| known.eq_ignore_ascii_case(name));
        *name = known.ok_or_else(|| Error::parameter("macro", format!("unknown macro '{name}'")))?.into();
    }
    let [kind, action, proto, iface] = ["type", "action", "proto", "iface"].map(|key| value_of(rule, key));
    let in_group = call.get("group").is_some();
    let of_guest = call.get("vmid").is_some();
    let of_vnet = call.get("vnet").is_some();
    let port = ["dport", "sport"].into_iter().find(|key| rule.contains_key(*key));
    let (key, problem) = match (kind, port) {
        ("group", _) if in_group => ("type", "security groups not allowed".into()),
        ("forward", _) if of_guest => {
            ("type", format!("invalid rule type 'forward' for rule_env '{}'", call.kind().pick("vm", "ct")))
        }
        ("in" | "out", _) if of_vnet => ("type", format!("invalid rule type '{kind}' for rule_env 'vnet'")),
        ("forward", _) if action == "REJECT" => ("action", "cannot define REJECT rules on forward chain".into()),
        ("in" | "out" | "forward", _) if !matches!(action, "ACCEPT" | "DROP" | "REJECT") => {
            ("action", format!("unknown action '{action}'"))
        }
        _ if (in_group || of_vnet) && !iface.is_empty() => {
            ("type", "parameter -i not allowed for this rule type".into())
        }
        _ if of_guest && !iface.is_empty() && !is_slot(iface, "net") => {
            ("iface", "value does not match the regex pattern 'net\\d+'".into())
        }
        (_, Some(port)) if proto.is_empty() => ("proto", format!("missing property - '{port}' requires this property")),
        (_, Some(port)) if !WITH_PORTS.contains(&proto) && (port == "sport" || !proto.contains("icmp")) => {
            (port, format!("protocol '{proto}' does not support ports"))
        }
        _ if rule.contains_key("icmp-type") && !proto.contains("icmp") => {
            ("proto", "missing property - 'icmp-type' requires this property".into())
        }
        _ if rule.contains_key("icmp-type") && rule.contains_key("dport") => {
            ("icmp-type", "'icmp-type' cannot be specified together with 'dport'".into())
        }
        _ if rule.get("icmp-type").is_some_and(|name| !is_icmp_type(proto, name)) => {
            ("icmp-type", format!("invalid icmp-type '{}' for proto '{proto}'", value_of(rule, "icmp-type")))
        }
        _ => return ip_version(cluster, call, rule).and_then(|_| macros::check(rule)),
    };
    Err(Error::parameter(key, problem))
}
