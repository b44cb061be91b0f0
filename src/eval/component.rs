//! A module whose resources another program manages: pxctl evaluates it, and hands over each instance in turn.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::Path;

use futures_util::future::try_join_all;

use super::expand::InstanceGroup;
use super::graph::{GraphNodeId, Item};
use super::{Error, Result, Stack, Values, stop_on_errors};
use crate::data::{Source, Surroundings};
use crate::eval::Variables;
use crate::expr::{Expr, Target};
use crate::kinds;
use crate::manifest::{self, Block, Manifest};
use crate::model::{Address, Diagnostic, Key, Secrets, Selector, SourceFile, Sources, Span, Value};
use crate::pve::Cluster;
use crate::resource::{AnyKind, Desired, Identity, Reader};

/// The other program's names for resources.
pub type Names = BTreeSet<String>;

/// One instance, as it is handed over.
pub struct Child<'a> {
    pub kind: &'static dyn AnyKind,
    pub desired: &'a Desired,
    /// Its attributes as the module declares them.
    pub body: Value,
    /// The addresses that it had before.
    pub former: Vec<Address>,
    /// The resources that it waits for.
    pub after: Names,
    /// What each attribute is computed from.
    pub sources: BTreeMap<String, Names>,
}

/// The program that manages the resources.
pub trait Host {
    /// Hands over a child. Returns its name, and its value as references see it.
    async fn register(&self, child: Child<'_>) -> Result<(String, Value)>;

    /// Access to the cluster, for a data source.
    async fn reader(&self) -> crate::pve::Result<Reader>;

    /// Whether nothing is being made, so that values may stay unknown.
    fn is_preview(&self) -> bool;

    /// Shows the user a warning about the module as a whole.
    fn warn(&self, text: &str);
}

impl Stack {
    /// A file or folder as a root module, with values for its variables.
    pub fn component(source: &Path, variables: &BTreeMap<String, Value>, secrets: Secrets) -> Self {
        let mut sources = Sources::default();
        let mut diagnostics = Vec::new();
        let manifest = manifest::load(
            &[source.to_owned()],
            &manifest::Buffers::default(),
            &kinds::remote().map(|kind| kind.name()).collect::<Vec<_>>(),
            &mut sources,
            &mut diagnostics,
        );
        let span =
            Span::new(sources.add(SourceFile { path: "inputs".into(), text: "".into(), confidential: true }), 0..0);
        for (name, manifest) in variables.keys().filter_map(|name| Some((name, manifest.as_ref()?))) {
            let known = || manifest.root.variables.iter().map(|variable| variable.name.as_str());
            if !known().any(|known| known == name) {
                let error =
                    Diagnostic::error(format!("the module declares no variable `{name}`")).suggest(name, known());
                diagnostics.push(Diagnostic { attribute: Some(format!("var.{name}").into()), ..error });
            }
        }
        // The other program names the stack and reaches the cluster.
        let (files, root) = manifest.map(|manifest| (manifest.files, manifest.root)).unwrap_or_default();
        let inputs = variables.iter().map(|(name, value)| (name.clone(), Expr::literal(value.clone(), span))).collect();
        Self::new(Manifest { files, stack: None, cluster: None, root }, sources, inputs, diagnostics, secrets)
    }
}

/// How an instance is tied to others by name.
struct Keys {
    /// Those by which others can use it.
    provided: Vec<Key>,
    used: Vec<Key>,
}

/// A child that has yet to be registered.
struct Pending<'a> {
    node: GraphNodeId,
    keys: Keys,
    child: Child<'a>,
}

fn keys(kind: &dyn AnyKind, desired: &Desired) -> Keys {
    let links = kind.links(desired, &Cluster::default());
    let own = if let Identity::Declared(key) = kind.identity(desired) { Some(key) } else { None };
    let used: Vec<Key> = [links.uses, links.follows, links.dropped_with].concat();
    Keys { provided: own.into_iter().chain(links.provides).filter(|key| !used.contains(key)).collect(), used }
}

struct Walk<'a, H> {
    host: &'a H,
    values: Values<'a>,
    /// For each node that is done, the resources that its value depends on.
    depends_on: Vec<Option<Names>>,
    providers: HashMap<Key, Names>,
}

/// Registers every instance after all that it waits for. Gives each output with the resources that it depends on.
pub async fn walk(
    stack: &Stack,
    inputs: &BTreeMap<String, Names>,
    host: &impl Host,
) -> Result<BTreeMap<String, (Value, Names)>> {
    let graph = &stack.graph;
    let named = waits_by_name(stack)?;
    if let Some(node) = graph.nodes.iter().find(|node| matches!(node.item, Item::Ephemeral(..))) {
        let error = Diagnostic::error(format!("{} would be stored with the resources that use it", node.name));
        return Err(Error::Invalid(vec![Diagnostic { span: node.span, ..error.hint("pass the secret as an input") }]));
    }
    let mut walk = Walk {
        host,
        values: Values::new(stack, Variables::Required),
        depends_on: vec![None; graph.nodes.len()],
        providers: HashMap::new(),
    };
    if let Some(companion) = graph.nodes.iter().find_map(|node| node.item.block()?.replace_with.first()) {
        let message = "`lifecycle.replace_with` works only when pxctl itself applies a manifest";
        return Err(Error::Invalid(vec![Diagnostic::error(message).at(companion.span)]));
    }
    let mut left: Vec<GraphNodeId> = graph.waves.concat();
    while !left.is_empty() {
        let are_done = |nodes: &[GraphNodeId]| nodes.iter().all(|node| walk.depends_on[*node].is_some());
        let evaluable: Vec<GraphNodeId> =
            left.iter().copied().filter(|node| are_done(&graph.nodes[*node].needs)).collect();
        let unhindered: Vec<GraphNodeId> = evaluable.iter().copied().filter(|node| are_done(&named[*node])).collect();
        // Blocks may name each other's instances in both directions, and then go together.
        let ready = if unhindered.is_empty() { evaluable } else { unhindered };
        let mut groups = Vec::new();
        for node in ready.iter().copied() {
            let mut depends_on = walk.union(&graph.nodes[node].needs);
            match stack.item(node) {
                Item::Resource(..) => groups.extend(walk.values.expand(node)),
                Item::Data(_, source) => walk.read(node, *source, &depends_on).await?,
                Item::Check(_) => walk.check(node),
                Item::Variable(variable) if graph.nodes[node].scope == 0 => {
                    depends_on.extend(inputs.get(&variable.name).into_iter().flatten().cloned());
                    walk.values.compute(node);
                }
                _ => walk.values.compute(node),
            }
            walk.depends_on[node] = Some(if stack.selector(node).is_some() { Names::new() } else { depends_on });
        }
        stop_on_errors(std::mem::take(&mut walk.values.diagnostics))?;
        walk.register(groups).await?;
        left.retain(|node| walk.depends_on[*node].is_none());
    }
    let output = |(name, value): (String, Value)| {
        let depends_on = walk.union(graph.scopes[0].outputs.get(&name).map(std::slice::from_ref).unwrap_or_default());
        (name, (value, depends_on))
    };
    Ok(walk.values.outputs().into_iter().map(output).collect())
}

/// For each node, the other blocks that make what its instances name, as far as that is known beforehand.
fn waits_by_name(stack: &Stack) -> Result<Vec<Vec<GraphNodeId>>> {
    let survey = stack.survey(Variables::Required)?;
    let count = stack.graph.nodes.len();
    stop_on_errors(survey.check_diagnostics())?;
    stop_on_errors(survey.duplicates)?;
    let nodes: HashMap<Selector, GraphNodeId> =
        (0..count).filter_map(|node| Some((stack.selector(node)?, node))).collect();
    let linked = |desired: &Desired| {
        Some((*nodes.get(&desired.address.block())?, keys(kinds::by_name(&desired.address.kind)?, desired)))
    };
    let instances: Vec<_> =
        survey.instances.iter().map(|(it, _)| it).chain(&survey.stand_ins).filter_map(linked).collect();
    let mut makers: HashMap<&Key, BTreeSet<GraphNodeId>> = HashMap::new();
    for (node, Keys { provided, .. }) in &instances {
        provided.iter().for_each(|key| _ = makers.entry(key).or_default().insert(*node));
    }
    let mut waits = vec![BTreeSet::new(); count];
    for (node, Keys { used, .. }) in &instances {
        waits[*node].extend(used.iter().filter_map(|key| makers.get(key)).flatten().filter(|maker| *maker != node));
    }
    Ok(waits.into_iter().map(Vec::from_iter).collect())
}

impl<H: Host> Walk<'_, H> {
    fn union(&self, nodes: &[GraphNodeId]) -> Names {
        nodes.iter().filter_map(|node| self.depends_on[*node].as_ref()).flatten().cloned().collect()
    }

    /// A check that is unknown in a preview is judged when the resources are made.
    fn check(&mut self, node: GraphNodeId) {
        for check in self.values.judge_check(node) {
            if check.stops_the_run() {
                self.values.diagnostics.extend(check.diagnostics());
            } else if !check.is_unknown() || !self.host.is_preview() {
                let secrets = &self.values.stack.secrets;
                check.diagnostics().iter().for_each(|warning| self.host.warn(&secrets.scrub(&warning.message)));
            }
        }
    }

    /// In a preview, what it would find may be made by a resource that it waits for.
    async fn read(&mut self, node: GraphNodeId, source: &dyn Source, depends_on: &Names) -> Result<()> {
        for group in self.values.expand(node) {
            stop_on_errors(std::mem::take(&mut self.values.diagnostics))?;
            let is_unknown =
                group.members.iter().flat_map(|member| member.attributes.values()).any(|it| it.awaits().is_some());
            if is_unknown || group.awaits.is_some() {
                self.values.publish_unknown(&group);
                continue;
            }
            let reader = self.host.reader().await?;
            let surroundings = Surroundings { reader: &reader, stacks: self.values.stack.other_stacks.as_deref() };
            let found = try_join_all(group.members.iter().map(|member| source.read(surroundings, member))).await?;
            match found.into_iter().collect::<std::result::Result<Vec<Value>, _>>() {
                Ok(found) => self.values.publish(&group, found),
                Err(_) if !depends_on.is_empty() && self.host.is_preview() => self.values.publish_unknown(&group),
                Err(problem) => return Err(Error::Invalid(vec![self.values.stack.diagnose(node, problem)])),
            }
        }
        Ok(())
    }

    /// What each of a block's attributes is computed from.
    fn sources(&self, node: GraphNodeId, block: &Block) -> BTreeMap<String, Names> {
        let graph = &self.values.stack.graph;
        let read = |expr: &Expr| {
            let references = expr.references();
            let repeats = references
                .iter()
                .any(|it| matches!(it.target, Target::EachKey | Target::EachValue | Target::CountIndex));
            let repeated = block.repeat.expr().filter(|_| repeats).into_iter().flat_map(Expr::references);
            let nodes =
                references.into_iter().chain(repeated).filter_map(|it| graph.resolve(graph.nodes[node].scope, &it));
            self.union(&nodes.flatten().collect::<Vec<_>>())
        };
        block.body.entries().into_iter().flatten().map(|(name, expr)| (name.to_owned(), read(expr))).collect()
    }

    fn children<'g>(&mut self, group: &'g InstanceGroup) -> Vec<Child<'g>> {
        let stack = self.values.stack;
        let node = group.node;
        let Item::Resource(block, kind) = stack.item(node) else { return Vec::new() };
        let after = self.union(&stack.graph.nodes[node].needs);
        let sources = self.sources(node, block);
        let repetitions = self.values.repetitions(node, &block.repeat, group.frame);
        let child = |(desired, each): (&'g Desired, _)| {
            let body = self.values.evaluate(&block.body, group.frame, Some((&each, &block.repeat)));
            let from = super::moved_from(block, &desired.address);
            let former = from.iter().flat_map(|from| stack.former_addresses(&desired.address.module, from)).collect();
            Child { kind: *kind, desired, body, former, after: after.clone(), sources: sources.clone() }
        };
        group.members.iter().zip(repetitions).map(child).collect()
    }

    async fn register(&mut self, groups: Vec<InstanceGroup>) -> Result<()> {
        let (known, waiting): (Vec<&InstanceGroup>, Vec<&InstanceGroup>) =
            groups.iter().partition(|group| group.awaits.is_none());
        for group in waiting {
            let name = &self.values.stack.graph.nodes[group.node].name;
            let awaits = group.awaits.clone().unwrap_or_default();
            let text = format!("the keys of {name} await {awaits}");
            if !self.host.is_preview() {
                return Err(Error::Invalid(vec![Diagnostic::error(text)]));
            }
            self.host.warn(&format!("{text}, so the preview leaves its members out, or shows them as deleted"));
            self.values.publish_unknown(group);
        }
        let mut left: Vec<_> = Vec::new();
        for group in &known {
            left.extend(self.children(group).into_iter().map(|child| Pending {
                node: group.node,
                keys: keys(child.kind, child.desired),
                child,
            }));
        }
        let mut values: HashMap<&Address, Value> = HashMap::new();
        while !left.is_empty() {
            let coming: BTreeSet<Key> = left.iter().flat_map(|pending| &pending.keys.provided).cloned().collect();
            let ready: Vec<_> =
                left.extract_if(.., |pending| !pending.keys.used.iter().any(|key| coming.contains(key))).collect();
            if ready.is_empty() {
                let names: Vec<String> =
                    left.iter().take(4).map(|Pending { child, .. }| child.desired.address.to_string()).collect();
                let error = Diagnostic::error(format!("these wait for each other by name: {}", names.join(", ")));
                return Err(Error::Invalid(vec![error]));
            }
            let register = async |Pending { node, keys: Keys { provided, used }, mut child }: Pending<'_>| {
                child.after.extend(used.iter().filter_map(|key| self.providers.get(key)).flatten().cloned());
                self.host.register(child).await.map(|registered| (node, provided, registered))
            };
            let addresses: Vec<&Address> = ready.iter().map(|Pending { child, .. }| &child.desired.address).collect();
            let registered = try_join_all(ready.into_iter().map(register)).await?;
            for (address, (node, provided, (name, value))) in addresses.into_iter().zip(registered) {
                provided.into_iter().for_each(|key| _ = self.providers.entry(key).or_default().insert(name.clone()));
                self.depends_on[node].get_or_insert_default().insert(name);
                values.insert(address, value);
            }
        }
        for group in known {
            self.values
                .publish(group, group.members.iter().filter_map(|member| values.remove(&member.address)).collect());
        }
        Ok(())
    }
}
