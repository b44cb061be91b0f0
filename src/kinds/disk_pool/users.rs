//! The storages and guests that use a disk pool. Proxmox does not ask before it destroys one.

use std::path::Path;

use super::pool::{MOUNTS, PoolId, PoolType};
use crate::kinds::guest::usage;
use crate::kinds::names::{DISK_POOL_NAME, STORAGE};
use crate::kinds::storage::Storages;
use crate::model::Key;
use crate::pve::{Json, JsonExt, Result};
use crate::resource::rest::Table;
use crate::resource::{Dependent, Hold, Reader};

/// What a storage knows a pool by, on whichever node that is.
pub(super) fn name_key(pool_type: PoolType, name: &str) -> Key {
    Key::new(DISK_POOL_NAME, format!("{}/{name}", pool_type.name()))
}

/// The pools that a path on a node may lie in.
fn holding_path(path: &str) -> Vec<Key> {
    let first_below = |folder: &str| Path::new(path).strip_prefix(folder).ok()?.iter().next()?.to_str();
    let places = [
        (MOUNTS, PoolType::Directory),
        ("/dev/zvol", PoolType::Zfs),
        ("/dev", PoolType::Lvm),
        ("/dev", PoolType::LvmThin),
        ("/", PoolType::Zfs),
    ];
    places.into_iter().filter_map(|(folder, pool_type)| Some(name_key(pool_type, first_below(folder)?))).collect()
}

/// The pools that a storage may be on. `option` gives the text of one of its options.
pub fn under_storage<'a>(option: impl Fn(&str) -> Option<&'a str>) -> Vec<Key> {
    match (option("type"), option("pool"), option("vgname")) {
        (Some("zfspool"), Some(dataset), _) => {
            vec![name_key(PoolType::Zfs, dataset.split_once('/').map_or(dataset, |(pool, _)| pool))]
        }
        (Some("lvm" | "lvmthin"), _, Some(group)) => {
            vec![name_key(PoolType::Lvm, group), name_key(PoolType::LvmThin, group)]
        }
        (Some("dir" | "btrfs"), ..) => option("path").map(holding_path).unwrap_or_default(),
        _ => Vec::new(),
    }
}

/// The storages that are on the pool, and the guests of its node that have a path within it.
pub(super) async fn of(reader: &Reader, key: &Key, id: &PoolId<'_>) -> Result<Vec<Dependent>> {
    let name = name_key(id.pool_type, id.name);
    let is_on_it = |storage: &Json| {
        let is_here = storage.text("nodes").is_none_or(|nodes| nodes.split(',').any(|node| node == id.node));
        // Other nodes reach a shared one through their own view of the same disks.
        (is_here || storage.flag("shared")) && under_storage(|option| storage.text(option)).contains(&name)
    };
    let storages = Storages::rows(reader).await?;
    let dependent = |name: &String| Dependent { key: Key::new(STORAGE, name), uses: key.clone(), hold: Hold::Fixed };
    let mut users: Vec<Dependent> =
        storages.iter().filter(|(_, row)| is_on_it(row)).map(|(name, _)| dependent(name)).collect();
    users.sort();

    let is_within = |_: &str, property: &str| {
        let path = ["file=", "volume="].iter().find_map(|key| property.strip_prefix(key)).unwrap_or(property);
        holding_path(path).contains(&name)
    };
    let cluster = reader.cluster();
    let is_here = |user: &Dependent| {
        user.key.vmid().and_then(|vmid| cluster.guests.get(&vmid)).is_some_and(|guest| guest.node == id.node)
    };
    users.extend(usage::guests(reader, key, is_within).await?.into_iter().filter(is_here));
    Ok(users)
}
