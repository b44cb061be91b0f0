//! The attribute `restore`: a new guest from an archive.

use crate::support::*;

const ORIGINAL: &str = "name=db cores=4 scsi0=local-lvm:8,discard=on net0=virtio,bridge=vmbr0 description=Accounts";
const ADDRESS: &str = "ide2=local-lvm:cloudinit ipconfig0=ip=192.0.2.7/24";

/// Backs a guest of pve1 up by hand, after writing `saved` to its disks. Returns the attribute that names the archive.
fn back_up(lab: &Lab, vmid: u32, storage: &str) -> String {
    lab.hook(&format!("guests/{vmid}"), json!({ "write": "saved" }));
    lab.admin(&format!("POST /nodes/pve1/vzdump vmid={vmid} storage={storage}"));
    lab.hook(&format!("guests/{vmid}"), json!({ "write": "later" }));
    format!("restore: '{}'", lab.files().into_iter().rfind(|volid| volid.contains(":backup/")).unwrap())
}

/// A lab with VM 200, which was made by hand, and the attribute that names its archive.
fn with_original(more: &str) -> (Lab, String) {
    let lab = Lab::new();
    lab.create_vm(200, format!("{ORIGINAL} {more}").trim());
    let restore = back_up(&lab, 200, "shared");
    (lab, restore)
}

fn data(lab: &Lab, vmid: u32, slot: &str) -> Value {
    let (dump, volid) = (lab.dump(), lab.volume(vmid, slot));
    dump["volumes"].as_array().unwrap().iter().find(|row| row["volid"] == volid).unwrap()["data"].clone()
}

fn hardware(lab: &Lab, vmid: u32) -> [String; 2] {
    [lab.property(vmid, "net0", "virtio"), lab.property(vmid, "smbios1", "uuid")]
}

fn assert_other_hardware(one: &[String; 2], other: &[String; 2]) {
    assert!(one.iter().zip(other).all(|(one, other)| !one.is_empty() && one != other), "{one:?} {other:?}");
}

#[test]
fn a_vm_inherits_the_data_and_all_that_is_undeclared_before_its_first_start() {
    for major in [8, 9] {
        let lab = Lab::on(major);
        lab.create_vm(200, &format!("{ORIGINAL} protection=1"));
        let disks = "disks: { scsi0: { size: 16G }, scsi1: { storage: shared, size: 1G } }";
        lab.manifest(vm(&[&back_up(&lab, 200, "shared"), "memory: 1G", disks]).replace("pve1", "pve2"));
        let original = lab.guest(200);
        lab.plan().notes("vm.web", "still exists as VMID 200");
        assert_eq!(lab.converge().leaves_alone(200).events_of(104), ["restore", "start"]);
        assert_eq!(["name", "cores", "memory"].map(|option| lab.config(104, option)), ["web", "4", "1024"]);
        assert_eq!(["discard", "size"].map(|key| lab.property(104, "scsi0", key)), ["on", "16G"]);
        assert_eq!(data(&lab, 104, "scsi0"), "saved");
        assert!(lab.config(104, "description").starts_with("Accounts\n"));
        assert_other_hardware(&hardware(&lab, 104), &hardware(&lab, 200));
        assert_eq!((lab.node(104).as_str(), lab.guest(200)), ("pve2", original));
    }
}

#[test]
fn a_container_gets_the_volumes_that_the_archive_holds_where_they_were_or_are_declared() {
    let lab = Lab::new();
    lab.add_ostemplate();
    let mounts = "mp0=local-lvm:0.5,mp=/kept,backup=1 mp1=local-lvm:1,mp=/left mp2=local-lvm:1,mp=/moved,backup=1";
    lab.create_container(200, &format!("{mounts} net0=name=eth0,bridge=vmbr0,ip=dhcp"));
    let restore = back_up(&lab, 200, "shared");
    lab.manifest(block("container", "dns", &["vmid: 110", &restore, "disks: { mp2: { storage: shared } }"]));
    lab.plan().notes("container.dns", "it gets no mp1");
    assert_eq!(lab.converge().events_of(110), ["restore", "start"]);
    assert_eq!(["rootfs", "mp0", "mp2"].map(|slot| data(&lab, 110, slot)), ["saved"; 3]);
    assert!(lab.volume(110, "mp0").starts_with("local-lvm:") && lab.volume(110, "mp2").starts_with("shared:"));
    assert_eq!([lab.property(110, "mp0", "size"), lab.config(110, "mp1")], ["512M", ""]);
    assert_eq!([lab.config(110, "hostname"), lab.config(110, "unprivileged")], ["dns", "1"]);
    assert_ne!(lab.property(110, "net0", "hwaddr"), lab.property(200, "net0", "hwaddr"));
}

#[test]
fn a_guest_that_is_gone_comes_back_as_itself_and_only_once() {
    let lab = Lab::applied(vm(&[DISK, NIC]));
    let (restore, before) = (back_up(&lab, 104, "shared"), hardware(&lab, 104));
    lab.delete(104);
    lab.manifest(vm(&[&restore]) + &format!("  copy: {{ vmid: 105, {restore} }}\n"));
    lab.plan().notes("vm.web", "keeps the MACs and UUID");
    lab.converge();
    assert_eq!(hardware(&lab, 104), before);
    assert_other_hardware(&hardware(&lab, 105), &before);
    assert_ne!(lab.marker(104, "token"), lab.marker(105, "token"));
}

#[test]
fn an_original_that_lives_on_under_another_vmid_keeps_its_hardware_to_itself() {
    let (lab, restore) = with_original("");
    let archive = restore.split('\'').nth(1).unwrap();
    lab.delete(200);
    lab.admin(&format!("POST /nodes/pve1/qemu vmid=300 archive={archive}"));
    lab.manifest(vm(&[&restore]).replace("104", "200"));
    lab.converge();
    assert_other_hardware(&hardware(&lab, 200), &hardware(&lab, 300));
}

#[test]
fn an_address_a_mac_or_a_uuid_of_the_original_is_refused() {
    let (lab, restore) = with_original(ADDRESS);
    let [mac, uuid] = hardware(&lab, 200);
    let other = "networks: { net0: { ip: 192.0.2.8/24 } }";
    for (attributes, path) in [
        (vec!["cores: 1".to_owned()], "networks.net0.ip"),
        (vec![other.replace("ip:", &format!("mac: '{mac}', ip:"))], "networks.net0.mac"),
        (vec![other.to_owned(), format!("smbios1: {{ uuid: {uuid} }}")], "smbios1.uuid"),
    ] {
        lab.manifest(vm(&[vec![restore.as_str()], attributes.iter().map(String::as_str).collect()].concat()));
        lab.apply("").exits(3).writes_nothing().says("twin of VMID 200").says(path);
    }
    lab.manifest(vm(&[&restore, other]));
    lab.converge();
    assert_eq!(lab.config(104, "ipconfig0"), "ip=192.0.2.8/24");
}

#[test]
fn an_address_goes_to_only_one_of_the_guests_that_inherit_it() {
    let (lab, restore) = with_original(ADDRESS);
    lab.delete(200);
    lab.manifest(block("vm", "web", &["count: 2", &restore]));
    lab.apply("").exits(1).writes_nothing().says("address 192.0.2.7 on vmbr0 is claimed by both");
    lab.edit("count: 2", "count: 1");
    lab.converge();
    lab.edit("count: 1", "count: 2");
    lab.apply("").exits(3).writes_nothing().says("twin of VMID 100");
}

#[test]
fn an_original_that_cannot_be_read_is_not_taken_for_gone() {
    let (lab, restore) = with_original(ADDRESS);
    lab.hook("guests/200", json!({ "node": "pve3" }));
    lab.set_online("pve3", false);
    lab.manifest(vm(&[&restore]));
    lab.apply("").exits(4).writes_nothing().says("VMID 200 cannot be read");
}

#[test]
fn an_original_that_returns_after_the_plan_stops_the_apply() {
    let (lab, restore) = with_original(ADDRESS);
    let archive = restore.split('\'').nth(1).unwrap();
    lab.delete(200);
    lab.manifest(vm(&[&restore, "pool: team"]) + "pool: { team: {} }");
    let hold = lab.hold("POST /pools", "after");
    let apply = lab.start_apply("").until(&hold);
    lab.admin(&format!("POST /nodes/pve1/qemu vmid=200 archive={archive}"));
    hold.release();
    apply.finish().exits(1).says("twin of VMID 200");
    assert_eq!(lab.vmids(), [200]);
}

#[test]
fn drives_that_still_name_the_originals_volumes_are_not_inherited() {
    let seed = "cloud_init: { user_data: '#cloud-config', iso_storage: shared }";
    let lab = Lab::applied(vm(&[DISK, NIC, seed, "state: stopped"]));
    lab.add_file("iso", "setup.iso");
    lab.configure(104, "efidisk0=local-lvm:1 scsi1=local-lvm:1,backup=0 sata0=shared:iso/setup.iso,media=cdrom");
    let restore = back_up(&lab, 104, "shared");
    lab.configure(104, "delete=sata0");
    lab.admin("DELETE /nodes/pve1/storage/shared/content/shared:iso/setup.iso");
    lab.manifest(lab.read("cluster.yaml") + &format!("  copy: {{ vmid: 105, {restore} }}\n"));
    let volumes = lab.volumes().len();
    lab.converge().leaves_alone(104);
    assert_eq!(["efidisk0", "scsi1", "sata0", "ide2", "unused0"].map(|slot| lab.config(105, slot)), [""; 5]);
    assert_eq!((lab.status(105).as_str(), lab.volumes().len()), ("running", volumes + 1));
}

#[test]
fn the_archive_of_a_vm_template_gives_a_vm() {
    let lab = Lab::new();
    lab.add_template("local-lvm", "");
    lab.manifest(vm(&[&back_up(&lab, 9000, "shared")]));
    lab.converge();
    assert_eq!([lab.status(104), lab.volume(104, "scsi0")], ["running", "local-lvm:vm-104-disk-0"]);
}

#[test]
fn a_guest_goes_to_the_node_that_has_its_archive() {
    let lab = Lab::new();
    lab.create_vm(200, &format!("{ORIGINAL} memory=65536"));
    let restore = back_up(&lab, 200, "local");
    lab.manifest(vm(&[&restore]).replace("pve1", "pve2"));
    lab.rejects_at("restore:").says("is not on node pve2").says("it is on pve1");
    lab.manifest(block("vm", "web", &["vmid: 104", &restore]));
    lab.converge();
    assert_eq!(lab.node(104), "pve1");
}

#[test]
fn what_proxmox_would_refuse_is_refused_at_plan() {
    let lab = Lab::new();
    lab.admin("POST /storage storage=old type=lvmthin vgname=old thinpool=data content=images");
    lab.create_vm(200, "bios=ovmf efidisk0=old:1,efitype=4m scsi0=old:8");
    let restore = back_up(&lab, 200, "shared");
    lab.delete(200);
    lab.admin("DELETE /storage/old");
    let moved = "disks: { scsi0: { storage: shared } }";
    for (manifest, complaint) in [
        (vm(&["restore: backup.vma"]), "STORAGE:backup/NAME"),
        (vm(&[&restore, "clone: { vmid: 9000 }"]), "either `clone` or `restore`"),
        (container(&[&restore]), "cannot have `ostemplate`"),
        (vm(&[&restore.replace("-200-", "-201-")]), "is not on node pve1"),
        (vm(&[&restore.replace("shared", "local-lvm")]), "does not take `backup`"),
        (block("container", "dns", &[&restore]), "holds a VM"),
        (vm(&[&restore]), "declare its `storage`"),
        (vm(&[&restore, &moved.replace("scsi0:", "scsi1: { size: 1G }, scsi0:")]), "`disks.scsi1` is new"),
        (vm(&[&restore, &moved.replace("scsi0:", "efidisk0: { efitype: 2m }, scsi0:")]), "cannot be changed"),
    ] {
        lab.manifest(manifest);
        lab.apply("").exits(1).writes_nothing().says(complaint).says("cluster.yaml:");
    }
    lab.manifest(vm(&[&restore, moved]));
    lab.converge();
    assert!(["scsi0", "efidisk0"].iter().all(|slot| lab.volume(104, slot).starts_with("shared:104/")));
}

#[test]
fn reading_the_archive_takes_the_right_to_back_up_its_guest() {
    let (lab, restore) = with_original("");
    lab.manifest(vm(&[&restore]));
    let grants = [("/vms/104", "PVEVMAdmin"), ("/storage", "PVEDatastoreAdmin"), ("/sdn", "PVESDNUser")];
    lab.set_env("PXCTL_TOKEN", &lab.token_with(&grants));
    lab.rejects_at("restore:").says("lacks VM.Backup");
}

#[test]
fn the_archive_matters_only_at_creation_unless_it_is_to_replace_the_guest() {
    let (lab, first) = with_original("");
    lab.manifest(vm(&[&first]));
    lab.converge();
    let (mac, second) = (lab.property(104, "net0", "virtio"), back_up(&lab, 200, "shared"));
    lab.admin(&format!("DELETE /nodes/pve1/storage/shared/content/{}", first.split('\'').nth(1).unwrap()));
    lab.assert_settled();
    lab.hook("guests/104", json!({ "write": "its own" }));
    lab.manifest(vm(&[&second]));
    lab.plan().notes("vm.web", "matters only at creation");

    lab.manifest(vm(&[&second.replace("-200-", "-201-"), "lifecycle: { replace_on: [restore] }"]));
    lab.apply("--allow-destroy 104").exits(1).writes_nothing();
    lab.edit("-201-", "-200-");
    lab.refuses("");
    lab.converge_with("--allow-destroy 104");
    assert_eq!((data(&lab, 104, "scsi0"), lab.property(104, "net0", "virtio")), (json!("saved"), mac));
}

#[test]
fn a_restore_that_fails_leaves_no_guest_behind() {
    let (lab, restore) = with_original("");
    lab.manifest(block("vm", "web", &[&restore]));
    lab.fault("POST /qemu$", json!({ "effect": "fail_task", "message": "short vma extent" }));
    lab.apply("").exits(1).says("short vma extent");
    assert_eq!(lab.vmids(), [200]);
    lab.converge();
    assert_eq!(lab.vmids(), [100, 200]);
}

#[test]
fn a_run_that_is_killed_in_a_restore_is_finished_by_the_next() {
    for fails in [false, true] {
        let (lab, restore) = with_original("");
        lab.manifest(block("vm", "web", &[&restore]));
        if fails {
            lab.fault("POST /qemu$", json!({ "effect": "fail_task" }));
        }
        let hold = lab.hold("POST /qemu$", "task");
        lab.start_apply("").until(&hold).kill();
        assert_eq!(lab.guest(100)["config"], json!({ "memory": "128" }));
        hold.release();
        lab.converge();
        assert_eq!((lab.vmids(), lab.volumes().len()), (vec![100, 200], 2));
        assert_eq!((data(&lab, 100, "scsi0"), lab.status(100)), (json!("saved"), "running".to_owned()));
    }
}

#[test]
fn a_destroy_removes_what_a_killed_run_and_a_failed_restore_have_left() {
    let (lab, restore) = with_original("");
    lab.manifest(vm(&[&restore]));
    lab.fault("POST /qemu$", json!({ "effect": "fail_task" }));
    let hold = lab.hold("POST /qemu$", "task");
    lab.start_apply("").until(&hold).kill();
    hold.release();
    lab.pxctl("destroy --yes").exits(0);
    assert_eq!(lab.vmids(), [200]);
}
