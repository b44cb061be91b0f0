//! The privileges that a guest takes over its whole life. `access` checks those of one change.

use super::config::{family, storage_of};
use super::fields::{NETWORK, OPTIONS, POWER};
use super::seed_image::Resolver;
use super::seed_storage::Placement;
use super::{Flavour, Guests, seed, slot_name};
use crate::kinds::lifecycle::WaitFor;
use crate::kinds::{Desired, Needs};
use crate::schema::{Access, Field, Leaves, Role};

const SPACE: &[&str] = &["Datastore.Audit", "Datastore.AllocateSpace"];

fn has_initial(field: &Field) -> bool {
    field.slots.is_none() && (field.initial.is_some() || field.children().iter().any(has_initial))
}

/// A grant on a VMID goes with its guest, so the one to suggest is on the pool, or else on all guests.
fn paths(leaves: &Leaves) -> Vec<String> {
    let pool = leaves.text("pool").filter(|_| !leaves.value("pool").marks.is_secret());
    let own = leaves.number::<u32>("vmid").map(|vmid| format!("/vms/{vmid}"));
    pool.map(|pool| format!("/pool/{pool}")).into_iter().chain(["/vms".to_owned()]).chain(own).collect()
}

impl Guests {
    pub(super) async fn privileges(&self, desired: &Desired, needs: &mut Needs<'_>) {
        let (leaves, own) = (&desired.leaves, paths(&desired.leaves));
        let cluster = needs.reader.map(|reader| reader.cluster());
        for privileges in [&["VM.Allocate"], &["VM.Audit"], OPTIONS, POWER] {
            needs.any(&own, privileges);
        }
        for field in self.schema.fields().iter().filter(|field| has_initial(field) && !leaves.has("clone")) {
            if let Some(Access::Any(privileges)) = field.access {
                needs.any(&own, privileges);
            }
        }
        leaves.keys().for_each(|path| self.leaf_privileges(desired, path, &own, needs));
        if (leaves.has("node") || leaves.has("clone")) && cluster.as_ref().is_none_or(|it| it.nodes.len() > 1) {
            needs.any(&own, &["VM.Migrate"]);
        }
        if leaves.has("ha") && leaves.flag("ha.enabled") != Some(false) {
            needs.on("/", &["Sys.Audit", "Sys.Console"]);
        }
        let is_8 = cluster.is_some_and(|cluster| cluster.version.0 < 9);
        if leaves.has("startup") || leaves.flag("unprivileged") == Some(false) && !is_8 {
            needs.on("/", &["Sys.Modify"]);
        }
        if seed::is_raw(leaves) {
            self.seed_privileges(leaves, needs).await;
        }
        let has_address = leaves.below("networks").any(|(path, _)| ["ip", "ip6"].contains(&slot_name(path)));
        match self.flavour {
            Flavour::Vm if seed::is_raw(leaves) => needs.any(&own, &["VM.Config.CDROM"]),
            Flavour::Vm if leaves.has("cloud_init") || has_address => {
                seed::DRIVE_PRIVILEGES.iter().for_each(|privilege| needs.any(&own, &[privilege]));
            }
            Flavour::Vm => {}
            // Its hostname is always sent.
            Flavour::Container => needs.any(&own, NETWORK),
        }
        let asks_agent = desired.lifecycle.wait_for != WaitFor::Running || desired.wants.ipv4 || desired.wants.ipv6;
        if self.flavour == Flavour::Vm && asks_agent {
            needs
                .any(&own, if is_8 { &["VM.Monitor"] } else { &["VM.GuestAgent.Audit", "VM.GuestAgent.Unrestricted"] });
        }
        if leaves.has("clone") {
            self.clone_privileges(leaves, needs).await;
        }
    }

    fn leaf_privileges(&self, desired: &Desired, path: &str, own: &[String], needs: &mut Needs<'_>) {
        let (leaves, slot) = (&desired.leaves, family(path.split('.').nth(1).unwrap_or_default()));
        let text = leaves.text(path).filter(|_| !leaves.value(path).marks.is_secret());
        let is_host_path = text.is_some_and(|text| text.starts_with('/'));
        let mut access = self.schema.chain(path).filter_map(|field| field.access).last();
        match (slot_name(path), slot) {
            _ if path.starts_with("extra.") => {}
            ("host", "hostpci" | "usb") if text != Some("spice") => access = Some(Access::Root),
            ("volume" | "cdrom" | "import_from", _) | (_, "serial") if is_host_path => access = Some(Access::Root),
            _ if path.starts_with("features.") && leaves.flag("unprivileged") == Some(false) => {
                access = Some(Access::Root)
            }
            ("storage", _) => needs.below("/storage", (leaves, path), SPACE),
            ("pool", _) => needs.below("/pool", (leaves, path), &["Pool.Audit"]),
            ("bridge", _) => needs.bridge(text),
            ("dirid", _) => needs.below("/mapping/dir", (leaves, path), &["Mapping.Use"]),
            ("mapping", "hostpci") => needs.below("/mapping/pci", (leaves, path), &["Mapping.Use"]),
            ("mapping", _) => needs.below("/mapping/usb", (leaves, path), &["Mapping.Use"]),
            // An unknown one comes from a `file` or a `volume`, which has needs of its own.
            (name @ ("volume" | "cdrom" | "import_from" | "ostemplate"), _)
                if let Some(storage) = text.and_then(storage_of) =>
            {
                needs.on(
                    &format!("/storage/{storage}"),
                    if name == "volume" { &["Datastore.Allocate"] } else { &["Datastore.Audit"] },
                );
            }
            _ => {}
        }
        let is_slot = self.schema.field(path).is_some_and(|field| field.slots.is_some() && field.is_branch());
        match access.filter(|_| !is_slot && self.schema.role(path) != Role::Computed) {
            Some(Access::Any(privileges)) => needs.any(own, privileges),
            Some(Access::Root) => needs.root_only.push(format!("{}.{path}", desired.address)),
            None => {}
        }
    }

    async fn seed_privileges(&self, leaves: &Leaves, needs: &mut Needs<'_>) {
        let cluster = needs.reader.map(|reader| reader.cluster()).unwrap_or_default();
        let source = match needs.reader {
            Some(reader) => self.source(reader, leaves).await.ok().flatten().and_then(Result::ok),
            None => None,
        };
        let inherited = source.as_ref().map(|source| &source.leaves);
        let storage = format!("/storage/{}", Placement::of_new(&cluster, leaves, inherited).storage());
        needs.on(&storage, &["Datastore.Audit", "Datastore.AllocateTemplate", "Datastore.Allocate"]);
        if Resolver::is_needed(leaves, inherited) {
            needs.on("/nodes", &["Sys.Audit"]);
        }
    }

    /// A clone also takes the storages and bridges of its source.
    async fn clone_privileges(&self, leaves: &Leaves, needs: &mut Needs<'_>) {
        if self.source_key(leaves).is_some_and(|key| needs.is_made(&key)) {
            return needs.on("/vms", &["VM.Audit", "VM.Clone"]);
        }
        let source = match needs.reader {
            Some(reader) => self.source(reader, leaves).await.ok().flatten().and_then(Result::ok),
            None => None,
        };
        match source.as_ref().map(|source| source.vmid).or(leaves.number("clone.vmid")) {
            Some(vmid) => needs.on(&format!("/vms/{vmid}"), &["VM.Audit", "VM.Clone"]),
            None => needs.perhaps("/vms", &["VM.Audit", "VM.Clone"]),
        }
        let Some(source) = source else {
            if !leaves.has("clone.storage") {
                needs.perhaps("/storage", SPACE);
            }
            return needs.bridge(None);
        };
        for (storage, _) in source.disks.iter().filter(|_| !leaves.has("clone.storage")) {
            needs.on(&format!("/storage/{storage}"), SPACE);
        }
        let bridges = source.leaves.slots("networks").filter_map(|nic| source.leaves.text(&format!("{nic}.bridge")));
        bridges.for_each(|bridge| needs.bridge(Some(bridge)));
    }
}
