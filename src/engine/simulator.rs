//! A simulated cluster in place of the one that the manifests name.

use std::io;
use std::path::Path;

use async_trait::async_trait;
use futures_util::future::LocalBoxFuture;

use crate::model::Value;
use crate::schema::Attributes;

/// Provides a simulated cluster. A stack that has one reaches no real cluster, state or secret.
#[async_trait(?Send)]
pub trait Simulator {
    /// Starts the cluster for one use case. It may keep what should outlast that in `folder`.
    async fn start(&self, folder: &Path) -> io::Result<Simulation>;
}

/// A simulated cluster that is running.
pub struct Simulation {
    pub endpoint: String,
    /// That of its certificate.
    pub fingerprint: String,
    /// The password of `root@pam`.
    pub root_password: String,
    /// Awaited once the use case has ended, however it ended.
    pub stop: LocalBoxFuture<'static, io::Result<()>>,
}

impl Simulation {
    /// The attributes of a `cluster` block that leads to it.
    pub(super) fn cluster_block(&self) -> Attributes {
        let mut block = Attributes::default();
        block.set("endpoint", Value::list([self.endpoint.as_str().into()]));
        block.set("fingerprint", Value::list([self.fingerprint.as_str().into()]));
        block.set("username", "root@pam");
        block.set("password", self.root_password.as_str());
        block
    }
}
