//! Evaluation.
//!
//! Two rules hold throughout. A known result never depends on an unknown value. And a result,
//! known or not, has the marks of all that it depends on, or could once the unknowns are known.

mod calls;
mod loops;
mod operators;
mod traversal;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use super::budget::{self, Budget, LimitExceeded, STEP};
use super::tree::{Entry, Expr, Kind};
use super::{Files, Target, quote, withhold};
use crate::model::{Data, Diagnostic, Diagnostics, Marks, SourceFile, Sources, Span, Value};

/// Above what the parser lets through, and low enough for a 2 MiB stack in a debug build.
const MAX_RECURSION: usize = 256;
/// The cause that is named by the unknown value which stands for a failed expression.
const INVALID: &str = "an invalid expression";

/// Gives the values that references stand for.
pub trait Scope {
    /// The value of `target`, or an error at `span`, the place of the reference.
    fn lookup(&self, target: &Target, span: Span) -> Result<Value, Diagnostic>;
}

/// What an expression can reach while it is evaluated.
pub struct Context<'a> {
    pub scope: &'a dyn Scope,
    /// Relative paths start from the folder of the expression's own file.
    pub sources: &'a Sources,
    pub files: &'a Files,
}

/// Evaluates an expression. A part that fails adds an error and becomes unknown, so that its siblings' errors
/// are reported too and none follows from another.
pub fn evaluate(expr: &Expr, context: &Context, diagnostics: &mut Diagnostics) -> Value {
    let mut evaluator = Evaluator {
        context,
        budget: Budget::new(),
        names: Vec::new(),
        depth: 0,
        errors: Vec::new(),
        error_marks: Marks::NONE,
        postponed: None,
    };
    let result = evaluator.eval(expr).and_then(|value| evaluator.marks_within(&value, expr.span).map(|_| value));
    let value = result.unwrap_or_else(|Abort(limit, span)| {
        evaluator.errors.push(Diagnostic::error(limit.0).at(span));
        Value::unknown(INVALID)
    });
    for mut error in evaluator.errors {
        if error.span.and_then(|span| context.sources.get(span.file)).is_some_and(|file| file.confidential) {
            withhold(&mut error);
        }
        diagnostics.push(error);
    }
    value
}

/// Evaluates an expression in a place where nothing can be referred to.
pub fn evaluate_constant(expr: &Expr, diagnostics: &mut Diagnostics) -> Value {
    struct Nothing;
    impl Scope for Nothing {
        fn lookup(&self, target: &Target, span: Span) -> Result<Value, Diagnostic> {
            Err(Diagnostic::error(format!("`{target}` cannot be used here: this value must be constant")).at(span))
        }
    }
    evaluate(expr, &Context { scope: &Nothing, sources: &Sources::default(), files: &Files::default() }, diagnostics)
}

/// A limit that was exceeded, and where. It ends the whole evaluation.
struct Abort(LimitExceeded, Span);

type Outcome<T = Value> = Result<T, Abort>;

trait At<T> {
    fn at(self, span: Span) -> Outcome<T>;
}

impl<T> At<T> for Result<T, LimitExceeded> {
    fn at(self, span: Span) -> Outcome<T> {
        self.map_err(|limit| Abort(limit, span))
    }
}

struct Evaluator<'a> {
    context: &'a Context<'a>,
    budget: Budget,
    /// The variables of the enclosing `for` expressions, innermost last.
    names: Vec<(String, Value)>,
    depth: usize,
    errors: Diagnostics,
    /// The marks of the values that caused `errors`: whether `try()` succeeds tells of them.
    error_marks: Marks,
    /// An unknown that kept an operation from being tried, which therefore may yet fail.
    postponed: Option<Value>,
}

/// The result of an expression whose errors are held back.
struct Attempt {
    value: Value,
    errors: Diagnostics,
    error_marks: Marks,
    postponed: Option<Value>,
}

impl Evaluator<'_> {
    fn eval(&mut self, expr: &Expr) -> Outcome {
        self.nested(expr.span, |this| this.dispatch(expr))
    }

    fn nested(&mut self, span: Span, work: impl FnOnce(&mut Self) -> Outcome) -> Outcome {
        self.budget.spend(STEP).at(span)?;
        if self.depth == MAX_RECURSION {
            return Err(Abort(LimitExceeded::RECURSION, span));
        }
        self.depth += 1;
        let outcome = work(self);
        self.depth -= 1;
        outcome
    }

    fn dispatch(&mut self, expr: &Expr) -> Outcome {
        let span = expr.span;
        match &*expr.kind {
            Kind::Invalid => Ok(self.postpone(&Value::unknown(INVALID), Marks::NONE)),
            Kind::Literal(value) => Ok(value.clone()),
            Kind::Template(parts) => self.template(parts, span),
            Kind::Join(list) => self.join(list),
            Kind::List(items) => self.eval_all(items).map(Value::list),
            Kind::Object(object) => self.object(&object.entries, span),
            Kind::Name(name) => self.name(name, span),
            Kind::Reference(target) => Ok(self.reference(target, span)),
            Kind::ModulePath => Ok(absolute_folder(self.context.sources.get(span.file))),
            Kind::RootPath => Ok(absolute_folder(self.context.sources.iter().find(|file| !file.confidential))),
            Kind::Traversal(base, steps) => self.eval(base).and_then(|value| self.traverse(value, steps, span)),
            Kind::Call(call) => self.call(call, span),
            Kind::Unary(operator, operand) => self.unary(*operator, operand),
            Kind::Binary(operator, left, right) => self.binary(*operator, left, right, span),
            Kind::Conditional(condition, yes, no) => self.conditional(condition, yes, no),
            Kind::For(each) => self.for_expression(each, span),
        }
    }

    fn eval_all(&mut self, exprs: &[Expr]) -> Outcome<Vec<Value>> {
        let mut values = Vec::with_capacity(exprs.len());
        for expr in exprs {
            values.push(self.eval(expr)?);
        }
        Ok(values)
    }

    fn fail(&mut self, error: Diagnostic, marks: Marks) -> Value {
        self.errors.push(error);
        self.error_marks = self.error_marks | marks;
        Value::unknown(INVALID).marked(marks)
    }

    fn type_error(&mut self, expected: &str, found: &Value, span: Span) -> Value {
        self.fail(Diagnostic::error(format!("expected {expected}, found {}", found.type_name())).at(span), found.marks)
    }

    /// The result of an operation that has to wait for `unknown`.
    fn postpone(&mut self, unknown: &Value, marks: Marks) -> Value {
        let result = unknown.clone().marked(marks);
        self.postponed = Some(self.postponed.take().unwrap_or_else(|| result.clone()).marked(result.marks));
        result
    }

    /// `value` as `convert` reads it, or else the unknown that takes the result's place.
    fn expect<T>(
        &mut self,
        value: &Value,
        span: Span,
        expected: &str,
        convert: fn(&Value) -> Option<T>,
    ) -> Result<T, Value> {
        if value.is_unknown() {
            return Err(self.postpone(value, Marks::NONE));
        }
        convert(value).ok_or_else(|| self.type_error(expected, value, span))
    }

    fn marks_within(&self, value: &Value, span: Span) -> Outcome<Marks> {
        Ok(self.budget.summarize([value]).at(span)?.marks)
    }

    fn attempt(&mut self, expr: &Expr) -> Outcome<Attempt> {
        let errors = std::mem::take(&mut self.errors);
        let error_marks = std::mem::take(&mut self.error_marks);
        let postponed = self.postponed.take();
        let value = self.eval(expr);
        let errors = std::mem::replace(&mut self.errors, errors);
        let error_marks = std::mem::replace(&mut self.error_marks, error_marks);
        let postponed = std::mem::replace(&mut self.postponed, postponed);
        // What was postponed beside an error may become another.
        let postponed_marks = postponed.as_ref().filter(|_| !errors.is_empty()).map(|unknown| unknown.marks);
        let error_marks = error_marks | postponed_marks.unwrap_or_default();
        // Making a message costs far more than a step.
        self.budget.spend(errors.len() * 8 * STEP).at(expr.span)?;
        Ok(Attempt { value: value?, errors, error_marks, postponed })
    }

    /// The marks that `expr` would add if an unknown turned out to select it. Its errors do not
    /// count, as it may never be selected.
    fn possible_marks(&mut self, expr: &Expr) -> Outcome<Marks> {
        let attempt = self.attempt(expr)?;
        Ok(self.marks_within(&attempt.value, expr.span)? | attempt.error_marks)
    }

    fn name(&mut self, name: &str, span: Span) -> Outcome {
        if let Some(distance) = self.names.iter().rev().position(|(known, _)| known == name) {
            self.budget.spend(distance).at(span)?;
            return Ok(self.names[self.names.len() - 1 - distance].1.clone());
        }
        self.budget.spend(self.names.len()).at(span)?;
        let error = Diagnostic::error(format!("the template was given no variable {}", quote(name))).at(span);
        Ok(self.fail(error, Marks::NONE))
    }

    fn reference(&mut self, target: &Target, span: Span) -> Value {
        self.context.scope.lookup(target, span).unwrap_or_else(|error| self.fail(error, Marks::NONE))
    }

    fn template(&mut self, parts: &[Expr], span: Span) -> Outcome {
        let values = self.eval_all(parts)?;
        self.concatenate(values.iter().zip(parts.iter().map(|part| part.span)), span)
    }

    fn join(&mut self, list: &Expr) -> Outcome {
        let value = self.eval(list)?;
        let Some(items) = value.as_items() else { return Ok(value) };
        Ok(self.concatenate(items.iter().map(|item| (item, list.span)), list.span)?.marked(value.marks))
    }

    fn concatenate<'v>(&mut self, parts: impl Iterator<Item = (&'v Value, Span)>, span: Span) -> Outcome {
        let mut text = String::new();
        let mut marks = Marks::NONE;
        let mut unknown = None;
        for (value, place) in parts {
            marks = marks | value.marks;
            match self.expect(value, place, "a string, number or boolean to put in the text", Value::to_text) {
                Ok(part) => budget::append(&mut text, &part).at(span)?,
                Err(value) => unknown = unknown.or(Some(value)),
            }
        }
        self.budget.spend_bytes(text.len()).at(span)?;
        Ok(unknown.unwrap_or_else(|| text.into()).marked(marks))
    }

    fn key(&mut self, key: &Value, span: Span) -> Outcome<Result<String, Value>> {
        self.budget.spend_bytes(key.as_str().map_or(0, str::len)).at(span)?;
        Ok(self.expect(key, span, "a string as the key", Value::to_text))
    }

    fn object(&mut self, entries: &[Entry], span: Span) -> Outcome {
        let mut map = BTreeMap::new();
        let mut marks = Marks::NONE;
        let mut unknown = None;
        for entry in entries {
            let key = self.eval(&entry.key)?;
            let value = self.eval(&entry.value)?;
            marks = marks | key.marks;
            let problem = match self.key(&key, entry.key.span)? {
                Ok(name) if map.contains_key(&name) => self.fail(repeated_key(&key, marks, entry.key.span), marks),
                Ok(name) => {
                    map.insert(name, value);
                    continue;
                }
                Err(problem) => problem,
            };
            unknown = Some(unknown.unwrap_or(problem).marked(self.marks_within(&value, span)?));
        }
        let map = Value::new(Data::Map(map.into())).marked(marks);
        match unknown {
            Some(unknown) => Ok(unknown.marked(self.marks_within(&map, span)?)),
            None => Ok(map),
        }
    }
}

/// A key as a message may show it, given the marks of all that the message tells of.
fn show(key: &Value, marks: Marks) -> String {
    match key.to_text() {
        Some(text) if !(marks | key.marks).is_secret() => quote(&text),
        _ => Value::SENSITIVE_TEXT.to_owned(),
    }
}

fn repeated_key(key: &Value, marks: Marks, span: Span) -> Diagnostic {
    Diagnostic::error(format!("the key {} occurs twice", show(key, marks))).at(span)
}

/// The folder that relative paths in `file` start from.
pub(super) fn folder_of(file: Option<&SourceFile>) -> &Path {
    file.and_then(|file| file.path.parent()).unwrap_or(Path::new(""))
}

/// Absolute, so that the path means the same in whichever module it ends up.
fn absolute_folder(file: Option<&SourceFile>) -> Value {
    let folder = Path::new(".").join(folder_of(file));
    let folder: PathBuf = std::path::absolute(&folder).unwrap_or(folder).components().collect();
    folder.to_string_lossy().as_ref().into()
}
