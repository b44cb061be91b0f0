//! `${…}` in YAML's strings. Unlike in HCL, `%{` means nothing there.

use hcl_edit::parser;
use hcl_edit::template::Element;

use super::template::concatenation;
use super::yaml_hints::{escaped_line, quoted_line};
use super::{Origin, Reader};
use crate::expr::Expr;
use crate::model::{Diagnostic, Diagnostics, Span};

/// The length of the `${…}` that `text` starts with, if it is closed.
pub fn interpolation_length(text: &str) -> Option<usize> {
    let bytes = text.as_bytes();
    // What each open construct is closed by.
    let mut open = vec![b'}'];
    let mut at = 2;
    while let Some(&closer) = open.last() {
        let rest = bytes.get(at..).filter(|rest| !rest.is_empty())?;
        match (closer, rest) {
            (_, [byte, ..]) if *byte == closer => drop(open.pop()),
            (b'}', [b'{', ..]) => open.push(b'}'),
            (b'}', [b'"', ..]) => open.push(b'"'),
            (b'"', [b'\\', ..]) => at += 1,
            (b'"', [b'$', b'$', b'{', ..] | [b'%', b'%', b'{', ..]) => at += 2,
            (b'"', [b'$' | b'%', b'{', ..]) => {
                open.push(b'}');
                at += 1;
            }
            _ => {}
        }
        at += 1;
    }
    Some(at)
}

/// Reads `text`, the value of the scalar at `span` of `source`.
pub(super) fn interpolate(text: &str, span: Span, source: &str, diagnostics: &mut Diagnostics) -> Expr {
    if !text.contains("${") {
        return Expr::string(text, span);
    }
    // Escapes and folding shift offsets, but the nth `${` of the value is the nth that was written.
    let written = source.get(span.range()).unwrap_or_default();
    let mut openings = written.match_indices("${").map(|(at, _)| span.range().start + at);
    let mut parts = Vec::new();
    let mut rest = text;
    while let Some(at) = rest.find("${") {
        let before = &rest[..at];
        let opening = openings.next();
        if let Some(before) = before.strip_suffix('$') {
            parts.push(Expr::string(&format!("{before}${{"), span));
            rest = &rest[at + 2..];
            continue;
        }
        let start = opening.unwrap_or(span.range().start);
        let Some(length) = interpolation_length(&rest[at..]) else {
            let mut error = Diagnostic::error("this ${ is never closed").at(Span::new(span.file, start..start + 2));
            error.remedy = quoted_line(source, start).or_else(|| escaped_line(source, start));
            diagnostics.push(error);
            return Expr::invalid(span);
        };
        let code = &rest[at..at + length];
        let origin = match opening {
            Some(start) if source[start..].starts_with(code) => Origin::At(span.file, start),
            _ => Origin::Within(Span::new(span.file, start..span.range().end)),
        };
        openings.by_ref().take(code.matches("${").count() - 1).for_each(drop);
        let reported = diagnostics.len();
        let value = interpolation(code, origin, diagnostics);
        if let Some(error) = diagnostics.get_mut(reported).filter(|_| looks_like_shell(code)) {
            error.remedy = escaped_line(source, start);
        }
        if length == text.len() {
            return value;
        }
        let before = if code.starts_with("${~") { before.trim_end() } else { before };
        parts.extend([Expr::string(before, span), value]);
        rest = &rest[at + length..];
        if code.ends_with("~}") {
            rest = rest.trim_start();
        }
    }
    parts.push(Expr::string(rest, span));
    concatenation(parts, span)
}

fn interpolation(code: &str, origin: Origin, diagnostics: &mut Diagnostics) -> Expr {
    let span = origin.span(0..code.len());
    let mut reader = Reader::new(code, origin, diagnostics);
    let Some(template) = reader.parsed(parser::parse_template(code)) else { return Expr::invalid(span) };
    match template.as_single_element() {
        Some(Element::Interpolation(only)) => reader.expression(&only.expr),
        _ => reader.reject(Diagnostic::error("expected one expression between ${ and }"), span),
    }
}

/// `${HOME}`, `${1:-x}` and `${#list[@]}` do; a reference or a call does not.
fn looks_like_shell(code: &str) -> bool {
    !code[2..].trim_start_matches(|c: char| c.is_alphanumeric() || c == '_').starts_with(['.', '(', ' ', '"'])
}
