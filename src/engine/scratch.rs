//! A simulated cluster that leaves nothing behind.

use std::fs::Permissions;
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::sync::Arc;

use async_trait::async_trait;
use tempfile::TempDir;

use super::capture::Baseline;
use super::{Capture, Error, Result, Simulation, Simulator};
use crate::sandbox::{self, Options, Server};

/// A sandbox in memory that outlasts any number of use cases. A stack that has it keeps its state and its files in a
/// temporary folder, which goes when this is dropped.
pub struct ScratchCluster {
    pub(super) server: Arc<Server>,
    baseline: Option<Rc<Baseline>>,
    folder: TempDir,
}

impl ScratchCluster {
    /// Starts a new cluster, or a copy of the one in `capture`.
    pub async fn start(capture: Option<&Capture>) -> Result<Rc<Self>> {
        let options = Options { original: capture.map(Capture::original), ..Options::default() };
        Self::with(options, capture.map(|capture| Rc::new(capture.baseline()))).await
    }

    pub(super) async fn with(options: Options, baseline: Option<Rc<Baseline>>) -> Result<Rc<Self>> {
        let failed = |error| Error::failed(format!("cannot start the sandbox: {error}"));
        let folder = tempfile::Builder::new().prefix("pxctl-").permissions(Permissions::from_mode(0o700)).tempdir();
        let folder = folder.map_err(failed)?;
        let server = Arc::new(sandbox::start(options).await.map_err(failed)?);
        Ok(Rc::new(Self { server, baseline, folder }))
    }
}

impl Drop for ScratchCluster {
    fn drop(&mut self) {
        self.server.abandon();
    }
}

#[async_trait(?Send)]
impl Simulator for ScratchCluster {
    fn folder(&self, _: &Path) -> PathBuf {
        self.folder.path().to_owned()
    }

    fn baseline(&self) -> Option<&Baseline> {
        self.baseline.as_deref()
    }

    async fn start(&self, _: &Path) -> io::Result<Simulation> {
        Ok(Simulation::borrowing(&self.server))
    }
}
