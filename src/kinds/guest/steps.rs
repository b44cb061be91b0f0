//! The order in which a guest is brought to its manifest.

use std::time::Duration;

use super::config::Guest;
use super::diff::stays_up;
use super::sleep::Sleep;
use super::unplug::Unplug;
use super::{
    GuestContext, GuestMemory, GuestType, Guests, Observed, cloud_init, guest_of, ha, is_owed_up, macs, memory, sleep,
    unapplied,
};
use crate::model::Value;
use crate::pve::{Request, Result};
use crate::resource::{AttributeDiff, Desired, Diff, Goal, Lifecycle, Live, Lock, Marker, Next, Step, Successor};

const STARTING: &str = "starting";

impl Guests {
    pub(super) fn step(&self, resource: &GuestContext, diff: &Diff) -> Result<Next> {
        if let Observed::Stub(stub) = resource.observed {
            return Ok(if matches!(resource.goal, Goal::Mark) { Next::Done } else { stub.removal().into() });
        }
        let step = match (resource.goal, resource.live().zip(guest_of(resource))) {
            (Goal::Match(desired), None) => Some(self.create(resource, desired, diff)?),
            (Goal::Match(desired), Some((live, guest))) => {
                match (self.update_step(resource, desired, live, guest, diff), &guest.unready) {
                    (None, Some(unready)) => return unready.next(desired.lifecycle.timeout),
                    (step, _) => step,
                }
            }
            (Goal::Mark, Some((live, guest))) => self.mark(resource, live, guest),
            (Goal::Destroy(successor), Some((live, guest))) => Some(destroy(resource, live, guest, successor)),
            (Goal::Destroy(_), None) => cloud_init::tidy(resource),
            (Goal::Mark, None) | (Goal::Operate(_), _) => None,
        };
        let limit = resource.goal.desired().map_or(Lifecycle::default().timeout, |desired| desired.lifecycle.timeout);
        let held = guest_of(resource).map_or(Ok(None), |guest| ha::steps::gate(guest, step.as_ref(), limit))?;
        Ok(held.or(step.map(Next::from)).unwrap_or(Next::Done))
    }

    fn update_step(
        &self,
        resource: &GuestContext,
        desired: &Desired,
        live: &Live,
        guest: &Guest,
        diff: &Diff,
    ) -> Option<Step> {
        let protection = diff.attribute("protection");
        let protects =
            protection.is_some_and(|attribute| attribute.after.as_ref().and_then(Value::as_bool) == Some(true));
        let only = |attribute: Option<&AttributeDiff>| self.configure(resource, desired, guest, &[attribute?]);
        let ordinary: Vec<&AttributeDiff> =
            diff.attributes.iter().filter(|attribute| attribute.path != "protection").collect();
        let ends = diff.touches("template") || diff.touches("state") && !stays_up(resource, desired);
        let restart = || {
            let pending = self.awaits_restart(resource, live, guest);
            let reboot = || Some(unapplied::after_start(ha::steps::reboot(guest, desired.lifecycle.timeout)?));
            (resource.restart && guest.running && (pending || resource.memory.restart_wanted))
                .then(|| reboot().unwrap_or_else(|| shutdown(resource, guest, desired)))
        };
        if guest.sleep.is_some() && sleep::is_wanted_awake(resource.goal) {
            return Some(sleep::resume(guest));
        }
        self.mark(resource, live, guest)
            .or_else(|| only(protection.filter(|_| !protects)))
            .or_else(|| super::from_archive::remove_strays(self, resource, guest))
            .or_else(|| ha::steps::adjust(&self.schema, resource, desired, guest, diff))
            .or_else(|| {
                let stops =
                    ends || self.must_stop(guest, live, diff).is_some() || ha::is_going_down(resource, desired, guest);
                (guest.running && stops).then(|| Step { undoes: Some(STARTING), ..shutdown(resource, guest, desired) })
            })
            .or_else(|| self.migrate(resource, desired, guest, diff))
            .or_else(|| self.reshape_disk(resource, desired, live, guest, diff))
            .or_else(|| cloud_init::vacate(self, resource, desired, guest))
            .or_else(|| {
                let step = cloud_init::owe_iso(desired, diff, self.configure(resource, desired, guest, &ordinary)?);
                let unplugged = self.unplugged(resource, live, guest, diff);
                // A guest that is taken off a network might never become ready again.
                let comes_back = unplugged.contains(&Unplug::Replug) && !unplugged.contains(&Unplug::Nic);
                let step = if comes_back { step.remember(memory::owe_start) } else { step };
                Some(Step { disrupts: !unplugged.is_empty(), ..step })
            })
            .or_else(|| self.insert_iso(resource, desired, guest, diff))
            .or_else(|| super::tray::step(self, resource, desired, guest))
            .or_else(|| {
                let params = vec![("boot".to_owned(), guest.boot_repair.clone()?)];
                let step = self.config_step(guest, "putting its boot order back", params, false);
                Some(step.then_remember(|memory: &mut GuestMemory| memory.kept_from_boot = None))
            })
            .or_else(|| self.delete_disk(guest, diff))
            .or_else(|| diff.attribute("pool").map(|change| pool(guest, change)))
            .or_else(|| cloud_init::tidy(resource))
            .or_else(|| super::firewall::step(resource, desired, guest, diff))
            .or_else(restart)
            .or_else(|| diff.touches("template").then(|| template(resource, guest)))
            .or_else(|| only(protection))
            .or_else(|| {
                let wanted = diff.touches("state") || is_owed_up(resource);
                (!guest.running && wanted && stays_up(resource, desired)).then(|| unapplied::after_start(start(guest)))
            })
            .or_else(|| ha::steps::join(&self.schema, desired, guest, diff))
    }

    /// Writes the marker alone, keeping the notes as they are.
    fn mark(&self, resource: &GuestContext, live: &Live, guest: &Guest) -> Option<Step> {
        let param = match Marker::join(&guest.config.notes, resource.marker) {
            _ if live.marker.as_ref() == resource.marker => return None,
            text if text.is_empty() => ("delete".to_owned(), "description".to_owned()),
            text => ("description".to_owned(), text),
        };
        let label = if resource.marker.is_some() { "writing its marker" } else { "removing its marker" };
        Some(self.config_step(guest, label, vec![param], false).remember(memory::at_node(&guest.node)))
    }
}

/// Under HA a power call only files a request.
pub fn power(guest: &Guest, label: &str, action: &str) -> Step {
    let step = Step::new(label, Request::post(guest.path(&format!("/status/{action}"))));
    Step { lagging: guest.ha.manages, ..step.task(&guest.node, guest.vmid) }
}

pub fn start(guest: &Guest) -> Step {
    let step = power(guest, STARTING, "start").remember(memory::owe_start).remember(memory::no_destination);
    cloud_init::after_start(step)
}

/// A guest with a disk is asked to shut down and never cut off, since that could lose data.
pub fn ask_to_stop(guest: &Guest, timeout: Duration) -> Step {
    if !guest.has_disk() || guest.is_frozen {
        return power(guest, "stopping", "stop");
    }
    if guest.sleep == Some(Sleep::Paused) {
        return sleep::resume(guest);
    }
    let step = power(guest, "shutting down", "shutdown");
    Step { request: step.request.clone().with("timeout", timeout.as_secs().max(1)), ..step }
}

fn shutdown(resource: &GuestContext, guest: &Guest, desired: &Desired) -> Step {
    let step = ask_to_stop(guest, desired.lifecycle.timeout);
    // If it was to become a template and that is called off, it is owed a start too.
    let for_good = desired.attributes.text("state") == Some("stopped") && !resource.ignores("state");
    Step { disrupts: stays_up(resource, desired), ..if for_good { step } else { ha::steps::for_now(guest, step) } }
}

fn template(resource: &GuestContext, guest: &Guest) -> Step {
    let mut step =
        Step::new("making it a template", Request::post(guest.path("/template"))).task(&guest.node, guest.vmid);
    let storages =
        guest.config.volumes().filter_map(|drive| Some(Lock::storage(resource.cluster, &guest.node, drive.storage()?)));
    step.locks.extend(storages);
    // For a container Proxmox answers at once and names no task.
    Step { lagging: guest.guest_type == GuestType::Container, ..step.writing("template") }
}

fn pool(guest: &Guest, change: &AttributeDiff) -> Step {
    let name = |value: &Option<Value>| value.as_ref().and_then(Value::to_text).unwrap_or_default();
    let request = Request::put("/pools").with("vms", guest.vmid);
    let mut step = match &change.after {
        Some(_) => {
            let request =
                request.with("poolid", name(&change.after)).with_some("allow-move", change.before.as_ref().map(|_| 1));
            Step::new("joining its pool", request)
        }
        None => Step::new("leaving its pool", request.with("poolid", name(&change.before)).with("delete", 1)),
    };
    step.assumes.set("pool", change.after.clone().unwrap_or(Value::NULL));
    step.lock(Lock::user_config()).writing("pool")
}

fn destroy(resource: &GuestContext, live: &Live, guest: &Guest, successor: Successor) -> Step {
    let replacing = successor != Successor::None;
    let owned = |drive: &super::config::Drive| guest.owns(&drive.volume);
    // A purge would take it out of everyone's backup jobs.
    let keeps_jobs = successor == Successor::SameKey && resource.wrote("ha.enabled") && !guest.replicated;
    let mut step = if !guest.running && keeps_jobs && guest.ha.is_resource() {
        ha::steps::leave(guest)
    } else if !guest.running {
        let request = Request::delete(guest.path("")).with_some("purge", guest.needs_purge(successor).then_some(1));
        let storages = guest
            .config
            .volumes()
            .filter(owned)
            .filter_map(|d| Some(Lock::storage(resource.cluster, &guest.node, d.storage()?)));
        Step { locks: storages.collect(), ..Step::new("destroying", request).task(&guest.node, guest.vmid) }
    } else if guest.config.volumes().any(|drive| !drive.is_cdrom && !owned(&drive)) {
        // A volume outlives the guest, so it has to be left clean.
        ask_to_stop(guest, Lifecycle::default().timeout)
    } else {
        power(guest, "stopping", "stop")
    };
    if let Some(record) = resource.record.filter(|_| replacing) {
        let macs = macs::to_inherit(live, record);
        step = step.remember(move |memory: &mut GuestMemory| memory.inherited_macs.extend(macs.clone()));
    }
    // If the run dies here and the destruction is then called off, the guest is still owed a start.
    Step { disrupts: replacing, ..if guest.running { ha::steps::for_now(guest, step) } else { step } }
}
