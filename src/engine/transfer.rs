//! Copying a stack's state from one store to another.

use super::{Error, Result, Workspace};
use crate::model::count;
use crate::state::{Header, HistoryEntry, Location, Remote, Snapshot, Store};

/// Which way a state is copied.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Direction {
    /// To the store that is named. Nothing is changed through the source after that.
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
    pub from: Location,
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

    /// Makes `target`, which is at `to`, a copy of this.
    async fn store_in(&self, target: &Store, to: &Location, overwrite: Overwrite) -> Result<()> {
        if let Some(loss) = Self::of(target).await?.lost_to(self)
            && overwrite == Overwrite::Older
        {
            let error = Error::refused(format!("nothing was copied: the state {to} {loss}"));
            return Err(error.hint("pass --force to overwrite it all the same"));
        }
        Ok(target.replace(&self.snapshot, &self.history).await?)
    }
}

fn nothing_at(state: &Location) -> Error {
    Error::failed(format!("there is no state {state} to copy"))
}

impl Workspace {
    /// Copies the whole state in one step, between `own` and `remote`. Without `own`, that is the stack's file.
    pub async fn transfer(
        &self,
        direction: Direction,
        own: Option<Remote>,
        remote: Option<Remote>,
        overwrite: Overwrite,
    ) -> Result<Copied> {
        if self.is_simulated() {
            return Err(Error::failed("the sandbox keeps its states to itself, and touches no database or bucket")
                .hint("to copy the real stack's state, name its manifests with -f and leave --sandbox out"));
        }
        let unnamed = || Error::failed("no database or bucket is named").hint("pass its URL, or set PXCTL_STATE");
        let share_of = |remote| Location::Remote { remote, stack: self.name.clone() };
        let other = share_of(remote.ok_or_else(unnamed)?);
        let own = own.map_or_else(|| Location::File(self.state_file.clone()), share_of);
        let (from, to) = match direction {
            Direction::Push => (own, other),
            Direction::Pull => (other, own),
        };
        self.frontend.interruptible(Store::read(&from)).await?.header.ok_or_else(|| nothing_at(&from))?;
        // The source is locked too, so that no apply is halfway through it.
        let copying = self.with_store(&from, async |source| {
            let copy = self.contents_for(&to, &from, source).await?;
            self.with_store(&to, async |target| copy.store_in(target, &to, overwrite).await).await?;
            if direction == Direction::Push {
                source.set_pushed_to(to.remote()).await?;
            }
            Ok(copy.snapshot.records.len())
        });
        let objects = self.frontend.abort.run_until_cancelled(copying).await.ok_or(Error::Interrupted)??;
        Ok(Copied { from, to, objects })
    }

    /// Reads the state `source`, which is at `from`, and gives it the origin that it is to have at `to`.
    async fn contents_for(&self, to: &Location, from: &Location, source: &Store) -> Result<Contents> {
        let mut copy = Contents::of(source).await?;
        let recorded = copy.snapshot.header.clone().ok_or_else(|| nothing_at(from))?;
        self.header_at(from, &copy.snapshot, &recorded.origin.cluster)?;
        copy.snapshot.header = Some(Header { origin: self.origin_at(to, &recorded.origin.cluster), ..recorded });
        Ok(copy)
    }
}
