//! Sending one step: intent first, then the request, its task, and its outcome.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::locks::Held;
use super::run::Run;
use super::{Applier, Event, Stop};
use crate::model::{Record, RecordedAttribute, Stored};
use crate::pve::{ApiErrorKind, Error, Json, Method, ProgressReporter, Upid, Upload};
use crate::resource::{Desired, Live, Proof, StagedTransaction, Step};
use crate::schema::FieldMode;
use crate::state::StepIntent;

/// How often one object's steps may be put off for each of these reasons.
const MOST_CONTENTIONS: u32 = 12;
const MOST_DOUBTS: u32 = 3;

/// How long a step that may coincide with someone else's waits for its locks before it looks again.
const OLDEST_LOOK: Duration = Duration::from_secs(5);

#[derive(Default)]
pub struct RetryCounts {
    contentions: u32,
    doubts: u32,
    absences: u32,
}

pub enum Sent {
    Done,
    /// It did nothing, or may have done something. Looking again tells what comes next.
    LookAgain,
    /// Someone else has the name that it was to claim.
    Taken(Error),
}

impl Run<'_> {
    /// Takes the step's locks. If that took time and nothing in the request guards against a change meanwhile,
    /// the answer is false: the locks that it got are kept, and the object has to be read again first.
    pub(super) async fn lock(&mut self, step: &Step, seen: Option<&Live>) -> bool {
        let mut wanted = step.locks.clone();
        wanted.sort();
        wanted.dedup();
        // Those who wait for one node must not use up the steps of the others.
        wanted.extend(step.task_start_lock());
        wanted.push(self.applier.step_lock());
        if self.held.is_exactly(&wanted) {
            return true;
        }
        self.held = Held::default();
        let acquired = self.applier.shared_limits.locks.acquire(&wanted);
        let (held, mut waited) = if step.may_coincide && seen.is_none() {
            // All that wait give up at the same moment, so that one reading serves them.
            let deadline = self.applier.next_multiple_of(OLDEST_LOOK);
            let Ok(acquired) = tokio::time::timeout_at(deadline.into(), acquired).await else { return false };
            acquired
        } else {
            acquired.await
        };
        self.held = held;
        if let Some((node, _)) = step.task.as_ref().filter(|_| step.leaves_lock) {
            waited |= self.applier.client.quiet_moment(node).await;
        }
        // Putting members into a list that this run has just made is part of making it.
        let is_just_made = self.proof() == Proof::Record && self.record.memory.is_new && self.progress.has_sent;
        let only_adds = is_just_made && step.request.method == Method::POST;
        let could_overwrite = seen.is_some() && !only_adds || step.overwrites;
        let has_digest = step.request.params.iter().any(|(name, _)| name == "digest");
        !waited || !could_overwrite || has_digest
    }

    /// The step with the lock that this run or a killed one holds, if its kind has to present that.
    async fn under_shared_lock(&self, step: &Step) -> Result<Option<Step>, Stop> {
        let Some(stage) = self.kind.capabilities().shares_lock_of else { return Ok(None) };
        let records = self.applier.store.snapshot().await?.records;
        let transaction = StagedTransaction::recall(&stage.area(&self.record.key), records.values(), |_| false);
        Ok(Some(Step { request: stage.under_lock(step.request.clone(), &transaction), ..step.clone() }))
    }

    pub(super) async fn send(&mut self, step: &Step, desired: Option<&Desired>) -> Result<Sent, Stop> {
        let locked = self.under_shared_lock(step).await?.map(Box::new);
        let step = locked.as_deref().unwrap_or(step);
        let (applier, address) = (self.applier, self.record.address.clone());
        applier.watcher.notice(Event::Doing { address: &address, what: &step.label });
        let upload = match &step.payload {
            None => None,
            Some(payload) => {
                let (watcher, address) = (applier.watcher.clone(), address.clone());
                let report_progress: ProgressReporter = Arc::new(move |phase, done, total| {
                    watcher.notice(Event::Progress { address: &address, phase, done, total })
                });
                let prepared = applier
                    .interrupt
                    .run_until_cancelled(payload.prepare(&applier.reader.outside, report_progress))
                    .await;
                Some(prepared.ok_or(Stop::Interrupted)??)
            }
        };
        self.intend(step, desired);
        applier.reader.note_write(&self.record.key);
        if let Some(size) = upload.as_ref().and_then(Upload::size) {
            self.record.memory.upload_size = Some(size);
        }
        let request = step.request.to_string();
        let task = step.task.as_ref().map(|(node, id)| (node.as_str(), id.as_str()));
        let entry = StepIntent { actor: applier.client.user(), step: &step.label, request: &request, task };
        let id = applier.store.begin(&address, &entry, &self.record).await?;
        self.is_stored = true;
        let began = Instant::now();
        let reply = match (&upload, &step.external_call) {
            (_, Some(external_call)) => external_call.run(&applier.reader).await.map(|edit| {
                edit.apply(&mut self.record.memory);
                Default::default()
            }),
            (Some(upload), _) => {
                let uploading = applier.client.upload(&step.request, upload);
                // The journal's entry stays open, as after a kill. A guest that was taken down is brought back first.
                if self.progress.is_admitted {
                    uploading.await
                } else {
                    let reply = applier.interrupt.run_until_cancelled(uploading).await;
                    self.progress.is_in_doubt |= reply.is_none();
                    reply.ok_or(Stop::Interrupted)?
                }
            }
            (None, _) => self.send_requests(step).await,
        };
        if let Some(lock) = step.task_start_lock() {
            self.held.release(&lock);
        }
        let reply = reply.and_then(|data| step.receiver.as_ref().map_or(Ok(()), |to| to.receive(&data)).map(|()| data));
        let outcome = match reply.map(|data| Upid::of_reply(&data)) {
            Ok(Some(task)) => {
                let upid = task.to_string();
                let finish = async { Ok(applier.client.finish(&task).await) };
                match tokio::try_join!(biased; applier.store.note_task(id, &upid), finish)?.1 {
                    outcome @ (Ok(_) | Err(Error::Task { .. })) => outcome,
                    // It may still be running. The entry stays open, so that the next run waits for it.
                    Err(error) => {
                        self.progress.is_in_doubt = true;
                        return Err(failure(step, &error));
                    }
                }
            }
            reply => reply.map(|_| Vec::new()),
        };
        if let (Err(Error::Unanswered { .. }), Some((node, subject))) = (&outcome, task) {
            applier.await_tasks(node, subject).await?;
        }
        let held = std::mem::take(&mut self.held);
        match outcome {
            Ok(warnings) => {
                warnings
                    .iter()
                    .for_each(|text| applier.watcher.notice(Event::Warning { address: &address.to_string(), text }));
                self.conclude(step);
                applier.shared_limits.locks.widen(&step.locks, &step.label, began.elapsed(), applier.parallelism);
                drop(held);
                applier.store.end(id, "ok", Some(&self.record)).await?;
                self.await_other_writes(step).await;
                if step.relists {
                    applier.reader.relist().await?;
                }
                Ok(Sent::Done)
            }
            Err(error) => {
                let record = self.record_after_refusal(step, &error);
                applier.store.end(id, &error.to_string(), record.as_ref()).await?;
                if error.is_contended() {
                    applier.shared_limits.locks.narrow(held, &step.locks);
                } else {
                    drop(held);
                }
                self.retry_or_fail(step, error).await
            }
        }
    }

    /// Returns the reply to the last of the step's requests that was sent. An interrupt cuts them short.
    async fn send_requests(&self, step: &Step) -> Result<Json, Error> {
        let mut reply = self.applier.client.send(&step.request).await?;
        for request in step.further.iter().take_while(|_| !self.applier.interrupt.is_cancelled()) {
            reply = self.applier.client.send(request).await?;
        }
        Ok(reply)
    }

    /// Objects without a marker are read through listings. Each lets those behind it write before it looks again, so
    /// that one reading shows them all. Tasks can run for long, so they are awaited only for a moment.
    async fn await_other_writes(&mut self, step: &Step) {
        let Applier { shared_limits, .. } = self.applier;
        self.turn = None;
        if self.proof() == Proof::Marker {
            return;
        }
        if let Some(file) = step.locks.iter().find(|lock| lock.capacity == 1) {
            self.turn = Some(shared_limits.locks.idle(file).await);
        } else if step.task.is_some() {
            let next_second = self.applier.next_multiple_of(Duration::from_secs(1));
            _ = tokio::time::timeout_at(next_second.into(), shared_limits.locks.idle(&self.applier.step_lock())).await;
        }
    }

    /// The record to store if Proxmox has plainly refused a create or a delete, which then says nothing of whose the
    /// object is.
    fn record_after_refusal(&mut self, step: &Step, error: &Error) -> Option<Record> {
        let has_failed = error.is_task_not_started() || matches!(error, Error::Program { .. });
        if let Some(edit) = step.if_failed.as_ref().filter(|_| has_failed) {
            edit.apply(&mut self.record.memory);
            return Some(self.record.clone());
        }
        if self.progress.is_in_doubt || !matches!(error, Error::Api { .. } | Error::Task { .. }) {
            return None;
        }
        if self.record.deleting.take().is_some() {
            return Some(self.record.clone());
        }
        let mut record = Some(self.record.clone()).filter(|_| error.is_taken() && self.is_unproven())?;
        record.memory.is_new = false;
        Some(record)
    }

    /// Whether it is creating an object that no marker will prove to be ours.
    fn is_unproven(&self) -> bool {
        self.proof() == Proof::Record && !self.record.confirmed && self.record.memory.is_new
    }

    fn intend(&mut self, step: &Step, desired: Option<&Desired>) {
        step.intent.iter().for_each(|edit| edit.apply(&mut self.record.memory));
        // An object without a marker that the user chose to take is ours from the first write on.
        self.record.confirmed |= self.proof() == Proof::Record && !self.record.memory.is_new;
        let Some(desired) = desired else {
            // What is left of a secret list that is being emptied no longer fits its digest, and is still ours.
            for (_, kept) in self.record.attributes.iter_mut().filter(|(path, _)| step.writes.contains(path)) {
                kept.value.take_if(|value| matches!(value, Stored::Digest(_)));
            }
            return;
        };
        for (path, value) in step.writes.iter().filter_map(|path| Some((path, desired.attributes.get(path)?))) {
            if self.is_unproven() {
                self.record.requested.insert(path.clone(), self.applier.digests.store(value));
            }
            let kept = self.record.attributes.entry(path.clone()).or_default();
            kept.written = true;
            // An origin cannot be read back, so if the reply is lost this is the only trace of it.
            if self.kind.schema().mode(path) == FieldMode::Origin {
                kept.value = Some(self.applier.digests.store(value));
            }
        }
    }

    fn conclude(&mut self, step: &Step) {
        step.outcome.iter().for_each(|edit| edit.apply(&mut self.record.memory));
        // Only its marker confirms a guest.
        self.record.confirmed |= self.proof() == Proof::Record;
        self.assumed.overlay(&step.assumes);
        for (path, value) in step.assumes.iter().filter(|(_, value)| !value.is_null()) {
            self.record.attributes.insert(
                path.clone(),
                RecordedAttribute { value: Some(self.applier.digests.store(value)), written: true },
            );
        }
    }

    /// Sorts a failure into those worth another look and those that are final.
    async fn retry_or_fail(&mut self, step: &Step, error: Error) -> Result<Sent, Stop> {
        let retries = &mut self.retries;
        let (count, most, unit) = match &error {
            _ if error.is_taken() && !self.progress.was_seen_ours => return Ok(Sent::Taken(error)),
            _ if error.is_stale_digest() => (&mut retries.contentions, MOST_CONTENTIONS, 5),
            _ if error.is_contended() || error.is_task_not_started() || error.is_left_pending() => {
                (&mut retries.contentions, MOST_CONTENTIONS, 100)
            }
            Error::Unanswered { .. } => {
                self.progress.is_in_doubt = true;
                (&mut retries.doubts, MOST_DOUBTS, 125)
            }
            _ if step.patient && error.is_missing() => (&mut retries.absences, MOST_DOUBTS, 125),
            _ => return Err(failure(step, &error)),
        };
        *count += 1;
        if *count > most {
            return Err(failure(step, &error));
        }
        tracing::info!("{}: {} will be looked at again: {error}", self.record.address, step.label);
        // The jitter keeps steps that failed together from coming back together.
        let pause = Duration::from_millis(unit << (*count).min(6)).mul_f64(0.5 + rand::random::<f64>() / 2.0);
        tokio::time::sleep(pause).await;
        if matches!(error, Error::Unanswered { .. }) {
            self.assumed.clear();
            self.applier.reader.relist().await?;
        }
        Ok(Sent::LookAgain)
    }
}

pub fn failure(step: &Step, error: &Error) -> Stop {
    match error {
        _ if error.is_node_down() => Stop::Deferred(format!("its node stopped answering while {}", step.label)),
        Error::Api { kind: ApiErrorKind::SdnLocked, .. } => Stop::Refused("someone else holds the SDN lock".to_owned()),
        _ => Stop::Failed { message: format!("{} failed: {error}", step.label), hint: error.hint() },
    }
}
