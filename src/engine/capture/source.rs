//! The real cluster, as a copy of it may read it.

use std::sync::Arc;

use async_trait::async_trait;

use crate::engine::Error;
use crate::pve::{self, ApiErrorKind, Client, Request, escape};
use crate::sandbox::{Read, Reply, Source, SourceError};

/// It can send nothing but a GET.
pub struct RealCluster(pub Arc<Client>);

#[async_trait]
impl Source for RealCluster {
    async fn get(&self, read: &Read) -> Result<Reply, SourceError> {
        let path = read.path.split('/').map(escape).collect::<Vec<_>>().join("/");
        match self.0.envelope(&Request::get(path).with_all(read.query.clone())).await {
            Ok(envelope) => Ok(Reply::Envelope(envelope)),
            Err(pve::Error::Api { kind, message, .. }) => Ok(Reply::Refused { status: status_of(&kind), message }),
            Err(error) => Err(error.into()),
        }
    }
}

/// A status that a client takes for the same kind of refusal.
fn status_of(kind: &ApiErrorKind) -> u16 {
    match kind {
        ApiErrorKind::Forbidden => 403,
        ApiErrorKind::Unavailable => 595,
        ApiErrorKind::Invalid => 400,
        _ => 500,
    }
}

pub fn error(error: SourceError) -> Error {
    error.downcast::<pve::Error>().map_or_else(|other| Error::failed(other.to_string()), |own| Error::Cluster(*own))
}
