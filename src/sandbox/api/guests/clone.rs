//! Cloning. A container's clone claims its VMID before the reply; a VM's does so only inside its task.

use super::rights::Rights;
use super::{drives, options};
use crate::sandbox::api::call::{Answer, Call};
use crate::sandbox::error::{Result, failure, refuse_if};
use crate::sandbox::generate::uuid;
use crate::sandbox::jobs::{Done, Job};
use crate::sandbox::locks::Lock;
use crate::sandbox::state::Cluster;
use crate::sandbox::state::firewall;
use crate::sandbox::state::guest::{Guest, Kind, is_cloudinit, is_removable, volume_of};
use crate::sandbox::state::tasks::Claims;
use crate::sandbox::state::volumes::Place;
use crate::sandbox::text::is_slot;

/// A clone that has passed its checks.
struct Plan {
    /// The new guest, so far with the source's volumes and on the source's node.
    guest: Guest,
    full: bool,
    places: Vec<Place>,
}

fn new_id(call: &Call) -> u32 {
    call.number("newid").unwrap_or(0)
}

fn target(call: &Call) -> Option<&str> {
    call.get("target").filter(|target| *target != call.node() && *target != "localhost")
}

pub fn clone(cluster: &mut Cluster, call: &Call) -> Result<Answer> {
    let (kind, node, vmid, newid) = (call.kind(), call.node(), call.vmid(), new_id(call));
    Rights::over(cluster, call, newid).check_creation()?;
    if kind == Kind::Vm {
        refuse_if!(call.guest(cluster).is_err(), "unable to find configuration file for VM {vmid} on node '{node}'");
    }
    let mut plan = plan(cluster, call)?;
    let (own, places) = (call.clone(), std::mem::take(&mut plan.places));
    let job = match kind {
        Kind::Vm => {
            let again = call.clone();
            Job::new(move |cluster| plan_contents(cluster, &own).and_then(|plan| finish(cluster, &own, plan)))
                .locking(Lock::clone_source(call.guest(cluster)?))
                .beginning(move |cluster| claim_for_vm(cluster, &again))
        }
        Kind::Container => {
            cluster.claim(kind, node, newid, "create")?;
            cluster.set_lock(vmid, Some("disk"));
            Job::new(move |cluster| finish(cluster, &own, plan))
        }
    };
    let claims = Claims { stub: Some(newid), locked: kind.pick(None, Some(vmid)) };
    Ok(Answer::Task(job.using(places).claiming(claims).failing_as("clone failed: ").task(
        node,
        kind.task("clone"),
        vmid,
    )))
}

fn claim_for_vm(cluster: &mut Cluster, call: &Call) -> Result<()> {
    let (node, newid) = (call.node(), new_id(call));
    plan(cluster, call)?;
    let taken =
        |_| failure!("close (rename) atomic file '/etc/pve/nodes/{node}/qemu-server/{newid}.conf' failed: File exists");
    cluster.claim(Kind::Vm, node, newid, "clone").map_err(taken)
}

fn plan(cluster: &Cluster, call: &Call) -> Result<Plan> {
    call.unlocked_guest(cluster)?;
    let (plan, newid) = (plan_contents(cluster, call)?, new_id(call));
    // Only a VM on this very node is noticed here.
    let taken = call.kind() == Kind::Vm && cluster.guest(Kind::Vm, call.node(), newid).is_ok();
    refuse_if!(taken, "unable to create VM {newid}: config file already exists");
    Ok(plan)
}

fn plan_contents(cluster: &Cluster, call: &Call) -> Result<Plan> {
    let source = call.guest(cluster)?;
    let full = call.switch("full").unwrap_or(!source.flag("template"));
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
    let rights = Rights::over(cluster, call, guest.vmid);
    guest.config.iter().try_for_each(|(key, value)| rights.check_attachment(key, value))?;

    let live = source.is_running() && call.get("snapname").is_none();
    refuse_if!(
        live && full && source.kind == Kind::Container,
        "Full clone of a running container is only possible from a snapshot"
    );
    let mut places = Vec::new();
    for (key, drive) in guest.drives() {
        refuse_if!(live && full && key == "tpmstate0", "cannot clone TPM state while VM is running");
        places.extend(check_drive(cluster, call, key, drive, full)?);
    }
    Ok(Plan { guest, full, places })
}

/// Whether a drive gets a copy of its own even in a linked clone.
fn is_always_copied(key: &str, drive: &str) -> bool {
    key == "tpmstate0" || is_cloudinit(drive)
}

/// Where the drive's new volume will go, if it gets one.
fn check_drive(cluster: &Cluster, call: &Call, key: &str, drive: &str, full: bool) -> Result<Option<Place>> {
    let (kind, volid) = (call.kind(), volume_of(drive));
    if volid.starts_with('/') && !is_removable(drive) {
        refuse_if!(kind == Kind::Container, "unable to clone mountpoint '{key}' (type bind)");
        return Err(failure!("Full clone feature is not supported for drive '{key}'"));
    }
    if let Some(target) = target(call).filter(|_| volid != "none" && !cluster.is_shared(volid)) {
        return Err(failure!("can't clone {0} to node '{target}' ({0} uses local storage)", kind.label()));
    }
    if is_removable(drive) {
        return Ok(None);
    }
    let (own, storage, name) = cluster.parse_volume(volid)?;
    if !full && !is_always_copied(key, drive) {
        let linkable = name.leaf.starts_with("base-") && storage.kind() != "lvm";
        refuse_if!(kind == Kind::Vm && !linkable, "Linked clone feature is not supported for '{volid}' ({key})");
        refuse_if!(
            kind == Kind::Container && (!linkable || storage.has_files()),
            "Linked clone feature for '{volid}' is not available"
        );
    }
    let id = call.get("storage").unwrap_or(own);
    cluster.require(&call.caller, &format!("/storage/{id}"), "Datastore.AllocateSpace")?;
    Ok(Some(cluster.place(id, call.node())))
}

fn finish(cluster: &mut Cluster, call: &Call, plan: Plan) -> Result<Done> {
    let Plan { mut guest, full, .. } = plan;
    cluster.all_or_nothing(|cluster| clone_volumes(cluster, call, &mut guest, full))?;
    rename(cluster, call, &mut guest);
    guest.pool = call.get("pool").filter(|pool| cluster.pools.contains_key(*pool)).map(Into::into);
    guest.node = target(call).unwrap_or(call.node()).to_owned();
    if guest.kind == Kind::Container {
        cluster.set_lock(call.vmid(), None);
    }
    if let Some(inherited) = cluster.firewalls.get(&firewall::of_guest(call.vmid())).cloned() {
        cluster.firewalls.insert(firewall::of_guest(guest.vmid), inherited);
    }
    cluster.record("create", &guest);
    cluster.save(guest);
    Ok(Done::default())
}

fn clone_volumes(cluster: &mut Cluster, call: &Call, guest: &mut Guest, full: bool) -> Result<()> {
    let mut originals: Vec<_> = guest.config.clone().into_iter().collect();
    originals.retain(|(key, drive)| guest.kind.is_drive(key) && !is_removable(drive));
    originals.sort_by_key(|(key, _)| key != "rootfs");
    for (key, drive) in originals {
        let volid = volume_of(&drive);
        let volume = if full || is_always_copied(&key, &drive) {
            let original = cluster.volume(&guest.node, volid)?.clone();
            let storage = call.get("storage").unwrap_or(drives::storage_of(volid));
            drives::copy(cluster, &original, guest, storage, call.get("format").filter(|_| key != "tpmstate0"))?
        } else {
            cluster.link(guest.kind, &guest.node, volid, guest.vmid)?
        };
        guest.set(&key, drives::with_volume(cluster, guest.kind, &key, &drive, &volume));
    }
    Ok(())
}

/// Gives the clone an identity of its own. All else is copied, tags and static addresses included.
fn rename(cluster: &Cluster, call: &Call, guest: &mut Guest) {
    let kind = guest.kind;
    for (key, nic) in guest.config.iter_mut().filter(|(key, _)| is_slot(key, "net")) {
        *nic = options::nic(cluster, kind, key, nic, true);
    }
    let description = options::description(kind, call.text("description"));
    if !description.is_empty() {
        guest.set("description", description);
    }
    if let Some(hostname) = call.get("hostname") {
        guest.set("hostname", hostname);
    }
    if kind == Kind::Vm {
        let copy = format!("Copy-of-VM-{}", guest.get("name").unwrap_or(call.text("vmid")));
        guest.set("name", call.get("name").map_or(copy, Into::into));
        let smbios = guest.get("smbios1").unwrap_or_default();
        guest.set(
            "smbios1",
            cluster.fields(kind).respell("smbios1", smbios, |smbios| drop(smbios.insert("uuid".into(), uuid()))),
        );
        if guest.get("vmgenid").is_some_and(|id| id != "0") {
            guest.set("vmgenid", uuid());
        }
    }
}
