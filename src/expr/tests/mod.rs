//! Tests of the language as a whole.

mod behaviour;
mod opentofu;
mod properties;

use std::path::{Path, PathBuf};

use super::syntax::{Origin, parse_expression};
use super::{Context, Expr, Files, Scope, Target, evaluate};
use crate::model::{Diagnostic, Diagnostics, FileId, SourceFile, Sources, Span, Value};

/// Has variables and nothing else.
struct Variables<'a>(&'a [(&'a str, Value)]);

impl Scope for Variables<'_> {
    fn lookup(&self, target: &Target, span: Span) -> Result<Value, Diagnostic> {
        let found = self.0.iter().find(|(name, _)| *target == Target::Var((*name).to_owned()));
        found.map(|(_, value)| value.clone()).ok_or_else(|| Diagnostic::error(format!("no {target}")).at(span))
    }
}

fn data_folder() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/data/expressions")
}

fn parse(text: &str) -> Expr {
    let mut errors = Vec::new();
    let expr = parse_expression(text, Origin::At(FileId::default(), 0), &mut errors);
    assert_eq!(errors, [], "{text}");
    expr
}

/// Evaluates `text` as if it stood in a manifest in the data folder.
fn run(text: &str, variables: &[(&str, Value)]) -> (Value, Diagnostics) {
    let mut sources = Sources::default();
    let mut errors = Vec::new();
    let file = sources.add(SourceFile { path: data_folder().join("test.hcl"), text: text.into(), confidential: false });
    let expr = parse_expression(text, Origin::At(file, 0), &mut errors);
    let context = Context { scope: &Variables(variables), sources: &sources, files: &Files::default() };
    (evaluate(&expr, &context, &mut errors), errors)
}

fn value(text: &str) -> Value {
    let (value, errors) = run(text, &[]);
    assert_eq!(errors, [], "{text}");
    value
}
