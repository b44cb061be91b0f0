//! A short-lived Proxmox token.
//!
//! Each has a note in a file that its run keeps locked. A note that nobody has locked is a token that a killed run
//! left behind.

use std::fs::File;
use std::io::{Read, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use tokio_util::sync::{CancellationToken, DropGuard};

use super::duration;
use crate::model::{Address, random_id};
use crate::pve::{self, Client, Error, JsonExt, Request, route};
use crate::schema::{Attributes, Problem};

pub struct Lease {
    issuer: Arc<Client>,
    address: Address,
    /// The token's path in the API.
    route: String,
    privsep: bool,
    ttl: Duration,
    note: PathBuf,
    _lock: File,
    renewal: Option<DropGuard>,
}

/// A token is renewed after a third of its life, and Proxmox counts that in whole seconds.
const SHORTEST_LIFE: Duration = Duration::from_secs(10);

fn ttl(attributes: &Attributes) -> Result<Duration, Problem> {
    let ttl = Some(duration(attributes, "ttl", 600)?).filter(|ttl| *ttl >= SHORTEST_LIFE);
    ttl.ok_or_else(|| Problem::new("ttl", "a token must live for at least 10s, or it cannot be renewed in time"))
}

pub fn faults(attributes: &Attributes) -> Vec<Problem> {
    let hidden = "`user` cannot be sensitive, because it is noted until the token is deleted";
    let user = attributes.value("user").marks.is_secret().then(|| Problem::new("user", hidden));
    user.into_iter().chain(ttl(attributes).err()).collect()
}

fn expiry(ttl: Duration) -> u64 {
    (SystemTime::now() + ttl).duration_since(UNIX_EPOCH).unwrap_or_default().as_secs() + 1
}

async fn delete(client: &Client, route: &str) -> pve::Result<()> {
    match client.send(&Request::delete(route)).await {
        Err(error) if !error.is_missing() => Err(error),
        _ => Ok(()),
    }
}

impl Lease {
    /// Picks a name and notes it, before the token exists.
    pub fn prepare(issuer: Client, address: &Address, attributes: &Attributes, folder: &Path) -> Result<Self, Problem> {
        let (name, ttl) = (format!("pxctl-{}", &random_id()[..12]), ttl(attributes)?);
        let (route, note) = (
            route!("/access/users/{}/token/{}", attributes.text("user").unwrap_or_default(), name),
            folder.join(&name),
        );
        let write = || {
            std::fs::create_dir_all(folder)?;
            let mut file = File::create_new(&note)?;
            file.lock().and_then(|()| file.write_all(route.as_bytes())).and_then(|()| file.sync_all()).map(|()| file)
        };
        let lock = write().map_err(|error| Problem::new("", format!("cannot write {}: {error}", note.display())))?;
        let privsep = attributes.flag("privsep") == Some(true);
        Ok(Self {
            issuer: Arc::new(issuer),
            address: address.clone(),
            route,
            privsep,
            ttl,
            note,
            _lock: lock,
            renewal: None,
        })
    }

    /// Makes the token, and extends it for as long as this lease lives.
    pub fn issue(&mut self) -> impl Future<Output = pve::Result<String>> + use<> {
        let (issuer, route, ttl, closed) =
            (self.issuer.clone(), self.route.clone(), self.ttl, CancellationToken::new());
        self.renewal = Some(closed.clone().drop_guard());
        let request = Request::post(&route).with("privsep", u8::from(self.privsep)).with("expire", expiry(ttl));
        async move {
            let reply = issuer.send(&request.with("comment", "Made by pxctl for one run")).await?;
            let (id, secret) = reply
                .text("full-tokenid")
                .zip(reply.text("value"))
                .ok_or_else(|| Error::other("the reply holds no token"))?;
            issuer.secrets().add(secret);
            tokio::spawn(closed.run_until_cancelled_owned(async move {
                loop {
                    tokio::time::sleep(ttl / 3).await;
                    match issuer.send(&Request::put(&route).with("expire", expiry(ttl))).await {
                        Ok(_) => tracing::info!("renewed {route}"),
                        Err(error) => tracing::warn!("cannot extend a token: {error}"),
                    }
                }
            }));
            Ok(format!("{id}={secret}"))
        }
    }

    /// Forgets a token that was never made.
    pub fn discard(self) {
        _ = std::fs::remove_file(&self.note);
    }

    pub async fn close(mut self) -> Result<(), String> {
        tracing::info!("closing ephemeral.{}", self.address);
        self.renewal = None;
        delete(&self.issuer, &self.route)
            .await
            .map_err(|error| format!("ephemeral.{} is still open: {error}", self.address))?;
        std::fs::remove_file(&self.note).map_err(|error| format!("cannot remove {}: {error}", self.note.display()))
    }
}

pub async fn sweep(folder: &Path, issuer: impl Fn() -> pve::Result<Client>) -> Vec<String> {
    let mut failures = Vec::new();
    for note in std::fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path()) {
        let mut route = String::new();
        let Some(mut file) = File::open(&note).ok().filter(|file| file.try_lock().is_ok()) else { continue };
        // Only a token of pxctl's own naming is ever deleted, whatever the note says.
        let is_ours = |route: &str| matches!(route.split('/').collect::<Vec<_>>()[..], ["", "access", "users", _, "token", name] if name.starts_with("pxctl-"));
        if file.read_to_string(&mut route).is_err() || !is_ours(&route) {
            continue;
        }
        match async { delete(&issuer()?, &route).await }.await {
            Ok(()) => _ = std::fs::remove_file(&note),
            Err(error) => failures.push(format!("cannot delete a token that an earlier run left: {error}")),
        }
    }
    failures
}
