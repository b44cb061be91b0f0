//! The firewalls of the cluster and its nodes, and the objects that their rules name.

use super::Kind;

pub(super) fn kinds() -> Vec<Box<dyn Kind>> {
    Vec::new()
}
