//! Between Proxmox's JSON objects and attributes, for all that is not a guest's config.

use std::collections::BTreeMap;

use super::{AttributeDiff, Step};
use crate::model::Value;
use crate::pve::{Json, JsonExt};
use crate::schema::{Attributes, Field, FieldMode, Type};

/// An option as it would be sent. Proxmox returns some lists as arrays and some property strings as objects.
pub fn text(json: &Json) -> Option<String> {
    match json {
        Json::Array(items) => Some(items.iter().filter_map(text).collect::<Vec<_>>().join(",")),
        Json::Object(pairs) => {
            // A comma would end the property, so a list within one has semicolons.
            let property =
                |value: &Json| if value.is_array() { Some(text(value)?.replace(',', ";")) } else { text(value) };
            let pairs = pairs.iter().filter_map(|(key, value)| Some(format!("{key}={}", property(value)?)));
            Some(pairs.collect::<Vec<_>>().join(","))
        }
        _ => json.as_text().map(Into::into),
    }
}

/// One row of `ty`, from an object or a property string.
pub fn row(ty: &Type, json: &Json) -> Value {
    match json.as_str() {
        Some(properties) => ty.parse_row(properties),
        None => ty.read_row(|wire| json.get(wire).and_then(text)),
    }
}

/// Adds the attributes of `fields` that `json` has, each path starting with `prefix`.
pub fn read(attributes: &mut Attributes, prefix: &str, fields: &[Field], json: &Json) {
    for (field, value) in fields.iter().filter_map(|field| Some((field, json.get(field.wire)?))) {
        let path = format!("{prefix}{}", field.name);
        match (&field.ty, text(value)) {
            (Type::Rows(_), _) if value.rows().is_empty() => {}
            (Type::Rows(_), _) => {
                attributes.set(path, Value::list(value.rows().iter().map(|json| row(&field.ty, json))))
            }
            (Type::Set(_, separator @ Type::BETWEEN_ITEMS), _) => {
                let items: Vec<String> = value.rows().iter().filter_map(text).collect();
                attributes.read(&path, field, &items.join(&separator.to_string()));
            }
            (_, Some(text)) if !text.trim().is_empty() => attributes.read(&path, field, &text),
            _ => {}
        }
    }
}

/// How a call is told to unset an option.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Reset {
    /// It is named in the parameter `delete`.
    Delete,
    /// The same, where that parameter is an array.
    DeleteEach,
    /// It is sent as its default, or else as empty text.
    Blank,
}

/// Makes `step` carry those `changes` that are to `fields`, whose paths start with `prefix`. A property string is
/// replaced whole, so it is rebuilt from the one in `present`.
pub fn carry<'a>(
    step: &mut Step,
    (prefix, fields): (&str, &[Field]),
    present: &Json,
    changes: impl IntoIterator<Item = &'a AttributeDiff>,
    reset: Reset,
) {
    let mut by_field: BTreeMap<usize, Vec<(&str, &AttributeDiff)>> = BTreeMap::new();
    for change in changes {
        let Some(path) = change.path.strip_prefix(prefix) else { continue };
        let (name, key) = path.split_once('.').unwrap_or((path, ""));
        let is_sent =
            |field: &Field| field.name == name && !matches!(field.mode, FieldMode::Setting | FieldMode::Computed);
        if let Some(index) = fields.iter().position(is_sent) {
            by_field.entry(index).or_default().push((key, change));
        }
    }
    let mut deleted = Vec::new();
    for (field, edits) in by_field.iter().filter_map(|(index, edits)| Some((fields.get(*index)?, edits))) {
        let values = spell(field, present, edits);
        match reset {
            _ if !values.is_empty() => step.request.params.extend(values.into_iter().map(|v| (field.wire.into(), v))),
            Reset::Delete => deleted.push(field.wire),
            Reset::DeleteEach => step.request.params.push(("delete".into(), field.wire.into())),
            Reset::Blank => step.request.params.push((field.wire.into(), field.default.unwrap_or_default().into())),
        }
        for (key, change) in edits {
            step.writes.push(change.path.clone());
            if field.write_only || field.child(key).is_some_and(|child| child.write_only) {
                step.assumes.set(&change.path, change.after.clone().unwrap_or(Value::NULL));
            }
        }
    }
    step.request.params.extend((!deleted.is_empty()).then(|| ("delete".to_owned(), deleted.join(","))));
}

/// The values of an option: none to unset it, and several for an array.
fn spell(field: &Field, present: &Json, edits: &[(&str, &AttributeDiff)]) -> Vec<String> {
    let whole = edits.first().and_then(|(_, change)| change.after.as_ref());
    match &field.ty {
        Type::Props(_) => {
            let mut properties = field.properties(&present.get(field.wire).and_then(text).unwrap_or_default());
            for (child, change) in edits.iter().filter_map(|(key, change)| Some((field.child(key)?, change))) {
                match &change.after {
                    Some(value) => properties.set(child.wire, child.ty.write(value)),
                    None => _ = properties.remove(child.wire),
                }
            }
            Vec::from_iter((!properties.is_empty()).then(|| properties.to_string()))
        }
        Type::Rows(_) => {
            let string = |row: &Value| {
                let pairs = field.ty.write_row(row).into_iter().map(|(key, value)| format!("{key}={value}"));
                pairs.collect::<Vec<_>>().join(",")
            };
            whole.and_then(Value::as_items).unwrap_or_default().iter().map(string).collect()
        }
        Type::Set(item, Type::BETWEEN_ITEMS) => {
            whole.and_then(Value::as_items).unwrap_or_default().iter().map(|value| item.write(value)).collect()
        }
        _ => Vec::from_iter(whole.map(|value| field.ty.write(value))),
    }
}

impl AttributeDiff {
    pub fn is_unknown(&self) -> bool {
        self.after.as_ref().is_some_and(Value::is_unknown)
    }
}
