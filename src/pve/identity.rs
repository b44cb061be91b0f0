//! Which cluster this is, and which of its nodes each endpoint is. Certificates tell both, and need no privilege.

use std::time::Duration;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;

use super::{Client, Cluster, Error, Json, JsonExt, Request, Result, route};

/// How long an endpoint has to say which node it is. One that is down should not hold up every run.
const IDENTIFY_TIMEOUT: Duration = Duration::from_secs(2);

const OWN_CERTIFICATES: &str = "/nodes/localhost/certificates/info";

fn certificate<'a>(certificates: &'a Json, name: &str) -> Option<&'a Json> {
    certificates.rows().iter().find(|row| row.text("filename") == Some(name))
}

fn root_fingerprint(certificates: &Json) -> Option<&str> {
    certificate(certificates, "pve-root-ca.pem")?.text("fingerprint")
}

impl Client {
    /// The fingerprint of the root CA that the leading endpoint shows, which can be asked before any node is known.
    pub(super) async fn own_root(&self) -> Option<String> {
        let request = Request::get(OWN_CERTIFICATES);
        let reply = tokio::time::timeout(IDENTIFY_TIMEOUT, self.send_to(self.endpoints.leader(), &request)).await;
        root_fingerprint(&reply.ok()?.ok()?).map(str::to_owned)
    }

    /// The fingerprint of the cluster's root CA. Unlike a node's certificate, it outlives renewals and proxies.
    /// From here on, the endpoints that show the same one share the reads.
    pub(super) async fn identity(&self, cluster: &Cluster, own_root: Option<String>) -> Result<String> {
        let fingerprint = match own_root {
            Some(fingerprint) => fingerprint,
            None => self.root_of_any_node(cluster).await?,
        };
        _ = tokio::time::timeout(IDENTIFY_TIMEOUT, self.identify_endpoints(cluster, &fingerprint)).await;
        Ok(fingerprint)
    }

    async fn root_of_any_node(&self, cluster: &Cluster) -> Result<String> {
        let mut failure = Error::NoRootCertificate;
        for node in cluster.online_nodes() {
            match self.get(route!("/nodes/{}/certificates/info", node)).await {
                Ok(certificates) => {
                    if let Some(fingerprint) = root_fingerprint(&certificates) {
                        return Ok(fingerprint.to_owned());
                    }
                }
                Err(error) => failure = error,
            }
        }
        Err(failure)
    }

    /// Asks each endpoint for its own certificate from the cluster's CA, which names its node.
    async fn identify_endpoints(&self, cluster: &Cluster, fingerprint: &str) {
        let endpoints = self.endpoints.all();
        if endpoints.len() < 2 {
            return;
        }
        let request = &Request::get(OWN_CERTIFICATES);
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
    let names =
        certificate(&certificates, super::OWN_CERTIFICATE).and_then(|row| row.get("san")).map_or(&[][..], Json::rows);
    cluster.online_nodes().find(|node| names.iter().any(|name| name == node)).ok_or(Unidentified::NoOnlineNode)
}
