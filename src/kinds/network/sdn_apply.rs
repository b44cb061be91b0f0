//! Committing the SDN configuration. One call does that, and reloads every node with whatever is staged there.

use std::collections::{BTreeSet, HashSet};

use async_trait::async_trait;
use serde::{Deserialize, Serialize};

use super::config::{Config, Level, Object, Objects};
use super::edit::write_back;
use super::node::Network;
use super::sdn_reloads::EarlierReloads;
use super::{fabric, reload, sdn, sdn_check, sdn_impact};
use crate::model::{Key, KindMemory, KindName, StagedEdit, Value, stored_as};
use crate::pve::{ApiErrorKind, Error, Request, Result};
use crate::resource::{AttributeDiff, Member, Reader, Stage, StageError, StageExecutor, StagedTransaction, Step};
use crate::schema::{Attributes, FieldMode, Problem};

/// What a transaction remembers of the lock on the SDN configuration.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct SdnLock {
    /// Present while the transaction holds the lock.
    #[serde(rename = "lock")]
    pub token: Option<String>,
    /// The lock was asked for, and no answer has been recorded.
    #[serde(with = "stored_as::flag")]
    asked: bool,
    /// Proxmox found nothing staged when it granted the lock, not even among what the caller cannot see.
    #[serde(with = "stored_as::flag")]
    clean: bool,
}

impl SdnLock {
    fn of(transaction: &StagedTransaction) -> Self {
        transaction.memory.decode()
    }
}

const LOCK: &str = "/cluster/sdn/lock";

pub struct Applies;

fn is_locked(error: &Error) -> bool {
    matches!(error, Error::Api { kind: ApiErrorKind::SdnLocked, .. })
}

async fn pending(reader: &Reader) -> Result<Objects> {
    let mut objects = Config::whole(reader).await?;
    objects.retain(|_, object| object.pending);
    Ok(objects)
}

/// How an object's staged form departs from its applied one, apart from `edit`.
fn departures(key: &Key, object: &Object, edit: Option<&StagedEdit>) -> Vec<AttributeDiff> {
    let (schema, none) = (Level::of(key).schema(), Attributes::default());
    let Some(staged) = &object.staged else {
        let removal = AttributeDiff::new(key.to_string(), None, None);
        return Vec::from_iter((!edit.is_some_and(|edit| edit.deleted)).then_some(removal));
    };
    let applied = object.applied.as_ref().unwrap_or(&none);
    let is_fabric = Level::of(key) == Level::Fabric;
    let paths: BTreeSet<&String> = staged.keys().chain(applied.keys()).collect();
    let differing = paths.into_iter().filter(|path| {
        let is_ours = edit.is_some_and(|edit| {
            let is_generated = schema.field(path).is_some_and(|field| field.generated);
            edit.explains(schema, path, staged.get(*path))
                || is_generated && (edit.creates() || edit.deleted) && !edit.after.contains_key(*path)
                || *path == "nodes" && is_fabric && fabric::nodes_under_way(edit, staged, Some(applied)).is_some()
        });
        staged.get(*path) != applied.get(*path) && schema.mode(path) != FieldMode::Setting && !is_ours
    });
    let change = |path: &str, before, after| AttributeDiff::new(format!("{key}: {path}"), before, after);
    let fields = differing.map(|path| change(path, applied.get(path).cloned(), staged.get(path).cloned()));
    let rest = object.rest.iter().filter(|_| !edit.is_some_and(|edit| edit.deleted || edit.creates()));
    fields.chain(rest.map(|(name, text)| change(name, None, Some(Value::from(text.as_str()))))).collect()
}

/// What others have staged in the SDN configuration itself.
fn strangers(pending: &Objects, transaction: &StagedTransaction) -> Vec<AttributeDiff> {
    pending.iter().flat_map(|(key, object)| departures(key, object, transaction.edits.get(key))).collect()
}

/// Releases the lock if the transaction still holds it.
async fn unlock(executor: &dyn StageExecutor, transaction: &mut StagedTransaction) -> Result<()> {
    let Some(token) = SdnLock::of(transaction).token else { return Ok(()) };
    match executor.send(transaction, Step::new("unlocking SDN", Request::delete(LOCK).with("lock-token", token))).await
    {
        Err(error) if !is_locked(&error) => return Err(error),
        _ => transaction.memory.edit(|lock: &mut SdnLock| lock.token = None),
    }
    executor.save(transaction).await
}

/// Takes the lock anew, so that a token from an earlier run is never trusted.
async fn lock(
    executor: &dyn StageExecutor,
    transaction: &mut StagedTransaction,
) -> std::result::Result<(), StageError> {
    unlock(executor, transaction).await?;
    let pending = pending(executor.reader()).await?;
    let strangers = strangers(&pending, transaction);
    let clean = pending.is_empty();
    let request = Request::post(LOCK).with_some("allow-pending", (!clean).then_some(1));
    let mut tries = 0;
    let token = loop {
        let in_doubt = SdnLock::of(transaction).asked;
        transaction.memory.edit(|lock: &mut SdnLock| lock.asked = true);
        tries += 1;
        match executor.send(transaction, Step::new("locking SDN", request.clone())).await {
            Ok(reply) => break reply.as_str().unwrap_or_default().to_owned(),
            Err(Error::Unanswered { .. }) if tries < 4 => {}
            // Only the reply has the token. A lock under which nobody else has staged anything is taken to be that one.
            Err(error) if is_locked(&error) && in_doubt && strangers.is_empty() && tries < 4 => {
                executor
                    .warn("the reply to pxctl's request for the SDN lock was lost, so that lock is released by force");
                executor.send(transaction, Step::new("unlocking SDN", Request::delete(LOCK).with("force", 1))).await?;
                transaction.memory.edit(|lock: &mut SdnLock| lock.asked = false);
            }
            Err(error) => {
                if !matches!(error, Error::Unanswered { .. }) {
                    transaction.memory.edit(|lock: &mut SdnLock| lock.asked = false);
                    executor.save(transaction).await?;
                }
                let advice = "if they are gone, `pvesh delete /cluster/sdn/lock --force 1` releases it";
                let refusal = StageError::Refused(format!("someone else holds the SDN lock; {advice}"));
                return Err(if is_locked(&error) { refusal } else { error.into() });
            }
        }
    };
    transaction.memory = KindMemory::encode(&SdnLock { token: Some(token), asked: false, clean });
    Ok(executor.save(transaction).await?)
}

#[async_trait(?Send)]
impl Stage for Applies {
    fn name(&self) -> &'static str {
        "sdn"
    }

    fn area(&self, _: &Key) -> Key {
        Key::new(KindName::new("sdn"), "cluster")
    }

    fn under_lock(&self, request: Request, transaction: &StagedTransaction) -> Request {
        request.with_some("lock-token", SdnLock::of(transaction).token)
    }

    /// Reading every node also proves that each answers.
    async fn foreign(
        &self,
        reader: &Reader,
        transaction: &StagedTransaction,
        others: &[StagedTransaction],
    ) -> Result<Vec<AttributeDiff>> {
        let mut foreign = strangers(&pending(reader).await?, transaction);
        for node in reader.cluster().nodes.keys() {
            let network = Network::read(reader, node).await.map_err(|error| {
                Error::other(format!("applying SDN reloads every node, and {node} does not answer: {error}"))
            })?;
            foreign.extend(reload::foreign(&network, node, others.iter().find(|s| s.area == reload::area(node))));
        }
        Ok(foreign)
    }

    async fn check(&self, reader: &Reader, _: &Key, members: &[Member]) -> Result<Vec<(Key, Problem)>> {
        sdn_check::together(reader, members).await
    }

    async fn interruptions(
        &self,
        reader: &Reader,
        transaction: &StagedTransaction,
        members: &[Member],
        spared: &HashSet<Key>,
    ) -> Result<Vec<(Key, String)>> {
        sdn_impact::interruptions(reader, transaction, members, spared).await
    }

    async fn open(
        &self,
        executor: &dyn StageExecutor,
        transaction: &mut StagedTransaction,
        _: &[Member],
    ) -> std::result::Result<(), StageError> {
        let reader = executor.reader();
        if reader.cluster().version.0 >= 9 {
            lock(executor, transaction).await?;
        }
        // An edit that has since been applied or discarded is nothing to take back.
        let pending = pending(reader).await?;
        transaction.edits.retain(|key, edit| {
            pending.contains_key(key) || edit.deleted && pending.values().any(|o| o.staged.is_none())
        });
        executor.approve(&self.foreign(reader, transaction, executor.others()).await?)?;
        Ok(executor.save(transaction).await?)
    }

    async fn commit(
        &self,
        executor: &dyn StageExecutor,
        transaction: &mut StagedTransaction,
    ) -> std::result::Result<(), StageError> {
        let reader = executor.reader();
        executor.approve(&self.foreign(reader, transaction, executor.others()).await?)?;
        let earlier = EarlierReloads::read(reader).await?;
        let token = SdnLock::of(transaction).token;
        let token = token.as_deref();
        let request =
            Request::put("/cluster/sdn").with_some("lock-token", token).with_some("release-lock", token.map(|_| 1));
        match executor.send(transaction, Step::new("applying SDN on every node", request)).await {
            Ok(_) => transaction.memory = KindMemory::default(),
            Err(Error::Unanswered { .. }) if pending(reader).await?.is_empty() => unlock(executor, transaction).await?,
            Err(error) => return Err(Error::other(format!("applying SDN failed: {error}")).into()),
        }
        Ok(earlier.confirm_later_ones(reader).await?)
    }

    async fn undo(&self, executor: &dyn StageExecutor, transaction: &mut StagedTransaction) -> Result<bool> {
        let reader = executor.reader();
        let taken_back = async {
            let pending = if transaction.edits.is_empty() { Objects::new() } else { pending(reader).await? };
            if !transaction.edits.keys().any(|key| pending.contains_key(key)) {
                return Ok(false);
            }
            let lock = SdnLock::of(transaction);
            let token = lock.token.as_deref();
            // Proxmox writes its IPAM at once, and a rollback would not put a subnet or its gateway back there.
            let edits_subnet = |(key, edit): (&Key, &StagedEdit)| Level::of(key) == Level::Subnet && !edit.creates();
            let is_whole = lock.clean && !transaction.edits.iter().any(edits_subnet);
            if token.is_some() && is_whole && strangers(&pending, transaction).is_empty() {
                let request = Request::post("/cluster/sdn/rollback").with_some("lock-token", token);
                return executor
                    .send(transaction, Step::new("rolling back SDN", request.with("release-lock", 0)))
                    .await
                    .map(|_| true);
            }
            let reversal = async |key: &Key, edit: &StagedEdit| {
                let object = Config::object(reader, key).await?;
                let change = edit.reversal(Level::of(key).schema(), object.staged.as_ref(), object.applied.as_ref())?;
                Ok(sdn::step(key, &object, &change, token))
            };
            write_back(executor, transaction, reversal).await.map(|()| true)
        };
        let taken_back = taken_back.await;
        unlock(executor, transaction).await?;
        if SdnLock::of(transaction).asked {
            return Err(Error::other("the request for the SDN lock got no answer"));
        }
        taken_back
    }
}
