//! Type expressions such as `map(object({ size = optional(number, 4) }))`.

use hcl_edit::expr::{Expression, Object};

use super::Reader;
use crate::expr::budget::Budget;
use crate::expr::types::Attribute;
use crate::expr::{Type, evaluate_constant, quote};
use crate::model::{Diagnostic, Value};

const KEYWORDS: [&str; 9] = ["any", "string", "number", "bool", "list", "set", "map", "tuple", "object"];

/// The name and arguments of a keyword or call.
fn constructor(node: &Expression) -> (&str, Vec<&Expression>) {
    match node {
        Expression::Variable(name) => (name.as_str(), Vec::new()),
        Expression::FuncCall(call) => (call.name.name.as_str(), call.args.iter().collect()),
        _ => ("", Vec::new()),
    }
}

impl Reader<'_> {
    pub(super) fn ty(&mut self, node: &Expression) -> Type {
        let (name, arguments) = constructor(node);
        let mut member = || Box::new(arguments.first().map_or(Type::Any, |member| self.ty(member)));
        let error = match (name, arguments.as_slice()) {
            ("any", []) => return Type::Any,
            ("string", []) => return Type::String,
            ("number", []) => return Type::Number,
            ("bool", []) => return Type::Bool,
            ("list", [] | [_]) => return Type::List(member()),
            ("set", [] | [_]) => return Type::Set(member()),
            ("map", [] | [_]) => return Type::Map(member()),
            ("tuple", [Expression::Array(items)]) => {
                return Type::Tuple(items.iter().map(|item| self.ty(item)).collect());
            }
            ("object", [Expression::Object(attributes)]) => return self.object_type(attributes),
            ("optional", _) => Diagnostic::error("optional(TYPE) and optional(TYPE, DEFAULT) belong in an object type"),
            ("int" | "integer" | "float", _) => Diagnostic::error("numbers have one type").hint("write `number`"),
            ("boolean", _) => Diagnostic::error("`boolean` is not a type").hint("write `bool`"),
            _ => Diagnostic::error(format!("{} is not a type", quote(self.source(node))))
                .suggest(name, KEYWORDS.into_iter().filter(|keyword| *keyword != name))
                .hint(
                    "the types are string, number, bool, any, list(T), set(T), map(T), tuple([T]), object({ a = T })",
                ),
        };
        self.reject(error, self.span(node));
        Type::Any
    }

    fn object_type(&mut self, object: &Object) -> Type {
        let mut attributes = std::collections::BTreeMap::new();
        for (key, value) in object {
            let key = self.key(key);
            let attribute = self.attribute(value.expr());
            if let Some(name) = key.as_str() {
                attributes.insert(name.to_owned(), attribute);
            } else if !key.is_invalid() {
                self.reject(Diagnostic::error("expected the name of an attribute"), key.span);
            }
        }
        Type::Object(attributes)
    }

    fn attribute(&mut self, node: &Expression) -> Attribute {
        let (name, arguments) = constructor(node);
        match (name, arguments.as_slice()) {
            ("optional", [ty]) => Attribute { ty: self.ty(ty), default: Some(Value::NULL) },
            ("optional", [ty, default]) => {
                let ty = self.ty(ty);
                let default = self.expression(default);
                let value = ty.convert(evaluate_constant(&default, self.diagnostics)).unwrap_or_else(|mismatches| {
                    for mismatch in mismatches {
                        let error = Diagnostic::error(format!("the default does not fit: {}", mismatch.message));
                        self.reject(error, default.locate(&mismatch.path));
                    }
                    Value::NULL
                });
                // Defaults that hold defaults multiply.
                let within_limits = Budget::new().summarize([&value]).map_err(|limit| Diagnostic::error(limit.0));
                let is_accepted = within_limits.map_err(|error| self.reject(error, default.span)).is_ok();
                Attribute { ty, default: Some(if is_accepted { value } else { Value::NULL }) }
            }
            _ => Attribute { ty: self.ty(node), default: None },
        }
    }
}
