//! From manifests to instances: the graph of blocks, their values, and where each value came from.

mod checks;
pub mod cluster_block;
pub mod component;
mod ephemerals;
pub mod expand;
pub mod graph;
mod home;
mod moved;
mod provenance;
mod provider_names;
mod questions;
mod redaction;
pub mod sandboxed;
pub mod sensitive;
mod size;
mod stack;
mod values;

pub use checks::{CheckResult, Judgement};
pub use cluster_block::parse_range;
pub use ephemerals::{Opened, Opening};
pub use expand::InstanceGroup;
pub use graph::{GraphNodeId, Item};
pub use moved::moved_from;
pub use sandboxed::{Sandboxed, Withheld};

pub use stack::{Inputs, Stack, Survey};
pub use values::Values;

use crate::model::Diagnostics;
use crate::schema::Schema;
use crate::{data, ephemeral, kinds};

#[derive(Debug)]
pub enum Error {
    /// Faults in the manifests or on the command line.
    Invalid(Diagnostics),
    Cluster(crate::pve::Error),
}

impl From<crate::pve::Error> for Error {
    fn from(error: crate::pve::Error) -> Self {
        Self::Cluster(error)
    }
}

pub type Result<T> = std::result::Result<T, Error>;

/// Every field table, each with the name that a manifest knows it by: `vm`, `data.http`, `ephemeral.env`, `cluster`.
pub fn catalogue() -> impl Iterator<Item = (String, &'static Schema)> {
    let under = |prefix: &'static str| move |schema: &'static Schema| (format!("{prefix}{}", schema.name()), schema);
    let resources = kinds::all().map(|kind| kind.schema()).map(under(""));
    let sources = data::sources().map(|source| source.schema()).map(under("data."));
    resources
        .chain(sources)
        .chain(ephemeral::sources().map(|source| source.schema()).map(under("ephemeral.")))
        .chain([under("")(&cluster_block::SCHEMA)])
}

/// Fails if any of `diagnostics` is an error.
pub fn stop_on_errors(diagnostics: Diagnostics) -> Result<()> {
    if diagnostics.iter().any(crate::model::Diagnostic::is_error) { Err(Error::Invalid(diagnostics)) } else { Ok(()) }
}

/// Whether a use case needs every variable to have a value.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Variables {
    Required,
    Optional,
}
