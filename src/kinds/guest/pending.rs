//! Changes that are written and not yet in force, and the restarts and starts that follow from them.

use super::config::Guest;
use super::diff::stays_up;
use super::readiness::WaitFor;
use super::{GuestContext, GuestType, Guests, attach, cloud_init, disks, ha, is_owed_up};
use crate::model::{Key, Remedy};
use crate::resource::{AttributeDiff, Desired, Diff, Live};
use crate::schema::{Attributes, is_within};

impl Guests {
    /// Adds what follows from the guest's power state: pending changes, restarts, and starts that are owed.
    pub(super) fn power(
        &self,
        resource: &GuestContext,
        desired: &Desired,
        live: &Live,
        guest: &Guest,
        diff: &mut Diff,
    ) {
        let (mut ours, foreign) = self.pending(resource, live, guest);
        diff.lingering
            .extend(ours.iter().filter(|attribute| attribute.after.is_none()).map(|attribute| attribute.path.clone()));
        disks::guard_moves(&ours, &foreign, diff);
        ours.retain(|attribute| !diff.touches(&attribute.path));
        let mut waiting: Vec<&str> = ours.iter().map(|attribute| attribute.path.as_str()).collect();
        waiting.extend(self.stale_paths(resource, live, guest).into_iter().filter(|path| !is_rewritten(diff, path)));
        waiting.sort_unstable();
        waiting.dedup_by(|later, earlier| is_within(later, earlier));
        waiting.extend(cloud_init::awaits_restart(resource, guest).then_some("cloud_init"));
        let keeps_running = guest.running && stays_up(resource, desired);
        let is_due = || !waiting.is_empty() || !foreign.is_empty() || self.leaves_pending(live, guest, diff);
        let restarts = keeps_running && resource.restart && (is_due() || resource.memory.restart_wanted);
        if restarts {
            let what = if waiting.is_empty() {
                "the changes take".to_owned()
            } else {
                format!("the change of {} takes", waiting.join(", "))
            };
            diff.pending_work.push(format!("restart it, so that {what} effect"));
        } else if keeps_running && !waiting.is_empty() {
            diff.awaits_restart = true;
            diff.note_with(
                format!("awaiting a restart: {}", waiting.join(", ")),
                Remedy::Restart(Key::guest(guest.vmid)),
            );
        }
        let owed = is_owed_up(resource) && stays_up(resource, desired);
        if owed && !guest.running && !diff.touches("state") {
            diff.pending_work.push("start it, which an earlier run did not get to".to_owned());
        } else if owed && guest.running && WaitFor::of(desired) != WaitFor::Running {
            diff.pending_work.push("wait until it is ready, which an earlier run did not see".to_owned());
        }
        ha::resume_restart(resource, desired, guest, diff);
        if resource.record.is_some_and(|record| record.memory.is_new) && diff.is_empty() {
            diff.pending_work.push("finish creating it".to_owned());
        }
        let writes = !diff.is_empty() || live.marker.as_ref() != resource.marker;
        let cycles = restarts
            || ha::is_going_down(resource, desired, guest)
            || diff.touches("state")
            || owed && !guest.running
            || self.must_stop(guest, live, diff).is_some();
        diff.detached_volumes = attach::detached(guest, diff, cycles);
        if cycles && keeps_running {
            diff.side_effects.push("state".to_owned());
        }
        if cycles || writes && self.applies_pending_on_write(guest) {
            diff.foreign = foreign;
        }
    }

    /// Whether a restart would put anything in force.
    pub(super) fn awaits_restart(&self, resource: &GuestContext, live: &Live, guest: &Guest) -> bool {
        let (ours, foreign) = self.pending(resource, live, guest);
        let is_stale =
            cloud_init::awaits_restart(resource, guest) || !self.stale_paths(resource, live, guest).is_empty();
        is_stale || !ours.is_empty() || !foreign.is_empty()
    }

    /// Whether a change merely writes a default out, or leaves one out.
    fn spells_default(&self, attribute: &AttributeDiff) -> bool {
        let default = self.schema.field(&attribute.path).and_then(|field| Some(field.ty.read(field.default?)));
        let [before, after] = [&attribute.before, &attribute.after].map(|value| value.as_ref().or(default.as_ref()));
        before == after
    }

    pub(super) fn applies_pending_on_write(&self, guest: &Guest) -> bool {
        self.guest_type == GuestType::Vm && !guest.running
    }

    /// The changes that are written and not in force: pxctl's own, and those of others.
    pub(super) fn pending(
        &self,
        resource: &GuestContext,
        live: &Live,
        guest: &Guest,
    ) -> (Vec<AttributeDiff>, Vec<AttributeDiff>) {
        let Some(options) = &guest.config.in_force else { return Default::default() };
        let (now, then) =
            (self.flatten(options, &guest.config.notes), self.flatten(&guest.config.options, &guest.config.notes));
        let paths: std::collections::BTreeSet<&String> = now.keys().chain(then.keys()).collect();
        // A pending disk option carries the size of the moment when it was written.
        let changed = paths.into_iter().filter(|path| now.get(*path) != then.get(*path) && !path.ends_with(".size"));
        // The addresses of a pending NIC are written at once, and have no NIC until it is there.
        let changed = changed.filter(|path| !path.starts_with("extra.ipconfig"));
        let declared = |path: &str| {
            resource.goal.desired().is_some_and(|desired| match resource.record {
                // A drain goes by what was last applied.
                Some(record) if desired.choices.only_moves => record.attributes.keys().any(|it| is_within(it, path)),
                _ => desired.attributes.has(path) && !resource.ignores(path),
            })
        };
        let own = |attribute: &AttributeDiff| {
            let slot = attribute.path.rsplit_once('.').map_or("", |(slot, _)| slot);
            let whole_slot = now.contains_key(slot) != live.attributes.contains_key(slot);
            let drive = slot == "cloud_init" && (declared(slot) || declared("networks"));
            let reset = attribute.after.is_none() && resource.wrote(&attribute.path);
            declared(&attribute.path) || reset || drive || whole_slot && resource.wrote(slot)
        };
        let change = |path: &String| {
            let marks = resource
                .goal
                .desired()
                .and_then(|d| d.attributes.get(path))
                .map(|value| value.marks)
                .unwrap_or_default();
            let shown = |attributes: &Attributes| attributes.get(path).map(|value| value.clone().marked(marks));
            AttributeDiff::new(path, shown(&now), shown(&then))
        };
        let (ours, mut foreign): (Vec<_>, Vec<_>) = changed.map(change).partition(own);
        // Proxmox edits the boot order by itself when a device comes or goes.
        let is_ours = |device: &&str| {
            ours.iter().any(|attribute| {
                attribute.path.split('.').nth(1) == Some(device) || then.text(&attribute.path) == Some(device)
            })
        };
        // A device that was unplugged at once stays in the order until the next start, which changes nothing.
        let counts =
            |device: &&str| !is_ours(device) && (options.contains_key(*device) || guest.config.get(device).is_some());
        let [before, mut after] = [&now, &then]
            .map(|attributes| attributes.texts("boot.order").into_iter().filter(counts).collect::<Vec<_>>());
        // It also appends a CD-ROM whose medium is written.
        let holds_our_medium = |slot: &str| {
            declared(&format!("disks.{slot}.cdrom"))
                || resource.wrote(&format!("disks.{slot}"))
                || cloud_init::is_in(resource, slot)
        };
        while after.pop_if(|slot| !before.contains(slot) && holds_our_medium(slot)).is_some() {}
        let turns_windows = ours.iter().any(|attribute| attribute.path == "ostype")
            && then.text("ostype").is_some_and(|family| family.starts_with('w'));
        foreign.retain(|attribute| match attribute.path.as_str() {
            "boot.order" => before != after,
            "machine.type" if turns_windows && pins(now.text(&attribute.path), then.text(&attribute.path)) => false,
            _ => !self.spells_default(attribute),
        });
        (ours, foreign)
    }
}

/// Whether the diff changes `path`, or removes the slot that it is in.
fn is_rewritten(diff: &Diff, path: &str) -> bool {
    diff.attributes.iter().any(|attribute| attribute.is_within(path) || is_within(path, &attribute.path))
}

/// Whether `after` is the chipset `before` with a version, as Proxmox writes it for a VM that becomes Windows.
fn pins(before: Option<&str>, after: Option<&str>) -> bool {
    let prefix = match before {
        None | Some("pc") => "pc-i440fx-",
        Some("q35") => "pc-q35-",
        Some(_) => return false,
    };
    after.is_some_and(|machine| machine.starts_with(prefix))
}
