//! Makes a kind of a [`Table`].

use std::marker::PhantomData;
use std::sync::Arc;

use async_trait::async_trait;

use super::reading::{self, SINGLETON_ID};
use super::{Endpoint, IdCase, OtherColumns, RestContext, Row, Rows, Table, default_name, writing};
use crate::model::{Address, Key, TypedMemory, Value};
use crate::pve::{Cluster, Json, Result};
use crate::resource::compare::{compare, worth_declaring};
use crate::resource::export::{Omission, Reason, unknown_options};
use crate::resource::permissions::Permissions;
use crate::resource::preflight::Preflight;
use crate::resource::{
    AnyKind, Capabilities, Dependent, Desired, Diff, Existence, Goal, Identity, Kind, KindObservation, KindQuery,
    Links, Live, Next, Observation, Reader, RequiredPrivileges, ResourceContext, Step, TargetEvent, erase,
};
use crate::schema::{Attributes, Problem, Schema, Shape, Variant};

/// The kind that a table describes, fit for the registry.
pub fn kind<T: Table<E, M>, E: Default + Send + Sync + 'static, M: TypedMemory>(_table: T) -> Box<dyn AnyKind> {
    erase(RestKind::<T, E, M> { schema: T::schema(), table: PhantomData })
}

struct RestKind<T, E, M> {
    schema: Schema,
    table: PhantomData<(T, E, M)>,
}

impl<T: Table<E, M>, E: Default + Send + Sync + 'static, M: TypedMemory> RestKind<T, E, M> {
    fn is_singleton(&self) -> bool {
        self.schema.shape() == Shape::Singleton
    }

    /// The rows among which the one of `key` would be, or why there are none to be had.
    async fn rows_around(&self, reader: &Reader, key: &Key) -> Result<std::result::Result<Rows, Observation>> {
        if self.is_singleton() {
            // Without the privilege, Proxmox answers with a part of the options.
            if !T::is_visible(&*Permissions::read(reader).await?, key.id()) {
                return Ok(Err(reading::hidden(&T::ENDPOINT, reader, key)));
            }
            return Ok(Ok(Arc::new([(SINGLETON_ID.to_owned(), reader.get(T::ENDPOINT.path).await?)].into())));
        }
        match reading::rows_of_parent(&T::ENDPOINT, &self.schema, reader, key).await? {
            Some(rows) => Ok(rows),
            None => T::rows(reader).await.map(Ok),
        }
    }
}

#[async_trait]
impl<T: Table<E, M>, E: Default + Send + Sync + 'static, M: TypedMemory> Kind for RestKind<T, E, M> {
    type Observed = Row<E>;
    type Memory = M;

    fn schema(&self) -> &Schema {
        &self.schema
    }

    fn capabilities(&self) -> Capabilities<'_> {
        Capabilities {
            import: T::ENDPOINT.import,
            permanent: T::ENDPOINT.permanent,
            shares_lock_of: T::SHARES_LOCK_OF,
            ..Capabilities::default()
        }
    }

    fn complete(&self, address: &Address, attributes: &mut Attributes) -> Vec<Problem> {
        let mut problems = default_name(&self.schema, address, attributes);
        problems.extend(T::complete(attributes));
        if let Some(name) = attributes.text("name").filter(|_| T::ENDPOINT.id_case == IdCase::Ignored) {
            attributes.set("name", Value::from(name.to_lowercase()).marked(attributes.value("name").marks));
        }
        problems
    }

    fn identity(&self, desired: &Desired) -> Identity {
        if self.is_singleton() {
            return Identity::Declared(Key::new(self.key_kind(), SINGLETON_ID));
        }
        Identity::of(self.key_kind(), &self.schema, &desired.attributes, T::ENDPOINT.separator)
    }

    fn links(&self, desired: &Desired, _: &Cluster) -> Links {
        T::links(&desired.attributes)
    }

    fn key(&self, id: &str) -> Option<Key> {
        match T::ENDPOINT.id_case {
            _ if self.is_singleton() && id != SINGLETON_ID => None,
            IdCase::Counts => Some(Key::new(self.key_kind(), id)),
            IdCase::Ignored => Some(Key::new(self.key_kind(), id.to_lowercase())),
        }
    }

    async fn list(&self, reader: &Reader) -> Result<Vec<Key>> {
        if self.is_singleton() {
            return Ok(vec![Key::new(self.key_kind(), SINGLETON_ID)]);
        }
        let rows = T::rows(reader).await?;
        let own = rows.iter().filter(|(_, row)| !T::is_built_in(row) && !T::is_untouched_default(row));
        Ok(own.map(|(id, _)| Key::new(self.key_kind(), id)).collect())
    }

    async fn observe(&self, reader: &Reader, query: &KindQuery<'_, M>) -> Result<KindObservation<Row<E>>> {
        let (endpoint, key) = (&T::ENDPOINT, query.key);
        if reader.is_applying()
            && let Some(reason) = T::reason_to_wait(reader, query).await?
        {
            return Ok(Observation::Unavailable { reason, passing: true }.into());
        }
        let rows = match self.rows_around(reader, key).await {
            Ok(Ok(rows)) => rows,
            Ok(Err(unreadable)) => return Ok(unreadable.into()),
            Err(error) if error.is_forbidden() => return Ok(reading::hidden(endpoint, reader, key).into()),
            Err(error) => return Err(error),
        };
        let node = endpoint.node_to_ask(reader).await?;
        let row = match rows.get(key.id()) {
            Some(_) if let Some(why) = self.schema.closed_to(reader) => return Ok(Observation::Blocked(why).into()),
            Some(row) => match reading::with_details(endpoint, reader, key.id(), node.as_deref(), row).await {
                Err(error) if error.is_forbidden() => return Ok(reading::hidden(endpoint, reader, key).into()),
                row => row?,
            },
            None => None,
        };
        let Some(mut json) = row else {
            let observed = Row { json: Json::Null, node, extra: E::default() };
            return Ok(KindObservation { observation: reading::unlisted(endpoint, reader, key).await?, observed });
        };
        T::tidy_row(&mut json);
        if T::is_built_in(&json) {
            return Ok(Observation::Blocked(format!("{key} is built into Proxmox")).into());
        }
        if let Some(variant) = reading::unknown_variant(&self.schema, &json) {
            return Ok(Observation::Blocked(format!("{key} is of type {variant}, which pxctl does not manage")).into());
        }
        let mut live = reading::live(endpoint, &self.schema, query, &json);
        T::respell(&json, &mut live.attributes);
        let observed = Row { extra: T::enrich(reader, query, &rows, &mut live).await?, json, node };
        if self.is_singleton() && reading::is_unclaimed(&self.schema, query, &live) {
            return Ok(KindObservation::absent(observed));
        }
        Ok(KindObservation::present(live, observed))
    }

    fn diff(&self, resource: &RestContext<E, M>) -> Diff {
        let desired = resource.goal.desired();
        let mut diff = desired.map(|desired| compare(&self.schema, resource, desired)).unwrap_or_default();
        T::refine(resource, &mut diff);
        diff
    }

    async fn check(&self, reader: &Reader, resource: &RestContext<'_, E, M>, diff: &mut Diff) -> Result<()> {
        let mut preflight = Preflight::new(reader, resource.cluster).await?;
        let writes = resource.live().is_none() || resource.goal.destroys() || !diff.is_empty();
        preflight.declared_root_only(&self.schema, diff);
        if let Some(key) = resource.key.filter(|_| writes && !self.schema.is_root_only()) {
            preflight.privilege("", &[&T::ENDPOINT.acl_path(key.id())], &[T::ENDPOINT.privileges.change]);
        }
        preflight.irreplaceable(&self.schema, resource.goal);
        if let (Some(desired), None) = (resource.goal.desired(), resource.live()) {
            preflight.variant_version(&self.schema, &desired.attributes);
        }
        preflight.versions(&self.schema, diff);
        preflight.problems.extend(reading::unlisted_choices(&T::ENDPOINT, reader, diff).await?);
        T::check(&mut preflight, resource, diff).await?;
        preflight.finish(diff);
        Ok(())
    }

    async fn consequences(&self, reader: &Reader, resource: &RestContext<'_, E, M>, diff: &mut Diff) -> Result<()> {
        T::consequences(reader, resource, diff).await
    }

    async fn needs(&self, desired: &Desired, needs: &mut RequiredPrivileges<'_>) {
        needs.declared_root_only(&self.schema, desired);
        if self.schema.is_root_only() {
            return;
        }
        let privileges = [T::ENDPOINT.privileges.see, T::ENDPOINT.privileges.change];
        match (self.identity(desired), T::ENDPOINT.acl.strip_suffix("/{id}")) {
            (Identity::Declared(key), _) => needs.on(&T::ENDPOINT.acl_path(key.id()), &privileges),
            (_, Some(parent)) => needs.perhaps(parent, &privileges),
            (_, None) => needs.on(T::ENDPOINT.acl, &privileges),
        }
        T::needs(&desired.attributes, needs);
    }

    fn next(&self, resource: &RestContext<E, M>, diff: &Diff) -> Result<Next> {
        let (id, row) = (resource.key.map_or("", Key::id), resource.observed);
        let is_changed = resource.live().is_some() && !matches!(resource.goal, Goal::Mark);
        let special = if is_changed { T::special(id, resource, diff) } else { None };
        let ordinary = || {
            let mut step = writing::ordinary(&T::ENDPOINT, &self.schema, T::request, resource, &row.json, diff)?;
            let present = resource.live().map(|live| &live.attributes);
            let attributes = present.or(resource.goal.desired().map(|desired| &desired.attributes));
            Endpoint::for_variant(&mut step.request, attributes.and_then(|it| it.text(Variant::FIELD)));
            T::amend(resource, &mut step);
            Some(step)
        };
        let Some(step) = special.or_else(ordinary) else { return Ok(Next::Done) };
        let step = Step { locks: T::locks(), relists: T::in_cluster_listing(&Cluster::default()).is_some(), ..step };
        Ok(writing::route(&T::ENDPOINT, id, row.node.as_deref(), step).into())
    }

    async fn built_in(&self, reader: &Reader, key: &Key) -> Result<Option<Live>> {
        let rows = match self.rows_around(reader, key).await {
            Err(error) if error.is_forbidden() => return Ok(None),
            rows => rows?.unwrap_or_default(),
        };
        let query = crate::resource::Query { key, goal: Goal::Mark, record: None };
        let row = rows.get(key.id()).filter(|row| T::is_built_in(row));
        Ok(row.map(|row| reading::live(&T::ENDPOINT, &self.schema, &query, row)))
    }

    async fn list_built_in(&self, reader: &Reader) -> Result<Vec<Key>> {
        if self.is_singleton() {
            return Ok(Vec::new());
        }
        let rows = T::rows(reader).await?;
        Ok(rows.iter().filter(|(_, row)| T::is_built_in(row)).map(|(id, _)| Key::new(self.key_kind(), id)).collect())
    }

    fn needs_to_read(&self, _: &Desired, needs: &mut RequiredPrivileges<'_>) {
        let parent = T::ENDPOINT.acl.split("/{").next().unwrap_or_default();
        needs.perhaps(parent, &[T::ENDPOINT.privileges.see]);
    }

    fn accounts(&self, key: &Key, _: &Live) -> Vec<String> {
        if T::IS_ACCOUNT { vec![key.id().to_owned()] } else { Vec::new() }
    }

    fn export(&self, live: &Live, _: &Row<E>) -> Attributes {
        let mut attributes = worth_declaring(&self.schema, &live.attributes);
        T::tidy_export(&mut attributes);
        attributes
    }

    async fn omissions(&self, _: &Reader, _: &Key, live: &Live, row: &Row<E>) -> Result<Vec<Omission>> {
        let mut secrets = T::secrets(&live.attributes);
        let shown = self.schema.fields().iter().filter(|field| field.write_only && row.json.get(field.wire).is_some());
        secrets.extend(shown.map(|field| field.name));
        secrets.sort_unstable();
        secrets.dedup();
        let secrets = secrets.into_iter().map(|name| Omission::new(name, Reason::Secret));
        let OtherColumns::SettingsBut(read_only) = T::ENDPOINT.other_columns else { return Ok(secrets.collect()) };
        let derived = [&[T::ENDPOINT.id, T::ENDPOINT.id_column], read_only].concat();
        Ok(secrets.chain(unknown_options(self.schema.fields(), &row.json, &derived)).collect())
    }

    fn acl_path(&self, id: &str) -> Option<String> {
        Some(T::ENDPOINT.acl_path(id))
    }

    async fn existence(&self, reader: &Reader, key: &Key) -> Result<Existence> {
        if !T::is_visible(&*Permissions::read(reader).await?, key.id()) {
            return Ok(Existence::Unknown);
        }
        if let Some(ids) = T::in_cluster_listing(&reader.cluster()) {
            return Ok(Existence::among(key, ids.into_iter()));
        }
        let rows = T::rows(reader).await?;
        if rows.contains_key(key.id()) {
            return Ok(Existence::Found);
        }
        Ok(Existence::among(key, rows.keys().map(String::as_str)))
    }

    async fn referrers(&self, reader: &Reader, target: &Key) -> Result<Vec<Dependent>> {
        if !self.schema.root().can_hold(target.kind()) {
            return Ok(Vec::new());
        }
        match T::rows(reader).await {
            Ok(rows) => Ok(reading::referrers(&T::ENDPOINT, &self.schema, &rows, target)),
            Err(error) if error.is_forbidden() => Ok(Vec::new()),
            Err(error) => Err(error),
        }
    }

    async fn add_referrer_costs(
        &self,
        reader: &Reader,
        target: &ResourceContext<'_>,
        event: TargetEvent,
        diff: &mut Diff,
    ) -> Result<()> {
        let Some(key) = target.key.filter(|_| event == TargetEvent::Disabled) else { return Ok(()) };
        for referrer in self.referrers(reader, key).await? {
            diff.lose_about(T::loss_without_target(&referrer.key), referrer.key);
        }
        Ok(())
    }
}
