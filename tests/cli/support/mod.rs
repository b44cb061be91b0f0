//! The harness. A [`Lab`] is a simulated cluster and a folder in which the real binary runs.

mod bucket;
mod cluster;
mod database;
mod gateway;
mod lab;
mod manifests;
mod plan;
mod process;
mod relay;
mod site;
mod store;
mod web;

pub use crate::common::reference::{Attribute, attributes_of};
pub use bucket::Bucket;
pub use cluster::{Event, Fault, Request};
pub use database::Database;
pub use gateway::{Gateway, Handling};
pub use lab::Lab;
pub use manifests::*;
pub use process::{Guard, Run, Running, binary, in_parallel, is_installed, poll};
pub use pxctl::testing::kind_names;
pub use relay::Relay;
pub use serde_json::{Value, json};
pub use site::{Site, Visit};
pub use web::publish;
