//! Expressions from outside the manifests, as the console and tests have them. They can read all that the root module
//! can, and its outputs as `output.NAME`.

use super::graph::GraphNodeId;
use super::values::Each;
use super::{Result, Stack, Values, stop_on_errors};
use crate::expr::{Expr, Reference, Target};
use crate::manifest::Repeat;
use crate::model::Diagnostic;

const OUTPUT: &str = "output";

fn output_target(name: &str) -> Target {
    Target::Resource { kind: OUTPUT.to_owned(), label: name.to_owned() }
}

impl Stack {
    /// Has later plans keep the values that `expr` reads. Returns the nodes that it needs, directly or not.
    pub fn expect_question(&mut self, expr: &Expr) -> Result<Vec<bool>> {
        let (mut read, mut diagnostics) = (Vec::new(), Vec::new());
        for reference in expr.references() {
            match self.nodes_of(&reference) {
                Ok(nodes) => read.extend(nodes),
                Err(error) => diagnostics.push(error),
            }
        }
        stop_on_errors(diagnostics)?;
        let needed = self.graph.ancestry(read);
        for (node, _) in self.graph.nodes.iter_mut().zip(&needed).filter(|(_, needed)| **needed) {
            node.referenced = true;
            let Some(schema) = node.item.schema() else { continue };
            // A whole object that is shown must not seem to lack what takes a wait to read.
            let is_whole =
                expr.as_reference().is_some_and(|it| it.attributes.iter().all(|name| schema.field(name).is_none()));
            for field in schema.fields() {
                if field.is_costly && (is_whole || expr.mentions(field.name)) {
                    node.referenced_values.insert(field.name);
                }
            }
        }
        Ok(needed)
    }

    fn nodes_of(&self, reference: &Reference) -> std::result::Result<Vec<GraphNodeId>, Diagnostic> {
        let outputs = &self.graph.scopes[0].outputs;
        match &reference.target {
            // Evaluating says what is wrong with these.
            Target::EachKey | Target::EachValue | Target::CountIndex => Ok(Vec::new()),
            Target::Resource { kind, label } if kind == OUTPUT => {
                let error = Diagnostic::error(format!("the stack has no output `{label}`")).at(reference.span);
                let node = outputs.get(label).ok_or_else(|| error.suggest(label, outputs.keys().map(String::as_str)));
                node.map(|node| vec![*node])
            }
            _ => self.graph.resolve(0, reference).ok_or_else(|| self.graph.undeclared(0, reference)),
        }
    }
}

impl Values<'_> {
    /// Evaluates the `needed` nodes without a cluster. All that a block does not declare stays unknown.
    pub fn compute_declared(&mut self, needed: &[bool]) {
        let stack = self.stack;
        for node in stack.graph.waves.iter().flatten().copied().filter(|node| needed[*node]) {
            self.compute(node);
            self.expand(node).iter().for_each(|group| self.publish_unknown(group));
        }
    }

    /// Gives `output.NAME` its values.
    pub fn publish_outputs(&mut self) {
        for (name, value) in self.outputs() {
            self.set_group(0, output_target(&name), &Repeat::Once, vec![(Each::default(), value)]);
        }
    }
}
