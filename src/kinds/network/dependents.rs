//! The guests that are attached to a bridge or a vnet. Those hidden from the caller cannot be counted.

use crate::kinds::guest::usage;
use crate::kinds::names::BRIDGE;
use crate::model::Key;
use crate::pve::Result;
use crate::resource::{Dependent, Reader};

/// The key by which guests and zones name a bridge or a vnet.
pub fn bridge_key(name: &str) -> Key {
    Key::new(BRIDGE, name)
}

/// The same as one node has it, which is what a check for a missing bridge asks for.
pub fn local_bridge_key(name: &str, node: &str) -> Key {
    bridge_key(&format!("{name} on {node}"))
}

/// The guests on `bridge`, on one node or on any.
pub async fn guests(reader: &Reader, bridge: &str, node: Option<&str>) -> Result<Vec<Dependent>> {
    let names =
        |option: &str, property: &str| option.starts_with("net") && property.strip_prefix("bridge=") == Some(bridge);
    let mut users = usage::guests(reader, &bridge_key(bridge), names).await?;
    let cluster = reader.cluster();
    let node_of = |user: &Dependent| Some(cluster.guests.get(&user.key.vmid()?)?.node.as_str());
    users.retain(|user| node.is_none_or(|node| node_of(user) == Some(node)));
    Ok(users)
}
