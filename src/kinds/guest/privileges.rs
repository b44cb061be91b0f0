//! The privileges that a guest takes over its whole life. `access` checks those of one change.

use std::collections::HashMap;

use super::cloud_init_iso::Resolver;
use super::cloud_init_storage::Placement;
use super::config::{family, storage_of};
use super::fields::{DISK, NETWORK, OPTIONS, POWER};
use super::readiness::WaitFor;
use super::{GuestType, Guests, cloud_init, from_archive, slot_name};
use crate::kinds::names::SDN_VNET;
use crate::pve::{JsonExt, Request, file_read_privileges};
use crate::resource::{Desired, RequiredPrivileges};
use crate::schema::{Access, Attributes, Field, FieldMode};

const SPACE: &[&str] = &["Datastore.Audit", "Datastore.AllocateSpace"];

fn has_initial(field: &Field) -> bool {
    field.slots.is_none() && (field.initial.is_some() || field.children().iter().any(has_initial))
}

/// A grant on a VMID goes with its guest, so the one to suggest is on the pool, or else on all guests.
fn paths(attributes: &Attributes) -> Vec<String> {
    let pool = attributes.text("pool").filter(|_| !attributes.value("pool").marks.is_secret());
    let own = attributes.number::<u32>("vmid").map(|vmid| format!("/vms/{vmid}"));
    pool.map(|pool| format!("/pool/{pool}")).into_iter().chain(["/vms".to_owned()]).chain(own).collect()
}

impl Guests {
    pub(super) async fn privileges(&self, desired: &Desired, needs: &mut RequiredPrivileges<'_>) {
        let (attributes, own) = (&desired.attributes, paths(&desired.attributes));
        let cluster = needs.reader.map(|reader| reader.cluster());
        for privileges in [&["VM.Allocate"], &["VM.Audit"], OPTIONS, POWER] {
            needs.any(&own, privileges);
        }
        for field in self.schema.fields().iter().filter(|field| has_initial(field) && !super::is_copy(attributes)) {
            if let Some(Access::Any(privileges)) = field.access {
                needs.any(&own, privileges);
            }
        }
        attributes.keys().for_each(|path| self.attribute_privileges(desired, path, &own, needs));
        let zones = zones(needs).await;
        for nic in attributes.slots("networks") {
            if let Some(name) = attributes.get(&format!("{nic}.bridge")) {
                bridge(needs, &zones, name.as_str().filter(|_| !name.marks.is_secret()));
            }
        }
        if (attributes.has("node") || attributes.has("clone")) && cluster.as_ref().is_none_or(|it| it.nodes.len() > 1) {
            needs.any(&own, &["VM.Migrate"]);
        }
        if attributes.has("ha") && attributes.flag("ha.enabled") != Some(false) {
            needs.on("/", &["Sys.Audit", "Sys.Console"]);
        }
        let is_8 = cluster.is_some_and(|cluster| cluster.version.0 < 9);
        if attributes.has("startup") || attributes.flag("unprivileged") == Some(false) && !is_8 {
            needs.on("/", &["Sys.Modify"]);
        }
        if cloud_init::is_raw(attributes) {
            self.iso_privileges(attributes, needs).await;
        }
        let has_address = attributes.below("networks").any(|(path, _)| ["ip", "ip6"].contains(&slot_name(path)));
        match self.guest_type {
            GuestType::Vm if cloud_init::is_raw(attributes) => needs.any(&own, &["VM.Config.CDROM"]),
            GuestType::Vm if attributes.has("cloud_init") || has_address => {
                cloud_init::DRIVE_PRIVILEGES.iter().for_each(|privilege| needs.any(&own, &[privilege]));
            }
            GuestType::Vm => {}
            // Its hostname is always sent.
            GuestType::Container => needs.any(&own, NETWORK),
        }
        if WaitFor::of(desired) == WaitFor::CloudInit {
            needs.any(&own, file_read_privileges(if is_8 { 8 } else { 9 }));
        }
        let asks_agent = !matches!(WaitFor::of(desired), WaitFor::Running | WaitFor::CloudInit)
            || desired.referenced_values.contains("ipv4")
            || desired.referenced_values.contains("ipv6");
        if self.guest_type == GuestType::Vm && asks_agent {
            needs
                .any(&own, if is_8 { &["VM.Monitor"] } else { &["VM.GuestAgent.Audit", "VM.GuestAgent.Unrestricted"] });
        }
        if attributes.has("clone") {
            self.clone_privileges(attributes, needs).await;
        }
        if attributes.has(from_archive::PATH) {
            self.archive_privileges(attributes, &own, needs).await;
        }
    }

    fn attribute_privileges(&self, desired: &Desired, path: &str, own: &[String], needs: &mut RequiredPrivileges<'_>) {
        let (attributes, slot) = (&desired.attributes, family(path.split('.').nth(1).unwrap_or_default()));
        let text = attributes.text(path).filter(|_| !attributes.value(path).marks.is_secret());
        let is_host_path = text.is_some_and(|text| text.starts_with('/'));
        let mut access = self.schema.chain(path).filter_map(|field| field.access).last();
        match (slot_name(path), slot) {
            _ if path.starts_with("extra.") => {}
            ("host", "hostpci" | "usb") if text != Some("spice") => access = Some(Access::Root),
            ("volume" | "cdrom" | "import_from", _) | (_, "serial") if is_host_path => access = Some(Access::Root),
            _ if path.starts_with("features.") && attributes.flag("unprivileged") == Some(false) => {
                access = Some(Access::Root)
            }
            ("storage", _) => needs.below("/storage", (attributes, path), SPACE),
            ("pool", _) => needs.below("/pool", (attributes, path), &["Pool.Audit"]),
            ("vmstatestorage", _) => needs.below("/storage", (attributes, path), SPACE),
            ("cputype", _) if let Some(model) = text.and_then(|text| text.strip_prefix("custom-")) => {
                needs.on(&format!("/mapping/cpu/{model}"), &["Mapping.Use"]);
                needs.on("/nodes", &["Sys.Audit"]);
            }
            ("source", "rng") if text == Some("/dev/hwrng") => needs.on("/mapping/hwrng", &["Mapping.Use"]),
            ("cdrom", _) if text == Some("cdrom") => needs.on("/", &["Sys.Console"]),
            ("dirid", _) => needs.below("/mapping/dir", (attributes, path), &["Mapping.Use"]),
            ("mapping", "hostpci") => needs.below("/mapping/pci", (attributes, path), &["Mapping.Use"]),
            ("mapping", _) => needs.below("/mapping/usb", (attributes, path), &["Mapping.Use"]),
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
        match access.filter(|_| !is_slot && self.schema.mode(path) != FieldMode::Computed) {
            Some(Access::Any(privileges)) => needs.any(own, privileges),
            Some(Access::Root) => needs.root_only.push(format!("{}.{path}", desired.address)),
            None => {}
        }
    }

    async fn iso_privileges(&self, attributes: &Attributes, needs: &mut RequiredPrivileges<'_>) {
        let cluster = needs.reader.map(|reader| reader.cluster()).unwrap_or_default();
        let source = match needs.reader {
            Some(reader) => self.source(reader, attributes).await.ok().flatten().and_then(Result::ok),
            None => None,
        };
        let inherited = source.as_ref().map(|source| &source.attributes);
        let storage = format!("/storage/{}", Placement::of_new(&cluster, attributes, inherited).storage());
        needs.on(&storage, &["Datastore.Audit", "Datastore.AllocateTemplate", "Datastore.Allocate"]);
        if Resolver::is_needed(attributes, inherited) {
            needs.on("/nodes", &["Sys.Audit"]);
        }
    }

    /// A restore takes the right to back up the archive's guest, and the storages and bridges that the archive names.
    async fn archive_privileges(&self, attributes: &Attributes, own: &[String], needs: &mut RequiredPrivileges<'_>) {
        match attributes.text(from_archive::PATH).and_then(storage_of) {
            Some(storage) => needs.on(&format!("/storage/{storage}"), SPACE),
            None => needs.perhaps("/storage", SPACE),
        }
        needs.on("/vms", &["VM.Backup"]);
        if self.guest_type == GuestType::Container {
            needs.any(own, DISK);
        }
        let restoration = match needs.reader {
            Some(reader) => self.restoration_anywhere(reader, attributes).await,
            None => None,
        };
        let zones = zones(needs).await;
        let Some(restoration) = restoration else {
            needs.perhaps("/storage", SPACE);
            return bridge(needs, &zones, None);
        };
        for storage in restoration.storages() {
            needs.on(&format!("/storage/{storage}"), SPACE);
        }
        let inherited = &restoration.inherited;
        for name in inherited.slots("networks").filter_map(|nic| inherited.text(&format!("{nic}.bridge"))) {
            bridge(needs, &zones, Some(name));
        }
    }

    /// A clone also takes the storages and bridges of its source.
    async fn clone_privileges(&self, attributes: &Attributes, needs: &mut RequiredPrivileges<'_>) {
        if self.source_key(attributes).is_some_and(|key| needs.is_made(&key)) {
            return needs.on("/vms", &["VM.Audit", "VM.Clone"]);
        }
        let source = match needs.reader {
            Some(reader) => self.source(reader, attributes).await.ok().flatten().and_then(Result::ok),
            None => None,
        };
        match source.as_ref().map(|source| source.vmid).or(attributes.number("clone.vmid")) {
            Some(vmid) => needs.on(&format!("/vms/{vmid}"), &["VM.Audit", "VM.Clone"]),
            None => needs.perhaps("/vms", &["VM.Audit", "VM.Clone"]),
        }
        let zones = zones(needs).await;
        let Some(source) = source else {
            if !attributes.has("clone.storage") {
                needs.perhaps("/storage", SPACE);
            }
            return bridge(needs, &zones, None);
        };
        for (storage, _) in source.disks.iter().filter(|_| !attributes.has("clone.storage")) {
            needs.on(&format!("/storage/{storage}"), SPACE);
        }
        let bridges =
            source.attributes.slots("networks").filter_map(|nic| source.attributes.text(&format!("{nic}.bridge")));
        bridges.for_each(|name| bridge(needs, &zones, Some(name)));
    }
}

/// The zone of each vnet, in the cluster or in the manifests.
async fn zones(needs: &RequiredPrivileges<'_>) -> HashMap<String, String> {
    let mut zones = HashMap::new();
    if let Some(reader) = needs.reader
        && let Ok(vnets) = reader.index(Request::get("/cluster/sdn/vnets"), "vnet").await
    {
        zones.extend(vnets.iter().filter_map(|(name, row)| Some((name.clone(), row.text("zone")?.to_owned()))));
    }
    for Desired { attributes, .. } in needs.declared(SDN_VNET.as_str()) {
        if let Some((name, zone)) = attributes.text("name").zip(attributes.text("zone")) {
            zones.insert(name.to_owned(), zone.to_owned());
        }
    }
    zones
}

/// What it takes to plug a guest into the bridge or vnet of this name, or into any.
fn bridge(needs: &mut RequiredPrivileges<'_>, zones: &HashMap<String, String>, name: Option<&str>) {
    let Some(name) = name else { return needs.perhaps("/sdn/zones", &["SDN.Use"]) };
    let zone = zones.get(name).map_or("localnetwork", String::as_str);
    needs.on(&format!("/sdn/zones/{zone}/{name}"), &["SDN.Use"]);
}
