//! What a storage would refuse to do with a guest's volumes.

use super::check::Checker;
use super::config::{Guest, owner, storage_of};
use super::observe::replication_targets;
use super::{GuestContext, GuestType};
use crate::model::Value;
use crate::pve::{Cluster, Plugin, Result, VolumeFormat};
use crate::resource::{AttributeDiff, Diff};
use crate::schema::{Attributes, Problem};

/// The parameter that says where an OVA is unpacked.
pub const WORKING_STORAGE: &str = "import-working-storage";

fn is_in_ova(image: &str) -> bool {
    super::ova::file_of(image) != image
}

fn can_unpack(cluster: &Cluster, node: &str, storage: &str) -> bool {
    cluster.storage(node, storage).is_some_and(|it| it.plugin().holds_files() && it.takes("images"))
}

/// Where to unpack the OVAs that `changes` import from, if their own storage will not do: beside the disk, or else on
/// any storage of files.
pub fn working_storage<'a>(
    cluster: &'a Cluster,
    node: &str,
    declared: &'a Attributes,
    changes: &[&AttributeDiff],
) -> Option<&'a str> {
    let disk = changes.iter().find_map(|change| {
        let image = declared.text(&change.path).filter(|image| is_in_ova(image))?;
        change
            .path
            .strip_suffix(".import_from")
            .filter(|_| storage_of(image).is_some_and(|it| !can_unpack(cluster, node, it)))
    })?;
    let beside = declared.text(&format!("{disk}.storage"));
    beside.into_iter().chain(cluster.storages.keys().map(String::as_str)).find(|it| can_unpack(cluster, node, it))
}

impl Checker<'_> {
    /// Checks the image that a disk starts from.
    pub async fn import(&mut self, change: &AttributeDiff, image: &str, declared: &Attributes, node: &str) {
        let (path, cluster) = (change.path.as_str(), self.preflight.cluster);
        if image.contains(":iso/") {
            self.refuse(Problem::new(path, "Proxmox imports no `iso` content").hint("give the file `content: import`"));
        } else if is_in_ova(image) {
            self.packed_disk(path, node, image).await;
            let own =
                storage_of(image).filter(|it| cluster.storage(node, it).is_none() || can_unpack(cluster, node, it));
            match own.or(working_storage(cluster, node, declared, &[change])) {
                Some(storage) => {
                    self.preflight.privilege(path, &[&format!("/storage/{storage}")], &["Datastore.AllocateSpace"])
                }
                None => {
                    let problem = Problem::new(path, format!("node {node} has no storage to unpack the OVA on"));
                    self.refuse(problem.hint("give a directory or NFS storage the content `images`"));
                }
            }
        } else if image.contains(":import/") {
            self.preflight.file(path, node, image, "import").await;
        } else {
            if let Some(vmid) = owner(image) {
                self.preflight.privilege(path, &[&format!("/vms/{vmid}")], &["VM.Clone"]);
            }
            let missing = self.preflight.missing_volume(path, node, image, "images").await;
            self.preflight.problems.extend(missing);
        }
    }

    /// Checks an existing volume that a slot is to hold.
    pub async fn attached_volume(&mut self, path: &str, volume: &str, node: &str) {
        let guest_type = self.kind.guest_type;
        let is_subvolume = VolumeFormat::of(volume) == VolumeFormat::Subvolume;
        if is_subvolume && guest_type == GuestType::Vm {
            return self.refuse(Problem::new(path, format!("{volume} is a subvolume, which only a container can use")));
        }
        let Some(missing) = self.preflight.missing_volume(path, node, volume, guest_type.content()).await else {
            return;
        };
        if guest_type == GuestType::Vm || is_subvolume {
            return self.refuse(missing);
        }
        let message = format!("{}, and a new `volume` of that format has no file system to mount", missing.message);
        self.refuse(Problem::new(path, message).hint(
            "give the `volume` `format: subvol` (ZFS, Btrfs or a directory), or apply it first and run mkfs on the node",
        ));
    }

    /// A disk that is copied while its VM runs keeps its kind of I/O, and some storages do not work with `io_uring`.
    pub fn live_moves(&mut self, guest: &Guest, diff: &Diff) {
        let cluster = self.preflight.cluster;
        let in_force = self.kind.attributes_in_force(guest);
        let is_pinned_before_10 = in_force
            .text("machine.type")
            .and_then(|machine| machine.rsplit('-').next()?.split('.').next()?.parse::<u32>().ok())
            .is_some_and(|major| major < 10);
        let keeps_default = cluster.version.0 < 9 || is_pinned_before_10;
        for disk in in_force.slots("disks").filter(|disk| !["disks.efidisk0", "disks.tpmstate0"].contains(disk)) {
            let Some(change) = diff.attribute(&format!("{disk}.storage")) else { continue };
            let suits =
                |name: &Option<Value>| Some(cluster.storage(&guest.node, name.as_ref()?.as_str()?)?.suits_io_uring());
            let aio = in_force.text(&format!("{disk}.aio"));
            let uses_it = aio.map_or(keeps_default && suits(&change.before) == Some(true), |aio| aio == "io_uring");
            if uses_it && suits(&change.after) == Some(false) {
                let problem = Problem::new(
                    &change.path,
                    format!("`{disk}` runs with io_uring, so it cannot move there while the VM runs"),
                );
                self.refuse(problem.hint("stop the VM for the move, or first set `aio: native` and restart it"));
            }
        }
    }

    /// Checks the disks that a change makes, grows or turns into base images. `after` is what the guest will have.
    pub async fn volumes(
        &mut self,
        resource: &GuestContext<'_>,
        guest: Option<&Guest>,
        after: &Attributes,
        diff: &Diff,
    ) -> Result<()> {
        let cluster = self.preflight.cluster;
        let is_container = self.kind.guest_type == GuestType::Container;
        let becomes_template = diff.attribute("template").is_some() && after.flag("template") == Some(true);
        if becomes_template && guest.is_some_and(|guest| guest.config.get("parent").is_some()) {
            self.refuse(
                Problem::new("template", "a guest with snapshots cannot become a template").hint("delete them first"),
            );
        }
        let is_replicated = match guest.filter(|_| diff.touches("disks")) {
            Some(guest) => !replication_targets(self.preflight.reader, guest.vmid).await?.is_empty(),
            None => false,
        };
        for disk in after.slots("disks").filter(|disk| !after.has(&format!("{disk}.cdrom"))) {
            let path = |key: &str| format!("{disk}.{key}");
            let present = resource.live().and_then(|live| live.attributes.text(&path("volume")));
            let volume = after.text(&path("volume"));
            let storage = after.text(&path("storage")).or(volume.and_then(storage_of));
            let plugin = storage.map_or(Plugin::Unknown, |storage| cluster.plugin(storage));
            let is_host_path = volume.is_some_and(|volume| volume.starts_with('/'));
            let is_folder = present.is_some_and(|it| VolumeFormat::of(it) == VolumeFormat::Subvolume)
                && plugin == Plugin::Directory;
            let is_base =
                present.is_some_and(|it| it.rsplit([':', '/']).next().is_some_and(|name| name.starts_with("base")));
            let is_local = is_host_path || storage.is_some_and(|storage| !cluster.is_shared(storage));
            let (place, fault) = match after.bytes(&path("size")).filter(|_| diff.touches(&path("size"))) {
                Some(_) if is_base => (path("size"), "is a template's base image, which cannot grow"),
                Some(_) if is_folder => (path("size"), "is a folder, which has no size to set"),
                Some(0) if plugin != Plugin::Unknown && !plugin.allocates(VolumeFormat::Subvolume) => {
                    (path("size"), "can have size 0 only as a subvolume, on ZFS, Btrfs or a directory")
                }
                _ if plugin == Plugin::Iscsi && diff.touches(&path("storage")) => {
                    (path("storage"), "cannot be made on iSCSI; name one of its LUNs as `volume`")
                }
                _ if becomes_template && is_container && (is_host_path || !plugin.makes_base_images()) => (
                    "template".to_owned(),
                    "is on thick LVM or a host path, where a container cannot become a template",
                ),
                _ if is_replicated
                    && diff.touches(disk)
                    && after.flag(&path("replicate")) != Some(false)
                    && is_local
                    && (is_host_path || !plugin.replicates()) =>
                {
                    (disk.to_owned(), "cannot be replicated with its guest; put it on ZFS, or set `replicate: false`")
                }
                _ => continue,
            };
            self.refuse(Problem::new(place, format!("`{disk}` {fault}")));
        }
        Ok(())
    }
}
