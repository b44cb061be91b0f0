//! A guest's `ha`, and what pxctl does differently for a guest under HA.

use crate::support::*;

const SHARED: &str = "disks: { scsi0: { storage: shared, size: 8G } }";
const SHARED_ROOTFS: &str = "disks: { rootfs: { storage: shared, size: 4G } }";

/// A resource's options, or null if there is no such resource.
pub fn resource(lab: &Lab, sid: &str) -> Value {
    lab.dump()["ha"]["resources"][sid]["options"].clone()
}

/// Waits for something that the cluster does by itself.
#[track_caller]
pub fn eventually(holds: impl Fn() -> bool) {
    assert!(poll(|| holds().then_some(())).is_some(), "it never came to that");
}

/// Waits until the manager has acted on a resource, and holds it in that state.
#[track_caller]
fn await_manager(lab: &Lab, sid: &str, status: &str) {
    eventually(|| lab.dump()["ha"]["resources"][sid]["status"] == status);
}

fn freeze(lab: &Lab, frozen: bool) {
    lab.hook("cluster", json!({ "ha_frozen": frozen }));
}

#[test]
fn an_entry_is_made_updated_mended_and_removed_without_touching_the_guest() {
    for major in [8, 9] {
        let lab = Lab::on(major);
        lab.add_ostemplate();
        lab.manifest(vm(&[SHARED, "ha: { max_restart: 3 }"]) + "\n" + &container(&[SHARED_ROOTFS, "ha: true"]));
        lab.converge();
        assert_eq!(resource(&lab, "vm:104"), json!({ "state": "started", "max_restart": "3" }));
        assert_eq!(resource(&lab, "ct:110"), json!({ "state": "started" }));

        lab.admin("PUT /cluster/ha/resources/vm:104 max_restart=5 comment=theirs");
        lab.plan().is(&["update vm.web"]).changes("vm.web", "ha.max_restart", 5, 3);
        lab.edit("max_restart: 3", "max_relocate: 0");
        lab.converge().disturbs_nothing();
        assert_eq!(resource(&lab, "vm:104"), json!({ "state": "started", "max_relocate": "0", "comment": "theirs" }));

        lab.admin("DELETE /cluster/ha/resources/ct:110");
        lab.converge().disturbs_nothing();
        assert_eq!(resource(&lab, "ct:110")["state"], "started");

        lab.edit("ha: { max_relocate: 0 }", "");
        lab.edit("ha: true", "ha: false");
        lab.converge().disturbs_nothing();
        assert_eq!(lab.dump()["ha"]["resources"], json!({}));
        assert_eq!([lab.status(104), lab.status(110)], ["running", "running"]);
    }
}

#[test]
fn a_stopped_guest_is_never_booted() {
    let lab = Lab::with(vm(&[SHARED, "state: stopped", "ha: true"]));
    lab.converge();
    await_manager(&lab, "vm:104", "stopped");
    lab.edit("state: stopped", "cores: 2");
    lab.edit("ha: true", "ha: { max_restart: 2 }");
    lab.converge_with("--restart 104");
    assert_eq!(resource(&lab, "vm:104")["state"], "stopped");

    // Nor is one that was stopped by hand, and whose `state` is undeclared.
    lab.admin("DELETE /cluster/ha/resources/vm:104");
    lab.converge();
    await_manager(&lab, "vm:104", "stopped");
    assert!(lab.events().iter().all(|event| event.event != "start"));
}

#[test]
fn the_requested_state_follows_state_and_the_guest_is_waited_for() {
    let lab = Lab::applied(vm(&[SHARED, "state: running", "ha: true"]));
    for (old, new, requested) in [("running", "stopped", "stopped"), ("stopped", "running", "started")] {
        freeze(&lab, true);
        lab.edit(old, new);
        let apply = lab.start_apply("");
        apply.wait_for("waiting for");
        assert_eq!([lab.status(104).as_str(), resource(&lab, "vm:104")["state"].as_str().unwrap()], [old, requested]);
        freeze(&lab, false);
        assert_eq!(apply.finish().succeeds().writes().len(), 1);
        assert_eq!(lab.status(104), new);
        lab.assert_settled();
    }
}

#[test]
fn a_request_that_contradicts_the_manifest_is_put_right() {
    for (state, request) in [("running", "stopped"), ("running", "ignored"), ("stopped", "started")] {
        let lab = Lab::applied(vm(&[SHARED, &format!("state: {state}"), "ha: true"]));
        let wanted = resource(&lab, "vm:104");
        freeze(&lab, true);
        lab.admin(&format!("PUT /cluster/ha/resources/vm:104 state={request}"));
        lab.plan().is(&["update vm.web"]);
        lab.converge().disturbs_nothing();
        assert_eq!(resource(&lab, "vm:104"), wanted);
    }
}

#[test]
fn a_new_guest_joins_last_and_on_its_destination() {
    let lab = Lab::with(vm(&["clone: { vmid: 9000 }", "disks: { scsi0: { size: 20G } }", "ha: true"]));
    lab.edit("pve1", "pve3");
    lab.add_template("local-lvm", "");
    let run = lab.converge();
    assert_eq!(run.writes().last().unwrap().path, "/cluster/ha/resources");
    assert_eq!(run.events_of(104), ["create", "migrate", "start"]);
    assert_eq!([lab.node(104), lab.property(104, "scsi0", "size")], ["pve3", "20G"]);
}

#[test]
fn a_run_killed_while_joining_is_finished_by_the_next() {
    for at in ["before", "after"] {
        let lab = Lab::with(vm(&[SHARED, "ha: true"]));
        let hold = lab.hold("POST /ha/resources$", at);
        lab.start_apply("").until(&hold).kill();
        hold.release();
        eventually(|| resource(&lab, "vm:104").is_object());
        lab.converge();
        lab.edit("ha: true", "");
        lab.converge();
        assert_eq!([resource(&lab, "vm:104"), lab.status(104).into()], [Value::Null, "running".into()]);
    }
}

#[test]
fn a_guest_that_ha_moved_is_neither_made_anew_nor_moved_back() {
    let lab = Lab::applied(vm(&[SHARED, "ha: true", "tags: [a]"]));
    lab.set_online("pve1", false);
    eventually(|| lab.node(104) != "pve1");
    lab.set_online("pve1", true);
    let refuge = lab.node(104);
    lab.assert_settled();
    lab.edit("[a]", "[b]");
    lab.converge().disturbs_nothing();
    assert_eq!([lab.node(104), lab.config(104, "tags")], [refuge.as_str(), "b"]);

    // Out of HA, its `node` counts again.
    lab.edit("ha: true", "");
    lab.plan().changes("vm.web", "node", refuge, "pve1");
    assert_eq!(lab.converge().events_of(104), ["migrate"]);
}

#[test]
fn a_guest_that_has_just_left_ha_goes_to_its_node() {
    let lab = Lab::applied(vm(&[SHARED]));
    lab.admin("POST /cluster/ha/resources sid=vm:104");
    await_manager(&lab, "vm:104", "started");
    freeze(&lab, true);
    lab.admin("DELETE /cluster/ha/resources/vm:104");
    assert_eq!(lab.admin("GET /cluster/resources type=vm")[0]["hastate"], "started");
    lab.edit("pve1", "pve2");
    lab.converge();
    assert_eq!(lab.node(104), "pve2");
}

#[test]
fn a_restart_never_asks_ha_to_keep_the_guest_stopped() {
    let manifest = vm(&[SHARED, "ha: true", "cores: 1"]) + "\n" + &container(&[SHARED_ROOTFS, "ha: true", "tty: 1"]);
    let lab = Lab::applied(manifest);
    lab.edit("cores: 1", "cores: 2");
    lab.edit("tty: 1", "tty: 3");
    // The start that follows a reboot then lags behind its task.
    lab.hook("cluster", json!({ "task_time_ms": 200 }));
    let run = lab.converge_with("--restart 104,110");
    assert_eq!([run.events_of(104), run.events_of(110)], [["shutdown", "start"]; 2]);
    assert_eq!([lab.config(104, "cores"), lab.config(110, "tty")], ["2", "3"]);
    assert!(run.writes().iter().all(|write| write.path.ends_with("/config") || write.path.ends_with("/reboot")));

    lab.edit("cores: 2", "cores: 4");
    let hold = lab.hold("POST /104/status/", "task");
    lab.start_apply("--restart 104").until(&hold).kill();
    hold.release();
    // No further run is needed.
    eventually(|| lab.config(104, "cores") == "4" && lab.status(104) == "running");
    assert_eq!(resource(&lab, "vm:104")["state"], "started");
    lab.converge().disturbs_nothing();
}

#[test]
fn a_vm_without_a_disk_is_stopped_and_started_through_ha() {
    let lab = Lab::applied(vm(&["ha: true", "state: running", "cores: 1"]));
    await_manager(&lab, "vm:104", "started");
    lab.edit("cores: 1", "cores: 2");
    assert_eq!(lab.converge_with("--restart 104").events_of(104), ["stop", "start"]);
    assert_eq!([lab.config(104, "cores").into(), resource(&lab, "vm:104")["state"].clone()], ["2", "started"]);
}

#[test]
fn a_migration_that_ha_has_under_way_is_waited_for() {
    let lab = Lab::applied(vm(&[SHARED, "ha: true", "tags: [a]"]));
    freeze(&lab, true);
    lab.admin("POST /cluster/ha/resources/vm:104/migrate node=pve2");
    lab.edit("[a]", "[b]");
    let apply = lab.start_apply("");
    apply.wait_for("waiting for HA to finish moving it");
    freeze(&lab, false);
    assert_eq!(apply.finish().succeeds().writes()[0].path, "/nodes/pve2/qemu/104/config");
    assert_eq!(lab.config(104, "tags"), "b");
    lab.assert_settled();
}

/// Has a container shut down for its volume to move, while the manager does nothing.
fn with_a_stop_ahead() -> Lab {
    let lab = Lab::applied(container(&[SHARED_ROOTFS, "ha: true"]));
    await_manager(&lab, "ct:110", "started");
    freeze(&lab, true);
    lab.edit("storage: shared", "storage: local-lvm");
    lab
}

#[test]
fn a_stop_that_a_killed_run_asked_for_is_followed_by_its_start() {
    for called_off in [false, true] {
        let lab = with_a_stop_ahead();
        let apply = lab.start_apply("--restart 110");
        apply.wait_for("waiting for");
        apply.kill();
        if called_off {
            lab.edit("storage: local-lvm", "storage: shared");
        }
        let apply = lab.start_apply(if called_off { "" } else { "--restart 110" });
        apply.wait_for("waiting for");
        freeze(&lab, false);
        assert_eq!(apply.finish().succeeds().events_of(110), ["shutdown", "start"]);
        assert_eq!(resource(&lab, "ct:110")["state"], "started");
        assert_eq!(lab.volume(110, "rootfs").starts_with("shared:"), called_off);
        lab.assert_settled();
    }
}

#[test]
fn a_stop_that_ha_does_not_carry_out_is_withdrawn() {
    let lab = with_a_stop_ahead();
    lab.edit("ha: true", "ha: true\n    lifecycle: { timeout: 1s }");
    lab.apply("--restart 110").exits(1).says("gave up waiting");
    assert_eq!(resource(&lab, "ct:110")["state"], "started");
    freeze(&lab, false);
    lab.edit("storage: local-lvm", "storage: shared");
    lab.converge().disturbs_nothing();
}

#[test]
fn a_resource_in_error_is_reported_and_not_waited_for() {
    let lab = Lab::applied(vm(&[SHARED, "state: stopped", "ha: true"]));
    lab.edit("stopped", "running");
    // A plan would refuse this start, so it is spoilt afterwards.
    let request = lab.hold("POST /status/start$", "before");
    let apply = lab.start_apply("").until(&request);
    lab.configure(104, "net0=virtio,bridge=gone");
    request.release();
    apply.finish().exits(1).says("ha-manager set vm:104 --state disabled");
    lab.plan().is(&["deferred vm.web"]);

    lab.configure(104, "delete=net0");
    lab.admin("PUT /cluster/ha/resources/vm:104 state=disabled");
    await_manager(&lab, "vm:104", "disabled");
    lab.converge();
    assert_eq!(lab.status(104), "running");
}

#[test]
fn a_replacement_is_under_ha_again_and_a_destroyed_guest_leaves_no_entry() {
    let lab = Lab::applied(vm(&[SHARED, "ha: { max_restart: 2, failback: false }"]));
    let before = resource(&lab, "vm:104");
    let run = lab.converge_with("--replace 104 --allow-destroy 104");
    assert_eq!(run.events_of(104), ["stop", "destroy", "create", "start"]);
    assert_eq!(resource(&lab, "vm:104"), before);

    // Proxmox insists on a purge even for a resource that HA ignores.
    lab.admin("PUT /cluster/ha/resources/vm:104 state=ignored");
    lab.converge_with("--replace 104 --allow-destroy 104");
    assert_eq!(resource(&lab, "vm:104"), before);

    lab.pxctl("destroy --yes").succeeds();
    assert!(lab.vmids().is_empty());
    assert_eq!(lab.dump()["ha"]["resources"], json!({}));
}

#[test]
fn an_entry_that_pxctl_did_not_make_is_released_and_not_removed() {
    let lab = Lab::new();
    lab.create_vm(104, "name=web start=1");
    lab.create_vm(105, "name=db");
    lab.admin("POST /cluster/ha/resources sid=vm:104");
    lab.admin("POST /cluster/ha/resources sid=vm:105 state=stopped max_restart=4");
    lab.run("import vm 104").succeeds();
    lab.run("import vm 105").succeeds();
    let manifest = lab.read("cluster.yaml");
    assert!(manifest.contains("max_restart: 4") && !manifest.contains("enabled"), "{manifest}");
    lab.converge().writes_nothing();
    lab.edit("ha: true", "");
    lab.converge().writes_nothing();
    assert!(resource(&lab, "vm:104").is_object());
}

#[test]
fn an_entry_made_by_hand_after_ha_false_is_left_alone() {
    let lab = Lab::applied(vm(&[SHARED, "ha: true"]));
    lab.edit("ha: true", "ha: false");
    lab.converge();
    lab.admin("POST /cluster/ha/resources sid=vm:104");
    lab.plan().changes("vm.web", "ha.enabled", true, false);
    lab.edit("ha: false", "");
    lab.converge().writes_nothing();
}

#[test]
fn a_template_cannot_be_under_ha() {
    Lab::with(vm(&[SHARED, "template: true", "ha: true"])).rejects_at("ha: true").says("template");
    let lab = Lab::applied(vm(&[SHARED, "state: stopped"]));
    lab.admin("POST /cluster/ha/resources sid=vm:104 state=stopped");
    lab.edit("state: stopped", "template: true");
    lab.rejects_at("template").says("ha: false");
    lab.edit("template: true", "template: true\n    ha: false");
    lab.converge();
    assert_eq!([resource(&lab, "vm:104"), lab.config(104, "template").into()], [Value::Null, "1".into()]);
}

#[test]
fn an_option_that_the_cluster_lacks_is_an_error_at_plan() {
    let lab = Lab::on(8);
    lab.manifest(vm(&["ha: { failback: false }"]));
    lab.rejects_at("failback").says("needs Proxmox VE 9.0");
    lab.manifest(vm(&["networks: { net0: { bridge: vmbr0, host_tunnel: true } }"]));
    lab.rejects_at("host_tunnel").says("needs Proxmox VE 9.2");
    Lab::with(vm(&["ha: { group: east }"])).rejects_at("group").says("ha_rule");
}

#[test]
fn an_unchanged_plan_reads_the_resources_once_or_not_at_all() {
    let lab = Lab::applied(block("vm", "web", &["count: 4", "ha: false"]));
    let requests = || lab.pxctl("plan").succeeds().requests.len();
    let stating_false = requests();
    lab.edit("ha: false", "onboot: false");
    lab.converge();
    let run = lab.pxctl("plan");
    assert!(run.requests.iter().all(|request| !request.path.contains("/ha/")));
    assert_eq!(stating_false, run.requests.len());
    lab.edit("onboot: false", "ha: true");
    lab.converge();
    assert_eq!(requests(), run.requests.len() + 1);
}

#[test]
fn only_ha_takes_privileges_on_the_root() {
    let lab = Lab::with(vm(&[SHARED, "cores: 1"]));
    lab.set_env("PXCTL_TOKEN", &lab.token_with(&[("/vms", "PVEVMAdmin"), ("/storage", "PVEDatastoreAdmin")]));
    lab.converge();
    lab.edit("cores: 1", "cores: 1\n    ha: true");
    lab.rejects_at("ha: true").says("lacks Sys.Console on /").says("lacks Sys.Audit on /");

    // Someone else's entry is no obstacle either.
    lab.admin("POST /cluster/ha/resources sid=vm:104");
    lab.manifest(vm(&[SHARED, "cores: 2"]));
    lab.converge_with("--restart 104");
    assert_eq!([lab.status(104), lab.config(104, "cores")], ["running", "2"]);
    lab.pxctl("destroy --yes").succeeds();
    assert!(lab.vmids().is_empty());
}

#[test]
fn a_map_that_states_nothing_still_means_ha() {
    for map in ["{}", "{ group: null }"] {
        let lab = Lab::applied(vm(&[&format!("ha: {map}")]));
        assert_eq!(resource(&lab, "vm:104"), json!({ "state": "started" }));
    }
}
