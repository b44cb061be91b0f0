//! Staying connected while this client changes the certificates of nodes.
//!
//! A new certificate is trusted only if this client uploads it, or if the cluster names it over a connection that was
//! trusted before. An ordered one is known only once the node has it, so a connection is kept open from before the order.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use backon::{ConstantBuilder, Retryable};
use tokio_util::sync::CancellationToken;

use super::endpoint::Endpoint;
use super::tls::{AddedPins, RunTrust};
use super::{ApiErrorKind, Chain, Client, Error, Json, JsonExt, Method, Request, Result, Trust, Upid, route};

/// The certificate that the cluster's authority has signed for a node.
pub const OWN_CERTIFICATE: &str = "pve-ssl.pem";
/// The one that the node serves instead, if it has one.
pub const CUSTOM_CERTIFICATE: &str = "pveproxy-ssl.pem";

/// Well below the time after which an idle connection is closed, and the time that a node takes to restart its proxy.
const LOOK_INTERVAL: Duration = Duration::from_millis(400);
/// A node learns the others' fingerprints anew at most once a minute, and passes nothing on to them until it has.
const PEER_PATIENCE: Duration = Duration::from_secs(70);

/// A connection that serves one look at a time, so that a second is never opened.
type KeptConnection = Arc<tokio::sync::Mutex<Endpoint>>;

pub(super) struct NewCertificates {
    pub trust: RunTrust,
    /// By the node whose certificate is being ordered.
    connections: Mutex<HashMap<String, KeptConnection>>,
    /// By node: since when another node has been refusing its certificate.
    refused_since: Mutex<HashMap<String, Instant>>,
}

fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

fn info(node: &str) -> Request {
    Request::get(route!("/nodes/{}/certificates/info", node))
}

fn fingerprint<'a>(info: &'a Json, file: &str) -> Option<&'a str> {
    info.rows().iter().find(|row| row.text("filename") == Some(file))?.text("fingerprint")
}

impl NewCertificates {
    pub fn new(trust: Trust) -> Self {
        let trust = RunTrust { given: trust, added: AddedPins::default() };
        Self { trust, connections: Mutex::default(), refused_since: Mutex::default() }
    }

    fn may_wait_for_peer(&self, node: &str) -> bool {
        locked(&self.refused_since).entry(node.to_owned()).or_insert_with(Instant::now).elapsed() < PEER_PATIENCE
    }
}

impl Client {
    /// Runs `send`, which sends `request`, and repeats it if only a new certificate has kept it from arriving.
    pub(super) async fn across_new_certificates<F: Future<Output = Result<Json>>>(
        &self,
        request: &Request,
        send: impl Fn() -> F,
    ) -> Result<Json> {
        if request.method != Method::GET && request.path.contains("/certificates/") {
            Box::pin(self.prepare_for_new_certificate(request)).await?;
        }
        let mut has_caught_up = false;
        loop {
            let outcome = send().await;
            match &outcome {
                Err(Error::Untrusted { fingerprint, .. }) if !has_caught_up => {
                    has_caught_up = true;
                    if !Box::pin(self.is_announced(fingerprint)).await {
                        return outcome;
                    }
                }
                Err(Error::Api { kind: ApiErrorKind::PeerCertificateRefused, .. })
                    if request.node().is_some_and(|node| self.new_certificates.may_wait_for_peer(node)) =>
                {
                    tracing::info!("{request} waits for the cluster to learn of that node's new certificate");
                    tokio::time::sleep(LOOK_INTERVAL * 3).await;
                }
                _ => return outcome,
            }
        }
    }

    async fn prepare_for_new_certificate(&self, request: &Request) -> Result<()> {
        let Some(node) = request.node() else { return Ok(()) };
        let uploaded = request.params.iter().find(|(name, _)| name == "certificates");
        if let Some(chain) = uploaded.and_then(|(_, pem)| Chain::parse(pem).ok()) {
            self.new_certificates.trust.added.add(&chain.fingerprint());
        } else if request.method == Method::DELETE {
            let files = self.send_authenticated(&info(node), None).await?;
            fingerprint(&files["data"], OWN_CERTIFICATE).inspect(|own| self.new_certificates.trust.added.add(own));
        } else {
            // If this fails, the next look opens the connection. An order takes seconds.
            _ = self.look(node).await;
        }
        locked(&self.new_certificates.refused_since).remove(node);
        Ok(())
    }

    /// Asks for the node's custom certificate over the connection that is kept for that, and trusts it.
    async fn look(&self, node: &str) -> Result<()> {
        let connection = {
            let mut all = locked(&self.new_certificates.connections);
            if !all.contains_key(node) {
                let own = self.endpoints.leader().with_own_connection(&self.new_certificates.trust)?;
                all.insert(node.to_owned(), Arc::new(own.into()));
            }
            all[node].clone()
        };
        let (endpoint, request) = (connection.lock().await, info(node));
        // The connection may take a moment to be free again.
        let pauses = ConstantBuilder::new().with_delay(Duration::from_millis(50));
        let files = (|| self.send_to(&endpoint, &request)).retry(pauses).await?;
        fingerprint(&files, CUSTOM_CERTIFICATE).inspect(|custom| self.new_certificates.trust.added.add(custom));
        Ok(())
    }

    /// Whether the cluster says that an order has brought this certificate.
    async fn is_announced(&self, fingerprint: &str) -> bool {
        let nodes: Vec<String> = locked(&self.new_certificates.connections).keys().cloned().collect();
        for node in nodes {
            _ = self.look(&node).await;
        }
        self.new_certificates.trust.added.has(fingerprint)
    }

    /// Awaits `finished`, which is the end of `task`, an order. Its result gains the new fingerprint.
    pub(super) async fn follow_order(
        &self,
        task: &Upid,
        finished: impl Future<Output = Result<Vec<String>>>,
    ) -> Result<Vec<String>> {
        let ended = CancellationToken::new();
        // Dropping a look would close its connection, so each one is left to end.
        let watch = async {
            while !ended.is_cancelled() {
                _ = self.look(&task.node).await;
                ended.run_until_cancelled(tokio::time::sleep(LOOK_INTERVAL)).await;
            }
            _ = self.look(&task.node).await;
        };
        let wait = async {
            let _guard = ended.drop_guard_ref();
            finished.await
        };
        let (outcome, ()) = tokio::join!(wait, watch);
        locked(&self.new_certificates.connections).remove(&task.node);
        let mut warnings = outcome?;
        if let Some(new) = fingerprint(&self.send(&info(&task.node)).await.unwrap_or_default(), CUSTOM_CERTIFICATE) {
            warnings.push(format!("{} now has the fingerprint {new}, which whatever pins it has to get", task.node));
        }
        Ok(warnings)
    }
}
