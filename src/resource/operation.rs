//! What a kind has to answer so that its objects can be operated on.

use async_trait::async_trait;

use super::{Diff, Live, Next, Reader, ResourceContext};
use crate::model::{Key, Operation, Record};
use crate::pve::Result;

/// What an operation would do to one object.
pub struct OperationPlan {
    /// With its choices settled.
    pub operation: Operation,
    /// What it does and costs. It is empty if all that is done already.
    pub diff: Diff,
    /// Why the operation is not for this object, which is then passed over.
    pub inapplicable: Option<String>,
}

impl OperationPlan {
    pub fn new(operation: &Operation) -> Self {
        Self { operation: operation.clone(), diff: Diff::default(), inapplicable: None }
    }
}

/// Whether the step that [fulfils](super::Step::fulfils) an operation has succeeded.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Phase {
    Before,
    After,
}

/// One snapshot of an object.
#[derive(Clone, Debug)]
pub struct SnapshotEntry {
    pub name: String,
    /// In seconds since 1970.
    pub created: u64,
    /// The snapshot that it was taken after.
    pub parent: Option<String>,
    pub description: String,
    pub has_memory: bool,
    /// The object's present state stems from this one.
    pub is_current: bool,
    /// Taking or deleting it has begun and not ended.
    pub is_incomplete: bool,
}

/// The operations of a kind. Like the kind, it only reads. Its objects are observed for [`super::Goal::Operate`].
#[async_trait]
pub trait Operations: Sync {
    /// What `operation` would do, and what speaks against it. A plan asks this, and the run asks again before its first
    /// step. `before` is the change that the operation is to precede, if it is a safeguard.
    async fn plan(
        &self,
        reader: &Reader,
        resource: &ResourceContext<'_>,
        operation: &Operation,
        before: Option<&Diff>,
    ) -> Result<OperationPlan>;

    /// The next step of an operation whose choices are settled.
    async fn next(
        &self,
        reader: &Reader,
        resource: &ResourceContext<'_>,
        operation: &Operation,
        phase: Phase,
    ) -> Result<Next>;

    /// Once no step is left: fails unless the operation had its effect, and brings `record` up to date. Returns what
    /// the user should know of the result.
    async fn conclude(
        &self,
        reader: &Reader,
        resource: &ResourceContext<'_>,
        operation: &Operation,
        before: Option<&Diff>,
        record: &mut Record,
    ) -> Result<Option<String>>;

    /// The snapshots of the object at `key`, oldest first.
    async fn snapshots(&self, reader: &Reader, key: &Key, live: &Live) -> Result<Vec<SnapshotEntry>>;
}
