//! What is set on a node: its own settings, its package repositories and its certificate, with what ACME needs for that.

mod acme_account;
mod acme_domains;
mod acme_plugin;
mod certificate;
mod hosts;
mod repository;
mod settings;

use super::names::NODE;
use crate::model::Key;
use crate::pve::{Error, Result};
use crate::resource::{AnyKind, Lock, Observation, Reader, erase, rest};
use crate::schema::{Field, Format, Purpose, Type};

pub fn kinds() -> Vec<Box<dyn AnyKind>> {
    vec![
        erase(settings::Nodes::new()),
        erase(repository::Repositories::new()),
        rest::kind(acme_account::Accounts),
        rest::kind(acme_plugin::Plugins),
        erase(certificate::Certificates::new()),
    ]
}

/// The field that names the node, as a part of the object's identity.
fn node_field(name: &'static str, doc: &'static str) -> Field {
    Field::new(name, Type::Text(Format::Id), doc).identity().refers_to(NODE).purpose(Purpose::Node)
}

/// A node's options and its ACME domains are in one file.
fn config_lock(node: &str) -> Lock {
    Lock::new(format!("the config of {node}"), 1)
}

/// Awaits `read`, which is of the object at `key` on `node`. If that cannot be had, gives what is known instead.
async fn read_on<T>(
    reader: &Reader,
    node: &str,
    key: &Key,
    read: impl Future<Output = Result<T>>,
) -> Result<std::result::Result<T, Observation>> {
    let cluster = reader.cluster();
    if cluster.is_offline(node) {
        return Ok(Err(Observation::offline(node)));
    }
    if !cluster.nodes.contains_key(node) {
        return Ok(Err(Observation::absent()));
    }
    match read.await {
        Ok(reply) => Ok(Ok(reply)),
        Err(error) if error.is_node_down() => Ok(Err(Observation::offline(node))),
        Err(Error::Api { message, kind: crate::pve::ApiErrorKind::Forbidden, .. }) => {
            Ok(Err(Observation::Blocked(format!("{} cannot see {key}: {message}", reader.user()))))
        }
        Err(error) => Err(error),
    }
}
