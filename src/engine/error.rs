//! Why a use case did not succeed.

use std::fmt;
use std::path::Path;

use crate::apply::Stop;
use crate::model::{Diagnostic, Diagnostics, Key, Remedy, count};
use crate::plan::{Change, Reason, Stranger};
use crate::{eval, pve, state};

/// A variant with data rather than text is one whose way forward each front end words for itself.
pub enum Error {
    /// Faults in the manifests or in the values given for them.
    Invalid(Diagnostics),
    Failed(Diagnostics),
    /// Going on would need the user's decision.
    Refused(Diagnostics),
    /// These changes are conflicts or lack a consent, so nothing was changed.
    Blocked(Vec<Change>),
    /// The change cannot be made now, for these reasons.
    Deferred(Vec<Reason>),
    /// An object's record is from a cluster with another root CA.
    OtherCluster {
        key: Key,
        recorded: String,
        actual: String,
    },
    /// An object was not deleted, because what is to replace it could not be made, for this reason.
    NotReplaceable(Box<Error>),
    /// The cluster is no longer as it was when the front end compared it, in the way that this says.
    Outdated(String),
    Cluster(pve::Error),
    State(state::Error),
    Interrupted,
    /// An interrupt that left the work half done, as these say.
    InterruptedPartway(Diagnostics),
}

pub type Result<T> = std::result::Result<T, Error>;

impl Error {
    pub fn failed(message: impl Into<String>) -> Self {
        Self::Failed(vec![Diagnostic::error(message)])
    }

    pub fn refused(message: impl Into<String>) -> Self {
        Self::Refused(vec![Diagnostic::error(message)])
    }

    /// `action` completes "cannot … PATH".
    pub fn io(action: &str, path: &Path, error: impl fmt::Display) -> Self {
        Self::failed(format!("cannot {action} {}: {error}", path.display()))
    }

    pub fn hint(self, hint: impl Into<String>) -> Self {
        self.hints([hint.into()])
    }

    /// Adds hints to the last diagnostic of an error that is made of diagnostics.
    pub fn hints(mut self, hints: impl IntoIterator<Item = String>) -> Self {
        if let Self::Invalid(diagnostics)
        | Self::Failed(diagnostics)
        | Self::Refused(diagnostics)
        | Self::InterruptedPartway(diagnostics) = &mut self
            && let Some(last) = diagnostics.last_mut()
        {
            last.hints.extend(hints);
        }
        self
    }

    /// The object of `stranger` is not taken, because another stack has marked it.
    pub(super) fn owned_elsewhere(Stranger { key, title, owner }: Stranger, remedy: Option<Remedy>) -> Self {
        Self::Refused(vec![Diagnostic {
            remedy: remedy.map(Box::new),
            ..Diagnostic::error(format!("{key} is {title}, {owner}"))
        }])
    }

    /// Whether it takes the user's decision to go on, as opposed to a fix.
    pub fn is_refusal(&self) -> bool {
        matches!(self, Self::Refused(_) | Self::Blocked(_) | Self::OtherCluster { .. } | Self::Outdated(_))
    }

    /// The error in words that suit any front end.
    pub fn diagnostics(&self) -> Diagnostics {
        let (message, hint) = match self {
            Self::Invalid(diagnostics)
            | Self::Failed(diagnostics)
            | Self::Refused(diagnostics)
            | Self::InterruptedPartway(diagnostics) => {
                return diagnostics.clone();
            }
            Self::Blocked(changes) => (format!("nothing was changed: {}", obstacle(changes)), None),
            Self::Deferred(_) => ("it cannot be changed now".to_owned(), None),
            Self::OtherCluster { key, recorded, actual } => {
                (format!("{key} is on another cluster: its root CA is {recorded}, and this one's is {actual}"), None)
            }
            Self::NotReplaceable(cause) => (format!("{}: {cause}", Self::NOT_REPLACEABLE), None),
            Self::Outdated(how) => (how.clone(), None),
            Self::Cluster(error) => (error.to_string(), error.hint()),
            Self::State(error) => (error.to_string(), error.hint().map(str::to_owned)),
            Self::Interrupted => ("interrupted".to_owned(), None),
        };
        vec![Diagnostic { hints: Vec::from_iter(hint), ..Diagnostic::error(message) }]
    }

    /// What comes before the cause of an [`Error::NotReplaceable`].
    pub const NOT_REPLACEABLE: &str = "it could not be made anew, so it was not deleted";
}

fn obstacle(changes: &[Change]) -> String {
    match changes.iter().filter(|change| change.is_collision()).count() {
        0 => "the plan loses data, weakens a protection or interrupts a guest or a node, and that needs your consent"
            .to_owned(),
        collisions => format!("{} to resolve first", count(collisions, "collision")),
    }
}

/// Its messages and hints, one on each line.
impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let lines = self.diagnostics().into_iter().flat_map(|it| [it.message].into_iter().chain(it.hints));
        f.write_str(&lines.collect::<Vec<_>>().join("\n"))
    }
}

impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl From<pve::Error> for Error {
    fn from(error: pve::Error) -> Self {
        Self::Cluster(error)
    }
}

impl From<state::Error> for Error {
    fn from(error: state::Error) -> Self {
        Self::State(error)
    }
}

impl From<eval::Error> for Error {
    fn from(error: eval::Error) -> Self {
        match error {
            eval::Error::Invalid(diagnostics) => Self::Invalid(diagnostics),
            eval::Error::Cluster(error) => Self::Cluster(error),
        }
    }
}

impl From<Stop> for Error {
    fn from(stop: Stop) -> Self {
        match stop {
            Stop::Failed { message, hint } => Self::failed(message).hints(hint),
            Stop::Refused(why) => Self::refused(why),
            Stop::Deferred(why) | Stop::Skipped(why) => Self::failed(why),
            Stop::Interrupted => Self::Interrupted,
        }
    }
}
