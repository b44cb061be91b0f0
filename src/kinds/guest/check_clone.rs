//! What would make a clone fail.

use super::check::Checker;
use super::check_migration::Cargo;
use super::config::{Drive, family};
use super::create::{Source, unclonable};
use super::migration::{Binding, bindings, storage_map};
use super::observe::is_free;
use super::{GuestContext, GuestType, cloud_init, slot_name};
use crate::pve::{JsonExt, Plugin, Result, VolumeFormat, route};
use crate::resource::{Desired, SpaceRequest};
use crate::schema::Problem;

impl Checker<'_> {
    pub async fn source(
        &mut self,
        resource: &GuestContext<'_>,
        desired: &Desired,
        node: Option<&str>,
    ) -> Result<Option<Source>> {
        let (reader, attributes) = (self.preflight.reader, &desired.attributes);
        let source = match self.kind.source(reader, attributes).await? {
            None => return Ok(None),
            Some(Ok(source)) => source,
            Some(Err(mut problem)) => {
                if let Some(vmid) = attributes
                    .number::<u32>("clone.vmid")
                    .filter(|vmid| !self.preflight.cluster.guests.contains_key(vmid))
                    && !is_free(reader, vmid).await?
                {
                    problem.hint = Some(format!("it exists, but the caller lacks VM.Audit on /vms/{vmid}"));
                    self.preflight.privilege("clone", &[&format!("/vms/{vmid}")], &["VM.Clone"]);
                }
                self.refuse(problem);
                return Ok(None);
            }
        };
        self.preflight.privilege("clone", &[&format!("/vms/{}", source.vmid)], &["VM.Clone"]);
        // The manifests may be about to make the source a template, or to replace it.
        let key = self.kind.source_key(attributes).filter(|_| !source.is_template);
        self.preflight
            .problems
            .extend(unclonable(desired, &source, node).map(|problem| Problem { unless: key.map(Box::new), ..problem }));
        if desired.lifecycle.create_before_destroy {
            self.preflight.problems.extend(super::successor::inherited(attributes, &source.attributes));
        }
        if node.is_some_and(|node| node != source.node) && !source.is_shared {
            self.needs("node", &["VM.Migrate"]);
        }
        for (own, bytes) in &source.disks {
            let storage = attributes.text("clone.storage").unwrap_or(own);
            self.preflight.privilege("clone", &[&format!("/storage/{storage}")], &["Datastore.AllocateSpace"]);
            if let Some(node) = node.filter(|_| attributes.flag("clone.full") != Some(false)) {
                self.space_requests.push(SpaceRequest {
                    node: node.into(),
                    storage: storage.into(),
                    bytes: *bytes,
                    path: "clone".into(),
                });
            }
        }
        self.cloning(desired, &source, node).await;
        if let Some(node) = node.filter(|node| *node != source.node) {
            self.onward_migration(resource, desired, &source, node);
        }
        for disk in attributes.slots("disks").filter(|disk| !source.attributes.has(disk)) {
            if !["storage", "volume", "cdrom"].iter().any(|key| attributes.has(&format!("{disk}.{key}"))) {
                let message = format!(
                    "VMID {} has no `{}` to inherit, so it needs `storage` and `size`",
                    source.vmid,
                    slot_name(disk)
                );
                self.refuse(Problem {
                    unless: self.kind.source_key(attributes).map(Box::new),
                    ..Problem::new(disk, message).in_key()
                });
            }
        }
        Ok(Some(source))
    }

    /// A clone for another node is made beside its source and then migrated, unless all its disks are shared.
    fn onward_migration(&mut self, resource: &GuestContext, desired: &Desired, source: &Source, node: &str) {
        let (attributes, cluster) = (&desired.attributes, self.preflight.cluster);
        let on_source = attributes.text("clone.storage").filter(|name| cluster.storage(&source.node, name).is_some());
        let drives: Vec<Drive> =
            source.config.volumes().filter(|it| !it.is_unused() && (!it.is_cdrom || it.is_cloud_init())).collect();
        let made = || drives.iter().filter_map(|drive| Some((drive, on_source.or(drive.storage())?)));
        let map = storage_map(resource, attributes, made().map(|(drive, storage)| (drive.slot, storage)), node);
        let mut faults = Vec::new();
        for (drive, from) in made().filter(|(_, storage)| cluster.storages.contains_key(*storage)) {
            let original = VolumeFormat::of(&drive.volume);
            let format = if cluster.plugin(from).allocates(original) { original } else { VolumeFormat::Raw };
            let to = map.get(from).copied().unwrap_or(from);
            let cargo = Cargo { name: drive.slot, from, to, format, is_mirrored: false };
            faults.extend(self.transfer(&cargo, self.kind.guest_type.content(), node));
        }
        let is_direct = source.is_shared && map.is_empty();
        for (path, _) in bindings(&source.attributes).into_iter().filter(|(_, it)| *it == Binding::Host && !is_direct) {
            if !attributes.has(&format!("{path}.mapping")) {
                faults.push(format!("`{path}` is hardware of {}", source.node));
            }
        }
        for fault in faults {
            let message =
                format!("a clone of VMID {} could not migrate from {} to {node}: {fault}", source.vmid, source.node);
            self.refuse(Problem {
                unless: self.kind.source_key(attributes).map(Box::new),
                ..Problem::new("clone", message)
            });
        }
    }

    /// What the source itself rules out. The manifests may be about to change a source that they make.
    async fn cloning(&mut self, desired: &Desired, source: &Source, node: Option<&str>) {
        let (attributes, reader, cluster) = (&desired.attributes, self.preflight.reader, self.preflight.cluster);
        let path = route!("/nodes/{}/{}/{}", source.node, self.kind.guest_type.api(), source.vmid);
        let is_container = self.kind.guest_type == GuestType::Container;
        let mut faults = Vec::new();
        if let Some(name) = attributes.text("clone.snapshot") {
            let snapshots = reader.get(format!("{path}/snapshot")).await;
            let missing = snapshots.is_ok_and(|list| !list.rows().iter().any(|row| row.text("name") == Some(name)));
            faults.extend(
                missing.then(|| ("clone.snapshot", format!("has no snapshot {}", attributes.value("clone.snapshot")))),
            );
        } else if !source.is_template && (is_container || source.config.get("tpmstate0").is_some()) {
            let runs = reader
                .get(format!("{path}/status/current"))
                .await
                .is_ok_and(|row| row.text("status") == Some("running"));
            faults.extend(runs.then(|| ("clone", "is running, so it can be cloned only from a `snapshot`".to_owned())));
        }
        let migrates = node.is_some_and(|node| node != source.node);
        for drive in source.config.volumes().filter(|drive| !drive.is_unused()) {
            let plugin = drive.storage().map_or(Plugin::Unknown, |storage| cluster.plugin(storage));
            let links = if is_container { plugin.links_container_volumes() } else { plugin.makes_base_images() };
            // A container is copied from a mounted snapshot, which needs nothing of its storage.
            let copies = is_container || plugin.copies_snapshots(VolumeFormat::of(&drive.volume));
            let fault = match drive.slot {
                slot if drive.volume.starts_with('/') => format!("has a host path in {slot}, which cannot be cloned"),
                slot if migrates && drive.is_local_iso(cluster) && !cloud_init::is_replaced(attributes, &drive) => {
                    format!(
                        "has a local ISO in {slot}, which cannot follow a clone to another node; set `disks.{slot}.cdrom`"
                    )
                }
                slot if !links && !drive.is_cdrom && attributes.flag("clone.full") == Some(false) => {
                    format!("has {slot} on a storage that cannot make linked clones")
                }
                slot if !copies && !drive.is_cdrom && attributes.has("clone.snapshot") => {
                    format!("has {slot} on a storage that cannot copy from a snapshot")
                }
                _ => continue,
            };
            faults.push(("clone", fault));
        }
        for (path, binding) in bindings(&source.attributes).into_iter().filter(|_| !self.preflight.is_root()) {
            if binding == Binding::Host && ["hostpci", "usb"].contains(&family(slot_name(path))) {
                faults.push(("clone", format!("has hardware of its host in `{path}`, so only root@pam can clone it")));
            }
        }
        for (path, fault) in faults {
            self.refuse(Problem {
                unless: self.kind.source_key(attributes).map(Box::new),
                ..Problem::new(path, format!("VMID {} {fault}", source.vmid))
            });
        }
        for nic in source.attributes.slots("networks") {
            if let Some(bridge) = source.attributes.text(&format!("{nic}.bridge")) {
                self.may_use_bridge("clone", bridge);
            }
        }
    }
}
