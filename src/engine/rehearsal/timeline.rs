//! What happens in a rehearsal, in one order for the apply and the simulated cluster.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, PoisonError};

use crate::engine::{Event, Listener};
use crate::model::Address;
use crate::plan::{Action, Records};
use crate::sandbox::{Power, Server};
use crate::{apply, kinds};

/// One thing that has happened.
#[derive(Clone)]
pub enum Happening {
    /// The cluster has started a guest, stopped it, or done something else that `event` names.
    Guest { event: &'static str, power: Power, id: u32, node: String, address: Option<Address> },
    /// An object has been brought to its manifest.
    Done { address: Address, action: Action },
    /// The work on an object has ended before that.
    Stopped { address: Address, why: String },
}

/// The address of each guest that a stack owns, by its VMID.
pub struct Names(pub BTreeMap<u32, Address>);

impl Names {
    pub fn of(records: &Records) -> Self {
        let is_guest =
            |address: &Address| kinds::by_name(&address.kind).is_some_and(|it| it.capabilities().allocator.is_some());
        let guests = records.iter().filter(|record| is_guest(&record.address));
        Self(guests.filter_map(|record| Some((record.key.id().parse().ok()?, record.address.clone()))).collect())
    }
}

/// Passes each event on, and keeps the order.
pub struct Timeline {
    server: Arc<Server>,
    listener: Arc<dyn Listener>,
    pub running_at_first: Vec<u32>,
    so_far: Mutex<SoFar>,
}

#[derive(Default)]
struct SoFar {
    happenings: Vec<Happening>,
    /// How many of them are the cluster's.
    of_guests: usize,
}

impl Timeline {
    pub fn new(server: Arc<Server>, listener: Arc<dyn Listener>) -> Self {
        Self { running_at_first: Vec::from_iter(server.running_guests()), server, listener, so_far: Mutex::default() }
    }

    /// Adds what the cluster has done meanwhile, and then `latest`.
    fn add(&self, latest: Option<Happening>) {
        let mut so_far = self.so_far.lock().unwrap_or_else(PoisonError::into_inner);
        for event in self.server.events_after(so_far.of_guests) {
            let (power, id) = (event.power(), event.guest());
            so_far.happenings.push(Happening::Guest { event: event.event, power, id, node: event.node, address: None });
            so_far.of_guests += 1;
        }
        so_far.happenings.extend(latest);
    }

    /// All of it, given the stack's guests before the apply and after it. A VMID may pass from one address to another.
    pub fn happenings(&self, before: &Names, after: &Names) -> Vec<Happening> {
        self.add(None);
        let mut happenings = self.so_far.lock().unwrap_or_else(PoisonError::into_inner).happenings.clone();
        let mut is_destroyed_later = std::collections::BTreeSet::new();
        for happening in happenings.iter_mut().rev() {
            if let Happening::Guest { power, id, address, .. } = happening {
                if *power == Power::Gone {
                    is_destroyed_later.insert(*id);
                }
                let [first, second] = if is_destroyed_later.contains(id) { [before, after] } else { [after, before] };
                *address = first.0.get(id).or(second.0.get(id)).cloned();
            }
        }
        happenings
    }
}

impl Listener for Timeline {
    fn notice(&self, event: Event) {
        match &event {
            Event::Step(apply::Event::Done { address, action, .. }) => {
                self.add(Some(Happening::Done { address: (*address).clone(), action: *action }));
            }
            Event::Step(apply::Event::Stopped { address, why }) => {
                self.add(Some(Happening::Stopped { address: (*address).clone(), why: why.to_string() }));
            }
            _ => {}
        }
        self.listener.notice(event);
    }
}
