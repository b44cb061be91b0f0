//! Limits on size and work, so that a short manifest cannot take unbounded time or memory.

use std::cell::Cell;
use std::sync::Arc;

use crate::model::{Data, Marks, Value};

/// The longest file or string.
pub const MAX_BYTES: usize = 16 << 20;
/// The most values in one collection, counting all depths.
pub const MAX_VALUES: usize = 1_000_000;
/// The most text in one collection.
const MAX_TOTAL_BYTES: usize = 4 * MAX_BYTES;
/// Twice the depth of the syntax, as values from several places get nested in each other.
const MAX_VALUE_DEPTH: usize = 128;

/// Work is counted in units of looking at one value, or at this many bytes.
const BYTES_PER_UNIT: usize = 8;
/// The cost of evaluating one node, or of making one value.
pub const STEP: usize = 8;
const UNITS: usize = 4_000_000 * STEP;

/// The limit that was passed. Unlike other errors, `try()` and `can()` do not catch it.
#[derive(Clone, Copy, Debug)]
pub struct LimitExceeded(pub &'static str);

impl LimitExceeded {
    pub const WORK: Self = Self("this expression takes more than 4,000,000 steps to evaluate");
    pub const STRING: Self = Self("this makes a string longer than 16 MiB");
    pub const VALUES: Self = Self("this makes a collection of more than 1,000,000 values");
    pub const TEXT: Self = Self("this makes a collection with more than 64 MiB of text");
    pub const DEPTH: Self = Self("this makes a value that is nested more than 128 levels deep");
    pub const RECURSION: Self = Self("this expression is nested too deeply, or a template includes itself");
}

/// The work left for one evaluation.
pub struct Budget(Cell<usize>);

/// The marks, the first unknown and the size of some values, at all depths.
#[derive(Default)]
pub struct Summary {
    pub marks: Marks,
    pub awaits: Option<Arc<str>>,
    pub values: usize,
    bytes: usize,
}

impl Budget {
    pub fn new() -> Self {
        Self(Cell::new(UNITS))
    }

    pub fn spend(&self, units: usize) -> Result<(), LimitExceeded> {
        self.0.set(self.0.get().checked_sub(units).ok_or(LimitExceeded::WORK)?);
        Ok(())
    }

    pub fn spend_bytes(&self, bytes: usize) -> Result<(), LimitExceeded> {
        self.spend(bytes / BYTES_PER_UNIT)
    }

    /// Members are shared, so a value can be exponentially larger than its memory. Anything that
    /// walks a whole value must summarize it first: this walk alone stops at the limits.
    pub fn summarize<'a>(&self, values: impl IntoIterator<Item = &'a Value>) -> Result<Summary, LimitExceeded> {
        let mut summary = Summary::default();
        values.into_iter().try_for_each(|value| summary.add(value, 0))?;
        self.spend(summary.values)?;
        self.spend_bytes(summary.bytes)?;
        Ok(summary)
    }
}

impl Summary {
    fn add(&mut self, value: &Value, depth: usize) -> Result<(), LimitExceeded> {
        self.marks = self.marks | value.marks;
        self.values += 1;
        match &value.data {
            _ if depth > MAX_VALUE_DEPTH => return Err(LimitExceeded::DEPTH),
            _ if self.values > MAX_VALUES => return Err(LimitExceeded::VALUES),
            Data::Unknown(name) if self.awaits.is_none() => self.awaits = Some(name.clone()),
            Data::String(text) => {
                check_length(text.len())?;
                self.bytes += text.len();
            }
            Data::Number(number) => self.bytes += number.extra_words() * 64,
            Data::List(items) | Data::Set(items) => items.iter().try_for_each(|item| self.add(item, depth + 1))?,
            Data::Map(entries) => {
                for (key, member) in entries.iter() {
                    self.bytes += key.len();
                    self.add(member, depth + 1)?;
                }
            }
            _ => {}
        }
        if self.bytes > MAX_TOTAL_BYTES { Err(LimitExceeded::TEXT) } else { Ok(()) }
    }
}

pub fn check_length(bytes: usize) -> Result<(), LimitExceeded> {
    if bytes > MAX_BYTES { Err(LimitExceeded::STRING) } else { Ok(()) }
}

pub fn check_count(values: usize) -> Result<(), LimitExceeded> {
    if values > MAX_VALUES { Err(LimitExceeded::VALUES) } else { Ok(()) }
}

/// Appends to a string that must stay within the limit.
pub fn append(text: &mut String, more: &str) -> Result<(), LimitExceeded> {
    check_length(text.len() + more.len())?;
    text.push_str(more);
    Ok(())
}
