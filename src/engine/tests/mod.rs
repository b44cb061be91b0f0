//! The engine by itself, against a sandbox in this process.

mod consents;
mod growth;

use std::cell::Cell;
use std::io;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::sync::Arc;

use async_trait::async_trait;
use tempfile::TempDir;
use tokio_util::sync::CancellationToken;

use super::*;
use crate::eval::Variables;
use crate::plan::{Consents, Plan};
use crate::sandbox::{self, Server};

struct Silence;

impl Listener for Silence {
    fn notice(&self, _: Event) {}
}

fn frontend() -> Frontend {
    Frontend {
        environment: Arc::default(),
        secrets: Default::default(),
        person: "test".to_owned(),
        listener: Arc::new(Silence),
        interrupt: CancellationToken::new(),
        abort: CancellationToken::new(),
    }
}

/// One sandbox that outlasts every use case.
#[async_trait(?Send)]
impl Simulator for Server {
    async fn start(&self, _: &Path) -> io::Result<Simulation> {
        Ok(Simulation::borrowing(self))
    }
}

/// Approves every plan, and answers every question with the same consents.
#[derive(Default)]
struct Agreeable {
    consents: Consents,
    approvals: Cell<usize>,
}

#[async_trait(?Send)]
impl Approver for Agreeable {
    fn show(&self, _: &Proposal) {}

    fn can_consent(&self) -> bool {
        true
    }

    async fn ask_for_consents(&self, _: &Plan) -> Result<Consents> {
        Ok(self.consents.clone())
    }

    async fn approve(&self, _: &Plan) -> Result<Decision> {
        self.approvals.set(self.approvals.get() + 1);
        Ok(Decision::Approved)
    }
}

struct Lab {
    folder: TempDir,
    server: Rc<Server>,
}

impl Lab {
    async fn new() -> Self {
        let folder = TempDir::new().unwrap();
        let options = sandbox::Options { log: Some(folder.path().join("requests")), ..Default::default() };
        Self { server: Rc::new(sandbox::start(options).await.unwrap()), folder }
    }

    fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    /// Opens the stack of this name, with this manifest.
    fn open_with(&self, frontend: &Frontend, name: &str, manifest: &str) -> Workspace {
        let path = self.path(&format!("{name}.yaml"));
        std::fs::write(&path, manifest).unwrap();
        let manifests = Manifests {
            paths: vec![path],
            buffers: Default::default(),
            inputs: Default::default(),
            variables: Variables::Required,
        };
        let simulator = Some(self.server.clone() as Rc<dyn Simulator>);
        Workspace::open(
            frontend,
            StackSpec { manifests, name: None, state: StateSpec::Default, simulator, parallelism: 4, connections: 4 },
        )
        .unwrap()
    }

    fn open(&self, name: &str, manifest: &str) -> Workspace {
        self.open_with(&frontend(), name, manifest)
    }

    async fn applied(&self, name: &str, manifest: &str) -> Workspace {
        let workspace = self.open(name, manifest);
        let outcome = workspace.apply(&ApplyRequest::default(), &Agreeable::default()).await.unwrap();
        assert_eq!(outcome.status(), ApplyStatus::Done);
        workspace
    }

    /// How many requests that could change something the cluster has had.
    fn writes(&self) -> usize {
        let log = std::fs::read_to_string(self.path("requests")).unwrap();
        let requests = log.lines().map(|line| serde_json::from_str::<serde_json::Value>(line).unwrap());
        let is_write = |request: &serde_json::Value| {
            request["method"].as_str().unwrap() != "GET"
                && !request["path"].as_str().unwrap().ends_with("/access/ticket")
        };
        requests.filter(is_write).count()
    }
}
