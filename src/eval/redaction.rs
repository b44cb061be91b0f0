//! The places in the manifests that hold secrets.
//!
//! Knowing a secret's value is not enough to hide it in a quoted line: it may be escaped or indented there, be too short
//! to search for, or never have been evaluated.

use super::cluster_block;
use super::graph::{self, Graph, GraphNode, Item};
use crate::expr::Expr;
use crate::model::Redaction;
use crate::schema::Field;

pub fn redactions(graph: &Graph) -> Vec<Redaction> {
    let mut redactions = Vec::new();
    for node in &graph.nodes {
        let passed = if let Item::Expansion(call, _) = &node.item { call.inputs.as_ref() } else { None };
        node.item
            .expressions()
            .into_iter()
            .chain(passed)
            .for_each(|expr| expr.conceal_sensitive_calls(&mut redactions));
        secret_expressions(graph, node).into_iter().for_each(|expr| expr.conceal(&mut redactions));
    }
    redactions
}

fn secret_expressions<'a>(graph: &'a Graph, node: &'a GraphNode) -> Vec<&'a Expr> {
    match &node.item {
        Item::Variable(variable) if variable.sensitive => {
            let passed = graph.call(node.scope).and_then(|(call, _)| graph::input(call, &variable.name));
            variable.default.iter().chain(passed.map(|(expr, _)| expr)).collect()
        }
        Item::Output(output) if output.sensitive => vec![&output.value],
        Item::Cluster(Some(body)) => secret_attributes(cluster_block::SCHEMA.root(), body),
        item => {
            item.schema().zip(item.block()).map_or_else(Vec::new, |(s, block)| secret_attributes(s.root(), &block.body))
        }
    }
}

fn secret_attributes<'a>(field: &Field, expr: &'a Expr) -> Vec<&'a Expr> {
    if field.write_only || field.name == "headers" {
        return vec![expr];
    }
    let entries = expr.as_object().unwrap_or_default().iter();
    let declared = entries.filter_map(|entry| Some((field.child(entry.key.as_str()?)?, &entry.value)));
    declared.flat_map(|(child, value)| secret_attributes(child, value)).collect()
}
