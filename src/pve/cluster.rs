//! One listing of the whole cluster.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::sync::Arc;

use super::{Client, Error, Json, JsonExt, Plugin, Result, Storage};

/// The major and minor version of Proxmox VE.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Version(pub u32, pub u32);

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", self.0, self.1)
    }
}

/// A guest's row in `/cluster/resources`. Its name and power state are left out, because there they lag by ten seconds.
#[derive(Clone, Debug)]
pub struct Listed {
    pub is_container: bool,
    pub node: String,
    /// `None` too if the caller may not audit the pool.
    pub pool: Option<String>,
    pub under_ha: bool,
}

/// What the server says that it is.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Server {
    #[default]
    Proxmox,
    Sandbox,
    /// A sandbox that has started from a capture of a real cluster.
    CopyOfProxmox,
    CopyOfSandbox,
}

impl Server {
    /// Proxmox's own `repoid` is a commit hash.
    fn of(version: &Json) -> Self {
        match (version.text("repoid"), version.text("copy_of")) {
            (Some("sandbox"), Some("sandbox")) => Self::CopyOfSandbox,
            (Some("sandbox"), Some(_)) => Self::CopyOfProxmox,
            (Some("sandbox"), None) => Self::Sandbox,
            _ => Self::Proxmox,
        }
    }

    /// Whether its storages list their snippets. No call can put one into a sandbox.
    pub fn has_snippets(self) -> bool {
        matches!(self, Self::Proxmox | Self::CopyOfProxmox)
    }
}

/// The nodes, storages, guests and pools. What the caller may not audit is silently absent, except for nodes.
#[derive(Clone, Debug, Default)]
pub struct Cluster {
    pub version: Version,
    pub server: Server,
    /// Whether each node is online.
    pub nodes: BTreeMap<String, bool>,
    /// The bytes of memory of each node that the caller may audit.
    pub node_memory: BTreeMap<String, u64>,
    /// Nodes that have left the cluster, and still have a guest's config. They count as offline.
    pub removed_nodes: BTreeSet<String>,
    /// By storage, then by node.
    pub storages: BTreeMap<String, BTreeMap<String, Storage>>,
    pub guests: BTreeMap<u32, Listed>,
    pub pools: BTreeSet<String>,
}

impl Cluster {
    pub fn is_offline(&self, node: &str) -> bool {
        self.nodes.get(node) == Some(&false) || self.removed_nodes.contains(node)
    }

    pub fn guest_count(&self) -> usize {
        self.guests.len()
    }

    pub fn online_nodes(&self) -> impl Iterator<Item = &str> {
        self.nodes.iter().filter(|(_, online)| **online).map(|(name, _)| name.as_str())
    }

    pub fn storage(&self, node: &str, storage: &str) -> Option<&Storage> {
        self.storages.get(storage)?.get(node)
    }

    /// The plugin of a storage. One that the caller cannot see counts as unknown.
    pub fn plugin(&self, storage: &str) -> Plugin {
        let any = self.storages.get(storage).and_then(|nodes| nodes.values().next());
        any.map_or(Plugin::Unknown, Storage::plugin)
    }

    pub fn is_shared(&self, storage: &str) -> bool {
        self.storages.get(storage).is_some_and(|nodes| nodes.values().any(|storage| storage.shared))
    }

    /// One name for the space that a storage has on a node, the same from every node if it is shared.
    pub fn place(&self, node: &str, storage: &str) -> String {
        if self.is_shared(storage) { storage.to_owned() } else { format!("{storage} on {node}") }
    }

    fn add(&mut self, row: &Json) -> Option<()> {
        let text = |key: &str| row.text(key).map(str::to_owned);
        match row.text("type")? {
            "node" => {
                self.nodes.insert(text("node")?, row.text("status") != Some("offline"));
                self.node_memory.insert(text("node")?, row.integer("maxmem").filter(|bytes| *bytes > 0)?);
            }
            "pool" => _ = self.pools.insert(text("pool")?),
            "storage" => {
                let storage = Storage {
                    plugin_name: text("plugintype").unwrap_or_default(),
                    shared: row.flag("shared"),
                    content: row.text("content").unwrap_or_default().split(',').map(str::to_owned).collect(),
                    total: row.integer("maxdisk").unwrap_or_default(),
                    used: row.integer("disk").unwrap_or_default(),
                };
                self.storages.entry(text("storage")?).or_default().insert(text("node")?, storage);
            }
            kind @ ("qemu" | "lxc") => {
                let guest = Listed {
                    is_container: kind == "lxc",
                    node: text("node")?,
                    pool: text("pool"),
                    under_ha: row.text("hastate").is_some_and(|state| state != "ignored"),
                };
                self.guests.insert(row.integer("vmid")?.try_into().ok()?, guest);
            }
            _ => {}
        }
        Some(())
    }
}

impl Client {
    /// The first listing of a run, and the fingerprint that tells the cluster from any other.
    pub async fn open(self: &Arc<Self>) -> Result<(Cluster, String)> {
        self.log_in().await?;
        let blank = Cluster::default();
        let (reply, listing, own) = tokio::join!(biased; self.timed_version(), self.relist(&blank), self.own_root());
        let (reply, took) = reply?;
        let mut numbers = reply.text("version").unwrap_or_default().split(['.', '-']).map(str::parse);
        let version = match (numbers.next(), numbers.next()) {
            (Some(Ok(major @ 8..)), Some(Ok(minor))) => Version(major, minor),
            (Some(Ok(major)), _) => return Err(Error::UnsupportedVersion { major }),
            _ => return Err(Error::UnknownVersion { endpoint: self.endpoint().to_owned() }),
        };
        let cluster = Cluster { version, server: Server::of(&reply), ..listing? };
        let (fingerprint, ()) = tokio::join!(self.identity(&cluster, own), self.settle_distance(took));
        Ok((cluster, fingerprint?))
    }

    /// A new listing, with the version from the `earlier` one.
    pub async fn relist(&self, earlier: &Cluster) -> Result<Cluster> {
        let mut cluster = Cluster { version: earlier.version, server: earlier.server, ..Cluster::default() };
        for row in self.get("/cluster/resources").await?.rows() {
            cluster.add(row);
        }
        let homes = cluster.guests.values().map(|guest| &guest.node);
        cluster.removed_nodes = homes.filter(|node| !cluster.nodes.contains_key(*node)).cloned().collect();
        Ok(cluster)
    }
}
