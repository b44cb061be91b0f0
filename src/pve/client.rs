//! Sending requests: failover, bounded retries, and turning replies into typed errors.

use std::collections::HashMap;
use std::sync::{Arc, PoisonError};
use std::time::Duration;

use reqwest::header::{CONTENT_LENGTH, CONTENT_TYPE, HeaderMap};
use tokio::sync::{Mutex, OwnedSemaphorePermit, Semaphore};
use url::Url;

use super::auth::Session;
use super::endpoint::{Endpoint, Endpoints, Reply};
use super::task::Durations;
use super::{Credentials, Error, Json, JsonExt, Method, Request, Result, Trust, Upload};
use crate::model::Secrets;

/// Longer than two of Proxmox's 30 s proxy hops, so that its own verdict arrives first.
const REPLY_TIMEOUT: Duration = Duration::from_secs(70);
/// A silent guest agent blocks one of its node's three workers for 3 s. This leaves one for everybody else.
const AGENT_CALLS_PER_NODE: usize = 2;
const RETRY_PAUSES: [Duration; 3] = [Duration::from_millis(50), Duration::from_millis(200), Duration::from_millis(600)];

#[derive(Clone)]
pub struct Settings {
    /// Nodes of one cluster, tried in turn.
    pub endpoints: Vec<Url>,
    pub credentials: Credentials,
    pub trust: Trust,
    /// How many requests may be under way at once to each endpoint.
    pub connections: usize,
}

pub struct Client {
    pub(super) endpoints: Endpoints,
    pub(super) durations: Durations,
    credentials: Credentials,
    session: Mutex<Option<Arc<Session>>>,
    agent_calls: std::sync::Mutex<HashMap<String, Arc<Semaphore>>>,
    secrets: Secrets,
}

impl Client {
    pub fn new(settings: Settings, secrets: Secrets) -> Result<Self> {
        let endpoints = Endpoints::new(&settings.endpoints, &settings.trust, settings.connections)?;
        secrets.add(settings.credentials.secret());
        let (durations, session, agent_calls) = Default::default();
        Ok(Self { endpoints, durations, credentials: settings.credentials, session, agent_calls, secrets })
    }

    /// The endpoint that gets the writes.
    pub fn endpoint(&self) -> &str {
        &self.endpoints.leader().1.base
    }

    /// The user, or the token's full ID.
    pub fn user(&self) -> &str {
        self.credentials.user()
    }

    pub fn secrets(&self) -> &Secrets {
        &self.secrets
    }

    /// A request without credentials to the endpoint's own port, outside the API.
    pub(super) fn beside_api(&self, method: Method, path: &str) -> reqwest::RequestBuilder {
        let (_, endpoint) = self.endpoints.leader();
        endpoint.http.request(method, format!("{}{path}", endpoint.base))
    }

    pub async fn get(&self, path: impl Into<String>) -> Result<Json> {
        self.send(&Request::get(path)).await
    }

    /// Returns the reply's `data`. A write is repeated only when it is certain that it did nothing.
    pub async fn send(&self, request: &Request) -> Result<Json> {
        self.envelope(request).await.map(data)
    }

    /// The whole reply, for the calls that put something beside `data`.
    pub async fn envelope(&self, request: &Request) -> Result<Json> {
        self.authenticated(request, None).await
    }

    pub async fn upload(&self, request: &Request, upload: &Upload) -> Result<Json> {
        self.authenticated(request, Some(upload)).await.map(data)
    }

    /// Logs in if need be. Requests that begin together would each try a wrong password.
    pub(super) async fn log_in(&self) -> Result<()> {
        self.session(None).await.map(drop)
    }

    /// Tries once, at that endpoint only.
    pub(super) async fn ask(&self, endpoint: &Endpoint, request: &Request) -> Result<Json> {
        self.attempt(endpoint, request, None, &self.session(None).await?.headers).await.map(data)
    }

    async fn agent_turn(&self, request: &Request) -> Option<OwnedSemaphorePermit> {
        let node = request.node().filter(|_| request.path.split('/').nth(5) == Some("agent"))?;
        let turns = {
            let mut all = self.agent_calls.lock().unwrap_or_else(PoisonError::into_inner);
            all.entry(node.to_owned()).or_insert_with(|| Arc::new(Semaphore::new(AGENT_CALLS_PER_NODE))).clone()
        };
        turns.acquire_owned().await.ok()
    }

    async fn authenticated(&self, request: &Request, upload: Option<&Upload>) -> Result<Json> {
        let confirmed = self.credentials.confirmed(request);
        let request = confirmed.as_ref().unwrap_or(request);
        let _turn = self.agent_turn(request).await;
        let session = self.session(None).await?;
        match self.persist(request, upload, &session.headers).await {
            Err(Error::Unauthorized { .. }) if matches!(self.credentials, Credentials::Password { .. }) => {
                let session = self.session(Some(&session)).await?;
                self.persist(request, upload, &session.headers).await
            }
            outcome => outcome,
        }
    }

    /// The present session, or a new one if it is old or is the one that was `refused`.
    async fn session(&self, refused: Option<&Arc<Session>>) -> Result<Arc<Session>> {
        let mut slot = self.session.lock().await;
        let usable = |session: &&Arc<Session>| session.is_fresh() && !refused.is_some_and(|r| Arc::ptr_eq(r, session));
        if let Some(session) = slot.as_ref().filter(usable) {
            return Ok(session.clone());
        }
        let session = match &self.credentials {
            Credentials::Token { id, .. } => Session::of_token(id, self.credentials.secret())?,
            Credentials::Password { .. } => {
                let reply = self.persist(&self.credentials.login_request(), None, &HeaderMap::new()).await?;
                Session::of_login(&data(reply), &self.secrets)?
            }
        };
        Ok(slot.insert(Arc::new(session)).clone())
    }

    async fn persist(&self, request: &Request, upload: Option<&Upload>, headers: &HeaderMap) -> Result<Json> {
        if let Some((index, endpoint)) = self.endpoints.shortcut(request) {
            match self.attempt(endpoint, request, upload, headers).await {
                // The ticket has expired, or Proxmox has answered as it would through any node.
                outcome @ (Ok(_) | Err(Error::Unauthorized { .. } | Error::Api { status: ..595, .. })) => {
                    return outcome;
                }
                Err(error) => {
                    tracing::info!("{} gets no more of the reads: {error}", endpoint.base);
                    self.endpoints.demote(index);
                }
            }
        }
        let repeatable = request.method == Method::GET || request.path == "/access/ticket";
        // Every endpoint gets one try before any pause.
        let mut pauses = std::iter::repeat_n(Duration::ZERO, self.endpoints.all().len() - 1).chain(RETRY_PAUSES);
        loop {
            let (index, endpoint) = self.endpoints.leader();
            let error = match self.attempt(endpoint, request, upload, headers).await {
                Ok(envelope) => return Ok(envelope),
                Err(error) => error,
            };
            let silent = matches!(error, Error::Unreachable { .. } | Error::Unanswered { .. });
            if silent {
                self.endpoints.demote(index);
            }
            let harmless = matches!(error, Error::Unreachable { .. }) || error.is_node_down() || (silent && repeatable);
            match pauses.next().filter(|_| harmless) {
                Some(pause) => tokio::time::sleep(pause).await,
                None => return Err(error),
            }
        }
    }

    async fn attempt(
        &self,
        to: &Endpoint,
        request: &Request,
        upload: Option<&Upload>,
        auth: &HeaderMap,
    ) -> Result<Json> {
        let url = format!("{}/api2/json{}", to.base, request.path);
        let start = |url: String| to.http.request(request.method.clone(), url).headers(auth.clone());
        let call = if let Some(upload) = upload {
            let (content_type, length, body) = upload.body(&request.params).await?;
            start(url).header(CONTENT_TYPE, content_type).header(CONTENT_LENGTH, length).body(body)
        } else if matches!(request.method, Method::POST | Method::PUT) {
            let form = request.form();
            let call = start(url).header(CONTENT_TYPE, "application/x-www-form-urlencoded");
            call.header(CONTENT_LENGTH, form.len()).body(form).timeout(REPLY_TIMEOUT)
        } else {
            let url = if request.params.is_empty() { url } else { format!("{url}?{}", request.form()) };
            start(url).timeout(REPLY_TIMEOUT)
        };
        let Reply { status, phrase, body } = to.exchange(request, call).await?;
        let envelope: Json = serde_json::from_slice(&body).unwrap_or_default();
        if status == 200 {
            let envelope = Some(envelope).filter(|envelope| envelope.get("data").is_some());
            return envelope.ok_or_else(|| Error::other(format!("{} does not answer as Proxmox VE does", to.base)));
        }
        let message = self.secrets.scrub(&refusal(status, phrase, &envelope));
        Err(match status {
            401 => Error::Unauthorized { endpoint: to.base.clone(), user: self.user().to_owned() },
            502..=504 | 596..=599 => Error::Unanswered { request: request.to_string(), cause: message },
            _ => Error::Api { request: request.to_string(), status, message },
        })
    }
}

fn data(mut envelope: Json) -> Json {
    envelope.get_mut("data").map(Json::take).unwrap_or_default()
}

/// Recent versions put the text in the body, older ones only in the reason phrase.
fn refusal(status: u16, phrase: Option<String>, envelope: &Json) -> String {
    let summary = envelope.text("message").map(str::to_owned).or(phrase).filter(|text| !text.trim().is_empty());
    let mut message = summary.map_or_else(|| format!("HTTP status {status}"), |text| text.trim().to_owned());
    for (name, text) in envelope.get("errors").and_then(Json::as_object).into_iter().flatten() {
        let text = text.as_text().unwrap_or_default();
        message += &format!(" {name}: {}.", text.split_whitespace().collect::<Vec<_>>().join(" "));
    }
    message
}
