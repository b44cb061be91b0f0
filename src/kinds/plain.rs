//! The kind that serves every object which is a row in a listing, written by POST, PUT and DELETE.

use std::collections::HashMap;
use std::sync::Arc;

use async_trait::async_trait;

use super::compare::{compare, worth_stating};
use super::export::{Omission, Reason, unknown_options};
use super::permissions::Permissions;
use super::preflight::Preflight;
use super::row::{self, Reset};
use super::{
    Case, Desired, Detail, Diff, Goal, Identity, Kind, Links, Live, Lock, Needs, Next, Query, Reader, Seen, Step,
};
use crate::model::{Address, Facts, Key, Marks, Value};
use crate::pve::{Cluster, Json, JsonExt, Method, Request, Result, escape};
use crate::schema::{Leaves, Problem, Schema};

/// The rows of a listing, by the ID of their key.
pub(super) type Rows = Arc<HashMap<String, Json>>;

/// What sets one plain kind apart. Only the constants without a value and `schema` are required.
#[async_trait]
pub(super) trait Table: Send + Sync {
    /// Where the objects are listed and created.
    const COLLECTION: &str;
    /// Proxmox's name for the identifier, which manifests call `name`.
    const ID: &str;
    /// The privileges to see one and to change one.
    const PRIVILEGES: (&str, &str);
    /// The leaves that make up the ID of its key, and what joins them.
    const IDENTITY: &[&str] = &["name"];
    const SEPARATOR: &str = "/";
    const RESET: Reset = Reset::Delete;
    /// Whether an update takes the `digest` of its row.
    const DIGEST: bool = true;
    /// Fields that `special` writes.
    const SPECIAL: &[&str] = &[];
    /// Whether the cluster's listing shows these objects.
    const IN_CLUSTER_LISTING: bool = false;
    /// Whether the objects that are out of reach come with Proxmox. An export names any others that it leaves out.
    const HAS_BUILT_INS: bool = true;

    fn schema() -> Schema;

    /// The path at which privileges on the object are granted.
    fn acl_path(_id: &str) -> String {
        "/".to_owned()
    }

    async fn rows(reader: &Reader) -> Result<Rows> {
        reader.index(Request::get(Self::COLLECTION), Self::ID).await
    }

    /// Why no manifest can state the object, if none can. It follows the object's name.
    fn out_of_reach(_row: &Json) -> Option<String> {
        None
    }

    /// A request that creates (POST), updates (PUT) or deletes the object.
    fn request(method: Method, id: &str) -> Request {
        match method {
            Method::POST => Request::post(Self::COLLECTION).with(Self::ID, id),
            _ => Request::new(method, format!("{}/{}", Self::COLLECTION, escape(id))),
        }
    }

    /// Each collection is one file, so its writes would only make each other's digests stale.
    fn locks() -> Vec<Lock> {
        vec![Lock::new(Self::COLLECTION, 1)]
    }

    /// Checks what involves several fields.
    fn complete(_leaves: &mut Leaves) -> Vec<Problem> {
        Vec::new()
    }

    fn links(_leaves: &Leaves) -> Links {
        Links::default()
    }

    /// Reads what the object's row lacks or spells oddly, and its users if it is about to go.
    async fn enrich(_reader: &Reader, _query: &Query<'_>, _rows: &Rows, _live: &mut Live) -> Result<()> {
        Ok(())
    }

    /// Adds to what comparing leaves has shown. Pure.
    fn refine(_case: &Case, _diff: &mut Diff) {}

    /// A step that the ordinary requests cannot express. It comes before them, once the object exists.
    fn special(_id: &str, _case: &Case, _diff: &Diff) -> Option<Step> {
        None
    }

    /// Alters an ordinary create, update or delete.
    fn amend(_case: &Case, _step: &mut Step) {}

    /// Checks at plan, beyond the privilege and the versions of the fields.
    async fn check(_preflight: &mut Preflight<'_>, _case: &Case<'_>, _diff: &Diff) -> Result<()> {
        Ok(())
    }

    /// As [`Kind::consequences`].
    async fn consequences(_reader: &Reader, _case: &Case<'_>, _diff: &mut Diff) -> Result<()> {
        Ok(())
    }

    /// The privileges that it takes beyond `PRIVILEGES`.
    fn needs(_leaves: &Leaves, _needs: &mut Needs<'_>) {}

    /// Takes out of an export what Proxmox would make up again.
    fn tidy_export(_leaves: &mut Leaves) {}

    /// The secrets that an object with these leaves has, and that Proxmox does not return.
    fn secrets(_leaves: &Leaves) -> Vec<&'static str> {
        Vec::new()
    }
}

/// A present object's [`Detail`] is its row, as [`Json`].
pub(super) struct Plain<T> {
    schema: Schema,
    table: std::marker::PhantomData<T>,
}

impl<T: Table + 'static> Plain<T> {
    pub fn boxed() -> Box<dyn Kind> {
        Box::new(Self { schema: T::schema(), table: std::marker::PhantomData })
    }

    fn carrying(&self, label: &str, request: Request, case: &Case, diff: &Diff) -> Step {
        let (mut step, present) = (Step::new(label, request), case.detail::<Json>().unwrap_or(&Json::Null));
        let ordinary = diff.leaves.iter().filter(|leaf| !T::SPECIAL.iter().any(|name| leaf.is_within(name)));
        row::carry(&mut step, ("", self.schema.fields()), present, ordinary, T::RESET);
        step.request = step.request.with_some("digest", present.text("digest").filter(|_| T::DIGEST));
        step
    }
}

#[async_trait]
impl<T: Table + 'static> Kind for Plain<T> {
    fn schema(&self) -> &Schema {
        &self.schema
    }

    fn complete(&self, address: &Address, leaves: &mut Leaves) -> Vec<Problem> {
        let mut problems = default_name(&self.schema, address, leaves);
        problems.extend(T::complete(leaves));
        problems
    }

    fn identity(&self, Desired { leaves, .. }: &Desired) -> Identity {
        Identity::joined(self.name(), leaves, T::IDENTITY, T::SEPARATOR)
    }

    fn links(&self, desired: &Desired, _: &Cluster) -> Links {
        T::links(&desired.leaves)
    }

    async fn list(&self, reader: &Reader) -> Result<Vec<Key>> {
        let rows = T::rows(reader).await?;
        let made = rows.iter().filter(|(_, row)| !T::HAS_BUILT_INS || T::out_of_reach(row).is_none());
        Ok(made.map(|(id, _)| Key::new(self.name(), id)).collect())
    }

    async fn observe(&self, reader: &Reader, query: &Query<'_>) -> Result<Seen> {
        let (key, (audit, change)) = (query.key, T::PRIVILEGES);
        let path = T::acl_path(key.id());
        let hidden = || Seen::Blocked(format!("{} cannot see {key}: it lacks {audit} on {path}", reader.user()));
        let rows = match T::rows(reader).await {
            Err(error) if error.is_forbidden() => return Ok(hidden()),
            rows => rows?,
        };
        let Some(json) = rows.get(key.id()) else {
            let permissions = Permissions::read(reader).await?;
            let sees = [audit, change].iter().any(|privilege| permissions.allows(&path, privilege));
            return Ok(if sees { Seen::absent() } else { hidden() });
        };
        if let Some(why) = T::out_of_reach(json) {
            return Ok(Seen::Blocked(format!("{key} {why}")));
        }
        let mut live = Live { title: format!("the {key}"), detail: Detail::new(json.clone()), ..Live::default() };
        row::read(&mut live.leaves, "", self.schema.fields(), json);
        for (path, part) in T::IDENTITY.iter().zip(key.id().splitn(T::IDENTITY.len(), T::SEPARATOR)) {
            live.leaves.set(*path, part);
        }
        // Nothing shows that a secret is set, so the record has to be believed.
        let is_recorded =
            |name: &str| query.record.and_then(|record| record.leaves.get(name)?.value.as_ref()).is_some();
        for field in self.schema.fields().iter().filter(|field| field.write_only && is_recorded(field.name)) {
            live.leaves.set(field.name, Value::from(Value::SENSITIVE_TEXT).marked(Marks::SENSITIVE));
        }
        T::enrich(reader, query, &rows, &mut live).await?;
        Ok(Seen::Present(Arc::new(live)))
    }

    fn diff(&self, case: &Case) -> Diff {
        let mut diff = case.goal.desired().map(|desired| compare(&self.schema, case, desired)).unwrap_or_default();
        T::refine(case, &mut diff);
        diff
    }

    async fn check(&self, reader: &Reader, case: &Case<'_>, diff: &mut Diff) -> Result<()> {
        let mut preflight = Preflight::new(reader, case.cluster).await?;
        if let Some(key) = case.key.filter(|_| case.live().is_none() || case.goal.destroys() || !diff.is_empty()) {
            preflight.privilege("", &[&T::acl_path(key.id())], &[T::PRIVILEGES.1]);
        }
        preflight.versions(&self.schema, diff);
        T::check(&mut preflight, case, diff).await?;
        preflight.finish(diff);
        Ok(())
    }

    async fn consequences(&self, reader: &Reader, case: &Case<'_>, diff: &mut Diff) -> Result<()> {
        T::consequences(reader, case, diff).await
    }

    async fn needs(&self, desired: &Desired, needs: &mut Needs<'_>) {
        let privileges = [T::PRIVILEGES.0, T::PRIVILEGES.1];
        match self.identity(desired) {
            Identity::Stated(key) => needs.on(&T::acl_path(key.id()), &privileges),
            _ => match T::acl_path("") {
                path if path.len() > 1 && path.ends_with('/') => needs.perhaps(path.trim_end_matches('/'), &privileges),
                path => needs.on(&path, &privileges),
            },
        }
        T::needs(&desired.leaves, needs);
    }

    fn next(&self, case: &Case, diff: &Diff) -> Result<Next> {
        let id = case.key.map_or("", |key| key.id());
        let ordinary = |mut step: Step| {
            T::amend(case, &mut step);
            step
        };
        let special = || T::special(id, case, diff);
        let step = match (case.goal, case.live()) {
            (Goal::Match(_), None) => {
                Some(ordinary(self.carrying("creating", T::request(Method::POST, id), case, diff)))
            }
            (Goal::Match(_), Some(_)) => special().or_else(|| {
                let step = self.carrying("updating", T::request(Method::PUT, id), case, diff);
                (!step.writes.is_empty()).then(|| ordinary(step))
            }),
            (Goal::Destroy(_), Some(_)) => {
                special().or_else(|| Some(ordinary(Step::new("deleting", T::request(Method::DELETE, id)))))
            }
            _ => None,
        };
        Ok(step.map_or(Next::Done, |step| Step { locks: T::locks(), relists: T::IN_CLUSTER_LISTING, ..step }.into()))
    }

    fn remember(&self, case: &Case) -> Facts {
        case.record.map(|record| record.facts.clone()).unwrap_or_default()
    }

    fn export(&self, live: &Live) -> Leaves {
        let mut leaves = worth_stating(&self.schema, &live.leaves);
        T::tidy_export(&mut leaves);
        leaves
    }

    async fn omissions(&self, reader: &Reader, key: &Key, live: &Live) -> Result<Vec<Omission>> {
        let rows = T::rows(reader).await?;
        let row = rows.get(key.id()).unwrap_or(&Json::Null);
        let secrets = T::secrets(&live.leaves).into_iter().map(|name| Omission::new(name, Reason::Secret));
        Ok(secrets.chain(unknown_options(self.schema.fields(), row, &[T::ID])).collect())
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
