//! Letting go of an object: taking its marker off, destroying it, or destroying it to make room for its successor.

use std::sync::Arc;

use super::run::Run;
use super::{Applier, Event, Stop, guard};
use crate::model::{Memory, Record, Staging};
use crate::plan::{self, Action, Change, OutgoingObject, Reason, triggers_replacement};
use crate::resource::{Desired, Goal, Live, Next, Observation, Proof, Query, ResourceContext, Successor};

/// What becomes of an object's marker.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum MarkerEdit {
    Write,
    Remove,
}

/// What the plan showed of a removal.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Removal {
    /// The object is destroyed.
    Object,
    /// The object is gone or someone else's, and only what it left behind is removed.
    Leftovers,
}

impl Applier<'_> {
    /// Gives an object the marker of `record`, or none, and changes nothing else. `change` says whom to expect.
    pub async fn mark(&self, change: &Change, record: Record, edit: MarkerEdit) -> Result<Arc<Live>, Stop> {
        let mut run = Run::new(self, change, None, record);
        let live = run.mark(edit).await?;
        if edit == MarkerEdit::Remove {
            self.store.remove(&run.record.key).await?;
        }
        live.ok_or_else(|| Stop::Refused(format!("{} is gone, or is no longer the object that it was", run.record.key)))
    }

    /// Destroys an object whose successor is ready.
    pub(super) async fn destroy_predecessor(&self, change: &Change, outgoing: &OutgoingObject) -> Result<(), Stop> {
        let removal = if outgoing.present { Removal::Object } else { Removal::Leftovers };
        Run::new(self, change, None, outgoing.record.clone()).destroy(Successor::OtherKey, removal).await?;
        Ok(self.store.remove(&outgoing.record.key).await?)
    }

    pub(super) async fn remove(
        &self,
        change: &Change,
        outgoing: &OutgoingObject,
        staging: Option<Staging>,
    ) -> Result<(), Stop> {
        let mut run = Run::new(self, change, None, outgoing.record.clone().with_staging(staging));
        match change.action {
            Action::Forget if outgoing.present => _ = run.mark(MarkerEdit::Remove).await?,
            Action::Destroy => run.destroy(Successor::None, Removal::Object).await?,
            _ => run.destroy(Successor::None, Removal::Leftovers).await?,
        }
        // A staged removal keeps its record until the commit.
        if run.record.is_staged() {
            self.store.put([&run.record]).await?;
        } else {
            self.store.remove(&run.record.key).await?;
        }
        Ok(())
    }
}

impl Run<'_> {
    /// Writes or removes the marker. Returns `None` if the object is gone or is someone else's.
    async fn mark(&mut self, edit: MarkerEdit) -> Result<Option<Arc<Live>>, Stop> {
        loop {
            let observation = self.observe(Goal::Mark).await?;
            let Observation::Present(live) = &observation else { return Ok(None) };
            let is_unmarked = edit == MarkerEdit::Remove && live.marker.is_none() && self.progress.was_seen_ours;
            let is_ours = self.is_ours(Goal::Mark, &observation);
            self.progress.was_seen_ours |= is_ours;
            if !is_ours
                && !is_unmarked
                && (self.progress.was_seen_ours || self.change.occupant != Some(live.identity()))
            {
                return Ok(None);
            }
            let marker = self.marker().filter(|_| edit == MarkerEdit::Write);
            let next = self.decide(Goal::Mark, &observation, marker.as_ref(), |resource, diff| {
                guard::costs(self.change, &diff)?;
                Ok(self.kind.next(resource, &diff)?)
            })?;
            if matches!(next, Next::Done) {
                return Ok(Some(live.clone()));
            }
            self.advance(next, None, Some(live)).await?;
        }
    }

    /// Destroys the object if the plan showed that and it is still provably ours, and removes what it leaves behind.
    async fn destroy(&mut self, successor: Successor, removal: Removal) -> Result<(), Stop> {
        let goal = Goal::Destroy(successor);
        let approved = removal == Removal::Object;
        let mut costs_are_checked = false;
        loop {
            let observation = self.observe(goal).await?;
            let is_ours = self.is_ours(goal, &observation);
            self.record.confirmed |= is_ours && self.proof() == Proof::Record;
            let observation = match observation {
                Observation::Present(live) if !approved || !is_ours => {
                    let text = format!(
                        "{} is now {}, which is not this stack's; it is left alone",
                        self.record.key, live.title
                    );
                    if approved {
                        self.applier
                            .watcher
                            .notice(Event::Warning { address: &self.record.address.to_string(), text: &text });
                    }
                    return Ok(());
                }
                Observation::Blocked(reason) if approved && self.progress.succeeded.is_empty() => {
                    return Err(Stop::Refused(reason));
                }
                // To a token that is confined to a pool, a guest that it has just destroyed may look hidden.
                Observation::Blocked(_) if approved => Observation::absent(),
                Observation::Blocked(_) => return Ok(()),
                observation => observation,
            };
            self.check_costs(goal, &observation).await?;
            // A guest is asked once, and then read again, so that its marker is the last thing read before a write.
            if self.proof() == Proof::Marker && is_ours && !std::mem::replace(&mut costs_are_checked, true) {
                self.recheck_costs(goal, &observation).await?;
                if approved {
                    self.safeguard().await?;
                }
                continue;
            }
            let next = self.decide(goal, &observation, None, |resource, diff| {
                guard::costs(self.change, &diff)?;
                diff.problems.first().map_or(Ok(()), |problem| Err(Stop::Refused(problem.message.clone())))?;
                Ok(self.kind.next(resource, &diff)?)
            })?;
            if matches!(next, Next::Done) {
                return Ok(());
            }
            if let (Next::Send(step), Some(live)) = (&next, observation.live())
                && step.deletes_object()
                && self.proof() == Proof::Record
            {
                self.record.deleting = Some(live.content_digest(&self.record));
            }
            if self.advance(next, None, observation.live()).await?.is_none() {
                self.record.deleting = None;
            }
        }
    }

    /// Whether the object need not be replaced after all. The plan had to assume the worst of an unknown value, which
    /// may have turned out as it was.
    pub async fn is_called_off(&mut self, desired: &Desired) -> Result<bool, Stop> {
        let Change { forced, induced, reasons, diff, .. } = self.change;
        let has_new_source = reasons.iter().any(|reason| matches!(reason, Reason::SourceRebuilt(_)));
        let mut planned = diff.attributes.iter().filter_map(|attribute| attribute.after.as_ref());
        if *forced || induced.is_some() || has_new_source || planned.all(|value| value.awaits().is_none()) {
            return Ok(false);
        }
        let (observation, marker) = (self.observe(Goal::Match(desired)).await?, self.marker());
        if observation.live().is_none() {
            return Ok(false);
        }
        self.decide(Goal::Match(desired), &observation, marker.as_ref(), |resource, diff| {
            Ok(triggers_replacement(self.kind, resource, &diff).is_none())
        })
    }

    /// Destroys the object that a change replaces. Says whether a new one has to be made.
    pub async fn replace(&mut self, desired: &Desired, outgoing: &OutgoingObject) -> Result<bool, Stop> {
        if outgoing.record.key == self.record.key && self.is_called_off(desired).await? {
            return Ok(false);
        }
        if outgoing.present {
            self.check_creation(desired).await?;
        }
        let mut successor = Record {
            protect: self.record.protect,
            retain: self.record.retain,
            ..Record::new(self.record.key.clone(), self.change.address.clone())
        };
        let former = outgoing.record.clone().with_staging(self.record.memory.staging.clone());
        let intended = std::mem::replace(&mut self.record, former);
        self.kind = outgoing.kind;
        self.is_stored = true;
        let removal = if outgoing.present { Removal::Object } else { Removal::Leftovers };
        self.destroy(self.change.successor(&outgoing.record), removal).await?;
        self.kind = self.change.kind;
        let inherited = self.kind.inherit(&self.record.memory.kind);
        if self.change.action == Action::Replace {
            let staging = self.record.memory.staging.clone();
            successor.memory = Memory { is_replacement: true, staging, kind: inherited, ..Memory::default() };
            self.applier.store.swap(&outgoing.record.key, &successor).await?;
            // Only a marker could tell a newcomer at this key from ours.
            self.record = successor;
            self.is_stored = self.proof() == Proof::Marker;
        } else {
            self.applier.store.remove(&outgoing.record.key).await?;
            self.record = intended;
            self.is_stored = self.change.record.is_some();
            self.record.memory.kind.merge(inherited);
        }
        // The new object goes through the same steps as the old one did.
        self.progress.succeeded.clear();
        Ok(self.change.action == Action::Replace)
    }

    /// Asks again, with all values known, whether the new object can be made.
    async fn check_creation(&mut self, desired: &Desired) -> Result<(), Stop> {
        let (cluster, absent, key) = (self.applier.reader.cluster(), Observation::absent(), &self.record.key);
        if self.change.outgoing.as_ref().is_some_and(|outgoing| outgoing.record.key != *key) {
            let observation =
                self.kind.observe(&self.applier.reader, &Query { key, goal: Goal::Mark, record: None }).await?;
            if !matches!(observation, Observation::Absent(_)) {
                return Err(Stop::Refused(format!("{key} was taken since the plan; nothing was destroyed")));
            }
        }
        let digests = self.applier.digests;
        let resource = ResourceContext::new(Goal::Match(desired), key, &absent, &cluster, digests);
        let mut diff = self.kind.diff(&resource);
        plan::check(self.kind, &self.applier.reader, &resource, &mut diff).await?;
        match diff.problems.into_iter().next() {
            Some(problem) => Err(Stop::Failed {
                message: format!("it could not be made anew, so it was not destroyed: {}", problem.message),
                hint: problem.hint,
            }),
            None => Ok(()),
        }
    }
}
