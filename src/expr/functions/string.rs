//! Strings. Lengths and offsets count what a reader takes for characters: grapheme clusters.

use unicode_segmentation::UnicodeSegmentation;

use super::arguments::text_of;
use super::{Arguments, CallResult, Function, MANY, pattern, whole};
use crate::expr::budget::{append, check_length};
use crate::model::Value;

pub const FUNCTIONS: &[Function] = &[
    whole("chomp", 1..=1, |args| Ok(args.text(0)?.trim_end_matches(['\r', '\n']).into())),
    whole("endswith", 2..=2, |args| pair(args, |text, suffix| text.ends_with(suffix).into())),
    whole("indent", 2..=2, indent),
    whole("join", 2..=MANY, join),
    whole("lower", 1..=1, |args| Ok(args.text(0)?.chars().map(lower).collect::<String>().into())),
    whole("replace", 3..=3, replace),
    whole("split", 2..=2, split),
    whole("startswith", 2..=2, |args| pair(args, |text, prefix| text.starts_with(prefix).into())),
    whole("strcontains", 2..=2, |args| pair(args, |text, part| text.contains(part).into())),
    whole("strrev", 1..=1, |args| Ok(args.text(0)?.graphemes(true).rev().collect::<String>().into())),
    whole("substr", 3..=3, substr),
    whole("title", 1..=1, title),
    whole("trim", 2..=2, |args| pair(args, trim)),
    whole("trimprefix", 2..=2, |args| pair(args, |text, prefix| text.strip_prefix(prefix).unwrap_or(text).into())),
    whole("trimspace", 1..=1, |args| Ok(args.text(0)?.trim().into())),
    whole("trimsuffix", 2..=2, |args| pair(args, |text, suffix| text.strip_suffix(suffix).unwrap_or(text).into())),
    whole("upper", 1..=1, |args| Ok(args.text(0)?.chars().map(upper).collect::<String>().into())),
];

fn pair(args: &Arguments, run: fn(&str, &str) -> Value) -> CallResult {
    Ok(run(&args.text(0)?, &args.text(1)?))
}

/// One character for one, so `ß` stays.
fn upper(c: char) -> char {
    let mut mapped = c.to_uppercase();
    if mapped.len() == 1 { mapped.next().unwrap_or(c) } else { c }
}

fn lower(c: char) -> char {
    c.to_lowercase().next().unwrap_or(c)
}

fn trim(text: &str, characters: &str) -> Value {
    let characters: std::collections::HashSet<char> = characters.chars().collect();
    text.trim_matches(|c| characters.contains(&c)).into()
}

fn replace_all(text: &str, from: &str, to: &str) -> CallResult {
    let count = text.matches(from).count();
    check_length((text.len() - count * from.len()).saturating_add(count.saturating_mul(to.len())))?;
    Ok(text.replace(from, to).into())
}

fn indent(args: &Arguments) -> CallResult {
    let width = args.natural(0)?;
    check_length(width)?;
    args.budget.spend_bytes(width)?;
    replace_all(&args.text(1)?, "\n", &format!("\n{}", " ".repeat(width)))
}

fn join(args: &Arguments) -> CallResult {
    let separator = args.text(0)?;
    let mut joined = String::new();
    let mut is_first = true;
    for at in 1..args.values.len() {
        for item in args.items(at)? {
            append(&mut joined, if std::mem::take(&mut is_first) { "" } else { &separator })?;
            append(&mut joined, &text_of(at, item)?)?;
        }
    }
    Ok(joined.into())
}

fn replace(args: &Arguments) -> CallResult {
    let text = args.text(0)?;
    let from = args.text(1)?;
    let to = args.text(2)?;
    match from.strip_prefix('/').and_then(|from| from.strip_suffix('/')) {
        Some(pattern) => pattern::replace(args, pattern, &text, &to),
        None => replace_all(&text, &from, &to),
    }
}

fn split(args: &Arguments) -> CallResult {
    let separator = args.text(0)?;
    let text = args.text(1)?;
    let parts = text.split(&*separator).filter(|part| !separator.is_empty() || !part.is_empty());
    args.reserve(parts.clone().count())?;
    Ok(Value::list(parts.map(Value::from)))
}

/// A negative offset counts from the end, and a negative length reaches it.
fn substr(args: &Arguments) -> CallResult {
    let text = args.text(0)?;
    let offset = args.integer(1)?;
    let length = args.integer(2)?;
    args.budget.spend(text.len())?;
    let distance = usize::try_from(offset.unsigned_abs()).unwrap_or(usize::MAX);
    let start = if offset < 0 { text.graphemes(true).count().saturating_sub(distance) } else { distance };
    Ok(text.graphemes(true).skip(start).take(usize::try_from(length).unwrap_or(usize::MAX)).collect::<String>().into())
}

fn title(args: &Arguments) -> CallResult {
    let separates = |c: char| if c.is_ascii() { !c.is_ascii_alphanumeric() && c != '_' } else { c.is_whitespace() };
    let mut previous = ' ';
    let capitalise = |c| if separates(std::mem::replace(&mut previous, c)) { upper(c) } else { c };
    Ok(args.text(0)?.chars().map(capitalise).collect::<String>().into())
}
