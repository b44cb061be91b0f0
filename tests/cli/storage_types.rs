//! What each type of storage can and cannot do with a guest's volumes.

use crate::support::*;

const THICK: &str = "POST /storage storage=san type=lvm vgname=vg content=images,rootdir";
const ZFS: &str = "POST /storage storage=tank type=zfspool pool=tank content=images,rootdir";

fn with_storage(definition: &str, manifest: impl AsRef<str>) -> Lab {
    let lab = Lab::with(manifest);
    lab.admin(definition);
    lab
}

#[test]
fn lvm_takes_qcow2_only_as_a_volume_chain() {
    let manifest = vm(&["disks: { scsi0: { storage: san, size: 1G, format: qcow2 } }"]);
    with_storage(THICK, &manifest).rejects_at("qcow2").says("cannot hold qcow2");
    let lab = with_storage(&format!("{THICK} snapshot-as-volume-chain=1"), &manifest);
    lab.converge();
    assert!(lab.volume(104, "scsi0").ends_with(".qcow2"));
}

#[test]
fn a_volume_has_its_declared_format_whatever_the_storages_default() {
    for (format, volid) in [("raw", "san:vm-9999-data"), ("qcow2", "san:vm-9999-data.qcow2")] {
        let body = ["node: pve1", "storage: san", "vmid: 9999", "size: 1G", &format!("format: {format}")];
        let lab = with_storage(&format!("{THICK} snapshot-as-volume-chain=1"), block("volume", "data", &body));
        lab.converge();
        assert_eq!(lab.volumes(), [volid]);
    }
}

#[test]
fn a_container_can_mount_a_new_volume_only_if_it_is_a_subvolume() {
    let disks = "disks: { rootfs: { storage: tank, size: 2G }, mp0: { volume: '${volume.data.volid}', mp: /data } }";
    let volume = block("volume", "data", &["node: pve1", "storage: tank", "vmid: 9999", "size: 1G", "format: raw"]);
    let lab = with_storage(ZFS, container(&[disks]) + &volume);
    lab.rejects_at("mp0").says("no file system");
    lab.edit("format: raw", "format: subvol");
    lab.converge();
    assert_eq!(lab.volume(110, "mp0"), "tank:subvol-9999-data");
}

#[test]
fn a_container_finds_a_volume_that_is_listed_as_an_image() {
    let lab = Lab::with(container(&[
        "disks: { rootfs: { storage: local-lvm, size: 2G }, mp0: { volume: 'local-lvm:vm-499-data', mp: /data } }",
    ]));
    lab.admin("POST /nodes/pve1/storage/local-lvm/content vmid=499 filename=vm-499-data size=1G");
    lab.plan().is(&["create container.dns"]);
}

#[test]
fn only_a_subvolume_has_no_size() {
    let lab = with_storage(ZFS, container(&["disks: { rootfs: { storage: local-lvm, size: 0 } }"]));
    lab.rejects_at("size: 0").says("only as a subvolume");
    lab.edit("local-lvm", "tank");
    lab.converge();
    lab.run("export container 110").says("size: 0");
}

#[test]
fn what_cannot_become_a_template_is_not_shut_down() {
    let lab = with_storage(THICK, container(&["disks: { rootfs: { storage: san, size: 2G } }", "template: false"]));
    lab.converge();
    lab.edit("template: false", "template: true");
    lab.apply("--restart 110").exits(1).says("cannot become a template").writes_nothing();

    let lab = Lab::applied(vm(&[DISK, "template: false"]));
    lab.admin("POST /nodes/pve1/qemu/104/snapshot snapname=before");
    lab.edit("template: false", "template: true");
    let run = lab.apply("--restart 104");
    run.says("snapshot").writes_nothing().check(run.code != Some(0), "it was not refused");
}

#[test]
fn a_templates_disk_cannot_grow() {
    let lab = Lab::applied(vm(&[DISK, "template: true"]));
    lab.edit("8G", "16G");
    lab.rejects_at("16G").says("base image");
}

#[test]
fn some_sources_cannot_be_cloned() {
    let lab = with_storage(ZFS, vm(&["clone: { vmid: 900, snapshot: before }"]));
    lab.create_vm(900, "scsi0=tank:1 tpmstate0=tank:1");
    lab.admin("POST /nodes/pve1/qemu/900/snapshot snapname=before");
    lab.rejects_at("clone:").says("cannot copy from a snapshot");
    lab.power(900, "start");
    lab.edit(", snapshot: before", "");
    lab.rejects_at("clone:").says("is running");
}

#[test]
fn an_ova_is_unpacked_on_a_storage_that_holds_images() {
    let image = "import_from: 'imports:import/app.ova/disk.vmdk'";
    let lab = with_storage(
        "POST /storage storage=imports type=dir path=/srv/imports content=import",
        vm(&[&format!("disks: {{ scsi0: {{ storage: local-lvm, {image} }} }}"), "state: stopped"]),
    );
    lab.admin(
        "POST /nodes/pve1/storage/imports/download-url content=import filename=app.ova url=https://files.invalid/a",
    );
    let run = lab.converge();
    assert!(run.writes_to("/qemu")[0].param("import-working-storage").is_some_and(|it| it != "imports"));
}

#[test]
fn a_disk_that_runs_with_io_uring_moves_to_thick_lvm_only_while_its_vm_is_stopped() {
    let lab = with_storage(
        THICK,
        vm(&["disks: { scsi0: { storage: local-lvm, size: 1G, aio: io_uring } }", "state: running"]),
    );
    lab.converge();
    lab.edit("local-lvm", "san");
    lab.rejects_at("san").says("io_uring");
    lab.edit("running", "stopped");
    lab.converge_with("--restart 104");
    assert!(lab.volume(104, "scsi0").starts_with("san:"));
}
