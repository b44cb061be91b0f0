//! What would make a clone fail.

use super::check::Checker;
use super::create::{Source, unclonable};
use super::observe::is_free;
use super::{GuestType, cloud_init, slot_name};
use crate::pve::{JsonExt, Result, route};
use crate::resource::{Desired, SpaceRequest};
use crate::schema::Problem;

impl Checker<'_> {
    pub async fn source(&mut self, desired: &Desired, node: Option<&str>) -> Result<Option<Source>> {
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

    /// What the source itself rules out. The manifests may be about to change a source that they make.
    async fn cloning(&mut self, desired: &Desired, source: &Source, node: Option<&str>) {
        let (attributes, reader, cluster) = (&desired.attributes, self.preflight.reader, self.preflight.cluster);
        let path = route!("/nodes/{}/{}/{}", source.node, self.kind.guest_type.api(), source.vmid);
        let mut faults = Vec::new();
        if let Some(name) = attributes.text("clone.snapshot") {
            let snapshots = reader.get(format!("{path}/snapshot")).await;
            let missing = snapshots.is_ok_and(|list| !list.rows().iter().any(|row| row.text("name") == Some(name)));
            faults.extend(
                missing.then(|| ("clone.snapshot", format!("has no snapshot {}", attributes.value("clone.snapshot")))),
            );
        } else if self.kind.guest_type == GuestType::Container && !source.is_template {
            let runs = reader
                .get(format!("{path}/status/current"))
                .await
                .is_ok_and(|row| row.text("status") == Some("running"));
            faults.extend(runs.then(|| ("clone", "is running, so it can be cloned only from a `snapshot`".to_owned())));
        }
        let migrates = node.is_some_and(|node| node != source.node);
        for drive in source.config.volumes().filter(|drive| !drive.is_unused()) {
            let storage = drive.storage().and_then(|name| cluster.storage(&source.node, name));
            let links = storage.is_none_or(|found| match found.plugin.as_str() {
                "lvm" | "iscsi" => false,
                plugin => self.kind.guest_type == GuestType::Vm || !found.holds_files() || plugin == "btrfs",
            });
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
                _ => continue,
            };
            faults.push(("clone", fault));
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
