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
    /// What its owner has declared and sent, and so may reset.
    pub written: BTreeSet<String>,
    /// The disk slots that its owner has declared.
    pub slots: BTreeSet<&'static str>,
    /// How many of its disks its owner did not make.
    pub other_disks: usize,
    /// Its owner made it, took it down or tried to start it, and has not finished since.
    pub may_start: bool,
    /// Its owner took it down or left it unstarted, and nobody has wanted it down.
    pub must_start: bool,
    /// An apply has finished with it, so its owner's state knows it whole.
    pub is_settled: bool,
    /// It was a stack's until its notes were replaced, or until it came back from a backup under this VMID.
    pub estranged: Option<Estranged>,
    /// Each stack that has owned it, with the address that its state may still know it by.
    pub former: BTreeSet<(Stack, String)>,
    /// The volumes that its snapshots name.
    pub snapshotted: BTreeSet<String>,
}

#[derive(Clone, Debug)]
pub struct Estranged {
    pub stack: Stack,
    pub addresses: BTreeSet<String>,
    /// The stack's state is sure to have it still, under that one address.
    pub is_remembered: bool,
}

impl Known {
    pub fn pass_to(&mut self, owner: Owner) {
        let snapshotted = std::mem::take(&mut self.snapshotted);
        let mut former = std::mem::take(&mut self.former);
        if let Owner::Stack(stack) = self.owner {
            former.extend(self.addresses.iter().map(|address| (stack, address.clone())));
        }
        *self = Self { serial: self.serial, owner, snapshotted, former, ..Self::default() };
    }

    /// It no longer proves whose it is.
    pub fn estrange(&mut self, guest: &Guest) {
        let estranged = match self.owner {
            // A container has no UUID. Without its marker and its VMID, there may be nothing to know it by.
            Owner::Nobody if guest.is_container() => {
                self.estranged.take().map(|estranged| Estranged { is_remembered: false, ..estranged })
            }
            Owner::Nobody => self.estranged.take(),
            Owner::Stack(stack) | Owner::Lost(stack) => {
                let is_remembered = self.owner == Owner::Stack(stack) && self.addresses.len() == 1 && self.is_settled;
                Some(Estranged { stack, addresses: self.addresses.clone(), is_remembered })
            }
        };
        self.pass_to(Owner::Nobody);
        self.estranged = estranged;
    }

    /// It is the restored backup of a guest that is gone.
    pub fn succeed(&mut self, guest: &Guest, mut original: Self) {
        original.estrange(guest);
        (self.estranged, self.former) = (original.estranged, original.former);
    }

    /// Whether it has no marker of its own, and was once that stack's at this address.
    pub fn was(&self, stack: Stack, address: &str) -> bool {
        let is_estranged = |it: &Estranged| it.stack == stack && it.addresses.contains(address);
        self.estranged.as_ref().is_some_and(is_estranged)
            || self.owner == Owner::Nobody && self.former.contains(&(stack, address.to_owned()))
    }

    /// Whether making this address anew would give it a twin.
    pub fn is_missed_at(&self, stack: Stack, address: &str) -> bool {
        self.estranged
            .as_ref()
            .is_some_and(|it| it.stack == stack && it.is_remembered && it.addresses.contains(address))
    }

    pub fn answers_to(&self, block: &Block) -> bool {
        [Some(block.address()), block.former_address()].iter().flatten().any(|it| self.addresses.contains(it))
    }

    /// The blocks of a stack's manifest that may mean this guest.
    pub fn blocks<'a>(&self, guest: &Guest, stack: Stack, manifest: &'a Manifest) -> Vec<&'a Block> {
        let named = [Owner::Stack(stack), Owner::Lost(stack)].contains(&self.owner);
        let means = |block: &&Block| block.vmid.map_or(named && self.answers_to(block), |vmid| vmid == guest.vmid);
        manifest.blocks.iter().filter(|block| block.container == guest.is_container()).filter(means).collect()
    }
}

#[derive(Clone, Default)]
pub struct Owners {
    pub guests: BTreeMap<u32, Known>,
    serials: usize,
    /// What a stack's state may hold about an address whose guest it has lost, and go on from if it takes one there.
    records: BTreeMap<(Stack, String), Known>,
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
            let (guest, earlier) = (&after.guests[vmid], before.guests.get(vmid));
            if earlier.is_some_and(|earlier| earlier.snapshots.len() < guest.snapshots.len()) {
                known.snapshotted.extend(after.attached(guest));
            } else if earlier.is_some_and(|earlier| earlier.node != guest.node) {
                // A move to another node may rename them.
                known.snapshotted.clear();
            }
        }
    }

    /// Before a run that may write. It may forget a guest whose block is gone.
    pub fn begin(&mut self, stack: Stack, manifest: &Manifest) {
        for estranged in self.guests.values_mut().filter_map(|known| known.estranged.as_mut()) {
            let is_declared = manifest.blocks.iter().any(|block| estranged.addresses.contains(&block.address()));
            estranged.is_remembered &= estranged.stack != stack || is_declared;
        }
    }

    /// The stack has another guest at this address now.
    pub fn stop_missing(&mut self, stack: Stack, address: &str) {
        for estranged in self.guests.values_mut().filter_map(|known| known.estranged.as_mut()) {
            estranged.is_remembered &= estranged.stack != stack || !estranged.addresses.contains(address);
        }
    }

    /// After a run, which may have recorded all that the model knows of the stack's guests.
    pub fn keep_records(&mut self, stack: Stack) {
        for known in self.guests.values().filter(|known| known.owner == Owner::Stack(stack)) {
            self.records.extend(known.addresses.iter().map(|address| ((stack, address.clone()), known.clone())));
        }
    }

    pub fn record(&self, stack: Stack, block: &Block) -> Option<&Known> {
        let addresses = [Some(block.address()), block.former_address()].into_iter().flatten();
        addresses.filter_map(|address| self.records.get(&(stack, address))).next()
    }

    pub fn lose_state(&mut self, stack: Stack) {
        self.begin(stack, &Manifest::default());
        for known in self.guests.values_mut().filter(|known| known.owner == Owner::Stack(stack)) {
            known.owner = Owner::Lost(stack);
        }
    }

    /// After an apply that left nothing to do.
    pub fn settle(&mut self, stack: Stack, manifest: &Manifest, cluster: &Snapshot) {
        for (vmid, known) in self.guests.iter_mut().filter(|(_, known)| known.owner == Owner::Stack(stack)) {
            let guest = &cluster.guests[vmid];
            known.addresses = guest.marker("address").map(str::to_owned).into_iter().collect();
            (known.may_start, known.must_start, known.is_settled) = (false, false, true);
            let stated: BTreeSet<_> =
                known.blocks(guest, stack, manifest).into_iter().flat_map(Block::leaves).collect();
            known.written.retain(|leaf| stated.contains(leaf) || !guest.awaiting_restart().is_empty());
        }
    }
}
