//! Refusals, shaped as Proxmox shapes them.

use std::collections::BTreeMap;
use std::fmt;

/// The outcome of a handler or of a step of a job.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a request or a task failed.
#[derive(Clone, Debug)]
pub struct Error {
    pub status: u16,
    pub message: String,
    /// What is wrong with each parameter, for a 400.
    pub errors: BTreeMap<String, String>,
    /// What only the task's log tells.
    pub log: Vec<String>,
}

impl Error {
    pub fn with_status(status: u16, message: impl Into<String>) -> Self {
        Self { status, message: message.into(), errors: BTreeMap::new(), log: Vec::new() }
    }

    /// Proxmox answers every ordinary failure with 500, "not found" and "already exists" included.
    pub fn new(message: impl Into<String>) -> Self {
        Self::with_status(500, message)
    }

    pub fn parameters(errors: BTreeMap<String, String>) -> Self {
        Self { errors, ..Self::with_status(400, "Parameter verification failed.") }
    }

    pub fn parameter(name: &str, problem: impl Into<String>) -> Self {
        Self::parameters(BTreeMap::from([(name.to_owned(), problem.into())]))
    }

    pub fn forbidden(detail: impl fmt::Display) -> Self {
        Self::with_status(403, format!("Permission check failed ({detail})"))
    }

    /// A refusal that names nothing, as when none of several alternative privileges is held.
    pub fn denied() -> Self {
        Self::with_status(403, "Permission check failed")
    }

    pub fn prefixed(self, prefix: &str) -> Self {
        Self::new(format!("{prefix}{self}"))
    }
}

/// The one-line form that a task's exit status takes.
impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.status != 500 {
            write!(f, "{} ", self.status)?;
        }
        f.write_str(&self.message)?;
        self.errors.iter().try_for_each(|(name, problem)| write!(f, " {name}: {}", problem.trim_end()))
    }
}

/// A formatted 500.
macro_rules! failure {
    ($($text:tt)*) => { $crate::sandbox::error::Error::new(format!($($text)*)) };
}

/// Returns a formatted 500 if the condition holds.
macro_rules! refuse_if {
    ($condition:expr, $($text:tt)*) => {
        if $condition {
            return Err($crate::sandbox::error::failure!($($text)*));
        }
    };
}

pub(super) use {failure, refuse_if};
