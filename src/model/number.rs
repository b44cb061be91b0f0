//! Numbers.

use std::cmp::Ordering;
use std::fmt;

/// A finite number.
#[derive(Clone, Debug)]
pub struct Number(f64);

impl Number {
    /// Reads decimal notation, with an optional sign, fraction and exponent.
    pub fn parse(text: &str) -> Option<Self> {
        text.parse().ok().filter(|n: &f64| n.is_finite()).map(Self)
    }

    /// The number, if it is whole and fits.
    pub fn as_i64(&self) -> Option<i64> {
        (self.0.fract() == 0.0 && self.0.abs() < 9e18).then_some(self.0 as i64)
    }

    pub fn to_f64(&self) -> f64 {
        self.0
    }

    pub fn to_json(&self) -> serde_json::Value {
        self.as_i64().map_or_else(|| self.to_f64().into(), Into::into)
    }
}

impl From<i64> for Number {
    fn from(number: i64) -> Self {
        Self(number as f64)
    }
}

impl fmt::Display for Number {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl Ord for Number {
    fn cmp(&self, other: &Self) -> Ordering {
        self.0.partial_cmp(&other.0).unwrap_or(Ordering::Equal)
    }
}

impl PartialOrd for Number {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Number {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for Number {}
