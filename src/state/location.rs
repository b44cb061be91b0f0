//! Where a state is kept.

use std::collections::HashMap;
use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::postgres::Database;
use super::s3::Bucket;
use crate::model::Secrets;

/// A file, or a stack's share of a database or a bucket.
#[derive(Clone)]
pub enum Location {
    File(PathBuf),
    Remote { remote: Remote, stack: String },
}

/// A store that a URL names. It holds any number of stacks.
#[derive(Clone)]
pub enum Remote {
    Postgres(Box<Database>),
    S3(Box<Bucket>),
}

impl Location {
    pub fn path(&self) -> Option<&Path> {
        match self {
            Self::File(path) => Some(path),
            Self::Remote { .. } => None,
        }
    }

    pub fn remote(&self) -> Option<&Remote> {
        match self {
            Self::File(_) => None,
            Self::Remote { remote, .. } => Some(remote),
        }
    }
}

impl Remote {
    /// Whether `text` is meant as a URL. A mistyped one must not become a file with a password in its name.
    pub fn is_meant_by(text: &str) -> bool {
        let text = text.to_lowercase();
        let signs = ["://", "postgres:", "postgresql:", "password=", "host="];
        text.starts_with("s3:") || signs.iter().any(|sign| text.contains(sign))
    }

    /// Reads a URL. An error never quotes it, since it may hold a password.
    pub fn parse(text: &str) -> Result<Self, String> {
        if text.to_lowercase().starts_with("s3:") {
            Ok(Self::S3(Box::new(Bucket::parse(text)?)))
        } else {
            Ok(Self::Postgres(Box::new(Database::parse(text)?)))
        }
    }

    /// The URL without any password.
    pub fn public(&self) -> &str {
        match self {
            Self::Postgres(database) => database.public(),
            Self::S3(bucket) => bucket.public(),
        }
    }

    /// Whether both are the same store, whoever logs in there.
    pub fn is_same_as(&self, other: &Self) -> bool {
        self.to_string() == other.to_string()
    }

    pub fn password(&self) -> Option<String> {
        match self {
            Self::Postgres(database) => database.password(),
            Self::S3(_) => None,
        }
    }

    /// Adds the credentials that the URL lacks: from one of `others` that is the same URL, or from the environment.
    pub fn with_credentials(
        mut self,
        others: &[Self],
        environment: &Arc<HashMap<String, String>>,
        secrets: &Secrets,
    ) -> Self {
        let same = others.iter().filter(|other| other.public() == self.public());
        let in_url = [&self].into_iter().chain(same).find_map(Self::password);
        match &mut self {
            Self::S3(bucket) => bucket.set_environment(environment, secrets),
            Self::Postgres(database) => {
                if let Some(password) = in_url.as_ref().or(environment.get("PGPASSWORD")).filter(|it| !it.is_empty()) {
                    secrets.add(password);
                    database.set_password(password);
                }
            }
        }
        self
    }
}

/// Never with a password.
impl fmt::Display for Remote {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Postgres(database) => database.fmt(f),
            Self::S3(bucket) => bucket.fmt(f),
        }
    }
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::File(path) => path.display().fmt(f),
            Self::Remote { remote, stack } => write!(f, "of stack {stack} in {remote}"),
        }
    }
}
