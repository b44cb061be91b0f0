//! Whether a guest's volumes can be replicated. Proxmox takes a job only if some can, and none that it must is not.

use super::config::{Drive, owner};
use crate::kinds::names::REPLICABLE;
use crate::model::Key;
use crate::pve::{Cluster, JsonExt, Result, route};
use crate::resource::Reader;
use crate::schema::{Attributes, Properties};

/// A volume that a replication job would have to copy.
pub struct Replica {
    pub slot: String,
    /// `None` for a path on the host.
    pub storage: Option<String>,
}

pub fn key(vmid: u32) -> Key {
    Key::new(REPLICABLE, vmid.to_string())
}

/// The key that a guest's block provides if, by what it declares, the guest will be fit for replication.
pub(super) fn provided(attributes: &Attributes, cluster: &Cluster) -> Option<Key> {
    let vmid = attributes.number("vmid")?;
    // These bring disks that the block does not show.
    let mut has_some = attributes.has("clone") || attributes.has("restore");
    for disk in attributes.slots("disks") {
        if attributes.flag(&format!("{disk}.replicate")) == Some(false) {
            continue;
        }
        match attributes.get(&format!("{disk}.storage")).map(|storage| storage.as_str()) {
            Some(Some(storage)) if cluster.is_shared(storage) => {}
            Some(Some(storage)) if !cluster.plugin(storage).replicates() => return None,
            Some(_) => has_some = true,
            None => {}
        }
    }
    has_some.then(|| key(vmid))
}

/// The volumes that a job would copy of the guest as it is now. `None` if the cluster does not list the guest.
pub async fn volumes(reader: &Reader, cluster: &Cluster, vmid: u32) -> Result<Option<Vec<Replica>>> {
    let Some(guest) = cluster.guests.get(&vmid) else { return Ok(None) };
    let api = if guest.is_container { "lxc" } else { "qemu" };
    let config = reader.get(route!("/nodes/{}/{}/{}/config", guest.node, api, vmid)).await?;
    let replica = |slot: &String| {
        let text = config.text(slot)?;
        let drive = Drive::parse(slot, text)?;
        let is_left_out = drive.is_cdrom || Properties::parse(text, "file").get("replicate") == Some("0");
        let is_own_and_local =
            owner(&drive.volume) == Some(vmid) && drive.storage().is_some_and(|name| !cluster.is_shared(name));
        // A container's bind mounts are passed over.
        let is_device = drive.is_host_path() && !guest.is_container;
        if is_left_out || !(is_own_and_local || is_device) {
            return None;
        }
        Some(Replica { slot: slot.clone(), storage: drive.storage().filter(|_| !is_device).map(str::to_owned) })
    };
    Ok(Some(config.as_object().into_iter().flat_map(|options| options.keys()).filter_map(replica).collect()))
}
