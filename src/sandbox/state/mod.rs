//! The simulated cluster: what exists, and the rules that hold whichever call changes it.

pub mod access;
pub mod agent;
pub mod archives;
pub mod captured;
pub mod datacenter;
pub mod firewall;
pub mod guest;
pub mod ha;
pub mod listing;
pub mod node;
pub mod node_settings;
pub mod plugins;
mod quorum;
pub mod replication;
pub mod roles;
pub mod sdn;
pub mod sections;
pub mod storage;
pub mod table;
pub mod tasks;
pub mod volumes;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use self::access::Access;
use self::agent::Agent;
use self::captured::Captured;
use self::firewall::Firewall;
use self::guest::{Guest, GuestType, volume_of};
use self::ha::Ha;
use self::listing::ResourceCache;
use self::node::Node;
use self::sdn::Sdn;
use self::sections::Entry;
use self::storage::Storage;
use self::table::{SavedTable, Table};
use self::tasks::Tasks;
use self::volumes::Volumes;
use super::error::{Result, failure};
use super::schema::{Fields, Notation, OPTION_GROUPS};
use super::text::Map;

/// Everything that the simulated cluster holds. `tables` names the parts that are saved.
pub struct Cluster {
    pub major: u8,
    pub nodes: Table<String, Node>,
    pub guests: Table<u32, Guest>,
    pub storages: Table<String, Storage>,
    pub volumes: Volumes,
    pub pools: Table<String, Pool>,
    pub access: Access,
    pub tasks: Tasks,
    pub ha: Ha,
    pub sdn: Sdn,
    /// By `cluster`, `nodes/NAME` or `vms/VMID`. An empty one has no row.
    pub firewalls: Table<String, Firewall>,
    pub backup_jobs: Table<String, Map>,
    /// By `pci/ID`, `usb/ID` or `dir/ID`.
    pub mappings: Table<String, Map>,
    /// The options of `/cluster/options`.
    pub datacenter: Table<String, String>,
    /// The entries of the config sections that have no table of their own, by `SECTION/ID`.
    pub sections: Table<String, Entry>,
    /// The certificates and the server's key, as PEM.
    pub certificates: Table<String, String>,
    /// The stand-in factory's schematics, by ID.
    pub schematics: Table<String, String>,
    /// One row if this is a copy of a real cluster, and otherwise none.
    original: Table<String, Captured>,
    pub listing: ResourceCache,
    pub events: Vec<Event>,
    pub conditions: Conditions,
    option_groups: BTreeMap<&'static str, Arc<Fields>>,
    vm_fields: Arc<Fields>,
    container_fields: Arc<Fields>,
    /// An index of `Guest::pool`.
    pool_members: BTreeSet<(String, u32)>,
}

/// A resource pool. Each guest records its own membership.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Pool {
    pub comment: String,
    pub storages: BTreeSet<String>,
}

/// Something that happened to a guest, kept in order so that a test can check a rollout.
#[derive(Clone, Serialize)]
pub struct Event {
    pub event: &'static str,
    pub vmid: u32,
    pub node: String,
}

/// What an event means for whether its guest runs.
#[derive(Clone, Copy, PartialEq)]
pub enum Power {
    Up,
    Down,
    Gone,
    Unchanged,
}

impl Event {
    /// The guest's VMID.
    pub fn guest(&self) -> u32 {
        self.vmid
    }

    pub fn power(&self) -> Power {
        match self.event {
            "start" => Power::Up,
            "shutdown" | "stop" | "hibernate" => Power::Down,
            "destroy" => Power::Gone,
            _ => Power::Unchanged,
        }
    }
}

/// The circumstances that tests set through the hooks. They last as long as the process.
pub struct Conditions {
    pub quorate: bool,
    /// What `/version` says in place of the newest release.
    pub version: Option<String>,
    pub offline: BTreeSet<String>,
    /// The storages whose server does not answer.
    pub offline_storages: BTreeSet<String>,
    /// The custom CPU models, without their `custom-` prefix.
    pub cpu_models: BTreeSet<String>,
    pub silent_agents: BTreeSet<u32>,
    /// By VMID.
    pub agents: BTreeMap<u32, Agent>,
    /// The VMs that will close the tray during their next change of a medium.
    pub closing_trays: BTreeSet<u32>,
    pub ignoring_shutdown: BTreeSet<u32>,
    /// Bytes, by storage.
    pub capacities: BTreeMap<String, u64>,
    /// Bytes, by node.
    pub memory: BTreeMap<String, u64>,
    pub latency: Duration,
    pub task_time: Duration,
    pub lock_wait: Duration,
    /// How long allocating or freeing one volume keeps its storage locked.
    pub storage_lock_time: Duration,
    /// How long the HA manager takes to act on a request.
    pub ha_delay: Duration,
    pub ha_frozen: bool,
    pub has_dnsmasq: bool,
    pub has_frr: bool,
    pub has_open_vswitch: bool,
    /// The nodes on which `ifreload` fails.
    pub failing_reloads: BTreeSet<String>,
    /// The `lxc.*` lines of containers, which the API shows and cannot write.
    pub lxc_lines: BTreeMap<u32, Vec<(String, String)>>,
    /// The hosts that refuse the connection test of a metric server.
    pub down_metric_servers: BTreeSet<String>,
    /// By node. One that is not listed is ready.
    pub ceph: BTreeMap<String, CephSetup>,
    /// The bytes that clients other than Proxmox keep in a Ceph pool, by pool.
    pub ceph_usage: BTreeMap<String, u64>,
}

/// How far Ceph has been set up on a node.
#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum CephSetup {
    NotInstalled,
    NotInitialized,
    Ready,
}

impl Cluster {
    /// A cluster with nothing in it, ready to be loaded or given its defaults.
    pub fn new(major: u8, notation: &mut Notation) -> Result<Self, String> {
        Ok(Self {
            major,
            nodes: Table::default(),
            guests: Table::default(),
            storages: Table::default(),
            volumes: Volumes::default(),
            pools: Table::default(),
            access: Access::new(major),
            tasks: Tasks::default(),
            ha: Ha::default(),
            sdn: Sdn::default(),
            firewalls: Table::default(),
            backup_jobs: Table::default(),
            mappings: Table::default(),
            datacenter: Table::default(),
            certificates: Table::default(),
            schematics: Table::default(),
            original: Table::default(),
            listing: ResourceCache::default(),
            events: Vec::new(),
            conditions: Conditions {
                quorate: true,
                version: None,
                offline: BTreeSet::new(),
                offline_storages: BTreeSet::new(),
                cpu_models: BTreeSet::new(),
                silent_agents: BTreeSet::new(),
                agents: BTreeMap::new(),
                closing_trays: BTreeSet::new(),
                ignoring_shutdown: BTreeSet::new(),
                capacities: BTreeMap::new(),
                memory: BTreeMap::new(),
                latency: Duration::ZERO,
                task_time: Duration::ZERO,
                lock_wait: Duration::from_secs(10),
                storage_lock_time: Duration::ZERO,
                ha_delay: Duration::from_millis(200),
                ha_frozen: false,
                has_dnsmasq: true,
                has_frr: true,
                has_open_vswitch: true,
                failing_reloads: BTreeSet::new(),
                lxc_lines: BTreeMap::new(),
                down_metric_servers: BTreeSet::new(),
                ceph: BTreeMap::new(),
                ceph_usage: BTreeMap::new(),
            },
            sections: Table::default(),
            option_groups: OPTION_GROUPS
                .into_iter()
                .map(|name| Ok((name, notation.group(name)?)))
                .collect::<Result<_, String>>()?,
            vm_fields: notation.group("vm")?,
            container_fields: notation.group("container")?,
            pool_members: BTreeSet::new(),
        })
    }

    /// Everything that is kept on disk.
    pub fn tables(&mut self) -> [(&'static str, &mut dyn SavedTable); 24] {
        [
            ("node", &mut self.nodes),
            ("guest", &mut self.guests),
            ("storage", &mut self.storages),
            ("volume", self.volumes.saved()),
            ("pool", &mut self.pools),
            ("user", &mut self.access.users),
            ("group", &mut self.access.groups),
            ("role", &mut self.access.roles),
            ("acl", &mut self.access.acl),
            ("task", self.tasks.saved()),
            ("datacenter", &mut self.datacenter),
            ("identity", &mut self.certificates),
            ("schematic", &mut self.schematics),
            ("ha-resource", &mut self.ha.resources),
            ("ha-group", &mut self.ha.groups),
            ("ha-rule", &mut self.ha.rules),
            ("sdn-staged", &mut self.sdn.staged),
            ("sdn-running", &mut self.sdn.running),
            ("sdn-lock", &mut self.sdn.lock),
            ("firewall", &mut self.firewalls),
            ("backup-job", &mut self.backup_jobs),
            ("mapping", &mut self.mappings),
            ("section", &mut self.sections),
            ("original", &mut self.original),
        ]
    }

    pub fn forget_changes(&mut self) {
        self.tables().into_iter().for_each(|(_, table)| table.forget_changes());
    }

    /// Gives a new cluster its nodes and storages, and rebuilds the indexes and the pending work of a loaded one.
    pub fn boot(&mut self, nodes: u8) {
        if self.nodes.is_empty() {
            for number in 1..=nodes {
                self.nodes.insert(format!("pve{number}"), Node::new(number));
            }
            for (name, storage) in Storage::defaults() {
                self.storages.insert(name.to_owned(), storage);
            }
        }
        self.volumes.reindex();
        self.pool_members = self.guests.iter().filter_map(|(id, guest)| Some((guest.pool.clone()?, *id))).collect();
        // A real task would outlive its client. Here the two may have died together, which must not strand a lock.
        for number in self.tasks.reindex() {
            self.fail_task(number, "interrupted by signal".into());
        }
        self.listing.refresh(&self.guests);
        // Requests that the last process left unanswered are still owed.
        for (sid, resource) in self.ha.resources.clone() {
            if resource.target.is_some() || resource.status.as_deref() != Some(resource.requested()) {
                self.ha.wake(&sid, Duration::ZERO);
            }
        }
    }

    /// The options of one of the `OPTION_GROUPS`.
    pub fn option_group(&self, name: &str) -> Arc<Fields> {
        self.option_groups.get(name).cloned().unwrap_or_default()
    }

    /// The options that this kind of guest has.
    pub fn fields(&self, kind: GuestType) -> &Arc<Fields> {
        match kind {
            GuestType::Vm => &self.vm_fields,
            GuestType::Container => &self.container_fields,
        }
    }

    /// The guest, provided that it is of this kind and on this node.
    pub fn guest(&self, kind: GuestType, node: &str, vmid: u32) -> Result<&Guest> {
        let guest = self.guests.get(&vmid).filter(|guest| guest.kind == kind && guest.node == node);
        guest.ok_or_else(|| failure!("Configuration file 'nodes/{node}/{}/{vmid}.conf' does not exist", kind.folder()))
    }

    /// Takes a VMID with a config that holds nothing but a lock.
    pub fn claim(&mut self, kind: GuestType, node: &str, vmid: u32, lock: &str) -> Result<()> {
        if let Some(other) = self.guests.get(&vmid) {
            return Err(failure!("{} {vmid} already exists on node '{}'", other.kind.label(), other.node));
        }
        self.save(Guest::new(kind, node, vmid, Map::from([("lock".into(), lock.into())])));
        Ok(())
    }

    pub fn save(&mut self, mut guest: Guest) {
        guest.drop_attached_unused();
        let vmid = guest.vmid;
        let pool = guest.pool.clone();
        if let Some(old) = self.guests.insert(vmid, guest).and_then(|old| old.pool) {
            self.pool_members.remove(&(old, vmid));
        }
        if let Some(pool) = pool {
            self.pool_members.insert((pool, vmid));
        }
    }

    pub fn remove_guest(&mut self, vmid: u32) {
        if let Some(agent) = self.conditions.agents.get_mut(&vmid) {
            agent.executed.clear();
        }
        if let Some(pool) = self.guests.remove(&vmid).and_then(|guest| guest.pool) {
            self.pool_members.remove(&(pool, vmid));
        }
    }

    /// Moves a guest and its own volumes at once, with none of a migration's checks.
    pub fn relocate(&mut self, mut guest: Guest, node: String) -> Result<()> {
        let mut moves = Vec::new();
        for volid in guest.mentioned_drives().map(|(_, drive)| volume_of(drive)) {
            if self.owns(guest.vmid, volid) {
                moves.push((self.volume_key(&guest.node, volid)?, self.volume_key(&node, volid)?));
            }
        }
        for (from, to) in moves {
            if let Some(volume) = self.volumes.remove(&from) {
                self.volumes.insert(to, volume);
            }
        }
        self.turn_replication(guest.vmid, &guest.node, &node);
        guest.node = node;
        self.record("migrate", &guest);
        self.save(guest);
        Ok(())
    }

    /// Sets or clears a guest's config lock, and says whether there is such a guest.
    pub fn set_lock(&mut self, vmid: u32, lock: Option<&str>) -> bool {
        let Some(guest) = self.guests.get_mut(&vmid) else { return false };
        match lock {
            Some(lock) => guest.config.insert("lock".into(), lock.into()),
            None => guest.config.remove("lock"),
        };
        true
    }

    pub fn members_of(&self, pool: &str) -> impl Iterator<Item = &Guest> {
        let members = self.pool_members.range((pool.to_owned(), 0)..=(pool.to_owned(), u32::MAX));
        members.filter_map(|(_, vmid)| self.guests.get(vmid))
    }

    pub fn record(&mut self, event: &'static str, guest: &Guest) {
        self.events.push(Event { event, vmid: guest.vmid, node: guest.node.clone() });
    }

    /// Ends a task with an error, after giving back what it had claimed.
    pub fn fail_task(&mut self, number: u64, status: String) {
        let claims = self.tasks.get(number).map(|task| task.claims).unwrap_or_default();
        if let Some(vmid) = claims.stub {
            self.remove_guest(vmid);
        }
        if let Some(vmid) = claims.locked {
            self.set_lock(vmid, None);
        }
        self.tasks.end(number, status);
    }
}
