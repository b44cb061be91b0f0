//! What there is to say about drained nodes.

use serde_json::json;

use super::events::line;
use super::style::{YELLOW, paint, safe, shell_word};
use crate::engine::DrainOutcome;
use crate::plan::Plan;

/// How many guests a sentence names before it only counts the rest.
const MOST_NAMED: usize = 10;

fn some_of(names: Vec<String>) -> String {
    match names.split_at_checked(MOST_NAMED) {
        Some((first, rest)) if !rest.is_empty() => format!("{} and {} more", first.join(", "), rest.len()),
        _ => names.join(", "),
    }
}

/// A line for each node that a plan keeps off.
pub(super) fn reminders(plan: &Plan) -> String {
    let reminder = |node: &String| {
        let text = format!("Node {} is drained until `pxctl drain {} --undo`.", safe(node), safe(shell_word(node)));
        paint(YELLOW, text) + "\n"
    };
    plan.drained.iter().map(reminder).collect()
}

pub fn outcome_text(node: &str, DrainOutcome { remaining, others, .. }: &DrainOutcome) -> String {
    let node = safe(node);
    let mut text = match &remaining[..] {
        [] => format!("None of the stack's guests is on {node}, and applies keep off it.\n"),
        some => {
            let names = some_of(some.iter().map(safe).collect());
            format!("{} Applies put nothing new there.\n", paint(YELLOW, format!("Still on {node}: {names}.")))
        }
    };
    if !others.is_empty() {
        let vmids = some_of(others.iter().map(|key| key.id().to_owned()).collect());
        text += &paint(YELLOW, format!("Guests on {node} that are not this stack's: {vmids}."));
        text += "\n";
    }
    text
}

pub fn outcome_event(node: &str, DrainOutcome { remaining, others, .. }: &DrainOutcome) -> String {
    let others: Vec<u32> = others.iter().filter_map(|key| key.vmid()).collect();
    line("drained", json!({ "node": node, "remaining": remaining, "others": others }))
}

pub fn undone_text(node: &str, was_drained: bool) -> String {
    let node = safe(node);
    if was_drained {
        format!("Node {node} is no longer drained. The next apply brings back the guests whose `node` asks for it.\n")
    } else {
        format!("Node {node} is not drained.\n")
    }
}

pub fn undone_event(node: &str, was_drained: bool) -> String {
    line("undrained", json!({ "node": node, "was_drained": was_drained }))
}
