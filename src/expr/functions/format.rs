//! `format()` and `formatlist()`.

use num_bigint::BigInt;
use num_rational::BigRational;
use num_traits::{Signed, Zero};
use unicode_segmentation::UnicodeSegmentation;

use super::arguments::{number_of, text_of};
use super::encoding::to_json;
use super::{Arguments, CallError, CallResult, Function, MANY, whole};
use crate::expr::budget::{STEP, append, check_length};
use crate::expr::types::to_bool;
use crate::model::{Data, Number, Value};

/// More digits than any number has.
const MAX_PRECISION: usize = 1000;

pub const FUNCTIONS: &[Function] = &[
    whole("format", 1..=MANY, |args| render(args, &args.values.iter().collect::<Vec<_>>())),
    whole("formatlist", 1..=MANY, formatlist),
];

/// `%[flags][width][.precision][[argument]]letter`
struct Verb<'a> {
    flags: &'a str,
    width: usize,
    precision: Option<usize>,
    argument: Option<usize>,
    letter: char,
}

fn take_number(text: &mut &str) -> Option<usize> {
    let (digits, rest) = text.split_at(text.bytes().take_while(u8::is_ascii_digit).count());
    *text = rest;
    (!digits.is_empty()).then(|| digits.parse().unwrap_or(usize::MAX))
}

impl<'a> Verb<'a> {
    /// Reads what follows a `%`, and returns the rest too.
    fn parse(text: &'a str) -> Option<(Self, &'a str)> {
        let mut rest = text.trim_start_matches(['0', '#', '-', '+', ' ']);
        let flags = &text[..text.len() - rest.len()];
        let width = take_number(&mut rest).unwrap_or(0);
        let mut precision = None;
        let mut argument = None;
        if let Some(after) = rest.strip_prefix('.') {
            rest = after;
            precision = Some(take_number(&mut rest).unwrap_or(0));
        }
        if let Some(after) = rest.strip_prefix('[') {
            rest = after;
            argument = Some(take_number(&mut rest).filter(|argument| *argument > 0)?);
            rest = rest.strip_prefix(']')?;
        }
        let letter = rest.chars().next().filter(char::is_ascii_alphabetic)?;
        Some((Self { flags, width, precision, argument, letter }, &rest[1..]))
    }

    fn apply(&self, at: usize, value: &Value) -> CallResult<String> {
        match (self.letter, &value.data) {
            ('v', Data::String(text)) if !self.flags.contains('#') => Ok(self.pad(text)),
            ('v', Data::Number(number)) if !self.flags.contains('#') => {
                let sign = if number.to_ratio().is_negative() { "-" } else { "" };
                Ok(self.pad(&format!("{sign}{}", general(&number.to_ratio().abs(), None))))
            }
            ('v', _) => Ok(self.pad(&to_json(value))),
            ('t', _) => to_bool(value)
                .map(|truth| truth.to_string())
                .ok_or_else(|| CallError::expected(at, "true or false", value)),
            ('s' | 'q', _) => {
                let length = self.precision.filter(|length| *length > 0).unwrap_or(usize::MAX);
                let text: String = text_of(at, value)?.graphemes(true).take(length).collect();
                Ok(self.pad(&if self.letter == 'q' { to_json(&text.into()) } else { text }))
            }
            _ if self.precision > Some(MAX_PRECISION) => Err(CallError::at(0, "a number's precision is at most 1,000")),
            ('d' | 'b' | 'o' | 'x' | 'X', _) => self.integer(at, &number_of(at, value)?),
            ('e' | 'E' | 'f' | 'g' | 'G', _) => Ok(self.float(&number_of(at, value)?)),
            _ => Err(CallError::at(0, "the verbs are %v, %s, %q, %t, %d, %b, %o, %x, %X, %e, %E, %f, %g and %G")),
        }
    }

    fn pad(&self, text: &str) -> String {
        let missing = self.width.saturating_sub(text.graphemes(true).take(self.width).count());
        let filling = (if self.flags.contains('0') { "0" } else { " " }).repeat(missing);
        if self.flags.contains('-') { format!("{text}{filling}") } else { format!("{filling}{text}") }
    }

    /// Zeros go between the sign and the digits.
    fn pad_number(&self, number: &BigRational, prefix: &str, digits: &str) -> String {
        // An integer with a precision has its zeros already.
        let with_zeros = self.precision.is_none() || !matches!(self.letter, 'b' | 'd' | 'o' | 'x' | 'X');
        let sign = if number.is_negative() {
            Some("-")
        } else {
            ["+", " "].into_iter().find(|flag| self.flags.contains(flag))
        };
        let prefix = format!("{}{prefix}", sign.unwrap_or_default());
        let missing = self.width.saturating_sub(prefix.len() + digits.len());
        match (self.flags.contains('-'), with_zeros && self.flags.contains('0')) {
            (true, _) => format!("{prefix}{digits}{}", " ".repeat(missing)),
            (false, true) => format!("{prefix}{}{digits}", "0".repeat(missing)),
            (false, false) => format!("{}{prefix}{digits}", " ".repeat(missing)),
        }
    }

    fn integer(&self, at: usize, number: &Number) -> CallResult<String> {
        let number = number.to_ratio();
        if !number.is_integer() {
            return Err(CallError::at(at, "expected a whole number"));
        }
        let (radix, prefix) = match self.letter {
            'b' => (2, "0b"),
            'o' => (8, "0"),
            'x' | 'X' => (16, "0x"),
            _ => (10, ""),
        };
        let digits = format!("{:0>1$}", number.numer().magnitude().to_str_radix(radix), self.precision.unwrap_or(0));
        let prefix = if self.flags.contains('#') { prefix } else { "" };
        let text = self.pad_number(&number, prefix, &digits);
        Ok(if self.letter == 'X' { text.to_uppercase() } else { text })
    }

    fn float(&self, number: &Number) -> String {
        let magnitude = number.to_ratio().abs();
        let places = self.precision.unwrap_or(6);
        let digits = match self.letter {
            'f' => with_point(&rounded(&magnitude, places.cast_signed()).to_string(), places),
            'e' | 'E' => {
                let (digits, exponent) = significant(&magnitude, places + 1);
                scientific(&digits, exponent)
            }
            _ => general(&magnitude, self.precision),
        };
        let text = self.pad_number(&number.to_ratio(), "", &digits);
        if self.letter.is_uppercase() { text.to_uppercase() } else { text }
    }
}

/// `magnitude` times ten to the `shift`, rounded half to even.
fn rounded(magnitude: &BigRational, shift: isize) -> BigInt {
    let scale = num_traits::pow(BigInt::from(10), shift.unsigned_abs());
    let numerator = magnitude.numer().clone();
    let denominator = magnitude.denom().clone();
    let (numerator, denominator) =
        if shift < 0 { (numerator, denominator * scale) } else { (numerator * scale, denominator) };
    let whole = &numerator / &denominator;
    let twice_rest = numerator % &denominator * 2;
    let is_up = twice_rest > denominator || (twice_rest == denominator && whole.bit(0));
    whole + u8::from(is_up)
}

/// The first `count` digits, and the power of ten of the first one.
fn significant(magnitude: &BigRational, count: usize) -> (String, isize) {
    if magnitude.is_zero() {
        return ("0".repeat(count), 0);
    }
    let length = |number: &BigInt| number.to_string().len().cast_signed();
    // This is right, or too low by one or two.
    let mut exponent = length(magnitude.numer()) - length(magnitude.denom()) - 1;
    loop {
        let digits = rounded(magnitude, count.cast_signed() - 1 - exponent).to_string();
        if digits.len() <= count {
            return (digits, exponent);
        }
        exponent += 1;
    }
}

fn with_point(digits: &str, places: usize) -> String {
    let digits = format!("{digits:0>0$}", places + 1);
    let (whole, fraction) = digits.split_at(digits.len() - places);
    if places == 0 { digits } else { format!("{whole}.{fraction}") }
}

fn scientific(digits: &str, exponent: isize) -> String {
    format!("{}e{exponent:+03}", with_point(digits, digits.len() - 1))
}

/// `%g`: no trailing zeros, and an exponent only for the very large or small.
fn general(magnitude: &BigRational, precision: Option<usize>) -> String {
    let precision = precision.map(|precision| precision.max(1));
    let (digits, exponent) = significant(magnitude, precision.unwrap_or(Number::SIGNIFICANT_DIGITS));
    let digits = &digits[..digits.trim_end_matches('0').len().max(1)];
    if exponent < -4 || exponent >= precision.unwrap_or(6).cast_signed() {
        return scientific(digits, exponent);
    }
    match digits.len().cast_signed() - 1 - exponent {
        places @ 0.. => with_point(digits, places.unsigned_abs()),
        zeros => format!("{digits}{}", "0".repeat(zeros.unsigned_abs())),
    }
}

/// `values` are numbered as the arguments are, so the first is the format.
fn render(args: &Arguments, values: &[&Value]) -> CallResult {
    let format = args.text(0)?;
    let mut result = String::new();
    let mut rest = &*format;
    let mut next = 1;
    let mut highest = 0;
    while let Some((before, after)) = rest.split_once('%') {
        append(&mut result, before)?;
        if let Some(after) = after.strip_prefix('%') {
            result.push('%');
            rest = after;
            continue;
        }
        let (verb, after) = Verb::parse(after)
            .ok_or_else(|| CallError::at(0, "a % must start a verb such as %s; %% is a percent sign"))?;
        let at = verb.argument.unwrap_or(next);
        let value = values.get(at).ok_or_else(|| CallError::whole("the format needs more arguments"))?;
        check_length(verb.width)?;
        args.budget.summarize([*value])?;
        args.budget.spend(STEP + verb.precision.unwrap_or(0).min(MAX_PRECISION))?;
        append(&mut result, &verb.apply(at, value)?)?;
        (rest, next, highest) = (after, at + 1, highest.max(at));
    }
    if highest + 1 < values.len() {
        return Err(CallError::at(highest + 1, "the format does not use this argument"));
    }
    append(&mut result, rest)?;
    args.budget.spend_bytes(format.len() + result.len())?;
    Ok(result.into())
}

fn formatlist(args: &Arguments) -> CallResult {
    let mut lengths = args.values.iter().filter_map(Value::as_items).map(<[Value]>::len);
    let rows = lengths.next().unwrap_or(1);
    if lengths.any(|length| length != rows) {
        return Err(CallError::whole("the lists must all have the same length"));
    }
    let row = |row: usize| args.values.iter().map(move |value| value.as_items().map_or(value, |items| &items[row]));
    Ok(Value::list((0..rows).map(|at| render(args, &row(at).collect::<Vec<_>>())).collect::<CallResult<Vec<_>>>()?))
}
