//! Whose an object is. A VMID is not an identity, so a guest has to prove it with its marker.

use sha2::{Digest, Sha256};

use super::{Owner, Stranger};
use crate::eval::Stack;
use crate::model::{Key, Record, Stored};
use crate::resource::{AnyKind, Live, Marker, Proof, ResourceContext};

/// Whose a live object is.
pub enum Ownership<'a> {
    Ours,
    Unowned,
    /// Marked by another stack, or with a token that this state lacks.
    Marked(&'a Marker),
}

/// `record` is the state's record at the object's key.
pub fn ownership<'a>(kind: &dyn AnyKind, live: &'a Live, record: Option<&Record>) -> Ownership<'a> {
    match (&live.marker, record) {
        (_, Some(_)) if kind.capabilities().proof() == Proof::Record => Ownership::Ours,
        (Some(marker), Some(record)) if marker.token == record.token && marker.issued_for == record.key.number() => {
            Ownership::Ours
        }
        (Some(marker), _) => Ownership::Marked(marker),
        (None, _) => Ownership::Unowned,
    }
}

/// The same, holding an object without a marker against a request whose outcome was never heard. After a create it is
/// ours only if that would have made just this, and after a delete only if it is still what it was.
pub fn proven_ownership<'a>(kind: &dyn AnyKind, live: &'a Live, resource: &ResourceContext) -> Ownership<'a> {
    let proves = |record: &&Record| match &record.deleting {
        _ if kind.capabilities().proof() == Proof::Marker => true,
        // All that is left of it is a removal that awaits its commit.
        Some(_) if record.is_staged() && live.attributes.is_empty() => true,
        Some(digest) => *digest == live.content_digest(record),
        // Until a staged creation is committed, anyone can discard it and make their own.
        None if record.confirmed && !record.is_only_staged() => true,
        None => (record.memory.is_new || record.is_only_staged()) && kind.is_as_requested(resource, record, live),
    };
    ownership(kind, live, resource.record.filter(proves))
}

impl Ownership<'_> {
    pub fn is_ours(&self) -> bool {
        matches!(self, Self::Ours)
    }

    /// Whose the object is, as the stack called `stack` sees it. `None` if it is that stack's own.
    pub fn other_owner(&self, stack: &str) -> Option<Owner> {
        let marker = match self {
            Self::Ours => return None,
            Self::Unowned => return Some(Owner::Nobody),
            Self::Marked(marker) => (*marker).clone(),
        };
        Some(if marker.stack.is_empty() {
            Owner::Unknown
        } else if marker.stack == stack && Stack::is_valid_name(stack) {
            Owner::Namesake { stack: marker.stack, address: marker.address, lineage: marker.lineage }
        } else {
            Owner::Other { stack: marker.stack, address: marker.address }
        })
    }

    /// The same, with the object `live` at `key`.
    pub fn stranger(&self, stack: &str, key: &Key, live: &Live) -> Option<Stranger> {
        Some(Stranger { key: key.clone(), title: live.title.clone(), owner: self.other_owner(stack)? })
    }
}

impl Live {
    /// Changes with any of its values, but for those that the record keeps secret.
    pub fn content_digest(&self, record: &Record) -> String {
        let is_secret =
            |path: &str| record.attributes.get(path).is_some_and(|it| matches!(it.value, Some(Stored::Digest(_))));
        let mut digest = Sha256::new_with_prefix(&self.occupant);
        for (path, value) in self.attributes.iter().filter(|(path, _)| !is_secret(path)) {
            digest.update(format!("\n{path} {value}"));
        }
        hex::encode(digest.finalize())
    }

    /// Changes when another object takes this one's place, or another stack takes it.
    pub fn identity(&self) -> String {
        let token = self.marker.as_ref().map_or("", |marker| &marker.token);
        hex::encode(&Sha256::digest(format!("{} {token}", self.occupant))[..8])
    }
}
