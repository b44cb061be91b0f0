//! `--snapshot` and `--backup-to`.

use super::{MEMBERS, TWO_DISKS, group, most_down};
use crate::support::*;

#[test]
fn only_the_guests_that_change_get_a_snapshot_and_before_the_change() {
    let lab = Lab::applied(vm(&[DISK, "tags: [old]"]) + "  same: { vmid: 105 }\n");
    lab.edit("[old]", "[new]");
    lab.edit("same: { vmid: 105 }", "same: { vmid: 105 }\n  added: { vmid: 106 }");
    lab.converge_with("--snapshot").says("first a snapshot");
    assert_eq!([104, 105, 106].map(|vmid| lab.snapshots_of(vmid).len()), [1, 0, 0]);
    lab.pxctl("snapshot rollback 104 --yes --allow-destroy 104").succeeds();
    assert_eq!(lab.config(104, "tags"), "old");
    lab.converge();
}

#[test]
fn a_halted_rollout_prints_a_command_that_rolls_its_member_back() {
    let lab = group(&["cores: 1", "lifecycle: { wait_for: agent, timeout: 1s }"]);
    let silence = |silent: bool| MEMBERS.map(|id| lab.hook(&format!("guests/{id}"), json!({ "silent_agent": silent })));
    lab.edit("cores: 1", "cores: 2");
    silence(true);
    let halted = lab.apply("--snapshot --restart vm.node");
    let broken = halted.exits(1).events.iter().find(|event| event.event == "shutdown").unwrap().vmid;
    // A second try must not put a snapshot of the broken guest in the place of the good one.
    let again = lab.apply("--snapshot --restart vm.node");
    assert_eq!(lab.snapshots_of(broken).len(), 1);
    let commands = |run: &Run| {
        Vec::from_iter(run.stderr.split("run `pxctl ").skip(1).map(|it| it.split('`').next().unwrap().to_owned()))
    };
    assert_eq!(commands(&halted).len(), 1);
    assert_eq!(commands(&halted), commands(&again));

    silence(false);
    lab.run(&format!("{} --yes", commands(&halted)[0])).succeeds();
    assert_eq!([lab.config(broken, "cores"), lab.status(broken)], ["1", "running"]);
    lab.edit("cores: 2", "cores: 1");
    lab.converge();
}

#[test]
fn a_snapshot_that_cannot_be_taken_or_would_be_in_the_way_is_refused_at_plan() {
    let lab = Lab::applied(vm(&["disks: { scsi0: { storage: shared, size: 1G, format: raw } }", "tags: [old]"]));
    lab.edit("[old]", "[new]");
    lab.pxctl("plan --snapshot").exits(3).says("cannot take a snapshot of scsi0");
    lab.refuses("--snapshot");
    lab.converge();

    let lab = Lab::applied(vm(&[DISK]));
    lab.edit("pve1", "pve2");
    lab.refuses("--snapshot").says("refuse to migrate");
    lab.converge();
}

#[test]
fn a_failed_snapshot_leaves_the_guest_unchanged() {
    let lab = Lab::applied(vm(&[DISK, "tags: [old]"]));
    lab.edit("[old]", "[new]");
    lab.fault("POST /snapshot$", json!({ "effect": "fail_task" }));
    lab.apply("--snapshot").exits(1).never_says("snapshot rollback");
    assert_eq!(lab.config(104, "tags"), "old");
    lab.converge_with("--snapshot");
    assert_eq!(lab.snapshots_of(104).len(), 1);
}

#[test]
fn an_apply_keeps_the_safeguards_of_its_plan() {
    let lab = Lab::applied(vm(&[DISK, "tags: [old]"]) + "  old: { vmid: 105 }\n");
    lab.manifest(vm(&[DISK, "tags: [new]"]));
    lab.pxctl("plan --snapshot --backup-to local --out saved.json").succeeds();
    lab.run("apply saved.json --allow-destroy 105").succeeds().says("--snapshot --backup-to local");
    assert_eq!([lab.snapshots_of(104).len(), lab.archives().len()], [1, 1]);
    lab.assert_settled();
}

#[test]
fn a_guest_is_destroyed_only_once_its_backup_exists() {
    let lab = Lab::applied(vm(&[DISK]));
    lab.pxctl("destroy --yes --backup-to nowhere").exits(1).says("no storage `nowhere`").writes_nothing();
    lab.fault("POST /vzdump$", json!({ "effect": "fail_task", "message": "out of space" }));
    lab.pxctl("destroy --yes --backup-to local").exits(1).says("out of space");
    assert_eq!(lab.status(104), "running");
    let run = lab.pxctl("destroy --yes --backup-to local");
    run.succeeds().says(&lab.archives()[0]);
    assert!(lab.vmids().is_empty());
}

#[test]
fn an_interrupt_during_the_backup_calls_the_replacement_off() {
    let lab = Lab::applied(vm(&[DISK]));
    let hold = lab.hold("POST /vzdump$", "task");
    let apply = lab.start_apply("--replace 104 --allow-destroy 104 --backup-to local").until(&hold);
    apply.interrupt();
    apply.wait_for("Interrupted");
    hold.release();
    assert_eq!(apply.finish().exits(130).events_of(104), ["backup"]);
    lab.assert_settled();
}

#[test]
fn a_backup_that_would_leave_out_a_doomed_disk_stops_everything() {
    let lab = Lab::applied(vm(&[TWO_DISKS]));
    lab.pxctl("destroy --yes --backup-to local").exits(3).says("leave out scsi1").writes_nothing();
    lab.edit(", scsi1: { storage: local-lvm, size: 2G, backup: false }", "");
    lab.converge_with("--restart 104");
    lab.pxctl("destroy --yes --backup-to local").exits(3).says("leave out unused0").writes_nothing();

    let mounts = "disks: { rootfs: { storage: local-lvm, size: 4G }, mp0: { storage: local-lvm, size: 1G, mp: /srv } }";
    let lab = Lab::applied(container(&[mounts]));
    lab.pxctl("destroy --yes --backup-to local").exits(3).says("leave out mp0").writes_nothing();
}

#[test]
fn each_member_is_backed_up_in_its_turn_and_can_be_restored() {
    let lab = group(&["cores: 1", "lifecycle: { replace_on: [cores] }"]);
    lab.guest_writes(101, "old");
    lab.edit("cores: 1", "cores: 2");
    lab.refuses("--backup-to local");
    let run = lab.converge_with("--backup-to local --allow-destroy vm.node");
    assert_eq!(most_down(&run), 1);
    assert!(
        run.events
            .chunks(run.events.len() / 3)
            .all(|turn| turn[0].event == "backup" && turn.iter().all(|it| it.vmid == turn[0].vmid))
    );
    lab.pxctl(&format!("restore 101 --archive {} --yes --allow-destroy 101", lab.archives()[0])).succeeds();
    assert_eq!(lab.data_in(101, "scsi0"), "old");
    lab.edit("replace_on: [cores]", "");
    lab.converge_with("--restart 101");
}

#[test]
fn a_guest_that_loses_a_disk_is_backed_up_too() {
    let disks = TWO_DISKS.replace(", backup: false", "");
    let lab = Lab::applied(vm(&[&disks, "state: stopped", "lifecycle: { removed_disks: delete }"]));
    lab.edit(", scsi1: { storage: local-lvm, size: 2G }", "");
    lab.refuses("--snapshot --allow-destroy 104").says("delete disks.scsi1");
    lab.converge_with("--snapshot --backup-to local --allow-destroy 104");
    assert_eq!([lab.archives().len(), lab.volumes().len()], [1, 1]);
}
