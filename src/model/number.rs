//! Numbers.

use std::borrow::Cow;
use std::cmp::Ordering;
use std::fmt;
use std::sync::Arc;

use num_bigint::BigInt;
use num_rational::BigRational;
use num_traits::{Signed, ToPrimitive, Zero};

/// Magnitudes beyond two to this power, or below its inverse, are refused. That is about 1e400.
const MAX_MAGNITUDE_BITS: u64 = 1330;
/// A longer denominator is rounded away, so that repeated arithmetic cannot grow without end.
const MAX_DENOMINATOR_BITS: u64 = 2048;
/// Bounds both the length and the exponent of a number's text.
const MAX_DIGITS: usize = 1000;

/// A finite number. Arithmetic is exact, so `0.1 + 0.2` is `0.3` and `1 / 3 * 3` is `1`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Number(Repr);

#[derive(Clone, Debug, PartialEq, Eq)]
enum Repr {
    Small(i64),
    /// Never a value that `Small` can hold.
    Big(Arc<BigRational>),
}

fn power_of_ten(exponent: usize) -> BigInt {
    num_traits::pow(BigInt::from(10), exponent)
}

impl Number {
    /// How many digits a fraction without an end is printed with: what OpenTofu's 512 bits amount to.
    pub const SIGNIFICANT_DIGITS: usize = 154;

    /// Reads decimal notation, with an optional sign, fraction and exponent.
    pub fn parse(text: &str) -> Option<Self> {
        if let Ok(small) = text.parse() {
            return Some(Self(Repr::Small(small)));
        }
        let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
        let (mantissa, exponent) = unsigned.split_once(['e', 'E']).unwrap_or((unsigned, "0"));
        let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
        if text.len() > MAX_DIGITS || !whole.bytes().chain(fraction.bytes()).all(|byte| byte.is_ascii_digit()) {
            return None;
        }
        let exponent = exponent.parse::<isize>().ok().filter(|exponent| exponent.unsigned_abs() <= MAX_DIGITS)?;
        let digits: BigInt = format!("{whole}{fraction}").parse().ok()?;
        let digits = if text.starts_with('-') { -digits } else { digits };
        let shift = exponent - fraction.len().cast_signed();
        let scale = power_of_ten(shift.unsigned_abs());
        Self::from_ratio(if shift < 0 { BigRational::new(digits, scale) } else { (digits * scale).into() })
    }

    /// The shortest decimal that reads back as `float`.
    pub fn from_f64(float: f64) -> Option<Self> {
        Self::parse(&format!("{float:e}"))
    }

    /// `None` if the magnitude is out of range.
    pub fn from_ratio(ratio: BigRational) -> Option<Self> {
        if let Some(small) = ratio.numer().to_i64().filter(|_| ratio.is_integer()) {
            return Some(Self(Repr::Small(small)));
        }
        let denominator_bits = ratio.denom().bits();
        if ratio.numer().bits().abs_diff(denominator_bits) > MAX_MAGNITUDE_BITS {
            return None;
        }
        let number = Self(Repr::Big(Arc::new(ratio)));
        if denominator_bits > MAX_DENOMINATOR_BITS { Self::parse(&number.to_string()) } else { Some(number) }
    }

    pub fn to_ratio(&self) -> Cow<'_, BigRational> {
        match &self.0 {
            Repr::Small(small) => Cow::Owned(BigInt::from(*small).into()),
            Repr::Big(ratio) => Cow::Borrowed(ratio),
        }
    }

    /// The number, if it is whole and fits.
    pub fn as_i64(&self) -> Option<i64> {
        match self.0 {
            Repr::Small(small) => Some(small),
            Repr::Big(_) => None,
        }
    }

    pub fn to_f64(&self) -> f64 {
        self.to_ratio().to_f64().unwrap_or_default().clamp(f64::MIN, f64::MAX)
    }

    pub fn to_json(&self) -> serde_json::Value {
        self.as_i64().map_or_else(|| self.to_f64().into(), Into::into)
    }

    /// Uses machine integers where `small` gives an answer, since nearly all numbers are such.
    fn combine(
        &self,
        other: &Self,
        small: fn(i64, i64) -> Option<i64>,
        big: fn(&BigRational, &BigRational) -> BigRational,
    ) -> Option<Self> {
        match self.as_i64().zip(other.as_i64()).and_then(|(left, right)| small(left, right)) {
            Some(result) => Some(result.into()),
            None => Self::from_ratio(big(&self.to_ratio(), &other.to_ratio())),
        }
    }

    pub fn checked_add(&self, other: &Self) -> Option<Self> {
        self.combine(other, i64::checked_add, |left, right| left + right)
    }

    pub fn checked_sub(&self, other: &Self) -> Option<Self> {
        self.combine(other, i64::checked_sub, |left, right| left - right)
    }

    pub fn checked_mul(&self, other: &Self) -> Option<Self> {
        self.combine(other, i64::checked_mul, |left, right| left * right)
    }

    pub fn checked_div(&self, other: &Self) -> Option<Self> {
        let exact = |left: i64, right| (left.checked_rem(right)? == 0).then(|| left / right);
        if other.is_zero() { None } else { self.combine(other, exact, |left, right| left / right) }
    }

    /// The remainder has the sign of `self`.
    pub fn checked_rem(&self, other: &Self) -> Option<Self> {
        if other.is_zero() { None } else { self.combine(other, i64::checked_rem, |left, right| left % right) }
    }

    pub fn is_zero(&self) -> bool {
        self.0 == Repr::Small(0)
    }

    /// The size of the representation in machine words beyond the first, which arithmetic costs.
    pub fn extra_words(&self) -> usize {
        match &self.0 {
            Repr::Small(_) => 0,
            Repr::Big(ratio) => ratio.numer().iter_u64_digits().len() + ratio.denom().iter_u64_digits().len(),
        }
    }
}

impl From<i64> for Number {
    fn from(number: i64) -> Self {
        Self(Repr::Small(number))
    }
}

/// Plain decimal notation, never with an exponent.
impl fmt::Display for Number {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let ratio = match &self.0 {
            Repr::Small(small) => return small.fmt(f),
            Repr::Big(ratio) => ratio,
        };
        let (numerator, denominator) = (ratio.numer().abs(), ratio.denom());
        let whole = &numerator / denominator;
        let places = if whole.is_zero() {
            Self::SIGNIFICANT_DIGITS + (denominator / &numerator).to_string().len() - 1
        } else {
            Self::SIGNIFICANT_DIGITS.saturating_sub(whole.to_string().len())
        };
        let rounded: BigInt = (numerator * power_of_ten(places) * 2 + denominator) / (denominator * 2);
        let digits = format!("{rounded:0width$}", width = places + 1);
        let (whole, fraction) = digits.split_at(digits.len() - places);
        let fraction = fraction.trim_end_matches('0');
        let sign = if ratio.is_negative() { "-" } else { "" };
        let point = if fraction.is_empty() { "" } else { "." };
        f.pad(&format!("{sign}{whole}{point}{fraction}"))
    }
}

impl Ord for Number {
    fn cmp(&self, other: &Self) -> Ordering {
        if let (Repr::Small(left), Repr::Small(right)) = (&self.0, &other.0) {
            return left.cmp(right);
        }
        // The crate's own comparison recurses once per term of a continued fraction.
        let (left, right) = (self.to_ratio(), other.to_ratio());
        (left.numer() * right.denom()).cmp(&(right.numer() * left.denom()))
    }
}

impl PartialOrd for Number {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn number(text: &str) -> Number {
        Number::parse(text).unwrap()
    }

    #[test]
    fn text_is_read_exactly() {
        for (text, printed) in [("1.10", "1.1"), ("-.5", "-0.5"), ("1e3", "1000"), ("12e-5", "0.00012"), ("+07", "7")] {
            assert_eq!(number(text).to_string(), printed);
        }
        assert_eq!(number("18446744073709551617").to_string(), "18446744073709551617");
        for text in ["", ".", "-", "1e", "1_0", "0x10", "inf", "NaN", " 1", "--1", "1e999999999", "1e500", "1e-500"] {
            assert_eq!(Number::parse(text), None, "{text}");
        }
    }

    #[test]
    fn arithmetic_is_exact_and_bounded() {
        assert_eq!(number("0.1").checked_add(&number("0.2")), Some(number("0.3")));
        assert_eq!(number("1").checked_div(&number("3")).unwrap().checked_mul(&number("3")), Some(number("1")));
        assert_eq!(Number::from(i64::MIN).checked_div(&number("-1")), Some(number("9223372036854775808")));
        assert_eq!(number("1").checked_div(&number("0")), None);
        assert_eq!(number("1e300").checked_mul(&number("1e300")), None);
        let squared = (0..20).fold(number("1.0000001"), |value, _| value.checked_mul(&value).unwrap());
        assert!(squared.extra_words() < 70 && squared.to_string().starts_with("1.1105524"));
    }
}
