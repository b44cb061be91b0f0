//! What a kind of resource has to answer.

use async_trait::async_trait;

use super::compare::{compare, worth_declaring};
use super::export::Omission;
use super::{
    Capabilities, Dependent, Desired, Diff, Existence, Identity, KindContext, KindObservation, KindQuery, Links, Live,
    Next, Proposal, Reader, RequiredPrivileges, ResourceContext, Step, TargetEvent, outside_edits,
};
use crate::model::{Address, Key, KindName, Parts, Record, TypedMemory};
use crate::pve::{Cluster, Result};
use crate::schema::{Attributes, Problem, Schema};

/// The context that the methods of the kind `K` get.
pub type ContextOf<'a, K> = KindContext<'a, <K as Kind>::Observed, <K as Kind>::Memory>;

/// A kind of resource. It only reads: it says what differs and which request comes next, and an apply sends that.
///
/// An object that is a row in a listing needs only a [`super::rest::Table`]. Any other kind implements `schema`,
/// `list`, `observe`, `needs` and `next`. What its fields and [`Capabilities`] declare is derived for it, so the
/// other methods are only for what cannot be declared.
#[async_trait]
pub trait Kind: Send + Sync + 'static {
    /// What `observe` reads besides the attributes, for the other methods to decide with.
    type Observed: Default + Send + Sync + 'static;
    /// What the state keeps for the kind because the cluster cannot tell it.
    type Memory: TypedMemory;

    /// The field table, whose name is the kind's.
    fn schema(&self) -> &Schema;

    /// What the engine can do with its objects, beyond reading and writing them.
    fn capabilities(&self) -> Capabilities<'_> {
        Capabilities::default()
    }

    /// What its keys start with. Kinds whose objects share their IDs share this.
    fn key_kind(&self) -> KindName {
        KindName::new(self.schema().name())
    }

    /// Fills in what follows from the address, and checks what involves several fields. Needs no cluster.
    fn complete(&self, _address: &Address, _attributes: &mut Attributes) -> Vec<Problem> {
        Vec::new()
    }

    /// The attribute that names an object, and the name that a new one gets.
    fn naming(&self, desired: &Desired) -> Option<(&'static str, String)> {
        Some(("name", desired.attributes.text("name")?.to_owned()))
    }

    /// Which object an instance stands for. By default, its identity fields joined by slashes.
    fn identity(&self, desired: &Desired) -> Identity {
        Identity::of(self.key_kind(), self.schema(), &desired.attributes, "/")
    }

    /// How an instance relates to others, beyond the references that its fields declare.
    fn links(&self, _desired: &Desired, _cluster: &Cluster) -> Links {
        Links::default()
    }

    /// The key that a command line's `id` means, if it is a valid one.
    fn key(&self, id: &str) -> Option<Key> {
        Some(Key::new(self.key_kind(), id))
    }

    /// The objects that the caller can see, in any order, without those that are built in.
    async fn list(&self, reader: &Reader) -> Result<Vec<Key>>;

    /// Reads what is at a key. What cannot be read is blocked or unavailable, and never absent.
    async fn observe(
        &self,
        reader: &Reader,
        query: &KindQuery<'_, Self::Memory>,
    ) -> Result<KindObservation<Self::Observed>>;

    /// For a data source: the object at `key` if it comes with Proxmox, so that `observe` does not give it.
    async fn built_in(&self, _reader: &Reader, _key: &Key) -> Result<Option<Live>> {
        Ok(None)
    }

    /// For a data source: the objects that `list` leaves out because they come with Proxmox.
    async fn list_built_in(&self, _reader: &Reader) -> Result<Vec<Key>> {
        Ok(Vec::new())
    }

    /// For a data source: adds what it takes to see an object, besides the `Audit` privileges among its `needs`.
    fn needs_to_read(&self, _desired: &Desired, _needs: &mut RequiredPrivileges<'_>) {}

    /// What differs between the object and its goal. It reads nothing, and is asked again before every step.
    fn diff(&self, resource: &ContextOf<Self>) -> Diff {
        resource.goal.desired().map(|desired| compare(self.schema(), resource, desired)).unwrap_or_default()
    }

    /// Adds to `diff` what would make the cluster refuse the change. Asked only when there is one.
    async fn check(&self, _reader: &Reader, _resource: &ContextOf<'_, Self>, _diff: &mut Diff) -> Result<()> {
        Ok(())
    }

    /// Adds to `diff` the losses and interruptions that only other objects can show. A plan asks this for each
    /// change, and an apply asks again right before it acts.
    async fn consequences(&self, _reader: &Reader, _resource: &ContextOf<'_, Self>, _diff: &mut Diff) -> Result<()> {
        Ok(())
    }

    /// Which of a plan's changes, of any kinds, interrupt something only when taken together. Each is given by its
    /// index in `proposals`, with the reason.
    async fn joint_interruptions(&self, _reader: &Reader, _proposals: &[Proposal<'_>]) -> Result<Vec<(usize, String)>> {
        Ok(Vec::new())
    }

    /// What deleting the object would lose beyond what pxctl itself put there.
    fn foreign_content(&self, resource: &ContextOf<Self>, record: &Record, live: &Live) -> Vec<String> {
        outside_edits::foreign_content(self.schema(), record, &self.export(live, resource.observed), resource.digests)
    }

    /// For an object without a marker whose create was never confirmed: whether that request would have made just this.
    fn is_as_requested(&self, resource: &ContextOf<Self>, record: &Record, live: &Live) -> bool {
        outside_edits::is_as_requested(self.schema(), resource, record, live, &self.export(live, resource.observed))
    }

    /// For an object that lacks this stack's marker: whether it may be the one of `record` all the same.
    fn resembles(&self, _desired: &Desired, _record: &Record, _live: &Live, _observed: &Self::Observed) -> bool {
        false
    }

    /// Adds the privileges that it takes to make, keep and remove this instance.
    async fn needs(&self, desired: &Desired, needs: &mut RequiredPrivileges<'_>);

    /// The next step towards the goal, given what still differs. It reads nothing.
    fn next(&self, resource: &ContextOf<Self>, diff: &Diff) -> Result<Next>;

    /// After a failure: the step that puts back in service what this run took out of it, or that removes what is
    /// left of an object that never came to be.
    fn restore(&self, _resource: &ContextOf<Self>) -> Option<Step> {
        None
    }

    /// Brings `memory` up to date once there is nothing left to do.
    fn remember(&self, _resource: &ContextOf<Self>, _memory: &mut Self::Memory) {}

    /// The parts that the object consists of once there is nothing left to do.
    fn parts(&self, _resource: &ContextOf<Self>) -> Parts {
        Parts::new()
    }

    /// The share of a destroyed object's `memory` that its replacement starts with.
    fn inherit(&self, _memory: Self::Memory) -> Self::Memory {
        Self::Memory::default()
    }

    /// The same for an object that is about to be destroyed, where that is not done by a step of the replacement.
    fn successor_memory(&self, _live: &Live, _record: &Record) -> Self::Memory {
        Self::Memory::default()
    }

    /// The users, tokens and roles that the object is, or that it grants rights to or with.
    fn accounts(&self, _key: &Key, _live: &Live) -> Vec<String> {
        Vec::new()
    }

    /// How the object is doing, if it is a guest.
    fn status(&self, _resource: &ContextOf<Self>) -> Option<super::GuestStatus> {
        None
    }

    /// The attributes that a manifest for this object should declare.
    fn export(&self, live: &Live, _observed: &Self::Observed) -> Attributes {
        worth_declaring(self.schema(), &live.attributes)
    }

    /// What the object has beyond its exported attributes, and a copy would therefore lack.
    async fn omissions(&self, _reader: &Reader, _key: &Key, _live: &Live, _: &Self::Observed) -> Result<Vec<Omission>> {
        Ok(Vec::new())
    }

    /// As the target of references: the path at which privileges on the object with this ID are granted.
    fn acl_path(&self, _id: &str) -> Option<String> {
        None
    }

    /// As the target of references: whether the object at `key` exists.
    async fn existence(&self, _reader: &Reader, _key: &Key) -> Result<Existence> {
        Ok(Existence::Unknown)
    }

    /// As the source of references: its objects in the cluster that hold on to `target`, an object of any kind.
    async fn referrers(&self, _reader: &Reader, _target: &Key) -> Result<Vec<Dependent>> {
        Ok(Vec::new())
    }

    /// As the source of references: adds to `diff` what its objects lose or suffer through `event`, which befalls
    /// `target`, an object of any kind.
    async fn add_referrer_costs(
        &self,
        _reader: &Reader,
        _target: &ResourceContext<'_>,
        _event: TargetEvent,
        _diff: &mut Diff,
    ) -> Result<()> {
        Ok(())
    }

    /// As the source of references: adds the privileges that it takes to see all its objects that hold on to one of
    /// the kind `target`.
    fn add_referrer_needs(&self, _target: &KindName, _needs: &mut RequiredPrivileges<'_>) {}
}
