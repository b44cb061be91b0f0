//! Fetches the file of a `download-url` call. Only this machine is ever contacted.

use std::io::{self, Write};
use std::net::Ipv4Addr;
use std::time::Duration;

use reqwest::{Certificate, Client, Method, Response, header, redirect};
use url::{Host, Url};

use super::error::{Error, Result, failure};
use super::inspector::{FileInspector, ReceivedFile};
use super::state::Cluster;
use super::text::Map;

const MOST_REDIRECTS: usize = 20;

// Proxmox downloads with wget, and reports its exit code.
const NETWORK_FAILURE: u8 = 4;
const SERVER_ERROR: u8 = 8;

/// Which servers a sandbox really contacts.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum Reach {
    #[default]
    Loopback,
    /// The loopback of a real cluster's node is not this machine's.
    Nothing,
}

impl Reach {
    pub fn of(cluster: &Cluster) -> Self {
        if cluster.captured().is_some() { Self::Nothing } else { Self::Loopback }
    }
}

/// A file to fetch, as a `download-url` call describes it.
#[derive(Default)]
pub struct Download {
    pub url: String,
    pub reach: Reach,
    pub algorithm: Option<String>,
    pub compression: Option<String>,
    pub verify_certificates: bool,
    /// The one authority that is trusted: the sandbox's own, as PEM.
    pub authority: String,
}

/// A file that has been downloaded.
pub struct DownloadedFile {
    /// Of the bytes as they were sent, before any decompression.
    pub checksums: Map,
    pub file: ReceivedFile,
}

fn failed(code: u8) -> Error {
    failure!("download failed: exit code {code}")
}

fn is_loopback(url: &Url) -> bool {
    match url.host() {
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.is_loopback(),
        Some(Host::Domain(name)) => name == "localhost",
        None => false,
    }
}

impl Download {
    /// The file, or `None` if it is on another machine and has to be simulated.
    pub async fn fetch(&self) -> Result<Option<DownloadedFile>> {
        match self.follow(Method::GET).await? {
            None => Ok(None),
            Some(response) if response.status().is_success() => self.read(response).await.map(Some),
            Some(_) => Err(failed(SERVER_ERROR)),
        }
    }

    /// The reply at the end of any redirects, or `None` if they lead to another machine.
    pub async fn follow(&self, method: Method) -> Result<Option<Response>> {
        let mut url = Url::parse(&self.url).map_err(|_| failed(NETWORK_FAILURE))?;
        for _ in 0..MOST_REDIRECTS {
            if !is_loopback(&url) || self.reach == Reach::Nothing {
                return Ok(None);
            }
            let response = self.send(method.clone(), url.clone()).await.map_err(|_| failed(NETWORK_FAILURE))?;
            let location = response.headers().get(header::LOCATION).filter(|_| response.status().is_redirection());
            match location.and_then(|to| url.join(to.to_str().ok()?).ok()) {
                Some(next) => url = next,
                None => return Ok(Some(response)),
            }
        }
        Err(failed(SERVER_ERROR))
    }

    async fn send(&self, method: Method, url: Url) -> reqwest::Result<Response> {
        let client = Client::builder()
            .no_proxy()
            .no_gzip()
            .redirect(redirect::Policy::none())
            .resolve("localhost", (Ipv4Addr::LOCALHOST, 0).into())
            .read_timeout(Duration::from_secs(900))
            .tls_certs_only(Certificate::from_pem_bundle(self.authority.as_bytes())?)
            .tls_danger_accept_invalid_certs(!self.verify_certificates);
        client.build()?.request(method, url).send().await
    }

    async fn read(&self, mut response: Response) -> Result<DownloadedFile> {
        let undecodable = |error: io::Error| failure!("decompression failed: {error}");
        let mut sent = FileInspector::new(self.algorithm.as_deref());
        let mut unpacked = FileInspector::new(None);
        {
            let mut decoder: Box<dyn Write + Send> = match self.compression.as_deref() {
                None => Box::new(io::sink()),
                Some("gz") => Box::new(flate2::write::MultiGzDecoder::new(&mut unpacked)),
                Some("bz2") => Box::new(bzip2::write::BzDecoder::new(&mut unpacked)),
                Some("zst") => Box::new(zstd::stream::write::Decoder::new(&mut unpacked).map_err(undecodable)?),
                Some(other) => return Err(failure!("the sandbox cannot decompress '{other}'")),
            };
            while let Some(chunk) = response.chunk().await.map_err(|_| failed(NETWORK_FAILURE))? {
                sent.update(&chunk);
                decoder.write_all(&chunk).map_err(undecodable)?;
            }
            decoder.flush().map_err(undecodable)?;
        }
        let sent = sent.finish();
        let checksums = sent.checksums.clone();
        Ok(DownloadedFile { checksums, file: if self.compression.is_some() { unpacked.finish() } else { sent } })
    }
}
