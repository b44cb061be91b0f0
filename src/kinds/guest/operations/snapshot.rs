//! Listing, taking and deleting a guest's snapshots.

use super::unfinished;
use crate::kinds::guest::check::Checker;
use crate::kinds::guest::config::{Config, Drive, Guest};
use crate::kinds::guest::{GuestContext, GuestType, cloud_init};
use crate::model::{Operation, utc};
use crate::pve::{Cluster, Json, JsonExt, Plugin, Request, Result, VolumeFormat, route};
use crate::resource::preflight::choices;
use crate::resource::{Diff, Impact, Lock, Next, OperationPlan, Reader, SnapshotEntry, Step};

/// The row that stands for the guest's present state.
const PRESENT: &str = "current";

/// The snapshots of the guest at `path`, oldest first.
pub async fn list(reader: &Reader, path: &str) -> Result<Vec<SnapshotEntry>> {
    let reply = reader.get(format!("{path}/snapshot")).await?;
    let (present, rows): (Vec<&Json>, Vec<&Json>) =
        reply.rows().iter().partition(|row| row.text("name") == Some(PRESENT));
    let current = present.first().and_then(|row| row.text("parent"));
    let entry = |row: &Json| SnapshotEntry {
        name: row.text("name").unwrap_or_default().to_owned(),
        created: row.integer("snaptime").unwrap_or_default(),
        parent: row.text("parent").map(str::to_owned),
        description: row.text("description").unwrap_or_default().trim_end().to_owned(),
        has_memory: row.flag("vmstate"),
        is_current: row.text("name") == current,
        is_incomplete: row.get("snapstate").is_some(),
    };
    let unsorted: Vec<SnapshotEntry> = rows.into_iter().map(entry).collect();
    // Several may be from the same second.
    let parent = |child: &&SnapshotEntry| unsorted.iter().find(|it| child.parent.as_ref() == Some(&it.name));
    let depth = |snapshot| std::iter::successors(Some(snapshot), parent).take(unsorted.len()).count();
    let mut sorted: Vec<&SnapshotEntry> = unsorted.iter().collect();
    sorted.sort_by_cached_key(|snapshot| (snapshot.created, depth(*snapshot), snapshot.name.clone()));
    Ok(sorted.into_iter().cloned().collect())
}

pub fn path(guest: &Guest, name: &str) -> String {
    guest.path(&route!("/snapshot/{}", name))
}

/// The config that a snapshot holds. Its options may be secret, and must not be shown.
pub async fn config(reader: &Reader, guest: &Guest, name: &str) -> Result<Config> {
    let reply = reader.get(format!("{}/config", path(guest, name))).await?;
    let options = reply.as_object().into_iter().flatten();
    let options = options.filter_map(|(option, value)| Some((option.clone(), value.as_text()?.into_owned())));
    let options = options.filter(|(option, _)| option != "description").collect();
    Ok(Config { options, in_force: None, notes: String::new(), marker: None })
}

/// Says that there is no snapshot of this name among `snapshots`, and which there are.
pub fn missing(name: &str, snapshots: &[SnapshotEntry]) -> String {
    format!("it has no snapshot {name}; {}", choices(name, "snapshots", snapshots.iter().map(|it| it.name.as_str())))
}

/// The disks that a snapshot covers.
pub fn disks(config: &Config) -> impl Iterator<Item = Drive<'_>> {
    let drives = config.current().iter().filter_map(|(slot, text)| Drive::parse(slot, text));
    drives.filter(|drive| !drive.is_cdrom && !drive.is_unused())
}

pub fn storage_locks(resource: &GuestContext, guest: &Guest) -> Vec<Lock> {
    disks(&guest.config)
        .filter_map(|drive| Some(Lock::storage(resource.cluster, &guest.node, drive.storage()?)))
        .collect()
}

/// Proxmox's own word on whether all the guest's disks can be snapshotted.
pub async fn is_possible(reader: &Reader, guest: &Guest) -> Result<bool> {
    Ok(reader.query(guest.path("/feature"), "feature", "snapshot").await?.flag("hasFeature"))
}

/// Proxmox does not say which disk is in the way.
fn why_impossible(cluster: &Cluster, guest: &Guest) -> String {
    let is_suspect = |drive: &Drive| match drive.storage().map(|storage| cluster.plugin(storage)) {
        Some(Plugin::Directory | Plugin::FileShare | Plugin::Lvm) => {
            VolumeFormat::of(&drive.volume) != VolumeFormat::Qcow2
        }
        Some(Plugin::Iscsi | Plugin::Unknown) | None => true,
        Some(_) => false,
    };
    let suspects: Vec<String> =
        disks(&guest.config).filter(is_suspect).map(|drive| format!("{} ({})", drive.slot, drive.volume)).collect();
    let which = if suspects.is_empty() { "one of its disks".to_owned() } else { suspects.join(", ") };
    let fit = guest.guest_type.pick("a qcow2 disk, or LVM-thin, ZFS or Ceph", "LVM-thin, ZFS or Ceph");
    format!("its storage cannot take a snapshot of {which}; that takes {fit}")
}

async fn check_creation(checker: &mut Checker<'_>, guest: &Guest, name: &str, diff: &mut Diff) -> Result<()> {
    diff.pending_work.push(format!("take snapshot {name} of its disks and its config"));
    checker.needs("", &["VM.Snapshot"]);
    let storages: Vec<String> = disks(&guest.config).filter_map(|drive| drive.storage().map(str::to_owned)).collect();
    checker.reach(&guest.node, storages, diff).await?;
    if diff.obstacle.is_none() && !is_possible(checker.preflight.reader, guest).await? {
        diff.refusal = Some(why_impossible(checker.preflight.cluster, guest));
    }
    Ok(())
}

pub async fn plan_creation(
    checker: &mut Checker<'_>,
    resource: &GuestContext<'_>,
    guest: &Guest,
    name: &str,
    plan: &mut OperationPlan,
) -> Result<()> {
    let snapshots = list(checker.preflight.reader, &guest.path("")).await?;
    match snapshots.iter().find(|snapshot| snapshot.name == name) {
        None => check_creation(checker, guest, name, &mut plan.diff).await?,
        Some(taken) if !taken.is_incomplete && unfinished(resource) == Some(&plan.operation) => {
            plan.diff.note(format!("a run that did not finish took snapshot {name} at {}", utc(taken.created)));
        }
        Some(taken) => {
            let when = utc(taken.created);
            plan.diff.refusal =
                Some(format!("it has a snapshot {name} from {when}; choose another name, or delete that"));
        }
    }
    Ok(())
}

/// The snapshot from before a change that is half made is the way back, so it is not taken again.
pub async fn plan_before_change(
    checker: &mut Checker<'_>,
    resource: &GuestContext<'_>,
    guest: &Guest,
    name: &str,
    change: Option<&Diff>,
    plan: &mut OperationPlan,
) -> Result<()> {
    let earlier = match unfinished(resource) {
        Some(Operation::SnapshotBeforeChange { name, .. }) => Some(name.as_str()),
        _ => None,
    };
    let snapshots = list(checker.preflight.reader, &guest.path("")).await?;
    let serves = |it: &&SnapshotEntry| !it.is_incomplete && (it.name == name || Some(it.name.as_str()) == earlier);
    if let Some(taken) = snapshots.iter().find(serves) {
        plan.diff.note(format!("its snapshot is {}, which was taken before its first change", taken.name));
        plan.operation = Operation::SnapshotBeforeChange { name: taken.name.clone(), is_taken: true };
        return Ok(());
    }
    check_creation(checker, guest, name, &mut plan.diff).await?;
    if let Some(what) = change.and_then(|change| hindered(resource.cluster, guest, change)) {
        let why = format!("with a snapshot, Proxmox would refuse to {what}; make that change in an apply without one");
        plan.diff.refusal.get_or_insert(why);
    }
    Ok(())
}

/// The part of `change` that a guest with a snapshot cannot go through.
fn hindered(cluster: &Cluster, guest: &Guest, change: &Diff) -> Option<String> {
    if change.touches("template") {
        return Some("make it a template".to_owned());
    }
    let deleted = change.attributes.iter().find(|it| it.is_within("disks") && it.impact == Impact::DataLoss);
    if let Some(disk) = deleted {
        return Some(format!("delete {}", disk.path));
    }
    let is_live = guest.running && guest.guest_type == GuestType::Vm;
    let is_stuck = |drive: &Drive| {
        let local = drive.storage().filter(|storage| !cluster.is_shared(storage));
        local.is_some_and(|it| is_live || !cluster.plugin(it).migrates_snapshots(VolumeFormat::of(&drive.volume)))
    };
    let stuck = disks(&guest.config).find(is_stuck).filter(|_| change.touches("node"));
    stuck.map(|drive| format!("migrate {}", drive.volume))
}

pub fn creation(resource: &GuestContext, guest: &Guest, name: &str) -> Step {
    let request = Request::post(guest.path("/snapshot")).with("snapname", name).with("description", "Taken by pxctl");
    let step = Step::new(format!("taking snapshot {name}"), request).task(&guest.node, guest.vmid);
    Step { locks: storage_locks(resource, guest), ..step }
}

pub async fn plan_deletion(
    checker: &mut Checker<'_>,
    resource: &GuestContext<'_>,
    guest: &Guest,
    name: &str,
    plan: &mut OperationPlan,
) -> Result<()> {
    let reader = checker.preflight.reader;
    let snapshots = list(reader, &guest.path("")).await?;
    let Some(snapshot) = snapshots.iter().find(|snapshot| snapshot.name == name) else {
        if unfinished(resource) == Some(&plan.operation) {
            plan.diff.note(format!("a run that did not finish deleted snapshot {name}"));
        } else {
            plan.inapplicable = Some(missing(name, &snapshots));
        }
        return Ok(());
    };
    checker.needs("", &["VM.Snapshot"]);
    let held = config(reader, guest, name).await?;
    plan.diff.pending_work.push(format!("delete snapshot {name}"));
    if held.volumes().any(|drive| cloud_init::is_own_iso(&drive.volume)) {
        plan.diff.pending_work.push("delete any cloud-init ISO that nothing uses any more".to_owned());
    }
    plan.diff.lose(format!("snapshot {name} of {}", utc(snapshot.created)));
    let storages: Vec<String> = disks(&held).filter_map(|drive| drive.storage().map(str::to_owned)).collect();
    checker.reach(&guest.node, storages, &mut plan.diff).await
}

pub fn deletion(resource: &GuestContext, guest: &Guest, name: &str) -> Step {
    let step = Step::new(format!("deleting snapshot {name}"), Request::delete(path(guest, name)));
    Step { locks: storage_locks(resource, guest), ..step.task(&guest.node, guest.vmid) }
}

/// Deletes the ISOs that only the snapshot kept. A drive that awaits its rebuild is an apply's business.
pub fn after_deletion(resource: &GuestContext) -> Next {
    cloud_init::tidy(resource).filter(|_| !resource.memory.cloud_init_regenerate).map_or(Next::Done, Next::from)
}
