//! The changes that leave a guest less protected than it is. They need `--allow-destroy`.

use super::{Guests, firewall, slot_name};
use crate::model::Value;
use crate::resource::{AttributeDiff, Diff, Live, ResourceContext};

impl Guests {
    pub(super) fn weakenings(&self, resource: &ResourceContext, live: &Live, diff: &mut Diff) {
        // What a half-made clone has inherited protects nothing yet.
        if resource.is_fresh() {
            return;
        }
        let losses: Vec<String> =
            diff.attributes.iter().filter_map(|attribute| self.weakening(live, attribute)).collect();
        losses.into_iter().for_each(|loss| diff.lose(loss));
        firewall::weigh(diff);
    }

    fn weakening(&self, live: &Live, attribute: &AttributeDiff) -> Option<String> {
        let default = self.schema.field(&attribute.path).and_then(|field| Some(field.ty.read(field.default?)));
        let [before, after] = [&attribute.before, &attribute.after].map(|value| value.as_ref().or(default.as_ref()));
        let goes_off =
            before.and_then(Value::as_bool) == Some(true) && after.is_none_or(|value| value.as_bool() == Some(false));
        let slot = attribute.path.rsplit_once('.').map_or("", |(slot, _)| slot);
        let is_disk = live.attributes.has(&format!("{slot}.volume"));
        Some(match attribute.path.split('.').collect::<Vec<_>>()[..] {
            ["protection"] if goes_off => "Proxmox's guard against removing it or its disks".to_owned(),
            ["disks", _, "backup"] if goes_off && is_disk => format!("future backups of {}", slot_name(slot)),
            ["disks", _, "replicate"] if goes_off && is_disk => format!("the replication of {}", slot_name(slot)),
            ["networks", nic, "firewall"] if goes_off => format!("the firewall on {nic}"),
            _ => return None,
        })
    }
}
