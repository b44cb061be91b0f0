//! What a node says about migrating a VM, before anyone tries.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use super::{devices, drives, migrate};
use crate::sandbox::api::call::{Answer, Call, data, sparse};
use crate::sandbox::api::ha::affinity;
use crate::sandbox::error::Result;
use crate::sandbox::state::Cluster;
use crate::sandbox::state::guest::{Guest, is_cdrom, is_cloudinit, volume_of};
use crate::sandbox::state::ha::sid_of;
use crate::sandbox::text::{is_slot, parse_size, property};

pub fn read(cluster: &mut Cluster, call: &Call) -> Result<Answer> {
    cluster.check_quorum(&call.method, &call.path)?;
    let vm = call.unlocked_guest(cluster)?;
    devices::check_defined(cluster, vm)?;
    let others = cluster.nodes.keys().filter(|node| **node != vm.node);
    // A node that is allowed is listed among the others too, with no obstacles.
    let obstacles: BTreeMap<_, _> = others.map(|node| (node, obstacles(cluster, vm, node))).collect();
    let allowed: Vec<_> = obstacles.iter().filter(|(_, found)| **found == json!({})).map(|(node, _)| node).collect();
    let mut local = devices::local(cluster, vm);
    if migrate::is_tied_by_clipboard(cluster, vm) {
        local.push("clipboard=vnc");
    }
    let mapped = devices::mapped(vm).map(|(key, mapping)| {
        (key, sparse(json!({ "name": mapping.id, "live-migration": mapping.migrates_live(cluster).then_some(1) })))
    });
    let mapped: BTreeMap<_, _> = mapped.collect();
    let is_new = cluster.major >= 9;
    let dependent = cluster.managed(vm).filter(|_| is_new).map(|_| affinity::kept_together(cluster, &sid_of(vm)));
    data(sparse(json!({
        "running": u8::from(vm.is_running()), "allowed_nodes": allowed, "not_allowed_nodes": obstacles,
        "local_disks": local_disks(cluster, vm), "local_resources": local,
        "mapped-resources": Vec::from_iter(mapped.keys()), "mapped-resource-info": mapped,
        "has-dbus-vmstate": is_new.then_some(1), "dependent-ha-resources": dependent,
    })))
}

fn obstacles(cluster: &Cluster, vm: &Guest, node: &str) -> Value {
    let storages = vm.drives().filter_map(|(_, drive)| drives::stored_volume(drive)).map(drives::storage_of);
    let storages: BTreeSet<_> = storages.filter(|id| cluster.storage_on(id, node).is_err()).collect();
    let rivals = affinity::rivals_on(cluster, &sid_of(vm), node);
    let rivals = rivals.into_iter().map(|sid| json!({ "sid": sid, "cause": "resource-affinity" }));
    let lists = [
        ("unavailable_storages", json!(storages)),
        ("unavailable-resources", json!(devices::missing_on(cluster, vm, node))),
        ("blocking-ha-resources", rivals.collect()),
    ];
    lists.into_iter().filter(|(_, list)| *list != json!([])).collect()
}

fn local_disks(cluster: &Cluster, vm: &Guest) -> Vec<Value> {
    let mut disks = BTreeMap::new();
    for (key, drive) in vm.mentioned_drives().filter(|(_, drive)| migrate::is_local(cluster, drive)) {
        let volid = volume_of(drive);
        let snapshots =
            vm.snapshots.iter().filter(|(_, snapshot)| snapshot.config.values().any(|it| volume_of(it) == volid));
        let snapshots: BTreeMap<_, _> = snapshots.map(|(name, _)| (name, 1)).collect();
        let is_pending = vm.pending.values().any(|value| volume_of(value) == volid);
        disks.entry(volid).or_insert(sparse(json!({
            "volid": volid, "drivename": vm.kind.is_drive(key).then_some(key), "shared": 0,
            "size": property(drive, "size").and_then(|size| parse_size(size, 1)),
            "cdrom": u8::from(is_cdrom(drive)), "is_cloudinit": u8::from(is_cloudinit(drive)),
            "replicate": u8::from(property(drive, "replicate") != Some("0")),
            "is_unused": u8::from(is_slot(key, "unused")), "is_vmstate": u8::from(key == "vmstate"),
            "is_attached": u8::from(vm.drives().any(|(_, attached)| volume_of(attached) == volid)),
            "is_tpmstate": u8::from(key == "tpmstate0"), "referenced_in_pending": is_pending.then_some(1),
            "referenced_in_snapshot": (!snapshots.is_empty()).then_some(snapshots),
        })));
    }
    disks.into_values().collect()
}
