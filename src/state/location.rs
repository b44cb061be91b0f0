//! Where a state is kept.

use std::fmt;
use std::path::{Path, PathBuf};

use super::Database;

/// A file, or a stack's share of a database.
#[derive(Clone)]
pub enum Location {
    File(PathBuf),
    /// One database holds any number of stacks.
    Postgres {
        database: Box<Database>,
        stack: String,
    },
}

impl Location {
    pub fn path(&self) -> Option<&Path> {
        match self {
            Self::File(path) => Some(path),
            Self::Postgres { .. } => None,
        }
    }
}

/// Never with a password.
impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::File(path) => path.display().fmt(f),
            Self::Postgres { database, stack } => write!(f, "of stack {stack} in {database}"),
        }
    }
}
