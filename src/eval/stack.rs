//! A stack's manifests, loaded, and all that can be learned from them without a cluster.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::graph::{CLUSTER, Graph, GraphNodeId, Item, STACK};
use super::{CheckResult, Sandboxed, Values, redaction, stop_on_errors};
use crate::data::{OtherStacks, Source};
use crate::eval::Variables;
use crate::expr::{Expr, Files, Target};
use crate::kinds;
use crate::manifest::{self, Assignment, Buffers, Manifest};
use crate::model::{Address, Diagnostic, Diagnostics, Key, ModuleStep, Secrets, Selector, Sources, Value};
use crate::pve::Cluster;
use crate::resource::machine::full_folder;
use crate::resource::{AnyKind, Claim, Desired, Identity, UniqueValue};
use crate::schema::Problem;

/// Where variables get their values. Later ones win.
#[derive(Clone, Default)]
pub struct Inputs {
    pub environment: Vec<(String, String)>,
    pub files: Vec<PathBuf>,
    pub flags: Vec<(String, String)>,
    /// Those of a test.
    pub assignments: Vec<Assignment>,
    /// The files that have been read already, which `assignments` point into.
    pub sources: Sources,
    /// What `~` stands for in a path.
    pub home: Option<PathBuf>,
}

pub struct Stack {
    pub sources: Sources,
    pub secrets: Secrets,
    /// The root module's manifests.
    pub manifests: Vec<PathBuf>,
    /// The folder of the first of those, in full.
    pub root: Arc<Path>,
    /// What `file()` and `templatefile()` have read.
    pub files_read: Files,
    /// Set if it is planned against the built-in sandbox.
    pub sandbox: Option<Sandboxed>,
    /// Set once it is known where states are kept.
    pub other_stacks: Option<Arc<dyn OtherStacks>>,
    pub graph: Graph,
    pub inputs: HashMap<String, Expr>,
    /// What loading found. A stack with errors can still be surveyed for more.
    diagnostics: Diagnostics,
}

/// The outcome of evaluating everything with no cluster at hand.
#[derive(Default)]
pub struct Survey {
    /// The value of `stack`.
    pub name: Option<String>,
    /// There is a `stack`, and it needs a variable that has no value.
    pub name_is_unknown: bool,
    /// The instances that can be known, each with its key if that is declared.
    pub instances: Vec<(Desired, Option<Key>)>,
    /// One for each group whose keys are not known yet.
    pub stand_ins: Vec<Desired>,
    /// The instances of the data sources, whose attributes may be unknown.
    pub lookups: Vec<(&'static dyn Source, Desired)>,
    /// Objects that are claimed twice. A plan shows those as conflicts.
    pub duplicates: Diagnostics,
    /// The checks, judged on what the manifests declare.
    pub checks: Vec<CheckResult>,
}

/// Who was the latest to claim each key, and each value that has to be unique.
#[derive(Default)]
struct Claimants {
    keys: HashMap<Key, Address>,
    values: HashMap<UniqueValue, Address>,
}

impl Claimants {
    /// Adds an instance, and returns one problem for each of its attributes that claims what another has.
    fn add(&mut self, kind: &dyn AnyKind, desired: &Desired, key: Option<&Key>) -> Vec<Problem> {
        let address = &desired.address;
        let mut problems: Vec<Problem> = Vec::new();
        if let Some(key) = key
            && let Some(first) = self.keys.insert(key.clone(), address.clone())
        {
            let path = kind.schema().identity().last().map_or("", |field| field.name);
            problems.push(Problem::new(path, format!("{key} is claimed by both {first} and {address}")));
        }
        for Claim { value, path } in kind.links(desired, &Cluster::default()).claims {
            let Some(first) = self.values.insert(value.clone(), address.clone()) else { continue };
            if problems.iter().all(|problem| problem.path != path) {
                problems.push(Problem::new(path, format!("{value} is claimed by both {first} and {address}")));
            }
        }
        problems
    }
}

fn assign(
    manifest: &Manifest,
    inputs: &Inputs,
    buffers: &Buffers,
    sources: &mut Sources,
    diagnostics: &mut Diagnostics,
) -> HashMap<String, Expr> {
    let declared = |name: &str| manifest.root.variables.iter().find(|variable| variable.name == name);
    let undeclared = |name: &str| {
        let known = manifest.root.variables.iter().map(|variable| variable.name.as_str());
        Diagnostic::error(format!("the manifests declare no variable `{name}`")).suggest(name, known)
    };
    let mut values = HashMap::new();
    // The environment may serve several stacks, so what this one lacks is no error there.
    for (variable, text) in inputs.environment.iter().filter_map(|(name, text)| Some((declared(name)?, text))) {
        values.extend(
            manifest::parse_variable(&variable.name, text, &variable.ty, sources, diagnostics)
                .map(|e| (variable.name.clone(), e)),
        );
    }
    // So may a file that Terraform reads too.
    for path in manifest::automatic_variable_files(&manifest.files) {
        let assignments = manifest::load_variables(&path, buffers, sources, diagnostics).into_iter();
        values.extend(assignments.filter(|it| declared(&it.name).is_some()).map(|it| (it.name, it.value)));
    }
    for path in &inputs.files {
        for assignment in manifest::load_variables(path, buffers, sources, diagnostics) {
            diagnostics
                .extend(declared(&assignment.name).is_none().then(|| undeclared(&assignment.name).at(assignment.span)));
            values.insert(assignment.name, assignment.value);
        }
    }
    for (name, text) in &inputs.flags {
        match declared(name) {
            Some(variable) => values.extend(
                manifest::parse_variable(name, text, &variable.ty, sources, diagnostics).map(|e| (name.clone(), e)),
            ),
            None => diagnostics.push(undeclared(name)),
        }
    }
    for Assignment { name, span, value } in &inputs.assignments {
        match declared(name) {
            Some(_) => _ = values.insert(name.clone(), value.clone()),
            None => diagnostics.push(undeclared(name).at(*span)),
        }
    }
    values
}

impl Stack {
    /// Reads the manifests and the variable files, each from its buffer if it has one.
    pub fn load(paths: &[PathBuf], buffers: &Buffers, inputs: &Inputs, secrets: Secrets) -> Self {
        let (mut sources, mut diagnostics) = (inputs.sources.clone(), Vec::new());
        let manifest = manifest::load(paths, buffers, &kinds::names(), &mut sources, &mut diagnostics);
        let files_read = Files::with_home(inputs.home.clone());
        let inputs =
            manifest.as_ref().map(|manifest| assign(manifest, inputs, buffers, &mut sources, &mut diagnostics));
        let manifest =
            manifest.unwrap_or(Manifest { files: Vec::new(), stack: None, cluster: None, root: Default::default() });
        Self { files_read, ..Self::new(manifest, sources, inputs.unwrap_or_default(), diagnostics, secrets) }
    }

    pub fn new(
        manifest: Manifest,
        sources: Sources,
        inputs: HashMap<String, Expr>,
        mut diagnostics: Diagnostics,
        secrets: Secrets,
    ) -> Self {
        let graph = Graph::new(&manifest, &mut diagnostics);
        secrets.set_places(redaction::redactions(&graph));
        let (manifests, files_read) = (manifest.files, Files::default());
        let root = full_folder(manifests.first().and_then(|first| first.parent()).unwrap_or(Path::new(""))).into();
        Self {
            sources,
            secrets,
            manifests,
            root,
            files_read,
            sandbox: None,
            other_stacks: None,
            graph,
            inputs,
            diagnostics,
        }
    }

    pub fn item(&self, node: GraphNodeId) -> &Item {
        &self.graph.nodes[node].item
    }

    /// The resource block that a node is, if it is one.
    pub fn selector(&self, node: GraphNodeId) -> Option<Selector> {
        self.graph.selector(node)
    }

    /// Every resource block.
    pub fn blocks(&self) -> HashSet<Selector> {
        (0..self.graph.nodes.len()).filter_map(|node| self.selector(node)).collect()
    }

    /// For each node, the resource blocks that it refers to.
    pub fn upstream_blocks(&self) -> Vec<Arc<[Selector]>> {
        self.graph.upstream_blocks()
    }

    /// What each data block reads.
    pub fn data_sources(&self) -> impl Iterator<Item = &'static dyn Source> {
        self.graph
            .nodes
            .iter()
            .filter_map(|node| if let Item::Data(_, source) = node.item { Some(source) } else { None })
    }

    pub fn has_local(&self, name: &str) -> bool {
        self.graph.scopes[0].names.contains_key(&Target::Local(name.to_owned()))
    }

    /// Whether the manifests have the block of `address`.
    pub fn declares(&self, address: &Address) -> bool {
        (0..self.graph.nodes.len()).any(|node| self.graph.selector(node) == Some(address.block()))
    }

    /// What `moved_from` can mean within `module`, nearest first: an address there, or else one in a module around it
    /// whose block is gone. That is how a resource moves into a module.
    pub fn former_addresses(&self, module: &[ModuleStep], from: &Address) -> impl Iterator<Item = Address> {
        (0..=module.len()).rev().filter_map(move |depth| {
            let address = Address { module: [&module[..depth], &from.module].concat(), ..from.clone() };
            (depth == module.len() || !self.declares(&address)).then_some(address)
        })
    }

    /// Whether anything refers to a node's value.
    pub fn is_referenced(&self, node: GraphNodeId) -> bool {
        self.graph.nodes[node].referenced
    }

    /// Places a problem in its block.
    pub fn diagnose(&self, node: GraphNodeId, problem: Problem) -> Diagnostic {
        let node = &self.graph.nodes[node];
        let body = if let Item::Cluster(expr) = &node.item {
            expr.as_ref()
        } else {
            node.item.block().map(|block| &block.body)
        };
        let path: Vec<String> = problem.path.split('.').map(str::to_owned).collect();
        let within = body.filter(|_| !problem.path.is_empty()).map(|body| {
            let span = if problem.in_key { body.locate_key(&path) } else { body.locate(&path) };
            // What is not declared at all is reported at the block's label.
            if span == body.span { node.span.unwrap_or(span) } else { span }
        });
        Diagnostic {
            span: within.or(node.span),
            hints: Vec::from_iter(problem.hint),
            remedy: problem.remedy,
            attribute: Some(problem.path.into()),
            ..Diagnostic::error(problem.message)
        }
    }

    /// Evaluates everything and reports every fault.
    pub fn survey(&self, variables: Variables) -> super::Result<Survey> {
        let mut values = Values::new(self, variables);
        values.diagnostics.clone_from(&self.diagnostics);
        let mut survey = Survey::default();
        let mut claimants = Claimants::default();
        for node in self.graph.waves.iter().flatten().copied() {
            values.compute(node);
            match node {
                STACK => {
                    let name = self.name(&mut values);
                    (survey.name_is_unknown, survey.name) = (name.is_unknown(), name.to_text());
                }
                CLUSTER => _ = values.cluster(),
                _ => {}
            }
            for group in values.expand(node) {
                values.publish_unknown(&group);
                if let Item::Data(_, source) = self.item(node) {
                    survey.lookups.extend(group.members.iter().map(|member| (*source, member.clone())));
                }
                let Item::Resource(_, kind) = self.item(node) else { continue };
                if group.awaits.is_some() {
                    survey.stand_ins.extend(group.members);
                    continue;
                }
                for desired in group.members {
                    let key = if let Identity::Declared(key) = kind.identity(&desired) { Some(key) } else { None };
                    let problems = claimants.add(*kind, &desired, key.as_ref());
                    survey.duplicates.extend(problems.into_iter().map(|problem| self.diagnose(node, problem)));
                    survey.instances.push((desired, key));
                }
            }
        }
        survey.checks = values.judge_checks();
        // What is wrong with a check stops only those who ask, and is listed with any other fault.
        if values.diagnostics.iter().any(Diagnostic::is_error) {
            values.diagnostics.extend(survey.faults_in_checks());
        }
        stop_on_errors(values.diagnostics).map(|()| survey)
    }

    fn name(&self, values: &mut Values) -> Value {
        let Item::Stack(Some(expr)) = self.item(STACK) else { return Value::NULL };
        let value = values.evaluate(expr, 0, None);
        let needed = self.graph.ancestry([STACK]);
        let message = match value.to_text() {
            _ if self.graph.nodes.iter().zip(needed).any(|(node, needed)| needed && node.item.block().is_some()) => {
                "`stack` may use only variables and locals".to_owned()
            }
            _ if value.marks.is_secret() => "`stack` cannot be sensitive".to_owned(),
            None if value.is_null() || value.is_unknown() => return value,
            Some(name) if Self::is_valid_name(&name) => return value,
            _ => format!("{value} cannot name a stack: {}", Self::NAME_RULE),
        };
        values.diagnostics.push(Diagnostic::error(message).at(expr.span));
        Value::NULL
    }

    pub const NAME_RULE: &str = "use up to 64 letters, digits, `_`, `.` and `-`, starting with a letter or digit";

    /// A stack's name is also a file name.
    pub fn is_valid_name(name: &str) -> bool {
        name.chars().count() <= 64
            && name.starts_with(char::is_alphanumeric)
            && name.chars().all(|c| c.is_alphanumeric() || "_.-".contains(c))
    }

    /// The variables that are given values, for telling whether two runs had the same.
    pub fn given(&self) -> String {
        let mut names: Vec<&String> = self.inputs.keys().collect();
        names.sort();
        let mut values = Values::new(self, Variables::Optional);
        names
            .into_iter()
            .map(|name| format!("{name}={}\n", values.evaluate(&self.inputs[name], 0, None).unmarked()))
            .collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_stack_and_its_variables_load_from_buffers() {
        let folder = tempfile::tempdir().unwrap();
        let manifest = folder.path().join("a.yaml");
        let values = folder.path().join("a.tfvars");
        let buffers = Buffers::from_iter([
            (manifest.clone(), "stack: ${var.name}\nvariables: { name: {} }".to_owned()),
            (values.clone(), "name = \"unsaved\"".to_owned()),
        ]);
        let inputs = Inputs { files: vec![values], ..Inputs::default() };
        let stack = Stack::load(&[manifest], &buffers, &inputs, Secrets::default());
        assert_eq!(stack.diagnostics, []);
        assert_eq!(stack.given(), "name=\"unsaved\"\n");
    }
}
