//! What a cluster has answered to one caller.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::rows::rows;
use crate::sandbox::text::{Map, join};

/// The parameters that say which object a read is about. Any other only picks a view of it.
const SUBJECTS: [&str; 4] = ["poolid", "storage", "vmid", "volume"];

/// A GET, with its path not yet encoded.
#[derive(Clone)]
pub struct Read {
    pub path: String,
    pub query: Map,
}

/// Proxmox's answer to a read.
pub enum Reply {
    /// The whole JSON, with `data` and whatever is beside it.
    Envelope(Value),
    Refused {
        status: u16,
        message: String,
    },
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Refusal {
    pub status: u16,
    pub message: String,
}

/// The replies of a cluster to one caller.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Recording {
    /// The user, or the token's full ID.
    pub caller: String,
    /// By path. Each stands for all that is below its path too.
    pub(super) refusals: BTreeMap<String, Refusal>,
    /// By path and query.
    pub(super) replies: BTreeMap<String, Value>,
}

impl Read {
    pub fn of(path: impl Into<String>) -> Self {
        Self { path: path.into(), query: Map::new() }
    }

    pub fn with(mut self, name: &str, value: impl ToString) -> Self {
        self.query.insert(name.to_owned(), value.to_string());
        self
    }

    fn spelled_with(&self, is_kept: impl Fn(&str) -> bool) -> String {
        let pairs = self.query.iter().filter(|(name, _)| is_kept(name)).map(|(name, value)| format!("{name}={value}"));
        match join(pairs, "&") {
            query if query.is_empty() => self.path.clone(),
            query => format!("{}?{query}", self.path),
        }
    }

    /// What its reply is kept under.
    pub(super) fn key(&self) -> String {
        self.spelled_with(|_| true)
    }

    /// What its refusal is kept under.
    fn subject(&self) -> String {
        self.spelled_with(|name| SUBJECTS.contains(&name))
    }
}

impl Recording {
    /// The data of a reply, or null if there is none.
    pub fn get(&self, key: &str) -> &Value {
        self.replies.get(key).unwrap_or(&Value::Null)
    }

    pub fn rows(&self, key: &str) -> &[Value] {
        rows(self.get(key))
    }

    /// The major version of Proxmox VE, or 0 if the recording has none.
    pub fn major(&self) -> u8 {
        let version = self.get("/version")["version"].as_str().unwrap_or_default();
        version.split('.').next().and_then(|major| major.parse().ok()).unwrap_or(0)
    }

    pub(super) fn add(&mut self, read: &Read, reply: Reply) {
        match reply {
            Reply::Refused { status, message } => _ = self.refusals.insert(read.subject(), Refusal { status, message }),
            Reply::Envelope(mut envelope) => {
                // Only a node's interfaces have this: the diff of what is staged.
                if let Some(changes) = envelope.get_mut("changes").map(Value::take) {
                    self.replies.insert(format!("{}#changes", read.path), changes);
                }
                self.replies.insert(read.key(), envelope.get_mut("data").map(Value::take).unwrap_or_default());
            }
        }
    }

    /// How the cluster refused this read, or one of a path above it.
    pub(super) fn refusal(&self, read: &Read) -> Option<&Refusal> {
        let above = read.path.match_indices('/').map(|(end, _)| &read.path[..end]);
        let own = self.refusals.get(&read.subject());
        own.or_else(|| above.chain([read.path.as_str()]).find_map(|path| self.refusals.get(path)))
    }

    pub(super) fn has_answer(&self, read: &Read) -> bool {
        self.replies.contains_key(&read.key()) || self.refusal(read).is_some()
    }
}
