//! What a watch knows, in Prometheus's text format.

use std::fmt::Display;
use std::time::{Duration, SystemTime};

use super::style::safe;
use crate::engine::watch::Watcher;

/// How the cycles of a watch have gone.
#[derive(Default)]
pub struct WatchFigures {
    /// Empty until the manifests have been read once.
    pub stack: String,
    pub cycles: u64,
    pub failures: u64,
    /// The latest cycle succeeded.
    pub is_up: bool,
    pub duration: Duration,
    pub last_success: Option<SystemTime>,
}

fn label(text: impl Display) -> String {
    safe(text).replace('\\', "\\\\").replace('"', "\\\"")
}

pub fn metrics(figures: &WatchFigures, watcher: &Watcher) -> String {
    let stack = format!("stack=\"{}\"", label(&figures.stack));
    let header = |name: &str, help: &str| {
        let kind = if name.ends_with("_total") { "counter" } else { "gauge" };
        format!("# HELP pxctl_{name} {help}\n# TYPE pxctl_{name} {kind}\n")
    };
    let since_1970 = figures.last_success.and_then(|time| time.duration_since(SystemTime::UNIX_EPOCH).ok());
    let outcome = &watcher.outcome;
    let plain: [(&str, &str, &dyn Display); 12] = [
        ("up", "Whether the latest cycle succeeded.", &u8::from(figures.is_up)),
        ("cycles_total", "Cycles that have ended.", &figures.cycles),
        ("cycle_failures_total", "Cycles that failed.", &figures.failures),
        ("cycle_duration_seconds", "How long the latest cycle took.", &figures.duration.as_secs_f64()),
        ("last_success_timestamp_seconds", "When a cycle last succeeded.", &since_1970.unwrap_or_default().as_secs()),
        ("objects", "Objects that the stack owns.", &outcome.objects),
        ("drifted_objects", "Objects that were changed or deleted outside pxctl.", &watcher.drifted().count()),
        ("unreadable_objects", "Objects that could not be read.", &outcome.unreadable),
        ("pending_restarts", "Guests with changes that await a restart.", &outcome.awaiting_restart),
        ("failed_checks", "Checks that fail, at either level.", &watcher.failed_checks()),
        ("heals_total", "Times that an object was healed.", &watcher.healed),
        ("heal_failures_total", "Times that healing an object failed.", &watcher.failed_heals),
    ];
    let mut page: String = plain
        .iter()
        .map(|(name, help, value)| format!("{}pxctl_{name}{{{stack}}} {value}\n", header(name, help)))
        .collect();
    page += &header("drift", "1 for each object that has drifted.");
    page.extend(watcher.drifted().map(|address| format!("pxctl_drift{{{stack},address=\"{}\"}} 1\n", label(address))));
    page
}
