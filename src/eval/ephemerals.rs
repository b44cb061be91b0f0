//! Giving ephemerals their values.

use std::sync::Arc;

use super::{GraphNodeId, InstanceGroup, Item, Stack, Values, sandboxed};
use crate::ephemeral::{GuestSource, Leases, Source};
use crate::model::{Marks, Value};
use crate::resource::Reader;
use crate::schema::Problem;

/// The instances of an ephemeral that can be opened. That may take long, and other blocks can be evaluated meanwhile.
pub struct Opening {
    node: GraphNodeId,
    source: &'static dyn Source,
    groups: Vec<InstanceGroup>,
    is_sandboxed: bool,
}

/// Each group of an [`Opening`], with what became of each of its members.
pub struct Opened {
    node: GraphNodeId,
    groups: Vec<(InstanceGroup, Vec<Result<Value, Problem>>)>,
}

impl Opened {
    /// Why a guest could not be asked for its secret, if one could not.
    pub fn outage(&self) -> Option<Arc<str>> {
        let instances = self.groups.iter().flat_map(|(_, outcomes)| outcomes).flatten();
        let secrets = instances.filter_map(Value::as_map).flat_map(|attributes| attributes.values());
        secrets.filter(|secret| !sandboxed::is_unopened(secret)).find_map(Value::awaits).cloned()
    }
}

impl Stack {
    /// The source of each ephemeral block that reads from a guest.
    pub fn guest_sources(&self) -> impl Iterator<Item = &'static dyn GuestSource> {
        self.graph.nodes.iter().filter_map(|node| match node.item {
            Item::Ephemeral(_, source) => source.in_guest(),
            _ => None,
        })
    }
}

impl Opening {
    /// Opens each instance, unless it is open already. After a group that fails, the others are left closed.
    /// There is no `reader` before the cluster is reached.
    pub async fn run(self, leases: &Leases, reader: Option<&Reader>) -> Opened {
        let Self { node, source, groups, is_sandboxed } = self;
        let mut opened = Opened { node, groups: Vec::new() };
        let mut has_failed = false;
        for group in groups {
            let mut outcomes = Vec::new();
            for member in group.members.iter().filter(|_| !has_failed) {
                let needs_stand_in = || {
                    member.attributes.values().any(sandboxed::is_unopened)
                        || !source.opens_in_sandbox(&member.attributes, &leases.environment)
                };
                outcomes.push(match source.in_guest().zip(reader) {
                    _ if is_sandboxed && needs_stand_in() => Ok(source.value(sandboxed::unopened())),
                    Some((guest, reader)) => guest.read(member, reader).await.map(|secret| source.value(secret)),
                    None => leases.open(source, member).await,
                });
            }
            has_failed |= outcomes.iter().any(Result::is_err);
            opened.groups.push((group, outcomes));
        }
        opened
    }
}

impl Values<'_> {
    /// Opens every instance of an ephemeral whose inputs are known.
    pub async fn open(&mut self, node: GraphNodeId, leases: &Leases) {
        if let Some(opening) = self.opening(node) {
            self.publish_opened(opening.run(leases, None).await);
        }
    }

    /// The first half of [`Self::open`]. Returns `None` if the node is no ephemeral.
    pub fn opening(&mut self, node: GraphNodeId) -> Option<Opening> {
        let Item::Ephemeral(_, source) = *self.stack.item(node) else { return None };
        let mut groups = Vec::new();
        for group in self.expand(node) {
            let mut inputs = group.members.iter().flat_map(|member| member.attributes.values());
            let unknown = inputs.any(|value| value.is_unknown() && !sandboxed::is_unopened(value));
            if unknown || group.awaits.is_some() || !self.diagnostics.is_empty() {
                self.publish_unknown(&group);
            } else {
                groups.push(group);
            }
        }
        Some(Opening { node, source, groups, is_sandboxed: self.stack.sandbox.is_some() })
    }

    /// The second half of [`Self::open`].
    pub fn publish_opened(&mut self, Opened { node, groups }: Opened) {
        for (group, outcomes) in groups {
            if outcomes.len() < group.members.len() {
                self.publish_unknown(&group);
                continue;
            }
            let mut values = Vec::new();
            for outcome in outcomes {
                values.push(outcome.unwrap_or_else(|problem| {
                    self.diagnostics.push(self.stack.diagnose(node, problem));
                    Value::unknown("an ephemeral that could not be opened").marked(Marks::EPHEMERAL)
                }));
            }
            values.iter().for_each(|value| self.stack.secrets.add_marked(value));
            self.publish(&group, values);
        }
    }
}
