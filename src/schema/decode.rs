//! From a block's value to its attributes, reporting every fault.

use std::borrow::Cow;
use std::collections::BTreeMap;

use super::{Attributes, Field, FieldMode, Schema, Type, is_blank};
use crate::model::{Data, Key, Marks, Remedy, Value, nearest};

/// A fault in a block, placed by attribute path. The caller finds the line.
#[derive(Clone, Debug, Default)]
pub struct Problem {
    pub path: String,
    pub message: String,
    pub hint: Option<String>,
    /// A hint that each front end words in its own way.
    pub remedy: Option<Box<Remedy>>,
    /// The key is at fault rather than its value.
    pub in_key: bool,
    /// No consent would help, so it is reported even while the change is a collision.
    pub outranks_collision: bool,
    /// It is no fault if the manifests make this object.
    pub unless: Option<Box<Key>>,
}

impl Problem {
    pub fn new(path: impl Into<String>, message: impl Into<String>) -> Self {
        Self { path: path.into(), message: message.into(), ..Self::default() }
    }

    pub fn hint(mut self, hint: impl Into<String>) -> Self {
        self.hint = Some(hint.into());
        self
    }

    pub fn remedy(mut self, remedy: Remedy) -> Self {
        self.remedy = Some(Box::new(remedy));
        self
    }

    pub fn unless(mut self, key: Key) -> Self {
        self.unless = Some(Box::new(key));
        self
    }

    pub fn in_key(mut self) -> Self {
        self.in_key = true;
        self
    }
}

/// An attribute at fault becomes unknown, so that checks across fields do not report it again.
pub fn decode(schema: &Schema, value: &Value) -> (Attributes, Vec<Problem>) {
    let mut decoder = Decoder::default();
    decoder.field("", schema.root(), value, Marks::NONE, false);
    (decoder.attributes, decoder.problems)
}

#[derive(Default)]
struct Decoder {
    attributes: Attributes,
    problems: Vec<Problem>,
}

fn join(path: &str, name: &str) -> String {
    if path.is_empty() { name.to_owned() } else { format!("{path}.{name}") }
}

impl Decoder {
    fn field(&mut self, path: &str, field: &Field, value: &Value, outer: Marks, in_props: bool) {
        let marks = outer | value.marks;
        if value.is_null() {
            return;
        }
        if !field.is_branch() || value.is_unknown() {
            return self.attribute(path, field, value, marks, in_props);
        }
        match (&field.ty, &value.data) {
            (Type::Open, Data::Map(entries)) => {
                // A secret must arrive as it is.
                let ty = if field.write_only { Type::Text(super::Format::Exact) } else { Type::TEXT };
                let text = Field { write_only: field.write_only, ..Field::new(field.name, ty, "") };
                for (key, value) in entries.iter().filter(|(_, value)| !value.is_null()) {
                    // Proxmox spells a boolean as 0 or 1. A setting does not go to Proxmox.
                    let switch = value.as_bool().filter(|_| field.mode != FieldMode::Setting);
                    let value = switch.map_or(value.clone(), |on| Value::from(i64::from(on)).marked(value.marks));
                    self.attribute(&join(path, key), &text, &value, marks, false);
                }
            }
            (_, Data::Map(entries)) => self.entries(path, field, entries, marks),
            (Type::Props(fields), Data::List(_)) => {
                match fields.iter().find(|child| matches!(child.ty, Type::List(..))) {
                    Some(list) => self.field(&join(path, list.name), list, value, marks, true),
                    None => self.mismatch(path, "a map", value, marks, None),
                }
            }
            (Type::Props(_), _) => self.property_string(path, field, value, marks),
            _ => self.mismatch(path, "a map", value, marks, None),
        }
    }

    fn property_string(&mut self, path: &str, field: &Field, value: &Value, marks: Marks) {
        let properties = field.properties(&value.to_text().unwrap_or_default());
        let name = |key: &str| field.children().iter().find(|child| child.wire == key).map(|child| child.name);
        let entries: Option<BTreeMap<String, Value>> =
            properties.iter().map(|(key, text)| Some((name(key)?.to_owned(), text.into()))).collect();
        match entries {
            Some(entries) if entries.len() == properties.iter().count() => self.entries(path, field, &entries, marks),
            _ => {
                let keys: Vec<&str> = field.children().iter().take(6).map(|child| child.name).collect();
                self.mismatch(path, &format!("a map with keys such as {}", keys.join(", ")), value, marks, None);
            }
        }
    }

    fn entries(&mut self, path: &str, field: &Field, entries: &BTreeMap<String, Value>, marks: Marks) {
        for (name, value) in entries {
            let child_path = join(path, name);
            match field.child(name) {
                None => self.problems.push(unknown_key(path, field, name, marks)),
                Some(child) if child.mode == FieldMode::Computed && !value.is_null() => {
                    let message = format!("`{child_path}` is computed and cannot be declared");
                    self.problems.push(Problem::new(child_path, message).in_key());
                }
                Some(child) => {
                    if matches!(field.ty, Type::Slots(_)) && child.is_branch() && !value.is_null() {
                        self.attributes.set(&child_path, true);
                    }
                    let value = without_options_of_other_slots(field, child, value);
                    self.field(&child_path, child, &value, marks, matches!(field.ty, Type::Props(_)));
                }
            }
        }
        for child in field.children().iter().filter(|child| child.implied) {
            self.attributes.entry(join(path, child.name)).or_insert(true.into());
        }
        for child in field.children().iter().filter(|child| child.required) {
            if entries.get(child.name).is_none_or(Value::is_null) {
                let message = format!("`{}` is required", join(path, child.name));
                self.problems.push(Problem::new(path, message).hint(child.doc).in_key());
                self.attributes.set(join(path, child.name), Value::unknown(child.name));
            }
        }
    }

    fn attribute(&mut self, path: &str, field: &Field, value: &Value, marks: Marks, in_props: bool) {
        let mut marks = marks | value.deep_marks();
        marks.sensitive |= field.write_only;
        if marks.ephemeral && !field.write_only && !field.takes_ephemeral {
            self.problems.push(Problem::new(path, format!("an ephemeral value cannot reach `{path}`, which is kept")));
        }
        let rows = if field.keeps_known_parts { Some(value.unmarked()) } else { self.rows(path, field, value, marks) };
        let accepted = match rows.map_or_else(|| field.ty.accept(value), Ok) {
            Ok(accepted) => accepted,
            Err((expected, nearest)) => return self.mismatch(path, &expected, value, marks, nearest),
        };
        // A property string has no quoting: a comma would start another option. Exact text is encoded.
        let is_encoded = matches!(field.ty, Type::Text(super::Format::Exact));
        if in_props && !is_encoded && field.mode == FieldMode::Managed && field.ty.write(&accepted).contains(',') {
            return self.mismatch(path, "a value without a comma", value, marks, None);
        }
        if field.required && is_blank(&accepted) {
            return self.mismatch(path, "a value", value, marks, None);
        }
        self.attributes.set(path, accepted.marked(marks));
    }

    /// The value of an attribute that holds rows, if it has their shape. One map counts as a list of one, as one HCL block does.
    fn rows(&mut self, path: &str, field: &Field, value: &Value, marks: Marks) -> Option<Value> {
        let faults = self.problems.len();
        let rows = match (&field.ty, &value.data) {
            (Type::Rows(_), Data::Map(_)) => Value::list([self.row(path, field, value, marks)]),
            (Type::Rows(_), Data::List(items) | Data::Set(items)) => {
                let declared = items.iter().enumerate().filter(|(_, item)| !item.is_null());
                Value::list(declared.map(|(index, item)| self.row(&join(path, &index.to_string()), field, item, marks)))
            }
            (Type::Keyed(format, _), Data::Map(entries)) => {
                let mut rows = BTreeMap::new();
                for (key, item) in entries.iter() {
                    let row = self.row(&join(path, key), field, item, marks);
                    if let Some(expected) = format.fault(key) {
                        self.mismatch(path, &format!("keys that are {expected}"), &key.as_str().into(), marks, None);
                    } else if rows.insert(format.fold(key).into_owned(), row).is_some() {
                        self.mismatch(path, "each key once", &key.as_str().into(), marks, None);
                    }
                }
                Value::map(rows)
            }
            _ => return None,
        };
        Some(match rows.awaits() {
            _ if self.problems.len() > faults => Value::unknown(path),
            Some(name) => Value::unknown(name.clone()),
            None => rows,
        })
    }

    fn row(&mut self, path: &str, field: &Field, value: &Value, marks: Marks) -> Value {
        let (mut inner, columns) = (Self::default(), field.ty.columns().to_vec());
        match &value.data {
            Data::Unknown(_) => return value.unmarked(),
            Data::String(_) => {
                inner.field(path, &Field::new(field.name, Type::Props(columns), ""), value, marks, false)
            }
            _ => inner.field(path, &Field::new(field.name, Type::Object(columns), ""), value, marks, false),
        }
        self.problems.append(&mut inner.problems);
        field.ty.row(|column| inner.attributes.get(&join(path, column.name)).map(Value::unmarked))
    }

    fn mismatch(&mut self, path: &str, expected: &str, value: &Value, marks: Marks, nearest: Option<&str>) {
        let shown = value.to_string();
        let found = if marks.is_secret() || shown.len() > 80 { value.type_name() } else { &shown };
        let subject = if path.is_empty() { String::new() } else { format!("`{path}`: ") };
        let mut problem = Problem::new(path, format!("{subject}expected {expected}, found {found}"));
        problem.hint = nearest.filter(|_| !marks.is_secret()).map(|word| format!("did you mean `{word}`?"));
        self.problems.push(problem);
        self.attributes.set(path, Value::unknown(path));
    }
}

/// A slot may have null for an option that only other slots take, so that one expression can serve any slot.
fn without_options_of_other_slots<'a>(slots: &Field, slot: &Field, value: &'a Value) -> Cow<'a, Value> {
    let is_of_others = |(name, member): &(&String, &Value)| {
        member.is_null() && slot.child(name).is_none() && slots.children().iter().any(|it| it.child(name).is_some())
    };
    match value.as_map() {
        Some(entries) if matches!(slots.ty, Type::Slots(_)) && entries.iter().any(|entry| is_of_others(&entry)) => {
            let own = entries.iter().filter(|entry| !is_of_others(entry));
            Cow::Owned(Value::map(own.map(|(name, member)| (name.clone(), member.clone()))).marked(value.marks))
        }
        _ => Cow::Borrowed(value),
    }
}

fn unknown_key(path: &str, field: &Field, name: &str, marks: Marks) -> Problem {
    let place = if path.is_empty() { field.name } else { path };
    if marks.is_secret() {
        return Problem::new(path, format!("the sensitive value of `{place}` has a key that is not known there"));
    }
    let declared = || field.children().iter().filter(|child| child.mode != FieldMode::Computed);
    let renamed = declared().find(|child| child.wire == name).map(|child| child.name);
    let nested = declared().find(|child| child.child(name).is_some()).map(|child| child.name);
    let labels = || declared().map(Field::label).collect::<Vec<_>>().join(", ");
    let hint = match (renamed.or_else(|| nearest(name, declared().map(|child| child.name))), nested) {
        _ if matches!(field.ty, Type::Slots(_)) => format!("the slots are {}", labels()),
        (_, Some(parent)) if renamed.is_none() => format!("`{name}` belongs under `{parent}`"),
        (Some(known), _) => format!("did you mean `{known}`?"),
        _ if field.child("extra").is_some() => "an option that pxctl does not know goes under `extra`".to_owned(),
        _ => format!("the keys are {}", labels()),
    };
    Problem::new(join(path, name), format!("unknown key `{name}` in `{place}`")).hint(hint).in_key()
}
