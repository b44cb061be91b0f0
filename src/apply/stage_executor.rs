//! Sending and recording what an area as a whole needs: its lock, its commit and its rollback.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::time::Duration;

use async_trait::async_trait;
use backon::{ConstantBuilder, Retryable};

use super::{Applier, Event};
use crate::model::{Key, Record};
use crate::plan::{Area, Change, Consent, Plan};
use crate::pve::{Error, Json, Result, Upid};
use crate::resource::{AttributeDiff, Reader, StageError, StageExecutor, StagedTransaction, Step};
use crate::state::{self, StepIntent};

/// For a task that Proxmox has failed to start.
const RESTARTS: ConstantBuilder = ConstantBuilder::new().with_delay(Duration::from_millis(200)).with_max_times(5);

pub struct AreaExecutor<'a> {
    pub applier: &'a Applier<'a>,
    pub plan: &'a Plan,
    pub area: &'a Area,
    /// The member in whose name the steps are shown and journalled.
    pub journal_owner: &'a Change,
    /// The state's records, as they were when this was made.
    pub records: &'a BTreeMap<Key, Record>,
    pub others: Vec<StagedTransaction>,
    /// The journal entry of a task whose end was not heard, and that task.
    pub unfinished_task: Cell<Option<(i64, Upid)>>,
}

fn stored<T>(outcome: state::Result<T>) -> Result<T> {
    outcome.map_err(|error| Error::other(error.to_string()))
}

impl AreaExecutor<'_> {
    /// Waits for the task of a journal entry, and records how it ended.
    async fn follow(&self, id: i64, task: Upid) -> Result<()> {
        match self.applier.client.finish(&task).await {
            Ok(warnings) => {
                warnings.iter().for_each(|text| self.warn(text));
                stored(self.applier.store.end(id, "ok", None).await)
            }
            Err(error @ Error::Task { .. }) => {
                stored(self.applier.store.end(id, &error.to_string(), None).await).and(Err(error))
            }
            // It may still be running. The entry stays open, so that the next run waits for it.
            Err(error) => {
                self.unfinished_task.set(Some((id, task)));
                Err(error)
            }
        }
    }

    /// Puts the transaction's edits in force, unless that would now cut off someone whom the plan did not reckon with.
    pub async fn commit(&self, transaction: &mut StagedTransaction) -> std::result::Result<(), StageError> {
        for (key, why) in self.interruptions(transaction).await? {
            let mut members = self.area.members.iter().map(|index| &self.plan.changes[*index]);
            let member = members.find(|change| change.key.as_ref() == Some(&key));
            if !member.is_some_and(|change| change.restart || change.is_granted(Consent::Restart)) {
                return Err(StageError::Refused(format!("it changed since the plan: {why}")));
            }
        }
        self.area.stage.commit(self, transaction).await
    }

    async fn interruptions(&self, transaction: &StagedTransaction) -> Result<Vec<(Key, String)>> {
        let in_motion = async || {
            stored(self.applier.store.snapshot().await).map(|it| self.plan.guests_in_motion(it.records.values()))
        };
        loop {
            let spared = in_motion().await?;
            let found = self.area.stage.interruptions(self.reader(), transaction, &[], &spared).await?;
            // This apply may have made another guest meanwhile.
            if found.is_empty() || in_motion().await? == spared {
                return Ok(found);
            }
        }
    }

    /// Asks again for a task whose end was not heard. A reload that fails may leave nothing staged either.
    pub async fn await_unfinished_task(&self) -> Result<()> {
        let Some((id, task)) = self.unfinished_task.take() else { return Ok(()) };
        self.follow(id, task).await
    }

    /// The record of `change` with the transaction's facts.
    fn record(&self, change: &Change, key: &Key, transaction: &StagedTransaction) -> Record {
        let record = self.records.get(key).cloned();
        record
            .unwrap_or_else(|| Record::new(key.clone(), change.address.clone()))
            .with_staging(Some(transaction.staging_of(key)))
    }
}

#[async_trait(?Send)]
impl StageExecutor for AreaExecutor<'_> {
    fn reader(&self) -> &Reader {
        &self.applier.reader
    }

    fn others(&self) -> &[StagedTransaction] {
        &self.others
    }

    fn approve(&self, foreign: &[AttributeDiff]) -> std::result::Result<(), StageError> {
        let members = self.area.members.iter().map(|index| &self.plan.changes[*index]);
        let shown = members.filter(|change| change.is_granted(Consent::Overwrite)).flat_map(|c| &c.diff.foreign);
        let same = |a: &AttributeDiff, b: &AttributeDiff| (&a.path, &a.after) == (&b.path, &b.after);
        match foreign.iter().find(|attribute| !shown.clone().any(|shown| same(shown, attribute))) {
            Some(attribute) => {
                Err(StageError::Refused(format!("someone's pending change of {} would take effect", attribute.path)))
            }
            None => Ok(()),
        }
    }

    fn warn(&self, text: &str) {
        self.applier.watcher.notice(Event::Warning { address: &self.journal_owner.address.to_string(), text });
    }

    async fn save(&self, transaction: &StagedTransaction) -> Result<()> {
        let members = self.area.members.iter().map(|index| &self.plan.changes[*index]);
        let involved = members.filter_map(|change| Some((change, change.key.as_ref()?))).filter(|(_, key)| {
            self.journal_owner.key.as_ref() == Some(key)
                || transaction.edits.contains_key(key)
                || self.records.get(key).is_some_and(Record::is_staged)
        });
        let records: Vec<Record> = involved.map(|(change, key)| self.record(change, key, transaction)).collect();
        stored(self.applier.store.put(&records).await)
    }

    async fn send(&self, transaction: &StagedTransaction, step: Step) -> Result<Json> {
        let (applier, address) = (self.applier, &self.journal_owner.address);
        let key =
            self.journal_owner.key.as_ref().ok_or_else(|| Error::other("a staged object needs its name declared"))?;
        applier.watcher.notice(Event::Doing { address, what: &step.label });
        self.save(transaction).await?;
        let (request, task) = (step.request.to_string(), step.task.as_ref().map(|(node, id)| (&**node, &**id)));
        let entry = StepIntent { actor: applier.client.user(), step: &step.label, request: &request, task };
        let id =
            stored(applier.store.begin(address, &entry, &self.record(self.journal_owner, key, transaction)).await)?;
        let send = || applier.client.send(&step.request);
        let mut outcome = send.retry(RESTARTS).when(Error::is_task_not_started).await;
        for request in &step.further {
            if outcome.is_ok() {
                outcome = applier.client.send(request).await;
            }
        }
        if let Some(task) = outcome.as_ref().ok().and_then(Upid::of_reply) {
            stored(applier.store.note_task(id, &task.to_string()).await)?;
            return self.follow(id, task).await.and(outcome);
        }
        stored(
            applier.store.end(id, &outcome.as_ref().map_or_else(Error::to_string, |_| "ok".to_owned()), None).await,
        )?;
        outcome
    }
}
