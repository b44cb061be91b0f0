//! The outputs that a plan changes.

use serde_json::Value as Json;

use super::plan::{Row, aligned};
use super::style::{BOLD, look, paint, safe};
use super::values::line_diff;
use crate::model::{Secrets, Value};
use crate::plan::{Action, OutputChange};

/// A longer value is shown line by line.
const LONGEST_INLINE: usize = 100;

/// One side of a change, without secrets. `null` stands for an output that is not there.
pub fn side(value: &Option<Value>, secrets: &Secrets) -> Json {
    secrets.scrub_json(value.as_ref().map(Value::to_redacted_json).unwrap_or_default())
}

fn row(OutputChange { name, before, after }: &OutputChange, secrets: &Secrets) -> Row {
    let short = |value: &Value| safe(secrets.scrub(&value.to_string()));
    let (action, value) = match (before, after) {
        (Some(before), Some(after)) => (Action::Update, format!("{} → {}", short(before), short(after))),
        (None, after) => (Action::Create, after.as_ref().map(short).unwrap_or_default()),
        (_, None) => (Action::Destroy, "(removed)".to_owned()),
    };
    let mut row = Row { path: format!("{} {}", look(action).0, safe(name)), value, remarks: vec![], below: vec![] };
    if row.value.chars().count() > LONGEST_INLINE {
        let lines = |value: &Option<Value>| match side(value, secrets) {
            Json::Null => String::new(),
            Json::String(text) => text,
            json => format!("{json:#}"),
        };
        row.value.clear();
        row.below = line_diff(&lines(before), &lines(after));
    }
    row
}

/// The section of a plan's text, after an empty line. Empty if no output changes.
pub fn changed_outputs(changes: &[OutputChange], secrets: &Secrets) -> String {
    if changes.is_empty() {
        return String::new();
    }
    let lines = aligned(changes.iter().map(|change| row(change, secrets)).collect());
    let lines: String = lines.iter().map(|line| format!("      {line}\n")).collect();
    format!("\n  {}\n{lines}", paint(BOLD, "Outputs"))
}
