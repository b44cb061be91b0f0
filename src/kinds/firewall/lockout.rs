//! Whether changes of the firewall shut anyone out of the API or SSH. That can take a rule in one list, a group that
//! another includes and a set that a third names, so all of a plan's changes are judged together.

use std::collections::BTreeSet;
use std::net::{IpAddr, Ipv4Addr};

use super::host;
use super::ipset::network;
use super::names::{self, ALIAS, SET};
use super::rule::{Params, cell};
use super::verdict::{API, Connection, Direction, Firewall, Host, SSH, is_for_port};
use crate::kinds;
use crate::model::Key;
use crate::pve::{JsonExt, Request, Result, route};
use crate::resource::{AttributeDiff, Goal, Observation, Proposal, Query, Reader};
use crate::schema::Attributes;

/// Stands for anyone at all: an address that is reserved, so that no rule has reason to name it.
const ANYONE: IpAddr = IpAddr::V4(Ipv4Addr::new(240, 0, 0, 1));

impl Proposal<'_> {
    fn make(self, firewall: &mut Firewall) {
        let live = firewall.attributes(self.key());
        let attributes = match self {
            // The apply asks again about a value that is not known yet.
            Self::Edit(_, changes) => {
                let is_known = |change: &&AttributeDiff| change.after.as_ref().is_none_or(|it| it.awaits().is_none());
                AttributeDiff::apply_all(&changes.iter().filter(is_known).cloned().collect::<Vec<_>>(), &live)
            }
            Self::Remove(record) if kind_of(&record.key) == host::KIND => {
                AttributeDiff::apply_all(&host::resets(record, &live), &live)
            }
            Self::Remove(_) => Attributes::default(),
        };
        firewall.0.insert(self.key().clone(), attributes);
    }
}

fn kind_of(key: &Key) -> &str {
    key.kind().as_str()
}

fn after<'a>(before: &Firewall, proposals: impl IntoIterator<Item = &'a (usize, Proposal<'a>)>) -> Firewall {
    let mut firewall = before.clone();
    proposals.into_iter().for_each(|(_, proposal)| proposal.make(&mut firewall));
    firewall
}

async fn read_object(reader: &Reader, key: &Key) -> Result<Attributes> {
    let Some(kind) = kinds::by_name(kind_of(key)) else { return Ok(Attributes::default()) };
    Ok(match kind.observe(reader, &Query { key, goal: Goal::Mark, record: None }).await? {
        Observation::Present(live) => live.attributes.clone(),
        // A cluster firewall that the caller cannot see may well be on.
        Observation::Blocked(_) if *key == host::key(None) => {
            let mut attributes = Attributes::default();
            attributes.set("enable", true);
            attributes
        }
        _ => Attributes::default(),
    })
}

/// All that bears on the nodes' verdicts now or after the proposals. `None` if the firewall is off and stays off.
async fn read_firewall(reader: &Reader, proposals: &[(usize, Proposal<'_>)]) -> Result<Option<Firewall>> {
    let mut firewall = Firewall::default();
    firewall.0.insert(host::key(None), read_object(reader, &host::key(None)).await?);
    if !after(&firewall, proposals).is_on() {
        return Ok(None);
    }
    let nodes = reader.cluster().nodes.keys().map(|node| host::key(Some(node))).collect::<Vec<_>>();
    let mut open = [nodes, vec![host::key(None), SET.key("management"), ALIAS.key("local_network")]].concat();
    let mut visited = BTreeSet::new();
    while let Some(key) = open.pop() {
        if !visited.insert(key.clone()) {
            continue;
        }
        if !firewall.0.contains_key(&key) {
            firewall.0.insert(key.clone(), read_object(reader, &key).await?);
        }
        let own = proposals.iter().filter(|(_, proposal)| *proposal.key() == key);
        for attributes in [firewall.attributes(&key), after(&firewall, own).attributes(&key)] {
            open.extend(names::uses(attributes.value("rules")).into_iter().filter(is_firewall));
            let entries = attributes.value("entries").as_map().into_iter().flatten();
            open.extend(entries.filter_map(|(entry, _)| names::address(entry)?.key()));
        }
    }
    Ok(Some(firewall))
}

fn is_firewall(key: &Key) -> bool {
    kind_of(key).starts_with(host::KIND) && super::of_guest::vmid(key).is_none()
}

/// The nodes, as far as the caller may know their addresses.
async fn read_hosts(reader: &Reader) -> Vec<Host> {
    let (cluster, mut hosts) = (reader.cluster(), Vec::new());
    let status = reader.index(Request::get("/cluster/status"), "id").await.unwrap_or_default();
    for (name, is_online) in &cluster.nodes {
        let listed = status.get(&format!("node/{name}")).and_then(|row| network(row.text("ip")?));
        let mut host = Host { name: name.clone(), address: listed, interface: None };
        if *is_online && let Ok(interfaces) = reader.get(route!("/nodes/{}/network", name)).await {
            for (row, column) in interfaces.rows().iter().flat_map(|row| [(row, "cidr"), (row, "cidr6")]) {
                let address = row.text(column).and_then(network);
                if address.zip(listed).is_some_and(|(own, listed)| own.addr() == listed.addr()) {
                    (host.address, host.interface) = (address, row.text("iface").map(str::to_owned));
                }
            }
        }
        hosts.push(host);
    }
    hosts
}

/// Those whom a rule or the set `management` lets in by name, while the firewall is on.
fn admitted(firewall: &Firewall, rules: &[Params], port: u16) -> Vec<IpAddr> {
    if !firewall.is_on() {
        return Vec::new();
    }
    let accepts =
        |rule: &&Params| cell(rule, "type") == "in" && cell(rule, "action") == "ACCEPT" && is_for_port(rule, port);
    let sources: Vec<&str> =
        rules.iter().filter(accepts).map(|rule| cell(rule, "source")).chain(["+management"]).collect();
    let networks = sources.iter().flat_map(|source| firewall.networks(source)).filter(|(_, is_in)| *is_in);
    // Both ends of a network stand for it.
    let mut peers: Vec<IpAddr> =
        networks.flat_map(|(net, _)| [net.hosts().next(), net.hosts().next_back()]).flatten().collect();
    if sources.contains(&"") {
        peers.push(ANYONE);
    }
    peers
}

/// A connection that works now, and what it would mean if it did not.
struct Probe<'a> {
    connection: Connection<'a>,
    loss: String,
}

fn probes<'a>(before: &Firewall, host: &'a Host, hosts: &[Host], own: Option<IpAddr>) -> Vec<Probe<'a>> {
    let (rules, mut probes) = (before.rules(host), Vec::new());
    // On a single node, its own address stands for its network.
    let others = hosts.iter().filter(|other| other.name != host.name || hosts.len() == 1);
    let neighbours: Vec<IpAddr> = others.filter_map(|other| Some(other.address?.addr())).collect();
    for (port, service) in [(API, "the API"), (SSH, "SSH")] {
        // A message names no address, since a rule's may be sensitive.
        let mut peers = vec![("this machine", own.unwrap_or(ANYONE))];
        peers.extend(neighbours.iter().map(|address| ("the cluster's network", *address)));
        peers.extend(
            admitted(before, &rules, port).into_iter().map(|address| ("addresses that it lets in now", address)),
        );
        let connection = |direction, peer| Connection { host, direction, peer, port };
        probes.extend(peers.into_iter().map(|(name, address)| Probe {
            connection: connection(Direction::In, address),
            loss: format!("this shuts {name} out of {service} on {}", host.name),
        }));
        probes.extend(neighbours.iter().filter(|_| hosts.len() > 1).map(|address| Probe {
            connection: connection(Direction::Out, *address),
            loss: format!("this shuts {} out of {service} on the other nodes", host.name),
        }));
    }
    probes.retain(|probe| before.admits(&rules, probe.connection));
    probes
}

/// The proposals, by their positions, that shut someone out, each with whom.
pub async fn lockouts(reader: &Reader, proposals: &[Proposal<'_>]) -> Result<Vec<(usize, String)>> {
    let mut proposals: Vec<_> = proposals.iter().copied().enumerate().filter(|(_, it)| is_firewall(it.key())).collect();
    if proposals.is_empty() {
        return Ok(Vec::new());
    }
    let Some(before) = read_firewall(reader, &proposals).await? else { return Ok(Vec::new()) };
    proposals.retain(|(_, proposal)| before.0.contains_key(proposal.key()));
    let outcome = after(&before, &proposals);
    if proposals.is_empty() {
        return Ok(Vec::new());
    }
    let (hosts, own) = (read_hosts(reader).await, reader.own_address().await);
    let mut found: Vec<(usize, String)> = Vec::new();
    for host in &hosts {
        let rules = outcome.rules(host);
        for probe in probes(&before, host, &hosts, own).iter().filter(|it| !outcome.admits(&rules, it.connection)) {
            for position in culprits(&before, &proposals, probe.connection) {
                if found.iter().all(|(known, _)| *known != position) {
                    found.push((position, probe.loss.clone()));
                }
            }
        }
    }
    Ok(found)
}

/// The proposals without which a connection would still work, or else those that are enough to stop it, or else all.
fn culprits(before: &Firewall, proposals: &[(usize, Proposal)], connection: Connection) -> Vec<usize> {
    let works_with = |chosen: &dyn Fn(usize) -> bool| {
        let firewall = after(before, proposals.iter().filter(|(position, _)| chosen(*position)));
        firewall.admits(&firewall.rules(connection.host), connection)
    };
    let all = || proposals.iter().map(|(position, _)| *position);
    let needed: Vec<usize> = all().filter(|one| works_with(&|other| other != *one)).collect();
    let enough: Vec<usize> = all().filter(|one| !works_with(&|other| other == *one)).collect();
    [needed, enough].into_iter().find(|found| !found.is_empty()).unwrap_or_else(|| all().collect())
}
