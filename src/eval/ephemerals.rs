//! Giving ephemerals their values.

use super::{GraphNodeId, Item, Values, sandboxed};
use crate::ephemeral::Leases;
use crate::model::Value;

impl Values<'_> {
    /// Opens every instance of an ephemeral whose inputs are known, unless it is open already.
    pub async fn open(&mut self, node: GraphNodeId, leases: &Leases) {
        let Item::Ephemeral(_, source) = *self.stack.item(node) else { return };
        for group in self.expand(node) {
            let mut inputs = group.members.iter().flat_map(|member| member.attributes.values());
            let unknown = inputs.any(|value| value.is_unknown() && !sandboxed::is_unopened(value));
            if unknown || group.awaits.is_some() || !self.diagnostics.is_empty() {
                self.publish_unknown(&group);
                continue;
            }
            let mut values = Vec::new();
            for member in &group.members {
                let needs_stand_in = || {
                    member.attributes.values().any(sandboxed::is_unopened)
                        || !source.opens_in_sandbox(&member.attributes, &leases.environment)
                };
                if self.stack.sandbox.is_some() && needs_stand_in() {
                    values.push(source.value(sandboxed::unopened()));
                    continue;
                }
                values.push(leases.open(source, member).await.unwrap_or_else(|problem| {
                    self.diagnostics.push(self.stack.diagnose(node, problem));
                    Value::unknown("an ephemeral that could not be opened")
                }));
            }
            values.iter().for_each(|value| self.stack.secrets.add_marked(value));
            self.publish(&group, values);
        }
    }
}
