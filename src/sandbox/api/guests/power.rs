//! Starting and stopping guests.

use super::{cloudinit, drives, job, pending};
use crate::sandbox::api::call::{Answer, Call};
use crate::sandbox::api::ha::{Request, intercept};
use crate::sandbox::api::mappings;
use crate::sandbox::error::{Result, failure, refuse_if};
use crate::sandbox::generate::now;
use crate::sandbox::jobs::{JobOutcome, Task};
use crate::sandbox::state::Cluster;
use crate::sandbox::state::guest::{Guest, GuestType, Process};
use crate::sandbox::state::node::CPUS;
use crate::sandbox::text::property;

fn task(call: &Call, verb: &str, finish: fn(&mut Cluster, &Call) -> Result<JobOutcome>) -> Task {
    job(call, finish).task(call.node(), call.kind().task(verb), call.vmid())
}

fn check_running(guest: &Guest) -> Result<()> {
    refuse_if!(!guest.is_running(), "{} not running", guest.title());
    Ok(())
}

fn check_stopped(guest: &Guest) -> Result<()> {
    refuse_if!(guest.is_running(), "{} already running", guest.title());
    Ok(())
}

/// A redundant call for a container is refused at once, while a VM's gets a task.
fn precheck(cluster: &Cluster, call: &Call, check: fn(&Guest) -> Result<()>) -> Result<()> {
    let guest = call.guest(cluster)?;
    if guest.kind == GuestType::Container { check(guest) } else { Ok(()) }
}

pub fn new_process() -> Process {
    Process { pid: rand::random_range(1_000..4_000_000), started: now() }
}

/// Starts a guest, which first puts its pending changes in force.
pub fn boot(cluster: &mut Cluster, mut guest: Guest) -> Result<()> {
    refuse_if!(guest.flag("template"), "you can't start a {} if it's a template", guest.kind.pick("vm", "CT"));
    check_stopped(&guest)?;
    let started = pending::apply(cluster, &mut guest, |_| true).and_then(|()| check_hardware(cluster, &guest));
    if started.is_ok() {
        if guest.kind == GuestType::Vm {
            cloudinit::rebuild_drive(&mut guest);
        }
        guest.process = Some(new_process());
        cluster.record("start", &guest);
    }
    cluster.save(guest);
    started
}

/// What a config may name freely, but a running guest must really have.
pub fn check_hardware(cluster: &Cluster, guest: &Guest) -> Result<()> {
    refuse_if!(guest.kind == GuestType::Vm && guest.cpus() > CPUS, "MAX {CPUS} vcpus allowed per VM on this node");
    for volid in guest.drives().filter_map(|(_, drive)| drives::stored_volume(drive)) {
        cluster.volume(&guest.node, volid)?;
    }
    mappings::check_present(cluster, guest)?;
    let mut bridges = guest.slots("net").filter_map(|(_, nic)| property(nic, "bridge"));
    bridges.try_for_each(|bridge| cluster.check_bridge(&guest.node, bridge))
}

/// Ends a guest's process, if it has one, and puts its pending changes in force.
pub fn halt(cluster: &mut Cluster, guest: &mut Guest, event: &'static str) -> Result<()> {
    if guest.process.take().is_none() {
        return Ok(());
    }
    cluster.record(event, guest);
    let applied = pending::apply(cluster, guest, |_| true);
    cluster.save(guest.clone());
    applied
}

pub fn obeys_shutdown(cluster: &Cluster, guest: &Guest) -> bool {
    guest.has_operating_system() && !cluster.conditions.ignoring_shutdown.contains(&guest.vmid)
}

/// Asks the guest to shut down. One that does not is stopped if the call says `forceStop`.
fn shut_down(cluster: &mut Cluster, call: &Call) -> Result<()> {
    let mut guest = call.unlocked_guest(cluster)?.clone();
    let obeys = obeys_shutdown(cluster, &guest);
    if guest.is_running() && !obeys && !call.flag("forceStop") {
        return Err(failure!(
            "{}",
            guest.kind.pick("VM quit/powerdown failed - got timeout", "container did not stop")
        ));
    }
    halt(cluster, &mut guest, if obeys { "shutdown" } else { "stop" })
}

pub fn start_task(call: &Call) -> Task {
    task(call, "start", |cluster, call| {
        let guest = call.unlocked_guest(cluster)?.clone();
        boot(cluster, guest).map(|()| JobOutcome::default())
    })
}

pub fn start(cluster: &mut Cluster, call: &Call) -> Result<Answer> {
    precheck(cluster, call, check_stopped)?;
    if let Some(request) = intercept(cluster, call, Request::Start) {
        return Ok(request);
    }
    Ok(Answer::Task(start_task(call)))
}

pub fn stop(cluster: &mut Cluster, call: &Call) -> Result<Answer> {
    precheck(cluster, call, check_running)?;
    if let Some(request) = intercept(cluster, call, Request::Stop) {
        return Ok(request);
    }
    if call.flag("overrule-shutdown") {
        let shutdowns =
            cluster.tasks.with_id(call.text("vmid")).filter(|task| task.kind == call.kind().task("shutdown"));
        shutdowns.for_each(|task| task.interrupt.cancel());
    }
    Ok(Answer::Task(task(call, "stop", |cluster, call| {
        let mut guest = call.unlocked_guest(cluster)?.clone();
        halt(cluster, &mut guest, "stop").map(|()| JobOutcome::default())
    })))
}

pub fn shutdown(cluster: &mut Cluster, call: &Call) -> Result<Answer> {
    precheck(cluster, call, check_running)?;
    if let Some(request) = intercept(cluster, call, Request::Shutdown) {
        return Ok(request);
    }
    Ok(Answer::Task(task(call, "shutdown", |cluster, call| shut_down(cluster, call).map(|()| JobOutcome::default()))))
}

/// The task covers only the shutdown. A separate one starts the guest again.
pub fn reboot(cluster: &mut Cluster, call: &Call) -> Result<Answer> {
    check_running(call.guest(cluster)?)?;
    Ok(Answer::Task(task(call, "reboot", |cluster, call| {
        shut_down(cluster, call).map(|()| JobOutcome { next: Some(start_task(call)), ..JobOutcome::default() })
    })))
}
