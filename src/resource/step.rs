//! The next thing to do for an object, as data.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;

use super::Reader;
use crate::model::Facts;
use crate::pve::{Cluster, ExternalServers, Json, Method, ProgressReporter, Request, Result, Upload};
use crate::schema::Attributes;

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
}

impl Lock {
    pub fn new(name: impl Into<String>, capacity: usize) -> Self {
        Self { name: name.into(), capacity }
    }

    /// Allocating or freeing a volume waits 10 s at most for the storage's lock, so a long queue fails.
    pub fn storage(cluster: &Cluster, node: &str, storage: &str) -> Self {
        Self::new(format!("storage {}", cluster.place(node, storage)), 4)
    }

    /// Pools and access control share one file, which has no digest.
    pub fn user_config() -> Self {
        Self::new("user.cfg", 1)
    }
}

/// The fact that says how many bytes the latest upload was to have.
pub const UPLOAD_SIZE: &str = "upload_size";

/// A file to upload, which may first have to be fetched or built.
#[async_trait]
pub trait Payload: Send + Sync {
    async fn prepare(&self, outside: &ExternalServers, report_progress: ProgressReporter) -> Result<Upload>;
}

/// A call to something other than the cluster. It gives facts to record.
#[async_trait]
pub trait ExternalCall: Send + Sync {
    async fn run(&self, reader: &Reader) -> Result<Facts>;
}

/// Takes what a reply holds and no later read would show, such as a token's secret.
pub trait Receiver: Send + Sync {
    fn receive(&self, reply: &Json) -> Result<()>;
}

/// A fact to set, or to clear.
pub type FactEdit = (String, Option<String>);

#[derive(Clone)]
pub struct Step {
    /// What it does, for people: "starting".
    pub label: String,
    pub request: Request,
    pub payload: Option<Arc<dyn Payload>>,
    /// Run in place of the request, which then only describes it.
    pub external_call: Option<Arc<dyn ExternalCall>>,
    pub receiver: Option<Arc<dyn Receiver>>,
    /// The node and ID by which its task can be found if the reply is lost.
    pub task: Option<(String, String)>,
    pub locks: Vec<Lock>,
    /// It takes a guest out of service, so it needs a place in its group's rollout.
    pub disrupts: bool,
    /// The label of an earlier step that this one takes back, and that may therefore come up again.
    pub undoes: Option<&'static str>,
    /// It only files a request, and its effect shows later.
    pub lagging: bool,
    /// It needs a volume that shared storage may not show yet.
    pub patient: bool,
    /// It changes what the cluster's listing says of pools or storages, which later steps go by.
    pub relists: bool,
    /// It removes the last part of an object that exists only through its parts.
    pub empties: bool,
    /// Recorded before it is sent.
    pub intent: Vec<FactEdit>,
    /// Recorded once it has succeeded.
    pub outcome: Vec<FactEdit>,
    /// The leaves that it writes.
    pub writes: Vec<String>,
    /// Attributes that it sets and that cannot be read back at once. Null stands for a reset.
    pub assumes: Attributes,
}

impl Step {
    pub fn new(label: impl Into<String>, request: Request) -> Self {
        Self {
            label: label.into(),
            request,
            payload: None,
            external_call: None,
            receiver: None,
            task: None,
            locks: Vec::new(),
            disrupts: false,
            undoes: None,
            lagging: false,
            patient: false,
            relists: false,
            empties: false,
            intent: Vec::new(),
            outcome: Vec::new(),
            writes: Vec::new(),
            assumes: Attributes::default(),
        }
    }

    /// Whether it deletes its object, rather than a part of it.
    pub fn deletes_object(&self) -> bool {
        self.empties || self.request.method == Method::DELETE && self.writes.is_empty()
    }

    pub fn task(mut self, node: &str, id: impl ToString) -> Self {
        self.task = Some((node.to_owned(), id.to_string()));
        self
    }

    pub fn lock(mut self, lock: Lock) -> Self {
        self.locks.push(lock);
        self
    }

    pub fn intend(mut self, fact: impl Into<String>, value: impl Into<String>) -> Self {
        self.intent.push((fact.into(), Some(value.into())));
        self
    }

    pub fn then_set(mut self, fact: impl Into<String>, value: impl Into<String>) -> Self {
        self.outcome.push((fact.into(), Some(value.into())));
        self
    }

    pub fn then_clear(mut self, fact: impl Into<String>) -> Self {
        self.outcome.push((fact.into(), None));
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
