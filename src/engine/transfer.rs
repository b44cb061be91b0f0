//! Copying a stack's state between its file and a database.

use super::{Error, Result, Workspace};
use crate::model::count;
use crate::state::{Database, Header, HistoryEntry, Location, Snapshot, Store};

/// Which way a state is copied.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Direction {
    /// From the file to the database.
    Push,
    Pull,
}

/// What a copy may overwrite.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Overwrite {
    /// Only a state that owns nothing, or an earlier version of the same state.
    Older,
    Anything,
}

/// What a transfer has done.
pub struct Copied {
    pub to: Location,
    pub objects: usize,
}

struct Contents {
    snapshot: Snapshot,
    history: Vec<HistoryEntry>,
}

impl Contents {
    async fn of(store: &Store) -> Result<Self> {
        Ok(Self { snapshot: store.snapshot().await?, history: store.history().await? })
    }

    fn lineage(&self) -> Option<&str> {
        self.snapshot.header.as_ref().map(|header| header.lineage.as_str())
    }

    /// What overwriting this with `copy` would lose.
    fn lost_to(&self, copy: &Self) -> Option<String> {
        if self.lineage() != copy.lineage() {
            let owned = self.snapshot.records.len();
            return (owned > 0)
                .then(|| format!("is another stack's of the same name, and owns {}", count(owned, "object")));
        }
        let shared = self.history.iter().zip(&copy.history).take_while(|(ours, theirs)| ours.is_same_as(theirs));
        let newer = &self.history[shared.count()..];
        let HistoryEntry { person, time, .. } = newer.last()?;
        Some(format!("has {} that the other lacks, the latest by {person} at {time}", count(newer.len(), "change")))
    }
}

impl Workspace {
    /// Copies the whole state in one step. Without a `database`, the stack's own is meant.
    pub async fn transfer(
        &self,
        direction: Direction,
        database: Option<Database>,
        overwrite: Overwrite,
    ) -> Result<Copied> {
        if self.is_simulated() {
            return Err(Error::failed("the sandbox keeps its states to itself, and touches no database")
                .hint("to copy the real stack's state, name its manifests with -f and leave --sandbox out"));
        }
        let remote = match (database, &self.state) {
            (Some(database), _) => Location::Postgres { database: Box::new(database), stack: self.name.clone() },
            (None, Location::Postgres { .. }) => self.state.clone(),
            (None, Location::File(_)) => {
                return Err(Error::failed("no database is named").hint("pass its URL, or set PXCTL_STATE"));
            }
        };
        let local = Location::File(self.state_file.clone());
        let (from, to) = match direction {
            Direction::Push => (local, remote),
            Direction::Pull => (remote, local),
        };
        let nothing = || Error::failed(format!("there is no state {from} to copy"));
        Store::read(&from).await?.header.ok_or_else(nothing)?;
        // The source is locked too, so that no apply is halfway through it.
        let source = self.lock(&from).await?;
        let mut copy = Contents::of(&source).await?;
        let recorded = copy.snapshot.header.clone().ok_or_else(nothing)?;
        self.header_at(&from, &copy.snapshot, &recorded.origin.cluster)?;
        copy.snapshot.header = Some(Header { origin: self.origin_at(&to, &recorded.origin.cluster), ..recorded });
        let target = self.lock(&to).await?;
        if let Some(loss) = Contents::of(&target).await?.lost_to(&copy)
            && overwrite == Overwrite::Older
        {
            let error = Error::refused(format!("nothing was copied: the state {to} {loss}"));
            return Err(error.hint("pass --force to overwrite it all the same"));
        }
        target.replace(&copy.snapshot, &copy.history).await?;
        if let Location::Postgres { database, .. } = &to {
            source.set_pushed_to(Some(database)).await?;
        }
        Ok(Copied { to, objects: copy.snapshot.records.len() })
    }
}
