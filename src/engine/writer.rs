//! The one way from a use case to the applier. Nothing passes that lacks a consent.

use std::sync::Arc;

use super::connection::Connection;
use super::lock::StackState;
use super::{Error, Frontend, Result};
use crate::apply::MarkerEdit;
use crate::apply::{Applier, ApplierInputs, Report, SharedLimits};
use crate::ephemeral::Leases;
use crate::eval::Values;
use crate::model::{Address, Key, Record};
use crate::plan::{Action, Change, Consent, Id, Plan, Records};
use crate::state::{JournalEntry, Store};

/// Refuses if any of `changes` is a conflict or lacks a consent.
pub fn require_consents<'a>(changes: impl IntoIterator<Item = &'a Change>) -> Result<()> {
    let is_blocked = |change: &&Change| change.action == Action::Conflict || change.missing().next().is_some();
    let blocked: Vec<Change> = changes.into_iter().filter(is_blocked).cloned().collect();
    if blocked.is_empty() { Ok(()) } else { Err(Error::Blocked(blocked)) }
}

/// Refuses to write a marker where that would activate someone's pending changes, unless that is allowed.
pub fn require_consent_to_mark(change: &Change) -> Result<()> {
    let paths: Vec<&str> = change.diff.foreign.iter().map(|attribute| attribute.path.as_str()).collect();
    if paths.is_empty() || change.is_granted(Consent::Overwrite) {
        return Ok(());
    }
    let address = &change.address;
    let id = Id::of(address, change.key.as_ref());
    Err(Error::refused(format!(
        "writing the marker of {address} would activate pending changes of {}",
        paths.join(", ")
    ))
    .hint(format!("apply or revert them in the web UI, or pass --overwrite {id}")))
}

/// Changes the cluster and the state of one stack.
pub struct Writer<'a> {
    applier: Applier<'a>,
    records: &'a Records,
}

impl<'a> Writer<'a> {
    pub fn new(
        frontend: &Frontend,
        connection: &'a Connection,
        store: &'a Store,
        state: &'a StackState,
        shared_limits: Arc<SharedLimits>,
    ) -> Self {
        let applier = Applier::new(ApplierInputs {
            client: &connection.client,
            reader: &connection.reader,
            store,
            header: &state.header,
            digests: &state.digests,
            watcher: Arc::new(frontend.clone()),
            interrupt: frontend.interrupt.clone(),
            parallelism: connection.parallelism,
            shared_limits,
        });
        Self { applier, records: &state.records }
    }

    /// The same writer, reporting none of its steps.
    pub fn silent(self) -> Self {
        Self { applier: self.applier.silent(), ..self }
    }

    /// Waits for what an earlier run left running.
    pub async fn recover(&self, unfinished: &[JournalEntry]) -> Result<()> {
        Ok(self.applier.recover(unfinished).await?)
    }

    /// Applies `plan`, leaving in `values` what references and outputs now are.
    pub async fn apply(&self, plan: &Plan, values: &mut Values<'_>, leases: &Leases) -> Result<Report> {
        plan.require_checks()?;
        require_consents(plan.shown())?;
        Ok(self.applier.apply(plan, self.records, values, leases).await?)
    }

    /// Carries out the plan of an operation.
    pub async fn operate(&self, plan: &Plan) -> Result<Report> {
        require_consents(plan.shown())?;
        Ok(self.applier.operate(plan).await)
    }

    /// Gives an object the marker of `record`, and changes nothing else. `change` says whom to expect.
    pub async fn mark(&self, change: &Change, record: Record) -> Result<()> {
        require_consent_to_mark(change)?;
        self.applier.mark(change, record, MarkerEdit::Write).await?;
        Ok(())
    }

    /// Removes an object's marker and its record, and changes nothing else.
    pub async fn unmark(&self, change: &Change, record: Record) -> Result<()> {
        require_consent_to_mark(change)?;
        self.applier.mark(change, record, MarkerEdit::Remove).await?;
        Ok(())
    }

    /// Enters in the history something that a use case other than an apply has done.
    pub async fn add_to_history(&self, action: &str, address: &Address, key: &Key, from: Option<&Address>) {
        self.applier.add_to_history(action, address, key, from).await;
    }
}
