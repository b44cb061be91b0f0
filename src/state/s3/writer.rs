//! The task that makes every write to a locked S3 state, in the order in which they were handed in.
//!
//! Writes that arrive while one is under way share the next request.

use std::collections::HashSet;
use std::mem::take;

use futures_util::{StreamExt, TryStreamExt, stream};
use tokio::sync::{mpsc, oneshot};

use super::client::Versions;
use super::head::{HEAD, Log, PART, Series, encode};
use super::lease::Lease;
use super::reply::Listed;
use super::tables::{AT_ONCE, Tables};
use crate::model::random_id;
use crate::state::Result;
use crate::state::backend::Write;

/// The head is written for each step, so it holds no more than this of recent writes.
const MOST_RECENT_BYTES: usize = 16 << 10;
/// A run that ends with more parts than this merges them, so that a plan has few to read.
const MOST_PARTS: usize = 8;

/// What the task is asked for. If the lock is lost first, the job is dropped unanswered.
pub enum Job {
    Write(Write, oneshot::Sender<()>),
    Read(Box<dyn FnOnce(&Tables) + Send>),
    EraseLeftovers(oneshot::Sender<Result<()>>),
}

/// Writes that are in the tables, and not yet in the bucket.
#[derive(Default)]
struct Batch {
    writes: Vec<Write>,
    waiting: Vec<oneshot::Sender<()>>,
}

pub struct Writer<'a> {
    lease: &'a Lease,
    tables: Tables,
    log: Log,
    /// The ID of the series that this run adds its parts to.
    series: String,
    batch: Batch,
}

impl<'a> Writer<'a> {
    /// `tables` is what `log` comes to.
    pub fn new(lease: &'a Lease, log: Log, tables: Tables) -> Self {
        Self { lease, tables, log, series: random_id(), batch: Batch::default() }
    }

    /// Does jobs until there are no more, and then releases the lock. It stops at the first write that fails.
    pub async fn run(mut self, jobs: &mut mpsc::UnboundedReceiver<Job>) -> Result<()> {
        let mut arrived = Vec::new();
        while jobs.recv_many(&mut arrived, usize::MAX).await > 0 {
            for job in take(&mut arrived) {
                self.handle(job).await?;
            }
            self.flush().await?;
        }
        if self.log.parts().count() > MOST_PARTS {
            self.merge().await?;
            self.tidy().await;
        }
        self.lease.release().await
    }

    async fn handle(&mut self, job: Job) -> Result<()> {
        match job {
            Job::Write(mut write, done) => {
                if self.tables.trim(&mut write) {
                    self.tables.apply(write.clone());
                    self.batch.writes.push(write);
                }
                self.batch.waiting.push(done);
            }
            Job::Read(read) => {
                self.flush().await?;
                read(&self.tables);
            }
            Job::EraseLeftovers(done) => {
                self.flush().await?;
                self.merge().await?;
                _ = done.send(self.delete_every_old_version().await);
            }
        }
        Ok(())
    }

    async fn flush(&mut self) -> Result<()> {
        let Batch { writes, waiting } = take(&mut self.batch);
        if writes.iter().any(|write| write.replaces_all) {
            self.merge().await?;
            self.tidy().await;
        } else if !writes.is_empty() {
            self.append(writes).await?;
        }
        waiting.into_iter().for_each(|done| _ = done.send(()));
        Ok(())
    }

    async fn commit(&self) -> Result<()> {
        self.lease.write(|head| head.log = self.log.clone()).await
    }

    async fn append(&mut self, writes: Vec<Write>) -> Result<()> {
        let client = &self.lease.client;
        self.log.recent.extend(writes);
        let recent = encode(client, &self.log.recent)?;
        if recent.len() > MOST_RECENT_BYTES {
            let own = self.log.series.pop_if(|last| last.id == self.series);
            let series = own.unwrap_or_else(|| Series { id: self.series.clone(), count: 0 });
            client.put(&series.part(series.count), recent.into()).await?;
            self.log.series.push(Series { count: series.count + 1, ..series });
            self.log.recent.clear();
        }
        self.commit().await
    }

    /// Starts the log anew with the tables as they are.
    async fn merge(&mut self) -> Result<()> {
        let client = &self.lease.client;
        self.series = random_id();
        let series = Series { id: self.series.clone(), count: 1 };
        let (rows, history) = (series.part(0), series.part("history"));
        tokio::try_join!(
            client.put(&rows, encode(client, &[self.tables.rows_as_write()])?.into()),
            client.put(&history, encode(client, &[self.tables.history_as_write()])?.into()),
        )?;
        self.log = Log { history: Some(history), series: vec![series], recent: Vec::new() };
        self.commit().await
    }

    /// Deletes the parts that no longer count. They do no harm, and the next merge tries again.
    async fn tidy(&self) {
        if let Err(error) = self.delete_unused_parts().await {
            tracing::warn!("objects that are no longer needed were left behind: {error}");
        }
    }

    async fn delete_unused_parts(&self) -> Result<()> {
        self.delete_unused(self.lease.client.list(Versions::Current).await?).await
    }

    async fn delete_every_old_version(&self) -> Result<()> {
        match self.lease.client.list(Versions::All).await {
            Ok(listed) => self.delete_unused(listed).await,
            Err(error) if self.lease.is_versioned().await => Err(error),
            // Not every server has that listing, and a bucket without versions has no need of it.
            Err(_) => self.delete_unused_parts().await,
        }
    }

    /// Deletes whatever in a listing is no longer part of the state.
    async fn delete_unused(&self, mut listed: Vec<Listed>) -> Result<()> {
        // This proves that nothing in the listing is a later holder's, and makes each head in it an old one.
        self.lease.renew().await?;
        let is_versioned = self.lease.is_versioned().await;
        let used: HashSet<String> = self.log.parts().chain(self.log.history.clone()).collect();
        listed.retain(|object| match (object.key.as_str(), object.version.as_deref()) {
            (HEAD, None) => false,
            // Without versioning, that is the ID of the head that was just written.
            (HEAD, Some("null")) => is_versioned,
            (HEAD, Some(_)) => true,
            (name, _) => name.starts_with(PART) && !used.contains(name),
        });
        let client = &self.lease.client;
        let deletions = stream::iter(listed).map(|object| async move { client.delete(&object).await });
        deletions.buffer_unordered(AT_ONCE).try_collect().await
    }
}
