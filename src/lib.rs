//! pxctl makes a Proxmox VE cluster match YAML or HCL manifests.
//!
//! It is a command-line tool and a Pulumi provider, and this library is only their body.
//! `docs/contributing/architecture.md` maps the modules.

// Some of the engine, and of what it calls, serves only the provider.
#![cfg_attr(not(feature = "pulumi"), allow(dead_code, unused_imports))]

mod apply;
mod cli;
mod convert;
mod data;
mod editor;
mod engine;
mod ephemeral;
mod eval;
mod expr;
#[cfg(any(test, feature = "fuzz"))]
#[doc(hidden)]
pub mod fuzz;
mod kinds;
mod manifest;
mod model;
mod plan;
#[cfg(feature = "pulumi")]
mod pulumi;
mod pve;
mod render;
mod resource;
mod sandbox;
mod schema;
mod state;
#[doc(hidden)]
pub mod testing;

/// The allocator that a static build comes with is much slower.
#[cfg(target_env = "musl")]
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

pub use cli::run;
#[cfg(feature = "pulumi")]
pub use pulumi::run_pulumi_provider;
