//! Reading a node's interfaces. The API shows only the staged ones, and a diff if they are not those in force.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use sha2::{Digest, Sha256};

use super::{INTERFACE, ovs};
use crate::kinds::names::PORT;
use crate::model::{Key, KindName, Value};
use crate::pve::{Error, Json, JsonExt, Request, Result, route};
use crate::resource::export::{Omission, Reason, unknown_options};
use crate::resource::{AttributeDiff, Reader, row};
use crate::schema::Attributes;

/// How long a node may stay silent once its reload has ended.
const PATIENCE: Duration = Duration::from_secs(10);
/// The leaves that give an interface sole use of others.
pub const PORTS: [&str; 4] = ["bridge_ports", "slaves", "ovs_ports", "ovs_bonds"];
/// What a row says that follows from other options, or from the other interfaces.
const DERIVED: &[&str] = &[
    "active",
    "exists",
    "priority",
    "altnames",
    "families",
    "method",
    "method6",
    "address",
    "netmask",
    "address6",
    "netmask6",
    "broadcast",
    "broadcast6",
    "ovs_type",
];

/// Options that no field covers, with the values that Proxmox gives a new interface.
const USUAL: [(&str, &str); 3] = [("bridge_stp", "off"), ("bridge_fd", "0"), ("bond_miimon", "100")];

pub struct Interface {
    pub attributes: Attributes,
    pub row: Json,
}

#[derive(Default)]
pub struct Network {
    pub interfaces: BTreeMap<String, Interface>,
    /// A unified diff. Empty if nothing is staged.
    pub changes: String,
}

pub fn key(node: &str, name: &str) -> Key {
    Key::new(KindName::new(INTERFACE.name()), format!("{node}/{name}"))
}

/// The node and the name.
pub fn split(key: &Key) -> (&str, &str) {
    key.id().split_once('/').unwrap_or_default()
}

/// The key by which one interface names another.
pub fn port_key(node: &str, name: &str) -> Key {
    Key::new(PORT.on_node(node), name)
}

pub fn is_bridge(attributes: &Attributes) -> bool {
    matches!(attributes.text("type"), Some("bridge" | "OVSBridge"))
}

/// Whether the node is known to lack one of the optional packages that Proxmox lists.
pub async fn lacks_package(reader: &Reader, node: &str, name: &str) -> bool {
    let listing = Request::get(route!("/nodes/{}/apt/versions", node));
    let Ok(packages) = reader.index(listing, "Package").await else { return false };
    packages.get(name).and_then(|package| package.text("CurrentState")) != Some("Installed")
}

/// The interfaces right beneath one, each with the attribute that names it. A port `eno2.30` brings `eno2` along.
pub fn beneath(attributes: &Attributes) -> Vec<(&'static str, &str)> {
    let ports = PORTS.into_iter().flat_map(|path| attributes.texts(path).into_iter().map(move |port| (path, port)));
    let parents = ["vlan_raw_device", "ovs_bridge"].into_iter().filter_map(|path| Some((path, attributes.text(path)?)));
    let mut found: Vec<_> = ports.chain(parents).collect();
    let named = found.iter().copied().chain(attributes.text("name").map(|name| ("name", name)));
    let parents: Vec<_> = named.filter_map(|(path, name)| Some((path, name.split_once('.')?.0))).collect();
    found.extend(parents);
    found
}

impl Interface {
    fn parse(node: &str, row: &Json) -> Option<(String, Self)> {
        let mut attributes = Attributes::default();
        row::read(&mut attributes, "", INTERFACE.fields(), row);
        attributes.set("node", node);
        // An address under `manual` is in force too, and so is one in a stanza that names no method, which Proxmox
        // reports as `manual`. Beside a method such as `dhcp` it is a leftover.
        for (method, cidr) in [("method", "cidr"), ("method6", "cidr6")] {
            if !matches!(row.text(method), None | Some("static" | "manual")) {
                attributes.remove(cidr);
            }
        }
        Some((row.text("iface")?.to_owned(), Self { attributes, row: row.clone() }))
    }

    /// A method such as `dhcp`, which the API can read and cannot write.
    pub fn dynamic_method(&self, family: &str) -> Option<&str> {
        self.row.text(family).filter(|method| !matches!(*method, "static" | "manual"))
    }

    /// The stanza whose hand-written lines an update would drop. Proxmox writes one for each family that has an
    /// address, or else one for IPv4. `declared` may add addresses.
    pub fn endangered_stanza(&self, declared: &Attributes) -> Option<&'static str> {
        let has_address = |path: &str| self.attributes.has(path) || declared.has(path);
        let has_lines = |column: &str| self.row.get(column).and_then(row::text).is_some_and(|text| !text.is_empty());
        match (has_address("cidr"), has_address("cidr6")) {
            (_, false) if has_lines("options6") || has_lines("gateway6") => Some("inet6"),
            (false, true) if has_lines("options") => Some("inet"),
            _ => None,
        }
    }

    /// Whether it is a physical port that has no settings of its own.
    pub fn is_bare_port(&self) -> bool {
        self.attributes.text("type") == Some("eth")
            && !["cidr", "cidr6", "mtu", "comments", "ovs_tag", "ovs_options"]
                .iter()
                .any(|path| self.attributes.has(path))
            && self.omissions().is_empty()
    }

    /// Its settings that no field covers.
    pub fn omissions(&self) -> Vec<Omission> {
        let mut omissions = unknown_options(INTERFACE.fields(), &self.row, DERIVED);
        for (option, usual) in USUAL {
            if self.row.get(option).and_then(row::text).as_deref() == Some(usual) {
                omissions.retain(|omission| omission.name != option);
            }
        }
        for (family, column) in [("inet", "method"), ("inet6", "method6")] {
            if let Some(method) = self.dynamic_method(column) {
                omissions.push(Omission::new(format!("{family} {method}"), Reason::NoAttribute));
            }
        }
        omissions
    }

    /// Changes when an option does that no field covers.
    pub fn rest(&self) -> String {
        let is_field = |name: &str| INTERFACE.fields().iter().any(|field| field.wire == name);
        let rest = self.row.as_object().into_iter().flatten();
        let rest = rest.filter(|(name, _)| !is_field(name) && !DERIVED.contains(&name.as_str()));
        let mut rest: BTreeMap<_, _> = rest.map(|(name, json)| (name.as_str(), row::text(json))).collect();
        // Any write of the file gives every bond this option.
        if self.attributes.text("type") == Some("bond") {
            rest.entry("bond_miimon").or_insert(Some("100".to_owned()));
        }
        let text: String = rest.into_iter().map(|(name, text)| format!("{name} {text:?}\n")).collect();
        hex::encode(&Sha256::digest(text)[..4])
    }
}

impl Network {
    pub async fn read(reader: &Reader, node: &str) -> Result<Arc<Self>> {
        let read = async {
            let reply = reader.envelope(&Request::get(route!("/nodes/{}/network", node))).await?;
            let rows = reply.get("data").map(JsonExt::rows).unwrap_or_default();
            let mut interfaces = rows.iter().filter_map(|row| Interface::parse(node, row)).collect();
            ovs::respell(&mut interfaces);
            Ok(Self { interfaces, changes: reply.text("changes").unwrap_or_default().to_owned() })
        };
        reader.per_plan(&format!("network of {node}"), read).await
    }

    /// Reads it once no reload is running there, which proves that the node still answers.
    pub async fn after_reload(reader: &Reader, node: &str) -> Result<Arc<Self>> {
        let mut heard = Instant::now();
        loop {
            let attempt = async {
                let tasks = reader.active_tasks(node).await?;
                if tasks.iter().any(|task| task.kind == "reloadnetworkall" || task.id == "networking") {
                    return Ok(None);
                }
                Self::read(reader, node).await.map(Some)
            };
            match attempt.await {
                Ok(Some(network)) => return Ok(network),
                Ok(None) => heard = Instant::now(),
                Err(error) if heard.elapsed() > PATIENCE => {
                    return Err(Error::other(format!("node {node} no longer answers after the reload: {error}")));
                }
                Err(_) => {}
            }
            tokio::time::sleep(Duration::from_millis(250)).await;
        }
    }

    /// The lines of the diff without its headers, whose times differ from read to read.
    fn lines(&self) -> impl Iterator<Item = &str> {
        self.changes.lines().skip_while(|line| !line.starts_with("@@")).filter(|line| !line.starts_with("@@"))
    }

    /// Everything that is staged, as one change.
    pub fn staged(&self, node: &str) -> AttributeDiff {
        let side = |sign: char| {
            let lines = self.lines().filter_map(|line| line.strip_prefix([sign, ' ']));
            Value::from(lines.map(|line| line.replace('\t', "  ") + "\n").collect::<String>())
        };
        AttributeDiff::new(format!("the network of {node}"), Some(side('-')), Some(side('+')))
    }

    /// Whether the interface is staged and has never been in force.
    pub fn is_dormant(&self, name: &str) -> bool {
        let has = |start: &str| self.lines().any(|line| line.split_whitespace().take(2).eq([start, name]));
        has("+iface") && !has("-iface") && !self.interfaces.get(name).is_some_and(|own| own.row.flag("active"))
    }
}

/// A node's interfaces as they are in force, by name.
pub struct InForce(pub BTreeMap<String, Attributes>);

impl InForce {
    pub fn assuming_none_staged(network: &Network) -> Self {
        Self(network.interfaces.iter().map(|(name, own)| (name.clone(), own.attributes.clone())).collect())
    }

    /// `top` and all that it is built on, vnets included.
    pub fn stack<'a>(&'a self, top: &'a str) -> BTreeSet<&'a str> {
        let (mut found, mut open) = (BTreeSet::new(), vec![top]);
        while let Some(name) = open.pop() {
            if found.insert(name)
                && let Some(attributes) = self.0.get(name)
            {
                // An OVS bond is made after its bridge, and yet it carries that bridge's traffic.
                let lower = beneath(attributes)
                    .into_iter()
                    .filter(|(path, _)| *path != "ovs_bridge" || !ovs::is_ovs_bond(attributes));
                open.extend(lower.map(|(_, name)| name));
                let bonds = self
                    .0
                    .iter()
                    .filter(|(_, other)| ovs::is_ovs_bond(other) && other.text("ovs_bridge") == Some(name));
                open.extend(bonds.map(|(name, _)| name.as_str()));
            }
        }
        found
    }

    /// `bottom` and every interface that is built on it.
    pub fn above(&self, bottom: &str) -> BTreeSet<&str> {
        self.0.keys().map(String::as_str).filter(|top| self.stack(top).contains(bottom)).collect()
    }
}
