//! An apply as lines of JSON. Events and fields may be added, and none is ever changed.

use std::collections::BTreeMap;
use std::time::SystemTime;

use serde_json::{Value as Json, json};

use super::progress::{Position, word};
use super::style::json_line;
use crate::apply::{Event, Report, Stop};
use crate::model::{Diagnostic, Secrets, Sources};
use crate::plan::{Approval, Plan};
use crate::state::Output;

pub(super) fn line(event: &str, mut fields: Json) -> String {
    fields["format_version"] = 1.into();
    fields["event"] = event.into();
    fields["time"] = humantime::format_rfc3339_millis(SystemTime::now()).to_string().into();
    json_line(&fields)
}

pub fn plan(plan: &Plan, approval: Option<&Approval>, round: usize, secrets: &Secrets) -> String {
    line("plan", json!({ "round": round, "plan": super::json::document(plan, approval, secrets) }))
}

/// Nothing for the bytes of a transfer.
pub fn step(event: &Event, position: Position, secrets: &Secrets) -> Option<String> {
    Some(match event {
        Event::Progress { .. } => return None,
        Event::Doing { address, what } => line("step", json!({ "address": address, "message": secrets.scrub(what) })),
        Event::Result { address, text } => {
            line("result", json!({ "address": address, "message": secrets.scrub(text) }))
        }
        Event::Warning { address, text } => {
            line("warning", json!({ "address": address, "message": secrets.scrub(text) }))
        }
        Event::Done { address, action, key, took } => {
            let (vmid, seconds) = (key.and_then(|key| key.vmid()), took.as_millis() as f64 / 1000.0);
            line(
                "done",
                json!({ "address": address, "action": action, "vmid": vmid, "seconds": seconds, "ended": position.ended, "total": position.total }),
            )
        }
        Event::Stopped { address, why } => {
            let hints = if let Stop::Failed { hint, .. } = why { Vec::from_iter(hint) } else { Vec::new() };
            let hints: Vec<String> = hints.into_iter().map(|hint| secrets.scrub(hint)).collect();
            let message = secrets.scrub(&why.to_string());
            line("stopped", json!({ "address": address, "status": word(why), "message": message, "hints": hints }))
        }
    })
}

pub fn diagnostic(diagnostic: &Diagnostic, sources: &Sources, secrets: &Secrets) -> String {
    let mut fields = json!({ "message": secrets.scrub(&diagnostic.message) });
    match diagnostic.span.and_then(|span| Some((sources.get(span.file)?, span))) {
        // A hint there may quote the manifest's line, with secrets that only their place gives away.
        Some((file, span)) => {
            let place = file.locate(span.start);
            fields["file"] = file.path.to_string_lossy().into();
            (fields["line"], fields["column"]) = (place.line.into(), place.column.into());
        }
        None => fields["hints"] = diagnostic.hints.iter().map(|hint| secrets.scrub(hint)).collect(),
    }
    line(if diagnostic.is_error() { "error" } else { "warning" }, fields)
}

/// `deferred` counts what the last plan itself left for later.
pub fn summary(report: &Report, deferred: usize, outputs: &BTreeMap<String, Output>) -> String {
    let (mut done, mut stopped) =
        (BTreeMap::new(), BTreeMap::from_iter((deferred > 0).then_some(("deferred", deferred))));
    report.done.iter().for_each(|(_, action)| *done.entry(action.name()).or_insert(0) += 1);
    report.stopped.iter().for_each(|(_, why)| *stopped.entry(word(why)).or_default() += 1);
    let outputs: BTreeMap<&String, &Json> = outputs.iter().map(|(name, output)| (name, &output.value)).collect();
    let awaiting = &report.awaiting_restart;
    line("summary", json!({ "done": done, "stopped": stopped, "awaiting_restart": awaiting, "outputs": outputs }))
}

pub fn end(exit_code: u8) -> String {
    line("end", json!({ "exit_code": exit_code }))
}
