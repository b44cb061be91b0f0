//! The API under `/sandbox/` through which tests steer and inspect the cluster.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::dump::dump;
use super::error::{Error, Result, refuse_if};
use super::http::Reply;
use super::simulation::Simulation;
use super::state::agent::{Command, GuestFile};
use super::state::guest::{is_cdrom, volume_of};
use super::state::node::Interfaces;
use super::state::{CephSetup, Cluster};
use super::text::Map;

/// The body of `POST /sandbox/faults/ID/wait`.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Wait {
    count: Option<u64>,
    timeout_ms: Option<u64>,
}

/// The body of `POST /sandbox/cluster`.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct ClusterChange {
    quorate: Option<bool>,
    version: Option<String>,
    #[serde(default)]
    online: BTreeMap<String, bool>,
    /// A node to take out of the cluster. The configs of its guests stay.
    remove_node: Option<String>,
    /// By storage.
    #[serde(default)]
    storage_online: BTreeMap<String, bool>,
    #[serde(default)]
    cpu_models: Vec<String>,
    listing: Option<ListingChange>,
    #[serde(default)]
    expire_tickets: bool,
    #[serde(default)]
    capacity: BTreeMap<String, u64>,
    /// Bytes, by node.
    #[serde(default)]
    memory: BTreeMap<String, u64>,
    latency_ms: Option<u64>,
    task_time_ms: Option<u64>,
    lock_wait_ms: Option<u64>,
    storage_lock_ms: Option<u64>,
    ha_delay_ms: Option<u64>,
    ha_frozen: Option<bool>,
    dnsmasq: Option<bool>,
    frr: Option<bool>,
    open_vswitch: Option<bool>,
    #[serde(default)]
    failing_reload: BTreeMap<String, bool>,
    /// By node and name, as if written into the node's file and reloaded.
    #[serde(default)]
    interfaces: BTreeMap<String, Interfaces>,
    /// By host.
    #[serde(default)]
    metric_server_down: BTreeMap<String, bool>,
    /// By node: its `/etc/hosts`, as if edited there.
    #[serde(default)]
    hosts: BTreeMap<String, String>,
    /// By node: all its APT sources, likewise.
    #[serde(default)]
    repositories: BTreeMap<String, Vec<super::state::node_settings::Repository>>,
    /// By node.
    #[serde(default)]
    ceph: BTreeMap<String, CephSetup>,
    /// Bytes, by pool.
    #[serde(default)]
    ceph_usage: BTreeMap<String, u64>,
}

/// What to do with the statistics behind `/cluster/resources`.
#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum ListingChange {
    Freeze,
    Refresh,
    Thaw,
}

/// The body of `POST /sandbox/guests/VMID`.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct GuestChange {
    /// Empty to clear it.
    lock: Option<String>,
    node: Option<String>,
    silent_agent: Option<bool>,
    /// By path.
    #[serde(default)]
    files: BTreeMap<String, GuestFile>,
    commands: Option<Vec<Command>>,
    blocked_calls: Option<BTreeSet<String>>,
    close_tray: Option<bool>,
    ignore_shutdown: Option<bool>,
    lxc: Option<Vec<(String, String)>>,
    /// What each of its disks holds from now on.
    write: Option<String>,
}

fn missing(what: &str) -> Error {
    Error::with_status(404, format!("no such {what}"))
}

fn read<T: DeserializeOwned>(body: &[u8]) -> Result<T> {
    let body = if body.is_empty() { b"{}" } else { body };
    serde_json::from_slice(body).map_err(|error| Error::with_status(400, error.to_string()))
}

pub async fn answer(simulation: &Simulation, method: &str, path: &[&str], query: &Map, body: &[u8]) -> Result<Reply> {
    let done = |()| json!({});
    let data = match (method, path) {
        ("POST", ["faults"]) => json!({ "id": simulation.faults.add(read(body)?)? }),
        ("DELETE", ["faults"]) => {
            simulation.faults.release_all();
            json!({})
        }
        ("GET", ["faults", id]) => json!({ "reached": *simulation.faults.get(id)?.reached.borrow() }),
        ("POST", ["faults", id, "wait"]) => wait(simulation, id, read(body)?).await?,
        ("POST", ["faults", id, "release"]) => simulation.faults.get(id).map(|rule| rule.release()).map(done)?,
        ("POST", ["cluster"]) => simulation.with(|cluster| change_cluster(cluster, read(body)?)).map(done)?,
        ("POST", ["guests", vmid]) => {
            let vmid = vmid.parse().map_err(|_| missing("guest"))?;
            simulation.with(|cluster| change_guest(cluster, vmid, read(body)?)).map(done)?
        }
        ("GET", ["dump"]) => simulation.with(|cluster| Ok(dump(cluster)))?,
        ("GET", ["events"]) => simulation.with(|cluster| Ok(json!(cluster.events)))?,
        ("GET", ["file"]) => return simulation.with(|cluster| file(cluster, query)),
        _ => return Err(missing("hook")),
    };
    Ok(Reply::json(200, &data))
}

async fn wait(simulation: &Simulation, id: &str, wait: Wait) -> Result<Value> {
    let mut reached = simulation.faults.get(id)?.reached.subscribe();
    let enough = reached.wait_for(|count| *count >= wait.count.unwrap_or(1));
    match tokio::time::timeout(Duration::from_millis(wait.timeout_ms.unwrap_or(20_000)), enough).await {
        Ok(Ok(count)) => Ok(json!({ "reached": *count })),
        _ => Err(Error::with_status(408, format!("rule {id} was not reached in time"))),
    }
}

fn set_member<T: Ord>(set: &mut BTreeSet<T>, member: T, present: Option<bool>) {
    match present {
        Some(true) => set.insert(member),
        Some(false) => set.remove(&member),
        None => false,
    };
}

fn change_cluster(cluster: &mut Cluster, change: ClusterChange) -> Result<()> {
    let mut nodes = change.online.keys().chain(change.ceph.keys()).chain(change.memory.keys());
    nodes.try_for_each(|node| cluster.check_node_exists(node))?;
    change
        .capacity
        .keys()
        .chain(change.storage_online.keys())
        .try_for_each(|storage| cluster.storage(storage).map(drop))?;
    for (node, hosts) in change.hosts {
        cluster.settings_mut(&node)?.hosts = Some(hosts);
    }
    for (node, repositories) in change.repositories {
        cluster.settings_mut(&node)?.repositories = Some(repositories);
    }
    for (node, interfaces) in change.interfaces {
        cluster.nodes.get_mut(&node).ok_or_else(|| missing("node"))?.interfaces.extend(interfaces);
    }
    if let Some(node) = change.remove_node {
        refuse_if!(cluster.nodes.len() == 1, "the last node cannot be removed");
        cluster.nodes.remove(&node).ok_or_else(|| missing("node"))?;
    }
    let conditions = &mut cluster.conditions;
    conditions.cpu_models.extend(change.cpu_models);
    for (storage, online) in change.storage_online {
        set_member(&mut conditions.offline_storages, storage, Some(!online));
    }
    for (node, fails) in change.failing_reload {
        set_member(&mut conditions.failing_reloads, node, Some(fails));
    }
    for (host, is_down) in change.metric_server_down {
        set_member(&mut conditions.down_metric_servers, host, Some(is_down));
    }
    conditions.ceph.extend(change.ceph);
    conditions.ceph_usage.extend(change.ceph_usage);
    conditions.version = change.version.or(conditions.version.take());
    conditions.quorate = change.quorate.unwrap_or(conditions.quorate);
    conditions.capacities.extend(change.capacity);
    conditions.memory.extend(change.memory);
    conditions.has_dnsmasq = change.dnsmasq.unwrap_or(conditions.has_dnsmasq);
    conditions.has_frr = change.frr.unwrap_or(conditions.has_frr);
    conditions.has_open_vswitch = change.open_vswitch.unwrap_or(conditions.has_open_vswitch);
    conditions.ha_frozen = change.ha_frozen.unwrap_or(conditions.ha_frozen);
    if !conditions.ha_frozen {
        cluster.ha.lingering.clear();
    }
    if !change.online.is_empty() {
        cluster.ha.wake_all(change.ha_delay_ms.map_or(conditions.ha_delay, Duration::from_millis));
    }
    for (node, online) in change.online {
        set_member(&mut conditions.offline, node, Some(!online));
    }
    for (time, millis) in [
        (&mut conditions.latency, change.latency_ms),
        (&mut conditions.task_time, change.task_time_ms),
        (&mut conditions.lock_wait, change.lock_wait_ms),
        (&mut conditions.storage_lock_time, change.storage_lock_ms),
        (&mut conditions.ha_delay, change.ha_delay_ms),
    ] {
        *time = millis.map_or(*time, Duration::from_millis);
    }
    match change.listing {
        Some(ListingChange::Freeze) => cluster.listing.frozen = true,
        Some(ListingChange::Thaw) => cluster.listing.frozen = false,
        Some(ListingChange::Refresh) => cluster.listing.refresh(&cluster.guests),
        None => {}
    }
    if change.expire_tickets {
        cluster.access.tickets.clear();
    }
    Ok(())
}

fn change_guest(cluster: &mut Cluster, vmid: u32, change: GuestChange) -> Result<()> {
    set_member(&mut cluster.conditions.silent_agents, vmid, change.silent_agent);
    set_member(&mut cluster.conditions.closing_trays, vmid, change.close_tray);
    set_member(&mut cluster.conditions.ignoring_shutdown, vmid, change.ignore_shutdown);
    let agent = cluster.conditions.agents.entry(vmid).or_default();
    agent.files.extend(change.files);
    if let Some(commands) = change.commands {
        agent.commands = commands;
    }
    if let Some(calls) = change.blocked_calls {
        agent.blocked_calls = calls;
    }
    if let Some(lines) = change.lxc {
        cluster.conditions.lxc_lines.insert(vmid, lines);
    }
    if let Some(lock) = change.lock
        && !cluster.set_lock(vmid, Some(lock.as_str()).filter(|lock| !lock.is_empty()))
    {
        return Err(missing("guest"));
    }
    if let Some(data) = change.write {
        let guest = cluster.guests.get(&vmid).cloned().ok_or_else(|| missing("guest"))?;
        for (_, drive) in guest.drives().filter(|(_, drive)| !is_cdrom(drive) && !drive.starts_with('/')) {
            cluster.write(&guest.node, volume_of(drive), &data)?;
        }
    }
    if let Some(node) = change.node {
        cluster.check_node_exists(&node)?;
        let guest = cluster.guests.get(&vmid).cloned().ok_or_else(|| missing("guest"))?;
        cluster.relocate(guest, node)?;
    }
    Ok(())
}

fn file(cluster: &Cluster, query: &Map) -> Result<Reply> {
    let node = query.get("node").map_or(cluster.contacted_node(), String::as_str);
    let volume = query.get("volid").and_then(|volid| cluster.volume(node, volid).ok());
    volume.and_then(|volume| volume.bytes.clone()).map(Reply::bytes).ok_or_else(|| missing("file in memory"))
}
