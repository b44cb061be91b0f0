//! Captures: a real cluster and a stack's records, read into a copy that a sandbox can start from.

mod baseline;
mod file;
mod kept;
mod other_stacks;
mod source;
mod withhold;

use std::rc::Rc;
use std::sync::Arc;

pub use self::baseline::Baseline;
pub use self::file::Capture;
pub use self::kept::KeptCopy;
use self::other_stacks::NotedStacks;
use self::source::RealCluster;
use super::session::Session;
use super::{Error, Event, Frontend, Listener, PlanRequest, Result, ScratchCluster, StackSpec, Workspace};
use crate::model::Diagnostic;
use crate::resource::machine::Addresses;
use crate::sandbox::{Options, Original, Recording};
use crate::state::Snapshot;

/// Hears nothing of the plans that a capture makes for itself.
struct Nobody;

impl Listener for Nobody {
    fn notice(&self, _: Event) {}
}

impl Session<'_> {
    fn source(&self) -> Arc<RealCluster> {
        Arc::new(RealCluster(self.connection.client.clone()))
    }

    /// Reads the whole cluster, secrets included.
    pub(super) async fn record(&self) -> Result<Original> {
        let source = self.source();
        let recording = async { Recording::make(&*source, self.connection.client.user()).await.map_err(source::error) };
        let recording = self.workspace.frontend.interruptible(Box::pin(recording)).await?;
        Ok(Original { recording, source: Some(source) })
    }

    /// What this very stack starts from on a copy of its cluster. A state that is another stack's is refused.
    pub(super) async fn baseline(&self, state: Snapshot) -> Result<Baseline> {
        let (workspace, reader) = (self.workspace, &self.connection.reader);
        let header = workspace.header(&state, &self.connection.fingerprint)?;
        Ok(Baseline {
            identity: self.connection.fingerprint.clone(),
            addresses: Addresses { endpoint: reader.endpoint_addresses().await, own: reader.own_address().await },
            state: Snapshot { header: Some(header), ..state },
            withheld: workspace.baseline().map(|own| own.withheld.clone()).unwrap_or_default(),
            other_stacks: workspace.stack.other_stacks.clone(),
            files: Some(reader.machine.clone()),
            unseen: Vec::new(),
        })
    }
}

impl Workspace {
    /// The same stack on a simulated cluster, telling `listener` what happens.
    pub(super) fn on(&self, cluster: Rc<ScratchCluster>, listener: Arc<dyn Listener>) -> Result<Self> {
        let spec = StackSpec { simulator: Some(cluster), ..self.spec.clone() };
        Self::open(&Frontend { listener, ..self.frontend.clone() }, spec)
    }

    async fn on_copy(&self, original: Original, baseline: &Rc<Baseline>) -> Result<(Self, Rc<ScratchCluster>)> {
        let options = Options { original: Some(original), ..Options::default() };
        let cluster = ScratchCluster::with(options, Some(baseline.clone())).await?;
        Ok((self.on(cluster.clone(), Arc::new(Nobody))?, cluster))
    }

    /// Reads the cluster and the stack's records into a capture that holds no secret.
    pub async fn capture(&self) -> Result<Capture> {
        let state = self.snapshot().await?;
        self.with_session(async |session| {
            let mut baseline = session.baseline(state).await?;
            let other_stacks = Arc::new(NotedStacks::new(baseline.other_stacks.take()));
            let baseline = Rc::new(Baseline { other_stacks: Some(other_stacks.clone()), ..baseline });
            let mut original = session.record().await?;
            let (source, range) = (session.source(), session.connection.reader.vmid_range.clone());
            original.recording.probe_vmids(&*source, range).await.map_err(source::error)?;

            // A plan has the copy read what is too costly to read for every object.
            let (copy, cluster) = self.on_copy(original, &baseline).await?;
            if !self.spec.manifests.paths.is_empty() {
                self.warn_if_unplanned(Box::pin(copy.plan(&PlanRequest::default())).await.map(drop))?;
            }
            let mut capture = Capture::new(&baseline, other_stacks.noted());
            Box::pin(self.withhold_secrets(&mut capture, &copy, &cluster, &baseline)).await?;
            Ok(capture)
        })
        .await
    }

    fn warn_if_unplanned(&self, outcome: Result<()>) -> Result<()> {
        let error = match outcome {
            Ok(()) | Err(Error::Interrupted) => return outcome,
            Err(error) => error,
        };
        let cause = error.diagnostics().into_iter().next().map(|it| it.message).unwrap_or_default();
        let warning = Diagnostic::warning(format!("the manifests cannot be planned: {cause}")).hint(
            "the capture may lack what only a plan asks for, such as guests' addresses and other stacks' outputs",
        );
        self.frontend.notice(Event::Warning(&warning));
        Ok(())
    }
}
