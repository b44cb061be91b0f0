//! `pool`: a group of guests and storages that privileges can be granted on.

use async_trait::async_trait;

use super::access::entry::{self, Anchor};
use super::backup;
use crate::model::{Key, Value};
use crate::pve::{JsonExt, Method, Request, Result};
use crate::resource::preflight::Preflight;
use crate::resource::rest::{RestKind, Rows, Table};
use crate::resource::row::Reset;
use crate::resource::{
    Dependent, Diff, Kind, Lifecycle, Links, Live, Lock, Query, Reader, RequiredPrivileges, ResourceContext, Step,
};
use crate::schema::{Attributes, Field, FieldMode, Format, Schema, Type};

pub(super) fn kind() -> Box<dyn Kind> {
    RestKind::<Pools>::boxed()
}

pub(super) fn name_type() -> Type {
    Type::pattern(r"[A-Za-z0-9_.-]+(/[A-Za-z0-9_.-]+){0,2}", "a pool name, such as team or team/web")
}

struct Pools;

#[async_trait]
impl Table for Pools {
    const COLLECTION: &str = "/pools";
    const PRIVILEGES: (&str, &str) = ("Pool.Audit", "Pool.Allocate");
    const ID: &str = "poolid";
    const RESET: Reset = Reset::Blank;
    const IN_CLUSTER_LISTING: bool = true;
    const SPECIAL: &[&str] = &["storages"];

    fn schema() -> Schema {
        let fields = vec![
            Field::new("name", name_type(), "Nested pools are written `team/web`.")
                .wire("poolid")
                .mode(FieldMode::Setting),
            Field::new("comment", Type::TEXT, "A description."),
            Field::new("storages", Type::set(Type::Text(Format::Id), ','), "The storages in the pool."),
            Lifecycle::field(false),
        ];
        Schema::new("pool", "A resource pool. Guests join it through their own `pool`.", fields)
    }

    fn acl_path(name: &str) -> String {
        format!("/pool/{name}")
    }

    /// The form with the name in the path cannot name a nested pool.
    fn request(method: Method, name: &str) -> Request {
        Request::new(method, Self::COLLECTION).with("poolid", name)
    }

    fn locks() -> Vec<Lock> {
        vec![Lock::user_config()]
    }

    fn links(attributes: &Attributes) -> Links {
        let storages = attributes.texts("storages").into_iter().map(|storage| Key::new("storage", storage));
        let parent = attributes.text("name").and_then(parent).map(|parent| Key::new("pool", parent));
        Links { uses: Vec::from_iter(parent), rests_on: storages.collect(), ..Links::default() }
    }

    async fn enrich(reader: &Reader, query: &Query<'_>, rows: &Rows, live: &mut Live) -> Result<()> {
        let recorded = query.record.is_some_and(|record| record.attributes.contains_key("storages"));
        if query.goal.desired().is_some_and(|desired| !desired.attributes.has("storages")) && !recorded {
            return Ok(());
        }
        let reply = reader.query(Self::COLLECTION, "poolid", query.key.id()).await?;
        let members = reply.rows().iter().filter_map(|pool| pool.get("members")).flat_map(JsonExt::rows);
        let storages: std::collections::BTreeSet<&str> =
            members.clone().filter_map(|row| row.text("storage")).collect();
        if !storages.is_empty() {
            live.attributes.set("storages", Value::list(storages.into_iter().map(Value::from)));
        }
        if !query.goal.destroys() {
            return Ok(());
        }
        let user = |key: Key| Dependent::new(key, query.key.clone());
        let guests = members.filter_map(|row| Some(Key::guest(row.integer("vmid")?.try_into().ok()?)));
        let jobs = backup::jobs(reader).await?;
        let jobs = jobs.iter().filter(|(_, job)| job.text("pool") == Some(query.key.id()));
        let members = guests.chain(jobs.map(|(id, _)| Key::new("backup_job", id)));
        let children = rows.keys().filter(|name| parent(name) == Some(query.key.id()));
        live.dependents = members.map(|key| user(key).through("pool")).collect();
        live.dependents.extend(children.map(|name| user(Key::new("pool", name))));
        Ok(())
    }

    /// Storages are added and removed, never set, and only an empty pool can be deleted.
    fn special(name: &str, resource: &ResourceContext, diff: &Diff) -> Option<Step> {
        let present = resource.live()?.attributes.texts("storages");
        let wanted = match resource.goal.desired() {
            Some(desired) => diff.attribute("storages").map(|_| desired.attributes.texts("storages"))?,
            None => Vec::new(),
        };
        let missing =
            |from: &[&str], of: &[&str]| of.iter().filter(|s| !from.contains(s)).copied().collect::<Vec<_>>().join(",");
        let request = Self::request(Method::PUT, name);
        let request = match (missing(&present, &wanted), missing(&wanted, &present)) {
            (added, _) if !added.is_empty() => request.with("storage", added),
            (_, removed) if !removed.is_empty() => request.with("storage", removed).with("delete", 1),
            _ => return None,
        };
        Some(Step::new("updating its storages", request).writing("storages"))
    }

    async fn consequences(reader: &Reader, resource: &ResourceContext<'_>, diff: &mut Diff) -> Result<()> {
        let Some(key) = resource.key.filter(|_| resource.goal.destroys()) else { return Ok(()) };
        entry::weigh_grants(reader, Anchor::Path(&Self::acl_path(key.id())), diff).await
    }

    fn needs(attributes: &Attributes, needs: &mut RequiredPrivileges<'_>) {
        if let Some(parent) = attributes.text("name").and_then(parent) {
            needs.on(&Self::acl_path(parent), &[Self::PRIVILEGES.0, Self::PRIVILEGES.1]);
        }
        for storage in attributes.texts("storages") {
            needs.on(&format!("/storage/{storage}"), &["Datastore.Audit", "Datastore.Allocate"]);
        }
    }

    async fn check(preflight: &mut Preflight<'_>, resource: &ResourceContext<'_>, _: &Diff) -> Result<()> {
        let Some(desired) = resource.goal.desired() else { return Ok(()) };
        if let Some(parent) = desired.attributes.text("name").and_then(parent) {
            exists(preflight, "name", parent);
        }
        for storage in desired.attributes.texts("storages") {
            preflight.defined_storage("storages", storage);
        }
        Ok(())
    }
}

fn parent(name: &str) -> Option<&str> {
    name.rsplit_once('/').map(|(parent, _)| parent)
}

/// Checks that a pool which the attribute at `path` names is there.
pub(super) fn exists(preflight: &mut Preflight, path: &str, name: &str) {
    let pools = &preflight.cluster.pools;
    if !pools.contains(name) && preflight.permissions.allows(&Pools::acl_path(name), Pools::PRIVILEGES.0) {
        preflight.missing(path, Key::new("pool", name), "pool", pools.iter().map(String::as_str));
    }
}
