//! Messages for the user. They go through Pulumi's log, since it takes anything on stderr for a fault.

use std::collections::HashSet;
use std::sync::{Arc, Mutex, OnceLock, PoisonError};
use std::time::Duration;

use tokio::sync::{mpsc, oneshot};
use tonic::transport::{Channel, Endpoint};

use super::rpc::engine_client::EngineClient;
use super::rpc::{LogRequest, LogSeverity};
use super::wording::{Pulumi, reasons, wording};
use crate::apply;
use crate::engine::{Event, Listener};
use crate::model::Secrets;
use crate::render::note_text;

/// If Pulumi does not take a message in this time, it holds nothing up any longer.
const TIMEOUT: Duration = Duration::from_secs(5);

enum Item {
    Message(LogRequest),
    Barrier(oneshot::Sender<()>),
}

/// Sends messages to Pulumi in their order, without making the sender wait.
pub struct Log {
    queue: mpsc::UnboundedSender<Item>,
    address: Arc<OnceLock<String>>,
    secrets: Secrets,
    /// Each call plans anew, and would repeat what the one before it has said.
    logged: Mutex<HashSet<(String, String)>>,
}

/// A connection that is made when it is first used.
pub fn channel(address: &str) -> Option<Channel> {
    Some(Endpoint::from_shared(format!("http://{address}")).ok()?.connect_lazy())
}

impl Log {
    pub fn new(secrets: Secrets) -> Self {
        let (queue, mut items) = mpsc::unbounded_channel();
        let address = Arc::new(OnceLock::<String>::new());
        let known = address.clone();
        tokio::spawn(async move {
            let mut pulumi = None;
            while let Some(item) = items.recv().await {
                pulumi = pulumi.or_else(|| channel(known.get()?).map(EngineClient::new));
                match (item, &mut pulumi) {
                    (Item::Message(message), Some(pulumi)) => {
                        _ = tokio::time::timeout(TIMEOUT, pulumi.log(message)).await
                    }
                    (Item::Message(_), None) => {}
                    (Item::Barrier(passed), _) => _ = passed.send(()),
                }
            }
        });
        Self { queue, address, secrets, logged: Mutex::default() }
    }

    pub fn attach(&self, address: String) {
        _ = self.address.set(address);
    }

    fn request(&self, severity: LogSeverity, urn: &str, text: &str) -> LogRequest {
        let message = wording(text, &self.secrets);
        LogRequest { severity: severity.into(), message, urn: urn.to_owned(), stream_id: 0, ephemeral: false }
    }

    fn send_once(&self, request: LogRequest) {
        let entry = (request.urn.clone(), request.message.clone());
        if self.logged.lock().unwrap_or_else(PoisonError::into_inner).insert(entry) {
            _ = self.queue.send(Item::Message(request));
        }
    }

    pub fn note(&self, urn: &str, text: &str) {
        self.send_once(self.request(LogSeverity::Info, urn, text));
    }

    pub fn warn(&self, urn: &str, text: &str) {
        self.send_once(self.request(LogSeverity::Warning, urn, text));
    }

    /// Shows what is being done to a resource, until the next such message.
    fn status(&self, urn: &str, text: &str) {
        _ = self
            .queue
            .send(Item::Message(LogRequest { ephemeral: true, ..self.request(LogSeverity::Info, urn, text) }));
    }

    /// Waits until all that has been said is with Pulumi.
    pub async fn flush(&self) {
        let (barrier, passed) = oneshot::channel();
        _ = self.queue.send(Item::Barrier(barrier));
        _ = tokio::time::timeout(TIMEOUT, passed).await;
    }
}

/// Logs the engine's events in the name of one resource.
pub struct ResourceLog {
    pub log: Arc<Log>,
    pub urn: String,
}

impl Listener for ResourceLog {
    fn notice(&self, event: Event) {
        let Self { log, urn } = self;
        match event {
            Event::Step(apply::Event::Doing { what, .. }) => log.status(urn, what),
            Event::Step(apply::Event::Warning { text, .. }) => log.warn(urn, text),
            Event::Warning(warning) => log.warn(urn, &warning.message),
            Event::Note(text) => log.note(urn, text),
            Event::PlanNote(note) => log.note(urn, &note_text(note, &Pulumi)),
            Event::Forgotten(reason) => log.warn(urn, &reasons([reason])),
            _ => {}
        }
    }
}
