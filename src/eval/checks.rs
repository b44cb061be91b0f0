//! Judging checks on the values so far.
//!
//! Computing a check's node does nothing. Only a use case that checks can stop asks for their results.

use std::sync::Arc;

use super::graph::{GraphNodeId, Item};
use super::values::{Each, FrameId};
use super::{Survey, Values};
use crate::expr::Expr;
use crate::manifest::{Check, CheckLevel, Repeat};
use crate::model::{Address, Diagnostic, Diagnostics, Severity};

/// What a condition comes to.
#[derive(Clone, PartialEq)]
pub enum Judgement {
    Holds,
    /// It awaits this value.
    Unknown(Arc<str>),
    /// It is false. The message holds no sensitive value.
    Fails(String),
    /// It has these faults, of which there is at least one.
    Invalid(Diagnostics),
}

/// How one instance of a check has turned out.
#[derive(Clone)]
pub struct CheckResult {
    pub node: GraphNodeId,
    /// Such as `module.site["a"].check.quorum`.
    pub address: Address,
    pub level: CheckLevel,
    pub judgement: Judgement,
    /// Points at the condition, and at the calls of its module. It has no message.
    place: Box<Diagnostic>,
}

impl CheckResult {
    pub fn is_unknown(&self) -> bool {
        matches!(self.judgement, Judgement::Unknown(_))
    }

    /// Why it has failed, if it has. A condition that cannot be evaluated does not hold.
    pub fn failure(&self) -> Option<String> {
        match &self.judgement {
            Judgement::Holds | Judgement::Unknown(_) => None,
            Judgement::Fails(message) => Some(message.clone()),
            Judgement::Invalid(faults) => Some(format!("it cannot be evaluated: {}", faults.first()?.message)),
        }
    }

    pub fn stops_the_run(&self) -> bool {
        self.level == CheckLevel::Error && matches!(self.judgement, Judgement::Fails(_) | Judgement::Invalid(_))
    }

    /// Its failure, as severe as its level says, or a warning that it is still unknown.
    pub fn diagnostics(&self) -> Diagnostics {
        let severity = if self.stops_the_run() { Severity::Error } else { Severity::Warning };
        let address = &self.address;
        let about = |message, place: &Diagnostic| Diagnostic { severity, message, ..place.clone() };
        match &self.judgement {
            Judgement::Holds => Vec::new(),
            Judgement::Unknown(awaits) => {
                vec![about(format!("{address} could not be judged: it awaits {awaits}"), &self.place)]
            }
            Judgement::Fails(message) => vec![about(format!("{address} failed: {message}"), &self.place)],
            Judgement::Invalid(faults) => {
                faults.iter().map(|fault| about(format!("{address}: {}", fault.message), fault)).collect()
            }
        }
    }
}

impl Survey {
    /// What can be said of the checks without a cluster. A fault in an expression is an error at either level.
    pub fn check_diagnostics(&self) -> Diagnostics {
        let failed = self.checks.iter().filter(|check| matches!(check.judgement, Judgement::Fails(_)));
        failed.flat_map(CheckResult::diagnostics).chain(self.faults_in_checks()).collect()
    }

    /// The faults in the expressions of the checks.
    pub fn faults_in_checks(&self) -> impl Iterator<Item = Diagnostic> {
        self.checks.iter().flat_map(|check| match &check.judgement {
            Judgement::Invalid(faults) => faults.clone(),
            _ => Vec::new(),
        })
    }
}

impl Values<'_> {
    /// The result of every instance of every check.
    pub fn judge_checks(&mut self) -> Vec<CheckResult> {
        (0..self.stack.graph.nodes.len()).flat_map(|node| self.judge_check(node)).collect()
    }

    /// The result of each instance of the check at `node`. Any other node has none.
    pub fn judge_check(&mut self, node: GraphNodeId) -> Vec<CheckResult> {
        let Item::Check(check) = self.stack.item(node) else { return Vec::new() };
        let mut results = Vec::new();
        for frame in self.frames_of(node) {
            let (instances, faults) = self.with_own_faults(|values| values.repetitions(node, &check.repeat, frame));
            for each in instances {
                let judgement = if faults.is_empty() {
                    self.judge_instance(check, frame, &each)
                } else {
                    Judgement::Invalid(faults.clone())
                };
                let module = self.frames[frame].path.clone();
                let address = Address { module, kind: "check".to_owned(), label: check.name.clone(), key: each.key };
                let mut place = Diagnostic::error("").at(check.condition.span);
                if judgement != Judgement::Holds {
                    place.related = self.calls_behind(frame, check.condition.references());
                }
                results.push(CheckResult { node, address, level: check.level, judgement, place: place.into() });
            }
        }
        results
    }

    fn judge_instance(&mut self, check: &Check, frame: FrameId, each: &Each) -> Judgement {
        let judgement = self.judge(&check.condition, Some(&check.error_message), frame, Some((each, &check.repeat)));
        // An instance that only stands in for others may turn out to stand for none.
        match each.awaits.as_ref().or(self.frames[frame].awaits.as_ref()) {
            Some(awaits) if !matches!(judgement, Judgement::Invalid(_)) => Judgement::Unknown(awaits.clone()),
            _ => judgement,
        }
    }

    /// Evaluates a condition, and its message only if it is false.
    pub fn judge(
        &mut self,
        condition: &Expr,
        error_message: Option<&Expr>,
        frame: FrameId,
        each: Option<(&Each, &Repeat)>,
    ) -> Judgement {
        let (value, faults) = self.with_own_faults(|values| values.evaluate(condition, frame, each));
        match value.as_bool() {
            _ if !faults.is_empty() => Judgement::Invalid(faults),
            Some(true) => Judgement::Holds,
            Some(false) => self.failure(error_message, frame, each),
            None if let Some(awaits) = value.awaits().filter(|_| value.is_unknown()) => {
                Judgement::Unknown(awaits.clone())
            }
            None => {
                let mut error = Diagnostic::error(format!("the condition gives {}, not a boolean", value.type_name()));
                if condition.as_str().is_some() {
                    error = error.hint("write the expression as ${…} in YAML, and without quotes in HCL");
                }
                Judgement::Invalid(vec![error.at(condition.span)])
            }
        }
    }

    fn failure(&mut self, error_message: Option<&Expr>, frame: FrameId, each: Option<(&Each, &Repeat)>) -> Judgement {
        const FALSE: &str = "the condition is false";
        let Some(expr) = error_message else { return Judgement::Fails(FALSE.to_owned()) };
        let (message, faults) = self.with_own_faults(|values| values.evaluate(expr, frame, each));
        Judgement::Fails(match message.to_text() {
            _ if message.deep_marks().is_secret() => format!("{FALSE}, and its error_message is sensitive"),
            _ if !faults.is_empty() => return Judgement::Invalid(faults),
            _ if let Some(awaits) = message.awaits() => format!("{FALSE}, and its error_message awaits {awaits}"),
            Some(text) if !text.trim().is_empty() => text.trim().to_owned(),
            _ => FALSE.to_owned(),
        })
    }

    /// Returns what `work` gives and the faults that it finds, which do not count as the stack's.
    pub fn with_own_faults<T>(&mut self, work: impl FnOnce(&mut Self) -> T) -> (T, Diagnostics) {
        let earlier = self.diagnostics.len();
        let result = work(self);
        (result, self.diagnostics.split_off(earlier))
    }
}
