//! The functions, one table for each family.

mod arguments;
mod collection;
mod conversion;
mod encoding;
mod file;
mod format;
mod hash;
mod network;
mod number;
mod pattern;
mod set;
mod string;
mod time;
mod yaml;

use std::collections::HashMap;
use std::fmt;
use std::ops::RangeInclusive;
use std::path::PathBuf;
use std::sync::{Arc, LazyLock};

pub use arguments::{Arguments, CallError};

use super::quote;
use crate::model::{Diagnostic, Value};

const FAMILIES: &[&[Function]] = &[
    collection::FUNCTIONS,
    conversion::FUNCTIONS,
    encoding::FUNCTIONS,
    file::FUNCTIONS,
    format::FUNCTIONS,
    hash::FUNCTIONS,
    network::FUNCTIONS,
    number::FUNCTIONS,
    pattern::FUNCTIONS,
    set::FUNCTIONS,
    string::FUNCTIONS,
    time::FUNCTIONS,
];

/// OpenTofu has these, but with them a second plan would never be empty.
const NONDETERMINISTIC: [&str; 4] = ["timestamp", "plantimestamp", "uuid", "bcrypt"];
/// The rest of OpenTofu's functions that are missing here, and what to do without them.
const UNSUPPORTED: [(&str, &str); 1] =
    [("rsadecrypt", "decrypt secrets with an ephemeral block, such as sops or command")];
/// The end of the range of a function that takes any number of arguments.
const MANY: usize = usize::MAX;

type CallResult<T = Value> = Result<T, CallError>;
type Run = fn(&Arguments) -> CallResult;

/// A built-in function.
pub struct Function {
    pub name: &'static str,
    arity: RangeInclusive<usize>,
    pub implementation: Implementation,
}

/// How much of its arguments a function looks at, which settles what unknowns and marks do to it.
#[derive(Clone, Copy)]
pub enum Implementation {
    /// The function reads its arguments whole. It runs only on known values, and its result gets all their marks.
    Whole(Run),
    /// The function reads only the outermost level, and moves members around as they are, unknown or marked.
    Shape(Run),
    /// As `Shape`, but it may still fail once unknown members are known.
    Provisional(Run),
    /// The function deals with unknowns and marks itself.
    Raw(Run),
    /// Finds the template that the evaluator then renders with the second argument.
    Template(fn(&Arguments) -> CallResult<TemplateSource>),
    Try,
    Can,
}

/// The text of a template, and its file if it has one.
pub struct TemplateSource {
    pub path: Option<PathBuf>,
    pub text: Arc<str>,
}

const fn whole(name: &'static str, arity: RangeInclusive<usize>, run: Run) -> Function {
    Function { name, arity, implementation: Implementation::Whole(run) }
}

const fn shape(name: &'static str, arity: RangeInclusive<usize>, run: Run) -> Function {
    Function { name, arity, implementation: Implementation::Shape(run) }
}

const fn raw(name: &'static str, arity: RangeInclusive<usize>, run: Run) -> Function {
    Function { name, arity, implementation: Implementation::Raw(run) }
}

const fn special(name: &'static str, arity: RangeInclusive<usize>, implementation: Implementation) -> Function {
    Function { name, arity, implementation }
}

pub fn all() -> impl Iterator<Item = &'static Function> {
    FAMILIES.iter().copied().flatten()
}

pub fn find(name: &str) -> Result<&'static Function, Diagnostic> {
    static BY_NAME: LazyLock<HashMap<&str, &Function>> =
        LazyLock::new(|| all().map(|function| (function.name, function)).collect());
    BY_NAME.get(name).copied().ok_or_else(|| {
        if NONDETERMINISTIC.contains(&name) {
            Diagnostic::error(format!("{name}() is not available: its result changes on every run"))
                .hint("a plan with it would never be empty; pass the value in as a variable")
        } else if let Some((_, instead)) = UNSUPPORTED.iter().find(|(unsupported, _)| *unsupported == name) {
            Diagnostic::error(format!("{name}() is not available")).hint(*instead)
        } else {
            Diagnostic::error(format!("unknown function {}", quote(name))).suggest(name, all().map(|known| known.name))
        }
    })
}

impl Function {
    pub fn check_arity(&self, given: usize) -> Result<(), String> {
        if self.arity.contains(&given) { Ok(()) } else { Err(format!("{}, not {given}", self.usage())) }
    }

    /// How many arguments it takes, as a sentence without its full stop.
    pub fn usage(&self) -> String {
        let wanted = match (*self.arity.start(), *self.arity.end()) {
            (1, 1) => "1 argument".to_owned(),
            (1, MANY) => "at least 1 argument".to_owned(),
            (least, MANY) => format!("at least {least} arguments"),
            (least, most) if least == most => format!("{least} arguments"),
            (least, most) => format!("{least} to {most} arguments"),
        };
        format!("{}() takes {wanted}", self.name)
    }
}

impl PartialEq for Function {
    fn eq(&self, other: &Self) -> bool {
        self.name == other.name
    }
}

impl fmt::Debug for Function {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name)
    }
}
