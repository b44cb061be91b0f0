//! What a function is given, and how it fails.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::fmt::Display;
use std::path::Path;

use super::Answer;
use crate::expr::budget::{Budget, Exceeded, STEP, check_count};
use crate::expr::types::to_number;
use crate::expr::{Files, quote};
use crate::model::{Data, Number, Value};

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

pub enum Fault {
    /// A message, and the argument that it is about.
    Invalid(Option<usize>, String),
    /// The result depends on this unknown member of an argument.
    Awaits(Value),
    Limit(Exceeded),
}

impl From<Exceeded> for Fault {
    fn from(limit: Exceeded) -> Self {
        Self::Limit(limit)
    }
}

impl Fault {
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

pub fn text_of(argument: usize, value: &Value) -> Answer<Cow<'_, str>> {
    let text = value.as_str().map(Cow::from).or_else(|| value.to_text().map(Cow::from));
    text.ok_or_else(|| Fault::expected(argument, "a string", value))
}

pub fn number_of(argument: usize, value: &Value) -> Answer<Number> {
    to_number(value).ok_or_else(|| Fault::expected(argument, "a number", value))
}

impl<'a> Arguments<'a> {
    pub fn text(&self, at: usize) -> Answer<Cow<'a, str>> {
        text_of(at, &self.values[at])
    }

    pub fn number(&self, at: usize) -> Answer<Number> {
        number_of(at, &self.values[at])
    }

    pub fn integer(&self, at: usize) -> Answer<i64> {
        self.number(at)?.as_i64().ok_or_else(|| Fault::at(at, "expected a whole number that fits in 64 bits"))
    }

    pub fn natural(&self, at: usize) -> Answer<usize> {
        usize::try_from(self.integer(at)?).map_err(|_| Fault::at(at, "this must not be negative"))
    }

    /// The members of a list or set.
    pub fn items(&self, at: usize) -> Answer<&'a [Value]> {
        self.values[at].as_items().ok_or_else(|| Fault::expected(at, "a list", &self.values[at]))
    }

    /// The members of a list, where their positions matter.
    pub fn list(&self, at: usize) -> Answer<&'a [Value]> {
        match &self.values[at].data {
            Data::List(items) => Ok(items),
            _ => Err(Fault::expected(at, "a list", &self.values[at])),
        }
    }

    pub fn map(&self, at: usize) -> Answer<&'a BTreeMap<String, Value>> {
        self.values[at].as_map().ok_or_else(|| Fault::expected(at, "a map", &self.values[at]))
    }

    /// Reads every argument with `read`.
    pub fn each<T>(&self, read: impl Fn(&Self, usize) -> Answer<T>) -> Answer<Vec<T>> {
        (0..self.values.len()).map(|at| read(self, at)).collect()
    }

    /// Pays for making a collection of `count` values, before it is made.
    pub fn reserve(&self, count: usize) -> Answer<()> {
        check_count(count)?;
        Ok(self.budget.spend(count * STEP)?)
    }

    /// Text from an argument, as a message may show it.
    pub fn show(&self, text: &str) -> String {
        if self.secret { Value::SENSITIVE_TEXT.to_owned() } else { quote(text) }
    }

    /// An error with a library's explanation, which may quote an argument.
    pub fn because(&self, at: usize, message: &str, reason: impl Display) -> Fault {
        Fault::at(at, format!("{message}: {}", self.show(&reason.to_string())))
    }
}
