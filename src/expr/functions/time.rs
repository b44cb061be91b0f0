//! Calculating with given times. Nothing here reads the clock.

use chrono::{DateTime, Datelike, FixedOffset, SecondsFormat, TimeDelta};

use super::{Arguments, CallError, CallResult, Function, whole};
use crate::model::Number;

pub const FUNCTIONS: &[Function] = &[
    whole("formatdate", 2..=2, formatdate),
    whole("timeadd", 2..=2, timeadd),
    whole("timecmp", 2..=2, |args| Ok((time(args, 0)?.cmp(&time(args, 1)?) as i64).into())),
];

fn time(args: &Arguments, at: usize) -> CallResult<DateTime<FixedOffset>> {
    let text = args.text(at)?;
    let invalid = |_| CallError::at(at, format!("{} is not a time such as 2026-01-31T23:00:00Z", args.show(&text)));
    DateTime::parse_from_rfc3339(&text).map_err(invalid)
}

/// Go's notation, such as `-1h30m` or `1.5s`.
fn duration(text: &str) -> Option<TimeDelta> {
    let is_numeric = |c: char| c.is_ascii_digit() || c == '.';
    let mut rest = Some(text.strip_prefix(['+', '-']).unwrap_or(text)).filter(|rest| !rest.is_empty())?;
    let mut nanoseconds = 0_i64;
    while !rest.is_empty() && text != "0" {
        let (amount, after) = rest.split_at(rest.find(|c| !is_numeric(c))?);
        let (unit, after) = after.split_at(after.find(is_numeric).unwrap_or(after.len()));
        let scale: i64 = match unit {
            "ns" => 1,
            "us" | "µs" | "μs" => 1_000,
            "ms" => 1_000_000,
            "s" => 1_000_000_000,
            "m" => 60_000_000_000,
            "h" => 3_600_000_000_000,
            _ => return None,
        };
        let part = Number::parse(amount)?.checked_mul(&scale.into())?.to_ratio().trunc();
        nanoseconds = nanoseconds.checked_add(Number::from_ratio(part)?.as_i64()?)?;
        rest = after;
    }
    Some(TimeDelta::nanoseconds(if text.starts_with('-') { -nanoseconds } else { nanoseconds }))
}

fn timeadd(args: &Arguments) -> CallResult {
    let delta =
        duration(&args.text(1)?).ok_or_else(|| CallError::at(1, "expected a duration such as 90s or -1h30m"))?;
    let sum = time(args, 0)?.checked_add_signed(delta).filter(|sum| (0..=9999).contains(&sum.year()));
    Ok(sum
        .ok_or_else(|| CallError::whole("the result is out of range"))?
        .to_rfc3339_opts(SecondsFormat::Secs, true)
        .into())
}

/// The `strftime` spelling of a run of letters.
fn field(letters: &str, is_utc: bool) -> Option<&'static str> {
    Some(match letters {
        "YYYY" => "%Y",
        "YY" => "%y",
        "MMMM" => "%B",
        "MMM" => "%b",
        "MM" => "%m",
        "M" => "%-m",
        "DD" => "%d",
        "D" => "%-d",
        "EEEE" => "%A",
        "EEE" => "%a",
        "hh" => "%H",
        "h" => "%-H",
        "HH" => "%I",
        "H" => "%-I",
        "AA" => "%p",
        "aa" => "%P",
        "mm" => "%M",
        "m" => "%-M",
        "ss" => "%S",
        "s" => "%-S",
        "Z" if is_utc => "Z",
        "ZZZ" if is_utc => "UTC",
        "Z" | "ZZZZZ" => "%:z",
        "ZZZ" | "ZZZZ" => "%z",
        _ => return None,
    })
}

fn formatdate(args: &Arguments) -> CallResult {
    let format = args.text(0)?;
    let time = time(args, 1)?;
    args.budget.spend(format.len())?;
    let mut result = String::new();
    let mut rest = &*format;
    let mut is_quoted = false;
    while let Some(first) = rest.chars().next() {
        let mut length = first.len_utf8();
        if rest.starts_with("''") {
            result.push(first);
            length = 2;
        } else if first == '\'' {
            is_quoted = !is_quoted;
        } else if is_quoted || !first.is_ascii_alphabetic() {
            result.push(first);
        } else {
            length = rest.len() - rest.trim_start_matches(first).len();
            let unknown =
                || CallError::at(0, format!("{} is no field of a date; quote text with '", args.show(&rest[..length])));
            let field = field(&rest[..length], time.offset().local_minus_utc() == 0).ok_or_else(unknown)?;
            result.push_str(&time.format(field).to_string());
        }
        rest = &rest[length..];
    }
    if is_quoted { Err(CallError::at(0, "a ' is never closed")) } else { Ok(result.into()) }
}
