//! The ephemeral `api_token`: a short-lived Proxmox token.
//!
//! Each has a note in a file that its run keeps locked. A note that nobody has locked is a token that a killed run
//! left behind.

use std::fs::File;
use std::io::{Read, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use async_trait::async_trait;
use tokio_util::sync::{CancellationToken, DropGuard};

use super::{Environment, Leases, Source, duration, value_field};
use crate::model::{Address, Value, random_id};
use crate::pve::{self, Client, Error, JsonExt, Request, route};
use crate::resource::Desired;
use crate::schema::{Attributes, Field, Problem, Schema, Type};

pub struct ApiToken(Schema);

impl ApiToken {
    pub fn new() -> Self {
        let fields = vec![
            Field::new("user", Type::pattern(r"[^\s/:!]+@[\w.-]+", "a user such as ci@pve"), "Whose token it is.")
                .required(),
            Field::new("privsep", Type::Bool, "Give it only the rights granted to itself, which are none.")
                .default("0"),
            Field::new("ttl", Type::TEXT, "How long it outlives a run that is killed.").default("10m"),
            value_field("user@realm!name=secret"),
        ];
        Self(Schema::new("api_token", "A Proxmox token that is made, kept alive and deleted.", fields))
    }
}

#[async_trait]
impl Source for ApiToken {
    fn schema(&self) -> &Schema {
        &self.0
    }

    fn check(&self, attributes: &Attributes) -> Vec<Problem> {
        let mut problems = Vec::new();
        if attributes.value("user").marks.is_secret() {
            problems.push(Problem::new(
                "user",
                "`user` cannot be sensitive, because it is noted until the token is deleted",
            ));
        }
        problems.extend(ttl(attributes).err());
        problems
    }

    fn needs_cluster(&self) -> bool {
        true
    }

    fn borrows_login(&self, _: &Attributes, _: &Environment) -> bool {
        true
    }

    fn opens_in_sandbox(&self, _: &Attributes, _: &Environment) -> bool {
        true
    }

    async fn open(&self, instance: &Desired, leases: &Leases) -> Result<Value, Problem> {
        let failed = |error: Error| Problem {
            hint: error.hint(),
            ..Problem::new("", format!("cannot make the token: {error}"))
        };
        let issuer = leases.issuer().map_err(failed)?;
        let mut lease =
            TokenLease::prepare(issuer, &instance.address, &instance.attributes, &leases.environment.folder)?;
        let issue = lease.issue();
        // It is listed before it is asked for, so that it is closed even if this is cancelled.
        leases.tokens().push(lease);
        let token = issue.await;
        // Credentials that may not make a token may not delete one either, and there is none to delete.
        if token.as_ref().is_err_and(Error::is_forbidden)
            && let Some(lease) = leases.tokens().pop()
        {
            lease.discard();
        }
        Ok(token.map_err(failed)?.into())
    }
}

/// A token that this run has asked for, and has to delete.
pub struct TokenLease {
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
    let ttl = Some(duration(attributes, "ttl", Duration::from_secs(600))?).filter(|ttl| *ttl >= SHORTEST_LIFE);
    ttl.ok_or_else(|| Problem::new("ttl", "a token must live for at least 10s, or it cannot be renewed in time"))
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

impl TokenLease {
    /// Picks a name and notes it, before the token exists.
    fn prepare(issuer: Client, address: &Address, attributes: &Attributes, folder: &Path) -> Result<Self, Problem> {
        let name = format!("pxctl-{}", &random_id()[..12]);
        let ttl = ttl(attributes)?;
        let route = route!("/access/users/{}/token/{}", attributes.text("user").unwrap_or_default(), name);
        let note = folder.join(&name);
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
    fn issue(&mut self) -> impl Future<Output = pve::Result<String>> + use<> {
        let issuer = self.issuer.clone();
        let route = self.route.clone();
        let ttl = self.ttl;
        let closed = CancellationToken::new();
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
    fn discard(self) {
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

/// Only a token of pxctl's own naming is ever deleted, whatever a note says.
fn is_own_token(route: &str) -> bool {
    let segments: Vec<&str> = route.split('/').collect();
    matches!(segments[..], ["", "access", "users", _, "token", name] if name.starts_with("pxctl-"))
}

/// Deletes the tokens whose notes in `folder` nobody has locked. Returns what went wrong.
pub async fn sweep(folder: &Path, issuer: impl Fn() -> pve::Result<Client>) -> Vec<String> {
    let mut failures = Vec::new();
    for note in std::fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path()) {
        let mut route = String::new();
        let Some(mut file) = File::open(&note).ok().filter(|file| file.try_lock().is_ok()) else { continue };
        if file.read_to_string(&mut route).is_err() || !is_own_token(&route) {
            continue;
        }
        match async { delete(&issuer()?, &route).await }.await {
            Ok(()) => _ = std::fs::remove_file(&note),
            Err(error) => failures.push(format!("cannot delete a token that an earlier run left: {error}")),
        }
    }
    failures
}
