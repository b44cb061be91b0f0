//! HCL's expressions.

use hcl_edit::expr::{self as ast, Expression, ObjectKey, TraversalOperator};

use super::{Reader, without_repeats};
use crate::expr::functions::{self, Implementation};
use crate::expr::tree::{Call, Entry, Expr, For, Kind, Step};
use crate::expr::{Target, quote};
use crate::model::{Diagnostic, Number, Span, Value};

impl Reader<'_> {
    pub fn expression(&mut self, node: &Expression) -> Expr {
        let span = self.span(node);
        match node {
            Expression::Null(_) => Expr::literal(Value::NULL, span),
            Expression::Bool(value) => Expr::literal(*value.value(), span),
            Expression::Number(_) => self.number(self.source(node), span),
            Expression::String(text) => Expr::string(text.value(), span),
            Expression::Array(items) => Expr::list(self.expressions(items.iter()), span),
            Expression::Object(object) => self.object(object, &mut |reader, _, value| reader.expression(value)),
            Expression::StringTemplate(template) => self.quoted_template(template, span),
            Expression::HeredocTemplate(heredoc) => self.heredoc(heredoc, span),
            Expression::Parenthesis(inner) => self.expression(inner.inner()),
            Expression::Variable(name) => self.name(name.as_str(), Vec::new(), span),
            Expression::Traversal(traversal) => self.traversal(traversal, span),
            Expression::FuncCall(call) => self.call(call, span),
            Expression::UnaryOp(unary) => self.unary(unary, span),
            Expression::BinaryOp(binary) => self.binary(binary, span),
            Expression::Conditional(conditional) => self.conditional(conditional, span),
            Expression::ForExpr(each) => self.for_expression(each, span),
        }
    }

    fn expressions<'n>(&mut self, nodes: impl Iterator<Item = &'n Expression>) -> Vec<Expr> {
        nodes.map(|node| self.expression(node)).collect()
    }

    /// Read from the text, as the parser rounds to 64 bits.
    fn number(&mut self, text: &str, span: Span) -> Expr {
        let digits = text.rsplit([' ', '\t', '/']).next().unwrap_or(text);
        let sign = if text.starts_with('-') && !digits.starts_with('-') { "-" } else { "" };
        match Number::parse(&format!("{sign}{digits}")) {
            Some(number) => Expr::literal(number, span),
            None => self.reject(Diagnostic::error("this number is out of range"), span),
        }
    }

    fn unary(&mut self, node: &ast::UnaryOp, span: Span) -> Expr {
        Expr::new(Kind::Unary(*node.operator.value(), self.expression(&node.expr)), span)
    }

    fn binary(&mut self, node: &ast::BinaryOp, span: Span) -> Expr {
        let left = self.expression(&node.lhs_expr);
        let right = self.expression(&node.rhs_expr);
        Expr::new(Kind::Binary(*node.operator.value(), left, right), span)
    }

    fn conditional(&mut self, node: &ast::Conditional, span: Span) -> Expr {
        let condition = self.expression(&node.cond_expr);
        let yes = self.expression(&node.true_expr);
        let no = self.expression(&node.false_expr);
        Expr::new(Kind::Conditional(condition, yes, no), span)
    }

    /// Reads an object literal. `read` is given each literal key, and reads its value.
    pub fn object(
        &mut self,
        object: &ast::Object,
        read: &mut dyn FnMut(&mut Self, Option<&str>, &Expression) -> Expr,
    ) -> Expr {
        let mut entries = Vec::with_capacity(object.len());
        for (key, value) in object {
            let key = self.key(key);
            let value = read(self, key.as_str(), value.expr());
            entries.push(Entry { key, value });
        }
        Expr::object(without_repeats(entries, self.diagnostics), self.span(object))
    }

    pub(super) fn key(&mut self, node: &ObjectKey) -> Expr {
        let span = self.span(node);
        let key = match node {
            ObjectKey::Ident(name) => return Expr::string(name.as_str(), span),
            ObjectKey::Expression(Expression::Null(_)) => return Expr::string("null", span),
            ObjectKey::Expression(key) => self.expression(key),
        };
        key.as_literal().and_then(Value::to_text).map_or(key, |text| Expr::string(&text, span))
    }

    fn traversal(&mut self, node: &ast::Traversal, span: Span) -> Expr {
        let mut steps = Vec::with_capacity(node.operators.len());
        for operator in &node.operators {
            let place = self.span(operator);
            steps.push(match operator.value() {
                TraversalOperator::GetAttr(name) => Step::Attribute(Expr::string(name.as_str(), place)),
                TraversalOperator::Index(key) => Step::Index(self.expression(key)),
                TraversalOperator::LegacyIndex(index) => Step::DottedIndex(self.number(&index.to_string(), place)),
                TraversalOperator::FullSplat(_) => Step::Splat,
                TraversalOperator::AttrSplat(_) => Step::DottedSplat,
            });
        }
        match &node.expr {
            Expression::Variable(name) => self.name(name.as_str(), steps, span),
            base => Expr::new(Kind::Traversal(self.expression(base), steps), span),
        }
    }

    /// Settles what a name and its first steps stand for.
    fn name(&mut self, root: &str, mut steps: Vec<Step>, span: Span) -> Expr {
        let names: Vec<&str> = steps.iter().map_while(|step| step.key()?.as_str()).take(2).collect();
        let reference = |target, used| (Kind::Reference(target), used);
        let (kind, used) = match (root, names.as_slice()) {
            _ if self.standalone || self.bound.iter().any(|name| name == root) => (Kind::Name(root.to_owned()), 0),
            ("var", &[name, ..]) => reference(Target::Var(name.into()), 1),
            ("local", &[name, ..]) => reference(Target::Local(name.into()), 1),
            ("module", &[name, ..]) => reference(Target::Module(name.into()), 1),
            ("data", &[kind, label]) => reference(Target::Data { kind: kind.into(), label: label.into() }, 2),
            ("ephemeral", &[kind, label]) => reference(Target::Ephemeral { kind: kind.into(), label: label.into() }, 2),
            ("each", ["key", ..]) => reference(Target::EachKey, 1),
            ("each", ["value", ..]) => reference(Target::EachValue, 1),
            ("count", ["index", ..]) => reference(Target::CountIndex, 1),
            ("path", ["module", ..]) => (Kind::ModulePath, 1),
            ("path", ["root", ..]) => (Kind::RootPath, 1),
            ("data" | "ephemeral" | "each" | "count" | "path", _) | (_, []) => {
                return self.reject(self.incomplete_reference(root), span);
            }
            (kind, &[label, ..]) => reference(Target::Resource { kind: kind.into(), label: label.into() }, 1),
        };
        if steps.len() == used {
            return Expr::new(kind, span);
        }
        let end = steps.drain(..used).next_back().and_then(|step| Some(step.key()?.span.end)).unwrap_or(span.end);
        Expr::new(Kind::Traversal(Expr::new(kind, Span { end, ..span }), steps), span)
    }

    fn incomplete_reference(&self, root: &str) -> Diagnostic {
        let forms = match root {
            "var" | "local" | "module" => format!("{root}.NAME"),
            "data" | "ephemeral" => format!("{root}.KIND.LABEL"),
            "each" => "each.key or each.value".to_owned(),
            "count" => "count.index".to_owned(),
            "path" => "path.module or path.root".to_owned(),
            _ => {
                return Diagnostic::error(format!("unknown name {}", quote(root)))
                    .suggest(root, self.bound.iter().map(String::as_str).chain(["true", "false", "null"]))
                    .hint("a reference has the form var.NAME, local.NAME or KIND.LABEL, and text needs double quotes");
            }
        };
        Diagnostic::error(format!("expected {forms}"))
    }

    fn call(&mut self, node: &ast::FuncCall, span: Span) -> Expr {
        let arguments = self.expressions(node.args.iter());
        let expand = node.args.expand_final();
        let namespace = node.name.namespace.iter().map(|part| part.as_str()).filter(|part| *part != "core");
        let name = namespace.chain([node.name.name.as_str()]).collect::<Vec<_>>().join("::");
        let function = match functions::find(&name) {
            Ok(function) => function,
            Err(error) => return self.reject(error, span),
        };
        let checked = match function.implementation {
            Implementation::Try | Implementation::Can if expand => Err(format!("{name}() does not take ...")),
            _ if expand => Ok(()),
            _ => function.check_arity(arguments.len()),
        };
        match checked {
            Ok(()) => Expr::new(Kind::Call(Call { function, arguments, expand }), span),
            Err(message) => self.reject(Diagnostic::error(message), span),
        }
    }

    fn for_expression(&mut self, node: &ast::ForExpr, span: Span) -> Expr {
        let key_name = node.intro.key_var.as_ref().map(|name| name.as_str().to_owned());
        let value_name = node.intro.value_var.as_str().to_owned();
        let collection = self.expression(&node.intro.collection_expr);
        let outer = self.bound.len();
        self.bound.extend(key_name.iter().chain([&value_name]).cloned());
        let key = node.key_expr.as_ref().map(|key| self.expression(key));
        let value = self.expression(&node.value_expr);
        let condition = node.cond.as_ref().map(|condition| self.expression(&condition.expr));
        self.bound.truncate(outer);
        let each = For { key_name, value_name, collection, key, value, grouped: node.grouping, condition };
        Expr::new(Kind::For(Box::new(each)), span)
    }
}
