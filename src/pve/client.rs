//! Sending requests: logins, failover and bounded retries.

use std::collections::HashMap;
use std::sync::{Arc, PoisonError};
use std::time::{Duration, Instant};

use backon::{BackoffBuilder, ExponentialBuilder, Retryable};
use reqwest::header::{CONTENT_LENGTH, CONTENT_TYPE, HeaderMap};
use tokio::sync::{Mutex, OwnedSemaphorePermit, Semaphore};
use url::Url;

use super::auth::Session;
use super::endpoint::{Endpoint, Endpoints};
use super::new_certificates::NewCertificates;
use super::silence::{SLOW_FAILURE, SilentNodes};
use super::task_times::TaskTimes;
use super::{Credentials, Error, Json, Method, Request, Result, Trust, Upid, Upload};
use crate::model::Secrets;

/// Longer than two of Proxmox's 30 s proxy hops, so that its own verdict arrives first.
pub(super) const REPLY_TIMEOUT: Duration = Duration::from_secs(70);
/// A silent guest agent blocks one of its node's three workers for 3 s. This leaves one for everybody else.
const AGENT_CALLS_PER_NODE: usize = 2;
const RETRIES: ExponentialBuilder = ExponentialBuilder::new()
    .with_min_delay(Duration::from_millis(50))
    .with_factor(4.0)
    .with_max_delay(Duration::from_millis(600))
    .with_max_times(3);

/// How to reach a cluster and log in.
#[derive(Clone)]
pub struct Settings {
    /// Nodes of one cluster, tried in turn.
    pub endpoints: Vec<Url>,
    pub credentials: Credentials,
    pub trust: Trust,
    /// How many requests may be under way at once to each endpoint.
    pub connections: usize,
}

/// A connection to one cluster, through any of its endpoints.
pub struct Client {
    pub(super) endpoints: Endpoints,
    pub(super) task_times: TaskTimes,
    pub(super) new_certificates: NewCertificates,
    credentials: Credentials,
    session: Mutex<Option<Arc<Session>>>,
    agent_calls: std::sync::Mutex<HashMap<String, Arc<Semaphore>>>,
    silent_nodes: SilentNodes,
    secrets: Secrets,
}

impl Client {
    pub fn new(settings: Settings, secrets: Secrets) -> Result<Self> {
        let new_certificates = NewCertificates::new(settings.trust);
        let endpoints = Endpoints::new(&settings.endpoints, &new_certificates.trust, settings.connections)?;
        secrets.add(settings.credentials.secret());
        Ok(Self {
            endpoints,
            task_times: TaskTimes::default(),
            new_certificates,
            credentials: settings.credentials,
            session: Mutex::default(),
            agent_calls: std::sync::Mutex::default(),
            silent_nodes: SilentNodes::default(),
            secrets,
        })
    }

    /// The endpoint that gets the writes.
    pub fn endpoint(&self) -> &str {
        &self.endpoints.leader().base
    }

    /// The user, or the token's full ID.
    pub fn user(&self) -> &str {
        self.credentials.user()
    }

    pub fn secrets(&self) -> &Secrets {
        &self.secrets
    }

    /// A request without credentials to the endpoint's own port, outside the API.
    pub(super) fn request_outside_api(&self, method: Method, path: &str) -> reqwest::RequestBuilder {
        let endpoint = self.endpoints.leader();
        endpoint.http.request(method, format!("{}{path}", endpoint.base))
    }

    pub async fn get(&self, path: impl Into<String>) -> Result<Json> {
        self.send(&Request::get(path)).await
    }

    /// Returns the reply's `data`. A write is repeated only when it is certain that it did nothing.
    pub async fn send(&self, request: &Request) -> Result<Json> {
        let began = Instant::now();
        let reply = self.envelope(request).await.map(data)?;
        if let Some(task) = Upid::of_reply(&reply) {
            self.task_times.started(task, began.elapsed());
        }
        Ok(reply)
    }

    /// The whole reply, for the calls that put something beside `data`.
    pub async fn envelope(&self, request: &Request) -> Result<Json> {
        // This future is large, and would be part of that of every check and step.
        Box::pin(self.across_new_certificates(request, || self.send_authenticated(request, None))).await
    }

    pub async fn upload(&self, request: &Request, upload: &Upload) -> Result<Json> {
        self.across_new_certificates(request, || self.send_authenticated(request, Some(upload))).await.map(data)
    }

    /// Logs in if need be. Requests that begin together would each try a wrong password.
    pub(super) async fn log_in(&self) -> Result<()> {
        self.session(None).await.map(drop)
    }

    /// Tries once, at that endpoint only.
    pub(super) async fn send_to(&self, endpoint: &Endpoint, request: &Request) -> Result<Json> {
        self.send_once(endpoint, request, None, &self.session(None).await?.headers).await.map(data)
    }

    async fn agent_permit(&self, request: &Request) -> Option<OwnedSemaphorePermit> {
        let node = request.node().filter(|_| request.path.split('/').nth(5) == Some("agent"))?;
        let permits = {
            let mut all = self.agent_calls.lock().unwrap_or_else(PoisonError::into_inner);
            all.entry(node.to_owned()).or_insert_with(|| Arc::new(Semaphore::new(AGENT_CALLS_PER_NODE))).clone()
        };
        permits.acquire_owned().await.ok()
    }

    pub(super) async fn send_authenticated(&self, request: &Request, upload: Option<&Upload>) -> Result<Json> {
        let confirmed = self.credentials.with_confirmation(request);
        let request = confirmed.as_ref().unwrap_or(request);
        let _permit = self.agent_permit(request).await;
        let session = self.session(None).await?;
        match self.silent_nodes.watch(request, self.send_with_retries(request, upload, &session.headers)).await {
            Err(Error::Unauthorized { .. }) if matches!(self.credentials, Credentials::Password { .. }) => {
                let session = self.session(Some(&session)).await?;
                self.send_with_retries(request, upload, &session.headers).await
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
                let reply = self.send_with_retries(&self.credentials.login_request(), None, &HeaderMap::new()).await?;
                Session::of_login(&data(reply), &self.secrets)?
            }
        };
        Ok(slot.insert(Arc::new(session)).clone())
    }

    async fn send_with_retries(&self, request: &Request, upload: Option<&Upload>, auth: &HeaderMap) -> Result<Json> {
        if let Some(endpoint) = self.endpoints.direct(request) {
            match self.send_once(endpoint, request, upload, auth).await {
                Err(error) if !error.is_refusal() => {
                    tracing::info!("{} gets no more of the reads: {error}", endpoint.base);
                    self.endpoints.demote(endpoint);
                }
                outcome => return outcome,
            }
        }
        let send = || async {
            let leader = self.endpoints.leader();
            let outcome = self.send_once(leader, request, upload, auth).await;
            if matches!(outcome, Err(Error::Unreachable { .. } | Error::Unanswered { .. })) {
                self.endpoints.demote(leader);
            }
            outcome
        };
        // Every endpoint gets one try before any pause.
        let pauses = std::iter::repeat_n(Duration::ZERO, self.endpoints.all().len() - 1).chain(RETRIES.build());
        let mut began = Instant::now();
        let mut other_endpoints = self.endpoints.all().len() - 1;
        let is_worth_repeating = |error: &Error| {
            let took = std::mem::replace(&mut began, Instant::now()).elapsed();
            match error {
                _ if !is_safe_to_repeat(request, error) => false,
                // The node would be no quicker to answer through another endpoint.
                _ if error.is_node_down() => took < SLOW_FAILURE,
                // An endpoint that has stalled for that long is not asked again.
                _ if took >= REPLY_TIMEOUT => {
                    other_endpoints.checked_sub(1).map(|left| other_endpoints = left).is_some()
                }
                _ => true,
            }
        };
        send.retry(pauses).when(is_worth_repeating).await
    }

    async fn send_once(
        &self,
        endpoint: &Endpoint,
        request: &Request,
        upload: Option<&Upload>,
        auth: &HeaderMap,
    ) -> Result<Json> {
        let url = format!("{}/api2/json{}", endpoint.base, request.path);
        let start = |url: String| endpoint.http.request(request.method.clone(), url).headers(auth.clone());
        if let Some(upload) = upload {
            let (form, activity) = upload.form(&request.params)?;
            return tokio::select! {
                reply = endpoint.exchange(request, start(url).multipart(form)) => {
                    self.interpret(&endpoint.base, request, reply?)
                }
                () = activity.stalled_for(REPLY_TIMEOUT) => {
                    Err(Error::Unanswered { request: request.to_string(), cause: "the upload has stalled".to_owned() })
                }
            };
        }
        let call = if matches!(request.method, Method::POST | Method::PUT) {
            let form = request.form();
            let call = start(url).header(CONTENT_TYPE, "application/x-www-form-urlencoded");
            call.header(CONTENT_LENGTH, form.len()).body(form)
        } else if request.params.is_empty() {
            start(url)
        } else {
            start(format!("{url}?{}", request.form()))
        };
        let reply = endpoint.exchange(request, call.timeout(REPLY_TIMEOUT)).await?;
        self.interpret(&endpoint.base, request, reply)
    }
}

/// Whether sending `request` again after `error` cannot do anything twice.
fn is_safe_to_repeat(request: &Request, error: &Error) -> bool {
    match error {
        Error::Unreachable { .. } => true,
        Error::Unanswered { .. } => request.method == Method::GET || request.path == "/access/ticket",
        _ => error.is_node_down(),
    }
}

fn data(mut envelope: Json) -> Json {
    envelope.get_mut("data").map(Json::take).unwrap_or_default()
}
