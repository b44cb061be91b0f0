//! What a kind of resource is. Nothing here names a kind.
//!
//! A kind only reads. It says what differs and which request comes next, and `apply` sends it.

mod attaching;
mod capabilities;
pub mod compare;
mod context;
pub mod costs;
mod diff;
mod erased;
pub mod export;
mod kind;
pub mod lifecycle;
mod links;
pub mod machine;
mod marker;
mod operation;
pub mod outside_edits;
pub mod permissions;
mod placement;
pub mod preflight;
mod privileges;
mod read_ahead;
pub mod reader;
mod redaction;
pub mod rest;
mod root_only;
pub mod row;
mod shared_read;
mod stage;
mod status;
mod step;
mod typed;

pub use attaching::{Attaching, Holder};
pub use capabilities::{
    Allocator, Capabilities, FirstReads, ImportPolicy, KeyChange, MarkerSearch, Proof, Restarts, Search,
};
pub use context::{Desired, Goal, Identity, Live, Observation, Query, ReferencedValues, ResourceContext, Successor};
pub use diff::{AttributeDiff, CopySource, DataLoss, Diff, Impact, Note, Proposal, SpaceRequest};
pub use erased::{AnyKind, ErasedObserved, erase};
pub use kind::{ContextOf, Kind};
pub use lifecycle::{Lifecycle, parse_duration};
pub use links::{Claim, Dependent, Existence, Hold, Links, TargetEvent, UniqueValue};
pub use marker::Marker;
pub use operation::{OperationPlan, Operations, Phase, SnapshotEntry};
pub use placement::{Choices, GroupMember, Load, Placed, Placement};
pub use privileges::{Grant, RequiredPrivileges};
pub use reader::Reader;
pub use stage::{Member, Stage, StageError, StageExecutor, StagedTransaction};
pub use status::{Backup, GuestDetails, GuestStatus, Host};
pub use step::{ExternalCall, Lock, MemoryEdit, Next, Payload, Receiver, Step, Width};
pub use typed::{KindContext, KindObservation, KindQuery};
