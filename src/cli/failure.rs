//! How a command ends.

use std::process::ExitCode;

use crate::model::{Diagnostic, Diagnostics};
use crate::{apply, plan, pve, state};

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

    pub fn interrupted() -> Self {
        Self { exit: Exit::Interrupted, ..Self::new("interrupted") }
    }

    pub fn io(action: &str, path: &std::path::Path, error: impl std::fmt::Display) -> Self {
        Self::new(format!("cannot {action} {}: {error}", path.display()))
    }

    pub fn hint(self, hint: impl Into<String>) -> Self {
        self.hints([hint.into()])
    }

    pub fn hints(mut self, hints: impl IntoIterator<Item = String>) -> Self {
        if let Some(last) = self.diagnostics.last_mut() {
            last.hints.extend(hints);
        }
        self
    }
}

/// Its messages and hints, one on each line.
impl std::fmt::Display for Failure {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let lines = self.diagnostics.iter().flat_map(|it| [&it.message].into_iter().chain(&it.hints));
        f.write_str(&lines.map(String::as_str).collect::<Vec<_>>().join("\n"))
    }
}

impl From<pve::Error> for Failure {
    fn from(error: pve::Error) -> Self {
        Self::new(error.to_string()).hints(error.hint())
    }
}

impl From<state::Error> for Failure {
    fn from(error: state::Error) -> Self {
        Self::new(error.to_string()).hints(error.hint().map(str::to_owned))
    }
}

impl From<plan::Error> for Failure {
    fn from(error: plan::Error) -> Self {
        match error {
            plan::Error::Invalid(diagnostics) => Self { exit: Exit::Error, diagnostics },
            plan::Error::Cluster(error) => error.into(),
        }
    }
}

impl From<apply::Stop> for Failure {
    fn from(stop: apply::Stop) -> Self {
        match stop {
            apply::Stop::Failed { message, hint } => Self::new(message).hints(hint),
            apply::Stop::Refused(why) => Self::refusal(why),
            apply::Stop::Deferred(why) | apply::Stop::Skipped(why) => Self::new(why),
            apply::Stop::Interrupted => Self::interrupted(),
        }
    }
}
