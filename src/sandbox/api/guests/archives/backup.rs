//! vzdump: one task that backs up the chosen guests of its node, and then prunes their older archives.

use std::collections::BTreeMap;

use super::retention::Retention;
use crate::sandbox::api::backups::problem_in_notes;
use crate::sandbox::api::call::{Answer, Call, data};
use crate::sandbox::api::guests::{drives, power};
use crate::sandbox::error::{Error, Result, failure, refuse_if};
use crate::sandbox::generate::now;
use crate::sandbox::jobs::{Job, JobOutcome, Progress};
use crate::sandbox::locks::Lock;
use crate::sandbox::state::Cluster;
use crate::sandbox::state::archives::{Archive, ArchiveName, SavedDisk};
use crate::sandbox::state::firewall;
use crate::sandbox::state::guest::{Guest, GuestType, is_cdrom};
use crate::sandbox::state::tasks::Claims;
use crate::sandbox::state::volumes::{Volume, VolumeKey};
use crate::sandbox::text::{KIB, is_slot, parse_boolean, parse_size, property};

/// The exit status of a task in which a guest's backup failed. Only its log tells why.
const JOB_ERRORS: &str = "job errors";

pub fn start(cluster: &mut Cluster, call: &Call) -> Result<Answer> {
    check_parameters(cluster, call)?;
    let vmids = local_guests(cluster, call);
    if vmids.is_empty() && !call.flag("all") {
        return data("OK");
    }
    cluster.require(&call.caller, &format!("/storage/{}", storage_id(call)), "Datastore.AllocateSpace")?;
    let task_call = call.clone();
    let (job, id) = match *vmids {
        [vmid] => (job_for_one(call, vmid), vmid.to_string()),
        _ => (Job::new(move |cluster| back_up_several(cluster, &task_call, &vmids)), String::new()),
    };
    Ok(Answer::Task(job.locking(Lock::vzdump(call.node())).task(call.node(), "vzdump", id)))
}

fn storage_id(call: &Call) -> &str {
    call.get("storage").unwrap_or("local")
}

fn check_parameters(cluster: &Cluster, call: &Call) -> Result<()> {
    let is_sent = |name: &&str| call.get(name).is_some();
    if let Some(name) = ["tmpdir", "dumpdir", "script"].into_iter().find(is_sent).filter(|_| !call.caller.is_root()) {
        return Err(Error::parameter(name, "Only root may set this option."));
    }
    if ["bwlimit", "ionice", "performance"].iter().any(is_sent) {
        cluster.require(&call.caller, "/", "Sys.Modify")?;
    }
    if call.get("prune-backups").is_some() {
        cluster.require(&call.caller, &format!("/storage/{}", storage_id(call)), "Datastore.Allocate")?;
    }
    if let Some(problem) = problem_in_notes(call.text("notes-template")) {
        return Err(Error::parameter("notes-template", problem));
    }
    if !["vmid", "all", "pool"].iter().any(is_sent) {
        return Err(Error::parameter("vmid", "property is missing"));
    }
    Ok(())
}

/// A guest on another node is passed over in silence. One that does not exist stays in, and fails.
fn local_guests(cluster: &Cluster, call: &Call) -> Vec<u32> {
    let mut vmids: Vec<u32> = match call.get("pool") {
        Some(pool) => cluster.members_of(pool).map(|guest| guest.vmid).collect(),
        None if call.flag("all") => cluster.guests.keys().copied().collect(),
        None => call.list("vmid").filter_map(|vmid| vmid.parse().ok()).collect(),
    };
    vmids.retain(|vmid| {
        cluster.guests.get(vmid).is_none_or(|guest| guest.node == call.node())
            && call.list("exclude").all(|excluded| excluded != vmid.to_string())
    });
    vmids
}

/// The guest shows `lock: backup` while the task runs.
fn job_for_one(call: &Call, vmid: u32) -> Job {
    let (begin_call, finish_call) = (call.clone(), call.clone());
    let job = Job::new(move |cluster| {
        cluster.set_lock(vmid, None);
        Ok(JobOutcome { log: vec![back_up(cluster, &finish_call, vmid)?], ..JobOutcome::default() })
    });
    let job = job.claiming(Claims { stub: None, locked: Some(vmid) }).beginning(move |cluster| {
        check_job(cluster, &begin_call, &[vmid])?;
        check_guest(cluster, &begin_call, vmid).map_err(|error| job_errors(vec![log_line(vmid, &error)]))?;
        cluster.set_lock(vmid, Some("backup"));
        Ok(())
    });
    job.on_failure(move |_, error, progress| match progress {
        Progress::Claimed => job_errors(vec![log_line(vmid, &error)]),
        Progress::NothingClaimed => error,
    })
}

fn back_up_several(cluster: &mut Cluster, call: &Call, vmids: &[u32]) -> Result<JobOutcome> {
    check_job(cluster, call, vmids)?;
    let mut log = Vec::new();
    let mut has_failed = false;
    for &vmid in vmids {
        let outcome = check_guest(cluster, call, vmid).and_then(|()| back_up(cluster, call, vmid));
        has_failed |= outcome.is_err();
        log.push(outcome.unwrap_or_else(|error| log_line(vmid, &error)));
    }
    if has_failed { Err(job_errors(log)) } else { Ok(JobOutcome { log, ..JobOutcome::default() }) }
}

fn log_line(vmid: u32, error: &Error) -> String {
    format!("ERROR: Backup of VM {vmid} failed - {error}")
}

fn job_errors(mut log: Vec<String>) -> Error {
    log.push("INFO: Backup job finished with errors".into());
    Error { log, ..Error::new(JOB_ERRORS) }
}

/// What ends the task before any guest has its turn.
fn check_job(cluster: &Cluster, call: &Call, vmids: &[u32]) -> Result<()> {
    let id = storage_id(call);
    let mut problems = Vec::new();
    if let Err(error) = cluster.active_storage(id, call.node()) {
        problems.push(format!("could not activate storage '{id}': {error}"));
    }
    let unfit = match cluster.storage(id) {
        Ok(storage) if storage.holds("backup") => None,
        Ok(_) => Some(failure!("can't use storage '{id}' for backups - wrong content type")),
        Err(error) => Some(error),
    };
    problems.extend(unfit.map(|error| format!("could not get storage information for '{id}': {error}")));
    refuse_if!(!problems.is_empty(), "{}", problems.join("\n"));
    let mut existing = vmids.iter().filter(|vmid| cluster.guests.contains_key(vmid));
    existing.try_for_each(|vmid| cluster.require(&call.caller, &format!("/vms/{vmid}"), "VM.Backup"))
}

fn find(cluster: &Cluster, vmid: u32) -> Result<&Guest> {
    cluster.guests.get(&vmid).ok_or_else(|| failure!("unable to find VM '{vmid}'"))
}

fn check_guest(cluster: &Cluster, call: &Call, vmid: u32) -> Result<()> {
    let guest = find(cluster, vmid)?;
    refuse_if!(
        call.text("mode") == "stop" && cluster.managed(guest).is_some_and(|ha| ha.requested() == "started"),
        "Cannot execute a backup with stop mode on a HA managed and enabled Service. Use snapshot mode or disable \
         the Service."
    );
    // A backup that may not prune is refused once the retention is used up.
    if let Some(retention) = retention(cluster, call)?.filter(|_| !prunes(call) && !call.flag("protected")) {
        refuse_if!(
            prunable(cluster, call, guest).len() >= retention.limit(),
            "There is a max backup limit of {} enforced by the target storage or the vzdump parameters. Either \
             increase the limit or delete old backups.",
            retention.limit()
        );
    }
    guest.check_unlocked()?;
    cluster.check_config_writable(guest)
}

/// Of the node's defaults, only those that a backup here goes by.
pub fn defaults(cluster: &mut Cluster, call: &Call) -> Result<Answer> {
    let storage = storage_id(call);
    cluster.require(&call.caller, &format!("/storage/{storage}"), "Datastore.Audit|Datastore.AllocateSpace")?;
    let retention = Some(cluster.storage(storage)?.get("prune-backups")).filter(|text| !text.is_empty());
    let retention = retention.unwrap_or("keep-all=1");
    data(
        serde_json::json!({ "storage": storage, "mode": "snapshot", "compress": "0", "remove": 1, "prune-backups": retention }),
    )
}

fn prunes(call: &Call) -> bool {
    call.optional_flag("remove").unwrap_or(true)
}

fn retention(cluster: &Cluster, call: &Call) -> Result<Option<Retention>> {
    let of_storage = cluster.storage(storage_id(call))?.get("prune-backups");
    Ok(Retention::parse(call.get("prune-backups").unwrap_or(of_storage)))
}

/// The unprotected archives of this VMID and type on the call's storage, by time. Whose they were does not matter.
fn prunable(cluster: &Cluster, call: &Call, guest: &Guest) -> BTreeMap<u64, VolumeKey> {
    let location = cluster.location(storage_id(call), call.node());
    let archives = cluster.archives_at(&location);
    let own = archives.filter(|(.., archive)| (archive.vmid, archive.kind) == (guest.vmid, guest.kind));
    own.filter(|(.., archive)| !archive.protected).map(|(key, volume, _)| (volume.created, key.clone())).collect()
}

/// Returns the line of the log that names the archive.
fn back_up(cluster: &mut Cluster, call: &Call, vmid: u32) -> Result<String> {
    let mut guest = find(cluster, vmid)?.clone();
    let restarts = call.text("mode") == "stop" && guest.is_running();
    if restarts {
        power::halt(cluster, &mut guest, "shutdown");
    }
    let stored = store(cluster, call, &guest);
    if restarts {
        power::boot(cluster, guest.clone())?;
    }
    let line = stored?;
    if let Some(retention) = retention(cluster, call)?.filter(|_| prunes(call)) {
        let archives = prunable(cluster, call, &guest);
        let kept = retention.kept(&archives.keys().copied().collect());
        for (_, key) in archives.iter().filter(|(time, _)| !kept.contains(time)) {
            cluster.volumes.remove(key);
        }
    }
    Ok(line)
}

fn store(cluster: &mut Cluster, call: &Call, guest: &Guest) -> Result<String> {
    let id = storage_id(call);
    let storage = cluster.active_storage(id, call.node())?;
    let archive = archive_of(cluster, call, guest)?;
    let created = next_time(cluster, guest.vmid);
    let ArchiveName { short_name, format } = archive.name_on(storage, created, call.text("compress"));
    let line = match short_name.strip_prefix("backup/").filter(|_| storage.kind() == "pbs") {
        Some(name) => format!("INFO: creating Proxmox Backup Server archive '{name}'"),
        None => format!("INFO: creating vzdump archive '{}'", storage.path_of(&storage.parse(&short_name)?)),
    };
    let volume = Volume {
        volid: format!("{id}:{short_name}"),
        content: "backup".into(),
        format,
        size: KIB + archive.disks.values().map(|disk| disk.size / 100).sum::<u64>(),
        created,
        archive: Some(Box::new(archive)),
        ..Volume::default()
    };
    cluster.add_volume(VolumeKey { location: cluster.location(id, call.node()), owner: 0, short_name }, volume)?;
    cluster.record("backup", guest);
    Ok(line)
}

/// Real disks take over a second to back up, so no two of one VMID have the same time.
fn next_time(cluster: &Cluster, vmid: u32) -> u64 {
    let volumes = cluster.volumes.all().map(|(_, volume)| volume);
    let earlier = volumes.filter(|volume| volume.archive.as_ref().is_some_and(|archive| archive.vmid == vmid));
    earlier.map(|volume| volume.created + 1).fold(now(), u64::max)
}

fn archive_of(cluster: &Cluster, call: &Call, guest: &Guest) -> Result<Archive> {
    let mut config = guest.config.clone();
    config.retain(|key, _| !matches!(key.as_str(), "lock" | "parent"));
    if guest.kind == GuestType::Vm {
        config.retain(|key, _| !is_slot(key, "unused"));
    }
    let mut disks = BTreeMap::new();
    for (slot, drive) in guest.drives().filter(|(slot, drive)| is_included(guest, slot, drive)) {
        let disk = match drives::stored_volume(drive) {
            Some(volid) => SavedDisk::of(cluster.volume(&guest.node, volid)?),
            None => {
                let size = property(drive, "size").and_then(|size| parse_size(size, 1)).unwrap_or(KIB);
                SavedDisk { storage: String::new(), format: "raw".into(), size, data: String::new() }
            }
        };
        disks.insert(slot.to_owned(), disk);
    }
    Ok(Archive {
        kind: guest.kind,
        vmid: guest.vmid,
        config,
        firewall: cluster.firewalls.get(&firewall::of_guest(guest.vmid)).cloned(),
        disks,
        notes: notes(call.text("notes-template"), guest),
        protected: call.flag("protected"),
    })
}

/// A VM's disk is in unless it says otherwise, and a container's mount point only if it says so.
fn is_included(guest: &Guest, slot: &str, drive: &str) -> bool {
    let wanted = property(drive, "backup").and_then(parse_boolean);
    match (guest.kind, slot) {
        (GuestType::Vm, "efidisk0") => guest.get("bios") == Some("ovmf"),
        (GuestType::Vm, _) => !is_cdrom(drive) && wanted != Some(false),
        (GuestType::Container, "rootfs") => true,
        (GuestType::Container, _) => wanted == Some(true) && drives::stored_volume(drive).is_some(),
    }
}

fn notes(template: &str, guest: &Guest) -> String {
    let parts: Vec<_> = template.split(r"\\").map(|part| part.replace(r"\n", "\n")).collect();
    let text = parts.join(r"\").replace("{{cluster}}", "sandbox").replace("{{node}}", &guest.node);
    text.replace("{{vmid}}", &guest.vmid.to_string()).replace("{{guestname}}", &guest.name())
}
