//! The facts that an object which is replaced leaves to its successor.

use crate::model::{Facts, Record};

/// Prefix of those facts. A kind records them with the step that destroys the old object.
pub const INHERITED: &str = "inherited.";

impl Record {
    pub fn inherited(&self) -> Facts {
        self.facts.clone().into_iter().filter(|(name, _)| name.starts_with(INHERITED)).collect()
    }
}
