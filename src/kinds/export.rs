//! Holding exported leaves against what a manifest can state.

use super::Kind;
use crate::model::{Address, Value};
use crate::schema::{Field, Leaves, decode, is_within};

/// The leaves as a manifest that stated them would decode them, and those of them that it could not state.
pub fn decoded(kind: &dyn Kind, address: &Address, leaves: &Leaves) -> (Leaves, Vec<String>) {
    let (mut decoded, mut problems) = decode(kind.schema(), &leaves.to_value(kind.schema(), &|_| Value::NULL));
    problems.extend(kind.complete(address, &mut decoded));
    (decoded, problems.into_iter().map(|problem| problem.path).collect())
}

/// Leaves out what a manifest could not state, such as a value from a newer Proxmox. That stays unmanaged.
/// Gives the rest as it decodes, unless that is no valid block.
pub fn prune(kind: &dyn Kind, address: &Address, leaves: &mut Leaves) -> Option<Leaves> {
    loop {
        let ((decoded, faults), before) = (decoded(kind, address, leaves), leaves.len());
        // A fault within a row takes the whole list.
        let is_faulty = |path: &str, at: &str| {
            is_within(path, at) || is_within(at, path) && !kind.schema().field(path).is_some_and(Field::is_branch)
        };
        leaves.retain(|path, _| !faults.iter().any(|fault| is_faulty(path, fault)));
        if leaves.len() == before {
            return faults.is_empty().then_some(decoded);
        }
    }
}
