//! How much room the nodes have. It goes by what guests are assigned rather than by what they use, so that a plan
//! which is made again chooses the same.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use futures_util::future::try_join_all;

use super::needs::Needs;
use crate::kinds::guest::GuestType;
use crate::kinds::guest::observe::node_list;
use crate::pve::{Cluster, JsonExt, Result};
use crate::resource::{Load, Placed, Reader};

/// The nodes that answer, each with what its guests are assigned, whether or not they run.
pub struct Capacity {
    cluster: Arc<Cluster>,
    loads: BTreeMap<String, Load>,
}

/// Returns `None` if the node does not answer. The cluster's listing has the same figures, but ten seconds late.
async fn read_load(reader: &Reader, node: &str, guest_types: Vec<GuestType>) -> Result<Option<(String, Load)>> {
    let mut load = Load::default();
    for guest_type in guest_types {
        let rows = match node_list(reader, guest_type, node).await {
            Err(error) if error.is_node_down() => return Ok(None),
            rows => rows?,
        };
        for row in rows.values().filter(|row| !row.flag("template")) {
            load.memory = load.memory.saturating_add(row.integer("maxmem").unwrap_or_default());
            load.objects += 1;
        }
    }
    Ok(Some((node.to_owned(), load)))
}

impl Capacity {
    pub async fn read(reader: &Reader) -> Result<Arc<Self>> {
        let read = async {
            let cluster = reader.cluster();
            let listed: BTreeSet<(&str, bool)> =
                cluster.guests.values().map(|guest| (guest.node.as_str(), guest.is_container)).collect();
            let mut reads = Vec::new();
            for node in cluster.online_nodes() {
                let present = [false, true].into_iter().filter(|is_container| listed.contains(&(node, *is_container)));
                reads.push(read_load(reader, node, present.map(GuestType::of).collect()));
            }
            let loads = try_join_all(reads).await?.into_iter().flatten().collect();
            Ok(Self { cluster: cluster.clone(), loads })
        };
        reader.once("capacity", read).await
    }

    pub fn nodes(&self) -> impl Iterator<Item = &str> {
        self.loads.keys().map(String::as_str)
    }

    /// With what the plan has given it.
    pub fn load(&self, placed: &Placed, node: &str) -> Load {
        let [present, added] = [self.loads.get(node), placed.loads.get(node)].map(|it| it.copied().unwrap_or_default());
        Load { memory: present.memory.saturating_add(added.memory), objects: present.objects + added.objects }
    }

    /// Negative if the node is overcommitted, and `None` if the caller may not audit it.
    pub fn unassigned(&self, placed: &Placed, node: &str) -> Option<i128> {
        Some(i128::from(*self.cluster.node_memory.get(node)?) - i128::from(self.load(placed, node).memory))
    }

    pub fn has_memory(&self, placed: &Placed, node: &str, needs: &Needs) -> bool {
        needs.memory == 0 || self.unassigned(placed, node).is_none_or(|bytes| bytes >= needs.memory.into())
    }

    pub fn has_space(&self, placed: &Placed, node: &str, needs: &Needs) -> bool {
        needs.space.iter().all(|(name, bytes)| {
            let taken = placed.space.get(&self.cluster.place(node, name)).copied().unwrap_or_default();
            let storage = self.cluster.storage(node, name).filter(|storage| storage.total > 0);
            storage.is_none_or(|storage| storage.total.saturating_sub(storage.used).saturating_sub(taken) >= *bytes)
        })
    }
}

/// Notes that the plan gives `node` a guest with these needs.
pub fn assign(cluster: &Cluster, placed: &mut Placed, node: &str, needs: &Needs) {
    let load = placed.loads.entry(node.to_owned()).or_default();
    load.memory = load.memory.saturating_add(needs.memory);
    load.objects += 1;
    for (storage, bytes) in &needs.space {
        let taken = placed.space.entry(cluster.place(node, storage)).or_default();
        *taken = taken.saturating_add(*bytes);
    }
}
