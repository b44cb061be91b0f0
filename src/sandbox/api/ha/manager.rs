//! The HA manager, which brings each guest to its requested state and node a moment after the request.

use std::cmp::Reverse;
use std::time::Instant;

use super::affinity::resource_affinity;
use crate::sandbox::api::guests::{migrate, power};
use crate::sandbox::error::Result;
use crate::sandbox::state::Cluster;
use crate::sandbox::state::guest::{Guest, is_removable, volume_of};
use crate::sandbox::state::ha::{Resource, members};
use crate::sandbox::text::{split_list, value_of};

/// Acts on the resources that are due. It runs before every access to the cluster, so no timer is needed.
pub fn catch_up(cluster: &mut Cluster) {
    if cluster.ha.due.is_empty() || cluster.conditions.ha_frozen || !cluster.conditions.quorate {
        return;
    }
    let now = Instant::now();
    for (sid, _) in Vec::from_iter(cluster.ha.due.extract_if(.., |_, due| *due <= now)) {
        let (Some(mut resource), Some(guest)) = (cluster.ha.resources.get(&sid).cloned(), cluster.guest_of(&sid))
        else {
            continue;
        };
        if guest.check_unlocked().is_err() {
            cluster.ha.wake(&sid, cluster.conditions.ha_delay);
        } else if resource.state() != "error" || resource.requested() == "disabled" {
            let outcome = reconcile(cluster, &sid, &resource, guest.clone());
            resource.status = Some(outcome.map_or("error", |()| resource.requested()).to_owned());
            resource.target = None;
            resource.skips_shutdown = false;
            cluster.ha.resources.insert(sid, resource);
        }
    }
}

/// Stops, moves and starts a guest until it is as its resource requests.
fn reconcile(cluster: &mut Cluster, sid: &str, resource: &Resource, mut guest: Guest) -> Result<()> {
    let wanted = resource.requested() == "started";
    if resource.requested() == "ignored" {
        return Ok(());
    }
    let is_node_lost = !cluster.is_online(&guest.node);
    if is_node_lost {
        // Only a guest that left nothing behind on the lost node can be recovered.
        let portable = guest.drives().all(|(_, drive)| is_removable(drive) || cluster.is_shared(volume_of(drive)));
        if !portable || resource.requested() == "disabled" {
            return Ok(());
        }
    }
    if is_node_lost || !wanted {
        // The manager forces off a guest that ignores its shutdown.
        let gentle = !is_node_lost && !resource.skips_shutdown && power::obeys_shutdown(cluster, &guest);
        power::halt(cluster, &mut guest, if gentle { "shutdown" } else { "stop" });
    }
    let requested = resource.target.clone().filter(|node| cluster.is_online(node));
    if requested.is_some() {
        // The next round may find that the rules want it elsewhere.
        cluster.ha.wake(sid, cluster.conditions.ha_delay);
    }
    let target = requested.or_else(|| best_node(cluster, sid, resource, &guest).filter(|_| wanted || is_node_lost));
    if let Some(node) = target.filter(|node| *node != guest.node) {
        guest = transfer(cluster, guest, &node);
        for (partner, _) in partners(cluster, sid, "positive").into_iter().filter(|(_, own)| *own != guest.node) {
            if let Some(partner) = cluster.guest_of(&partner).filter(|other| cluster.is_online(&other.node)).cloned() {
                transfer(cluster, partner, &guest.node);
            }
        }
    }
    if wanted && !guest.is_running() && cluster.is_online(&guest.node) { power::boot(cluster, guest) } else { Ok(()) }
}

/// Migrates a guest, or takes its config from a node that is lost. One that cannot be migrated stays.
fn transfer(cluster: &mut Cluster, guest: Guest, node: &str) -> Guest {
    if cluster.is_online(&guest.node) {
        migrate::on_behalf_of_ha(cluster, &guest, node).ok();
    } else {
        cluster.relocate(guest.clone(), node.to_owned()).ok();
    }
    cluster.guests.get(&guest.vmid).cloned().unwrap_or(guest)
}

/// The running resources that share a rule of this affinity with `sid`, and their nodes.
fn partners(cluster: &Cluster, sid: &str, affinity: &str) -> Vec<(String, String)> {
    let rules = cluster.ha.rules_of(sid).filter(|rule| resource_affinity(rule) == affinity);
    let others = rules.flat_map(members).filter(|other| *other != sid);
    let placed = others.filter_map(|other| Some((other, cluster.guest_of(other).filter(|guest| guest.is_running())?)));
    placed.map(|(other, guest)| (other.to_owned(), guest.node.clone())).collect()
}

/// The online node that suits a resource best. Among equals, it stays where it is.
fn best_node(cluster: &Cluster, sid: &str, resource: &Resource, guest: &Guest) -> Option<String> {
    let group = cluster.ha.groups.get(value_of(&resource.options, "group"));
    let kept_together = partners(cluster, sid, "positive");
    let kept_apart = partners(cluster, sid, "negative");
    // Resources that are kept together share a node affinity.
    let together = [sid].into_iter().chain(kept_together.iter().map(|(partner, _)| partner.as_str()));
    let placement =
        group.or_else(|| together.flat_map(|sid| cluster.ha.rules_of(sid)).find(|rule| rule.contains_key("nodes")));
    let option = |key| placement.map_or("", |placement| value_of(placement, key));
    let strict = option("strict") == "1" || option("restricted") == "1";
    let sticky = option("nofailback") == "1" || value_of(&resource.options, "failback") == "0";
    let priority = |node: &str| {
        let mut entries = split_list(option("nodes")).map(|entry| entry.split_once(':').unwrap_or((entry, "0")));
        let listed = entries.find(|(name, _)| *name == node).map(|(_, priority)| priority.parse::<u64>().unwrap_or(0));
        if option("affinity") == "negative" { listed.is_none().then_some(0) } else { listed }
    };
    let hosts = |partners: &[(String, String)], node: &str| partners.iter().any(|(_, own)| own == node);
    let allowed = cluster
        .nodes
        .keys()
        .filter(|node| cluster.is_online(node) && (!strict || priority(node).is_some()) && !hosts(&kept_apart, node));
    let best = allowed.max_by_key(|node| {
        let here = **node == guest.node;
        (sticky && here, priority(node), hosts(&kept_together, node), here, Reverse(*node))
    });
    best.cloned()
}
