//! The value of an expression or attribute.

use std::collections::BTreeMap;
use std::fmt;
use std::ops::BitOr;
use std::sync::Arc;

use super::Number;

/// What may not be done with a value. Marks travel through every expression.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Marks {
    /// Never shown or stored.
    pub sensitive: bool,
    /// Lives for one run; may reach only credentials and write-only attributes.
    pub ephemeral: bool,
}

impl Marks {
    pub const NONE: Self = Self { sensitive: false, ephemeral: false };
    pub const SENSITIVE: Self = Self { sensitive: true, ephemeral: false };
    pub const EPHEMERAL: Self = Self { sensitive: true, ephemeral: true };

    pub fn is_secret(self) -> bool {
        self.sensitive || self.ephemeral
    }
}

impl BitOr for Marks {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        Self { sensitive: self.sensitive || other.sensitive, ephemeral: self.ephemeral || other.ephemeral }
    }
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Data {
    Null,
    /// Not known yet. Holds the name of the value that it awaits, such as `vm.web.vmid`.
    Unknown(Arc<str>),
    Bool(bool),
    Number(Number),
    String(Arc<str>),
    List(Arc<Vec<Value>>),
    /// Sorted, without duplicates.
    Set(Arc<Vec<Value>>),
    Map(Arc<BTreeMap<String, Value>>),
}

/// A value that may be unknown or marked at any depth. Cheap to clone.
///
/// It is deliberately not `Serialize`, and `Display` and `Debug` redact, so a secret leaves only
/// through an accessor.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Value {
    pub data: Data,
    pub marks: Marks,
}

impl Value {
    pub const NULL: Self = Self::new(Data::Null);

    pub const fn new(data: Data) -> Self {
        Self { data, marks: Marks::NONE }
    }

    pub fn unknown(awaits: impl Into<Arc<str>>) -> Self {
        Self::new(Data::Unknown(awaits.into()))
    }

    pub fn list(items: impl IntoIterator<Item = Value>) -> Self {
        Self::new(Data::List(Arc::new(items.into_iter().collect())))
    }

    pub fn map<K: Into<String>>(entries: impl IntoIterator<Item = (K, Value)>) -> Self {
        let entries = entries.into_iter().map(|(key, value)| (key.into(), value));
        Self::new(Data::Map(Arc::new(entries.collect())))
    }

    /// Adds `marks` to those that the value has.
    pub fn marked(mut self, marks: Marks) -> Self {
        self.marks = self.marks | marks;
        self
    }

    /// Stands for a secret that is set, and that pxctl cannot or must not hold.
    pub fn withheld() -> Self {
        Self::from(Self::SENSITIVE_TEXT).marked(Marks::SENSITIVE)
    }

    /// The same value without marks at any depth. This reveals a secret.
    pub fn unmarked(&self) -> Self {
        let strip = |items: &[Value]| Arc::new(items.iter().map(Self::unmarked).collect());
        match &self.data {
            Data::List(items) => Self::new(Data::List(strip(items))),
            Data::Set(items) => Self::new(Data::Set(strip(items))),
            Data::Map(entries) => Self::map(entries.iter().map(|(key, value)| (key.clone(), value.unmarked()))),
            data => Self::new(data.clone()),
        }
    }

    pub fn is_null(&self) -> bool {
        matches!(self.data, Data::Null)
    }

    /// Whether the value itself is unknown. A known collection may still hold unknown members.
    pub fn is_unknown(&self) -> bool {
        matches!(self.data, Data::Unknown(_))
    }

    /// The name of the first unknown value at any depth.
    pub fn awaits(&self) -> Option<&Arc<str>> {
        match &self.data {
            Data::Unknown(name) => Some(name),
            Data::List(items) | Data::Set(items) => items.iter().find_map(Self::awaits),
            Data::Map(entries) => entries.values().find_map(Self::awaits),
            _ => None,
        }
    }

    /// The marks of the value and of all that it holds.
    pub fn deep_marks(&self) -> Marks {
        let add = |marks: Marks, member: &Value| marks | member.deep_marks();
        match &self.data {
            Data::List(items) | Data::Set(items) => items.iter().fold(self.marks, add),
            Data::Map(entries) => entries.values().fold(self.marks, add),
            _ => self.marks,
        }
    }

    pub fn as_bool(&self) -> Option<bool> {
        match self.data {
            Data::Bool(value) => Some(value),
            _ => None,
        }
    }

    pub fn as_i64(&self) -> Option<i64> {
        match &self.data {
            Data::Number(number) => number.as_i64(),
            _ => None,
        }
    }

    pub fn as_str(&self) -> Option<&str> {
        match &self.data {
            Data::String(text) => Some(text),
            _ => None,
        }
    }

    /// The members of a list or set. They do not carry the collection's own marks.
    pub fn as_items(&self) -> Option<&[Value]> {
        match &self.data {
            Data::List(items) | Data::Set(items) => Some(items),
            _ => None,
        }
    }

    /// The entries of a map. They do not carry the map's own marks.
    pub fn as_map(&self) -> Option<&BTreeMap<String, Value>> {
        match &self.data {
            Data::Map(entries) => Some(entries),
            _ => None,
        }
    }

    /// A string, number or boolean as text. This reveals a secret.
    pub fn to_text(&self) -> Option<String> {
        match &self.data {
            Data::Bool(value) => Some(value.to_string()),
            Data::Number(number) => Some(number.to_string()),
            Data::String(text) => Some(text.to_string()),
            _ => None,
        }
    }

    /// The type, as an error message names it.
    pub fn type_name(&self) -> &'static str {
        match self.data {
            Data::Null => "null",
            Data::Unknown(_) => "an unknown value",
            Data::Bool(_) => "a boolean",
            Data::Number(_) => "a number",
            Data::String(_) => "a string",
            Data::List(_) => "a list",
            Data::Set(_) => "a set",
            Data::Map(_) => "a map",
        }
    }

    /// JSON in which secrets and unknowns are replaced by placeholders.
    pub fn to_redacted_json(&self) -> serde_json::Value {
        use serde_json::Value as Json;
        match &self.data {
            _ if self.marks.is_secret() => Json::from(Self::SENSITIVE_TEXT),
            Data::Null => Json::Null,
            Data::Unknown(_) => Json::from(Self::UNKNOWN_TEXT),
            Data::Bool(value) => Json::from(*value),
            Data::Number(number) => number.to_json(),
            Data::String(text) => Json::from(&**text),
            Data::List(items) | Data::Set(items) => items.iter().map(Self::to_redacted_json).collect(),
            Data::Map(entries) => {
                Json::Object(entries.iter().map(|(k, v)| (k.clone(), v.to_redacted_json())).collect())
            }
        }
    }

    pub fn from_json(json: &serde_json::Value) -> Self {
        use serde_json::Value as Json;
        match json {
            Json::Null => Self::NULL,
            Json::Bool(value) => Self::from(*value),
            Json::Number(number) => Number::parse(&number.to_string()).map_or(Self::NULL, Self::from),
            Json::String(text) => Self::from(text.as_str()),
            Json::Array(items) => Self::list(items.iter().map(Self::from_json)),
            Json::Object(entries) => Self::map(entries.iter().map(|(k, v)| (k.clone(), Self::from_json(v)))),
        }
    }

    pub const SENSITIVE_TEXT: &str = "(sensitive)";
    pub const UNKNOWN_TEXT: &str = "(known after apply)";
}

/// HCL's syntax, with secrets redacted.
impl fmt::Display for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.data {
            _ if self.marks.is_secret() => f.write_str(Self::SENSITIVE_TEXT),
            Data::Null => f.write_str("null"),
            Data::Unknown(_) => f.write_str(Self::UNKNOWN_TEXT),
            Data::Bool(value) => write!(f, "{value}"),
            Data::Number(number) => write!(f, "{number}"),
            Data::String(text) => write!(f, "{}", serde_json::Value::from(&**text)),
            Data::List(items) | Data::Set(items) => {
                let items: Vec<String> = items.iter().map(ToString::to_string).collect();
                write!(f, "[{}]", items.join(", "))
            }
            Data::Map(entries) if entries.is_empty() => f.write_str("{}"),
            Data::Map(entries) => {
                let entries: Vec<String> = entries.iter().map(|(k, v)| format!("{k} = {v}")).collect();
                write!(f, "{{ {} }}", entries.join(", "))
            }
        }
    }
}

impl fmt::Debug for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl From<bool> for Value {
    fn from(value: bool) -> Self {
        Self::new(Data::Bool(value))
    }
}

impl From<Number> for Value {
    fn from(number: Number) -> Self {
        Self::new(Data::Number(number))
    }
}

impl From<i64> for Value {
    fn from(number: i64) -> Self {
        Number::from(number).into()
    }
}

impl From<&str> for Value {
    fn from(text: &str) -> Self {
        Self::new(Data::String(text.into()))
    }
}

impl From<String> for Value {
    fn from(text: String) -> Self {
        Self::new(Data::String(text.into()))
    }
}
