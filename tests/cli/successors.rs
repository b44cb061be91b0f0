//! `lifecycle.create_before_destroy`.

use crate::image_rolls::rebuild;
use crate::support::*;

const LIFECYCLE: &str = "lifecycle: { replace_on: [clone], create_before_destroy: true, wait_for: agent }";

fn cloned(more: &[&str]) -> Lab {
    let lab = Lab::new();
    lab.add_template("shared", "tags=v1");
    let attributes = ["node: pve1", "clone: { vmid: 9000 }", "agent: true", NIC, LIFECYCLE];
    lab.manifest(block("vm", "web", &[more, &attributes].concat()));
    lab.converge();
    lab
}

fn story(run: &Run) -> Vec<String> {
    run.events.iter().map(|event| format!("{} {}", event.event, event.vmid)).collect()
}

/// Leaves VMID 100 serving, and its successor 101 made and not started.
fn interrupt(lab: &Lab, flags: &str) {
    let hold = lab.hold("POST /101/status/start$", "before");
    lab.start_apply(flags).until(&hold).kill();
    assert_eq!(lab.vmids(), [100, 101, 9000]);
}

#[test]
fn each_successor_is_up_before_its_predecessor_goes() {
    let lab = cloned(&["count: 2"]);
    lab.manifest(lab.read("cluster.yaml") + "\noutputs: { first: '${vm.web[0].vmid}' }\n");
    lab.converge();
    let (first, mac) = (lab.outputs()["first"].as_u64().unwrap(), lab.config(100, "net0"));
    rebuild(&lab, "v2");
    lab.plan()
        .is(&["replace vm.web[0]", "replace vm.web[1]"])
        .needs("vm.web[0]", &[&format!("--allow-destroy {first}")]);
    lab.refuses("");
    let run = lab.converge_with("--allow-destroy vm.web");
    let member =
        |new, old| [format!("create {new}"), format!("start {new}"), format!("stop {old}"), format!("destroy {old}")];
    assert_eq!(story(&run), [member(102, first), member(103, 201 - first)].concat());
    assert!([102, 103].iter().all(|vmid| lab.config(*vmid, "net0") != mac && lab.config(*vmid, "tags") == "v2"));
    assert_eq!(lab.outputs()["first"], 102);
}

#[test]
fn a_successor_that_fails_halts_the_roll_and_costs_no_guest() {
    let lab = cloned(&["count: 2"]);
    rebuild(&lab, "v2");
    lab.fault("POST /status/start$", json!({ "effect": "fail_task", "message": "no boot" }));
    lab.apply("--allow-destroy vm.web").exits(1).says("the rollout halted").leaves_alone(100).leaves_alone(101);
    lab.converge_with("--allow-destroy vm.web");
    assert_eq!(lab.vmids(), [102, 103, 9000]);
}

#[test]
fn an_unfinished_successor_of_a_bad_image_gives_way_to_another() {
    let lab = cloned(&[]);
    rebuild(&lab, "v2");
    interrupt(&lab, "--allow-destroy 100");
    rebuild(&lab, "v3");
    lab.refuses("--allow-destroy 100").says("--allow-destroy 101").says("no longer fits");
    let run = lab.converge_with("--allow-destroy vm.web");
    assert_eq!(story(&run), ["destroy 101", "create 102", "start 102", "stop 100", "destroy 100"]);
    assert_eq!(lab.config(102, "tags"), "v3");
}

#[test]
fn a_replacement_that_is_called_off_keeps_the_old_guest() {
    let lab = cloned(&[]);
    rebuild(&lab, "v2");
    interrupt(&lab, "--allow-destroy 100");
    lab.edit("replace_on: [clone], ", "");
    lab.converge_with("--allow-destroy 101").leaves_alone(100);
    assert_eq!(lab.vmids(), [100, 9000]);
}

#[test]
fn a_requested_replacement_is_finished_once_with_or_without_the_flag() {
    for (request, again) in [("POST /101/status/start$", ""), ("POST /100/status/stop$", "--replace vm.web")] {
        let lab = cloned(&[]);
        lab.edit("wait_for: agent", "wait_for: agent, retain: true");
        lab.converge();
        let hold = lab.hold(request, "before");
        lab.start_apply("--replace vm.web --allow-destroy 100").until(&hold).kill();
        lab.converge_with(&format!("{again} --allow-destroy 100"));
        assert_eq!((lab.vmids(), lab.status(101)), (vec![101, 9000], "running".into()));
    }
}

#[test]
fn destroy_takes_both_guests() {
    let lab = cloned(&[]);
    interrupt(&lab, "--replace 100 --allow-destroy 100");
    lab.pxctl("destroy --yes").succeeds();
    assert_eq!(lab.vmids(), [9000]);
}

#[test]
fn a_protected_guest_gets_no_successor() {
    let lab = cloned(&[]);
    lab.edit("wait_for: agent", "wait_for: agent, protect: true");
    lab.converge();
    lab.refuses("--replace 100 --allow-destroy 100").says("is protected");
}

#[test]
fn what_names_the_guest_follows_its_successor() {
    let lab = Lab::applied(
        "vm: { web: { ha: true, disks: { scsi0: { storage: shared, size: 1G } }, lifecycle: { create_before_destroy: true } } }\n\
         ha_rule: { it: { type: node-affinity, nodes: [pve1], guests: ['${vm.web.vmid}'] } }\n\
         backup_job: { it: { schedule: daily, storage: shared, guests: ['${vm.web.vmid}'] } }",
    );
    lab.converge_with("--replace 100 --allow-destroy 100");
    assert_eq!(lab.vmids(), [101]);
    assert_eq!(lab.dump()["ha"]["rules"]["it"]["resources"], "vm:101");
}

#[test]
fn a_template_and_its_successor_do_not_confuse_clones_after_a_kill() {
    let lab = Lab::applied(format!(
        "vm:
          golden: {{ node: pve1, template: true, tags: [v1], {DISK}, lifecycle: {{ replace_on: [tags], create_before_destroy: true }} }}
          web: {{ vmid: 104, node: pve1, clone: {{ name: golden }}, lifecycle: {{ replace_on: [clone] }} }}"
    ));
    for (old, new, request) in [("v1", "v2", "POST /template$"), ("v2", "v3", "DELETE /qemu/101$")] {
        lab.edit(old, new);
        let hold = lab.hold(request, "before");
        lab.start_apply("--allow-destroy cluster").until(&hold).kill();
        lab.converge_with("--allow-destroy cluster");
        assert_eq!((lab.vmids().len(), lab.config(104, "tags")), (2, new.into()));
    }
}

#[test]
fn what_two_guests_cannot_share_is_an_error() {
    for attribute in [
        "vmid: 104",
        "networks: { net0: { bridge: vmbr0, mac: 'BC:24:11:00:00:01' } }",
        "networks: { net0: { bridge: vmbr0, ip: 192.0.2.4/24 } }",
        "networks: { net0: { bridge: vmbr0, ip6: '2001:db8::4/64' } }",
        "disks: { scsi1: { volume: 'shared:9999/vm-9999-data.raw' } }",
    ] {
        let lab = Lab::with(block("vm", "web", &[attribute, "lifecycle: { create_before_destroy: true }"]));
        lab.pxctl("validate").exits(1).says("create_before_destroy").says(&lab.place_of(attribute));
    }
    let lab = Lab::with(block("vm", "web", &["clone: { vmid: 9000 }", "lifecycle: { create_before_destroy: true }"]));
    lab.add_template("shared", "ipconfig0=ip=192.0.2.4/24");
    lab.rejects_at("clone").says("static address");
}
