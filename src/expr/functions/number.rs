//! Numbers.

use num_bigint::BigInt;
use num_rational::BigRational;
use num_traits::Signed;

use super::arguments::number_of;
use super::{Arguments, CallError, CallResult, Function, MANY, whole};
use crate::expr::budget::STEP;
use crate::model::{Number, Value};

pub const FUNCTIONS: &[Function] = &[
    whole("abs", 1..=1, |args| exact(args, BigRational::abs)),
    whole("ceil", 1..=1, |args| exact(args, BigRational::ceil)),
    whole("floor", 1..=1, |args| exact(args, BigRational::floor)),
    whole("log", 2..=2, |args| approximate(args, |number, base| number.ln() / base.ln())),
    whole("max", 1..=MANY, |args| in_range(args.each(Arguments::number)?.into_iter().max())),
    whole("min", 1..=MANY, |args| in_range(args.each(Arguments::number)?.into_iter().min())),
    whole("parseint", 2..=2, parseint),
    whole("pow", 2..=2, |args| approximate(args, f64::powf)),
    whole("signum", 1..=1, |args| exact(args, BigRational::signum)),
    whole("sum", 1..=1, sum),
];

fn in_range(number: Option<Number>) -> CallResult {
    number.map(Value::from).ok_or_else(|| CallError::whole("the result is out of range, or not a number"))
}

fn exact(args: &Arguments, calculate: fn(&BigRational) -> BigRational) -> CallResult {
    in_range(Number::from_ratio(calculate(&args.number(0)?.to_ratio())))
}

/// With 64-bit floats, as OpenTofu does.
fn approximate(args: &Arguments, calculate: fn(f64, f64) -> f64) -> CallResult {
    in_range(Number::from_f64(calculate(args.number(0)?.to_f64(), args.number(1)?.to_f64())))
}

fn parseint(args: &Arguments) -> CallResult {
    const DIGITS: &str = "0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ";
    let text = args.values[0].as_str().ok_or_else(|| CallError::expected(0, "a string", &args.values[0]))?;
    let base = Some(args.natural(1)?).filter(|base| (2..=DIGITS.len()).contains(base));
    let base = base.ok_or_else(|| CallError::at(1, "the base must be from 2 to 62"))?;
    let digits = text.strip_prefix(['+', '-']).unwrap_or(text);
    let digit = |c: char| DIGITS[..base].find(if base <= 36 { c.to_ascii_lowercase() } else { c });
    let number = Some(digits)
        .filter(|digits| (1..=2000).contains(&digits.len()))
        .and_then(|digits| digits.chars().try_fold(BigInt::ZERO, |number, c| Some(number * base + digit(c)?)))
        .ok_or_else(|| CallError::at(0, format!("{} is not a whole number in that base", args.show(text))))?;
    in_range(Number::from_ratio((if text.starts_with('-') { -number } else { number }).into()))
}

fn sum(args: &Arguments) -> CallResult {
    let items = Some(args.items(0)?).filter(|items| !items.is_empty());
    let mut total = Number::from(0);
    for item in items.ok_or_else(|| CallError::at(0, "the list is empty"))? {
        let number = number_of(0, item)?;
        args.budget.spend((total.extra_words() + number.extra_words()).pow(2) * STEP)?;
        let Some(sum) = total.checked_add(&number) else { return in_range(None) };
        total = sum;
    }
    Ok(total.into())
}
