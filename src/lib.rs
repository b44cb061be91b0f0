//! pxctl makes a Proxmox VE cluster match YAML or HCL manifests.

pub mod kinds;
pub mod expr;
pub mod manifest;
pub mod model;
pub mod pve;
pub mod schema;
pub mod state;
pub mod sandbox;
