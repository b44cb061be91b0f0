//! What can be done to an object besides making it match its manifest.

use std::time::SystemTime;

use serde::{Deserialize, Serialize};

use super::random_id;

/// One operation on one object. What is `None` here is settled by the plan.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "operation", rename_all = "snake_case")]
pub enum Operation {
    Snapshot {
        name: String,
    },
    /// The snapshot that an apply takes before it changes the object.
    SnapshotBeforeChange {
        name: String,
        /// It is known to exist.
        is_taken: bool,
    },
    Rollback {
        name: Option<String>,
    },
    DeleteSnapshot {
        name: String,
    },
    Backup {
        storage: String,
        /// Goes into the archive's notes, so that the archive can be told from others if a reply is lost.
        tag: String,
    },
    Restore {
        archive: Option<String>,
    },
}

impl Operation {
    /// A backup with a tag of its own.
    pub fn backup(storage: &str) -> Self {
        Self::Backup { storage: storage.to_owned(), tag: random_id()[..8].to_owned() }
    }

    /// A name that no other snapshot has, such as `pxctl-20260314-0930-7c1e`. The time is UTC.
    pub fn new_snapshot_name() -> String {
        let now = humantime::format_rfc3339_seconds(SystemTime::now()).to_string();
        let digits: String = now.chars().filter(char::is_ascii_digit).collect();
        format!("pxctl-{}-{}-{}", &digits[..8], &digits[8..12], &random_id()[..4])
    }

    /// Whether it may take the object out of service.
    pub fn may_disrupt(&self) -> bool {
        !matches!(
            self,
            Self::Snapshot { .. }
                | Self::SnapshotBeforeChange { .. }
                | Self::DeleteSnapshot { .. }
                | Self::Backup { .. }
        )
    }

    /// What it works with, as a noun and a name.
    pub fn subject(&self) -> Option<(&'static str, &str)> {
        match self {
            Self::Snapshot { name } | Self::SnapshotBeforeChange { name, .. } | Self::DeleteSnapshot { name } => {
                Some(("snapshot", name))
            }
            Self::Rollback { name } => Some(("snapshot", name.as_ref()?)),
            Self::Backup { storage, .. } => Some(("storage", storage)),
            Self::Restore { archive } => Some(("archive", archive.as_ref()?)),
        }
    }
}

/// A time in seconds since 1970, as people read it: `2026-03-14 09:30:05 UTC`.
pub fn utc(seconds: u64) -> String {
    let time = i64::try_from(seconds).ok().and_then(|seconds| chrono::DateTime::from_timestamp(seconds, 0));
    time.map_or_else(|| "an unknown time".to_owned(), |time| time.to_string())
}
