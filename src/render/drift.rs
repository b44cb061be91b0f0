//! The drift of one object, as `status`, `accept` and `watch` all show it.

use serde_json::{Value as Json, json};

use super::style::safe;
use super::values::inline;
use super::{CommandLine, reason_lines};
use crate::model::{Secrets, Value};
use crate::plan::{Condition, OwnedObject, Reason};
use crate::resource::{AnyKind, AttributeDiff};

/// JSON has the whole value.
const LONGEST_VALUE: usize = 60;

fn value_json(value: &Option<Value>, secrets: &Secrets) -> Json {
    secrets.scrub_json(value.as_ref().map(Value::to_redacted_json).unwrap_or_default())
}

fn value_text(value: &Option<Value>, secrets: &Secrets) -> String {
    // Scrubbing comes first, since escaping or cutting a secret would keep it from being found.
    let text = match value_json(value, secrets) {
        Json::Null => "(unset)".to_owned(),
        json => inline(&Value::from_json(&json)),
    };
    if text.chars().count() > LONGEST_VALUE {
        text.chars().take(LONGEST_VALUE - 1).chain(['…']).collect()
    } else {
        text
    }
}

/// The rules or entries of a value that holds such rows.
fn rows(value: &Option<Value>) -> Vec<(Option<&String>, &Value)> {
    let listed = value.iter().flat_map(Value::as_items).flatten().map(|row| (None, row));
    let keyed = value.iter().flat_map(Value::as_map).flatten().map(|(key, row)| (Some(key), row));
    listed.chain(keyed).filter(|(_, row)| row.as_map().is_some()).collect()
}

/// From the manifest's value to the cluster's: `2 → 4`. Rows are only counted.
pub fn change_text(kind: &dyn AnyKind, attribute: &AttributeDiff, secrets: &Secrets) -> String {
    let is_slot = kind.schema().field(&attribute.path).is_some_and(|field| field.slots.is_some());
    if is_slot && attribute.before.is_none() {
        return "(removed)".to_owned();
    }
    let (declared, actual) = (rows(&attribute.after), rows(&attribute.before));
    if declared.is_empty() && actual.is_empty() {
        return format!("{} → {}", value_text(&attribute.after, secrets), value_text(&attribute.before, secrets));
    }
    let differing = actual.iter().filter(|row| !declared.contains(row)).count();
    format!("({} declared; the cluster has {}, of which {differing} new or changed)", declared.len(), actual.len())
}

pub fn reason_text(reason: &Reason, secrets: &Secrets) -> String {
    let lines = match reason {
        Reason::MarkerLost(_) => vec!["it has lost its marker; `pxctl plan` says how to take it back".to_owned()],
        Reason::AwaitsValue(awaits) => vec![format!("it cannot be compared until {awaits} is known")],
        _ => reason_lines(reason, &CommandLine),
    };
    secrets.scrub(&lines.join("; "))
}

/// Why it is lost or unknown, or else each value that has drifted.
pub fn summary(object: &OwnedObject, secrets: &Secrets) -> String {
    match &object.condition {
        Condition::Lost(reason) | Condition::Unknown(reason) => safe(reason_text(reason, secrets)),
        Condition::Owned(inspection) => {
            let paths = inspection.drifted_paths();
            let shown = inspection.drift.iter().filter(|attribute| paths.contains(&attribute.path.as_str()));
            let parts =
                shown.map(|it| format!("{} {}", safe(secrets.scrub(&it.path)), change_text(object.kind, it, secrets)));
            parts.collect::<Vec<_>>().join("; ")
        }
    }
}

/// The fields that every object has in JSON.
pub fn object_json(object: &OwnedObject, secrets: &Secrets) -> Json {
    let inspection = object.inspection();
    let value = |it: &AttributeDiff| json!({ "path": it.path, "declared": value_json(&it.after, secrets), "actual": value_json(&it.before, secrets) });
    let (condition, reason) = match &object.condition {
        Condition::Owned(inspection) if inspection.instance.is_none() => ("undeclared", None),
        Condition::Owned(inspection) if inspection.drift.is_empty() => ("ok", None),
        Condition::Owned(_) => ("drifted", None),
        Condition::Lost(reason) => ("lost", Some(reason)),
        Condition::Unknown(reason) => ("unknown", Some(reason)),
    };
    json!({
        "address": object.address,
        "vmid": object.key.vmid(),
        "condition": condition,
        "reason": reason.map(|reason| reason_text(reason, secrets)),
        "code": reason.map(Reason::code),
        "drift": inspection.map(|it| it.drifted_paths()).unwrap_or_default(),
        "values": inspection.iter().flat_map(|it| &it.drift).map(value).collect::<Json>(),
    })
}
