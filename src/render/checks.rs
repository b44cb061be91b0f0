//! The checks of a plan.

use serde_json::{Value as Json, json};

use super::style::{BOLD, DIM, RED, YELLOW, paint, safe};
use crate::eval::{CheckResult, Judgement};
use crate::model::Secrets;

/// What there is to say about a check that has not simply passed.
pub(super) struct Remark {
    pub word: &'static str,
    pub address: String,
    /// It may have several lines.
    pub text: String,
    style: anstyle::Style,
}

/// Those that stop the run come first, and those that are unknown last.
pub(super) fn remarks(checks: &[CheckResult], secrets: &Secrets) -> Vec<Remark> {
    let mut sorted: Vec<&CheckResult> = checks.iter().collect();
    sorted.sort_by_key(|check| (!check.stops_the_run(), check.is_unknown()));
    let remark = |check: &CheckResult| {
        let (word, style, text) = match &check.judgement {
            Judgement::Unknown(awaits) => ("later", DIM, format!("it awaits {awaits}, and is judged by the apply")),
            _ if check.stops_the_run() => ("failed", RED.bold(), check.failure()?),
            _ => ("warning", YELLOW, check.failure()?),
        };
        Some(Remark { word, address: check.address.to_string(), text: secrets.scrub(&text), style })
    };
    sorted.into_iter().filter_map(remark).collect()
}

/// The section of a plan's text, after an empty line. Empty if every check has passed.
pub(super) fn checks_text(checks: &[CheckResult], secrets: &Secrets) -> String {
    let line = |Remark { word, address, text, style }: Remark| {
        let text = text.lines().map(safe).collect::<Vec<_>>().join(&format!("\n{:15}", ""));
        format!("      {}  {}: {text}\n", paint(style, format!("{word:7}")), safe(address))
    };
    let lines: String = remarks(checks, secrets).into_iter().map(line).collect();
    if lines.is_empty() { lines } else { format!("\n  {}\n{lines}", paint(BOLD, "Checks")) }
}

pub(super) fn check_json(check: &CheckResult, secrets: &Secrets) -> Json {
    let mut fields = json!({ "address": check.address.to_string(), "level": check.level.name(), "status": "passed" });
    if let Judgement::Unknown(awaits) = &check.judgement {
        fields["status"] = "unknown".into();
        fields["awaits"] = secrets.scrub(awaits).into();
    }
    if let Some(message) = check.failure() {
        fields["status"] = "failed".into();
        fields["message"] = secrets.scrub(&message).into();
    }
    fields
}
