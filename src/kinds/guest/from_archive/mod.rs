//! Making a new guest from an archive, which the attribute `restore` names. The ordinary update does the rest.

mod check;
mod request;
mod twins;

use std::collections::BTreeMap;
use std::sync::Arc;

pub use request::remove_strays;

use super::archive::{self, Archive, Contents};
use super::config::{Drive, Options, storage_of};
use super::operations::is_gone;
use super::{GuestType, Guests, cloud_init, slot_name};
use crate::pve::{Error, Result};
use crate::resource::{Desired, Reader};
use crate::schema::{Attributes, Problem, parse_size};

pub const PATH: &str = "restore";

/// An archive, and what a restore makes of it for one manifest.
pub struct Restoration {
    node: String,
    archive: Archive,
    contents: Arc<Contents>,
    /// The volumes that are made, by slot.
    disks: BTreeMap<String, NewDisk>,
    /// The drives of the archive's config that the new guest does not get, by slot.
    left_out: BTreeMap<String, LeftOut>,
    /// What the new guest has wherever its manifest declares nothing.
    pub inherited: Attributes,
}

struct NewDisk {
    storage: String,
    bytes: u64,
}

struct LeftOut {
    volume: String,
    cause: Cause,
}

#[derive(Clone, Copy)]
enum Cause {
    NotBackedUp,
    IsoIsGone,
    /// It holds the name, the addresses and the secrets of the guest that was backed up.
    CloudInitIso,
}

/// A restoration that has been checked against the guests that exist now.
pub struct Ready {
    restoration: Restoration,
    identity: twins::Identity,
}

impl Guests {
    /// Reads the archive through `node`. Returns `None` if `attributes` name none, or an unknown one.
    pub(super) async fn restoration(
        &self,
        reader: &Reader,
        attributes: &Attributes,
        node: &str,
    ) -> Result<Option<std::result::Result<Restoration, Problem>>> {
        let Some(volid) = attributes.text(PATH) else { return Ok(None) };
        let Some(archive) = archive::find(reader, node, volid).await? else {
            return Ok(Some(Err(missing(reader, node, volid).await)));
        };
        if let Some(other) = archive.guest_type.filter(|found| *found != self.guest_type) {
            let message = format!("`{volid}` holds a {}, and this is a {}", other.noun(), self.guest_type.noun());
            return Ok(Some(Err(Problem::new(PATH, message))));
        }
        let contents = match Contents::read(reader, node, volid).await {
            Err(error) if error.is_forbidden() => return Ok(Some(Err(unreadable(reader, volid)))),
            contents => contents?,
        };
        let left_out = left_out(reader, node, &contents).await?;
        let disks = new_disks(self.guest_type, attributes, &contents);
        let mut options: Options = contents.config.options.clone();
        options.retain(|option, _| !left_out.contains_key(option) && !["template", "protection"].contains(&&**option));
        let mut inherited = self.flatten(&options, &contents.config.notes);
        inherited.retain(|path, _| slot_name(path) != "volume");
        for (slot, disk) in &disks {
            let disk_path = format!("disks.{slot}");
            let path = if inherited.has(&disk_path) { disk_path } else { "cloud_init".to_owned() };
            inherited.set(format!("{path}.storage"), disk.storage.as_str());
        }
        Ok(Some(Ok(Restoration { node: node.to_owned(), archive, contents, disks, left_out, inherited })))
    }

    /// The same through the first node that has the archive, for when the guest's node is yet to be chosen.
    pub(super) async fn restoration_anywhere(&self, reader: &Reader, attributes: &Attributes) -> Option<Restoration> {
        let node = holder(reader, attributes.text(PATH)?).await?;
        self.restoration(reader, attributes, &node).await.ok()??.ok()
    }

    /// Reads the archive right before it is restored as `vmid`, and fails if that would make a twin by now.
    pub(super) async fn ready_to_restore(
        &self,
        reader: &Reader,
        desired: &Desired,
        vmid: Option<u32>,
    ) -> Result<Ready> {
        let node = super::placement::target(desired, None);
        let node = node.ok_or_else(|| Error::other("no node is online to make it on"))?;
        let read = self.restoration(reader, &desired.attributes, node).await?;
        let restoration = read.ok_or_else(|| Error::other("the archive to restore is not known"))?;
        let restoration = restoration.map_err(|problem| Error::other(problem.message))?;
        let verdict = twins::judge(self, reader, &restoration, desired, vmid).await?;
        match verdict.objection {
            Some(objection) => Err(Error::other(objection.to_string())),
            None => Ok(Ready { restoration, identity: verdict.identity }),
        }
    }
}

impl Restoration {
    /// The storages that its volumes go to.
    pub fn storages(&self) -> impl Iterator<Item = &str> {
        self.disks.values().map(|disk| disk.storage.as_str())
    }

    fn has_flag(&self, option: &str) -> bool {
        self.contents.config.get(option) == Some("1")
    }
}

/// The first node whose storage lists the archive.
async fn holder(reader: &Reader, volid: &str) -> Option<String> {
    let (cluster, storage) = (reader.cluster(), storage_of(volid)?);
    for node in cluster.online_nodes().filter(|node| cluster.storage(node, storage).is_some()) {
        if let Ok(Some(_)) = archive::find(reader, node, volid).await {
            return Some(node.to_owned());
        }
    }
    None
}

async fn missing(reader: &Reader, node: &str, volid: &str) -> Problem {
    let hint = match holder(reader, volid).await {
        Some(holder) => format!("it is on {holder}; make the guest there, and change its `node` afterwards"),
        None => format!(
            "to see an archive, {} needs Datastore.AllocateSpace there and VM.Backup on its VMID",
            reader.user()
        ),
    };
    Problem::new(PATH, format!("`{volid}` is not on node {node}")).hint(hint)
}

fn unreadable(reader: &Reader, volid: &str) -> Problem {
    Problem::new(PATH, format!("{} lacks VM.Backup on the VMID that `{volid}` was made of", reader.user()))
}

/// A container's volumes each go to their declared storage. Proxmox takes only one for a VM's, so that is the first
/// that is declared. Without any, a volume goes where it was.
fn new_disks(guest_type: GuestType, declared: &Attributes, contents: &Contents) -> BTreeMap<String, NewDisk> {
    let declared_for = |slot: &str| declared.text(&format!("disks.{slot}.storage"));
    let for_all = contents.disks().find_map(|drive| declared_for(drive.slot));
    let new_disk = |drive: Drive| {
        let storage = guest_type.pick(for_all, declared_for(drive.slot)).or(drive.storage()).unwrap_or("local");
        let bytes = drive.size.as_deref().and_then(|size| parse_size(size, 1)).unwrap_or_default();
        (drive.slot.to_owned(), NewDisk { storage: storage.to_owned(), bytes })
    };
    contents.disks().chain(contents.config.volumes().filter(Drive::is_cloud_init)).map(new_disk).collect()
}

async fn left_out(reader: &Reader, node: &str, contents: &Contents) -> Result<BTreeMap<String, LeftOut>> {
    let mut left_out = BTreeMap::new();
    let drives: Vec<Drive> = contents.config.volumes().filter(|it| !it.is_unused() && !it.is_cloud_init()).collect();
    for drive in drives {
        let cause = if !drive.is_cdrom && !archive::includes(&contents.config.options, drive.slot) {
            Cause::NotBackedUp
        } else if cloud_init::is_own_iso(&drive.volume) {
            Cause::CloudInitIso
        } else if drive.is_cdrom && is_gone(reader, node, &drive.volume).await? {
            Cause::IsoIsGone
        } else {
            continue;
        };
        left_out.insert(drive.slot.to_owned(), LeftOut { volume: drive.volume, cause });
    }
    Ok(left_out)
}
