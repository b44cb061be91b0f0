//! `--restart` restarts for every change that is labelled as needing it, whether or not Proxmox keeps that pending.

use crate::support::*;

const RESTART: [&str; 2] = ["shutdown", "start"];

#[test]
fn a_change_that_proxmox_stores_at_once_restarts_now_or_later() {
    let of_vm = ("vm.web", 104, vm(&[DISK, NIC]));
    let of_container = ("container.dns", 110, container(&[ROOTFS, NIC]));
    let cases = [
        (&of_vm, "8G", "8G, serial: abc", "disks.scsi0.serial"),
        (&of_vm, "8G", "8G, werror: stop", "disks.scsi0.werror"),
        (&of_vm, "vmbr0", "vmbr0, host_tunnel: true", "networks.net0.host_tunnel"),
        (&of_container, "vmbr0", "vmbr0, mtu: 1400", "networks.net0.mtu"),
    ];
    in_parallel(&cases, |((address, vmid, manifest), old, new, path)| {
        let (lab, flag) = (Lab::applied(manifest), format!("--restart {vmid}"));
        lab.edit(old, new);
        lab.plan().impact(address, path, "restart");
        assert_eq!(lab.converge_with(&flag).events_of(*vmid), RESTART);
        lab.converge_with(&flag).writes_nothing();

        lab.manifest(manifest);
        lab.converge().disturbs_nothing();
        lab.plan().is(&[]).notes(address, path);
        assert_eq!(lab.converge_with(&flag).events_of(*vmid), RESTART);
        assert!(!lab.plan().has_note(address, "restart"));
    });
}

fn with_new_serial() -> Lab {
    let lab = Lab::applied(vm(&[DISK]));
    lab.edit("8G", "8G, serial: abc");
    lab
}

#[test]
fn a_restart_is_still_owed_after_a_kill() {
    let lab = with_new_serial();
    lab.start_apply("--restart 104").until(&lab.hold("POST /config$", "after")).kill();
    lab.converge().disturbs_nothing();
    lab.plan().notes("vm.web", "awaiting a restart");
    assert_eq!(lab.converge_with("--restart 104").events_of(104), RESTART);
}

#[test]
fn a_restart_by_hand_settles_it() {
    let lab = with_new_serial();
    lab.converge();
    lab.power(104, "stop");
    lab.power(104, "start");
    assert!(!lab.plan().has_note("vm.web", "restart"));
    lab.converge_with("--restart 104").writes_nothing();
}

#[test]
fn a_change_that_is_taken_back_needs_no_restart() {
    let lab = with_new_serial();
    lab.converge();
    lab.edit(", serial: abc", "");
    lab.plan().impact("vm.web", "disks.scsi0.serial", "live");
    lab.converge_with("--restart 104").disturbs_nothing();
    assert!(!lab.plan().has_note("vm.web", "restart"));
}

#[test]
fn what_was_pending_beside_it_does_not_take_the_restart_along() {
    let lab = with_new_serial();
    lab.edit("abc", "abc, cache: writeback");
    lab.converge();
    lab.edit(", cache: writeback", "");
    lab.converge().disturbs_nothing();
    lab.plan().notes("vm.web", "disks.scsi0.serial");
    assert_eq!(lab.converge_with("--restart 104").events_of(104), RESTART);
}

#[test]
fn a_pending_mount_point_that_has_no_volume_yet_is_not_missing() {
    let lab = Lab::applied(container(&[ROOTFS]));
    lab.log_in_as_root();
    // The second cannot be plugged into the slot of the first, so it stays pending.
    lab.configure(110, "mp5=local-lvm:1,mp=/theirs");
    lab.configure(110, "mp5=local-lvm:1,mp=/theirs");
    assert!(lab.pending(110, "mp5").starts_with("local-lvm:1,"));
    lab.edit("4G", "5G");
    assert!(!lab.plan().has_note("container.dns", "is not on its storage"));
    lab.converge().disturbs_nothing();
    assert_eq!(lab.property(110, "rootfs", "size"), "5G");
}
