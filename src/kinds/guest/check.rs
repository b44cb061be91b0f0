//! What would make Proxmox refuse a change to a guest, found before anything is changed.

use std::collections::BTreeSet;

use super::check_host::mapping_type;
use super::config::{Guest, static_address, storage_of};
use super::consistency::{self, Power};
use super::diff::stays_up;
use super::fields::{OPTIONS, POWER};
use super::readiness::WaitFor;
use super::{GuestContext, GuestType, Guests, attach, cloud_init, guest_of, is_owed_up, sleep, slot_name, storage};
use crate::kinds::names::{BRIDGE, MAPPING};
use crate::kinds::storage::preflight::guest_volumes;
use crate::model::{Key, Value};
use crate::pve::{Request, Result, file_read_privileges, route};
use crate::resource::preflight::{Preflight, choices};
use crate::resource::{AttributeDiff, Desired, Diff, Goal, Reader, SpaceRequest};
use crate::schema::{Attributes, Problem, is_within};

pub struct Checker<'a> {
    pub kind: &'a Guests,
    pub preflight: Preflight<'a>,
    /// The paths on which a privilege over the guest can be held.
    objects: Vec<String>,
    pub space_requests: Vec<SpaceRequest>,
}

impl<'a> Checker<'a> {
    pub async fn new(kind: &'a Guests, reader: &'a Reader, resource: &GuestContext<'a>) -> Result<Self> {
        let own = resource.key.and_then(Key::vmid).map_or("/vms".to_owned(), |vmid| format!("/vms/{vmid}"));
        let pool = resource
            .goal
            .declared()
            .and_then(|desired| desired.attributes.text("pool"))
            .filter(|_| resource.live().is_none());
        let objects = [own].into_iter().chain(pool.map(|pool| format!("/pool/{pool}"))).collect();
        Ok(Self {
            kind,
            preflight: Preflight::new(reader, resource.cluster).await?,
            objects,
            space_requests: Vec::new(),
        })
    }
}

impl Guests {
    pub(super) async fn preflight(&self, reader: &Reader, resource: &GuestContext<'_>, diff: &mut Diff) -> Result<()> {
        let mut checker = Checker::new(self, reader, resource).await?;
        match (resource.goal, guest_of(resource)) {
            (Goal::Match(desired), guest) => checker.change(resource, desired, guest, diff).await?,
            (Goal::Destroy(_), Some(guest)) => {
                checker.needs("", &["VM.Allocate"]);
                // Proxmox would destroy the guest all the same, and leave its volumes behind.
                let doomed = guest
                    .config
                    .volumes()
                    .filter(|drive| guest.may_own(drive) || cloud_init::is_own_iso(&drive.volume));
                let storages: BTreeSet<String> =
                    doomed.filter_map(|drive| drive.storage().map(str::to_owned)).collect();
                checker.reach(&guest.node, storages, diff).await?;
                if guest.running {
                    checker.needs("", POWER);
                    checker.ha_stop(guest).await;
                }
            }
            (Goal::Mark, Some(_)) => checker.needs("", OPTIONS),
            _ => {}
        }
        super::firewall::check(&mut checker.preflight, resource, diff).await?;
        diff.space_requests.append(&mut checker.space_requests);
        checker.preflight.finish(diff);
        Ok(())
    }
}

fn power(resource: &GuestContext, desired: &Desired, guest: Option<&Guest>, diff: &Diff) -> Power {
    let restarts = diff.side_effects.iter().any(|path| path == "state");
    match guest {
        _ if !stays_up(resource, desired) => Power::StaysOff,
        Some(guest) if guest.running && !restarts => Power::StaysOn,
        Some(guest) if !guest.running && !diff.touches("state") && !is_owed_up(resource) => Power::StaysOff,
        _ => Power::Starts,
    }
}

impl Checker<'_> {
    pub fn needs(&mut self, path: &str, any_of: &[&str]) {
        self.preflight.privilege(path, &self.objects.iter().map(String::as_str).collect::<Vec<_>>(), any_of);
    }

    pub fn refuse(&mut self, problem: Problem) {
        self.preflight.problems.push(problem);
    }

    async fn change(
        &mut self,
        resource: &GuestContext<'_>,
        desired: &Desired,
        guest: Option<&Guest>,
        diff: &mut Diff,
    ) -> Result<()> {
        let attributes = &desired.attributes;
        self.preflight.versions(&self.kind.schema, diff);
        self.ha(resource, desired, guest, diff).await?;
        let mut nodes_exist = true;
        for node in attributes.texts("node") {
            nodes_exist &= self.preflight.node("node", node);
        }
        let planned = diff.planned.clone();
        let node = planned.text("node").filter(|node| nodes_exist && !resource.cluster.is_offline(node));
        if guest.is_none() {
            self.needs("", &["VM.Allocate"]);
            self.needs("", &["VM.Audit"]);
        }
        if guest.is_none() || resource.live().is_some_and(|live| live.marker.as_ref() != resource.marker) {
            self.needs("", OPTIONS);
        }
        // A hot unplug interrupts the guest without any power call.
        let stops = diff.touches("template") || diff.side_effects.iter().any(|path| path == "state");
        let resumes = guest.is_some_and(|guest| guest.sleep.is_some()) && sleep::is_wanted_awake(resource.goal);
        if resumes || diff.interruption.is_some() && stops || !diff.pending_work.is_empty() && resource.restart {
            self.needs("", POWER);
        }
        let listed = attributes
            .number("clone.vmid")
            .and_then(|vmid| resource.cluster.guests.get(&vmid))
            .filter(|_| guest.is_none());
        if let Some(source) = listed.filter(|source| resource.cluster.is_offline(&source.node)) {
            diff.obstacle = Some(format!("the guest to clone is on node {}, which is offline", source.node));
        }
        let source = match guest {
            None => self.source(resource, desired, node).await?,
            Some(_) => None,
        };
        let archived = match node.filter(|_| guest.is_none()) {
            Some(node) => self.archive(resource, desired, node, diff).await?,
            None => None,
        };
        for attribute in &diff.attributes {
            self.access(attribute, resource, desired);
            // A secret must not turn up in a message about it.
            if let Some(text) =
                attribute.after.as_ref().filter(|value| !value.marks.is_secret()).and_then(Value::as_str)
            {
                self.named(attribute, text, resource, node).await;
            }
            self.demand(attribute, resource, desired, node);
        }
        let copied = source.as_ref().map(|source| &source.attributes).or(archived.as_ref());
        let inherited = resource.live().map(|live| &live.attributes).or(copied);
        if let Some(node) = node {
            if cloud_init::is_raw(attributes) {
                self.iso(resource, desired, inherited, node, diff).await?;
            }
            self.reach(node, storage::named_by(resource, diff), diff).await?;
        }
        if let Some(guest) = guest {
            self.reach(&guest.node, storage::relied_on(resource, guest, diff), diff).await?;
        }
        if let Some(source) = &source {
            let storages: BTreeSet<String> = source.disks.iter().map(|(storage, _)| storage.clone()).collect();
            self.reach(&source.node, storages, diff).await?;
        }
        attach::check(self.kind.guest_type, self.preflight.reader, resource, desired, node.unwrap_or_default(), diff)
            .await?;
        if let Some(node) = node.filter(|_| guest.is_none()) {
            self.kept_bridges(desired, diff, inherited, node).await;
        }
        if inherited.is_some() || !super::is_copy(attributes) {
            self.readiness(resource, desired, inherited);
        }
        let after = diff.outcome(inherited.unwrap_or(&Attributes::default()));
        // What a clone will have is not known until its source is.
        if inherited.is_some() || !super::is_copy(attributes) {
            let power = power(resource, desired, guest, diff);
            self.preflight.problems.extend(consistency::faults(self.kind.guest_type, &after, diff, power));
            self.volumes(resource, guest, &after, diff).await?;
            if let Some(node) = node {
                self.host(&after, diff, node, power).await;
                if !cloud_init::is_raw(attributes) {
                    self.snippets(&after, diff, node).await;
                }
            }
        }
        let stays_running = |guest: &&Guest| {
            let must_stop = resource.live().is_some_and(|live| self.kind.must_stop(guest, live, diff).is_some());
            guest.running && stays_up(resource, desired) && !must_stop
        };
        if let Some(guest) = guest.filter(stays_running).filter(|_| self.kind.guest_type == GuestType::Vm) {
            self.live_moves(guest, diff);
        }
        if let Some(change) = diff.attribute("tags") {
            self.tags(change).await;
        }
        if let Some((guest, node)) = guest.zip(node) {
            if diff.touches("node") {
                self.migration(resource, desired, guest, &after, diff).await?;
            }
            // Proxmox looks up every bridge of a container at each write.
            let is_written = diff.attributes.iter().any(|change| self.kind.option(&change.path).is_some());
            let starts = power(resource, desired, Some(guest), diff) == Power::Starts;
            if diff.touches("node") || starts || is_written && self.kind.guest_type == GuestType::Container {
                self.kept_bridges(desired, diff, inherited, node).await;
            }
            let missing = self.missing_volumes(guest).await;
            diff.notes.extend(missing.into_iter().map(Into::into));
        }
        Ok(())
    }

    fn readiness(&mut self, resource: &GuestContext, desired: &Desired, inherited: Option<&Attributes>) {
        let declared = desired
            .attributes
            .get("agent.enabled")
            .or(inherited.and_then(|attributes| attributes.get("agent.enabled")));
        let has_agent = self.kind.guest_type == GuestType::Container
            || declared.is_some_and(|value| value.as_bool() != Some(false));
        let has_address = |attributes: &Attributes| {
            ["ipv4", "ipv6"].iter().any(|attribute| static_address(attributes, attribute).is_some())
        };
        let asks = match WaitFor::of(desired) {
            WaitFor::Running => false,
            WaitFor::Agent | WaitFor::Ip | WaitFor::CloudInit => true,
            WaitFor::Tcp(_) => !has_address(&desired.attributes) && !inherited.is_some_and(has_address),
        };
        if !stays_up(resource, desired) || !asks {
            return;
        }
        let awaits_cloud_init = WaitFor::of(desired) == WaitFor::CloudInit;
        if awaits_cloud_init && self.kind.guest_type == GuestType::Container {
            self.refuse(Problem::new("lifecycle.wait_for", "a container has no guest agent to ask about cloud-init"));
        } else if !has_agent {
            self.refuse(
                Problem::new("lifecycle.wait_for", "this VM has no guest agent to ask").hint("set `agent: true`"),
            );
        } else if awaits_cloud_init {
            self.needs("lifecycle.wait_for", file_read_privileges(self.preflight.cluster.version.0));
        } else if self.kind.guest_type == GuestType::Vm {
            let before_9 = self.preflight.cluster.version.0 < 9;
            self.needs(
                "lifecycle.wait_for",
                if before_9 { &["VM.Monitor"] } else { &["VM.GuestAgent.Audit", "VM.GuestAgent.Unrestricted"] },
            );
        }
    }

    /// Checks the thing that an attribute names.
    async fn named(&mut self, attribute: &AttributeDiff, name: &str, resource: &GuestContext<'_>, node: Option<&str>) {
        let path = attribute.path.as_str();
        match (slot_name(path), node) {
            _ if path.starts_with("extra.") => {}
            ("storage", _) => {
                self.preflight.privilege(path, &[&format!("/storage/{name}")], &["Datastore.AllocateSpace"]);
                if let Some(node) = node {
                    self.preflight.storage(path, node, name, self.kind.guest_type.content());
                }
            }
            ("mapping" | "dirid", _) => {
                let kind = mapping_type(path);
                self.preflight.privilege(path, &[&format!("/mapping/{kind}/{name}")], &["Mapping.Use"]);
                if self
                    .preflight
                    .reader
                    .index(Request::get(route!("/cluster/mapping/{}", kind)), "id")
                    .await
                    .is_ok_and(|known| !known.contains_key(name))
                {
                    self.refuse(
                        Problem::new(path, format!("the cluster has no {kind} mapping `{name}`"))
                            .unless(Key::new(MAPPING, name)),
                    );
                }
            }
            ("bridge", Some(node)) if self.may_use_bridge(path, name) => self.bridge(path, name, node).await,
            ("format", Some(node)) => {
                let storage = path.replace(".format", ".storage");
                let declared = resource.goal.desired().and_then(|desired| desired.attributes.text(&storage));
                if let Some(storage) = declared.or(resource.live().and_then(|live| live.attributes.text(&storage))) {
                    self.preflight.format(path, node, storage, name).await;
                }
            }
            // The guest that is there now is the one that a replacement destroys.
            ("volume" | "import_from", _) if self.belongs_to_predecessor(resource, name).await => {
                let problem =
                    Problem::new(path, format!("{name} would be destroyed with the guest that is being replaced"));
                self.refuse(problem.hint("keep data that outlives a guest in a `volume`, under another VMID"));
            }
            ("ostemplate", Some(node)) => self.preflight.file(path, node, name, "vztmpl").await,
            ("cdrom", Some(node)) => self.preflight.file(path, node, name, "iso").await,
            ("hookscript", Some(node)) => self.preflight.file(path, node, name, "snippets").await,
            ("vmstatestorage", _) => {
                self.preflight.privilege(path, &[&format!("/storage/{name}")], &["Datastore.AllocateSpace"]);
            }
            ("import_from", Some(node)) if let Some(desired) = resource.goal.desired() => {
                self.import(attribute, name, &desired.attributes, node).await;
            }
            ("volume", Some(node)) if !attribute.implied => self.attached_volume(path, name, node).await,
            _ => {}
        }
    }

    async fn belongs_to_predecessor(&self, resource: &GuestContext<'_>, volume: &str) -> bool {
        let vmid = resource.key.and_then(Key::vmid).filter(|_| resource.live().is_none());
        let Some(listed) = vmid.and_then(|vmid| resource.cluster.guests.get(&vmid)) else { return false };
        storage::owner_of(self.preflight.reader, &listed.node, volume).await.is_ok_and(|owner| owner == vmid)
    }

    /// The bridges that a guest has or inherits, on the node that it is going to.
    async fn kept_bridges(&mut self, desired: &Desired, diff: &Diff, present: Option<&Attributes>, node: &str) {
        for (path, bridge) in present
            .iter()
            .flat_map(|attributes| attributes.below("networks"))
            .filter(|(path, _)| path.ends_with(".bridge"))
        {
            let is_removed =
                diff.attributes.iter().any(|change| change.after.is_none() && is_within(path, &change.path));
            let stays = !is_removed && desired.attributes.get(path).is_none_or(|declared| declared == bridge);
            if let Some(bridge) = bridge.as_str().filter(|name| stays && self.sees_bridge(name)) {
                self.bridge("node", bridge, node).await;
            }
        }
    }

    /// A node's listing leaves out the bridges that the caller may not use.
    pub fn sees_bridge(&self, bridge: &str) -> bool {
        self.preflight.permissions.allows(&format!("/sdn/zones/localnetwork/{bridge}"), "SDN.Use")
    }

    /// Proxmox accepts a bridge that is not there, and then fails to start the guest.
    pub async fn bridge(&mut self, path: &str, bridge: &str, node: &str) {
        let request = Request::get(route!("/nodes/{}/network", node)).with("type", "any_bridge");
        if let Ok(bridges) = self.preflight.reader.index(request, "iface").await
            && !bridges.contains_key(bridge)
        {
            let problem = Problem::new(path, format!("node {node} has no bridge `{bridge}`"));
            self.refuse(
                problem
                    .hint(choices(bridge, "bridges", bridges.keys().map(String::as_str)))
                    .unless(Key::new(BRIDGE, format!("{bridge} on {node}"))),
            );
        }
    }

    fn demand(&mut self, attribute: &AttributeDiff, resource: &GuestContext, desired: &Desired, node: Option<&str>) {
        let Some((disk, key)) = attribute.path.rsplit_once('.').filter(|(disk, _)| disk.starts_with("disks.")) else {
            return;
        };
        let (storage, size) = (format!("{disk}.storage"), format!("{disk}.size"));
        let present = resource.live().and_then(|live| live.attributes.bytes(&size));
        let bytes = match key {
            "size" => desired.attributes.bytes(&size).map(|wanted| wanted.saturating_sub(present.unwrap_or(0))),
            "storage" => present,
            _ => None,
        };
        let storage = desired.attributes.text(&storage).or_else(|| resource.live()?.attributes.text(&storage));
        if let (Some(bytes), Some(storage), Some(node)) = (bytes, storage, node) {
            self.space_requests.push(SpaceRequest {
                node: node.into(),
                storage: storage.into(),
                bytes,
                path: attribute.path.clone(),
            });
        }
    }

    /// Disks that the config names and the storage lacks. That blocks nothing, but the guest will not start.
    async fn missing_volumes(&self, guest: &Guest) -> Vec<String> {
        let mut notes = Vec::new();
        for drive in guest.config.volumes().filter(|drive| !drive.is_cdrom && !drive.is_unused()) {
            let sees_all =
                |name: &&str| self.preflight.permissions.allows(&format!("/storage/{name}"), "Datastore.Allocate");
            let Some(storage) = storage_of(&drive.volume).filter(sees_all) else { continue };
            // Listing a storage can take seconds, so the volume itself is asked for first. Only a name that Proxmox has
            // made up goes into a URL, since any other may be sensitive.
            let is_generated = drive.volume.contains(&format!("-{}-disk-", guest.vmid));
            let own_path = route!("/nodes/{}/storage/{}/content/{}", guest.node, storage, drive.volume);
            if !(is_generated && self.preflight.reader.get(own_path).await.is_ok())
                && let Ok(volumes) = guest_volumes(self.preflight.reader, &guest.node, storage).await
                && !volumes.contains(&drive.volume)
            {
                notes.push(format!("drift: {} of disks.{} is not on its storage", drive.volume, drive.slot));
            }
        }
        notes
    }
}
