//! A workspace connected to its cluster, with whatever had to be opened for that, and closing it all again.

use std::sync::Arc;
use std::time::Duration;

use super::console::Console;
use super::failure::{Failure, Result};
use super::memory::make_folder;
use super::progress::Progress;
use super::workspace::{SANDBOX, Workspace};
use crate::apply::{Applier, ApplierInputs};
use crate::ephemeral::{Connector, Environment, Leases};
use crate::eval::{Values, parse_range};
use crate::model::Digests;
use crate::plan::{self, Approval, Context, Options, Plan, Records};
use crate::pve::Client;
use crate::render::Heading;
use crate::resource::Reader;
use crate::sandbox;
use crate::schema::Attributes;
use crate::state::{Header, Store};

/// How long closing ephemerals may take. What is left open is closed by the next run.
const CLOSING_TIME: Duration = Duration::from_secs(15);

pub struct Session<'a> {
    pub console: &'a Console,
    pub workspace: &'a Workspace,
    pub leases: &'a Leases,
    pub client: Arc<Client>,
    pub reader: Reader,
    /// The fingerprint of the cluster's root CA.
    pub cluster: String,
    pub progress: Arc<Progress>,
}

/// All that is needed to connect.
pub struct Line<'a> {
    workspace: &'a Workspace,
    leases: &'a Leases,
    connect: Connector,
    sandbox: Option<Attributes>,
}

/// Connects, runs `work`, and closes what was opened, however that ends.
pub async fn with_session<T>(
    console: &Console,
    workspace: &Workspace,
    work: impl AsyncFnOnce(&mut Session) -> Result<T>,
) -> Result<T> {
    with_line(console, workspace, async |line| {
        work(&mut console.interruptible(Session::open(console, line)).await??).await
    })
    .await
}

/// The same for `work` that connects by itself.
pub async fn with_line<T>(
    console: &Console,
    workspace: &Workspace,
    work: impl AsyncFnOnce(&Line) -> Result<T>,
) -> Result<T> {
    console.catch_signals();
    let server = match workspace.place.sandbox {
        true => Some(start_sandbox(workspace).await?),
        false => None,
    };
    let fixed = server.as_ref().map(|server| {
        let mut block = Attributes::default();
        block.set("endpoint", crate::model::Value::list([server.endpoint.as_str().into()]));
        block.set("fingerprint", crate::model::Value::list([server.fingerprint.as_str().into()]));
        block.set("username", "root@pam");
        block.set("password", server.root_ticket.as_str());
        block
    });
    let (environment, secrets, connections) =
        (console.environment.clone(), console.secrets.clone(), workspace.parallelism);
    let sandbox = fixed.clone();
    let connect: Connector = Arc::new(move |block| {
        Client::new(
            crate::ephemeral::settings(fixed.as_ref().unwrap_or(block), &environment, connections)?,
            secrets.clone(),
        )
    });
    let folder = workspace.file.with_added_extension("leases");
    let leases =
        Leases::new(Environment { environment: console.environment.clone(), folder, connect: connect.clone() });
    let run = async { work(&Line { workspace, leases: &leases, connect, sandbox }).await };
    let outcome = console.abort.run_until_cancelled(Box::pin(run)).await.unwrap_or_else(|| Err(Failure::interrupted()));
    if leases.are_open() {
        close(console, &leases).await;
    }
    if let Some(server) = server {
        server.stop().await.map_err(|error| Failure::io("save the sandbox in", &workspace.folder, error))?;
    }
    outcome
}

async fn close(console: &Console, leases: &Leases) {
    match console.abort.run_until_cancelled(tokio::time::timeout(CLOSING_TIME, leases.close())).await {
        Some(Ok(failures)) => failures.into_iter().for_each(|failure| console.warn(failure)),
        Some(Err(_)) => console.warn("closing the ephemerals took too long; the next run closes what is left"),
        None => console.warn("closing the ephemerals was cut short; the next run closes what is left"),
    }
}

async fn start_sandbox(workspace: &Workspace) -> Result<sandbox::Server> {
    let folder = workspace.folder.join(SANDBOX);
    let failed = |error| Failure::io("start the sandbox in", &folder, error);
    make_folder(&workspace.folder).map_err(failed)?;
    workspace.stack.sandbox.iter().try_for_each(|it| std::fs::create_dir_all(&it.secret_files)).map_err(failed)?;
    sandbox::start(sandbox::Options { folder: Some(folder.clone()), ..Default::default() }).await.map_err(failed)
}

impl Line<'_> {
    /// The attributes of the `cluster` block, or those that reach the sandbox.
    pub async fn block(&self) -> Result<Attributes> {
        let mut block = Values::new(&self.workspace.stack, true).connection(self.leases).await?;
        if let Some(mut sandbox) = self.sandbox.clone() {
            sandbox.extend(block.remove_entry("vmid_range"));
            return Ok(sandbox);
        }
        match block.values().find_map(|value| value.awaits()) {
            Some(awaits) => Err(Failure::new(format!("the `cluster` block needs {awaits}, which has no value"))),
            None => Ok(block),
        }
    }
}

impl<'a> Session<'a> {
    async fn open(console: &'a Console, line: &Line<'a>) -> Result<Self> {
        let (Line { workspace, leases, connect, .. }, block) = (line, line.block().await?);
        let client = Arc::new(connect(&block)?);
        let listing = Arc::new(client.cluster().await?);
        let cluster = client.identity(&listing).await?;
        leases.sweep().await.into_iter().for_each(|failure| console.warn(failure));
        let reader = Reader::new(client.clone(), listing, block.text("vmid_range").and_then(parse_range));
        Ok(Self {
            console,
            workspace,
            leases,
            client,
            reader,
            cluster,
            progress: Arc::new(Progress::new(console.secrets.clone(), console.events())),
        })
    }

    /// Forgets all that has been read of the cluster.
    pub async fn refresh(&mut self) -> Result<()> {
        self.console.interruptible(self.reader.relist()).await??;
        self.reader = self.reader.renewed(false);
        Ok(())
    }

    pub fn engine<'e>(&'e self, store: &'e Store, header: &'e Header, digests: &'e Digests) -> Applier<'e> {
        let (watcher, interrupt) = (self.progress.clone(), self.console.interrupt.clone());
        let parallelism = self.workspace.parallelism;
        Applier::new(ApplierInputs {
            client: &self.client,
            reader: &self.reader,
            store,
            header,
            digests,
            watcher,
            interrupt,
            parallelism,
            shared_limits: Arc::default(),
        })
    }

    pub async fn plan(&self, ledger: &Ledger<'_>, options: &Options, destroy: bool) -> Result<(Plan, Values<'a>)> {
        let Ledger { header, records, digests } = *ledger;
        let context = Context { reader: &self.reader, header, records, digests, options };
        let stack = &self.workspace.stack;
        let mut values = if destroy { Values::for_destruction(stack) } else { Values::new(stack, false) };
        let plan = match destroy {
            true => {
                self.console.interruptible(plan::plan_destruction(&context, stack, &self.workspace.survey)).await??
            }
            false => self.console.interruptible(plan::plan(&context, &mut values, self.leases)).await??,
        };
        let removed = plan.changes.iter().filter(|change| change.is_removal()).count();
        if removed < plan.changes.len() {
            let owned = records.iter().count();
            self.workspace.refuse_namesake(owned, owned.saturating_sub(removed))?;
        }
        Ok((plan, values))
    }

    /// The code to show with a plan that lacks a consent.
    pub fn approval(&self, plan: &Plan) -> Option<Approval> {
        plan.lacks_consent().then(|| Approval::of(plan, &self.cluster, &self.console.secrets))?
    }

    pub fn heading(&self, round: usize) -> Heading {
        let url = url::Url::parse(self.client.endpoint()).ok();
        let host = url.as_ref().and_then(url::Url::host_str).filter(|_| !self.workspace.place.sandbox);
        Heading { host: host.unwrap_or("the sandbox").to_owned(), version: self.reader.cluster().version, round }
    }
}

/// What a plan needs of the state.
#[derive(Clone, Copy)]
pub struct Ledger<'a> {
    pub header: &'a Header,
    pub records: &'a Records,
    pub digests: &'a Digests,
}
