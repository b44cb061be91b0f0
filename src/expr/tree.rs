//! The syntax tree that YAML and HCL both become.

use std::collections::HashMap;
use std::sync::{Arc, OnceLock};

use hcl_edit::expr::{BinaryOperator, UnaryOperator};

use super::Target;
use super::functions::Function;
use crate::model::{Span, Value};

/// An expression and its place. Cheap to clone.
#[derive(Clone, Debug)]
pub struct Expr {
    pub span: Span,
    pub(super) kind: Arc<Kind>,
}

/// Equal expressions say the same, wherever they stand.
impl PartialEq for Expr {
    fn eq(&self, other: &Self) -> bool {
        self.kind == other.kind
    }
}

/// The forms that an expression can have.
#[derive(Debug, PartialEq)]
pub(super) enum Kind {
    /// Stands for text whose error has been reported.
    Invalid,
    /// Null, a boolean, a number or a string.
    Literal(Value),
    /// Parts to join into one string.
    Template(Vec<Expr>),
    /// The list of strings that a `%{ for }` directive makes, joined.
    Join(Expr),
    List(Vec<Expr>),
    Object(Object),
    /// A variable of a `for` or of a template file.
    Name(String),
    Reference(Target),
    ModulePath,
    RootPath,
    Traversal(Expr, Vec<Step>),
    Call(Call),
    Unary(UnaryOperator, Expr),
    Binary(BinaryOperator, Expr, Expr),
    Conditional(Expr, Expr, Expr),
    For(Box<For>),
}

/// A key and its value in an object literal.
#[derive(Clone, Debug, PartialEq)]
pub struct Entry {
    pub key: Expr,
    pub value: Expr,
}

/// An object literal, with its entries in source order.
#[derive(Debug)]
pub(super) struct Object {
    pub entries: Vec<Entry>,
    /// Built by the first search of a big object, so that locating each of its keys stays linear.
    positions: OnceLock<HashMap<String, usize>>,
}

impl PartialEq for Object {
    fn eq(&self, other: &Self) -> bool {
        self.entries == other.entries
    }
}

/// One step from a value to a part of it.
#[derive(Debug, PartialEq)]
pub(super) enum Step {
    /// `.name`; holds a string literal.
    Attribute(Expr),
    Index(Expr),
    /// `.0`, which unlike `[0]` belongs to a `.*` before it.
    DottedIndex(Expr),
    /// `[*]`, which applies all later steps to each member.
    Splat,
    /// `.*`, which applies only the dotted steps that follow.
    DottedSplat,
}

/// A call of a built-in function.
#[derive(Debug, PartialEq)]
pub(super) struct Call {
    pub function: &'static Function,
    pub arguments: Vec<Expr>,
    /// The last argument is followed by `...`.
    pub expand: bool,
}

/// A `for` expression or directive.
#[derive(Debug, PartialEq)]
pub(super) struct For {
    pub key_name: Option<String>,
    pub value_name: String,
    pub collection: Expr,
    /// Present if the result is a map.
    pub key: Option<Expr>,
    pub value: Expr,
    pub grouped: bool,
    pub condition: Option<Expr>,
}

impl Step {
    pub fn key(&self) -> Option<&Expr> {
        match self {
            Self::Attribute(key) | Self::Index(key) | Self::DottedIndex(key) => Some(key),
            Self::Splat | Self::DottedSplat => None,
        }
    }
}

impl Object {
    fn find(&self, name: &str) -> Option<&Entry> {
        const SMALL: usize = 16;
        if self.entries.len() <= SMALL {
            return self.entries.iter().find(|entry| entry.key.as_str() == Some(name));
        }
        let positions = self.positions.get_or_init(|| {
            self.entries.iter().enumerate().filter_map(|(at, entry)| Some((entry.key.as_str()?.into(), at))).collect()
        });
        positions.get(name).map(|at| &self.entries[*at])
    }
}

impl Expr {
    pub(super) fn new(kind: Kind, span: Span) -> Self {
        Self { span, kind: Arc::new(kind) }
    }

    pub fn literal(value: impl Into<Value>, span: Span) -> Self {
        Self::new(Kind::Literal(value.into()), span)
    }

    /// Stands in for something whose error has been reported; it evaluates quietly to an unknown.
    pub fn invalid(span: Span) -> Self {
        Self::new(Kind::Invalid, span)
    }

    pub fn each_value(span: Span) -> Self {
        Self::new(Kind::Reference(Target::EachValue), span)
    }

    pub fn string(text: &str, span: Span) -> Self {
        Self::literal(text, span)
    }

    pub fn list(items: Vec<Expr>, span: Span) -> Self {
        Self::new(Kind::List(items), span)
    }

    pub fn object(entries: Vec<Entry>, span: Span) -> Self {
        Self::new(Kind::Object(Object { entries, positions: OnceLock::new() }), span)
    }

    pub fn is_invalid(&self) -> bool {
        matches!(*self.kind, Kind::Invalid)
    }

    pub fn is_null(&self) -> bool {
        self.as_literal().is_some_and(Value::is_null)
    }

    pub fn as_literal(&self) -> Option<&Value> {
        match &*self.kind {
            Kind::Literal(value) => Some(value),
            _ => None,
        }
    }

    /// The text of a string literal.
    pub fn as_str(&self) -> Option<&str> {
        self.as_literal()?.as_str()
    }

    /// The items of a list literal.
    pub fn as_list(&self) -> Option<&[Expr]> {
        match &*self.kind {
            Kind::List(items) => Some(items),
            _ => None,
        }
    }

    /// The entries of an object literal, whatever their keys are.
    pub fn as_object(&self) -> Option<&[Entry]> {
        match &*self.kind {
            Kind::Object(object) => Some(&object.entries),
            _ => None,
        }
    }

    /// The entries of an object literal whose keys are all literal.
    pub fn entries(&self) -> Option<Vec<(&str, &Expr)>> {
        self.as_object()?.iter().map(|entry| Some((entry.key.as_str()?, &entry.value))).collect()
    }

    /// The place of the value at `path`, or of the innermost literal on the way to it.
    pub fn locate(&self, path: &[String]) -> Span {
        self.descend(path).1.span
    }

    /// Like [`Self::locate`], but the place of the last key. A list item is its own key.
    pub fn locate_key(&self, path: &[String]) -> Span {
        self.descend(path).0.span
    }

    fn descend(&self, path: &[String]) -> (&Expr, &Expr) {
        let mut found = (self, self);
        for name in path {
            let next = match &*found.1.kind {
                Kind::Object(object) => object.find(name).map(|entry| (&entry.key, &entry.value)),
                Kind::List(items) => name.parse().ok().and_then(|at: usize| items.get(at)).map(|item| (item, item)),
                _ => None,
            };
            let Some(next) = next else { break };
            found = next;
        }
        found
    }

    /// Calls `visit` with each direct part, in source order.
    pub(super) fn each_child<'a>(&'a self, visit: &mut dyn FnMut(&'a Expr)) {
        match &*self.kind {
            Kind::Invalid | Kind::Literal(_) | Kind::Name(_) => {}
            Kind::Reference(_) | Kind::ModulePath | Kind::RootPath => {}
            Kind::Template(parts) | Kind::List(parts) => parts.iter().for_each(visit),
            Kind::Join(inner) | Kind::Unary(_, inner) => visit(inner),
            Kind::Object(object) => object.entries.iter().flat_map(|entry| [&entry.key, &entry.value]).for_each(visit),
            Kind::Traversal(base, steps) => {
                [base].into_iter().chain(steps.iter().filter_map(Step::key)).for_each(visit)
            }
            Kind::Call(call) => call.arguments.iter().for_each(visit),
            Kind::Binary(_, left, right) => [left, right].into_iter().for_each(visit),
            Kind::Conditional(condition, yes, no) => [condition, yes, no].into_iter().for_each(visit),
            Kind::For(each) => [Some(&each.collection), each.key.as_ref(), Some(&each.value), each.condition.as_ref()]
                .into_iter()
                .flatten()
                .for_each(visit),
        }
    }
}
