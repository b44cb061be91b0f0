//! The graph of blocks. It has one node per block, however many instances the block turns out to have.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use petgraph::algo::{astar, kosaraju_scc, toposort};
use petgraph::graph::{DiGraph, NodeIndex};

use crate::data::Source;
use crate::expr::{Expr, Reference, Target, quote};
use crate::manifest::{Block, Call, Check, Local, Manifest, Module, Output, Repeat, Variable};
use crate::model::{Diagnostic, Diagnostics, InstanceKey, ModuleStep, Selector, Span};
use crate::resource::{AnyKind, ReferencedValues};
use crate::schema::Schema;
use crate::{ephemeral, kinds};

pub type GraphNodeId = usize;
pub type ScopeId = usize;

pub const STACK: GraphNodeId = 0;
pub const CLUSTER: GraphNodeId = 1;

pub enum Item {
    Stack(Option<Expr>),
    Cluster(Option<Expr>),
    Variable(Variable),
    Local(Local),
    Output(Output),
    Check(Check),
    Resource(Block, &'static dyn AnyKind),
    Data(Block, &'static dyn Source),
    Ephemeral(Block, &'static dyn ephemeral::Source),
    /// Decides which instances a module has, whose blocks are in the given scope.
    Expansion(Call, ScopeId),
    /// Comes after everything in a module, for `depends_on`.
    Completion,
}

pub struct GraphNode {
    pub item: Item,
    pub scope: ScopeId,
    /// As a message names it: `module.k8s.local.size`.
    pub name: String,
    pub span: Option<Span>,
    pub needs: Vec<GraphNodeId>,
    /// Something refers to its value.
    pub referenced: bool,
    pub referenced_values: ReferencedValues,
}

/// A module as it is written, rather than one instance of it.
#[derive(Default)]
pub struct Scope {
    /// The node that expands it. The root has none.
    pub call: Option<GraphNodeId>,
    pub path: Vec<ModuleStep>,
    pub names: HashMap<Target, GraphNodeId>,
    pub outputs: HashMap<String, GraphNodeId>,
    /// Its nodes and those of the modules within it, then its completion.
    members: std::ops::Range<GraphNodeId>,
}

#[derive(Default)]
pub struct Graph {
    pub nodes: Vec<GraphNode>,
    pub scopes: Vec<Scope>,
    /// Each node is in a later wave than all that it needs.
    pub waves: Vec<Vec<GraphNodeId>>,
}

impl Repeat {
    pub fn expr(&self) -> Option<&Expr> {
        match self {
            Self::Once => None,
            Self::Count(expr) | Self::ForEach(expr) => Some(expr),
        }
    }
}

/// The expression that a call passes for a variable, or all of its inputs if they cannot be told apart.
pub fn input<'a>(call: &'a Call, name: &str) -> Option<(&'a Expr, bool)> {
    let inputs = call.inputs.as_ref()?;
    match inputs.entries() {
        Some(entries) => entries.into_iter().find(|(key, _)| *key == name).map(|(_, expr)| (expr, true)),
        None => Some((inputs, false)),
    }
}

impl Item {
    pub fn block(&self) -> Option<&Block> {
        match self {
            Self::Resource(block, _) | Self::Data(block, _) | Self::Ephemeral(block, _) => Some(block),
            _ => None,
        }
    }

    pub fn schema(&self) -> Option<&'static Schema> {
        match self {
            Self::Resource(_, kind) => Some(kind.schema()),
            Self::Data(_, source) => Some(source.schema()),
            Self::Ephemeral(_, source) => Some(source.schema()),
            _ => None,
        }
    }

    /// The expressions that are evaluated in the node's own scope.
    pub fn expressions(&self) -> Vec<&Expr> {
        match self {
            Self::Stack(expr) | Self::Cluster(expr) => expr.iter().collect(),
            Self::Variable(variable) => {
                let validations = variable.validations.iter().flat_map(|rule| [&rule.condition, &rule.error_message]);
                variable.default.iter().chain(validations).collect()
            }
            Self::Local(Local { value, .. }) | Self::Output(Output { value, .. }) => vec![value],
            Self::Resource(block, _) | Self::Data(block, _) | Self::Ephemeral(block, _) => {
                block.repeat.expr().into_iter().chain([&block.body]).collect()
            }
            Self::Check(check) => {
                check.repeat.expr().into_iter().chain([&check.condition, &check.error_message]).collect()
            }
            Self::Expansion(call, _) => call.repeat.expr().into_iter().collect(),
            Self::Completion => Vec::new(),
        }
    }
}

impl Graph {
    pub fn new(manifest: &Manifest, diagnostics: &mut Diagnostics) -> Self {
        let mut graph = Self { scopes: vec![Scope::default()], ..Self::default() };
        graph.add(0, "stack", manifest.stack.as_ref().map(|expr| expr.span), Item::Stack(manifest.stack.clone()));
        graph.add(
            0,
            "cluster",
            manifest.cluster.as_ref().map(|expr| expr.span),
            Item::Cluster(manifest.cluster.clone()),
        );
        graph.add_module(0, &manifest.root, diagnostics);
        let mentioned = |name: &str| {
            let passed = |node: &GraphNode| matches!(&node.item, Item::Expansion(call, _) if call.inputs.iter().any(|e| e.mentions(name)));
            graph
                .nodes
                .iter()
                .any(|node| passed(node) || node.item.expressions().iter().any(|expr| expr.mentions(name)))
        };
        let costly = kinds::all().flat_map(|kind| kind.schema().fields()).filter(|field| field.is_costly);
        let mut anywhere: ReferencedValues = costly.map(|field| field.name).collect();
        anywhere.retain(|name| mentioned(name));
        for id in 0..graph.nodes.len() {
            graph.connect(id, &anywhere, diagnostics);
            diagnostics.extend(graph.misspelt_attributes(id));
        }
        graph.sort(diagnostics);
        graph
    }

    fn add(&mut self, scope: ScopeId, name: &str, span: Option<Span>, item: Item) -> GraphNodeId {
        let name = self.scopes[scope].path.iter().map(|step| format!("{step}.")).collect::<String>() + name;
        self.nodes.push(GraphNode {
            item,
            scope,
            name,
            span,
            needs: Vec::new(),
            referenced: false,
            referenced_values: ReferencedValues::default(),
        });
        self.nodes.len() - 1
    }

    fn name(&mut self, scope: ScopeId, target: Target, span: Span, item: Item) -> GraphNodeId {
        let id = self.add(scope, &target.to_string(), Some(span), item);
        self.scopes[scope].names.insert(target, id);
        id
    }

    fn add_module(&mut self, scope: ScopeId, module: &Module, diagnostics: &mut Diagnostics) {
        for variable in &module.variables {
            self.name(scope, Target::Var(variable.name.clone()), variable.span, Item::Variable(variable.clone()));
        }
        for local in &module.locals {
            self.name(scope, Target::Local(local.name.clone()), local.span, Item::Local(local.clone()));
        }
        let mut declare = |target: Target, block: &Block, item: Option<Item>, what: &str, known: Vec<&str>| {
            if item.is_none() {
                let error = Diagnostic::error(format!("there is no {what} `{}`", block.kind)).at(block.span);
                diagnostics.push(error.hint(format!("the kinds are {}", known.join(", "))));
            }
            self.name(scope, target, block.span, item.unwrap_or(Item::Completion));
        };
        for block @ Block { kind, label, .. } in &module.resources {
            let item = kinds::by_name(kind).map(|kind| Item::Resource(block.clone(), kind));
            declare(Target::Resource { kind: kind.clone(), label: label.clone() }, block, item, "kind", kinds::names());
        }
        for block @ Block { kind, label, .. } in &module.data {
            let item = crate::data::sources()
                .find(|source| source.schema().name() == kind)
                .map(|s| Item::Data(block.clone(), s));
            let known = crate::data::sources().map(|source| source.schema().name()).collect();
            declare(Target::Data { kind: kind.clone(), label: label.clone() }, block, item, "data source", known);
        }
        for block @ Block { kind, label, .. } in &module.ephemerals {
            let item = ephemeral::sources()
                .find(|source| source.schema().name() == kind)
                .map(|s| Item::Ephemeral(block.clone(), s));
            let known = ephemeral::sources().map(|source| source.schema().name()).collect();
            declare(Target::Ephemeral { kind: kind.clone(), label: label.clone() }, block, item, "ephemeral", known);
        }
        for call in &module.calls {
            let inner = self.scopes.len();
            let id =
                self.name(scope, Target::Module(call.label.clone()), call.span, Item::Expansion(call.clone(), inner));
            let mut path = self.scopes[scope].path.clone();
            path.push(ModuleStep { name: call.label.clone(), key: InstanceKey::None });
            self.scopes.push(Scope { call: Some(id), path, ..Scope::default() });
            self.add_module(inner, &call.module, diagnostics);
            let end = self.add(scope, &format!("module.{}", call.label), Some(call.span), Item::Completion);
            self.nodes[end].needs = (id..end).collect();
            self.scopes[inner].members = id..end;
        }
        for output in &module.outputs {
            let id =
                self.add(scope, &format!("output.{}", output.name), Some(output.span), Item::Output(output.clone()));
            self.scopes[scope].outputs.insert(output.name.clone(), id);
        }
        for check in &module.checks {
            self.add(scope, &format!("check.{}", check.name), Some(check.span), Item::Check(check.clone()));
        }
    }

    /// The call that expands a scope, and the scope in which that call is written.
    pub fn call(&self, scope: ScopeId) -> Option<(&Call, ScopeId)> {
        let node = &self.nodes[self.scopes[scope].call?];
        if let Item::Expansion(call, _) = &node.item { Some((call, node.scope)) } else { None }
    }

    /// Every reference of a node, each with the scope in which its name is looked up.
    pub fn references(&self, id: GraphNodeId) -> Vec<(ScopeId, Reference)> {
        let node = &self.nodes[id];
        let own =
            node.item.expressions().into_iter().flat_map(Expr::references).map(|reference| (node.scope, reference));
        let passed = match (&node.item, self.call(node.scope)) {
            (Item::Variable(variable), Some((call, outer))) => {
                input(call, &variable.name).map(|(expr, _)| (outer, expr))
            }
            _ => None,
        };
        own.chain(passed.into_iter().flat_map(|(outer, expr)| expr.references().into_iter().map(move |r| (outer, r))))
            .collect()
    }

    /// The nodes whose values a reference reads. One output of a module does not wait for the others.
    pub fn resolve(&self, scope: ScopeId, reference: &Reference) -> Option<Vec<GraphNodeId>> {
        let id = *self.scopes[scope].names.get(&reference.target)?;
        let Item::Expansion(call, inner) = &self.nodes[id].item else { return Some(vec![id]) };
        let outputs = &self.scopes[*inner].outputs;
        let one =
            reference.attributes.first().and_then(|name| outputs.get(name)).filter(|_| call.repeat.expr().is_none());
        Some(one.map_or_else(|| outputs.values().copied().chain([id]).collect(), |output| vec![*output]))
    }

    fn connect(&mut self, id: GraphNodeId, anywhere: &ReferencedValues, diagnostics: &mut Diagnostics) {
        let (node, mut needs) = (&self.nodes[id], BTreeSet::new());
        needs.extend(node.needs.iter().copied().chain(self.scopes[node.scope].call));
        needs.extend(matches!(node.item, Item::Resource(..) | Item::Data(..)).then_some(CLUSTER));
        let listed = match &node.item {
            Item::Expansion(call, _) => &call.depends_on[..],
            item => item.block().map_or(&[][..], |block| &block.depends_on),
        };
        for reference in listed {
            match self.scopes[node.scope].names.get(&reference.target).map(|found| (*found, &self.nodes[*found].item)) {
                Some((_, Item::Expansion(_, inner))) => _ = needs.insert(self.scopes[*inner].members.end),
                Some((found, _)) => _ = needs.insert(found),
                None => diagnostics.push(self.undeclared(node.scope, reference)),
            }
        }
        for (scope, reference) in self.references(id) {
            if matches!(reference.target, Target::EachKey | Target::EachValue | Target::CountIndex) {
                continue;
            }
            let Some(found) = self.resolve(scope, &reference) else {
                diagnostics.push(self.undeclared(scope, &reference));
                continue;
            };
            // A variable's validation refers to the variable itself.
            let is_variable = matches!(self.nodes[id].item, Item::Variable(_));
            for found in found.into_iter().filter(|found| *found != id || !is_variable) {
                needs.insert(found);
                self.note_use(found, &reference, anywhere);
            }
        }
        self.nodes[id].needs = needs.into_iter().collect();
    }

    /// A reference to a whole object may end in a costly attribute anywhere, and one to another attribute does not.
    fn note_use(&mut self, id: GraphNodeId, reference: &Reference, anywhere: &ReferencedValues) {
        let node = &mut self.nodes[id];
        node.referenced = true;
        let schema = match &node.item {
            Item::Resource(_, kind) => kind.schema(),
            Item::Data(_, source) => source.schema(),
            _ => return,
        };
        let attribute = reference.attributes.iter().find(|name| schema.field(name).is_some());
        for field in schema.fields().iter().filter(|field| field.is_costly) {
            if attribute.map_or(anywhere.contains(field.name), |name| name == field.name) {
                node.referenced_values.insert(field.name);
            }
        }
    }

    /// Evaluation finds these too, but not before a group's keys are known, which may be halfway through an apply.
    fn misspelt_attributes(&self, id: GraphNodeId) -> Vec<Diagnostic> {
        let node = &self.nodes[id];
        let passed = if let Item::Expansion(call, _) = &node.item { call.inputs.as_ref() } else { None };
        let misspelt = |(target, attribute): (&Target, &Expr)| {
            let (name, known) = (attribute.as_str()?, self.member_fields(*self.scopes[node.scope].names.get(target)?)?);
            let error = || Diagnostic::error(format!("there is no attribute {}", quote(name))).at(attribute.span);
            (!known.contains(&name)).then(|| error().suggest(name, known))
        };
        node.item
            .expressions()
            .into_iter()
            .chain(passed)
            .flat_map(Expr::member_attributes)
            .filter_map(misspelt)
            .collect()
    }

    /// The attributes that each member of a group has. A block that does not repeat has no members.
    fn member_fields(&self, id: GraphNodeId) -> Option<Vec<&str>> {
        match &self.nodes[id].item {
            Item::Expansion(call, inner) => {
                call.repeat.expr().map(|_| self.scopes[*inner].outputs.keys().map(String::as_str).collect())
            }
            item => item.block()?.repeat.expr().and(item.schema()).map(|s| s.fields().iter().map(|f| f.name).collect()),
        }
    }

    pub fn undeclared(&self, scope: ScopeId, reference: &Reference) -> Diagnostic {
        let known: Vec<String> = self.scopes[scope].names.keys().map(ToString::to_string).collect();
        let error = Diagnostic::error(format!("`{}` is not declared", reference.target)).at(reference.span);
        error.suggest(&reference.target.to_string(), known.iter().map(String::as_str))
    }

    fn sort(&mut self, diagnostics: &mut Diagnostics) {
        let mut graph: DiGraph<(), ()> = DiGraph::new();
        for _ in &self.nodes {
            graph.add_node(());
        }
        for (id, node) in self.nodes.iter().enumerate() {
            for need in &node.needs {
                graph.add_edge(NodeIndex::new(id), NodeIndex::new(*need), ());
            }
        }
        let Ok(dependents_first) = toposort(&graph, None) else {
            // No plan follows, but taking the nodes as they were declared still finds the other errors.
            self.waves = (0..self.nodes.len()).map(|id| vec![id]).collect();
            return diagnostics.extend(cycles(&graph).iter().map(|cycle| self.cycle_error(cycle)));
        };
        let mut depths = vec![0; self.nodes.len()];
        for id in dependents_first.into_iter().rev().map(NodeIndex::index) {
            depths[id] = self.nodes[id].needs.iter().map(|need| depths[*need] + 1).max().unwrap_or(0);
        }
        self.waves = vec![Vec::new(); depths.iter().max().map_or(0, |deepest| deepest + 1)];
        depths.iter().enumerate().for_each(|(id, depth)| self.waves[*depth].push(id));
    }

    fn cycle_error(&self, cycle: &[GraphNodeId]) -> Diagnostic {
        let names: Vec<&str> = cycle.iter().chain(cycle.first()).map(|id| self.nodes[*id].name.as_str()).collect();
        let mut error = Diagnostic::error(format!("these depend on each other in a cycle: {}", names.join(" → ")));
        error.span = self.nodes[cycle[0]].span;
        for (id, next) in cycle.iter().zip(cycle.iter().cycle().skip(1)).take(8) {
            let leads_on = |(scope, reference): &(ScopeId, Reference)| {
                self.resolve(*scope, reference).is_some_and(|found| found.contains(next))
            };
            let span = self.references(*id).into_iter().find(leads_on).map(|(_, reference)| reference.span);
            error
                .related
                .extend(span.map(|span| (span, format!("{} needs {}", self.nodes[*id].name, self.nodes[*next].name))));
        }
        error.hint("remove one of these references, or set that value in a local which both use")
    }

    /// Marks `roots` and all that they need, not counting what they need only to reach the cluster.
    pub fn ancestry(&self, roots: impl IntoIterator<Item = GraphNodeId>) -> Vec<bool> {
        let (mut marked, mut open) = (vec![false; self.nodes.len()], Vec::from_iter(roots));
        while let Some(id) = open.pop() {
            if !std::mem::replace(&mut marked[id], true) {
                open.extend(self.nodes[id].needs.iter().filter(|need| **need != CLUSTER));
            }
        }
        marked
    }

    /// For each node, the nearest resource blocks that it needs, through any locals, variables and outputs.
    pub fn upstream_blocks(&self) -> Vec<Arc<[Selector]>> {
        let mut upstream: Vec<Arc<[Selector]>> = vec![Arc::default(); self.nodes.len()];
        for id in self.waves.iter().flatten() {
            let of = |need: &GraphNodeId| {
                self.selector(*need).map_or_else(|| upstream[*need].to_vec(), |selector| vec![selector])
            };
            upstream[*id] = self.nodes[*id].needs.iter().flat_map(of).collect::<BTreeSet<_>>().into_iter().collect();
        }
        upstream
    }

    /// All instances of a resource block.
    pub fn selector(&self, id: GraphNodeId) -> Option<Selector> {
        let Item::Resource(block, _) = &self.nodes[id].item else { return None };
        let resource = Some((block.kind.clone(), block.label.clone(), InstanceKey::None));
        Some(Selector { module: self.scopes[self.nodes[id].scope].path.clone(), resource })
    }
}

/// One shortest cycle from each knot in a graph.
pub fn cycles<N>(graph: &DiGraph<N, ()>) -> Vec<Vec<usize>> {
    let shortest = |knot: Vec<NodeIndex>| {
        let start = *knot.iter().min()?;
        let back = |next| astar(graph, next, |node| node == start, |_| 1, |_| 0);
        let (_, path) = graph.neighbors(start).filter(|next| knot.contains(next)).filter_map(back).min()?;
        Some([start].iter().chain(&path[..path.len() - 1]).map(|node| node.index()).collect())
    };
    // Unlike Tarjan's, this algorithm does not recurse, and a manifest can make a long chain.
    kosaraju_scc(graph).into_iter().filter_map(shortest).collect()
}
