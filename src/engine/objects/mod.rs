//! The use cases for a front end that has a language and a state of its own, and asks about one object at a time.
//!
//! Each call is a stack of one block over a state that lasts no longer than the call, planned and applied as any other.
//! The front end hands in the [`ObjectState`] that an earlier call gave it, and has to see to it that only one call at a
//! time is about an object.

mod cluster;
mod create;
mod declaration;
mod delete;
mod read;
mod restart;
mod session;
mod update;

pub use cluster::{SharedCluster, cluster_settings};
pub use declaration::Declaration;
pub use read::{Adopted, Refreshed};
pub use restart::RestartScope;
use serde::{Deserialize, Serialize};
pub use update::{Comparison, is_replaced};

use super::{Error, Frontend};
use crate::model::{Record, Value};

/// One call. Its methods are the use cases.
pub struct ObjectEngine<'a> {
    pub cluster: &'a SharedCluster,
    pub frontend: Frontend,
}

/// What the front end's state has to keep of one object.
#[derive(Clone, Serialize, Deserialize)]
pub struct ObjectState {
    pub record: Record,
    /// The fingerprint of the cluster's root CA.
    pub cluster: String,
    /// The identity of an object that was imported and has no marker yet.
    pub pinned: Option<String>,
}

/// Whether a call changes anything.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Mode {
    /// It only plans. What the object names may not have been made yet.
    Preview,
    Apply,
}

/// An object as a create or an update leaves it, or would.
pub struct ObjectOutcome {
    /// Its attributes, as references see them.
    pub value: Value,
    /// Absent after the preview of a create.
    pub state: Option<ObjectState>,
    /// Why it is not as declared. It exists all the same, so its state has to be kept.
    pub failure: Option<Error>,
}
