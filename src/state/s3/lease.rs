//! The lock of an S3 state: taking it, renewing it, and writing the head under it.
//!
//! No clock decides who may write. Taking the lock changes the head's ETag, on which every write of the former holder
//! is conditional. So taking it too early can stop a run, and cannot damage the state.

use std::path::Path;
use std::time::Duration;

use bytes::Bytes;
use sha2::{Digest, Sha256};
use tokio::sync::Mutex;
use tokio::time::{Instant, sleep, sleep_until, timeout};

use super::client::{Client, Condition};
use super::head::{Head, Lock, Log, StoredHead, Swap, swap};
use crate::state::backend::LockHolder;
use crate::state::{Error, Result, now};

const PROBE: &str = "probe";
const RENEWALS_PER_LEASE: u32 = 6;
/// However short the lease, a holder tries this long to reach the server.
const LEAST_PATIENCE: Duration = Duration::from_secs(20);
const WATCH_PAUSE: Duration = Duration::from_millis(250);

struct Held {
    stored: StoredHead,
    written: Instant,
}

/// A lock that this run holds.
pub struct Lease {
    pub client: Client,
    duration: Duration,
    held: Mutex<Held>,
}

/// Refuses a server that accepts a write whose condition is false. The head is not put at risk to find that out.
async fn require_conditions(client: &Client) -> Result<()> {
    let body = Bytes::from_static(b"pxctl checks with this object that the server honours conditions.\n");
    let is_accepted = async |condition| Ok::<_, Error>(client.put_if(condition, PROBE, body.clone()).await?.is_some());
    // The first write may be the one that creates the object.
    let overwrites = is_accepted(Condition::Absent).await? && is_accepted(Condition::Absent).await?;
    if overwrites || is_accepted(Condition::Unchanged("\"00000000000000000000000000000000\"")).await? {
        return Err(client.lacks_conditions("ignores"));
    }
    Ok(())
}

/// The same for all runs that see each other's processes in `/proc`. Only Linux tells.
fn machine() -> Option<String> {
    let boot = std::fs::read_to_string("/proc/sys/kernel/random/boot_id").ok()?;
    let namespace = std::fs::read_link("/proc/self/ns/pid").ok()?;
    // A `/proc` of another namespace has other numbers.
    if std::fs::read_link("/proc/self").ok()? != Path::new(&std::process::id().to_string()) {
        return None;
    }
    let (host, user) = (whoami::hostname().ok()?, whoami::username().ok()?);
    Some(hex::encode(&Sha256::digest(format!("{boot} {} {host} {user}", namespace.display()))[..16]))
}

fn has_ended_here(lock: &Lock) -> bool {
    let process = Path::new("/proc").join(lock.process.to_string());
    lock.machine.is_some() && lock.machine == machine() && matches!(process.try_exists(), Ok(false))
}

/// Watches a head until its lock is released or has expired. It is an error if the holder shows that it is alive.
async fn await_free(client: &Client, stored: StoredHead) -> Result<Option<StoredHead>> {
    let Some(lock) = &stored.head.lock else { return Ok(Some(stored)) };
    let lease = Duration::from_secs(lock.lease_seconds);
    let left = lease.saturating_sub(stored.age);
    let start = Instant::now();
    let mut has_said = false;
    while start.elapsed() < left && !has_ended_here(lock) {
        if !has_said && stored.age + start.elapsed() > lease / RENEWALS_PER_LEASE + Duration::from_secs(1) {
            let seconds = left.saturating_sub(start.elapsed()).as_secs() + 1;
            tracing::warn!("the lock of {} is no longer renewed; waiting {seconds} s for it to expire", lock.holder);
            has_said = true;
        }
        sleep(WATCH_PAUSE).await;
        let Some(latest) = StoredHead::read(client).await? else { return Ok(None) };
        match latest.head.lock {
            None => return Ok(Some(latest)),
            Some(Lock { holder, .. }) if latest.etag != stored.etag => {
                return Err(Error::Locked { state: client.state.clone(), holder });
            }
            Some(_) => {}
        }
    }
    Ok(Some(stored))
}

/// Takes the lock away from whoever holds it, and returns who that was.
pub async fn revoke(client: &Client) -> Result<Option<String>> {
    require_conditions(client).await?;
    let mut found = StoredHead::read(client).await?;
    while let Some(StoredHead { mut head, etag, .. }) = found {
        let Some(lock) = head.lock.take() else { break };
        match swap(client, Some(&etag), head).await? {
            Swap::Done(_) => return Ok(Some(lock.holder)),
            Swap::Overtaken(latest) => found = latest,
        }
    }
    Ok(None)
}

impl Lease {
    pub async fn take(mut client: Client, holder: &LockHolder<'_>, duration: Duration) -> Result<Self> {
        // A state that is damaged or newer is refused before anything is written beside it.
        let mut found = StoredHead::read(&client).await?;
        require_conditions(&client).await?;
        loop {
            if let Some(stored) = found {
                found = await_free(&client, stored).await?;
            }
            let (mut head, etag) = found.map_or_else(Default::default, |stored| (stored.head, Some(stored.etag)));
            head.lock = Some(Lock {
                holder: format!("{}, process {}, since {}", holder.person, holder.process, now()),
                lease_seconds: duration.as_secs(),
                process: holder.process,
                machine: machine(),
            });
            let written = Instant::now();
            match swap(&client, etag.as_deref(), head).await? {
                Swap::Overtaken(latest) => found = latest,
                Swap::Done(stored) => {
                    // A holder that is cut off stops before anyone else may take its place.
                    client.patience = LEAST_PATIENCE.max(duration * 2 / 3);
                    return Ok(Self { client, duration, held: Mutex::new(Held { stored, written }) });
                }
            }
        }
    }

    pub async fn log(&self) -> Log {
        self.held.lock().await.stored.head.log.clone()
    }

    pub async fn is_versioned(&self) -> bool {
        self.held.lock().await.stored.is_versioned
    }

    /// Writes the head as `edit` leaves it, which also renews the lock.
    pub async fn write(&self, edit: impl FnOnce(&mut Head)) -> Result<()> {
        let client = &self.client;
        let mut held = self.held.lock().await;
        let mut head = held.stored.head.clone();
        edit(&mut head);
        let written = Instant::now();
        let outcome = timeout(client.patience, swap(client, Some(&held.stored.etag), head)).await;
        match outcome.map_err(|_| client.failure("does not answer", None))?? {
            Swap::Done(stored) => {
                *held = Held { stored, written };
                Ok(())
            }
            Swap::Overtaken(latest) => {
                let taker = latest.and_then(|stored| stored.head.lock).map(|lock| lock.holder);
                let cause = format!("it was taken over by {}", taker.as_deref().unwrap_or("another run"));
                Err(Error::LockLost { state: client.state.clone(), cause })
            }
        }
    }

    pub async fn renew(&self) -> Result<()> {
        self.write(|_| {}).await
    }

    /// Renews the lock whenever nothing else has for a while. Returns only if that fails.
    pub async fn keep_renewing(&self) -> Error {
        loop {
            let due = self.held.lock().await.written + self.duration / RENEWALS_PER_LEASE;
            if Instant::now() < due {
                sleep_until(due).await;
            } else if let Err(error) = self.renew().await {
                return error;
            }
        }
    }

    pub async fn release(&self) -> Result<()> {
        match self.write(|head| head.lock = None).await {
            // The next run has been quicker than the reply.
            Err(Error::LockLost { .. }) => Ok(()),
            outcome => outcome,
        }
    }
}
