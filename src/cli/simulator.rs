//! The built-in sandbox, as the simulated cluster of `--sandbox`.

use std::io;
use std::path::Path;

use async_trait::async_trait;

use crate::engine::{Simulation, Simulator};
use crate::sandbox;

pub struct Sandbox;

#[async_trait(?Send)]
impl Simulator for Sandbox {
    async fn start(&self, folder: &Path) -> io::Result<Simulation> {
        let server = sandbox::start(sandbox::Options { folder: Some(folder.to_owned()), ..Default::default() }).await?;
        Ok(Simulation::owning(server))
    }
}
