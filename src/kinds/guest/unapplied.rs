//! Options that a running guest has yet to see.
//!
//! Proxmox keeps most of them as pending changes. Some, such as a disk's `serial`, it stores as if they were in force.
//! So before each write that needs a restart, pxctl records the guest's process and the value that it runs with.

use super::config::Guest;
use super::memory::ValueInForce;
use super::{GuestContext, GuestMemory, GuestType, Guests, cloud_init};
use crate::model::Value;
use crate::resource::{AttributeDiff, Impact, Live, Step};
use crate::schema::Attributes;

impl Guests {
    /// Cloud-init has its own record, since some of its values cannot be read back.
    fn is_tracked(&self, path: &str) -> bool {
        self.option(path).is_some() && !(self.guest_type == GuestType::Vm && cloud_init::is_first_boot(path))
    }

    /// `value` as the guest's present process would have it.
    fn stamp(&self, resource: &GuestContext, guest: &Guest, path: &str, value: Option<&Value>) -> ValueInForce {
        let default = || self.schema.field(path).and_then(|field| Some(field.ty.read(field.default?)));
        let value = value.cloned().or_else(default).unwrap_or(Value::NULL);
        ValueInForce { process: guest.process.clone(), digest: resource.digests.of_value(&value) }
    }

    pub(super) fn attributes_in_force(&self, guest: &Guest) -> Attributes {
        self.flatten(guest.config.current(), &guest.config.notes)
    }

    /// Whether a change merely puts back the value that the running guest has.
    pub(super) fn takes_back(&self, resource: &GuestContext, guest: &Guest, attribute: &AttributeDiff) -> bool {
        if !self.is_tracked(&attribute.path) || attribute.after.as_ref().is_some_and(Value::is_unknown) {
            return false;
        }
        let stamp = |value| self.stamp(resource, guest, &attribute.path, value);
        match recorded(resource, guest, &attribute.path) {
            Some(recorded) => *recorded == stamp(attribute.after.as_ref()),
            None if guest.config.in_force.is_none() => false,
            None => stamp(self.attributes_in_force(guest).get(&attribute.path)) == stamp(attribute.after.as_ref()),
        }
    }

    /// Records what the running guest has in place of those of `changes` that need a restart.
    pub(super) fn note_in_force(
        &self,
        resource: &GuestContext,
        guest: &Guest,
        changes: &[&AttributeDiff],
        mut step: Step,
    ) -> Step {
        let in_force = self.attributes_in_force(guest);
        for AttributeDiff { path, impact, .. } in changes {
            if *impact == Impact::Restart && self.is_tracked(path) && recorded(resource, guest, path).is_none() {
                let (path, value) = (path.clone(), self.stamp(resource, guest, path, in_force.get(path)));
                step = step
                    .remember(move |memory: &mut GuestMemory| _ = memory.in_force.insert(path.clone(), value.clone()));
            }
        }
        step
    }

    /// The paths that pxctl has written since the guest's process began, and that only a later one will see.
    pub(super) fn stale_paths<'a>(&self, resource: &GuestContext<'a>, live: &Live, guest: &Guest) -> Vec<&'a str> {
        let is_stale = |path: &&str| {
            recorded(resource, guest, path)
                .is_some_and(|it| *it != self.stamp(resource, guest, path, live.attributes.get(*path)))
        };
        resource.memory.in_force.keys().map(String::as_str).filter(is_stale).collect()
    }
}

/// A start puts everything in force.
pub fn after_start(step: Step) -> Step {
    step.then_remember(|memory: &mut GuestMemory| memory.in_force.clear())
}

/// What is recorded for `path`, if that is about the process that runs now.
fn recorded<'a>(resource: &GuestContext<'a>, guest: &Guest, path: &str) -> Option<&'a ValueInForce> {
    resource.memory.in_force.get(path).filter(|value| guest.running && value.process == guest.process)
}
