//! Areas in which Proxmox stages edits until one commit puts them all in force, whoever made them.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use async_trait::async_trait;

use super::{AttributeDiff, Diff, Reader, Step};
use crate::model::{Key, KindMemory, Record, StagedEdit, Staging};
use crate::pve::{Error, Json, Request, Result};
use crate::schema::Problem;

/// pxctl's work in one area from the first edit to the commit, which may take several runs.
#[derive(Clone)]
pub struct StagedTransaction {
    pub area: Key,
    /// What the stage has to remember, such as the token of its lock.
    pub memory: KindMemory,
    pub edits: BTreeMap<Key, StagedEdit>,
}

impl StagedTransaction {
    /// As the state has it. The edits of objects that are no members count as someone else's.
    pub fn recall<'a>(area: &Key, records: impl Iterator<Item = &'a Record>, is_member: impl Fn(&Key) -> bool) -> Self {
        let mut transaction = Self { area: area.clone(), memory: KindMemory::default(), edits: BTreeMap::new() };
        let staged = records.filter_map(|record| Some((&record.key, record.memory.staging.as_ref()?)));
        let mut staged: Vec<(&Key, &Staging)> = staged.filter(|(_, staging)| staging.area == *area).collect();
        // A member's copy of the memory is the later one, so it comes last.
        staged.sort_by_key(|(key, _)| is_member(key));
        for (key, staging) in staged {
            transaction.memory.merge(staging.shared.clone());
            if let Some(edit) = staging.edit.as_ref().filter(|_| is_member(key)) {
                transaction.edits.insert(key.clone(), edit.clone());
            }
        }
        transaction
    }

    /// The objects that a commit will change, once `members` are staged too.
    pub fn keys_with<'a>(&'a self, members: &[Member<'a>]) -> BTreeSet<&'a Key> {
        self.edits.keys().chain(members.iter().map(|member| member.key)).collect()
    }

    /// What the record of the member at `key` has to hold.
    pub fn staging_of(&self, key: &Key) -> Staging {
        Staging { area: self.area.clone(), edit: self.edits.get(key).cloned(), shared: self.memory.clone() }
    }
}

/// A planned change that is to be staged.
pub struct Member<'a> {
    pub key: &'a Key,
    pub record: Option<&'a Record>,
    pub diff: &'a Diff,
    /// It is destroyed, with or without a successor.
    pub goes: bool,
    /// It is made anew.
    pub returns: bool,
}

/// Why a stage cannot go on.
pub enum StageError {
    Failed(Error),
    /// Going on would need the user's decision.
    Refused(String),
}

impl From<Error> for StageError {
    fn from(error: Error) -> Self {
        Self::Failed(error)
    }
}

/// What an apply does on behalf of a [`Stage`], which itself only reads.
#[async_trait(?Send)]
pub trait StageExecutor {
    /// Reads the cluster as it is now.
    fn reader(&self) -> &Reader;

    /// The transactions of the plan's other areas.
    fn others(&self) -> &[StagedTransaction];

    /// Refuses unless the plan showed all of `foreign`, and the user consented.
    fn approve(&self, foreign: &[AttributeDiff]) -> std::result::Result<(), StageError>;

    /// Tells the user, in the name of the member that the steps are shown under.
    fn warn(&self, text: &str);

    /// Writes the transaction into the records of its members.
    async fn save(&self, transaction: &StagedTransaction) -> Result<()>;

    /// Saves the transaction, journals the step, sends it and awaits its task.
    async fn send(&self, transaction: &StagedTransaction, step: Step) -> Result<Json>;
}

/// One family of areas. All its areas are staged before the first is committed.
#[async_trait(?Send)]
pub trait Stage: Sync {
    /// Families that nothing else orders are committed in the order of their names.
    fn name(&self) -> &'static str;

    /// The area that the object at this key is staged in.
    fn area(&self, object: &Key) -> Key;

    /// `request` as it has to be sent while the transaction holds the area's lock.
    fn under_lock(&self, request: Request, _transaction: &StagedTransaction) -> Request {
        request
    }

    /// Someone else's edits, which a commit would put in force.
    async fn foreign(
        &self,
        reader: &Reader,
        transaction: &StagedTransaction,
        others: &[StagedTransaction],
    ) -> Result<Vec<AttributeDiff>>;

    /// What would make the cluster refuse the members taken together.
    async fn check(&self, reader: &Reader, area: &Key, members: &[Member]) -> Result<Vec<(Key, Problem)>>;

    /// The objects whose edits would cut off a node or a running guest that is not `spared`, each with the reason.
    /// A plan asks with its `members`. An apply asks without any right before the commit, when all is staged.
    async fn interruptions(
        &self,
        reader: &Reader,
        transaction: &StagedTransaction,
        members: &[Member],
        spared: &HashSet<Key>,
    ) -> Result<Vec<(Key, String)>>;

    /// Comes before the first member's edit.
    async fn open(
        &self,
        executor: &dyn StageExecutor,
        transaction: &mut StagedTransaction,
        members: &[Member],
    ) -> std::result::Result<(), StageError>;

    /// Puts in force all that is staged in the area.
    async fn commit(
        &self,
        executor: &dyn StageExecutor,
        transaction: &mut StagedTransaction,
    ) -> std::result::Result<(), StageError>;

    /// Takes back pxctl's edits and nobody else's. Says whether any was still staged.
    async fn undo(&self, executor: &dyn StageExecutor, transaction: &mut StagedTransaction) -> Result<bool>;
}
