//! A guest's config and status.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::snapshots;
use crate::sandbox::api::call::{Answer, Call, data, list, merged, sparse};
use crate::sandbox::error::Result;
use crate::sandbox::state::Cluster;
use crate::sandbox::state::guest::{Guest, GuestType};
use crate::sandbox::state::listing::Statistics;

/// An option's value as the API returns it.
pub fn shown(cluster: &Cluster, kind: GuestType, key: &str, value: &str) -> Value {
    if key == "cipassword" { "**********".into() } else { cluster.fields(kind).to_json(key, value) }
}

/// A container's environment may hold secrets, so auditors do not see it.
fn is_readable(cluster: &Cluster, call: &Call, key: &str) -> bool {
    key != "env" || cluster.may(&call.caller, &format!("/vms/{}", call.vmid()), "VM.Config.Options")
}

pub fn config(cluster: &mut Cluster, call: &Call) -> Result<Answer> {
    let guest = call.guest(cluster)?;
    let mut options = guest.config.clone();
    let snapshot = call.get("snapshot").map(|name| snapshots::find(guest, name)).transpose()?;
    if let Some(snapshot) = snapshot {
        options = snapshot.config.clone();
    } else if !call.flag("current") {
        options.extend(guest.pending.clone());
        // Proxmox overlooks the pending deletion of a value that is 0.
        options.retain(|key, value| !guest.deletions.contains_key(key) || value == "0");
    }
    options.retain(|key, _| is_readable(cluster, call, key));
    options.insert("digest".into(), guest.digest());
    let config = Value::from_iter(options.iter().map(|(key, value)| (key, shown(cluster, guest.kind, key, value))));
    let config = merged(config, snapshot.map(snapshots::details).unwrap_or_default());
    data(merged(config, sparse(json!({ "lxc": cluster.conditions.lxc_lines.get(&guest.vmid) }))))
}

pub fn pending(cluster: &mut Cluster, call: &Call) -> Result<Answer> {
    let guest = call.guest(cluster)?;
    let keys: BTreeSet<_> = guest.config.keys().chain(guest.pending.keys()).collect();
    let rows = keys.into_iter().filter(|key| is_readable(cluster, call, key)).map(|key| {
        let show = |value: &String| shown(cluster, guest.kind, key, value);
        let members = [
            ("key", Some(key.as_str().into())),
            ("value", guest.config.get(key).map(show)),
            ("pending", guest.pending.get(key).map(show)),
            ("delete", guest.deletions.get(key).map(|forced| if *forced { 2.into() } else { 1.into() })),
        ];
        members.into_iter().filter_map(|(name, value)| Some((name, value?))).collect()
    });
    list(rows.chain([json!({ "key": "digest", "value": guest.digest() })]))
}

fn summary(guest: &Guest) -> Value {
    let now = Statistics::of(guest);
    sparse(json!({
        "vmid": guest.vmid, "name": now.name, "status": guest.status(), "cpus": now.cpus, "maxmem": now.memory,
        "maxdisk": now.disk, "uptime": now.uptime, "pid": guest.process.map(|process| process.pid),
        "template": now.template.then_some(1), "tags": guest.get("tags"), "lock": guest.get("lock"),
        "type": guest.kind.pick(None, Some("lxc")), "cpu": 0, "mem": 0,
    }))
}

pub fn index(cluster: &mut Cluster, call: &Call) -> Result<Answer> {
    let kind = call.kind();
    let node = call.node();
    let here = cluster.guests.values().filter(|guest| guest.kind == kind && guest.node == node);
    let visible = here.filter(|guest| cluster.may(&call.caller, &format!("/vms/{}", guest.vmid), "VM.Audit"));
    list(visible.map(|guest| {
        merged(summary(guest), sparse(json!({ "qmpstatus": call.flag("full").then(|| guest.qmp_status()) })))
    }))
}

pub fn status(cluster: &mut Cluster, call: &Call) -> Result<Answer> {
    let guest = call.guest(cluster)?;
    let qmp = guest.kind.pick(Some(guest.qmp_status()), None);
    let ha = cluster.managed(guest).map_or(json!({ "managed": 0 }), |resource| {
        sparse(json!({ "managed": 1, "state": resource.state(), "group": resource.options.get("group") }))
    });
    let details = json!({ "ha": ha, "qmpstatus": qmp, "agent": guest.has_agent().then_some(1) });
    data(merged(summary(guest), sparse(details)))
}
