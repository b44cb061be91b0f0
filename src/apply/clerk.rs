//! Sending and recording what an area as a whole needs: its lock, its commit and its rollback.

use std::cell::Cell;
use std::collections::BTreeMap;

use async_trait::async_trait;

use super::{Engine, Event};
use crate::kinds::{Clerk, Halt, LeafChange, Reader, Sitting, Step};
use crate::model::{Key, Record};
use crate::plan::{Area, Change, Consent, Plan};
use crate::pve::{Error, Json, Result, Upid};
use crate::state::{self, Entry};

pub struct Desk<'a> {
    pub engine: &'a Engine<'a>,
    pub plan: &'a Plan,
    pub area: &'a Area,
    /// The member in whose name the steps are shown and journalled.
    pub bearer: &'a Change,
    /// The state's records, as they were when this was made.
    pub records: &'a BTreeMap<Key, Record>,
    pub others: Vec<Sitting>,
    /// The journal entry of a task whose end was not heard, and that task.
    pub unheard: Cell<Option<(i64, Upid)>>,
}

fn stored<T>(outcome: state::Result<T>) -> Result<T> {
    outcome.map_err(|error| Error::other(error.to_string()))
}

impl Desk<'_> {
    /// Waits for the task of a journal entry, and records how it ended.
    async fn follow(&self, id: i64, task: Upid) -> Result<()> {
        match self.engine.client.finish(&task).await {
            Ok(warnings) => {
                warnings.iter().for_each(|text| self.warn(text));
                stored(self.engine.store.end(id, "ok", None))
            }
            Err(error @ Error::Task { .. }) => {
                stored(self.engine.store.end(id, &error.to_string(), None)).and(Err(error))
            }
            // It may still be running. The entry stays open, so that the next run waits for it.
            Err(error) => {
                self.unheard.set(Some((id, task)));
                Err(error)
            }
        }
    }

    /// Puts the sitting's edits in force, unless that would now cut off someone whom the plan did not reckon with.
    pub async fn commit(&self, sitting: &mut Sitting) -> std::result::Result<(), Halt> {
        for (key, why) in self.interruptions(sitting).await? {
            let mut members = self.area.members.iter().map(|index| &self.plan.changes[*index]);
            let member = members.find(|change| change.key.as_ref() == Some(&key));
            if !member.is_some_and(|change| change.restart || change.is_granted(Consent::Restart)) {
                return Err(Halt::Refused(format!("it changed since the plan: {why}")));
            }
        }
        self.area.stage.commit(self, sitting).await
    }

    async fn interruptions(&self, sitting: &Sitting) -> Result<Vec<(Key, String)>> {
        let in_motion =
            || stored(self.engine.store.snapshot()).map(|it| self.plan.guests_in_motion(it.records.values()));
        loop {
            let spared = in_motion()?;
            let found = self.area.stage.interruptions(self.reader(), sitting, &[], &spared).await?;
            // This apply may have made another guest meanwhile.
            if found.is_empty() || in_motion()? == spared {
                return Ok(found);
            }
        }
    }

    /// Asks again for a task whose end was not heard. A reload that fails may leave nothing staged either.
    pub async fn hear_out(&self) -> Result<()> {
        let Some((id, task)) = self.unheard.take() else { return Ok(()) };
        self.follow(id, task).await
    }

    /// The record of `change` with the sitting's facts.
    fn record(&self, change: &Change, key: &Key, sitting: &Sitting) -> Record {
        let record = self.records.get(key).cloned();
        record.unwrap_or_else(|| Record::new(key.clone(), change.address.clone())).with_staging(&sitting.facts_of(key))
    }
}

#[async_trait(?Send)]
impl Clerk for Desk<'_> {
    fn reader(&self) -> &Reader {
        &self.engine.reader
    }

    fn others(&self) -> &[Sitting] {
        &self.others
    }

    fn approve(&self, foreign: &[LeafChange]) -> std::result::Result<(), Halt> {
        let members = self.area.members.iter().map(|index| &self.plan.changes[*index]);
        let shown = members.filter(|change| change.is_granted(Consent::Overwrite)).flat_map(|c| &c.diff.foreign);
        let same = |a: &LeafChange, b: &LeafChange| (&a.path, &a.after) == (&b.path, &b.after);
        match foreign.iter().find(|leaf| !shown.clone().any(|shown| same(shown, leaf))) {
            Some(leaf) => Err(Halt::Refused(format!("someone's pending change of {} would take effect", leaf.path))),
            None => Ok(()),
        }
    }

    fn warn(&self, text: &str) {
        self.engine.watcher.notice(Event::Warning { address: &self.bearer.address.to_string(), text });
    }

    fn save(&self, sitting: &Sitting) -> Result<()> {
        let members = self.area.members.iter().map(|index| &self.plan.changes[*index]);
        let involved = members.filter_map(|change| Some((change, change.key.as_ref()?))).filter(|(_, key)| {
            self.bearer.key.as_ref() == Some(key)
                || sitting.edits.contains_key(key)
                || self.records.get(key).is_some_and(Record::is_staged)
        });
        let records: Vec<Record> = involved.map(|(change, key)| self.record(change, key, sitting)).collect();
        stored(self.engine.store.put(&records))
    }

    async fn send(&self, sitting: &Sitting, step: Step) -> Result<Json> {
        let (engine, address) = (self.engine, &self.bearer.address);
        let key = self.bearer.key.as_ref().ok_or_else(|| Error::other("a staged object needs its name stated"))?;
        engine.watcher.notice(Event::Doing { address, what: &step.label });
        self.save(sitting)?;
        let (request, task) = (step.request.to_string(), step.task.as_ref().map(|(node, id)| (&**node, &**id)));
        let entry = Entry { actor: engine.client.user(), step: &step.label, request: &request, task };
        let id = stored(engine.store.begin(address, &entry, &self.record(self.bearer, key, sitting)))?;
        let outcome = engine.client.send(&step.request).await;
        if let Some(task) = outcome.as_ref().ok().and_then(Upid::of_reply) {
            stored(engine.store.note_task(id, &task.to_string()))?;
            return self.follow(id, task).await.and(outcome);
        }
        stored(engine.store.end(id, &outcome.as_ref().map_or_else(Error::to_string, |_| "ok".to_owned()), None))?;
        outcome
    }
}
