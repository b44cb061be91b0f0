//! Which guests name a storage, a mapping or a bridge. Proxmox does not ask before it deletes one.

use futures_util::{StreamExt, TryStreamExt, stream};

use super::{Case, Reader, User};
use crate::model::Key;
use crate::pve::{Json, JsonExt, Result, route};

/// Every guest that the caller can read, with its options.
async fn configs(reader: &Reader) -> Result<Vec<(u32, Json)>> {
    let cluster = if reader.is_applying() { reader.relist().await? } else { reader.cluster() };
    let reachable = cluster.guests.iter().filter(|(_, guest)| !cluster.is_offline(&guest.node));
    let paths = reachable.map(|(vmid, guest)| {
        (*vmid, route!("/nodes/{}/{}/{}/pending", guest.node, if guest.is_container { "lxc" } else { "qemu" }, vmid))
    });
    let read = |(vmid, path): (u32, String)| async move {
        match reader.get(path).await {
            Err(error) if error.is_missing() || error.is_forbidden() => Ok((vmid, Json::Null)),
            options => Ok((vmid, options?)),
        }
    };
    stream::iter(paths.collect::<Vec<_>>()).map(read).buffered(64).try_collect().await
}

/// The guests with an option, in force or pending, for which `names` holds of the option and one of its properties.
pub(super) async fn guests(reader: &Reader, uses: &Key, names: impl Fn(&str, &str) -> bool) -> Result<Vec<User>> {
    let has = |row: &Json| {
        let option = row.text("key").filter(|key| *key != "description").unwrap_or_default();
        let values = ["value", "pending"].into_iter().filter_map(|view| row.text(view));
        !option.is_empty() && values.flat_map(|value| value.split(',')).any(|property| names(option, property))
    };
    let users = |all: &[(u32, Json)]| -> Vec<User> {
        let using = all.iter().filter(|(_, options)| options.rows().iter().any(has));
        using.map(|(vmid, _)| User { key: Key::guest(*vmid), uses: uses.clone() }).collect()
    };
    // An apply reads them once, and again only to confirm a yes.
    let found = users(&reader.once("options of all guests", configs(reader)).await?);
    Ok(if found.is_empty() || !reader.is_applying() { found } else { users(&configs(reader).await?) })
}

/// Why the users of an object that is to go cannot all be known now.
pub(super) fn doubt(case: &Case) -> Option<String> {
    let unread = case.cluster.guests.iter().find(|(_, guest)| case.cluster.is_offline(&guest.node));
    let (vmid, guest) = unread.filter(|_| case.goal.destroys())?;
    Some(format!("VMID {vmid} might be using it, and node {} is offline", guest.node))
}
