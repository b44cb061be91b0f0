//! Which cluster this is, and which of its nodes each endpoint is. Certificates tell both, and need no privilege.

use std::time::{Duration, Instant};

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;

use super::{Client, Cluster, Error, Json, JsonExt, Request, Result, route};

/// How long an endpoint has to say which node it is. One that is down should not hold up every run.
const IDENTIFY_TIMEOUT: Duration = Duration::from_secs(2);

fn certificate<'a>(certificates: &'a Json, name: &str) -> Option<&'a Json> {
    certificates.rows().iter().find(|row| row.text("filename") == Some(name))
}

fn root_fingerprint(certificates: &Json) -> Option<&str> {
    certificate(certificates, "pve-root-ca.pem")?.text("fingerprint")
}

impl Client {
    /// The fingerprint of the cluster's root CA. Unlike a node's certificate, it outlives renewals and proxies.
    /// From here on, the endpoints that show the same one share the reads.
    pub async fn identity(&self, cluster: &Cluster) -> Result<String> {
        tokio::join!(self.root_fingerprint(cluster), self.measure_distance()).0
    }

    async fn root_fingerprint(&self, cluster: &Cluster) -> Result<String> {
        let mut failure = Error::NoRootCertificate;
        for node in cluster.online_nodes() {
            match self.get(route!("/nodes/{}/certificates/info", node)).await {
                Ok(certificates) => {
                    if let Some(fingerprint) = root_fingerprint(&certificates) {
                        _ = tokio::time::timeout(IDENTIFY_TIMEOUT, self.identify_endpoints(cluster, fingerprint)).await;
                        return Ok(fingerprint.to_owned());
                    }
                }
                Err(error) => failure = error,
            }
        }
        Err(failure)
    }

    /// Times the cheapest request that there is, over a connection that the listing has left open.
    async fn measure_distance(&self) {
        let (leader, request, began) = (self.endpoints.leader(), Request::get("/version"), Instant::now());
        let reply = tokio::time::timeout(IDENTIFY_TIMEOUT, self.send_to(leader, &request)).await;
        if matches!(reply, Ok(Ok(_))) {
            let ping = began.elapsed();
            self.endpoints.all().iter().for_each(|endpoint| _ = endpoint.connections.ping.set(ping));
        }
    }

    /// Asks each endpoint for its own certificate from the cluster's CA, which names its node.
    async fn identify_endpoints(&self, cluster: &Cluster, fingerprint: &str) {
        let endpoints = self.endpoints.all();
        if endpoints.len() < 2 {
            return;
        }
        let request = &Request::get("/nodes/localhost/certificates/info");
        let ask = |endpoint| async move { (endpoint, self.send_to(endpoint, request).await) };
        let mut replies: FuturesUnordered<_> = endpoints.iter().map(ask).collect();
        while let Some((endpoint, reply)) = replies.next().await {
            match node_of(reply, cluster, fingerprint) {
                Ok(node) if self.endpoints.assign(node, endpoint) == cluster.online_nodes().count() => return,
                Ok(_) => {}
                Err(reason) => tracing::info!("{} gets no share of the reads: {reason}", endpoint.base),
            }
        }
    }
}

/// Why an endpoint is not known to be a node of the cluster.
#[derive(Debug, thiserror::Error)]
enum Unidentified {
    #[error(transparent)]
    Unreadable(#[from] Error),
    #[error("it is of another cluster")]
    OtherCluster,
    #[error("its certificate names no node that is online")]
    NoOnlineNode,
}

/// The node that an endpoint's certificates name.
fn node_of<'a>(
    certificates: Result<Json>,
    cluster: &'a Cluster,
    fingerprint: &str,
) -> std::result::Result<&'a str, Unidentified> {
    let certificates = certificates?;
    if root_fingerprint(&certificates) != Some(fingerprint) {
        return Err(Unidentified::OtherCluster);
    }
    let names = certificate(&certificates, "pve-ssl.pem").and_then(|row| row.get("san")).map_or(&[][..], Json::rows);
    cluster.online_nodes().find(|node| names.iter().any(|name| name == node)).ok_or(Unidentified::NoOnlineNode)
}
