//! A plan as JSON. Fields may be added to this format, and none is ever changed.

use serde::Serialize;
use serde_json::{Map, Value as Json};

use super::checks::check_json;
use super::outputs::side;
use super::{CommandLine, explanation, note_text, reason_lines};
use crate::model::{Secrets, Value};
use crate::plan::{Action, Approval, Change, Plan, Reason};
use crate::resource::{AttributeDiff, Impact};

#[derive(Serialize)]
struct Document<'a> {
    format_version: u32,
    stack: &'a str,
    summary: std::collections::BTreeMap<Action, usize>,
    #[serde(skip_serializing_if = "Option::is_none")]
    approval: Option<Approval>,
    #[serde(skip_serializing_if = "<[String]>::is_empty")]
    drained: &'a [String],
    changes: Vec<Entry>,
    notes: Vec<Note>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    checks: Vec<Json>,
    outputs: Map<String, Json>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    output_changes: Vec<ChangedOutput<'a>>,
}

#[derive(Serialize)]
struct ChangedOutput<'a> {
    name: &'a str,
    before: Json,
    after: Json,
}

#[derive(Default, Serialize)]
struct Entry {
    address: String,
    action: Option<Action>,
    #[serde(skip_serializing_if = "Option::is_none")]
    from: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    vmid: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    node: Option<String>,
    #[serde(skip_serializing_if = "String::is_empty")]
    reason: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    code: Option<&'static str>,
    needs: Vec<String>,
    attributes: Vec<Attribute>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    loses: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    drops: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    activates: Vec<Attribute>,
}

#[derive(Serialize)]
struct Attribute {
    path: String,
    before: Json,
    after: Json,
    impact: Impact,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    drift: bool,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    default: bool,
}

#[derive(Serialize)]
struct Note {
    address: String,
    text: String,
}

fn entry(change: &Change, secrets: &Secrets) -> Entry {
    let diff = &change.diff;
    let attribute = |attribute: &AttributeDiff| Attribute {
        path: attribute.path.clone(),
        before: secrets.scrub_json(attribute.before.as_ref().map(Value::to_redacted_json).unwrap_or_default()),
        after: attribute.after.as_ref().map(Value::to_redacted_json).unwrap_or_default(),
        impact: attribute.impact,
        drift: attribute.drift,
        default: attribute.implied,
    };
    // A new slot shows in its attributes.
    let attributes = |attributes: &[AttributeDiff]| {
        attributes
            .iter()
            .filter(|attribute| attribute.after.is_none() || !change.is_slot(&attribute.path))
            .map(attribute)
            .collect()
    };
    let mut reasons = explanation(change, &CommandLine);
    reasons.extend(diff.pending_work.iter().chain(&diff.interruption).cloned());
    Entry {
        address: change.address.to_string(),
        action: Some(change.shown_action()),
        from: change.from.as_ref().map(ToString::to_string),
        vmid: change.key.as_ref().and_then(|key| key.vmid()),
        node: change.node.clone(),
        reason: secrets.scrub(&reasons.join("; ")),
        code: change.code(),
        needs: change.missing().map(ToString::to_string).collect(),
        attributes: attributes(&diff.attributes),
        loses: diff.losses.iter().map(|loss| secrets.scrub(&loss.to_string())).collect(),
        drops: diff.detachments.iter().map(|what| secrets.scrub(what)).collect(),
        activates: attributes(&diff.foreign),
    }
}

pub fn plan_json(plan: &Plan, approval: Option<&Approval>, secrets: &Secrets) -> String {
    super::pretty_json(&document(plan, approval, secrets))
}

pub(super) fn document<'a>(plan: &'a Plan, approval: Option<&Approval>, secrets: &Secrets) -> impl Serialize + use<'a> {
    let waiting = plan.shown_waiting().map(|waiting| {
        let reason = Reason::AwaitsValue(waiting.awaits.clone());
        Entry {
            address: waiting.name.clone(),
            action: Some(Action::Deferred),
            reason: reason_lines(&reason, &CommandLine).join("; "),
            code: Some(reason.code()),
            ..Entry::default()
        }
    });
    Document {
        format_version: 1,
        stack: &plan.stack,
        summary: plan.summary(),
        approval: approval.cloned(),
        drained: &plan.drained,
        changes: plan.shown().map(|change| entry(change, secrets)).chain(waiting).collect(),
        notes: plan
            .notes()
            .map(|(address, note)| Note {
                address: address.to_string(),
                text: secrets.scrub(&note_text(note, &CommandLine)),
            })
            .collect(),
        checks: plan.checks.iter().map(|check| check_json(check, secrets)).collect(),
        outputs: plan.outputs.iter().map(|(name, value)| (name.clone(), value.to_redacted_json())).collect(),
        output_changes: plan
            .output_changes
            .iter()
            .map(|change| ChangedOutput {
                name: &change.name,
                before: side(&change.before, secrets),
                after: side(&change.after, secrets),
            })
            .collect(),
    }
}
