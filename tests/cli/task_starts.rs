//! Proxmox's own race, "got no worker upid", and the locked stub that it can leave.

use crate::support::*;

fn no_worker<'a>(lab: &'a Lab, target: &str) -> Fault<'a> {
    lab.fault(target, json!({ "effect": "no_worker" }))
}

fn unlock(lab: &Lab, vmid: u32) {
    lab.hook(&format!("guests/{vmid}"), json!({ "lock": "" }));
}

#[test]
fn a_task_that_did_not_start_is_asked_for_again() {
    let lab = Lab::with(vm(&["clone: { vmid: 9000 }", "disks: { scsi0: { size: 16G } }"]));
    lab.add_template("shared", "");
    let faults = ["POST /clone$", "PUT /resize$", "POST /status/start$", "POST /status/stop$", "DELETE /104$"]
        .map(|target| no_worker(&lab, target));
    lab.converge();
    lab.pxctl("destroy --yes").succeeds();
    assert!(faults.iter().all(Fault::has_struck));
    assert_eq!(lab.vmids(), [9000]);
}

#[test]
fn a_node_is_asked_for_one_task_at_a_time_and_runs_many() {
    let lab = Lab::with(
        "vm: { many: { count: 3, vmid: '${101 + count.index}', node: pve1 }, far: { vmid: 200, node: pve2 } }",
    );
    let request = lab.fault("POST /pve1/qemu$", json!({ "effect": "hold", "at": "before", "times": 0 }));
    let tasks = lab.fault("POST /pve1/qemu$", json!({ "effect": "hold", "at": "task", "times": 0 }));
    let apply = lab.start_apply("").until(&request);
    apply.wait_for("vm.far: created");
    assert_eq!(apply.stderr_so_far().matches("]: creating").count(), 1);
    request.release();
    poll(|| (lab.vmids().len() == 4).then_some(())).expect("three tasks never ran at once");
    tasks.release();
    apply.finish().succeeds();
    lab.assert_settled();
}

#[test]
fn a_locked_stub_defers_its_guest_alone_and_is_finished_once_it_is_unlocked() {
    for (manifest, create, vmid, command) in [
        (vm(&[DISK]), "POST /pve1/qemu$", 104, "`qm unlock 104`"),
        (container(&[ROOTFS]), "POST /pve1/lxc$", 110, "`pct unlock 110`"),
    ] {
        let lab = Lab::with(manifest + "pool: { other: {} }");
        no_worker(&lab, create);
        lab.apply("").exits(4).says(command).says("1 created");
        lab.apply("").exits(4).says(command).writes_nothing();
        unlock(&lab, vmid);
        lab.converge();
        assert_eq!((lab.status(vmid).as_str(), lab.volumes().len()), ("running", 1));
    }
}

#[test]
fn a_stub_without_a_declared_vmid_is_not_left_behind() {
    let lab = Lab::with("vm: { a: { node: pve1 } }");
    no_worker(&lab, "POST /qemu$");
    lab.apply("").exits(4);
    unlock(&lab, 100);
    lab.converge();
    assert_eq!(lab.vmids(), [100]);
}

#[test]
fn the_stub_of_a_containers_clone_is_made_anew() {
    let lab = Lab::with(block("container", "dns", &["vmid: 110", "node: pve1", "clone: { vmid: 900 }"]));
    lab.add_ostemplate();
    lab.create_container(900, "");
    no_worker(&lab, "POST /clone$");
    lab.apply("").exits(4).says("`pct unlock 110` and the same for the container that it clones");
    [110, 900].into_iter().for_each(|vmid| unlock(&lab, vmid));
    lab.converge();
    assert_eq!(lab.volume(110, "rootfs"), "local-lvm:vm-110-disk-0");
}

#[test]
fn a_stub_that_is_no_longer_wanted_is_removed() {
    let lab = Lab::with(vm(&[]));
    no_worker(&lab, "POST /qemu$");
    lab.apply("").exits(4);
    lab.manifest(NOTHING);
    lab.apply("").exits(4);
    unlock(&lab, 104);
    lab.converge();
    assert_eq!(lab.vmids(), [0; 0]);
}

#[test]
fn someone_elses_stub_is_left_alone() {
    let other = Lab::with(vm(&[]));
    no_worker(&other, "POST /qemu$");
    other.apply("").exits(4);
    unlock(&other, 104);
    other.lose_state();
    other.refuses("");
}
