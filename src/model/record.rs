//! What the state remembers about one object.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{Address, Key, Marks, Memory, Selector, StagedEdit, Staging, Value};

/// What the state holds about one object that the stack owns.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Record {
    pub key: Key,
    pub address: Address,
    /// The random token in the object's marker.
    pub token: String,
    /// False from the moment pxctl decides to create or take the object until it has seen it as its own.
    pub confirmed: bool,
    pub protect: bool,
    pub retain: bool,
    /// The managed attributes, by path.
    #[serde(rename = "leaves")]
    pub attributes: BTreeMap<String, RecordedAttribute>,
    #[serde(rename = "facts")]
    pub memory: Memory,
    /// The objects that it names. Removals are ordered by these and by `after`.
    pub uses: Vec<Key>,
    /// The blocks that its block refers to.
    pub after: Vec<Selector>,
    /// Absent in a record that was stored without it. The state then tells it from its history.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub acquired: Option<Acquired>,
    /// Until an object without a marker is confirmed: the values that the request to create it carried.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub requested: BTreeMap<String, Stored>,
    /// While the delete of an object without a marker is unanswered: a digest of what it was, to tell it from a
    /// newcomer.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub deleting: Option<String>,
    /// The object that this one was made to take the place of, while that still existed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub predecessor: Option<Box<Predecessor>>,
    /// The token of each object that `lifecycle.replace_with` names. A replacement has another.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub companions: BTreeMap<Address, String>,
}

/// An object that is destroyed once its successor is ready. It exists for as long as its record does.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Predecessor {
    pub key: Key,
    pub token: String,
    /// The user asked for the replacement, so no later plan can tell its reason from the manifests.
    pub is_requested: bool,
}

/// How a stack came to own an object.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Acquired {
    Created,
    /// It was there already, and was imported, adopted or overwritten.
    Taken,
}

/// What the state holds about one managed attribute.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct RecordedAttribute {
    /// Absent until the write has succeeded.
    #[serde(flatten)]
    pub value: Option<Stored>,
    /// pxctl wrote it, so it is reset when it leaves the manifest.
    pub written: bool,
}

/// A value as it is kept: whole, or only as a digest if it is secret.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Stored {
    Value(serde_json::Value),
    Digest(String),
}

impl Stored {
    /// What a capture has in place of a secret. It counts as made from any value.
    pub fn withheld() -> Self {
        Self::Digest("withheld".to_owned())
    }

    /// The value, as far as a plan may show it beside one with these marks.
    pub fn shown(&self, marks: Marks) -> Value {
        match self {
            Self::Value(json) => Value::from_json(json).marked(marks),
            Self::Digest(_) => Value::from("").marked(Marks::SENSITIVE),
        }
    }
}

impl Record {
    /// A blank record with this one's token, if this is of an attempt whose marker may yet arrive.
    pub fn second_attempt(&self, address: &Address) -> Option<Self> {
        (!self.confirmed).then(|| Self { token: self.token.clone(), ..Self::new(self.key.clone(), address.clone()) })
    }

    pub fn new(key: Key, address: Address) -> Self {
        Self {
            key,
            address,
            token: random_id(),
            confirmed: false,
            protect: false,
            retain: false,
            attributes: BTreeMap::new(),
            memory: Memory::default(),
            uses: Vec::new(),
            after: Vec::new(),
            acquired: Some(Acquired::Taken),
            requested: BTreeMap::new(),
            deleting: None,
            predecessor: None,
            companions: BTreeMap::new(),
        }
    }

    /// Whether pxctl made the object.
    pub fn is_created(&self) -> bool {
        self.acquired == Some(Acquired::Created)
    }

    /// Whether a commit is owed for the object.
    pub fn is_staged(&self) -> bool {
        self.memory.staging.is_some()
    }

    pub fn staged_edit(&self) -> Option<&StagedEdit> {
        self.memory.staging.as_ref()?.edit.as_ref()
    }

    /// Whether the object was made by a request that is not known to be in force.
    pub fn is_only_staged(&self) -> bool {
        self.staged_edit().is_some_and(|edit| edit.creates() && !edit.deleted)
    }

    pub fn with_staging(mut self, staging: Option<Staging>) -> Self {
        self.memory.staging = staging;
        self
    }
}

/// 128 random bits in hexadecimal.
pub fn random_id() -> String {
    hex::encode(rand::random::<[u8; 16]>())
}
