//! Stopping a guest for an operation, and bringing it back.
//!
//! Proxmox would stop it by itself for a rollback, but behind the back of HA, and nothing would remember to start it.

use std::time::Duration;

use crate::kinds::guest::check::Checker;
use crate::kinds::guest::config::Guest;
use crate::kinds::guest::{GuestContext, ha, is_owed_up, steps, unapplied};
use crate::pve::Result;
use crate::resource::{Diff, Lifecycle, Next, Step};

/// What becomes of the data of a guest that is stopped.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Data {
    /// All of it is about to be replaced, so the guest is cut off. A broken one might ignore a shutdown.
    Discarded,
    /// Some of it stays, so the guest is asked to shut down.
    Kept,
}

fn timeout(resource: &GuestContext) -> Duration {
    resource.goal.declared().map_or(Lifecycle::default().timeout, |desired| desired.lifecycle.timeout)
}

/// Whether the guest runs, or HA is about to start it.
fn is_up(guest: &Guest) -> bool {
    guest.running || guest.ha.wants_running()
}

/// Adds to a plan that the guest is stopped and started, and checks that it can be.
pub async fn plan(checker: &mut Checker<'_>, resource: &GuestContext<'_>, guest: &Guest, data: Data, diff: &mut Diff) {
    let work = match data {
        _ if !is_up(guest) && is_owed_up(resource) => "start it afterwards, which an earlier run did not get to",
        _ if !is_up(guest) => return,
        Data::Discarded => "stop it first, and start it again",
        Data::Kept => "shut it down first, and start it again",
    };
    diff.pending_work.push(work.to_owned());
    checker.needs("", &["VM.PowerMgmt"]);
    checker.ha_stop(guest).await;
}

/// Sends `step`, unless HA is in the way.
pub fn gated(resource: &GuestContext, guest: &Guest, step: Step) -> Result<Next> {
    Ok(ha::steps::gate(guest, Some(&step), timeout(resource))?.unwrap_or_else(|| step.into()))
}

/// The step that stops the guest and owes it a start. Returns `None` once it is down.
pub fn take_down(resource: &GuestContext, guest: &Guest, data: Data) -> Option<Step> {
    let step = match data {
        _ if !is_up(guest) => return None,
        Data::Kept if guest.running => steps::ask_to_stop(guest, timeout(resource)),
        _ => steps::power(guest, "stopping", "stop"),
    };
    Some(Step { disrupts: true, ..ha::steps::for_now(guest, step) })
}

/// Starts a guest that is owed that, and waits until it is ready.
pub fn bring_back(resource: &GuestContext, guest: &Guest) -> Result<Next> {
    if !is_owed_up(resource) {
        return Ok(Next::Done);
    }
    if !guest.running {
        return gated(resource, guest, unapplied::after_start(steps::start(guest)));
    }
    // A snapshot with memory has started it, and HA would stop it again.
    if guest.ha.wants_stopped() {
        return gated(resource, guest, ha::steps::keep_running(guest));
    }
    guest.unready.as_ref().map_or(Ok(Next::Done), |unready| unready.next(timeout(resource)))
}
