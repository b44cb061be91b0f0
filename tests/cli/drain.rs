//! `pxctl drain`.

use crate::ha::eventually;
use crate::support::*;

const SHARED: &str = "disks: { scsi0: { storage: shared, size: 1G } }";

fn drain(lab: &Lab, flags: &str) -> Run {
    lab.pxctl(&format!("drain pve1 --yes {flags}"))
}

fn under_ha(attributes: &str, more: &str) -> Lab {
    let lab = Lab::new();
    lab.hook("cluster", json!({ "ha_delay_ms": 50 }));
    lab.manifest(format!(
        "vm: {{ web: {{ count: 2, vmid: '${{101 + count.index}}', node: pve1, {SHARED}, {attributes} }} }}\n{more}"
    ));
    lab.converge();
    lab
}

#[test]
fn a_drain_overrides_node_until_it_is_undone() {
    let lab = Lab::applied(vm(&[DISK]));
    lab.create_vm(200, "start=1");
    let run = drain(&lab, "");
    run.succeeds().leaves_alone(200).says("not this stack's: 200");
    assert_eq!((run.events_of(104), lab.node(104)), (vec!["migrate"], "pve2".into()));
    drain(&lab, "").succeeds().writes_nothing();

    lab.plan().is(&[]).notes("vm.web", "stays off pve1");
    assert_eq!(lab.plan().json()["drained"], json!(["pve1"]));
    lab.edit("vm:\n", "vm:\n  pinned: { vmid: 105, node: pve1 }\n  free: { count: 3 }\n");
    lab.converge().says("Node pve1 is drained");
    lab.converge_with("--replace 104 --allow-destroy 104");
    assert!(lab.vmids().into_iter().all(|vmid| (lab.node(vmid) == "pve1") == (vmid == 200)));

    drain(&lab, "--undo").succeeds().writes_nothing();
    lab.plan().is(&["update vm.pinned", "update vm.web"]);
    lab.converge().never_says("drained");
    assert_eq!([lab.node(104), lab.node(105)], ["pve1", "pve1"]);
    let history = lab.pxctl("history --format json").stdout;
    assert_eq!([r#""drain""#, r#""undrain""#].map(|action| history.matches(action).count()), [2, 1]);
}

#[test]
fn a_drain_changes_nothing_but_the_node() {
    let lab = Lab::applied(vm(&[DISK, "tags: [old]", "onboot: true", "cores: 1"]));
    lab.edit("cores: 1", "cores: 2");
    lab.converge();
    lab.manifest(vm(&[SHARED, "tags: [new]", "cores: 2", "lifecycle: { replace_on: [tags] }"]) + "pool: { team: {} }");
    let run = drain(&lab, "--restart cluster");
    assert_eq!(run.succeeds().events_of(104), ["migrate"]);
    assert_eq!((run.writes().len(), lab.node(104)), (1, "pve2".into()));
    lab.edit("replace_on: [tags]", "");
    lab.converge();
    assert_eq!([lab.config(104, "tags"), lab.config(104, "onboot"), lab.node(104)], ["new", "", "pve2"]);
}

#[test]
fn nothing_is_drained_without_a_go_ahead_or_a_consent() {
    let lab = Lab::applied(container(&[ROOTFS]));
    drain(&lab, "").exits(3).says("--restart 110").writes_nothing();
    lab.pxctl("drain pve2").exits(1).says("pass --yes");
    lab.pxctl("drain pve7 --yes").exits(1).says("no node `pve7`");
    lab.pxctl("drain pve7 --undo").exits(1).says("no node `pve7`");
    drain(&lab, "--undo").succeeds().says("is not drained");
    lab.pxctl("plan").never_says("drained");
    assert_eq!(drain(&lab, "--restart 110").succeeds().events_of(110), ["shutdown", "migrate", "start"]);
    lab.assert_settled();
}

#[test]
fn a_restart_for_a_drain_activates_only_the_stacks_own_pending_changes_unasked() {
    let lab = Lab::applied(container(&[ROOTFS, "features: { nesting: false }"]));
    lab.edit("nesting: false", "nesting: true");
    lab.converge().says("awaits a restart");
    drain(&lab, "--restart 110").succeeds();
    lab.admin("PUT /nodes/pve2/lxc/110/config ostype=alpine");
    lab.pxctl("drain pve2 --yes --restart 110").exits(3).says("--overwrite 110").writes_nothing();
    lab.pxctl("drain pve2 --yes --restart 110 --overwrite 110").succeeds();
    assert_eq!(lab.node(110), "pve3");
    lab.assert_settled();
}

#[test]
fn a_group_moves_within_max_unavailable_and_is_spread() {
    let attributes = ["count: 4", "vmid: ${101 + count.index}", "node: pve1", ROOTFS];
    let lab =
        Lab::applied(block("container", "dns", &[&attributes[..], &[&format!("ostemplate: {OSTEMPLATE}")]].concat()));
    lab.hook("cluster", json!({ "task_time_ms": 10 }));
    let run = drain(&lab, "--restart container.dns");
    let order: Vec<u32> = run.succeeds().events.iter().map(|event| event.vmid).collect();
    assert_eq!(order, [101, 102, 103, 104].map(|vmid| [vmid; 3]).concat());
    assert_eq!([101, 102, 103, 104].map(|vmid| lab.node(vmid)), ["pve2", "pve3", "pve2", "pve3"]);
    lab.assert_settled();
}

#[test]
fn what_cannot_move_is_listed_and_holds_up_nothing() {
    let lab = Lab::new();
    lab.log_in_as_root();
    lab.admin("POST /storage storage=fast type=dir path=/fast content=images nodes=pve1");
    lab.manifest(format!(
        "vm:
          gpu: {{ vmid: 101, node: pve1, devices: {{ usb0: {{ host: '1234:5678' }} }} }}
          fast: {{ vmid: 102, node: pve1, disks: {{ scsi0: {{ storage: fast, size: 1G }} }} }}
          snap: {{ vmid: 103, node: pve1, {DISK} }}
          web: {{ vmid: 104, node: pve1, depends_on: [vm.gpu] }}
          left: {{ vmid: 105, node: pve1 }}"
    ));
    lab.converge();
    lab.admin("POST /nodes/pve1/qemu/103/snapshot snapname=before");
    let run = drain(&lab, "--exclude 105");
    run.exits(4).says("is hardware of its node").says("no storage `fast`").says("in a snapshot");
    run.says("Still on pve1: vm.gpu, vm.fast, vm.snap, vm.left.");
    assert_eq!((run.events.len(), lab.node(104)), (1, "pve2".into()));

    lab.edit("vmid: 101,", "vmid: 101, tags: [new],");
    lab.converge().says("still on pve1");
    lab.converge_with("--replace 105 --allow-destroy 105");
    assert_eq!([lab.node(101), lab.node(105)], ["pve1", "pve3"]);
    lab.apply("--replace 101,102 --allow-destroy cluster").exits(4).writes_nothing();
}

#[test]
fn a_new_guest_that_only_the_drained_node_can_take_is_deferred() {
    let lab = Lab::applied(vm(&[]));
    lab.admin("POST /storage storage=fast type=dir path=/fast content=images nodes=pve1");
    lab.add_template("local-lvm", "");
    drain(&lab, "").succeeds();
    let more = "  db: { disks: { scsi0: { storage: fast, size: 1G } } }\n  link: { node: pve1, clone: { vmid: 9000, full: false } }\n  \
                copy: { vmid: 120, node: pve1, clone: { vmid: 9000 } }\n";
    lab.edit("vm:\n", &format!("vm:\n{more}"));
    lab.plan().is(&["deferred vm.db", "deferred vm.link", "create vm.copy"]);
    lab.apply("").exits(4);
    assert_ne!(lab.node(120), "pve1");
    drain(&lab, "--undo").succeeds();
    lab.converge();
}

#[test]
fn a_list_of_nodes_is_kept_to_where_it_can_be() {
    let lab = Lab::applied(vm(&[]).replace("pve1", "[pve1, pve3]"));
    drain(&lab, "").succeeds();
    assert_eq!(lab.node(104), "pve3");
    lab.pxctl("drain pve3 --yes").succeeds();
    assert_eq!(lab.node(104), "pve2");
    lab.pxctl("drain pve2 --yes").exits(4).says("no other node can take it").writes_nothing();
    lab.assert_settled();
}

#[test]
fn a_local_cloud_init_iso_follows_with_the_data_that_was_applied() {
    let lab = Lab::applied(vm(&[DISK, "cloud_init: { user_data: '#cloud-config', iso_storage: local }"]));
    let iso = lab.volume(104, "ide2");
    lab.edit("#cloud-config", "#cloud-config edited");
    drain(&lab, "").exits(4).says("would change cloud_init.user_data too").writes_nothing();
    lab.edit(" edited", "");
    assert_eq!(drain(&lab, "").succeeds().events_of(104), ["migrate"]);
    assert_eq!((lab.node(104), lab.volume(104, "ide2"), lab.files().len()), ("pve2".into(), iso, 1));
    assert!(!lab.plan().is(&[]).has_note("vm.web", "restart"));
}

#[test]
fn an_edit_of_cloud_init_data_on_shared_storage_waits_for_an_apply() {
    let lab = Lab::applied(vm(&[SHARED, "cloud_init: { user_data: '#cloud-config' }"]));
    lab.edit("#cloud-config", "#cloud-config edited");
    assert_eq!(drain(&lab, "").succeeds().writes().len(), 1);
    lab.plan().is(&["update vm.web"]);
    lab.converge();
}

#[test]
fn guests_under_ha_move_through_it() {
    let disks = "disks: { rootfs: { storage: shared, size: 1G } }";
    let lab = under_ha("ha: true", "");
    lab.add_ostemplate();
    lab.manifest(lab.read("cluster.yaml") + &container(&[disks, "ha: true"]));
    lab.converge();
    let run = drain(&lab, "--restart 110");
    assert_eq!(
        [run.succeeds().events_of(101), run.events_of(110)].concat(),
        ["migrate", "shutdown", "migrate", "start"]
    );
    assert!([101, 102, 110].iter().all(|vmid| lab.node(*vmid) != "pve1" && lab.status(*vmid) == "running"));
    assert_eq!(lab.dump()["ha"]["resources"].as_object().unwrap().len(), 3);
    lab.assert_settled();
}

#[test]
fn no_migration_is_asked_of_ha_while_it_changes_the_guests_state() {
    let lab = Lab::applied(vm(&[SHARED, "lifecycle: { timeout: 1s }"]));
    lab.hook("cluster", json!({ "ha_frozen": true }));
    lab.admin("POST /cluster/ha/resources sid=vm:104 state=stopped");
    drain(&lab, "").exits(1).says("HA to settle").writes_nothing();
    lab.hook("cluster", json!({ "ha_frozen": false }));
    lab.edit("1s", "1m");
    eventually(|| lab.status(104) == "stopped");
    drain(&lab, "").succeeds();
    assert_eq!([lab.node(104), lab.status(104)], ["pve2", "stopped"]);
    lab.assert_settled();
}

#[test]
fn a_drain_keeps_to_the_rules_of_ha() {
    let rule = |attributes: &str| format!("ha_rule: {{ it: {{ guests: [101, 102], {attributes} }} }}");
    let lab = under_ha("ha: true", &rule("type: node-affinity, nodes: [pve1, pve3], strict: true"));
    drain(&lab, "").succeeds();
    assert_eq!([lab.node(101), lab.node(102)], ["pve3", "pve3"]);

    let lab = under_ha("ha: true", &rule("type: node-affinity, nodes: { pve1: 2, pve2: 1 }"));
    drain(&lab, "").exits(4).says("HA would fail it back").writes_nothing();
    lab.edit("ha: true", "ha: { failback: false }");
    lab.converge();
    drain(&lab, "").succeeds();

    let lab = under_ha("ha: true", &rule("type: resource-affinity, affinity: positive"));
    drain(&lab, "--exclude 102").exits(4).says("HA would move VMID 102 along").writes_nothing();
    drain(&lab, "").succeeds();
    assert_eq!([lab.node(101), lab.node(102)], ["pve2", "pve2"]);

    let lab = under_ha("ha: true", &rule("type: resource-affinity, affinity: negative"));
    eventually(|| lab.node(101) != lab.node(102));
    drain(&lab, "").succeeds();
    assert!(lab.node(101) != lab.node(102) && [101, 102].iter().all(|vmid| lab.node(*vmid) != "pve1"));
    lab.assert_settled();
}

#[test]
fn an_apply_finishes_what_a_killed_drain_owes() {
    let lab = Lab::applied(container(&[ROOTFS]));
    let hold = lab.hold("POST /status/start$", "before");
    lab.spawn("drain pve1 --yes --restart 110 -f cluster.yaml").until(&hold).kill();
    lab.converge();
    assert_eq!([lab.node(110), lab.status(110)], ["pve2", "running"]);
}

#[test]
fn a_stranger_under_a_recorded_vmid_is_not_moved() {
    let lab = Lab::applied(vm(&[]));
    lab.delete(104);
    lab.create_vm(104, "name=theirs start=1");
    drain(&lab, "").writes_nothing();
    drain(&lab, "--overwrite 104").writes_nothing();
    assert_eq!(lab.node(104), "pve1");
}

#[test]
fn a_drain_streams_events() {
    let lab = Lab::applied(vm(&[]));
    lab.create_vm(200, "");
    let run = drain(&lab, "--format json");
    let events: Vec<Value> = run.succeeds().stdout.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    assert_eq!(events[0]["plan"]["changes"][0]["code"], "drained");
    let drained = events.iter().find(|event| event["event"] == "drained").unwrap();
    assert_eq!([&drained["remaining"], &drained["others"]], [&json!([]), &json!([200])]);
    lab.assert_settled();
}
