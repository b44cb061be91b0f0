//! Fitting commits into the order of an apply: each after its members, and before their dependents.
//!
//! A family has one commit, unless a member waits for something that itself waits for a member, as an old bridge
//! waits for its guests to move to a new one.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use petgraph::graph::NodeIndex;
use petgraph::{Direction, algo};

use super::{Change, Job, Order, Plan};

impl Plan {
    /// The order with its commits, and the members of each. They are no part of the plan's own order, because
    /// sharing a commit does not make one change follow another into a selection or a deferral.
    pub fn order_with_commits(&self) -> (Order, Vec<Vec<usize>>) {
        let (mut order, mut commits) = (self.order.clone(), Vec::new());
        let families: BTreeSet<_> = self.changes.iter().filter_map(family).collect();
        let mut nodes = Vec::new();
        for name in families {
            for (members, dependents) in order.generations(&self.changes, name) {
                let commit = order.0.add_node(Job::Commit(commits.len()));
                order.removals_first(&self.changes, &members);
                members.iter().for_each(|member| _ = order.0.add_edge(NodeIndex::new(*member), commit, ()));
                dependents.iter().for_each(|job| _ = order.0.add_edge(commit, NodeIndex::new(*job), ()));
                commits.push(members);
                nodes.push(commit);
            }
        }
        // A commit may take in the edits of another family, so nothing is staged until the one before it is through.
        for pair in order.sequence(&nodes).windows(2) {
            for member in &commits[pair[1]] {
                order.0.add_edge(nodes[pair[0]], NodeIndex::new(*member), ());
            }
        }
        (order, commits)
    }
}

fn family(change: &Change) -> Option<&'static str> {
    change.staging().map(|(stage, _)| stage.name())
}

impl Order {
    /// For each commit of a family, its members and the changes that wait for it.
    fn generations(&self, changes: &[Change], name: &str) -> Vec<(Vec<usize>, Vec<usize>)> {
        let mut generations: BTreeMap<usize, (Vec<usize>, Vec<usize>)> = BTreeMap::new();
        // After each job: how many commits are through, and the latest generation that it has seen only staged.
        let mut after: Vec<(usize, Option<usize>)> = vec![(0, None); self.0.node_count()];
        for job in algo::toposort(&self.0, None).unwrap_or_default().into_iter().map(NodeIndex::index) {
            let latest = |(a, b): (usize, Option<usize>), (c, d): (usize, Option<usize>)| (a.max(c), b.max(d));
            let (through, staged) = self.before(job).map(|earlier| after[earlier]).fold((0, None), latest);
            after[job] = match (changes.get(job).filter(|change| change.selected && change.action.is_work()), staged) {
                (Some(change), _) if family(change) == Some(name) => {
                    let generation = through.max(staged.unwrap_or(0));
                    generations.entry(generation).or_default().0.push(job);
                    (through, Some(generation))
                }
                (Some(_), Some(generation)) => {
                    generations.entry(generation).or_default().1.push(job);
                    (through.max(generation + 1), None)
                }
                _ => (through, staged),
            };
        }
        generations.values_mut().for_each(|(members, _)| members.sort_unstable());
        generations.into_values().collect()
    }

    /// What goes may hold a name or a tag that another member is to get.
    fn removals_first(&mut self, changes: &[Change], members: &[usize]) {
        let (going, staying): (Vec<usize>, Vec<usize>) = members.iter().partition(|job| changes[**job].is_removal());
        let waits = self.reach(staying.iter().copied(), Direction::Outgoing);
        let join = self.0.add_node(Job::Join);
        for job in going.into_iter().filter(|job| waits[*job].is_none()) {
            self.0.add_edge(NodeIndex::new(job), join, ());
        }
        staying.into_iter().for_each(|job| _ = self.0.add_edge(join, NodeIndex::new(job), ()));
    }

    /// The indices of `commits` in an order that they can run in, the lowest first where there is a choice.
    fn sequence(&self, commits: &[NodeIndex]) -> Vec<usize> {
        let reach = |commit: &NodeIndex| self.reach([commit.index()], Direction::Outgoing);
        let mut left: HashMap<usize, _> = commits.iter().map(reach).enumerate().collect();
        let mut sequence = Vec::new();
        loop {
            let is_free = |index: &usize| {
                left.iter().all(|(other, reached)| other == index || reached[commits[*index].index()].is_none())
            };
            let Some(next) = left.keys().copied().filter(is_free).min() else { return sequence };
            left.remove(&next);
            sequence.push(next);
        }
    }
}
