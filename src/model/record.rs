//! What the state remembers about one object.

use std::collections::{BTreeMap, HashMap};

use std::sync::{Mutex, PoisonError};

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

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

/// Slow, salted digests (Argon2id), each computed once.
pub struct Digests {
    salt: [u8; 32],
    known: Mutex<HashMap<[u8; 32], String>>,
}

impl Digests {
    pub fn new(salt: &str) -> Self {
        Self { salt: Sha256::digest(salt).into(), known: Mutex::default() }
    }

    pub fn of_bytes(&self, bytes: &[u8]) -> String {
        let short: [u8; 32] = Sha256::digest(bytes).into();
        let mut known = self.known.lock().unwrap_or_else(PoisonError::into_inner);
        let compute = || {
            let mut digest = [0; 16];
            // Argon2 refuses only lengths, and all three are fixed here.
            let outcome = argon2::Argon2::default().hash_password_into(&short, &self.salt, &mut digest);
            debug_assert!(outcome.is_ok());
            hex::encode(digest)
        };
        known.entry(short).or_insert_with(compute).clone()
    }

    /// How the state keeps an attribute: a digest if it is secret, otherwise the value.
    pub fn store(&self, value: &Value) -> Stored {
        if !value.deep_marks().is_secret() {
            return Stored::Value(value.to_redacted_json());
        }
        Stored::Digest(self.of_value(value))
    }

    /// Whether `stored` was made from `value`, whether or not it was secret then.
    pub fn matches(&self, stored: &Stored, value: &Value) -> bool {
        match stored {
            Stored::Value(json) => *json == value.unmarked().to_redacted_json(),
            Stored::Digest(digest) => *digest == self.of_value(value),
        }
    }

    pub fn of_value(&self, value: &Value) -> String {
        self.of_bytes(value.unmarked().to_redacted_json().to_string().as_bytes())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_secret_is_stored_as_a_digest_that_depends_on_the_salt() {
        let secret = Value::from("correct horse").marked(Marks::SENSITIVE);
        let (ours, theirs) = (Digests::new("one"), Digests::new("two"));
        let stored = ours.store(&secret);
        assert!(matches!(&stored, Stored::Digest(digest) if digest.len() == 32));
        assert!(ours.matches(&stored, &secret));
        assert!(!ours.matches(&stored, &Value::from("wrong horse").marked(Marks::SENSITIVE)));
        assert!(!theirs.matches(&stored, &secret));
    }
}
