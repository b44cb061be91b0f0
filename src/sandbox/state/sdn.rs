//! Software-defined networks, as staged and as applied.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::Cluster;
use super::table::Table;
use crate::sandbox::text::{Map, split_list, value_of};

/// Objects by their kind (such as `zones` or `fabric_nodes`) and ID.
pub type Objects = Table<(String, String), Map>;

/// The SDN configuration: what is staged, what has been applied, and who has locked it.
#[derive(Default)]
pub struct Sdn {
    pub staged: Objects,
    pub running: Objects,
    /// The token of the lock, which never expires.
    pub lock: Table<Lock, String>,
}

/// The key of the one lock.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Lock;

pub fn key(kind: &str, id: &str) -> (String, String) {
    (kind.to_owned(), id.to_owned())
}

pub fn of_kind<'a>(objects: &'a Objects, kind: &str) -> BTreeMap<&'a str, &'a Map> {
    objects.iter().filter(|(key, _)| key.0 == kind).map(|(key, options)| (key.1.as_str(), options)).collect()
}

impl Cluster {
    /// The applied vnets whose zone covers a node.
    pub fn vnets_on(&self, node: &str) -> BTreeMap<&str, &Map> {
        let mut vnets = of_kind(&self.sdn.running, "vnets");
        vnets.retain(|_, vnet| {
            let zone = self.sdn.running.get(&key("zones", value_of(vnet, "zone")));
            zone.is_some_and(|zone| zone.get("nodes").is_none_or(|nodes| split_list(nodes).any(|own| own == node)))
        });
        vnets
    }

    /// The ACL path of a vnet, or else of a node's own bridge.
    pub fn bridge_path(&self, bridge: &str) -> String {
        let zone = self.sdn.running.get(&key("vnets", bridge)).map_or("localnetwork", |vnet| value_of(vnet, "zone"));
        format!("/sdn/zones/{zone}/{bridge}")
    }
}
