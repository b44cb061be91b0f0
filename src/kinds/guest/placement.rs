//! Choosing what a manifest leaves open: a guest's node and its VMID.

use std::collections::{BTreeSet, HashMap};

use super::config::{Guest, storage_of};
use super::observe::is_free;
use super::{GuestContext, Guests, slot_name};
use crate::model::Key;
use crate::pve::{Cluster, Error, JsonExt, Result};
use crate::resource::{Desired, Placed, Reader};

const HIGHEST_VMID: u32 = 999_999_999;

/// The node that a guest should be on, unless any that it is on will do.
pub fn destination<'a>(resource: &GuestContext<'a>, desired: &'a Desired, guest: Option<&Guest>) -> Option<&'a str> {
    let allowed = desired.attributes.texts("node");
    if guest.is_some_and(|guest| guest.ha.places()) || resource.ignores("node") {
        return None;
    }
    if let [only] = allowed[..] {
        return Some(only);
    }
    let unfinished = resource
        .memory
        .destination
        .as_deref()
        .filter(|node| guest.is_some() && (allowed.is_empty() || allowed.contains(node)));
    let settled = guest.is_some_and(|guest| allowed.is_empty() || allowed.contains(&guest.node.as_str()));
    unfinished.or(desired.choices.text("node").filter(|_| !settled))
}

/// Whether a node has every storage that the guest names, as far as the caller can see.
fn suits(cluster: &Cluster, node: &str, desired: &Desired) -> bool {
    let named = desired.attributes.iter().filter_map(|(path, value)| match slot_name(path) {
        "storage" | "iso_storage" => value.as_str(),
        "volume" | "cdrom" | "import_from" | "ostemplate" => storage_of(value.as_str()?),
        _ => None,
    });
    named.filter_map(|storage| cluster.storages.get(storage)).all(|nodes| nodes.contains_key(node))
}

/// Chooses the one node that is declared, or else the one that the guest is on, if it may stay there.
pub fn stay(desired: &mut Desired, present: Option<&str>) -> Option<String> {
    let allowed = desired.attributes.texts("node");
    let node = match allowed[..] {
        [only] => only,
        _ => present.filter(|node| allowed.is_empty() || allowed.contains(node))?,
    };
    let node = node.to_owned();
    // A replacement is made where the guest is.
    if desired.choices.text("node") != Some(&node) {
        desired.choices.set("node", node.as_str());
    }
    Some(node)
}

impl Guests {
    /// Gives each member that needs a node the one with the fewest of its group, and then the fewest guests.
    /// Unlike load, those counts are the same when the plan is made again.
    pub(super) async fn spread(
        &self,
        reader: &Reader,
        group: &mut [(&mut Desired, Option<&str>)],
        placed: &mut Placed,
    ) -> Result<()> {
        let cluster = reader.cluster();
        if placed.is_empty() {
            placed.extend(cluster.nodes.keys().map(|node| (node.clone(), 0)));
            cluster.guests.values().for_each(|guest| *placed.entry(guest.node.clone()).or_default() += 1);
        }
        let mut members: HashMap<String, usize> = HashMap::new();
        let mut homeless = Vec::new();
        for (desired, present) in group.iter_mut() {
            match stay(desired, *present) {
                Some(node) => {
                    *members.entry(node.clone()).or_default() += 1;
                    *placed.entry(node).or_default() += usize::from(present.is_none());
                }
                None if desired.attributes.get("node").is_some_and(|node| node.is_unknown()) => {}
                None => homeless.push(desired),
            }
        }
        for desired in homeless {
            let allowed = desired.attributes.texts("node");
            let mut nodes: Vec<&str> =
                cluster.online_nodes().filter(|node| allowed.is_empty() || allowed.contains(node)).collect();
            if nodes.iter().any(|node| suits(&cluster, node, desired)) {
                nodes.retain(|node| suits(&cluster, node, desired));
            }
            if desired.attributes.flag("clone.full") == Some(false) {
                match self.source(reader, &desired.attributes).await? {
                    Some(Ok(source)) if source.is_shared => {}
                    Some(Ok(source)) if nodes.contains(&source.node.as_str()) => {
                        nodes.retain(|node| *node == source.node)
                    }
                    Some(Ok(_)) => {}
                    // The source is yet to be made, and the clone will be made beside it unless told where.
                    _ if allowed.is_empty() => continue,
                    _ => {}
                }
            }
            let count = |counts: &HashMap<String, usize>, node: &str| counts.get(node).copied().unwrap_or_default();
            let emptiest = nodes.into_iter().min_by_key(|node| (count(&members, node), count(placed, node)));
            if let Some(node) = emptiest.or(allowed.first().copied()).map(str::to_owned) {
                *members.entry(node.clone()).or_default() += 1;
                *placed.entry(node.clone()).or_default() += 1;
                desired.choices.set("node", node);
            }
        }
        Ok(())
    }
}

/// The lowest free VMID above `after` in the stack's range, or else in the datacenter's.
pub async fn free_vmid(reader: &Reader, after: Option<u32>, reserved: &BTreeSet<Key>) -> Result<u32> {
    let datacenter = async {
        let options = reader.get("/cluster/options").await.unwrap_or_default();
        let bound = |name: &str| options.get("next-id")?.integer(name)?.try_into().ok();
        // The bounds may be hidden from the caller, but the lowest free ID within them is not.
        let lowest = reader.get("/cluster/nextid").await?.as_text().and_then(|text| text.parse().ok());
        Ok(lowest.or(bound("lower")).unwrap_or(100)
            ..=bound("upper").map_or(HIGHEST_VMID, |upper: u32| upper.saturating_sub(1)))
    };
    let range = match &reader.vmid_range {
        Some(range) => range.clone(),
        None => (*reader.once("VMID range", datacenter).await?).clone(),
    };
    let cluster = reader.cluster();
    for vmid in after.map_or(0, |vmid| vmid + 1).max(*range.start())..=*range.end() {
        if !cluster.guests.contains_key(&vmid) && !reserved.contains(&Key::guest(vmid)) && is_free(reader, vmid).await?
        {
            return Ok(vmid);
        }
    }
    Err(Error::other(format!(
        "no VMID in the range {}-{} is free; widen `cluster.vmid_range`",
        range.start(),
        range.end()
    )))
}
