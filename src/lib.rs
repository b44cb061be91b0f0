//! pxctl makes a Proxmox VE cluster match YAML or HCL manifests.

pub mod model;
