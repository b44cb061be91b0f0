//! Stacks of one block whose values are given rather than written, for a front end that has a language of its own.

use std::collections::HashMap;
use std::path::Path;

use super::graph::NodeId;
use super::{Change, Context, Stack, Values, connection, settled, standing};
use crate::expr::{Expr, Target};
use crate::kinds::{Case, Desired, Diff, Goal, Kind, Live, Query, Seen, Wants};
use crate::manifest::{Block, Manifest, Module, Repeat};
use crate::model::{Address, InstanceKey, Record, Secrets, SourceFile, Sources, Span, Value};
use crate::schema::{Leaves, Problem, decode, is_within};

/// The block comes after `stack` and `cluster`.
const BLOCK: NodeId = 2;

/// What a manifest would say around a block.
#[derive(Clone, Copy)]
pub struct Setting<'a> {
    /// Where its relative paths start.
    pub folder: &'a Path,
    pub wants: Wants,
    pub is_data: bool,
}

/// The leaves of a `cluster` block.
pub fn cluster(value: &Value) -> (Leaves, Vec<Problem>) {
    let (leaves, mut problems) = decode(&connection::SCHEMA, value);
    problems.extend(connection::faults(&leaves));
    (leaves, problems)
}

impl Stack {
    /// The instances share a kind and a label, and have names as keys unless there is just one.
    pub fn given_instances(instances: &[(&Address, &Value)], setting: Setting, secrets: Secrets) -> Self {
        let mut sources = Sources::default();
        let file = sources.add(SourceFile { path: setting.folder.join("-"), text: "".into(), confidential: true });
        let span = Span::new(file, 0..0);
        let keyed = |(address, value): &(&Address, &Value)| match &address.key {
            InstanceKey::Name(name) => Some((name.clone(), (*value).clone())),
            _ => None,
        };
        let block = |(Address { kind, label, key, .. }, value): &(&Address, &Value)| {
            let (repeat, body) = match key {
                InstanceKey::None => (Repeat::Once, Expr::literal((*value).clone(), span)),
                _ => {
                    let each = Expr::literal(Value::map(instances.iter().filter_map(keyed)), span);
                    (Repeat::ForEach(each), Expr::each_value(span))
                }
            };
            Block {
                kind: kind.clone(),
                label: label.clone(),
                span,
                repeat,
                depends_on: Vec::new(),
                moved_from: Vec::new(),
                body,
            }
        };
        let mut root = Module::default();
        (if setting.is_data { &mut root.data } else { &mut root.resources }).extend(instances.first().map(block));
        let manifest = Manifest { files: Vec::new(), stack: None, cluster: None, root };
        let mut stack = Self::new(manifest, sources, HashMap::new(), Vec::new(), secrets);
        if let Some(node) = stack.graph.nodes.get_mut(BLOCK) {
            (node.referenced, node.wants) = (true, setting.wants);
        }
        stack
    }
}

impl Values<'_> {
    /// An instance of such a stack as references would see it.
    pub fn given_value(&self, Address { kind, label, key, .. }: &Address) -> Value {
        let (kind, label) = (kind.clone(), label.clone());
        let targets = [Target::Resource { kind: kind.clone(), label: label.clone() }, Target::Data { kind, label }];
        let block = targets.iter().find_map(|target| self.get(0, target)).unwrap_or(Value::NULL);
        match (key, block.as_map()) {
            (InstanceKey::Name(name), Some(members)) => members.get(name).cloned().unwrap_or(Value::NULL),
            _ => block,
        }
    }
}

pub enum Presence {
    /// It is not there, or is no longer ours.
    Gone(String),
    Unreadable(String),
    /// As it is, rather than as it is stated.
    Here(Value),
}

/// Compares a live object with its block. Gives the record that it would have, and its value as it is.
pub fn take_stock(
    context: &Context,
    kind: &'static dyn Kind,
    desired: &Desired,
    live: &Live,
    record: &Record,
) -> (Record, Value) {
    let (cluster, seen) = (context.reader.cluster(), Seen::Present(live.clone().into()));
    let case =
        Case { record: Some(record), ..Case::new(Goal::Match(desired), &record.key, &seen, &cluster, context.digests) };
    let (diff, mut change) = (kind.diff(&case), Change::new(desired.address.clone(), kind, Some(record.key.clone())));
    change.links = kind.links(desired, &cluster);
    let (mut agreed, mut live) = (desired.clone(), live.clone());
    agreed.leaves.retain(|path, _| !diff.leaves.iter().any(|leaf| is_within(path, &leaf.path)));
    // The diff knows which of the cluster's values are as secret as those that they should be.
    live.leaves.extend(diff.leaves.iter().filter_map(|leaf| Some((leaf.path.clone(), leaf.before.clone()?))));
    let planned = if diff.is_empty() { diff.planned.clone() } else { Leaves::default() };
    let value = change.value(&agreed, Some(&live), &Diff { planned, ..Diff::default() });
    (settled(&change, &case, &diff, record.clone()), value)
}

/// `pinned` is the identity of an object that is ours although it has no marker yet.
pub async fn presence(
    context: &Context<'_>,
    kind: &'static dyn Kind,
    desired: &Desired,
    record: &Record,
    pinned: Option<&str>,
) -> crate::pve::Result<Presence> {
    let key = &record.key;
    Ok(
        match kind
            .observe_concealing(context.reader, &Query { key, goal: Goal::Match(desired), record: Some(record) })
            .await?
        {
            Seen::Absent(_) => Presence::Gone(format!("{key} was deleted outside pxctl")),
            Seen::Blocked(reason) if kind.is_displaced(&context.reader.cluster(), key) => Presence::Gone(reason),
            Seen::Blocked(reason) | Seen::Unavailable { reason, .. } => Presence::Unreadable(reason),
            Seen::Present(live) => match standing(kind, &live, Some(record)) {
                standing if !standing.is_ours() && pinned != Some(&live.identity()) => {
                    let whose = standing.describe(&context.header.stack);
                    Presence::Gone(format!("{key} is now {}, {whose}; it is left alone", live.title))
                }
                _ => Presence::Here(take_stock(context, kind, desired, &live, record).1),
            },
        },
    )
}
