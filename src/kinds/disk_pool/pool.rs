//! Reading a node's pools. Proxmox lists each type in a shape of its own.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::layout;
use crate::pve::{Json, JsonExt, Result, escape, route};
use crate::resource::Reader;
use crate::schema::Attributes;

/// Where Proxmox mounts a pool of the type `directory`.
pub const MOUNTS: &str = "/mnt/pve/";

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum PoolType {
    Zfs,
    Lvm,
    LvmThin,
    Directory,
}

impl PoolType {
    pub const ALL: [Self; 4] = [Self::Zfs, Self::Lvm, Self::LvmThin, Self::Directory];
    /// As manifests and Proxmox's paths spell them, in the order of the variants.
    pub const NAMES: &[&str] = &["zfs", "lvm", "lvmthin", "directory"];

    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|pool_type| pool_type.name() == name)
    }

    pub fn name(self) -> &'static str {
        Self::NAMES[self as usize]
    }
}

/// The parts of `NODE/TYPE/NAME`.
pub struct PoolId<'a> {
    pub node: &'a str,
    pub pool_type: PoolType,
    pub name: &'a str,
}

impl<'a> PoolId<'a> {
    pub fn parse(id: &'a str) -> Option<Self> {
        let [node, pool_type, name] = id.split('/').collect::<Vec<_>>()[..] else { return None };
        Some(Self { node, pool_type: PoolType::named(pool_type)?, name })
    }

    pub fn collection(&self) -> String {
        collection(self.node, self.pool_type)
    }

    pub fn path(&self) -> String {
        format!("{}/{}", self.collection(), escape(self.name))
    }
}

fn collection(node: &str, pool_type: PoolType) -> String {
    route!("/nodes/{}/disks/{}", node, pool_type.name())
}

#[derive(Clone, Default)]
pub struct Pool {
    pub attributes: Attributes,
    /// The paths of its disks or partitions. Proxmox names those of a directory only by a UUID, so that has none here.
    pub members: Vec<String>,
    /// What a directory is mounted from, which has the UUID of its file system.
    pub mounted: Option<String>,
    /// Why no manifest can have it. It follows the pool's key in a sentence.
    pub off_limits: Option<&'static str>,
}

const SYSTEM: &str = "holds the node's own system";

fn volume_group(group: &Json, pool_type: PoolType, thin_pools: &[Json]) -> Option<(String, Pool)> {
    let name = group.text("name")?;
    let is_thin = thin_pools.iter().any(|thin| thin.text("vg") == Some(name) && thin.text("lv") == Some(name));
    let off_limits = match pool_type {
        _ if name == "pve" => Some(SYSTEM),
        _ if name.starts_with("ceph-") => Some("belongs to an OSD of Ceph"),
        PoolType::Lvm if is_thin => Some("is the volume group of the lvmthin pool of that name"),
        PoolType::LvmThin if !is_thin => Some("is a volume group without a thin pool of its name"),
        _ => None,
    };
    let members = group["children"].rows().iter().filter_map(|disk| Some(disk.text("name")?.to_owned())).collect();
    Some((name.to_owned(), Pool { members, off_limits, ..Pool::default() }))
}

fn zfs_pool(row: &Json) -> Option<(String, Pool)> {
    let name = row.text("name")?;
    Some((name.to_owned(), Pool { off_limits: (name == "rpool").then_some(SYSTEM), ..Pool::default() }))
}

fn directory(row: &Json) -> Option<(String, Pool)> {
    let mut pool = Pool { mounted: row.text("device").map(str::to_owned), ..Pool::default() };
    pool.attributes.set("filesystem", row.text("type")?);
    if !row.text("device")?.starts_with("/dev/") {
        pool.off_limits = Some("is mounted from something other than a disk");
    }
    Some((row.text("path")?.strip_prefix(MOUNTS)?.to_owned(), pool))
}

/// A node's pools of one type, by name.
pub async fn list(reader: &Reader, node: &str, pool_type: PoolType) -> Result<Arc<BTreeMap<String, Pool>>> {
    let get = |pool_type| reader.get(collection(node, pool_type));
    let read = async {
        Ok(match pool_type {
            PoolType::Zfs => get(pool_type).await?.rows().iter().filter_map(zfs_pool).collect(),
            PoolType::Directory => get(pool_type).await?.rows().iter().filter_map(directory).collect(),
            PoolType::Lvm | PoolType::LvmThin => {
                let (groups, thin_pools) = tokio::try_join!(get(PoolType::Lvm), get(PoolType::LvmThin))?;
                let pool = |group| volume_group(group, pool_type, thin_pools.rows());
                groups["children"].rows().iter().filter_map(pool).collect()
            }
        })
    };
    reader.per_plan(&format!("pools at {}", collection(node, pool_type)), read).await
}

/// One pool, with all that Proxmox shows of it.
pub async fn read(reader: &Reader, id: &PoolId<'_>) -> Result<Option<Pool>> {
    let Some(mut pool) = list(reader, id.node, id.pool_type).await?.get(id.name).cloned() else { return Ok(None) };
    if id.pool_type == PoolType::Zfs {
        let status = reader.get(id.path()).await?;
        // Logs, caches and spares are listed beside the tree that has the pool's name.
        let root = status["children"].rows().iter().find(|child| child.text("name") == Some(id.name));
        pool.attributes.set("raidlevel", layout::level_of(root.map_or(&[], |root| root["children"].rows())));
        add_leaves(&status, &mut pool.members);
    }
    Ok(Some(pool))
}

fn add_leaves(tree: &Json, paths: &mut Vec<String>) {
    paths.extend(tree.text("name").filter(|name| name.starts_with("/dev/")).map(str::to_owned));
    tree["children"].rows().iter().for_each(|child| add_leaves(child, paths));
}
