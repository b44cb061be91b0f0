//! The request that claims a VMID: a create, a clone or a restore. It carries the marker, and the ordinary update
//! does the rest.

use std::sync::Arc;

use super::check_volumes::{WORKING_STORAGE, working_storage};
use super::config::Config;
use super::diff::stays_up;
use super::index::GuestIndex;
use super::source_identity::SourceIdentity;
use super::{GuestContext, GuestMemory, GuestType, Guests, Observed, cloud_init, memory, oci_image, placement};
use crate::pve::{Error, JsonExt, Request, Result, route};
use crate::resource::{AttributeDiff, Desired, Diff, Lock, Marker, MemoryEdit, Reader, Step};
use crate::schema::{Attributes, FieldMode, Problem, parse_size};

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
    pub attributes: Attributes,
    pub config: Arc<Config>,
    pub identity: Option<SourceIdentity>,
}

impl Guests {
    /// Returns `None` if `attributes` clone nothing, or something unknown.
    pub(super) async fn source(
        &self,
        reader: &Reader,
        attributes: &Attributes,
    ) -> Result<Option<std::result::Result<Source, Problem>>> {
        let Some(key) = self.source_key(attributes) else { return Ok(None) };
        let read = async {
            // The source may have been made since the plan's listing.
            let cluster = if reader.is_applying() { reader.relist().await? } else { reader.cluster() };
            let mut found = Vec::new();
            match attributes.text("clone.name") {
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
                self.guest_type.noun(),
                attributes.get("clone.name").map_or(key.to_string(), |name| format!("the name {name}")),
            );
            let fault = |message: String| Ok(Err(Problem::new("clone", message).unless(key.clone())));
            let (vmid, listed) = match found[..] {
                [vmid] if let Some(listed) = cluster.guests.get(&vmid) => (vmid, listed),
                [] | [_] => return fault(format!("{} sees no {noun} with {wanted} to clone", reader.user())),
                _ => {
                    let problem = Problem::new("clone", format!("several guests have {wanted}: {found:?}"));
                    let problem = problem.hint("set its `vmid`");
                    // A guest and its successor are one again once their replacement has been finished.
                    let is_one = are_one_instance(reader, &found).await?;
                    return Ok(Err(if is_one { problem.unless(key.clone()) } else { problem }));
                }
            };
            if GuestType::of(listed.is_container) != self.guest_type {
                return fault(format!("{wanted} is not a {noun}"));
            }
            if cluster.is_offline(&listed.node) {
                return fault(format!("{wanted} is on node {}, which is offline", listed.node));
            }
            let config = Config::parse(
                &reader.get(route!("/nodes/{}/{}/{}/pending", listed.node, self.guest_type.api(), vmid)).await?,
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
                attributes: self.flatten(config.current(), &config.notes),
                config: config.clone(),
                identity: SourceIdentity::read(reader, self.guest_type, vmid, &listed.node, &config).await,
            }))
        };
        Ok(Some((*reader.once(&format!("{} source {key}", self.guest_type.api()), read).await?).clone()))
    }

    pub(super) fn create(&self, resource: &GuestContext, desired: &Desired, diff: &Diff) -> Result<Step> {
        let vmid = resource.key.and_then(|key| key.vmid()).ok_or_else(|| Error::other("no VMID has been chosen"))?;
        let (attributes, destination) = (&desired.attributes, placement::destination(resource, desired, None));
        let source = if let Observed::CloneSource(source) = resource.observed { Some(source) } else { None };
        let (mut step, destination) = match (attributes.has("clone"), source, destination) {
            _ if let Observed::Archive(ready) = resource.observed => {
                (ready.step(self, resource, desired, vmid), ready.node())
            }
            (true, Some(source), _) => {
                let destination = destination.unwrap_or(&source.node);
                (self.clone_step(resource, desired, source, vmid, destination)?, destination)
            }
            (true, None, _) => return Err(Error::other("the guest to clone is not there")),
            (false, _, Some(node)) => (self.scratch_step(resource, desired, diff, vmid, node), node),
            (false, _, None) => return Err(Error::other("no node is online to make it on")),
        };
        if let Some(pool) = attributes.get("pool").filter(|pool| !crate::schema::is_blank(pool)) {
            step.request = step.request.with_some("pool", pool.as_str());
            step.assumes.set("pool", pool.clone());
            step.writes.push("pool".to_owned());
        }
        step.writes.extend(attributes.keys().filter(|path| self.schema.mode(path) == FieldMode::Origin).cloned());
        if stays_up(resource, desired) {
            step = step.remember(memory::owe_start);
        }
        // Only a VM's clone writes nothing before its task starts.
        if self.guest_type == GuestType::Container || source.is_none() {
            step.leaves_lock = true;
            step.if_failed = Some(MemoryEdit::of_kind(|memory: &mut GuestMemory| memory.left_stub = true));
        }
        step.undoes = Some(super::lock::REMOVING_STUB);
        let destination = Some(destination.to_owned());
        Ok(step.remember(move |memory: &mut GuestMemory| {
            memory.destination = if memory.node == destination { None } else { destination.clone() };
        }))
    }

    fn scratch_step(&self, resource: &GuestContext, desired: &Desired, diff: &Diff, vmid: u32, node: &str) -> Step {
        let attributes = &desired.attributes;
        let follows = |attribute: &AttributeDiff| match attribute.path.as_str() {
            // A create would store the password unhashed, and protection would block what follows.
            "cloud_init.password" | "protection" | "description" => true,
            // Rights that come from a pool do not cover tags until the guest is in it.
            "tags" => attributes.has("pool"),
            path => oci_image::sets(path) && oci_image::is_possible(attributes),
        };
        let changes: Vec<&AttributeDiff> = diff.attributes.iter().filter(|attribute| !follows(attribute)).collect();
        let mut written = self.options(resource, desired, None, changes.iter().copied());
        cloud_init::add_drive(self, resource, desired, &changes, &mut written);
        let mut request = Request::post(route!("/nodes/{}/{}", node, self.guest_type.api()))
            .with("vmid", vmid)
            .with("description", Marker::join(attributes.text("description").unwrap_or_default(), resource.marker))
            .with_all(written.params.clone());
        request = request.with_some(WORKING_STORAGE, working_storage(resource.cluster, node, attributes, &changes));
        for field in self.schema.fields().iter().filter(|field| field.mode == FieldMode::Origin) {
            request = request.with_some(
                field.wire,
                attributes.get(field.name).map(|value| field.ty.write(value)).filter(|t| !t.is_empty()),
            );
        }
        let locks = written.locks(resource, node);
        let step = Step { locks, writes: written.paths, patient: true, ..Step::new("creating", request) };
        let may_have_image = oci_image::is_possible(attributes);
        let step = step.remember(move |memory: &mut GuestMemory| memory.image_unread = may_have_image);
        step.task(node, vmid).remember(memory::at_node(node)).writing("description")
    }

    fn clone_step(
        &self,
        resource: &GuestContext,
        desired: &Desired,
        source: &Source,
        vmid: u32,
        destination: &str,
    ) -> Result<Step> {
        if let Some(problem) = unclonable(desired, source, Some(destination)) {
            return Err(Error::other(problem.message));
        }
        let attributes = &desired.attributes;
        let full = attributes.flag("clone.full") != Some(false);
        // A storage that only the destination has is reached by the migration instead.
        let known_elsewhere =
            |name: &&str| resource.cluster.storages.get(*name).is_some_and(|nodes| !nodes.contains_key(&source.node));
        let storage = attributes.text("clone.storage").filter(|name| !known_elsewhere(name));
        let direct = source.is_shared
            && storage.is_none_or(|name| resource.cluster.is_shared(name))
            && destination != source.node;
        let request = Request::post(route!("/nodes/{}/{}/{}/clone", source.node, self.guest_type.api(), source.vmid))
            .with("newid", vmid)
            .with(self.guest_type.name(), self.initial_name(desired))
            .with(
                "description",
                Marker::join(attributes.text("description").unwrap_or(&source.config.notes), resource.marker),
            )
            .with("full", u8::from(full))
            .with_some("storage", storage)
            .with_some("snapname", attributes.text("clone.snapshot"))
            .with_some("target", direct.then_some(destination));
        let mut step = Step::new(format!("cloning {}", source.vmid), request).task(&source.node, source.vmid);
        let storages = source.disks.iter().map(|(own, _)| storage.unwrap_or(own));
        step.locks = storages.map(|storage| Lock::storage(resource.cluster, &source.node, storage)).collect();
        // Cloning locks a container, and a VM that runs, against every other clone.
        if self.guest_type == GuestType::Container || !source.is_template {
            step.locks.push(Lock::new(format!("clone of {}", source.vmid), 1));
        }
        step.writes = [self.guest_type.name(), "description"].map(str::to_owned).into();
        let identity = source.identity.clone();
        let step = step.remember(move |memory: &mut GuestMemory| memory.source.clone_from(&identity));
        Ok(step.remember(memory::at_node(if direct { destination } else { &source.node })))
    }
}

/// Whether these guests are all marked as the same instance of one stack.
async fn are_one_instance(reader: &Reader, vmids: &[u32]) -> Result<bool> {
    let index = GuestIndex::take(reader).await?;
    let owner = |vmid: &u32| index.markers.get(vmid).map(|marker| (&marker.lineage, &marker.address));
    Ok(vmids.windows(2).all(|pair| owner(&pair[0]).is_some() && owner(&pair[0]) == owner(&pair[1])))
}

pub fn unclonable(desired: &Desired, source: &Source, destination: Option<&str>) -> Option<Problem> {
    let message = match destination.filter(|node| *node != source.node && !source.is_shared) {
        _ if desired.attributes.flag("clone.full") != Some(false) => return None,
        _ if !source.is_template => format!("VMID {} is not a template, so it cannot have a linked clone", source.vmid),
        Some(node) => {
            format!("a linked clone on local storage cannot leave its source's node, {}, for {node}", source.node)
        }
        None => return None,
    };
    Some(Problem::new("clone.full", message).hint("make it a full clone"))
}
