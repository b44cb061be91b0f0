//! VMs that are paused or hibernated.

use super::config::{Config, Guest};
use super::{GuestContext, memory};
use crate::pve::{Json, JsonExt, Request};
use crate::resource::{Desired, Diff, Goal, Live, Step};

pub const HIBERNATION_LOCK: &str = "suspended";

/// How a VM is suspended.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Sleep {
    /// Its process is there, and it refuses a shutdown.
    Paused,
    /// Its memory is on disk. It can be started or destroyed, and takes no other change.
    Hibernated,
}

impl Sleep {
    pub fn of(status: &Json, config: &Config) -> Option<Self> {
        // A backup starts a stopped VM paused, and so does `freeze`.
        let is_meant = config.current().get("freeze").is_some_and(|freeze| freeze == "1");
        match (config.get("lock"), status.text("qmpstatus")) {
            (Some(HIBERNATION_LOCK), _) => Some(Self::Hibernated),
            (None, Some("paused" | "suspended")) => Some(Self::Paused),
            (None, Some("prelaunch")) if !is_meant => Some(Self::Paused),
            _ => None,
        }
    }

    pub fn word(self) -> &'static str {
        match self {
            Self::Paused => "paused",
            Self::Hibernated => "hibernated",
        }
    }
}

/// Whether the manifest says that the guest runs.
pub fn is_wanted_awake(goal: Goal) -> bool {
    let runs =
        |desired: &Desired| desired.attributes.text("state") == Some("running") && !desired.lifecycle.ignores("state");
    goal.desired().is_some_and(runs)
}

/// Adds that a sleeping VM is resumed, or that it takes no change until someone does.
pub fn refine(resource: &GuestContext, live: &Live, guest: &Guest, diff: &mut Diff) {
    let Some(sleep) = guest.sleep else { return };
    let has_work = !diff.is_empty() || live.marker.as_ref() != resource.marker;
    if is_wanted_awake(resource.goal) {
        diff.pending_work.push(format!("resume it, since it is {}", sleep.word()));
    } else if sleep == Sleep::Hibernated && has_work {
        diff.obstacle = Some(hibernated(guest.vmid));
    }
}

pub fn hibernated(vmid: u32) -> String {
    format!("VMID {vmid} is hibernated, and takes no change until it is resumed; start it, or set `state: running`")
}

pub fn resume(guest: &Guest) -> Step {
    let action = if guest.sleep == Some(Sleep::Hibernated) { "/status/start" } else { "/status/resume" };
    let step = Step::new("resuming", Request::post(guest.path(action))).task(&guest.node, guest.vmid);
    // Under HA a start only files a request.
    Step { lagging: guest.ha.manages, ..step.remember(memory::at_node(&guest.node)) }
}
