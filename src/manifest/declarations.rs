//! From the top-level entries of a module's files to its declarations.

use std::collections::HashMap;
use std::sync::Arc;

use super::block::{block, dependencies, repeat};
use super::document::{Field, entries, fields, known_fields, one_or_many};
use super::{Block, Call, Check, Format, Local, Module, Output, Validation, Variable};
use crate::expr::syntax::{Origin, parse_type};
use crate::expr::{Entry, Expr, Type, evaluate_constant, quote};
use crate::model::{Diagnostic, Diagnostics, Span, is_identifier, nearest};

pub const YAML_SECTIONS: [&str; 9] =
    ["stack", "cluster", "variables", "locals", "data", "ephemeral", "modules", "outputs", "checks"];
const HCL_SECTIONS: [&str; 9] =
    ["stack", "cluster", "variable", "locals", "data", "ephemeral", "module", "output", "check"];

/// A module before the modules that it calls are loaded.
#[derive(Default)]
pub struct Declarations {
    pub stack: Option<Expr>,
    pub cluster: Option<Expr>,
    pub module: Module,
    /// The `source` of each of the module's calls, if it is a string literal.
    pub call_sources: Vec<Option<Expr>>,
    /// Where each address was first declared.
    seen: HashMap<String, Span>,
}

/// Whether a module is the stack's own, or one that another calls.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Level {
    Root,
    Called,
}

/// Adds one file to a module's declarations.
pub struct SectionReader<'a> {
    pub into: &'a mut Declarations,
    pub level: Level,
    pub format: Format,
    pub text: &'a str,
    pub resource_kinds: &'a [&'a str],
    pub diagnostics: &'a mut Diagnostics,
}

impl SectionReader<'_> {
    pub fn section(&mut self, entry: &Entry) {
        let Some(section) = Field::of(entry, self.diagnostics) else { return };
        match section.name {
            "stack" | "cluster" => self.setting(section),
            "variables" => self.declared("var", section).into_iter().for_each(|field| self.variable(field)),
            "outputs" => self.declared("output", section).into_iter().for_each(|field| self.output(field)),
            "modules" => self.declared("module", section).into_iter().for_each(|field| self.call(field)),
            "checks" => {
                for field in self.declared("check", section) {
                    self.into.module.checks.extend(Check::read(field, self.diagnostics));
                }
            }
            "locals" => {
                let local =
                    |field: Field| Local { name: field.name.into(), span: field.span, value: field.value.clone() };
                let locals = self.declared("local", section);
                self.into.module.locals.extend(locals.into_iter().map(local));
            }
            "data" | "ephemeral" => {
                for kind in fields(section.value, section.name, self.diagnostics) {
                    let blocks = self.blocks(&format!("{}.{}", section.name, kind.name), kind);
                    let module = &mut self.into.module;
                    (if section.name == "data" { &mut module.data } else { &mut module.ephemerals }).extend(blocks);
                }
            }
            kind if self.resource_kinds.contains(&kind) => {
                let blocks = self.blocks(kind, section);
                self.into.module.resources.extend(blocks);
            }
            name if name.starts_with("x-") => {}
            _ => {
                let sections = if self.format == Format::Hcl { HCL_SECTIONS } else { YAML_SECTIONS };
                self.diagnostics.push(section.unknown("the manifest", &[&sections, self.resource_kinds].concat()));
            }
        }
    }

    fn is_first(&mut self, address: String, span: Span) -> bool {
        let Some(first) = self.into.seen.get(&address) else {
            self.into.seen.insert(address, span);
            return true;
        };
        let error = Diagnostic::error(format!("{} is declared twice", quote(&address)));
        self.diagnostics.push(error.at(span).see(*first, "first declared here"));
        false
    }

    fn setting(&mut self, Field { name, span, value }: Field) {
        if self.level == Level::Called {
            let error = Diagnostic::error(format!("a module cannot have `{name}`")).at(span);
            self.diagnostics.push(error.hint("it belongs in the root manifest, and holds for all modules"));
        } else if !value.is_null() && self.is_first(name.to_owned(), span) {
            if name == "stack" {
                self.into.stack = Some(value.clone());
            } else {
                self.into.cluster = Some(Expr::object(entries(value, name, self.diagnostics).to_vec(), value.span));
            }
        }
    }

    /// The members of a section whose labels are valid and new.
    fn declared<'e>(&mut self, prefix: &str, section: Field<'e>) -> Vec<Field<'e>> {
        if section.value.as_object().is_none() && !section.value.is_null() && !section.value.is_invalid() {
            let form = match self.format {
                Format::Yaml => format!("{}: {{ NAME: … }}", section.name),
                Format::Hcl => format!("{} \"NAME\" {{ … }}", section.name),
            };
            let error = Diagnostic::error(format!("each entry of {} needs a name", quote(section.name)));
            self.diagnostics.push(error.at(section.span).hint(format!("write `{form}`")));
            return Vec::new();
        }
        let mut members = fields(section.value, section.name, self.diagnostics);
        members.retain(|field| {
            if !is_identifier(field.name) {
                self.diagnostics.push(invalid_label(prefix, *field));
                return false;
            }
            self.is_first(format!("{prefix}.{}", field.name), field.span)
        });
        members
    }

    fn blocks(&mut self, prefix: &str, kind: Field) -> Vec<Block> {
        let declared = self.declared(prefix, kind).into_iter();
        declared.map(|field| block(kind.name, field, self.text, self.diagnostics)).collect()
    }

    fn flag(&mut self, expr: Option<&Expr>) -> Option<bool> {
        let expr = expr?;
        let value = Type::Bool.convert(evaluate_constant(expr, self.diagnostics));
        let report = |_| self.diagnostics.push(Diagnostic::error("expected true or false").at(expr.span));
        value.map_err(report).ok()?.as_bool()
    }

    fn variable(&mut self, Field { name, span, value }: Field) {
        let keys = ["type", "default", "description", "sensitive", "nullable", "validation"];
        let [ty, default, _, sensitive, nullable, validation] = if value.as_object().is_some() || value.is_null() {
            known_fields(value, "a variable", keys, self.diagnostics)
        } else {
            let error = Diagnostic::error("a variable must be a map").at(value.span);
            self.diagnostics.push(error.hint(format!("to give it a default, write `{name}: {{ default: … }}`")));
            [None, Some(value), None, None, None, None]
        };
        let variable = Variable {
            name: name.to_owned(),
            span,
            ty: ty.map_or(Type::Any, |ty| self.ty(ty)),
            default: default.cloned(),
            sensitive: self.flag(sensitive).unwrap_or(false),
            nullable: self.flag(nullable).unwrap_or(true),
            validations: validation
                .into_iter()
                .flat_map(one_or_many)
                .filter_map(|rule| self.validation(rule))
                .collect(),
        };
        self.into.module.variables.push(variable);
    }

    fn ty(&mut self, expr: &Expr) -> Type {
        if let Some(text) = expr.as_str() {
            return parse_type(text, Origin::of_string(text, expr.span, self.text), self.diagnostics);
        }
        if !expr.is_invalid() && !expr.is_null() {
            let error = Diagnostic::error("expected a type such as string or list(number), written without ${}");
            self.diagnostics.push(error.at(expr.span));
        }
        Type::Any
    }

    fn validation(&mut self, rule: &Expr) -> Option<Validation> {
        let reported = self.diagnostics.len();
        match known_fields(rule, "a validation", ["condition", "error_message"], self.diagnostics) {
            [Some(condition), Some(message)] => {
                return Some(Validation { condition: condition.clone(), error_message: message.clone() });
            }
            _ if self.diagnostics.len() > reported => {}
            _ => self
                .diagnostics
                .push(Diagnostic::error("a validation needs a condition and an error_message").at(rule.span)),
        }
        None
    }

    /// In YAML a map is the long form if it has `value` or `sensitive`, so that a misspelling in it
    /// is an error and never shows a secret.
    fn output(&mut self, Field { name, span, value }: Field) {
        let is_long = |entry: &Entry| matches!(entry.key.as_str(), Some("value" | "sensitive"));
        let mut output = Output { name: name.to_owned(), span, value: value.clone(), sensitive: false };
        if self.format == Format::Hcl || value.as_object().is_some_and(|entries| entries.iter().any(is_long)) {
            let reported = self.diagnostics.len();
            let [inner, sensitive, _] =
                known_fields(value, "an output", ["value", "sensitive", "description"], self.diagnostics);
            if inner.is_none() && self.diagnostics.len() == reported {
                self.diagnostics.push(Diagnostic::error("this output has no value").at(span));
            }
            output.value = inner.cloned().unwrap_or_else(|| Expr::invalid(span));
            output.sensitive = self.flag(sensitive).unwrap_or(false);
        }
        self.into.module.outputs.push(output);
    }

    fn call(&mut self, Field { name, span, value }: Field) {
        const KEYS: [&str; 5] = ["source", "inputs", "count", "for_each", "depends_on"];
        let all = fields(value, "a module", self.diagnostics);
        for field in all.iter().filter(|field| !KEYS.contains(&field.name)) {
            let mut error = field.unknown("a module", &KEYS);
            if nearest(field.name, KEYS).is_none() {
                let sign = if self.format == Format::Hcl { " =" } else { ":" };
                error.hints = vec![format!("a module's variables go in `inputs{sign} {{ {}{sign} … }}`", field.name)];
            }
            self.diagnostics.push(error);
        }
        let [source, inputs, count, for_each, depends_on] =
            KEYS.map(|key| all.iter().find(|field| field.name == key).map(|field| field.value));
        if !source.is_some_and(|source| source.as_str().is_some() || source.is_invalid()) {
            let error =
                Diagnostic::error("a module needs a source: a folder such as ./k8s, written without expressions");
            self.diagnostics.push(error.at(source.map_or(span, |source| source.span)));
        }
        self.into.call_sources.push(source.filter(|source| source.as_str().is_some()).cloned());
        self.into.module.calls.push(Call {
            label: name.to_owned(),
            span,
            repeat: repeat(count, for_each, self.diagnostics),
            depends_on: dependencies(depends_on, self.text, self.diagnostics),
            inputs: inputs.filter(|inputs| !inputs.is_null()).cloned(),
            module: Arc::default(),
        });
    }
}

fn invalid_label(prefix: &str, field: Field) -> Diagnostic {
    let mut valid = field.name.replace(|c: char| !c.is_alphanumeric() && c != '-', "_");
    if !is_identifier(&valid) {
        valid = format!("{}_{valid}", prefix.rsplit('.').next().unwrap_or(prefix));
    }
    Diagnostic::error(format!("{} is not a valid name", quote(field.name)))
        .at(field.span)
        .hint(format!("a name has letters, digits, _ and -, and starts with a letter or _: {}", quote(&valid)))
}
