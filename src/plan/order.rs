//! The order of an apply. Blocks meet in one node, so a group after a group is N + M edges.

use std::collections::HashMap;

use petgraph::Direction;
use petgraph::graph::{DiGraph, NodeIndex};

use super::{Action, Change};
use crate::eval::Stack;
use crate::eval::graph::{GraphNodeId, cycles};
use crate::model::{Diagnostic, Key, Selector};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Job {
    /// Evaluates a node again, now that all it needs is done.
    Begin(GraphNodeId),
    /// Publishes a block's instances.
    End(GraphNodeId),
    /// An index into the plan's changes.
    Change(usize),
    Join,
    /// Puts staged changes in force. Only an apply has these.
    Commit(usize),
}

/// An edge leads from a job to one that waits for it. Change `i` is node `i`.
#[derive(Clone)]
pub struct Order(pub(super) DiGraph<Job, ()>);

/// Which dependencies an order keeps to.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Dependencies {
    Declared,
    AlsoRecorded,
}

impl Order {
    pub(super) fn new(stack: &Stack, changes: &[Change]) -> Result<Self, Diagnostic> {
        // What a record remembers of its dependencies may be stale, and gives way if it closes a cycle.
        let mut order = Self::build(stack, changes, Dependencies::AlsoRecorded);
        if is_cyclic(&order.0) {
            order = Self::build(stack, changes, Dependencies::Declared);
        }
        let Some(cycle) = is_cyclic(&order.0).then(|| cycles(&order.0).into_iter().next()).flatten() else {
            return Ok(order);
        };
        let members: Vec<&Change> = cycle.iter().rev().filter_map(|job| changes.get(*job)).collect();
        let names: Vec<String> =
            members.iter().chain(members.first()).map(|change| change.address.to_string()).collect();
        let mut error = Diagnostic::error(format!("these wait for each other in a cycle: {}", names.join(" → ")));
        error.span = members.iter().find_map(|change| stack.graph.nodes[change.block?].span);
        Err(error.hint("a resource also waits for whatever makes the pool, template or file that it names"))
    }

    fn build(stack: &Stack, changes: &[Change], dependencies: Dependencies) -> Self {
        let mut graph = DiGraph::new();
        for index in 0..changes.len() {
            graph.add_node(Job::Change(index));
        }
        let nodes = &stack.graph.nodes;
        let ends: Vec<_> =
            (0..nodes.len()).map(|node| (graph.add_node(Job::Begin(node)), graph.add_node(Job::End(node)))).collect();
        for (node, (begin, end)) in nodes.iter().zip(&ends) {
            graph.add_edge(*begin, *end, ());
            for need in &node.needs {
                graph.add_edge(ends[*need].1, *begin, ());
            }
        }
        let active = || {
            changes
                .iter()
                .enumerate()
                .filter(|(_, c)| c.action != Action::Keep || c.is_unread)
                .map(|(i, c)| (NodeIndex::new(i), c))
        };
        let mut made: HashMap<&Key, NodeIndex> = HashMap::new();
        let mut removed: HashMap<&Key, NodeIndex> = HashMap::new();
        let mut emptied: HashMap<Selector, NodeIndex> = HashMap::new();
        let mut by_key: HashMap<&Key, NodeIndex> = HashMap::new();
        for (index, change) in changes.iter().enumerate() {
            if let Some((begin, end)) = change.block.map(|node| ends[node]) {
                graph.add_edge(begin, NodeIndex::new(index), ());
                graph.add_edge(NodeIndex::new(index), end, ());
            }
        }
        for (job, change) in active() {
            by_key.extend(
                change
                    .key
                    .iter()
                    .chain(change.outgoing.as_ref().map(|outgoing| &outgoing.record.key))
                    .map(|key| (key, job)),
            );
            if change.is_removal() {
                removed.extend(change.key.as_ref().map(|key| (key, job)));
                let join = *emptied.entry(change.address.block()).or_insert_with(|| graph.add_node(Job::Join));
                graph.add_edge(join, job, ());
                continue;
            }
            // A clone may take its source's name, and does not wait for itself.
            for key in change
                .key
                .iter()
                .chain(&change.links.provides)
                .filter(|key| change.links.waits_for().all(|used| used != *key))
            {
                let join = *made.entry(key).or_insert_with(|| graph.add_node(Job::Join));
                graph.add_edge(job, join, ());
            }
        }
        let outgoing_tokens: HashMap<&str, NodeIndex> =
            active().filter_map(|(job, change)| Some((change.outgoing.as_ref()?.record.token.as_str(), job))).collect();
        for (job, change) in active() {
            let makers = change.links.waits_for().filter_map(|key| made.get(key));
            let dependents = change
                .dependents
                .iter()
                .filter_map(|dependent| by_key.get(&dependent.key))
                .filter(|dependent| **dependent != job);
            for earlier in makers.chain(dependents) {
                graph.add_edge(*earlier, job, ());
            }
            let record = change.outgoing.as_ref().map(|outgoing| &outgoing.record).or(change.record.as_ref());
            // A predecessor goes only after its successor has been seen to, or has been given up.
            if let Some(predecessor) = record.and_then(|record| record.predecessor.as_ref())
                && let Some(later) = outgoing_tokens.get(predecessor.token.as_str())
            {
                graph.add_edge(job, *later, ());
            }
            for record in record.into_iter().filter(|_| dependencies == Dependencies::AlsoRecorded) {
                let used = record.uses.iter().filter_map(|key| removed.get(key));
                for later in used.chain(record.after.iter().filter_map(|block| emptied.get(block))) {
                    graph.add_edge(job, *later, ());
                }
            }
        }
        Self(graph)
    }

    pub fn jobs(&self) -> impl Iterator<Item = Job> {
        self.0.node_weights().copied()
    }

    pub fn job(&self, index: usize) -> Job {
        self.0[NodeIndex::new(index)]
    }

    pub fn before(&self, index: usize) -> impl Iterator<Item = usize> {
        self.0.neighbors_directed(NodeIndex::new(index), Direction::Incoming).map(NodeIndex::index)
    }

    pub fn after(&self, index: usize) -> impl Iterator<Item = usize> {
        self.0.neighbors(NodeIndex::new(index)).map(NodeIndex::index)
    }

    /// For each job that `roots` lead to, the first root that does.
    pub(super) fn reach(&self, roots: impl IntoIterator<Item = usize>, direction: Direction) -> Vec<Option<usize>> {
        let mut reached = vec![None; self.0.node_count()];
        for root in roots {
            let mut open = vec![root];
            while let Some(job) = open.pop() {
                if reached[job].is_none() {
                    reached[job] = Some(root);
                    open.extend(self.0.neighbors_directed(NodeIndex::new(job), direction).map(NodeIndex::index));
                }
            }
        }
        reached
    }

    /// The job that publishes a node, given how many changes the plan has.
    pub(super) fn end_of(node: GraphNodeId, changes: usize) -> usize {
        changes + 2 * node + 1
    }
}

fn is_cyclic(graph: &DiGraph<Job, ()>) -> bool {
    petgraph::algo::toposort(graph, None).is_err()
}
