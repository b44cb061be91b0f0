//! The steps that HA takes part in. Its calls only file a request, so the guest itself is waited for.

use std::time::Duration;

use super::{ENABLED, misdirected, sid};
use crate::kinds::guest::config::Guest;
use crate::kinds::guest::{GuestContext, GuestMemory, GuestType, cloud_init, is_owed_up, memory, slot_name};
use crate::kinds::ha::{RESOURCES, lock};
use crate::pve::{Error, Request, Result};
use crate::resource::{Desired, Diff, Next, Step};
use crate::schema::{Schema, is_within};

/// What is waited for while the manager has a migration under way.
pub const MOVING: &str = "HA to finish moving it";

fn path(guest: &Guest) -> String {
    format!("{RESOURCES}/{}", sid(guest.guest_type, guest.vmid))
}

/// What to say of a resource in `error`, for which HA refuses every request but `disabled`.
pub fn in_error(guest: &Guest) -> String {
    format!(
        "HA has given up on VMID {} and holds it in `error`; find the cause in the tasks of node {}, \
         then run `ha-manager set {} --state disabled` there and apply again",
        guest.vmid,
        guest.node,
        sid(guest.guest_type, guest.vmid)
    )
}

/// Holds `step` back while HA is at work on the guest, and fails if HA would never carry it out.
pub fn gate(guest: &Guest, step: Option<&Step>, limit: Duration) -> Result<Option<Next>> {
    let wait = |what: &str| Ok(Some(Next::Wait { what: what.to_owned(), limit }));
    let is = |action: &str| step.is_some_and(|step| step.request.path == guest.path(&format!("/status/{action}")));
    let updates = step.is_some_and(|step| step.request.path == path(guest) && !guest.ha.leaving);
    let migrates = step.is_some_and(|step| step.request.path == guest.path("/migrate"));
    match guest.ha.status.as_deref() {
        _ if step.is_some() && guest.ha.is_moving() => wait(MOVING),
        Some("error") if updates || migrates || ["start", "stop", "shutdown"].into_iter().any(is) => {
            Err(Error::other(in_error(guest)))
        }
        Some("started" | "request_start") if is("start") => wait("HA to start it"),
        // The manager drops a request to migrate that arrives while it changes the guest's state.
        Some("request_stop" | "request_start" | "queued" | "freeze") if migrates => wait("HA to settle"),
        Some(state @ ("started" | "stopped")) if migrates && guest.running != (state == "started") => {
            wait("HA to settle")
        }
        _ => Ok(None),
    }
}

/// Adds the changed options. No digest goes along: it covers every resource, and the manager rewrites those too.
fn carrying(schema: &Schema, mut step: Step, diff: &Diff) -> Step {
    let mut deleted = Vec::new();
    for attribute in diff.attributes.iter().filter(|attribute| is_within(&attribute.path, "ha")) {
        match (&attribute.after, schema.field(&attribute.path).filter(|_| attribute.path != ENABLED)) {
            (Some(value), Some(field)) => step.request = step.request.with(field.wire, field.ty.write(value)),
            (None, Some(_)) => deleted.push(slot_name(&attribute.path)),
            _ => {}
        }
        step.writes.push(attribute.path.clone());
    }
    step.request = step.request.with_some("delete", Some(deleted.join(",")).filter(|names| !names.is_empty()));
    step.lock(lock())
}

/// The last step, so that HA never starts or moves a half-made guest. Without a `state`, HA would boot it.
pub fn join(schema: &Schema, desired: &Desired, guest: &Guest, diff: &Diff) -> Option<Step> {
    if guest.ha.manages || !diff.touches("ha") || desired.attributes.flag(ENABLED) != Some(true) {
        return None;
    }
    let request = match guest.ha.entry {
        Some(_) => Request::put(path(guest)),
        None => Request::post(RESOURCES).with("sid", sid(guest.guest_type, guest.vmid)),
    };
    let request = request.with("state", if guest.running { "started" } else { "stopped" });
    Some(carrying(schema, Step::new("joining HA", request), diff))
}

pub fn leave(guest: &Guest) -> Step {
    Step::new("leaving HA", Request::delete(path(guest))).lock(lock())
}

/// Changes the entry of a guest that is under HA, or removes it.
pub fn adjust(schema: &Schema, resource: &GuestContext, desired: &Desired, guest: &Guest, diff: &Diff) -> Option<Step> {
    if guest.ha.leaving {
        return Some(leave(guest));
    }
    let state = misdirected(resource, desired, guest);
    let request = Request::put(path(guest)).with_some("state", state);
    (guest.ha.manages && (state.is_some() || diff.touches("ha")))
        .then(|| carrying(schema, Step::new("updating its HA resource", request), diff))
}

/// A shutdown would have HA keep the guest stopped until pxctl says otherwise. A reboot leaves that request alone.
/// A guest without a disk would ignore it, and one that is paused refuses it.
pub fn reboot(guest: &Guest, timeout: Duration) -> Option<Step> {
    let request = Request::post(guest.path("/status/reboot")).with("timeout", timeout.as_secs().max(1));
    let step = Step::new("rebooting", request).task(&guest.node, guest.vmid).remember(memory::owe_start);
    let obeys = guest.has_disk() && guest.sleep.is_none() && !guest.is_frozen;
    (guest.ha.manages && obeys).then(|| cloud_init::after_start(Step { disrupts: true, ..step }))
}

/// Records that a stop is not for good, since under HA it may take effect long after this run has ended.
pub fn for_now(guest: &Guest, step: Step) -> Step {
    let step = step.remember(memory::owe_start);
    if !guest.ha.manages {
        return step;
    }
    let process = guest.process.clone();
    step.remember(move |memory: &mut GuestMemory| memory.ha_stopping = Some(process.clone()))
}

/// Has HA keep a guest running that runs. Proxmox takes no start for a container that does.
pub fn keep_running(guest: &Guest) -> Step {
    let request = match guest.guest_type {
        GuestType::Vm => Request::post(guest.path("/status/start")),
        GuestType::Container => Request::put(path(guest)).with("state", "started"),
    };
    Step { lagging: true, ..Step::new("asking HA to keep it running", request) }
}

/// Withdraws a stop that HA has not carried out yet.
pub fn call_off(resource: &GuestContext, guest: &Guest) -> Option<Step> {
    let asked = guest.running
        && guest.ha.manages
        && is_owed_up(resource)
        && resource.memory.ha_stopping.as_ref() == Some(&guest.process);
    asked.then(|| keep_running(guest))
}
