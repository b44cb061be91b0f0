//! pxctl makes a Proxmox VE cluster match YAML or HCL manifests.

pub mod expr;
pub mod kinds;
pub mod manifest;
pub mod model;
pub mod pve;
pub mod sandbox;
pub mod schema;
pub mod state;
