//! The use cases that every front end shares.
//!
//! A front end lends the engine a [`Frontend`], opens a [`Workspace`], and calls one use case on it. The engine asks
//! through an [`Approver`] and reports through [`Event`]s. It takes the state's lock, recovers from a run that was
//! killed, and holds an apply to its consents and to the plan that was reviewed, whatever the front end does.
//!
//! [`objects`] has the same for a front end that keeps the state itself.

pub mod accept;
mod apply;
mod approval;
mod capture;
mod connection;
mod console;
mod convert;
pub mod doctor;
mod drain;
mod error;
mod files;
pub mod formatting;
mod frontend;
pub mod guests;
mod header;
pub mod import;
pub mod init;
mod inventory;
mod late_checks;
mod lock;
mod login;
pub mod objects;
mod operation;
mod other_stacks;
mod plan;
pub mod rehearsal;
mod saved_plan;
mod scratch;
mod sensitive;
mod sensitive_output;
mod session;
mod simulator;
mod state_edits;
mod state_reads;
pub mod status;
pub mod testing;
#[cfg(test)]
mod tests;
mod transfer;
pub mod watch;
mod workspace;
mod writer;

pub use apply::{ApplyOutcome, ApplyRequest, ApplyStatus, WayBack};
pub use approval::{Approver, Decision};
pub use capture::{Capture, KeptCopy};
pub use console::Answer;
pub use convert::convert;
pub use drain::DrainOutcome;
pub use error::{Error, Result};
pub use files::{make_folder, write_atomically};
pub use frontend::{Event, Frontend, Listener};
pub use operation::{GuestSnapshots, OperationRequest};
pub use plan::{PlanOutcome, PlanRequest, Proposal, Selection};
pub use saved_plan::{EarlierPlan, SavedPlan};
pub use scratch::ScratchCluster;
pub use simulator::{Simulation, Simulator};
pub use state_reads::records_matching;
pub use transfer::{Copied, Direction, Overwrite};
pub use workspace::{Manifests, StackSpec, StateSpec, Workspace, validate};

/// How many steps, and requests to each endpoint, may be under way at once unless the user says otherwise.
pub const DEFAULT_PARALLELISM: u16 = 16;

/// The most requests to one endpoint at once, unless the user sets a limit. Only a distant one gets that many.
pub const DEFAULT_CONNECTIONS: u16 = 64;
