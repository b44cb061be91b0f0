//! The way that a value took to the place of an error: through the calls of modules, or from an ephemeral.

use std::collections::{HashMap, HashSet, VecDeque};

use super::graph::{self, GraphNodeId, Item, ScopeId};
use super::values::{FrameId, Values};
use crate::expr::Reference;
use crate::model::{Diagnostic, Span, Value};

impl Values<'_> {
    /// For each call from `frame` out to the root, the input that `read` draws on, or else the call itself.
    pub fn calls_behind(&self, frame: FrameId, mut read: Vec<Reference>) -> Vec<(Span, String)> {
        let (mut places, mut frame) = (Vec::new(), &self.frames[frame]);
        while let Some(((call, _), parent)) = self.stack.graph.call(frame.scope).zip(frame.parent) {
            let instance = frame.path.iter().map(ToString::to_string).collect::<Vec<_>>().join(".");
            let variables = self.variables_behind(frame.scope, std::mem::take(&mut read));
            match variables.into_iter().find_map(|name| Some((name, graph::input(call, name)?.0))) {
                Some((name, input)) => {
                    places.push((input.span, format!("`{name}` is passed to {instance} here")));
                    read = input.references();
                }
                None => places.push((call.span, format!("in {instance}"))),
            }
            frame = &self.frames[parent];
        }
        places
    }

    /// The variables that these references read, directly or through locals, nearest first.
    fn variables_behind(&self, scope: ScopeId, read: Vec<Reference>) -> Vec<&str> {
        let (mut open, mut seen, mut names) = (VecDeque::from(read), HashSet::new(), Vec::new());
        while let Some(reference) = open.pop_front() {
            let node = self.stack.graph.scopes[scope].names.get(&reference.target).filter(|node| seen.insert(**node));
            match node.map(|node| self.stack.item(*node)) {
                Some(Item::Variable(variable)) => names.push(variable.name.as_str()),
                Some(Item::Local(local)) => open.extend(local.value.references()),
                _ => {}
            }
        }
        names
    }

    /// Whether `value` is ephemeral, which is then reported with the way that it took.
    pub fn refuse_ephemeral(&mut self, node: GraphNodeId, value: &Value, span: Span, place: &str) -> bool {
        let ephemeral = value.deep_marks().ephemeral;
        if ephemeral {
            let error = Diagnostic::error(format!("an ephemeral value cannot reach {place}, which is kept")).at(span);
            self.diagnostics.push(self.with_trail(node, error));
        }
        ephemeral
    }

    /// Adds the chain of references that leads from the diagnostic's place to an ephemeral.
    pub fn with_trail(&self, node: GraphNodeId, mut diagnostic: Diagnostic) -> Diagnostic {
        let graph = &self.stack.graph;
        let mut came_from: HashMap<GraphNodeId, (GraphNodeId, Span)> = HashMap::new();
        let mut open = VecDeque::from([node]);
        let within = |span: Span| {
            diagnostic.span.is_none_or(|at| at.file == span.file && at.start <= span.start && span.end <= at.end)
        };
        while let Some(id) = open.pop_front() {
            if matches!(graph.nodes[id].item, Item::Ephemeral(..)) {
                let hops: Vec<GraphNodeId> = std::iter::successors(Some(id), |id| Some(came_from.get(id)?.0)).collect();
                let passes =
                    |id: &GraphNodeId| Some((came_from.get(id)?.1, format!("{} is read here", graph.nodes[*id].name)));
                diagnostic
                    .related
                    .extend(hops.iter().filter_map(passes).filter(|(span, _)| !within(*span)).collect::<Vec<_>>());
                let names: Vec<&str> = hops.iter().map(|id| graph.nodes[*id].name.as_str()).collect();
                diagnostic.hints.push(format!("it came by {}", names.join(" → ")));
                break;
            }
            let mut references = graph.references(id);
            // The value at fault may have come through `each`, from outside its own expression.
            references.sort_by_key(|(_, reference)| id == node && !within(reference.span));
            for (scope, reference) in references {
                for next in graph.resolve(scope, &reference).into_iter().flatten().filter(|next| *next != node) {
                    came_from.entry(next).or_insert_with(|| {
                        open.push_back(next);
                        (id, reference.span)
                    });
                }
            }
        }
        diagnostic.hint("it may reach only the cluster's credentials, passwords, user data and other ephemerals")
    }
}
