//! Someone else changes the cluster after pxctl has looked.

use crate::support::*;

#[test]
fn a_vmid_taken_between_plan_and_apply_is_left_alone() {
    for apply in ["apply --yes", "apply --yes saved.plan", "apply --yes -f cluster.yaml"] {
        let lab = Lab::with(vm(&["name: web"]));
        lab.plan_with("--out saved.plan").is(&["create vm.web"]);
        lab.create_vm(104, "name=theirs");
        lab.run(apply).exits(3).writes_nothing();
    }
}

#[test]
fn a_vmid_taken_just_before_the_create_is_never_written_to_or_cleaned_up() {
    let lab = Lab::with(vm(&["name: web", DISK]));
    let create = lab.hold("POST /qemu$", "before");
    let apply = lab.start_apply("").until(&create);
    lab.create_vm(104, "name=theirs scsi0=local-lvm:1");
    let theirs = lab.dump();
    create.release();
    apply.finish().exits(3).leaves_alone(104);

    lab.plan().is(&["overwrite vm.web"]);
    lab.pxctl("destroy --yes").succeeds().writes_nothing();
    assert_eq!(lab.dump(), theirs);
}

#[test]
fn an_unstated_vmid_that_loses_a_race_takes_another() {
    let lab = Lab::with("cluster: { vmid_range: 400-499 }\nvm: { web: { node: pve1 } }");
    let create = lab.hold("POST /qemu$", "before");
    let apply = lab.start_apply("").until(&create);
    lab.create_vm(400, "name=theirs");
    create.release();
    apply.finish().succeeds().leaves_alone(400);
    assert_eq!(lab.vmids(), [400, 401]);
    assert_eq!([lab.config(400, "name"), lab.config(401, "name")], ["theirs", "web"]);
    lab.assert_settled();
}

#[test]
fn a_guest_swapped_just_before_an_update_is_saved_by_the_digest() {
    let lab = Lab::applied(vm(&["name: old"]));
    lab.edit("old", "new");
    let write = lab.fault("* /104/config$", json!({ "params": { "name": "new" }, "effect": "hold", "at": "before" }));
    let apply = lab.start_apply("").until(&write);
    lab.delete(104);
    lab.create_vm(104, "name=theirs");
    let theirs = lab.guest(104);
    write.release();
    apply.finish().exits(3);
    assert_eq!(lab.guest(104), theirs);
}

#[test]
fn an_unrelated_edit_during_an_update_survives() {
    let lab = Lab::applied(vm(&["name: old"]));
    lab.edit("old", "new");
    let write = lab.fault("* /104/config$", json!({ "params": { "name": "new" }, "effect": "hold", "at": "before" }));
    let apply = lab.start_apply("").until(&write);
    lab.configure(104, "onboot=1");
    write.release();
    apply.finish().succeeds();
    assert_eq!([lab.config(104, "name"), lab.config(104, "onboot")], ["new", "1"]);
    lab.assert_settled();
}

/// `vm.second` (102) waits for `vm.first` (101), so holding 101 stops an apply between its plan and 102.
const PAIR: &str = "
    vm:
      first: { vmid: 101, node: pve1, tags: [old] }
      second: { vmid: 102, node: pve1, tags: [old], name: second, depends_on: [vm.first] }";

#[test]
fn a_guest_swapped_after_the_plan_is_not_stopped_or_destroyed() {
    let lab = Lab::applied(PAIR);
    let removal = lab.hold("DELETE /qemu/102$", "before");
    let destroy = lab.spawn("destroy --yes -f cluster.yaml").until(&removal);
    lab.delete(101);
    lab.create_vm(101, "name=theirs start=1");
    let theirs = lab.guest(101);
    removal.release();
    destroy.finish().leaves_alone(101);
    assert_eq!(lab.guest(101), theirs);
}

#[test]
fn apply_does_no_more_than_its_plan_showed() {
    let lab = Lab::applied(PAIR);
    lab.edit("[old]", "[new]");
    let write = lab.fault("* /101/config$", json!({ "params": { "tags": "new" }, "effect": "hold", "at": "before" }));
    let apply = lab.start_apply("").until(&write);
    lab.configure(102, "name=renamed");
    write.release();
    apply.finish();
    assert_eq!(lab.config(102, "name"), "renamed");
    lab.converge();
    assert_eq!([lab.config(102, "name"), lab.config(102, "tags")], ["second", "new"]);
}

#[test]
fn a_stale_listing_hides_neither_a_stop_nor_a_new_guest() {
    let lab = Lab::applied(vm(&["state: running"]));
    lab.hook("cluster", json!({ "listing": "refresh" }));
    lab.hook("cluster", json!({ "listing": "freeze" }));
    lab.power(104, "stop");
    lab.plan().changes("vm.web", "state", "stopped", "running");
    lab.converge();
    assert_eq!(lab.status(104), "running");

    lab.create_vm(105, "name=theirs");
    lab.manifest(vm(&["state: running"]) + "  db: { vmid: 105, name: db }");
    lab.plan().is(&["overwrite vm.db"]).says("theirs");
}

#[test]
fn a_grant_that_someone_makes_while_ours_waits_its_turn_stays_theirs() {
    let lab = Lab::with(
        "acl: { each: { count: 2, path: '/vms/${200 + count.index}', roles: [PVEAuditor], users: [ann@pve] } }",
    );
    lab.admin("POST /access/users userid=ann@pve");
    let first = lab.hold("PUT /access/acl", "after");
    let apply = lab.start_apply("").until(&first);
    let other = if lab.admin("GET /access/acl").to_string().contains("/vms/200") { 201 } else { 200 };
    lab.admin(&format!("PUT /access/acl path=/vms/{other} roles=PVEAuditor users=ann@pve"));
    apply.wait_for("not this stack's");
    first.release();
    assert_eq!(apply.finish().exits(3).writes().len(), 1);
    lab.pxctl("destroy --yes").succeeds();
    assert!(lab.admin("GET /access/acl").to_string().contains(&format!("/vms/{other}")));
}
