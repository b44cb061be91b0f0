//! Failures, sorted by what a caller may conclude from them.

use std::sync::Arc;

use super::ApiErrorKind;

/// The outcome of anything that talks to a server.
pub type Result<T> = std::result::Result<T, Error>;

/// Why a call failed. Callers branch on the variant or on [`Error::kind`], and never on the text.
#[derive(Clone, Debug, thiserror::Error)]
pub enum Error {
    /// Proxmox answered, and refused.
    #[error("{request}: {message}")]
    Api { request: String, kind: ApiErrorKind, message: String },
    /// Proxmox accepted the request, and its task failed.
    #[error("{status}")]
    Task { upid: String, kind: ApiErrorKind, status: String },
    #[error("{endpoint} rejected the credentials of {user}")]
    Unauthorized { endpoint: String, user: String },
    /// No connection was made, so the request was not sent.
    #[error("cannot reach {endpoint}: {cause}")]
    Unreachable { endpoint: String, cause: String },
    #[error("the certificate of {endpoint} is not trusted: {cause}")]
    Untrusted { endpoint: String, cause: String, fingerprint: String, pinned: bool },
    /// The request may or may not have taken effect.
    #[error("{request}: no answer ({cause})")]
    Unanswered { request: String, cause: String },

    /// The reply is a web page, so it is not Proxmox's and says nothing about any object.
    #[error("{request}: something between pxctl and Proxmox answered with a web page, status {status}")]
    Intercepted { request: String, status: u16 },
    #[error("{endpoint} does not answer as Proxmox VE does")]
    NotProxmox { endpoint: String },
    #[error("{endpoint} does not say which Proxmox VE it is")]
    UnknownVersion { endpoint: String },
    #[error("pxctl needs Proxmox VE 8 or later; this is {major}")]
    UnsupportedVersion { major: u32 },
    #[error("no node of the cluster shows its root certificate")]
    NoRootCertificate,
    #[error("this user needs a second factor, which pxctl cannot give: use an API token")]
    NeedsSecondFactor,
    #[error("the login was answered without a ticket")]
    NoTicket,

    #[error("no endpoint is given")]
    NoEndpoint,
    #[error("the credentials are not plain text")]
    InvalidCredentials(#[source] Arc<reqwest::header::InvalidHeaderValue>),
    #[error("the CA file holds no PEM certificate")]
    InvalidCaFile(#[source] rustls::client::VerifierBuilderError),
    #[error("cannot set up TLS: {0}")]
    TlsSetup(#[source] rustls::Error),
    #[error("cannot set up HTTP: {}", root_cause(.0.as_ref()))]
    HttpSetup(#[source] Arc<reqwest::Error>),
    #[error("cannot read the data for {name}: {source}")]
    UnreadableUpload { name: String, source: Arc<std::io::Error> },
    /// A server other than the cluster failed. The error leaves out the URL, which may hold credentials.
    #[error("the request to {host} failed: {cause}")]
    External { host: String, cause: String },

    /// A program has ended and failed, or was never started. Only the hint has its output, which nothing stores.
    #[error("{what}")]
    Program { what: String, output: Option<String> },
    /// A failure that a caller of the client has found, in its own words.
    #[error("{0}")]
    Other(String),
}

impl Error {
    pub fn other(message: impl Into<String>) -> Self {
        Self::Other(message.into())
    }

    /// Why Proxmox refused the request or failed its task. Returns `None` for any other failure.
    pub fn kind(&self) -> Option<&ApiErrorKind> {
        match self {
            Self::Api { kind, .. } | Self::Task { kind, .. } => Some(kind),
            _ => None,
        }
    }

    pub fn is_missing(&self) -> bool {
        matches!(self.kind(), Some(ApiErrorKind::NotFound | ApiErrorKind::StorageNotDefined(_)))
    }

    pub fn is_undefined_storage(&self, storage: &str) -> bool {
        matches!(self.kind(), Some(ApiErrorKind::StorageNotDefined(name)) if name == storage)
    }

    pub fn is_taken(&self) -> bool {
        self.kind() == Some(&ApiErrorKind::Conflict)
    }

    pub fn is_stale_digest(&self) -> bool {
        self.kind() == Some(&ApiErrorKind::StaleDigest)
    }

    /// Whether something else held a lock, so that this request did nothing.
    pub fn is_contended(&self) -> bool {
        self.kind() == Some(&ApiErrorKind::Locked)
    }

    pub fn is_left_pending(&self) -> bool {
        self.kind() == Some(&ApiErrorKind::LeftPending)
    }

    pub fn is_task_not_started(&self) -> bool {
        self.kind() == Some(&ApiErrorKind::TaskNotStarted)
    }

    pub fn is_forbidden(&self) -> bool {
        self.kind() == Some(&ApiErrorKind::Forbidden)
    }

    /// Whether the contacted node could not reach the node that the request was for.
    pub fn is_node_down(&self) -> bool {
        self.kind() == Some(&ApiErrorKind::Unavailable)
    }

    /// Whether Proxmox refused the request or the credentials, as it would through any node and at any time.
    pub(super) fn is_refusal(&self) -> bool {
        matches!(self, Self::Api { .. } | Self::Unauthorized { .. }) && !self.is_node_down()
    }

    /// What the user can do about this error.
    pub fn hint(&self) -> Option<String> {
        Some(match self {
            Self::Unauthorized { user, .. } if user.contains('!') => {
                "check the token's secret, and that it has not expired; PXCTL_TOKEN takes user@realm!name=secret".into()
            }
            Self::Unauthorized { .. } => {
                "check the password, and that the user name has its realm, as in root@pam".into()
            }
            Self::Unreachable { .. } => "check `cluster.endpoint` or PXCTL_ENDPOINT (Proxmox listens on port 8006), \
                                         or try pxctl without a cluster by passing --sandbox"
                .into(),
            Self::Untrusted { fingerprint, pinned, .. } => trust_hint(fingerprint, *pinned, "the `cluster` block"),
            Self::Intercepted { .. } => "check the proxy or gateway in front of the endpoint".into(),
            _ if self.kind() == Some(&ApiErrorKind::NoQuorum) => {
                "the cluster has no quorum, and takes no change until most of its nodes are back".into()
            }
            Self::Program { output, .. } => return output.clone(),
            Self::Task { upid, .. } => format!("the log of task {upid} has the details"),
            Self::Api { kind: ApiErrorKind::Forbidden, .. } => {
                "grant that privilege to the user, and to the token if it is privilege-separated".into()
            }
            _ => return None,
        })
    }
}

/// How to trust a certificate. `settings` is where the user says how to connect.
pub fn trust_hint(fingerprint: &str, is_pinned: bool, settings: &str) -> String {
    let put = if is_pinned { "the certificate was renewed, so put this in" } else { "add this to" };
    format!(
        "its SHA-256 fingerprint is {fingerprint}\n\
         compare that with System > Certificates on the node; if it is right, {put} {settings}:\n    \
         fingerprint: \"{fingerprint}\"\n\
         PXCTL_FINGERPRINT or PXCTL_CA_FILE, if one is set, has to accept it too"
    )
}

/// The innermost cause of a transport error, which is the one that says what happened.
pub(super) fn root_cause(error: &(dyn std::error::Error + 'static)) -> String {
    std::iter::successors(Some(error), |error| error.source()).last().map(ToString::to_string).unwrap_or_default()
}
