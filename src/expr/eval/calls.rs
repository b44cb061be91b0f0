//! Function calls: what happens to unknowns and marks around a function, and the functions that
//! evaluate expressions themselves.

use std::path::PathBuf;

use super::{Abort, At, Evaluator, Outcome, folder_of};
use crate::expr::budget::STEP;
use crate::expr::functions::{Arguments, CallError, Implementation, TemplateSource};
use crate::expr::syntax::parse_template;
use crate::expr::tree::{Call, Expr};
use crate::expr::types::unmarked;
use crate::model::{Diagnostic, Diagnostics, Marks, SourceFile, Span, Value};

/// A template's frames are larger than an expression's, so it counts as this many levels.
const TEMPLATE_DEPTH: usize = 6;

impl Evaluator<'_> {
    pub(super) fn call(&mut self, call: &Call, span: Span) -> Outcome {
        match call.function.implementation {
            Implementation::Try => self.first_success(&call.arguments, span),
            Implementation::Can => self.succeeds(&call.arguments[0]),
            _ => self.eval_all(&call.arguments).and_then(|values| self.apply(call, values, span)),
        }
    }

    fn apply(&mut self, call: &Call, mut values: Vec<Value>, span: Span) -> Outcome {
        let function = call.function;
        let mut marks = Marks::NONE;
        if let Some(last) = values.pop_if(|_| call.expand) {
            marks = last.marks;
            match self.expect(&last, span, "a list before the ...", |last| last.as_items().map(<[Value]>::to_vec)) {
                Ok(items) => values.extend(items.into_iter().map(|item| item.marked(marks))),
                Err(unknown) => return Ok(unknown.marked(self.budget.summarize(&values).at(span)?.marks)),
            }
            self.budget.spend(values.len()).at(span)?;
            if let Err(message) = function.check_arity(values.len()) {
                return Ok(self.fail(Diagnostic::error(message).at(span), marks));
            }
        }
        let unknown = match function.implementation {
            Implementation::Whole(_) => {
                let summary = self.budget.summarize(&values).at(span)?;
                marks = marks | summary.marks;
                if marks.is_secret() {
                    values = values.iter().map(unmarked).collect();
                }
                summary.awaits.map(Value::unknown)
            }
            Implementation::Raw(_) => None,
            _ => {
                marks = values.iter().fold(marks, |marks, value| marks | value.marks);
                values.iter().find(|value| value.is_unknown()).cloned()
            }
        };
        let arguments = Arguments {
            values: &values,
            secret: marks.is_secret(),
            budget: &self.budget,
            files: self.context.files,
            folder: folder_of(self.context.sources.get(span.file)),
        };
        let result = match (unknown, function.implementation) {
            (Some(unknown), _) => Err(CallError::Awaits(unknown)),
            (None, Implementation::Whole(run)) => run(&arguments).and_then(|value| {
                self.budget.spend(self.budget.summarize([&value])?.values * STEP)?;
                Ok(value)
            }),
            (None, Implementation::Shape(run) | Implementation::Provisional(run) | Implementation::Raw(run)) => {
                run(&arguments)
            }
            (None, Implementation::Template(load)) => match load(&arguments) {
                Ok(source) => return self.render(&source, &values, marks, span),
                Err(error) => Err(error),
            },
            (None, Implementation::Try | Implementation::Can) => unreachable!("`call` evaluates these itself"),
        };
        if let (Implementation::Provisional(_), Ok(value)) = (function.implementation, &result)
            && let Some(unknown) = members(value).find(|member| member.is_unknown())
        {
            self.postpone(unknown, marks | self.marks_within(value, span)?);
        }
        match result {
            Ok(value) => Ok(value.marked(marks)),
            Err(error) => self.report_call_error(error, call, &values, marks, span),
        }
    }

    fn report_call_error(
        &mut self,
        error: CallError,
        call: &Call,
        values: &[Value],
        marks: Marks,
        span: Span,
    ) -> Outcome {
        let marks = marks | self.budget.summarize(values).at(span)?.marks;
        match error {
            CallError::Limit(limit) => Err(Abort(limit, span)),
            CallError::Awaits(unknown) => Ok(self.postpone(&unknown, marks)),
            CallError::Invalid(argument, message) => {
                let place = argument.and_then(|at| call.arguments.get(at)).map_or(span, |argument| argument.span);
                Ok(self.fail(Diagnostic::error(format!("{}(): {message}", call.function.name)).at(place), marks))
            }
        }
    }

    fn first_success(&mut self, choices: &[Expr], span: Span) -> Outcome {
        let mut marks = Marks::NONE;
        let mut error = Diagnostic::error("try(): every argument failed").at(span);
        for (at, choice) in choices.iter().enumerate() {
            let attempt = self.attempt(choice)?;
            marks = marks | attempt.error_marks;
            match (attempt.errors.into_iter().next(), attempt.postponed) {
                (Some(reason), _) => error = error.see(reason.span.unwrap_or(choice.span), reason.message),
                (None, None) => return Ok(attempt.value.marked(marks)),
                (None, Some(unknown)) => {
                    marks = marks | self.marks_within(&attempt.value, span)?;
                    for later in &choices[at + 1..] {
                        marks = marks | self.possible_marks(later)?;
                    }
                    return Ok(self.postpone(&unknown, marks));
                }
            }
        }
        Ok(self.fail(error, marks))
    }

    fn succeeds(&mut self, expr: &Expr) -> Outcome {
        let attempt = self.attempt(expr)?;
        let result = match attempt.postponed {
            Some(unknown) if attempt.errors.is_empty() => unknown,
            _ => attempt.errors.is_empty().into(),
        };
        Ok(result.marked(attempt.value.marks | attempt.error_marks))
    }

    /// `values` are the template and its variables.
    fn render(&mut self, source: &TemplateSource, values: &[Value], marks: Marks, span: Span) -> Outcome {
        let parse = || parse_template(&source.text, span.file);
        let parsed = match &source.path {
            Some(path) => self.context.files.template(path, span.file, parse),
            None => self.budget.spend(source.text.len() * STEP).at(span).map(|()| parse())?,
        };
        let (value, errors) = match parsed {
            Err(errors) => (Value::NULL, errors),
            Ok(template) => {
                self.budget.summarize(values).at(span)?;
                let variables = values[1].as_map().into_iter().flatten();
                let variables = variables.map(|(name, value)| (name.clone(), value.clone().marked(marks))).collect();
                let outer_names = std::mem::replace(&mut self.names, variables);
                let earlier_errors = self.errors.len();
                let outer_depth = self.depth;
                self.depth = (self.depth + TEMPLATE_DEPTH).min(super::MAX_RECURSION);
                let outcome = self.eval(&template);
                let errors = self.errors.split_off(earlier_errors);
                self.names = outer_names;
                self.depth = outer_depth;
                (outcome.map_err(|Abort(limit, _)| Abort(limit, span))?, errors)
            }
        };
        let mut result = value;
        for error in relocate(errors, source, values[0].marks, span) {
            result = self.fail(error, marks | result.marks);
        }
        Ok(result.marked(marks))
    }
}

fn members(collection: &Value) -> impl Iterator<Item = &Value> {
    collection.as_items().into_iter().flatten().chain(collection.as_map().into_iter().flat_map(|map| map.values()))
}

/// A template is not among the sources, so its errors point at the call and name their own place.
fn relocate(errors: Diagnostics, source: &TemplateSource, marks: Marks, call: Span) -> Diagnostics {
    const MOST_ERRORS: usize = 20;
    if marks.is_secret() && !errors.is_empty() {
        return vec![Diagnostic::error("the template has an error, which is not shown as it is sensitive").at(call)];
    }
    let path = source.path.clone().unwrap_or_else(|| PathBuf::from("template"));
    let file = SourceFile { path, text: source.text.clone(), confidential: false };
    let relocated = errors.into_iter().take(MOST_ERRORS).map(|error| {
        let place = file.locate(error.span.map_or(0, |span| span.start));
        let message = format!("{}:{}:{}: {}", file.path.display(), place.line, place.column, error.message);
        Diagnostic { message, related: Vec::new(), ..error }.at(call)
    });
    relocated.collect()
}
