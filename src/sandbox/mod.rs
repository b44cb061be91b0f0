//! A simulated Proxmox VE cluster that speaks the real API over real HTTPS.
//!
//! It shares no code with the client, so that a mistake in one cannot hide the same mistake in the other.
//! `docs/sandbox.md` is its manual.

mod api;
mod calendar;
mod capture;
mod copy;
mod download;
mod dump;
mod error;
mod faults;
mod folder;
mod generate;
mod hooks;
mod http;
mod image_factory;
mod inspector;
mod jobs;
mod locks;
mod oci;
mod ova;
mod schema;
mod simulation;
mod state;
#[cfg(test)]
mod tests;
mod text;

use std::io;
use std::net::{Ipv4Addr, SocketAddr};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use tokio::net::TcpListener;
use tokio::task::JoinHandle;

pub use self::capture::{Read, Recording, Reply, Source, SourceError};
pub use self::copy::Original;
use self::folder::Folder;
use self::simulation::Simulation;
use self::state::Cluster;
pub use self::state::Power;

/// As many as a real cluster is known to bear.
const MOST_NODES: u8 = 64;

/// How a sandbox is set up.
#[derive(Clone)]
pub struct Options {
    pub listen: SocketAddr,
    /// How many nodes a new cluster has. One loaded from `folder` keeps its own.
    pub nodes: u8,
    /// The version of Proxmox VE: 8 or 9.
    pub major: u8,
    /// Added to every API request.
    pub latency: Duration,
    /// How long every task runs.
    pub task_time: Duration,
    /// A file to append one line of JSON to for each API request.
    pub log: Option<PathBuf>,
    /// Where to keep the cluster between runs. Without it, the cluster lives in memory.
    pub folder: Option<PathBuf>,
    /// The cluster to start as a copy of. It decides the nodes and the version.
    pub original: Option<Original>,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            listen: (Ipv4Addr::LOCALHOST, 0).into(),
            nodes: 3,
            major: 9,
            latency: Duration::ZERO,
            task_time: Duration::ZERO,
            log: None,
            folder: None,
            original: None,
        }
    }
}

/// How a client logs in.
#[derive(Clone)]
pub enum Login {
    /// `user@realm!name=secret`
    Token(String),
    /// The password is a ticket, which serves as one whatever the user's own has been changed to.
    Password { user: String, password: String },
}

/// A running sandbox. It serves until it is stopped or its runtime ends.
pub struct Server {
    /// `https://127.0.0.1:PORT`
    pub endpoint: String,
    /// `root@pam!sandbox=SECRET`, or in a copy the token that its capture was made with, under a new secret.
    pub token: String,
    /// That of `root@pam`, or in a copy that of whoever made its capture.
    pub login: Login,
    /// The SHA-256 of the server's certificate, as `AA:BB:…`.
    pub fingerprint: String,
    simulation: Arc<Simulation>,
    listener: JoinHandle<Option<()>>,
}

/// Starts a sandbox on the current runtime.
pub async fn start(mut options: Options) -> io::Result<Server> {
    let invalid = |problem: String| Err(io::Error::new(io::ErrorKind::InvalidInput, problem));
    if let Some(original) = &options.original {
        options.major = original.recording.major();
    }
    if !matches!(options.major, 8 | 9) {
        return invalid(format!("the sandbox simulates Proxmox VE 8 or 9, not {}", options.major));
    }
    if !(1..=MOST_NODES).contains(&options.nodes) {
        return invalid(format!("a sandbox has 1 to {MOST_NODES} nodes, not {}", options.nodes));
    }
    let mut notation = schema::Notation::new(options.major);
    let router = api::Router::new(&mut notation).map_err(io::Error::other)?;
    let mut cluster = Cluster::new(options.major, &mut notation).map_err(io::Error::other)?;
    let mut folder = match &options.folder {
        Some(path) => Some(Folder::open(path, &mut cluster).await?),
        None => None,
    };
    let source = options.original.as_ref().and_then(|original| original.source.clone());
    if let Some(original) = options.original.take() {
        original.load_into(&mut cluster)?;
    }
    capture::recall(&mut cluster);
    cluster.boot(options.nodes);
    api::add_built_in_entries(&mut cluster);
    cluster.conditions.latency = options.latency;
    cluster.conditions.task_time = options.task_time;
    let login = copy::issue_login(&mut cluster).unwrap_or_else(|| {
        let user = state::access::ROOT.to_owned();
        Login::Password { password: cluster.access.issue_ticket(&user).ticket, user }
    });
    let token = match &login {
        Login::Token(token) => token.clone(),
        Login::Password { .. } => cluster.access.issue_sandbox_token(),
    };
    let (acceptor, fingerprint) = http::tls::set_up(&mut cluster, options.listen.ip())?;
    if let Some(folder) = &mut folder {
        folder.compact(&mut cluster)?;
    }
    let log = options.log.as_deref().map(http::RequestLog::open).transpose()?;

    let socket = TcpListener::bind(options.listen).await;
    let socket = socket
        .map_err(|error| io::Error::new(error.kind(), format!("cannot listen on {}: {error}", options.listen)))?;
    let mut address = socket.local_addr()?;
    if address.ip().is_unspecified() {
        address.set_ip(Ipv4Addr::LOCALHOST.into());
    }
    let simulation = Arc::new(Simulation::new(cluster, folder, router, log, token.clone(), source));
    let port = http::Port { simulation: simulation.clone(), acceptor, node: None };
    let listener = simulation.spawn(http::serve(port, socket));
    let endpoint = format!("https://{address}");
    Ok(Server { endpoint, token, login, fingerprint, simulation, listener })
}

impl Server {
    /// Ends all work of a sandbox that has no folder, without waiting for its port to close.
    pub fn abandon(&self) {
        // Only saving a folder can fail.
        self.simulation.stop().ok();
    }

    /// Closes the port and every connection, and releases the folder.
    pub async fn stop(self) -> io::Result<()> {
        let saved = self.simulation.stop();
        self.listener.await?;
        saved
    }
}
