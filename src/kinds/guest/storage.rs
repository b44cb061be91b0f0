//! What only a storage can say about a guest's volumes: whose they are, and whether they can be reached.

use std::collections::{BTreeSet, HashMap};

use super::check::Checker;
use super::config::{Config, Guest, owner, storage_of};
use super::{GuestContext, is_owed_up, slot_name};
use crate::kinds::storage::preflight::contents;
use crate::model::Value;
use crate::pve::{Error, JsonExt, Request, Result, route};
use crate::resource::{Diff, Observation, Reader};
use crate::schema::Problem;

/// A storage that does not answer says nothing about what is on it.
pub struct Unreachable(pub String);

impl Unreachable {
    /// Returns `None` for an error that only means that the caller may not look.
    pub fn of(node: &str, storage: &str, error: &Error) -> Option<Self> {
        (!error.is_forbidden()).then(|| Self(format!("storage `{storage}` cannot be reached from {node}: {error}")))
    }
}

impl From<Unreachable> for Observation {
    fn from(Unreachable(reason): Unreachable) -> Self {
        Self::Unavailable { reason, passing: false }
    }
}

/// The VMID that a volume belongs to, which is 0 if it has none, or `None` if the caller cannot tell.
///
/// Proxmox's own storages put the VMID in the name. A plugin such as LINSTOR has names of its own, so its listing is asked.
pub async fn owner_of(reader: &Reader, node: &str, volume: &str) -> std::result::Result<Option<u32>, Unreachable> {
    let Some(storage) = storage_of(volume) else { return Ok(Some(0)) };
    if owner(volume).is_some() || reader.cluster().storage(node, storage).is_none() {
        return Ok(owner(volume));
    }
    let read = async {
        let listing = Request::get(route!("/nodes/{}/storage/{}/content", node, storage));
        let rows = reader.index(listing, "volid").await?;
        Ok(rows.get(volume).map(|row| row.integer("vmid").and_then(|vmid| u32::try_from(vmid).ok()).unwrap_or(0)))
    };
    match reader.once(&format!("owner of {volume} on {node}"), read).await {
        Ok(owner) => Ok(*owner),
        Err(error) => Unreachable::of(node, storage, &error).map_or(Ok(None), Err),
    }
}

/// The owners of those of a guest's disks whose names do not show one.
pub async fn listed_owners(
    reader: &Reader,
    node: &str,
    config: &Config,
) -> std::result::Result<HashMap<String, u32>, Unreachable> {
    let unnamed = config.volumes().filter(|drive| !drive.is_cdrom && owner(&drive.volume).is_none());
    let mut owners = HashMap::new();
    for volume in unnamed.map(|drive| drive.volume).collect::<Vec<_>>() {
        if let Some(vmid) = owner_of(reader, node, &volume).await? {
            owners.insert(volume, vmid);
        }
    }
    Ok(owners)
}

/// The storages that a change writes to or reads from, on the guest's node.
pub fn named_by(resource: &GuestContext, diff: &Diff) -> BTreeSet<String> {
    let mut storages = BTreeSet::new();
    for attribute in diff.attributes.iter().filter(|attribute| !attribute.is_within("extra")) {
        let after = attribute.after.as_ref().filter(|value| !value.marks.is_secret()).and_then(Value::as_str);
        match slot_name(&attribute.path) {
            "storage" => storages.extend(after),
            "volume" | "cdrom" | "import_from" | "ostemplate" => storages.extend(after.and_then(storage_of)),
            _ => {}
        }
        if let Some((disk, "storage" | "size" | "format")) = attribute.path.rsplit_once('.') {
            storages.extend(resource.live().and_then(|live| live.attributes.text(&format!("{disk}.storage"))));
        }
    }
    storages.into_iter().map(str::to_owned).collect()
}

/// The storages of the volumes that a change deletes, or of all volumes if it starts, moves or converts the guest.
pub fn relied_on(resource: &GuestContext, guest: &Guest, diff: &Diff) -> BTreeSet<String> {
    let starts = !guest.running && diff.touches("state") || diff.side_effects.iter().any(|path| path == "state");
    let needs_all =
        starts || !guest.running && is_owed_up(resource) || diff.touches("node") || diff.touches("template");
    let drives = guest.config.volumes().filter(|drive| needs_all && !drive.is_unused() || diff.loses(&drive.volume));
    drives.filter_map(|drive| drive.storage().map(str::to_owned)).collect()
}

impl Checker<'_> {
    /// Defers the change if one of these storages does not answer, before anything is taken down for it.
    pub async fn reach(
        &mut self,
        node: &str,
        storages: impl IntoIterator<Item = String>,
        diff: &mut Diff,
    ) -> Result<()> {
        let reader = self.preflight.reader;
        let known = |storage: &String| self.preflight.cluster.storage(node, storage).is_some();
        for storage in storages.into_iter().filter(known).collect::<Vec<_>>() {
            // Proxmox activates a storage for any listing, and that of ISOs is the shortest.
            let Err(error) = contents(reader, node, &storage, "iso").await else { continue };
            if error.kind().is_none() {
                return Err(error);
            }
            match Unreachable::of(node, &storage, &error) {
                // An apply asks only before a replacement, which any problem calls off.
                Some(Unreachable(reason)) if reader.is_applying() => self.refuse(Problem::new("", reason)),
                Some(Unreachable(reason)) => diff.obstacle = Some(reason),
                None => {}
            }
        }
        Ok(())
    }
}
