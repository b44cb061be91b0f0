//! Which guests name a storage, a mapping or a bridge. Proxmox does not ask before it deletes one.

use super::guest::census::{Census, Device};
use super::permissions::Permissions;
use super::{Case, Diff, Needs, Reader, User};
use crate::model::Key;
use crate::pve::{Error, Result};

/// The guests with an option for which `names` holds of the option and one of its properties. It may be in force,
/// pending, or in a snapshot.
pub(super) async fn guests(reader: &Reader, uses: &Key, names: impl Fn(&str, &str) -> bool) -> Result<Vec<User>> {
    let has = &|device: &&Device| device.text.split(',').any(|property| names(&device.option, property));
    let find = |freshness| async move {
        let (both, cluster) = (Census::with_snapshots(reader, freshness).await?, reader.cluster());
        // The callers reckon with the nodes that are listed as offline.
        let unread = both.iter().flat_map(|census| &census.unread).filter_map(|vmid| cluster.guests.get(vmid));
        if let Some(guest) = unread.into_iter().find(|guest| !cluster.is_offline(&guest.node)) {
            return Err(Error::other(format!("node {} does not answer, and its guests might use {uses}", guest.node)));
        }
        let user =
            |device: &Device| User { key: Key::guest(device.vmid), uses: uses.clone(), hold: device.hold.clone() };
        let mut users: Vec<User> = both.iter().flat_map(|census| &census.devices).filter(has).map(user).collect();
        users.dedup();
        Ok(users)
    };
    reader.confirmed(find).await
}

/// Why the users of an object that is to go cannot all be known now.
pub(super) fn doubt(case: &Case) -> Option<String> {
    unread(case).filter(|_| case.goal.destroys())
}

/// Why the users of an object cannot all be known now.
fn unread(case: &Case) -> Option<String> {
    let (vmid, guest) = case.cluster.guests.iter().find(|(_, guest)| case.cluster.is_offline(&guest.node))?;
    Some(format!("VMID {vmid} might be using it, and node {} is offline", guest.node))
}

/// Guests that the caller cannot see may be using an object that is to go, and only the user can rule that out.
pub(super) async fn weigh_hidden_guests(reader: &Reader, case: &Case<'_>, diff: &mut Diff) -> Result<()> {
    if case.goal.destroys() && !sees_all_guests(reader).await? {
        diff.lose(format!("its use by any guest that {} cannot see, for lack of VM.Audit on /vms", reader.user()));
    }
    Ok(())
}

/// Why taking `what` from the `affected` guests, and from any that cannot be read, interrupts them.
pub(super) async fn interruption(
    reader: &Reader,
    case: &Case<'_>,
    affected: &[User],
    what: &str,
) -> Result<Option<String>> {
    if !affected.is_empty() {
        return Ok(Some(format!("this takes {what} from under {}", named(affected))));
    }
    if !sees_all_guests(reader).await? {
        return Ok(Some(format!("this may take {what} from under guests that {} cannot see", reader.user())));
    }
    Ok(unread(case).map(|doubt| format!("this takes {what} from under whoever has it: {doubt}")))
}

pub(super) async fn sees_all_guests(reader: &Reader) -> Result<bool> {
    Ok(Permissions::read(reader).await?.allows("/vms/any", "VM.Audit"))
}

/// What it takes to know every user.
pub(super) fn needs(needs: &mut Needs<'_>) {
    needs.perhaps("/vms", &["VM.Audit"]);
}

/// `VMID 104, VMID 105 and 3 more`.
fn named(users: &[User]) -> String {
    const MOST: usize = 5;
    let mut keys: Vec<&Key> = users.iter().map(|user| &user.key).collect();
    keys.sort();
    keys.dedup();
    let first: Vec<String> = keys.iter().take(MOST).map(ToString::to_string).collect();
    match keys.len().checked_sub(MOST) {
        None | Some(0) => first.join(", "),
        Some(more) => format!("{} and {more} more", first.join(", ")),
    }
}
