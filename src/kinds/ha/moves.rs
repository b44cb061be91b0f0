//! The guests that HA would move because of a rule or group. It moves a container by restarting it.

use std::collections::BTreeSet;

use super::{resources, vmid_of};
use crate::kinds::preflight::Preflight;
use crate::pve::{JsonExt, Result};
use crate::schema::Leaves;

/// The members that are meant to run, each with its node and whether it is a container.
async fn running<'a>(preflight: &Preflight<'a>, members: &[u32]) -> Result<Vec<(u32, &'a str, bool)>> {
    let (resources, cluster) = (resources(preflight.reader).await?, preflight.cluster);
    let started = resources.iter().filter(|(_, row)| matches!(row.text("state"), None | Some("started" | "enabled")));
    let started: BTreeSet<u32> = started.filter_map(|(sid, _)| vmid_of(sid)).collect();
    let place = |vmid: &u32| cluster.guests.get(vmid).map(|guest| (*vmid, guest.node.as_str(), guest.is_container));
    Ok(members.iter().filter(|vmid| started.contains(vmid)).filter_map(place).collect())
}

/// Tells the plan which of `members` are not where the `nodes` or the `affinity` of `stated` want them.
pub async fn foresee(preflight: &mut Preflight<'_>, stated: &Leaves, members: &[u32]) -> Result<()> {
    let running = running(preflight, members).await?;
    let online =
        stated.value("nodes").as_map().into_iter().flatten().filter(|(node, _)| !preflight.cluster.is_offline(node));
    let best = online.clone().map(|(_, priority)| priority).max();
    let is_misplaced = |vmid: u32, node: &str| {
        let mut others = running.iter().filter(|(other, ..)| *other != vmid);
        match stated.text("affinity") {
            Some("positive") => others.any(|(_, at, _)| *at != node),
            Some(_) => others.any(|(_, at, _)| *at == node),
            None => best.is_some() && !online.clone().any(|(name, priority)| name == node && Some(priority) == best),
        }
    };
    let misplaced = |containers: bool| {
        let found = running.iter().filter(|(vmid, node, it)| *it == containers && is_misplaced(*vmid, node));
        Some(found.map(|(vmid, ..)| vmid.to_string()).collect::<Vec<_>>().join(", ")).filter(|list| !list.is_empty())
    };
    preflight.interruption = misplaced(true).map(|list| format!("HA may restart container {list} on another node"));
    preflight.notes.extend(misplaced(false).map(|list| format!("HA may migrate VM {list} to another node")));
    Ok(())
}
