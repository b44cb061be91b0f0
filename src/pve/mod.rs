//! The HTTP client for Proxmox VE, and for the few other servers that a manifest can name.

mod auth;
mod client;
mod cluster;
mod endpoint;
mod error;
mod identity;
mod json;
mod outside;
mod request;
mod task;
mod tls;
mod upload;

pub use auth::{CHANGE_PASSWORD, Credentials};
pub use client::{Client, Settings};
pub use cluster::{Cluster, Listed, Version};
pub use error::{Error, Result};
pub use json::{Json, JsonExt};
pub use outside::{Exchange, ExternalServers};
pub(crate) use request::route;
pub use request::{Method, Request, escape};
pub use task::Upid;
pub use tls::{Trust, WarmUp, parse_fingerprint};
pub use upload::{Content, ProgressReporter, Upload};
