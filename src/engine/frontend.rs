//! What a front end lends to the engine, and what it hears back.

use std::collections::HashMap;
use std::sync::Arc;

use tokio_util::sync::CancellationToken;

use super::doctor::Finding;
use super::{Error, Result};
use crate::apply;
use crate::model::{Address, Diagnostic, Key, Secrets, Sources};
use crate::plan::{Plan, Reason};
use crate::resource::Note;

/// What happens during a use case, for a front end to show. No text in it has been scrubbed of secrets.
pub enum Event<'a> {
    /// The manifests have been read. Later diagnostics point into these files.
    Loaded(&'a Sources),
    Warning(&'a Diagnostic),
    /// Something worth knowing that needs no action.
    Note(&'a str),
    /// A note of a plan that the front end is not given to show.
    PlanNote(&'a Note),
    /// An object that was to be deleted is only dropped from the state, for this reason.
    Forgotten(&'a Reason),
    /// The work on this many objects begins. Each will be reported as done or stopped.
    Applying {
        changes: usize,
    },
    /// The work on one object has moved on.
    Step(apply::Event<'a>),
    /// An apply has been interrupted, and is finishing the steps under way.
    Interrupting,
    /// An object has been given another address.
    Moved {
        from: &'a Address,
        to: &'a Address,
    },
    /// An object is no longer managed.
    NoLongerManaged {
        address: &'a Address,
        key: &'a Key,
    },
    /// One of the doctor's checks has ended.
    Finding(&'a Finding),
}

/// Receives the engine's events.
pub trait Listener: Send + Sync {
    /// Called as each event happens. It should return at once.
    fn notice(&self, event: Event);
}

/// All that the engine has of the world outside it. A process that keeps running makes one for each run, since
/// `secrets` only grows and a cancellation is for good.
#[derive(Clone)]
pub struct Frontend {
    /// The variables that logins and ephemerals may read.
    pub environment: Arc<HashMap<String, String>>,
    /// Gets each secret that the run comes across, so that the front end can scrub what it shows.
    pub secrets: Secrets,
    /// Who is running pxctl, for the lock and the history.
    pub person: String,
    pub listener: Arc<dyn Listener>,
    /// Once this is cancelled, nothing new starts.
    pub interrupt: CancellationToken,
    /// Once this is cancelled, nothing is waited for.
    pub abort: CancellationToken,
}

impl Frontend {
    pub(super) fn notice(&self, event: Event) {
        self.listener.notice(event);
    }

    /// Says how much work an apply of `plan` is.
    pub(super) fn announce(&self, plan: &Plan) {
        self.notice(Event::Applying { changes: plan.shown().filter(|change| change.action.is_work()).count() });
    }

    pub(super) fn warn(&self, message: impl Into<String>) {
        self.notice(Event::Warning(&Diagnostic::warning(message)));
    }

    /// Runs something that only reads, and so can be dropped at an interrupt.
    pub(super) async fn interruptible<T, E>(&self, work: impl Future<Output = std::result::Result<T, E>>) -> Result<T>
    where
        Error: From<E>,
    {
        Ok(self.interrupt.run_until_cancelled(work).await.ok_or(Error::Interrupted)??)
    }
}

impl apply::Watcher for Frontend {
    fn notice(&self, event: apply::Event) {
        self.listener.notice(Event::Step(event));
    }
}
