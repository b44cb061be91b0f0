//! Which guests name a storage, a mapping, a CPU model or a bridge. Proxmox does not ask before it deletes one.

use super::index::{Device, GuestIndex, Reach};
use crate::kinds::cpu_model;
use crate::kinds::names::{CPU_MODEL, MAPPING, STORAGE};
use crate::model::{Key, KindName};
use crate::pve::{Error, Result};
use crate::resource::permissions::Permissions;
use crate::resource::{Dependent, Diff, Hold, Reader, RequiredPrivileges, ResourceContext, TargetEvent};

/// The guests with an option for which `names` holds of the option and one of its properties. It may be in force,
/// pending, or in a snapshot.
pub async fn guests(reader: &Reader, uses: &Key, names: impl Fn(&str, &str) -> bool) -> Result<Vec<Dependent>> {
    let has = &|device: &&Device| device.text.split(',').any(|property| names(&device.option, property));
    let find = |freshness| async move {
        let (both, cluster) = (GuestIndex::with_snapshots(reader, Reach::Cluster, freshness).await?, reader.cluster());
        // The callers reckon with the nodes that are listed as offline.
        let unread =
            both.iter().flat_map(|guest_index| &guest_index.unread).filter_map(|vmid| cluster.guests.get(vmid));
        if let Some(guest) = unread.into_iter().find(|guest| !cluster.is_offline(&guest.node)) {
            return Err(Error::other(format!("node {} does not answer, and its guests might use {uses}", guest.node)));
        }
        let user =
            |device: &Device| Dependent { key: Key::guest(device.vmid), uses: uses.clone(), hold: device.hold.clone() };
        let mut users: Vec<Dependent> =
            both.iter().flat_map(|guest_index| &guest_index.devices).filter(has).map(user).collect();
        users.dedup();
        Ok(users)
    };
    reader.confirmed(find).await
}

/// The guests that have something on a storage, as far as the name of that `counts`.
pub async fn of_storage(reader: &Reader, key: &Key, counts: impl Fn(&str) -> bool) -> Result<Vec<Dependent>> {
    let prefix = format!("{}:", key.id());
    let names = |option: &str, property: &str| {
        option == "vmstatestorage" && property == key.id() && counts("")
            || property.rsplit('=').next().and_then(|value| value.strip_prefix(&prefix)).is_some_and(&counts)
    };
    guests(reader, key, names).await
}

/// The guests that have a device of a mapping.
pub async fn of_mapping(reader: &Reader, key: &Key) -> Result<Vec<Dependent>> {
    let Some((variant, name)) = key.id().split_once('/') else { return Ok(Vec::new()) };
    let (slot, prefix) = match variant {
        "pci" => ("hostpci", "mapping="),
        "usb" => ("usb", "mapping="),
        _ => ("virtiofs", "dirid="),
    };
    let names = |option: &str, property: &str| {
        option.starts_with(slot)
            && (property.strip_prefix(prefix) == Some(name) || variant == "dir" && property == name)
    };
    guests(reader, &Key::new(MAPPING, name), names).await
}

/// The VMs that have a custom CPU model.
async fn of_cpu_model(reader: &Reader, key: &Key) -> Result<Vec<Dependent>> {
    let cputype = cpu_model::cputype(key.id());
    let names = |option: &str, property: &str| option == "cpu" && property.trim_start_matches("cputype=") == cputype;
    guests(reader, &Key::new(CPU_MODEL, &cputype), names).await
}

/// Whether only reading every guest's config shows who uses an object of this kind. A pool and an HA group list their
/// own members.
pub fn is_named_in_configs(kind: &KindName) -> bool {
    [STORAGE, MAPPING, CPU_MODEL].contains(kind)
}

/// The guests whose configs or snapshots hold on to `target`.
pub async fn referrers(reader: &Reader, target: &Key) -> Result<Vec<Dependent>> {
    match target.kind() {
        kind if *kind == STORAGE => of_storage(reader, target, |_| true).await,
        kind if *kind == MAPPING => of_mapping(reader, target).await,
        kind if *kind == CPU_MODEL => of_cpu_model(reader, target).await,
        _ => Ok(Vec::new()),
    }
}

/// Adds what `event` means for the guests that use its target, and for any that cannot be read.
pub async fn add_referrer_costs(
    reader: &Reader,
    target: &ResourceContext<'_>,
    event: TargetEvent,
    diff: &mut Diff,
) -> Result<()> {
    let Some(key) = target.key.filter(|key| is_named_in_configs(key.kind())) else { return Ok(()) };
    if event == TargetEvent::Deleted {
        diff.obstacle = diff.obstacle.take().or(unread(target));
        return add_hidden_guests(reader, target, diff).await;
    }
    let mut affected = referrers(reader, key).await?;
    affected.retain(|guest| !matches!(guest.hold, Hold::Snapshot(_)));
    let interruption = interruption(reader, target, &affected, &format!("the {}", key.kind())).await?;
    diff.interruption = interruption.or(diff.interruption.take());
    Ok(())
}

/// Why the users of an object cannot all be known now.
fn unread(resource: &ResourceContext) -> Option<String> {
    let (vmid, guest) = resource.cluster.guests.iter().find(|(_, guest)| resource.cluster.is_offline(&guest.node))?;
    Some(format!("VMID {vmid} might be using it, and node {} is offline", guest.node))
}

/// Guests that the caller cannot see may be using an object that is to go, and only the user can rule that out.
pub async fn add_hidden_guests(reader: &Reader, resource: &ResourceContext<'_>, diff: &mut Diff) -> Result<()> {
    if resource.goal.destroys() && !sees_all_guests(reader).await? {
        diff.lose(format!("its use by any guest that {} cannot see, for lack of VM.Audit on /vms", reader.user()));
    }
    Ok(())
}

/// Why taking `what` from the `affected` guests, and from any that cannot be read, interrupts them.
pub async fn interruption(
    reader: &Reader,
    resource: &ResourceContext<'_>,
    affected: &[Dependent],
    what: &str,
) -> Result<Option<String>> {
    if !affected.is_empty() {
        return Ok(Some(format!("this takes {what} from under {}", named(affected))));
    }
    if !sees_all_guests(reader).await? {
        return Ok(Some(format!("this may take {what} from under guests that {} cannot see", reader.user())));
    }
    Ok(unread(resource).map(|doubt| format!("this takes {what} from under whoever has it: {doubt}")))
}

pub async fn sees_all_guests(reader: &Reader) -> Result<bool> {
    Ok(Permissions::read(reader).await?.allows("/vms/any", "VM.Audit"))
}

/// What it takes to know every user.
pub fn needs(needs: &mut RequiredPrivileges<'_>) {
    needs.perhaps("/vms", &["VM.Audit"]);
}

/// `VMID 104, VMID 105 and 3 more`.
fn named(users: &[Dependent]) -> String {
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
