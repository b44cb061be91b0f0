//! Sending requests: failover, bounded retries, and turning replies into typed errors.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use reqwest::header::{CONTENT_LENGTH, CONTENT_TYPE, HeaderMap};
use tokio::sync::{Mutex, Semaphore};
use url::Url;

use super::auth::Session;
use super::error::root_cause;
use super::outside::is_loopback;
use super::tls::Verifier;
use super::{Credentials, Error, Json, JsonExt, Method, Request, Result, Trust, Upload};
use crate::model::Secrets;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// Longer than two of Proxmox's 30 s proxy hops, so that its own verdict arrives first.
const REPLY_TIMEOUT: Duration = Duration::from_secs(70);
/// Proxmox drops a connection after 5 idle seconds. Reusing one as it closes would lose a write's reply.
const IDLE_TIMEOUT: Duration = Duration::from_secs(3);
const RETRY_PAUSES: [Duration; 3] = [Duration::from_millis(50), Duration::from_millis(200), Duration::from_millis(600)];

#[derive(Clone)]
pub struct Settings {
    /// Nodes of one cluster, tried in turn.
    pub endpoints: Vec<Url>,
    pub credentials: Credentials,
    pub trust: Trust,
    /// How many requests may be under way at once.
    pub connections: usize,
}

struct Endpoint {
    /// Without a trailing slash.
    base: String,
    http: reqwest::Client,
    verifier: Arc<Verifier>,
}

pub struct Client {
    endpoints: Vec<Endpoint>,
    current: AtomicUsize,
    credentials: Credentials,
    session: Mutex<Option<Arc<Session>>>,
    slots: Semaphore,
    secrets: Secrets,
}

impl Endpoint {
    fn new(url: &Url, trust: &Trust) -> Result<Self> {
        let verifier = Verifier::new(trust)?;
        let mut builder = reqwest::Client::builder()
            .tls_backend_preconfigured(verifier.config()?)
            .user_agent(concat!("pxctl/", env!("CARGO_PKG_VERSION")))
            .http1_only()
            .redirect(reqwest::redirect::Policy::none())
            .connect_timeout(CONNECT_TIMEOUT)
            .pool_idle_timeout(IDLE_TIMEOUT);
        if is_loopback(url) {
            builder = builder.no_proxy();
        }
        let http = builder.build().map_err(|error| Error::other(root_cause(&error)))?;
        Ok(Self { base: url.as_str().trim_end_matches('/').to_owned(), http, verifier })
    }

    fn failure(&self, request: &Request, error: &reqwest::Error) -> Error {
        let (endpoint, cause) = (self.base.clone(), root_cause(error));
        match self.verifier.rejection() {
            _ if !error.is_connect() => Error::Unanswered { request: request.to_string(), cause },
            None => Error::Unreachable { endpoint, cause },
            Some(rejection) => Error::Untrusted {
                endpoint,
                cause: rejection.cause,
                fingerprint: rejection.fingerprint,
                pinned: self.verifier.is_pinned(),
            },
        }
    }
}

impl Client {
    pub fn new(settings: Settings, secrets: Secrets) -> Result<Self> {
        let endpoints = settings.endpoints.iter().map(|url| Endpoint::new(url, &settings.trust));
        let endpoints = endpoints.collect::<Result<Vec<_>>>()?;
        if endpoints.is_empty() {
            return Err(Error::other("no endpoint is given"));
        }
        secrets.add(settings.credentials.secret());
        Ok(Self {
            endpoints,
            current: AtomicUsize::new(0),
            credentials: settings.credentials,
            session: Mutex::default(),
            slots: Semaphore::new(settings.connections.max(1)),
            secrets,
        })
    }

    /// The endpoint in use.
    pub fn endpoint(&self) -> &str {
        &self.endpoints[self.current.load(Ordering::Relaxed)].base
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
        let endpoint = &self.endpoints[self.current.load(Ordering::Relaxed)];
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

    async fn authenticated(&self, request: &Request, upload: Option<&Upload>) -> Result<Json> {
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
        let repeatable = request.method == Method::GET || request.path == "/access/ticket";
        // Every endpoint gets one try before any pause.
        let mut pauses = std::iter::repeat_n(Duration::ZERO, self.endpoints.len() - 1).chain(RETRY_PAUSES);
        loop {
            let index = self.current.load(Ordering::Relaxed);
            let error = match self.attempt(&self.endpoints[index], request, upload, headers).await {
                Ok(envelope) => return Ok(envelope),
                Err(error) => error,
            };
            let silent = matches!(error, Error::Unreachable { .. } | Error::Unanswered { .. });
            if silent {
                let next = (index + 1) % self.endpoints.len();
                // Of the requests that fail together, only the first moves on.
                let _ = self.current.compare_exchange(index, next, Ordering::Relaxed, Ordering::Relaxed);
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
        let _slot = self.slots.acquire().await;
        let began = Instant::now();
        let reply = call.send().await.map_err(|error| to.failure(request, &error))?;
        let status = reply.status().as_u16();
        let phrase = reply.extensions().get::<hyper::ext::ReasonPhrase>();
        let phrase = phrase.map(|phrase| String::from_utf8_lossy(phrase.as_bytes()).into_owned());
        let body = reply.bytes().await.map_err(|error| to.failure(request, &error))?;
        tracing::debug!("{request}: {status} in {} ms", began.elapsed().as_millis());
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
