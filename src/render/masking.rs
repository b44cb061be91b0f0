//! A manifest's text with its secrets starred out, byte for byte, so that spans still fit.

use std::ops::Range;
use std::sync::LazyLock;

use regex::Regex;

use crate::model::{FileId, Redaction, Secrets, url_credentials};

/// What a secret looks like in a line. A manifest that fails to load has told us none of its secrets.
struct Patterns {
    /// A key that suggests a secret, up to its value.
    secret_key: Regex,
    /// A quoted value, closed or not, or a plain one that is no reference, collection or block of lines.
    value: Regex,
    interpolation: Regex,
}

static PATTERNS: LazyLock<Result<Patterns, regex::Error>> = LazyLock::new(|| {
    let words = "password|token|secret|user_data|authorization|api[-_]?key|(?<default>default)";
    Ok(Patterns {
        secret_key: Regex::new(&format!(r#"(?i)(?:{words})["']?[ \t]*[:=][ \t]*"#))?,
        value: Regex::new(r#"^(?:"(?:[^"\\]|\\.)*"?|'(?:[^']|'')*'?|(?<plain>[^|>{\[<,}].*))"#)?,
        interpolation: Regex::new(r#"\$\{[\w .\[\]()]*\}"#)?,
    })
});

const ROOTS: [&str; 6] = ["var.", "local.", "ephemeral.", "each.", "data.", "module."];

pub fn masked(file: FileId, text: &str, secrets: &Secrets) -> String {
    let mut hidden = vec![false; text.len()];
    for redaction in secrets.places() {
        match redaction {
            Redaction::Hide(span) if span.file == file => paint(&mut hidden, span.range(), true),
            Redaction::Show(span) if span.file == file => paint(&mut hidden, with_braces(text, span.range()), false),
            _ => {}
        }
    }
    let mut start = 0;
    for line in text.split('\n') {
        for range in suspects(&PATTERNS, line) {
            paint(&mut hidden, start + range.start..start + range.end, true);
        }
        start += line.len() + 1;
    }
    let mut starred = String::with_capacity(text.len());
    for (at, c) in secrets.mask(text).char_indices() {
        let is_indentation = c == '\n' || c == ' ' && starred.ends_with(['\n', ' ']);
        match hidden.get(at) {
            Some(true) if !is_indentation => starred.push_str(&"*".repeat(c.len_utf8())),
            _ => starred.push(c),
        }
    }
    starred
}

fn paint(hidden: &mut [bool], range: Range<usize>, hide: bool) {
    hidden.get_mut(range).unwrap_or_default().fill(hide);
}

/// An interpolated expression together with its `${` and `}`.
fn with_braces(text: &str, Range { start, end }: Range<usize>) -> Range<usize> {
    let opens = text.get(..start).is_some_and(|before| before.ends_with("${"));
    let closes = text.get(end..).is_some_and(|after| after.starts_with('}'));
    if opens && closes { start - 2..end + 1 } else { start..end }
}

/// The parts of a line that look like secrets, without the references among them. Without patterns, all of it does.
fn suspects(patterns: &Result<Patterns, regex::Error>, line: &str) -> Vec<Range<usize>> {
    let Ok(patterns) = patterns else { return std::iter::once(0..line.len()).collect() };
    let has_sensitive = line.contains("sensitive");
    let keys = patterns.secret_key.captures_iter(line).filter(|key| has_sensitive || key.name("default").is_none());
    let values = keys.filter_map(|key| value_at(patterns, line, key.get(0)?.end()));
    values.chain(url_credentials(line)).flat_map(|range| around_interpolations(patterns, line, range)).collect()
}

fn value_at(patterns: &Patterns, line: &str, start: usize) -> Option<Range<usize>> {
    let found = patterns.value.captures(&line[start..])?;
    let mut value = found.get(0)?.as_str();
    // Only between braces does a plain value end before its line does.
    if found.name("plain").is_some() && line[..start].contains('{') {
        value = [", ", " }"].iter().filter_map(|end| value.split(end).next()).min_by_key(|part| part.len())?;
    }
    (!ROOTS.iter().any(|root| value.starts_with(root))).then(|| start..start + value.trim_end().len())
}

fn around_interpolations(patterns: &Patterns, line: &str, range: Range<usize>) -> Vec<Range<usize>> {
    let (mut parts, mut start) = (Vec::new(), range.start);
    for found in patterns.interpolation.find_iter(&line[range.clone()]) {
        parts.push(start..range.start + found.start());
        start = range.start + found.end();
    }
    parts.push(start..range.end);
    // A quote around a reference is no secret.
    parts.retain(|part| !matches!(&line[part.clone()], "\"" | "'"));
    parts
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pattern_that_does_not_compile_hides_the_whole_line() {
        let line = "password: hunter2";
        let hidden = |patterns| suspects(patterns, line).into_iter().map(|range| &line[range]).collect::<Vec<_>>();
        let broken = Err(regex::Error::CompiledTooBig(0));
        assert_eq!(hidden(&PATTERNS), ["hunter2"]);
        assert_eq!(hidden(&broken), [line]);
    }
}
