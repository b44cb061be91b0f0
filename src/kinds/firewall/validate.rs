//! What Proxmox would refuse in a rule, or would silently drop from it. None of this needs a cluster.

use std::net::IpAddr;

use ipnet::IpNet;

use super::rule::{self, Params, cell};
use super::{Owner, names, vocabulary};
use crate::kinds::text;
use crate::model::Value;
use crate::schema::{Attributes, Problem};

/// The field at fault, and what is wrong with it.
pub(super) type Fault = (&'static str, String);

const WITH_PORTS: [&str; 5] = ["tcp", "udp", "udplite", "dccp", "sctp"];

/// Checks the list at `path`.
pub fn rules(attributes: &Attributes, path: &str, owner: Owner) -> Vec<Problem> {
    let rules = attributes.value(path);
    let check = |(index, rule): (usize, Params)| {
        let faults = [shape(&rule, owner), ports(&rule), addresses(&rule, owner), vocabulary::built_in(&rule)];
        let fault = faults.into_iter().find_map(Result::err).map(|fault| problem((path, rules), index, fault));
        fault.or_else(|| comment(&format!("{path}.{index}.comment"), rule.get("comment").map(String::as_str)))
    };
    rule::all(rules).enumerate().filter_map(check).collect()
}

/// Checks the comment of a rule, an entry or a named object.
pub(super) fn comment(path: &str, comment: Option<&str>) -> Option<Problem> {
    text::cut_short(path, comment?, &[0xA0])
}

/// Words the fault of one of the `rules` at `path`.
pub(super) fn problem((path, rules): (&str, &Value), index: usize, (name, fault): Fault) -> Problem {
    let fault = if rules.marks.is_secret() { format!("its `{name}` is not valid") } else { fault };
    Problem::new(format!("{path}.{index}.{name}"), format!("rule {}: {fault}", index + 1))
}

fn refuse(name: &'static str, fault: impl Into<String>) -> Result<(), Fault> {
    Err((name, fault.into()))
}

fn shape(rule: &Params, owner: Owner) -> Result<(), Fault> {
    let [kind, action, iface] = ["type", "action", "iface"].map(|name| cell(rule, name));
    let is_nic = iface.strip_prefix("net").is_some_and(|number| number.parse::<u8>().is_ok());
    let matchers = ["macro", "source", "dest", "proto", "sport", "dport", "icmp_type", "log"];
    let matcher = matchers.into_iter().find(|name| rule.contains_key(&name.replace('_', "-")));
    match (kind, owner) {
        (_, Owner::Group) if !iface.is_empty() => refuse("iface", "a security group's rule cannot have an `iface`"),
        (_, Owner::Vnet) if !iface.is_empty() => refuse("iface", "a vnet's rule cannot have an `iface`"),
        ("in" | "out", Owner::Vnet) => refuse("type", "a vnet has only `forward` and `group` rules"),
        (_, Owner::Guest) if !iface.is_empty() && !is_nic => {
            refuse("iface", "a guest's `iface` is a NIC, such as net0")
        }
        ("group", Owner::Group) => refuse("type", "a security group cannot hold another"),
        ("group", _) if !names::is_name(action) || action.len() > 18 => {
            refuse("action", format!("`{action}` cannot name a security group"))
        }
        ("group", _) => matcher.map_or(Ok(()), |name| refuse(name, format!("a `group` rule cannot have `{name}`"))),
        ("forward", Owner::Guest) => refuse("type", "a guest has no `forward` rules"),
        ("forward", _) if action == "REJECT" => refuse("action", "a `forward` rule cannot REJECT; use DROP"),
        _ if !matches!(action, "ACCEPT" | "DROP" | "REJECT") => {
            refuse("action", "expected ACCEPT, DROP or REJECT, or `type: group` for a security group")
        }
        _ => Ok(()),
    }
}

fn ports(rule: &Params) -> Result<(), Fault> {
    let proto = rule::protocol(cell(rule, "proto"));
    let is_icmp = vocabulary::is_icmp(cell(rule, "proto"));
    if rule.contains_key("icmp-type") && (!is_icmp || rule.contains_key("dport")) {
        return refuse("icmp_type", "`icmp_type` needs `proto: icmp` or `ipv6-icmp`, and no `dport`");
    }
    for (name, text) in ["sport", "dport"].into_iter().filter_map(|name| Some((name, rule.get(name)?))) {
        if proto.is_empty() {
            return refuse(name, format!("`{name}` needs a `proto`, such as tcp"));
        }
        if !(WITH_PORTS.contains(&proto) || is_icmp && name == "dport") {
            return refuse(name, format!("protocol {proto} has no ports"));
        }
        if text == "0" {
            return refuse(name, "Proxmox would take port 0 alone for any port");
        }
        let mut count = 0;
        for item in text.split(',').filter(|item| !item.contains(char::is_alphabetic)) {
            let ends: Option<Vec<u16>> = item.split(':').map(|end| end.parse().ok()).collect();
            match ends.filter(|ends| ends.is_sorted()) {
                Some(ends) => count += ends.len(),
                None => return refuse(name, format!("`{item}` is no port up to 65535, nor a range such as 80:89")),
            }
        }
        if count > 15 {
            return refuse(name, "a rule takes 15 port numbers at most, and a range counts as two");
        }
    }
    Ok(())
}

fn addresses(rule: &Params, owner: Owner) -> Result<(), Fault> {
    let mut is_ipv4 = match rule::protocol(cell(rule, "proto")) {
        "icmp" => Some(true),
        "ipv6-icmp" => Some(false),
        _ => None,
    };
    for (name, text) in ["source", "dest"].into_iter().filter_map(|name| Some((name, rule.get(name)?))) {
        if text.len() > 512 {
            return refuse(name, format!("`{name}` takes 512 characters at most; an IP set can hold more"));
        }
        match names::address(text) {
            Some(named) if named.scope == "guest" && owner != Owner::Guest => {
                return refuse(name, format!("only a guest's rule can name `{text}`"));
            }
            Some(_) => continue,
            None => {}
        }
        for item in text.split(',') {
            let ends: Option<Vec<IpAddr>> = match item.parse::<IpNet>() {
                Ok(net) if net != net.trunc() => {
                    return refuse(name, format!("`{item}` is no network; did you mean {}?", net.trunc()));
                }
                Ok(net) => Some(vec![net.addr()]),
                Err(_) => item.splitn(2, '-').map(|end| end.parse().ok()).collect(),
            };
            let ends = ends.filter(|ends| ends.is_sorted());
            if item != text && (names::address(item).is_some() || ends.as_ref().is_some_and(|ends| ends.len() > 1)) {
                return refuse(name, "a range, an alias or a set has to stand alone; an IP set can hold several");
            }
            let Some(ends) = ends else { return refuse(name, format!("`{item}` is no address, network or range")) };
            if ends.iter().any(|end| *is_ipv4.get_or_insert(end.is_ipv4()) != end.is_ipv4()) {
                return refuse(name, "it mixes IPv4 and IPv6");
            }
        }
    }
    Ok(())
}
