//! From text to [`Expr`]: HCL's expressions, templates and types, and YAML's nodes.

mod expression;
mod heredoc;
mod interpolation;
mod template;
mod types;
mod yaml;
mod yaml_hints;

use std::collections::HashMap;
use std::ops::Range;

pub use heredoc::without_empty_heredocs;
pub use interpolation::interpolation_length;
pub use yaml::{Dialect, parse_yaml};

use super::tree::{Entry, Expr};
use super::{Type, quote};
use crate::model::{Diagnostic, Diagnostics, FileId, Span};
use hcl_edit::parser;

const REPEAT_HINT: &str = "remove one of them, or merge their values";

/// How offsets in the text being parsed map to a source file.
#[derive(Clone, Copy)]
pub enum Origin {
    /// The text stands verbatim in this file, from this offset on.
    At(FileId, usize),
    /// Escapes or folding changed the text, so all of it maps to one place.
    Within(Span),
}

impl Origin {
    /// The origin of `text`, which is the value of the string written at `span` of `source`.
    pub fn of_string(text: &str, span: Span, source: &str) -> Self {
        match source.get(span.range()).and_then(|written| written.find(text)) {
            Some(offset) => Self::At(span.file, span.range().start + offset),
            None => Self::Within(span),
        }
    }

    fn span(self, range: Range<usize>) -> Span {
        match self {
            Self::At(file, base) => Span::new(file, base + range.start..base + range.end),
            Self::Within(span) => span,
        }
    }

    fn advanced(self, offset: usize) -> Self {
        match self {
            Self::At(file, base) => Self::At(file, base + offset),
            Self::Within(_) => self,
        }
    }
}

/// Turns the HCL parser's tree for one text into ours. What it cannot accept it reports, and
/// replaces with an invalid expression.
pub struct Reader<'a> {
    text: &'a str,
    origin: Origin,
    /// The variables of the enclosing `for` expressions.
    bound: Vec<String>,
    /// In a template file every name is a variable, and none a reference.
    standalone: bool,
    pub diagnostics: &'a mut Diagnostics,
}

impl<'a> Reader<'a> {
    pub fn new(text: &'a str, origin: Origin, diagnostics: &'a mut Diagnostics) -> Self {
        Self { text, origin, bound: Vec::new(), standalone: false, diagnostics }
    }

    pub fn span(&self, node: &impl hcl_edit::Span) -> Span {
        self.origin.span(node.span().unwrap_or_default())
    }

    /// The text that `node` was parsed from.
    pub fn source(&self, node: &impl hcl_edit::Span) -> &'a str {
        node.span().and_then(|range| self.text.get(range)).unwrap_or_default()
    }

    /// Reports the error of parsing this reader's text, if there is one.
    pub fn parsed<T>(&mut self, result: Result<T, parser::Error>) -> Option<T> {
        let error = match result {
            Ok(tree) => return Some(tree),
            Err(error) => error,
        };
        let start = self.text.floor_char_boundary(error.location().offset());
        let span = self.origin.span(start..self.text.ceil_char_boundary(start + 1));
        // The parser quotes only its own tokens, which need no withholding.
        let message = error.message().replace('\n', "\\n").replace('`', "'");
        let mut error = if message.contains("redefined") {
            Diagnostic::error("duplicate key").at(span).hint(REPEAT_HINT)
        } else {
            Diagnostic::error(format!("syntax error: {message}")).at(span)
        };
        if self.text[start..].starts_with('\'') {
            error = error.hint("strings in expressions take double quotes");
        }
        self.diagnostics.push(error);
        None
    }

    fn reject(&mut self, error: Diagnostic, span: Span) -> Expr {
        self.diagnostics.push(error.at(span));
        Expr::invalid(span)
    }
}

pub fn parse_expression(text: &str, origin: Origin, diagnostics: &mut Diagnostics) -> Expr {
    let (text, origin) = trimmed(text, origin);
    let mut reader = Reader::new(text, origin, diagnostics);
    match reader.parsed(parser::parse_expr(text)) {
        Some(tree) => reader.expression(&tree),
        None => Expr::invalid(origin.span(0..text.len())),
    }
}

/// Reads a type such as `list(string)`. What is in error becomes `any`.
pub fn parse_type(text: &str, origin: Origin, diagnostics: &mut Diagnostics) -> Type {
    let (text, origin) = trimmed(text, origin);
    let mut reader = Reader::new(text, origin, diagnostics);
    reader.parsed(parser::parse_expr(text)).map_or(Type::Any, |tree| reader.ty(&tree))
}

/// Reads a template file. Its spans are offsets in `text`, but name the calling file.
pub(super) fn parse_template(text: &str, caller: FileId) -> Result<Expr, Diagnostics> {
    let mut diagnostics = Vec::new();
    let mut reader = Reader { standalone: true, ..Reader::new(text, Origin::At(caller, 0), &mut diagnostics) };
    let template = reader.unquoted_template(template::Indentation::Keep);
    if diagnostics.is_empty() { Ok(template) } else { Err(diagnostics) }
}

fn trimmed(text: &str, origin: Origin) -> (&str, Origin) {
    (text.trim(), origin.advanced(text.len() - text.trim_start().len()))
}

/// Reports and drops each entry whose literal key an earlier one has.
pub fn without_repeats(entries: Vec<Entry>, diagnostics: &mut Diagnostics) -> Vec<Entry> {
    let mut seen = HashMap::with_capacity(entries.len());
    let mut is_first = Vec::with_capacity(entries.len());
    for Entry { key, .. } in &entries {
        let first = key.as_str().and_then(|name| Some((name, *seen.get(name)?)));
        if let Some((name, first)) = first {
            diagnostics.push(repeated_key(name, key.span, first));
        } else if let Some(name) = key.as_str() {
            seen.insert(name, key.span);
        }
        is_first.push(first.is_none());
    }
    entries.into_iter().zip(is_first).filter_map(|(entry, is_first)| is_first.then_some(entry)).collect()
}

fn repeated_key(name: &str, again: Span, first: Span) -> Diagnostic {
    Diagnostic::error(format!("duplicate key {}", quote(name)))
        .at(again)
        .see(first, "first given here")
        .hint(REPEAT_HINT)
}
