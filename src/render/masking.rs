//! A manifest's text with its secrets starred out, byte for byte, so that spans still fit.

use std::ops::Range;
use std::sync::LazyLock;

use regex::Regex;

use crate::model::{FileId, Redaction, Secrets, url_credentials};

/// A key that suggests a secret, up to its value. A manifest that fails to load has told us none of its secrets.
static SECRET_KEY: LazyLock<Option<Regex>> = LazyLock::new(|| {
    let words = "password|token|secret|user_data|authorization|api[-_]?key|(?<default>default)";
    Regex::new(&format!(r#"(?i)(?:{words})["']?[ \t]*[:=][ \t]*"#)).ok()
});
/// A quoted value, closed or not, or a plain one that is no reference, collection or block of lines.
static VALUE: LazyLock<Option<Regex>> =
    LazyLock::new(|| Regex::new(r#"^(?:"(?:[^"\\]|\\.)*"?|'(?:[^']|'')*'?|(?<plain>[^|>{\[<,}].*))"#).ok());
static INTERPOLATION: LazyLock<Option<Regex>> = LazyLock::new(|| Regex::new(r#"\$\{[\w .\[\]()]*\}"#).ok());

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
        suspects(line).for_each(|range| paint(&mut hidden, start + range.start..start + range.end, true));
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

/// The parts of a line that look like secrets, without the references among them.
fn suspects(line: &str) -> impl Iterator<Item = Range<usize>> {
    let has_sensitive = line.contains("sensitive");
    let keys = SECRET_KEY.iter().flat_map(|pattern| pattern.captures_iter(line));
    let keys = keys.filter(move |key| has_sensitive || key.name("default").is_none());
    let values = keys.filter_map(|key| value_at(line, key.get(0)?.end()));
    values.chain(url_credentials(line)).flat_map(|range| around_interpolations(line, range))
}

fn value_at(line: &str, start: usize) -> Option<Range<usize>> {
    let found = VALUE.as_ref()?.captures(&line[start..])?;
    let mut value = found.get(0)?.as_str();
    // Only between braces does a plain value end before its line does.
    if found.name("plain").is_some() && line[..start].contains('{') {
        value = [", ", " }"].iter().filter_map(|end| value.split(end).next()).min_by_key(|part| part.len())?;
    }
    (!ROOTS.iter().any(|root| value.starts_with(root))).then(|| start..start + value.trim_end().len())
}

fn around_interpolations(line: &str, range: Range<usize>) -> Vec<Range<usize>> {
    let (mut parts, mut start) = (Vec::new(), range.start);
    for found in INTERPOLATION.iter().flat_map(|pattern| pattern.find_iter(&line[range.clone()])) {
        parts.push(start..range.start + found.start());
        start = range.start + found.end();
    }
    parts.push(start..range.end);
    // A quote around a reference is no secret.
    parts.retain(|part| !matches!(&line[part.clone()], "\"" | "'"));
    parts
}
