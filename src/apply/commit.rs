//! Changes that share a commit. They are staged in turn, and then take effect or are taken back together.

use std::collections::{BTreeMap, HashSet};

use futures_util::future::Either;

use super::stage_executor::AreaExecutor;
use super::{Applier, Stop};
use crate::model::{Key, Record, Staging};
use crate::plan::{Action, Area, Change, Plan, Records};
use crate::resource::{Member, StageError, StageExecutor, StagedTransaction};

const LEFT: &str = "is left to the next apply";

pub struct Commits<'a> {
    applier: &'a Applier<'a>,
    plan: &'a Plan,
    /// The records as they were before this apply.
    earlier: &'a Records,
    areas: BTreeMap<Key, Area>,
    /// New objects share a turn, and with it the reads of their listing. Any other change, and a commit, has its own.
    turn: tokio::sync::RwLock<()>,
    /// Held for writing while a transaction opens, which may take the lock that some unstaged writes have to present.
    opening: tokio::sync::RwLock<()>,
    progress: tokio::sync::Mutex<Progress>,
}

#[derive(Default)]
struct Progress {
    /// Each open transaction, and the member that opened it.
    open: BTreeMap<Key, (StagedTransaction, usize)>,
    /// The member whose failure rules out the open transactions.
    failed: Option<String>,
    /// The members of earlier commits.
    through: HashSet<usize>,
}

/// What is done with an open transaction.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Closing {
    Commit,
    RollBack,
}

/// How one member fared in its commit.
pub type MemberOutcome = (usize, Result<(), Stop>);

impl From<StageError> for Stop {
    fn from(error: StageError) -> Self {
        match error {
            StageError::Failed(error) => error.into(),
            StageError::Refused(reason) => Self::Refused(reason),
        }
    }
}

impl<'a> Commits<'a> {
    pub fn new(applier: &'a Applier<'a>, plan: &'a Plan, earlier: &'a Records) -> Self {
        Self {
            applier,
            plan,
            earlier,
            areas: plan.areas(),
            turn: Default::default(),
            opening: Default::default(),
            progress: Default::default(),
        }
    }

    fn executor<'d>(
        &'d self,
        area: &'d Area,
        journal_owner: usize,
        records: &'d BTreeMap<Key, Record>,
    ) -> AreaExecutor<'d> {
        let recall = |(key, area): (&Key, &Area)| StagedTransaction::recall(key, records.values(), |key| area.has(key));
        let (journal_owner, others) = (&self.plan.changes[journal_owner], self.areas.iter().map(recall).collect());
        AreaExecutor {
            applier: self.applier,
            plan: self.plan,
            area,
            journal_owner,
            records,
            others,
            unfinished_task: Default::default(),
        }
    }

    /// Runs `work` for a change, with what its record has to hold if it is staged.
    pub async fn stage<T>(
        &self,
        index: usize,
        work: impl AsyncFnOnce(Option<Staging>) -> Result<T, Stop>,
    ) -> Result<T, Stop> {
        let change = &self.plan.changes[index];
        let area = change.staging().and_then(|(_, name)| self.areas.get_key_value(&name));
        let area = area.zip(change.key.as_ref());
        if area.is_none() && change.kind.capabilities().shares_lock_of.is_none() {
            return work(None).await;
        }
        let is_new = change.action == Action::Create && change.record.is_none();
        let _turn = if is_new { Either::Left(self.turn.read().await) } else { Either::Right(self.turn.write().await) };
        let Some(((name, area), key)) = area else {
            let _unopened = self.opening.read().await;
            return work(None).await;
        };
        let mut progress = self.progress.lock().await;
        if self.applier.interrupt.is_cancelled() {
            return Err(Stop::Interrupted);
        }
        if let Some(cause) = &progress.failed {
            return Err(Stop::Skipped(format!("it takes effect together with {cause}")));
        }
        if !progress.open.contains_key(name)
            && let Err(why) = self.open(&mut progress, name, area, index).await
        {
            progress.failed = Some(change.address.to_string());
            return Err(why);
        }
        let staging = progress.open.get(name).map(|(transaction, _)| transaction.staging_of(key));
        drop(progress);
        let outcome = work(staging).await;
        if outcome.is_err() {
            self.progress.lock().await.failed.get_or_insert_with(|| change.address.to_string());
        }
        outcome
    }

    async fn open(&self, progress: &mut Progress, name: &Key, area: &Area, journal_owner: usize) -> Result<(), Stop> {
        let _opening = self.opening.write().await;
        let records = self.applier.store.snapshot().await?.records;
        let mut transaction = StagedTransaction::recall(name, records.values(), |key| area.has(key));
        let coming = area.members.iter().filter(|index| !progress.through.contains(index));
        let members: Vec<Member> = coming.filter_map(|index| self.plan.changes[*index].member()).collect();
        let outcome = area.stage.open(&self.executor(area, journal_owner, &records), &mut transaction, &members).await;
        progress.open.insert(name.clone(), (transaction, journal_owner));
        Ok(outcome?)
    }

    /// Commits the open areas one at a time. From the first failure on, or if `blocked`, it rolls them back.
    pub async fn close(&self, members: &[usize], blocked: Option<String>) -> Vec<MemberOutcome> {
        let _turn = self.turn.write().await;
        let mut progress = self.progress.lock().await;
        let (mut cause, mut outcomes) = (progress.failed.take().or(blocked), Vec::new());
        for (name, (mut transaction, journal_owner)) in std::mem::take(&mut progress.open) {
            let Some(area) = self.areas.get(&name) else { continue };
            let coming: Vec<usize> = area.members.iter().copied().filter(|i| !progress.through.contains(i)).collect();
            let is_clear = cause.is_none() && !self.applier.interrupt.is_cancelled();
            let closing = if is_clear { Closing::Commit } else { Closing::RollBack };
            let outcome = self.close_area(area, &mut transaction, journal_owner, &coming, members, closing).await;
            let (mut failure, fate) = outcome.unwrap_or_else(|stop| (Some(stop), Some(LEFT)));
            if failure.is_some() {
                cause.get_or_insert_with(|| self.plan.changes[journal_owner].address.to_string());
            }
            for index in coming.into_iter().filter(|index| members.contains(index)) {
                let stop = fate.map(|fate| match (failure.take_if(|_| index == journal_owner), &cause) {
                    (Some(stop), _) => stop,
                    (None, Some(cause)) => Stop::Skipped(format!("it {fate}, since {cause} did not succeed")),
                    (None, None) => Stop::Interrupted,
                });
                outcomes.push((index, stop.map_or(Ok(()), Err)));
            }
        }
        progress.through.extend(members);
        outcomes
    }

    /// Gives the commit's failure, and what became of the edits unless they are in force. Of the members that
    /// are `coming`, those that are not `due` belong to a later commit.
    async fn close_area(
        &self,
        area: &Area,
        transaction: &mut StagedTransaction,
        journal_owner: usize,
        coming: &[usize],
        due: &[usize],
        closing: Closing,
    ) -> Result<(Option<Stop>, Option<&'static str>), Stop> {
        let commits = closing == Closing::Commit;
        let store = self.applier.store;
        let records = store.snapshot().await?.records;
        transaction.edits = StagedTransaction::recall(&transaction.area, records.values(), |key| area.has(key)).edits;
        let executor = self.executor(area, journal_owner, &records);
        let changes = coming.iter().map(|index| (index, &self.plan.changes[*index]));
        let changes = changes.filter_map(|(index, change)| Some((index, change, change.key.as_ref()?)));
        let failure = match commits {
            true => match executor.commit(transaction).await {
                Ok(()) => executor.await_unfinished_task().await.err().map(Stop::from),
                Err(error) => Some(error.into()),
            },
            false => None,
        };
        if commits && failure.is_none() {
            let kept = |index: &usize, change: &Change| !(change.is_removal() && due.contains(index));
            for (index, change, key) in changes {
                self.store_unstaged(key, records.get(key).filter(|_| kept(index, change))).await?;
            }
            return Ok((None, None));
        }
        let was_staged = match area.stage.undo(&executor, transaction).await {
            // A commit that failed and yet left nothing staged may be in force in part, so it stays owed.
            Ok(false) if commits => return Ok((failure, Some(LEFT))),
            Ok(was_staged) => was_staged,
            Err(error) => {
                executor.warn(&format!("its staged edits could not be rolled back: {error}"));
                return Ok((failure, Some(LEFT)));
            }
        };
        for (_, _, key) in changes {
            let never_existed =
                |record: &Record| record.is_staged() && transaction.edits.get(key).is_some_and(|e| e.creates());
            let record = match records.get(key) {
                // Someone else has applied or discarded its edit, and the next plan sees which.
                Some(record) if !was_staged && record.confirmed => Some(record),
                Some(_) => self.earlier.at(key).filter(|record| !never_existed(record)),
                None => None,
            };
            self.store_unstaged(key, record).await?;
        }
        Ok((failure, Some("was rolled back")))
    }

    /// Leaves `record` at `key`, or none, with no commit owed.
    async fn store_unstaged(&self, key: &Key, record: Option<&Record>) -> crate::state::Result<()> {
        match record {
            Some(record) => self.applier.store.put([&record.clone().with_staging(None)]).await,
            None => self.applier.store.remove(key).await,
        }
    }
}
