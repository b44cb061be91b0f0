//! The warnings about checks that an apply's first plan could not give.

use std::collections::HashSet;

use super::{ApplyStatus, Event, Frontend};
use crate::apply::Report;
use crate::eval::CheckResult;
use crate::manifest::CheckLevel;
use crate::model::Address;
use crate::plan::Plan;

/// Follows the checks through the rounds of an apply.
#[derive(Default)]
pub(super) struct LateChecks {
    /// Those that the first plan has shown as failed.
    shown: HashSet<Address>,
    latest: Vec<CheckResult>,
}

impl LateChecks {
    pub fn add_plan(&mut self, plan: &Plan, round: usize) {
        self.latest = plan.checks.iter().filter(|check| !check.is_unknown()).cloned().collect();
        if round == 1 {
            let failed = self.latest.iter().filter(|check| check.failure().is_some());
            self.shown = failed.map(|check| check.address.clone()).collect();
        }
    }

    pub fn add_report(&mut self, report: &Report) {
        self.latest.extend(report.checks.iter().cloned());
    }

    /// How many checks that could stop the run are still unknown.
    pub fn unjudged(&self) -> usize {
        self.latest.iter().filter(|check| check.is_unknown() && check.level == CheckLevel::Error).count()
    }

    /// A check that is still unknown is news only if the apply has left nothing undone.
    pub fn warn(&self, frontend: &Frontend, status: ApplyStatus) {
        let is_news = |check: &&CheckResult| {
            !check.stops_the_run()
                && !self.shown.contains(&check.address)
                && (status == ApplyStatus::Done || !check.is_unknown())
        };
        for warning in self.latest.iter().filter(is_news).flat_map(CheckResult::diagnostics) {
            frontend.notice(Event::Warning(&warning));
        }
    }
}
