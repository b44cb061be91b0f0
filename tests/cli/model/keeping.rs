//! What a guest keeps through a run: its NICs and disks, what its snapshots name, and being the only one of its address.

use super::audit::{Mandate, Stretch};
use super::cluster::{Guest, subject};
use super::owners::{Known, Owners, happened};
use super::tally::Tally;
use super::{Promise, Verdict, ensure};
use crate::support::Request;

impl Mandate<'_> {
    /// A running guest keeps its NICs and disks.
    pub fn audit_plugs(
        &self,
        known: &Known,
        old: &Guest,
        new: &Guest,
        stretch: &Stretch,
        tally: &mut Tally,
    ) -> Verdict {
        let vmid = old.vmid;
        // A config's digest does not cover the power state, so nothing guards a write against a start that overtakes it.
        let was_running = self.seen_cluster.guests.get(&vmid).is_some_and(Guest::is_running);
        let is_unforeseeable = stretch.overtaken == Some(vmid) && !was_running;
        let ran_throughout =
            old.is_running() && !is_unforeseeable && !happened(stretch.events, vmid, &["stop", "shutdown"]);
        for slot in old.config.keys().filter(|slot| ran_throughout && !new.config.contains_key(*slot)) {
            let what = match slot.trim_end_matches(char::is_numeric) {
                "net" => "a NIC",
                "scsi" | "mp" => "a disk",
                _ => continue,
            };
            ensure!(Promise::NoLoss, self.allows("--restart", vmid, known), "{slot} of {vmid} was unplugged unasked");
            tally.count("cut off with consent", what);
        }
        Ok(())
    }

    /// A new guest is not a second one of a guest that the stack has lost.
    pub fn audit_twin(&self, owners: &Owners, vmid: u32, address: &str) -> Verdict {
        // The plan cannot know of one that is estranged while the apply is under way.
        let is_missed = |(vmid, known): &(&u32, &Known)| {
            let seen = self.seen.guests.get(vmid).filter(|seen| seen.serial == known.serial);
            [Some(*known), seen].iter().all(|it| it.is_some_and(|it| it.is_missed_at(self.stack, address)))
        };
        let twin = owners.guests.iter().find(is_missed).map(|(vmid, _)| vmid);
        ensure!(Promise::NoTwin, twin.is_none(), "{vmid} was made as {address}, and is a twin of {twin:?}");
        Ok(())
    }
}

/// The volumes that a snapshot names stay.
pub fn audit_snapshots(known: &mut Known, old: &Guest, new: &Guest, stretch: &Stretch) -> Verdict {
    let vmid = old.vmid;
    // A migration may rename them.
    if old.node != new.node {
        known.snapshotted.clear();
    }
    let volumes = stretch.after.disks(vmid);
    let gone = known.snapshotted.iter().find(|volid| volumes.iter().all(|volume| volume.volid != **volid));
    ensure!(Promise::InUse, gone.is_none(), "{gone:?} was deleted, and a snapshot of {vmid} names it");
    // A disk that a snapshot may name is copied, not moved.
    let is_move = |write: &&Request| subject(write) == Some(vmid) && write.path.contains("/move_");
    if !old.snapshots.is_empty() {
        known.other_disks += stretch.writes.iter().filter(is_move).count();
    }
    Ok(())
}
