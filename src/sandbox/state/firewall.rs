//! The firewall of the cluster, of a node or of a guest. It is stored and checked, and filters nothing.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::sandbox::text::Map;

pub const CLUSTER: &str = "cluster";

/// The content of one firewall's config file.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Firewall {
    pub options: Map,
    pub rules: Vec<Map>,
    /// By name in lower case, as are the sets and groups.
    pub aliases: BTreeMap<String, Map>,
    pub ipsets: BTreeMap<String, List>,
    pub groups: BTreeMap<String, List>,
}

/// An IP set's addresses, or a security group's rules.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct List {
    pub comment: String,
    pub entries: Vec<Map>,
}

impl Firewall {
    pub fn is_empty(&self) -> bool {
        let lists = self.ipsets.len() + self.groups.len();
        self.options.is_empty() && self.rules.is_empty() && self.aliases.is_empty() && lists == 0
    }
}

pub fn of_guest(vmid: u32) -> String {
    format!("vms/{vmid}")
}
