//! Writing live objects out as a manifest, without taking them.

use super::blocks::{Instance, sections};
use super::claims::Claims;
use super::find::{self, Scope, Skipped};
use super::naming::Naming;
use crate::engine::sensitive::Sensitive;
use crate::engine::{Error, Result, Workspace};
use crate::manifest::{Format, add_blocks};
use crate::plan::Records;

/// What [`Workspace::export`] gives.
pub struct Export {
    pub manifest: String,
    /// The instances in it, each with what its block leaves out.
    pub instances: Vec<Instance>,
    pub skipped: Vec<Skipped>,
    /// How many objects were read, those that could not be given a block included.
    pub found: usize,
}

impl Workspace {
    /// The stack only says how to reach the cluster, and which values are sensitive.
    pub async fn export(&self, scope: &Scope, format: Format) -> Result<Export> {
        self.with_session(async |session| {
            let reader = &session.connection.reader;
            let mut findings = self.frontend.interruptible(scope.find(reader, &Records::default(), &[])).await?;
            findings.withhold(&Sensitive::in_snapshot(self, &self.read_state().await?), |_| true);
            let omissions = self.frontend.interruptible(find::omissions(reader, &findings.found)).await?;
            let cluster = reader.cluster();
            let mut naming = Naming::default();
            let mut claims = Claims::of(&cluster, &[]);
            let mut instances = Vec::new();
            for (found, omissions) in findings.found.iter().zip(omissions) {
                match claims.block(found, &naming.invent(found)?) {
                    Ok(block) => instances.push(claims.admit(found, block, omissions)),
                    Err(why) if matches!(scope, Scope::Object { .. }) => {
                        return Err(Error::failed(format!("{}: {why}", found.key)));
                    }
                    Err(why) => findings.skipped.push(found.skipped(why)),
                }
            }
            let text =
                add_blocks(b"", format, &sections(&Vec::from_iter(&instances), |_| false)).map_err(Error::failed)?;
            let manifest = String::from_utf8_lossy(&text).into_owned();
            Ok(Export { manifest, instances, skipped: findings.skipped, found: findings.found.len() })
        })
        .await
    }
}
