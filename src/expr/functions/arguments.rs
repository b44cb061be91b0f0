//! What a function is given, and how it fails.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::fmt::Display;
use std::path::Path;

use super::CallResult;
use crate::expr::budget::{Budget, LimitExceeded, STEP, check_count};
use crate::expr::types::to_number;
use crate::expr::{Files, quote};
use crate::model::{Data, Number, Value};

/// The evaluated arguments of a call, and what a function needs besides.
pub struct Arguments<'a> {
    /// As many as the function's arity allows.
    pub values: &'a [Value],
    /// Some argument is marked, so messages must not quote any.
    pub secret: bool,
    pub budget: &'a Budget,
    pub files: &'a Files,
    /// Where relative paths start.
    pub folder: &'a Path,
}

/// Why a function gave no value.
pub enum CallError {
    /// A message, and the argument that it is about.
    Invalid(Option<usize>, String),
    /// The result depends on this unknown member of an argument.
    Awaits(Value),
    Limit(LimitExceeded),
}

impl From<LimitExceeded> for CallError {
    fn from(limit: LimitExceeded) -> Self {
        Self::Limit(limit)
    }
}

impl CallError {
    pub fn at(argument: usize, message: impl Into<String>) -> Self {
        Self::Invalid(Some(argument), message.into())
    }

    pub fn whole(message: impl Into<String>) -> Self {
        Self::Invalid(None, message.into())
    }

    /// `found` is the argument or one of its members.
    pub fn expected(argument: usize, wanted: &str, found: &Value) -> Self {
        if found.is_unknown() {
            return Self::Awaits(found.clone());
        }
        Self::at(argument, format!("expected {wanted}, found {}", found.type_name()))
    }
}

pub fn text_of(argument: usize, value: &Value) -> CallResult<Cow<'_, str>> {
    let text = value.as_str().map(Cow::from).or_else(|| value.to_text().map(Cow::from));
    text.ok_or_else(|| CallError::expected(argument, "a string", value))
}

pub fn number_of(argument: usize, value: &Value) -> CallResult<Number> {
    to_number(value).ok_or_else(|| CallError::expected(argument, "a number", value))
}

impl<'a> Arguments<'a> {
    pub fn text(&self, at: usize) -> CallResult<Cow<'a, str>> {
        text_of(at, &self.values[at])
    }

    pub fn number(&self, at: usize) -> CallResult<Number> {
        number_of(at, &self.values[at])
    }

    pub fn integer(&self, at: usize) -> CallResult<i64> {
        self.number(at)?.as_i64().ok_or_else(|| CallError::at(at, "expected a whole number that fits in 64 bits"))
    }

    pub fn natural(&self, at: usize) -> CallResult<usize> {
        usize::try_from(self.integer(at)?).map_err(|_| CallError::at(at, "this must not be negative"))
    }

    /// The members of a list or set.
    pub fn items(&self, at: usize) -> CallResult<&'a [Value]> {
        self.values[at].as_items().ok_or_else(|| CallError::expected(at, "a list", &self.values[at]))
    }

    /// The members of a list, where their positions matter.
    pub fn list(&self, at: usize) -> CallResult<&'a [Value]> {
        match &self.values[at].data {
            Data::List(items) => Ok(items),
            _ => Err(CallError::expected(at, "a list", &self.values[at])),
        }
    }

    pub fn map(&self, at: usize) -> CallResult<&'a BTreeMap<String, Value>> {
        self.values[at].as_map().ok_or_else(|| CallError::expected(at, "a map", &self.values[at]))
    }

    /// Reads every argument with `read`.
    pub fn each<T>(&self, read: impl Fn(&Self, usize) -> CallResult<T>) -> CallResult<Vec<T>> {
        (0..self.values.len()).map(|at| read(self, at)).collect()
    }

    /// Pays for making a collection of `count` values, before it is made.
    pub fn reserve(&self, count: usize) -> CallResult<()> {
        check_count(count)?;
        Ok(self.budget.spend(count * STEP)?)
    }

    /// Text from an argument, as a message may show it.
    pub fn show(&self, text: &str) -> String {
        if self.secret { Value::SENSITIVE_TEXT.to_owned() } else { quote(text) }
    }

    /// An error with a library's explanation, which may quote an argument.
    pub fn because(&self, at: usize, message: &str, reason: impl Display) -> CallError {
        CallError::at(at, format!("{message}: {}", self.show(&reason.to_string())))
    }
}
