//! What would make a migration fail. It is found before the guest is shut down for it.

use super::check::Checker;
use super::config::{Drive, Guest, storage_of};
use super::index::{GuestIndex, base_of};
use super::migration::{Binding, bindings, leaves_before, storage_map};
use super::observe::replication_targets;
use super::{GuestContext, GuestType, cloud_init};
use crate::kinds::storage::preflight::chains_snapshots;
use crate::pve::{Result, VolumeFormat};
use crate::resource::{Desired, Diff};
use crate::schema::{Attributes, Problem};

/// A volume that goes with a guest.
pub struct Cargo<'a> {
    /// How a message names it.
    pub name: &'a str,
    pub from: &'a str,
    pub to: &'a str,
    pub format: VolumeFormat,
    /// A running VM's QEMU copies it, in place of the storages.
    pub is_mirrored: bool,
}

impl Checker<'_> {
    /// `after` is what the guest will have.
    pub async fn migration(
        &mut self,
        resource: &GuestContext<'_>,
        desired: &Desired,
        guest: &Guest,
        after: &Attributes,
        diff: &Diff,
    ) -> Result<()> {
        let (Some(live), Some(target)) = (resource.live(), diff.planned.text("node")) else { return Ok(()) };
        let is_vm = self.kind.guest_type == GuestType::Vm;
        let is_live =
            is_vm && guest.running && !diff.touches("state") && self.kind.must_stop(guest, live, diff).is_none();
        let before = bindings(&live.attributes);
        let mut faults = Vec::new();
        for (path, binding) in bindings(after) {
            if binding == Binding::Host && before.iter().any(|(bound, _)| *bound == path) {
                faults.push(format!(
                    "`{path}` is hardware of {}; use a `mapping`, or remove it for this apply",
                    guest.node
                ));
            }
        }
        let replicas = replication_targets(self.preflight.reader, guest.vmid).await?;
        let is_replica = replicas.iter().any(|node| node == target);
        if is_live && !replicas.is_empty() && !is_replica {
            faults.push("it is replicated, and not to that node, so it cannot go there while it runs".to_owned());
        }
        let in_snapshots = GuestIndex::in_snapshots_of(self.preflight.reader, guest.vmid).await?;
        let cluster = self.preflight.cluster;
        let goes_first = |drive: &Drive| {
            let removal = diff.attribute(&format!("disks.{}", drive.slot));
            cloud_init::is_replaced(&desired.attributes, drive)
                || removal.is_some_and(|it| leaves_before(cluster, guest, it))
        };
        let drives: Vec<Drive> = guest.config.volumes().filter(|drive| !goes_first(drive)).collect();
        let stored = drives.iter().filter_map(|drive| Some((drive.slot, drive.storage()?)));
        let map = storage_map(resource, &desired.attributes, stored, target);
        if map.iter().any(|(from, to)| from != to) && is_vm {
            self.needs("node", &["VM.Config.Disk"]);
        }
        for drive in &drives {
            let slot = drive.slot;
            if drive.is_host_path() && (!drive.is_shared || drive.volume == "cdrom") {
                faults.push(format!("{slot} is a path on {}; if every node has it, set `shared: true`", guest.node));
            }
            let Some(from) = drive.storage().filter(|name| cluster.storages.contains_key(*name)) else { continue };
            let format = VolumeFormat::of(&drive.volume);
            let keeps_snapshots = cluster.plugin(from).migrates_snapshots(format);
            let fault = match in_snapshots.contains(&drive.volume) {
                _ if cluster.is_shared(from) => None,
                _ if drive.is_local_iso(cluster) => Some("an ISO on local storage; empty that drive first"),
                _ if base_of(&drive.volume).is_some() => Some("a linked clone on local storage"),
                _ if guest.owner(&drive.volume).is_some_and(|vmid| vmid != guest.vmid) => {
                    Some("another VMID's volume on local storage")
                }
                true if is_live && !is_replica => Some(
                    "in a snapshot, which cannot leave local storage while the VM runs; stop it, or delete the snapshot",
                ),
                true if !keeps_snapshots || chains_snapshots(self.preflight.reader, from).await == Some(true) => {
                    Some("in a snapshot, which its local storage cannot send along; delete the snapshot first")
                }
                _ => None,
            };
            let is_mirrored = is_live && !drive.is_unused() && !drive.is_cdrom && slot != "tpmstate0";
            let cargo = Cargo { name: slot, from, to: map.get(from).copied().unwrap_or(from), format, is_mirrored };
            let content = if drive.is_cdrom && !drive.is_cloud_init() { "iso" } else { self.kind.guest_type.content() };
            faults.extend(
                fault.map(|fault| format!("{slot} is {fault}")).or_else(|| self.transfer(&cargo, content, target)),
            );
        }
        // What only a snapshot names has to go along too.
        for volume in in_snapshots.iter().filter(|volume| !drives.iter().any(|drive| drive.volume == **volume)) {
            let Some(from) = storage_of(volume).filter(|name| !cluster.is_shared(name)) else { continue };
            if volume.contains(":iso/")
                || is_live && !is_replica
                || !cluster.plugin(from).migrates_snapshots(VolumeFormat::of(volume))
            {
                faults.push(format!(
                    "a snapshot has {volume}, which cannot leave its local storage; delete the snapshot first"
                ));
            }
        }
        if is_live {
            self.bridges_in_force(&self.kind.attributes_in_force(guest), diff, target).await;
        }
        for fault in faults {
            self.refuse(Problem::new("node", format!("it cannot migrate to {target}: {fault}")));
        }
        Ok(())
    }

    /// Why a volume cannot get to `target`, if it cannot.
    pub fn transfer(&self, cargo: &Cargo, content: &str, target: &str) -> Option<String> {
        let (cluster, Cargo { name, from, to, .. }) = (self.preflight.cluster, cargo);
        let (source, destination) = (cluster.plugin(from), cluster.plugin(to));
        Some(match cluster.storage(target, to) {
            None if cluster.is_shared(from) => format!("{name} is on `{from}`, which the target lacks; move it first"),
            None if from == to => format!("{name} is on a storage that the target lacks; set another `storage` for it"),
            // That storage is checked where the manifest names it.
            None => return None,
            Some(storage) if !storage.takes(content) => format!("`{to}` does not take `{content}` content for {name}"),
            Some(_) if cluster.is_shared(from) => return None,
            Some(_) if !source.migrates() => format!("{name} is on `{from}`, whose type Proxmox does not migrate from"),
            Some(_) if !cargo.is_mirrored && !source.streams_to(destination, cargo.format) => format!(
                "Proxmox cannot send {name} from `{from}` to `{to}` unless a running VM has it attached; \
                 ZFS goes only to ZFS, and qcow2 only to files, so go through a shared storage"
            ),
            Some(_) => return None,
        })
    }

    /// A VM that migrates live arrives on the bridges that it has now, even if it is to get others.
    async fn bridges_in_force(&mut self, in_force: &Attributes, diff: &Diff, target: &str) {
        for nic in in_force.slots("networks").filter(|nic| diff.touches(nic)) {
            let path = format!("{nic}.bridge");
            let is_left = diff.touches(&path) || diff.attribute(nic).is_some();
            if let Some(bridge) = in_force.text(&path).filter(|bridge| is_left && self.sees_bridge(bridge)) {
                self.bridge("node", bridge, target).await;
            }
        }
    }
}
