//! Pausing a VM, hibernating it, and resuming it from either.

use super::capabilities::qemu_version;
use super::{devices, drives, job, power};
use crate::sandbox::api::call::{Answer, Call};
use crate::sandbox::error::{Result, refuse_if};
use crate::sandbox::generate::now;
use crate::sandbox::jobs::JobOutcome;
use crate::sandbox::state::Cluster;
use crate::sandbox::state::guest::{Guest, RunState};
use crate::sandbox::state::volumes::Allocation;
use crate::sandbox::text::{MIB, Map, format_time, map_of};

/// The options that only a hibernated VM has.
pub const SAVED_STATE: [&str; 3] = ["vmstate", "runningmachine", "runningcpu"];

pub fn suspend(cluster: &mut Cluster, call: &Call) -> Result<Answer> {
    let vm = power::find_vm(cluster, call)?;
    power::check_running(vm)?;
    if !call.flag("todisk") {
        let job = job(call, |cluster, call| set_state(cluster, call, RunState::Paused));
        return Ok(Answer::Task(job.task(call.node(), "qmpause", call.vmid())));
    }
    refuse_if!(cluster.managed(vm).is_some(), "Cannot suspend HA managed VM to disk");
    cluster.require(&call.caller, &format!("/vms/{}", vm.vmid), "VM.Config.Disk")?;
    refuse_if!(
        vm.slots("hostpci").next().is_some(),
        "cannot suspend VM to disk due to passed-through PCI device(s), which lack the possibility to save/restore \
         their internal state"
    );
    let storage = state_storage(cluster, call, vm);
    cluster.require(&call.caller, &format!("/storage/{storage}"), "Datastore.AllocateSpace")?;
    Ok(Answer::Task(job(call, hibernate).task(call.node(), "qmsuspend", call.vmid())))
}

pub fn resume(cluster: &mut Cluster, call: &Call) -> Result<Answer> {
    let vm = power::find_vm(cluster, call)?;
    let job = if vm.is_hibernated() {
        power::start_task(call).job
    } else {
        power::check_running(vm)?;
        job(call, |cluster, call| set_state(cluster, call, RunState::Running))
    };
    Ok(Answer::Task(job.task(call.node(), "qmresume", call.vmid())))
}

/// A backup's lock stands in the way of neither a pause nor its end.
fn set_state(cluster: &mut Cluster, call: &Call, state: RunState) -> Result<JobOutcome> {
    let mut vm = call.guest(cluster)?.clone();
    if vm.get("lock") != Some("backup") {
        call.unlocked_guest(cluster)?;
    }
    power::check_running(&vm)?;
    if let Some(process) = &mut vm.process {
        process.state = state;
    }
    cluster.save(vm);
    Ok(JobOutcome::default())
}

/// Unless one is named, it is one of the VM's own storages: shared rather than local, and then with files.
fn state_storage<'a>(cluster: &Cluster, call: &'a Call, vm: &'a Guest) -> &'a str {
    let disks = vm.drives().filter(|(_, drive)| drives::is_owned(cluster, vm, drive));
    let rank = |id: &&str| cluster.storage(id).ok().map(|storage| (storage.is_shared(), storage.has_files()));
    let best = disks.map(|(_, drive)| drives::storage_of(drive)).max_by_key(rank);
    call.get("statestorage").or(vm.get("vmstatestorage")).or(best).unwrap_or("local")
}

/// Writes a running VM's memory to a volume, and returns the options of `SAVED_STATE`.
pub fn save_state(cluster: &mut Cluster, call: &Call, vm: &Guest, label: &str) -> Result<Map> {
    let blockers = devices::with_unsavable_state(vm).join(", ");
    refuse_if!(!blockers.is_empty(), "Cannot live-migrate, snapshot (with RAM), or hibernate a VM with: {blockers}");
    cluster.check_config_writable(vm)?;
    let storage = state_storage(cluster, call, vm);
    let name = cluster.storage(storage)?.with_extension(&format!("vm-{}-state-{label}", vm.vmid), "raw");
    let size = vm.memory().saturating_mul(2).saturating_add(500 * MIB);
    let state = cluster.allocate(Allocation { name: Some(&name), ..drives::allocation(vm, storage, "raw", size) })?;
    let (major, minor) = qemu_version(cluster);
    let machine = format!("pc-i440fx-{major}.{minor}+pve0");
    Ok(map_of([("vmstate", &state.volid), ("runningmachine", &machine), ("runningcpu", "kvm64,enforce")]))
}

fn hibernate(cluster: &mut Cluster, call: &Call) -> Result<JobOutcome> {
    let mut vm = call.unlocked_guest(cluster)?.clone();
    power::check_running(&vm)?;
    let state = save_state(cluster, call, &vm, &format!("suspend-{}", format_time(now(), "%F")))?;
    vm.config.extend(state);
    vm.set("lock", "suspended");
    vm.process = None;
    cluster.record("hibernate", &vm);
    cluster.save(vm);
    Ok(JobOutcome::default())
}

/// Frees a hibernated VM's saved memory, and with that unlocks it.
pub fn discard_state(cluster: &mut Cluster, vm: &mut Guest) -> Result<()> {
    if let Some(volid) = vm.get("vmstate") {
        cluster.free(&vm.node, volid)?;
    }
    if vm.is_hibernated() {
        vm.config.remove("lock");
    }
    vm.config.retain(|key, _| !SAVED_STATE.contains(&key.as_str()));
    Ok(())
}
