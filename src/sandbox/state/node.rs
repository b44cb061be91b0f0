//! Nodes and their network interfaces.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::Cluster;
use super::node_settings::Settings;
use super::sdn::key;
use crate::sandbox::error::{Error, Result, failure, refuse_if};
use crate::sandbox::generate::now;
use crate::sandbox::text::{GIB, Map, map_of};

pub const CPUS: u64 = 64;
pub const DEFAULT_MTU: u32 = 1500;
pub const MEMORY: u64 = 256 * GIB;

/// Options by interface name.
pub type Interfaces = BTreeMap<String, Map>;

/// A node, with its network configuration.
#[derive(Serialize, Deserialize)]
pub struct Node {
    pub number: u8,
    pub booted: u64,
    /// The interfaces in force.
    pub interfaces: Interfaces,
    /// What the next reload puts in force.
    pub staged: Option<Interfaces>,
    /// `search`, and `dns1` to `dns3`.
    #[serde(default = "default_dns")]
    pub dns: Map,
    #[serde(default)]
    pub settings: Settings,
    /// The address that a real node has in its cluster.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub captured_address: Option<String>,
    /// The interfaces that a real node listed as not active.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub inactive: BTreeSet<String>,
    /// The diff of what a real node had staged. The API shows only the result, so `interfaces` has that.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub captured_changes: String,
}

fn default_dns() -> Map {
    map_of([("search", "sandbox.example"), ("dns1", "192.0.2.53")])
}

impl Node {
    pub fn new(number: u8) -> Self {
        let mut node = Self {
            number,
            booted: now() - 3600,
            interfaces: BTreeMap::new(),
            staged: None,
            dns: default_dns(),
            settings: Settings::default(),
            captured_address: None,
            inactive: BTreeSet::new(),
            captured_changes: String::new(),
        };
        let port = Self::bare_port();
        let bridge = map_of([
            ("type", "bridge"),
            ("autostart", "1"),
            ("method", "static"),
            ("method6", "manual"),
            ("address", &node.address()),
            ("netmask", "24"),
            ("cidr", &format!("{}/24", node.address())),
            ("gateway", "192.0.2.1"),
            ("bridge_ports", "eno1"),
            ("bridge_stp", "off"),
            ("bridge_fd", "0"),
        ]);
        node.interfaces.extend([("eno1".into(), port.clone()), ("eno2".into(), port), ("vmbr0".into(), bridge)]);
        node
    }

    pub fn bare_port() -> Map {
        map_of([("type", "eth"), ("method", "manual"), ("method6", "manual")])
    }

    /// The interfaces as the API shows them: staged, if any are.
    pub fn latest(&self) -> &Interfaces {
        self.staged.as_ref().unwrap_or(&self.interfaces)
    }

    pub fn address(&self) -> String {
        self.captured_address.clone().unwrap_or_else(|| format!("192.0.2.{}", u32::from(self.number) + 10))
    }
}

impl Cluster {
    pub fn is_online(&self, node: &str) -> bool {
        self.nodes.contains_key(node) && !self.conditions.offline.contains(node)
    }

    /// The node that clients are taken to be talking to.
    pub fn contacted_node(&self) -> &str {
        self.nodes.keys().find(|node| self.is_online(node)).map_or("pve1", String::as_str)
    }

    /// The node that a request is forwarded to, or what the proxy says if it cannot be.
    pub fn reach(&self, name: &str) -> Result<&Node> {
        let node = self.nodes.get(name).ok_or_else(|| {
            failure!(
                "hostname lookup '{name}' failed - failed to get address info for: {name}: Name or service not known"
            )
        })?;
        if self.is_online(name) { Ok(node) } else { Err(Error::with_status(595, "No route to host")) }
    }

    pub fn check_node_exists(&self, name: &str) -> Result<()> {
        refuse_if!(!self.nodes.contains_key(name), "no such cluster node '{name}'");
        Ok(())
    }

    /// The staged file replaces the other first, so a reload that fails leaves nothing staged either.
    pub fn reload_network(&mut self, name: &str) -> Result<()> {
        if let Some(node) = self.nodes.get_mut(name) {
            node.interfaces = node.staged.take().unwrap_or_else(|| node.interfaces.clone());
            node.captured_changes.clear();
            node.inactive.retain(|name| node.interfaces.get(name).is_some_and(|it| !it.contains_key("autostart")));
        }
        refuse_if!(self.conditions.failing_reloads.contains(name), "command 'ifreload -a' failed: exit code 1");
        Ok(())
    }

    /// The MTU of a bridge or a vnet that is in force.
    pub fn bridge_mtu(&self, node: &str, bridge: &str) -> Result<u32> {
        self.check_bridge(node, bridge)?;
        let interface = self.nodes.get(node).and_then(|node| node.interfaces.get(bridge));
        let zone = || self.sdn.running.get(&key("zones", self.sdn.running.get(&key("vnets", bridge))?.get("zone")?));
        Ok(interface.or_else(zone).and_then(|options| options.get("mtu")?.parse().ok()).unwrap_or(DEFAULT_MTU))
    }

    /// A guest can attach to a bridge or a vnet only once that has been applied.
    pub fn check_bridge(&self, node: &str, bridge: &str) -> Result<()> {
        let interface = self.nodes.get(node).and_then(|node| node.interfaces.get(bridge));
        let kind = interface.and_then(|interface| interface.get("type"));
        let exists = kind.is_some_and(|kind| kind == "bridge" || kind == "OVSBridge")
            || self.vnets_on(node).contains_key(bridge);
        refuse_if!(!exists, "bridge '{bridge}' does not exist");
        Ok(())
    }
}
