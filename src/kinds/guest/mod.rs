//! `vm` and `container`. They differ in their field tables and in a few spellings, and share all else.

mod attach;
mod check;
mod check_clone;
mod check_cloud_init;
mod check_privileges;
mod cloud_init;
mod cloud_init_iso;
mod cloud_init_storage;
mod config;
mod create;
mod diff;
mod disks;
mod duplicate;
mod export;
pub mod fields;
mod fields_container;
mod fields_vm;
mod firewall;
mod ha;
mod impact;
pub(super) mod index;
mod macs;
mod observe;
mod omissions;
mod options;
mod pending;
mod placement;
mod privileges;
mod protection;
mod readiness;
mod steps;
mod storage;
mod unapplied;
mod unplug;
pub(super) mod usage;
mod validate;

use std::collections::BTreeSet;

use async_trait::async_trait;
#[cfg(feature = "pulumi")]
pub use attach::SOLE_ATTACHMENT;
use config::Guest;

#[cfg(feature = "pulumi")]
pub use macs::inheritance;

use super::access::entry::{self, Anchor};
use crate::model::{Address, Facts, Key, Record};
use crate::pve::{Cluster, Result};
use crate::resource::export::Omission;
use crate::resource::preflight::volid_key;
use crate::resource::{
    Desired, Diff, INHERITED, Identity, Kind, Links, Live, Next, Observation, Placed, Query, Reader,
    RequiredPrivileges, ResourceContext, Search, Step,
};
use crate::schema::{Attributes, Format, Problem, Schema};

/// Fact: where the guest was last seen or sent, which is where to look first.
const NODE: &str = "node";
/// Fact: the node that a clone has yet to reach, having been made on another.
const DESTINATION: &str = "destination";
/// Fact: pxctl stopped or made the guest, and owes it a start and a wait until it is ready.
const OWED_UP: &str = "owed_up";

/// Fact: the guest is to be restarted if that is allowed, although nothing is pending.
pub const RESTART_WANTED: &str = "restart_wanted";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum GuestType {
    Vm,
    Container,
}

impl GuestType {
    fn of(is_container: bool) -> Self {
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
        Key::new("named", format!("{} {name}", self.name()))
    }

    /// The key of the guest that `leaves` clone.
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
            tidied if tidied.is_empty() => self.name().to_owned(),
            tidied => tidied,
        }
    }
}

/// The facts of a guest that is known only by its marker to be half-made.
#[cfg(feature = "pulumi")]
pub fn half_made() -> Facts {
    [crate::resource::FRESH, OWED_UP].into_iter().map(|name| (name.to_owned(), "1".to_owned())).collect()
}

/// The last segment of a path: `scsi0` of `disks.scsi0`.
fn slot_name(path: &str) -> &str {
    path.rsplit('.').next().unwrap_or(path)
}

fn guest_of<'a>(resource: &ResourceContext<'a>) -> Option<&'a Guest> {
    resource.live().and_then(|live| live.detail.get())
}

/// Whether the guest is owed a start. One that has become a template meanwhile can never have it.
fn is_owed_up(resource: &ResourceContext) -> bool {
    resource.fact(OWED_UP).is_some()
        && resource.live().is_some_and(|live| live.attributes.flag("template") != Some(true))
}

#[async_trait]
impl Kind for Guests {
    fn schema(&self) -> &Schema {
        &self.schema
    }

    fn is_marked(&self) -> bool {
        true
    }

    fn is_disposable(&self) -> bool {
        false
    }

    fn complete(&self, _: &Address, attributes: &mut Attributes) -> Vec<Problem> {
        let mut problems = self.validate(attributes);
        problems.extend(firewall::validate(attributes));
        problems
    }

    #[cfg(feature = "pulumi")]
    fn naming(&self, desired: &Desired) -> Option<(&'static str, String)> {
        Some((self.guest_type.name(), self.initial_name(desired)))
    }

    fn identity(&self, Desired { attributes, .. }: &Desired) -> Identity {
        if attributes.contains_key("vmid") { Identity::of("guest", attributes, &["vmid"]) } else { Identity::Allocated }
    }

    fn links(&self, desired: &Desired, _: &Cluster) -> Links {
        let mut links = Links { provides: vec![self.name_key(&self.initial_name(desired))], ..Links::default() };
        links.uses.extend(self.source_key(&desired.attributes));
        ha::link(&desired.attributes, &mut links);
        let plain = desired.attributes.iter().filter(|(_, value)| !value.marks.is_secret());
        for (path, text) in plain.filter_map(|(path, value)| Some((path, value.as_str()?))) {
            // Guests on different networks may have the same address.
            let network = || {
                let nic = path.rsplit_once('.').map_or("", |(nic, _)| nic);
                let tag = desired.attributes.number::<u32>(&format!("{nic}.tag")).map(|tag| format!(" VLAN {tag}"));
                desired
                    .attributes
                    .text(&format!("{nic}.bridge"))
                    .map(|bridge| format!(" on {bridge}{}", tag.unwrap_or_default()))
            };
            let is_template = desired.attributes.flag("template") == Some(true);
            match (slot_name(path), text.split_once('/')) {
                (name @ ("pool" | "bridge" | "storage" | "mapping"), _) => links.uses.push(Key::new(name, text)),
                ("dirid", _) => links.uses.push(Key::new("mapping", text)),
                ("iso_storage", _) => links.uses.push(Key::new("storage", text)),
                ("volume" | "cdrom" | "import_from" | "ostemplate", _) => links.uses.push(volid_key(text)),
                ("mac", _) => links.exclusive.push((Key::new("MAC", text.to_uppercase()), path.clone())),
                ("ip" | "ip6", Some((ip, _))) if !is_template => {
                    let ip = format!("{}{}", Format::Ip.fold(ip), network().unwrap_or_default());
                    links.exclusive.push((Key::new("address", ip), path.clone()));
                }
                _ => {}
            }
        }
        firewall::links(desired, &mut links);
        attach::link(self.guest_type, desired, &mut links);
        links
    }

    fn is_displaced(&self, cluster: &Cluster, key: &Key) -> bool {
        let listed = key.vmid().and_then(|vmid| cluster.guests.get(&vmid));
        listed.is_some_and(|listed| GuestType::of(listed.is_container) != self.guest_type)
    }

    fn key(&self, id: &str) -> Option<Key> {
        id.parse().ok().filter(|vmid| (100..=999_999_999).contains(vmid)).map(Key::guest)
    }

    async fn list(&self, reader: &Reader) -> Result<Vec<Key>> {
        let cluster = reader.cluster();
        let own = cluster.guests.iter().filter(|(_, listed)| GuestType::of(listed.is_container) == self.guest_type);
        Ok(own.map(|(vmid, _)| Key::guest(*vmid)).collect())
    }

    async fn observe(&self, reader: &Reader, query: &Query<'_>) -> Result<Observation> {
        self.look(reader, query).await
    }

    fn diff(&self, resource: &ResourceContext) -> Diff {
        let mut diff = self.differences(resource);
        if let Some(desired) = resource.goal.desired() {
            firewall::refine(resource, desired, &mut diff);
        }
        diff
    }

    async fn check(&self, reader: &Reader, resource: &ResourceContext<'_>, diff: &mut Diff) -> Result<()> {
        self.preflight(reader, resource, diff).await
    }

    async fn consequences(&self, reader: &Reader, resource: &ResourceContext<'_>, diff: &mut Diff) -> Result<()> {
        let Some(key) = resource.key.filter(|_| resource.goal.destroys()) else {
            return super::backup::weigh_move(reader, resource, diff).await;
        };
        entry::weigh_grants(reader, Anchor::Path(&format!("/vms/{}", key.id())), diff).await?;
        firewall::weigh_foreign_rules(&self.schema, reader, resource, diff).await
    }

    async fn needs(&self, desired: &Desired, needs: &mut RequiredPrivileges<'_>) {
        self.privileges(desired, needs).await;
    }

    fn next(&self, resource: &ResourceContext, diff: &Diff) -> Result<Next> {
        self.step(resource, diff)
    }

    fn restore(&self, resource: &ResourceContext) -> Option<Step> {
        let guest = guest_of(resource)?;
        if !guest.running && is_owed_up(resource) {
            Some(steps::start(guest))
        } else {
            ha::steps::call_off(resource, guest)
        }
    }

    fn remember(&self, resource: &ResourceContext) -> Facts {
        let mut facts = resource.record.map(|record| record.facts.clone()).unwrap_or_default();
        let (Some(live), Some(guest)) = (resource.live(), guest_of(resource)) else { return facts };
        if resource.goal.desired().is_some() {
            let passing = [OWED_UP, DESTINATION, ha::STOPPING, cloud_init_storage::DISK_MOVED];
            facts.retain(|name, _| !passing.contains(&name.as_str()));
            facts.retain(|name, _| !name.starts_with(disks::GROWN) && !name.starts_with(INHERITED));
            self.forget_seen(resource, live, guest, &mut facts);
        }
        facts.insert(NODE.to_owned(), guest.node.clone());
        facts.extend(["ipv4", "ipv6"].into_iter().filter_map(|name| Some((name.into(), guest.learned(name)?))));
        disks::remember(resource, live, &mut facts);
        duplicate::remember(resource.goal.desired(), guest, &mut facts);
        facts
    }

    fn export(&self, live: &Live) -> Attributes {
        self.exported(live)
    }

    async fn omissions(&self, reader: &Reader, _: &Key, live: &Live) -> Result<Vec<Omission>> {
        self.left_out(reader, live).await
    }

    async fn find(&self, reader: &Reader, stack: &str, address: &Address) -> Result<Search> {
        let guest_index = index::GuestIndex::take(reader).await?;
        let unread = guest_index.unread.iter().copied().map(Key::guest).collect();
        Ok(Search { found: guest_index.marked(stack, address).map(Key::guest), unread })
    }

    fn resembles(&self, desired: &Desired, record: &Record, live: &Live) -> bool {
        self.may_be_same(desired, record, live)
    }

    async fn find_unmarked(&self, reader: &Reader, record: &Record) -> Result<Option<Key>> {
        self.with_hardware_of(reader, record).await
    }

    async fn find_namesake(
        &self,
        reader: &Reader,
        stack: &str,
        desired: &Desired,
        record: Option<&Record>,
    ) -> Result<Option<Key>> {
        self.namesake(reader, stack, desired, record).await
    }

    async fn allocate(&self, reader: &Reader, after: Option<&Key>, reserved: &BTreeSet<Key>) -> Result<Key> {
        placement::free_vmid(reader, after.and_then(Key::vmid), reserved).await.map(Key::guest)
    }

    fn choose_alone(&self, desired: &mut Desired, node: Option<&str>) -> bool {
        placement::stay(desired, node).is_some()
    }

    async fn choose(
        &self,
        reader: &Reader,
        group: &mut [(&mut Desired, Option<&str>)],
        placed: &mut Placed,
    ) -> Result<()> {
        self.spread(reader, group, placed).await
    }
}
