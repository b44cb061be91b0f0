//! Messages for the user. They go through the engine's log, since it takes anything on stderr for a fault.

use std::collections::HashSet;
use std::sync::{Arc, Mutex, OnceLock, PoisonError};
use std::time::Duration;

use tokio::sync::{mpsc, oneshot};
use tonic::transport::{Channel, Endpoint};

use super::fault::wording;
use super::rpc::engine_client::EngineClient;
use super::rpc::{LogRequest, LogSeverity};
use crate::apply::{Event, Watcher};
use crate::model::Secrets;

/// An engine that does not take a message in this time holds nothing up any longer.
const PATIENCE: Duration = Duration::from_secs(5);

enum Item {
    Message(LogRequest),
    Barrier(oneshot::Sender<()>),
}

pub struct Log {
    queue: mpsc::UnboundedSender<Item>,
    address: Arc<OnceLock<String>>,
    secrets: Secrets,
    /// Each call plans anew, and would repeat what the one before it has said.
    said: Mutex<HashSet<(String, String)>>,
}

/// A connection that is made when it is first used.
pub fn channel(address: &str) -> Option<Channel> {
    Some(Endpoint::from_shared(format!("http://{address}")).ok()?.connect_lazy())
}

impl Log {
    pub fn new(secrets: Secrets) -> Self {
        let ((queue, mut items), address) = (mpsc::unbounded_channel(), Arc::new(OnceLock::<String>::new()));
        let known = address.clone();
        tokio::spawn(async move {
            let mut engine = None;
            while let Some(item) = items.recv().await {
                engine = engine.or_else(|| channel(known.get()?).map(EngineClient::new));
                match (item, &mut engine) {
                    (Item::Message(message), Some(engine)) => {
                        _ = tokio::time::timeout(PATIENCE, engine.log(message)).await
                    }
                    (Item::Message(_), None) => {}
                    (Item::Barrier(passed), _) => _ = passed.send(()),
                }
            }
        });
        Self { queue, address, secrets, said: Mutex::default() }
    }

    pub fn attach(&self, address: String) {
        _ = self.address.set(address);
    }

    fn send(&self, severity: LogSeverity, urn: &str, text: &str, ephemeral: bool) {
        let (message, urn) = (wording(text, &self.secrets), urn.to_owned());
        if ephemeral || self.said.lock().unwrap_or_else(PoisonError::into_inner).insert((urn.clone(), message.clone()))
        {
            _ = self.queue.send(Item::Message(LogRequest {
                severity: severity.into(),
                message,
                urn,
                stream_id: 0,
                ephemeral,
            }));
        }
    }

    pub fn note(&self, urn: &str, text: &str) {
        self.send(LogSeverity::Info, urn, text, false);
    }

    pub fn warn(&self, urn: &str, text: &str) {
        self.send(LogSeverity::Warning, urn, text, false);
    }

    /// Waits until all that has been said is with the engine.
    pub async fn flush(&self) {
        let (barrier, passed) = oneshot::channel();
        _ = self.queue.send(Item::Barrier(barrier));
        _ = tokio::time::timeout(PATIENCE, passed).await;
    }
}

/// Shows an apply's steps as the status of one resource.
pub struct Status {
    pub log: Arc<Log>,
    pub urn: String,
}

impl Watcher for Status {
    fn notice(&self, event: Event) {
        match event {
            Event::Doing { what, .. } => self.log.send(LogSeverity::Info, &self.urn, what, true),
            Event::Warning { text, .. } => self.log.warn(&self.urn, text),
            Event::Progress { .. } | Event::Done { .. } | Event::Stopped { .. } => {}
        }
    }
}
