//! `pxctl snapshot`.

use super::{MEMBERS, SHARED, group, most_down};
use crate::support::*;

const ROLL_BACK: &str = "snapshot rollback 104 before --yes --allow-destroy 104";

/// `vm.web`, which wrote "old", got the snapshot `before`, and then wrote "new".
fn snapshotted(attributes: &[&str]) -> Lab {
    let lab = Lab::applied(vm(attributes));
    lab.guest_writes(104, "old");
    lab.pxctl("snapshot create vm.web before --yes").succeeds();
    lab.guest_writes(104, "new");
    lab
}

#[test]
fn a_snapshot_is_taken_listed_rolled_back_to_and_deleted() {
    let lab = snapshotted(&[DISK]);
    lab.assert_settled();
    let listed = lab.pxctl("snapshot list vm.web --format json").succeeds().writes_nothing().json();
    assert_eq!(listed["guests"][0]["snapshots"][0]["name"], "before");
    lab.pxctl("snapshot list").succeeds().says("before").says("current");

    lab.pxctl("snapshot rollback 104 before --yes").exits(3).says("--allow-destroy 104").writes_nothing();
    lab.pxctl(ROLL_BACK).succeeds().says("1 rolled back");
    assert_eq!([lab.data_in(104, "scsi0"), lab.status(104)], ["old", "running"]);
    lab.assert_settled();

    lab.pxctl("snapshot delete 104 before --yes").exits(3).writes_nothing();
    lab.pxctl("snapshot delete 104 before --yes --allow-destroy cluster").succeeds();
    assert!(lab.snapshots_of(104).is_empty());
    lab.pxctl("snapshot delete 104 before --yes --allow-destroy 104").exits(1).says("no snapshot before");
    let history = lab.pxctl("history --format json").json();
    let actions: Vec<&Value> = history["changes"].as_array().unwrap().iter().map(|entry| &entry["action"]).collect();
    assert_eq!(actions, ["create", "snapshot", "rollback", "delete_snapshot"]);
    lab.assert_settled();
}

#[test]
fn an_id_names_only_the_stacks_own_guests() {
    let manifest = vm(&[DISK]) + "  app: { count: 2, vmid: '${105 + count.index}' }\npool: { team: {} }";
    let lab = Lab::applied(manifest);
    lab.create_vm(200, "name=theirs scsi0=local-lvm:4");
    for (id, complaint) in [("200", "no guest with VMID 200"), ("vm.wbe", "vm.web"), ("pool.team", "names no guest")] {
        lab.pxctl(&format!("snapshot create {id} a1 --yes")).exits(1).says(complaint).writes_nothing();
    }
    for (id, name) in [("104", "by-vmid"), ("vm.app[1]", "by-address"), ("vm.app", "by-group"), ("cluster", "by-stack")]
    {
        lab.pxctl(&format!("snapshot create {id} {name} --yes")).succeeds().leaves_alone(200);
    }
    assert_eq!([104, 105, 106, 200].map(|vmid| lab.snapshots_of(vmid).len()), [2, 2, 3, 0]);
    lab.assert_settled();
}

#[test]
fn a_stranger_at_our_vmid_is_left_alone() {
    let lab = snapshotted(&[DISK, "state: stopped"]);
    let hold = lab.hold("GET /cluster/status$", "after");
    let rollback = lab.spawn(ROLL_BACK).until(&hold);
    lab.describe(104, "someone else's now");
    hold.release();
    rollback.finish().exits(3);
    assert_eq!(lab.data_in(104, "scsi0"), "new");
    for command in [ROLL_BACK, "snapshot create 104 other --yes", "backup 104 --storage local --yes"] {
        lab.pxctl(command).exits(3).writes_nothing();
    }
    lab.pxctl("snapshot list").exits(4).never_says("before");
}

#[test]
fn an_operation_asks_and_takes_an_approval_code() {
    let lab = snapshotted(&[DISK]);
    lab.pxctl("snapshot create 104 other").exits(1).says("--yes").writes_nothing();
    let refusal = lab.pxctl("snapshot rollback 104 --yes");
    let code = refusal.exits(3).stdout.split("--approve ").nth(1).unwrap().trim().to_owned();
    lab.pxctl(&format!("snapshot delete 104 before --yes --approve {code}")).exits(3).writes_nothing();
    lab.pxctl(&format!("snapshot rollback 104 --yes --approve {code}")).succeeds();
    assert_eq!(lab.data_in(104, "scsi0"), "old");
    if is_installed("script") {
        lab.at_terminal("snapshot delete 104 before", &["y", "n"]).exits(1).writes_nothing();
        lab.at_terminal("snapshot delete 104 before", &["y", "y"]).succeeds();
        assert!(lab.snapshots_of(104).is_empty());
    }
}

#[test]
fn what_proxmox_would_refuse_is_refused_before_any_snapshot() {
    let raw = "  raw: { vmid: 105, node: pve1, disks: { scsi0: { storage: shared, size: 1G, format: raw } } }\n";
    let lab = Lab::applied(vm(&[DISK]) + raw + "  base: { vmid: 106, template: true }");
    lab.pxctl("snapshot create cluster a1 --yes").exits(3).says("cannot take a snapshot of scsi0").writes_nothing();
    lab.pxctl("snapshot create 106 a1 --yes").exits(1).says("template").writes_nothing();
    for name in ["1st", "a", "a/b", "current"] {
        lab.pxctl(&format!("snapshot create 104 {name} --yes")).exits(1).writes_nothing();
    }
    lab.pxctl("snapshot create 104 a1 --yes").succeeds();
    lab.pxctl("snapshot create 104 a1 --yes").exits(3).says("choose another name").writes_nothing();
    lab.set_env("PXCTL_TOKEN", &lab.token_with(&[("/", "PVEAuditor")]));
    lab.pxctl("snapshot create 104 a2 --yes").exits(1).says("VM.Snapshot").writes_nothing();
}

#[test]
fn a_group_snapshot_that_failed_in_part_is_completed() {
    let lab = group(&[]);
    lab.fault("POST /102/snapshot$", json!({ "effect": "fail_task" }));
    lab.pxctl("snapshot create vm.node before --yes").exits(1);
    assert_eq!(lab.pxctl("snapshot create vm.node before --yes").succeeds().writes().len(), 1);
    assert_eq!(MEMBERS.map(|vmid| lab.snapshots_of(vmid)), [["before"]; 3]);
    lab.pxctl("snapshot create vm.node before --yes").exits(3);
}

#[test]
fn a_group_is_rolled_back_with_never_two_down() {
    let lab = group(&["lifecycle: { wait_for: agent }"]);
    lab.pxctl("snapshot create vm.node --yes").succeeds();
    lab.hook("cluster", json!({ "task_time_ms": 20 }));
    assert_eq!(most_down(lab.pxctl("snapshot rollback vm.node --yes --allow-destroy vm.node").succeeds()), 1);
    assert_eq!(MEMBERS.map(|vmid| lab.status(vmid)), ["running"; 3]);
    lab.assert_settled();

    lab.power(103, "stop");
    lab.pxctl("snapshot rollback 101 --yes --allow-destroy 101").exits(3).says("max_unavailable").writes_nothing();
    lab.pxctl("snapshot rollback 103 --yes --allow-destroy 103").succeeds();
    assert_eq!(lab.status(103), "stopped");
}

#[test]
fn the_plan_after_a_rollback_shows_what_went_back() {
    let password = "cloud_init: { user: ops, password: first-secret, storage: local-lvm }";
    let lab = snapshotted(&[DISK, "cores: 1", password]);
    lab.pxctl(ROLL_BACK).succeeds();
    lab.assert_settled();

    lab.edit("cores: 1", "cores: 2");
    lab.edit("first-secret", "second-secret");
    lab.edit("size: 8G }", "size: 8G }, scsi1: { storage: local-lvm, size: 1G }");
    lab.converge_with("--restart 104");
    lab.guest_writes(104, "newer");
    let run = lab.pxctl(ROLL_BACK);
    assert_eq!(run.succeeds().says("cores").says("scsi1, which is detached").events_of(104)[0], "shutdown");
    let plan = lab.plan();
    assert!(plan.changes("vm.web", "cores", 1, 2).attribute("vm.web", "cores")["drift"].is_null());
    plan.attribute("vm.web", "cloud_init.password");
    lab.converge_with("--restart 104");
    assert_eq!([lab.data_in(104, "scsi0"), lab.data_in(104, "scsi1")], ["old", "newer"]);
}

#[test]
fn a_guest_under_ha_is_stopped_and_started_through_ha() {
    let lab = snapshotted(&[SHARED, "ha: true"]);
    assert_eq!(lab.pxctl(ROLL_BACK).succeeds().events_of(104), ["stop", "rollback", "start"]);
    assert_eq!(lab.dump()["ha"]["resources"]["vm:104"]["options"]["state"], "started");
    assert_eq!([lab.data_in(104, "scsi0"), lab.status(104)], ["old", "running"]);
    lab.assert_settled();
}

#[test]
fn a_guest_is_started_again_after_a_rollback_that_fails_or_is_killed() {
    let lab = snapshotted(&[DISK]);
    lab.fault("POST /rollback$", json!({ "effect": "status", "status": 500, "message": "no" }));
    lab.pxctl(ROLL_BACK).exits(1);
    assert_eq!(lab.status(104), "running");
    lab.spawn(ROLL_BACK).until(&lab.hold("POST /rollback$", "before")).kill();
    assert_eq!(lab.status(104), "stopped");
    lab.converge();
    assert_eq!([lab.data_in(104, "scsi0"), lab.status(104)], ["new", "running"]);
}

#[test]
fn a_disk_that_another_guest_now_has_is_not_rolled_back() {
    let lab = snapshotted(&[DISK]);
    lab.create_vm(200, &format!("scsi0={}", lab.volume(104, "scsi0")));
    lab.pxctl(ROLL_BACK).exits(3).says("in use by").writes_nothing();
}

#[test]
fn deleting_a_snapshot_takes_the_iso_that_only_it_kept() {
    let lab = snapshotted(&[DISK, "cloud_init: { user_data: '#cloud-config', iso_storage: local }"]);
    lab.edit("#cloud-config", "#cloud-config again");
    lab.converge_with("--restart 104");
    assert_eq!(lab.files().len(), 2);
    lab.pxctl("snapshot delete 104 before --yes --allow-destroy 104").succeeds();
    assert_eq!(lab.files().len(), 1);
    lab.assert_settled();
}
