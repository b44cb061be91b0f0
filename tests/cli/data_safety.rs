//! The corners in which an ordinary edit could cost data.

use crate::support::*;

const TWO_DISKS: &str = "disks:
      scsi0: { storage: local-lvm, size: 8G }
      scsi1: { storage: local-lvm, size: 2G }";
const SECOND_DISK: &str = "scsi1: { storage: local-lvm, size: 2G }";

#[test]
fn a_disk_with_a_pending_option_moves_whole() {
    let lab = Lab::applied(vm(&[DISK]));
    lab.edit("size: 8G", "size: 8G, discard: on");
    lab.converge();
    lab.edit("local-lvm", "shared");
    lab.converge().disturbs_nothing();
    lab.converge_with("--restart 104");
    assert_eq!(lab.volumes(), [lab.volume(104, "scsi0")]);
    assert!(lab.volume(104, "scsi0").starts_with("shared:"));
    assert_eq!([lab.property(104, "scsi0", "discard"), lab.status(104)], ["on", "running"]);
}

#[test]
fn a_disk_with_someone_elses_pending_option_does_not_move() {
    let lab = Lab::applied(vm(&[DISK]));
    lab.configure(104, &format!("scsi0={},cache=writeback", lab.volume(104, "scsi0")));
    lab.edit("local-lvm", "shared");
    lab.rejects_at("scsi0").says("pending");
}

#[test]
fn a_disk_that_another_guest_uses_is_neither_moved_nor_migrated() {
    for (old, new) in [("scsi1: { storage: local-lvm", "scsi1: { storage: shared"), ("pve1", "pve2")] {
        let lab = Lab::applied(vm(&[TWO_DISKS]));
        lab.create_vm(200, &format!("scsi0={}", lab.volume(104, "scsi1")));
        lab.edit(old, new);
        lab.refuses("").says("VMID 200");
    }
}

#[test]
fn a_disk_that_comes_back_while_its_removal_is_pending_keeps_its_data() {
    let disks = TWO_DISKS.replace("scsi1", "sata1");
    let lab = Lab::applied(vm(&[&disks]));
    let (volume, all) = (lab.volume(104, "sata1"), lab.volumes());
    lab.edit(&SECOND_DISK.replace("scsi1", "sata1"), "");
    lab.converge();
    lab.manifest(vm(&[&disks]));
    lab.converge();
    lab.power(104, "stop");
    assert_eq!((lab.volume(104, "sata1"), lab.volumes()), (volume, all));
}

#[test]
fn a_running_vm_does_not_have_its_boot_disk_pulled() {
    let lab = Lab::applied(vm(&[DISK]));
    lab.edit("scsi0", "virtio0");
    lab.refuses("").says("--restart 104");
    assert_eq!(lab.converge_with("--restart 104").events_of(104), ["shutdown", "start"]);
}

#[test]
fn a_volume_of_another_vmid_is_not_grown() {
    let lab = Lab::applied(vm(&[DISK]));
    lab.admin("POST /nodes/pve1/storage/local-lvm/content vmid=9999 filename=vm-9999-pvc size=1G");
    lab.configure(104, "scsi1=local-lvm:vm-9999-pvc");
    lab.manifest(vm(&[TWO_DISKS]));
    lab.rejects_at("scsi1").says("vm-9999-pvc");
}

#[test]
fn a_disk_that_is_missing_from_its_storage_is_noted_and_blocks_nothing() {
    let lab = Lab::applied(vm(&[TWO_DISKS, "tags: [old]"]));
    let volume = lab.volume(104, "scsi1");
    lab.admin(&format!("DELETE /nodes/pve1/storage/local-lvm/content/{volume}"));
    lab.edit("old", "new");
    lab.plan().notes("vm.web", &volume);
    lab.converge();
}

#[test]
fn a_shared_volume_is_not_deleted_while_a_possible_user_is_offline() {
    let lab = Lab::applied(block("volume", "data", &["node: pve1", "storage: shared", "vmid: 9999", "size: 1G"]));
    lab.admin("POST /nodes/pve2/qemu vmid=200 scsi0=shared:9999/vm-9999-data.raw");
    lab.set_online("pve2", false);
    lab.manifest(NOTHING);
    lab.apply("--allow-destroy volume.data").exits(4).writes_nothing();
}

#[test]
fn a_volume_that_the_token_could_not_see_is_not_made() {
    let lab = Lab::with(block("volume", "data", &["node: pve1", "storage: shared", "vmid: 9999", "size: 1G"]));
    lab.set_env("PXCTL_TOKEN", &lab.token_with(&[("/storage/shared", "PVEDatastoreUser")]));
    lab.refuses("").says("Datastore.Allocate");
}

#[test]
fn a_lost_state_makes_no_duplicate_of_a_guest_on_an_offline_node() {
    let lab = Lab::applied(block("vm", "web", &["node: [pve2, pve3]"]));
    lab.set_online(&lab.node(100), false);
    lab.lose_state();
    lab.apply("").exits(4).writes_nothing().says("VMID 100");
}

#[test]
fn a_replacement_that_could_not_be_made_destroys_nothing() {
    for (attribute, named) in [
        ("clone: { vmid: 9000, snapshot: gone }", "snapshot"),
        ("disks: { scsi0: { volume: 'local-lvm:vm-104-disk-0' } }", "being replaced"),
        ("disks: { scsi0: { storage: local-lvm, size: 8G, format: qcow2 } }", "qcow2"),
        ("devices: { hostpci0: { mapping: gpu } }", "mapping"),
    ] {
        let lab = Lab::applied(vm(&[DISK]));
        lab.add_template("local-lvm", "");
        lab.manifest(vm(&[attribute]));
        lab.apply("--replace 104 --allow-destroy 104").exits(1).writes_nothing().says(named);
    }
}

#[test]
fn a_running_container_is_refused_as_a_source_at_plan() {
    let lab = Lab::with(block("container", "copy", &["vmid: 111", "node: pve1", "clone: { vmid: 110 }"]));
    lab.add_ostemplate();
    lab.create_container(110, "");
    lab.power(110, "start");
    lab.rejects_at("clone").says("snapshot");
}

#[test]
fn a_file_is_not_deleted_for_a_successor_that_cannot_be_fetched() {
    let file =
        |url: &str| block("file", "tools", &["node: pve1", "storage: local", "content: iso", &format!("url: {url}")]);
    let lab = Lab::applied(file(&publish("tools.iso", b"good")));
    lab.manifest(file(&publish("tools.iso", b"bad")) + &format!("    checksum: sha256:{}\n", "0".repeat(64)));
    lab.apply("").exits(1).writes_nothing().says("checksum mismatch");
    assert_eq!(lab.iso("pve1", "local:iso/tools.iso"), b"good");
}

#[test]
fn an_upload_that_never_landed_does_not_claim_a_later_file() {
    let lab =
        Lab::with(block("file", "tools", &["node: pve1", "storage: shared", "content: iso", "source: tools.iso"]));
    lab.write("tools.iso", "ours");
    lab.fault("POST /upload$", json!({ "effect": "timeout", "times": 4 }));
    lab.apply("").exits(1);
    lab.add_file("iso", "tools.iso");
    lab.refuses("").says("someone else's");
}

#[test]
fn a_cloud_init_iso_is_kept_for_the_guests_that_still_use_it() {
    let lab = Lab::applied(vm(&[DISK, "state: stopped", "cloud_init: { user_data: one }"]));
    let inherited = lab.volume(104, "ide2");
    lab.admin("POST /nodes/pve1/qemu/104/clone newid=200");
    lab.edit("one", "two");
    lab.converge();
    assert!(lab.files().contains(&inherited));
    lab.delete(200);
    lab.converge();
    assert_eq!(lab.files(), [lab.volume(104, "ide2")]);
}

#[test]
fn forgetting_a_guest_that_was_taken_leaves_its_cloud_init_iso() {
    let lab = Lab::applied(vm(&[DISK, "cloud_init: { user_data: one }"]));
    lab.describe(104, "mine now");
    lab.manifest(NOTHING);
    lab.converge().writes_nothing();
}

#[test]
fn a_pending_removal_that_a_restart_completes_is_shown_as_a_loss() {
    let lab = Lab::applied(vm(&[&TWO_DISKS.replace("scsi1", "sata1"), "lifecycle: { removed_disks: delete }"]));
    let volume = lab.volume(104, "sata1");
    lab.edit(&SECOND_DISK.replace("scsi1", "sata1"), "");
    lab.converge_with("--allow-destroy 104");
    lab.refuses("--restart 104").says(&volume);
    lab.converge_with("--restart 104 --allow-destroy 104");
    assert_eq!(lab.volumes(), [lab.volume(104, "scsi0")]);
}
