//! Which node a guest belongs on, by its manifest, the plan's choice and the drains.

mod capacity;
mod needs;
mod spread;

use super::config::Guest;
use super::{GuestContext, Guests, cloud_init};
use crate::resource::Desired;
use crate::schema::is_within;

/// Whether a drain has set the declared `node` aside.
fn is_overridden(desired: &Desired) -> bool {
    desired.attributes.texts("node").iter().any(|node| desired.choices.is_drained(node))
}

/// The nodes that the guest has to be on one of. If there are none, any will do.
fn allowed(desired: &Desired) -> Vec<&str> {
    if desired.choices.only_moves || is_overridden(desired) { Vec::new() } else { desired.attributes.texts("node") }
}

/// Whether a guest may not stay on `node`. Only a drain itself takes one off a drained node, since that may need a
/// consent which an apply has not been given.
pub fn must_leave(desired: &Desired, node: &str) -> bool {
    if desired.choices.only_moves {
        return desired.choices.is_drained(node);
    }
    let allowed = allowed(desired);
    !allowed.is_empty() && !allowed.contains(&node)
}

/// The node for a guest that is on `present`, or is yet to be made. `None` if it may stay.
pub fn target<'a>(desired: &'a Desired, present: Option<&str>) -> Option<&'a str> {
    match allowed(desired)[..] {
        [only] => Some(only),
        _ => desired.choices.node.as_deref().filter(|_| present.is_none_or(|node| must_leave(desired, node))),
    }
}

/// The node that a guest should be on, unless any that it is on will do.
pub fn destination<'a>(resource: &GuestContext<'a>, desired: &'a Desired, guest: Option<&Guest>) -> Option<&'a str> {
    let target = target(desired, guest.map(|guest| guest.node.as_str()));
    if desired.choices.only_moves {
        return target;
    }
    if guest.is_some_and(|guest| guest.ha.places()) || resource.ignores("node") {
        return None;
    }
    let is_fit = |node: &&str| guest.is_some() && !must_leave(desired, node) && !desired.choices.is_drained(node);
    resource.memory.destination.as_deref().filter(is_fit).or(target)
}

/// Chooses the one node that is declared, or else the one that the guest is on, if it may stay there.
pub fn stay(desired: &mut Desired, present: Option<&str>) -> Option<String> {
    let node = match allowed(desired)[..] {
        [only] => only,
        _ => present.filter(|node| !must_leave(desired, node) && !desired.choices.is_drained(node))?,
    };
    // A replacement is made where the guest is.
    desired.choices.node = Some(node.to_owned());
    desired.choices.node.clone()
}

impl Guests {
    /// Raw cloud-init data is kept, because an ISO on local storage has to be uploaded again on the other node.
    pub(super) fn keep_only_move(&self, desired: &mut Desired) {
        let is_raw = cloud_init::is_raw(&desired.attributes);
        let is_data = |path: &str| cloud_init::RAW.contains(&path) || super::cloud_init_account::PATHS.contains(&path);
        let is_iso = |path: &str| is_raw && (is_data(path) || path == "cloud_init.iso_storage");
        let is_kept = |path: &str| is_iso(path) || ["vmid", "node", "state"].iter().any(|it| is_within(path, it));
        desired.attributes.retain(|path, value| is_kept(path) && (is_iso(path) || !value.is_unknown()));
        desired.lifecycle.delete_removed_disks = false;
        let ignored = &mut desired.lifecycle.ignore_changes;
        for field in self.schema.fields() {
            if field.name == "cloud_init" && is_raw {
                let paths = field.children().iter().map(|child| format!("cloud_init.{}", child.name));
                ignored.extend(paths.filter(|path| !cloud_init::RAW.contains(&path.as_str())));
            } else {
                ignored.push(field.name.to_owned());
            }
        }
    }
}
