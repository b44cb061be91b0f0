//! Areas in which Proxmox stages edits until one commit puts them all in force, whoever made them.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use async_trait::async_trait;
use serde::{Deserialize, Serialize};

use super::{AttributeDiff, Diff, Reader, Step};
use crate::model::{Facts, Key, Record};
use crate::pve::{Error, Json, Result};
use crate::schema::Problem;

/// The fact of an object whose commit is owed. Its value is the area.
const STAGED: &str = "staged";
pub const EDIT: &str = "staged.edit";
/// Starts the names of a sitting's facts, of which every member's record has a copy.
const SHARED: &str = "staged:";

/// Attributes as the state can hold them: a secret is a placeholder.
pub type RecordedValues = BTreeMap<String, Json>;

/// What pxctl has staged for one object. It is recorded before the request, which may never have arrived.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Edit {
    /// What it was before the first request. Absent if it was not there.
    pub before: Option<RecordedValues>,
    /// The attributes written. Null stands for a reset.
    pub after: RecordedValues,
    pub deleted: bool,
}

impl Edit {
    pub fn of(record: &Record) -> Option<Self> {
        serde_json::from_str(record.facts.get(EDIT)?).ok()
    }

    pub fn encode(&self) -> String {
        serde_json::to_string(self).unwrap_or_default()
    }

    pub fn creates(&self) -> bool {
        self.before.is_none()
    }
}

impl Record {
    pub fn is_staged(&self) -> bool {
        self.facts.contains_key(STAGED)
    }

    /// Whether its object was made by a request that is not known to be in force.
    pub fn is_only_staged(&self) -> bool {
        Edit::of(self).is_some_and(|edit| edit.creates() && !edit.deleted)
    }

    /// The facts that last until the commit.
    pub fn staging(&self) -> Facts {
        self.facts.clone().into_iter().filter(|(name, _)| name.starts_with(STAGED)).collect()
    }

    pub fn with_staging(mut self, facts: &Facts) -> Self {
        self.facts.retain(|name, _| !name.starts_with(STAGED));
        self.facts.extend(facts.clone());
        self
    }

    pub fn shared_fact(&self, name: &str) -> Option<&str> {
        self.facts.get(&format!("{SHARED}{name}")).map(String::as_str)
    }
}

/// pxctl's work in one area from the first edit to the commit, which may take several runs.
#[derive(Clone)]
pub struct StagedTransaction {
    pub area: Key,
    pub facts: Facts,
    pub edits: BTreeMap<Key, Edit>,
}

impl StagedTransaction {
    /// As the state has it. The edits of objects that are no members count as someone else's.
    pub fn recall<'a>(area: &Key, records: impl Iterator<Item = &'a Record>, is_member: impl Fn(&Key) -> bool) -> Self {
        let mut transaction = Self { area: area.clone(), facts: Facts::new(), edits: BTreeMap::new() };
        let mut records: Vec<&Record> =
            records.filter(|record| record.facts.get(STAGED).is_some_and(|own| own == area.as_str())).collect();
        records.sort_by_key(|record| is_member(&record.key));
        for record in records {
            let shared = record.facts.iter().filter_map(|(name, value)| Some((name.strip_prefix(SHARED)?, value)));
            transaction.facts.extend(shared.map(|(name, value)| (name.to_owned(), value.clone())));
            let edit = Edit::of(record).filter(|_| is_member(&record.key));
            transaction.edits.extend(edit.map(|edit| (record.key.clone(), edit)));
        }
        transaction
    }

    /// The objects that a commit will change, once `members` are staged too.
    pub fn keys_with<'a>(&'a self, members: &[Member<'a>]) -> BTreeSet<&'a Key> {
        self.edits.keys().chain(members.iter().map(|member| member.key)).collect()
    }

    /// What the record of the member at `key` has to hold.
    pub fn facts_of(&self, key: &Key) -> Facts {
        let shared = self.facts.iter().map(|(name, value)| (format!("{SHARED}{name}"), value.clone()));
        let edit = self.edits.get(key).map(|edit| (EDIT.to_owned(), edit.encode()));
        shared.chain(edit).chain([(STAGED.to_owned(), self.area.as_str().to_owned())]).collect()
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
    fn reader(&self) -> &Reader;

    /// The sittings of the plan's other areas.
    fn others(&self) -> &[StagedTransaction];

    /// Refuses unless the plan showed all of `foreign`, and the user consented.
    fn approve(&self, foreign: &[AttributeDiff]) -> std::result::Result<(), StageError>;

    fn warn(&self, text: &str);

    async fn save(&self, transaction: &StagedTransaction) -> Result<()>;

    /// Saves the sitting, journals the step, sends it and awaits its task.
    async fn send(&self, transaction: &StagedTransaction, step: Step) -> Result<Json>;
}

/// One family of areas. All its areas are staged before the first is committed.
#[async_trait(?Send)]
pub trait Stage: Sync {
    /// Families that nothing else orders are committed in the order of their names.
    fn name(&self) -> &'static str;

    fn area(&self, object: &Key) -> Key;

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

    async fn commit(
        &self,
        executor: &dyn StageExecutor,
        transaction: &mut StagedTransaction,
    ) -> std::result::Result<(), StageError>;

    /// Takes back pxctl's edits and nobody else's. Says whether any was still staged.
    async fn undo(&self, executor: &dyn StageExecutor, transaction: &mut StagedTransaction) -> Result<bool>;
}
