//! `vm` and `container`. They differ in their field tables and in a few spellings, and share all else.

mod archive;
mod attach;
mod boot_order;
mod capabilities;
mod check;
mod check_clone;
mod check_cloud_init;
mod check_host;
mod check_migration;
mod check_privileges;
mod check_volumes;
mod cloud_init;
mod cloud_init_account;
mod cloud_init_iso;
mod cloud_init_result;
mod cloud_init_snippets;
mod cloud_init_storage;
mod config;
mod consistency;
pub(super) mod cpu;
mod create;
mod details;
mod diff;
mod disks;
mod duplicate;
mod export;
pub mod fields;
mod fields_container;
mod fields_vm;
mod firewall;
mod from_archive;
mod ha;
mod impact;
pub(super) mod index;
mod inventory;
mod lock;
pub mod lookup;
mod macs;
mod marker;
mod memory;
mod migration;
mod observe;
mod oci_image;
mod omissions;
mod operations;
mod options;
pub mod ova;
mod pending;
mod placement;
mod privileges;
mod readiness;
pub(super) mod replicable;
mod sleep;
mod smbios;
mod source_identity;
mod status;
mod steps;
mod storage;
mod successor;
mod tags;
mod tray;
mod unapplied;
mod unplug;
pub(super) mod usage;
mod validate;
mod vmid;

use async_trait::async_trait;
use config::{Guest, IdleIsos};
pub use memory::GuestMemory;
pub use observe::node_list;

use super::names::{GUEST, GUEST_NAME};
use crate::model::{Address, Key, KindName, Record};
use crate::pve::{Cluster, Result};
use crate::resource::export::Omission;
use crate::resource::permissions::Permissions;
use crate::resource::{
    Capabilities, Claim, ContextOf, Dependent, Desired, Diff, Existence, Identity, ImportPolicy, KeyChange, Kind,
    KindObservation, KindQuery, Links, Live, MarkerSearch, Next, Reader, RequiredPrivileges, ResourceContext, Step,
    TargetEvent,
};
use crate::schema::{Attributes, Format, Problem, Schema};

type GuestContext<'a> = ContextOf<'a, Guests>;
type GuestQuery<'a> = KindQuery<'a, GuestMemory>;

/// What is read at a VMID besides the attributes.
#[derive(Default)]
pub enum Observed {
    #[default]
    Nothing,
    Guest(Box<Guest>),
    /// No guest is there, and this one is to be cloned.
    CloneSource(Box<create::Source>),
    /// No guest is there, and this archive is to be restored.
    Archive(Box<from_archive::Ready>),
    /// The guest is gone, and has left these behind.
    Leftovers(IdleIsos),
    /// Only the empty config that a create or a restore of ours has left.
    Stub(lock::Stub),
}

impl Observed {
    fn guest(&self) -> Option<&Guest> {
        if let Self::Guest(guest) = self { Some(guest) } else { None }
    }
}

/// Whether a guest is a VM or a container.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum GuestType {
    Vm,
    Container,
}

impl GuestType {
    pub fn of(is_container: bool) -> Self {
        if is_container { Self::Container } else { Self::Vm }
    }

    fn pick<T>(self, vm: T, container: T) -> T {
        if self == Self::Vm { vm } else { container }
    }

    /// Its segment in an API path.
    fn api(self) -> &'static str {
        self.pick("qemu", "lxc")
    }

    pub fn noun(self) -> &'static str {
        self.pick("VM", "container")
    }

    /// The attribute that holds its name.
    fn name(self) -> &'static str {
        self.pick("name", "hostname")
    }

    /// The content type of its disks.
    fn content(self) -> &'static str {
        self.pick("images", "rootdir")
    }
}

/// The kind `vm`, or the kind `container`.
pub struct Guests {
    pub guest_type: GuestType,
    pub schema: Schema,
}

impl Guests {
    pub fn vms() -> Self {
        Self { guest_type: GuestType::Vm, schema: fields_vm::schema() }
    }

    pub fn containers() -> Self {
        Self { guest_type: GuestType::Container, schema: fields_container::schema() }
    }

    fn name_key(&self, name: &str) -> Key {
        Key::new(GUEST_NAME, format!("{} {name}", self.schema.name()))
    }

    /// The key of the guest that `attributes` clone.
    fn source_key(&self, attributes: &Attributes) -> Option<Key> {
        attributes.number("clone.vmid").map(Key::guest).or_else(|| Some(self.name_key(attributes.text("clone.name")?)))
    }

    /// The name that a new guest gets.
    fn initial_name(&self, desired: &Desired) -> String {
        if let Some(name) = desired.attributes.text(self.guest_type.name()) {
            return name.to_owned();
        }
        let name = desired.address.default_name();
        let words = name.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
        match words.collect::<Vec<_>>().join("-") {
            _ if Format::DnsName.fault(&name).is_none() && !name.contains('_') => name,
            tidied if tidied.is_empty() => self.schema.name().to_owned(),
            tidied => tidied,
        }
    }
}

/// The last segment of a path: `scsi0` of `disks.scsi0`.
fn slot_name(path: &str) -> &str {
    path.rsplit('.').next().unwrap_or(path)
}

/// Whether a new guest starts as a copy, of another or from an archive, and inherits what it does not declare.
fn is_copy(attributes: &Attributes) -> bool {
    attributes.has("clone") || attributes.has(from_archive::PATH)
}

fn guest_of<'a>(resource: &GuestContext<'a>) -> Option<&'a Guest> {
    resource.observed.guest()
}

/// The MACs and addresses that no other guest of the stack may have.
fn claims(attributes: &Attributes) -> Vec<Claim> {
    let is_template = attributes.flag("template") == Some(true);
    // Guests on different networks may have the same address.
    let network = |path: &str| {
        let nic = path.rsplit_once('.').map_or("", |(nic, _)| nic);
        let tag = attributes.number::<u32>(&format!("{nic}.tag")).map(|tag| format!(" VLAN {tag}"));
        attributes.text(&format!("{nic}.bridge")).map(|bridge| format!(" on {bridge}{}", tag.unwrap_or_default()))
    };
    let mut claims = Vec::new();
    for (path, value) in attributes.iter().filter(|(_, value)| !value.marks.is_secret()) {
        let Some(text) = value.as_str() else { continue };
        match (slot_name(path), text.split_once('/')) {
            ("mac", _) => claims.push(Claim::new("MAC", text.to_uppercase(), path)),
            ("ip" | "ip6", Some((ip, _))) if !is_template => {
                let address = format!("{}{}", Format::Ip.fold(ip), network(path).unwrap_or_default());
                claims.push(Claim::new("address", address, path));
            }
            _ => {}
        }
    }
    claims
}

/// Whether the guest is owed a start. One that has become a template meanwhile can never have it.
fn is_owed_up(resource: &GuestContext) -> bool {
    resource.memory.owed_up && resource.live().is_some_and(|live| live.attributes.flag("template") != Some(true))
}

#[async_trait]
impl Kind for Guests {
    type Observed = Observed;
    type Memory = GuestMemory;

    fn schema(&self) -> &Schema {
        &self.schema
    }

    fn capabilities(&self) -> Capabilities<'_> {
        Capabilities {
            permanent: &[],
            markers: Some(self),
            allocator: Some(self),
            placement: Some(self),
            restarts: Some(self),
            operations: Some(self),
            details: Some(self),
            first_reads: Some(self),
            stage: None,
            shares_lock_of: None,
            local: None,
            repeats: None,
            key_change: KeyChange::NeedsConsent,
            import: ImportPolicy::EvenWhenFiltered,
            name_attribute: Some(self.guest_type.name()),
        }
    }

    fn key_kind(&self) -> KindName {
        GUEST
    }

    fn complete(&self, _: &Address, attributes: &mut Attributes) -> Vec<Problem> {
        let mut problems = self.validate(attributes);
        problems.extend(firewall::validate(attributes));
        problems
    }

    fn naming(&self, desired: &Desired) -> Option<(&'static str, String)> {
        Some((self.guest_type.name(), self.initial_name(desired)))
    }

    fn identity(&self, Desired { attributes, .. }: &Desired) -> Identity {
        if attributes.contains_key("vmid") {
            Identity::of(GUEST, &self.schema, attributes, "")
        } else {
            Identity::Allocated
        }
    }

    fn links(&self, desired: &Desired, cluster: &Cluster) -> Links {
        let mut links = Links {
            provides: vec![self.name_key(&self.initial_name(desired))],
            // A clone can outlive its source.
            follows: Vec::from_iter(self.source_key(&desired.attributes)),
            claims: claims(&desired.attributes),
            ..Links::default()
        };
        links.provides.extend(replicable::provided(&desired.attributes, cluster));
        ha::link(&desired.attributes, &mut links);
        firewall::links(desired, &mut links);
        attach::link(self.guest_type, desired, &mut links);
        links
    }

    fn key(&self, id: &str) -> Option<Key> {
        id.parse().ok().filter(|vmid| (100..=999_999_999).contains(vmid)).map(Key::guest)
    }

    async fn list(&self, reader: &Reader) -> Result<Vec<Key>> {
        let cluster = reader.cluster();
        let own = cluster.guests.iter().filter(|(_, listed)| GuestType::of(listed.is_container) == self.guest_type);
        Ok(own.map(|(vmid, _)| Key::guest(*vmid)).collect())
    }

    async fn observe(&self, reader: &Reader, query: &GuestQuery<'_>) -> Result<KindObservation<Observed>> {
        self.look(reader, query).await
    }

    fn diff(&self, resource: &GuestContext) -> Diff {
        let mut diff = self.differences(resource);
        if let Some(desired) = resource.goal.desired() {
            firewall::refine(resource, desired, &mut diff);
        }
        diff
    }

    async fn check(&self, reader: &Reader, resource: &GuestContext<'_>, diff: &mut Diff) -> Result<()> {
        self.preflight(reader, resource, diff).await
    }

    async fn consequences(&self, reader: &Reader, resource: &GuestContext<'_>, diff: &mut Diff) -> Result<()> {
        if !resource.goal.destroys() {
            return super::backup::add_lost_coverage(reader, resource, diff).await;
        }
        firewall::add_foreign_rules(&self.schema, reader, resource, diff).await
    }

    async fn needs(&self, desired: &Desired, needs: &mut RequiredPrivileges<'_>) {
        self.privileges(desired, needs).await;
    }

    fn next(&self, resource: &GuestContext, diff: &Diff) -> Result<Next> {
        self.step(resource, diff)
    }

    fn restore(&self, resource: &GuestContext) -> Option<Step> {
        if let Observed::Stub(stub) = resource.observed {
            return Some(stub.removal());
        }
        let guest = guest_of(resource).filter(|guest| !operations::is_remains(&guest.config))?;
        if !guest.running && is_owed_up(resource) {
            Some(steps::start(guest))
        } else {
            ha::steps::call_off(resource, guest)
        }
    }

    /// A guest is never destroyed unasked, whoever made it.
    fn foreign_content(&self, _: &GuestContext, _: &Record, _: &Live) -> Vec<String> {
        Vec::new()
    }

    fn resembles(&self, desired: &Desired, record: &Record, live: &Live, observed: &Observed) -> bool {
        observed.guest().is_some_and(|guest| self.may_be_same(desired, record, live, guest))
    }

    fn remember(&self, resource: &GuestContext, memory: &mut GuestMemory) {
        let (Some(live), Some(guest)) = (resource.live(), guest_of(resource)) else { return };
        if let Some(desired) = resource.goal.desired() {
            memory.owed_up = false;
            memory.destination = None;
            memory.ha_stopping = None;
            memory.cloud_init_disk_moved = false;
            memory.cloud_init_iso_owed = false;
            if resource.record.is_none() {
                memory.cloud_init_snippets =
                    cloud_init_snippets::stand_for_raw_data(resource, desired, &self.differences(resource));
            }
            if cloud_init::drive(guest).is_some() {
                (memory.cloud_init_slot, memory.cloud_init_ejected) = (None, None);
            }
            memory.left_stub = false;
            memory.restoring = false;
            memory.strays.clear();
            memory.kept_from_boot = None;
            memory.grown.clear();
            memory.inherited_macs.clear();
            let stale = self.stale_paths(resource, live, guest);
            memory.in_force.retain(|path, _| stale.contains(&path.as_str()));
            // A drain does not know which MACs the manifest keeps secret.
            if !desired.choices.only_moves {
                memory.hardware = Some(duplicate::hardware_to_remember(desired, guest));
            }
            source_identity::remember(resource, desired, guest, memory);
            disks::remember(desired, live, guest, memory);
        }
        memory.node = Some(guest.node.clone());
        if let Some(image) = &guest.image {
            image.remember(memory);
        }
        memory.ipv4 = guest.learned("ipv4").or(memory.ipv4.take());
        memory.ipv6 = guest.learned("ipv6").or(memory.ipv6.take());
    }

    fn inherit(&self, memory: GuestMemory) -> GuestMemory {
        GuestMemory { inherited_macs: memory.inherited_macs, ..GuestMemory::default() }
    }

    fn successor_memory(&self, live: &Live, record: &Record) -> GuestMemory {
        GuestMemory { inherited_macs: macs::to_inherit(live, record), ..GuestMemory::default() }
    }

    fn status(&self, resource: &GuestContext) -> Option<crate::resource::GuestStatus> {
        Some(self.status_of(resource, resource.live()?, guest_of(resource)?))
    }

    fn export(&self, live: &Live, observed: &Observed) -> Attributes {
        self.exported(live, observed.guest())
    }

    async fn omissions(&self, reader: &Reader, _: &Key, live: &Live, observed: &Observed) -> Result<Vec<Omission>> {
        let Some(guest) = observed.guest() else { return Ok(Vec::new()) };
        self.left_out(reader, live, guest).await
    }

    async fn existence(&self, reader: &Reader, key: &Key) -> Result<Existence> {
        if self.is_listed(&reader.cluster(), key) {
            return Ok(Existence::Found);
        }
        if !Permissions::read(reader).await?.allows(&format!("/vms/{}", key.id()), "VM.Audit") {
            return Ok(Existence::Unknown);
        }
        Ok(Existence::Missing(Problem::new("", format!("the cluster has no guest with {key}"))))
    }

    async fn referrers(&self, reader: &Reader, target: &Key) -> Result<Vec<Dependent>> {
        usage::referrers(reader, target).await
    }

    async fn add_referrer_costs(
        &self,
        reader: &Reader,
        target: &ResourceContext<'_>,
        event: TargetEvent,
        diff: &mut Diff,
    ) -> Result<()> {
        usage::add_referrer_costs(reader, target, event, diff).await
    }

    fn add_referrer_needs(&self, target: &KindName, needs: &mut RequiredPrivileges<'_>) {
        if usage::is_named_in_configs(target) {
            usage::needs(needs);
        }
    }
}
