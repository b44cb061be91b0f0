//! What a kind of resource is. Nothing here names a kind.
//!
//! A kind only reads. It says what differs and which request comes next, and `apply` sends it.

mod attaching;
pub mod compare;
pub mod context;
mod diff;
pub mod export;
mod inheritance;
mod kind;
pub mod lifecycle;
mod marker;
pub mod outside_edits;
pub mod permissions;
pub mod preflight;
mod privileges;
pub mod reader;
mod redaction;
pub mod rest;
pub mod row;
pub mod stage;
pub mod step;

pub use attaching::{Attaching, Holder};
pub use context::{
    Dependent, Desired, Detail, FRESH, Goal, Hold, Identity, Links, Live, Observation, Query, ReferencedValues,
    ResourceContext, Successor,
};
pub use diff::{AttributeDiff, DataLoss, Diff, Impact, SpaceRequest};
pub use inheritance::INHERITED;
pub use kind::{Kind, Placed, Search};
pub use lifecycle::{Lifecycle, parse_duration};
pub use marker::Marker;
pub use privileges::{Grant, RequiredPrivileges};
pub use reader::Reader;
pub use stage::{Member, Stage, StageError, StageExecutor, StagedTransaction};
pub use step::{ExternalCall, Lock, Next, Payload, Receiver, Step, UPLOAD_SIZE};
