//! The model: who owns each guest, and what its owner may do to it. It follows from who made a guest and from the
//! consents that were given. It never reads a state, and a marker alone makes nobody an owner.

use std::collections::{BTreeMap, BTreeSet};

use super::cluster::{Event, Guest, Snapshot};
use super::manifest::{Block, Manifest};
use super::script::Stack;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Owner {
    #[default]
    Nobody,
    Stack(Stack),
    /// It was that stack's until the state was lost.
    Lost(Stack),
}

#[derive(Clone, Debug, Default)]
pub struct Known {
    /// Tells apart the guests that have had one VMID.
    pub serial: usize,
    pub owner: Owner,
    /// Its address. After an interrupted move, each that it may have.
    pub addresses: BTreeSet<String>,
    /// What its owner has stated and sent, and so may reset.
    pub written: BTreeSet<String>,
    /// The disk slots that its owner has stated.
    pub slots: BTreeSet<&'static str>,
    /// How many of its disks its owner did not make.
    pub other_disks: usize,
    /// Its owner made it, took it down or tried to start it, and has not finished since.
    pub may_start: bool,
    /// Its owner took it down or left it unstarted, and nobody has wanted it down.
    pub must_start: bool,
}

impl Known {
    pub fn pass_to(&mut self, owner: Owner) {
        *self = Self { serial: self.serial, owner, ..Self::default() };
    }

    pub fn answers_to(&self, block: &Block) -> bool {
        [Some(block.address()), block.former_address()].iter().flatten().any(|it| self.addresses.contains(it))
    }

    /// The blocks of a stack's manifest that may mean this guest.
    pub fn blocks<'a>(&self, guest: &Guest, stack: Stack, manifest: &'a Manifest) -> Vec<&'a Block> {
        let named = [Owner::Stack(stack), Owner::Lost(stack)].contains(&self.owner);
        let means = |block: &&Block| block.vmid.map_or(named && self.answers_to(block), |vmid| vmid == guest.vmid);
        manifest.0.iter().filter(|block| block.container == guest.is_container()).filter(means).collect()
    }
}

#[derive(Clone, Default)]
pub struct Owners {
    pub guests: BTreeMap<u32, Known>,
    serials: usize,
}

pub fn happened(events: &[Event], vmid: u32, names: &[&str]) -> bool {
    events.iter().any(|event| event.vmid == vmid && names.contains(&event.event.as_str()))
}

impl Owners {
    pub fn get(&mut self, vmid: u32) -> &mut Known {
        self.guests.get_mut(&vmid).unwrap()
    }

    pub fn of(&self, stack: Stack) -> impl Iterator<Item = (u32, &Known)> + Clone {
        self.guests
            .iter()
            .filter(move |(_, known)| known.owner == Owner::Stack(stack))
            .map(|(vmid, known)| (*vmid, known))
    }

    /// Drops the guests that are gone, and gives the new ones to whoever was at work. Returns those.
    pub fn follow(&mut self, after: &Snapshot, events: &[Event], maker: Owner) -> Vec<u32> {
        self.guests.retain(|vmid, _| after.guests.contains_key(vmid) && !happened(events, *vmid, &["destroy"]));
        let new: Vec<u32> = after.guests.keys().copied().filter(|vmid| !self.guests.contains_key(vmid)).collect();
        for vmid in &new {
            self.serials += 1;
            self.guests.insert(*vmid, Known { serial: self.serials, owner: maker, ..Known::default() });
        }
        new
    }

    pub fn follow_administrator(&mut self, before: &Snapshot, after: &Snapshot, events: &[Event]) {
        self.follow(after, events, Owner::Nobody);
        for (vmid, known) in &mut self.guests {
            known.other_disks += after.disks(*vmid).len().saturating_sub(before.disks(*vmid).len());
            known.must_start &= !happened(events, *vmid, &["start", "stop"]);
        }
    }

    pub fn lose_state(&mut self, stack: Stack) {
        for known in self.guests.values_mut().filter(|known| known.owner == Owner::Stack(stack)) {
            known.owner = Owner::Lost(stack);
        }
    }

    /// After an apply that left nothing to do.
    pub fn settle(&mut self, stack: Stack, manifest: &Manifest, cluster: &Snapshot) {
        for (vmid, known) in self.guests.iter_mut().filter(|(_, known)| known.owner == Owner::Stack(stack)) {
            let guest = &cluster.guests[vmid];
            known.addresses = guest.marker("address").map(str::to_owned).into_iter().collect();
            (known.may_start, known.must_start) = (false, false);
            let stated: BTreeSet<_> =
                known.blocks(guest, stack, manifest).into_iter().flat_map(Block::leaves).collect();
            known.written.retain(|leaf| stated.contains(leaf) || !guest.awaiting_restart().is_empty());
        }
    }
}
