//! What is asked of a cluster before there is a manifest for it.

use std::cmp::Reverse;

use url::Url;

use super::endpoint::Endpoints;
use super::tls::RunTrust;
use super::{Client, Cluster, JsonExt, Plugin, Request, Result, Trust, route};

/// Succeeds if `trust` accepts the certificate at `url`. It sends no credentials.
pub async fn check_certificate(url: &Url, trust: Trust) -> Result<()> {
    let trust = RunTrust { given: trust, added: Default::default() };
    let endpoints = Endpoints::new(std::slice::from_ref(url), &trust, 1)?;
    // The login form reads this, so it is answered at once. A refusal would take three seconds.
    let (endpoint, request) = (endpoints.leader(), Request::get("/access/domains"));
    let call = endpoint.http.get(format!("{}/api2/json{}", endpoint.base, request.path));
    endpoint.exchange(&request, call.timeout(super::client::REPLY_TIMEOUT)).await.map(drop)
}

/// What an online node has for a VM, as far as the caller may see it.
pub struct NodeOffer {
    pub node: String,
    /// Those that take disks, the roomiest first. A directory comes last, since it may fill the node's own disk.
    pub storages: Vec<String>,
    /// The one with the node's gateway comes first, and vnets last.
    pub bridges: Vec<String>,
}

impl Client {
    pub async fn offers(&self, cluster: &Cluster) -> Result<Vec<NodeOffer>> {
        let offers = futures_util::future::join_all(cluster.online_nodes().map(|node| self.offer(cluster, node))).await;
        // A node that has only just failed is still listed as online.
        offers.into_iter().filter(|offer| !offer.as_ref().is_err_and(|error| error.is_node_down())).collect()
    }

    async fn offer(&self, cluster: &Cluster, node: &str) -> Result<NodeOffer> {
        let here = cluster.storages.iter().filter_map(|(name, nodes)| Some((name, nodes.get(node)?)));
        let mut storages: Vec<_> = here.filter(|(_, storage)| storage.takes("images")).collect();
        storages.sort_by_key(|(_, storage)| {
            (storage.plugin() == Plugin::Directory, Reverse(storage.total.saturating_sub(storage.used)))
        });
        let listing = self.send(&Request::get(route!("/nodes/{}/network", node)).with("type", "any_bridge")).await?;
        let mut bridges: Vec<_> = listing.rows().iter().filter(|row| row.flag("active")).collect();
        bridges.sort_by_key(|row| (row.text("type") == Some("vnet"), row.text("gateway").is_none(), row.text("iface")));
        Ok(NodeOffer {
            node: node.to_owned(),
            storages: storages.into_iter().map(|(name, _)| name.clone()).collect(),
            bridges: bridges.into_iter().filter_map(|row| row.text("iface")).map(str::to_owned).collect(),
        })
    }
}
