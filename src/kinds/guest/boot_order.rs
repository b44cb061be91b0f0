//! Proxmox appends a CD drive to the boot order whenever its medium is written. A mere swap is no reason for that,
//! so pxctl takes the drive out again.

use super::config::{Config, Drive, Guest};
use super::options::Params;
use super::{GuestMemory, GuestQuery};
use crate::pve::Result;
use crate::resource::permissions::Permissions;
use crate::resource::{Reader, Step};
use crate::schema::Properties;

fn order(option: Option<&str>) -> Vec<String> {
    let properties = Properties::parse(option.unwrap_or_default(), "legacy");
    properties.get("order").into_iter().flat_map(|order| order.split(';')).map(str::to_owned).collect()
}

/// Has `step`, which writes `params`, remember the drives that it would add to the order.
pub fn note_swaps(guest: &Guest, params: &Params, step: Step) -> Step {
    let present = order(guest.config.get("boot"));
    let is_cdrom = |slot: &str, text: &str| Drive::parse(slot, text).is_some_and(|drive| drive.is_cdrom);
    let is_swap = |(slot, text): &&(String, String)| {
        is_cdrom(slot, text) && guest.config.get(slot).is_some_and(|before| is_cdrom(slot, before))
    };
    let swapped = params.iter().filter(is_swap).map(|(slot, _)| slot.as_str());
    let outside = swapped.filter(|slot| !present.iter().any(|it| it == slot)).collect::<Vec<_>>().join(" ");
    if present.is_empty() || outside.is_empty() {
        return step;
    }
    step.remember(move |memory: &mut GuestMemory| {
        memory.kept_from_boot = Some(format!("{} {outside}", memory.kept_from_boot.take().unwrap_or_default()));
    })
}

/// The option `boot` without the remembered drives, if it has any and the caller may write it.
pub async fn repair(reader: &Reader, query: &GuestQuery<'_>, config: &Config) -> Result<Option<String>> {
    let is_declared = query.goal.desired().is_none_or(|desired| desired.attributes.has("boot.order"));
    let Some(drives) = query.memory.kept_from_boot.as_deref().filter(|_| !is_declared) else { return Ok(None) };
    let mut slots = order(config.get("boot"));
    let count = slots.len();
    slots.retain(|slot| !drives.split(' ').any(|drive| drive == slot));
    // Proxmox refuses an order that names a device which the VM lacks.
    let is_writable = slots.iter().all(|slot| config.get(slot).is_some());
    if slots.len() == count || slots.is_empty() || !is_writable {
        return Ok(None);
    }
    let may_write = Permissions::read(reader).await?.allows(&format!("/vms/{}", query.key.id()), "VM.Config.Disk");
    Ok(may_write.then(|| format!("order={}", slots.join(";"))))
}

/// Whether deleting these options takes back all that is pending of the boot order. Proxmox leaves a drive that was
/// only pending in it.
pub fn is_taken_back(config: &Config, deleted: &[String]) -> bool {
    let in_force = order(config.current().get("boot").map(String::as_str));
    let mut pending = order(config.get("boot"));
    let count = pending.len();
    pending.retain(|slot| !deleted.contains(slot) || in_force.contains(slot));
    pending.len() < count && pending == in_force && !in_force.iter().any(|slot| deleted.contains(slot))
}
