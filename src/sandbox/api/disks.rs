//! A node's disks, and the pools that are made of them. Destroying a pool checks no storage and no guest.

use serde_json::{Value, json};

use super::call::{Answer, Call, data, list, sparse};
use super::router::{Route, delete, get, post};
use crate::sandbox::capture::text;
use crate::sandbox::error::{Result, failure, refuse_if};
use crate::sandbox::jobs::{Job, JobOutcome};
use crate::sandbox::state::Cluster;
use crate::sandbox::state::sections::{Entry, Store};
use crate::sandbox::text::{Map, join, map_of, property, split_list, value_of};

/// By `NODE/TYPE/NAME`, with the parameters of the create.
pub const POOLS: Store = Store::Named("disk_pools");
/// By `NODE/DISK`. A disk stays in use after its pool unless that was destroyed with `cleanup-disks`.
pub const USED_DISKS: Store = Store::Named("used_disks");

/// The first has the system, in the volume group `pve`.
const DISKS: [&str; 7] = ["sda", "sdb", "sdc", "sdd", "sde", "sdf", "sdg"];
const DISK_SIZE: u64 = 1 << 40;
const ZFS: &str = "!devices ashift:int(9..16) compression:on|off|gzip|lz4|lzjb|zle|zstd draid-config:{draid}
                   !raidlevel:single|mirror|raid10|raidz|raidz2|raidz3|draid|draid2|draid3";

pub fn routes() -> Vec<Route> {
    let path = |rest: &str| format!("/nodes/{{node}}/disks/{rest}");
    let mut routes = vec![
        get(&path("zfs"), zfs_pools),
        get(&path("zfs/{name}"), zfs_status),
        get(&path("lvm"), volume_groups),
        get(&path("lvmthin"), thin_pools),
        get(&path("directory"), directories),
    ];
    for (name, options, to_delete) in [
        ("zfs", ZFS, ""),
        ("lvm", "!device", ""),
        ("lvmthin", "!device", "!volume-group:storage"),
        ("directory", "!device filesystem:ext4|xfs", ""),
    ] {
        routes.push(post(&path(name), create).takes("!name:storage").takes(options).without_quorum());
        let one = path(&format!("{name}/{{name}}"));
        routes.push(delete(&one, destroy).takes("cleanup-disks:bool").takes(to_delete).without_quorum());
    }
    let mut routes: Vec<Route> =
        routes.into_iter().map(|it| it.needs_by_method("/", "Sys.Audit", "Sys.Modify")).collect();
    routes.push(get(&path("list"), disks).takes("include-partitions:bool skipsmart:bool"));
    routes
}

/// The disks and partitions of a real node, if this is a copy.
fn captured_devices<'a>(cluster: &'a Cluster, node: &str) -> Option<&'a [Value]> {
    cluster.captured()?;
    Some(
        cluster
            .captured_rows(&format!("/nodes/{node}/disks/list?include-partitions=1&skipsmart=1"))
            .unwrap_or_default(),
    )
}

/// The name of each disk below `/dev`. A real node's empty partitions count too.
fn disk_names(cluster: &Cluster, node: &str) -> Vec<String> {
    let Some(devices) = captured_devices(cluster, node) else { return DISKS.map(str::to_owned).into() };
    let usable = devices.iter().filter(|device| device["parent"].is_null() || device["used"].is_null());
    usable.map(|device| text(device, "devpath").replacen("/dev/", "", 1)).collect()
}

fn link(cluster: &Cluster, node: &str, disk: &str) -> String {
    let captured =
        captured_devices(cluster, node).into_iter().flatten().find(|it| it["devpath"] == format!("/dev/{disk}"));
    captured.map_or_else(|| format!("/dev/disk/by-id/ata-SANDBOX_{node}_{disk}"), |device| text(device, "by_id_link"))
}

/// The row that a real node listed a pool with.
fn captured_row(pool: &Map) -> Option<Value> {
    serde_json::from_str(pool.get("captured")?).ok()
}

/// The rows of a real node's disk and its partitions, unless the copy has since used or wiped it.
fn unchanged_rows(cluster: &Cluster, node: &str, disk: &str) -> Option<Vec<Value>> {
    let (devices, path) = (captured_devices(cluster, node)?, format!("/dev/{disk}"));
    let own = devices.iter().find(|device| device["devpath"] == path)?;
    let is_unchanged = match USED_DISKS.get(cluster, &format!("{node}/{disk}")) {
        Some(usage) => usage.options.contains_key("captured"),
        None => own["used"].is_null(),
    };
    let used_partitions = devices.iter().filter(|device| device["parent"] == path && !device["used"].is_null());
    is_unchanged.then(|| used_partitions.chain([own]).cloned().collect())
}

fn type_in_path(call: &Call) -> &str {
    call.path.split('/').nth(4).unwrap_or_default()
}

fn pool_id(call: &Call) -> String {
    format!("{}/{}/{}", call.node(), type_in_path(call), call.text("name"))
}

/// The node's pools of one type, by name.
fn pools(cluster: &Cluster, call: &Call, pool_type: &str) -> Vec<(String, Map)> {
    let prefix = format!("{}/{pool_type}/", call.node());
    let named = |(id, pool): (String, Entry)| Some((id.strip_prefix(&prefix)?.to_owned(), pool.options));
    POOLS.entries(cluster).into_iter().filter_map(named).collect()
}

fn members(pool: &Map) -> Vec<&str> {
    split_list(value_of(pool, "disks")).collect()
}

/// What a disk is used for, and the number of the partition that has that if it is not the whole disk.
fn usage(cluster: &Cluster, node: &str, disk: &str) -> Option<(String, Option<u8>)> {
    if disk == DISKS[0] && cluster.captured().is_none() {
        return Some(("LVM".into(), Some(3)));
    }
    let used = USED_DISKS.get(cluster, &format!("{node}/{disk}"))?.options.remove("used")?;
    let partition = (used != "LVM").then_some(1);
    Some((used, partition))
}

fn disks(cluster: &mut Cluster, call: &Call) -> Result<Answer> {
    if !cluster.may(&call.caller, "/", "Sys.Audit") {
        cluster.require(&call.caller, &format!("/nodes/{}", call.node()), "Sys.Audit")?;
    }
    let mut rows = Vec::new();
    for disk in &disk_names(cluster, call.node()) {
        if let Some(captured) = unchanged_rows(cluster, call.node(), disk) {
            rows.extend(captured.into_iter().filter(|row| row["parent"].is_null() || call.flag("include-partitions")));
            continue;
        }
        let (path, (mut used, partition)) =
            (format!("/dev/{disk}"), usage(cluster, call.node(), disk).unwrap_or_default());
        if let Some(number) = partition.filter(|_| call.flag("include-partitions")) {
            rows.push(
                json!({ "devpath": format!("{path}{number}"), "parent": path, "type": "partition", "used": used }),
            );
            used = "partitions".into();
        }
        rows.push(sparse(json!({
            "devpath": path, "by_id_link": link(cluster, call.node(), disk), "size": DISK_SIZE, "type": "ssd", "used": used,
            "gpt": u8::from(partition.is_some()), "osdid": -1,
        })));
    }
    list(rows)
}

fn zfs_pools(cluster: &mut Cluster, call: &Call) -> Result<Answer> {
    list(pools(cluster, call, "zfs").iter().map(|(name, pool)| {
        captured_row(pool).unwrap_or(json!({
            "name": name, "size": DISK_SIZE, "alloc": 0, "free": DISK_SIZE, "frag": 0, "dedup": 1, "health": "ONLINE",
        }))
    }))
}

fn zfs_status(cluster: &mut Cluster, call: &Call) -> Result<Answer> {
    let name = call.text("name");
    let missing = || failure!("command '/sbin/zpool status -P {name}' failed: exit code 1");
    let pool = POOLS.get(cluster, &pool_id(call)).ok_or_else(missing)?.options;
    if let Some(captured) = cluster.captured().filter(|_| pool.contains_key("captured")) {
        return data(captured.recording.get(&call.path).clone());
    }
    let leaf = |disk: &str| json!({ "name": format!("{}-part1", link(cluster, call.node(), disk)), "state": "ONLINE", "leaf": 1 });
    let leaves: Vec<Value> = members(&pool).into_iter().map(leaf).collect();
    let group =
        |name: &str, children: &[Value]| json!({ "name": name, "state": "ONLINE", "leaf": 0, "children": children });
    let groups = match value_of(&pool, "raidlevel") {
        "single" => leaves,
        "raid10" => leaves.chunks(2).enumerate().map(|(index, pair)| group(&format!("mirror-{index}"), pair)).collect(),
        level @ ("raidz" | "draid") => vec![group(&format!("{level}1-0"), &leaves)],
        level => vec![group(&format!("{level}-0"), &leaves)],
    };
    data(group(name, &[group(name, &groups)]))
}

fn volume_groups(cluster: &mut Cluster, call: &Call) -> Result<Answer> {
    let group = |name: &str, disks: Vec<&str>| {
        let children = Vec::from_iter(disks.iter().map(|disk| json!({ "name": format!("/dev/{disk}"), "leaf": 1 })));
        json!({ "name": name, "size": DISK_SIZE, "leaf": 0, "children": children })
    };
    // A real node has listed the volume groups of its thin pools itself.
    let thin = pools(cluster, call, "lvmthin").into_iter().filter(|(_, pool)| !pool.contains_key("captured"));
    let made = pools(cluster, call, "lvm").into_iter().chain(thin);
    let system = cluster.captured().is_none().then(|| group("pve", vec!["sda3"]));
    let groups =
        made.map(|(name, pool)| captured_row(&pool).unwrap_or_else(|| group(&name, members(&pool)))).chain(system);
    data(json!({ "leaf": 0, "children": Vec::from_iter(groups) }))
}

fn thin_pools(cluster: &mut Cluster, call: &Call) -> Result<Answer> {
    let row = |group: &str, name: &str| json!({ "vg": group, "lv": name, "lv_size": DISK_SIZE, "used": 0 });
    let system = cluster.captured().is_none().then(|| row("pve", "data"));
    let made = pools(cluster, call, "lvmthin").into_iter();
    list(made.map(|(name, pool)| captured_row(&pool).unwrap_or_else(|| row(&name, &name))).chain(system))
}

fn directories(cluster: &mut Cluster, call: &Call) -> Result<Answer> {
    list(pools(cluster, call, "directory").iter().map(|(name, pool)| {
        captured_row(pool).unwrap_or(json!({
            "path": format!("/mnt/pve/{name}"), "type": value_of(pool, "filesystem"), "options": "defaults",
            "device": format!("/dev/disk/by-uuid/{}", value_of(pool, "disks")),
            "unitfile": format!("/etc/systemd/system/mnt-pve-{name}.mount"),
        }))
    }))
}

/// The disks that a create names, if they are all unused.
fn unused_disks(cluster: &Cluster, call: &Call) -> Result<Vec<String>> {
    let unused = |path: &str| {
        let is_it = |disk: &String| path == format!("/dev/{disk}") || path == link(cluster, call.node(), disk);
        let disk = disk_names(cluster, call.node())
            .into_iter()
            .find(is_it)
            .ok_or_else(|| failure!("not a valid block device"))?;
        refuse_if!(usage(cluster, call.node(), &disk).is_some(), "device '/dev/{disk}' is already in use");
        Ok(disk)
    };
    call.list("devices").chain(call.get("device")).map(unused).collect()
}

fn check_layout(call: &Call, count: usize) -> Result<()> {
    let level = call.text("raidlevel");
    let fewest = match level {
        "single" => 1,
        "mirror" => 2,
        "raidz" | "draid" => 3,
        "raidz3" | "draid3" => 5,
        _ => 4,
    };
    refuse_if!(level == "raid10" && count % 2 == 1, "raid10 needs an even number of disks");
    refuse_if!(level == "single" && count > 1, "please give only one disk for single disk mode");
    refuse_if!(count < fewest, "{level} needs at least {fewest} disks");
    if let Some(config) = call.get("draid-config") {
        refuse_if!(!level.starts_with("draid"), "draid-config set without using dRAID level");
        let more: usize =
            ["data", "spares"].iter().filter_map(|key| property(config, key)?.parse::<usize>().ok()).sum();
        let needed = fewest - 2 + more;
        refuse_if!(count < needed, "At least {needed} disks needed for current dRAID config");
    }
    Ok(())
}

fn check_name(cluster: &Cluster, call: &Call) -> Result<()> {
    let (name, node) = (call.text("name"), call.node());
    let has = |pool_type| pools(cluster, call, pool_type).iter().any(|(own, _)| own == name);
    match type_in_path(call) {
        "zfs" => refuse_if!(has("zfs"), "pool '{name}' already exists on node '{node}'"),
        "directory" => refuse_if!(has("directory"), "the path for '{name}' is already mounted: /mnt/pve/{name}"),
        _ => refuse_if!(
            name == "pve" || has("lvm") || has("lvmthin"),
            "volume group with name '{name}' already exists on node '{node}'"
        ),
    }
    Ok(())
}

fn task(call: &Call, verb: &str, id: &str, work: fn(&mut Cluster, &Call) -> Result<()>) -> Result<Answer> {
    let (owned, prefix) = (call.clone(), type_in_path(call).replace("directory", "dir"));
    let job = Job::new(move |cluster| work(cluster, &owned).map(|()| JobOutcome::default()));
    Ok(Answer::Task(job.task(call.node(), format!("{prefix}{verb}"), id)))
}

fn create(cluster: &mut Cluster, call: &Call) -> Result<Answer> {
    let disks = unused_disks(cluster, call)?;
    match type_in_path(call) {
        "zfs" => check_name(cluster, call).and_then(|()| check_layout(call, disks.len()))?,
        "directory" => check_name(cluster, call)?,
        _ => {}
    }
    task(call, "create", call.text("name"), |cluster, call| {
        let disks = unused_disks(cluster, call)?;
        check_name(cluster, call)?;
        let mut pool = call.params.clone();
        pool.retain(|key, _| !matches!(key.as_str(), "node" | "name" | "device" | "devices"));
        pool.insert("disks".into(), join(&disks, ","));
        let used = match type_in_path(call) {
            "zfs" => "ZFS".to_owned(),
            "directory" => pool.entry("filesystem".into()).or_insert_with(|| "ext4".into()).clone(),
            _ => "LVM".to_owned(),
        };
        for disk in disks {
            USED_DISKS.insert(cluster, &format!("{}/{disk}", call.node()), map_of([("used", &used)]).into());
        }
        POOLS.insert(cluster, &pool_id(call), pool.into());
        Ok(())
    })
}

fn destroy(_: &mut Cluster, call: &Call) -> Result<Answer> {
    let id = join(call.get("volume-group").into_iter().chain([call.text("name")]), "-");
    task(call, "remove", &id, |cluster, call| {
        let pool =
            POOLS.get(cluster, &pool_id(call)).ok_or_else(|| failure!("no such pool '{}'", call.text("name")))?;
        for disk in members(&pool.options).into_iter().filter(|_| call.flag("cleanup-disks")) {
            USED_DISKS.remove(cluster, &format!("{}/{disk}", call.node()));
        }
        POOLS.remove(cluster, &pool_id(call));
        if let Some(group) = call.get("volume-group").filter(|_| call.flag("cleanup-disks")) {
            POOLS.remove(cluster, &format!("{}/lvm/{group}", call.node()));
        }
        Ok(())
    })
}
