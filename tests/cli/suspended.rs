//! Paused and hibernated VMs, and locks whose tasks the caller cannot see.

use crate::support::*;

fn suspended(state: &str, how: &str) -> Lab {
    let lab = Lab::applied(vm(&[DISK, state, "description: one"]));
    lab.admin(&format!("POST /nodes/pve1/qemu/104/status/suspend {how}"));
    lab
}

#[test]
fn a_vm_that_is_to_run_is_resumed() {
    for (how, word) in [("todisk=0", "paused"), ("todisk=1", "hibernated")] {
        let lab = suspended("state: running", how);
        lab.edit("one", "two");
        lab.converge().says(&format!("resume it, since it is {word}")).never_says("unlock");
        assert_eq!(lab.admin("GET /nodes/pve1/qemu/104/status/current")["qmpstatus"], "running");
        assert!(lab.config(104, "description").starts_with("two"));
    }
}

#[test]
fn a_vm_without_a_declared_state_sleeps_on() {
    let lab = suspended("cores: 1", "todisk=0");
    lab.edit("one", "two");
    lab.converge();
    assert_eq!(lab.admin("GET /nodes/pve1/qemu/104/status/current")["qmpstatus"], "paused");

    let lab = suspended("cores: 1", "todisk=1");
    lab.assert_settled();
    lab.edit("one", "two");
    lab.apply("").exits(4).says("is hibernated").never_says("unlock").writes_nothing();
}

#[test]
fn a_paused_vm_is_resumed_so_that_it_can_shut_down() {
    let lab = suspended("state: running", "todisk=0");
    lab.edit("state: running", "state: stopped");
    assert_eq!(lab.converge_with("--restart 104").events_of(104), ["shutdown"]);
}

#[test]
fn a_vm_that_started_frozen_is_stopped_for_a_restart() {
    for ha in ["ha: false", "ha: true"] {
        let lab = Lab::applied(vm(&[DISK, "freeze: true", ha]));
        lab.edit("freeze: true", "freeze: false");
        lab.converge_with("--restart 104");
        assert_eq!(lab.admin("GET /nodes/pve1/qemu/104/status/current")["qmpstatus"], "running");
    }
}

#[test]
fn a_sleeping_vm_can_be_destroyed() {
    for how in ["todisk=0", "todisk=1"] {
        let lab = suspended("state: running", how);
        lab.pxctl("destroy --yes").succeeds();
        assert_eq!((lab.vmids().len(), lab.volumes().len()), (0, 0));
    }
}

#[test]
fn a_task_that_the_token_cannot_see_is_waited_for() {
    let lab = Lab::applied(vm(&[DISK, "description: one"]));
    lab.set_env("PXCTL_TOKEN", &lab.token_with(&[("/vms", "PVEVMAdmin")]));
    lab.hook("guests/104", json!({ "lock": "backup" }));
    lab.edit("one", "two");
    let apply = lab.start_apply("");
    apply.wait_for("someone else's task");
    lab.hook("guests/104", json!({ "lock": "" }));
    apply.finish().succeeds().never_says("unlock");
    lab.assert_settled();
}
