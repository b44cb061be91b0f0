//! The ordinary requests of a REST-backed kind.

use super::{Create, Digest, Endpoint, Writes};
use crate::pve::{Json, JsonExt, Method, Request};
use crate::resource::{Diff, Goal, ResourceContext, Step, row};
use crate::schema::{Schema, Shape};

/// The create, update or delete that comes next, if any does. `present` is the object's row.
pub fn ordinary(
    endpoint: &Endpoint,
    schema: &Schema,
    request: fn(Method, &str) -> Request,
    resource: &ResourceContext,
    present: &Json,
    diff: &Diff,
) -> Option<Step> {
    let id = resource.key.map_or("", |key| key.id());
    let is_singleton = schema.shape() == Shape::Singleton;
    let request = |method| if is_singleton { Request::put(endpoint.path) } else { request(method, id) };
    let carrying = |label, method| {
        let mut step = Step::new(label, request(method));
        let changes = diff.attributes.iter().filter(|it| !endpoint.special.iter().any(|name| it.is_within(name)));
        row::carry(&mut step, ("", schema.fields()), present, changes, endpoint.reset);
        step
    };
    match (resource.goal, resource.live()) {
        (Goal::Match(_), None) => {
            let overwrites = is_singleton || endpoint.create == Create::InCollectionOverwriting;
            Some(Step { overwrites, ..carrying("creating", Method::POST) })
        }
        (Goal::Match(_), Some(_)) => {
            let mut step = carrying("updating", Method::PUT);
            for option in endpoint.resent {
                if !step.request.params.iter().any(|(name, _)| name == option) {
                    step.request = step.request.with_some(option, present.get(option).and_then(row::text));
                }
            }
            let digest = present.text("digest").filter(|_| endpoint.digest == Digest::Sent);
            step.request = step.request.with_some("digest", digest);
            Some(step).filter(|step| !step.writes.is_empty())
        }
        (Goal::Destroy(_), Some(_)) if !is_singleton => Some(Step::new("deleting", request(Method::DELETE))),
        _ => None,
    }
}

/// Sends `step` by way of `answering_node`, if the endpoint takes one, and says where its task will be.
pub fn route(endpoint: &Endpoint, id: &str, answering_node: Option<&str>, mut step: Step) -> Step {
    step.request.path = Endpoint::below(&step.request.path, answering_node);
    let (parent, name) = endpoint.split(id);
    match answering_node.or(parent) {
        Some(node) if endpoint.writes == Writes::AsTasks => step.task(node, name),
        _ => step,
    }
}
