//! Stacks of one block whose values are given rather than written, for a front end that has a language of its own.

use std::collections::HashMap;
use std::path::Path;

use super::{Change, Context, ownership, settled};
use crate::eval::graph::GraphNodeId;
use crate::eval::{Stack, Values, cluster_block};
use crate::expr::{Expr, Target};
use crate::manifest::{Block, Manifest, Module, Repeat};
use crate::model::{Address, InstanceKey, Record, Secrets, SourceFile, Sources, Span, Value};
use crate::resource::{Desired, Diff, Goal, Kind, Live, Observation, Query, ReferencedValues, ResourceContext};
use crate::schema::{Attributes, Problem, decode, is_within};

/// The block comes after `stack` and `cluster`.
const BLOCK: GraphNodeId = 2;

/// What a manifest would say around a block.
#[derive(Clone, Copy)]
pub struct Setting<'a> {
    /// Where its relative paths start.
    pub folder: &'a Path,
    pub referenced_values: ReferencedValues,
    pub is_data: bool,
}

/// The attributes of a `cluster` block.
pub fn cluster(value: &Value) -> (Attributes, Vec<Problem>) {
    let (attributes, mut problems) = decode(&cluster_block::SCHEMA, value);
    problems.extend(cluster_block::faults(&attributes));
    (attributes, problems)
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
            (node.referenced, node.referenced_values) = (true, setting.referenced_values);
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
    /// As it is, rather than as it is declared.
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
    let (cluster, observation) = (context.reader.cluster(), Observation::Present(live.clone().into()));
    let resource = ResourceContext {
        record: Some(record),
        ..ResourceContext::new(Goal::Match(desired), &record.key, &observation, &cluster, context.digests)
    };
    let (diff, mut change) =
        (kind.diff(&resource), Change::new(desired.address.clone(), kind, Some(record.key.clone())));
    change.links = kind.links(desired, &cluster);
    let (mut agreed, mut live) = (desired.clone(), live.clone());
    agreed.attributes.retain(|path, _| !diff.attributes.iter().any(|attribute| is_within(path, &attribute.path)));
    // The diff knows which of the cluster's values are as secret as those that they should be.
    live.attributes.extend(
        diff.attributes.iter().filter_map(|attribute| Some((attribute.path.clone(), attribute.before.clone()?))),
    );
    let planned = if diff.is_empty() { diff.planned.clone() } else { Attributes::default() };
    let value = change.value(&agreed, Some(&live), &Diff { planned, ..Diff::default() });
    (settled(&change, &resource, &diff, record.clone()), value)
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
            .observe_redacting(context.reader, &Query { key, goal: Goal::Match(desired), record: Some(record) })
            .await?
        {
            Observation::Absent(_) => Presence::Gone(format!("{key} was deleted outside pxctl")),
            Observation::Blocked(reason) if kind.capabilities().is_displaced(&context.reader.cluster(), key) => {
                Presence::Gone(reason)
            }
            Observation::Blocked(reason) | Observation::Unavailable { reason, .. } => Presence::Unreadable(reason),
            Observation::Present(live) => match ownership(kind, &live, Some(record)) {
                ownership if !ownership.is_ours() && pinned != Some(&live.identity()) => {
                    let whose = ownership.describe(&context.header.stack);
                    Presence::Gone(format!("{key} is now {}, {whose}; it is left alone", live.title))
                }
                _ => Presence::Here(take_stock(context, kind, desired, &live, record).1),
            },
        },
    )
}
