//! pxctl makes a Proxmox VE cluster match YAML or HCL manifests.
//!
//! It is a command-line tool, and this library is only its body. `docs/architecture.md` maps the modules.

mod apply;
mod cli;
mod expr;
mod kinds;
mod manifest;
mod model;
mod plan;
mod pve;
mod render;
mod sandbox;
mod schema;
mod state;

pub use cli::run;
