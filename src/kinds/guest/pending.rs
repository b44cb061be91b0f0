//! Changes that are written and not yet in force, and the restarts and starts that follow from them.

use super::config::Guest;
use super::diff::stays_up;
use super::{Flavour, Guests, attach, disks, ha, is_owed_up, seed};
use crate::kinds::lifecycle::WaitFor;
use crate::kinds::{Case, Desired, Diff, LeafChange, Live};
use crate::schema::{Leaves, is_within};

impl Guests {
    /// Adds what follows from the guest's power state: pending changes, restarts, and starts that are owed.
    pub(super) fn power(&self, case: &Case, desired: &Desired, live: &Live, guest: &Guest, diff: &mut Diff) {
        let (mut ours, foreign) = self.pending(case, live, guest);
        diff.lingering.extend(ours.iter().filter(|leaf| leaf.after.is_none()).map(|leaf| leaf.path.clone()));
        disks::guard_moves(&ours, &foreign, diff);
        ours.retain(|leaf| !diff.touches(&leaf.path));
        let mut waiting: Vec<&str> = ours.iter().map(|leaf| leaf.path.as_str()).collect();
        waiting.extend(self.stale_paths(case, live, guest).into_iter().filter(|path| !is_rewritten(diff, path)));
        waiting.sort_unstable();
        waiting.dedup_by(|later, earlier| is_within(later, earlier));
        waiting.extend(seed::awaits_restart(case, guest).then_some("cloud_init"));
        let keeps_running = guest.running && stays_up(case, desired);
        let is_due = || !waiting.is_empty() || !foreign.is_empty() || self.leaves_pending(live, guest, diff);
        let restarts = keeps_running && case.restart && (is_due() || case.fact(super::RESTART_WANTED).is_some());
        if restarts {
            let what = if waiting.is_empty() {
                "the changes take".to_owned()
            } else {
                format!("the change of {} takes", waiting.join(", "))
            };
            diff.chores.push(format!("restart it, so that {what} effect"));
        } else if keeps_running && !waiting.is_empty() {
            diff.awaits_restart = true;
            diff.notes.push(format!("awaiting a restart: {}; pass --restart {}", waiting.join(", "), guest.vmid));
        }
        let owed = is_owed_up(case) && stays_up(case, desired);
        if owed && !guest.running && !diff.touches("state") {
            diff.chores.push("start it, which an earlier run did not get to".to_owned());
        } else if owed && guest.running && desired.lifecycle.wait_for != WaitFor::Running {
            diff.chores.push("wait until it is ready, which an earlier run did not see".to_owned());
        }
        ha::resume_restart(case, desired, guest, diff);
        if case.fact(crate::kinds::FRESH).is_some() && diff.is_empty() {
            diff.chores.push("finish creating it".to_owned());
        }
        let writes = !diff.is_empty() || live.marker.as_ref() != case.marker;
        let cycles = restarts
            || ha::is_going_down(case, desired, guest)
            || diff.touches("state")
            || owed && !guest.running
            || self.must_stop(guest, live, diff).is_some();
        diff.releases = attach::released(guest, diff, cycles);
        if cycles && keeps_running {
            diff.side_effects.push("state".to_owned());
        }
        if cycles || writes && self.applies_pending_on_write(guest) {
            diff.foreign = foreign;
        }
    }

    /// Whether a restart would put anything in force.
    pub(super) fn awaits_restart(&self, case: &Case, live: &Live, guest: &Guest) -> bool {
        let (ours, foreign) = self.pending(case, live, guest);
        let is_stale = seed::awaits_restart(case, guest) || !self.stale_paths(case, live, guest).is_empty();
        is_stale || !ours.is_empty() || !foreign.is_empty()
    }

    /// Whether a change merely writes a default out, or leaves one out.
    fn spells_default(&self, leaf: &LeafChange) -> bool {
        let default = self.schema.field(&leaf.path).and_then(|field| Some(field.ty.read(field.default?)));
        let [before, after] = [&leaf.before, &leaf.after].map(|value| value.as_ref().or(default.as_ref()));
        before == after
    }

    pub(super) fn applies_pending_on_write(&self, guest: &Guest) -> bool {
        self.flavour == Flavour::Vm && !guest.running
    }

    /// The changes that are written and not in force: pxctl's own, and those of others.
    pub(super) fn pending(&self, case: &Case, live: &Live, guest: &Guest) -> (Vec<LeafChange>, Vec<LeafChange>) {
        let Some(options) = &guest.config.in_force else { return Default::default() };
        let (now, then) =
            (self.flatten(options, &guest.config.notes), self.flatten(&guest.config.options, &guest.config.notes));
        let paths: std::collections::BTreeSet<&String> = now.keys().chain(then.keys()).collect();
        // A pending disk option carries the size of the moment when it was written.
        let changed = paths.into_iter().filter(|path| now.get(*path) != then.get(*path) && !path.ends_with(".size"));
        // The addresses of a pending NIC are written at once, and have no NIC until it is there.
        let changed = changed.filter(|path| !path.starts_with("extra.ipconfig"));
        let stated =
            |path: &str| case.goal.desired().is_some_and(|desired| desired.leaves.has(path) && !case.ignores(path));
        let own = |leaf: &LeafChange| {
            let slot = leaf.path.rsplit_once('.').map_or("", |(slot, _)| slot);
            let whole_slot = now.contains_key(slot) != live.leaves.contains_key(slot);
            let drive = slot == "cloud_init" && (stated(slot) || stated("networks"));
            let reset = leaf.after.is_none() && case.wrote(&leaf.path);
            stated(&leaf.path) || reset || drive || whole_slot && case.wrote(slot)
        };
        let change = |path: &String| {
            let marks =
                case.goal.desired().and_then(|d| d.leaves.get(path)).map(|value| value.marks).unwrap_or_default();
            let shown = |leaves: &Leaves| leaves.get(path).map(|value| value.clone().marked(marks));
            LeafChange::new(path, shown(&now), shown(&then))
        };
        let (ours, mut foreign): (Vec<_>, Vec<_>) = changed.map(change).partition(own);
        // Proxmox edits the boot order by itself when a device comes or goes.
        let is_ours = |device: &&str| {
            ours.iter().any(|leaf| leaf.path.split('.').nth(1) == Some(device) || then.text(&leaf.path) == Some(device))
        };
        // A device that was unplugged at once stays in the order until the next start, which changes nothing.
        let counts =
            |device: &&str| !is_ours(device) && (options.contains_key(*device) || guest.config.get(device).is_some());
        let [before, mut after] =
            [&now, &then].map(|leaves| leaves.texts("boot.order").into_iter().filter(counts).collect::<Vec<_>>());
        // It also appends a CD-ROM whose medium is written.
        let holds_our_medium = |slot: &str| {
            stated(&format!("disks.{slot}.cdrom")) || case.wrote(&format!("disks.{slot}")) || seed::is_in(case, slot)
        };
        while after.pop_if(|slot| !before.contains(slot) && holds_our_medium(slot)).is_some() {}
        let turns_windows = ours.iter().any(|leaf| leaf.path == "ostype")
            && then.text("ostype").is_some_and(|family| family.starts_with('w'));
        foreign.retain(|leaf| match leaf.path.as_str() {
            "boot.order" => before != after,
            "machine.type" if turns_windows && pins(now.text(&leaf.path), then.text(&leaf.path)) => false,
            _ => !self.spells_default(leaf),
        });
        (ours, foreign)
    }
}

/// Whether the diff changes `path`, or removes the slot that it is in.
fn is_rewritten(diff: &Diff, path: &str) -> bool {
    diff.leaves.iter().any(|leaf| leaf.is_within(path) || is_within(path, &leaf.path))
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
