//! The kind that serves every object which is a row in a listing, written by POST, PUT and DELETE.

use std::collections::HashMap;
use std::sync::Arc;

use async_trait::async_trait;

use super::compare::{compare, worth_declaring};
use super::export::{Omission, Reason, unknown_options};
use super::permissions::Permissions;
use super::preflight::Preflight;
use super::row::{self, Reset};
use super::{
    Desired, Detail, Diff, Goal, Identity, Kind, Links, Live, Lock, Next, Observation, Query, Reader,
    RequiredPrivileges, ResourceContext, Step,
};
use crate::model::{Address, Facts, Key, Marks, Value};
use crate::pve::{Cluster, Json, JsonExt, Method, Request, Result, escape};
use crate::schema::{Attributes, Problem, Schema};

/// The rows of a listing, by the ID of their key.
pub type Rows = Arc<HashMap<String, Json>>;

/// What sets one plain kind apart. Only the constants without a value and `schema` are required.
#[async_trait]
pub trait Table: Send + Sync {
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

    /// Why no manifest can declare the object, if none can. It follows the object's name.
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
    fn complete(_leaves: &mut Attributes) -> Vec<Problem> {
        Vec::new()
    }

    fn links(_leaves: &Attributes) -> Links {
        Links::default()
    }

    /// Reads what the object's row lacks or spells oddly, and its users if it is about to go.
    async fn enrich(_reader: &Reader, _query: &Query<'_>, _rows: &Rows, _live: &mut Live) -> Result<()> {
        Ok(())
    }

    /// Adds to what comparing attributes has shown. Pure.
    fn refine(_case: &ResourceContext, _diff: &mut Diff) {}

    /// A step that the ordinary requests cannot express. It comes before them, once the object exists.
    fn special(_id: &str, _case: &ResourceContext, _diff: &Diff) -> Option<Step> {
        None
    }

    /// Alters an ordinary create, update or delete.
    fn amend(_case: &ResourceContext, _step: &mut Step) {}

    /// Checks at plan, beyond the privilege and the versions of the fields.
    async fn check(_preflight: &mut Preflight<'_>, _case: &ResourceContext<'_>, _diff: &Diff) -> Result<()> {
        Ok(())
    }

    /// As [`Kind::consequences`].
    async fn consequences(_reader: &Reader, _case: &ResourceContext<'_>, _diff: &mut Diff) -> Result<()> {
        Ok(())
    }

    /// The privileges that it takes beyond `PRIVILEGES`.
    fn needs(_leaves: &Attributes, _needs: &mut RequiredPrivileges<'_>) {}

    /// Takes out of an export what Proxmox would make up again.
    fn tidy_export(_leaves: &mut Attributes) {}

    /// The secrets that an object with these attributes has, and that Proxmox does not return.
    fn secrets(_leaves: &Attributes) -> Vec<&'static str> {
        Vec::new()
    }
}

/// A present object's [`Detail`] is its row, as [`Json`].
pub struct RestKind<T> {
    schema: Schema,
    table: std::marker::PhantomData<T>,
}

impl<T: Table + 'static> RestKind<T> {
    pub fn boxed() -> Box<dyn Kind> {
        Box::new(Self { schema: T::schema(), table: std::marker::PhantomData })
    }

    fn carrying(&self, label: &str, request: Request, resource: &ResourceContext, diff: &Diff) -> Step {
        let (mut step, present) = (Step::new(label, request), resource.detail::<Json>().unwrap_or(&Json::Null));
        let ordinary =
            diff.attributes.iter().filter(|attribute| !T::SPECIAL.iter().any(|name| attribute.is_within(name)));
        row::carry(&mut step, ("", self.schema.fields()), present, ordinary, T::RESET);
        step.request = step.request.with_some("digest", present.text("digest").filter(|_| T::DIGEST));
        step
    }
}

#[async_trait]
impl<T: Table + 'static> Kind for RestKind<T> {
    fn schema(&self) -> &Schema {
        &self.schema
    }

    fn complete(&self, address: &Address, attributes: &mut Attributes) -> Vec<Problem> {
        let mut problems = default_name(&self.schema, address, attributes);
        problems.extend(T::complete(attributes));
        problems
    }

    fn identity(&self, Desired { attributes, .. }: &Desired) -> Identity {
        Identity::joined(self.name(), attributes, T::IDENTITY, T::SEPARATOR)
    }

    fn links(&self, desired: &Desired, _: &Cluster) -> Links {
        T::links(&desired.attributes)
    }

    async fn list(&self, reader: &Reader) -> Result<Vec<Key>> {
        let rows = T::rows(reader).await?;
        let made = rows.iter().filter(|(_, row)| !T::HAS_BUILT_INS || T::out_of_reach(row).is_none());
        Ok(made.map(|(id, _)| Key::new(self.name(), id)).collect())
    }

    async fn observe(&self, reader: &Reader, query: &Query<'_>) -> Result<Observation> {
        let (key, (audit, change)) = (query.key, T::PRIVILEGES);
        let path = T::acl_path(key.id());
        let hidden = || Observation::Blocked(format!("{} cannot see {key}: it lacks {audit} on {path}", reader.user()));
        let rows = match T::rows(reader).await {
            Err(error) if error.is_forbidden() => return Ok(hidden()),
            rows => rows?,
        };
        let Some(json) = rows.get(key.id()) else {
            let permissions = Permissions::read(reader).await?;
            let sees = [audit, change].iter().any(|privilege| permissions.allows(&path, privilege));
            return Ok(if sees { Observation::absent() } else { hidden() });
        };
        if let Some(why) = T::out_of_reach(json) {
            return Ok(Observation::Blocked(format!("{key} {why}")));
        }
        let mut live = Live { title: format!("the {key}"), detail: Detail::new(json.clone()), ..Live::default() };
        row::read(&mut live.attributes, "", self.schema.fields(), json);
        for (path, part) in T::IDENTITY.iter().zip(key.id().splitn(T::IDENTITY.len(), T::SEPARATOR)) {
            live.attributes.set(*path, part);
        }
        // Nothing shows that a secret is set, so the record has to be believed.
        let is_recorded =
            |name: &str| query.record.and_then(|record| record.attributes.get(name)?.value.as_ref()).is_some();
        for field in self.schema.fields().iter().filter(|field| field.write_only && is_recorded(field.name)) {
            live.attributes.set(field.name, Value::from(Value::SENSITIVE_TEXT).marked(Marks::SENSITIVE));
        }
        T::enrich(reader, query, &rows, &mut live).await?;
        Ok(Observation::Present(Arc::new(live)))
    }

    fn diff(&self, resource: &ResourceContext) -> Diff {
        let mut diff =
            resource.goal.desired().map(|desired| compare(&self.schema, resource, desired)).unwrap_or_default();
        T::refine(resource, &mut diff);
        diff
    }

    async fn check(&self, reader: &Reader, resource: &ResourceContext<'_>, diff: &mut Diff) -> Result<()> {
        let mut preflight = Preflight::new(reader, resource.cluster).await?;
        if let Some(key) =
            resource.key.filter(|_| resource.live().is_none() || resource.goal.destroys() || !diff.is_empty())
        {
            preflight.privilege("", &[&T::acl_path(key.id())], &[T::PRIVILEGES.1]);
        }
        preflight.versions(&self.schema, diff);
        T::check(&mut preflight, resource, diff).await?;
        preflight.finish(diff);
        Ok(())
    }

    async fn consequences(&self, reader: &Reader, resource: &ResourceContext<'_>, diff: &mut Diff) -> Result<()> {
        T::consequences(reader, resource, diff).await
    }

    async fn needs(&self, desired: &Desired, needs: &mut RequiredPrivileges<'_>) {
        let privileges = [T::PRIVILEGES.0, T::PRIVILEGES.1];
        match self.identity(desired) {
            Identity::Declared(key) => needs.on(&T::acl_path(key.id()), &privileges),
            _ => match T::acl_path("") {
                path if path.len() > 1 && path.ends_with('/') => needs.perhaps(path.trim_end_matches('/'), &privileges),
                path => needs.on(&path, &privileges),
            },
        }
        T::needs(&desired.attributes, needs);
    }

    fn next(&self, resource: &ResourceContext, diff: &Diff) -> Result<Next> {
        let id = resource.key.map_or("", |key| key.id());
        let ordinary = |mut step: Step| {
            T::amend(resource, &mut step);
            step
        };
        let special = || T::special(id, resource, diff);
        let step = match (resource.goal, resource.live()) {
            (Goal::Match(_), None) => {
                Some(ordinary(self.carrying("creating", T::request(Method::POST, id), resource, diff)))
            }
            (Goal::Match(_), Some(_)) => special().or_else(|| {
                let step = self.carrying("updating", T::request(Method::PUT, id), resource, diff);
                (!step.writes.is_empty()).then(|| ordinary(step))
            }),
            (Goal::Destroy(_), Some(_)) => {
                special().or_else(|| Some(ordinary(Step::new("deleting", T::request(Method::DELETE, id)))))
            }
            _ => None,
        };
        Ok(step.map_or(Next::Done, |step| Step { locks: T::locks(), relists: T::IN_CLUSTER_LISTING, ..step }.into()))
    }

    fn remember(&self, resource: &ResourceContext) -> Facts {
        resource.record.map(|record| record.facts.clone()).unwrap_or_default()
    }

    fn export(&self, live: &Live) -> Attributes {
        let mut attributes = worth_declaring(&self.schema, &live.attributes);
        T::tidy_export(&mut attributes);
        attributes
    }

    async fn omissions(&self, reader: &Reader, key: &Key, live: &Live) -> Result<Vec<Omission>> {
        let rows = T::rows(reader).await?;
        let row = rows.get(key.id()).unwrap_or(&Json::Null);
        let secrets = T::secrets(&live.attributes).into_iter().map(|name| Omission::new(name, Reason::Secret));
        Ok(secrets.chain(unknown_options(self.schema.fields(), row, &[T::ID])).collect())
    }
}

/// Gives `name` its default, which has to be a valid one.
pub fn default_name(schema: &Schema, address: &Address, attributes: &mut Attributes) -> Vec<Problem> {
    let Some(field) = schema.field("name").filter(|_| !attributes.contains_key("name")) else { return Vec::new() };
    let name = address.default_name();
    attributes.set("name", name.as_str());
    let fault = match field.ty {
        crate::schema::Type::Text(format) => format.fault(&name),
        _ => None,
    };
    let problem = |expected| Problem::new("", format!("`{name}` cannot name a {}: expected {expected}", schema.name()));
    fault.map(|expected| problem(expected).hint("set a `name`")).into_iter().collect()
}
