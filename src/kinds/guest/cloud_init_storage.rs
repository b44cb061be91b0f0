//! Where the cloud-init ISO is kept. On one node's storage it ties the VM to that node.

use std::collections::BTreeSet;

use super::config::storage_of;
use super::{GuestContext, cloud_init, guest_of, placement};
use crate::model::Value;
use crate::pve::Cluster;
use crate::pve::Plugin;
use crate::resource::{Desired, Diff};
use crate::schema::{Attributes, Problem};

pub const PATH: &str = "cloud_init.iso_storage";
const LOCAL: &str = "local";

/// What the choice of a storage depends on.
pub struct Placement<'a> {
    cluster: &'a Cluster,
    declared: Option<&'a str>,
    node: Option<&'a str>,
    /// The storages of the VM's disks.
    disks: BTreeSet<&'a str>,
    under_ha: bool,
}

impl<'a> Placement<'a> {
    /// For a VM that is yet to be made. `source` has the attributes of the guest that it clones.
    pub fn of_new(cluster: &'a Cluster, declared: &'a Attributes, source: Option<&'a Attributes>) -> Self {
        let mut disks: BTreeSet<&str> =
            declared.slots("disks").filter_map(|disk| disk_storage(declared, disk)).collect();
        if let Some(source) = source {
            let inherited = source.slots("disks").filter(|disk| disk_storage(declared, disk).is_none());
            let storages = inherited.filter_map(|disk| disk_storage(source, disk));
            disks.extend(storages.map(|storage| declared.text("clone.storage").unwrap_or(storage)));
        }
        let node = match declared.texts("node")[..] {
            [only] => Some(only),
            _ => None,
        };
        Self {
            cluster,
            declared: declared.text(PATH),
            node,
            disks,
            under_ha: declared.flag("ha.enabled") == Some(true),
        }
    }

    /// For the VM of `case`, as it will be once `diff` is applied.
    pub fn of(resource: &GuestContext<'a>, desired: &'a Desired, diff: &Diff, source: Option<&'a Attributes>) -> Self {
        let mut placement = Self::of_new(resource.cluster, &desired.attributes, source);
        let guest = guest_of(resource);
        placement.node = placement::destination(resource, desired, guest).or(guest.map(|guest| guest.node.as_str()));
        if let Some((live, guest)) = resource.live().zip(guest) {
            let changes = |disk: &&str| {
                let is_moved = ["storage", "volume", "cdrom"].iter().any(|key| diff.touches(&format!("{disk}.{key}")));
                is_moved || diff.attribute(disk).is_some()
            };
            let kept = live.attributes.slots("disks").filter(|disk| !changes(disk));
            let changed = desired.attributes.slots("disks").filter(changes);
            placement.disks = kept
                .filter_map(|disk| disk_storage(&live.attributes, disk))
                .chain(changed.filter_map(|disk| disk_storage(&desired.attributes, disk)))
                .collect();
            placement.under_ha |= guest.ha.places();
        }
        placement
    }

    /// The storage for a new ISO: the declared one, or a shared one if the VM can move between nodes, or `local`.
    pub fn storage(&self) -> &'a str {
        let is_mobile = !self.disks.is_empty() && self.disks.iter().all(|storage| self.cluster.is_shared(storage));
        self.declared.or_else(|| self.shared_storage().filter(|_| is_mobile || self.under_ha)).unwrap_or(LOCAL)
    }

    /// One that holds the disks too comes first, and then the one that most nodes have.
    fn shared_storage(&self) -> Option<&'a str> {
        let suitable = self.cluster.storages.iter().filter(|(_, nodes)| {
            let mut here = nodes.iter().filter(|(node, _)| self.node.is_none_or(|own| own == *node));
            here.any(|(_, storage)| storage.shared && storage.content.iter().any(|content| content == "iso"))
        });
        let best = suitable.min_by_key(|(name, nodes)| (!self.disks.contains(name.as_str()), usize::MAX - nodes.len()));
        best.map(|(name, _)| name.as_str())
    }

    /// Whether an ISO on `storage` is what would keep HA from starting the VM on another node.
    pub fn breaks_ha(&self, storage: &str) -> bool {
        let cluster = self.cluster;
        // ZFS volumes are replicated to the other nodes.
        let can_follow = |name: &&str| {
            let mut nodes = cluster.storages.get(*name).into_iter().flat_map(|nodes| nodes.values());
            nodes.any(|storage| storage.shared || storage.plugin() == Plugin::Zfs)
        };
        let is_local = cluster.storages.contains_key(storage) && !cluster.is_shared(storage);
        self.under_ha && is_local && cluster.nodes.len() > 1 && self.disks.iter().all(can_follow)
    }

    pub fn ha_problem(&self) -> Option<Problem> {
        let storage = self.storage();
        self.breaks_ha(storage).then(|| {
            let path = if self.declared.is_some() { PATH } else { "cloud_init" };
            Problem::new(path, pinned(storage)).hint(
                "state a shared storage that takes `iso` content as `cloud_init.iso_storage`, \
                 or use Proxmox's own cloud-init options",
            )
        })
    }
}

fn disk_storage<'a>(attributes: &'a Attributes, disk: &str) -> Option<&'a str> {
    attributes.text(&format!("{disk}.storage")).or_else(|| storage_of(attributes.text(&format!("{disk}.volume"))?))
}

pub fn pinned(storage: &str) -> String {
    format!("HA cannot start it on another node while its cloud-init ISO is on `{storage}`, which is not shared")
}

pub fn joins_ha(diff: &Diff) -> bool {
    diff.attribute("ha.enabled").and_then(|attribute| attribute.after.as_ref()).and_then(Value::as_bool) == Some(true)
}

/// The storage for the ISO called `name`. One that is in the drive stays where it is, unless the manifest says
/// otherwise, or it is on local storage while the VM's disks move or the VM joins HA.
pub fn choose(resource: &GuestContext, desired: &Desired, diff: &Diff, name: &str) -> String {
    let placement = Placement::of(resource, desired, diff, None);
    let present =
        guest_of(resource).and_then(cloud_init::drive).filter(|drive| cloud_init::file_name(&drive.volume) == name);
    let Some(present) = present.as_ref().and_then(|drive| drive.storage()).filter(|_| placement.declared.is_none())
    else {
        return placement.storage().to_owned();
    };
    let moves_disk = diff.attributes.iter().any(|attribute| {
        attribute.is_within("disks") && attribute.path.ends_with(".storage") && attribute.before.is_some()
    });
    let reconsiders = joins_ha(diff) || moves_disk || resource.memory.cloud_init_disk_moved;
    let frees = !resource.cluster.is_shared(present) && resource.cluster.is_shared(placement.storage());
    if reconsiders && frees { placement.storage() } else { present }.to_owned()
}
