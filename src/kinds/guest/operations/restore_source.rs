//! Choosing the archive that a guest is restored from.

use std::sync::Arc;

use crate::kinds::guest::archive::{self, Archive, Contents};
use crate::kinds::guest::check::Checker;
use crate::kinds::guest::config::storage_of;
use crate::kinds::guest::storage::Unreachable;
use crate::model::{Record, count};
use crate::pve::{Error, Result};
use crate::resource::Diff;
use crate::resource::preflight::choices;
use crate::schema::Problem;

/// An archive, and the config that it holds.
pub struct Source {
    pub archive: Archive,
    pub contents: Arc<Contents>,
}

impl Source {
    /// Whether its marker proves that it was made of the guest of `record`. A VMID proves nothing, since it is reused,
    /// and a clone has its source's marker under another one.
    pub fn is_of(&self, record: &Record) -> bool {
        let vmid = record.key.vmid();
        let marker = self.contents.config.marker.as_ref();
        self.archive.vmid == vmid && marker.is_some_and(|it| it.token == record.token && it.issued_for == vmid)
    }
}

/// Defers the restore if `error` says that the storage does not answer.
fn defer(node: &str, storage: &str, error: Error, diff: &mut Diff) -> Result<()> {
    let unreachable = Unreachable::of(node, storage, &error).filter(|_| error.kind().is_some());
    diff.obstacle = Some(unreachable.ok_or(error)?.0);
    Ok(())
}

/// The archive that the user has named. Returns `None` once `diff` or the checker says why not.
pub async fn named(checker: &mut Checker<'_>, node: &str, volid: &str, diff: &mut Diff) -> Result<Option<Source>> {
    let (reader, cluster) = (checker.preflight.reader, checker.preflight.cluster);
    let fitting: Vec<&str> = archive::storages(cluster, node).collect();
    let Some(storage) = storage_of(volid).filter(|storage| fitting.contains(storage)) else {
        let hint = choices(storage_of(volid).unwrap_or_default(), "storages for backups", fitting.iter().copied());
        checker.refuse(Problem::new("", format!("{volid} is on no storage for backups that {node} has")).hint(hint));
        return Ok(None);
    };
    let archive = match archive::find(reader, node, volid).await {
        Ok(Some(archive)) => archive,
        Ok(None) => {
            let hint =
                format!("to see one, {} needs Datastore.AllocateSpace there and VM.Backup on its VMID", reader.user());
            checker.refuse(Problem::new("", format!("{storage} on {node} lists no archive {volid}")).hint(hint));
            return Ok(None);
        }
        Err(error) => return defer(node, storage, error, diff).map(|()| None),
    };
    let wanted = checker.kind.guest_type;
    if let Some(other) = archive.guest_type.filter(|found| *found != wanted) {
        checker.refuse(Problem::new("", format!("{volid} holds a {}, and this is a {}", other.noun(), wanted.noun())));
        return Ok(None);
    }
    Ok(Some(Source { contents: Contents::read(reader, node, volid).await?, archive }))
}

/// The newest archive whose marker proves that it is this guest's. One that cannot be read might be that one, so it
/// ends the search. Returns `None` once `diff` says why there is none.
pub async fn newest(checker: &mut Checker<'_>, node: &str, record: &Record, diff: &mut Diff) -> Result<Option<Source>> {
    let (reader, cluster, wanted) = (checker.preflight.reader, checker.preflight.cluster, checker.kind.guest_type);
    let mut archives = Vec::new();
    for storage in archive::storages(cluster, node) {
        if !checker.preflight.permissions.allows(&format!("/storage/{storage}"), "Datastore.AllocateSpace") {
            diff.note(format!("{storage} was not searched: {} lacks Datastore.AllocateSpace there", reader.user()));
            continue;
        }
        match archive::list(reader, node, storage, record.key.vmid()).await {
            Ok(found) => archives.extend(found),
            Err(error) => return defer(node, storage, error, diff).map(|()| None),
        }
    }
    archives.retain(|archive| archive.guest_type.is_none_or(|found| found == wanted));
    archive::sort_newest_first(&mut archives);
    for (newer, archive) in archives.iter().cloned().enumerate() {
        let contents = match Contents::read(reader, node, &archive.volid).await {
            Err(error) if error.kind().is_some() && !error.is_node_down() => {
                let volid = &archive.volid;
                diff.refusal =
                    Some(format!("{volid} may be its newest backup and cannot be read ({error}); name an archive"));
                return Ok(None);
            }
            contents => contents?,
        };
        let source = Source { archive, contents };
        if source.is_of(record) {
            if newer > 0 {
                diff.note(format!("it passes over {} of this VMID without its marker", count(newer, "newer archive")));
            }
            note_newer_elsewhere(checker, node, record, source.archive.created, diff).await;
            return Ok(Some(source));
        }
    }
    note_newer_elsewhere(checker, node, record, 0, diff).await;
    diff.refusal = Some(match archives.first() {
        None => format!("node {node} has no backup of it"),
        Some(Archive { volid, .. }) => format!(
            "no backup of {} has this guest's marker, so each may be of an earlier guest; to restore one all the same, \
             name it: the newest is {volid}",
            record.key
        ),
    });
    Ok(None)
}

/// A guest that has migrated leaves its backups on a local storage behind, where its node cannot read them.
async fn note_newer_elsewhere(checker: &Checker<'_>, node: &str, record: &Record, than: u64, diff: &mut Diff) {
    let (reader, cluster) = (checker.preflight.reader, checker.preflight.cluster);
    for other in cluster.online_nodes().filter(|other| *other != node) {
        let out_of_reach = |storage: &&str| !cluster.is_shared(storage) || cluster.storage(node, storage).is_none();
        for storage in archive::storages(cluster, other).filter(out_of_reach) {
            let archives = archive::list(reader, other, storage, record.key.vmid()).await.unwrap_or_default();
            if let Some(newer) = archives.first().filter(|archive| archive.created > than) {
                diff.note(format!("{other} has the later {}, which {node} cannot read", newer.volid));
            }
        }
    }
}
