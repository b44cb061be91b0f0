//! Connecting a workspace to its cluster, opening whatever that takes, and closing it all again.

use std::sync::Arc;
use std::time::Duration;

use super::connection::Connection;
use super::{Error, Event, Result, Simulation, Workspace, login, make_folder};
use crate::ephemeral::{Connector, Environment, Leases};
use crate::eval::Values;
use crate::eval::Variables;
use crate::pve::Client;
use crate::resource::machine::Machine;
use crate::schema::Attributes;
use crate::state::{Snapshot, Store};

/// How long closing ephemerals may take. What is left open is closed by the next run.
const CLOSING_TIME: Duration = Duration::from_secs(15);

/// A workspace that is connected to its cluster.
pub struct Session<'a> {
    pub workspace: &'a Workspace,
    pub leases: &'a Leases,
    pub connection: Connection,
}

impl Session<'_> {
    /// Forgets all that has been read of the cluster.
    pub async fn refresh(&mut self) -> Result<()> {
        self.connection = self.workspace.frontend.interruptible(self.connection.refreshed()).await?;
        Ok(())
    }
}

/// A workspace with all that it needs to connect.
pub struct Access<'a> {
    workspace: &'a Workspace,
    leases: &'a Leases,
    connect: Connector,
    /// The `cluster` block that leads to the simulated cluster, if there is one.
    simulated: Option<Attributes>,
}

impl<'a> Access<'a> {
    /// The attributes of the `cluster` block, or those that lead to the simulated cluster.
    pub async fn cluster_block(&self) -> Result<Attributes> {
        let mut block = Values::new(&self.workspace.stack, Variables::Optional).connection(self.leases).await?;
        if let Some(mut simulated) = self.simulated.clone() {
            simulated.extend(block.remove_entry("vmid_range"));
            return Ok(simulated);
        }
        if self.leases.only_read() && block.values().any(|value| value.awaits().is_some()) {
            self.workspace.frontend.warn(
                "a rehearsal runs no program and makes no token, so it takes from the environment what the `cluster` \
                 block gets in that way",
            );
            block.retain(|_, value| value.awaits().is_none());
        }
        match block.values().find_map(|value| value.awaits()) {
            Some(awaits) => Err(Error::failed(format!("the `cluster` block needs {awaits}, which has no value"))),
            None => Ok(block),
        }
    }

    async fn connect(&self) -> Result<Session<'a>> {
        let Self { workspace, leases, .. } = *self;
        let block = self.cluster_block().await?;
        let mut connection = Connection::open((self.connect)(&block)?, &block, workspace.spec.parallelism).await?;
        if let Some(baseline) = workspace.baseline() {
            connection.fingerprint.clone_from(&baseline.identity);
        }
        connection.reader.machine = Arc::new(workspace.machine());
        for failure in leases.sweep().await {
            workspace.frontend.warn(failure);
        }
        Ok(Session { workspace, leases, connection })
    }
}

impl Workspace {
    /// Connects, runs `work`, and closes what was opened, however that ends.
    pub(super) async fn with_session<T>(&self, work: impl AsyncFnOnce(Session) -> Result<T>) -> Result<T> {
        self.with_access(async |access| work(self.frontend.interruptible(access.connect()).await?).await).await
    }

    /// The same, reading the state without locking it while the cluster answers.
    pub(super) async fn with_session_and_state<T>(
        &self,
        work: impl AsyncFnOnce(Session, Snapshot) -> Result<T>,
    ) -> Result<T> {
        self.with_access(async |access| {
            let connecting = self.frontend.interruptible(access.connect());
            let (session, snapshot) = tokio::try_join!(biased; connecting, self.read_state())?;
            work(session, snapshot).await
        })
        .await
    }

    /// The same without running a program, and without making or deleting a token.
    pub(super) async fn with_reading_session<T>(&self, work: impl AsyncFnOnce(Session) -> Result<T>) -> Result<T> {
        self.with_access(async |access| {
            access.leases.keep_to_reading();
            work(self.frontend.interruptible(access.connect()).await?).await
        })
        .await
    }

    /// The same for `work` that connects by itself.
    pub(super) async fn with_access<T>(&self, work: impl AsyncFnOnce(&Access) -> Result<T>) -> Result<T> {
        let simulation = self.start_simulation().await?;
        let simulated = simulation.as_ref().map(|simulation| simulation.cluster_block.clone());
        let connect = self.connector(simulated.clone());
        let leases = self.leases(connect.clone());
        let access = Access { workspace: self, leases: &leases, connect, simulated };
        let outcome = self.frontend.abort.run_until_cancelled(Box::pin(work(&access))).await;
        self.close(&leases).await;
        self.warn_of_unknowns();
        if let Some(simulation) = simulation {
            simulation.stop.await.map_err(|error| Error::io("save the sandbox in", &self.folder, error))?;
        }
        outcome.unwrap_or(Err(Error::Interrupted))
    }

    async fn start_simulation(&self) -> Result<Option<Simulation>> {
        let Some((simulator, folder)) = self.spec.simulator.as_ref().zip(self.sandbox_folder.as_ref()) else {
            return Ok(None);
        };
        let failed = |error| Error::io("start the sandbox in", folder, error);
        if folder.starts_with(&self.folder) {
            make_folder(&self.folder).map_err(failed)?;
            if self.baseline().is_some() && !Store::read_history(&self.state).await?.is_empty() {
                let note =
                    format!("This copy has changed since its capture. Delete {} to start again.", folder.display());
                self.frontend.notice(Event::Note(&note));
            }
        }
        if let Some(sandboxed) = &self.stack.sandbox {
            std::fs::create_dir_all(&sandboxed.secret_files).map_err(failed)?;
        }
        simulator.start(folder).await.map(Some).map_err(failed)
    }

    /// With a simulated cluster, every block leads there.
    fn connector(&self, simulated: Option<Attributes>) -> Connector {
        let environment = self.frontend.environment.clone();
        let secrets = self.frontend.secrets.clone();
        let connections = self.spec.connections;
        Arc::new(move |block| {
            let settings = login::settings(simulated.as_ref().unwrap_or(block), &environment, connections)?;
            Client::new(settings, secrets.clone())
        })
    }

    pub(super) fn machine(&self) -> Machine {
        let variables = &self.frontend.environment;
        Machine {
            root: self.stack.root.to_path_buf(),
            home: variables.get("HOME").map(Into::into),
            sandbox: self.sandbox_folder.as_ref().map(|folder| folder.join("files")),
            beneath: self.baseline().and_then(|baseline| baseline.files.clone()),
            addresses: self.baseline().map(|baseline| baseline.addresses.clone()),
            withheld_variables: login::reserved_variables(variables),
        }
    }

    fn leases(&self, connect: Connector) -> Leases {
        let variables = self.frontend.environment.clone();
        Leases::new(Environment {
            login_variables: &login::SECRETS,
            withheld_variables: login::reserved_variables(&variables),
            variables,
            folder: self.state_file.with_added_extension("leases"),
            connect,
        })
    }

    async fn close(&self, leases: &Leases) {
        if !leases.are_open() {
            return;
        }
        let frontend = &self.frontend;
        match frontend.abort.run_until_cancelled(tokio::time::timeout(CLOSING_TIME, leases.close())).await {
            Some(Ok(failures)) => failures.into_iter().for_each(|failure| frontend.warn(failure)),
            Some(Err(_)) => frontend.warn("closing the ephemerals took too long; the next run closes what is left"),
            None => frontend.warn("closing the ephemerals was cut short; the next run closes what is left"),
        }
    }
}
