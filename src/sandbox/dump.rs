//! The whole cluster as one document, for tests to compare.

use serde_json::{Value, json};

use super::api::{ACME_ACCOUNTS, OTHER_STORES, SECTIONS};
use super::http::tls;
use super::state::Cluster;
use super::state::access::Access;
use super::state::guest::Guest;
use super::state::node::Node;
use super::state::sdn::of_kind;
use super::state::sections::Store;
use super::state::volumes::VolumeKey;

pub fn dump(cluster: &Cluster) -> Value {
    let guest = |guest: &Guest| {
        let executed = cluster.conditions.agents.get(&guest.vmid).map_or(&[][..], |agent| &agent.executed);
        let row = json!({
            "vmid": guest.vmid, "type": guest.kind, "node": guest.node, "pool": guest.pool, "status": guest.status(),
            "qmpstatus": guest.qmp_status(),
            "pid": guest.process.map(|process| process.pid), "config": guest.config, "pending": guest.pending,
            "pending_delete": Vec::from_iter(guest.deletions.keys()),
            "snapshots": Vec::from_iter(guest.snapshots.keys()), "executed": executed,
        });
        (guest.vmid.to_string(), row)
    };
    let mut volumes = Vec::new();
    let mut files = Vec::new();
    for (VolumeKey { location, owner, .. }, volume) in cluster.volumes.all() {
        let mut row = json!({
            "volid": volume.volid, "storage": location.storage, "node": location.node, "content": volume.content,
            "format": volume.format, "size": volume.size,
        });
        if !volume.data.is_empty() {
            row["data"] = json!(volume.data);
        }
        if let Some(archive) = &volume.archive {
            row["vmid"] = json!(archive.vmid);
            row["notes"] = json!(archive.notes);
            row["protected"] = json!(archive.protected);
            row["config"] = json!(archive.config);
        }
        if *owner == 0 {
            row["sha256"] = json!(volume.checksums.get("sha256"));
            files.push(row);
        } else {
            row["vmid"] = json!(owner);
            volumes.push(row);
        }
    }
    let pools = cluster.pools.iter().map(|(id, pool)| {
        let guests: Vec<_> = cluster.members_of(id).map(|guest| guest.vmid).collect();
        (id, json!({ "comment": pool.comment, "storages": pool.storages, "guests": guests }))
    });
    let network = |node: &Node| json!({ "running": node.interfaces, "staged": node.staged });
    let sdn_kinds = ["zones", "vnets", "subnets", "controllers", "fabrics", "fabric_nodes"];
    let sdn = |objects| Value::from_iter(sdn_kinds.map(|kind| (kind, json!(of_kind(objects, kind)))));
    let locked = !cluster.sdn.lock.is_empty();
    let mut whole = json!({
        "guests": Value::from_iter(cluster.guests.values().map(guest)),
        "volumes": volumes,
        "files": files,
        "pools": Value::from_iter(pools),
        "storages": *cluster.storages,
        "ha": { "resources": *cluster.ha.resources, "groups": *cluster.ha.groups, "rules": *cluster.ha.rules },
        "networks": Value::from_iter(cluster.nodes.iter().map(|(name, node)| (name, network(node)))),
        "sdn": { "staged": sdn(&cluster.sdn.staged), "running": sdn(&cluster.sdn.running), "locked": locked },
        "firewalls": *cluster.firewalls,
        "backup_jobs": *cluster.backup_jobs,
        "mappings": *cluster.mappings,
        "datacenter": *cluster.datacenter,
        "access": access(&cluster.access),
        "running_tasks": Vec::from_iter(cluster.tasks.running().map(|task| task.upid())),
    });
    whole["node_settings"] = cluster.nodes.iter().map(|(name, node)| (name, settings(node))).collect();
    for store in SECTIONS.iter().map(|section| section.store).chain([ACME_ACCOUNTS]).chain(OTHER_STORES) {
        if let Store::Named(name) = store {
            whole[name] = store.entries(cluster).into_iter().map(|(id, entry)| (id, json!(entry))).collect();
        }
    }
    whole
}

/// Of a certificate, only the fingerprint and the length of the chain.
fn settings(node: &Node) -> Value {
    let mut row = json!(node.settings);
    row["dns"] = json!(node.dns);
    row["certificate"] = json!(node.settings.certificate.as_ref().map(|custom| {
        json!({ "fingerprint": tls::fingerprint(&custom.chain), "chain": custom.chain.matches("-----BEGIN").count() })
    }));
    row
}

fn access(access: &Access) -> Value {
    let acl =
        access.acl.iter().filter(|(_, entries)| !entries.is_empty()).map(|(path, entries)| (path, json!(entries)));
    json!({ "users": *access.users, "groups": *access.groups, "roles": *access.roles, "acl": Value::from_iter(acl) })
}
