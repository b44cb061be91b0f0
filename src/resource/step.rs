//! The next thing to do for an object, as data.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;

use super::Reader;
use crate::model::{Memory, TypedMemory};
use crate::pve::{Cluster, ExternalServers, Json, Method, ProgressReporter, Request, Result, Upload};
use crate::schema::Attributes;

/// What an apply does next for an object.
pub enum Next {
    Done,
    /// Look again until this stops being the answer. `what` completes "waiting for …".
    Wait {
        what: String,
        limit: Duration,
    },
    Send(Box<Step>),
}

/// At most `capacity` steps that name the same lock run at once.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Lock {
    pub name: String,
    pub capacity: usize,
    pub width: Width,
}

/// Whether a lock may come to admit more steps than its capacity.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Width {
    Fixed,
    /// It does, for as long as they are none the slower for it.
    Adaptive,
}

impl Lock {
    pub fn new(name: impl Into<String>, capacity: usize) -> Self {
        Self { name: name.into(), capacity, width: Width::Fixed }
    }

    /// Allocating or freeing a volume waits 10 s at most for the storage's lock, so a long queue fails.
    pub fn storage(cluster: &Cluster, node: &str, storage: &str) -> Self {
        Self { width: Width::Adaptive, ..Self::new(format!("storage {}", cluster.place(node, storage)), 4) }
    }

    /// Held only until the reply comes. Proxmox now and then fails to start tasks that are asked for side by side.
    pub fn task_start(node: &str) -> Self {
        Self::new(format!("starting a task on {node}"), 1)
    }

    /// Pools and access control share one file, which has no digest.
    pub fn user_config() -> Self {
        Self::new("user.cfg", 1)
    }
}

/// A file to upload, which may first have to be fetched or built.
#[async_trait]
pub trait Payload: Send + Sync {
    /// Fetches or builds the file, reporting its progress.
    async fn prepare(&self, outside: &ExternalServers, report_progress: ProgressReporter) -> Result<Upload>;
}

/// A call to something other than the cluster.
#[async_trait]
pub trait ExternalCall: Send + Sync {
    /// Makes the call, and returns what to remember of its answer.
    async fn run(&self, reader: &Reader) -> Result<MemoryEdit>;
}

/// Takes what a reply holds and no later read would show, such as a token's secret.
pub trait Receiver: Send + Sync {
    /// Stores what matters of the reply. The step fails if this does.
    fn receive(&self, reply: &Json) -> Result<()>;
}

/// A change to the memory in an object's record.
#[derive(Clone)]
pub struct MemoryEdit(Arc<dyn Fn(&mut Memory) + Send + Sync>);

impl MemoryEdit {
    pub fn new(edit: impl Fn(&mut Memory) + Send + Sync + 'static) -> Self {
        Self(Arc::new(edit))
    }

    /// An edit of the kind's own memory, whose type is `M`.
    pub fn of_kind<M: TypedMemory>(edit: impl Fn(&mut M) + Send + Sync + 'static) -> Self {
        Self::new(move |memory| memory.kind.edit(&edit))
    }

    pub fn apply(&self, memory: &mut Memory) {
        (self.0)(memory);
    }
}

/// One request, with all that an apply needs to send it safely.
#[derive(Clone)]
pub struct Step {
    /// What it does, for people: "starting".
    pub label: String,
    pub request: Request,
    /// Sent after it, one by one, with no look in between. None may start a task or be able to overwrite anything.
    pub further: Vec<Request>,
    pub payload: Option<Arc<dyn Payload>>,
    /// Run in place of the request, which then only describes it.
    pub external_call: Option<Arc<dyn ExternalCall>>,
    pub receiver: Option<Arc<dyn Receiver>>,
    /// The node and ID by which its task can be found if the reply is lost.
    pub task: Option<(String, String)>,
    pub locks: Vec<Lock>,
    /// It takes a guest out of service, so it needs a place in its group's rollout.
    pub disrupts: bool,
    /// It is the request that an operation is for.
    pub fulfils: bool,
    /// The label of an earlier step that this one takes back, and that may therefore come up again.
    pub undoes: Option<&'static str>,
    /// It only files a request, and its effect shows later.
    pub lagging: bool,
    /// The wait that shows the cluster at work on a `lagging` step. If the step comes up again after that, it has failed.
    pub at_work: Option<&'static str>,
    /// It needs a volume that shared storage may not show yet.
    pub patient: bool,
    /// It changes what the cluster's listing says of pools or storages, which later steps go by.
    pub relists: bool,
    /// It makes an object, and would write over one that someone else has made meanwhile.
    pub overwrites: bool,
    /// It makes an object, and would succeed although someone else has made the same meanwhile.
    pub may_coincide: bool,
    /// It removes the last part of an object that exists only through its parts.
    pub empties: bool,
    /// Recorded before it is sent.
    pub intent: Vec<MemoryEdit>,
    /// Recorded once it has succeeded.
    pub outcome: Vec<MemoryEdit>,
    /// If Proxmox fails to start its task, a lock stays that only root can lift.
    pub leaves_lock: bool,
    /// Recorded if Proxmox fails to start its task, or if its program has failed.
    pub if_failed: Option<MemoryEdit>,
    /// The attributes that it writes.
    pub writes: Vec<String>,
    /// Attributes that it sets and that cannot be read back at once. Null stands for a reset.
    pub assumes: Attributes,
}

impl Step {
    pub fn new(label: impl Into<String>, request: Request) -> Self {
        Self {
            label: label.into(),
            request,
            further: Vec::new(),
            payload: None,
            external_call: None,
            receiver: None,
            task: None,
            locks: Vec::new(),
            disrupts: false,
            fulfils: false,
            undoes: None,
            lagging: false,
            at_work: None,
            patient: false,
            relists: false,
            overwrites: false,
            may_coincide: false,
            empties: false,
            intent: Vec::new(),
            outcome: Vec::new(),
            leaves_lock: false,
            if_failed: None,
            writes: Vec::new(),
            assumes: Attributes::default(),
        }
    }

    /// One step for several additions to a list. Returns `None` if there are none.
    pub fn of_additions(label: impl Into<String>, requests: impl IntoIterator<Item = Request>) -> Option<Self> {
        let mut requests = requests.into_iter();
        let step = Self::new(label, requests.next()?);
        Some(Self { further: requests.collect(), ..step })
    }

    /// Whether it deletes its object, rather than a part of it.
    pub fn deletes_object(&self) -> bool {
        self.empties || self.request.method == Method::DELETE && self.writes.is_empty()
    }

    /// The lock for starting its task, if it starts one. A PUT is answered without, and an upload takes too long.
    pub fn task_start_lock(&self) -> Option<Lock> {
        let is_quick = self.payload.is_none();
        let starts_task = self.request.method != Method::PUT || self.request.path.ends_with("/resize");
        self.task.as_ref().filter(|_| is_quick && starts_task).map(|(node, _)| Lock::task_start(node))
    }

    pub fn task(mut self, node: &str, id: impl ToString) -> Self {
        self.task = Some((node.to_owned(), id.to_string()));
        self
    }

    pub fn lock(mut self, lock: Lock) -> Self {
        self.locks.push(lock);
        self
    }

    /// Edits the kind's memory before the request is sent, so that a run which is killed leaves a trace of it.
    pub fn remember<M: TypedMemory>(mut self, edit: impl Fn(&mut M) + Send + Sync + 'static) -> Self {
        self.intent.push(MemoryEdit::of_kind(edit));
        self
    }

    /// Edits the kind's memory once the request has succeeded.
    pub fn then_remember<M: TypedMemory>(mut self, edit: impl Fn(&mut M) + Send + Sync + 'static) -> Self {
        self.outcome.push(MemoryEdit::of_kind(edit));
        self
    }

    pub fn writing(mut self, path: impl Into<String>) -> Self {
        self.writes.push(path.into());
        self
    }
}

impl From<Step> for Next {
    fn from(step: Step) -> Self {
        Self::Send(Box::new(step))
    }
}
