//! What aliases, IP sets and security groups add to a plain kind: their names have no case, and Proxmox would delete
//! one from under the rules that name it.

use std::sync::Arc;

use async_trait::async_trait;

use super::dependents;
use crate::kinds::guest::usage;
use crate::model::{Address, Key, Value};
use crate::pve::{Cluster, Result};
use crate::resource::export::Omission;
use crate::resource::rest::{RestKind, Table};
use crate::resource::{
    Desired, Diff, Identity, Kind, Links, Next, Observation, Query, Reader, RequiredPrivileges, ResourceContext,
};
use crate::schema::{Attributes, Field, FieldMode, Problem, Schema, Type};

pub fn kind<T: Table + 'static>() -> Box<dyn Kind> {
    Box::new(Named(RestKind::<T>::boxed()))
}

/// The field `name` of an alias or an IP set.
pub fn name() -> Field {
    let ty =
        Type::pattern(r"[A-Za-z][A-Za-z0-9_-]{1,63}", "2 to 64 letters, digits, `_` and `-`, starting with a letter");
    Field::new("name", ty, "Its case does not count.").mode(FieldMode::Setting)
}

struct Named(Box<dyn Kind>);

#[async_trait]
impl Kind for Named {
    fn schema(&self) -> &Schema {
        self.0.schema()
    }

    fn complete(&self, address: &Address, attributes: &mut Attributes) -> Vec<Problem> {
        let problems = self.0.complete(address, attributes);
        if let Some(name) = attributes.get_mut("name") {
            *name = name.as_str().map_or(name.clone(), |text| Value::from(text.to_lowercase()).marked(name.marks));
        }
        problems
    }

    fn identity(&self, desired: &Desired) -> Identity {
        self.0.identity(desired)
    }

    fn links(&self, desired: &Desired, cluster: &Cluster) -> Links {
        self.0.links(desired, cluster)
    }

    fn key(&self, id: &str) -> Option<Key> {
        self.0.key(&id.to_lowercase())
    }

    async fn list(&self, reader: &Reader) -> Result<Vec<Key>> {
        self.0.list(reader).await
    }

    async fn omissions(&self, reader: &Reader, key: &Key, live: &crate::resource::Live) -> Result<Vec<Omission>> {
        self.0.omissions(reader, key, live).await
    }

    async fn observe(&self, reader: &Reader, query: &Query<'_>) -> Result<Observation> {
        let mut observation = self.0.observe(reader, query).await?;
        if let (Observation::Present(live), true) = (&mut observation, query.goal.destroys()) {
            if let Some((node, _)) = reader.cluster().nodes.iter().find(|(_, online)| !**online) {
                let reason = format!("node {node} is offline, and rules there might name {}", query.key.id());
                return Ok(Observation::Unavailable { reason, passing: false });
            }
            Arc::make_mut(live).dependents = dependents::of(reader, query.key).await?;
        }
        Ok(observation)
    }

    fn diff(&self, resource: &ResourceContext) -> Diff {
        self.0.diff(resource)
    }

    async fn check(&self, reader: &Reader, resource: &ResourceContext<'_>, diff: &mut Diff) -> Result<()> {
        self.0.check(reader, resource, diff).await
    }

    async fn consequences(&self, reader: &Reader, resource: &ResourceContext<'_>, diff: &mut Diff) -> Result<()> {
        usage::weigh_hidden_guests(reader, resource, diff).await?;
        self.0.consequences(reader, resource, diff).await
    }

    async fn needs(&self, desired: &Desired, needs: &mut RequiredPrivileges<'_>) {
        usage::needs(needs);
        self.0.needs(desired, needs).await;
    }

    fn next(&self, resource: &ResourceContext, diff: &Diff) -> Result<Next> {
        self.0.next(resource, diff)
    }
}
