//! Which changes could cut a node off.

use std::net::IpAddr;

use ipnet::IpNet;

use super::node::Network;
use crate::kinds::stage::Edit;
use crate::kinds::{Case, Reader};
use crate::pve::{JsonExt, Request, Result};
use crate::schema::Leaves;

/// The node's address in the cluster, if the caller may see it, and the endpoint's.
async fn addresses(reader: &Reader, node: &str) -> Result<Vec<IpAddr>> {
    let listed = match reader.index(Request::get("/cluster/status"), "id").await {
        Ok(rows) => rows.get(&format!("node/{node}")).and_then(|row| row.text("ip")?.parse().ok()),
        Err(error) if error.is_forbidden() => None,
        Err(error) => return Err(error),
    };
    Ok(listed.into_iter().chain(reader.endpoint_address()).collect())
}

/// Why changing the interface `name` interrupts its node, if it does.
pub async fn interruption(
    reader: &Reader,
    case: &Case<'_>,
    network: &Network,
    (node, name): (&str, &str),
) -> Result<Option<String>> {
    let addresses = addresses(reader, node).await?;
    let is_vital = |cidr: &str| cidr.parse::<IpNet>().is_ok_and(|net| addresses.contains(&net.addr()));
    let carries = |leaves: &Leaves| ["cidr", "cidr6"].iter().filter_map(|path| leaves.text(path)).any(is_vital);
    let all = || network.interfaces.iter();
    let mut carriers: Vec<&String> = all().filter(|(_, own)| carries(&own.leaves)).map(|(name, _)| name).collect();
    if carriers.is_empty() {
        // The address is hidden or leased, so the way out of the node has to stand in for it.
        let leads_out = all().filter(|(_, own)| {
            own.leaves.has("gateway") || own.leaves.has("gateway6") || own.dynamic_method("method").is_some()
        });
        carriers = leads_out.map(|(name, _)| name).collect();
    }
    let earlier = case.record.and_then(Edit::of).and_then(|edit| edit.before).unwrap_or_default();
    let carried = ["cidr", "cidr6"].iter().filter_map(|path| earlier.get(*path)?.as_str()).any(is_vital);
    let takes_it = case.goal.desired().is_some_and(|desired| carries(&desired.leaves));
    let how = if carried || takes_it || carriers.iter().any(|carrier| *carrier == name) {
        Some(format!("{name} carries"))
    } else {
        let above = carriers.iter().find(|carrier| network.stack(carrier).contains(name));
        above.map(|carrier| format!("{name} is beneath {carrier}, which carries"))
    };
    Ok(how.map(|how| format!("{how} the management address of {node}: a mistake here cuts the node off")))
}
