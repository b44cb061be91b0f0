//! The kind that serves every object which is a row in a listing, written by POST, PUT and DELETE.

use std::sync::Arc;

use async_trait::async_trait;

use super::compare::compare;
use super::permissions::Permissions;
use super::preflight::Preflight;
use super::{
    Case, Desired, Diff, Goal, Identity, Kind, LeafChange, Links, Live, Lock, Next, Query, Reader, Seen, Step,
};
use crate::model::Address;
use crate::pve::{Cluster, JsonExt, Method, Request, Result};
use crate::schema::{Leaves, Problem, Role, Schema};

/// What sets one plain kind apart. Its field `name` is the identifier, sent under that field's wire name.
#[async_trait]
pub(super) trait Table: Send + Sync {
    /// Where the objects are listed and created.
    const COLLECTION: &str;
    /// The privileges to see one and to change one.
    const PRIVILEGES: (&str, &str);
    /// Fields that `special` writes.
    const SPECIAL: &[&str] = &[];

    fn schema() -> Schema;

    /// The path at which privileges on the object are granted.
    fn acl_path(name: &str) -> String;

    /// A request to the object itself.
    fn request(method: Method, name: &str) -> Request;

    fn locks() -> Vec<Lock> {
        Vec::new()
    }

    fn links(_leaves: &Leaves) -> Links {
        Links::default()
    }

    /// Reads what the listing's row lacks, given the names of all rows.
    async fn enrich(_reader: &Reader, _query: &Query<'_>, _names: &[&str], _live: &mut Live) -> Result<()> {
        Ok(())
    }

    /// A step that the ordinary requests cannot express. It comes before them, once the object exists.
    fn special(_name: &str, _case: &Case, _diff: &Diff) -> Option<Step> {
        None
    }

    fn check(_preflight: &mut Preflight, _case: &Case, _diff: &Diff) {}
}

pub(super) struct Plain<T> {
    schema: Schema,
    table: std::marker::PhantomData<T>,
}

impl<T: Table> Plain<T> {
    pub fn new() -> Self {
        Self { schema: T::schema(), table: std::marker::PhantomData }
    }

    fn id_parameter(&self) -> &'static str {
        self.schema.field("name").map_or("name", |field| field.wire)
    }

    /// Adds the ordinary changes to `request`. A reset is sent as empty text.
    fn carrying(&self, label: &str, request: Request, diff: &Diff) -> Step {
        let mut step = Step::new(label, request);
        for LeafChange { path, after, .. } in diff.leaves.iter().filter(|leaf| !T::SPECIAL.contains(&&*leaf.path)) {
            if let Some(field) = self.schema.field(path).filter(|field| field.role != Role::Setting) {
                step.request =
                    step.request.with(field.wire, after.as_ref().map(|v| field.ty.write(v)).unwrap_or_default());
                step.writes.push(path.clone());
            }
        }
        step
    }
}

#[async_trait]
impl<T: Table> Kind for Plain<T> {
    fn schema(&self) -> &Schema {
        &self.schema
    }

    fn complete(&self, address: &Address, leaves: &mut Leaves) -> Vec<Problem> {
        default_name(&self.schema, address, leaves)
    }

    fn identity(&self, Desired { leaves, .. }: &Desired) -> Identity {
        Identity::of(self.name(), leaves, &["name"])
    }

    fn links(&self, desired: &Desired, _: &Cluster) -> Links {
        T::links(&desired.leaves)
    }

    async fn observe(&self, reader: &Reader, query: &Query<'_>) -> Result<Seen> {
        let name = query.key.id();
        let rows = reader.index(Request::get(T::COLLECTION), self.id_parameter()).await?;
        let Some(row) = rows.get(name) else {
            let (path, (audit, _)) = (T::acl_path(name), T::PRIVILEGES);
            return Ok(match Permissions::read(reader).await?.allows(&path, audit) {
                true => Seen::absent(),
                false => {
                    Seen::Blocked(format!("{} cannot see {}: it lacks {audit} on {path}", reader.user(), query.key))
                }
            });
        };
        let mut live = Live { title: format!("the {}", query.key), ..Live::default() };
        for field in self.schema.fields() {
            if let Some(text) = row.get(field.wire).and_then(JsonExt::as_text) {
                live.leaves.read(field.name, field, &text);
            }
        }
        T::enrich(reader, query, &rows.keys().map(String::as_str).collect::<Vec<_>>(), &mut live).await?;
        Ok(Seen::Present(Arc::new(live)))
    }

    fn diff(&self, case: &Case) -> Diff {
        case.goal.desired().map(|desired| compare(&self.schema, case, desired)).unwrap_or_default()
    }

    async fn check(&self, reader: &Reader, case: &Case<'_>, diff: &mut Diff) -> Result<()> {
        let mut preflight = Preflight::new(reader, case.cluster).await?;
        if let Some(key) = case.key.filter(|_| case.live().is_none() || case.goal.destroys() || !diff.is_empty()) {
            preflight.privilege("", &[&T::acl_path(key.id())], &[T::PRIVILEGES.1]);
        }
        preflight.versions(&self.schema, diff);
        T::check(&mut preflight, case, diff);
        preflight.finish(diff);
        Ok(())
    }

    fn next(&self, case: &Case, diff: &Diff) -> Result<Next> {
        let name = case.key.map_or("", |key| key.id());
        let special = || T::special(name, case, diff);
        let step = match (case.goal, case.live()) {
            (Goal::Match(_), None) => {
                Some(self.carrying("creating", Request::post(T::COLLECTION).with(self.id_parameter(), name), diff))
            }
            (Goal::Match(_), Some(_)) => special().or_else(|| {
                Some(self.carrying("updating", T::request(Method::PUT, name), diff)).filter(|s| !s.writes.is_empty())
            }),
            (Goal::Destroy(_), Some(_)) => {
                special().or_else(|| Some(Step::new("deleting", T::request(Method::DELETE, name))))
            }
            _ => None,
        };
        Ok(step.map_or(Next::Done, |step| Step { locks: T::locks(), ..step }.into()))
    }
}

/// Gives `name` its default, which has to be a valid one.
pub(super) fn default_name(schema: &Schema, address: &Address, leaves: &mut Leaves) -> Vec<Problem> {
    let Some(field) = schema.field("name").filter(|_| !leaves.contains_key("name")) else { return Vec::new() };
    let name = address.default_name();
    leaves.set("name", name.as_str());
    let fault = match field.ty {
        crate::schema::Type::Text(format) => format.fault(&name),
        _ => None,
    };
    let problem = |expected| Problem::new("", format!("`{name}` cannot name a {}: expected {expected}", schema.name()));
    fault.map(|expected| problem(expected).hint("state a `name`")).into_iter().collect()
}
