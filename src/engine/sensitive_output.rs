//! A sensitive output, which the state does not have.

use super::{Error, Result, Workspace};
use crate::plan::{self, Options};

impl Workspace {
    /// Computes the output `name` from the manifests, their variables and the cluster as they are now.
    pub async fn sensitive_output(&self, name: &str) -> Result<serde_json::Value> {
        let mut snapshot = self.read_state().await?;
        self.with_session(async |session| {
            let (state, options) = (self.stack_state(&mut snapshot, &session)?, Options::default());
            let context = state.plan_context(&session.connection.reader, &options);
            let outputs = self.frontend.interruptible(plan::outputs(&context, &self.stack, session.leases)).await?;
            let value =
                outputs.get(name).ok_or_else(|| Error::failed(format!("the manifests have no output {name}")))?;
            match value.awaits() {
                Some(awaits) => Err(Error::failed(format!("output {name} needs {awaits}, which is not known"))
                    .hint("`pxctl plan` shows why")),
                None => Ok(value.unmarked().to_redacted_json()),
            }
        })
        .await
    }
}
