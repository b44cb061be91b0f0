//! The simulated cluster of `--sandbox-from`.

use std::io;
use std::path::{Path, PathBuf};

use async_trait::async_trait;
use sha2::{Digest, Sha256};

use super::{Baseline, Capture};
use crate::engine::workspace::SANDBOX;
use crate::engine::{Simulation, Simulator};
use crate::sandbox::{self, Options, Original};

/// A copy that is kept between commands, in a folder of its own. Another capture gets another folder.
pub struct KeptCopy {
    original: Original,
    baseline: Baseline,
    name: String,
}

impl KeptCopy {
    pub fn new(capture: &Capture) -> Self {
        let digest = Sha256::digest(serde_json::to_vec(capture).unwrap_or_default());
        Self { original: capture.original(), baseline: capture.baseline(), name: hex::encode(&digest[..6]) }
    }
}

#[async_trait(?Send)]
impl Simulator for KeptCopy {
    fn folder(&self, usual: &Path) -> PathBuf {
        usual.join(SANDBOX).join("captures").join(&self.name)
    }

    fn baseline(&self) -> Option<&Baseline> {
        Some(&self.baseline)
    }

    async fn start(&self, folder: &Path) -> io::Result<Simulation> {
        let (folder, original) = (Some(folder.to_owned()), Some(self.original.clone()));
        sandbox::start(Options { folder, original, ..Options::default() }).await.map(Simulation::owning)
    }
}
