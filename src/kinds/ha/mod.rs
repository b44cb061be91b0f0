//! High availability: rules, and the groups that came before them.

use super::Kind;

pub(super) fn kinds() -> Vec<Box<dyn Kind>> {
    Vec::new()
}
