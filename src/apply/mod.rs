//! Carrying out a plan. The plan is a limit and not a script: each object is observed again before every step.

mod commit;
mod converge;
mod guard;
mod history;
mod locks;
mod operate;
mod remove;
mod rollout;
mod run;
mod schedule;
mod send;
mod stage_executor;
mod successor;
mod tokens;

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;
use std::time::{Duration, Instant};

pub use remove::MarkerEdit;
use tokio_util::sync::CancellationToken;

use crate::model::{Address, Digests, Key};
use crate::plan::Action;
use crate::pve::{self, Client, Upid};
use crate::resource::{AnyKind, Lock, Reader};
use crate::state::{self, Header, JournalEntry, Store};

/// What happens during an apply, for a front end to show.
pub enum Event<'a> {
    /// A step or a wait begins for an object, in place of any earlier one.
    Doing {
        address: &'a Address,
        what: &'a str,
    },
    Progress {
        address: &'a Address,
        phase: &'a str,
        done: u64,
        total: Option<u64>,
    },
    Warning {
        address: &'a str,
        text: &'a str,
    },
    /// What an operation has made.
    Result {
        address: &'a Address,
        text: &'a str,
    },
    Done {
        address: &'a Address,
        action: Action,
        key: Option<&'a Key>,
        took: Duration,
    },
    Stopped {
        address: &'a Address,
        why: &'a Stop,
    },
}

/// Whoever shows the progress of an apply.
pub trait Watcher: Send + Sync {
    /// Takes one event. It must not block.
    fn notice(&self, event: Event);
}

struct Nobody;

impl Watcher for Nobody {
    fn notice(&self, _: Event) {}
}

/// Why an object was not brought to its manifest.
#[derive(Debug)]
pub enum Stop {
    Failed {
        message: String,
        hint: Option<String>,
    },
    /// The cluster is no longer as planned, and going on would need the user's decision.
    Refused(String),
    Deferred(String),
    /// Something that it waits for was stopped.
    Skipped(String),
    Interrupted,
}

impl Stop {
    fn failed(message: impl Into<String>) -> Self {
        Self::Failed { message: message.into(), hint: None }
    }
}

/// Without its hint.
impl std::fmt::Display for Stop {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Failed { message: why, .. } | Self::Refused(why) | Self::Deferred(why) | Self::Skipped(why) => {
                f.write_str(why)
            }
            Self::Interrupted => f.write_str("interrupted"),
        }
    }
}

impl From<pve::Error> for Stop {
    fn from(error: pve::Error) -> Self {
        Self::Failed { message: error.to_string(), hint: error.hint() }
    }
}

impl From<state::Error> for Stop {
    fn from(error: state::Error) -> Self {
        Self::Failed { message: error.to_string(), hint: error.hint().map(str::to_owned) }
    }
}

/// How an apply ended for each object.
#[derive(Default)]
pub struct Report {
    pub done: Vec<(Address, Action)>,
    pub stopped: Vec<(Address, Stop)>,
    /// The guests that run on with changes which take effect at their next start.
    pub awaiting_restart: BTreeSet<Address>,
    /// Faults in the manifests that showed only once values were known.
    pub diagnostics: crate::model::Diagnostics,
    /// The checks that the plan could not judge, as they have turned out.
    pub checks: Vec<crate::eval::CheckResult>,
}

/// Carries out plans on one cluster, for one stack.
pub struct Applier<'a> {
    client: &'a Client,
    reader: Reader,
    store: &'a Store,
    header: &'a Header,
    digests: &'a Digests,
    watcher: Arc<dyn Watcher>,
    /// Once cancelled, no further step starts, except to bring back a guest that this run took down.
    interrupt: CancellationToken,
    parallelism: usize,
    shared_limits: Arc<SharedLimits>,
    began: Instant,
    tokens: tokens::Tokens,
}

/// What appliers that work on one cluster at the same time have to share.
#[derive(Default)]
pub struct SharedLimits {
    locks: locks::Locks,
    allocator: tokio::sync::Mutex<Allocator>,
}

impl SharedLimits {
    /// Keeps these keys from being handed out.
    pub async fn reserve(&self, keys: impl IntoIterator<Item = &Key>) {
        self.allocator.lock().await.reserved.extend(keys.into_iter().cloned());
    }
}

/// Hands out each free key once, since Proxmox's own `nextid` reserves nothing.
#[derive(Default)]
struct Allocator {
    reserved: BTreeSet<Key>,
    latest: HashMap<&'static str, Key>,
}

/// What an [`Applier`] works with.
pub struct ApplierInputs<'a> {
    pub client: &'a Client,
    pub reader: &'a Reader,
    pub store: &'a Store,
    pub header: &'a Header,
    pub digests: &'a Digests,
    pub watcher: Arc<dyn Watcher>,
    pub interrupt: CancellationToken,
    pub parallelism: usize,
    pub shared_limits: Arc<SharedLimits>,
}

/// Waits for those of the caller's own tasks on a node that `matter`.
pub async fn await_own_tasks(client: &Client, node: &str, matter: impl Fn(&Upid) -> bool) -> pve::Result<()> {
    for task in client.active_tasks(node).await?.iter().filter(|task| task.user == client.user() && matter(task)) {
        match client.finish(task).await {
            // Whether it succeeded shows in the object, which is read next.
            Ok(_) | Err(pve::Error::Task { .. }) => {}
            Err(error) => return Err(error),
        }
    }
    Ok(())
}

impl<'a> Applier<'a> {
    pub fn new(inputs: ApplierInputs<'a>) -> Self {
        let ApplierInputs { client, reader, store, header, digests, watcher, interrupt, parallelism, shared_limits } =
            inputs;
        Self {
            client,
            reader: reader.for_apply(),
            store,
            header,
            digests,
            watcher,
            interrupt,
            parallelism,
            shared_limits,
            began: Instant::now(),
            tokens: tokens::Tokens::default(),
        }
    }

    /// The same applier, telling no one of its steps.
    pub fn silent(self) -> Self {
        Self { watcher: Arc::new(Nobody), ..self }
    }

    /// The lock that every step takes.
    fn step_lock(&self) -> Lock {
        Lock::new("steps", self.parallelism)
    }

    /// The next moment at which the apply has run for a whole number of `period`s.
    fn next_multiple_of(&self, period: Duration) -> Instant {
        self.began + period * (self.began.elapsed().div_duration_f64(period) as u32 + 1)
    }

    /// How many guests are worked on at once. That is more than steps may run, since some are only waiting.
    fn most_guests(&self) -> usize {
        4 * self.parallelism
    }

    async fn allocate(&self, kind: &dyn AnyKind) -> pve::Result<Key> {
        let mut allocator = self.shared_limits.allocator.lock().await;
        let unnamed = || pve::Error::other(format!("a {} needs its name declared", kind.name()));
        let source = kind.capabilities().allocator.ok_or_else(unnamed)?;
        let key = source.allocate(&self.reader, allocator.latest.get(kind.name()), &allocator.reserved).await?;
        allocator.reserved.insert(key.clone());
        allocator.latest.insert(kind.name(), key.clone());
        Ok(key)
    }

    /// Waits for the caller's own tasks on `id`: those that a request without a reply may have started.
    /// A task without an ID goes by its type.
    async fn await_tasks(&self, node: &str, id: &str) -> pve::Result<()> {
        await_own_tasks(self.client, node, |task| task.id == id || task.id.is_empty() && task.kind == id).await
    }

    /// Waits for what an earlier run left running. Whatever that did or did not do, the next plan sees it.
    pub async fn recover(&self, unfinished: &[JournalEntry]) -> state::Result<()> {
        for entry in unfinished {
            let text = format!("an earlier run ended while {}; finding out how that went", entry.step);
            self.watcher.notice(Event::Warning { address: &entry.address, text: &text });
            let wait = async {
                match (entry.task.as_deref().and_then(Upid::parse), entry.lookup()) {
                    (Some(task), _) if !self.reader.cluster().is_offline(&task.node) => {
                        self.client.finish(&task).await.map(|_| "ok")
                    }
                    (None, Some((node, id))) => self.await_tasks(node, id).await.map(|()| "unknown"),
                    _ => Ok("unknown"),
                }
            };
            let Some(outcome) = self.interrupt.run_until_cancelled(wait).await else { break };
            self.store.end(entry.id, &outcome.map_or_else(|error| error.to_string(), str::to_owned), None).await?;
        }
        Ok(())
    }
}
