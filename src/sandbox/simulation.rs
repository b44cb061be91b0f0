//! What the connections and tasks of one sandbox share.

use std::io;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use tokio::task::JoinHandle;
use tokio_util::sync::CancellationToken;

use super::api::{Router, run_ha_manager};
use super::capture::Source;
use super::error::{Result, failure};
use super::faults::Faults;
use super::folder::Folder;
use super::http::RequestLog;
use super::locks::Locks;
use super::state::Cluster;

/// One running sandbox: its cluster, routes, locks and faults.
pub struct Simulation {
    saved_cluster: Mutex<SavedCluster>,
    pub router: Router,
    pub locks: Locks,
    pub faults: Faults,
    pub log: Option<RequestLog>,
    /// The token that the hooks accept.
    pub token: String,
    /// The real cluster that this is a copy of, for as long as it can be read.
    pub source: Option<Arc<dyn Source>>,
    stopping: CancellationToken,
}

/// The cluster, and the folder that it is saved to if it has one.
struct SavedCluster {
    cluster: Cluster,
    folder: Option<Folder>,
}

impl Simulation {
    pub fn new(
        cluster: Cluster,
        folder: Option<Folder>,
        router: Router,
        log: Option<RequestLog>,
        token: String,
        source: Option<Arc<dyn Source>>,
    ) -> Self {
        let saved_cluster = Mutex::new(SavedCluster { cluster, folder });
        Self {
            saved_cluster,
            router,
            locks: Locks::default(),
            faults: Faults::default(),
            log,
            token,
            source,
            stopping: CancellationToken::new(),
        }
    }

    /// Gives `work` the cluster to itself. What it changed is on disk before anyone can learn of it.
    pub fn with<T>(&self, work: impl FnOnce(&mut Cluster) -> Result<T>) -> Result<T> {
        let mut saved_cluster = self.saved_cluster.lock().unwrap_or_else(PoisonError::into_inner);
        if self.stopping.is_cancelled() {
            return Err(failure!("the sandbox is stopping"));
        }
        let SavedCluster { cluster, folder } = &mut *saved_cluster;
        cluster.listing.catch_up(&cluster.guests);
        run_ha_manager(cluster);
        let result = work(cluster);
        match folder {
            Some(folder) => folder.save(cluster).map_err(|error| failure!("unable to save the sandbox: {error}"))?,
            None => cluster.forget_changes(),
        }
        result
    }

    /// Runs `work` in the background until it ends or the sandbox stops.
    pub fn spawn<T: Send + 'static>(&self, work: impl Future<Output = T> + Send + 'static) -> JoinHandle<Option<T>> {
        tokio::spawn(self.stopping.clone().run_until_cancelled_owned(work))
    }

    /// Ends all background work, and lets go of the folder.
    pub fn stop(&self) -> io::Result<()> {
        self.stopping.cancel();
        let mut saved_cluster = self.saved_cluster.lock().unwrap_or_else(PoisonError::into_inner);
        saved_cluster.folder.take().map_or(Ok(()), |mut folder| folder.compact(&mut saved_cluster.cluster))
    }
}

/// Sleeps, but without yielding for a zero time, which a timer would round up to a millisecond.
pub async fn pause(time: Duration) {
    if !time.is_zero() {
        tokio::time::sleep(time).await;
    }
}
