//! Spreading groups over nodes, and migration.

use crate::support::*;

fn group(count: u32, nodes: &str) -> String {
    block("vm", "node", &[&format!("count: {count}"), "vmid: ${101 + count.index}", nodes])
}

fn sorted_nodes(lab: &Lab) -> Vec<String> {
    let mut nodes: Vec<_> = lab.vmids().into_iter().map(|vmid| lab.node(vmid)).collect();
    nodes.sort();
    nodes
}

#[test]
fn a_group_is_spread_and_a_new_member_fills_the_gap() {
    let lab = Lab::applied(group(5, ""));
    lab.edit("count: 5", "count: 6");
    lab.plan().is(&["create vm.node[5]"]);
    lab.converge();
    assert_eq!(sorted_nodes(&lab), ["pve1", "pve1", "pve2", "pve2", "pve3", "pve3"]);
}

#[test]
fn the_emptiest_node_comes_first() {
    let lab = Lab::with(group(1, "node: [pve1, pve2]"));
    lab.create_vm(200, "memory=65536 start=1");
    lab.hook("cluster", json!({ "listing": "refresh" }));
    lab.converge();
    assert_eq!(lab.node(101), "pve2");
}

#[test]
fn a_new_group_avoids_an_offline_node() {
    let lab = Lab::with(group(4, ""));
    lab.set_online("pve2", false);
    lab.converge();
    assert_eq!(sorted_nodes(&lab), ["pve1", "pve1", "pve3", "pve3"]);
}

#[test]
fn a_guest_for_an_offline_node_is_deferred() {
    let lab = Lab::with(group(1, "node: pve2"));
    lab.set_online("pve2", false);
    lab.plan().is(&["deferred vm.node[0]"]);
    lab.apply("").exits(4).writes_nothing();
}

#[test]
fn a_moved_guest_is_followed_among_its_nodes_and_fetched_back_from_others() {
    let lab = Lab::applied(vm(&[DISK, "tags: [old]"]).replace("pve1", "[pve1, pve2]"));
    let other = if lab.node(104) == "pve1" { "pve2" } else { "pve1" };
    lab.hook("guests/104", json!({ "node": other }));
    lab.edit("old", "new");
    lab.converge().disturbs_nothing();
    assert_eq!([lab.node(104), lab.config(104, "tags")], [other, "new"]);

    lab.hook("guests/104", json!({ "node": "pve3" }));
    assert_eq!(lab.converge().events_of(104), ["migrate"]);
    assert_ne!(lab.node(104), "pve3");
}

#[test]
fn a_running_vm_migrates_live_with_its_local_disk() {
    for major in [8, 9] {
        let lab = Lab::on(major);
        lab.manifest(vm(&[DISK]));
        lab.converge();
        lab.edit("pve1", "pve2");
        lab.plan().is(&["update vm.web"]).changes("vm.web", "node", "pve1", "pve2").impact("vm.web", "node", "live");
        assert_eq!(lab.converge().events_of(104), ["migrate"]);
        assert_eq!([lab.node(104), lab.status(104)], ["pve2", "running"]);
        assert_eq!(lab.dump()["volumes"][0]["node"], "pve2");
    }
}

#[test]
fn a_running_container_migrates_only_with_consent_to_restart() {
    let lab = Lab::applied(container(&[ROOTFS]));
    lab.edit("pve1", "pve2");
    lab.plan().needs("container.dns", &["--restart 110"]).impact("container.dns", "node", "restart").exits(0);
    lab.refuses("");
    assert_eq!(lab.converge_with("--restart 110").events_of(110), ["shutdown", "migrate", "start"]);
    assert_eq!(lab.node(110), "pve2");
}

#[test]
fn a_migration_that_a_snapshot_on_local_storage_rules_out_is_refused_at_plan() {
    for (manifest, path) in [(vm(&[DISK]), "qemu/104"), (container(&[ROOTFS]), "lxc/110")] {
        let lab = Lab::applied(manifest);
        lab.admin(&format!("POST /nodes/pve1/{path}/snapshot snapname=before"));
        lab.edit("pve1", "pve2");
        lab.rejects_at("node").says("in a snapshot");
    }
}

#[test]
fn a_failed_migration_leaves_the_guest_running_where_it_was() {
    let lab = Lab::applied(vm(&[DISK]));
    lab.edit("pve1", "pve2");
    lab.fault("POST /migrate$", json!({ "effect": "fail_task", "message": "migration aborted" }));
    lab.apply("").exits(1).says("migration aborted").disturbs_nothing();
    lab.converge();
    assert_eq!(lab.node(104), "pve2");
}

#[test]
fn a_new_guest_that_is_moved_before_the_apply_ends_goes_back_only_if_its_node_is_stated() {
    for (stated, node) in [("", "pve2"), ("node: pve1, ", "pve1")] {
        let disks = "disks: { rootfs: { storage: shared, size: 1G } }";
        let lab =
            Lab::with(format!("container: {{ dns: {{ {stated}vmid: 110, ostemplate: '{OSTEMPLATE}', {disks} }} }}"));
        let start = lab.hold("POST /status/start$", "after");
        let running = lab.start_apply("").until(&start);
        lab.admin("POST /nodes/pve1/lxc/110/migrate target=pve2 restart=1");
        start.release();
        running.finish().succeeds();
        assert_eq!((lab.node(110), lab.status(110)), (node.into(), "running".into()));
        lab.assert_settled();
    }
}
