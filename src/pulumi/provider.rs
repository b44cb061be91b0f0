//! What the calls to one provider share: its configuration, its connection, and what earlier calls have shown.

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};

use tokio::sync::OnceCell;
use tokio_util::sync::CancellationToken;

use super::fault::{Fault, Result};
use super::log::Log;
use super::names;
use super::resource::{ProviderState, Resource};
use super::restart::Member;
use super::rpc::CheckFailure;
use super::wire::Properties;
use crate::apply::{SharedLimits, await_own_tasks};
use crate::eval::{catalogue, parse_range};
use crate::model::{Key, KindMemory, Secrets, Value};
use crate::plan::given;
use crate::pve::{self, Client};
use crate::resource::Reader;
use crate::schema::{Attributes, Schema};

/// Steps, and requests to each endpoint, as the command line has by default.
pub const PARALLELISM: usize = 16;
/// The tasks that make a guest. It has no marker until they end.
const MAKERS: [&str; 4] = ["qmcreate", "qmclone", "vzcreate", "vzclone"];

pub struct Connection {
    pub client: Arc<Client>,
    /// The fingerprint of the cluster's root CA.
    pub cluster: String,
    reader: Reader,
    /// Holds one reading of every guest for all creates, which look there for what a killed run has left.
    guest_index: Mutex<Arc<Reader>>,
}

/// By URN.
#[derive(Default)]
pub struct Memory {
    /// Each resource that is to be deleted and then made anew: what it is, and what it will be.
    pub replacing: HashMap<String, (ProviderState, Resource)>,
    /// What each guest that was deleted for a replacement leaves to its successor, with its key.
    pub inheritances: HashMap<String, (Key, KindMemory)>,
    /// Read, and not yet compared.
    pub refreshed: HashSet<String>,
    pub imported: HashSet<String>,
    /// The guests of each component.
    pub guests: HashMap<String, Vec<Member>>,
    /// By volume instead. Calls whose guests each want a volume to themselves take turns, so the second sees the first.
    pub attaching: HashMap<Key, Arc<tokio::sync::Mutex<()>>>,
}

pub struct Provider {
    pub log: Arc<Log>,
    pub secrets: Secrets,
    pub environment: HashMap<String, String>,
    pub cancelled: CancellationToken,
    pub shared_limits: Arc<SharedLimits>,
    /// Proxmox stages edits of networks in one place, so only one call at a time may have any there.
    pub staging: tokio::sync::Mutex<()>,
    settings: OnceLock<Attributes>,
    connection: OnceCell<Connection>,
    memory: Mutex<Memory>,
}

fn cluster_schema() -> Result<&'static Schema> {
    catalogue()
        .find_map(|(name, schema)| (name == "cluster").then_some(schema))
        .ok_or(Fault::failed("there is no `cluster`"))
}

/// A stack's configuration is text, in which a list is JSON.
fn parsed(value: &Value) -> Value {
    let list = value.as_str().and_then(|text| serde_json::from_str(text).ok()).filter(serde_json::Value::is_array);
    list.map_or(value.clone(), |list| Value::from_json(&list).marked(value.marks))
}

/// The attributes of a provider's configuration.
pub fn settings(properties: &Properties) -> Result<Attributes> {
    let schema = cluster_schema()?;
    let own = properties.iter().filter(|(name, _)| !["version", "pluginDownloadURL"].contains(&name.as_str()));
    let (attributes, problems) =
        given::cluster(&names::body(schema, &own.map(|(name, value)| (name.clone(), parsed(value))).collect()));
    let failure = |problem: crate::schema::Problem| CheckFailure {
        property: names::property_path(schema, &problem.path),
        reason: [problem.message].into_iter().chain(problem.hint).collect::<Vec<_>>().join("; "),
    };
    if problems.is_empty() { Ok(attributes) } else { Err(Fault::Inputs(problems.into_iter().map(failure).collect())) }
}

/// The configuration with its credentials as secrets.
pub fn concealed(properties: &Properties) -> Result<Properties> {
    Ok(names::inputs(cluster_schema()?, &Value::map(properties.clone())))
}

impl Provider {
    pub fn new(engine: Option<String>, environment: HashMap<String, String>) -> Self {
        let secrets = Secrets::default();
        let log = Arc::new(Log::new(secrets.clone()));
        engine.into_iter().for_each(|address| log.attach(address));
        let (cancelled, shared_limits, staging, settings, connection, memory) = Default::default();
        Self { log, secrets, environment, cancelled, shared_limits, staging, settings, connection, memory }
    }

    pub fn configure(&self, properties: &Properties) -> Result<()> {
        let attributes = settings(properties)?;
        attributes
            .iter()
            .filter(|(path, _)| ["token", "password"].contains(&path.as_str()))
            .for_each(|(_, it)| self.secrets.add_marked(it));
        self.settings.set(attributes).map_err(|_| Fault::failed("this provider is configured already"))
    }

    pub fn memory(&self) -> MutexGuard<'_, Memory> {
        self.memory.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub async fn connection(&self) -> pve::Result<&Connection> {
        let connect = async || {
            let block =
                self.settings.get().ok_or_else(|| pve::Error::other("this provider has not been configured"))?;
            // The environment must not stand in for a setting that is merely not known yet.
            if block.values().any(|value| value.awaits().is_some()) {
                return Err(pve::Error::other("this provider's configuration is not known yet"));
            }
            let client = Arc::new(Client::new(
                crate::ephemeral::settings(block, &self.environment, PARALLELISM)?,
                self.secrets.clone(),
            )?);
            let listing = Arc::new(client.cluster().await?);
            let cluster = client.identity(&listing).await?;
            for node in listing.online_nodes() {
                match await_own_tasks(&client, node, |task| MAKERS.contains(&task.kind.as_str())).await {
                    Err(error) if !error.is_node_down() => return Err(error),
                    _ => {}
                }
            }
            let reader = Reader::new(client.clone(), listing, block.text("vmid_range").and_then(parse_range));
            Ok(Connection { client, cluster, guest_index: Mutex::new(Arc::new(reader.renewed(false))), reader })
        };
        self.connection.get_or_try_init(connect).await
    }
}

impl Connection {
    /// One that has read nothing but a fresh listing.
    pub async fn reader(&self) -> pve::Result<Reader> {
        self.reader.relist().await.map(|_| self.reader.renewed(false))
    }

    /// The same for a guest that is to be made.
    pub async fn creating_reader(&self) -> pve::Result<Reader> {
        let shared = self.guest_index.lock().unwrap_or_else(PoisonError::into_inner).clone();
        Ok(self.reader().await?.with_guest_index_of(&shared))
    }

    /// After a guest has gone or changed, whose marker or volumes a create must no longer find.
    pub fn forget_census(&self) {
        *self.guest_index.lock().unwrap_or_else(PoisonError::into_inner) = Arc::new(self.reader.renewed(false));
    }
}
