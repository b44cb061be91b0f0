//! What the calls to one provider share: its configuration, its cluster, and what earlier calls have shown.

use std::collections::{HashMap, HashSet};
use std::pin::pin;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use tokio_util::sync::CancellationToken;

use super::error::{CallError, Result};
use super::log::{Log, ResourceLog};
use super::names;
use super::restart::Member;
use super::wire::Properties;
use crate::engine::objects::{ObjectEngine, SharedCluster, cluster_settings};
use crate::engine::{Event, Frontend, Listener};
use crate::eval::cluster_block::SCHEMA;
use crate::model::{Secrets, Value};

/// What earlier calls have shown, by URN.
#[derive(Default)]
pub struct EarlierCalls {
    /// Read, and not yet compared.
    pub refreshed: HashSet<String>,
    pub imported: HashSet<String>,
    /// The guests of each component.
    pub guests: HashMap<String, Vec<Member>>,
}

/// One running provider.
pub struct Provider {
    pub log: Arc<Log>,
    pub secrets: Secrets,
    pub environment: Arc<HashMap<String, String>>,
    /// Cancelled by `Cancel`.
    pub cancelled: CancellationToken,
    cluster: SharedCluster,
    earlier_calls: Mutex<EarlierCalls>,
}

/// One call to the provider.
pub struct Call<'a> {
    pub provider: &'a Provider,
    /// Cancelled by `Cancel`, and when Pulumi stops waiting for the reply.
    pub interrupt: CancellationToken,
}

impl Call<'_> {
    /// Runs `work` for the resource with this URN, and interrupts it after the `seconds` of Pulumi's `customTimeouts`,
    /// where 0 is no limit. As after `Cancel`, the step under way ends, so that what it made is reported.
    pub async fn within<T>(&self, urn: &str, seconds: f64, work: impl Future<Output = T>) -> T {
        let Some(limit) = Duration::try_from_secs_f64(seconds).ok().filter(|limit| !limit.is_zero()) else {
            return work.await;
        };
        let mut work = pin!(work);
        if let Ok(outcome) = tokio::time::timeout(limit, &mut work).await {
            return outcome;
        }
        self.interrupt.cancel();
        let note =
            format!("its `customTimeouts` of {} is up, so no further step starts", humantime::format_duration(limit));
        ResourceLog { log: self.provider.log.clone(), urn: urn.to_owned() }.notice(Event::Note(&note));
        work.await
    }

    /// The engine, logging in the name of the resource with this URN.
    pub fn engine(&self, urn: &str) -> ObjectEngine<'_> {
        let provider = self.provider;
        let frontend = Frontend {
            environment: provider.environment.clone(),
            secrets: provider.secrets.clone(),
            // Pulumi has the lock and the history.
            person: String::new(),
            listener: Arc::new(ResourceLog { log: provider.log.clone(), urn: urn.to_owned() }),
            interrupt: self.interrupt.clone(),
            abort: CancellationToken::new(),
        };
        ObjectEngine { cluster: &provider.cluster, frontend }
    }
}

/// A stack's configuration is text, in which a list is JSON.
fn parsed(value: &Value) -> Value {
    let list = value.as_str().and_then(|text| serde_json::from_str(text).ok()).filter(serde_json::Value::is_array);
    list.map_or(value.clone(), |list| Value::from_json(&list).marked(value.marks))
}

/// A provider's configuration as the body of a `cluster` block.
fn cluster_body(properties: &Properties) -> Value {
    let own = properties.iter().filter(|(name, _)| !["version", "pluginDownloadURL"].contains(&name.as_str()));
    names::body(&SCHEMA, &own.map(|(name, value)| (name.clone(), parsed(value))).collect())
}

pub fn check_configuration(properties: &Properties) -> Result<()> {
    cluster_settings(&cluster_body(properties)).map(drop).map_err(|error| CallError::of(error, &SCHEMA))
}

/// The configuration with its credentials as secrets.
pub fn concealed(properties: &Properties) -> Properties {
    names::inputs(&SCHEMA, &Value::map(properties.clone()))
}

impl Provider {
    pub fn new(pulumi_address: Option<String>, environment: HashMap<String, String>) -> Self {
        let secrets = Secrets::default();
        let log = Arc::new(Log::new(secrets.clone()));
        if let Some(address) = pulumi_address {
            log.attach(address);
        }
        Self {
            log,
            secrets,
            cluster: SharedCluster::new(environment.get("PXCTL_CLAIM").cloned()),
            environment: Arc::new(environment),
            cancelled: CancellationToken::new(),
            earlier_calls: Mutex::default(),
        }
    }

    pub fn configure(&self, properties: &Properties) -> Result<()> {
        self.cluster.configure(&cluster_body(properties), &self.secrets).map_err(|error| CallError::of(error, &SCHEMA))
    }

    pub fn earlier_calls(&self) -> MutexGuard<'_, EarlierCalls> {
        self.earlier_calls.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
