//! Servers other than the cluster: download sites, and guests' own ports.

use std::net::{IpAddr, SocketAddr};
use std::time::Duration;

use reqwest::redirect::Policy;
use url::{Host, Url};

use super::error::root_cause;
use super::tls::Verifier;
use super::{Error, Result, Trust};

const MOST_REDIRECTS: usize = 10;

pub(super) fn is_loopback(url: &Url) -> bool {
    match url.host() {
        Some(Host::Domain(name)) => name == "localhost",
        Some(Host::Ipv4(ip)) => ip.is_loopback(),
        Some(Host::Ipv6(ip)) => ip.is_loopback(),
        None => false,
    }
}

#[derive(Clone, Default)]
pub struct Outside {
    /// The cluster is a sandbox, so only loopback is really contacted.
    pub simulated: bool,
}

impl Outside {
    /// Whether pxctl only pretends to contact `url`.
    pub fn simulates(&self, url: &Url) -> bool {
        self.simulated && !is_loopback(url)
    }

    /// A client for `url`, which follows redirects but never out of a sandbox.
    pub fn client(&self, url: &Url) -> Result<reqwest::Client> {
        let outside = self.clone();
        let redirects = Policy::custom(move |attempt| match attempt.url() {
            _ if attempt.previous().len() > MOST_REDIRECTS => attempt.error("too many redirects"),
            url if outside.simulates(url) => attempt.error("redirected out of the sandbox"),
            _ => attempt.follow(),
        });
        let mut builder = reqwest::Client::builder()
            .tls_backend_preconfigured(Verifier::new(&Trust::System)?.config()?)
            .user_agent(concat!("pxctl/", env!("CARGO_PKG_VERSION")))
            .redirect(redirects)
            .no_gzip()
            .connect_timeout(Duration::from_secs(15))
            .read_timeout(Duration::from_secs(120));
        if is_loopback(url) {
            builder = builder.no_proxy();
        }
        builder.build().map_err(|error| Error::other(root_cause(&error)))
    }

    /// Why a request failed, without its URL, which may hold credentials.
    pub fn describe(error: reqwest::Error) -> String {
        root_cause(&error.without_url())
    }

    pub async fn accepts_connections(&self, ip: IpAddr, port: u16) -> bool {
        if self.simulated && !ip.is_loopback() {
            return true;
        }
        let connect = tokio::net::TcpStream::connect(SocketAddr::new(ip, port));
        matches!(tokio::time::timeout(Duration::from_secs(2), connect).await, Ok(Ok(_)))
    }
}
