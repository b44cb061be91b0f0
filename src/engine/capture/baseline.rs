//! What a stack starts from on a copy of its cluster.

use std::sync::Arc;

use crate::data::OtherStacks;
use crate::engine::{Error, Event, Result, Workspace};
use crate::eval::Withheld;
use crate::kinds;
use crate::model::{Diagnostic, Digests};
use crate::resource::machine::{Addresses, Machine};
use crate::state::{Header, Snapshot, Store};

/// How many items a warning lists.
const MOST_LISTED: usize = 12;

/// All that a copy needs besides the cluster itself.
pub struct Baseline {
    /// What stands for the fingerprint of the cluster's root CA.
    pub(in crate::engine) identity: String,
    pub(in crate::engine) addresses: Addresses,
    pub(in crate::engine) state: Snapshot,
    pub(in crate::engine) withheld: Withheld,
    pub(in crate::engine) other_stacks: Option<Arc<dyn OtherStacks>>,
    /// Where the stack's own files can be read. Without it, they get stand-ins.
    pub(in crate::engine) files: Option<Arc<Machine>>,
    /// What the cluster did not show.
    pub(in crate::engine) unseen: Vec<String>,
}

impl Workspace {
    pub(in crate::engine) fn baseline(&self) -> Option<&Baseline> {
        self.spec.simulator.as_ref()?.baseline()
    }

    /// The header of the baseline's state, if that is this stack's.
    pub(in crate::engine) fn captured_header(&self) -> Option<&Header> {
        self.baseline()?.state.header.as_ref().filter(|header| header.stack == self.name)
    }

    /// Gives the stack's simulated state the baseline's records, unless it has been used.
    pub(in crate::engine) async fn seed(&self, store: &Store) -> Result<()> {
        let Some((baseline, header)) = self.baseline().zip(self.captured_header()) else { return Ok(()) };
        if store.snapshot().await?.header.is_some() {
            return Ok(());
        }
        let header = Header { origin: self.origin_at(&self.state, &baseline.identity), ..header.clone() };
        let (machine, digests) = (self.machine(), Digests::new(&header.salt));
        let mut state = Snapshot { header: Some(header), ..baseline.state.clone() };
        for record in state.records.values_mut().filter(|_| baseline.files.is_none()) {
            if let Some(local) = kinds::by_name(&record.address.kind).and_then(|kind| kind.capabilities().local) {
                local.stand_in(&machine, record, &digests).map_err(Error::failed)?;
            }
        }
        Ok(store.replace(&state, &[]).await?)
    }

    pub(in crate::engine) fn warn_with_list(&self, message: &str, items: &[String]) {
        if items.is_empty() {
            return;
        }
        let mut warning = Diagnostic::warning(message);
        warning.hints.extend(items.iter().take(MOST_LISTED).cloned());
        if items.len() > MOST_LISTED {
            warning.hints.push(format!("and {} more", items.len() - MOST_LISTED));
        }
        self.frontend.notice(Event::Warning(&warning));
    }

    /// Says what a use case on a copy could not know.
    pub(in crate::engine) fn warn_of_unknowns(&self) {
        let (Some(baseline), Some(sandboxed)) = (self.baseline(), &self.stack.sandbox) else { return };
        self.warn_with_list("the capture could not see these, so they are unknown here", &baseline.unseen);
        let message = "these are secret and unknown here, so a change of them does not show";
        self.warn_with_list(message, &sandboxed.take_uncompared());
    }
}
