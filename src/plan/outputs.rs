//! How the outputs of a plan differ from those that the last apply stored.

use std::collections::BTreeMap;

use crate::model::{Marks, Value};
use crate::state::Output;

/// An output that comes, goes or gets another value.
pub struct OutputChange {
    pub name: String,
    pub before: Option<Value>,
    pub after: Option<Value>,
}

/// The outputs that differ. No secret is stored, so one that only has another value is not among them.
pub fn output_changes(stored: &BTreeMap<String, Output>, planned: &BTreeMap<String, Value>) -> Vec<OutputChange> {
    let mut changes = Vec::new();
    for (name, after) in planned {
        let earlier = stored.get(name);
        if earlier.is_some_and(|earlier| earlier.value == after.to_redacted_json()) {
            continue;
        }
        // What has become a secret was one before too.
        let marks = if after.deep_marks().is_secret() { Marks::SENSITIVE } else { Marks::NONE };
        let before = earlier.map(|earlier| Value::from_json(&earlier.value).marked(marks));
        changes.push(OutputChange { name: name.clone(), before, after: Some(after.clone()) });
    }
    for (name, earlier) in stored.iter().filter(|(name, _)| !planned.contains_key(*name)) {
        changes.push(OutputChange { name: name.clone(), before: Some(Value::from_json(&earlier.value)), after: None });
    }
    changes.sort_by(|left, right| left.name.cmp(&right.name));
    changes
}
