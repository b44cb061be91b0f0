//! Moving a guest to another node.

use std::collections::BTreeMap;

use super::config::{Guest, family};
use super::{GuestContext, GuestQuery, GuestType, Guests, cloud_init, ha, memory, placement, slot_name};
use crate::pve::{Cluster, JsonExt, Request, route};
use crate::resource::{AttributeDiff, Desired, Diff, Lock, Reader, Step};
use crate::schema::Attributes;

/// How a device ties a VM to its node.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Binding {
    /// It names hardware of this very node, and Proxmox migrates no such VM.
    Host,
    /// It names a mapping, which the VM finds on the other node once it starts there.
    Mapping,
}

/// The slots and options that tie a VM with these attributes to its node.
pub fn bindings(attributes: &Attributes) -> Vec<(&str, Binding)> {
    let of_device = |path: &str| {
        let get = |key: &str| attributes.get(&format!("{path}.{key}"));
        match family(slot_name(path)) {
            "hostpci" | "usb" | "virtiofs" if get("mapping").or(get("dirid")).is_some() => Some(Binding::Mapping),
            "hostpci" | "usb" => get("host").filter(|host| host.as_str() != Some("spice")).map(|_| Binding::Host),
            "serial" => attributes.text(path).filter(|port| *port != "socket").map(|_| Binding::Host),
            "parallel" | "ivshmem" => Some(Binding::Host),
            _ => None,
        }
    };
    let paths = attributes.slots("devices").chain(attributes.below("extra").map(|(path, _)| path.as_str()));
    paths.filter_map(|path| Some((path, of_device(path)?))).collect()
}

/// Whether a running VM with these attributes has to be stopped to migrate.
pub fn rules_out_live(attributes: &Attributes) -> bool {
    !bindings(attributes).is_empty() || attributes.has("extra.amd-sev") || attributes.has("extra.intel-tdx")
}

/// The storage on `target` that each local storage of the guest is sent to. `drives` are slots with their storages.
///
/// That is the same storage if the target has it, and else the one that the manifest names.
pub fn storage_map<'a>(
    resource: &GuestContext,
    declared: &'a Attributes,
    drives: impl Iterator<Item = (&'a str, &'a str)>,
    target: &str,
) -> BTreeMap<&'a str, &'a str> {
    let cluster: &Cluster = resource.cluster;
    let mut map = BTreeMap::new();
    for (slot, from) in drives.filter(|(_, storage)| !cluster.is_shared(storage)) {
        let for_clone = declared.text("clone.storage");
        let to = match cluster.storage(target, from) {
            Some(_) => for_clone.filter(|_| resource.is_fresh()),
            None => declared.text(&format!("disks.{slot}.storage")).or(for_clone),
        };
        let chosen = map.entry(from).or_insert(from);
        if *chosen == from {
            *chosen = to.unwrap_or(from);
        }
    }
    map
}

/// Whether the VM is about to migrate live, and both nodes can hand its connections over. From version 9 on, the
/// firewall may drop them otherwise.
pub async fn carries_connections(reader: &Reader, query: &GuestQuery<'_>, guest: &Guest) -> bool {
    let is_possible = reader.cluster().version.0 >= 9 && guest.guest_type == GuestType::Vm && guest.running;
    let Some(desired) = query.goal.desired().filter(|_| is_possible && reader.is_applying()) else { return false };
    let target = placement::target(desired, Some(&guest.node));
    let Some(target) = target.filter(|target| *target != guest.node && !guest.ha.manages) else { return false };
    let (source, target) = tokio::join!(
        reader.query(guest.path("/migrate"), "target", target),
        reader.get(route!("/nodes/{}/capabilities/qemu/migration", target)),
    );
    [source, target].into_iter().all(|reply| reply.is_ok_and(|reply| reply.flag("has-dbus-vmstate")))
}

impl Guests {
    /// The next step of a migration: first whatever would stand in its way and is changed anyway.
    pub(super) fn migrate(
        &self,
        resource: &GuestContext,
        desired: &Desired,
        guest: &Guest,
        diff: &Diff,
    ) -> Option<Step> {
        let target = diff.attribute("node")?.after.as_ref()?.as_str()?;
        self.eject(resource, desired, guest)
            .or_else(|| self.unbind(resource, desired, guest, diff))
            .or_else(|| Some(self.migration_step(resource, desired, guest, target)))
    }

    /// Takes out a medium that only this node has, if the manifest replaces it anyway.
    fn eject(&self, resource: &GuestContext, desired: &Desired, guest: &Guest) -> Option<Step> {
        let drive = guest.config.volumes().find(|drive| {
            let is_local = drive.is_local_iso(resource.cluster) || drive.is_cdrom && drive.is_host_path();
            is_local && cloud_init::is_replaced(&desired.attributes, drive)
        })?;
        let params = vec![(drive.slot.to_owned(), "none,media=cdrom".to_owned())];
        let step = self.config_step(guest, format!("emptying {}", drive.slot), params, guest.running);
        Some(if cloud_init::is_own_iso(&drive.volume) { cloud_init::after_eject(&drive, step) } else { step })
    }

    /// Writes the changes of the devices and host paths that tie the guest to its node.
    fn unbind(&self, resource: &GuestContext, desired: &Desired, guest: &Guest, diff: &Diff) -> Option<Step> {
        let live = resource.live()?;
        let bound = bindings(&live.attributes);
        let is_early = |change: &&AttributeDiff| {
            bound.iter().any(|(path, _)| change.is_within(path)) || leaves_before(resource.cluster, guest, change)
        };
        self.configure(resource, desired, guest, &diff.attributes.iter().filter(is_early).collect::<Vec<_>>())
    }

    fn migration_step(&self, resource: &GuestContext, desired: &Desired, guest: &Guest, target: &str) -> Step {
        let drives: Vec<_> = guest.config.volumes().collect();
        let stored = drives.iter().filter_map(|drive| Some((drive.slot, drive.storage()?)));
        let map = storage_map(resource, &desired.attributes, stored, target);
        let mut locks = vec![Lock::new(format!("migrations from {}", guest.node), 4)];
        locks.extend(map.values().map(|to| Lock::storage(resource.cluster, target, to)));
        let pairs: Vec<String> =
            map.iter().filter(|(from, to)| from != to).map(|(from, to)| format!("{from}:{to}")).collect();
        let online = (self.guest_type == GuestType::Vm && guest.running).then_some(1);
        let request = Request::post(guest.path("/migrate"))
            .with("target", target)
            .with_some("online", online)
            .with_some("with-local-disks", online)
            .with_some("with-conntrack-state", online.filter(|_| guest.migrates_connections))
            .with_some(
                self.guest_type.pick("targetstorage", "target-storage"),
                Some(pairs.join(",")).filter(|text| !text.is_empty()),
            );
        let step = Step { locks, ..Step::new(format!("migrating to {target}"), request) }.task(&guest.node, guest.vmid);
        if guest.ha.manages {
            // The call only files a request, and HA may just have taken the guest along with another.
            return Step { lagging: true, at_work: Some(ha::steps::MOVING), patient: true, ..step };
        }
        step.then_remember(memory::at_node(target)).then_remember(memory::no_destination)
    }
}

/// Whether a change removes a drive that could not migrate and leaves nothing behind: a host path, a local ISO or a
/// local volume of another VMID.
pub fn leaves_before(cluster: &Cluster, guest: &Guest, change: &AttributeDiff) -> bool {
    let Some(slot) = change.path.strip_prefix("disks.").filter(|_| change.after.is_none()) else { return false };
    guest.config.volumes().any(|drive| {
        let is_local = drive.is_host_path() || drive.storage().is_some_and(|name| !cluster.is_shared(name));
        drive.slot == slot && is_local && !guest.may_own(&drive)
    })
}
