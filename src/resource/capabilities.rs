//! What a kind can do beyond being read and written. The engine goes by these, and never by a kind's name.

use std::collections::BTreeSet;

use async_trait::async_trait;

use super::{Desired, Marker, Operations, Placement, Reader, Stage};
use crate::model::{Address, Key, KindMemory, Record};
use crate::pve::{Cluster, Request, Result, Upid};
use crate::schema::{Attributes, Problem};

/// The capabilities of one kind. The default suits an object with a name of its own that holds no data.
#[derive(Clone, Copy, Default)]
pub struct Capabilities<'a> {
    /// Its objects carry a marker, which proves whose they are.
    pub markers: Option<&'a dyn MarkerSearch>,
    /// pxctl can pick the key of a new object.
    pub allocator: Option<&'a dyn Allocator>,
    /// pxctl can pick the node of an object.
    pub placement: Option<&'a dyn Placement>,
    /// Its objects run, and can be restarted on request.
    pub restarts: Option<&'a dyn Restarts>,
    /// Its objects can be snapshotted, backed up and restored.
    pub operations: Option<&'a dyn Operations>,
    /// Its objects have snapshots, backups and addresses to show.
    pub details: Option<&'a dyn super::GuestDetails>,
    /// It can tell from an object's key alone what a plan reads of it first.
    pub first_reads: Option<&'a dyn FirstReads>,
    /// Its writes wait for a commit that several changes share.
    /// A field that is declared `live` is no part of that, and is written once the object is in force.
    pub stage: Option<&'static dyn Stage>,
    /// Its writes take effect at once, and yet have to present the lock of this stage while that is held.
    pub shares_lock_of: Option<&'static dyn Stage>,
    /// Its objects are on the machine that pxctl runs on, or only in the state.
    pub local: Option<&'a dyn super::machine::Local>,
    /// Says what is done again once an object that an instance rests on has been replaced.
    pub repeats: Option<fn(&Desired) -> String>,
    pub key_change: KeyChange,
    /// The IDs of the objects that Proxmox always has. Removing the block of one leaves it alone.
    pub permanent: &'static [&'static str],
    pub import: ImportPolicy,
    /// The attribute that holds the name which people know an object by, if that is not `name`.
    pub name_attribute: Option<&'static str>,
}

impl Capabilities<'_> {
    /// See [`MarkerSearch::is_displaced`].
    pub fn is_displaced(&self, cluster: &Cluster, key: &Key) -> bool {
        self.markers.is_some_and(|markers| markers.is_displaced(cluster, key))
    }

    /// The name which people know an object with these attributes by.
    pub fn name_in<'v>(&self, attributes: &'v Attributes) -> Option<&'v str> {
        attributes.text(self.name_attribute.unwrap_or("name"))
    }

    pub fn proof(&self) -> Proof {
        if self.markers.is_some() { Proof::Marker } else { Proof::Record }
    }
}

/// Lets a plan read objects while it still evaluates their blocks.
pub trait FirstReads: Sync {
    /// The requests that observing the object at `key` begins with, in a plan of the whole stack.
    fn first_reads(&self, cluster: &Cluster, key: &Key) -> Vec<Request>;
}

/// What proves that an object is the stack's own.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Proof {
    /// The object carries the token of the state's record. Its key proves nothing, since keys are reused.
    Marker,
    /// The state has a record at its key. So that record must never be written for someone else's object.
    Record,
}

/// What happens when a block comes to name another key.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum KeyChange {
    /// The new object is made, and the old one is removed once nothing uses it.
    #[default]
    CreatesFirst,
    /// The old object holds data, so this is a replacement that the user has to ask for.
    NeedsConsent,
}

/// When an import or export of the whole cluster includes a kind.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum ImportPolicy {
    /// Unless each of its objects takes Sys.Modify on `/` or root's password, which counts as `OnRequest`.
    #[default]
    Always,
    /// Also when a filter by pool, node or tag narrows the import, since those apply to it.
    EvenWhenFiltered,
    /// Only if the command names the kind. A mistake with it could cut off a node or delete data.
    OnRequest,
}

/// The outcome of looking for a marker.
#[derive(Default)]
pub struct Search {
    pub found: Option<Key>,
    /// Objects that might be the one, but are on an offline node.
    pub unread: Vec<Key>,
}

/// Finding an instance's object when the state does not say where it is, so that no second one is made.
#[async_trait]
pub trait MarkerSearch: Sync {
    /// The object whose marker has this stack and address.
    async fn find(&self, reader: &Reader, stack: &str, address: &Address) -> Result<Search>;

    /// The very object of `record`, wherever it is now, if it has lost its marker.
    async fn find_unmarked(&self, reader: &Reader, record: &Record) -> Result<Option<Key>>;

    /// An object without a marker of its own that has this instance's name, and that a new one would duplicate.
    async fn find_namesake(
        &self,
        reader: &Reader,
        stack: &str,
        desired: &Desired,
        record: Option<&Record>,
    ) -> Result<Option<Key>>;

    /// Every marker that was issued for the object that has it, with that object's key.
    async fn issued(&self, reader: &Reader) -> Result<Vec<(Key, Marker)>>;

    /// Whether this task makes an object, which has no marker to be found by until it ends.
    fn is_creation(&self, task: &Upid) -> bool;

    /// What to remember of an object that only its marker shows to be half-made.
    fn half_made(&self) -> KindMemory;

    /// Whether the cluster lists any object at `key`.
    fn is_listed(&self, cluster: &Cluster, key: &Key) -> bool;

    /// Whether an object of another kind has `key`, which proves that one of this kind is gone rather than hidden.
    fn is_displaced(&self, cluster: &Cluster, key: &Key) -> bool;
}

/// Restarting an object that has nothing pending.
pub trait Restarts: Sync {
    /// Notes in an object's memory that it is to be restarted, if that is allowed.
    fn request(&self, memory: &mut KindMemory);
}

/// Picks the keys that manifests leave open.
#[async_trait]
pub trait Allocator: Sync {
    /// A free key after `after` that is not `reserved`.
    async fn allocate(&self, reader: &Reader, after: Option<&Key>, reserved: &BTreeSet<Key>) -> Result<Key>;

    /// A problem for each of `attributes` that an object and its successor cannot have at the same time.
    fn exclusive(&self, attributes: &Attributes) -> Vec<Problem>;
}
