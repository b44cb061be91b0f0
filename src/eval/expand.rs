//! From a block to its instances, and from their attributes back to the value that references see.

use std::path::Path;
use std::sync::Arc;

use super::graph::{GraphNodeId, Item};
use super::sensitive;
use super::size::{SharedMembers, Size};
use super::values::{Each, FrameId, Values};
use crate::expr::{Expr, Target};
use crate::manifest::Repeat;
use crate::model::{Address, Data, Diagnostic, InstanceKey, Marks, Value};
use crate::resource::{Choices, Desired, Lifecycle};
use crate::schema::{Attributes, Problem, Purpose, Schema, decode};

const MOST_INSTANCES: usize = 100_000;
const TOO_MANY: &str = "a stack can have 100,000 instances at most";

/// The instances of one block in one instance of its module.
pub struct InstanceGroup {
    pub node: GraphNodeId,
    pub frame: FrameId,
    pub members: Vec<Desired>,
    /// The keys wait for this value. The one member only stands in for those to come.
    pub awaits: Option<Arc<str>>,
}

/// A block's value: its one instance, a list of them, or a map.
pub fn collect(repeat: &Repeat, instances: Vec<(Each, Value)>) -> Value {
    if let Some((Each { awaits: Some(awaits), .. }, value)) = instances.first() {
        // A secret in one attribute says nothing of the others, so only a mark on the whole member carries over.
        return Value::unknown(awaits.clone()).marked(value.marks);
    }
    let named =
        |(each, value): (Each, Value)| if let InstanceKey::Name(name) = each.key { Some((name, value)) } else { None };
    match repeat {
        Repeat::Once => instances.into_iter().next().map_or(Value::NULL, |(_, value)| value),
        Repeat::Count(_) => Value::list(instances.into_iter().map(|(_, value)| value)),
        Repeat::ForEach(_) => Value::map(instances.into_iter().filter_map(named)),
    }
}

fn keys(repeat: &Repeat, value: &Value, room: usize) -> Result<Vec<Each>, String> {
    let waiting = |awaits: &Arc<str>| Ok(vec![Each { awaits: Some(awaits.clone()), ..Each::default() }]);
    let named = |name: &str, value: &Value| Each {
        key: InstanceKey::Name(name.to_owned()),
        value: Some(value.clone()),
        awaits: None,
    };
    let too_many = || TOO_MANY.to_owned();
    let secret = if value.as_map().is_some() { value.marks } else { value.deep_marks() };
    match (repeat, &value.data) {
        _ if secret.is_secret() => {
            Err("instance keys cannot come from a sensitive value, since addresses are shown".into())
        }
        (_, Data::Unknown(awaits)) => waiting(awaits),
        (Repeat::Count(_), _) => match value.to_text().and_then(|text| text.parse::<u128>().ok()) {
            Some(count) if count > room as u128 => Err(too_many()),
            Some(count) => {
                Ok((0..count as u32).map(|index| Each { key: InstanceKey::Index(index), ..Each::default() }).collect())
            }
            None => Err(format!("`count` must be a whole number from 0, not {value}")),
        },
        (_, Data::Map(entries)) if entries.len() > room => Err(too_many()),
        (_, Data::Map(entries)) => Ok(entries.iter().map(|(name, value)| named(name, value)).collect()),
        (_, Data::List(items) | Data::Set(items)) => {
            if let Some(awaits) = value.awaits() {
                return waiting(awaits);
            }
            let mut names = std::collections::BTreeMap::new();
            for item in items.iter() {
                let name = item
                    .to_text()
                    .ok_or_else(|| format!("a list for `for_each` must hold strings, not {}", item.type_name()))?;
                if names.insert(name, item).is_some() {
                    return Err(format!("`for_each` has the key {item} twice"));
                }
            }
            if names.len() > room {
                Err(too_many())
            } else {
                Ok(names.iter().map(|(name, item)| named(name, item)).collect())
            }
        }
        _ => Err(format!("`for_each` must be a map, or a list or set of strings, not {}", value.type_name())),
    }
}

impl Values<'_> {
    pub fn repetitions(&mut self, node: GraphNodeId, repeat: &Repeat, frame: FrameId) -> Vec<Each> {
        // A node starts over with its first frame, as it does when an apply evaluates it again.
        if self.is_first_frame(node, frame) {
            self.total -= self.instances.remove(&node).unwrap_or(0);
        }
        let invalid = || vec![Each { awaits: Some("an invalid expression".into()), ..Each::default() }];
        let instances = match repeat.expr() {
            None => vec![Each::default()],
            Some(expr) => {
                let value = self.evaluate(expr, frame, None);
                let keyed = if value.as_map().is_some() { Value::NULL.marked(value.marks) } else { value.clone() };
                if self.refuse_ephemeral(node, &keyed, expr.span, "an instance key") {
                    return invalid();
                }
                keys(repeat, &value, MOST_INSTANCES.saturating_sub(self.total)).unwrap_or_else(|message| {
                    self.report(frame, expr, Diagnostic::error(message).at(expr.span));
                    invalid()
                })
            }
        };
        *self.instances.entry(node).or_default() += instances.len();
        self.total += instances.len();
        if self.total > MOST_INSTANCES && repeat.expr().is_none() {
            self.diagnostics.push(Diagnostic::error(TOO_MANY.to_owned()));
            return Vec::new();
        }
        instances
    }

    /// Evaluates and decodes every instance of a resource, data source or ephemeral.
    pub fn expand(&mut self, node: GraphNodeId) -> Vec<InstanceGroup> {
        let stack = self.stack;
        let item = &stack.graph.nodes[node].item;
        let (Some(block), Some(schema)) = (item.block(), item.schema()) else { return Vec::new() };
        let folder: Arc<Path> =
            stack.sources.get(block.span.file).and_then(|file| file.path.parent()).unwrap_or(Path::new("")).into();
        let mut groups: Vec<InstanceGroup> = Vec::new();
        self.size.forget(node);
        for frame in self.frames_of(node) {
            let mut group =
                InstanceGroup { node, frame, members: Vec::new(), awaits: self.frames[frame].awaits.clone() };
            for each in self.repetitions(node, &block.repeat, frame) {
                let value = self.evaluate(&block.body, frame, Some((&each, &block.repeat)));
                if !self.fits(node, Size::of(&value, SharedMembers::Count)) {
                    return Vec::new();
                }
                let (module, kind, label) = (self.frames[frame].path.clone(), block.kind.clone(), block.label.clone());
                let address = Address { module, kind, label, key: each.key };
                // An ephemeral's own inputs are not kept, so they may be ephemeral too.
                let value = if matches!(item, Item::Ephemeral(..)) { secret_as_sensitive(&value) } else { value };
                let (mut attributes, mut problems) = decode(schema, &value);
                super::provider_names::add_hints(schema, &value, &mut problems);
                problems.extend(super::home::expand(schema, &stack.files_read, &mut attributes));
                if !self.fits(node, Size::of_parts(schema.count_parts(&attributes))) {
                    return Vec::new();
                }
                let mut lifecycle = Lifecycle::extract(schema, &mut attributes, &mut problems);
                if let (Some(sandbox), Item::Resource(..)) = (&stack.sandbox, item) {
                    sandbox.confine(schema, &address, &mut attributes, &mut lifecycle);
                }
                problems.extend(complete(item, &address, &mut attributes, problems.is_empty()));
                sensitive::mark_urls(item, schema, &mut attributes);
                // The first has the block's own secrets, which no message may quote even if the rest are refused.
                if group.members.is_empty() && groups.is_empty() {
                    attributes.values().for_each(|value| stack.secrets.add_marked(value));
                }
                let mut member = Desired {
                    address,
                    attributes,
                    lifecycle,
                    choices: Choices::default(),
                    referenced_values: stack.graph.nodes[node].referenced_values.clone(),
                    folder: folder.clone(),
                    root: stack.root.clone(),
                };
                if let Item::Resource(_, kind) = item {
                    problems.extend(sensitive::in_identity(*kind, &member));
                    if member.lifecycle.create_before_destroy
                        && let Some(allocator) = kind.capabilities().allocator
                    {
                        problems.extend(allocator.exclusive(&member.attributes));
                    }
                    if let Some(pinned) = self.pinned.get(&member.address) {
                        member.clone_from(pinned);
                    }
                }
                if self.skips_costly {
                    member.referenced_values.clear();
                }
                problems.into_iter().for_each(|problem| self.report_problem(node, frame, &block.body, problem));
                group.awaits = group.awaits.or(each.awaits);
                group.members.push(member);
            }
            groups.push(group);
        }
        // Learning a long secret is slow, so it waits until the block is known to be within the limits.
        let members = groups.iter().flat_map(|group| &group.members);
        members.flat_map(|member| member.attributes.values()).for_each(|value| stack.secrets.add_marked(value));
        groups
    }

    pub fn report_problem(&mut self, node: GraphNodeId, frame: FrameId, body: &Expr, problem: Problem) {
        let is_flow = problem.message.starts_with("an ephemeral value");
        let diagnostic = self.stack.diagnose(node, problem);
        self.report(frame, body, if is_flow { self.with_trail(node, diagnostic) } else { diagnostic });
    }

    /// Gives a group the value of each of its members, in their order.
    pub fn publish(&mut self, group: &InstanceGroup, values: Vec<Value>) {
        let item = &self.stack.graph.nodes[group.node].item;
        let Some((block, target)) = item.block().zip(target_of(item)) else { return };
        let awaits = group.awaits.clone().filter(|_| block.repeat.expr().is_some());
        let each = |member: &Desired| Each { key: member.address.key.clone(), value: None, awaits: awaits.clone() };
        self.set_group(group.frame, target, &block.repeat, group.members.iter().map(each).zip(values).collect());
    }

    /// Replaces the values of those members that have a new one.
    pub fn amend(&mut self, group: &InstanceGroup, values: Vec<Option<Value>>) {
        let Some(earlier) = target_of(self.stack.item(group.node)).and_then(|target| self.get(group.frame, &target))
        else {
            return;
        };
        let planned = |member: &Desired| match &member.address.key {
            InstanceKey::None => Some(&earlier),
            InstanceKey::Index(index) => earlier.as_items()?.get(*index as usize),
            InstanceKey::Name(name) => earlier.as_map()?.get(name),
        };
        let values = group.members.iter().zip(values).map(|(member, value)| value.or_else(|| planned(member).cloned()));
        if let Some(values) = values.collect() {
            self.publish(group, values);
        }
    }

    /// Publishes what the manifest declares, and everything else as unknown.
    pub fn publish_unknown(&mut self, group: &InstanceGroup) {
        let node = &self.stack.graph.nodes[group.node];
        let Some(schema) = node.item.schema().filter(|_| node.referenced) else { return };
        let value = |member: &Desired| {
            let name = member.address.to_string();
            match node.item {
                Item::Ephemeral(..) => {
                    unknown_rest(schema, &Attributes::default(), &format!("ephemeral.{name}")).marked(Marks::EPHEMERAL)
                }
                Item::Data(..) => unknown_rest(schema, &Attributes::default(), &format!("data.{name}")),
                _ => unknown_rest(schema, &member.declared(schema), &name),
            }
        };
        self.publish(group, group.members.iter().map(value).collect());
    }
}

impl Desired {
    /// The declared attributes as references see them: one node is its name, and a list of them settles nothing.
    pub fn declared(&self, schema: &Schema) -> Attributes {
        let mut attributes = self.attributes.clone();
        let Some(path) = schema.path_for(Purpose::Node) else { return attributes };
        match self.attributes.get(path).and_then(Value::as_items) {
            Some([only]) => attributes.set(path, only.clone()),
            Some(_) => _ = attributes.remove(path),
            None => {}
        }
        attributes
    }

    /// The value that it awaits, if without that value even its shape is in doubt.
    pub fn unknown_shape(&self, schema: &Schema) -> Option<Arc<str>> {
        let structural = |path: &str| {
            let is_branch = |field: &crate::schema::Field| {
                field.is_branch() && schema.chain(path).count() > path.matches('.').count()
            };
            path.is_empty() || path.starts_with("lifecycle") || schema.field(path).is_some_and(is_branch)
        };
        self.attributes.iter().find_map(|(path, value)| value.awaits().filter(|_| structural(path)).cloned())
    }
}

pub fn unknown_rest(schema: &Schema, attributes: &Attributes, name: &str) -> Value {
    attributes.to_value(schema, &|path| Value::unknown(format!("{name}.{path}")))
}

fn target_of(item: &Item) -> Option<Target> {
    let (kind, label) = item.block().map(|block| (block.kind.clone(), block.label.clone()))?;
    Some(match item {
        Item::Data(..) => Target::Data { kind, label },
        Item::Ephemeral(..) => Target::Ephemeral { kind, label },
        _ => Target::Resource { kind, label },
    })
}

/// The faults that a schema cannot express. `decoded` says that no attribute is missing because of an earlier one.
fn complete(item: &Item, address: &Address, attributes: &mut Attributes, decoded: bool) -> Vec<Problem> {
    match item {
        Item::Resource(_, kind) => kind.complete(address, attributes),
        Item::Data(_, source) if decoded => source.complete(address, attributes),
        Item::Ephemeral(_, source) if decoded => source.check(attributes),
        _ => Vec::new(),
    }
}

fn secret_as_sensitive(value: &Value) -> Value {
    let demote = |value: &Value| {
        value.unmarked().marked(if value.deep_marks().is_secret() { Marks::SENSITIVE } else { Marks::NONE })
    };
    value
        .as_map()
        .map_or(value.clone(), |entries| Value::map(entries.iter().map(|(key, value)| (key.clone(), demote(value)))))
}
