//! What takes further requests to know about a guest: its snapshots, its last backup, and its leased address.

use std::collections::HashMap;
use std::net::IpAddr;
use std::sync::Arc;

use async_trait::async_trait;
use futures_util::future::join_all;

use super::archive::{self, Archive, Contents};
use super::operations::snapshot;
use super::readiness::reported_addresses;
use super::{GuestMemory, Guests, duplicate};
use crate::model::{Key, Record};
use crate::pve::{Error, Result, route};
use crate::resource::permissions::Permissions;
use crate::resource::{Backup, GuestDetails, GuestStatus, Host, Live, Reader};
use crate::schema::Attributes;

/// The archives of the whole cluster.
#[derive(Default)]
struct Archives {
    /// Newest first, each with a node that can read it.
    by_vmid: HashMap<u32, Vec<(String, Archive)>>,
    storages: Vec<String>,
    /// A storage or a node did not answer.
    is_partial: bool,
}

impl Archives {
    /// Lists each storage for backups once: a shared one from one node, and any other on each.
    async fn read(reader: &Reader) -> Result<Arc<Self>> {
        let read = async {
            let cluster = reader.cluster();
            let mut places = HashMap::new();
            for node in cluster.online_nodes() {
                for storage in archive::storages(&cluster, node) {
                    places.entry(cluster.place(node, storage)).or_insert((node, storage));
                }
            }
            let mut all = Self { is_partial: cluster.online_nodes().count() < cluster.nodes.len(), ..Self::default() };
            let list = async |(node, storage)| (node, storage, archive::list(reader, node, storage, None).await);
            for (node, storage, listed) in join_all(places.into_values().map(list)).await {
                all.storages.push(storage.to_owned());
                all.is_partial |= listed.is_err();
                for archive in listed.unwrap_or_default() {
                    all.by_vmid.entry(archive.vmid.unwrap_or_default()).or_default().push((node.to_owned(), archive));
                }
            }
            for archives in all.by_vmid.values_mut() {
                archives.sort_by(|(_, a), (_, b)| (b.created, &b.volid).cmp(&(a.created, &a.volid)));
            }
            Ok(all)
        };
        reader.once("all archives", read).await
    }

    /// Whether the caller would see every backup of this VMID. Proxmox silently leaves out what it may not restore.
    fn are_all_seen(&self, permissions: &Permissions, vmid: u32) -> bool {
        let sees = |storage: &String| {
            let may = |privilege| permissions.allows(&format!("/storage/{storage}"), privilege);
            may("Datastore.Allocate")
                || may("Datastore.AllocateSpace") && permissions.allows(&format!("/vms/{vmid}"), "VM.Backup")
        };
        let sees_storages = !self.storages.is_empty() || permissions.allows("/storage", "Datastore.Audit");
        !self.is_partial && sees_storages && self.storages.iter().all(sees)
    }
}

/// VMIDs are reused, so an archive has to show whose it is: by its marker, or from before an import by its hardware.
fn is_backup_of(contents: &Contents, record: &Record) -> bool {
    match &contents.config.marker {
        Some(marker) => marker.token == record.token && marker.issued_for == record.key.vmid(),
        None => {
            let (archived, known) = (duplicate::hardware(&contents.config), GuestMemory::of(Some(record)).hardware);
            known.is_some_and(|known| known.split(' ').any(|part| archived.contains(part)))
        }
    }
}

impl Guests {
    fn path_of(&self, record: &Record, status: &GuestStatus) -> String {
        route!("/nodes/{}/{}/{}", status.node, self.guest_type.api(), record.key.id())
    }
}

#[async_trait]
impl GuestDetails for Guests {
    async fn snapshot_names(&self, reader: &Reader, record: &Record, status: &GuestStatus) -> Result<Vec<String>> {
        let snapshots = snapshot::list(reader, &self.path_of(record, status)).await?;
        Ok(snapshots.into_iter().map(|snapshot| snapshot.name).collect())
    }

    async fn last_backup(&self, reader: &Reader, record: &Record) -> Result<Option<Backup>> {
        let (all, vmid) = (Archives::read(reader).await?, record.key.vmid().unwrap_or_default());
        for (node, archive) in all.by_vmid.get(&vmid).into_iter().flatten() {
            if is_backup_of(&*Contents::read(reader, node, &archive.volid).await?, record) {
                return Ok(Some(Backup { volid: archive.volid.clone(), created: archive.created }));
            }
        }
        if all.are_all_seen(&*Permissions::read(reader).await?, vmid) {
            return Ok(None);
        }
        Err(Error::other("not every storage for backups could be read"))
    }

    async fn reported_ipv4(&self, reader: &Reader, record: &Record, status: &GuestStatus) -> Option<String> {
        let call = self.guest_type.pick("/agent/network-get-interfaces", "/interfaces");
        let reply = reader.get(self.path_of(record, status) + call).await.ok()?;
        let mut hardware = Attributes::default();
        for (slot, mac) in status.leased_macs.iter().enumerate() {
            hardware.set(format!("networks.net{slot}"), true);
            hardware.set(format!("networks.net{slot}.mac"), mac.as_str());
        }
        reported_addresses(&reply, &hardware).into_iter().find(IpAddr::is_ipv4).map(|address| address.to_string())
    }

    async fn host(&self, reader: &Reader, key: &Key, live: &Live, withheld: &[String]) -> Option<Host> {
        self.as_host(reader, key, live, withheld).await
    }
}
