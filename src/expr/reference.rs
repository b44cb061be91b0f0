//! What an expression refers to.

use std::fmt;

use super::tree::{Expr, Kind, Step};
use crate::model::Span;

/// Something that a [`Scope`](super::Scope) gives the value of.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Target {
    Var(String),
    Local(String),
    Module(String),
    Data { kind: String, label: String },
    Ephemeral { kind: String, label: String },
    Resource { kind: String, label: String },
    EachKey,
    EachValue,
    CountIndex,
}

/// A use of a variable, a local, a block or the like, such as `vm.web.name`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Reference {
    pub target: Target,
    /// The names of the `.attribute` steps after the target; indexes and splats are skipped.
    pub attributes: Vec<String>,
    pub span: Span,
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Var(name) => write!(f, "var.{name}"),
            Self::Local(name) => write!(f, "local.{name}"),
            Self::Module(name) => write!(f, "module.{name}"),
            Self::Data { kind, label } => write!(f, "data.{kind}.{label}"),
            Self::Ephemeral { kind, label } => write!(f, "ephemeral.{kind}.{label}"),
            Self::Resource { kind, label } => write!(f, "{kind}.{label}"),
            Self::EachKey => f.write_str("each.key"),
            Self::EachValue => f.write_str("each.value"),
            Self::CountIndex => f.write_str("count.index"),
        }
    }
}

impl Expr {
    /// Every reference, in source order. The variables of a `for` are not references.
    pub fn references(&self) -> Vec<Reference> {
        let mut found = Vec::new();
        self.collect_references(&mut found);
        found
    }

    fn collect_references(&self, found: &mut Vec<Reference>) {
        match (self.as_reference(), &*self.kind) {
            (Some(reference), Kind::Traversal(_, steps)) => {
                found.push(reference);
                steps.iter().filter_map(Step::key).for_each(|key| key.collect_references(found));
            }
            (Some(reference), _) => found.push(reference),
            (None, _) => self.each_child(&mut |child| child.collect_references(found)),
        }
    }

    /// The reference that the whole expression is.
    pub fn as_reference(&self) -> Option<Reference> {
        let (base, steps) = match &*self.kind {
            Kind::Traversal(base, steps) => (base, steps.as_slice()),
            _ => (self, [].as_slice()),
        };
        let Kind::Reference(target) = &*base.kind else { return None };
        let attributes = steps.iter().filter_map(|step| match step {
            Step::Attribute(name) => name.as_str().map(str::to_owned),
            _ => None,
        });
        Some(Reference { target: target.clone(), attributes: attributes.collect(), span: self.span })
    }

    /// Each `NAME` in a `target[key].NAME`, except within `try` and `can`, where a miss is no fault.
    pub fn member_attributes(&self) -> Vec<(&Target, &Expr)> {
        let mut found = Vec::new();
        match &*self.kind {
            Kind::Call(call) if matches!(call.function.name, "try" | "can") => return found,
            Kind::Traversal(base, steps) => {
                if let (Kind::Reference(target), [member, Step::Attribute(name), ..]) = (&*base.kind, &steps[..])
                    && member.key().is_some()
                {
                    found.push((target, name));
                }
            }
            _ => {}
        }
        self.each_child(&mut |child| found.extend(child.member_attributes()));
        found
    }

    /// Whether the expression may read an attribute of this name: it occurs as a step or as a
    /// string, which `lookup()` could be given.
    pub fn mentions(&self, attribute: &str) -> bool {
        let mut found = self.as_str() == Some(attribute);
        self.each_child(&mut |child| found = found || child.mentions(attribute));
        found
    }
}
