//! The HTTP client for Proxmox VE, and for the few other servers that a manifest can name.

mod agent;
mod auth;
mod client;
mod cluster;
mod connections;
mod distance;
mod endpoint;
mod error;
mod error_kind;
mod external;
mod identity;
mod json;
mod reply;
mod request;
mod silence;
mod storage;
mod task;
mod task_times;
mod tls;
mod upload;

pub use agent::{FileRead, file_read_privileges};
pub use auth::{CHANGE_PASSWORD, Credentials};
pub use client::{Client, Settings};
pub use cluster::{Cluster, Listed, Version};
pub use error::{Error, Result, trust_hint};
pub use error_kind::ApiErrorKind;
pub use external::{Exchange, ExternalServers, is_loopback};
pub use json::{Json, JsonExt};
pub(crate) use request::route;
pub use request::{Method, Request, escape};
pub use storage::{Plugin, Storage, VolumeFormat};
pub use task::{TaskOutcome, Upid};
pub use tls::{Trust, parse_fingerprint};
pub use upload::{Content, ProgressReporter, Upload};
