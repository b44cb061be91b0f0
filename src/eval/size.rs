//! Limits on a whole stack. Each expression is bounded by itself, but instances multiply them.

use std::collections::HashMap;
use std::sync::Arc;

use super::GraphNodeId;
use crate::model::{Data, Value};

const MOST_BYTES: usize = 128 << 20;
const MOST_VALUES: usize = 2_000_000;
const MOST_PARTS: usize = 100_000;

/// How much something holds.
#[derive(Clone, Copy, Default)]
pub struct Size {
    bytes: usize,
    values: usize,
    /// What its attributes stand for in combination, such as the grants of an `acl`.
    parts: usize,
}

/// Whether a member counts that is in memory only once, however many values have it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum SharedMembers {
    Count,
    AreFree,
}

impl Size {
    pub fn of_parts(parts: usize) -> Self {
        Self { parts, ..Self::default() }
    }

    /// The count ends at the limits.
    pub fn of(value: &Value, shared: SharedMembers) -> Self {
        let mut size = Self::default();
        size.add_value(value, shared);
        size
    }

    fn add_value(&mut self, value: &Value, shared: SharedMembers) {
        let counts = |owners: usize| owners == 1 || shared == SharedMembers::Count;
        self.values += 1;
        match &value.data {
            _ if self.excess().is_some() => {}
            Data::String(text) if counts(Arc::strong_count(text)) => self.bytes += text.len(),
            Data::List(items) | Data::Set(items) if counts(Arc::strong_count(items)) => {
                items.iter().for_each(|item| self.add_value(item, shared));
            }
            Data::Map(entries) if counts(Arc::strong_count(entries)) => {
                for (key, member) in entries.iter() {
                    self.bytes += key.len();
                    self.add_value(member, shared);
                }
            }
            _ => {}
        }
    }

    fn combine(self, other: Self, operation: fn(usize, usize) -> usize) -> Self {
        Self {
            bytes: operation(self.bytes, other.bytes),
            values: operation(self.values, other.values),
            parts: operation(self.parts, other.parts),
        }
    }

    fn excess(self) -> Option<&'static str> {
        if self.bytes > MOST_BYTES {
            Some("with this the stack holds more than 128 MiB of text, over all its instances")
        } else if self.values > MOST_VALUES {
            Some("with this the stack holds more than 2,000,000 values, over all its instances")
        } else if self.parts > MOST_PARTS {
            Some("with this the stack has more than 100,000 grants, counting each role for each user, group and token")
        } else {
            None
        }
    }
}

/// The size of all that has been evaluated.
#[derive(Clone, Default)]
pub struct StackSize {
    by_node: HashMap<GraphNodeId, Size>,
    total: Size,
}

impl StackSize {
    /// Forgets a node that is about to be evaluated again.
    pub fn forget(&mut self, node: GraphNodeId) {
        self.total = self.total.combine(self.by_node.remove(&node).unwrap_or_default(), usize::saturating_sub);
    }

    /// Returns the limit that is now passed, if one is.
    pub fn add(&mut self, node: GraphNodeId, size: Size) -> Option<&'static str> {
        let own = self.by_node.entry(node).or_default();
        *own = own.combine(size, usize::saturating_add);
        self.total = self.total.combine(size, usize::saturating_add);
        self.total.excess()
    }

    pub fn is_past_limit(&self) -> bool {
        self.total.excess().is_some()
    }
}
