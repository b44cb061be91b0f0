//! Which cluster this is, and which of its nodes each endpoint is. Certificates tell both, and need no privilege.

use std::time::Duration;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;

use super::{Client, Cluster, Error, Json, JsonExt, Request, Result, route};

/// How long an endpoint has to say which node it is. One that is down should not hold up every run.
const ROLL_CALL: Duration = Duration::from_secs(2);

fn certificate<'a>(certificates: &'a Json, name: &str) -> Option<&'a Json> {
    certificates.rows().iter().find(|row| row.text("filename") == Some(name))
}

fn root(certificates: &Json) -> Option<&str> {
    certificate(certificates, "pve-root-ca.pem")?.text("fingerprint")
}

impl Client {
    /// The fingerprint of the cluster's root CA. Unlike a node's certificate, it outlives renewals and proxies.
    /// From here on, the endpoints that show the same one share the reads.
    pub async fn identity(&self, cluster: &Cluster) -> Result<String> {
        let mut failure = Error::other("no node of the cluster shows its root certificate");
        for node in cluster.online_nodes() {
            match self.get(route!("/nodes/{}/certificates/info", node)).await {
                Ok(certificates) => {
                    if let Some(fingerprint) = root(&certificates) {
                        _ = tokio::time::timeout(ROLL_CALL, self.call_roll(cluster, fingerprint)).await;
                        return Ok(fingerprint.to_owned());
                    }
                }
                Err(error) => failure = error,
            }
        }
        Err(failure)
    }

    /// Asks each endpoint for its own certificate from the cluster's CA, which names its node.
    async fn call_roll(&self, cluster: &Cluster, fingerprint: &str) {
        let endpoints = self.endpoints.all();
        if endpoints.len() < 2 {
            return;
        }
        let request = &Request::get("/nodes/localhost/certificates/info");
        let ask = |(index, endpoint)| async move { (index, endpoint, self.ask(endpoint, request).await) };
        let mut replies: FuturesUnordered<_> = endpoints.iter().enumerate().map(ask).collect();
        while let Some((index, endpoint, reply)) = replies.next().await {
            match reply.and_then(|certificates| node_of(&certificates, cluster, fingerprint)) {
                Ok(node) if self.endpoints.settle(node, index) == cluster.online_nodes().count() => return,
                Ok(_) => {}
                Err(error) => tracing::info!("{} gets no share of the reads: {error}", endpoint.base),
            }
        }
    }
}

fn node_of<'a>(certificates: &Json, cluster: &'a Cluster, fingerprint: &str) -> Result<&'a str> {
    if root(certificates) != Some(fingerprint) {
        return Err(Error::other("it is of another cluster"));
    }
    let names = certificate(certificates, "pve-ssl.pem").and_then(|row| row.get("san")).map_or(&[][..], Json::rows);
    let node = cluster.online_nodes().find(|node| names.iter().any(|name| name == node));
    node.ok_or_else(|| Error::other("its certificate names no node that is online"))
}
