//! Lost replies, failed tasks, kills and Ctrl-C leave no orphan and no duplicate.

use crate::support::*;

/// With no VMID declared, a forgotten create would make a second guest.
fn unnumbered() -> Lab {
    Lab::with(block("vm", "web", &["node: pve1", DISK]))
}

#[track_caller]
fn assert_one_running_guest(lab: &Lab) {
    let vmids = lab.vmids();
    assert_eq!((vmids.len(), lab.volumes().len()), (1, 1));
    assert_eq!(lab.status(vmids[0]), "running");
}

#[test]
fn a_create_with_an_unknown_outcome_is_looked_up_and_not_repeated() {
    for rule in [json!({ "effect": "lost_reply" }), json!({ "effect": "timeout", "applied": true })] {
        let lab = unnumbered();
        lab.fault("POST /qemu$", rule);
        assert_eq!(lab.converge().writes_to("/qemu").len(), 1);
        assert_one_running_guest(&lab);
    }
}

#[test]
fn a_create_that_never_arrived_is_sent_again() {
    for effect in ["unreachable", "timeout"] {
        let lab = unnumbered();
        let fault = lab.fault("POST /qemu$", json!({ "effect": effect }));
        lab.converge();
        assert!(fault.has_struck());
        assert_one_running_guest(&lab);
    }
}

#[test]
fn a_lost_reply_to_a_new_disk_does_not_allocate_two() {
    let lab = Lab::applied(vm(&[]));
    lab.manifest(vm(&[DISK]));
    let fault = lab.fault("* /config$", json!({ "params": { "scsi0": "local-lvm:8" }, "effect": "lost_reply" }));
    lab.converge();
    assert!(fault.has_struck());
    assert_one_running_guest(&lab);
}

#[test]
fn a_lost_reply_to_a_destroy_is_success() {
    let lab = Lab::applied(vm(&[]));
    lab.manifest(NOTHING);
    lab.fault("DELETE /qemu/104$", json!({ "effect": "lost_reply" }));
    assert_eq!(lab.converge_with("--allow-destroy 104").writes_to("/qemu/104").len(), 1);
    assert!(lab.vmids().is_empty());
}

#[test]
fn reads_are_retried_but_not_for_ever() {
    let lab = Lab::applied(vm(&[]));
    lab.fault("GET ^/cluster/resources", json!({ "effect": "timeout", "times": 2 }));
    lab.assert_settled();
    lab.fault("GET ^/cluster/resources", json!({ "effect": "timeout", "times": 0 }));
    lab.apply("").exits(1).writes_nothing();
}

#[test]
fn a_task_that_ends_in_warnings_has_succeeded() {
    let lab = unnumbered();
    lab.fault("POST /qemu$", json!({ "effect": "warn_task" }));
    lab.converge().says("warn");
    assert_one_running_guest(&lab);
}

#[test]
fn a_failure_stops_only_its_dependents() {
    let lab = Lab::with("vm: { db: { vmid: 101 }, app: { vmid: 102, depends_on: [vm.db] }, other: { vmid: 103 } }");
    lab.fault("POST /qemu$", json!({ "params": { "vmid": 101 }, "effect": "fail_task", "message": "disk on fire" }));
    lab.apply("").exits(1).says("vm.db").says("disk on fire");
    assert_eq!(lab.vmids(), [103]);
    lab.plan().is(&["create vm.db", "create vm.app"]).never_says("deleted outside");
    lab.converge();
    assert_eq!(lab.vmids(), [101, 102, 103]);
}

#[test]
fn a_cluster_without_quorum_fails_cleanly() {
    let lab = unnumbered();
    lab.hook("cluster", json!({ "quorate": false }));
    lab.apply("").exits(4).says("no quorum").writes_nothing();
    lab.hook("cluster", json!({ "quorate": true }));
    lab.converge();
    assert_one_running_guest(&lab);
}

#[test]
fn a_kill_around_the_create_is_recovered_from() {
    for at in ["before", "after", "task"] {
        let lab = unnumbered();
        let create = lab.hold("POST /qemu$", at);
        lab.start_apply("").until(&create).kill();
        if at == "task" {
            create.release();
        }
        lab.converge();
        assert_one_running_guest(&lab);
    }
}

#[test]
fn a_kill_after_any_request_is_recovered_from() {
    let requests = unnumbered().converge().requests.len();
    for skip in 0..requests {
        let lab = unnumbered();
        let hold = lab.fault("* .", json!({ "effect": "hold", "at": "after", "skip": skip }));
        lab.start_apply("").until(&hold).kill();
        hold.release();
        lab.converge();
        assert_one_running_guest(&lab);
    }
}

#[test]
fn the_next_run_waits_for_the_task_that_a_killed_one_began() {
    let lab = unnumbered();
    let task = lab.hold("POST /qemu$", "task");
    let first_poll = lab.hold("GET /tasks/.*/status$", "after");
    lab.start_apply("").until(&first_poll).kill();

    let next_poll = lab.hold("GET /tasks/.*/status$", "after");
    let apply = lab.start_apply("").until(&next_poll);
    task.release();
    next_poll.release();
    assert!(apply.finish().succeeds().writes_to("/qemu").is_empty());
    assert_one_running_guest(&lab);
    lab.assert_settled();
}

#[test]
fn a_guest_from_a_killed_run_can_be_destroyed() {
    let lab = unnumbered();
    lab.start_apply("").until(&lab.hold("POST /qemu$", "after")).kill();
    assert_eq!(lab.vmids().len(), 1);
    lab.pxctl("destroy --yes").succeeds();
    assert!(lab.vmids().is_empty() && lab.volumes().is_empty());
}

#[test]
fn a_vmid_pinned_by_a_killed_run_is_not_ours_if_a_stranger_has_it() {
    let lab = Lab::with(vm(&["name: web"]));
    lab.start_apply("").until(&lab.hold("POST /qemu$", "before")).kill();
    lab.create_vm(104, "name=theirs");
    lab.refuses("").says("theirs");
}

#[test]
fn a_kill_during_a_destroy_is_recovered_from() {
    let lab = Lab::applied(vm(&[DISK]));
    lab.manifest(NOTHING);
    lab.start_apply("--allow-destroy 104").until(&lab.hold("DELETE /qemu/104$", "after")).kill();
    lab.converge().writes_nothing();
    assert!(lab.vmids().is_empty());
}

#[test]
fn ctrl_c_exits_130_and_the_next_run_finishes() {
    let lab = Lab::with("vm: { db: { vmid: 101 }, app: { vmid: 102, depends_on: [vm.db] } }");
    let create = lab.hold("POST /qemu$", "task");
    let apply = lab.start_apply("").until(&create);
    apply.interrupt();
    create.release();
    apply.finish().exits(130);
    assert!(lab.guest(102).is_null());
    lab.converge();
    assert_eq!([lab.status(101), lab.status(102)], ["running", "running"]);
}

#[test]
fn ctrl_c_ends_a_plan_that_waits_for_the_cluster() {
    let lab = unnumbered();
    let plan = lab.spawn("plan -f cluster.yaml").until(&lab.hold("GET ^/cluster/resources", "before"));
    plan.interrupt();
    plan.finish().exits(130);
}
