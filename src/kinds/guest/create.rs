//! The request that claims a VMID: a create or a clone. It carries the marker, and the ordinary update does the rest.

use std::sync::Arc;

use super::config::Config;
use super::diff::stays_up;
use super::place;
use super::{DESTINATION, Flavour, Guests, NODE, OWED_UP, seed};
use crate::kinds::{Case, Desired, Diff, LeafChange, Lock, Marker, Reader, Step};
use crate::pve::{Error, JsonExt, Request, Result, route};
use crate::schema::{Leaves, Problem, Role, parse_size};

/// The guest that is cloned.
#[derive(Clone)]
pub struct Source {
    pub vmid: u32,
    pub node: String,
    pub is_template: bool,
    /// Every volume of it is on shared storage, so a clone can be made straight on another node.
    pub is_shared: bool,
    /// The storage and size of each of its disks.
    pub disks: Vec<(String, u64)>,
    pub leaves: Leaves,
    pub config: Arc<Config>,
}

impl Guests {
    /// Nothing if `leaves` clone nothing, or something unknown.
    pub(super) async fn source(
        &self,
        reader: &Reader,
        leaves: &Leaves,
    ) -> Result<Option<std::result::Result<Source, Problem>>> {
        let Some(key) = self.source_key(leaves) else { return Ok(None) };
        let read = async {
            // The source may have been made since the plan's listing.
            let cluster = if reader.is_applying() { reader.relist().await? } else { reader.cluster() };
            let mut found = Vec::new();
            match leaves.text("clone.name") {
                None => found.extend(key.vmid().filter(|vmid| cluster.guests.contains_key(vmid))),
                Some(name) => {
                    for node in cluster.online_nodes() {
                        let rows = self.node_list(reader, node).await?;
                        let named = rows.iter().filter(|(_, row)| row.text("name") == Some(name));
                        found.extend(named.filter_map(|(vmid, _)| vmid.parse::<u32>().ok()));
                    }
                }
            }
            found.sort_unstable();
            let (noun, wanted) = (
                self.flavour.noun(),
                leaves.get("clone.name").map_or(key.to_string(), |name| format!("the name {name}")),
            );
            let fault = |message: String| Ok(Err(Problem::new("clone", message).unless(key.clone())));
            let (vmid, listed) = match found[..] {
                [vmid] if let Some(listed) = cluster.guests.get(&vmid) => (vmid, listed),
                [] | [_] => return fault(format!("{} sees no {noun} with {wanted} to clone", reader.user())),
                _ => {
                    return Ok(Err(Problem::new("clone", format!("several guests have {wanted}: {found:?}"))
                        .hint("state its `vmid`")));
                }
            };
            if Flavour::of(listed.is_container) != self.flavour {
                return fault(format!("{wanted} is not a {noun}"));
            }
            if cluster.is_offline(&listed.node) {
                return fault(format!("{wanted} is on node {}, which is offline", listed.node));
            }
            let config = Config::parse(
                &reader.get(route!("/nodes/{}/{}/{}/pending", listed.node, self.flavour.api(), vmid)).await?,
                vmid,
            );
            let config = Arc::new(config);
            let drives = || config.volumes().filter(|drive| !drive.is_unused());
            let disk = |drive: super::config::Drive| {
                Some((drive.storage()?.to_owned(), parse_size(drive.size.as_deref()?, 1)?))
            };
            Ok(Ok(Source {
                vmid,
                node: listed.node.clone(),
                is_template: config.get("template") == Some("1"),
                is_shared: drives().all(|drive| drive.storage().is_none_or(|storage| cluster.is_shared(storage))),
                disks: drives().filter(|drive| !drive.is_cdrom).filter_map(disk).collect(),
                leaves: self.flatten(config.in_force.as_ref().unwrap_or(&config.options), &config.notes),
                config: config.clone(),
            }))
        };
        Ok(Some((*reader.once(&format!("{} source {key}", self.flavour.api()), read).await?).clone()))
    }

    pub(super) fn create(&self, case: &Case, desired: &Desired, diff: &Diff) -> Result<Step> {
        let vmid = case.key.and_then(|key| key.vmid()).ok_or_else(|| Error::other("no VMID has been chosen"))?;
        let (leaves, destination) = (&desired.leaves, place::destination(case, desired, None));
        let (mut step, destination) = match (leaves.has("clone"), case.detail::<Source>(), destination) {
            (true, Some(source), _) => {
                let destination = destination.unwrap_or(&source.node);
                (self.clone_step(case, desired, source, vmid, destination)?, destination)
            }
            (true, None, _) => return Err(Error::other("the guest to clone is not there")),
            (false, _, Some(node)) => (self.scratch_step(case, desired, diff, vmid, node), node),
            (false, _, None) => return Err(Error::other("no node is online to make it on")),
        };
        if let Some(pool) = leaves.get("pool").filter(|pool| !crate::schema::is_blank(pool)) {
            step.request = step.request.with_some("pool", pool.as_str());
            step.assumes.set("pool", pool.clone());
            step.writes.push("pool".to_owned());
        }
        step.writes.extend(leaves.keys().filter(|path| self.schema.role(path) == Role::Origin).cloned());
        step.intent.extend(stays_up(case, desired).then(|| (OWED_UP.to_owned(), Some("1".to_owned()))));
        let is_made_there = step.intent.contains(&(NODE.to_owned(), Some(destination.to_owned())));
        step.intent.push((DESTINATION.to_owned(), (!is_made_there).then(|| destination.to_owned())));
        Ok(step)
    }

    fn scratch_step(&self, case: &Case, desired: &Desired, diff: &Diff, vmid: u32, node: &str) -> Step {
        let leaves = &desired.leaves;
        let follows = |leaf: &LeafChange| match leaf.path.as_str() {
            // A create would store the password unhashed, and protection would block what follows.
            "cloud_init.password" | "protection" | "description" => true,
            // Rights that come from a pool do not cover tags until the guest is in it.
            "tags" => leaves.has("pool"),
            _ => false,
        };
        let changes: Vec<&LeafChange> = diff.leaves.iter().filter(|leaf| !follows(leaf)).collect();
        let mut written = self.options(case, desired, None, changes.iter().copied());
        seed::add_drive(self, case, desired, &changes, &mut written);
        let mut request = Request::post(route!("/nodes/{}/{}", node, self.flavour.api()))
            .with("vmid", vmid)
            .with("description", Marker::join(leaves.text("description").unwrap_or_default(), case.marker))
            .with_all(written.params.clone());
        for field in self.schema.fields().iter().filter(|field| field.role == Role::Origin) {
            request = request.with_some(
                field.wire,
                leaves.get(field.name).map(|value| field.ty.write(value)).filter(|t| !t.is_empty()),
            );
        }
        let locks = written.locks(case, node);
        let step = Step { locks, writes: written.paths, patient: true, ..Step::new("creating", request) };
        step.task(node, vmid).intend(NODE, node).writing("description")
    }

    fn clone_step(
        &self,
        case: &Case,
        desired: &Desired,
        source: &Source,
        vmid: u32,
        destination: &str,
    ) -> Result<Step> {
        if let Some(problem) = unclonable(desired, source, Some(destination)) {
            return Err(Error::other(problem.message));
        }
        let leaves = &desired.leaves;
        let full = leaves.flag("clone.full") != Some(false);
        // A storage that only the destination has is reached by the migration instead.
        let known_elsewhere =
            |name: &&str| case.cluster.storages.get(*name).is_some_and(|nodes| !nodes.contains_key(&source.node));
        let storage = leaves.text("clone.storage").filter(|name| !known_elsewhere(name));
        let direct =
            source.is_shared && storage.is_none_or(|name| case.cluster.is_shared(name)) && destination != source.node;
        let request = Request::post(route!("/nodes/{}/{}/{}/clone", source.node, self.flavour.api(), source.vmid))
            .with("newid", vmid)
            .with(self.flavour.name(), self.initial_name(desired))
            .with("description", Marker::join(leaves.text("description").unwrap_or(&source.config.notes), case.marker))
            .with("full", u8::from(full))
            .with_some("storage", storage)
            .with_some("snapname", leaves.text("clone.snapshot"))
            .with_some("target", direct.then_some(destination));
        let mut step = Step::new(format!("cloning {}", source.vmid), request).task(&source.node, source.vmid);
        let storages = source.disks.iter().map(|(own, _)| storage.unwrap_or(own));
        step.locks = storages.map(|storage| Lock::storage(case.cluster, &source.node, storage)).collect();
        // Cloning locks a container, and a VM that runs, against every other clone.
        if self.flavour == Flavour::Container || !source.is_template {
            step.locks.push(Lock::new(format!("clone of {}", source.vmid), 1));
        }
        step.writes = [self.flavour.name(), "description"].map(str::to_owned).into();
        Ok(step.intend(NODE, if direct { destination } else { &source.node }))
    }
}

pub fn unclonable(desired: &Desired, source: &Source, destination: Option<&str>) -> Option<Problem> {
    let message = match destination.filter(|node| *node != source.node && !source.is_shared) {
        _ if desired.leaves.flag("clone.full") != Some(false) => return None,
        _ if !source.is_template => format!("VMID {} is not a template, so it cannot have a linked clone", source.vmid),
        Some(node) => {
            format!("a linked clone on local storage cannot leave its source's node, {}, for {node}", source.node)
        }
        None => return None,
    };
    Some(Problem::new("clone.full", message).hint("make it a full clone"))
}
