//! Attributes, indexes and splats.

use super::{At, Evaluator, Outcome, show};
use crate::expr::budget::STEP;
use crate::expr::tree::Step;
use crate::expr::types::to_number;
use crate::model::{Data, Diagnostic, Span, Value};

/// A map with more keys gets no spelling suggestion, since `try()` makes misses routine.
const MAX_KEYS_TO_SUGGEST: usize = 200;

impl Evaluator<'_> {
    pub(super) fn traverse(&mut self, mut value: Value, mut steps: &[Step], span: Span) -> Outcome {
        while let Some((step, rest)) = steps.split_first() {
            steps = rest;
            if let Some(key) = step.key() {
                let name = self.eval(key)?;
                value = self.member(&value, &name, step, key.span)?;
                continue;
            }
            let is_applied = |later: &&Step| {
                matches!(step, Step::Splat) || matches!(later, Step::Attribute(_) | Step::DottedIndex(_))
            };
            let (applied, rest) = steps.split_at(steps.iter().take_while(is_applied).count());
            steps = rest;
            value = self.nested(span, |this| this.splat(&value, applied, span))?;
        }
        Ok(value)
    }

    fn splat(&mut self, value: &Value, steps: &[Step], span: Span) -> Outcome {
        let items = match &value.data {
            Data::Unknown(_) => {
                let unknown = self.postpone(value, value.marks);
                return self.traverse(unknown, steps, span);
            }
            Data::Null => &[],
            _ => value.as_items().unwrap_or(std::slice::from_ref(value)),
        };
        self.budget.spend(items.len() * STEP).at(span)?;
        let errors = self.errors.len();
        let mut results = Vec::with_capacity(items.len());
        for item in items {
            let result = self.traverse(item.clone().marked(value.marks), steps, span)?;
            if self.errors.len() > errors {
                return Ok(Value::unknown(super::INVALID).marked(result.marks));
            }
            results.push(result);
        }
        Ok(Value::list(results).marked(value.marks))
    }

    fn member(&mut self, value: &Value, key: &Value, step: &Step, span: Span) -> Outcome {
        let dotted = matches!(step, Step::Attribute(_));
        let marks = value.marks | key.marks;
        if value.is_unknown() {
            return Ok(self.postpone(value, marks));
        }
        if key.is_unknown() {
            return Ok(self.postpone(key, self.marks_within(value, span)?));
        }
        let shown = || show(key, key.marks);
        let error = match &value.data {
            Data::Map(entries) => {
                let name = match self.key(key, span)? {
                    Ok(name) => name,
                    Err(unknown) => return Ok(unknown.marked(marks)),
                };
                if let Some(member) = entries.get(&name) {
                    return Ok(member.clone().marked(marks));
                }
                let noun = if dotted { "attribute" } else { "key" };
                let error = Diagnostic::error(format!("there is no {noun} {}", shown()));
                if marks.is_secret() || entries.len() > MAX_KEYS_TO_SUGGEST {
                    error
                } else {
                    self.budget.spend(entries.len()).at(span)?;
                    error.suggest(&name, entries.keys().map(String::as_str))
                }
            }
            Data::List(_) | Data::Set(_) if dotted => {
                Diagnostic::error(format!("{} has no attribute {}", value.type_name(), shown()))
                    .hint("pick one member with [0], or all of them with [*]")
            }
            Data::List(items) => {
                let Some(index) = to_number(key) else {
                    return Ok(self.type_error("a number as the index of a list", key, span).marked(marks));
                };
                if let Some(item) = index.as_i64().and_then(|index| items.get(usize::try_from(index).ok()?)) {
                    return Ok(item.clone().marked(marks));
                }
                let size = if marks.is_secret() { String::new() } else { format!(" of length {}", items.len()) };
                Diagnostic::error(format!("there is no index {} in this list{size}", shown()))
            }
            Data::Set(_) => Diagnostic::error("a set has no indexes").hint("convert it with tolist()"),
            _ if dotted => Diagnostic::error(format!("{} has no attribute {}", value.type_name(), shown())),
            _ => Diagnostic::error(format!("{} cannot be indexed", value.type_name())),
        };
        Ok(self.fail(error.at(span), marks))
    }
}
