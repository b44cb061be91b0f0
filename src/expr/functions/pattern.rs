//! Regular expressions, in Go's syntax.

use std::collections::HashMap;
use std::sync::{Arc, LazyLock, Mutex, PoisonError};

use regex::{Captures, Regex, RegexBuilder};

use super::{Arguments, CallError, CallResult, Function, whole};
use crate::expr::budget::{LimitExceeded, STEP, append, check_length};
use crate::model::Value;

const LONGEST_PATTERN: usize = 10_000;
const MAX_COMPILED_BYTES: usize = 2 << 20;
const MAX_CACHED: usize = 64;

pub const FUNCTIONS: &[Function] = &[whole("regex", 2..=2, regex), whole("regexall", 2..=2, regexall)];

/// The same pattern in the regex crate's syntax. In Go, `\d`, `\w`, `\s` and `\b` know only ASCII,
/// classes do not nest, and a brace that starts no repetition is literal.
fn translated(pattern: &str) -> String {
    let mut result = String::new();
    let mut rest = pattern;
    let mut in_class = false;
    while let Some(first) = rest.chars().next() {
        let until = |end: &str| rest.find(end).map_or(rest.len(), |at| at + end.len());
        let (length, replacement) = match (in_class, rest.as_bytes()) {
            (_, [b'\\', b'Q', ..]) => {
                let literal = &rest[2..until("\\E")];
                (literal.len() + 2, Some(regex::escape(literal.strip_suffix("\\E").unwrap_or(literal))))
            }
            (_, [b'\\', b'p' | b'P' | b'x', b'{', ..]) => (until("}"), None),
            (_, [b'\\', escaped, ..]) if escaped.is_ascii() => (2, ascii_escape(*escaped).map(str::to_owned)),
            (true, [b'[', b':', ..]) if rest.contains(":]") => (until(":]"), None),
            (true, [b'[' | b'&' | b'~', ..]) => (1, Some(format!("\\{first}"))),
            (false, [b'{', ..]) if !is_repetition(&rest[1..]) => (1, Some("\\{".to_owned())),
            (false, [b'[', ..]) => {
                in_class = true;
                let opening = if rest.starts_with("[^") { 2 } else { 1 };
                (opening + usize::from(rest[opening..].starts_with(']')), None)
            }
            _ => {
                in_class &= first != ']';
                (first.len_utf8(), None)
            }
        };
        result.push_str(replacement.as_deref().unwrap_or(&rest[..length]));
        rest = &rest[length..];
    }
    result
}

fn ascii_escape(escaped: u8) -> Option<&'static str> {
    Some(match escaped {
        b'd' => "[0-9]",
        b'D' => "[^0-9]",
        b'w' => "[0-9A-Za-z_]",
        b'W' => "[^0-9A-Za-z_]",
        b's' => r"[\t\n\f\r ]",
        b'S' => r"[^\t\n\f\r ]",
        b'b' => r"(?-u:\b)",
        b'B' => r"(?-u:\B)",
        b'<' => "<",
        b'>' => ">",
        _ => return None,
    })
}

fn is_repetition(after_brace: &str) -> bool {
    after_brace.starts_with(|c: char| c.is_ascii_digit())
        && after_brace.trim_start_matches(|c: char| c.is_ascii_digit() || c == ',').starts_with('}')
}

/// Compiling costs far more than matching, and each instance of a group uses the same patterns.
fn compiled(args: &Arguments, at: usize, pattern: &str) -> CallResult<Arc<Regex>> {
    static CACHE: LazyLock<Mutex<HashMap<String, Arc<Regex>>>> = LazyLock::new(Mutex::default);
    if pattern.len() > LONGEST_PATTERN {
        return Err(CallError::at(at, "the pattern is longer than 10,000 bytes"));
    }
    // Charged even for a cached pattern, so that a result never depends on what ran before.
    args.budget.spend((32 + pattern.len()) * STEP)?;
    let mut cache = CACHE.lock().unwrap_or_else(PoisonError::into_inner);
    if let Some(regex) = cache.get(pattern) {
        return Ok(regex.clone());
    }
    let regex = RegexBuilder::new(&translated(pattern)).size_limit(MAX_COMPILED_BYTES).nest_limit(64).build();
    let regex = Arc::new(regex.map_err(|error| {
        if matches!(error, regex::Error::CompiledTooBig(_)) {
            return LimitExceeded("this pattern needs more than 2 MiB once compiled").into();
        }
        let reason = error.to_string();
        args.because(at, "invalid pattern", reason.rsplit("error: ").next().unwrap_or_default())
    })?);
    if cache.len() == MAX_CACHED {
        cache.clear();
    }
    cache.insert(pattern.to_owned(), regex.clone());
    Ok(regex)
}

fn searcher(args: &Arguments) -> CallResult<Arc<Regex>> {
    let regex = compiled(args, 0, &args.text(0)?)?;
    let named = regex.capture_names().flatten().count();
    if named != 0 && named != regex.captures_len() - 1 {
        return Err(CallError::at(0, "either all groups have a name, or none"));
    }
    Ok(regex)
}

/// The match if the pattern has no groups, and otherwise a list or map of them.
fn found(args: &Arguments, regex: &Regex, captures: &Captures) -> CallResult {
    args.reserve(captures.len())?;
    args.budget.spend_bytes(captures.iter().flatten().map(|group| group.len()).sum())?;
    let groups = captures.iter().skip(1).map(|group| group.map_or(Value::NULL, |group| group.as_str().into()));
    Ok(match regex.capture_names().nth(1) {
        None => captures[0].into(),
        Some(None) => Value::list(groups),
        Some(Some(_)) => Value::map(regex.capture_names().flatten().zip(groups)),
    })
}

fn regex(args: &Arguments) -> CallResult {
    let regex = searcher(args)?;
    let text = args.text(1)?;
    found(
        args,
        &regex,
        &regex.captures(&text).ok_or_else(|| CallError::whole("the pattern does not match the string"))?,
    )
}

fn regexall(args: &Arguments) -> CallResult {
    let regex = searcher(args)?;
    let text = args.text(1)?;
    let matches = regex.captures_iter(&text).map(|captures| found(args, &regex, &captures));
    Ok(Value::list(matches.collect::<CallResult<Vec<_>>>()?))
}

pub(super) fn replace(args: &Arguments, pattern: &str, text: &str, replacement: &str) -> CallResult {
    let regex = compiled(args, 1, pattern)?;
    let mut result = String::new();
    let mut end = 0;
    let group_uses = replacement.matches('$').count();
    for captures in regex.captures_iter(text) {
        let matched = captures.get_match();
        args.budget.spend(STEP + replacement.len())?;
        append(&mut result, &text[end..matched.start()])?;
        check_length(group_uses.saturating_mul(matched.len()))?;
        captures.expand(replacement, &mut result);
        end = matched.end();
    }
    append(&mut result, &text[end..])?;
    Ok(result.into())
}
