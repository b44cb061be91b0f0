//! Options that a running guest has yet to see.
//!
//! Proxmox keeps most of them as pending changes. Some, such as a disk's `serial`, it stores as if they were in force.
//! So before each write that needs a restart, pxctl records the guest's process and the value that it runs with.

use super::config::Guest;
use super::{GuestType, Guests, cloud_init};
use crate::model::{Facts, Value};
use crate::resource::{AttributeDiff, Impact, Live, ResourceContext, Step};
use crate::schema::Attributes;

/// Prefix of the facts `in_force.PATH`. Each value is a process, and the digest of what that process has at `PATH`.
const IN_FORCE: &str = "in_force.";

impl Guests {
    /// Cloud-init has its own record, since some of its values cannot be read back.
    fn is_tracked(&self, path: &str) -> bool {
        self.option(path).is_some() && !(self.guest_type == GuestType::Vm && cloud_init::is_first_boot(path))
    }

    /// A value may be secret, so only its digest is kept.
    fn stamp(&self, resource: &ResourceContext, guest: &Guest, path: &str, value: Option<&Value>) -> String {
        let default = || self.schema.field(path).and_then(|field| Some(field.ty.read(field.default?)));
        let value = value.cloned().or_else(default).unwrap_or(Value::NULL);
        format!("{} {}", guest.process, resource.digests.of_value(&value))
    }

    fn leaves_in_force(&self, guest: &Guest) -> Attributes {
        self.flatten(guest.config.in_force.as_ref().unwrap_or(&guest.config.options), &guest.config.notes)
    }

    /// Whether a change merely puts back the value that the running guest has.
    pub(super) fn takes_back(&self, resource: &ResourceContext, guest: &Guest, attribute: &AttributeDiff) -> bool {
        if !self.is_tracked(&attribute.path) || attribute.after.as_ref().is_some_and(Value::is_unknown) {
            return false;
        }
        let stamp = |value| self.stamp(resource, guest, &attribute.path, value);
        match recorded(resource, guest, &attribute.path) {
            Some(recorded) => recorded == stamp(attribute.after.as_ref()),
            None if guest.config.in_force.is_none() => false,
            None => stamp(self.leaves_in_force(guest).get(&attribute.path)) == stamp(attribute.after.as_ref()),
        }
    }

    /// Records what the running guest has in place of those of `changes` that need a restart.
    pub(super) fn note_in_force(
        &self,
        resource: &ResourceContext,
        guest: &Guest,
        changes: &[&AttributeDiff],
        mut step: Step,
    ) -> Step {
        let in_force = self.leaves_in_force(guest);
        for AttributeDiff { path, impact, .. } in changes {
            if *impact == Impact::Restart && self.is_tracked(path) && recorded(resource, guest, path).is_none() {
                step = step.intend(format!("{IN_FORCE}{path}"), self.stamp(resource, guest, path, in_force.get(path)));
            }
        }
        step
    }

    /// The paths that pxctl has written since the guest's process began, and that only a later one will see.
    pub(super) fn stale_paths<'a>(&self, resource: &ResourceContext<'a>, live: &Live, guest: &Guest) -> Vec<&'a str> {
        let names = resource.record.into_iter().flat_map(|record| record.facts.keys());
        let is_stale = |path: &&str| {
            recorded(resource, guest, path)
                .is_some_and(|it| it != self.stamp(resource, guest, path, live.attributes.get(*path)))
        };
        names.filter_map(|name| name.strip_prefix(IN_FORCE)).filter(is_stale).collect()
    }

    pub(super) fn forget_seen(&self, resource: &ResourceContext, live: &Live, guest: &Guest, facts: &mut Facts) {
        let stale = self.stale_paths(resource, live, guest);
        facts.retain(|name, _| name.strip_prefix(IN_FORCE).is_none_or(|path| stale.contains(&path)));
    }
}

/// A start puts everything in force.
pub fn after_start(resource: &ResourceContext, step: Step) -> Step {
    let names = resource.record.into_iter().flat_map(|record| record.facts.keys());
    names.filter(|name| name.starts_with(IN_FORCE)).fold(step, Step::then_clear)
}

/// The fact about `path`, if it is about the process that runs now.
fn recorded<'a>(resource: &ResourceContext<'a>, guest: &Guest, path: &str) -> Option<&'a str> {
    let fact = resource.fact(&format!("{IN_FORCE}{path}")).filter(|_| guest.running)?;
    fact.split_once(' ').is_some_and(|(process, _)| process == guest.process).then_some(fact)
}
