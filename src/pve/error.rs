//! Failures, sorted by what a caller may conclude from them.

pub type Result<T> = std::result::Result<T, Error>;

#[derive(Clone, Debug, thiserror::Error)]
pub enum Error {
    /// Proxmox answered, and refused.
    #[error("{request}: {message}")]
    Api { request: String, status: u16, message: String },
    #[error("{endpoint} rejected the credentials of {user}")]
    Unauthorized { endpoint: String, user: String },
    /// Nothing was sent.
    #[error("cannot reach {endpoint}: {cause}")]
    Unreachable { endpoint: String, cause: String },
    #[error("the certificate of {endpoint} is not trusted: {cause}")]
    Untrusted { endpoint: String, cause: String, fingerprint: String, pinned: bool },
    /// The request may or may not have taken effect.
    #[error("{request}: no answer ({cause})")]
    Unanswered { request: String, cause: String },
    #[error("{status}")]
    Task { upid: String, status: String },
    #[error("{0}")]
    Other(String),
}

impl Error {
    pub fn other(message: impl Into<String>) -> Self {
        Self::Other(message.into())
    }

    pub fn status(&self) -> Option<u16> {
        match self {
            Self::Api { status, .. } => Some(*status),
            _ => None,
        }
    }

    /// Proxmox answers 500 for nearly everything, so only the text tells failures apart.
    fn says(&self, phrases: &[&str]) -> bool {
        match self {
            Self::Api { message: text, .. } | Self::Task { status: text, .. } => {
                phrases.iter().any(|phrase| text.contains(phrase))
            }
            _ => false,
        }
    }

    pub fn is_missing(&self) -> bool {
        self.says(&["does not exist", "no such ", "No such "])
    }

    /// A storage that is defined and cannot be reached may answer that its folder "does not exist" too.
    pub fn is_undefined_storage(&self, storage: &str) -> bool {
        self.says(&[&format!("storage '{storage}' does not exist")])
    }

    pub fn is_taken(&self) -> bool {
        self.says(&["already exists", "already defined", "File exists", "refusing to override"])
    }

    pub fn is_stale_digest(&self) -> bool {
        self.says(&["checksum mismatch (file change", "detected modified configuration"])
    }

    /// Something else held a lock, and this request did nothing.
    pub fn is_contended(&self) -> bool {
        self.says(&["can't lock file", "got lock request timeout", " is locked ("])
    }

    pub fn is_forbidden(&self) -> bool {
        self.status() == Some(403)
    }

    /// The contacted node could not reach the one that the request was for.
    pub fn is_node_down(&self) -> bool {
        self.status() == Some(595)
    }

    /// What the user can do about it.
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
            Self::Untrusted { fingerprint, pinned, .. } => format!(
                "its SHA-256 fingerprint is {fingerprint}\n\
                 compare that with System > Certificates on the node; if it is right, {} the `cluster` block:\n    \
                 fingerprint: \"{fingerprint}\"\n\
                 PXCTL_FINGERPRINT or PXCTL_CA_FILE, if one is set, has to accept it too",
                if *pinned { "the certificate was renewed, so put this in" } else { "add this to" }
            ),
            Self::Task { upid, .. } => format!("the log of task {upid} has the details"),
            _ if self.is_forbidden() => {
                "grant that privilege to the user, and to the token if it is privilege-separated".into()
            }
            _ if self.says(&["no quorum"]) => "the cluster takes no change until most of its nodes are back".into(),
            _ => return None,
        })
    }
}

/// The innermost cause of a transport error, which is the one that says what happened.
pub(super) fn root_cause(error: &(dyn std::error::Error + 'static)) -> String {
    std::iter::successors(Some(error), |error| error.source()).last().map(ToString::to_string).unwrap_or_default()
}
