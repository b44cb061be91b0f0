//! The nodes that HA would let a guest be migrated to, and leave it on.

use std::collections::BTreeMap;

use super::moves::{Constraint, Demand, Layout};
use super::{Placement, group, resources, rule, vmid_of};
use crate::model::Key;
use crate::pve::{Cluster, JsonExt, Result};
use crate::resource::{Placed, Reader};

/// HA's view of one of its guests, with the moves that the plan has already.
pub struct Destinations<'a> {
    vmid: u32,
    cluster: &'a Cluster,
    placed: &'a Placed,
    constraints: Vec<Constraint>,
    layout: Layout<'a>,
}

impl<'a> Destinations<'a> {
    /// Returns `None` if the guest is not under HA, or the caller may not ask.
    pub async fn read(reader: &Reader, cluster: &'a Cluster, placed: &'a Placed, vmid: u32) -> Result<Option<Self>> {
        let resources = match resources(reader).await {
            Err(error) if error.is_forbidden() => return Ok(None),
            resources => resources?,
        };
        let own =
            resources.iter().find(|(sid, row)| vmid_of(sid) == Some(vmid) && row.text("state") != Some("ignored"));
        let Some((_, entry)) = own else { return Ok(None) };
        let constraints = match Placement::read(reader).await? {
            Placement::Unknown => return Ok(None),
            Placement::Rules => rule::constraints(reader, cluster, None).await?,
            Placement::Groups(groups) => {
                let row = entry.text("group").and_then(|name| groups.get(name));
                Vec::from_iter(row.and_then(|row| group::constraint(row, vmid, cluster)))
            }
        };
        let mut layout = Layout::read(reader, cluster, &[]).await?.with(constraints.clone());
        for (key, node) in &placed.moves {
            key.vmid().into_iter().for_each(|vmid| layout.relocate(vmid, node));
        }
        Ok(Some(Self { vmid, cluster, placed, constraints, layout }))
    }

    /// Each reason against some of `nodes`, with those nodes.
    pub fn objections<'n>(&self, nodes: &[&'n str]) -> BTreeMap<String, Vec<&'n str>> {
        let mut objections: BTreeMap<String, Vec<&str>> = BTreeMap::new();
        for node in nodes {
            if let Some(why) = self.objection(node) {
                objections.entry(why).or_default().push(node);
            }
        }
        objections
    }

    fn objection(&self, node: &str) -> Option<String> {
        let moved_to = |vmid: &u32| self.placed.moves.get(&Key::guest(*vmid)).map(String::as_str);
        let together = self.layout.together(self.vmid);
        for partner in together.iter().filter(|partner| **partner != self.vmid) {
            // HA takes it along unasked, and restarts a container to do so.
            let is_container = |vmid: &u32| self.cluster.guests.get(vmid).is_some_and(|it| it.is_container);
            if !self.placed.leaving.contains(&Key::guest(*partner)) || together.iter().any(is_container) {
                return Some(format!("HA would move VMID {partner} along with it"));
            }
            if moved_to(partner).is_some_and(|theirs| theirs != node) {
                return Some(format!("HA keeps it together with VMID {partner}"));
            }
        }
        let is_there = |vmid: &&u32| moved_to(vmid).or(self.cluster.guests.get(vmid).map(|it| &*it.node)) == Some(node);
        for constraint in self.constraints.iter().filter(|it| !it.guests.is_disjoint(&together)) {
            match &constraint.demand {
                Demand::Apart if let Some(rival) = constraint.guests.difference(&together).find(is_there) => {
                    return Some(format!("HA keeps it apart from VMID {rival}"));
                }
                Demand::Nodes { priorities, strict: true, .. } if !priorities.contains_key(node) => {
                    return Some("HA may not run it there".to_owned());
                }
                _ => {}
            }
        }
        let mut layout = self.layout.clone();
        layout.relocate(self.vmid, node);
        (!layout.stays(self.vmid)).then(|| "HA would fail it back to a node that it prefers".to_owned())
    }
}
