//! The statistics behind `/cluster/resources`, which nodes broadcast only every ten seconds.

use std::collections::{BTreeMap, HashMap};
use std::time::{Duration, Instant};

use super::guest::Guest;
use crate::sandbox::generate::now;

const CYCLE: Duration = Duration::from_secs(10);

/// What a node broadcasts about one guest.
pub struct Statistics {
    pub name: String,
    pub status: &'static str,
    pub template: bool,
    pub cpus: u64,
    pub memory: u64,
    pub disk: u64,
    pub uptime: u64,
}

impl Statistics {
    pub fn of(guest: &Guest) -> Self {
        Self {
            name: guest.name(),
            status: guest.qmp_status(),
            template: guest.flag("template"),
            cpus: guest.cpus(),
            memory: guest.memory(),
            disk: guest.boot_disk_size(),
            uptime: guest.process.map_or(0, |process| now().saturating_sub(process.started)),
        }
    }
}

/// The last broadcast of all nodes.
#[derive(Default)]
pub struct ResourceCache {
    /// Keyed by VMID alone, so a reused ID shows its predecessor's values until the next broadcast.
    pub statistics: HashMap<u32, Statistics>,
    /// The memory of each node's running guests.
    pub memory: HashMap<String, u64>,
    pub frozen: bool,
    due: Option<Instant>,
}

impl ResourceCache {
    pub fn refresh(&mut self, guests: &BTreeMap<u32, Guest>) {
        self.statistics = guests.iter().map(|(vmid, guest)| (*vmid, Statistics::of(guest))).collect();
        self.memory.clear();
        for guest in guests.values().filter(|guest| guest.is_running()) {
            let used = self.memory.entry(guest.node.clone()).or_default();
            *used = used.saturating_add(guest.memory());
        }
        self.due = Some(Instant::now() + CYCLE);
    }

    /// Makes a broadcast that is due. It runs before every access to the cluster, so no timer is needed.
    pub fn catch_up(&mut self, guests: &BTreeMap<u32, Guest>) {
        if !self.frozen && self.due.is_none_or(|due| due <= Instant::now()) {
            self.refresh(guests);
        }
    }
}
