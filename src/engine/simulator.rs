//! A simulated cluster in place of the one that the manifests name.

use std::io;
use std::path::{Path, PathBuf};

use async_trait::async_trait;
use futures_util::future::LocalBoxFuture;

use super::capture::Baseline;
use super::workspace::SANDBOX;
use crate::model::Value;
use crate::sandbox::{Login, Server};
use crate::schema::Attributes;

/// Provides a simulated cluster. A stack that has one reaches no real cluster, state or secret.
#[async_trait(?Send)]
pub trait Simulator {
    /// Where a stack keeps its state and every file that it writes. `usual` is the `.pxctl` beside its manifest.
    fn folder(&self, usual: &Path) -> PathBuf {
        usual.join(SANDBOX)
    }

    /// What a stack starts from, if the cluster is a copy of a real one.
    fn baseline(&self) -> Option<&Baseline> {
        None
    }

    /// Starts the cluster for one use case. It may keep what should outlast that in `folder`.
    async fn start(&self, folder: &Path) -> io::Result<Simulation>;
}

/// A simulated cluster that is running.
pub struct Simulation {
    /// The attributes of a `cluster` block that leads to it.
    pub(super) cluster_block: Attributes,
    /// Awaited once the use case has ended, however it ended.
    pub(super) stop: LocalBoxFuture<'static, io::Result<()>>,
}

impl Simulation {
    /// One that ends with the use case.
    pub fn owning(server: Server) -> Self {
        let cluster_block = Self::borrowing(&server).cluster_block;
        Self { cluster_block, stop: Box::pin(server.stop()) }
    }

    /// One that runs on after it.
    pub fn borrowing(server: &Server) -> Self {
        let mut block = Attributes::default();
        block.set("endpoint", Value::list([server.endpoint.as_str().into()]));
        block.set("fingerprint", Value::list([server.fingerprint.as_str().into()]));
        match &server.login {
            Login::Token(token) => block.set("token", token.as_str()),
            Login::Password { user, password } => {
                block.set("username", user.as_str());
                block.set("password", password.as_str());
            }
        }
        Self { cluster_block: block, stop: Box::pin(async { Ok(()) }) }
    }
}
