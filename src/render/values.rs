//! Values as people read them.

use std::collections::BTreeMap;

use similar::{ChangeTag, TextDiff};

use super::style::{DIM, GREEN, RED, paint, safe};
use crate::model::{Data, Value};
use crate::schema::{Field, Type};
use crate::state::Output;

/// Longer text gets lines of its own.
const LONGEST_INLINE: usize = 100;

/// Without the quotes and brackets that a person does not need.
pub fn inline(value: &Value) -> String {
    match &value.data {
        _ if value.deep_marks().is_secret() => Value::SENSITIVE_TEXT.to_owned(),
        Data::String(text) if !text.is_empty() => safe(text),
        Data::List(items) if !items.is_empty() => items.iter().map(inline).collect::<Vec<_>>().join(", "),
        _ => safe(value),
    }
}

/// The lines of a value that is better shown by the line: notes, or a list of keys.
pub fn long(value: &Value) -> Option<String> {
    match &value.data {
        _ if value.deep_marks().is_secret() => None,
        Data::String(text) if text.contains('\n') => Some(text.to_string()),
        Data::List(items) if inline(value).len() > LONGEST_INLINE => {
            Some(items.iter().map(inline).collect::<Vec<_>>().join("\n"))
        }
        _ => None,
    }
}

/// The lines of an attribute that holds rows, one for each.
pub fn tabular(ty: &Type, value: &Value) -> Option<String> {
    let cells = |row: &Value| {
        let cell = |field: &Field| Some(format!("{} {}", field.name, inline(row.as_map()?.get(field.name)?)));
        ty.columns().iter().filter_map(cell).collect::<Vec<_>>().join(", ")
    };
    let lines: Vec<String> = match (ty, &value.data) {
        _ if value.deep_marks().is_secret() => return None,
        (Type::Rows(_), Data::List(rows)) => rows.iter().map(cells).collect(),
        (Type::Keyed(..), Data::Map(rows)) => rows.iter().map(|(key, row)| format!("{key}  {}", cells(row))).collect(),
        _ => return None,
    };
    Some(lines.join("\n"))
}

/// The lines that differ, with two on either side.
pub fn line_diff(before: &str, after: &str) -> Vec<String> {
    let ended = |text: &str| if text.is_empty() { String::new() } else { format!("{text}\n") };
    let (before, after) = (ended(before), ended(after));
    let diff = TextDiff::from_lines(&before, &after);
    let mut lines = Vec::new();
    for group in diff.grouped_ops(2) {
        lines.extend((!lines.is_empty()).then(|| paint(DIM, "  …")));
        for change in group.iter().flat_map(|operation| diff.iter_changes(operation)) {
            let text = safe(change.value().trim_end_matches(['\n', '\r']));
            lines.push(match change.tag() {
                ChangeTag::Delete => paint(RED, format!("- {text}").trim_end()),
                ChangeTag::Insert => paint(GREEN, format!("+ {text}").trim_end()),
                ChangeTag::Equal => paint(DIM, format!("  {text}").trim_end()),
            });
        }
    }
    lines
}

pub fn output_lines(outputs: &BTreeMap<String, Output>) -> String {
    let width = outputs.keys().map(|name| name.chars().count()).max().unwrap_or(0);
    let line = |(name, output): (&String, &Output)| {
        let shown = if output.value == Value::SENSITIVE_TEXT {
            Value::SENSITIVE_TEXT.to_owned()
        } else {
            safe(Value::from_json(&output.value))
        };
        format!("{:width$} = {shown}\n", safe(name))
    };
    outputs.iter().map(line).collect()
}
