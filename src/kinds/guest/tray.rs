//! A medium that did not go into its drive. Proxmox opens the tray and inserts in two steps, and a guest that resets
//! or reads the drive in between closes the tray again. The medium then stays pending until it is written once more.

use super::config::{Drive, Guest};
use super::{GuestContext, Guests, cloud_init};
use crate::resource::{Desired, Diff, Step};

/// A CD drive of the running VM for which a medium of pxctl's is only pending.
fn stuck<'a>(resource: &GuestContext, desired: &Desired, guest: &'a Guest) -> Option<Drive<'a>> {
    let in_force = guest.config.in_force.as_ref().filter(|_| guest.running && guest.sleep.is_none())?;
    let has_other_medium = |drive: &Drive| {
        let present = in_force.get(drive.slot).and_then(|text| Drive::parse(drive.slot, text));
        present.is_some_and(|it| it.is_cdrom && !it.is_cloud_init() && it.volume != drive.volume)
    };
    let is_ours = |drive: &Drive| {
        let path = format!("disks.{}.cdrom", drive.slot);
        let is_declared = desired.attributes.text(&path) == Some(&drive.volume) && !resource.ignores(&path);
        is_declared || cloud_init::is_own_iso(&drive.volume) && cloud_init::is_in(resource, drive.slot)
    };
    let mut drives = guest.config.options.iter().filter_map(|(slot, text)| Drive::parse(slot, text));
    drives.find(|drive| drive.is_cdrom && has_other_medium(drive) && is_ours(drive))
}

pub fn refine(resource: &GuestContext, desired: &Desired, guest: &Guest, diff: &mut Diff) {
    if let Some(drive) = stuck(resource, desired, guest) {
        diff.pending_work.push(format!("insert the medium that is pending for {}", drive.slot));
    }
}

pub fn step(kind: &Guests, resource: &GuestContext, desired: &Desired, guest: &Guest) -> Option<Step> {
    let slot = stuck(resource, desired, guest)?.slot;
    let params = vec![(slot.to_owned(), guest.config.get(slot)?.to_owned())];
    Some(kind.config_step(guest, format!("inserting the medium of {slot} again"), params, true))
}
