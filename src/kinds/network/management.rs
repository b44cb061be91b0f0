//! The interfaces through which a node's API and SSH are reached.

use std::net::IpAddr;

use ipnet::IpNet;

use super::node::{InForce, Network};
use crate::pve::{JsonExt, Request, Result};
use crate::resource::Reader;
use crate::schema::Attributes;

pub struct Management {
    node: String,
    /// The node's address in the cluster, if the caller may see it, and the endpoint's.
    addresses: Vec<IpAddr>,
    /// Each interface that matters, and what it carries.
    carriers: Vec<(String, &'static str)>,
}

impl Management {
    pub async fn read(reader: &Reader, node: &str, network: &Network, in_force: &InForce) -> Result<Self> {
        let listed = match reader.index(Request::get("/cluster/status"), "id").await {
            Ok(rows) => rows.get(&format!("node/{node}")).and_then(|row| row.text("ip")?.parse().ok()),
            Err(error) if error.is_forbidden() => None,
            Err(error) => return Err(error),
        };
        let addresses = listed.into_iter().chain(reader.endpoint_addresses().await).collect();
        let mut management = Self { node: node.to_owned(), addresses, carriers: Vec::new() };
        for (name, attributes) in &in_force.0 {
            let is_leased = network.interfaces.get(name).is_some_and(|own| own.dynamic_method("method").is_some());
            if management.is_within(attributes, &["cidr", "cidr6"]) {
                management.carriers.push((name.clone(), "the management address"));
            } else if is_leased || attributes.has("gateway") || attributes.has("gateway6") {
                // Whoever connects from another network comes this way, whatever the address.
                management.carriers.push((name.clone(), "the default route"));
            }
        }
        Ok(management)
    }

    /// Whether a management address is in the network at one of these paths.
    pub fn is_within(&self, attributes: &Attributes, paths: &[&str]) -> bool {
        let mut networks = paths.iter().filter_map(|path| attributes.text(path)?.parse::<IpNet>().ok());
        networks.any(|network| self.addresses.iter().any(|address| network.contains(address)))
    }

    /// Why changing the interface or vnet `name` could cut the node off, if it could.
    pub fn dropped_with(&self, in_force: &InForce, name: &str) -> Option<String> {
        let (carrier, what) = self.carriers.iter().find(|(carrier, _)| in_force.stack(carrier).contains(name))?;
        let subject = if carrier == name { name.to_owned() } else { format!("{name} is beneath {carrier}, which") };
        Some(format!("{subject} carries {what} of {}: a mistake here cuts the node off", self.node))
    }

    /// Why a second route to the management network is dangerous.
    pub fn rival(&self, name: &str) -> String {
        format!("{name} gets an address in the management network of {}: a mistake here cuts the node off", self.node)
    }
}
