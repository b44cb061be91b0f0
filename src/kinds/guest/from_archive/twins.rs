//! Keeping a restored guest from being a second copy of one that exists: the same UUID, MAC or address.

use std::collections::BTreeMap;
use std::fmt;

use super::Restoration;
use crate::kinds::guest::archive::{self, Twin};
use crate::kinds::guest::config::{Options, family};
use crate::kinds::guest::index::GuestIndex;
use crate::kinds::guest::observe::is_free;
use crate::kinds::guest::{Guests, claims, slot_name};
use crate::pve::Result;
use crate::resource::{Claim, Desired, Reader};
use crate::schema::Attributes;

/// Whether the new guest has the UUID and MACs of the one in the archive.
#[derive(Clone, Copy, PartialEq)]
pub enum Identity {
    Kept,
    New,
}

pub struct Verdict {
    pub identity: Identity,
    /// The guest that the archive was made of, if it still exists.
    pub original: Option<u32>,
    /// The addresses and MACs that the new guest inherits.
    pub inherited_claims: Vec<Claim>,
    pub objection: Option<Objection>,
}

/// Something from the archive that the new guest would share with `vmid`.
pub struct Objection {
    vmid: u32,
    what: String,
    path: String,
    /// That guest cannot be read, so it only might have the same.
    pub is_doubt: bool,
}

impl fmt::Display for Objection {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { vmid, what, path, .. } = self;
        if self.is_doubt {
            write!(
                f,
                "VMID {vmid} cannot be read, and may still have {what} from the archive; or declare another `{path}`"
            )
        } else {
            write!(f, "it would be the twin of VMID {vmid}, which also has {what}; declare another `{path}`")
        }
    }
}

/// `own` is the VMID of the new guest, and so of any that it replaces.
pub async fn judge(
    kind: &Guests,
    reader: &Reader,
    restoration: &Restoration,
    desired: &Desired,
    own: Option<u32>,
) -> Result<Verdict> {
    let Restoration { archive, contents, inherited, .. } = restoration;
    let (original, unread) = match archive::twin(reader, archive, contents, own).await? {
        Some(Twin::Exists(vmid)) => (Some(vmid), None),
        Some(Twin::Unread(vmid)) => (None, Some(vmid)),
        None => (None, hidden(reader, archive.vmid.filter(|vmid| Some(*vmid) != own)).await?),
    };
    let is_gone = original.or(unread).is_none();
    let identity = if is_gone && is_return(restoration, desired) { Identity::Kept } else { Identity::New };

    let mut outcome = inherited.clone();
    if identity == Identity::New {
        outcome.retain(|path, _| slot_name(path) != "mac");
    }
    outcome.overlay(&desired.attributes);
    let archived = claims(inherited);
    let mut shared = claims(&outcome);
    shared.retain(|claim| !restoration.has_flag("template") && archived.iter().any(|it| it.value == claim.value));

    let mut objection = first_holder(kind, reader, &shared, own).await?;
    let doubted = unread.zip(shared.first()).map(|(vmid, claim)| Objection { is_doubt: true, ..against(vmid, claim) });
    objection = objection.or(doubted).or(original.and_then(|vmid| same_uuid(vmid, inherited, &desired.attributes)));
    shared.retain(|claim| !desired.attributes.has(&claim.path));
    Ok(Verdict { identity, original, inherited_claims: shared, objection })
}

/// Whether the manifest brings back the very guest of the archive: under its address, or under its VMID.
fn is_return(Restoration { archive, contents, .. }: &Restoration, desired: &Desired) -> bool {
    let has_address = contents.config.marker.as_ref().is_some_and(|it| it.address == desired.address.to_string());
    has_address || archive.vmid.is_some() && archive.vmid == desired.attributes.number("vmid")
}

/// The VMID, if a guest has it that the caller cannot see.
async fn hidden(reader: &Reader, vmid: Option<u32>) -> Result<Option<u32>> {
    match vmid.filter(|vmid| !reader.cluster().guests.contains_key(vmid)) {
        Some(vmid) if !is_free(reader, vmid).await? => Ok(Some(vmid)),
        _ => Ok(None),
    }
}

fn against(vmid: u32, claim: &Claim) -> Objection {
    Objection { vmid, what: format!("the {}", claim.value), path: claim.path.clone(), is_doubt: false }
}

async fn first_holder(kind: &Guests, reader: &Reader, wanted: &[Claim], own: Option<u32>) -> Result<Option<Objection>> {
    if wanted.is_empty() {
        return Ok(None);
    }
    let index = GuestIndex::take(reader).await?;
    let mut networks: BTreeMap<u32, Options> = BTreeMap::new();
    for device in index.devices.iter().filter(|device| ["net", "ipconfig"].contains(&family(&device.option))) {
        networks.entry(device.vmid).or_default().insert(device.option.clone(), device.text.clone());
    }
    for (vmid, options) in networks.into_iter().filter(|(vmid, _)| Some(*vmid) != own) {
        let held = claims(&kind.flatten(&options, ""));
        if let Some(claim) = wanted.iter().find(|claim| held.iter().any(|it| it.value == claim.value)) {
            return Ok(Some(against(vmid, claim)));
        }
    }
    Ok(None)
}

fn same_uuid(vmid: u32, archived: &Attributes, declared: &Attributes) -> Option<Objection> {
    const UUID: &str = "smbios1.uuid";
    let is_same = declared.text(UUID)?.eq_ignore_ascii_case(archived.text(UUID)?);
    is_same.then(|| Objection { vmid, what: "that UUID".to_owned(), path: UUID.to_owned(), is_doubt: false })
}
