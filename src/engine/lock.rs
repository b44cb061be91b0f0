//! Getting at a stack's state: reading it, or locking it and recovering from the run before.

use std::collections::BTreeMap;
use std::mem::take;

use super::session::Session;
use super::writer::Writer;
use super::{Error, Event, Result, Workspace, make_folder};
use crate::model::{BatchDigests, Diagnostic, Digests, Key, Record};
use crate::plan::{Context, Options, Records};
use crate::resource::Reader;
use crate::state::{Header, Location, Output, Snapshot, Store};

/// What a plan needs of the state.
pub struct StackState {
    pub header: Header,
    pub records: Records,
    pub digests: Digests,
    /// As the last apply left them.
    pub outputs: BTreeMap<String, Output>,
}

impl StackState {
    pub fn new(header: Header, records: BTreeMap<Key, Record>) -> Self {
        Self { digests: Digests::new(&header.salt), records: Records::new(records), header, outputs: BTreeMap::new() }
    }

    /// The same, able to tell quickly that the secrets in its records have not changed.
    pub fn with_batches(self, batches: BatchDigests) -> Self {
        Self { digests: Digests::with_batches(&self.header.salt, batches), ..self }
    }

    pub fn plan_context<'a>(&'a self, reader: &'a Reader, options: &'a Options) -> Context<'a> {
        Context { reader, header: &self.header, records: &self.records, digests: &self.digests, options }
    }
}

/// A stack whose state is locked, is known to be its own, and has no step left in doubt.
pub struct LockedStack<'a> {
    pub session: Session<'a>,
    pub store: &'a Store,
    pub state: StackState,
    /// The header in the store, which may be absent or behind that of `state`.
    pub stored_header: Option<Header>,
}

impl LockedStack<'_> {
    pub fn writer(&self) -> Writer<'_> {
        let Session { workspace, connection, .. } = &self.session;
        Writer::new(&workspace.frontend, connection, self.store, &self.state, Default::default())
    }

    /// Stores the header, as has to be done before the first marker is written.
    pub async fn save_header(&mut self) -> Result<()> {
        if self.stored_header.as_ref() != Some(&self.state.header) {
            self.store.set_header(&self.state.header).await?;
            self.stored_header = Some(self.state.header.clone());
        }
        Ok(())
    }
}

impl Workspace {
    /// Connects, locks the state, waits for what an earlier run left running, and runs `work`. Every use case that
    /// writes to the cluster goes through this.
    ///
    /// `work` is dropped if the lock is lost. That is no worse than a kill, which the next run recovers from.
    pub(super) async fn with_lock<T>(&self, work: impl AsyncFnOnce(&mut LockedStack) -> Result<T>) -> Result<T> {
        self.with_session(async |session| self.lock_session(session, work).await).await
    }

    /// The same for a session that is connected already.
    pub(super) async fn lock_session<T>(
        &self,
        session: Session<'_>,
        work: impl AsyncFnOnce(&mut LockedStack) -> Result<T>,
    ) -> Result<T> {
        self.with_store(&self.state, async |store| {
            let locked_work = async { work(&mut self.recover(session, store).await?).await };
            tokio::select! {
                biased;
                error = store.lock_lost() => Err(error.into()),
                outcome = Box::pin(locked_work) => outcome,
            }
        })
        .await
    }

    async fn recover<'a>(&self, session: Session<'a>, store: &'a Store) -> Result<LockedStack<'a>> {
        let mut snapshot = store.snapshot().await?;
        self.refuse_pushed(&snapshot)?;
        self.warn_of_other_copy(&snapshot).await;
        let state = self.stack_state(&mut snapshot, &session)?;
        let mut locked = LockedStack { session, store, state, stored_header: snapshot.header };
        locked.writer().recover(&snapshot.unfinished).await?;
        // Another run may have changed the cluster between the listing and the lock.
        locked.session.refresh().await?;
        Ok(locked)
    }

    /// A state that was pushed is no longer the stack's.
    pub(super) fn refuse_pushed(&self, snapshot: &Snapshot) -> Result<()> {
        if let Some(remote) = &snapshot.pushed_to {
            let state = &self.state;
            return Err(Error::refused(format!("nothing was changed: the state {state} was pushed to {remote}"))
                .hint("name that in PXCTL_STATE or --state, or bring the stack back here with `pxctl state pull`")
                .hint("if that store is gone, `pxctl state claim` makes this state the stack's again"));
        }
        Ok(())
    }

    /// Takes what a plan needs out of `snapshot`, unless that is another stack's or cluster's.
    pub(super) fn stack_state(&self, snapshot: &mut Snapshot, session: &Session) -> Result<StackState> {
        let header = self.header(snapshot, &session.connection.fingerprint)?;
        session.connection.reader.set_lineage(&header.lineage);
        let state =
            StackState { outputs: take(&mut snapshot.outputs), ..StackState::new(header, take(&mut snapshot.records)) };
        Ok(state.with_batches(take(&mut snapshot.batch_digests)))
    }

    /// Locks a state, creating it if need be, runs `work`, and releases the lock. It checks nothing about the state.
    pub(super) async fn with_store<T>(
        &self,
        state: &Location,
        work: impl AsyncFnOnce(&Store) -> Result<T>,
    ) -> Result<T> {
        if state.path().is_some_and(|path| path.starts_with(&self.folder)) {
            make_folder(&self.folder).map_err(|error| Error::io("create", &self.folder, error))?;
        }
        let store = self.frontend.interruptible(Store::open(state, &self.frontend.person)).await?;
        let outcome = match self.seed(&store).await {
            Ok(()) => work(&store).await,
            Err(error) => Err(error),
        };
        store.close().await;
        outcome
    }

    /// Reads the state without locking it.
    pub(super) async fn read_state(&self) -> Result<Snapshot> {
        let mut snapshot = self.frontend.interruptible(Store::read(&self.state)).await?;
        if snapshot.header.is_none() && self.captured_header().is_some() {
            snapshot = Box::pin(self.with_store(&self.state, async |store| Ok(store.snapshot().await?))).await?;
        }
        self.warn_of_other_copy(&snapshot).await;
        Ok(snapshot)
    }

    /// Someone who has just named a URL may not have copied the stack there, and someone who has may forget to
    /// name it.
    async fn warn_of_other_copy(&self, snapshot: &Snapshot) {
        let state = &self.state;
        if let Some(remote) = &snapshot.pushed_to {
            let warning = Diagnostic::warning(format!("the state {state} was pushed to {remote}, and may be behind"))
                .hint("name that in PXCTL_STATE or --state; `pxctl state pull` brings the stack back here");
            self.frontend.notice(Event::Warning(&warning));
        }
        if snapshot.header.is_none()
            && state.path().is_none()
            && let Ok(local) = Store::read(&Location::File(self.state_file.clone())).await
            && !local.records.is_empty()
        {
            let file = self.state_file.display();
            self.frontend
                .warn(format!("the state {state} is empty, and {file} is not; `pxctl state push` copies it there"));
        }
    }
}
