//! The conditions of a step.

use crate::eval::{Judgement, Stack, Values};
use crate::expr::Expr;
use crate::expr::syntax::{Origin, parse_expression};
use crate::manifest::TestCondition;
use crate::model::{Diagnostic, Diagnostics, Span};

/// A failure shows no longer value than this.
const LONGEST_VALUE: usize = 200;

/// Has the next plan keep all that the conditions read. Returns what is wrong with their references.
pub(super) fn prepare(stack: &mut Stack, conditions: &[TestCondition]) -> Diagnostics {
    let expressions = conditions.iter().flat_map(|it| [&it.condition].into_iter().chain(&it.error_message));
    let faults = expressions.filter_map(|expr| stack.expect_question(expr).err());
    faults.flat_map(|error| super::Error::from(error).diagnostics()).collect()
}

/// A failure for each condition that does not hold. One that is unknown does not.
pub(super) fn failures(values: &mut Values, conditions: &[TestCondition]) -> Diagnostics {
    values.publish_outputs();
    let mut failures = Vec::new();
    for TestCondition { condition, error_message } in conditions {
        match values.judge(condition, error_message.as_ref(), 0, None) {
            Judgement::Holds => {}
            Judgement::Invalid(faults) => failures.extend(faults),
            Judgement::Unknown(awaits) => {
                let error = Diagnostic::error(format!("the condition is not known: it awaits {awaits}"));
                failures.push(error.at(condition.span).hint("most values are known after a step that applies"));
            }
            Judgement::Fails(message) => {
                let hints = values_read(values, condition);
                failures.push(Diagnostic { hints, ..Diagnostic::error(message).at(condition.span) });
            }
        }
    }
    failures
}

/// Such as `vm.web.cores is 2`, for each reference that has a value by itself.
fn values_read(values: &mut Values, condition: &Expr) -> Vec<String> {
    let mut lines = Vec::new();
    for line in condition.references().iter().filter_map(|reference| value_at(values, reference.span)) {
        if !lines.contains(&line) {
            lines.push(line);
        }
    }
    lines
}

fn value_at(values: &mut Values, span: Span) -> Option<String> {
    let text = values.stack.sources.get(span.file)?.text.get(span.range())?;
    let expr = parse_expression(text, Origin::Within(span), &mut Vec::new());
    expr.as_reference()?;
    let (value, faults) = values.with_own_faults(|values| values.evaluate(&expr, 0, None));
    let shown = value.to_string();
    (faults.is_empty() && shown.len() <= LONGEST_VALUE).then(|| format!("{text} is {shown}"))
}
