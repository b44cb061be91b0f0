//! The changes that leave a guest less protected than it is. They need `--allow-destroy`.

use super::{Guests, firewall, slot_name};
use crate::kinds::{Case, Diff, LeafChange, Live};
use crate::model::Value;

impl Guests {
    pub(super) fn weakenings(&self, case: &Case, live: &Live, diff: &mut Diff) {
        // What a half-made clone has inherited protects nothing yet.
        if case.is_fresh() {
            return;
        }
        let losses: Vec<String> = diff.leaves.iter().filter_map(|leaf| self.weakening(live, leaf)).collect();
        losses.into_iter().for_each(|loss| diff.lose(loss));
        firewall::weigh(diff);
    }

    fn weakening(&self, live: &Live, leaf: &LeafChange) -> Option<String> {
        let default = self.schema.field(&leaf.path).and_then(|field| Some(field.ty.read(field.default?)));
        let [before, after] = [&leaf.before, &leaf.after].map(|value| value.as_ref().or(default.as_ref()));
        let goes_off =
            before.and_then(Value::as_bool) == Some(true) && after.is_none_or(|value| value.as_bool() == Some(false));
        let slot = leaf.path.rsplit_once('.').map_or("", |(slot, _)| slot);
        let is_disk = live.leaves.has(&format!("{slot}.volume"));
        Some(match leaf.path.split('.').collect::<Vec<_>>()[..] {
            ["protection"] if goes_off => "Proxmox's guard against removing it or its disks".to_owned(),
            ["disks", _, "backup"] if goes_off && is_disk => format!("future backups of {}", slot_name(slot)),
            ["disks", _, "replicate"] if goes_off && is_disk => format!("the replication of {}", slot_name(slot)),
            ["networks", nic, "firewall"] if goes_off => format!("the firewall on {nic}"),
            _ => return None,
        })
    }
}
