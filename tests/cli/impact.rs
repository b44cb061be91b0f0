//! Live changes, restarts and replacements.

use crate::support::*;

#[test]
fn each_changed_value_is_labelled_as_proxmox_treats_it() {
    let hotplug = "numa: true\n    hotplug: [memory, disk]";
    for (before, after, more, path, option, impact) in [
        ("tags: [a]", "tags: [b]", "", "tags", "tags", "live"),
        ("name: a", "name: b", "", "name", "name", "live"),
        ("cpulimit: 1", "cpulimit: 2", "", "cpulimit", "cpulimit", "live"),
        ("cores: 1", "cores: 2", "", "cores", "cores", "restart"),
        ("memory: 2G", "memory: 4G", "", "memory", "memory", "restart"),
        ("memory: 2G", "memory: 4G", hotplug, "memory", "memory", "live"),
        ("bios: seabios", "bios: ovmf", "", "bios", "bios", "restart"),
        (NIC, &NIC.replace("vmbr0", "vmbr0, rate: 5"), "", "networks.net0.rate", "net0", "live"),
        (DISK, &DISK.replace("8G", "8G, cache: writeback"), "", "disks.scsi0.cache", "scsi0", "restart"),
    ] {
        let lab = Lab::applied(vm(&[before, more]));
        lab.edit(before, after);
        lab.plan().needs("vm.web", &[]).impact("vm.web", path, impact);
        lab.converge().disturbs_nothing();
        assert_eq!(lab.pending(104, option).is_empty(), impact == "live", "{path}");
    }
}

#[test]
fn a_containers_cores_and_memory_change_live() {
    let lab = Lab::applied(container(&[ROOTFS, "cores: 1", "memory: 1G"]));
    lab.manifest(container(&[ROOTFS, "cores: 2", "memory: 2G"]));
    lab.plan().impact("container.dns", "cores", "live").impact("container.dns", "memory", "live");
    lab.converge().disturbs_nothing();
    assert_eq!([lab.config(110, "cores"), lab.config(110, "memory")], ["2", "2048"]);
}

/// A running VM whose second core awaits a restart.
fn pending() -> Lab {
    let lab = Lab::applied(vm(&[DISK, "cores: 1", "lifecycle: { timeout: 2s }"]));
    lab.edit("cores: 1", "cores: 2");
    lab.converge().disturbs_nothing();
    lab
}

#[test]
fn a_pending_change_stays_visible_until_a_restart() {
    let lab = pending();
    lab.plan().is(&[]).notes("vm.web", "cores");
    lab.converge().writes_nothing();

    assert_eq!(lab.converge_with("--restart 104").events_of(104), ["shutdown", "start"]);
    assert_eq!(lab.config(104, "cores"), "2");
    assert!(!lab.plan().has_note("vm.web", "cores"));
    lab.converge_with("--restart 104").writes_nothing();
}

#[test]
fn taking_a_pending_change_back_needs_no_restart() {
    let lab = pending();
    lab.edit("cores: 2", "cores: 1");
    lab.converge().disturbs_nothing();
    assert_eq!(lab.guest(104)["pending"], json!({}));
}

#[test]
fn a_restart_never_forces_a_guest_off() {
    let lab = pending();
    lab.hook("guests/104", json!({ "ignore_shutdown": true }));
    lab.apply("--restart 104").exits(1).disturbs_nothing();
}

#[test]
fn a_guest_that_was_shut_down_for_a_restart_is_started_after_a_kill() {
    let lab = pending();
    lab.start_apply("--restart 104").until(&lab.hold("POST /status/(shutdown|reboot)$", "after")).kill();
    lab.converge();
    assert_eq!([lab.status(104), lab.config(104, "cores")], ["running", "2"]);
}

#[test]
fn a_restart_does_not_start_a_stopped_guest() {
    let lab = Lab::applied(vm(&[DISK, "cores: 1"]));
    lab.power(104, "stop");
    lab.edit("cores: 1", "cores: 2");
    lab.converge_with("--restart 104").disturbs_nothing();
    assert_eq!(lab.config(104, "cores"), "2");
}

#[test]
fn replugging_a_nic_needs_consent() {
    let lab = Lab::applied(vm(&[DISK, "networks: { net0: { bridge: vmbr0, model: virtio } }"]));
    let mac = lab.property(104, "net0", "virtio");
    lab.edit("virtio", "e1000");
    lab.plan().needs("vm.web", &["--restart 104"]).exits(0);
    lab.refuses("");
    lab.converge_with("--restart 104");
    assert_eq!(lab.property(104, "net0", "e1000"), mac);
}

#[test]
fn a_replacement_lists_what_is_lost_and_needs_consent() {
    let lab = Lab::applied(vm(&[DISK]));
    let token = lab.marker(104, "token");
    lab.plan_with("--replace vm.web").is(&["replace vm.web"]).needs("vm.web", &["--allow-destroy 104"]);
    lab.refuses("--replace vm.web").says("local-lvm:vm-104-disk-0");
    assert!(
        lab.converge_with("--replace 104 --allow-destroy 104")
            .events_of(104)
            .ends_with(&["destroy", "create", "start"])
    );
    assert_ne!(lab.marker(104, "token"), token);
}

#[test]
fn replace_on_turns_a_change_into_a_replacement_once() {
    let lab = Lab::applied(container(&[ROOTFS, "lifecycle: { replace_on: [ostemplate] }"]));
    lab.add_file("vztmpl", "alpine.tar.zst");
    lab.edit("debian", "alpine");
    lab.plan().is(&["replace container.dns"]).impact("container.dns", "ostemplate", "data_loss");
    lab.refuses("");
    let run = lab.converge_with("--allow-destroy 110");
    assert_eq!(run.writes_to("/lxc")[0].param("ostemplate"), Some("shared:vztmpl/alpine.tar.zst"));
}

#[test]
fn a_replacement_that_could_not_create_destroys_nothing() {
    let lab = Lab::with(vm(&["clone: { vmid: 9000 }"]));
    lab.add_template("local-lvm", "");
    lab.converge();
    lab.delete(9000);
    lab.apply("--replace 104 --allow-destroy 104").exits(1).writes_nothing().says("9000");
}

#[test]
fn a_kill_between_the_halves_of_a_replacement_is_recovered_from() {
    let lab = Lab::applied(vm(&[DISK]));
    lab.start_apply("--replace 104 --allow-destroy 104").until(&lab.hold("DELETE /qemu/104$", "after")).kill();
    assert_eq!(lab.converge().events_of(104), ["create", "start"]);
}
