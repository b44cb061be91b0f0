//! A guest as other kinds see it, which act on it only if it is the stack's own.

use crate::pve::{Cluster, Json, JsonExt, Result, route};
use crate::resource::{Marker, Reader};

pub struct FoundGuest {
    pub node: String,
    /// Where it is in the API.
    pub path: String,
    pub is_container: bool,
    pub config: Json,
    pub marker: Option<Marker>,
    pub is_own: bool,
}

pub enum Lookup {
    Found(Box<FoundGuest>),
    /// The listing has no such VMID.
    Unlisted,
    /// It is on this node, which does not answer.
    Offline(String),
}

pub fn path(cluster: &Cluster, vmid: u32) -> Option<String> {
    let guest = cluster.guests.get(&vmid)?;
    Some(route!("/nodes/{}/{}/{}", guest.node, if guest.is_container { "lxc" } else { "qemu" }, vmid))
}

async fn find_in(reader: &Reader, cluster: &Cluster, vmid: u32) -> Result<Lookup> {
    let Some((listed, path)) = cluster.guests.get(&vmid).zip(path(cluster, vmid)) else { return Ok(Lookup::Unlisted) };
    let node = listed.node.clone();
    if cluster.is_offline(&node) {
        return Ok(Lookup::Offline(node));
    }
    let config = match reader.per_plan(&format!("config of {vmid}"), reader.get(format!("{path}/config"))).await {
        Err(error) if error.is_node_down() => return Ok(Lookup::Offline(node)),
        config => Json::clone(&*config?),
    };
    let marker = Marker::split(config.text("description").unwrap_or_default(), vmid).1;
    let is_own = marker.as_ref().is_some_and(|marker| reader.has_issued(marker));
    Ok(Lookup::Found(Box::new(FoundGuest { node, path, is_container: listed.is_container, config, marker, is_own })))
}

pub async fn find(reader: &Reader, vmid: u32) -> Result<Lookup> {
    match find_in(reader, &reader.cluster(), vmid).await {
        // This apply may have made or moved the guest since the listing.
        Ok(Lookup::Unlisted) | Err(_) if reader.is_applying() => find_in(reader, &*reader.relist().await?, vmid).await,
        found => found,
    }
}
