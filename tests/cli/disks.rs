//! Disks change in place, and their data goes only with consent.

use crate::support::*;

const DATA: &str = "  scsi1: { storage: local-lvm, size: 1G }";

fn with_disks(lines: &[&str]) -> String {
    vm(&[&["disks:", "  scsi0: { storage: local-lvm, size: 8G }"], lines].concat())
}

#[test]
fn a_disk_grows_live_and_is_never_shrunk() {
    let lab = Lab::applied(vm(&[DISK]));
    lab.edit("8G", "20G");
    lab.plan().changes("vm.web", "disks.scsi0.size", "8G", "20G").impact("vm.web", "disks.scsi0.size", "live");
    lab.converge().disturbs_nothing();

    lab.edit("20G", "10G");
    lab.plan().is(&[]).notes("vm.web", "20G");
    lab.converge().writes_nothing();
    assert_eq!(lab.property(104, "scsi0", "size"), "20G");
}

#[test]
fn a_containers_mount_points_grow_and_are_added_in_place() {
    let mount = "  mp0: { storage: local-lvm, size: 10G, mp: /data }";
    let lab = Lab::applied(container(&["disks:", "  rootfs: { storage: local-lvm, size: 4G }", mount]));
    lab.edit("4G", "6G");
    lab.edit("10G, mp: /data }", "20G, mp: /data }\n      mp1: { storage: shared, size: 1G, mp: /more }");
    lab.plan().is(&["update container.dns"]);
    lab.converge().disturbs_nothing();
    assert_eq!(["rootfs", "mp0", "mp1"].map(|slot| lab.property(110, slot, "size")), ["6G", "20G", "1G"]);
}

#[test]
fn an_image_is_imported_only_at_creation() {
    let boot = "  virtio0: { storage: local-lvm, size: 4G, import_from: 'shared:import/one.qcow2' }";
    let lab = Lab::with(with_disks(&[boot, DATA]));
    lab.add_file("import", "one.qcow2");
    lab.add_file("import", "two.qcow2");
    lab.converge();
    assert_eq!(lab.property(104, "virtio0", "size"), "4G");

    lab.edit("1G", "2G");
    lab.edit("one.qcow2", "two.qcow2");
    lab.plan().is(&["update vm.web"]).notes("vm.web", "import_from");
    let run = lab.converge();
    assert!(run.writes().iter().all(|write| write.param("virtio0").is_none()));
    assert_eq!((lab.property(104, "scsi1", "size").as_str(), lab.volumes().len()), ("2G", 3));
}

#[test]
fn a_changed_option_keeps_the_volume() {
    let lab = Lab::applied(with_disks(&[DATA]));
    let volume = lab.volume(104, "scsi1");
    lab.edit("size: 1G", "size: 1G, iops: 500");
    assert_eq!(lab.converge().disturbs_nothing().options_written(), ["scsi1"]);
    assert_eq!([lab.volume(104, "scsi1"), lab.property(104, "scsi1", "iops")], [&volume, "500"]);
}

#[test]
fn a_disk_moves_to_another_storage_live_and_leaves_no_copy() {
    let lab = Lab::applied(vm(&[DISK]));
    lab.edit("local-lvm, size: 8G", "shared, size: 10G");
    lab.converge().disturbs_nothing();
    assert!(lab.volume(104, "scsi0").starts_with("shared:"));
    assert_eq!(lab.volumes(), [lab.volume(104, "scsi0")]);
    assert_eq!(lab.property(104, "scsi0", "size"), "10G");
}

#[test]
fn moving_a_running_containers_disk_needs_consent_to_restart() {
    let lab = Lab::applied(container(&[ROOTFS]));
    lab.edit("storage: local-lvm", "storage: shared");
    lab.refuses("").says("--restart 110");
    assert_eq!(lab.converge_with("--restart 110").events_of(110), ["shutdown", "start"]);
    assert!(lab.volume(110, "rootfs").starts_with("shared:"));
}

#[test]
fn a_removed_disk_is_detached_and_comes_back_with_its_data() {
    let last = "  scsi2: { storage: local-lvm, size: 3G }";
    let lab = Lab::applied(with_disks(&[DATA, last]));
    let (data, volumes) = (lab.volume(104, "scsi1"), lab.volumes());
    lab.manifest(with_disks(&[last]));
    lab.plan().needs("vm.web", &["--restart 104"]).never_says("scsi2");
    lab.pxctl("plan").says("detach");
    lab.converge_with("--restart 104").disturbs_nothing();
    assert_eq!([lab.config(104, "scsi1"), lab.config(104, "unused0")], ["", &data]);

    lab.manifest(with_disks(&[&DATA.replace("1G", "2G"), last]));
    lab.converge();
    assert_eq!([lab.volume(104, "scsi1"), lab.property(104, "scsi1", "size")], [&data, "2G"]);
    assert_eq!(lab.volumes(), volumes);
}

#[test]
fn a_disk_detached_by_hand_is_attached_again() {
    let lab = Lab::applied(with_disks(&[DATA]));
    let data = lab.volume(104, "scsi1");
    lab.configure(104, "delete=scsi1");
    lab.converge();
    assert_eq!([lab.volume(104, "scsi1"), lab.config(104, "unused0")], [&data, ""]);
}

#[test]
fn deleting_a_removed_disk_needs_consent() {
    let policy = "lifecycle: { removed_disks: delete }";
    let lab = Lab::applied(with_disks(&[DATA, policy]));
    let data = lab.volume(104, "scsi1");
    lab.manifest(with_disks(&[policy]));
    lab.plan().needs("vm.web", &["--allow-destroy 104", "--restart 104"]).says("data_loss");
    lab.refuses("--restart 104").says(&data);
    lab.converge_with("--allow-destroy 104 --restart 104").disturbs_nothing();
    assert_eq!(lab.volumes(), [lab.volume(104, "scsi0")]);
}

#[test]
fn a_disk_that_someone_else_attached_is_left_alone() {
    let lab = Lab::applied(with_disks(&["lifecycle: { removed_disks: delete }"]));
    lab.admin("POST /nodes/pve1/storage/local-lvm/content vmid=9999 filename=vm-9999-pvc-1 size=1G");
    lab.configure(104, "scsi1=local-lvm:vm-9999-pvc-1");
    lab.assert_settled();
    lab.edit("8G", "9G");
    lab.converge();
    assert_eq!(lab.volume(104, "scsi1"), "local-lvm:vm-9999-pvc-1");

    lab.pxctl("destroy --yes").succeeds().says("vm-9999-pvc-1");
    assert_eq!(lab.volumes(), ["local-lvm:vm-9999-pvc-1"]);
}

#[test]
fn a_guest_whose_disk_another_guest_uses_is_not_destroyed() {
    let lab = Lab::applied(vm(&[DISK]));
    lab.create_vm(200, &format!("scsi0={}", lab.volume(104, "scsi0")));
    lab.manifest(NOTHING);
    lab.plan().is(&["conflict vm.web"]).says("200");
    lab.refuses("--allow-destroy 104");
}

#[test]
fn a_volume_that_is_briefly_invisible_is_waited_for() {
    let lab = Lab::applied(vm(&[DISK]));
    lab.edit("8G", "9G");
    let message = "volume 'local-lvm:vm-104-disk-0' does not exist";
    lab.fault("PUT /resize$", json!({ "effect": "fail_task", "message": message }));
    lab.converge();
    assert_eq!(lab.property(104, "scsi0", "size"), "9G");
}

#[test]
fn a_cdrom_is_swapped_and_ejected_live() {
    let lab = Lab::with(with_disks(&["  ide0: { cdrom: 'shared:iso/one.iso' }"]));
    lab.add_file("iso", "one.iso");
    lab.add_file("iso", "two.iso");
    lab.converge();
    for (old, new) in [("shared:iso/one.iso", "shared:iso/two.iso"), ("shared:iso/two.iso", "none")] {
        lab.edit(old, new);
        lab.converge().disturbs_nothing();
        assert_eq!([lab.volume(104, "ide0"), lab.property(104, "ide0", "media")], [new, "cdrom"]);
    }
    assert_eq!(lab.files().len(), 2);
}

#[test]
fn efi_tpm_and_devices_settle() {
    let lab = Lab::applied(with_disks(&[
        "  efidisk0: { storage: local-lvm, pre_enrolled_keys: true }",
        "  tpmstate0: { storage: local-lvm }",
        "bios: ovmf",
        "devices: { serial0: socket, rng0: { source: /dev/urandom }, usb0: { host: spice } }",
    ]));
    assert_eq!([lab.property(104, "efidisk0", "efitype"), lab.property(104, "tpmstate0", "version")], ["4m", "v2.0"]);
    assert_eq!(lab.config(104, "serial0"), "socket");
    assert_eq!(lab.volumes().len(), 3);
}

const VOLUME: &str = "volume: { data: { node: pve1, storage: local-lvm, vmid: 9999, size: 2G } }\n";
const VOLID: &str = "local-lvm:vm-9999-data";

#[test]
fn a_volume_outlives_the_guest_that_attaches_it() {
    let lab = Lab::applied(with_disks(&["  scsi1: { volume: '${volume.data.volid}' }"]) + VOLUME);
    let run = lab.converge_with("--replace 104 --allow-destroy 104");
    assert!(run.events_of(104).contains(&"destroy") && run.writes_to("/content").is_empty());
    assert_eq!(lab.volume(104, "scsi1"), VOLID);

    lab.manifest(VOLUME);
    lab.converge_with("--allow-destroy 104");
    assert_eq!(lab.volumes(), [VOLID]);
}

#[test]
fn a_volume_is_deleted_only_with_consent_and_never_while_attached() {
    let lab = Lab::applied(VOLUME);
    lab.create_vm(200, &format!("scsi0={VOLID}"));
    lab.manifest(NOTHING);
    lab.plan().is(&["conflict volume.data"]);
    lab.refuses("--allow-destroy volume.data").says("200");
    lab.delete(200);
    lab.refuses("").says("--allow-destroy volume.data");
    lab.converge_with("--allow-destroy volume.data");
    assert!(lab.volumes().is_empty());
}

#[test]
fn a_missing_volume_is_reported_and_does_not_block_the_plan() {
    let lab = Lab::applied(VOLUME);
    lab.admin(&format!("DELETE /nodes/pve1/storage/local-lvm/content/{VOLID}"));
    lab.plan().is(&["create volume.data"]).says("deleted outside pxctl").exits(0);
}

#[test]
fn a_medium_goes_in_although_the_guest_closes_its_tray() {
    for (declared, slot) in
        [("disks: { ide0: { cdrom: 'shared:iso/one.iso' } }", "ide0"), ("cloud_init: { user_data: one }", "ide2")]
    {
        let lab = Lab::with(vm(&[declared]));
        lab.add_file("iso", "one.iso");
        lab.add_file("iso", "two.iso");
        lab.converge();
        let before = lab.volume(104, slot);
        lab.edit("one", "two");
        lab.hook("guests/104", json!({ "close_tray": true }));
        lab.converge().disturbs_nothing().says("again");
        assert_ne!(lab.volume(104, slot), before);
        assert_eq!(lab.pending(104, slot), "");
    }
}
