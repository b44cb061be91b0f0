//! The ISOs that an earlier config names, and that may have been deleted since.

use crate::kinds::guest::config::{Config, Guest};
use crate::kinds::guest::memory::IsoState;
use crate::kinds::guest::{GuestContext, Guests, cloud_init};
use crate::kinds::storage::preflight::contents;
use crate::pve::Result;
use crate::resource::{Diff, Reader, Step};

/// Each CD drive whose ISO no longer exists, with what to put there. The VM would not start otherwise.
pub async fn lost(
    reader: &Reader,
    resource: &GuestContext<'_>,
    node: &str,
    config: &Config,
) -> Result<Vec<(String, String)>> {
    let whole = resource.memory.isos.iter().filter(|(_, state)| **state == IsoState::Whole).map(|(iso, _)| &iso.volid);
    let mut lost = Vec::new();
    for drive in config.volumes().filter(|drive| drive.is_cdrom && !drive.is_cloud_init()) {
        if !is_gone(reader, node, &drive.volume).await? {
            continue;
        }
        let mut medium = "none";
        for iso in whole.clone().filter(|_| cloud_init::is_own_iso(&drive.volume)) {
            if !is_gone(reader, node, iso).await? {
                medium = iso;
            }
        }
        lost.push((drive.slot.to_owned(), format!("{medium},media=cdrom")));
    }
    Ok(lost)
}

/// Whether an ISO is known to be no longer on its storage.
pub async fn is_gone(reader: &Reader, node: &str, iso: &str) -> Result<bool> {
    let Some((storage, _)) = iso.split_once(":iso/") else { return Ok(false) };
    match contents(reader, node, storage, "iso").await {
        Ok(files) => Ok(!files.contains_key(iso)),
        Err(error) if error.kind().is_some() && !error.is_node_down() => Ok(error.is_undefined_storage(storage)),
        Err(error) => Err(error),
    }
}

/// Adds to a plan that those media are changed.
pub async fn plan(
    reader: &Reader,
    resource: &GuestContext<'_>,
    node: &str,
    earlier: &Config,
    diff: &mut Diff,
) -> Result<()> {
    for (slot, _) in lost(reader, resource, node, earlier).await? {
        diff.pending_work.push(format!("change the medium in {slot}, since the one that it had then is gone"));
    }
    Ok(())
}

/// The step that writes these drives of a stopped VM, if there are any.
pub fn attaching(kind: &Guests, guest: &Guest, mut drives: Vec<(String, String)>) -> Option<Step> {
    if drives.is_empty() || guest.running {
        return None;
    }
    let slots = drives.iter().map(|(slot, _)| slot.as_str()).collect::<Vec<_>>().join(", ");
    // Proxmox would add a CD drive whose medium is written to the boot order.
    drives.extend(guest.config.get("boot").map(|order| ("boot".to_owned(), order.to_owned())));
    Some(kind.config_step(guest, format!("attaching {slots}"), drives, false))
}
