//! What pxctl has to remember about an object because it cannot be read back, including work that it still owes.
//!
//! It is stored as one flat map of text. Only this file knows that.

use std::collections::BTreeMap;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value as Json;

use super::{Acquired, Key, Operation, is_identifier};

type StoredMemory = BTreeMap<String, String>;

const IS_NEW: &str = "fresh";
const IS_REPLACEMENT: &str = "replacing";
const IS_DRAINING: &str = "draining";
const UPLOAD_SIZE: &str = "upload_size";
const OPERATION: &str = "operation";
const STAGED_AREA: &str = "staged";
const STAGED_EDIT: &str = "staged.edit";
const STAGED_SHARED: &str = "staged:";
const PART_CREATED: &str = "granted";
const PART_TAKEN: &str = "taken";
const YES: &str = "1";

/// The parts that an object consists of and that another instance could take over, each with how the stack came to
/// own it. `None` means the same way as the object.
pub type Parts = BTreeMap<Key, Option<Acquired>>;

/// The memory in an object's record.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(from = "StoredMemory", into = "StoredMemory")]
pub struct Memory {
    /// pxctl began to make the object and has not finished.
    pub is_new: bool,
    /// The object is being made in place of one that pxctl destroyed.
    pub is_replacement: bool,
    /// A drain began to move the object and has not finished.
    pub is_draining: bool,
    /// How many bytes the latest upload was to have.
    pub upload_size: Option<u64>,
    /// An operation that a run has begun, until that run or the change that it precedes has finished.
    pub operation: Option<Operation>,
    /// Present while a commit is owed.
    pub staging: Option<Staging>,
    pub parts: Parts,
    pub kind: KindMemory,
}

/// An object's place in a staged transaction.
#[derive(Clone, Debug, PartialEq)]
pub struct Staging {
    pub area: Key,
    pub edit: Option<StagedEdit>,
    /// A copy of the transaction's own memory, which every member holds.
    pub shared: KindMemory,
}

/// Attributes as the state can hold them, by path. A secret is a placeholder.
pub type RecordedValues = BTreeMap<String, Json>;

/// What pxctl has staged for one object. It is recorded before the request, which may never have arrived.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct StagedEdit {
    /// What the object was before the first request. `None` if it was not there.
    pub before: Option<RecordedValues>,
    /// The attributes written. Null stands for a reset.
    pub after: RecordedValues,
    pub deleted: bool,
}

impl StagedEdit {
    pub fn creates(&self) -> bool {
        self.before.is_none()
    }
}

/// A type that a kind keeps its memory in: a struct whose fields are stored as text, by the modules in [`stored_as`]
/// unless they are text already, and all of which may be absent. `()` remembers nothing.
pub trait TypedMemory: Serialize + DeserializeOwned + Default + Send + Sync + 'static {}

impl<T: Serialize + DeserializeOwned + Default + Send + Sync + 'static> TypedMemory for T {}

/// The memory of a kind, as the engine holds it without knowing its type.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct KindMemory(StoredMemory);

impl KindMemory {
    pub fn encode<M: TypedMemory>(memory: &M) -> Self {
        let Ok(Json::Object(fields)) = serde_json::to_value(memory) else { return Self::default() };
        debug_assert!(fields.values().all(|value| value.is_string() || value.is_null()), "not all text: {fields:?}");
        Self(fields.into_iter().filter_map(|(name, value)| Some((name, value.as_str()?.to_owned()))).collect())
    }

    pub fn decode<M: TypedMemory>(&self) -> M {
        let fields = self.0.iter().map(|(name, text)| (name.clone(), Json::from(text.as_str())));
        // Only `()` refuses a map of text.
        serde_json::from_value(Json::Object(fields.collect())).unwrap_or_default()
    }

    /// Changes it as an `M`.
    pub fn edit<M: TypedMemory>(&mut self, edit: impl FnOnce(&mut M)) {
        let mut memory = self.decode();
        edit(&mut memory);
        *self = Self::encode(&memory);
    }

    /// Adds all that `other` remembers.
    pub fn merge(&mut self, other: Self) {
        self.0.extend(other.0);
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

impl From<StoredMemory> for Memory {
    fn from(mut stored: StoredMemory) -> Self {
        let edit = stored.remove(STAGED_EDIT).and_then(|json| serde_json::from_str(&json).ok());
        let area = stored.remove(STAGED_AREA).and_then(|area| Key::try_from(area).ok());
        let mut memory = Self {
            is_new: stored.remove(IS_NEW).is_some(),
            is_replacement: stored.remove(IS_REPLACEMENT).is_some(),
            is_draining: stored.remove(IS_DRAINING).is_some(),
            upload_size: stored.remove(UPLOAD_SIZE).and_then(|size| size.parse().ok()),
            operation: stored.remove(OPERATION).and_then(|json| serde_json::from_str(&json).ok()),
            ..Self::default()
        };
        let mut shared = KindMemory::default();
        for (name, value) in stored {
            let part = Key::try_from(name.clone()).ok().filter(|key| is_identifier(key.kind().as_str()));
            if let Some(name) = name.strip_prefix(STAGED_SHARED) {
                shared.0.insert(name.to_owned(), value);
            } else if let Some(part) = part {
                let acquired = match value.as_str() {
                    PART_CREATED => Some(Acquired::Created),
                    PART_TAKEN => Some(Acquired::Taken),
                    _ => None,
                };
                memory.parts.insert(part, acquired);
            } else {
                memory.kind.0.insert(name, value);
            }
        }
        memory.staging = area.map(|area| Staging { area, edit, shared });
        memory
    }
}

impl From<Memory> for StoredMemory {
    fn from(memory: Memory) -> Self {
        let mut stored = memory.kind.0;
        let mut put = |name: &str, value: &str| _ = stored.insert(name.to_owned(), value.to_owned());
        if memory.is_new {
            put(IS_NEW, YES);
        }
        if memory.is_replacement {
            put(IS_REPLACEMENT, YES);
        }
        if memory.is_draining {
            put(IS_DRAINING, YES);
        }
        if let Some(size) = memory.upload_size {
            put(UPLOAD_SIZE, &size.to_string());
        }
        if let Some(operation) = &memory.operation {
            put(OPERATION, &serde_json::json!(operation).to_string());
        }
        for (part, acquired) in &memory.parts {
            let value = match acquired {
                Some(Acquired::Created) => PART_CREATED,
                Some(Acquired::Taken) => PART_TAKEN,
                None => YES,
            };
            put(&part.to_stored(), value);
        }
        if let Some(Staging { area, edit, shared }) = &memory.staging {
            put(STAGED_AREA, &area.to_stored());
            if let Some(edit) = edit {
                put(STAGED_EDIT, &serde_json::json!(edit).to_string());
            }
            for (name, value) in &shared.0 {
                put(&format!("{STAGED_SHARED}{name}"), value);
            }
        }
        stored
    }
}

/// Modules for `#[serde(with = "…")]` that store the fields of a [`TypedMemory`] as text.
pub mod stored_as {
    /// A `bool`, which is stored only while it is true.
    pub mod flag {
        use serde::de::IgnoredAny;
        use serde::{Deserialize, Deserializer, Serialize, Serializer};

        pub fn serialize<S: Serializer>(flag: &bool, serializer: S) -> Result<S::Ok, S::Error> {
            flag.then_some(crate::model::memory::YES).serialize(serializer)
        }

        pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<bool, D::Error> {
            IgnoredAny::deserialize(deserializer).map(|_| true)
        }
    }

    /// An `Option` of anything that can be shown and parsed.
    pub mod text {
        use serde::{Deserialize, Deserializer, Serialize, Serializer};

        pub fn serialize<T: ToString, S: Serializer>(value: &Option<T>, serializer: S) -> Result<S::Ok, S::Error> {
            value.as_ref().map(T::to_string).serialize(serializer)
        }

        pub fn deserialize<'de, T: std::str::FromStr, D: Deserializer<'de>>(from: D) -> Result<Option<T>, D::Error> {
            String::deserialize(from).map(|text| text.parse().ok())
        }
    }

    /// An `Option` of any type, as JSON.
    pub mod json {
        use serde::de::DeserializeOwned;
        use serde::{Deserialize, Deserializer, Serialize, Serializer};

        pub fn serialize<T: Serialize, S: Serializer>(value: &Option<T>, serializer: S) -> Result<S::Ok, S::Error> {
            value.as_ref().map(|value| serde_json::json!(value).to_string()).serialize(serializer)
        }

        pub fn deserialize<'de, T: DeserializeOwned, D: Deserializer<'de>>(from: D) -> Result<Option<T>, D::Error> {
            String::deserialize(from).map(|text| serde_json::from_str(&text).ok())
        }
    }

    /// Defines a module for a `#[serde(flatten)]` map, each of whose entries is stored under a prefix and its key.
    macro_rules! prefixed {
        ($module:ident, $prefix:literal) => {
            mod $module {
                use std::collections::BTreeMap;
                use std::fmt::Display;
                use std::str::FromStr;

                use serde::{Deserialize, Deserializer, Serializer};

                pub fn serialize<K: Display, V: Display, S: Serializer>(
                    map: &BTreeMap<K, V>,
                    serializer: S,
                ) -> Result<S::Ok, S::Error> {
                    serializer
                        .collect_map(map.iter().map(|(key, value)| (format!("{}{key}", $prefix), value.to_string())))
                }

                pub fn deserialize<'de, K: FromStr + Ord, V: FromStr, D: Deserializer<'de>>(
                    deserializer: D,
                ) -> Result<BTreeMap<K, V>, D::Error> {
                    let entry = |(name, text): (String, String)| {
                        Some((name.strip_prefix($prefix)?.parse().ok()?, text.parse().ok()?))
                    };
                    Ok(BTreeMap::deserialize(deserializer)?.into_iter().filter_map(entry).collect())
                }
            }
        };
    }
    pub(crate) use prefixed;
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::model::KindName;

    stored_as::prefixed!(sizes, "size.");

    #[derive(Debug, Default, PartialEq, Serialize, Deserialize)]
    #[serde(default)]
    struct Own {
        place: Option<String>,
        #[serde(with = "stored_as::flag")]
        owed: bool,
        #[serde(flatten, with = "sizes")]
        sizes: BTreeMap<String, u64>,
    }

    #[test]
    fn format_1_is_read_and_written() {
        let stored = json!({
            "fresh": "1", "upload_size": "42", "grant/Admin on /vms": "taken", "grant/Other on /": "1",
            "staged": "sdn/cluster", "staged.edit": r#"{"after":{},"before":null,"deleted":false}"#, "staged:token": "t",
            "place": "pve1", "owed": "1", "size.local:iso/a": "7",
        });
        let memory: Memory = serde_json::from_value(stored.clone()).unwrap();
        assert_eq!((memory.is_new, memory.is_replacement, memory.upload_size), (true, false, Some(42)));
        let grant = |id| Key::new(KindName::new("grant"), id);
        assert_eq!(memory.parts, [(grant("Admin on /vms"), Some(Acquired::Taken)), (grant("Other on /"), None)].into());
        assert!(memory.staging.as_ref().unwrap().edit.as_ref().unwrap().creates());
        let own = Own { place: Some("pve1".into()), owed: true, sizes: [("local:iso/a".into(), 7)].into() };
        assert_eq!(memory.kind.decode::<Own>(), own);
        assert_eq!(KindMemory::encode(&own), memory.kind);
        assert_eq!(serde_json::to_value(memory).unwrap(), stored);
    }

    #[test]
    fn what_is_not_set_is_not_stored() {
        assert!(KindMemory::encode(&Own::default()).is_empty());
        assert_eq!(KindMemory::default().decode::<Own>(), Own::default());
    }
}
