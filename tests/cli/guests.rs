//! Guests made from scratch: only what is declared is managed, and a second plan is empty.

use crate::support::*;

#[test]
fn a_vm_and_a_container_get_what_is_stated_on_both_versions() {
    for major in [8, 9] {
        let lab = Lab::on(major);
        lab.add_ostemplate();
        let nic = "networks: { net0: { bridge: vmbr0, tag: 20 } }";
        let web = vm(&["cores: 2", "memory: 4G", "agent: true", "boot: [scsi0, net0]", "tags: [Web, app]", DISK, nic]);
        lab.manifest(web + &container(&["memory: 1024", "description: test", "state: stopped", ROOTFS, nic]));
        lab.converge();
        assert_eq!(["cores", "memory", "boot"].map(|name| lab.config(104, name)), ["2", "4096", "order=scsi0;net0"]);
        assert_eq!(["hostname", "memory", "unprivileged"].map(|name| lab.config(110, name)), ["dns", "1024", "1"]);
        assert_eq!([lab.property(104, "scsi0", "size"), lab.property(110, "rootfs", "size")], ["8G", "4G"]);
        assert_eq!([lab.property(104, "net0", "tag"), lab.property(110, "net0", "tag")], ["20", "20"]);
        assert_eq!([lab.status(104), lab.status(110)], ["running", "stopped"]);
        lab.converge().writes_nothing();
    }
}

#[test]
fn the_web_uis_choices_are_shown_at_creation_and_not_managed_later() {
    let lab = Lab::with(vm(&[NIC]));
    lab.pxctl("plan").says("virtio-scsi-single").says("x86-64-v2-AES");
    let run = lab.converge();
    assert_eq!(["name", "scsihw", "ostype"].map(|name| lab.config(104, name)), ["web", "virtio-scsi-single", "l26"]);
    for name in ["cpuunits", "affinity", "hugepages", "balloon", "onboot", "numa", "bios"] {
        assert!(run.writes().iter().all(|write| write.param(name).is_none()), "{name} was sent");
    }
    lab.power(104, "stop");
    lab.configure(104, "name=renamed scsihw=lsi cpu=host ostype=win11");
    lab.assert_settled();
}

#[test]
fn values_that_proxmox_respells_settle() {
    let lab = Lab::applied(vm(&[
        "name: 007",
        "tags: [Web, app, db]",
        r#"description: "Two lines: 100% ünïcode\nand a space \n\n""#,
        "cpu: { cputype: host, flags: [+aes, -pcid] }",
        "cpulimit: 1.50",
        "machine: q35",
        "startup: { order: 1, up: 30 }",
        "networks: { net0: { bridge: vmbr0, mac: 'bc:24:11:aa:bb:cc', firewall: false } }",
        "disks:",
        "  scsi0: { storage: local-lvm, size: 1024G, discard: on }",
        "  scsi1: { storage: shared, size: 512M }",
        "  ide0: { cdrom: none }",
    ]));
    assert_eq!(lab.config(104, "name"), "007");
    assert_eq!([lab.property(104, "scsi0", "size"), lab.property(104, "scsi1", "size")], ["1T", "512M"]);
    lab.converge().writes_nothing();
}

#[test]
fn other_spellings_of_the_same_value_are_no_change() {
    let lab = Lab::applied(vm(&["memory: 4G", "tags: [a, b]", "cpu: host"]));
    for memory in ["4096", "4GB", "4 GiB", "4096M", "'4096'"] {
        lab.manifest(vm(&[&format!("memory: {memory}"), "tags: [B, a]", "cpu: { cputype: host }", "onboot: null"]));
        lab.plan().is(&[]);
    }
    lab.configure(104, "tags=b,a memory=current=4096");
    lab.assert_settled();
}

#[test]
fn editing_one_leaf_of_a_nic_keeps_the_others() {
    let lab = Lab::applied(vm(&["cores: 2", "state: stopped", "networks: { net0: { bridge: vmbr0, tag: 20 } }"]));
    let mac = lab.property(104, "net0", "virtio");
    lab.configure(104, &format!("net0={},firewall=1", lab.config(104, "net0")));
    lab.edit("tag: 20", "tag: 30");
    lab.plan().changes("vm.web", "networks.net0.tag", 20, 30);
    assert_eq!(lab.converge().options_written(), ["net0"]);
    assert_eq!(["virtio", "firewall", "tag"].map(|key| lab.property(104, "net0", key)), [&mac, "1", "30"]);
}

#[test]
fn a_leaf_that_leaves_the_manifest_is_reset_if_pxctl_wrote_it() {
    let lab = Lab::applied(vm(&["onboot: true", "tags: [a]", "networks: { net0: { bridge: vmbr0, tag: 20 } }"]));
    lab.configure(104, "cpuunits=50");
    lab.manifest(vm(&[NIC]));
    lab.converge_with("--restart 104").disturbs_nothing();
    assert_eq!(["onboot", "tags", "cpuunits"].map(|name| lab.config(104, name)), ["", "", "50"]);
    assert_eq!([lab.property(104, "net0", "tag"), lab.property(104, "net0", "bridge")], ["", "vmbr0"]);
}

#[test]
fn an_ignored_leaf_is_set_once_and_then_left_alone() {
    let lab = Lab::applied(vm(&["tags: [first]", "lifecycle: { ignore_changes: [tags] }"]));
    assert_eq!(lab.config(104, "tags"), "first");
    lab.configure(104, "tags=by-hand");
    lab.edit("first", "second");
    lab.converge().writes_nothing();
    lab.manifest(vm(&[]));
    lab.converge();
    assert_eq!(lab.config(104, "tags"), "by-hand");
}

#[test]
fn the_power_state_is_managed_only_if_stated() {
    let lab = Lab::applied(vm(&[DISK, "cores: 1"]));
    lab.power(104, "stop");
    lab.edit("cores: 1", "cores: 2");
    lab.converge().disturbs_nothing();

    lab.edit("cores: 2", "cores: 2\n    state: running");
    assert_eq!(lab.converge().events_of(104), ["start"]);
    lab.edit("running", "stopped");
    assert_eq!(lab.converge().events_of(104), ["shutdown"]);
}

#[test]
fn only_a_diskless_guest_is_stopped_by_force() {
    let lab = Lab::applied(
        vm(&[DISK, "state: running", "lifecycle: { timeout: 2s }"]) + "  bare: { vmid: 105, state: running }",
    );
    lab.hook("guests/104", json!({ "ignore_shutdown": true }));
    lab.edit("running", "stopped");
    lab.apply("").exits(1).says("vm.web");
    assert_eq!([lab.status(104), lab.status(105)], ["running", "stopped"]);
    lab.hook("guests/104", json!({ "ignore_shutdown": false }));
    assert_eq!(lab.converge().events_of(104), ["shutdown"]);
}

#[test]
fn unstated_vmids_are_distinct_and_avoid_taken_and_stated_ones() {
    let lab = Lab::with(
        "
        cluster: { vmid_range: 107-120 }
        vm:
          auto: { count: 4 }
          late: { vmid: 109, depends_on: [vm.auto] }",
    );
    lab.create_vm(108, "");
    lab.converge().leaves_alone(108);
    assert_eq!(lab.vmids(), [107, 108, 109, 110, 111, 112]);
    assert_eq!(lab.marker(109, "address").unwrap(), "vm.late");
}

#[test]
fn a_full_vmid_range_is_an_error() {
    let lab = Lab::with("cluster: { vmid_range: 400-401 }\nvm: { web: {} }");
    lab.create_vm(400, "");
    lab.create_vm(401, "");
    lab.apply("").exits(1).writes_nothing().says("400-401");
}

#[test]
fn guests_wait_for_their_pool_and_change_pools_in_place() {
    let pools = "pool: { a: { comment: First }, b: { storages: [shared] } }";
    let lab = Lab::applied(vm(&["pool: a"]) + &container(&["pool: a", ROOTFS]) + pools);
    assert_eq!([&lab.guest(104)["pool"], &lab.guest(110)["pool"]], ["a", "a"]);
    lab.edit("pool: a", "pool: b");
    lab.edit("a: { comment: First }, ", "");
    lab.plan().is(&["update vm.web", "update container.dns", "destroy pool.a"]);
    lab.converge().disturbs_nothing();
    assert_eq!([&lab.guest(104)["pool"], &lab.guest(110)["pool"]], ["b", "b"]);
    assert!(lab.dump()["pools"]["a"].is_null());
    assert_eq!(lab.dump()["pools"]["b"]["storages"], json!(["shared"]));
}

#[test]
fn extra_passes_any_option_through() {
    let lab = Lab::applied(vm(&["state: stopped", "extra: { tdf: '1' }"]));
    assert_eq!(lab.config(104, "tdf"), "1");
    lab.manifest(vm(&["state: stopped"]));
    lab.converge();
    assert_eq!(lab.config(104, "tdf"), "");
}

#[test]
fn an_extra_that_proxmox_refuses_is_reported_and_leaves_nothing() {
    let lab = Lab::with(vm(&["extra: { nonsense: '1' }"]));
    lab.expect_invalid_traffic();
    lab.apply("").exits(1).says("nonsense");
    assert!(lab.vmids().is_empty());
}

#[test]
fn a_value_that_cannot_change_in_place_is_an_error() {
    let lab = Lab::applied(container(&[ROOTFS, "unprivileged: true"]));
    lab.edit("unprivileged: true", "unprivileged: false");
    lab.rejects_at("unprivileged");
}

#[test]
fn an_unchanged_plan_of_a_thousand_guests_reads_each_once() {
    let lab = Lab::with(
        "
        pool: { team: { count: 10, name: 'team${count.index}' } }
        vm:
          node:
            count: 1000
            vmid: ${1000 + count.index}
            node: pve${1 + count.index % 3}
            pool: team${count.index % 10}
            agent: true
            networks: { net0: { bridge: vmbr0 } }",
    );
    lab.apply("").succeeds();
    assert_eq!(lab.vmids().len(), 1000);
    let plan = lab.plan();
    plan.is(&[]).check(plan.requests.len() <= 1020, format!("{} requests", plan.requests.len()));
}
