//! What an administrator sets on a node, besides its network and DNS.

use serde::{Deserialize, Serialize};

use super::Cluster;
use crate::sandbox::error::{Result, failure};
use crate::sandbox::text::Map;

/// Each `None` stands for what a new installation has.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Settings {
    pub timezone: Option<String>,
    pub hosts: Option<String>,
    /// The options of the node's config.
    pub options: Map,
    /// In the order of their files.
    pub repositories: Option<Vec<Repository>>,
    /// What it serves in place of the sandbox's certificate.
    pub certificate: Option<Certificate>,
}

/// An entry of one of APT's files.
#[derive(Clone, Serialize, Deserialize)]
pub struct Repository {
    pub path: String,
    pub uri: String,
    pub components: Vec<String>,
    pub enabled: bool,
}

/// A chain and its key, as PEM.
#[derive(Clone, Serialize, Deserialize)]
pub struct Certificate {
    pub chain: String,
    pub key: String,
}

impl Cluster {
    pub fn settings_mut(&mut self, node: &str) -> Result<&mut Settings> {
        let found = self.nodes.get_mut(node).map(|node| &mut node.settings);
        found.ok_or_else(|| failure!("no such cluster node '{node}'"))
    }
}
