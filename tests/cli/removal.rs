//! Destroying, forgetting, `protect` and `retain`.

use crate::support::*;

#[test]
fn destroying_lists_every_volume_and_needs_its_own_consent() {
    let lab = Lab::applied(vm(&[DISK]));
    lab.configure(104, "scsi1=local-lvm:1");
    lab.configure(104, "delete=scsi1");
    lab.manifest(NOTHING);
    lab.plan().is(&["destroy vm.web"]).needs("vm.web", &["--allow-destroy 104"]).exits(0);
    lab.pxctl("plan").says("vm-104-disk-0").says("vm-104-disk-1");
    lab.refuses("").says("--allow-destroy 104");

    assert_eq!(lab.converge_with("--allow-destroy 104").events_of(104).last(), Some(&"destroy"));
    assert!(lab.vmids().is_empty() && lab.volumes().is_empty());
}

#[test]
fn a_volume_that_the_stop_itself_detaches_is_still_the_one_that_the_plan_listed() {
    let mount = ", mp0: { storage: local-lvm, size: 1G, mp: /data }";
    let disks = format!("disks: {{ rootfs: {{ storage: local-lvm, size: 4G }}{mount} }}");
    for replace in [false, true] {
        let lab = Lab::applied(container(&[&disks]));
        lab.edit(mount, "");
        lab.converge();
        assert_eq!(lab.guest(110)["pending_delete"], json!(["mp0"]));
        if replace {
            lab.converge_with("--replace 110 --allow-destroy 110");
        } else {
            lab.manifest(NOTHING);
            lab.converge_with("--allow-destroy 110");
        }
        assert_eq!([lab.vmids().len(), lab.volumes().len()], [usize::from(replace); 2]);
    }
}

#[test]
fn a_volume_that_the_plan_did_not_list_is_not_destroyed() {
    let lab = Lab::applied(vm(&[DISK]));
    lab.manifest(NOTHING);
    lab.plan_with("--out saved.plan").is(&["destroy vm.web"]);
    lab.configure(104, "scsi1=local-lvm:1");
    lab.run("apply --yes saved.plan --allow-destroy 104").exits(3).writes_nothing().says("vm-104-disk-1");

    let stop = lab.hold("POST /status/stop$", "before");
    let apply = lab.start_apply("--allow-destroy 104").until(&stop);
    lab.configure(104, "scsi2=local-lvm:1");
    stop.release();
    apply.finish().exits(3).says("vm-104-disk-2");
    assert_eq!(lab.volumes().len(), 3);

    lab.converge_with("--allow-destroy 104");
    assert!(lab.volumes().is_empty());
}

#[test]
fn consent_to_destroy_may_name_a_group_or_the_stack() {
    for consent in ["vm.worker", "cluster", "vm.worker[1],vm.worker[2]", "102 --allow-destroy 103"] {
        let lab = Lab::applied(block("vm", "worker", &["count: 3", "vmid: ${101 + count.index}"]));
        lab.edit("count: 3", "count: 1");
        lab.refuses("--allow-destroy 102");
        lab.converge_with(&format!("--allow-destroy {consent}"));
        assert_eq!(lab.vmids(), [101]);
    }
}

#[test]
fn destroy_removes_what_the_stack_owns_and_nothing_else() {
    let lab = Lab::applied(vm(&[DISK, "pool: team"]) + &container(&[ROOTFS]) + "pool: { team: {} }");
    lab.create_vm(200, "");
    lab.plan_with("--destroy").is(&["destroy vm.web", "destroy container.dns", "destroy pool.team"]);
    lab.pxctl("destroy").exits(1).writes_nothing().says("--yes");
    lab.run("destroy --yes").exits(1).writes_nothing().says("-f");

    lab.pxctl("destroy --yes").succeeds();
    assert_eq!(lab.vmids(), [200]);
    assert_eq!(lab.dump()["pools"], json!({}));
    lab.plan_with("--destroy").is(&[]);
}

#[test]
fn a_newcomer_at_a_reused_vmid_is_never_written_to_or_destroyed() {
    let lab = Lab::applied(vm(&["name: web"]));
    lab.delete(104);
    lab.create_vm(104, "name=newcomer start=1");
    let newcomer = lab.guest(104);
    lab.plan().is(&["overwrite vm.web"]);
    lab.refuses("");

    lab.plan_with("--destroy").is(&["forget vm.web"]);
    lab.manifest(NOTHING);
    lab.plan().is(&["forget vm.web"]);
    lab.converge().writes_nothing();
    assert_eq!(lab.guest(104), newcomer);
}

#[test]
fn a_removed_guest_on_an_offline_node_is_not_forgotten() {
    let lab = Lab::applied("vm: { web: { vmid: 104, node: pve2 } }");
    lab.set_online("pve2", false);
    lab.manifest(NOTHING);
    lab.plan().is(&["deferred vm.web"]);
    lab.apply("").exits(4).writes_nothing();
    lab.set_online("pve2", true);
    lab.converge_with("--allow-destroy 104");
    assert!(lab.vmids().is_empty());
}

#[test]
fn protection_outlasts_the_block_and_is_lifted_only_in_so_many_words() {
    let lab = Lab::applied(vm(&["lifecycle: { protect: true }"]));
    assert_eq!(lab.marker(104, "protect").unwrap(), "1");
    lab.refuses("--replace 104 --allow-destroy 104").says("protect");
    lab.pxctl("destroy --yes").exits(3).writes_nothing();

    lab.manifest(vm(&[]));
    lab.converge();
    lab.manifest(NOTHING);
    lab.plan().is(&["conflict vm.web"]).exits(3);
    lab.refuses("--allow-destroy 104").says("protect");

    lab.manifest(vm(&["lifecycle: { protect: false }"]));
    lab.converge();
    lab.manifest(NOTHING);
    lab.converge_with("--allow-destroy 104");
    assert!(lab.vmids().is_empty());
}

#[test]
fn a_retained_guest_is_released_and_keeps_running() {
    let lab = Lab::applied(vm(&["description: Keep me", "lifecycle: { retain: true }"]));
    lab.manifest(NOTHING);
    lab.plan().is(&["forget vm.web"]).needs("vm.web", &[]);
    lab.converge().disturbs_nothing();
    assert_eq!(lab.config(104, "description").trim(), "Keep me");
}

#[test]
fn dependents_are_destroyed_first() {
    let lab = Lab::applied("vm: { db: { vmid: 101 }, app: { vmid: 102, depends_on: [vm.db] } }");
    lab.manifest(NOTHING);
    let run = lab.converge_with("--allow-destroy cluster");
    let order: Vec<_> = run.events.iter().map(|event| event.vmid).collect();
    assert_eq!(order, [102, 102, 101, 101]);
}
