//! The ephemerals that one run has open.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use super::Source;
use super::api_token::{self, TokenLease};
use crate::model::{Address, Value};
use crate::pve::{self, Client};
use crate::resource::Desired;
use crate::schema::{Attributes, Problem};

/// A flag among the attributes of a `cluster` block whose credentials an ephemeral read from the environment's, or
/// made with them.
pub const BORROWED: &str = "borrowed";

/// Makes a client from the attributes of the `cluster` block. Credentials that are unknown come from the environment.
pub type Connector = Arc<dyn Fn(&Attributes) -> pve::Result<Client> + Send + Sync>;

/// What the engine lends to ephemerals.
pub struct Environment {
    pub variables: Arc<HashMap<String, String>>,
    /// The variables that hold a login's secret.
    pub login_variables: &'static [&'static str],
    /// The variables that no program gets.
    pub withheld_variables: &'static [&'static str],
    /// Where open tokens are noted, so that the next run can close what a killed one left.
    pub folder: PathBuf,
    pub connect: Connector,
}

struct Opened {
    inputs: Attributes,
    value: Value,
    borrows_login: bool,
}

/// Opens each ephemeral once, and closes those that need it.
pub struct Leases {
    pub environment: Environment,
    cluster: Mutex<Option<Attributes>>,
    opened: Mutex<HashMap<Address, Opened>>,
    tokens: Mutex<Vec<TokenLease>>,
    only_read: AtomicBool,
}

fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Leases {
    pub fn new(environment: Environment) -> Self {
        Self {
            environment,
            cluster: Mutex::default(),
            opened: Mutex::default(),
            tokens: Mutex::default(),
            only_read: false.into(),
        }
    }

    /// From here on, the `cluster` block opens only the sources that only read, and nothing is swept.
    pub fn keep_to_reading(&self) {
        self.only_read.store(true, Ordering::Relaxed);
    }

    pub fn only_read(&self) -> bool {
        self.only_read.load(Ordering::Relaxed)
    }

    /// For a stack that has no ephemerals.
    pub fn none() -> Self {
        Self::new(Environment {
            variables: Arc::default(),
            login_variables: &[],
            withheld_variables: &[],
            folder: PathBuf::new(),
            connect: Arc::new(|_| Err(pve::Error::other("there is no ephemeral to connect for"))),
        })
    }

    /// Only the first description counts: it is the one in which a token of our own is still unknown.
    pub fn describe_cluster(&self, attributes: Attributes) {
        locked(&self.cluster).get_or_insert(attributes);
    }

    /// Flags a `cluster` block if an ephemeral has read the environment's login, or has made a token with it.
    pub fn note_borrowing(&self, mut block: Attributes) -> Attributes {
        if locked(&self.opened).values().any(|opened| opened.borrows_login) {
            block.set(BORROWED, true);
        }
        block
    }

    /// Fails unless the environment's login may go to where the `cluster` block leads.
    pub(super) fn check_destination(&self) -> pve::Result<()> {
        let Some(mut block) = locked(&self.cluster).clone() else { return Ok(()) };
        block.set(BORROWED, true);
        (self.environment.connect)(&block).map(drop)
    }

    /// A client with the credentials that make and delete tokens.
    pub(super) fn issuer(&self) -> pve::Result<Client> {
        (self.environment.connect)(&locked(&self.cluster).clone().unwrap_or_default())
    }

    /// The tokens to close, in the order of their opening.
    pub(super) fn tokens(&self) -> MutexGuard<'_, Vec<TokenLease>> {
        locked(&self.tokens)
    }

    /// An instance as references see it. It is opened unless it is open with the same attributes.
    pub async fn open(&self, source: &'static dyn Source, instance: &Desired) -> Result<Value, Problem> {
        let Desired { address, attributes, .. } = instance;
        if let Some(opened) = locked(&self.opened).get(address).filter(|opened| opened.inputs == *attributes) {
            return Ok(opened.value.clone());
        }
        tracing::info!("opening ephemeral.{address}");
        let value = source.value(source.open(instance, self).await?);
        let borrows_login = source.borrows_login(attributes, &self.environment);
        let opened = Opened { inputs: attributes.clone(), value: value.clone(), borrows_login };
        locked(&self.opened).insert(address.clone(), opened);
        Ok(value)
    }

    /// Deletes the tokens that killed runs left. Returns what went wrong.
    pub async fn sweep(&self) -> Vec<String> {
        if self.only_read() {
            return Vec::new();
        }
        api_token::sweep(&self.environment.folder, || self.issuer()).await
    }

    /// Whether there is anything to close.
    pub fn are_open(&self) -> bool {
        !self.tokens().is_empty()
    }

    /// Closes in the reverse order of opening. Returns what went wrong; the next run tries those again.
    pub async fn close(&self) -> Vec<String> {
        let mut failures = Vec::new();
        loop {
            let Some(lease) = self.tokens().pop() else { return failures };
            if let Err(failure) = lease.close().await {
                failures.push(failure);
            }
        }
    }
}
