//! What the state remembers about a guest because Proxmox cannot tell it.

use std::collections::BTreeMap;
use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use super::oci_image::ImageDefaults;
use super::source_identity::SourceIdentity;
use crate::model::{Record, stored_as};

stored_as::prefixed!(volumes, "volume.");
stored_as::prefixed!(strays, "stray.");
stored_as::prefixed!(grown, "grown.");
stored_as::prefixed!(in_force, "in_force.");
stored_as::prefixed!(isos, "seed.");
stored_as::prefixed!(inherited_macs, "inherited.mac.");

/// A "process" below is the identity of one run of the guest, from a start to the next stop.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct GuestMemory {
    /// Where the guest was last seen or sent, which is where to look first.
    pub node: Option<String>,
    /// The node that a clone has yet to reach, having been made on another.
    pub destination: Option<String>,
    /// pxctl stopped or made the guest, and owes it a start and a wait until it is ready.
    #[serde(with = "stored_as::flag")]
    pub owed_up: bool,
    /// The guest is to be restarted if that is allowed, although nothing is pending.
    #[serde(with = "stored_as::flag")]
    pub restart_wanted: bool,
    /// Proxmox failed to start the task that was to make the guest, and may have left an empty, locked config.
    #[serde(with = "stored_as::flag")]
    pub left_stub: bool,
    /// It is being made from an archive.
    #[serde(with = "stored_as::flag")]
    pub restoring: bool,
    /// By slot, the volumes that the archive's config names and that the new guest has to let go of.
    #[serde(flatten, with = "strays")]
    pub strays: BTreeMap<String, String>,
    /// The CD drives that Proxmox is about to add to the boot order, with spaces between them.
    pub kept_from_boot: Option<String>,
    /// The process that HA was asked to stop for a while.
    pub ha_stopping: Option<String>,
    /// The addresses that the guest last reported.
    pub ipv4: Option<String>,
    pub ipv6: Option<String>,
    /// Its UUID and MACs, with spaces between them. A backup keeps them, and a clone gets others.
    pub hardware: Option<String>,
    /// The guest that it was cloned from.
    #[serde(with = "stored_as::json")]
    pub source: Option<SourceIdentity>,
    /// What its OCI image gave a container.
    #[serde(with = "stored_as::json")]
    pub image: Option<ImageDefaults>,
    /// The container is new, and still has just what its OCI image gave it.
    #[serde(with = "stored_as::flag")]
    pub image_unread: bool,
    /// The volume that was last in each managed slot.
    #[serde(flatten, with = "volumes")]
    pub volumes: BTreeMap<String, String>,
    /// The size that each slot was just grown to.
    #[serde(flatten, with = "grown")]
    pub grown: BTreeMap<String, String>,
    /// By path, what a running guest has in place of a value that only its next start will read.
    #[serde(flatten, with = "in_force")]
    pub in_force: BTreeMap<String, ValueInForce>,
    /// By slot, the MACs of the guest that this one replaces.
    #[serde(flatten, with = "inherited_macs")]
    pub inherited_macs: BTreeMap<String, String>,
    /// Each cloud-init ISO that may exist.
    #[serde(flatten, with = "isos")]
    pub isos: BTreeMap<IsoFile, IsoState>,
    /// The process of the VM when its cloud-init data last changed. Only a later one has read it.
    pub cloud_init_stale: Option<String>,
    /// Proxmox's drive has yet to be rebuilt from changed options.
    #[serde(with = "stored_as::flag")]
    pub cloud_init_regenerate: bool,
    /// The slot from which the ISO was taken for a migration.
    pub cloud_init_slot: Option<String>,
    /// The name of the ISO that was taken out for a migration.
    pub cloud_init_ejected: Option<String>,
    /// A disk has moved, so the storage of the ISO has to be chosen again.
    #[serde(with = "stored_as::flag")]
    pub cloud_init_disk_moved: bool,
    /// Options have been written that the ISO has yet to follow.
    #[serde(with = "stored_as::flag")]
    pub cloud_init_iso_owed: bool,
    /// It was imported with snippets in place of its raw cloud-init data, and has not had an ISO since.
    #[serde(with = "stored_as::flag")]
    pub cloud_init_snippets: bool,
}

impl GuestMemory {
    pub fn of(record: Option<&Record>) -> Self {
        record.map(|record| record.memory.kind.decode()).unwrap_or_default()
    }
}

/// An edit that says where the guest is.
pub fn at_node(node: &str) -> impl Fn(&mut GuestMemory) + use<> {
    let node = node.to_owned();
    move |memory| memory.node = Some(node.clone())
}

pub fn no_destination(memory: &mut GuestMemory) {
    memory.destination = None;
}

pub fn owe_start(memory: &mut GuestMemory) {
    memory.owed_up = true;
}

/// A value that one process of a guest has. It may be secret, so only its digest is kept.
#[derive(Clone, PartialEq, Eq)]
pub struct ValueInForce {
    pub process: String,
    pub digest: String,
}

impl fmt::Display for ValueInForce {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.process, self.digest)
    }
}

impl FromStr for ValueInForce {
    type Err = ();

    fn from_str(text: &str) -> Result<Self, ()> {
        let (process, digest) = text.split_once(' ').ok_or(())?;
        Ok(Self { process: process.to_owned(), digest: digest.to_owned() })
    }
}

/// An ISO, and the node that it was uploaded through.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct IsoFile {
    pub node: String,
    pub volid: String,
}

impl fmt::Display for IsoFile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.node, self.volid)
    }
}

impl FromStr for IsoFile {
    type Err = ();

    fn from_str(text: &str) -> Result<Self, ()> {
        let (node, volid) = text.split_once(' ').ok_or(())?;
        Ok(Self { node: node.to_owned(), volid: volid.to_owned() })
    }
}

/// How far pxctl got with an ISO.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum IsoState {
    Uploading,
    Whole,
    Deleting,
}

impl fmt::Display for IsoState {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Uploading => "begun",
            Self::Whole => "whole",
            Self::Deleting => "going",
        })
    }
}

impl FromStr for IsoState {
    type Err = ();

    fn from_str(text: &str) -> Result<Self, ()> {
        [Self::Uploading, Self::Whole, Self::Deleting].into_iter().find(|state| state.to_string() == text).ok_or(())
    }
}
