//! The pools on a node's disks. Each keeps the row that Proxmox listed it with, as the option `captured`.

use serde_json::Value;

use crate::sandbox::api::{DISK_POOLS, USED_DISKS};
use crate::sandbox::capture::Recording;
use crate::sandbox::capture::rows::{rows, text};
use crate::sandbox::state::Cluster;
use crate::sandbox::text::{join, map_of};

/// The names in a tree of devices.
fn names(tree: &Value) -> Vec<String> {
    rows(&tree["children"]).iter().flat_map(names).chain([text(tree, "name")]).collect()
}

pub fn load(cluster: &mut Cluster, recording: &Recording) {
    for node in Vec::from_iter(cluster.nodes.keys().cloned()) {
        let get = |part: &str| recording.get(&format!("/nodes/{node}/disks/{part}"));
        let devices = rows(get("list?include-partitions=1&skipsmart=1"));
        for disk in devices.iter().filter(|device| device["parent"].is_null() && !device["used"].is_null()) {
            let id = format!("{node}/{}", text(disk, "devpath").trim_start_matches("/dev/"));
            USED_DISKS.insert(cluster, &id, map_of([("used", &text(disk, "used")), ("captured", "1")]).into());
        }
        let mut add = |id: String, row: &Value, is_member: &dyn Fn(&Value) -> bool| {
            let disk = |device: &Value| device["parent"].as_str().map_or(text(device, "devpath"), str::to_owned);
            let disks =
                join(devices.iter().filter(|it| is_member(it)).map(|it| disk(it).replacen("/dev/", "", 1)), ",");
            let pool = map_of([("captured", &row.to_string()), ("disks", &disks)]);
            DISK_POOLS.insert(cluster, &format!("{node}/{id}"), pool.into());
        };
        let groups = rows(&get("lvm")["children"]);
        for row in rows(get("zfs")) {
            let name = text(row, "name");
            add(format!("zfs/{name}"), row, &|device| is_in(get(&format!("zfs/{name}")), device));
        }
        for group in groups {
            add(format!("lvm/{}", text(group, "name")), group, &|device| is_in(group, device));
        }
        for row in rows(get("lvmthin")) {
            let (group, name) = (text(row, "vg"), text(row, "lv"));
            let id = if group == name { name } else { format!("{group}/{name}") };
            let is_member = |device: &Value| groups.iter().any(|it| it["name"] == group && is_in(it, device));
            add(format!("lvmthin/{id}"), row, &is_member);
        }
        // Proxmox names a directory's disk only by a UUID, so any that has such a file system may be it.
        for row in rows(get("directory")) {
            let name = text(row, "path").replacen("/mnt/pve/", "", 1);
            add(format!("directory/{name}"), row, &|device| device["used"] == row["type"]);
        }
    }
}

fn is_in(tree: &Value, device: &Value) -> bool {
    let is_it = |name: &String| {
        device["devpath"] == *name
            || device["by_id_link"] == name.rsplit_once("-part").map_or(name.as_str(), |(disk, _)| disk)
    };
    names(tree).iter().any(is_it)
}
