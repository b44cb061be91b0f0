//! Cloning. A container's clone claims its VMID before the reply; a VM's does so only inside its task.

use super::privileges::PrivilegeCheck;
use super::{checks, drives, options, power};
use crate::sandbox::api::call::{Answer, Call};
use crate::sandbox::error::{Result, failure, refuse_if};
use crate::sandbox::generate::uuid;
use crate::sandbox::jobs::{Job, JobOutcome};
use crate::sandbox::locks::Lock;
use crate::sandbox::state::Cluster;
use crate::sandbox::state::firewall;
use crate::sandbox::state::guest::{Guest, GuestType, is_cloudinit, is_removable, volume_of};
use crate::sandbox::state::plugins::{Feature, Plugin};
use crate::sandbox::state::tasks::Claims;
use crate::sandbox::state::volumes::{Location, ParsedVolume};
use crate::sandbox::text::is_slot;

/// Whether a clone copies its disks, or shares the template's.
#[derive(Clone, Copy, PartialEq)]
enum CloneMode {
    Full,
    Linked,
}

/// A clone that has passed its checks.
struct Plan {
    /// The new guest, so far with the source's volumes and on the source's node.
    guest: Guest,
    mode: CloneMode,
    locations: Vec<Location>,
}

fn new_id(call: &Call) -> u32 {
    call.number("newid").unwrap_or(0)
}

fn target(call: &Call) -> Option<&str> {
    call.get("target").filter(|target| *target != call.node() && *target != "localhost")
}

pub fn clone(cluster: &mut Cluster, call: &Call) -> Result<Answer> {
    let kind = call.kind();
    let node = call.node();
    let vmid = call.vmid();
    let newid = new_id(call);
    PrivilegeCheck::for_guest(cluster, call, newid).check_creation()?;
    if kind == GuestType::Vm {
        power::find_vm(cluster, call)?;
    }
    let mut plan = plan(cluster, call)?;
    let task_call = call.clone();
    let locations = std::mem::take(&mut plan.locations);
    let job = match kind {
        GuestType::Vm => {
            let claim_call = call.clone();
            Job::new(move |cluster| {
                plan_contents(cluster, &task_call).and_then(|plan| finish(cluster, &task_call, plan))
            })
            .locking(Lock::clone_source(call.guest(cluster)?))
            .beginning(move |cluster| claim_for_vm(cluster, &claim_call))
        }
        GuestType::Container => {
            cluster.claim(kind, node, newid, "create")?;
            cluster.set_lock(vmid, Some("disk"));
            give_identity(cluster, call, &mut plan.guest);
            // Until it is done, the clone has all of its config but its volumes.
            let mut stub = plan.guest.clone();
            stub.config.retain(|key, _| !kind.is_drive(key));
            stub.set("lock", "create");
            cluster.save(stub);
            Job::new(move |cluster| finish(cluster, &task_call, plan))
        }
    };
    let claims = Claims { stub: Some(newid), locked: kind.pick(None, Some(vmid)) };
    let job = job.using(locations).claiming(claims).failing_as("clone failed: ");
    Ok(Answer::Task(job.task(node, kind.task("clone"), vmid)))
}

fn claim_for_vm(cluster: &mut Cluster, call: &Call) -> Result<()> {
    let node = call.node();
    let newid = new_id(call);
    plan(cluster, call)?;
    let taken =
        |_| failure!("close (rename) atomic file '/etc/pve/nodes/{node}/qemu-server/{newid}.conf' failed: File exists");
    cluster.claim(GuestType::Vm, node, newid, "clone").map_err(taken)
}

fn plan(cluster: &Cluster, call: &Call) -> Result<Plan> {
    call.unlocked_guest(cluster)?;
    let plan = plan_contents(cluster, call)?;
    let newid = new_id(call);
    // Only a VM on this very node is noticed here.
    let taken = call.kind() == GuestType::Vm && cluster.guest(GuestType::Vm, call.node(), newid).is_ok();
    refuse_if!(taken, "unable to create VM {newid}: config file already exists");
    Ok(plan)
}

fn plan_contents(cluster: &Cluster, call: &Call) -> Result<Plan> {
    let source = call.guest(cluster)?;
    let full = call.optional_flag("full").unwrap_or(!source.flag("template"));
    let mode = if full { CloneMode::Full } else { CloneMode::Linked };
    let mut config = match call.get("snapname") {
        Some(name) => {
            source.snapshots.get(name).ok_or_else(|| failure!("snapshot '{name}' does not exist"))?.config.clone()
        }
        None => source.config.clone(),
    };
    config.retain(|key, _| !matches!(key.as_str(), "template" | "parent" | "lock") && !is_slot(key, "unused"));
    for name in ["storage", "format"] {
        refuse_if!(!full && call.get(name).is_some(), "parameter '{name}' not allowed for linked clones");
    }
    if let Some(target) = target(call) {
        cluster.check_node_exists(target)?;
    }
    if let Some(id) = call.get("storage") {
        drives::check_destination(cluster, call, id, call.node())?;
        if let Some(target) = target(call) {
            refuse_if!(!cluster.storage_on(id, target)?.is_shared(), "can't clone to non-shared storage '{id}'");
        }
    }
    let guest = Guest::new(source.kind, call.node(), new_id(call), config);
    let privileges = PrivilegeCheck::for_guest(cluster, call, guest.vmid);
    guest.config.iter().try_for_each(|(key, value)| privileges.check_attachment(key, value))?;
    checks::cpu_model(cluster, call, None, guest.get("cpu"))?;

    let live = source.is_running() && call.get("snapname").is_none();
    refuse_if!(
        live && full && source.kind == GuestType::Container,
        "Full clone of a running container is only possible from a snapshot"
    );
    let mut locations = Vec::new();
    for (key, drive) in guest.drives() {
        refuse_if!(live && full && key == "tpmstate0", "cannot clone TPM state while VM is running");
        locations.extend(check_drive(cluster, call, key, drive, mode)?);
    }
    Ok(Plan { guest, mode, locations })
}

/// Whether a drive gets a copy of its own even in a linked clone.
fn is_always_copied(key: &str, drive: &str) -> bool {
    key == "tpmstate0" || is_cloudinit(drive)
}

/// Where the drive's new volume will go, if it gets one.
fn check_drive(cluster: &Cluster, call: &Call, key: &str, drive: &str, mode: CloneMode) -> Result<Option<Location>> {
    let kind = call.kind();
    let volid = volume_of(drive);
    let is_host_path = volid.starts_with('/') && !is_removable(drive);
    refuse_if!(is_host_path && kind == GuestType::Container, "unable to clone mountpoint '{key}' (type bind)");
    refuse_if!(is_host_path, "unable to parse volume ID '{volid}'");
    // A VM's own volumes have to be shared. Of a container's, the copies do.
    let is_shared = cluster.is_shared(volid) || (kind == GuestType::Container && call.get("storage").is_some());
    if let Some(target) = target(call).filter(|_| !matches!(volid, "none" | "cdrom") && !is_shared) {
        return Err(failure!("can't clone {0} to node '{target}' ({0} uses local storage)", kind.label()));
    }
    if is_removable(drive) {
        return Ok(None);
    }
    let ParsedVolume { storage_id, storage, name } = cluster.parse_volume(volid)?;
    let is_linked = mode == CloneMode::Linked && !is_always_copied(key, drive);
    let (feature, what) = match call.get("snapname") {
        Some(_) if is_linked => (Feature::LinkToSnapshot, "Linked clone feature is not supported for a snapshot of"),
        Some(_) => (Feature::CopyOfSnapshot, "Full clone feature is not supported for a snapshot of"),
        None if is_linked => (Feature::Link, "Linked clone feature is not supported for"),
        None => (Feature::Copy, "Full clone feature is not supported for"),
    };
    let is_able = storage.has_feature(feature, &name);
    match kind {
        GuestType::Vm => refuse_if!(!is_able, "{what} '{volid}' ({key})"),
        // A linked image file would be qcow2, which a container cannot mount.
        GuestType::Container => refuse_if!(
            is_linked && (!is_able || storage.plugin() == Plugin::Files),
            "Linked clone feature for '{volid}' is not available"
        ),
    }
    let id = call.get("storage").unwrap_or(storage_id);
    cluster.require(&call.caller, &format!("/storage/{id}"), "Datastore.AllocateSpace")?;
    Ok(Some(cluster.location(id, call.node())))
}

fn finish(cluster: &mut Cluster, call: &Call, plan: Plan) -> Result<JobOutcome> {
    let Plan { mut guest, mode, .. } = plan;
    cluster.all_or_nothing(|cluster| clone_volumes(cluster, call, &mut guest, mode))?;
    if guest.kind == GuestType::Vm {
        give_identity(cluster, call, &mut guest);
    }
    guest.pool = call.get("pool").filter(|pool| cluster.pools.contains_key(*pool)).map(Into::into);
    guest.node = target(call).unwrap_or(call.node()).to_owned();
    if guest.kind == GuestType::Container {
        cluster.set_lock(call.vmid(), None);
    }
    if let Some(inherited) = cluster.firewalls.get(&firewall::of_guest(call.vmid())).cloned() {
        cluster.firewalls.insert(firewall::of_guest(guest.vmid), inherited);
    }
    cluster.record("create", &guest);
    cluster.save(guest);
    Ok(JobOutcome::default())
}

fn clone_volumes(cluster: &mut Cluster, call: &Call, guest: &mut Guest, mode: CloneMode) -> Result<()> {
    let mut originals: Vec<_> = guest.config.clone().into_iter().collect();
    originals.retain(|(key, drive)| guest.kind.is_drive(key) && !is_removable(drive));
    originals.sort_by_key(|(key, _)| key != "rootfs");
    for (key, drive) in originals {
        let volid = volume_of(&drive);
        let volume = if mode == CloneMode::Full || is_always_copied(&key, &drive) {
            let original = cluster.volume(&guest.node, volid)?.clone();
            if guest.kind == GuestType::Container {
                drives::check_mountable(&original)?;
            }
            let storage = call.get("storage").unwrap_or(drives::storage_of(volid));
            if call.get("snapname").is_none() && key != "efidisk0" {
                drives::check_mirror(cluster, call.guest(cluster)?, &drive, storage)?;
            }
            drives::copy(cluster, &original, guest, storage, call.get("format").filter(|_| key != "tpmstate0"))?
        } else {
            cluster.link(guest.kind, &guest.node, volid, guest.vmid)?
        };
        guest.set(&key, drives::with_volume(cluster, guest.kind, &key, &drive, &volume));
    }
    Ok(())
}

/// Gives the clone an identity of its own. All else is copied, tags and static addresses included.
fn give_identity(cluster: &Cluster, call: &Call, guest: &mut Guest) {
    let kind = guest.kind;
    for (key, nic) in guest.config.iter_mut().filter(|(key, _)| is_slot(key, "net")) {
        *nic = options::nic(cluster, kind, key, nic, options::ExistingMac::Replace);
    }
    let description = options::description(kind, call.text("description"));
    if !description.is_empty() {
        guest.set("description", description);
    }
    if let Some(hostname) = call.get("hostname") {
        guest.set("hostname", hostname);
    }
    if kind == GuestType::Vm {
        let copy = format!("Copy-of-VM-{}", guest.get("name").unwrap_or(call.text("vmid")));
        guest.set("name", call.get("name").map_or(copy, Into::into));
        let smbios = guest.get("smbios1").unwrap_or_default();
        let smbios = cluster.fields(kind).reprint("smbios1", smbios, |smbios| {
            smbios.insert("uuid".into(), uuid());
        });
        guest.set("smbios1", smbios);
        if guest.get("vmgenid").is_some_and(|id| id != "0") {
            guest.set("vmgenid", uuid());
        }
    }
}
