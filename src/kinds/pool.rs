//! `pool`: a group of guests and storages that privileges can be granted on.

use async_trait::async_trait;

use super::names::{POOL, STORAGE};
use crate::kinds::text::COMMENT;
use crate::model::{Key, Value};
use crate::pve::{Cluster, JsonExt, Method, Request, Result, Version, route};
use crate::resource::preflight::Preflight;
use crate::resource::rest::{Endpoint, Privileges, RestContext, Rows, Table};
use crate::resource::row::Reset;
use crate::resource::{
    Dependent, Diff, ImportPolicy, Lifecycle, Links, Live, Lock, Query, Reader, RequiredPrivileges, Step,
};
use crate::schema::{Attributes, Field, Format, Problem, Schema, Type};

pub(super) fn name_type() -> Type {
    Type::pattern(r"[A-Za-z0-9_.-]+(/[A-Za-z0-9_.-]+){0,2}", "a pool name, such as team or team/web")
}

/// Before this, a pool is named in the path, and cannot be nested.
const NESTED_SINCE: Version = Version(8, 1);

pub struct Pools;

#[async_trait]
impl Table for Pools {
    const ENDPOINT: Endpoint = Endpoint {
        privileges: Privileges { see: "Pool.Audit", change: "Pool.Allocate" },
        acl: "/pool/{id}",
        reset: Reset::Blank,
        special: &["storages"],
        import: ImportPolicy::EvenWhenFiltered,
        ..Endpoint::new("/pools", "poolid")
    };

    fn schema() -> Schema {
        let fields = vec![
            Field::new("name", name_type(), "Nested pools are written `team/web`.").wire("poolid").identity(),
            Field::new("comment", COMMENT, "A description."),
            Field::new("storages", Type::set(Type::Text(Format::Id), ','), "The storages in the pool.")
                .dropped_with(STORAGE)
                .needs_on_target(&["Datastore.Allocate", "Permissions.Modify"]),
            Lifecycle::field(),
        ];
        Schema::new("pool", "A resource pool. Guests join it through their own `pool`.", fields)
    }

    /// The form with the name in the path cannot name a nested pool.
    fn request(method: Method, name: &str) -> Request {
        Request::new(method, Self::ENDPOINT.path).with("poolid", name)
    }

    fn locks() -> Vec<Lock> {
        vec![Lock::user_config()]
    }

    fn in_cluster_listing(cluster: &Cluster) -> Option<Vec<&str>> {
        Some(cluster.pools.iter().map(String::as_str).collect())
    }

    fn links(attributes: &Attributes) -> Links {
        let parent = attributes.text("name").and_then(parent).map(|parent| Key::new(POOL, parent));
        Links { uses: Vec::from_iter(parent), ..Links::default() }
    }

    async fn enrich(reader: &Reader, query: &Query<'_>, rows: &Rows, live: &mut Live) -> Result<()> {
        let recorded = query.record.is_some_and(|record| record.attributes.contains_key("storages"));
        if query.goal.desired().is_some_and(|desired| !desired.attributes.has("storages")) && !recorded {
            return Ok(());
        }
        let pool = if reader.cluster().version < NESTED_SINCE {
            reader.get(route!("/pools/{}", query.key.id())).await?
        } else {
            reader.query(Self::ENDPOINT.path, "poolid", query.key.id()).await?[0].clone()
        };
        let members = pool["members"].rows().iter();
        let storages: std::collections::BTreeSet<&str> =
            members.clone().filter_map(|row| row.text("storage")).collect();
        if !storages.is_empty() {
            live.attributes.set("storages", Value::list(storages.into_iter().map(Value::from)));
        }
        if !query.goal.destroys() {
            return Ok(());
        }
        let user = |key: Key| Dependent::new(key, query.key.clone());
        // The pool's own listing has the guests that are hidden from the caller too.
        let guests = members.filter_map(|row| Some(Key::guest(row.integer("vmid")?.try_into().ok()?)));
        let children = rows.keys().filter(|name| parent(name) == Some(query.key.id()));
        live.dependents = guests.map(|key| user(key).through("pool")).collect();
        live.dependents.extend(children.map(|name| user(Key::new(POOL, name))));
        Ok(())
    }

    /// Storages are added and removed, never set, and only an empty pool can be deleted.
    fn special(name: &str, resource: &RestContext, diff: &Diff) -> Option<Step> {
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
        let mut step = Step::new("updating its storages", request).writing("storages");
        Self::amend(resource, &mut step);
        Some(step)
    }

    fn amend(resource: &RestContext, step: &mut Step) {
        if let Some(key) = resource.key.filter(|_| resource.live().is_some() && resource.cluster.version < NESTED_SINCE)
        {
            step.request.path = route!("/pools/{}", key.id());
            step.request.params.retain(|(name, _)| name != Self::ENDPOINT.id);
        }
    }

    fn needs(attributes: &Attributes, needs: &mut RequiredPrivileges<'_>) {
        if let Some(parent) = attributes.text("name").and_then(parent) {
            needs.on(
                &Self::ENDPOINT.acl_path(parent),
                &[Self::ENDPOINT.privileges.see, Self::ENDPOINT.privileges.change],
            );
        }
        for storage in attributes.texts("storages") {
            needs.on(&format!("/storage/{storage}"), &["Datastore.Audit"]);
        }
    }

    async fn check(preflight: &mut Preflight<'_>, resource: &RestContext<'_>, _: &Diff) -> Result<()> {
        let Some(name) = resource.goal.desired().and_then(|it| it.attributes.text("name")) else { return Ok(()) };
        let version = resource.cluster.version;
        let own_part = name.rsplit('/').next().unwrap_or(name);
        if resource.live().is_none() && version.0 >= 9 && !own_part.starts_with(|c: char| c.is_ascii_alphabetic()) {
            preflight.problems.push(Problem::new("name", "the name of a new pool has to begin with a letter"));
        }
        let Some(parent) = parent(name) else { return Ok(()) };
        preflight.version("name", "a nested pool", NESTED_SINCE);
        let pools = &resource.cluster.pools;
        if !pools.contains(parent) && Self::is_visible(&preflight.permissions, parent) {
            preflight.missing("name", Key::new(POOL, parent), "pool", pools.iter().map(String::as_str));
        }
        Ok(())
    }
}

fn parent(name: &str) -> Option<&str> {
    name.rsplit_once('/').map(|(parent, _)| parent)
}
