//! A state in an S3 bucket.
//!
//! The state is a log of writes. Its head holds the lock and the latest of them, and names the parts with the rest.
//! Every transaction replaces the head on the condition that it is unchanged. So a run that has lost the lock cannot
//! journal a step, and therefore sends none.

mod client;
mod head;
mod lease;
mod login;
mod profile;
mod reply;
mod tables;
mod url;
mod writer;

use async_trait::async_trait;
use client::Client;
use lease::Lease;
use tables::{Extent, Tables};
use tokio::sync::{mpsc, oneshot, watch};
use tokio::task::JoinHandle;
pub use url::Bucket;
use writer::{Job, Writer};

use super::backend::{Backend, LockHolder, Rows, Write};
use super::{Error, Result};

/// The backend for one stack's state in a bucket.
pub struct S3 {
    bucket: Bucket,
    stack: String,
    /// The state, as errors name it.
    name: String,
    access: Access,
}

enum Access {
    Closed,
    /// The tables are as they were when the state was opened, and lack the older history.
    Reading(Box<Client>, Tables),
    Locked(Locked),
}

/// The way to the task that holds the lock. That task releases it once this is dropped.
struct Locked {
    jobs: mpsc::UnboundedSender<Job>,
    /// Why the task has stopped early, once it has.
    failure: watch::Receiver<Option<String>>,
    task: JoinHandle<()>,
}

impl Locked {
    async fn start(lease: Lease) -> Result<Self> {
        let log = lease.log().await;
        let tables = match Tables::replay(&lease.client, &log, Extent::Whole).await {
            Ok(tables) => tables,
            Err(error) => {
                _ = lease.release().await;
                return Err(error);
            }
        };
        let (jobs, mut queue) = mpsc::unbounded_channel();
        let (report, failure) = watch::channel(None);
        let task = tokio::spawn(async move {
            let outcome = tokio::select! {
                biased;
                outcome = Writer::new(&lease, log, tables).run(&mut queue) => outcome,
                error = lease.keep_renewing() => Err(error),
            };
            let cause = outcome.err().map(|error| match error {
                Error::LockLost { cause, .. } | Error::Server { cause, .. } => cause,
                other => other.to_string(),
            });
            report.send_replace(cause);
        });
        Ok(Self { jobs, failure, task })
    }
}

impl S3 {
    pub fn new(bucket: &Bucket, stack: &str, name: &str) -> Self {
        Self { bucket: bucket.clone(), stack: stack.to_owned(), name: name.to_owned(), access: Access::Closed }
    }

    fn client(&self) -> Result<Client> {
        Client::new(&self.bucket, &self.stack, &self.name)
    }

    /// Hands the lock's task a job, and waits for its answer.
    async fn ask<T>(&self, job: impl FnOnce(oneshot::Sender<T>) -> Job) -> Result<T> {
        let (answer, answered) = oneshot::channel();
        if let Access::Locked(locked) = &self.access {
            _ = locked.jobs.send(job(answer));
            if let Ok(answer) = answered.await {
                return Ok(answer);
            }
        }
        Err(self.lock_lost().await)
    }

    async fn read<T: Send + 'static>(&self, read: fn(&Tables) -> T) -> Result<T> {
        match &self.access {
            Access::Reading(_, tables) => Ok(read(tables)),
            _ => self.ask(|answer| Job::Read(Box::new(move |tables| _ = answer.send(read(tables))))).await,
        }
    }
}

#[async_trait]
impl Backend for S3 {
    async fn open_for_reading(&mut self) -> Result<bool> {
        let client = self.client()?;
        let Some(tables) = Tables::read(&client, Extent::WithoutHistory).await? else { return Ok(false) };
        self.access = Access::Reading(Box::new(client), tables);
        Ok(true)
    }

    async fn lock(&mut self, holder: &LockHolder<'_>) -> Result<()> {
        let lease = Lease::take(self.client()?, holder, self.bucket.lease).await?;
        self.access = Access::Locked(Locked::start(lease).await?);
        Ok(())
    }

    async fn unlock(&mut self) {
        let Access::Locked(Locked { jobs, failure, task }) = std::mem::replace(&mut self.access, Access::Closed) else {
            return;
        };
        let was_lost = failure.borrow().is_some();
        drop(jobs);
        _ = task.await;
        if let Some(cause) = failure.borrow().as_ref().filter(|_| !was_lost) {
            tracing::warn!("the lock on the state {} was not released, and will expire: {cause}", self.name);
        }
    }

    async fn lock_lost(&self) -> Error {
        let mut cause = None;
        if let Access::Locked(locked) = &self.access {
            cause = locked.failure.clone().wait_for(Option::is_some).await.ok().and_then(|cause| cause.clone());
        }
        Error::LockLost { state: self.name.clone(), cause: cause.unwrap_or_else(|| "it is not held".to_owned()) }
    }

    async fn force_unlock(&mut self) -> Result<Option<String>> {
        lease::revoke(&self.client()?).await
    }

    async fn rows(&self) -> Result<Rows> {
        self.read(Tables::rows).await
    }

    async fn history(&self) -> Result<Vec<String>> {
        match &self.access {
            Access::Reading(client, _) => Ok(Tables::read(client, Extent::Whole).await?.unwrap_or_default().history()),
            _ => self.read(Tables::history).await,
        }
    }

    async fn last_id(&self) -> Result<i64> {
        self.read(Tables::last_id).await
    }

    /// The server has stored a write for good when it answers, whatever durability was asked for.
    async fn write(&self, write: Write) -> Result<()> {
        self.ask(|done| Job::Write(write, done)).await
    }

    /// In a bucket with versioning, this deletes every earlier version of the state.
    async fn erase_leftovers(&self) -> Result<()> {
        self.ask(Job::EraseLeftovers).await?
    }
}
