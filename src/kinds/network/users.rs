//! The guests that are attached to a bridge or a vnet. Those hidden from the caller cannot be counted.

use std::collections::BTreeSet;

use futures_util::{StreamExt, stream};

use crate::kinds::{Reader, User};
use crate::model::Key;
use crate::pve::{JsonExt, Result, route};
use crate::schema::Properties;

/// The key by which guests and zones name a bridge or a vnet.
pub fn bridge_key(name: &str) -> Key {
    Key::new("bridge", name)
}

/// The same as one node has it, which is what a check for a missing bridge asks for.
pub fn local_bridge_key(name: &str, node: &str) -> Key {
    bridge_key(&format!("{name} on {node}"))
}

/// Each guest's bridges, the present and the pending ones, as bridge, node and VMID.
async fn attachments(reader: &Reader) -> Result<BTreeSet<(String, String, u32)>> {
    let cluster = if reader.is_applying() { reader.relist().await? } else { reader.cluster() };
    let reachable = cluster.guests.iter().filter(|(_, guest)| !cluster.is_offline(&guest.node));
    let guests: Vec<_> = reachable.map(|(vmid, guest)| (*vmid, guest.node.clone(), guest.is_container)).collect();
    let read = |(vmid, node, is_container): (u32, String, bool)| async move {
        let path = route!("/nodes/{}/{}/{}/pending", node, if is_container { "lxc" } else { "qemu" }, vmid);
        (vmid, node, reader.get(path).await)
    };
    let (mut replies, mut found) = (stream::iter(guests).map(read).buffered(64), BTreeSet::new());
    while let Some((vmid, node, reply)) = replies.next().await {
        let options = match reply {
            Err(error) if error.is_missing() || error.is_forbidden() => continue,
            reply => reply?,
        };
        let is_nic = |key: &str| key.strip_prefix("net").is_some_and(|number| number.parse::<u32>().is_ok());
        for nic in options.rows().iter().filter(|row| row.text("key").is_some_and(is_nic)) {
            for text in ["value", "pending"].into_iter().filter_map(|view| nic.text(view)) {
                let bridge = Properties::parse(text, "").get("bridge").map(str::to_owned);
                found.extend(bridge.map(|bridge| (bridge, node.clone(), vmid)));
            }
        }
    }
    Ok(found)
}

/// The guests on `bridge`, on one node or on any. An apply reads them once, and again only to confirm a yes.
pub async fn guests(reader: &Reader, bridge: &str, node: Option<&str>) -> Result<Vec<User>> {
    let users = |all: &BTreeSet<(String, String, u32)>| -> Vec<User> {
        let attached = all.iter().filter(|(name, at, _)| name == bridge && node.is_none_or(|node| node == at));
        attached.map(|(.., vmid)| User { key: Key::guest(*vmid), uses: bridge_key(bridge) }).collect()
    };
    let found = users(&*reader.once("attachments", attachments(reader)).await?);
    if found.is_empty() || !reader.is_applying() { Ok(found) } else { Ok(users(&attachments(reader).await?)) }
}
