//! Which guests went down, and how many at once.

use std::collections::BTreeMap;

use super::Happening;
use super::timeline::Names;
use crate::model::Address;
use crate::sandbox::Power;

/// A guest that was running and stopped.
pub struct Outage {
    /// Its VMID.
    pub id: u32,
    pub address: Option<Address>,
    pub end: OutageEnd,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum OutageEnd {
    /// It runs again, or its replacement does.
    Back,
    /// Its successor was running before it stopped, so it does not count as down.
    Succeeded,
    /// It has left the stack, and counts as down until it is gone.
    Destroyed,
    StillDown,
}

#[derive(Default)]
pub struct Downtime {
    /// In the order in which they began.
    pub outages: Vec<Outage>,
    pub most_at_once: usize,
}

impl Outage {
    /// Whether it lasts, and is that of this guest or of its predecessor.
    fn awaits(&self, id: u32, address: &Option<Address>) -> bool {
        self.end == OutageEnd::StillDown && if address.is_some() { self.address == *address } else { self.id == id }
    }
}

impl Downtime {
    pub(super) fn of(happenings: &[Happening], running_at_first: &[u32], before: &Names, after: &Names) -> Self {
        let name = |id: &u32| after.0.get(id).or(before.0.get(id)).cloned();
        let mut running: BTreeMap<u32, Option<Address>> = running_at_first.iter().map(|id| (*id, name(id))).collect();
        let mut downtime = Self::default();
        for happening in happenings {
            let Happening::Guest { power, id, address, .. } = happening else { continue };
            match power {
                Power::Down => {
                    running.remove(id);
                    let has_successor = address.is_some() && running.values().any(|other| other == address);
                    let end = if has_successor { OutageEnd::Succeeded } else { OutageEnd::StillDown };
                    downtime.outages.push(Outage { id: *id, address: address.clone(), end });
                    let down = downtime.outages.iter().filter(|outage| outage.end == OutageEnd::StillDown);
                    downtime.most_at_once = downtime.most_at_once.max(down.count());
                }
                Power::Up => {
                    running.insert(*id, address.clone());
                    downtime.end(*id, address, OutageEnd::Back);
                }
                Power::Gone if !after.0.values().any(|kept| Some(kept) == address.as_ref()) => {
                    downtime.end(*id, address, OutageEnd::Destroyed);
                }
                Power::Gone | Power::Unchanged => {}
            }
        }
        downtime
    }

    fn end(&mut self, id: u32, address: &Option<Address>, end: OutageEnd) {
        self.outages.iter_mut().filter(|outage| outage.awaits(id, address)).for_each(|outage| outage.end = end);
    }
}
