//! Who changed what, and when. Recovery does not read this, but the journal.

use serde::{Deserialize, Serialize};
use serde_json::Value as Json;

use crate::model::{Address, Key};

/// One change to one object. It is stored before the work begins, and again when that ends.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct HistoryEntry {
    /// Counts up within a state.
    pub id: i64,
    pub time: String,
    /// Who ran pxctl.
    pub person: String,
    /// The Proxmox user or token that it ran as.
    pub actor: String,
    pub action: String,
    pub address: Address,
    pub from: Option<Address>,
    pub key: Option<Key>,
    pub attributes: Vec<AttributeChange>,
    /// `ok`, or why not. Absent if the run has not ended, or was killed.
    pub outcome: Option<String>,
}

/// How one attribute changed. Secrets are placeholders.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct AttributeChange {
    pub path: String,
    pub before: Json,
    pub after: Json,
}

impl HistoryEntry {
    /// Whether both are copies of one entry, although only one of them may have forgotten its secrets.
    pub fn is_same_as(&self, other: &Self) -> bool {
        let without_values = |entry: &Self| Self { attributes: Vec::new(), outcome: None, ..entry.clone() };
        without_values(self) == without_values(other) && self.outcome.is_some() == other.outcome.is_some()
    }

    /// The store fills in the ID, the time and the person.
    pub fn new(actor: &str, action: &str, address: &Address, key: Option<&Key>) -> Self {
        Self {
            id: 0,
            time: String::new(),
            person: String::new(),
            actor: actor.to_owned(),
            action: action.to_owned(),
            address: address.clone(),
            from: None,
            key: key.cloned(),
            attributes: Vec::new(),
            outcome: None,
        }
    }
}
