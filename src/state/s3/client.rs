//! Signed requests for the objects in one stack's folder of a bucket.

use std::time::Duration;

use backon::{ExponentialBuilder, Retryable};
use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;
use md5::{Digest, Md5};
use reqwest::StatusCode;
use rusty_s3::Method;

use super::Bucket;
use super::login::Login;
use super::reply::{Listed, Reply};
use crate::pve::{ExternalServers, is_loopback};
use crate::state::{Error, Result};

/// How long a signature is good for.
const SIGNATURE_SECONDS: u64 = 900;
/// A conditional write is small, and has to be tried again well within a lease.
const CONDITIONAL_TIMEOUT: Duration = Duration::from_secs(8);

/// When a write is to succeed.
#[derive(Clone, Copy)]
pub enum Condition<'a> {
    /// There is no such object.
    Absent,
    /// The object has this ETag.
    Unchanged(&'a str),
}

/// What a listing has of each object.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Versions {
    Current,
    All,
}

struct Request<'a> {
    method: Method,
    /// Within the bucket. It is empty for the bucket itself.
    key: String,
    query: Vec<(&'static str, String)>,
    condition: Option<Condition<'a>>,
    body: Bytes,
}

/// A failure that is worth another try.
enum Setback {
    Unreachable(reqwest::Error),
    Busy(Box<Reply>),
}

pub struct Client {
    http: reqwest::Client,
    login: Login,
    /// What every key of the stack starts with.
    folder: String,
    /// The state, as errors name it.
    pub state: String,
    /// For how long a request that fails is tried again.
    pub patience: Duration,
}

impl Client {
    pub fn new(bucket: &Bucket, stack: &str, state: &str) -> Result<Self> {
        let unusable = |cause: String| Error::Server { state: state.to_owned(), cause, hint: None };
        let login = Login::find(bucket).map_err(unusable)?;
        let tls = login.trust.client_config().map_err(|error| unusable(error.to_string()))?;
        let mut builder = reqwest::Client::builder()
            .tls_backend_preconfigured(tls)
            .user_agent(concat!("pxctl/", env!("CARGO_PKG_VERSION")))
            .redirect(reqwest::redirect::Policy::none())
            .no_gzip()
            .connect_timeout(Duration::from_secs(10))
            .read_timeout(Duration::from_secs(60));
        if is_loopback(login.bucket.base_url()) {
            builder = builder.no_proxy();
        }
        Ok(Self {
            http: builder.build().map_err(|error| unusable(error.to_string()))?,
            login,
            folder: format!("{}{stack}/", bucket.prefix),
            state: state.to_owned(),
            patience: Duration::from_secs(1),
        })
    }

    /// The error for something that the server has done. `what` follows its name.
    pub fn failure(&self, what: &str, hint: Option<&'static str>) -> Error {
        let server = self.login.bucket.base_url().origin().ascii_serialization();
        Error::Server { state: self.state.clone(), cause: format!("{server} {what}"), hint }
    }

    pub fn refusal(&self, reply: &Reply) -> Error {
        self.failure(&format!("says {}", reply.complaint()), reply.hint())
    }

    fn request<'a>(&self, method: Method, name: &str) -> Request<'a> {
        let key = format!("{}{name}", self.folder);
        Request { method, key, query: Vec::new(), condition: None, body: Bytes::new() }
    }

    async fn send_once(&self, request: &Request<'_>) -> std::result::Result<Reply, Setback> {
        let Login { bucket, credentials, .. } = &self.login;
        // The signature does not cover the body, but it does cover this digest of it.
        let digest = (request.method == Method::Put).then(|| BASE64_STANDARD.encode(Md5::digest(&request.body)));
        let url = rusty_s3::signing::sign(
            &jiff::Timestamp::now(),
            request.method,
            bucket.object_url(&request.key),
            credentials.key(),
            credentials.secret(),
            credentials.token(),
            bucket.region(),
            SIGNATURE_SECONDS,
            request.query.iter().map(|(name, value)| (*name, value.as_str())),
            digest.iter().map(|digest| ("content-md5", digest.as_str())),
        );
        let mut call = match digest {
            Some(digest) => self.http.put(url).header("content-md5", digest).body(request.body.clone()),
            None if request.method == Method::Delete => self.http.delete(url),
            None => self.http.get(url),
        };
        call = match request.condition {
            Some(Condition::Absent) => call.header("if-none-match", "*").timeout(CONDITIONAL_TIMEOUT),
            Some(Condition::Unchanged(etag)) => call.header("if-match", etag).timeout(CONDITIONAL_TIMEOUT),
            None => call,
        };
        let response = call.send().await.map_err(Setback::Unreachable)?;
        let (status, headers) = (response.status(), response.headers().clone());
        let reply = Reply { status, headers, body: response.bytes().await.map_err(Setback::Unreachable)? };
        tracing::debug!("S3 {} /{}: {status}", request.method.to_str(), request.key);
        if reply.is_passing_failure() { Err(Setback::Busy(Box::new(reply))) } else { Ok(reply) }
    }

    async fn send(&self, request: Request<'_>) -> Result<Reply> {
        let pauses = ExponentialBuilder::new()
            .with_min_delay(Duration::from_millis(100))
            .with_max_delay(Duration::from_secs(2))
            .without_max_times();
        let start = tokio::time::Instant::now();
        let tries = (|| self.send_once(&request)).retry(pauses).when(|_| start.elapsed() < self.patience);
        tries.await.map_err(|setback| match setback {
            Setback::Busy(reply) => self.refusal(&reply),
            Setback::Unreachable(error) => {
                let cause = ExternalServers::describe(error);
                let hint = if cause.contains("certificate") {
                    "set AWS_CA_BUNDLE to a file with the authority that signed it"
                } else {
                    "check AWS_ENDPOINT_URL, and that the server is running"
                };
                self.failure(&format!("cannot be reached: {cause}"), Some(hint))
            }
        })
    }

    fn require_success(&self, reply: Reply) -> Result<Reply> {
        if reply.status.is_success() { Ok(reply) } else { Err(self.refusal(&reply)) }
    }

    /// Returns `None` only if the server says that this very object does not exist.
    pub async fn get(&self, name: &str) -> Result<Option<Reply>> {
        let reply = self.send(self.request(Method::Get, name)).await?;
        if reply.status == StatusCode::NOT_FOUND && reply.code().as_deref() == Some("NoSuchKey") {
            return Ok(None);
        }
        self.require_success(reply).map(Some)
    }

    pub async fn put(&self, name: &str, body: Bytes) -> Result<()> {
        let reply = self.send(Request { body, ..self.request(Method::Put, name) }).await?;
        self.require_success(reply).map(drop)
    }

    /// Returns `None` if the condition does not hold, which may be because an earlier try has succeeded.
    pub async fn put_if(&self, condition: Condition<'_>, name: &str, body: Bytes) -> Result<Option<Reply>> {
        let reply = self.send(Request { condition: Some(condition), body, ..self.request(Method::Put, name) }).await?;
        match reply.status {
            StatusCode::PRECONDITION_FAILED => Ok(None),
            StatusCode::NOT_IMPLEMENTED => Err(self.lacks_conditions("has no")),
            _ => self.require_success(reply).map(Some),
        }
    }

    /// The error for a server that cannot keep a lock. `verb` says what it does with conditions.
    pub fn lacks_conditions(&self, verb: &str) -> Error {
        let hint =
            "the lock needs If-Match and If-None-Match on PUT; upgrade the server or its proxy, or use PostgreSQL";
        self.failure(&format!("{verb} conditions on writes, so it could not keep two runs apart"), Some(hint))
    }

    /// Deletes an object of a listing. Without a version, a bucket with versioning only hides it.
    pub async fn delete(&self, object: &Listed) -> Result<()> {
        let query = Vec::from_iter(object.version.clone().map(|version| ("versionId", version)));
        let reply = self.send(Request { query, ..self.request(Method::Delete, &object.key) }).await?;
        if reply.status == StatusCode::NOT_FOUND { Ok(()) } else { self.require_success(reply).map(drop) }
    }

    /// The objects that are directly in the folder, by their names within it.
    pub async fn list(&self, versions: Versions) -> Result<Vec<Listed>> {
        let listing = match versions {
            Versions::Current => ("list-type", "2".to_owned()),
            Versions::All => ("versions", String::new()),
        };
        let mut objects = Vec::new();
        let mut query = Vec::new();
        loop {
            query.extend([listing.clone(), ("prefix", self.folder.clone())]);
            query.sort();
            let reply = self.send(Request { key: String::new(), query, ..self.request(Method::Get, "") }).await?;
            let page = self.require_success(reply)?.page();
            let page = page.ok_or_else(|| self.failure("sent a listing that cannot be read", None))?;
            for Listed { key, version } in page.objects {
                if let Some(name) = key.strip_prefix(&self.folder).filter(|name| !name.contains('/')) {
                    objects.push(Listed { key: name.to_owned(), version });
                }
            }
            if page.next.is_empty() {
                return Ok(objects);
            }
            query = page.next;
        }
    }
}
