//! What a kind of resource has to answer.

use std::collections::{BTreeSet, HashMap};

use async_trait::async_trait;

use super::{
    Desired, Diff, Identity, Links, Live, Next, Observation, Query, Reader, RequiredPrivileges, ResourceContext, Stage,
    Step, compare, export, outside_edits,
};
use crate::model::{Address, Digests, Facts, Key, Record};
use crate::pve::{Cluster, Error, Result};
use crate::schema::{Attributes, Problem, Schema};

/// How many objects each node has been given so far in a plan.
pub type Placed = HashMap<String, usize>;

#[derive(Default)]
pub struct Search {
    pub found: Option<Key>,
    /// Objects that might be the one, but are on an offline node.
    pub unread: Vec<Key>,
}

#[async_trait]
pub trait Kind: Send + Sync {
    fn schema(&self) -> &Schema;

    fn name(&self) -> &'static str {
        self.schema().name()
    }

    /// Whether its objects carry a marker. Others are ours if the state says so.
    fn is_marked(&self) -> bool {
        false
    }

    /// Whether one of its objects can be replaced by making the new one first, under another key.
    fn is_disposable(&self) -> bool {
        true
    }

    /// Where its writes wait for a commit that several changes share, if they do not take effect at once.
    fn stage(&self) -> Option<&'static dyn Stage> {
        None
    }

    /// Fills in what follows from the address, and checks what involves several fields.
    fn complete(&self, address: &Address, attributes: &mut Attributes) -> Vec<Problem>;

    /// The attribute that names it, and what that is for a new object.
    #[cfg(feature = "pulumi")]
    fn naming(&self, desired: &Desired) -> Option<(&'static str, String)> {
        Some(("name", desired.attributes.text("name")?.to_owned()))
    }

    fn identity(&self, desired: &Desired) -> Identity;

    fn links(&self, desired: &Desired, cluster: &Cluster) -> Links;

    /// Whether an object of another kind has `key`, which proves that one of this kind is gone rather than hidden.
    fn is_displaced(&self, _cluster: &Cluster, _key: &Key) -> bool {
        false
    }

    /// The key that a command line's `id` means.
    fn key(&self, id: &str) -> Option<Key> {
        Some(Key::new(self.name(), id))
    }

    /// The objects that the caller can see, in any order, without those that are built in.
    async fn list(&self, reader: &Reader) -> Result<Vec<Key>>;

    async fn observe(&self, reader: &Reader, query: &Query<'_>) -> Result<Observation>;

    /// Pure.
    fn diff(&self, resource: &ResourceContext) -> Diff;

    /// What would make the cluster refuse this change. Asked only when there is one.
    async fn check(&self, reader: &Reader, resource: &ResourceContext<'_>, diff: &mut Diff) -> Result<()>;

    /// Adds the losses and interruptions that only other objects can show. A plan asks this for each change,
    /// and an apply asks again right before it acts.
    async fn consequences(&self, _reader: &Reader, _case: &ResourceContext<'_>, _diff: &mut Diff) -> Result<()> {
        Ok(())
    }

    /// For an object without a marker: what deleting it would lose, beyond what pxctl itself put there.
    fn foreign_content(&self, record: &Record, live: &Live, digests: &Digests) -> Vec<String> {
        outside_edits::foreign_content(self.schema(), record, &self.export(live), digests)
    }

    /// For an object without a marker whose create was never confirmed: whether it is what that request would have made.
    fn is_as_requested(&self, record: &Record, live: &Live, desired: Option<&Desired>, digests: &Digests) -> bool {
        outside_edits::is_as_requested(self.schema(), record, (live, &self.export(live)), desired, digests)
    }

    /// The privileges that it takes to make, keep and remove this instance.
    async fn needs(&self, desired: &Desired, needs: &mut RequiredPrivileges<'_>);

    /// Pure.
    fn next(&self, resource: &ResourceContext, diff: &Diff) -> Result<Next>;

    /// After a failure: the step that puts back in service what this run took out of it.
    fn restore(&self, _case: &ResourceContext) -> Option<Step> {
        None
    }

    /// The facts to keep once there is nothing left to do.
    fn remember(&self, _case: &ResourceContext) -> Facts {
        Facts::new()
    }

    /// The leaves that a manifest for this object should declare.
    fn export(&self, live: &Live) -> Attributes {
        compare::worth_declaring(self.schema(), &live.attributes)
    }

    /// What the object has beyond its exported attributes, and a copy would therefore lack.
    async fn omissions(&self, _reader: &Reader, _key: &Key, _live: &Live) -> Result<Vec<export::Omission>> {
        Ok(Vec::new())
    }

    /// For an [`Identity::Allocated`]: the object whose marker has this stack and address.
    async fn find(&self, _reader: &Reader, _stack: &str, _address: &Address) -> Result<Search> {
        Ok(Search::default())
    }

    /// Whether an object that lacks this stack's marker may be the one of `record` all the same.
    fn resembles(&self, _desired: &Desired, _record: &Record, _live: &Live) -> bool {
        false
    }

    /// The very object of `record`, wherever it is now, if it has lost its marker.
    async fn find_unmarked(&self, _reader: &Reader, _record: &Record) -> Result<Option<Key>> {
        Ok(None)
    }

    /// An object without a marker of its own that goes by this instance's name, and that a new one would be the twin of.
    async fn find_namesake(&self, _: &Reader, _stack: &str, _: &Desired, _: Option<&Record>) -> Result<Option<Key>> {
        Ok(None)
    }

    /// For an [`Identity::Allocated`]: a free key after `after` that is not `reserved`.
    async fn allocate(&self, _reader: &Reader, _after: Option<&Key>, _reserved: &BTreeSet<Key>) -> Result<Key> {
        Err(Error::other(format!("a {} needs its name declared", self.name())))
    }

    /// Settles what the manifest leaves open, such as a node, if that takes no look at other instances, and says so.
    fn choose_alone(&self, _: &mut Desired, _node: Option<&str>) -> bool {
        true
    }

    /// Settles it for all the members of one group, each given with the node that it is on.
    async fn choose(&self, _: &Reader, _members: &mut [(&mut Desired, Option<&str>)], _: &mut Placed) -> Result<()> {
        Ok(())
    }
}
