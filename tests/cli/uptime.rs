//! The corners in which an ordinary edit could leave a guest down, or stuck.

use crate::support::*;

fn applied_container(attributes: &[&str]) -> Lab {
    Lab::applied(container(&[&[ROOTFS], attributes].concat()))
}

#[test]
fn an_ignored_state_does_not_allow_a_stop() {
    let lab = applied_container(&["state: stopped", "lifecycle: { ignore_changes: [state] }"]);
    lab.power(110, "start");
    lab.edit("pve1", "pve2");
    lab.refuses("").says("--restart 110");
    lab.converge_with("--restart 110");
    assert_eq!([lab.node(110), lab.status(110)], ["pve2", "running"]);
}

#[test]
fn a_group_that_changes_its_vmids_is_replaced_one_at_a_time() {
    let lab = Lab::applied(block("vm", "node", &["count: 3", "vmid: ${200 + count.index}", DISK]));
    lab.edit("200", "300");
    let run = lab.converge_with("--replace vm.node --allow-destroy vm.node");
    let events: Vec<&str> = run.events.iter().map(|event| event.event.as_str()).collect();
    assert_eq!(events, ["stop", "destroy", "create", "start"].repeat(3));
    assert_eq!(lab.vmids(), [300, 301, 302]);
}

#[test]
fn a_guest_is_started_again_when_the_step_that_it_was_stopped_for_fails() {
    for (fault, exit) in [(json!({ "effect": "fail_task" }), 1), (json!({ "effect": "unreachable", "times": 4 }), 4)] {
        let lab = applied_container(&[]);
        lab.edit("pve1", "pve2");
        lab.fault("POST /migrate$", fault);
        lab.apply("--restart 110").exits(exit);
        assert_eq!([lab.node(110), lab.status(110)], ["pve1", "running"]);
        lab.converge_with("--restart 110");
    }
}

#[test]
fn a_guest_is_started_again_when_its_destruction_is_refused() {
    let lab = Lab::applied(vm(&[DISK]));
    lab.fault("DELETE /qemu/104$", json!({ "effect": "status", "status": 500, "message": "not today" }));
    lab.apply("--replace 104 --allow-destroy 104").exits(1).says("not today");
    assert_eq!(lab.status(104), "running");
    lab.assert_settled();
}

#[test]
fn a_guest_does_not_go_to_a_node_without_its_bridge() {
    let lab = Lab::with(vm(&[DISK, &NIC.replace("vmbr0", "vmbr7")]));
    lab.admin("POST /nodes/pve1/network iface=vmbr7 type=bridge autostart=1");
    lab.admin("PUT /nodes/pve1/network");
    lab.converge();
    lab.edit("pve1", "pve2");
    lab.rejects_at("pve2").says("vmbr7");
}

#[test]
fn someone_elses_pending_boot_order_is_shown_before_a_restart() {
    let lab = Lab::applied(vm(&[DISK, NIC, "cores: 1"]));
    lab.edit("cores: 1", "cores: 2");
    lab.converge();
    lab.configure(104, "boot=order=net0");
    lab.refuses("--restart 104").says("boot.order").says("--overwrite 104");
}

#[test]
fn what_follows_from_its_own_write_is_not_taken_for_someone_elses_pending_change() {
    for (was, now) in [
        ("", "cloud_init: { user_data: '#cloud-config' }"),
        ("cloud_init: { user_data: '#cloud-config' }", "cloud_init: { user_data: '#!/bin/sh' }"),
        ("cloud_init: { user_data: '#cloud-config' }", ""),
        ("cloud_init: { user: ops }", "cloud_init: { user_data: '#cloud-config' }"),
        ("", "agent: { fstrim_cloned_disks: true }"),
    ] {
        for at_once in [true, false] {
            let lab = Lab::applied(vm(&[DISK, was]));
            lab.configure(104, "boot=order=scsi0");
            ["stop", "start"].into_iter().for_each(|action| lab.power(104, action));
            lab.manifest(vm(&[DISK, now, "cores: 2"]));
            if !at_once {
                lab.converge().disturbs_nothing();
            }
            assert_eq!(lab.converge_with("--restart 104").events_of(104), ["shutdown", "start"]);
            assert_eq!(lab.guest(104)["pending"], json!({}));
        }
    }
}

#[test]
fn a_cdrom_that_proxmox_appends_to_the_boot_order_is_ours_and_one_put_first_is_not() {
    let disks = "disks: { scsi0: { storage: local-lvm, size: 8G }, ide2: { cdrom: none } }";
    let lab = Lab::applied(vm(&[disks, "cores: 1"]));
    lab.add_file("iso", "tools.iso");
    lab.configure(104, "boot=order=scsi0");
    ["stop", "start"].into_iter().for_each(|action| lab.power(104, action));
    lab.edit("none", "'shared:iso/tools.iso'");
    lab.edit("cores: 1", "cores: 2");
    lab.converge();
    assert_eq!(lab.pending(104, "boot"), "");
    lab.configure(104, "ide2=shared:iso/tools.iso,media=cdrom");
    assert_eq!(lab.pending(104, "boot"), "order=scsi0;ide2");
    lab.plan_with("--restart 104").needs("vm.web", &[]);

    lab.configure(104, "boot=order=ide2;scsi0");
    lab.refuses("--restart 104").says("boot.order").says("--overwrite 104");
}

#[test]
fn a_half_made_clone_is_replaced_when_its_source_is_corrected() {
    let lifecycle = "lifecycle: { replace_on: [clone], wait_for: agent, timeout: 1s }";
    let lab = Lab::with(vm(&["clone: { vmid: 9000 }", "agent: true", lifecycle]));
    lab.add_template("local-lvm", "");
    lab.create_vm(9001, "scsi0=local-lvm:2");
    lab.hook("guests/104", json!({ "silent_agent": true }));
    lab.apply("").exits(1);
    lab.hook("guests/104", json!({ "silent_agent": false }));
    lab.edit("9000", "9001");
    lab.converge_with("--allow-destroy 104");
    assert_eq!(lab.property(104, "scsi0", "size"), "2G");
}

#[test]
fn a_templates_local_iso_has_to_go_before_its_clone_leaves_the_node() {
    let lab = Lab::with(vm(&["clone: { vmid: 9000 }"]).replace("pve1", "pve2"));
    lab.admin("POST /nodes/pve1/storage/local/download-url content=iso filename=a.iso url=https://files.example/a.iso");
    lab.add_template("local-lvm", "ide2=local:iso/a.iso,media=cdrom");
    lab.rejects_at("clone").says("disks.ide2.cdrom");
    lab.edit("clone:", "disks: { ide2: { cdrom: none } }\n    clone:");
    lab.converge();
    assert_eq!([lab.node(104), lab.volume(104, "ide2")], ["pve2", "none"]);
}

#[test]
fn a_guest_under_ha_is_waited_for_and_not_moved_back() {
    let lab = Lab::applied(vm(&["disks: { scsi0: { storage: shared, size: 8G } }", "cores: 1"]));
    lab.admin("POST /cluster/ha/resources sid=vm:104");
    lab.hook("guests/104", json!({ "node": "pve2" }));
    lab.edit("cores: 1", "cores: 2");
    lab.converge_with("--restart 104");
    assert_eq!([lab.node(104), lab.status(104), lab.config(104, "cores")], ["pve2", "running", "2"]);
}

#[test]
fn the_machine_version_that_proxmox_pins_for_windows_is_nobody_elses_change() {
    let lab = Lab::applied(vm(&[DISK, "ostype: l26"]));
    lab.edit("l26", "win11");
    lab.converge_with("--restart 104");
    assert!(lab.config(104, "machine").starts_with("pc-i440fx-"));

    // Another chipset is someone's doing.
    let lab = Lab::applied(vm(&[DISK, "ostype: l26"]));
    lab.edit("l26", "win11");
    lab.converge();
    lab.configure(104, "machine=q35");
    lab.refuses("--restart 104").says("--overwrite 104");
}
