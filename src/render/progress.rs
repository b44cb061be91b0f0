//! What an apply is doing and has done, as lines.

use std::collections::BTreeMap;

use super::style::{BOLD, DIM, GREEN, RED, YELLOW, paint, safe};
use crate::apply::{Event, Report, Stop};
use crate::plan::Action;

pub(super) fn past(action: Action) -> &'static str {
    match action {
        Action::Create => "created",
        Action::Replace => "replaced",
        Action::Destroy => "destroyed",
        Action::Move => "moved",
        Action::Forget => "forgotten",
        Action::Adopt => "adopted",
        Action::Overwrite => "overwritten",
        Action::Snapshot => "snapshotted",
        Action::Rollback => "rolled back",
        Action::DeleteSnapshot => "snapshot deleted",
        Action::Backup => "backed up",
        Action::Restore => "restored",
        _ => "updated",
    }
}

pub(super) fn word(why: &Stop) -> &'static str {
    match why {
        Stop::Failed { .. } => "failed",
        Stop::Refused(_) => "refused",
        Stop::Deferred(_) => "deferred",
        Stop::Skipped(_) | Stop::Interrupted => "skipped",
    }
}

/// How far an apply has come.
#[derive(Clone, Copy, Default)]
pub struct Position {
    /// The changes that are done or stopped.
    pub ended: usize,
    /// 0 if the work was not announced.
    pub total: usize,
}

/// Nothing for an event that is not worth a line in a log.
pub fn event_line(event: &Event, Position { ended, total }: Position) -> Option<String> {
    Some(match event {
        Event::Doing { address, what } | Event::Result { address, text: what } => {
            format!("{}: {}", safe(address), safe(what))
        }
        Event::Progress { .. } | Event::Stopped { why: Stop::Interrupted, .. } => return None,
        Event::Warning { address, text } => {
            format!("{} {}: {}", paint(YELLOW.bold(), "warning:"), safe(address), safe(text))
        }
        Event::Done { address, action, key, took } => {
            let id = key.and_then(|key| key.vmid()).map(|vmid| format!("VMID {vmid}, ")).unwrap_or_default();
            let position = if total > 1 { format!(", {ended} of {total}") } else { String::new() };
            format!(
                "{}: {} {}{position}",
                safe(address),
                paint(GREEN, past(*action)),
                paint(DIM, format!("({id}{:.1} s)", took.as_secs_f64()))
            )
        }
        Event::Stopped { address, why: Stop::Failed { message, hint } } => {
            let hint =
                hint.iter().flat_map(|hint| hint.lines()).map(|line| format!("\n  {}", safe(line))).collect::<String>();
            format!("{} {}: {}{hint}", paint(RED.bold(), "error:"), safe(address), safe(message))
        }
        Event::Stopped { address, why: why @ (Stop::Refused(text) | Stop::Deferred(text) | Stop::Skipped(text)) } => {
            let style = if matches!(why, Stop::Refused(_)) { RED.bold() } else { YELLOW };
            format!("{} {}: {}", paint(style, format!("{}:", word(why))), safe(address), safe(text))
        }
    })
}

/// How an apply went, unless there is nothing to say. `deferred` counts what the last plan itself left for later.
pub fn report_line(report: &Report, deferred: usize) -> Option<String> {
    let mut sentences = Vec::new();
    if !report.done.is_empty() || !report.stopped.is_empty() {
        sentences.push(tally(report, deferred));
    }
    match report.awaiting_restart.len() {
        0 => {}
        1 => sentences.push(paint(YELLOW, "1 guest awaits a restart.")),
        many => sentences.push(paint(YELLOW, format!("{many} guests await a restart."))),
    }
    (!sentences.is_empty()).then(|| sentences.join(" "))
}

fn tally(report: &Report, deferred: usize) -> String {
    let mut done: BTreeMap<Action, usize> = BTreeMap::new();
    report.done.iter().for_each(|(_, action)| *done.entry(*action).or_default() += 1);
    let mut stopped = BTreeMap::from_iter((deferred > 0).then_some(("deferred", deferred)));
    report.stopped.iter().for_each(|(_, why)| *stopped.entry(word(why)).or_default() += 1);
    let heading = if stopped.is_empty() { "Applied:" } else { "Applied in part:" };
    let done = done.into_iter().map(|(action, number)| match action {
        Action::DeleteSnapshot if number > 1 => ("snapshots deleted", number),
        _ => (past(action), number),
    });
    let counts = done.chain(stopped);
    format!(
        "{} {}.",
        paint(BOLD, heading),
        counts.map(|(word, number)| format!("{number} {word}")).collect::<Vec<_>>().join(", ")
    )
}
