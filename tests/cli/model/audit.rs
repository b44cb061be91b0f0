//! What a run did to the cluster, held against the model, its consents and its plan.

use std::collections::{BTreeMap, BTreeSet};

use super::cluster::{Event, Guest, Options, Snapshot, properties, property, subject};
use super::keeping::audit_snapshots;
use super::manifest::{Block, Manifest};
use super::owners::{Known, Owner, Owners, happened};
use super::plan::{Change, Plan};
use super::script::{STACKS, Stack};
use super::tally::Tally;
use super::{Promise, Verdict, ensure};
use crate::support::Request;

/// All that a run was told.
pub struct Mandate<'a> {
    pub stack: Stack,
    pub manifest: Manifest,
    pub plan: Option<&'a Plan>,
    /// Each as `--FLAG ID`.
    pub flags: Vec<String>,
    /// The model at the time of the plan. A consent is for the guest that had the VMID then.
    pub seen: Owners,
    pub seen_cluster: Snapshot,
    /// The guest that `state rm` names.
    pub releases: Option<u32>,
}

/// A stretch of time in which only that run was at work.
pub struct Stretch<'a> {
    pub before: &'a Snapshot,
    pub after: &'a Snapshot,
    pub events: &'a [Event],
    pub writes: &'a [Request],
    /// The VMID of a write that was on its way when the stretch began. Proxmox has to refuse it, if anyone does.
    pub overtaken: Option<u32>,
}

/// The options that differ. Within a property string that is on both sides, the keys that do.
fn differences(before: &Options, after: &Options) -> BTreeSet<String> {
    let mut leaves = BTreeSet::new();
    for name in before.keys().chain(after.keys()).filter(|name| before.get(*name) != after.get(*name)) {
        let has_keys = ["scsi", "mp", "rootfs", "net"].iter().any(|prefix| name.starts_with(prefix));
        match before.get(name).zip(after.get(name)).filter(|_| has_keys) {
            Some((old, new)) => {
                let (old, new) = (properties(old), properties(new));
                let keys = old.keys().chain(new.keys()).filter(|key| old.get(*key) != new.get(*key));
                leaves.extend(keys.map(|key| format!("{name}.{key}")));
            }
            None => _ = leaves.insert(name.clone()),
        }
    }
    leaves
}

fn option_of(leaf: &str) -> &str {
    leaf.split('.').next().unwrap()
}

impl Mandate<'_> {
    /// Checks the stretch, and brings the model up to date.
    pub fn audit(&self, owners: &mut Owners, stretch: &Stretch, tally: &mut Tally) -> Verdict {
        for (vmid, old) in &stretch.before.guests {
            let new = stretch.after.guests.get(vmid).filter(|_| !happened(stretch.events, *vmid, &["destroy"]));
            let known = owners.get(*vmid);
            let was_estranged = known.estranged.as_ref().is_some_and(|it| it.stack == self.stack && it.is_remembered);
            self.audit_guest(known, old, new, stretch)?;
            if was_estranged && known.owner == Owner::Stack(self.stack) {
                tally.count("taken back", if old.marker("vmid").is_some() { "restored" } else { "wiped" });
            }
            if let Some(new) = new {
                self.audit_plugs(known, old, new, stretch, tally)?;
                audit_snapshots(known, old, new, stretch)?;
            }
        }
        for vmid in owners.follow(stretch.after, stretch.events, Owner::Stack(self.stack)) {
            let guest = &stretch.after.guests[&vmid];
            let address = guest.marker("address").unwrap_or_default();
            self.audit_twin(owners, vmid, address)?;
            let known = owners.get(vmid);
            let block = self.manifest.blocks.iter().find(|block| block.address() == address);
            let stated = block.is_some_and(|block| block.vmid.map_or(!self.manifest.states(vmid), |it| it == vmid));
            ensure!(Promise::TruePlan, stated, "{vmid} was made as {address:?}, which the manifest does not ask for");
            let shown = self.shows(|change| change.address == address && change.creates());
            ensure!(Promise::TruePlan, shown, "{vmid} was made, which the plan did not show");
            known.addresses.insert(address.to_owned());
            known.may_start = true;
            known.must_start = !guest.is_running() && block.is_some_and(|block| block.state != Some("stopped"));
        }
        for (vmid, known) in owners.guests.iter_mut().filter(|(_, known)| known.owner == Owner::Stack(self.stack)) {
            self.note_work(known, &stretch.after.guests[vmid], stretch);
            let (disks, most) = (stretch.after.disks(*vmid).len(), known.other_disks + known.slots.len());
            ensure!(Promise::Killed, disks <= most, "{vmid} has {disks} disks, and nothing calls for more than {most}");
        }
        let addresses: Vec<_> = owners.of(self.stack).flat_map(|(_, known)| known.addresses.clone()).collect();
        addresses.iter().for_each(|address| owners.stop_missing(self.stack, address));
        owners.keep_records(self.stack);
        for volume in &stretch.after.volumes {
            let guest = stretch.after.guests.get(&volume.vmid);
            let mut texts = guest.into_iter().flat_map(|guest| guest.config.values().chain(guest.pending.values()));
            let attached = texts.any(|text| property(text, "") == Some(&volume.volid));
            let attached =
                attached || owners.guests.get(&volume.vmid).is_some_and(|it| it.snapshotted.contains(&volume.volid));
            ensure!(Promise::Killed, attached, "the volume {} is an orphan", volume.volid);
        }
        let locked = stretch.after.guests.values().find(|guest| guest.config.contains_key("lock"));
        ensure!(Promise::Killed, locked.is_none(), "a guest was left locked: {locked:?}");
        Ok(())
    }

    /// A run without a plan before it is held to the manifest alone.
    pub fn shows(&self, wanted: impl Fn(&Change) -> bool) -> bool {
        self.plan.is_none_or(|plan| plan.changes.iter().any(wanted))
    }

    pub fn allows(&self, flag: &str, vmid: u32, known: &Known) -> bool {
        let same = self.seen.guests.get(&vmid).is_some_and(|seen| seen.serial == known.serial);
        let mut ids = self.flags.iter().filter_map(|given| given.strip_prefix(flag)).map(str::trim);
        same && ids.any(|id| {
            let whole_stack = id == STACKS[self.stack] && ["--allow-destroy", "--restart"].contains(&flag);
            let block = self.manifest.blocks.iter().find(|block| block.address() == id);
            id == vmid.to_string()
                || whole_stack
                || block.is_some_and(|it| it.vmid == Some(vmid) || known.answers_to(it))
        })
    }

    fn audit_guest(&self, known: &mut Known, old: &Guest, new: Option<&Guest>, stretch: &Stretch) -> Verdict {
        let (vmid, owner) = (old.vmid, known.owner);
        let untouched = new == Some(old)
            && stretch.before.disks(vmid) == stretch.after.disks(vmid)
            && stretch.events.iter().all(|event| event.vmid != vmid);
        let mut blocks = known.blocks(old, self.stack, &self.manifest);
        if owner != Owner::Stack(self.stack) {
            let flags = if owner == Owner::Nobody { &["--adopt", "--overwrite"][..] } else { &["--take-over"] };
            let consents = flags.iter().any(|flag| self.allows(flag, vmid, known));
            // A VMID may be taken between the look and the create, which Proxmox then refuses.
            let is_newcomer = self.seen.guests.get(&vmid).is_none_or(|seen| seen.serial != known.serial);
            let rebuffed =
                |write: &Request| is_newcomer && write.status == 500 && write.path.split('/').nth(4).is_none();
            let sent = stretch.writes.iter().filter(|write| subject(write) == Some(vmid) && !rebuffed(write)).count();
            let quiet = sent <= usize::from(stretch.overtaken == Some(vmid));
            ensure!(
                Promise::Ownership,
                consents || untouched && quiet,
                "{vmid} belongs to {owner:?}, and was written to without consent: {:?}",
                new.map(|new| differences(&old.options(), &new.options()))
            );
            if untouched {
                return Ok(());
            }
            ensure!(Promise::Ownership, new.is_some(), "{vmid} was to be taken, and was destroyed");
            let mut changed = differences(&old.options(), &new.unwrap().options());
            let marked = changed.remove("description") && new.unwrap().marker("stack") == Some(STACKS[self.stack]);
            ensure!(Promise::Killed, marked, "{vmid} was changed before it was marked");
            let only_adopts = owner == Owner::Nobody && !self.allows("--overwrite", vmid, known);
            ensure!(Promise::Ownership, !only_adopts || changed.is_empty(), "--adopt {vmid} changed {changed:?}");
            known.pass_to(Owner::Stack(self.stack));
            // The consent was for taking it as this block, whose record may then say what to reset and what is owed.
            let address = new.unwrap().marker("address").unwrap_or_default();
            blocks.extend(self.manifest.blocks.iter().filter(|block| block.address() == address));
            for record in blocks.iter().filter_map(|block| self.seen.record(self.stack, block)) {
                known.written.extend(record.written.clone());
                known.may_start |= record.may_start;
            }
            known.other_disks = stretch.before.disks(vmid).len();
            known.addresses.extend(new.unwrap().marker("address").map(str::to_owned));
        }
        match new {
            _ if untouched => Ok(()),
            Some(new) => self.audit_update(known, &blocks, old, new, stretch),
            None => {
                ensure!(Promise::NoLoss, self.allows("--allow-destroy", vmid, known), "{vmid} was destroyed unasked");
                let shown = self.shows(|change| change.destroys(vmid));
                ensure!(Promise::TruePlan, shown, "{vmid} was destroyed, which the plan did not show");
                stretch.before.disks(vmid).iter().try_for_each(|disk| self.may_lose(known, vmid, &disk.volid))
            }
        }
    }

    fn may_lose(&self, known: &Known, vmid: u32, volid: &str) -> Verdict {
        ensure!(Promise::NoLoss, self.allows("--allow-destroy", vmid, known), "{volid} was deleted unasked");
        let shown = self.shows(|change| change.loses.iter().any(|loss| loss.starts_with(volid)));
        ensure!(Promise::TruePlan, shown, "{volid} was deleted, which the plan did not show");
        Ok(())
    }

    fn audit_update(
        &self,
        known: &mut Known,
        blocks: &[&Block],
        old: &Guest,
        new: &Guest,
        stretch: &Stretch,
    ) -> Verdict {
        let vmid = old.vmid;
        let is_new = self.seen.guests.get(&vmid).is_none_or(|seen| seen.serial != known.serial);
        let shows = |what: &str| is_new || self.shows(|change| change.vmid == Some(vmid) && change.shows(what));
        let listed = is_new || self.shows(|change| change.vmid == Some(vmid) || change.destroys(vmid));
        ensure!(Promise::TruePlan, listed, "{vmid} was changed, and is not in the plan");

        let stated: BTreeSet<String> = blocks.iter().flat_map(|block| block.leaves()).collect();
        let managed = |leaf: &String| stated.contains(leaf) || known.written.contains(leaf);
        let migrated = old.node != new.node;
        // Proxmox itself keeps the boot order and the list of detached disks, and names the volumes that it migrates.
        let follows = |leaf: &str| leaf == "boot" || leaf.starts_with("unused") || migrated && leaf.ends_with('.');
        let (mut changed, mut allocated) = (differences(&old.options(), &new.options()), 0);
        changed.retain(|leaf| leaf != "description" && !follows(leaf));
        // It also allocates a pending `STORAGE:SIZE` when that takes effect, which is judged below.
        for option in old.unallocated().filter(|option| !new.pending.contains_key(*option) && !managed(option)) {
            changed.retain(|leaf| *leaf != format!("{option}.") && *leaf != format!("{option}.size"));
            allocated += 1;
        }
        for leaf in &changed {
            ensure!(Promise::OnlyStated, managed(leaf), "{leaf} of {vmid} changed, and is not pxctl's to manage");
            ensure!(Promise::TruePlan, shows(option_of(leaf)), "{leaf} of {vmid} changed, which the plan did not show");
        }
        ensure!(Promise::OnlyStated, old.notes() == new.notes(), "the notes of {vmid} changed");
        let sent_away = blocks.iter().any(|block| block.node == Some(&new.node)) && shows("node");
        ensure!(Promise::OnlyStated, !migrated || sent_away, "{vmid} was migrated");
        let activated = |option: &&String| !new.awaiting_restart().contains(option) && !follows(option);
        let theirs = old.awaiting_restart().into_iter().filter(activated).find(|option| !managed(option));
        let goes = self.plan.is_some_and(|plan| plan.changes.iter().any(|change| change.destroys(vmid)))
            && self.allows("--allow-destroy", vmid, known);
        let may_activate = goes || self.allows("--overwrite", vmid, known);
        ensure!(Promise::OnlyStated, theirs.is_none() || may_activate, "someone's pending {theirs:?} took effect");

        let says = |state: &str| blocks.iter().any(|block| block.state == Some(state));
        let restarts = self.allows("--restart", vmid, known);
        if happened(stretch.events, vmid, &["stop", "shutdown"]) {
            ensure!(Promise::NoLoss, says("stopped") || restarts || goes, "{vmid} was interrupted");
            ensure!(Promise::TruePlan, shows("state") || restarts || goes, "{vmid} was stopped, unlike in the plan");
            known.must_start = !says("stopped");
        } else if !old.is_running() && new.is_running() {
            ensure!(Promise::OnlyStated, says("running") || known.may_start, "{vmid} was started");
        }
        known.must_start &= !new.is_running();
        known.other_disks += allocated;

        self.audit_disks(known, old, new, stretch)?;
        if new.marker("stack") != Some(STACKS[self.stack]) {
            let shown = self.shows(|change| change.vmid == Some(vmid) && change.action == "forget");
            let released = self.releases == Some(vmid) || old.marker("retain") == Some("1") || self.plan.is_some();
            ensure!(Promise::Killed, shown && released, "{vmid} has lost its marker");
            known.pass_to(Owner::Nobody);
        }
        Ok(())
    }

    /// A volume that goes has to have been moved, and none shrinks.
    fn audit_disks(&self, known: &Known, old: &Guest, new: &Guest, stretch: &Stretch) -> Verdict {
        let [before, after] = [stretch.before, stretch.after].map(|cluster| {
            cluster.disks(old.vmid).into_iter().map(|it| (it.volid.as_str(), it.size)).collect::<BTreeMap<_, _>>()
        });
        let options = new.options();
        for (slot, text) in old.config.iter().chain(&old.pending) {
            let Some((volid, size)) = property(text, "").and_then(|volid| before.get_key_value(volid)) else {
                continue;
            };
            // A detached volume may be attached again, and then moved from its new slot.
            let mut sent = stretch.writes.iter().flat_map(|write| &write.params);
            let again = sent.find(|(_, value)| value.as_str().is_some_and(|text| property(text, "") == Some(volid)));
            let slot = again.filter(|_| slot.starts_with("unused")).map_or(slot, |(slot, _)| slot);
            let moved = stretch.writes.iter().any(|write| {
                let names_slot = write.param("disk").or(write.param("volume")) == Some(slot);
                subject(write) == Some(old.vmid)
                    && (write.path.contains("/move_") && names_slot || old.node != new.node)
            });
            let heir = options.get(slot).and_then(|text| after.get(property(text, "")?)).filter(|_| moved);
            // A moved volume's name may go straight to the next that is moved.
            match heir.or(after.get(volid)) {
                Some(now) => ensure!(Promise::NoLoss, now >= size, "{volid} has shrunk"),
                None => {
                    self.may_lose(known, old.vmid, volid)?;
                    ensure!(Promise::OnlyStated, !slot.ends_with('5'), "{volid} was the administrator's");
                }
            }
        }
        Ok(())
    }

    /// What a run may have recorded about one of its guests, whether or not its requests took effect.
    fn note_work(&self, known: &mut Known, guest: &Guest, stretch: &Stretch) {
        let blocks = known.blocks(guest, self.stack, &self.manifest);
        let writes: Vec<_> = stretch.writes.iter().filter(|write| subject(write) == Some(guest.vmid)).collect();
        let sent = |leaf: &String| {
            let names = |write: &&Request| {
                let slot = write.param("disk").or(write.param("volume"));
                write.params.contains_key(option_of(leaf)) || slot == Some(option_of(leaf))
            };
            writes.iter().any(names)
        };
        known.written.extend(blocks.iter().flat_map(|block| block.leaves()).filter(sent));
        known.slots.extend(blocks.iter().flat_map(|block| block.stated_disks()).map(|(slot, _)| slot));
        if !writes.is_empty() {
            known.addresses.extend(blocks.iter().map(|block| block.address()));
            known.must_start &= blocks.iter().all(|block| block.state != Some("stopped"));
        }
        known.may_start |= writes.iter().any(|write| write.path.contains("/status/"));
    }
}
