//! A kind with its own types hidden, so that one registry holds them all. What its fields declare is added here.

use std::any::Any;
use std::sync::Arc;

use async_trait::async_trait;

use super::export::Omission;
use super::{
    Capabilities, ContextOf, Dependent, Desired, Diff, Existence, Identity, Kind, KindObservation, KindQuery, Links,
    Live, Next, Observation, Proposal, Query, Reader, RequiredPrivileges, ResourceContext, Step, TargetEvent, costs,
};
use crate::model::{Address, Key, KindMemory, KindName, Parts, Record};
use crate::pve::{Cluster, Result};
use crate::schema::{Attributes, Problem, Schema};

/// Any kind, as the engine calls it. Each method is the one of [`Kind`] with the same name.
#[async_trait]
pub trait AnyKind: Send + Sync {
    /// What a manifest calls it.
    fn name(&self) -> &'static str {
        self.schema().name()
    }

    /// See [`Kind::schema`].
    fn schema(&self) -> &Schema;
    /// See [`Kind::capabilities`].
    fn capabilities(&self) -> Capabilities<'_>;
    /// See [`Kind::key_kind`].
    fn key_kind(&self) -> KindName;
    /// [`Kind::complete`], and the check of the declared variants.
    fn complete(&self, address: &Address, attributes: &mut Attributes) -> Vec<Problem>;
    /// See [`Kind::naming`].
    fn naming(&self, desired: &Desired) -> Option<(&'static str, String)>;
    /// See [`Kind::identity`].
    fn identity(&self, desired: &Desired) -> Identity;
    /// [`Kind::links`], and the declared references.
    fn links(&self, desired: &Desired, cluster: &Cluster) -> Links;
    /// See [`Kind::key`].
    fn key(&self, id: &str) -> Option<Key>;
    /// See [`Kind::list`].
    async fn list(&self, reader: &Reader) -> Result<Vec<Key>>;
    /// See [`Kind::observe`].
    async fn observe(&self, reader: &Reader, query: &Query<'_>) -> Result<Observation>;
    /// See [`Kind::built_in`].
    async fn built_in(&self, reader: &Reader, key: &Key) -> Result<Option<Live>>;
    /// See [`Kind::list_built_in`].
    async fn list_built_in(&self, reader: &Reader) -> Result<Vec<Key>>;
    /// See [`Kind::needs_to_read`].
    fn needs_to_read(&self, desired: &Desired, needs: &mut RequiredPrivileges<'_>);
    /// [`Kind::diff`], and the declared losses and interruptions.
    fn diff(&self, resource: &ResourceContext) -> Diff;
    /// See [`Kind::check`].
    async fn check(&self, reader: &Reader, resource: &ResourceContext<'_>, diff: &mut Diff) -> Result<()>;
    /// See [`Kind::consequences`].
    async fn consequences(&self, reader: &Reader, resource: &ResourceContext<'_>, diff: &mut Diff) -> Result<()>;
    /// See [`Kind::joint_interruptions`].
    async fn joint_interruptions(&self, reader: &Reader, proposals: &[Proposal<'_>]) -> Result<Vec<(usize, String)>>;
    /// See [`Kind::foreign_content`].
    fn foreign_content(&self, resource: &ResourceContext, record: &Record, live: &Live) -> Vec<String>;
    /// See [`Kind::is_as_requested`].
    fn is_as_requested(&self, resource: &ResourceContext, record: &Record, live: &Live) -> bool;
    /// See [`Kind::resembles`].
    fn resembles(&self, desired: &Desired, record: &Record, live: &Live) -> bool;
    /// See [`Kind::needs`].
    async fn needs(&self, desired: &Desired, needs: &mut RequiredPrivileges<'_>);
    /// See [`Kind::next`].
    fn next(&self, resource: &ResourceContext, diff: &Diff) -> Result<Next>;
    /// See [`Kind::restore`].
    fn restore(&self, resource: &ResourceContext) -> Option<Step>;
    /// The memory as [`Kind::remember`] leaves it.
    fn remember(&self, resource: &ResourceContext) -> KindMemory;
    /// See [`Kind::parts`].
    fn parts(&self, resource: &ResourceContext) -> Parts;
    /// See [`Kind::inherit`].
    fn inherit(&self, memory: &KindMemory) -> KindMemory;
    /// See [`Kind::successor_memory`].
    fn successor_memory(&self, live: &Live, record: &Record) -> KindMemory;
    /// See [`Kind::accounts`].
    fn accounts(&self, key: &Key, live: &Live) -> Vec<String>;
    /// See [`Kind::status`].
    fn status(&self, resource: &ResourceContext) -> Option<super::GuestStatus>;
    /// See [`Kind::export`].
    fn export(&self, live: &Live) -> Attributes;
    /// See [`Kind::omissions`].
    async fn omissions(&self, reader: &Reader, key: &Key, live: &Live) -> Result<Vec<Omission>>;
    /// See [`Kind::acl_path`].
    fn acl_path(&self, id: &str) -> Option<String>;
    /// See [`Kind::existence`].
    async fn existence(&self, reader: &Reader, key: &Key) -> Result<Existence>;
    /// See [`Kind::referrers`].
    async fn referrers(&self, reader: &Reader, target: &Key) -> Result<Vec<Dependent>>;
    /// See [`Kind::add_referrer_costs`].
    async fn add_referrer_costs(
        &self,
        reader: &Reader,
        target: &ResourceContext<'_>,
        event: TargetEvent,
        diff: &mut Diff,
    ) -> Result<()>;
    /// See [`Kind::add_referrer_needs`].
    fn add_referrer_needs(&self, target: &KindName, needs: &mut RequiredPrivileges<'_>);
}

/// Makes a kind fit for the registry.
pub fn erase<K: Kind>(kind: K) -> Box<dyn AnyKind> {
    Box::new(Erased { kind, nothing_observed: K::Observed::default() })
}

/// What a kind observed, as the engine carries it from one of that kind's methods to the next.
#[derive(Clone, Default)]
pub struct ErasedObserved(Option<Arc<dyn Any + Send + Sync>>);

impl<'a, O: Any, M> super::KindContext<'a, O, M> {
    /// The context of an object as its own kind sees it. `nothing` stands in where that has observed nothing.
    pub fn of(resource: &ResourceContext<'a>, memory: &'a M, nothing: &'a O) -> Self {
        let erased = match resource.observation {
            Observation::Absent(erased) => erased.0.as_ref(),
            Observation::Present(live) => live.observed.0.as_ref(),
            _ => None,
        };
        Self { resource: *resource, observed: erased.and_then(|it| it.downcast_ref()).unwrap_or(nothing), memory }
    }
}

struct Erased<K: Kind> {
    kind: K,
    /// Stands in where the engine makes up an observation, as it does to check a replacement as a creation.
    nothing_observed: K::Observed,
}

fn memory_of<K: Kind>(record: Option<&Record>) -> K::Memory {
    record.map(|record| record.memory.kind.decode()).unwrap_or_default()
}

impl<K: Kind> Erased<K> {
    fn observed<'a>(&'a self, erased: &'a ErasedObserved) -> &'a K::Observed {
        erased.0.as_ref().and_then(|observed| observed.downcast_ref()).unwrap_or(&self.nothing_observed)
    }

    fn context<'a>(&'a self, resource: &ResourceContext<'a>, memory: &'a K::Memory) -> ContextOf<'a, K> {
        super::KindContext::of(resource, memory, &self.nothing_observed)
    }
}

#[async_trait]
impl<K: Kind> AnyKind for Erased<K> {
    fn schema(&self) -> &Schema {
        self.kind.schema()
    }

    fn capabilities(&self) -> Capabilities<'_> {
        self.kind.capabilities()
    }

    fn key_kind(&self) -> KindName {
        self.kind.key_kind()
    }

    fn complete(&self, address: &Address, attributes: &mut Attributes) -> Vec<Problem> {
        let mut problems = self.schema().variant_problems(attributes);
        problems.extend(self.kind.complete(address, attributes));
        problems
    }

    fn naming(&self, desired: &Desired) -> Option<(&'static str, String)> {
        self.kind.naming(desired)
    }

    fn identity(&self, desired: &Desired) -> Identity {
        self.kind.identity(desired)
    }

    fn links(&self, desired: &Desired, cluster: &Cluster) -> Links {
        self.kind.links(desired, cluster).with_references(self.schema(), &desired.attributes)
    }

    fn key(&self, id: &str) -> Option<Key> {
        self.kind.key(id)
    }

    async fn list(&self, reader: &Reader) -> Result<Vec<Key>> {
        self.kind.list(reader).await
    }

    async fn observe(&self, reader: &Reader, query: &Query<'_>) -> Result<Observation> {
        let query = KindQuery { query: *query, memory: &memory_of::<K>(query.record) };
        let KindObservation { mut observation, observed } = self.kind.observe(reader, &query).await?;
        let observed = ErasedObserved(Some(Arc::new(observed)));
        match &mut observation {
            Observation::Absent(slot) => *slot = observed,
            Observation::Present(live) => Arc::make_mut(live).observed = observed,
            _ => {}
        }
        Ok(observation)
    }

    async fn built_in(&self, reader: &Reader, key: &Key) -> Result<Option<Live>> {
        self.kind.built_in(reader, key).await
    }

    async fn list_built_in(&self, reader: &Reader) -> Result<Vec<Key>> {
        self.kind.list_built_in(reader).await
    }

    fn needs_to_read(&self, desired: &Desired, needs: &mut RequiredPrivileges<'_>) {
        self.kind.needs_to_read(desired, needs);
    }

    fn diff(&self, resource: &ResourceContext) -> Diff {
        let mut diff = self.kind.diff(&self.context(resource, &memory_of::<K>(resource.record)));
        costs::add_declared(self.schema(), resource, &mut diff);
        diff
    }

    async fn check(&self, reader: &Reader, resource: &ResourceContext<'_>, diff: &mut Diff) -> Result<()> {
        self.kind.check(reader, &self.context(resource, &memory_of::<K>(resource.record)), diff).await
    }

    async fn consequences(&self, reader: &Reader, resource: &ResourceContext<'_>, diff: &mut Diff) -> Result<()> {
        self.kind.consequences(reader, &self.context(resource, &memory_of::<K>(resource.record)), diff).await
    }

    async fn joint_interruptions(&self, reader: &Reader, proposals: &[Proposal<'_>]) -> Result<Vec<(usize, String)>> {
        self.kind.joint_interruptions(reader, proposals).await
    }

    fn foreign_content(&self, resource: &ResourceContext, record: &Record, live: &Live) -> Vec<String> {
        self.kind.foreign_content(&self.context(resource, &memory_of::<K>(Some(record))), record, live)
    }

    fn is_as_requested(&self, resource: &ResourceContext, record: &Record, live: &Live) -> bool {
        self.kind.is_as_requested(&self.context(resource, &memory_of::<K>(Some(record))), record, live)
    }

    fn resembles(&self, desired: &Desired, record: &Record, live: &Live) -> bool {
        self.kind.resembles(desired, record, live, self.observed(&live.observed))
    }

    async fn needs(&self, desired: &Desired, needs: &mut RequiredPrivileges<'_>) {
        self.kind.needs(desired, needs).await;
    }

    fn next(&self, resource: &ResourceContext, diff: &Diff) -> Result<Next> {
        self.kind.next(&self.context(resource, &memory_of::<K>(resource.record)), diff)
    }

    fn restore(&self, resource: &ResourceContext) -> Option<Step> {
        self.kind.restore(&self.context(resource, &memory_of::<K>(resource.record)))
    }

    fn remember(&self, resource: &ResourceContext) -> KindMemory {
        let mut memory = memory_of::<K>(resource.record);
        self.kind.remember(&self.context(resource, &memory_of::<K>(resource.record)), &mut memory);
        KindMemory::encode(&memory)
    }

    fn parts(&self, resource: &ResourceContext) -> Parts {
        self.kind.parts(&self.context(resource, &memory_of::<K>(resource.record)))
    }

    fn inherit(&self, memory: &KindMemory) -> KindMemory {
        KindMemory::encode(&self.kind.inherit(memory.decode()))
    }

    fn successor_memory(&self, live: &Live, record: &Record) -> KindMemory {
        KindMemory::encode(&self.kind.successor_memory(live, record))
    }

    fn accounts(&self, key: &Key, live: &Live) -> Vec<String> {
        self.kind.accounts(key, live)
    }

    fn status(&self, resource: &ResourceContext) -> Option<super::GuestStatus> {
        self.kind.status(&self.context(resource, &memory_of::<K>(resource.record)))
    }

    fn export(&self, live: &Live) -> Attributes {
        self.kind.export(live, self.observed(&live.observed))
    }

    async fn omissions(&self, reader: &Reader, key: &Key, live: &Live) -> Result<Vec<Omission>> {
        self.kind.omissions(reader, key, live, self.observed(&live.observed)).await
    }

    fn acl_path(&self, id: &str) -> Option<String> {
        self.kind.acl_path(id)
    }

    async fn existence(&self, reader: &Reader, key: &Key) -> Result<Existence> {
        self.kind.existence(reader, key).await
    }

    async fn referrers(&self, reader: &Reader, target: &Key) -> Result<Vec<Dependent>> {
        self.kind.referrers(reader, target).await
    }

    async fn add_referrer_costs(
        &self,
        reader: &Reader,
        target: &ResourceContext<'_>,
        event: TargetEvent,
        diff: &mut Diff,
    ) -> Result<()> {
        self.kind.add_referrer_costs(reader, target, event, diff).await
    }

    fn add_referrer_needs(&self, target: &KindName, needs: &mut RequiredPrivileges<'_>) {
        self.kind.add_referrer_needs(target, needs);
    }
}
