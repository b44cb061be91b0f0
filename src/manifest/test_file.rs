//! A file in a stack's `tests` folder: steps, and what each expects.

use std::path::{Path, PathBuf};

use super::document::{Field, fields, known_fields, one_or_many};
use super::source::{FileKind, read_source};
use super::variables::{Assignment, without_references};
use super::{Buffers, Format};
use crate::expr::syntax::{Dialect, parse_yaml};
use crate::expr::{Expr, quote};
use crate::model::{Diagnostic, Diagnostics, Sources, Span};

/// Beside a stack's first manifest, the folder of its tests.
pub const TESTS_FOLDER: &str = "tests";

/// The keys of a step that stand for the selectors and consents of the command line.
const FLAGS: [&str; 8] =
    ["target", "exclude", "replace", "adopt", "overwrite", "take_over", "allow_destroy", "restart"];

pub struct TestFile {
    /// The capture that its sandbox starts from, and where the file names it.
    pub sandbox_from: Option<(PathBuf, Span)>,
    pub variables: Vec<Assignment>,
    pub steps: Vec<TestStep>,
}

pub struct TestStep {
    pub name: String,
    /// The place of the name.
    pub span: Span,
    pub command: TestCommand,
    pub variables: Vec<Assignment>,
    /// Each ID of a selector or a consent, with its key.
    pub flags: Vec<(&'static str, Text)>,
    pub expect: Expectations,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum TestCommand {
    Plan,
    Apply,
    Destroy,
}

/// What a step asserts, which is never nothing.
#[derive(Default)]
pub struct Expectations {
    /// Addresses with their actions, and the place of the whole map.
    pub actions: Option<(Vec<(Text, Text)>, Span)>,
    pub refusal: Option<Text>,
    pub warning: Option<Text>,
    pub conditions: Vec<TestCondition>,
}

pub struct TestCondition {
    pub condition: Expr,
    pub error_message: Option<Expr>,
}

/// Text that is written out, and its place.
#[derive(Clone)]
pub struct Text {
    pub text: String,
    pub span: Span,
}

/// Reads a test file. After an error the result may lack parts, and is not fit to run.
pub fn load_test(
    path: &Path,
    buffers: &Buffers,
    sources: &mut Sources,
    diagnostics: &mut Diagnostics,
) -> Option<TestFile> {
    let format = Format::of(path)?;
    let read = read_source(path, FileKind::Manifest, buffers, sources);
    let (file, source) = read.map_err(|error| diagnostics.push(error)).ok()?;
    let start = Span::new(file, 0..0);
    let root = match format {
        Format::Hcl => super::hcl::assignments(&source, file, diagnostics)?,
        Format::Yaml => {
            let mut documents = parse_yaml(&source, file, Dialect::Manifest, diagnostics)?.into_iter();
            let first = documents.next().unwrap_or_else(|| Expr::object(Vec::new(), start));
            let extra = documents.filter(|document| !document.is_null());
            diagnostics.extend(extra.map(|it| Diagnostic::error("a test file has only one document").at(it.span)));
            first
        }
    };
    let folder = path.parent().unwrap_or(Path::new(""));
    Some(TestReader { format, source: &source, diagnostics }.file(&root, folder, start))
}

struct TestReader<'a> {
    format: Format,
    source: &'a str,
    diagnostics: &'a mut Diagnostics,
}

impl TestReader<'_> {
    fn report(&mut self, span: Span, message: impl Into<String>, hint: &str) {
        self.diagnostics.push(Diagnostic::error(message).at(span).hint(hint));
    }

    fn file(&mut self, root: &Expr, folder: &Path, start: Span) -> TestFile {
        let reported = self.diagnostics.len();
        let (key, form) = match self.format {
            Format::Yaml => ("steps", "write `steps:` as a map from each step's name to the step"),
            Format::Hcl => ("step", "write each as `step \"NAME\" { … }`"),
        };
        let [steps, variables, sandbox_from] =
            known_fields(root, "a test file", [key, "variables", "sandbox_from"], self.diagnostics);
        let is_unnamed = |steps: &&Expr| {
            let has_key = |entry: &crate::expr::Entry| entry.key.as_str() == Some("command");
            steps.as_list().is_some() || steps.as_object().is_some_and(|entries| entries.iter().any(has_key))
        };
        let named = match steps {
            Some(steps) if is_unnamed(&steps) => {
                self.report(steps.span, "each step needs a name", form);
                Vec::new()
            }
            Some(steps) => fields(steps, key, self.diagnostics),
            None => Vec::new(),
        };
        if named.is_empty() && self.diagnostics.len() == reported {
            self.report(start, "this test has no steps", form);
        }
        TestFile {
            sandbox_from: sandbox_from.and_then(|it| self.text(it)).map(|it| (folder.join(it.text), it.span)),
            variables: self.variables(variables),
            steps: named.into_iter().filter_map(|step| self.step(step)).collect(),
        }
    }

    /// In HCL an address needs no quotes.
    fn text(&mut self, expr: &Expr) -> Option<Text> {
        let is_bare = self.format == Format::Hcl && expr.as_reference().is_some();
        let text = match expr.as_literal() {
            Some(value) => value.to_text().filter(|text| value.as_bool().is_none() && !text.trim().is_empty()),
            None => self.source.get(expr.span.range()).filter(|_| is_bare).map(str::to_owned),
        };
        if text.is_none() && !expr.is_invalid() {
            self.diagnostics.push(Diagnostic::error("expected text that is written out").at(expr.span));
        }
        Some(Text { text: text?, span: expr.span })
    }

    fn variables(&mut self, variables: Option<&Expr>) -> Vec<Assignment> {
        let given = variables.map(|it| fields(it, "variables", self.diagnostics)).unwrap_or_default();
        let assign = |Field { name, span, value }: Field| Assignment {
            name: name.to_owned(),
            span,
            value: without_references(value.clone(), self.diagnostics),
        };
        given.into_iter().map(assign).collect()
    }

    fn step(&mut self, Field { name, span, value }: Field) -> Option<TestStep> {
        let reported = self.diagnostics.len();
        let (mut command, mut variables, mut expect, mut flags) = (None, None, Expectations::default(), Vec::new());
        for field in fields(value, "a step", self.diagnostics) {
            match (field.name, FLAGS.into_iter().find(|flag| *flag == field.name)) {
                ("command", _) => command = self.command(field.value),
                ("variables", _) => variables = Some(field.value),
                ("expect", _) => expect = self.expectations(field.value),
                (_, Some(flag)) => {
                    flags.extend(one_or_many(field.value).iter().filter_map(|id| Some((flag, self.text(id)?))));
                }
                _ => {
                    let known = [&["command", "variables", "expect"][..], &FLAGS].concat();
                    self.diagnostics.push(field.unknown("a step", &known));
                }
            }
        }
        let Expectations { actions, refusal, warning, conditions } = &expect;
        let expects_nothing = actions.is_none() && refusal.is_none() && warning.is_none() && conditions.is_empty();
        match conditions.first() {
            _ if self.diagnostics.len() > reported => {}
            _ if command.is_none() => self.report(span, "this step has no command", "it is plan, apply or destroy"),
            _ if expects_nothing => {
                self.report(span, "this step expects nothing", "give `expect` actions, a refusal or conditions");
            }
            Some(first) if command == Some(TestCommand::Destroy) => {
                self.report(first.condition.span, "a destroy leaves no values to judge", "expect its actions instead");
            }
            _ => {}
        }
        let variables = self.variables(variables);
        Some(TestStep { name: name.to_owned(), span, command: command?, variables, flags, expect })
    }

    fn command(&mut self, expr: &Expr) -> Option<TestCommand> {
        let Text { text, span } = self.text(expr)?;
        match text.as_str() {
            "plan" => Some(TestCommand::Plan),
            "apply" => Some(TestCommand::Apply),
            "destroy" => Some(TestCommand::Destroy),
            _ => {
                self.report(span, format!("there is no command {}", quote(&text)), "it is plan, apply or destroy");
                None
            }
        }
    }

    fn expectations(&mut self, expr: &Expr) -> Expectations {
        let [actions, refusal, warning, conditions] =
            known_fields(expr, "`expect`", ["actions", "refusal", "warning", "conditions"], self.diagnostics);
        Expectations {
            actions: actions.map(|actions| (self.actions(actions), actions.span)),
            refusal: refusal.and_then(|it| self.part_of_message(it)),
            warning: warning.and_then(|it| self.part_of_message(it)),
            conditions: conditions.into_iter().flat_map(one_or_many).filter_map(|it| self.condition(it)).collect(),
        }
    }

    /// A bare `true` would be met by any mistake in the manifests.
    fn part_of_message(&mut self, expr: &Expr) -> Option<Text> {
        if expr.as_literal().is_some_and(|value| value.as_bool().is_some()) {
            self.report(expr.span, "expected text, and not true or false", "give some words that the message has");
            return None;
        }
        self.text(expr)
    }

    fn actions(&mut self, expr: &Expr) -> Vec<(Text, Text)> {
        if expr.as_object().is_none() && !expr.is_invalid() {
            self.report(expr.span, "`actions` must be a map of addresses to actions", "for no changes, write {}");
        }
        let entries = expr.as_object().unwrap_or_default().iter();
        entries.filter_map(|entry| self.text(&entry.key).zip(self.text(&entry.value))).collect()
    }

    fn condition(&mut self, expr: &Expr) -> Option<TestCondition> {
        if expr.as_object().is_none() {
            return Some(TestCondition { condition: expr.clone(), error_message: None });
        }
        let reported = self.diagnostics.len();
        let [condition, message] = known_fields(expr, "a condition", ["condition", "error_message"], self.diagnostics);
        if condition.is_none() && self.diagnostics.len() == reported {
            self.diagnostics.push(Diagnostic::error("this has no `condition`").at(expr.span));
        }
        Some(TestCondition { condition: condition?.clone(), error_message: message.cloned() })
    }
}
