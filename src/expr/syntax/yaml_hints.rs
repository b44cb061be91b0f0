//! Corrected lines for the mistakes that YAML invites.

use std::ops::Range;

use super::interpolation::interpolation_length;
use crate::model::Remedy;

/// A longer line makes no useful hint, and searching it for each error would be quadratic.
const LONGEST_LINE: usize = 400;

pub(super) fn rewrite(advice: &'static str, line: String) -> Box<Remedy> {
    Box::new(Remedy::Rewrite { advice, line })
}

fn line_around(source: &str, offset: usize) -> Option<Range<usize>> {
    let bytes = source.as_bytes();
    let length = |bytes: &mut dyn Iterator<Item = &u8>| bytes.take(LONGEST_LINE).take_while(|b| **b != b'\n').count();
    let before = length(&mut bytes.get(..offset)?.iter().rev());
    let after = length(&mut bytes[offset..].iter());
    (before + after < LONGEST_LINE).then(|| offset - before..offset + after)
}

/// The line of `range`, with `range` replaced.
pub(super) fn line_with(source: &str, range: Range<usize>, replacement: &str) -> Option<String> {
    let line = line_around(source, range.start)?;
    let before = source.get(line.start..range.start)?;
    let after = source.get(range.end..line.end)?;
    Some(format!("{before}{replacement}{after}").trim().to_owned())
}

/// For a `${` at `offset` that was meant for a shell.
pub(super) fn escaped_line(source: &str, offset: usize) -> Option<Box<Remedy>> {
    let line = line_with(source, offset..offset, "$").filter(|_| source[offset..].starts_with("${"))?;
    Some(rewrite("to keep ${ as it is, double the dollar sign", line))
}

/// For a line that is indented with tabs.
pub(super) fn untabbed_line(source: &str, offset: usize) -> Option<Box<Remedy>> {
    let line = &source[line_around(source, offset)?];
    let indentation = &line[..line.len() - line.trim_start().len()];
    let corrected = format!("{}{}", indentation.replace('\t', "  "), line.trim());
    indentation.contains('\t').then(|| rewrite("indent with spaces", corrected))
}

pub(super) fn quoted(text: &str) -> String {
    if text.contains(['"', '\\']) { format!("'{}'", text.replace('\'', "''")) } else { format!("\"{text}\"") }
}

/// For a line whose expressions hold characters that YAML takes for its own, such as the braces in
/// `{ ip: ${x}/24 }`, the colon in `${a ? b : c}` or the inner quotes in `"${file("a")}"`.
pub(super) fn quoted_line(source: &str, offset: usize) -> Option<Box<Remedy>> {
    let line = source[line_around(source, offset)?].trim();
    let mut corrected = String::new();
    let mut rest = line;
    // A line that ends in a comma is in a flow collection that began on an earlier one.
    let mut depth = usize::from(line.ends_with(','));
    while let Some(first) = rest.chars().next() {
        let length = match first {
            '#' => rest.len(),
            '{' | '[' | '}' | ']' | ',' | ' ' | ':' => 1,
            '-' if rest.starts_with("- ") => 1,
            _ => scalar_length(rest, depth > 0).max(first.len_utf8()),
        };
        let (token, after) = rest.split_at(length);
        match first {
            '{' | '[' => depth += 1,
            '}' | ']' => depth = depth.saturating_sub(1),
            _ => {}
        }
        corrected.push_str(&requoted(token, depth > 0).unwrap_or_else(|| token.to_owned()));
        rest = after;
    }
    (corrected != line).then(|| rewrite("put the value in quotes", corrected))
}

/// How far the scalar at the start of `text` was meant to reach.
fn scalar_length(text: &str, in_flow: bool) -> usize {
    let bytes = text.as_bytes();
    let quote = bytes.first().copied().filter(|first| matches!(first, b'"' | b'\''));
    let mut at = usize::from(quote.is_some());
    let mut parentheses = 0_usize;
    while at < bytes.len() {
        match (quote, &bytes[at..]) {
            (_, [b'$', b'{', ..]) => at += interpolation_length(&text[at..]).unwrap_or(2) - 1,
            (Some(b'"'), [b'\\', ..]) | (Some(b'\''), [b'\'', b'\'', ..]) => at += 1,
            (Some(quote), [byte, ..]) if *byte == quote => return at + 1,
            (None, [b'(', ..]) => parentheses += 1,
            (None, [b')', ..]) => parentheses = parentheses.saturating_sub(1),
            (None, _) if parentheses > 0 => {}
            (None, [b':'] | [b':', b' ', ..] | [b' ', b'#', ..]) => break,
            (None, [b',' | b'}' | b']', ..]) if in_flow => break,
            _ => {}
        }
        at += 1;
    }
    text[..at.min(text.len())].trim_end().len()
}

fn requoted(scalar: &str, in_flow: bool) -> Option<String> {
    if let Some(inner) = scalar.strip_prefix('"') {
        let inner = inner.strip_suffix('"')?;
        return inner.replace("\\\"", "").contains('"').then(|| quoted(inner));
    }
    let is_code = (scalar.contains("${") || scalar.contains('(')) && !scalar.starts_with(['\'', '#']);
    let clashes = scalar.contains(": ") || scalar.contains(" #") || (in_flow && scalar.contains(['{', '[', ',']));
    (is_code && clashes).then(|| quoted(scalar))
}
