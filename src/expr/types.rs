//! The types of variables, and conversion to them.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::model::{Data, Marks, Number, Value, nearest};

/// The type constraint of a variable.
#[derive(Clone, Debug, PartialEq)]
pub enum Type {
    Any,
    String,
    Number,
    Bool,
    List(Box<Type>),
    Set(Box<Type>),
    Map(Box<Type>),
    Tuple(Vec<Type>),
    Object(BTreeMap<String, Attribute>),
}

/// An attribute of an object type.
#[derive(Clone, Debug, PartialEq)]
pub struct Attribute {
    pub ty: Type,
    /// What an `optional()` attribute is when absent or null. A required one has none.
    pub default: Option<Value>,
}

/// A part of a value that does not fit its type. It never quotes the value.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Mismatch {
    /// Stops at a marked collection, whose keys are secret.
    pub path: Vec<String>,
    pub message: String,
}

impl Type {
    /// Keeps marks, unknowns and nulls, and fills in the defaults of optional attributes.
    pub fn convert(&self, value: Value) -> Result<Value, Vec<Mismatch>> {
        let mut conversion = Conversion::default();
        let converted = conversion.convert(self, &value);
        if conversion.mismatches.is_empty() { Ok(converted) } else { Err(conversion.mismatches) }
    }

    fn name(&self) -> &'static str {
        match self {
            Self::Any => "any value",
            Self::String => "a string",
            Self::Number => "a number",
            Self::Bool => "true or false",
            Self::List(_) | Self::Set(_) | Self::Tuple(_) => "a list",
            Self::Map(_) | Self::Object(_) => "a map",
        }
    }
}

#[derive(Default)]
struct Conversion {
    path: Vec<String>,
    /// The length that the path had at the outermost marked value.
    secret_from: Option<usize>,
    mismatches: Vec<Mismatch>,
}

impl Conversion {
    fn mismatch(&mut self, message: String) -> Value {
        let path = self.path[..self.secret_from.unwrap_or(self.path.len())].to_vec();
        self.mismatches.push(Mismatch { path, message });
        Value::NULL
    }

    fn member(&mut self, key: impl ToString, ty: &Type, value: &Value) -> Value {
        self.path.push(key.to_string());
        let converted = self.convert(ty, value);
        self.path.pop();
        converted
    }

    fn items<'a>(&mut self, types: impl Iterator<Item = &'a Type>, items: &[Value]) -> Vec<Value> {
        types.zip(items).enumerate().map(|(at, (ty, item))| self.member(at, ty, item)).collect()
    }

    fn convert(&mut self, ty: &Type, value: &Value) -> Value {
        let outer = self.secret_from;
        if value.marks.is_secret() {
            self.secret_from = outer.or(Some(self.path.len()));
        }
        let converted = match (ty, &value.data) {
            (Type::Any, _) | (_, Data::Null | Data::Unknown(_)) | (Type::String, Data::String(_)) => {
                Some(value.clone())
            }
            (Type::String, _) => value.to_text().map(Value::from),
            (Type::Number, _) => to_number(value).map(Value::from),
            (Type::Bool, _) => value.as_bool().or_else(|| yaml_bool(value.as_str()?)).map(Value::from),
            (Type::List(ty), Data::List(items) | Data::Set(items)) => {
                Some(Value::list(self.items(std::iter::repeat(&**ty), items)))
            }
            (Type::Set(ty), Data::List(items) | Data::Set(items)) => {
                Some(set_of(self.items(std::iter::repeat(&**ty), items)))
            }
            (Type::Tuple(types), Data::List(items) | Data::Set(items)) => Some(if types.len() == items.len() {
                Value::list(self.items(types.iter(), items))
            } else {
                self.mismatch(format!("expected a list of exactly {} items", types.len()))
            }),
            (Type::Map(ty), Data::Map(entries)) => {
                Some(Value::map(entries.iter().map(|(key, member)| (key, self.member(key, ty, member)))))
            }
            (Type::Object(attributes), Data::Map(entries)) => Some(self.object(attributes, entries)),
            _ => None,
        };
        let converted =
            converted.unwrap_or_else(|| self.mismatch(format!("expected {}, found {}", ty.name(), value.type_name())));
        self.secret_from = outer;
        converted.marked(value.marks)
    }

    /// Extra keys are dropped, so that a whole resource can be passed where a few of its attributes
    /// are wanted. One that resembles an absent attribute is an error, or a typo would get the default.
    fn object(&mut self, attributes: &BTreeMap<String, Attribute>, entries: &BTreeMap<String, Value>) -> Value {
        let absent = || attributes.keys().filter(|name| !entries.contains_key(*name)).map(String::as_str);
        let mut misspelt = Vec::new();
        for key in entries.keys().filter(|key| !attributes.contains_key(*key)) {
            if let Some(name) = nearest(key, absent()) {
                self.path.push(key.clone());
                self.mismatch(format!("unknown attribute; did you mean `{name}`?"));
                self.path.pop();
                misspelt.push(name);
            }
        }
        Value::map(attributes.iter().map(|(name, attribute)| {
            let value = match (entries.get(name), &attribute.default) {
                (Some(given), Some(default)) if given.is_null() => default.clone().marked(given.marks),
                (Some(given), _) => self.member(name, &attribute.ty, given),
                (None, Some(default)) => default.clone(),
                (None, None) if misspelt.contains(&name.as_str()) => Value::NULL,
                (None, None) => self.mismatch(format!("the attribute `{name}` is required")),
            };
            (name, value)
        }))
    }
}

/// The spellings that YAML 1.1 taught people.
fn yaml_bool(text: &str) -> Option<bool> {
    let is_among = |words: [&str; 3]| words.iter().any(|word| word.eq_ignore_ascii_case(text));
    is_among(["true", "yes", "on"]).then_some(true).or(is_among(["false", "no", "off"]).then_some(false))
}

/// The conversion that operators and functions apply.
pub(super) fn to_number(value: &Value) -> Option<Number> {
    match &value.data {
        Data::Number(number) => Some(number.clone()),
        Data::String(text) => Number::parse(text),
        _ => None,
    }
}

/// The conversion that operators and functions apply.
pub(super) fn to_bool(value: &Value) -> Option<bool> {
    value.as_bool().or_else(|| match value.as_str()? {
        "true" | "1" => Some(true),
        "false" | "0" => Some(false),
        _ => None,
    })
}

/// The value without marks at any depth, for comparing it.
pub(super) fn unmarked(value: &Value) -> Value {
    match &value.data {
        Data::List(items) => Value::list(items.iter().map(unmarked)),
        Data::Set(items) => Value::new(Data::Set(Arc::new(items.iter().map(unmarked).collect()))),
        Data::Map(entries) => Value::map(entries.iter().map(|(key, member)| (key, unmarked(member)))),
        data => Value::new(data.clone()),
    }
}

/// A set's size and order depend on all its members, so it takes their marks and their unknowns.
pub(super) fn set_of(items: Vec<Value>) -> Value {
    let marks = items.iter().fold(Marks::NONE, |marks, item| marks | item.deep_marks());
    if let Some(name) = items.iter().find_map(Value::awaits) {
        return Value::unknown(name.clone()).marked(marks);
    }
    let mut items = if marks.is_secret() { items.iter().map(unmarked).collect() } else { items };
    items.sort_by(|left, right| left.is_null().cmp(&right.is_null()).then_with(|| left.cmp(right)));
    items.dedup();
    Value::new(Data::Set(Arc::new(items))).marked(marks)
}
