//! Guests, with their pending changes, their snapshots and their places under HA.

use std::collections::HashMap;

use serde_json::Value;

use crate::sandbox::capture::Recording;
use crate::sandbox::capture::record::path_of;
use crate::sandbox::capture::rows::{flag, number, options, rows, spelled, text, vmid};
use crate::sandbox::generate::now;
use crate::sandbox::state::Cluster;
use crate::sandbox::state::guest::{Guest, GuestType, Process, RunState, Snapshot};
use crate::sandbox::state::ha::{Resource, sid_of};
use crate::sandbox::text::Map;

pub fn load(cluster: &mut Cluster, recording: &Recording) {
    for row in recording.rows("/cluster/ha/resources") {
        let resource = Resource { options: options(row, &["sid", "type"]), ..Resource::default() };
        cluster.ha.resources.insert(text(row, "sid"), resource);
    }
    let lists =
        cluster.nodes.keys().flat_map(|node| ["qemu?full=1", "lxc"].map(|list| format!("/nodes/{node}/{list}")));
    let statuses: HashMap<u32, &Value> =
        lists.flat_map(|key| recording.rows(&key)).filter_map(|row| Some((vmid(row)?, row))).collect();
    for listed in recording.listed_guests() {
        let Some(vmid) = vmid(listed) else { continue };
        let kind = if listed["type"] == "lxc" { GuestType::Container } else { GuestType::Vm };
        let mut guest = Guest::new(kind, &text(listed, "node"), vmid, Map::new());
        guest.process = process(statuses.get(&vmid).unwrap_or(&listed));
        let path = path_of(listed);
        match recording.get(&format!("{path}/pending")) {
            Value::Null => describe_unread(&mut guest, listed),
            config => rows(config).iter().for_each(|row| add_option(&mut guest, row)),
        }
        for row in recording.rows(&format!("{path}/snapshot")) {
            let name = text(row, "name");
            let config = recording.get(&format!("{path}/snapshot/{name}/config"));
            let snapshot = Snapshot {
                config: options(config, &["description", "snaptime", "lxc"]),
                description: text(row, "description"),
                time: number(row, "snaptime").unwrap_or(0),
                disks: Default::default(),
            };
            guest.snapshots.insert(name, snapshot);
        }
        if let Some(state) = listed["hastate"].as_str() {
            note_ha_state(cluster, &guest, state);
        }
        cluster.guests.insert(vmid, guest);
    }
}

fn process(status: &Value) -> Option<Process> {
    let state = match status["qmpstatus"].as_str() {
        Some("paused") => RunState::Paused,
        Some("prelaunch") => RunState::Prelaunch,
        _ => RunState::Running,
    };
    let pid = text(status, "pid").parse().unwrap_or(0);
    (status["status"] == "running").then(|| Process { pid, started: now(), state })
}

fn add_option(guest: &mut Guest, row: &Value) {
    let key = text(row, "key");
    for (column, section) in [("value", &mut guest.config), ("pending", &mut guest.pending)] {
        if !row[column].is_null() {
            section.insert(key.clone(), spelled(&row[column]));
        }
    }
    if flag(row, "delete") {
        guest.deletions.insert(key, number(row, "delete") == Some(2));
    }
}

/// Of a guest whose config could not be read, the cluster's listing still shows a little.
fn describe_unread(guest: &mut Guest, listed: &Value) {
    let name = guest.kind.pick("name", "hostname");
    for (column, option) in [("name", name), ("tags", "tags"), ("lock", "lock"), ("template", "template")] {
        if !matches!(text(listed, column).as_str(), "" | "0") {
            guest.set(option, text(listed, column));
        }
    }
}

/// The listing shows the manager's view even to a caller that may not read the HA configuration.
fn note_ha_state(cluster: &mut Cluster, guest: &Guest, state: &str) {
    let sid = sid_of(guest);
    let mut resource = cluster.ha.resources.remove(&sid).unwrap_or_else(|| {
        let requested = if matches!(state, "stopped" | "disabled" | "ignored") { state } else { "started" };
        Resource { options: Map::from([("state".into(), requested.into())]), ..Resource::default() }
    });
    resource.status = Some(state.to_owned());
    cluster.ha.resources.insert(sid, resource);
}

/// Takes a VMID with a guest of which nothing else is known, and on which the caller has no privilege.
pub fn add_hidden_guest(cluster: &mut Cluster, vmid: u32) {
    if !cluster.guests.contains_key(&vmid) {
        cluster.save(Guest::new(GuestType::Vm, cluster.contacted_node(), vmid, Map::new()));
        cluster.captured_mut().into_iter().for_each(|captured| _ = captured.hidden.insert(vmid));
    }
}

/// Gives a container its raw lines, if this is the reply that has them.
pub fn lxc_lines(cluster: &mut Cluster, key: &str, config: &Value) {
    if let ["", "nodes", _, "lxc", vmid, "config"] = *key.split('/').collect::<Vec<_>>()
        && let (Ok(vmid), lines @ [_, ..]) = (vmid.parse(), rows(&config["lxc"]))
    {
        cluster
            .conditions
            .lxc_lines
            .insert(vmid, lines.iter().map(|line| (spelled(&line[0]), spelled(&line[1]))).collect());
    }
}
