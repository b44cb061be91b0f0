//! Node interfaces and SDN objects, which are staged and then committed together.

use super::Kind;

pub(super) fn kinds() -> Vec<Box<dyn Kind>> {
    Vec::new()
}
