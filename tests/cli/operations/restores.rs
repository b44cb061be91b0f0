//! `pxctl restore`.

use super::{SHARED, TWO_DISKS};
use crate::support::*;

fn restore(vmid: u32) -> String {
    format!("restore {vmid} --yes --allow-destroy {vmid}")
}

/// A guest that wrote "old", was backed up, and then wrote "new".
fn backed_up(manifest: String, vmid: u32) -> Lab {
    let lab = Lab::applied(manifest);
    lab.guest_writes(vmid, "old");
    lab.pxctl(&format!("backup {vmid} --storage local --yes")).succeeds();
    lab.guest_writes(vmid, "new");
    lab
}

#[test]
fn a_vm_is_restored_in_place_and_keeps_the_disk_that_backups_leave_out() {
    let lab = backed_up(vm(&[TWO_DISKS, NIC, "description: 'Owner: ops'", "pool: team"]) + "pool: { team: {} }", 104);
    lab.pxctl("snapshot create 104 later --yes").succeeds();
    lab.pxctl("restore vm.web --yes").exits(3).says("snapshot later").says("--allow-destroy 104").writes_nothing();
    assert_eq!(lab.pxctl(&restore(104)).succeeds().events_of(104), ["shutdown", "restore", "start"]);
    assert_eq!([lab.data_in(104, "scsi0"), lab.data_in(104, "scsi1")], ["old", "new"]);
    lab.assert_settled();
}

#[test]
fn a_container_keeps_each_volume_on_its_storage_and_says_which_it_loses() {
    let mounts = "disks: { rootfs: { storage: local-lvm, size: 4G }, mp0: { storage: shared, size: 1G, mp: /a, backup: true }, \
                  mp1: { storage: local-lvm, size: 512M, mp: /b } }";
    let lab = backed_up(container(&[mounts]), 110);
    let left_out = lab.volume(110, "mp1");
    lab.pxctl(&restore(110))
        .succeeds()
        .says(&format!("loses the whole of mp1, which the backup does not hold ({left_out})"));
    assert_eq!(["rootfs", "mp0", "mp1"].map(|slot| lab.data_in(110, slot)), ["old", "old", ""]);
    assert_eq!(lab.volumes().len(), 3);
    lab.assert_settled();
}

#[test]
fn the_backup_of_an_earlier_guest_with_that_vmid_is_restored_only_by_name() {
    let lab = backed_up(vm(&[DISK]), 104);
    lab.converge_with("--replace 104 --allow-destroy 104");
    let (earlier, token) = (lab.archives().remove(0), lab.marker(104, "token"));
    lab.pxctl(&restore(104)).exits(3).says("earlier guest").says(&earlier).writes_nothing();
    lab.pxctl(&format!("{} --archive {earlier}", restore(104))).succeeds().says("nothing proves");
    assert_eq!((lab.data_in(104, "scsi0"), lab.marker(104, "token")), ("old".to_owned(), token));
    lab.assert_settled();
}

#[test]
fn the_newest_backup_with_its_marker_is_chosen() {
    let lab = backed_up(vm(&[DISK]), 104);
    lab.pxctl("backup 104 --storage local --yes").succeeds();
    let description = lab.config(104, "description");
    lab.guest_writes(104, "unproven");
    lab.describe(104, "no marker");
    lab.admin("POST /nodes/pve1/vzdump vmid=104 storage=local");
    lab.describe(104, &description);
    lab.pxctl(&restore(104)).succeeds().says("passes over 1 newer archive");
    assert_eq!(lab.data_in(104, "scsi0"), "new");
    lab.assert_settled();
}

#[test]
fn a_restore_makes_no_twin_and_takes_no_archive_that_does_not_fit() {
    let lab = Lab::applied(vm(&[DISK, NIC]) + "  app: { vmid: 105 }\n");
    lab.add_ostemplate();
    lab.create_vm(200, "scsi0=local-lvm:1 net0=virtio,bridge=vmbr0");
    lab.create_container(201, "hostname=theirs");
    lab.admin("POST /nodes/pve1/vzdump vmid=200,201 storage=local");
    let [container, vm] = lab.archives().try_into().unwrap();
    let from = |archive: &str| lab.pxctl(&format!("{} --archive {archive}", restore(104))).writes_nothing().clone();
    from(&vm).exits(3).says("VMID 200");
    from(&container).exits(1).says("holds a container");
    from("local:backup/nothing.vma").exits(1).says("lists no archive");
    from("/etc/passwd").exits(1).says("no storage for backups");
    lab.pxctl(&format!("restore cluster --archive {vm} --yes")).exits(1).says("names 2 guests");
    lab.pxctl(&restore(104)).exits(3).says("no backup");
}

#[test]
fn a_protected_guest_is_not_restored_over() {
    for protection in ["lifecycle: { protect: true }", "protection: true"] {
        backed_up(vm(&[DISK, protection]), 104).pxctl(&restore(104)).exits(3).says("protect").writes_nothing();
    }
}

#[test]
fn a_guest_that_was_deleted_comes_back_with_its_data() {
    let lab = backed_up(vm(&[DISK, "pool: team"]) + "pool: { team: {} }", 104);
    lab.power(104, "stop");
    lab.delete(104);
    lab.pxctl("restore vm.web --yes").succeeds();
    assert_eq!([lab.data_in(104, "scsi0"), lab.status(104)], ["old", "running"]);
    lab.assert_settled();
}

#[test]
fn a_restored_guest_has_todays_marker_and_an_iso_that_exists() {
    let lab = backed_up(vm(&[DISK, "cloud_init: { user_data: '#cloud-config', iso_storage: local }"]), 104);
    lab.edit("#cloud-config", "#cloud-config again");
    lab.edit("web:", "site:\n    name: web\n    lifecycle: { moved_from: vm.web, retain: true }");
    lab.converge_with("--restart 104");
    lab.pxctl(&restore(104)).succeeds().says("change the medium");
    assert_eq!([lab.marker(104, "address").unwrap(), lab.status(104)], ["vm.site", "running"]);
    lab.assert_settled();
}

#[test]
fn a_guest_under_ha_stays_under_ha() {
    let lab = backed_up(vm(&[SHARED, "ha: true"]), 104);
    assert_eq!(lab.pxctl(&restore(104)).succeeds().events_of(104), ["stop", "restore", "start"]);
    assert_eq!(lab.dump()["ha"]["resources"]["vm:104"]["options"]["state"], "started");
    lab.assert_settled();
}

#[test]
fn a_restore_that_fails_halfway_can_be_tried_again() {
    for (manifest, vmid, slot) in [(vm(&[DISK]), 104, "scsi0"), (container(&[ROOTFS]), 110, "rootfs")] {
        let lab = backed_up(manifest, vmid);
        lab.fault("POST /(qemu|lxc)$", json!({ "effect": "fail_task" }));
        assert!(!lab.pxctl(&restore(vmid)).exits(1).events_of(vmid).contains(&"start"));
        lab.refuses("").says(&format!("pxctl restore {vmid}"));
        lab.pxctl(&restore(vmid)).succeeds();
        assert_eq!([lab.data_in(vmid, slot), lab.status(vmid)], ["old", "running"]);
        lab.assert_settled();
    }
}

#[test]
fn a_guest_whose_restore_failed_can_be_given_up() {
    for (manifest, vmid) in [(vm(&[DISK]), 104), (container(&[ROOTFS]), 110)] {
        let lab = backed_up(manifest, vmid);
        lab.fault("POST /(qemu|lxc)$", json!({ "effect": "fail_task" }));
        lab.pxctl(&restore(vmid)).exits(1);
        lab.pxctl(&format!("destroy --target {vmid} --yes --allow-destroy {vmid}")).succeeds();
        lab.converge();
        assert_eq!(lab.status(vmid), "running");
    }
}

#[test]
fn an_apply_makes_no_empty_disk_in_place_of_one_that_a_killed_restore_left_detached() {
    let lab = backed_up(vm(&[TWO_DISKS]), 104);
    let restored = lab.hold("POST /qemu$", "after");
    lab.spawn(&format!("{} -f cluster.yaml", restore(104))).until(&restored).kill();
    restored.release();
    poll(|| lab.guest(104)["config"].get("unused0").cloned()).expect("the restore never ended");
    lab.refuses("").says("pxctl restore 104");
    lab.pxctl(&restore(104)).succeeds();
    assert_eq!([lab.data_in(104, "scsi0"), lab.data_in(104, "scsi1")], ["old", "new"]);
    lab.assert_settled();
}

#[test]
fn no_secret_of_an_archive_or_a_snapshot_is_shown_or_stored() {
    let lab = Lab::with(vm(&[DISK, "description: ${var.note}"]) + "variables: { note: { sensitive: true } }");
    lab.set_env("PXCTL_VAR_note", "the-first-secret");
    lab.converge();
    let quietly = |command: &str| _ = lab.pxctl(&format!("{command} -vv")).succeeds().never_says("-secret");
    quietly("backup 104 --storage local --yes");
    quietly("snapshot create 104 --yes");
    lab.set_env("PXCTL_VAR_note", "the-second-secret");
    lab.converge();
    quietly("snapshot rollback 104 --yes --allow-destroy 104");
    quietly(&restore(104));
    lab.assert_not_stored("-secret");
    lab.plan().is(&["update vm.web"]).never_says("-secret");
    lab.converge();
    quietly("history");
}

#[test]
fn a_container_is_not_restored_where_its_new_volumes_would_not_fit() {
    let lab = Lab::with(container(&[&ROOTFS.replace("local-lvm", "thick")]));
    lab.admin("POST /storage storage=thick type=lvm vgname=thick content=rootdir");
    lab.hook("cluster", json!({ "capacity": { "thick": 6u64 << 30 } }));
    lab.converge();
    lab.pxctl("backup 110 --storage local --yes").succeeds();
    lab.pxctl(&restore(110)).exits(1).says("needs 4G on `thick`").writes_nothing();
}
