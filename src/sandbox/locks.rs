//! The file and storage locks that make concurrent work on one guest or storage wait, and time out.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::error::{Error, Result, failure};
use super::state::guest::{Guest, GuestType};
use super::state::volumes::Location;

/// A shared holder takes one permit and an exclusive one takes all.
const PERMITS: u32 = 1 << 20;

/// What a lock protects, by the name that its timeout reports.
#[derive(Clone, PartialEq, Eq, Hash)]
enum Target {
    File { node: String, path: String },
    ClusterWide(String),
}

/// A lock that a job asks for.
#[derive(Clone)]
pub struct Lock {
    target: Target,
    shared: bool,
    patience: Patience,
}

/// How long a lock is waited for, compared with the usual time.
#[derive(Clone, Copy)]
enum Patience {
    Brief,
    Usual,
    /// Three hours, where the usual time is ten seconds.
    Hours,
}

impl Lock {
    fn on(target: Target) -> Self {
        Self { target, shared: false, patience: Patience::Usual }
    }

    pub fn config(kind: GuestType, node: &str, vmid: u32) -> Self {
        let path = match kind {
            GuestType::Vm => format!("/var/lock/qemu-server/lock-{vmid}.conf"),
            GuestType::Container => format!("/run/lock/lxc/pve-config-{vmid}.lock"),
        };
        Self::on(Target::File { node: node.to_owned(), path })
    }

    pub fn guest(guest: &Guest) -> Self {
        Self::config(guest.kind, &guest.node, guest.vmid)
    }

    /// A VM's clone waits a tenth as long for its source as others do, and shares it unless the source runs.
    pub fn clone_source(guest: &Guest) -> Self {
        Self { shared: !guest.is_running(), patience: Patience::Brief, ..Self::guest(guest) }
    }

    /// A node makes one backup at a time.
    pub fn vzdump(node: &str) -> Self {
        let target = Target::File { node: node.to_owned(), path: "/var/run/vzdump.lock".into() };
        Self { patience: Patience::Hours, ..Self::on(target) }
    }

    pub fn storage(location: Location) -> Self {
        Self::on(match location.node {
            Some(node) => {
                Target::File { node, path: format!("/var/lock/pve-manager/pve-storage-{}", location.storage) }
            }
            None => Target::ClusterWide(format!("storage-{}", location.storage)),
        })
    }

    pub fn timeout(&self) -> Error {
        match &self.target {
            Target::File { path, .. } => failure!("can't lock file '{path}' - got timeout"),
            Target::ClusterWide(name) => failure!("cfs-lock '{name}' error: got lock request timeout"),
        }
    }
}

/// Every lock that has been asked for, with who holds it.
#[derive(Default)]
pub struct Locks(Mutex<HashMap<Target, Arc<Semaphore>>>);

impl Locks {
    pub async fn acquire(&self, lock: &Lock, wait: Duration) -> Result<OwnedSemaphorePermit> {
        let semaphore = {
            let mut all = self.0.lock().unwrap_or_else(PoisonError::into_inner);
            all.entry(lock.target.clone()).or_insert_with(|| Arc::new(Semaphore::new(PERMITS as usize))).clone()
        };
        let permit = semaphore.acquire_many_owned(if lock.shared { 1 } else { PERMITS });
        let wait = match lock.patience {
            Patience::Brief => wait / 10,
            Patience::Usual => wait,
            Patience::Hours => wait.saturating_mul(1080),
        };
        tokio::time::timeout(wait, permit).await.ok().and_then(Result::ok).ok_or_else(|| lock.timeout())
    }
}
