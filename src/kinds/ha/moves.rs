//! The guests that HA would move or stop because of a rule or group. It moves a container by restarting it.

use std::collections::{BTreeMap, BTreeSet};

use super::{resources, vmid_of};
use crate::model::Key;
use crate::pve::{Cluster, JsonExt, Request, Result, route};
use crate::resource::{Diff, Reader};
use crate::schema::Attributes;

/// What a rule or a group asks of its guests.
#[derive(Clone)]
pub struct Constraint {
    pub guests: BTreeSet<u32>,
    pub demand: Demand,
}

#[derive(Clone, PartialEq)]
pub enum Demand {
    Nodes {
        priorities: BTreeMap<String, i64>,
        /// Its guests run on no other node.
        strict: bool,
        /// Its guests leave a node that they may run on for a better one.
        failback: bool,
    },
    Together,
    Apart,
}

impl Constraint {
    /// Reads the attributes of a rule or a group. Returns `None` if it is disabled, or its nodes are not known yet.
    pub fn of(attributes: &Attributes, guests: impl IntoIterator<Item = u32>, cluster: &Cluster) -> Option<Self> {
        let is_on = |path: &str| attributes.flag(path) == Some(true);
        let is_negative = attributes.text("affinity") == Some("negative");
        let demand = match attributes.get("nodes") {
            _ if is_on("disable") => return None,
            None if is_negative => Demand::Apart,
            None => Demand::Together,
            Some(nodes) => {
                let nodes = nodes.as_map()?;
                let priorities = if is_negative {
                    cluster.nodes.keys().filter(|node| !nodes.contains_key(*node)).map(|it| (it.clone(), 0)).collect()
                } else {
                    nodes.iter().map(|(node, priority)| (node.clone(), priority.as_i64().unwrap_or(0))).collect()
                };
                Demand::Nodes {
                    priorities,
                    strict: is_on("strict") || is_on("restricted"),
                    failback: !is_on("nofailback"),
                }
            }
        };
        Some(Self { guests: guests.into_iter().collect(), demand })
    }
}

#[derive(Clone)]
struct Running {
    node: String,
    is_container: bool,
    failback: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Fate {
    Stays,
    Moves,
    /// No node is left that it may run on.
    Stops,
}

/// The guests that run, and all that decides where.
#[derive(Clone)]
pub struct Layout<'a> {
    cluster: &'a Cluster,
    running: BTreeMap<u32, Running>,
    constraints: Vec<Constraint>,
}

impl<'a> Layout<'a> {
    /// Counts the guests that HA keeps started, and those of `joining` that run without it so far. The plan
    /// has answered for those that the apply itself has changed.
    pub async fn read(reader: &Reader, cluster: &'a Cluster, joining: &[u32]) -> Result<Self> {
        let resources = resources(reader).await?;
        let entries: BTreeMap<u32, _> = resources.iter().filter_map(|(sid, row)| Some((vmid_of(sid)?, row))).collect();
        let mut running = BTreeMap::new();
        for vmid in entries.keys().chain(joining).filter(|vmid| !reader.has_written(&Key::guest(**vmid))) {
            let Some(guest) = cluster.guests.get(vmid).filter(|guest| !cluster.is_offline(&guest.node)) else {
                continue;
            };
            let entry = entries.get(vmid);
            let runs = match entry.map(|row| row.text("state").unwrap_or("started")) {
                Some("started" | "enabled") => true,
                None | Some("ignored") if joining.contains(vmid) => {
                    let path = route!("/nodes/{}/{}", guest.node, if guest.is_container { "lxc" } else { "qemu" });
                    let rows = reader.index(Request::get(path), "vmid").await?;
                    rows.get(&vmid.to_string()).is_some_and(|row| row.text("status") == Some("running"))
                }
                _ => false,
            };
            if runs {
                let failback = entry.and_then(|row| row.integer("failback")) != Some(0);
                running.insert(*vmid, Running { node: guest.node.clone(), is_container: guest.is_container, failback });
            }
        }
        Ok(Self { cluster, running, constraints: Vec::new() })
    }

    pub fn with(&self, constraints: impl IntoIterator<Item = Constraint>) -> Self {
        let mut layout = self.clone();
        layout.constraints.extend(constraints);
        layout
    }

    pub fn set_failback(&mut self, vmid: u32, failback: bool) {
        if let Some(guest) = self.running.get_mut(&vmid) {
            guest.failback = failback;
        }
    }

    /// Puts a guest on `node`, with those that HA would take along.
    pub fn relocate(&mut self, vmid: u32, node: &str) {
        for vmid in self.together(vmid) {
            if let Some(guest) = self.running.get_mut(&vmid) {
                node.clone_into(&mut guest.node);
            }
        }
    }

    /// Whether HA leaves a guest where it is.
    pub fn stays(&self, vmid: u32) -> bool {
        self.running.get(&vmid).is_none_or(|guest| self.fate(vmid, guest) == Fate::Stays)
    }

    /// The guest and all that are kept together with it, even through others.
    pub fn together(&self, vmid: u32) -> BTreeSet<u32> {
        let mut group = BTreeSet::from([vmid]);
        let ties = || self.constraints.iter().filter(|it| it.demand == Demand::Together).map(|it| &it.guests);
        while let Some(more) = ties().find(|guests| !guests.is_disjoint(&group) && !guests.is_subset(&group)) {
            group.extend(more);
        }
        group
    }

    fn fate(&self, vmid: u32, guest: &Running) -> Fate {
        // Guests that are kept together share each other's rules.
        let group = self.together(vmid);
        let relevant = || self.constraints.iter().filter(|it| !it.guests.is_disjoint(&group));
        let node_of = |vmid: &u32| self.running.get(vmid).map(|guest| guest.node.as_str());
        let rivals = relevant().filter(|it| it.demand == Demand::Apart).flat_map(|it| it.guests.difference(&group));
        let taken: BTreeSet<&str> = rivals.filter_map(node_of).collect();
        for constraint in relevant() {
            let Demand::Nodes { priorities, strict, failback } = &constraint.demand else { continue };
            let online = || priorities.iter().filter(|(node, _)| self.cluster.nodes.get(*node) == Some(&true));
            let best = online().map(|(_, priority)| *priority).max();
            if *strict && best.is_none() {
                return Fate::Stops;
            }
            let mut preferred = online().filter(|(node, it)| Some(**it) == best && !taken.contains(node.as_str()));
            let may_stay = !*strict || priorities.contains_key(&guest.node);
            let is_best = priorities.get(&guest.node).copied() == best;
            if !is_best && preferred.next().is_some() && (!may_stay || *failback && guest.failback) {
                return Fate::Moves;
            }
        }
        let is_parted = group.iter().filter_map(node_of).any(|node| node != guest.node);
        if is_parted || taken.contains(guest.node.as_str()) { Fate::Moves } else { Fate::Stays }
    }

    /// Tells the plan what becomes of the `members` of the changed rule, and of any guest that it newly displaces.
    pub fn foresee(&self, before: &Self, members: &[u32], diff: &mut Diff) {
        let list = |fate: Fate, is_counted: fn(&Running) -> bool| {
            let guests = self.running.iter().filter(|(vmid, guest)| {
                let is_new =
                    members.contains(vmid) || before.running.get(vmid).is_none_or(|it| before.fate(**vmid, it) != fate);
                is_counted(guest) && self.fate(**vmid, guest) == fate && is_new
            });
            let vmids: Vec<String> = guests.map(|(vmid, _)| vmid.to_string()).collect();
            (!vmids.is_empty()).then(|| vmids.join(", "))
        };
        let stops =
            list(Fate::Stops, |_| true).map(|list| format!("HA may stop VMID {list}, for lack of a node to run on"));
        let restarts = list(Fate::Moves, |guest| guest.is_container);
        let restarts = restarts.map(|list| format!("HA may restart container {list} on another node"));
        diff.interruption = diff.interruption.take().or(stops).or(restarts);
        let migrations = list(Fate::Moves, |guest| !guest.is_container);
        if let Some(list) = migrations {
            diff.note(format!("HA may migrate VM {list} to another node"));
        }
    }
}
