//! The values of a stack's variables, locals, outputs and blocks, in every instance of every module.

use std::collections::{BTreeMap, HashMap};

use super::graph::{self, GraphNodeId, Item, ScopeId};
use super::size::{SharedMembers, Size, StackSize};
use super::{Stack, expand};
use crate::eval::Variables;
use crate::expr::{self, Expr, Target};
use crate::manifest::{Call, Repeat, Variable};
use crate::model::{Address, Diagnostic, Diagnostics, InstanceKey, Marks, ModulePath, ModuleStep, Span, Value};
use crate::resource::Desired;

pub type FrameId = usize;

/// What `each` and `count` stand for.
#[derive(Clone, Default)]
pub struct Each {
    pub key: InstanceKey,
    pub value: Option<Value>,
    /// The name of the value that the keys wait for. One such instance stands in for all, to be validated.
    pub awaits: Option<std::sync::Arc<str>>,
}

/// One instance of a module.
#[derive(Clone, Default)]
pub struct Frame {
    pub path: ModulePath,
    pub scope: ScopeId,
    pub parent: Option<FrameId>,
    each: Each,
    /// Set if this or an enclosing instance only stands in for unknown ones.
    pub awaits: Option<std::sync::Arc<str>>,
    values: HashMap<Target, Value>,
    /// For each group whose keys are unknown, what one of its members will look like.
    stand_ins: HashMap<Target, Value>,
    outputs: BTreeMap<String, Value>,
    children: HashMap<ScopeId, Vec<FrameId>>,
}

#[derive(Clone)]
pub struct Values<'a> {
    pub stack: &'a Stack,
    pub frames: Vec<Frame>,
    by_scope: Vec<Vec<FrameId>>,
    variables: Variables,
    wanted: Vec<bool>,
    /// How many instances each node has, to hold their sum to a limit.
    pub instances: HashMap<GraphNodeId, usize>,
    pub total: usize,
    pub size: StackSize,
    pub diagnostics: Diagnostics,
    /// Instances that take the place of what their blocks say.
    pub pinned: HashMap<Address, Desired>,
    /// No attribute is read that takes a wait, even if something refers to it.
    pub skips_costly: bool,
}

struct Lookup<'a> {
    frame: &'a Frame,
    each: Option<(&'a Each, &'a Repeat)>,
    expr: &'a Expr,
}

impl Lookup<'_> {
    /// The marks of the attribute that the reference at `span` picks from a member of a group with unknown keys.
    fn foreseen_marks(&self, target: &Target, span: Span) -> Option<Marks> {
        let member = self.frame.stand_ins.get(target).filter(|member| member.deep_marks().ephemeral)?;
        let reference = self.expr.references().into_iter().find(|reference| reference.span.start == span.start)?;
        let pick = |path: &[String]| path.iter().try_fold(member, |value, name| value.as_map()?.get(name));
        // The first name may be the member's key, as in `vm.web.a.vmid`.
        let paths = (0..2).filter_map(|skipped| reference.attributes.get(skipped..));
        paths.filter(|path| !path.is_empty()).find_map(pick).map(Value::deep_marks)
    }
}

impl expr::Scope for Lookup<'_> {
    fn lookup(&self, target: &Target, span: Span) -> Result<Value, Diagnostic> {
        let unknown = |each: &Each| Value::unknown(each.awaits.clone().unwrap_or_default());
        match (target, self.each) {
            (Target::EachKey, Some((Each { key: InstanceKey::Name(name), .. }, _))) => Ok(name.as_str().into()),
            (Target::CountIndex, Some((Each { key: InstanceKey::Index(index), .. }, _))) => {
                Ok(i64::from(*index).into())
            }
            (Target::EachValue, Some((Each { value: Some(value), .. }, _))) => Ok(value.clone()),
            (Target::EachKey | Target::EachValue, Some((each, Repeat::ForEach(_)))) => Ok(unknown(each)),
            (Target::CountIndex, Some((each, Repeat::Count(_)))) => Ok(unknown(each)),
            (Target::EachKey | Target::EachValue | Target::CountIndex, _) => {
                let key = if *target == Target::CountIndex { "count" } else { "for_each" };
                Err(Diagnostic::error(format!("`{target}` has a value only in a block with `{key}`")).at(span))
            }
            _ => {
                let value =
                    self.frame.values.get(target).cloned().unwrap_or_else(|| Value::unknown(target.to_string()));
                Ok(value.marked(self.foreseen_marks(target, span).unwrap_or_default()))
            }
        }
    }
}

impl<'a> Values<'a> {
    pub fn new(stack: &'a Stack, variables: Variables) -> Self {
        let mut by_scope = vec![Vec::new(); stack.graph.scopes.len()];
        by_scope[0].push(0);
        let (frames, instances) = (vec![Frame::default()], HashMap::new());
        let wanted = stack.graph.ancestry(
            (0..stack.graph.nodes.len())
                .filter(|node| matches!(stack.item(*node), Item::Resource(..) | Item::Check(_))),
        );
        Self {
            stack,
            frames,
            by_scope,
            variables,
            wanted,
            instances,
            total: 0,
            size: StackSize::default(),
            pinned: HashMap::new(),
            skips_costly: false,
            diagnostics: Vec::new(),
        }
    }

    /// Forgets all that has been evaluated.
    pub fn start_over(&mut self) {
        *self = Self {
            wanted: std::mem::take(&mut self.wanted),
            pinned: std::mem::take(&mut self.pinned),
            skips_costly: self.skips_costly,
            ..Self::new(self.stack, self.variables)
        };
    }

    /// Counts `size` towards the limits of the stack. Reports the first one that is passed, and returns false.
    pub fn fits(&mut self, node: GraphNodeId, size: Size) -> bool {
        let was_past_limit = self.size.is_past_limit();
        let Some(limit) = self.size.add(node, size) else { return true };
        if !was_past_limit {
            let error = Diagnostic { span: self.stack.graph.nodes[node].span, ..Diagnostic::error(limit) };
            self.diagnostics.push(error.hint("split it into several stacks"));
        }
        false
    }

    pub fn frames_of(&self, node: GraphNodeId) -> Vec<FrameId> {
        self.by_scope[self.stack.graph.nodes[node].scope].clone()
    }

    pub fn is_first_frame(&self, node: GraphNodeId, frame: FrameId) -> bool {
        self.by_scope[self.stack.graph.nodes[node].scope].first() == Some(&frame)
    }

    pub fn evaluate(&mut self, expr: &Expr, frame: FrameId, each: Option<(&Each, &Repeat)>) -> Value {
        let scope = Lookup { frame: &self.frames[frame], each, expr };
        let context = expr::Context { scope: &scope, sources: &self.stack.sources, files: &self.stack.files_read };
        let mut found = Vec::new();
        let value = expr::evaluate(expr, &context, &mut found);
        for mut diagnostic in found {
            if let Some(hint) = self.absence_hint(frame, expr, &diagnostic) {
                diagnostic = diagnostic.hint(hint);
            }
            self.report(frame, expr, diagnostic);
        }
        value
    }

    /// What a data source has to say about a fault that lies in a reference to something that it does not give.
    fn absence_hint(&self, frame: FrameId, expr: &Expr, diagnostic: &Diagnostic) -> Option<&'static str> {
        let at = diagnostic.span?;
        let reference = expr.references().into_iter().rfind(|reference| reference.span.start <= at.start)?;
        let Target::Data { kind, .. } = &reference.target else { return None };
        let given = self.frames[frame].values.get(&reference.target)?;
        let picked = reference.attributes.iter().try_fold(given, |value, name| value.as_map()?.get(name));
        let source = self.stack.data_sources().find(|source| source.schema().name() == kind)?;
        source.absence_hint().filter(|_| picked.is_none())
    }

    /// Reports a fault in `expr`. Within a module it also shows the calls, and the inputs that are involved.
    pub fn report(&mut self, frame: FrameId, expr: &Expr, mut diagnostic: Diagnostic) {
        let within = |span: Span| diagnostic.span.is_some_and(|at| at.start <= span.end && span.start <= at.end);
        let read = expr.references().into_iter().filter(|reference| within(reference.span)).collect();
        diagnostic.related.extend(self.calls_behind(frame, read));
        self.diagnostics.push(diagnostic);
    }

    pub fn get(&self, frame: FrameId, target: &Target) -> Option<Value> {
        self.frames[frame].values.get(target).cloned()
    }

    /// Whether a resource or a check needs a node, directly or not. An ephemeral that none needs is never opened.
    pub fn is_wanted(&self, node: GraphNodeId) -> bool {
        self.wanted[node]
    }

    /// Removing resources takes none of their attributes, so it must not depend on their secrets being at hand.
    pub fn for_destruction(stack: &'a Stack) -> Self {
        Self { wanted: vec![false; stack.graph.nodes.len()], ..Self::new(stack, Variables::Optional) }
    }

    /// From now on no ephemeral is opened, so no program runs. Those that are open keep their values.
    pub fn open_nothing_more(&mut self) {
        self.wanted.fill(false);
    }

    fn set(&mut self, frame: FrameId, target: Target, value: Value) {
        self.frames[frame].values.insert(target, value);
    }

    /// Publishes a block or a module from its instances.
    pub fn set_group(&mut self, frame: FrameId, target: Target, repeat: &Repeat, instances: Vec<(Each, Value)>) {
        match instances.first().filter(|(each, _)| each.awaits.is_some()) {
            Some((_, member)) => self.frames[frame].stand_ins.insert(target.clone(), member.clone()),
            None => self.frames[frame].stand_ins.remove(&target),
        };
        self.set(frame, target, expand::collect(repeat, instances));
    }

    /// Evaluates a node that is no block. It can be done again once more is known.
    pub fn compute(&mut self, node: GraphNodeId) {
        let stack = self.stack;
        self.size.forget(node);
        for frame in self.frames_of(node) {
            match &stack.graph.nodes[node].item {
                _ if self.size.is_past_limit() => return,
                Item::Variable(variable) => self.variable(node, variable, frame),
                Item::Local(local) => {
                    let value = self.evaluate(&local.value, frame, None);
                    self.fits(node, Size::of(&value, SharedMembers::AreFree));
                    self.set(frame, Target::Local(local.name.clone()), value);
                }
                Item::Output(output) => {
                    let value = self.evaluate(&output.value, frame, None);
                    self.fits(node, Size::of(&value, SharedMembers::AreFree));
                    if frame == 0 {
                        self.refuse_ephemeral(node, &value, output.value.span, "an output");
                    }
                    let marks = if output.sensitive { Marks::SENSITIVE } else { Marks::NONE };
                    self.frames[frame].outputs.insert(output.name.clone(), value.marked(marks));
                }
                Item::Expansion(call, inner) => self.expand_module(node, call, *inner, frame),
                _ => {}
            }
        }
        match &stack.graph.nodes[node].item {
            Item::Output(_) => self.gather(stack.graph.nodes[node].scope),
            Item::Expansion(_, inner) => self.gather(*inner),
            _ => {}
        }
    }

    pub fn outputs(&self) -> BTreeMap<String, Value> {
        self.frames[0].outputs.clone()
    }

    fn expand_module(&mut self, node: GraphNodeId, call: &Call, inner: ScopeId, parent: FrameId) {
        let instances = self.repetitions(node, &call.repeat, parent);
        // An apply brings the values of `each` up to date. New keys wait for the next round.
        if let Some(children) = self.frames[parent].children.get(&inner).cloned() {
            for (child, each) in children.into_iter().zip(instances) {
                if self.frames[child].each.key == each.key && self.frames[child].each.awaits.is_none() {
                    self.frames[child].each = each;
                }
            }
            return;
        }
        let written = call.inputs.iter().flat_map(|inputs| inputs.entries().into_iter().flatten());
        self.diagnostics.extend(written.filter_map(|(name, _)| stray_input(call, name)));
        let mut children = Vec::new();
        for each in instances {
            let mut path = self.frames[parent].path.clone();
            path.push(ModuleStep { name: call.label.clone(), key: each.key.clone() });
            let awaits = self.frames[parent].awaits.clone().or(each.awaits.clone());
            children.push(self.frames.len());
            self.frames.push(Frame { path, scope: inner, parent: Some(parent), each, awaits, ..Frame::default() });
        }
        self.by_scope[inner].extend(&children);
        self.frames[parent].children.insert(inner, children);
    }

    /// Publishes `module.NAME` from the outputs that its instances have so far.
    fn gather(&mut self, inner: ScopeId) {
        let graph = &self.stack.graph;
        let Some((call, outer)) = graph.call(inner) else { return };
        for parent in self.by_scope[outer].clone() {
            let instance = |child: &FrameId| {
                let frame = &self.frames[*child];
                let output = |name: &String| {
                    frame.outputs.get(name).cloned().unwrap_or(Value::unknown(format!("module.{}.{name}", call.label)))
                };
                (
                    frame.each.clone(),
                    Value::map(graph.scopes[inner].outputs.keys().map(|name| (name.clone(), output(name)))),
                )
            };
            let instances = self.frames[parent].children.get(&inner).into_iter().flatten().map(instance).collect();
            self.set_group(parent, Target::Module(call.label.clone()), &call.repeat, instances);
        }
    }

    /// The value that a variable is given, and the expression that gave it.
    fn given(&mut self, variable: &Variable, frame: FrameId) -> Option<(Value, &'a Expr)> {
        let stack = self.stack;
        let (Some(parent), Some((call, _))) = (self.frames[frame].parent, stack.graph.call(self.frames[frame].scope))
        else {
            let expr = stack.inputs.get(&variable.name)?;
            return Some((self.evaluate(expr, frame, None), expr));
        };
        let ((expr, alone), each) = (graph::input(call, &variable.name)?, self.frames[frame].each.clone());
        let value = self.evaluate(expr, parent, Some((&each, &call.repeat)));
        match value.as_map() {
            _ if alone || value.is_unknown() => Some((value, expr)),
            Some(inputs) => {
                let names = inputs.keys().filter(|_| !value.marks.is_secret());
                self.diagnostics.extend(names.filter_map(|name| stray_input(call, name)));
                Some((inputs.get(&variable.name)?.clone().marked(value.marks), expr))
            }
            None => {
                self.diagnostics.push(
                    Diagnostic::error(format!("`inputs` must be a map, not {}", value.type_name())).at(expr.span),
                );
                Some((Value::unknown("inputs"), expr))
            }
        }
    }

    fn variable(&mut self, node: GraphNodeId, variable: &'a Variable, frame: FrameId) {
        let name = &variable.name;
        let given = self.given(variable, frame).filter(|(value, _)| variable.nullable || !value.is_null());
        // A fault in a passed value lies with the caller, and one in a default with the module.
        let origin = self.frames[frame].parent.filter(|_| given.is_some()).unwrap_or(frame);
        let given = given.or_else(|| variable.default.as_ref().map(|expr| (self.evaluate(expr, frame, None), expr)));
        let unknown = Value::unknown(format!("var.{name}"));
        let marks = if variable.sensitive { Marks::SENSITIVE } else { Marks::NONE };
        let value = match &given {
            Some((value, expr)) => variable.ty.convert(value.clone().marked(marks)).unwrap_or_else(|mismatches| {
                for mismatch in mismatches {
                    let mut error = Diagnostic::error(mismatch.message).at(expr.locate(&mismatch.path));
                    if variable.sensitive {
                        expr::withhold(&mut error);
                    }
                    error.message = format!("variable `{name}`: {}", error.message);
                    error.attribute = (frame == 0).then(|| format!("var.{name}").into());
                    self.report(origin, expr, error.see(variable.span, "declared here"));
                }
                unknown
            }),
            None => {
                let error = Diagnostic::error(format!("variable `{name}` has no value")).at(variable.span);
                match self.stack.graph.call(self.frames[frame].scope) {
                    Some((call, _)) => {
                        self.diagnostics.push(error.see(call.span, "this use of the module gives it none"))
                    }
                    None if self.variables == Variables::Optional => {}
                    None => self
                        .diagnostics
                        .push(error.hint(format!("pass --var {name}=…, --var-file, or set PXCTL_VAR_{name}"))),
                }
                unknown
            }
        };
        let value = value.marked(marks);
        let given = given.map(|(_, expr)| expr);
        self.fits(node, Size::of(&value, SharedMembers::AreFree));
        self.stack.secrets.add_marked(&value);
        self.set(frame, Target::Var(name.clone()), value);
        for rule in &variable.validations {
            let verdict = self.evaluate(&rule.condition, frame, None);
            if verdict.as_bool() == Some(true) || verdict.is_unknown() {
                continue;
            }
            let message = self.evaluate(&rule.error_message, frame, None);
            let text = match message.as_str().filter(|_| !message.marks.is_secret()) {
                _ if verdict.as_bool().is_none() => {
                    format!("its validation gives {}, not a boolean", verdict.type_name())
                }
                Some(text) => text.to_owned(),
                None => "it fails its validation".to_owned(),
            };
            let at = given.map_or(variable.span, |expr| expr.span);
            let error = Diagnostic::error(format!("variable `{name}`: {text}")).at(at);
            let expr = given.unwrap_or(&rule.condition);
            self.report(origin, expr, error.see(rule.condition.span, "by this condition"));
        }
    }
}

/// The error for an input that the module has no variable for.
fn stray_input(call: &Call, name: &str) -> Option<Diagnostic> {
    let known = || call.module.variables.iter().map(|variable| variable.name.as_str());
    let inputs = call.inputs.as_ref().filter(|_| !known().any(|variable| variable == name))?;
    let error = Diagnostic::error(format!("module `{}` has no variable `{name}`", call.label));
    Some(error.at(inputs.locate_key(&[name.to_owned()])).suggest(name, known()))
}
