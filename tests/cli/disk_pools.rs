//! `disk_pool`. `registry.rs` takes it through its life.

use crate::support::*;

const CONSENT: &str = "--allow-destroy disk_pool.tank";

fn pool(body: &str) -> String {
    format!("disk_pool:\n  tank: {{ node: pve1, {body} }}\n")
}

/// Each type of pool, and the options of a storage on it.
const TYPES: [(&str, &str); 5] = [
    ("zfs", "type=zfspool pool=tank/guests"),
    ("zfs", "type=dir path=/tank/backups"),
    ("lvm", "type=lvm vgname=tank"),
    ("lvmthin", "type=lvmthin vgname=tank thinpool=tank"),
    ("directory", "type=dir path=/mnt/pve/tank"),
];

#[test]
fn it_goes_only_by_consent_and_never_from_under_a_storage() {
    in_parallel(&TYPES, |(pool_type, storage)| {
        let lab = Lab::applied(pool(&format!("type: {pool_type}, devices: [/dev/sdb]")));
        lab.admin(&format!("POST /storage storage=theirs {storage}"));
        lab.admin(&format!("POST /storage storage=elsewhere nodes=pve2 {storage}"));
        lab.admin(&format!("POST /storage storage=alike {}", storage.replace("tank", "tank2")));
        lab.manifest(NOTHING);
        lab.refuses(CONSENT).says("in use by storage theirs").never_says("elsewhere").never_says("alike");
        lab.admin("DELETE /storage/theirs");
        lab.needs_consent(&[CONSENT]).says("all the data");
        assert_eq!([&lab.dump()["disk_pools"], &lab.dump()["used_disks"]], [&json!({}); 2]);
    });
}

#[test]
fn it_is_not_deleted_from_under_a_guest_that_has_a_path_in_it() {
    let guest =
        "vm: { db: { vmid: 200, node: pve1, state: stopped, disks: { scsi0: { volume: /dev/zvol/tank/data } } } }";
    let lab = Lab::with(pool("type: zfs, devices: [/dev/sdb]") + guest);
    lab.log_in_as_root();
    lab.converge();
    lab.manifest(guest);
    lab.refuses(CONSENT).says("in use by VMID 200");
}

#[test]
fn no_pool_is_deleted_by_a_caller_who_cannot_see_every_storage() {
    let lab = Lab::applied(pool("type: zfs, devices: [/dev/sdb]") + "ceph_pool: { rbd: {} }");
    lab.admin("POST /storage storage=theirs type=rbd content=images");
    lab.manifest(NOTHING);
    let consents = format!("{CONSENT} --allow-destroy ceph_pool.rbd");
    lab.refuses(&consents).says("rbd is in use by storage theirs");
    lab.admin("POST /access/roles roleid=Nodes privs=Sys.Audit,Sys.Modify,VM.Audit");
    lab.set_env("PXCTL_TOKEN", &lab.token_with(&[("/", "Nodes")]));
    let run = lab.apply(&consents);
    run.exits(1).writes_nothing();
    assert_eq!(run.stderr.matches("cannot tell which storages use it").count(), 2, "{run}");
}

#[test]
fn a_pool_comes_before_its_storage_and_goes_after_it() {
    let storage = "storage: { fast: { type: zfspool, pool: tank, nodes: [pve1] } }\n";
    let lab = Lab::with(storage.to_owned() + &pool("type: zfs, devices: [/dev/sdb]"));
    let before = lab.dump();
    assert!(lab.converge().writes()[0].path.ends_with("/disks/zfs"));
    assert!(lab.pxctl("destroy --yes").succeeds().writes()[1].path.ends_with("/disks/zfs/tank"));
    assert_eq!(lab.dump(), before);
}

#[test]
fn each_level_reads_back_and_changes_only_with_a_new_pool_on_the_same_disks() {
    let devices = "[/dev/disk/by-id/ata-SANDBOX_pve1_sdb, /dev/sdc, /dev/sdd, /dev/sde]";
    let lab = Lab::applied(pool(&format!("type: zfs, devices: {devices}, raidlevel: mirror")));
    for (old, new) in [("mirror", "raid10"), ("raid10", "raidz"), ("raidz", "draid2, draid: { data: 2, spares: 0 }")] {
        lab.edit(old, new);
        lab.apply("").writes_nothing().says("cannot be changed in place");
        lab.converge_with(&format!("--replace disk_pool.tank {CONSENT}"));
    }
    assert_eq!(lab.dump()["disk_pools"]["pve1/zfs/tank"]["options"]["draid-config"], "data=2,spares=0");
    lab.edit("/dev/sde", "/dev/sda");
    lab.apply(&format!("--replace disk_pool.tank {CONSENT}"))
        .exits(1)
        .writes_nothing()
        .says("/dev/sda of node pve1 is in use");
}

#[test]
fn what_proxmox_would_refuse_is_refused_at_plan() {
    let lab = Lab::new();
    for (body, message) in [
        ("type: zfs", "needs `devices`"),
        ("type: zfs, devices: [/dev/sda]", "is in use"),
        ("type: zfs, devices: [/dev/sdz]", "lists no device /dev/sdz"),
        ("type: zfs, devices: [/dev/sdb, /dev/sdc]", "need a `raidlevel`"),
        ("type: zfs, devices: [/dev/sdb, /dev/sdb], raidlevel: mirror", "twice"),
        ("type: zfs, devices: [/dev/sdb, /dev/sdc], raidlevel: raidz", "at least 3 devices"),
        ("type: zfs, devices: [/dev/sdb], name: mirror1", "ZFS keeps this name"),
        ("type: lvm, devices: [/dev/sdb, /dev/sdc]", "takes one device"),
        ("type: lvm, devices: [/dev/sdb], ashift: 12", "has no `ashift`"),
        ("type: lvm, devices: [/dev/sdb] }\n  two: { node: pve1, type: zfs, devices: [/dev/sdb]", "claimed by both"),
    ] {
        lab.manifest(pool(body));
        lab.apply("").exits(1).writes_nothing().says(message).says("cluster.yaml:");
    }
}

#[test]
fn the_systems_own_pool_is_never_taken_and_a_thin_pool_is_one_object() {
    let lab = Lab::applied(pool("type: lvmthin, devices: [/dev/sdb]"));
    let run = lab.run("export disk_pool");
    assert_eq!(run.succeeds().stdout.matches("type:").count(), 1, "{run}");
    lab.manifest(lab.read("cluster.yaml") + "  pve: { node: pve1, type: lvm }");
    lab.refuses("--adopt disk_pool.pve").says("the node's own system");
}

#[test]
fn an_offline_node_proves_nothing_gone() {
    let lab = Lab::applied(pool("type: zfs, devices: [/dev/sdb]").replace("pve1", "pve3"));
    lab.set_online("pve3", false);
    lab.apply("").writes_nothing().says("offline");
}
