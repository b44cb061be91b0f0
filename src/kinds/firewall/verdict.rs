//! Whether the firewall of a node lets a new TCP connection through, worked out as Proxmox's own chains do it: the
//! node's rules, then the cluster's, then the built-in ones for management, then the policy.

use std::collections::BTreeMap;
use std::net::IpAddr;

use ipnet::IpNet;

use super::host;
use super::ipset::network;
use super::names::{self, ALIAS, GROUP, SET};
use super::rule::{self, Params, cell, protocol};
use crate::model::Key;
use crate::schema::Attributes;

pub const SSH: u16 = 22;
pub const API: u16 = 8006;

/// Any port that a client might connect from.
const CLIENT_PORT: u16 = 50_000;

/// A node as its firewall sees it. What is unknown matches every rule.
#[derive(Clone, Default)]
pub struct Host {
    pub name: String,
    /// Its address in the cluster, with the prefix of that network.
    pub address: Option<IpNet>,
    /// The interface that has that address.
    pub interface: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Direction {
    In,
    Out,
}

#[derive(Clone, Copy)]
pub struct Connection<'a> {
    pub host: &'a Host,
    pub direction: Direction,
    /// The other end.
    pub peer: IpAddr,
    pub port: u16,
}

/// The firewalls, groups, sets and aliases, by their keys.
#[derive(Clone, Default)]
pub struct Firewall(pub BTreeMap<Key, Attributes>);

fn has_port(list: &str, port: u16) -> bool {
    let number = |text: &str| if text == "ssh" { Some(SSH) } else { text.parse().ok() };
    let has = |item: &str| {
        let (from, to) = item.split_once(':').unwrap_or((item, item));
        number(from).zip(number(to)).is_some_and(|(from, to)| (from..=to).contains(&port))
    };
    list.is_empty() || list.split(',').any(has)
}

/// Whether a rule is about TCP connections to this port.
pub fn is_for_port(rule: &Params, port: u16) -> bool {
    match cell(rule, "macro").to_lowercase().as_str() {
        "" => matches!(protocol(cell(rule, "proto")), "" | "tcp") && has_port(cell(rule, "dport"), port),
        "ssh" => port == SSH,
        // The mail gateway's web interface has the same port.
        "pmg" => port == API,
        _ => false,
    }
}

impl Firewall {
    pub fn attributes(&self, key: &Key) -> Attributes {
        self.0.get(key).cloned().unwrap_or_default()
    }

    pub fn is_on(&self) -> bool {
        self.attributes(&host::key(None)).flag("enable") == Some(true)
    }

    /// The network that an address, a network or an alias stands for.
    fn resolve(&self, text: &str) -> Option<IpNet> {
        network(text).or_else(|| network(self.0.get(&names::address(text)?.key()?)?.text("cidr")?))
    }

    /// A set's networks, each with whether it is in the set rather than left out of it.
    pub fn entries(&self, set: &Key) -> Vec<(IpNet, bool)> {
        let attributes = self.attributes(set);
        let entry = |(text, row): (&String, &crate::model::Value)| {
            let is_left_out = row.as_map().and_then(|row| row.get("nomatch")?.as_bool()) == Some(true);
            Some((self.resolve(text)?, !is_left_out))
        };
        attributes.value("entries").as_map().into_iter().flatten().filter_map(entry).collect()
    }

    /// The networks that a rule's `source` or `dest` names. A range stands for its two ends.
    pub fn networks(&self, text: &str) -> Vec<(IpNet, bool)> {
        match names::address(text).and_then(|named| named.key()) {
            Some(set) if text.starts_with('+') => self.entries(&set),
            Some(_) => Vec::from_iter(self.resolve(text).map(|net| (net, true))),
            None => text.split([',', '-']).filter_map(network).map(|net| (net, true)).collect(),
        }
    }

    fn local_network(&self, host: &Host) -> Option<IpNet> {
        self.0.get(&ALIAS.key("local_network")).and_then(|alias| network(alias.text("cidr")?)).or(host.address)
    }

    fn has_address(&self, host: &Host, text: &str, address: IpAddr) -> bool {
        let range = text.split_once('-').and_then(|(from, to)| Some(from.parse::<IpAddr>().ok()?..=to.parse().ok()?));
        let key = names::address(text).and_then(|named| named.key());
        let mut networks = self.networks(text);
        if [SET.key("management"), ALIAS.key("local_network")].iter().any(|it| key.as_ref() == Some(it)) {
            networks.extend(self.local_network(host).map(|net| (net, true)));
        }
        // The narrowest entry that holds an address decides.
        let holding = networks.into_iter().filter(|(net, _)| net.contains(&address));
        let narrowest = holding.max_by_key(|(net, _)| net.prefix_len());
        text.is_empty() || range.is_some_and(|it| it.contains(&address)) || narrowest.is_some_and(|(_, is_in)| is_in)
    }

    fn matches(&self, rule: &Params, Connection { host, direction, peer, port }: Connection) -> bool {
        let (kind, far, near) = match direction {
            Direction::In => ("in", "source", "dest"),
            Direction::Out => ("out", "dest", "source"),
        };
        cell(rule, "type") == kind
            && is_for_port(rule, port)
            && has_port(cell(rule, "sport"), CLIENT_PORT)
            && self.has_address(host, cell(rule, far), peer)
            && host.address.is_none_or(|own| self.has_address(host, cell(rule, near), own.addr()))
    }

    /// The rules in force for a node, in order, with those of each group in its place.
    pub fn rules(&self, host: &Host) -> Vec<Params> {
        let applies = |rule: &Params| {
            let interface = cell(rule, "iface");
            cell(rule, "enable") != "0"
                && (interface.is_empty() || host.interface.as_ref().is_none_or(|own| own == interface))
        };
        let of = |key: &Key| rule::all(self.attributes(key).value("rules")).filter(applies).collect::<Vec<_>>();
        let expand = |rule: Params| match cell(&rule, "type") {
            "group" => of(&GROUP.key(cell(&rule, "action"))),
            _ => vec![rule],
        };
        [host::key(Some(&host.name)), host::key(None)].iter().flat_map(of).flat_map(expand).collect()
    }

    /// `rules` are those of the connection's host.
    pub fn admits(&self, rules: &[Params], connection: Connection) -> bool {
        let Connection { host, direction, peer, .. } = connection;
        if !self.is_on() || self.attributes(&host::key(Some(&host.name))).flag("enable") == Some(false) {
            return true;
        }
        if let Some(rule) = rules.iter().find(|rule| self.matches(rule, connection)) {
            return cell(rule, "action") == "ACCEPT";
        }
        let cluster = self.attributes(&host::key(None));
        let (trusted, policy) = match direction {
            Direction::In => ("+management", cluster.text("policy_in").unwrap_or("DROP")),
            Direction::Out => ("local_network", cluster.text("policy_out").unwrap_or("ACCEPT")),
        };
        peer.is_loopback() || self.has_address(host, trusted, peer) || policy == "ACCEPT"
    }
}
