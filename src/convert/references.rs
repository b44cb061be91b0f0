//! Rewriting the references in an expression. All other text stays as it was written.

use std::ops::Range;

use hcl_edit::Span;
use hcl_edit::expr::{Expression, ForExpr, FuncCall, Traversal, TraversalOperator};
use hcl_edit::template::ForDirective;
use hcl_edit::visit::{self, Visit};

use super::code::{self, Parsed};
use super::configuration::{Repetition, Resource};
use super::pass::{Attempt, Pass};
use super::source::{Item, Place};
use super::table::Section;

/// With these no second plan would be empty.
const CHANGING_FUNCTIONS: &[&str] = &["timestamp", "plantimestamp", "uuid", "bcrypt"];
/// Their first argument is a path, which Terraform takes from the root module's folder.
const FILE_FUNCTIONS: &[&str] = &["abspath", "templatefile"];
const MAX_DEPTH: usize = 8;

/// What a name stands for within an expression.
#[derive(Clone)]
pub enum Binding {
    Plain,
    /// Its attributes are other code now, as `disk.value` of a `dynamic` block is.
    Members(Vec<(&'static str, String)>),
    /// An instance of the resource at this address.
    Instance(String),
    /// `each`, whose `value` is an instance of the resource at this address.
    EachInstance(String),
    /// The present instance of the resource at this address.
    Own(String),
}

#[derive(Clone, Default)]
pub struct Scope {
    /// A Proxmox resource needs the value, so a variable stands in for what cannot be converted.
    pub is_needed: bool,
    /// A snippet's `id` stands for its text.
    pub reads_snippets: bool,
    pub bindings: Vec<(String, Binding)>,
    /// How many attributes of other blocks are being written out in this one.
    pub depth: usize,
}

impl Scope {
    pub fn with(&self, name: &str, binding: Binding) -> Self {
        let mut inner = self.clone();
        inner.bindings.push((name.to_owned(), binding));
        inner
    }
}

impl Pass<'_> {
    /// The item's expression in pxctl's names.
    pub fn value_of(&mut self, item: &Item, scope: &Scope) -> Attempt<String> {
        self.unless_rejected(item)?;
        self.rewrite(item.code.as_deref().ok_or("pxctl has no such block")?, item.place, scope)
    }

    pub fn rewrite(&mut self, code: &str, place: Place, scope: &Scope) -> Attempt<String> {
        if !code.contains(|character: char| character.is_alphabetic() || character == '/') {
            return Ok(code.to_owned());
        }
        let code = if scope.depth == 0 { self.relocated(code) } else { code.to_owned() };
        let parsed = Parsed::new(&code).ok_or("pxctl cannot read the expression")?;
        let mut rewriter =
            Rewriter { pass: self, parsed: &parsed, scope: scope.clone(), place, edits: Vec::new(), failure: None };
        rewriter.visit_expr(&parsed.tree);
        let start = "_ = ".len();
        let text = rewriter.edited(start..start + code.len());
        rewriter.failure.map_or(Ok(text), Err)
    }

    /// Whether references to the resource at `address` can be converted.
    pub fn is_available(&self, address: &str) -> bool {
        self.resource(address).is_some_and(|it| it.section.is_some()) && !self.is_dropped(self.index, address)
    }
}

struct Rewriter<'r, 'a> {
    pass: &'r mut Pass<'a>,
    parsed: &'r Parsed,
    scope: Scope,
    place: Place,
    edits: Vec<(Range<usize>, String)>,
    failure: Option<String>,
}

/// One operator of a traversal.
struct Step {
    /// The attribute, or the index if it is a literal.
    name: Option<String>,
    /// With its references rewritten.
    text: String,
}

impl Step {
    fn is_splat(&self) -> bool {
        matches!(self.text.as_str(), "[*]" | ".*")
    }

    fn is_attribute(&self) -> bool {
        self.text.starts_with('.') && !self.is_splat()
    }
}

fn text_of(steps: &[Step]) -> String {
    steps.iter().map(|step| step.text.as_str()).collect()
}

fn names_of(steps: &[Step]) -> Vec<&str> {
    steps.iter().map_while(|step| step.name.as_deref()).collect()
}

/// A table's code for a reference, about `object`.
fn filled(template: &str, object: &str) -> String {
    template.replace('@', object)
}

impl<'a> Rewriter<'_, 'a> {
    fn edited(&mut self, range: Range<usize>) -> String {
        self.edits.sort_by_key(|(range, _)| range.start);
        let (mut text, mut end) = (String::new(), range.start);
        for (edited, replacement) in self.edits.drain(..) {
            text.push_str(self.parsed.slice(end..edited.start));
            text.push_str(&replacement);
            end = edited.end;
        }
        text + self.parsed.slice(end..range.end)
    }

    fn rewritten(&mut self, node: &Expression) -> String {
        let outer = std::mem::take(&mut self.edits);
        self.visit_expr(node);
        let text = self.edited(node.span().unwrap_or_default());
        self.edits = outer;
        text
    }

    fn replace(&mut self, node: &impl Span, replacement: Attempt<String>) {
        match replacement {
            Ok(text) => self.edits.extend(node.span().map(|span| (span, text))),
            Err(reason) => _ = self.failure.get_or_insert(reason),
        }
    }

    fn binding(&self, name: &str) -> Option<Binding> {
        self.scope.bindings.iter().rev().find(|(bound, _)| bound == name).map(|(_, binding)| binding.clone())
    }

    fn step(&mut self, operator: &TraversalOperator) -> Step {
        let (name, text) = match operator {
            TraversalOperator::AttrSplat(_) => (None, ".*".to_owned()),
            TraversalOperator::FullSplat(_) => (None, "[*]".to_owned()),
            TraversalOperator::GetAttr(name) => (Some(name.as_str().to_owned()), format!(".{}", name.as_str())),
            TraversalOperator::LegacyIndex(index) => (Some(index.value().to_string()), format!("[{}]", index.value())),
            TraversalOperator::Index(index) => {
                let name = index.as_str().map(str::to_owned).or_else(|| index.as_number().map(ToString::to_string));
                (name, format!("[{}]", self.rewritten(index)))
            }
        };
        Step { name, text }
    }

    /// The address of the group that `node` names as a whole, if its instances are objects of pxctl.
    fn group(&mut self, node: &Expression) -> Option<String> {
        let address = self.parsed.text_of(node);
        let resource =
            self.pass.resource(address).filter(|it| it.repetition != Repetition::Once && it.kind() != "run")?;
        if self.scope.is_needed {
            self.pass.need(self.pass.index, address);
        }
        (self.pass.is_available(address) && resource.host.is_none()).then(|| address.to_owned())
    }

    /// Visits a loop's collection, and returns what its variable is.
    fn visit_collection(&mut self, collection: &Expression) -> Binding {
        match self.group(collection) {
            Some(address) => {
                let target = self.pass.resource(&address).map(Resource::target);
                self.replace(collection, target.ok_or_else(String::new));
                Binding::Instance(address)
            }
            None => {
                self.visit_expr(collection);
                Binding::Plain
            }
        }
    }

    /// A reference to something that is not converted.
    fn foreign(&mut self, address: &str, steps: &[Step]) -> Attempt<String> {
        if !self.scope.is_needed {
            return Err(format!("it needs {address}, which is not converted"));
        }
        let (path, rest) = steps.split_at(steps.iter().take_while(|step| step.is_attribute()).count());
        let original = format!("{address}{}", text_of(path));
        let name = original.trim_start_matches("data.").replace("proxmox_virtual_environment_", "");
        Ok(self.pass.stand_in(&name, &original, self.place) + &text_of(rest))
    }

    fn uses(&mut self, module: usize, address: &str) -> bool {
        if self.scope.is_needed {
            self.pass.need(module, address);
        }
        !self.pass.is_dropped(module, address)
    }

    fn reference(&mut self, root: &str, steps: &[Step]) -> Attempt<String> {
        let names = names_of(steps);
        let unchanged = format!("{root}{}", text_of(steps));
        let first = names.first().copied().unwrap_or_default();
        match (self.binding(root), root) {
            (Some(Binding::Members(members)), _) => match members.iter().find(|(name, _)| *name == first) {
                Some((_, code)) => Ok(format!("{code}{}", text_of(&steps[1..]))),
                None => Err(format!("it reads all of `{root}`")),
            },
            (Some(Binding::Instance(address)), _) => self.instance(&address, root, steps),
            (Some(Binding::EachInstance(address)), _) if first == "value" => {
                self.instance(&address, "each.value", &steps[1..])
            }
            (Some(Binding::Own(address)), _) => {
                let own = self.pass.resource(&address).map(|own| own.instance(&own.target()));
                self.instance(&address, &own.unwrap_or_default(), steps)
            }
            (Some(_), _) | (None, "each" | "count") => Ok(unchanged),
            (None, "path") => Ok(unchanged.replace("path.cwd", "path.root")),
            // A wrapper such as Terramate may have generated the declaration.
            (None, "var") if self.pass.is_root() && !self.pass.has_variable(first) => {
                Ok(self.pass.stand_in(first, &format!("the undeclared var.{first}"), self.place)
                    + &text_of(steps.get(1..).unwrap_or_default()))
            }
            (None, "var" | "local") => {
                let address = format!("{root}.{first}");
                if self.uses(self.pass.index, &address) { Ok(unchanged) } else { self.foreign(&address, &steps[1..]) }
            }
            (None, "module") if !names.is_empty() => self.module_output(first, &steps[1..]),
            (None, "data" | "ephemeral") if names.len() > 1 => {
                self.resource(&format!("{root}.{first}.{}", names[1]), &steps[2..])
            }
            (None, _) if !names.is_empty() => self.resource(&format!("{root}.{first}"), &steps[1..]),
            (None, _) => Ok(unchanged),
        }
    }

    fn module_output(&mut self, name: &str, steps: &[Step]) -> Attempt<String> {
        let address = format!("module.{name}");
        let call = self.pass.module().calls.get(name).filter(|_| self.uses(self.pass.index, &address));
        let Some(call) = call else { return self.foreign(&address, steps) };
        let is_keyed = call.repetition != Repetition::Once || steps.first().is_some_and(Step::is_splat);
        let named = steps.get(usize::from(is_keyed)).and_then(|step| step.name.as_deref());
        let configuration = self.pass.configuration;
        let outputs = configuration.blocks(call.module).filter(|block| block.name == "output").map(|it| it.label(0));
        // Of a module that is passed on whole, any output may be read whose name follows a dot somewhere.
        let is_read = |output: &&str| named.map_or(configuration.attribute_names.contains(*output), |it| it == *output);
        for output in outputs.filter(is_read) {
            if !self.uses(call.module, &format!("output.{output}")) && named.is_some() {
                return self.foreign(&format!("{address}.{output}"), &[]);
            }
        }
        Ok(format!("{address}{}", text_of(steps)))
    }

    fn resource(&mut self, address: &str, steps: &[Step]) -> Attempt<String> {
        self.uses(self.pass.index, address);
        let resource = self.pass.resource(address).filter(|it| it.kind() == "run" || self.pass.is_available(address));
        // Rules name a guest's own alias or set, which is no object in pxctl, by its name.
        if let Some(part) = resource.filter(|it| it.host.is_some() && it.map_in_host().is_some())
            && let Some(name) = part.block.code_of("name").filter(|name| code::is_literal(name))
            && steps.last().is_some_and(|step| step.text == ".name")
        {
            return Ok(name.to_owned());
        }
        let Some(resource) = resource.filter(|resource| resource.host.is_none()) else {
            return self.foreign(address, steps);
        };
        let target = resource.target();
        match (steps.first(), resource.repetition) {
            (_, Repetition::Count | Repetition::ForEach) if resource.kind() == "run" => self.foreign(address, steps),
            (Some(splat), _) if splat.is_splat() => {
                // After `.*`, an index picks from the resulting list.
                let inner = steps[1..].iter().take_while(|step| splat.text == "[*]" || step.is_attribute()).count();
                let (inner, outer) = steps[1..].split_at(inner);
                let each = self.instance(address, "it", inner)?;
                let is_path = each.starts_with("it.") && code::words(&each).filter(|word| *word == "it").count() == 1;
                let list = match is_path {
                    true if outer.is_empty() => format!("{target}[*]{}", &each["it".len()..]),
                    _ => format!("[for it in {target}[*] : {each}]"),
                };
                Ok(list + &text_of(outer))
            }
            (_, Repetition::Once) => self.instance(address, &target, steps),
            (Some(key), _) => self.instance(address, &format!("{target}{}", key.text), &steps[1..]),
            (None, Repetition::Count) => Ok(format!("[for it in {target} : {}]", self.instance(address, "it", &[])?)),
            (None, _) => Ok(format!("{{ for key, it in {target} : key => {} }}", self.instance(address, "it", &[])?)),
        }
    }

    /// A reference into `object`, which is one instance of the resource at `address`.
    fn instance(&mut self, address: &str, object: &str, steps: &[Step]) -> Attempt<String> {
        let resource = self.pass.resource(address).ok_or_else(String::new)?;
        let section = resource.section.ok_or_else(|| format!("it needs {address}, which is not converted"))?;
        let names = names_of(steps);
        if section.kind == "run" {
            return self.written_out(resource, &names).map(|code| code + &text_of(steps.get(1..).unwrap_or_default()));
        }
        if resource.is_snippet() && self.scope.reads_snippets && names == ["id"] {
            self.pass.used_snippets.insert(address.to_owned());
            return Ok(format!("{object}.data"));
        }
        if steps.is_empty() {
            return Ok(self.view(section, object));
        }
        let unreadable = || format!("pxctl cannot give `{}` of {address}", names.first().unwrap_or(&"that attribute"));
        let (template, length) = section.read(&names).ok_or_else(unreadable)?;
        Ok(filled(&template, object) + &text_of(&steps[length..]))
    }

    /// A `run` gives no values, so what its resource was given is written out where it was read.
    fn written_out(&mut self, resource: &Resource, names: &[&str]) -> Attempt<String> {
        let sources: &[&str] = match names.first().copied().unwrap_or_default() {
            "input" | "output" => &["input"],
            _ => &["triggers", "triggers_replace"],
        };
        let code = sources.iter().find_map(|name| resource.block.code_of(name));
        let code = code.filter(|_| self.scope.depth < MAX_DEPTH);
        let code = code.ok_or_else(|| format!("{} has no value in pxctl", resource.block.address()))?;
        let scope = Scope { depth: self.scope.depth + 1, ..self.scope.clone() };
        let code = self.pass.relocated(code);
        Ok(code::operand(&self.pass.rewrite(&code, self.place, &scope)?))
    }

    /// An object that is passed on whole keeps the provider's names, for those attributes that the code names anywhere.
    fn view(&self, section: &Section, object: &str) -> String {
        let sections = std::iter::once(section).chain(section.resource());
        let names = sections
            .flat_map(|it| it.reads.iter().map(|(name, _)| *name).chain(it.rules.iter().map(|rule| rule.source)));
        let is_read = |name: &&str| *name == "id" || self.pass.configuration.attribute_names.contains(*name);
        let mut names: Vec<&str> = names.filter(is_read).filter(|name| !name.contains("password")).collect();
        names.sort_unstable();
        names.dedup();
        let entry = |name: &str| Some(format!("{name} = {}", filled(&section.read(&[name])?.0, object)));
        format!("{{ {} }}", names.into_iter().filter_map(entry).collect::<Vec<_>>().join(", "))
    }
}

impl Visit for Rewriter<'_, '_> {
    fn visit_expr(&mut self, node: &Expression) {
        match node {
            Expression::Variable(name) => {
                let replacement = self.reference(name.as_str(), &[]);
                self.replace(node, replacement);
            }
            Expression::Traversal(traversal) if let Some(root) = traversal.expr.as_variable() => {
                let Traversal { operators, .. } = &**traversal;
                let steps: Vec<Step> = operators.iter().map(|operator| self.step(operator.value())).collect();
                let replacement = self.reference(root.as_str(), &steps);
                self.replace(node, replacement);
            }
            _ => visit::visit_expr(self, node),
        }
    }

    fn visit_func_call(&mut self, call: &FuncCall) {
        let name = call.name.name.as_str();
        if CHANGING_FUNCTIONS.contains(&name) {
            self.failure.get_or_insert(format!("with `{name}()` no second plan would be empty"));
        } else if !call.name.namespace.is_empty() {
            self.failure.get_or_insert(format!("`{name}()` is a provider's function"));
        }
        if let ("defaults", [values, defaults]) = (name, &call.args.iter().collect::<Vec<_>>()[..])
            && defaults.as_object().is_some_and(|object| object.iter().all(|(_, it)| !it.expr().is_object()))
        {
            // An experiment that Terraform 1.3 ended.
            let (values, defaults) = (self.rewritten(values), self.rewritten(defaults));
            let given = format!("{{ for name, value in coalesce({values}, {{}}) : name => value if value != null }}");
            return self.replace(call, Ok(format!("merge(coalesce({values}, {{}}), {defaults}, {given})")));
        }
        let mut arguments = call.args.iter();
        match arguments.next() {
            Some(first) if matches!(name, "length" | "keys") => _ = self.visit_collection(first),
            Some(first) if name.starts_with("file") || FILE_FUNCTIONS.contains(&name) => {
                let path = self.rewritten(first);
                let path = self.pass.rooted(&path);
                self.replace(first, Ok(path));
            }
            Some(first) => self.visit_expr(first),
            None => {}
        }
        arguments.for_each(|argument| self.visit_expr(argument));
    }

    fn visit_for_expr(&mut self, node: &ForExpr) {
        let outer = self.scope.bindings.len();
        let binding = self.visit_collection(&node.intro.collection_expr);
        self.scope.bindings.extend(node.intro.key_var.iter().map(|key| (key.as_str().to_owned(), Binding::Plain)));
        self.scope.bindings.push((node.intro.value_var.as_str().to_owned(), binding));
        let parts = node.key_expr.iter().chain([&node.value_expr]).chain(node.cond.iter().map(|cond| &cond.expr));
        parts.for_each(|part| self.visit_expr(part));
        self.scope.bindings.truncate(outer);
    }

    fn visit_for_directive(&mut self, node: &ForDirective) {
        let (outer, node) = (self.scope.bindings.len(), &node.for_expr);
        let binding = self.visit_collection(&node.collection_expr);
        self.scope.bindings.extend(node.key_var.iter().map(|key| (key.as_str().to_owned(), Binding::Plain)));
        self.scope.bindings.push((node.value_var.as_str().to_owned(), binding));
        self.visit_template(&node.template);
        self.scope.bindings.truncate(outer);
    }
}
