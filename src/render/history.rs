//! The history as text and as JSON.

use serde_json::{Value as Json, json};

use super::style::{BOLD, DIM, RED, YELLOW, paint, pretty_json, safe, table};
use super::values::inline;
use crate::model::Value;
use crate::state::{AttributeChange, HistoryEntry};

/// `--format json` has the whole value.
const LONGEST_VALUE: usize = 70;

fn shown(json: &Json) -> String {
    match inline(&Value::from_json(json)) {
        _ if json.is_null() => "(unset)".to_owned(),
        text if text.chars().count() > LONGEST_VALUE => text.chars().take(LONGEST_VALUE - 1).chain(['…']).collect(),
        text => text,
    }
}

fn entry(history_entry: &HistoryEntry) -> String {
    let vmid =
        history_entry.key.as_ref().and_then(|key| key.vmid()).map(|vmid| format!(" ({vmid})")).unwrap_or_default();
    let from = history_entry.from.as_ref().map(|from| format!(", was {}", safe(from))).unwrap_or_default();
    let (time, who) = (safe(&history_entry.time).replace('T', " ").replace('Z', " UTC"), safe(&history_entry.person));
    let mut text = format!(
        "{}  {} {}{vmid}{from}  by {who} {}\n",
        paint(DIM, time),
        safe(&history_entry.action),
        paint(BOLD, safe(&history_entry.address)),
        paint(DIM, format!("as {}", safe(&history_entry.actor)))
    );
    let row = |AttributeChange { path, before, after }: &AttributeChange| match history_entry.action.as_str() {
        "create" | "snapshot" | "rollback" | "delete_snapshot" | "backup" | "restore" => {
            [format!("  {path}"), shown(after)]
        }
        _ => [format!("  {path}"), format!("{} → {}", shown(before), shown(after))],
    };
    text += &table(history_entry.attributes.iter().map(row));
    match history_entry.outcome.as_deref() {
        Some("ok") => text,
        Some(why) => format!("{text}    {} {}\n", paint(RED, "not done:"), safe(why)),
        None => format!("{text}    {}\n", paint(YELLOW, "no outcome: that run is still at work, or was cut off")),
    }
}

pub fn history_text(history_entries: &[HistoryEntry]) -> String {
    history_entries.iter().map(entry).collect()
}

pub fn history_json(stack: &str, history_entries: &[HistoryEntry]) -> String {
    let entry =
        |HistoryEntry { time, person, actor, action, address, from, key, attributes, outcome, .. }: &HistoryEntry| {
            let vmid = key.as_ref().and_then(|key| key.vmid());
            json!({
                "time": time, "person": person, "user": actor, "action": action, "address": address, "from": from,
                "vmid": vmid, "attributes": attributes, "outcome": outcome,
            })
        };
    pretty_json(
        &json!({ "format_version": 1, "stack": stack, "changes": history_entries.iter().map(entry).collect::<Json>() }),
    )
}
