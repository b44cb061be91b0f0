//! Servers other than the cluster: download sites, and guests' own ports.

use std::net::{IpAddr, SocketAddr};
use std::time::Duration;

use reqwest::redirect::Policy;
use url::{Host, Url};

use super::cluster::Server;
use super::error::root_cause;
use super::tls::Verifier;
use super::{Client, Cluster, Error, Method, Result, Trust};

const MOST_REDIRECTS: usize = 10;
const LONGEST_REPLY: usize = 4 << 20;

/// A request whose reply is a short text.
#[derive(Clone)]
pub struct Exchange {
    pub method: Method,
    pub url: Url,
    pub headers: Vec<(String, String)>,
    pub body: Option<String>,
    pub timeout: Duration,
}

pub fn is_loopback(url: &Url) -> bool {
    match url.host() {
        Some(Host::Domain(name)) => name == "localhost",
        Some(Host::Ipv4(ip)) => ip.is_loopback(),
        Some(Host::Ipv6(ip)) => ip.is_loopback(),
        None => false,
    }
}

/// The way to servers other than the cluster, which a sandbox only pretends to contact.
#[derive(Clone, Default)]
pub struct ExternalServers {
    cluster: Server,
}

impl ExternalServers {
    pub fn of(cluster: &Cluster) -> Self {
        Self { cluster: cluster.server }
    }

    /// For a sandbox only loopback is really contacted, and for a copy of a cluster nothing is.
    fn contacts(&self, is_loopback: bool) -> bool {
        self.cluster == Server::Proxmox || self.cluster == Server::Sandbox && is_loopback
    }

    /// Whether pxctl only pretends to contact `url`.
    pub fn simulates(&self, url: &Url) -> bool {
        !self.contacts(is_loopback(url))
    }

    /// A client for `url`, which follows redirects but never out of a sandbox.
    pub fn client(&self, url: &Url) -> Result<reqwest::Client> {
        let servers = self.clone();
        let redirects = Policy::custom(move |attempt| match attempt.url() {
            _ if attempt.previous().len() > MOST_REDIRECTS => attempt.error("too many redirects"),
            url if servers.simulates(url) => attempt.error("redirected out of the sandbox"),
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
        builder.build().map_err(|error| Error::HttpSetup(error.into()))
    }

    /// The status and body of a reply. A sandbox stands in for any Talos factory, and other servers answer nothing.
    pub async fn exchange(&self, cluster: &Client, exchange: Exchange) -> Result<(u16, String)> {
        let Exchange { method, url, headers, body, timeout } = exchange;
        let mut call = match url.path().rfind("/schematics") {
            _ if !self.simulates(&url) => self.client(&url)?.request(method, url.clone()),
            Some(start) => cluster.request_outside_api(method, &format!("/sandbox/factory{}", &url.path()[start..])),
            None => {
                if self.cluster != Server::Sandbox {
                    let host = url.host_str().unwrap_or_default();
                    tracing::warn!(
                        "a copy of a cluster contacts no other server, so the reply of {host} is taken as empty"
                    );
                }
                return Ok((200, String::new()));
            }
        };
        let failed = |cause: String| Error::External { host: url.host_str().unwrap_or_default().to_owned(), cause };
        call = call.timeout(timeout);
        for (name, value) in headers {
            call = call.header(name, value);
        }
        if let Some(body) = body {
            call = call.body(body);
        }
        let mut reply = call.send().await.map_err(|error| failed(Self::describe(error)))?;
        let mut bytes = Vec::new();
        while let Some(chunk) = reply.chunk().await.map_err(|error| failed(Self::describe(error)))? {
            bytes.extend_from_slice(&chunk);
            if bytes.len() > LONGEST_REPLY {
                return Err(failed("the reply is longer than 4 MiB".to_owned()));
            }
        }
        let text = String::from_utf8(bytes).map_err(|_| failed("the reply is not UTF-8 text".to_owned()))?;
        Ok((reply.status().as_u16(), text))
    }

    /// Why a request failed, without its URL, which may hold credentials.
    pub fn describe(error: reqwest::Error) -> String {
        root_cause(&error.without_url())
    }

    pub async fn accepts_connections(&self, ip: IpAddr, port: u16) -> bool {
        if !self.contacts(ip.is_loopback()) {
            return true;
        }
        let connect = tokio::net::TcpStream::connect(SocketAddr::new(ip, port));
        matches!(tokio::time::timeout(Duration::from_secs(2), connect).await, Ok(Ok(_)))
    }
}
