//! What a copy of a real cluster knows of its original.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::Cluster;
use super::access::Grants;
use super::guest::Guest;
use super::node::CPUS;
use super::volumes::Location;
use crate::sandbox::capture::Recording;
use crate::sandbox::text::{Map, is_slot};

/// The key of the one row that a copy has.
const KEY: &str = "original";

#[derive(Serialize, Deserialize)]
pub struct Captured {
    pub recording: Recording,
    /// Those of the recording's caller. They hold in the copy, whatever is known of the ACL.
    pub permissions: Permissions,
    /// Whether a VMID that no guest of the copy has is known to be free.
    pub sees_every_guest: bool,
    /// The guests that the caller could see.
    pub guests: BTreeMap<u32, CapturedGuest>,
    /// The guests of which only the VMID is known.
    pub hidden: BTreeSet<u32>,
    pub nodes: BTreeMap<String, NodeSize>,
    pub storages: Vec<(Location, Space)>,
}

/// What the addresses that a guest reported depend on.
#[derive(Serialize, Deserialize)]
pub struct CapturedGuest {
    pub pid: Option<u32>,
    pub nics: Map,
}

#[derive(Serialize, Deserialize)]
pub struct NodeSize {
    pub cpus: u64,
    pub memory: Space,
}

/// A node's memory or a storage, in bytes.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Space {
    pub total: u64,
    /// What the real one had in use.
    pub used: u64,
    /// What the simulation counted as in use at that time.
    pub simulated: u64,
}

/// A caller's privileges, at each path that Proxmox lists for it.
#[derive(Serialize, Deserialize)]
pub struct Permissions(pub BTreeMap<String, Grants>);

impl CapturedGuest {
    pub fn of(guest: &Guest) -> Self {
        let mut nics = guest.config.clone();
        nics.retain(|key, _| is_slot(key, "net") || is_slot(key, "ipconfig"));
        Self { pid: guest.process.map(|process| process.pid), nics }
    }
}

impl Space {
    /// What is in use once the simulation counts this much.
    pub fn used_at(self, simulated: u64) -> u64 {
        self.used.saturating_add(simulated).saturating_sub(self.simulated).min(self.total)
    }
}

impl Permissions {
    /// A path that is not listed inherits from the nearest one above it that hands anything down.
    pub fn at(&self, path: &str) -> Grants {
        if let Some(granted) = self.0.get(path) {
            return granted.clone();
        }
        let above = path.rmatch_indices('/').filter_map(|(end, _)| self.0.get(&path[..end.max(1)]));
        let mut inherited =
            above.into_iter().find(|granted| granted.values().any(|it| *it)).cloned().unwrap_or_default();
        inherited.retain(|_, propagates| *propagates);
        inherited
    }

    /// Whether one of the `|`-separated privileges at `path` reaches the paths below it.
    pub fn reach_below(&self, path: &str, any_of: &str) -> bool {
        let granted = self.at(path);
        any_of.split('|').any(|privilege| granted.get(privilege) == Some(&true))
    }
}

impl Cluster {
    /// Returns `None` unless this is a copy of a real cluster.
    pub fn captured(&self) -> Option<&Captured> {
        self.original.get(KEY)
    }

    pub fn captured_mut(&mut self) -> Option<&mut Captured> {
        self.original.get_mut(KEY)
    }

    pub fn set_captured(&mut self, captured: Captured) {
        self.original.insert(KEY.to_owned(), captured);
    }

    /// The rows that the original gave for this read, if this is a copy and it gave any reply.
    pub fn captured_rows(&self, key: &str) -> Option<&[Value]> {
        self.captured()?.recording.get(key).as_array().map(Vec::as_slice)
    }

    pub fn captured_size(&self, node: &str) -> Option<&NodeSize> {
        self.captured()?.nodes.get(node)
    }

    pub fn captured_space(&self, location: &Location) -> Option<Space> {
        self.captured()?.storages.iter().find(|(own, _)| own == location).map(|(_, space)| *space)
    }

    pub fn cpus(&self, node: &str) -> u64 {
        self.captured_size(node).map_or(CPUS, |size| size.cpus)
    }
}
