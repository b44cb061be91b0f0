//! Rolling a guest back to a snapshot. Proxmox keeps its description, and so its marker.

use super::power::{self, Data};
use super::{media, rewind, snapshot};
use crate::kinds::guest::GuestContext;
use crate::kinds::guest::check::Checker;
use crate::kinds::guest::config::{Config, Drive, Guest};
use crate::kinds::guest::index::GuestIndex;
use crate::model::{Key, Operation, utc};
use crate::pve::{Cluster, Plugin, Request, Result};
use crate::resource::{Diff, Hold, Next, OperationPlan, Reader, SnapshotEntry, Step};

/// The guest's disks that the snapshot does not have. They are detached, and keep their data.
fn later_disks<'a>(guest: &'a Guest, earlier: &'a Config) -> impl Iterator<Item = Drive<'a>> {
    snapshot::disks(&guest.config).filter(|drive| earlier.volumes().all(|held| held.volume != drive.volume))
}

fn data(guest: &Guest, earlier: &Config) -> Data {
    if later_disks(guest, earlier).next().is_some() { Data::Kept } else { Data::Discarded }
}

/// Without a name, it goes back to the snapshot that its present state stems from.
pub async fn plan(
    checker: &mut Checker<'_>,
    resource: &GuestContext<'_>,
    guest: &Guest,
    name: Option<&str>,
    plan: &mut OperationPlan,
) -> Result<()> {
    let reader = checker.preflight.reader;
    let snapshots = snapshot::list(reader, &guest.path("")).await?;
    let chosen = match name {
        Some(name) => snapshots.iter().find(|snapshot| snapshot.name == name),
        None => snapshots.iter().find(|snapshot| snapshot.is_current).or(snapshots.last()),
    };
    let Some(chosen) = chosen else {
        plan.inapplicable = Some(name.map_or("it has no snapshot".to_owned(), |it| snapshot::missing(it, &snapshots)));
        return Ok(());
    };
    plan.operation = Operation::Rollback { name: Some(chosen.name.clone()) };
    let (diff, earlier) = (&mut plan.diff, snapshot::config(reader, guest, &chosen.name).await?);
    let moment = format!("snapshot {} of {}", chosen.name, utc(chosen.created));
    diff.pending_work.push(format!("roll it back to {moment}"));
    checker.needs("", &["VM.Snapshot", "VM.Snapshot.Rollback"]);
    power::plan(checker, resource, guest, data(guest, &earlier), diff).await;
    if chosen.has_memory {
        diff.pending_work.push("resume it from the memory that the snapshot holds".to_owned());
    } else {
        media::plan(reader, resource, &guest.node, &earlier, diff).await?;
    }
    rewind::add_settings(checker.kind, guest, &earlier, diff);
    diff.losses.extend(snapshot::disks(&earlier).map(|drive| rewind::later_writes(guest, &drive, &moment)));
    diff.lose(format!("any change of its config since snapshot {}", chosen.name));
    for drive in later_disks(guest, &earlier) {
        diff.detachments.push(format!("{}, which is detached and keeps its data", drive.slot));
    }
    diff.refusal = why_impossible(resource.cluster, &earlier, chosen, &snapshots);
    refuse_shared_disks(reader, guest, &earlier, diff).await?;
    let storages: Vec<String> = earlier.volumes().filter_map(|drive| drive.storage().map(str::to_owned)).collect();
    checker.reach(&guest.node, storages, diff).await
}

fn why_impossible(
    cluster: &Cluster,
    earlier: &Config,
    chosen: &SnapshotEntry,
    all: &[SnapshotEntry],
) -> Option<String> {
    let name = &chosen.name;
    if chosen.is_incomplete {
        return Some(format!("snapshot {name} was never finished, or is half deleted"));
    }
    let later: Vec<&str> = all.iter().map(|it| it.name.as_str()).skip_while(|it| it != name).skip(1).collect();
    let on_zfs =
        snapshot::disks(earlier).any(|it| it.storage().is_some_and(|name| cluster.plugin(name) == Plugin::Zfs));
    if on_zfs && !later.is_empty() {
        return Some(format!("ZFS goes back only to the latest snapshot; delete {} first", later.join(", ")));
    }
    None
}

/// A volume that the snapshot has may be another guest's by now, and would be rolled back under it.
async fn refuse_shared_disks(reader: &Reader, guest: &Guest, earlier: &Config, diff: &mut Diff) -> Result<()> {
    let volumes: Vec<String> = snapshot::disks(earlier).map(|drive| drive.volume).collect();
    let own = Key::guest(guest.vmid);
    let users = GuestIndex::all_users(reader, &guest.node, &volumes, |it| {
        it.key != own && !matches!(it.hold, Hold::Snapshot(_))
    });
    if let Some(user) = users.await?.first() {
        diff.refusal.get_or_insert(format!("it would roll back {}, which is in use by {user}", user.uses.id()));
    }
    Ok(())
}

/// The next step up to the rollback itself.
pub async fn next(reader: &Reader, resource: &GuestContext<'_>, guest: &Guest, name: &str) -> Result<Next> {
    let read = snapshot::config(reader, guest, name);
    let earlier = reader.once(&format!("snapshot {name} of {}", guest.vmid), read).await?;
    if let Some(stop) = power::take_down(resource, guest, data(guest, &earlier)) {
        return power::gated(resource, guest, stop);
    }
    let request = Request::post(format!("{}/rollback", snapshot::path(guest, name)));
    let step = Step::new(format!("rolling back to {name}"), request).task(&guest.node, guest.vmid);
    let step = Step { fulfils: true, locks: snapshot::storage_locks(resource, guest), ..step };
    power::gated(resource, guest, rewind::minding_password(reader, Some(guest), &earlier, step).await)
}
