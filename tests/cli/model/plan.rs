//! A plan, held against the model: all that it says has to be so, and all that it leaves out has to be in order.

use serde::Deserialize;

use super::cluster::{Guest, Snapshot};
use super::manifest::{Block, Manifest};
use super::objects::{Claims, Object};
use super::owners::{Known, Owner, Owners};
use super::script::Stack;
use super::{Promise, Verdict, ensure};
use crate::support::Value;

#[derive(Default, Deserialize)]
pub struct Plan {
    /// It ended with an error, and showed nothing.
    #[serde(skip)]
    pub is_rejected: bool,
    pub approval: Option<String>,
    pub changes: Vec<Change>,
}

#[derive(Deserialize)]
pub struct Change {
    pub address: String,
    pub action: String,
    pub vmid: Option<u32>,
    #[serde(default)]
    pub reason: String,
    pub needs: Vec<String>,
    pub attributes: Vec<Attribute>,
    #[serde(default)]
    pub loses: Vec<String>,
}

#[derive(Deserialize)]
pub struct Attribute {
    pub path: String,
    before: Value,
}

impl Change {
    /// `None` for a guest.
    pub fn object(&self) -> Option<Object> {
        Object::at(&self.address)
    }

    fn needs(&self, flag: &str) -> bool {
        self.needs.iter().any(|need| need.starts_with(flag))
    }

    /// No flag settles it.
    pub fn is_stuck(&self) -> bool {
        self.action == "conflict" && self.needs.is_empty()
    }

    pub fn is_removal(&self) -> bool {
        ["destroy", "forget"].contains(&self.action.as_str())
    }

    pub fn creates(&self) -> bool {
        ["create", "replace"].contains(&self.action.as_str()) || self.needs("--replace")
    }

    pub fn destroys(&self, vmid: u32) -> bool {
        self.loses.iter().any(|loss| loss.ends_with(&format!("itself, VMID {vmid}")))
    }

    /// Whether it shows a change of this option of Proxmox's.
    pub fn shows(&self, option: &str) -> bool {
        let name = if ["cipassword", "ide2"].contains(&option) { "cloud_init" } else { option };
        self.attributes.iter().any(|attribute| attribute.path.split('.').take(2).any(|part| part == name))
    }
}

impl std::fmt::Display for Change {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} {}{}", self.action, self.address, self.vmid.map(|vmid| format!(" {vmid}")).unwrap_or_default())
    }
}

/// All that a plan was made from.
pub struct Facts<'a> {
    pub stack: Stack,
    pub manifest: &'a Manifest,
    pub cluster: &'a Snapshot,
    pub owners: &'a Owners,
    pub claims: &'a Claims,
    pub flags: &'a [String],
}

impl Facts<'_> {
    pub fn judge(&self, plan: &Plan) -> Verdict {
        self.judge_objects(plan)?;
        for change in plan.changes.iter().filter(|change| change.object().is_none()) {
            self.is_true(change)?;
            self.makes_no_twin(change)?;
        }
        for block in &self.manifest.blocks {
            let listed = plan.changes.iter().any(|change| change.address == block.address() && !change.is_removal());
            if !listed {
                self.is_in_order(block)?;
            }
        }
        for (vmid, known) in self.owners.of(self.stack) {
            let listed = |change: &Change| {
                change.vmid == Some(vmid) || change.destroys(vmid) || change.is_stuck() && self.concerns(change, known)
            };
            let meant =
                self.manifest.blocks.iter().any(|block| self.holder(block).is_some_and(|guest| guest.vmid == vmid));
            let orphan = !meant && !plan.changes.iter().any(listed);
            ensure!(Promise::Killed, !orphan, "{vmid} is an orphan: this stack owns it, and has lost sight of it");
        }
        Ok(())
    }

    fn block(&self, change: &Change) -> Option<&Block> {
        self.manifest.blocks.iter().find(|block| block.address() == change.address)
    }

    fn concerns(&self, change: &Change, known: &Known) -> bool {
        known.addresses.contains(&change.address) || self.block(change).is_some_and(|block| known.answers_to(block))
    }

    /// The stack's guest that is marked with this block's address.
    fn holder(&self, block: &Block) -> Option<&Guest> {
        let guests = self.owners.of(self.stack).map(|(vmid, _)| &self.cluster.guests[&vmid]);
        guests
            .filter(|guest| block.vmid.is_none_or(|vmid| vmid == guest.vmid))
            .find(|guest| guest.marker("address") == Some(&block.address()))
    }

    fn is_in_order(&self, block: &Block) -> Verdict {
        let (address, holder) = (block.address(), self.holder(block));
        ensure!(Promise::TruePlan, holder.is_some(), "the plan leaves out {address}, which has no guest of this stack");
        let guest = holder.unwrap();
        let mismatch = block.mismatch(guest, self.cluster);
        ensure!(Promise::TruePlan, mismatch.is_none(), "the plan leaves out {address}, which differs in {mismatch:?}");
        let known = &self.owners.guests[&guest.vmid];
        let left_down = known.must_start && !guest.is_running() && block.state != Some("stopped");
        ensure!(Promise::Killed, !left_down, "{address} was left down, and the plan does not start it");
        Ok(())
    }

    fn is_true(&self, change: &Change) -> Verdict {
        let occupant = change.vmid.and_then(|vmid| self.cluster.guests.get(&vmid).zip(self.owners.guests.get(&vmid)));
        let owner = occupant.map(|(_, known)| known.owner);
        let ours = owner == Some(Owner::Stack(self.stack));
        let asks = |flag: &str| change.needs(flag) || self.flags.iter().any(|given| given.starts_with(flag));
        let takes = match owner {
            Some(Owner::Nobody) => asks("--adopt") || asks("--overwrite"),
            _ => owner.is_some() && !ours && asks("--take-over"),
        };
        let matches =
            || self.block(change).zip(occupant).is_some_and(|(b, (g, _))| b.mismatch(g, self.cluster).is_none());
        let (promise, holds) = match change.action.as_str() {
            "create" => (Promise::TruePlan, owner.is_none()),
            "update" | "destroy" => (Promise::Ownership, ours),
            "move" => (Promise::Ownership, ours && matches()),
            "replace" => (Promise::Ownership, ours || owner.is_none()),
            "adopt" => (Promise::Ownership, takes && matches()),
            "overwrite" => (Promise::Ownership, takes || ours && asks("--overwrite")),
            "forget" => (Promise::Killed, !ours || change.reason.contains("is retained")),
            "conflict" if change.is_stuck() => (Promise::TruePlan, self.is_contested(change)),
            "conflict" => (Promise::Ownership, takes || owner.is_none() && asks("--replace")),
            _ => (Promise::Killed, false),
        };
        ensure!(promise, holds, "the plan says `{change}` ({}), and the owner there is {owner:?}", change.reason);
        if let Some(block) = self.block(change).filter(|_| change.action == "create") {
            let is_twin = |(vmid, known): &(&u32, &Known)| {
                let named = self.cluster.guests[vmid].marker("address") == Some(&change.address);
                let lost = known.owner == Owner::Lost(self.stack) && block.vmid.is_none();
                named && (lost || known.owner == Owner::Stack(self.stack) && known.addresses.len() == 1)
            };
            let twin = self.owners.guests.iter().find(is_twin).map(|(vmid, _)| vmid);
            ensure!(Promise::Killed, twin.is_none(), "`{change}` would be a duplicate of {twin:?}");
        }
        for (attribute, (guest, _)) in change.attributes.iter().filter_map(|it| Some((it, occupant?))) {
            let actual = match attribute.path.as_str() {
                "state" => Value::from(guest.status.as_str()),
                "node" => Value::from(guest.node.as_str()),
                "cores" => guest.options().get("cores").map_or(Value::Null, |cores| cores.parse().unwrap()),
                _ => continue,
            };
            let Attribute { path, before } = attribute;
            ensure!(
                Promise::TruePlan,
                *before == actual,
                "`{change}` says that {path} is {before}, but it is {actual}"
            );
        }
        Ok(())
    }

    /// An estranged guest is a collision that names it. Unless its block declares another VMID, one consent takes it back.
    fn makes_no_twin(&self, change: &Change) -> Verdict {
        let Some(block) = self.block(change).filter(|_| !change.is_removal()) else { return Ok(()) };
        let missed = self.owners.guests.iter().find(|(_, known)| known.is_missed_at(self.stack, &change.address));
        let Some((&vmid, _)) = missed.filter(|(vmid, _)| self.cluster.guests[vmid].is_container() == block.container)
        else {
            return Ok(());
        };
        ensure!(Promise::NoTwin, !change.creates(), "`{change}` would be a twin of {vmid}");
        if block.vmid == Some(vmid) || block.vmid.is_none() && !self.manifest.states(vmid) {
            let takes = |flag: &&String| ["--adopt", "--overwrite"].iter().any(|it| **flag == format!("{it} {vmid}"));
            let consents = change.needs.iter().chain(self.flags).filter(takes).count();
            let is_offered = change.vmid == Some(vmid) && consents > 0 || change.is_stuck();
            ensure!(Promise::NoTwin, is_offered, "`{change}` does not offer to take back {vmid}");
        }
        Ok(())
    }

    /// Whether the plan would delete or move a disk of a guest that has snapshots.
    pub fn is_held_by_snapshot(&self, change: &Change) -> bool {
        let guest = change.vmid.and_then(|vmid| self.cluster.guests.get(&vmid));
        guest.is_some_and(|guest| !guest.snapshots.is_empty()) && change.reason.contains("snapshot")
    }

    /// Whether a block has gone whose guest is still there without its marker, while one of its kind has no guest.
    fn may_have_been_renamed(&self, change: &Change) -> bool {
        let was_it = |known: &Known| known.was(self.stack, &change.address);
        let is_heir =
            |block: &Block| block.container == change.address.starts_with("container.") && self.holder(block).is_none();
        self.owners.guests.values().any(was_it) && self.manifest.blocks.iter().any(is_heir)
    }

    /// Whether the model too sees a conflict that only a changed manifest settles.
    fn is_contested(&self, change: &Change) -> bool {
        let Some(block) = self.block(change) else { return self.may_have_been_renamed(change) };
        let occupant = block.vmid.and_then(|vmid| self.cluster.guests.get(&vmid));
        let claimants = |vmid: u32, known: &Known| {
            self.manifest.blocks.iter().filter(|block| block.vmid == Some(vmid) || known.answers_to(block)).count()
        };
        let own = || self.owners.of(self.stack).filter(|(_, known)| known.answers_to(block));
        let others = [Owner::Stack(self.stack), Owner::Lost(self.stack)];
        let at_stake = change.vmid.and_then(|vmid| Some((vmid, self.owners.guests.get(&vmid)?)));
        let is_estranged_elsewhere = |(vmid, known): (&u32, &Known)| {
            let addresses = [Some(block.address()), block.former_address()];
            let is_out_of_reach = block.vmid.map_or(self.manifest.states(*vmid), |stated| stated != *vmid);
            is_out_of_reach && addresses.iter().flatten().any(|address| known.was(self.stack, address))
        };
        let is_missed_by_another = |known: &Known| {
            let mut others = self.manifest.blocks.iter().filter(|other| *other != block).map(Block::address);
            let estranged = known.estranged.as_ref().filter(|it| it.stack == self.stack);
            estranged.is_some_and(|it| others.any(|address| it.addresses.contains(&address)))
        };
        self.is_held_by_snapshot(change)
            || at_stake.is_some_and(|(_, known)| is_missed_by_another(known))
            || self.owners.guests.iter().any(is_estranged_elsewhere)
            || occupant.is_some_and(|guest| guest.is_container() != block.container)
            || occupant.is_some_and(|guest| own().any(|(vmid, _)| vmid != guest.vmid))
            || own().chain(at_stake.filter(|(_, it)| others.contains(&it.owner))).any(|(id, it)| claimants(id, it) > 1)
    }
}
