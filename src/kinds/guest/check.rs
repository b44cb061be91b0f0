//! What would make Proxmox refuse a change to a guest, found before anything is changed.

use super::config::{Guest, family, static_address, storage_of};
use super::create::{Source, unclonable};
use super::diff::stays_up;
use super::fields::{OPTIONS, POWER};
use super::observe::is_free;
use super::{Flavour, Guests, guest_of, seed, slot_name};
use crate::kinds::lifecycle::WaitFor;
use crate::kinds::preflight::{Preflight, choices, contents};
use crate::kinds::{Case, Demand, Desired, Diff, Goal, LeafChange, Reader, pool};
use crate::model::{Key, Value};
use crate::pve::{Request, Result, route};
use crate::schema::{Access, Leaves, Problem};

struct Checker<'a> {
    kind: &'a Guests,
    preflight: Preflight<'a>,
    /// The paths on which a privilege over the guest can be held.
    objects: Vec<String>,
    demands: Vec<Demand>,
}

impl Guests {
    pub(super) async fn preflight(&self, reader: &Reader, case: &Case<'_>, diff: &mut Diff) -> Result<()> {
        let own = case.key.and_then(Key::vmid).map_or("/vms".to_owned(), |vmid| format!("/vms/{vmid}"));
        let pool =
            case.goal.desired().and_then(|desired| desired.leaves.text("pool")).filter(|_| case.live().is_none());
        let objects = [own].into_iter().chain(pool.map(|pool| format!("/pool/{pool}"))).collect();
        let mut checker = Checker {
            kind: self,
            preflight: Preflight::new(reader, case.cluster).await?,
            objects,
            demands: Vec::new(),
        };
        match (case.goal, guest_of(case)) {
            (Goal::Match(desired), guest) => checker.change(case, desired, guest, diff).await?,
            (Goal::Destroy { .. }, Some(guest)) => {
                checker.needs("", &["VM.Allocate"]);
                guest.running.then(|| checker.needs("", POWER));
            }
            (Goal::Mark, Some(_)) => checker.needs("", OPTIONS),
            _ => {}
        }
        diff.demands.append(&mut checker.demands);
        checker.preflight.finish(diff);
        Ok(())
    }
}

impl Checker<'_> {
    fn needs(&mut self, path: &str, any_of: &[&str]) {
        self.preflight.privilege(path, &self.objects.iter().map(String::as_str).collect::<Vec<_>>(), any_of);
    }

    fn refuse(&mut self, problem: Problem) {
        self.preflight.problems.push(problem);
    }

    async fn change(
        &mut self,
        case: &Case<'_>,
        desired: &Desired,
        guest: Option<&Guest>,
        diff: &mut Diff,
    ) -> Result<()> {
        let leaves = &desired.leaves;
        self.preflight.versions(&self.kind.schema, diff);
        let mut nodes_exist = true;
        for node in leaves.texts("node") {
            nodes_exist &= self.preflight.node("node", node);
        }
        let node = diff.planned.text("node").filter(|node| nodes_exist && !case.cluster.is_offline(node));
        if guest.is_none() {
            self.needs("", &["VM.Allocate"]);
            self.needs("", &["VM.Audit"]);
        }
        if guest.is_none() || case.live().is_some_and(|live| live.marker.as_ref() != case.marker) {
            self.needs("", OPTIONS);
        }
        if diff.interruption.is_some() || !diff.chores.is_empty() && case.restart {
            self.needs("", POWER);
        }
        let listed =
            leaves.number("clone.vmid").and_then(|vmid| case.cluster.guests.get(&vmid)).filter(|_| guest.is_none());
        if let Some(source) = listed.filter(|source| case.cluster.is_offline(&source.node)) {
            diff.obstacle = Some(format!("the guest to clone is on node {}, which is offline", source.node));
        }
        let source = match guest {
            None => self.source(desired, node).await?,
            Some(_) => None,
        };
        for leaf in &diff.leaves {
            self.access(leaf, case, desired);
            // A secret must not turn up in a message about it.
            if let Some(text) = leaf.after.as_ref().filter(|value| !value.marks.is_secret()).and_then(Value::as_str) {
                self.named(leaf, text, node).await;
            }
            self.demand(leaf, case, desired, node);
        }
        if let Some(node) = node.filter(|_| seed::is_raw(leaves) && diff.touches("cloud_init")) {
            let storage = seed::iso_storage(leaves);
            self.preflight.storage("cloud_init.iso_storage", node, storage, "iso");
            // Deleting the ISO later takes more than uploading it.
            for privilege in ["Datastore.AllocateTemplate", "Datastore.Allocate"] {
                self.preflight.privilege("cloud_init", &[&format!("/storage/{storage}")], &[privilege]);
            }
        }
        let inherited = case.live().map(|live| &live.leaves).or(source.as_ref().map(|source| &source.leaves));
        if inherited.is_some() || !leaves.has("clone") {
            self.readiness(desired, inherited);
        }
        if let Some((guest, node)) = guest.zip(node) {
            if diff.touches("node") {
                self.migration(desired, guest, node, diff);
            }
            let missing = self.missing_volumes(guest).await;
            diff.notes.extend(missing);
        }
        Ok(())
    }

    fn readiness(&mut self, desired: &Desired, inherited: Option<&Leaves>) {
        let stated = desired.leaves.get("agent.enabled").or(inherited.and_then(|leaves| leaves.get("agent.enabled")));
        let has_agent =
            self.kind.flavour == Flavour::Container || stated.is_some_and(|value| value.as_bool() != Some(false));
        let has_address = |leaves: &Leaves| ["ipv4", "ipv6"].iter().any(|leaf| static_address(leaves, leaf).is_some());
        let asks = match desired.lifecycle.wait_for {
            WaitFor::Running => false,
            WaitFor::Agent | WaitFor::Ip => true,
            WaitFor::Tcp(_) => !has_address(&desired.leaves) && !inherited.is_some_and(has_address),
        };
        if !stays_up(desired) || !asks {
            return;
        }
        if !has_agent {
            self.refuse(
                Problem::new("lifecycle.wait_for", "this VM has no guest agent to ask").hint("state `agent: true`"),
            );
        } else if self.kind.flavour == Flavour::Vm {
            let before_9 = self.preflight.cluster.version.0 < 9;
            self.needs(
                "lifecycle.wait_for",
                if before_9 { &["VM.Monitor"] } else { &["VM.GuestAgent.Audit", "VM.GuestAgent.Unrestricted"] },
            );
        }
    }

    async fn source(&mut self, desired: &Desired, node: Option<&str>) -> Result<Option<Source>> {
        let (reader, leaves) = (self.preflight.reader, &desired.leaves);
        let source = match self.kind.source(reader, leaves).await? {
            None => return Ok(None),
            Some(Ok(source)) => source,
            Some(Err(mut problem)) => {
                if let Some(vmid) =
                    leaves.number::<u32>("clone.vmid").filter(|vmid| !self.preflight.cluster.guests.contains_key(vmid))
                    && !is_free(reader, vmid).await?
                {
                    problem.hint = Some(format!("it exists, but the caller lacks VM.Audit on /vms/{vmid}"));
                    self.preflight.privilege("clone", &[&format!("/vms/{vmid}")], &["VM.Clone"]);
                }
                self.refuse(problem);
                return Ok(None);
            }
        };
        self.preflight.privilege("clone", &[&format!("/vms/{}", source.vmid)], &["VM.Clone"]);
        // The manifests may be about to make the source a template, or to replace it.
        let key = self.kind.source_key(leaves).filter(|_| !source.is_template);
        self.preflight
            .problems
            .extend(unclonable(desired, &source, node).map(|problem| Problem { unless: key, ..problem }));
        if node.is_some_and(|node| node != source.node) && !source.is_shared {
            self.needs("node", &["VM.Migrate"]);
        }
        for (own, bytes) in &source.disks {
            let storage = leaves.text("clone.storage").unwrap_or(own);
            self.preflight.privilege("clone", &[&format!("/storage/{storage}")], &["Datastore.AllocateSpace"]);
            if let Some(node) = node.filter(|_| leaves.flag("clone.full") != Some(false)) {
                self.demands.push(Demand {
                    node: node.into(),
                    storage: storage.into(),
                    bytes: *bytes,
                    path: "clone".into(),
                });
            }
        }
        for disk in leaves.slots("disks").filter(|disk| !source.leaves.has(disk)) {
            if !["storage", "volume", "cdrom"].iter().any(|key| leaves.has(&format!("{disk}.{key}"))) {
                let message = format!(
                    "VMID {} has no `{}` to inherit, so it needs `storage` and `size`",
                    source.vmid,
                    slot_name(disk)
                );
                self.refuse(Problem { unless: self.kind.source_key(leaves), ..Problem::new(disk, message).in_key() });
            }
        }
        Ok(Some(source))
    }

    fn access(&mut self, leaf: &LeafChange, case: &Case, desired: &Desired) {
        let (path, text) = (leaf.path.as_str(), leaf.after.as_ref().and_then(Value::as_str).unwrap_or_default());
        let slot = family(path.split('.').nth(1).unwrap_or_default());
        let privileged = || {
            let stated = desired.leaves.flag("unprivileged");
            stated.or(case.live().map(|live| live.leaves.flag("unprivileged") == Some(true))) == Some(false)
        };
        match (slot_name(path), slot) {
            ("host", "hostpci" | "usb") if text != "spice" => {
                self.preflight
                    .root_only(path, "make a resource mapping (Datacenter > Resource Mappings), and state `mapping`");
            }
            ("volume" | "cdrom" | "import_from", _) if text.starts_with('/') => {
                self.preflight.root_only(
                    path,
                    "use a volume on a storage; a VM can also share a directory mapping through virtiofs",
                );
            }
            (_, "serial") if text.starts_with('/') => self.preflight.root_only(path, "a token can use `socket`"),
            _ if path.starts_with("features.") && privileged() => {
                self.preflight.root_only(path, "make it `unprivileged`")
            }
            ("unprivileged", _) if privileged() && case.cluster.version.0 >= 9 => {
                self.preflight.privilege(path, &["/"], &["Sys.Modify"])
            }
            ("state", _) if case.live().is_none() && text == "stopped" => {}
            ("node", _) => self.needs(path, &["VM.Migrate"]),
            ("pool", _) if case.live().is_some() => {
                for pool in [&leaf.before, &leaf.after].into_iter().filter_map(|pool| pool.as_ref()?.as_str()) {
                    self.preflight.privilege(path, &[&format!("/pool/{pool}")], &["Pool.Allocate"]);
                }
            }
            // A slot's own leaf stands for all of it only when it is removed.
            _ if leaf.after.is_some()
                && self.kind.schema.field(path).is_some_and(|field| field.slots.is_some() && field.is_branch()) => {}
            _ => match self.kind.schema.chain(path).filter_map(|field| field.access).last() {
                Some(Access::Root) => self
                    .preflight
                    .root_only(path, "log in with `username: root@pam` and `password`, or set it on the node"),
                Some(Access::Any(privileges)) => self.needs(path, privileges),
                None => {}
            },
        }
        if path.starts_with("startup") {
            self.preflight.privilege(path, &["/"], &["Sys.Modify"]);
        }
    }

    /// Checks the thing that a leaf names.
    async fn named(&mut self, leaf: &LeafChange, name: &str, node: Option<&str>) {
        let path = leaf.path.as_str();
        match (slot_name(path), node) {
            _ if path.starts_with("extra.") => {}
            ("pool", _) => pool::exists(&mut self.preflight, path, name),
            ("storage", _) => {
                self.preflight.privilege(path, &[&format!("/storage/{name}")], &["Datastore.AllocateSpace"]);
                node.inspect(|node| _ = self.preflight.storage(path, node, name, self.kind.flavour.content()));
            }
            (key @ ("mapping" | "dirid"), _) => {
                let kind = if key == "dirid" {
                    "dir"
                } else if path.contains("hostpci") {
                    "pci"
                } else {
                    "usb"
                };
                self.preflight.privilege(path, &[&format!("/mapping/{kind}/{name}")], &["Mapping.Use"]);
            }
            ("bridge", Some(node)) => self.bridge(path, name, node).await,
            ("ostemplate", Some(node)) => self.preflight.file(path, node, name, "vztmpl").await,
            ("cdrom", Some(node)) => self.preflight.file(path, node, name, "iso").await,
            // A disk inside an OVA is not listed by itself.
            ("import_from", Some(_)) if name.contains(".ova/") => {}
            ("import_from", Some(_)) if name.contains(":iso/") => {
                self.refuse(
                    Problem::new(path, "Proxmox imports no `iso` content").hint("give the file `content: import`"),
                );
            }
            ("import_from", Some(node)) => {
                self.preflight.file(path, node, name, if name.contains(":import/") { "import" } else { "images" }).await
            }
            ("volume", Some(node)) if !leaf.implied && self.kind.flavour == Flavour::Vm => {
                self.preflight.file(path, node, name, "images").await
            }
            _ => {}
        }
    }

    /// Proxmox accepts a bridge that is not there, and then fails to start the guest.
    async fn bridge(&mut self, path: &str, bridge: &str, node: &str) {
        let (permissions, object) = (self.preflight.permissions.clone(), format!("/sdn/zones/localnetwork/{bridge}"));
        // A vnet's zone is not known here, so a grant on any other zone, or on a VLAN of the bridge, has to do.
        let could_be = |granted: &str| {
            let zone = granted.strip_prefix("/sdn/zones/").map(|rest| rest.split('/').collect::<Vec<_>>());
            zone.is_some_and(|parts| parts.get(1).map_or(parts[0] != "localnetwork", |name| *name == bridge))
        };
        if !permissions.allows(&object, "SDN.Use") && !permissions.allows_somewhere("SDN.Use", could_be) {
            return self.preflight.lacks(path, &object, "SDN.Use");
        }
        let request = Request::get(route!("/nodes/{}/network", node)).with("type", "any_bridge");
        if let Ok(bridges) = self.preflight.reader.index(request, "iface").await
            && !bridges.contains_key(bridge)
        {
            let problem = Problem::new(path, format!("node {node} has no bridge `{bridge}`"));
            self.refuse(
                problem
                    .hint(choices(bridge, "bridges", bridges.keys().map(String::as_str)))
                    .unless(Key::new("bridge", bridge)),
            );
        }
    }

    fn demand(&mut self, leaf: &LeafChange, case: &Case, desired: &Desired, node: Option<&str>) {
        let Some((disk, key)) = leaf.path.rsplit_once('.').filter(|(disk, _)| disk.starts_with("disks.")) else {
            return;
        };
        let (storage, size) = (format!("{disk}.storage"), format!("{disk}.size"));
        let present = case.live().and_then(|live| live.leaves.bytes(&size));
        let bytes = match key {
            "size" => desired.leaves.bytes(&size).map(|wanted| wanted.saturating_sub(present.unwrap_or(0))),
            "storage" => present,
            _ => None,
        };
        let storage = desired.leaves.text(&storage).or_else(|| case.live()?.leaves.text(&storage));
        if let (Some(bytes), Some(storage), Some(node)) = (bytes, storage, node) {
            self.demands.push(Demand { node: node.into(), storage: storage.into(), bytes, path: leaf.path.clone() });
        }
    }

    fn migration(&mut self, desired: &Desired, guest: &Guest, target: &str, diff: &Diff) {
        let cluster = self.preflight.cluster;
        for drive in guest.config.volumes().filter(|drive| !seed::is_seed(&drive.volume)) {
            let Some(storage) = drive.storage().filter(|name| cluster.storages.contains_key(*name)) else { continue };
            let (slot, local) = (drive.slot, !cluster.is_shared(storage));
            let redirected = diff.touches(&format!("disks.{slot}.storage")) || desired.leaves.has("clone.storage");
            let obstacle = match cluster.storage(target, storage) {
                _ if local && drive.is_cdrom && !drive.is_cloud_init() => {
                    "an ISO on local storage; empty that drive first"
                }
                _ if local && drive.volume.contains("base-") && drive.volume.contains("/vm-") => {
                    "a linked clone on local storage"
                }
                _ if local && super::config::owner(&drive.volume).is_some_and(|vmid| vmid != guest.vmid) => {
                    "another VMID's volume on local storage"
                }
                None if !redirected => "on a storage that the target lacks; state another `storage` for it",
                _ => continue,
            };
            self.refuse(Problem::new("node", format!("it cannot migrate to {target}: {slot} is {obstacle}")));
        }
    }

    /// Disks that the config names and the storage lacks. That blocks nothing, but the guest will not start.
    async fn missing_volumes(&self, guest: &Guest) -> Vec<String> {
        let mut notes = Vec::new();
        for drive in guest.config.volumes().filter(|drive| !drive.is_cdrom && !drive.is_unused()) {
            let sees_all =
                |name: &&str| self.preflight.permissions.allows(&format!("/storage/{name}"), "Datastore.Allocate");
            if let Some(storage) = storage_of(&drive.volume).filter(sees_all)
                && let Ok(volumes) =
                    contents(self.preflight.reader, &guest.node, storage, self.kind.flavour.content()).await
                && !volumes.contains_key(&drive.volume)
            {
                notes.push(format!("drift: {} of disks.{} is not on its storage", drive.volume, drive.slot));
            }
        }
        notes
    }
}
