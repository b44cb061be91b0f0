//! How a command ends.

use std::process::ExitCode;

use crate::engine::Error;
use crate::model::{Diagnostic, Diagnostics};
use crate::plan::Change;
use crate::render::shell_word;

const MOST_FLAGS_LISTED: usize = 10;

/// The process's exit code.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Exit {
    Done = 0,
    Error = 1,
    Changes = 2,
    /// A collision or a refusal that needs the user's decision.
    Undecided = 3,
    Deferred = 4,
    Interrupted = 130,
}

impl From<Exit> for ExitCode {
    fn from(exit: Exit) -> Self {
        Self::from(exit as u8)
    }
}

/// A command that did not succeed, and what it says about that.
pub struct Failure {
    pub exit: Exit,
    pub diagnostics: Diagnostics,
}

pub type Result<T> = std::result::Result<T, Failure>;
pub type Outcome = Result<Exit>;

impl Failure {
    pub fn new(message: impl Into<String>) -> Self {
        Self { exit: Exit::Error, diagnostics: vec![Diagnostic::error(message)] }
    }

    pub fn refusal(message: impl Into<String>) -> Self {
        Self { exit: Exit::Undecided, ..Self::new(message) }
    }

    pub fn hint(mut self, hint: impl Into<String>) -> Self {
        if let Some(last) = self.diagnostics.last_mut() {
            last.hints.push(hint.into());
        }
        self
    }
}

impl From<Diagnostic> for Failure {
    fn from(error: Diagnostic) -> Self {
        Self { exit: Exit::Error, diagnostics: vec![error] }
    }
}

/// The flags that give the consents which these changes lack, if they lack any.
fn consent_flags(changes: &[Change]) -> Option<String> {
    let missing = changes.iter().flat_map(Change::missing);
    let flags: Vec<String> = missing.map(|need| format!("{} {}", need.consent.flag(), shell_word(&need.id))).collect();
    match flags.len() {
        0 => None,
        1..=MOST_FLAGS_LISTED => Some(flags.join(" ")),
        all => Some(format!("{}, and {} more", flags[..MOST_FLAGS_LISTED].join(" "), all - MOST_FLAGS_LISTED)),
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        let exit = match error {
            Error::Interrupted | Error::InterruptedPartway(_) => Exit::Interrupted,
            _ if error.is_refusal() => Exit::Undecided,
            _ => Exit::Error,
        };
        let failure = Self { exit, diagnostics: error.diagnostics() };
        match &error {
            Error::Blocked(changes) if let Some(flags) = consent_flags(changes) => {
                failure.hint(format!("if that is what you want, pass {flags}"))
            }
            _ => failure,
        }
    }
}
