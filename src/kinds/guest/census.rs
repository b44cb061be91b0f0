//! Reading every guest in the cluster, for the questions that no listing answers: who is marked as what, and who
//! uses a volume. Guests that are hidden from the caller cannot be counted.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use futures_util::{StreamExt, stream};

use super::Flavour;
use super::config::{Config, storage_of};
use crate::kinds::preflight::volid_key;
use crate::kinds::{Marker, Reader, Seen, User};
use crate::model::{Address, Key};
use crate::pve::{Cluster, Request, Result, route};

pub const MEMO: &str = "census";

#[derive(Clone)]
pub struct Attachment {
    pub vmid: u32,
    pub node: String,
    flavour: Flavour,
    slot: String,
    digest: String,
    /// It is not the volume itself that is attached, but a linked clone of it.
    linked: bool,
}

impl Attachment {
    pub fn can_resize(&self) -> bool {
        !self.linked && !self.slot.starts_with("unused")
    }

    pub fn resize(&self, bytes: u64) -> Request {
        let path = route!("/nodes/{}/{}/{}/resize", self.node, self.flavour.api(), self.vmid);
        Request::put(path)
            .with("disk", &self.slot)
            .with("size", crate::schema::format_size(bytes))
            .with("digest", &self.digest)
    }
}

#[derive(Default)]
pub struct Census {
    markers: BTreeMap<u32, Marker>,
    by_address: HashMap<(String, String), u32>,
    by_volume: HashMap<String, Vec<Attachment>>,
    /// The guests on offline nodes.
    pub unread: Vec<u32>,
}

/// Every guest's marker, by VMID.
pub async fn markers(reader: &Reader) -> Result<BTreeMap<u32, Marker>> {
    Ok(Census::take(reader).await?.markers.clone())
}

/// The base of a linked clone's volume: `local:200/base-200-disk-0.qcow2` of `…qcow2/201/vm-201-disk-0.qcow2`.
fn base_of(volume: &str) -> Option<&str> {
    let base = volume.find("/base").or_else(|| volume.find(":base"))? + 1;
    Some(&volume[..base + volume[base..].find('/')?])
}

impl Census {
    pub async fn take(reader: &Reader) -> Result<Arc<Self>> {
        reader.per_plan(MEMO, Self::read(reader)).await
    }

    async fn read(reader: &Reader) -> Result<Self> {
        let cluster = if reader.is_applying() { reader.relist().await? } else { reader.cluster() };
        let reachable = cluster.guests.iter().filter(|(_, guest)| !cluster.is_offline(&guest.node));
        let reachable: Vec<_> =
            reachable.map(|(vmid, guest)| (*vmid, guest.node.clone(), Flavour::of(guest.is_container))).collect();
        let read = |(vmid, node, flavour): (u32, String, Flavour)| async move {
            let rows = reader.get(route!("/nodes/{}/{}/{}/pending", node, flavour.api(), vmid)).await;
            (vmid, node, flavour, rows.map(|rows| Config::parse(&rows, vmid)))
        };
        let mut replies = stream::iter(reachable).map(read).buffered(64);
        let offline = cluster.guests.iter().filter(|(_, guest)| cluster.is_offline(&guest.node));
        let mut census = Self { unread: offline.map(|(vmid, _)| *vmid).collect(), ..Self::default() };
        while let Some((vmid, node, flavour, config)) = replies.next().await {
            match config {
                Ok(config) => census.add(vmid, &node, flavour, &config),
                Err(error) if error.is_node_down() => census.unread.push(vmid),
                Err(error) if error.is_missing() || error.is_forbidden() => {}
                Err(error) => return Err(error),
            }
        }
        Ok(census)
    }

    fn add(&mut self, vmid: u32, node: &str, flavour: Flavour, config: &Config) {
        if let Some(marker) = &config.marker {
            self.by_address.entry((marker.stack.clone(), marker.address.clone())).or_insert(vmid);
            self.markers.insert(vmid, marker.clone());
        }
        for drive in config.volumes() {
            for (volume, linked) in
                [(drive.volume.as_str(), false)].into_iter().chain(base_of(&drive.volume).map(|b| (b, true)))
            {
                let (node, slot) = (node.to_owned(), drive.slot.to_owned());
                let digest = config.get("digest").unwrap_or_default().to_owned();
                self.by_volume.entry(volume.to_owned()).or_default().push(Attachment {
                    vmid,
                    node,
                    flavour,
                    slot,
                    digest,
                    linked,
                });
            }
        }
    }

    pub fn marked(&self, stack: &str, address: &Address) -> Option<u32> {
        self.by_address.get(&(stack.to_owned(), address.to_string())).copied()
    }

    /// Where the volume that `node` knows as `volid` is attached.
    pub fn attachments(&self, cluster: &Cluster, node: &str, volid: &str) -> impl Iterator<Item = &Attachment> {
        // A storage that the caller cannot see might be shared.
        let everywhere =
            storage_of(volid).is_some_and(|name| cluster.is_shared(name) || !cluster.storages.contains_key(name));
        self.by_volume.get(volid).into_iter().flatten().filter(move |attachment| everywhere || attachment.node == node)
    }

    /// Why a volume's users cannot all be known now, if they cannot.
    pub fn doubt(&self, cluster: &Cluster, volid: &str) -> Option<Seen> {
        let vmid = self.unread.first().filter(|_| storage_of(volid).is_some_and(|name| cluster.is_shared(name)))?;
        Some(Seen::Unavailable {
            reason: format!("VMID {vmid} is on an offline node, and might be using {volid}"),
            passing: false,
        })
    }

    /// Whether any guest but `vmid` uses a volume. An apply takes one census, and another only to confirm a yes.
    pub async fn is_used_by_others(reader: &Reader, vmid: u32, node: &str, volid: &str) -> Result<bool> {
        let used = |census: &Self| census.attachments(&reader.cluster(), node, volid).any(|at| at.vmid != vmid);
        Ok(used(&*reader.once("census", Self::read(reader)).await?) && used(&*Self::take(reader).await?))
    }

    pub fn users(&self, cluster: &Cluster, node: &str, volid: &str) -> Vec<User> {
        self.attachments(cluster, node, volid)
            .map(|at| User { key: Key::guest(at.vmid), uses: volid_key(volid) })
            .collect()
    }
}
