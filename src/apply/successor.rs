//! Replacing an object by one that is made first.

use super::converge::{Converged, Start};
use super::run::Run;
use super::{Applier, Stop};
use crate::model::{Predecessor, Record};
use crate::plan::{Change, OutgoingObject, Succession};
use crate::resource::Desired;

impl Applier<'_> {
    /// Makes the successor, waits until it is ready, and destroys `outgoing`. Neither counts against the rollout's
    /// members that are down, since one of the two serves all along.
    pub(super) async fn succeed(
        &self,
        change: &Change,
        desired: &Desired,
        succession: Succession,
        outgoing: &OutgoingObject,
    ) -> Result<Converged, Stop> {
        let former = &outgoing.record;
        let (protect, retain) = (desired.lifecycle.protect.unwrap_or(former.protect), desired.lifecycle.retain);
        let kept = Record { address: change.address.clone(), protect, retain, ..former.clone() };
        let mut run = Run::new(self, change, None, kept);
        if change.key.is_none() && run.is_called_off(desired).await? {
            return run.build(desired, Start::Present).await;
        }
        let key = match &change.key {
            Some(key) => key.clone(),
            None => self.allocate(change.kind).await?,
        };
        let mut record = change.intended(desired, &key);
        record.predecessor.get_or_insert_with(|| {
            Box::new(Predecessor { key: former.key.clone(), token: former.token.clone(), is_requested: change.forced })
        });
        let mut run = Run::new(self, change, None, record);
        run.is_stored = change.record.is_some();
        let start = if succession == Succession::Resumes { Start::Present } else { Start::Absent };
        let outcome = run.build(desired, start).await;
        if outcome.is_err() {
            run.clean_up().await;
        }
        let converged = outcome?;
        self.destroy_predecessor(change, outgoing).await?;
        Ok(converged)
    }
}
