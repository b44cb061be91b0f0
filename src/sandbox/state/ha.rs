//! High availability: what was asked for, and what the manager has made of it so far.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};

use super::Cluster;
use super::guest::Guest;
use super::table::Table;
use crate::sandbox::text::{Map, join, split_list};

/// The HA configuration, and the manager's queue.
#[derive(Default)]
pub struct Ha {
    /// By `vm:100` or `ct:100`.
    pub resources: Table<String, Resource>,
    pub groups: Table<String, Map>,
    pub rules: Table<String, Map>,
    /// When the manager next looks at each resource.
    pub due: BTreeMap<String, Instant>,
    /// The resources that were removed while the manager was frozen. It still lists them, each in this state.
    pub lingering: BTreeMap<String, String>,
}

/// A guest that HA manages.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Resource {
    pub options: Map,
    /// The manager's view, once it has one.
    pub status: Option<String>,
    /// The node that a migration was requested to.
    pub target: Option<String>,
    /// Whether the requested stop skips the guest's own shutdown.
    #[serde(rename = "abrupt")]
    pub skips_shutdown: bool,
}

impl Resource {
    pub fn requested(&self) -> &str {
        self.options.get("state").map(String::as_str).filter(|state| *state != "enabled").unwrap_or("started")
    }

    pub fn state(&self) -> &str {
        if self.target.is_some() { "migrate" } else { self.status.as_deref().unwrap_or(self.requested()) }
    }
}

pub fn sid_of(guest: &Guest) -> String {
    format!("{}:{}", guest.kind.pick("vm", "ct"), guest.vmid)
}

pub fn members(rule: &Map) -> impl Iterator<Item = &str> {
    rule.get("resources").into_iter().flat_map(|list| split_list(list))
}

impl Ha {
    /// Has the manager look at a resource after `delay`.
    pub fn wake(&mut self, sid: &str, delay: Duration) {
        if let Some(due) = Instant::now().checked_add(delay) {
            self.due.insert(sid.to_owned(), due);
        }
    }

    pub fn wake_all(&mut self, delay: Duration) {
        for sid in Vec::from_iter(self.resources.keys().cloned()) {
            self.wake(&sid, delay);
        }
    }

    /// The enabled rules that name a resource.
    pub fn rules_of<'a>(&'a self, sid: &'a str) -> impl Iterator<Item = &'a Map> {
        self.rules.values().filter(move |rule| !rule.contains_key("disable") && members(rule).any(|own| own == sid))
    }

    /// Removes a resource, from rules too. A rule that is left empty goes with it.
    pub fn purge(&mut self, sid: &str) {
        self.resources.remove(sid);
        for (id, mut rule) in self.rules.clone() {
            let rest = join(members(&rule).filter(|member| *member != sid), ",");
            if rest.is_empty() {
                self.rules.remove(&id);
            } else if rule.insert("resources".into(), rest.clone()) != Some(rest) {
                self.rules.insert(id, rule);
            }
        }
    }
}

impl Cluster {
    /// The guest's resource, unless HA has been told to ignore it.
    pub fn managed(&self, guest: &Guest) -> Option<&Resource> {
        self.ha.resources.get(&sid_of(guest)).filter(|resource| resource.requested() != "ignored")
    }

    pub fn guest_of(&self, sid: &str) -> Option<&Guest> {
        self.guests.get(&sid.split_once(':')?.1.parse().ok()?).filter(|guest| sid_of(guest) == sid)
    }

    /// Version 9 keeps to groups for as long as any are left from version 8.
    pub fn uses_ha_rules(&self) -> bool {
        self.major >= 9 && self.ha.groups.is_empty()
    }

    /// Stores a resource, for the manager to act on a moment later.
    pub fn save_resource(&mut self, sid: &str, resource: Resource) {
        self.ha.resources.insert(sid.to_owned(), resource);
        self.ha.wake(sid, self.conditions.ha_delay);
    }
}
