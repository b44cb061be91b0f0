//! Reading recorded replies, which Proxmox does not hold to its own schema.

use serde_json::Value;

use crate::sandbox::text::{Map, join};

/// The items of a list. Anything else has none.
pub fn rows(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

/// A value as a request would spell it: a list as repeated parameters, and an object as a property string.
pub fn spelled(value: &Value) -> String {
    let property = |(name, value): (&String, &Value)| format!("{name}={}", spelled(value).replace('\0', ";"));
    match value {
        Value::Null => String::new(),
        Value::Bool(flag) => u8::from(*flag).to_string(),
        Value::Number(number) => number.to_string(),
        Value::String(text) => text.clone(),
        Value::Array(items) => join(items.iter().map(spelled), "\0"),
        Value::Object(members) => join(members.iter().map(property), ","),
    }
}

/// One column of a row, or empty if it has none.
pub fn text(row: &Value, column: &str) -> String {
    spelled(&row[column])
}

pub fn number(row: &Value, column: &str) -> Option<u64> {
    row[column].as_u64().or_else(|| text(row, column).parse::<f64>().ok().map(|number| number as u64))
}

pub fn vmid(row: &Value) -> Option<u32> {
    text(row, "vmid").parse().ok()
}

pub fn flag(row: &Value, column: &str) -> bool {
    number(row, column).is_some_and(|number| number != 0)
}

/// The columns of a row that have a value, but for those that are `derived`.
pub fn options(row: &Value, derived: &[&str]) -> Map {
    let columns = row.as_object().into_iter().flatten().filter(|(name, _)| !derived.contains(&name.as_str()));
    columns.map(|(name, value)| (name.clone(), spelled(value))).filter(|(_, text)| !text.is_empty()).collect()
}
