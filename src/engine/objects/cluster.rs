//! What all the calls about one cluster share: the connection, the turns that they take, and what one leaves to another.

use std::collections::{BTreeSet, HashMap};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError, Weak};

use tokio::sync::{Mutex as AsyncMutex, OnceCell, OwnedMutexGuard};

use super::{Declaration, Mode, ObjectEngine, ObjectState};
use crate::apply::{SharedLimits, await_own_tasks};
use crate::engine::connection::Connection;
use crate::engine::{DEFAULT_PARALLELISM, Error, Frontend, Result, login};
use crate::eval::cluster_block;
use crate::kinds;
use crate::model::{Diagnostic, Key, KindMemory, Secrets, Value};
use crate::pve::{self, Client, Cluster};
use crate::resource::{Desired, Reader};
use crate::schema::{Attributes, Problem, decode};

/// One cluster, which is connected to when a call first needs it.
#[derive(Default)]
pub struct SharedCluster {
    settings: OnceLock<Attributes>,
    /// The fingerprint of a cluster that objects are accepted on although their state names another.
    pub(super) claimed: Option<String>,
    connection: OnceCell<Connection>,
    /// Holds one reading of every guest for all creates, which look there for what a killed run has left.
    guest_index: Mutex<Option<Arc<Reader>>>,
    pub(super) limits: Arc<SharedLimits>,
    /// Proxmox stages edits of networks in one place, so only one call at a time may have any there.
    staging: Arc<AsyncMutex<()>>,
    /// Calls whose objects each want one volume to themselves take turns, so that the second sees the first.
    attaching: Mutex<HashMap<Key, Weak<AsyncMutex<()>>>>,
    /// By the ID of the declaration.
    replacements: Mutex<HashMap<String, Replacement>>,
}

/// A resource that is to be deleted and then made anew, by two calls.
#[derive(Clone)]
pub(super) struct Replacement {
    pub former: ObjectState,
    pub successor: Declaration,
    /// What the former object leaves to its successor, once its delete has begun.
    pub inheritance: Option<KindMemory>,
}

/// Keeps other calls waiting for as long as it lives.
pub(super) type Turn = OwnedMutexGuard<()>;

fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Checks what a `cluster` block would hold, and returns its attributes.
pub fn cluster_settings(body: &Value) -> Result<Attributes> {
    let (attributes, mut problems) = decode(&cluster_block::SCHEMA, body);
    problems.extend(cluster_block::faults(&attributes));
    let diagnostic = |problem: Problem| Diagnostic {
        attribute: Some(problem.path.into()),
        hints: Vec::from_iter(problem.hint),
        ..Diagnostic::error(problem.message)
    };
    if problems.is_empty() {
        Ok(attributes)
    } else {
        Err(Error::Invalid(problems.into_iter().map(diagnostic).collect()))
    }
}

impl SharedCluster {
    /// `claimed` is the fingerprint of a cluster that the user says is the same as the one that their state names.
    pub fn new(claimed: Option<String>) -> Self {
        Self { claimed, ..Self::default() }
    }

    /// Says how to connect, with the body of a `cluster` block. Its credentials go into `secrets`.
    pub fn configure(&self, body: &Value, secrets: &Secrets) -> Result<()> {
        let attributes = cluster_settings(body)?;
        for credential in ["token", "password"] {
            secrets.add_marked(attributes.value(credential));
        }
        self.settings.set(attributes).map_err(|_| Error::failed("this provider is configured already"))
    }

    async fn connect(&self, frontend: &Frontend) -> pve::Result<Connection> {
        let block = self.settings.get().ok_or_else(|| pve::Error::other("this provider has not been configured"))?;
        // The environment must not stand in for a setting that is merely not known yet.
        if block.values().any(|value| value.awaits().is_some()) {
            return Err(pve::Error::other("this provider's configuration is not known yet"));
        }
        let parallelism = DEFAULT_PARALLELISM.into();
        let client =
            Client::new(login::settings(block, &frontend.environment, parallelism)?, frontend.secrets.clone())?;
        let connection = Connection::open(client, block, parallelism).await?;
        // There is no journal to say what a killed run has left running.
        let is_creation = |task: &pve::Upid| {
            kinds::all().filter_map(|kind| kind.capabilities().markers).any(|markers| markers.is_creation(task))
        };
        for node in connection.reader.cluster().online_nodes() {
            match await_own_tasks(&connection.client, node, is_creation).await {
                Err(error) if !error.is_node_down() => return Err(error),
                _ => {}
            }
        }
        Ok(connection)
    }

    /// A connection that has read nothing but a fresh listing.
    pub(super) async fn connection(&self, frontend: &Frontend) -> pve::Result<Connection> {
        self.connection.get_or_try_init(|| self.connect(frontend)).await?.refreshed().await
    }

    /// The same connection, with the reading of every guest that all creates share.
    pub(super) fn share_guest_index(&self, connection: Connection) -> Connection {
        let holder = locked(&self.guest_index).get_or_insert_with(|| Arc::new(connection.reader.renewed())).clone();
        Connection { reader: connection.reader.with_guest_index_of(&holder), ..connection }
    }

    /// To be called after a guest has gone or changed, whose marker or volumes a create must no longer find.
    pub(super) fn forget_guest_index(&self) {
        *locked(&self.guest_index) = None;
    }

    pub(super) fn replacements(&self) -> MutexGuard<'_, HashMap<String, Replacement>> {
        locked(&self.replacements)
    }

    /// Waits for the other calls that stage edits, if this one will.
    pub(super) async fn staging_turn(&self, declaration: &Declaration, mode: Mode) -> Option<Turn> {
        let capabilities = declaration.kind.capabilities();
        let stages = capabilities.stage.or(capabilities.shares_lock_of).is_some() && mode == Mode::Apply;
        if stages { Some(self.staging.clone().lock_owned().await) } else { None }
    }

    /// Waits for the other calls that attach one of the volumes which this resource wants to itself.
    pub(super) async fn attaching_turns(&self, declaration: &Declaration, desired: &Desired) -> Vec<Turn> {
        let volumes = BTreeSet::from_iter(declaration.kind.links(desired, &Cluster::default()).exclusive);
        let mut turns = Vec::new();
        for volume in volumes {
            turns.push(self.queue_for(volume).lock_owned().await);
        }
        turns
    }

    fn queue_for(&self, volume: Key) -> Arc<AsyncMutex<()>> {
        let mut queues = locked(&self.attaching);
        queues.retain(|_, queue| queue.strong_count() > 0);
        let queue = queues.get(&volume).and_then(Weak::upgrade).unwrap_or_default();
        queues.insert(volume, Arc::downgrade(&queue));
        queue
    }
}

impl ObjectEngine<'_> {
    /// Read-only access to the cluster as it is now.
    pub async fn reader(&self) -> pve::Result<Reader> {
        Ok(self.cluster.connection(&self.frontend).await?.reader)
    }
}
