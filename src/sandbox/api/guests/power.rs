//! Starting and stopping guests.

use super::{cloudinit, hardware, job, pending, suspend};
use crate::sandbox::api::call::{Answer, Call};
use crate::sandbox::api::ha::{Request, intercept};
use crate::sandbox::error::{Error, Result, failure, refuse_if};
use crate::sandbox::generate::now;
use crate::sandbox::jobs::{JobOutcome, Task};
use crate::sandbox::state::Cluster;
use crate::sandbox::state::guest::{Guest, GuestType, Process, RunState};

fn task(call: &Call, verb: &str, finish: fn(&mut Cluster, &Call) -> Result<JobOutcome>) -> Task {
    job(call, finish).task(call.node(), call.kind().task(verb), call.vmid())
}

pub fn check_running(guest: &Guest) -> Result<()> {
    refuse_if!(!guest.is_running(), "{} not running", guest.title());
    Ok(())
}

fn check_stopped(guest: &Guest) -> Result<()> {
    refuse_if!(guest.is_running(), "{} already running", guest.title());
    Ok(())
}

/// A call for a container that is missing or has nothing to do is refused at once, while a VM's gets a task.
fn precheck(cluster: &Cluster, call: &Call, check: fn(&Guest) -> Result<()>) -> Result<()> {
    if call.kind() == GuestType::Container { check(call.guest(cluster)?) } else { Ok(()) }
}

/// A VM, as the calls find it that first look for its process.
pub fn find_vm<'a>(cluster: &'a Cluster, call: &Call) -> Result<&'a Guest> {
    let missing = |_| failure!("unable to find configuration file for VM {} on node '{}'", call.vmid(), call.node());
    call.guest(cluster).map_err(missing)
}

pub fn new_process() -> Process {
    Process { pid: rand::random_range(1_000..4_000_000), started: now(), state: RunState::Running }
}

/// Starts a guest, which first puts its pending changes in force. A hibernated one goes on as it was.
pub fn boot(cluster: &mut Cluster, mut guest: Guest) -> Result<()> {
    refuse_if!(guest.flag("template"), "you can't start a {} if it's a template", guest.kind.pick("vm", "CT"));
    check_stopped(&guest)?;
    let resumes = guest.is_hibernated();
    if !resumes {
        pending::apply_all(cluster, &mut guest);
    }
    let started = hardware::check(cluster, &guest).and_then(|()| suspend::discard_state(cluster, &mut guest));
    if started.is_ok() {
        if guest.kind == GuestType::Vm {
            cloudinit::rebuild_drive(&mut guest);
        }
        let state = if guest.flag("freeze") && !resumes { RunState::Prelaunch } else { RunState::Running };
        guest.process = Some(Process { state, ..new_process() });
        if !resumes && let Some(agent) = cluster.conditions.agents.get_mut(&guest.vmid) {
            agent.processes.clear();
            agent.is_stuck = false;
        }
        cluster.record("start", &guest);
    }
    cluster.save(guest);
    started
}

/// Ends a guest's process, if it has one, and puts its pending changes in force.
pub fn halt(cluster: &mut Cluster, guest: &mut Guest, event: &'static str) {
    if guest.process.take().is_none() {
        return;
    }
    cluster.record(event, guest);
    if cluster.check_config_writable(guest).is_ok() {
        pending::apply_all(cluster, guest);
    }
    cluster.save(guest.clone());
}

pub fn obeys_shutdown(cluster: &Cluster, guest: &Guest) -> bool {
    guest.has_operating_system() && !guest.is_paused() && !cluster.conditions.ignoring_shutdown.contains(&guest.vmid)
}

/// The guest that a call is to stop. One that does not run needs no stopping, whatever its lock.
fn guest_to_stop(cluster: &Cluster, call: &Call) -> Result<Guest> {
    let guest = if call.kind() == GuestType::Vm { find_vm(cluster, call)? } else { call.guest(cluster)? };
    if guest.is_running() { call.unlocked_guest(cluster).cloned() } else { Ok(guest.clone()) }
}

fn check_unpaused(guest: &Guest) -> Result<()> {
    refuse_if!(guest.is_paused(), "VM is paused - cannot shutdown");
    Ok(())
}

/// Asks the guest to shut down. One that does not is stopped if the call says `forceStop`.
fn shut_down(cluster: &mut Cluster, call: &Call) -> Result<()> {
    let mut guest = guest_to_stop(cluster, call)?;
    let obeys = obeys_shutdown(cluster, &guest);
    if guest.is_running() && !obeys && !call.flag("forceStop") {
        return Err(failure!(
            "{}",
            guest.kind.pick("VM quit/powerdown failed - got timeout", "container did not stop")
        ));
    }
    halt(cluster, &mut guest, if obeys { "shutdown" } else { "stop" });
    Ok(())
}

pub fn start_task(call: &Call) -> Task {
    task(call, "start", |cluster, call| {
        let guest = call.guest(cluster)?.clone();
        if !guest.is_hibernated() {
            call.unlocked_guest(cluster)?;
        }
        boot(cluster, guest)?;
        Ok(JobOutcome { warnings: hardware::warnings(call.guest(cluster)?), ..JobOutcome::default() })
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
        if call.flag("overrule-shutdown") {
            return Err(Error::parameter("overrule-shutdown", "Not applicable for HA resources."));
        }
        return Ok(request);
    }
    if call.flag("overrule-shutdown") {
        let shutdowns =
            cluster.tasks.with_id(call.text("vmid")).filter(|task| task.kind == call.kind().task("shutdown"));
        shutdowns.for_each(|task| task.interrupt.cancel());
    }
    Ok(Answer::Task(task(call, "stop", |cluster, call| {
        let mut guest = guest_to_stop(cluster, call)?;
        halt(cluster, &mut guest, "stop");
        Ok(JobOutcome::default())
    })))
}

pub fn shutdown(cluster: &mut Cluster, call: &Call) -> Result<Answer> {
    precheck(cluster, call, check_running)?;
    if !call.flag("forceStop")
        && let Ok(guest) = call.guest(cluster)
    {
        check_unpaused(guest)?;
    }
    if let Some(request) = intercept(cluster, call, Request::Shutdown) {
        return Ok(request);
    }
    Ok(Answer::Task(task(call, "shutdown", |cluster, call| shut_down(cluster, call).map(|()| JobOutcome::default()))))
}

/// The task covers only the shutdown. A separate one starts the guest again.
pub fn reboot(cluster: &mut Cluster, call: &Call) -> Result<Answer> {
    check_unpaused(call.guest(cluster)?)?;
    check_running(call.guest(cluster)?)?;
    Ok(Answer::Task(task(call, "reboot", |cluster, call| {
        shut_down(cluster, call).map(|()| JobOutcome { next: Some(start_task(call)), ..JobOutcome::default() })
    })))
}
