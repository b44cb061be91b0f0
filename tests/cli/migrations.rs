//! A migration that cannot succeed is refused before anything is stopped, and one that can is made in a working order.

use crate::support::*;

const SHARED_DISK: &str = "disks: { scsi0: { storage: shared, size: 1G } }";

fn as_root(manifest: &str) -> Lab {
    let lab = Lab::with(manifest);
    lab.log_in_as_root();
    lab.converge();
    lab
}

#[track_caller]
fn cannot_migrate(lab: &Lab, why: &str) {
    lab.edit("node: pve1", "node: pve2");
    lab.apply("--restart cluster").exits(1).says(why).writes_nothing();
}

#[test]
fn hardware_of_the_host_keeps_a_vm_there() {
    for device in ["usb0: { host: '1-2' }", "hostpci0: { host: '0000:01:00' }", "serial0: /dev/ttyS0"] {
        cannot_migrate(&as_root(&vm(&[SHARED_DISK, &format!("devices: {{ {device} }}")])), "is hardware of pve1");
    }
}

#[test]
fn a_device_that_the_manifest_removes_goes_before_the_migration() {
    let lab = as_root(&vm(&[SHARED_DISK, "devices: { hostpci0: { host: '0000:01:00' } }"]));
    lab.manifest(vm(&[SHARED_DISK]).replace("pve1", "pve2"));
    lab.converge_with("--restart 104");
    assert_eq!([lab.node(104), lab.status(104), lab.config(104, "hostpci0")], ["pve2", "running", ""]);
}

#[test]
fn a_host_path_keeps_a_guest_there_unless_it_goes() {
    let lab = as_root(&vm(&["disks: { scsi0: { storage: shared, size: 1G }, scsi1: { volume: /dev/sdb } }"]));
    cannot_migrate(&lab, "scsi1 is a path on pve1");
    lab.edit(", scsi1: { volume: /dev/sdb }", "");
    lab.converge_with("--restart 104");
    assert_eq!([lab.node(104), lab.status(104)], ["pve2", "running"]);
}

#[test]
fn a_mapping_has_to_be_on_the_target() {
    let lab = Lab::with(vm(&[SHARED_DISK, "devices: { usb0: { mapping: stick } }"]));
    lab.admin("POST /cluster/mapping/usb id=stick map=node=pve1,id=046d:c52b");
    lab.converge();
    cannot_migrate(&lab, "no entry for node pve2");
}

#[test]
fn a_local_snapshot_migrates_only_with_a_stopped_vm() {
    let lab = Lab::with(vm(&["disks: { scsi0: { storage: files, size: 1G, format: qcow2 } }", "state: running"]));
    lab.admin("POST /storage storage=files type=dir path=/srv/files content=images");
    lab.converge();
    lab.admin("POST /nodes/pve1/qemu/104/snapshot snapname=before");
    cannot_migrate(&lab, "while the VM runs");
    lab.edit("state: running", "state: stopped");
    lab.converge_with("--restart 104");
    assert_eq!(lab.node(104), "pve2");
}

#[test]
fn only_a_running_vm_can_leave_for_another_family_of_storage() {
    let lab = Lab::with(vm(&["disks: { scsi0: { storage: thin, size: 1G } }", "state: stopped"]));
    lab.admin("POST /storage storage=thin type=lvmthin vgname=vg thinpool=data content=images nodes=pve1");
    lab.admin("POST /storage storage=tank type=zfspool pool=tank content=images nodes=pve2");
    lab.converge();
    lab.edit("storage: thin", "storage: tank");
    cannot_migrate(&lab, "ZFS goes only to ZFS");
    lab.power(104, "start");
    lab.edit("state: stopped", "state: running");
    lab.converge();
    assert!(lab.volume(104, "scsi0").starts_with("tank:"));
}

#[test]
fn a_clone_that_could_not_reach_its_node_is_not_made() {
    let lab = Lab::with(vm(&["clone: { vmid: 9000, storage: tank }"]).replace("pve1", "pve2"));
    lab.admin("POST /storage storage=tank type=zfspool pool=tank content=images nodes=pve2");
    lab.add_template("local-lvm", "");
    lab.rejects_at("clone:").says("ZFS goes only to ZFS");
}

#[test]
fn a_clone_ends_on_its_declared_storage_although_the_target_has_the_sources_too() {
    let lab = Lab::with(vm(&["clone: { vmid: 9000, storage: fast }"]).replace("pve1", "pve2"));
    lab.admin("POST /storage storage=fast type=lvmthin vgname=fast thinpool=data content=images nodes=pve2");
    lab.add_template("local-lvm", "");
    lab.converge();
    assert!(lab.volume(104, "scsi0").starts_with("fast:"));
}

#[test]
fn a_linked_container_on_zfs_stays() {
    let lab = Lab::with(block("container", "dns", &["vmid: 110", "node: pve1", "clone: { vmid: 900, full: false }"]));
    lab.admin("POST /storage storage=tank type=zfspool pool=tank content=rootdir");
    lab.add_ostemplate();
    lab.admin(&format!("POST /nodes/pve1/lxc vmid=900 ostemplate={OSTEMPLATE} rootfs=tank:1 unprivileged=1"));
    lab.admin("POST /nodes/pve1/lxc/900/template");
    lab.converge();
    cannot_migrate(&lab, "a linked clone on local storage");
}

#[test]
fn linked_clones_of_a_new_template_keep_to_their_nodes() {
    let lab = Lab::applied(
        "vm:
           base: { vmid: 400, node: pve1, template: true, disks: { scsi0: { storage: shared, size: 1G } } }
           copy: { count: 2, vmid: '${410 + count.index}', node: [pve2, pve3], clone: { vmid: '${vm.base.vmid}', full: false } }",
    );
    assert_eq!([lab.node(410), lab.node(411)], ["pve2", "pve3"]);
}

#[test]
fn a_live_migration_takes_connections_along_from_version_9_on() {
    for (major, sent) in [(8, None), (9, Some("1"))] {
        let lab = Lab::on(major);
        lab.manifest(vm(&[SHARED_DISK]));
        lab.converge();
        lab.edit("node: pve1", "node: pve2");
        assert_eq!(lab.converge().writes_to("/migrate")[0].param("with-conntrack-state"), sent);
    }
}
