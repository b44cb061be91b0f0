//! Templates and clones.

use crate::support::*;

const CLONE: &str = "clone: { vmid: 9000 }";

/// A lab with the template 9000 on that storage.
fn with_template(storage: &str, manifest: impl AsRef<str>) -> Lab {
    let lab = Lab::with(manifest);
    lab.add_template(storage, "");
    lab
}

#[test]
fn a_clone_inherits_all_that_is_unstated() {
    for major in [8, 9] {
        let lab = Lab::on(major);
        let options =
            "machine=q35 bios=ovmf efidisk0=local-lvm:1 scsihw=pvscsi cpu=host,flags=+aes cores=4 ostype=win11";
        lab.add_template("local-lvm", options);
        lab.manifest(vm(&["clone: { name: golden }", "name: site", "networks: { net0: { tag: 20 } }"]));
        let run = lab.converge();
        assert!(run.writes_to("/clone")[0].param("description").unwrap().contains("<!-- pxctl"));
        for option in ["machine", "bios", "scsihw", "cpu", "cores", "ostype", "boot", "unused0"] {
            assert_eq!(lab.config(104, option), lab.config(9000, option), "{option}");
        }
        assert_eq!(["bridge", "firewall", "tag"].map(|key| lab.property(104, "net0", key)), ["vmbr0", "1", "20"]);
        assert!(lab.config(104, "net0").starts_with("e1000="));
        assert!(lab.volume(104, "scsi0").starts_with("local-lvm:vm-104-"));
        assert_eq!([lab.property(104, "scsi0", "discard"), lab.status(104)], ["on", "running"]);
    }
}

#[test]
fn a_clone_is_complete_before_its_first_start() {
    let disks = "disks: { scsi0: { size: 20G }, scsi1: { storage: shared, size: 1G } }";
    let lab = with_template("local-lvm", vm(&["clone: { vmid: 9000, storage: shared }", "cores: 2", disks]));
    assert_eq!(lab.converge().events_of(104), ["create", "start"]);
    assert_eq!([lab.config(104, "cores"), lab.property(104, "scsi0", "size")], ["2", "20G"]);
    assert!(["scsi0", "scsi1"].iter().all(|slot| lab.volume(104, slot).starts_with("shared:")));
    assert_eq!(lab.guest(104)["pending"], json!({}));
}

#[test]
fn a_clone_reaches_another_node_before_its_first_start() {
    for (storage, events) in [("local-lvm", &["create", "migrate", "start"][..]), ("shared", &["create", "start"])] {
        let lab = with_template(storage, vm(&[CLONE]).replace("pve1", "pve3"));
        let run = lab.converge();
        assert_eq!(run.events_of(104), events);
        assert_eq!(run.events.last().unwrap().node, "pve3");
    }
}

#[test]
fn a_linked_clone_cannot_leave_local_storage() {
    let lab = with_template("local-lvm", vm(&["clone: { vmid: 9000, full: false }"]).replace("pve1", "pve2"));
    lab.apply("").exits(1).writes_nothing().says("linked").says("cluster.yaml:");
    lab.edit("pve2", "pve1");
    assert_ne!(lab.converge().writes_to("/clone")[0].param("full"), Some("1"));
    assert_eq!(lab.status(104), "running");
}

#[test]
fn a_linked_clone_is_refused_on_a_storage_that_cannot_make_one() {
    let lab = Lab::with(vm(&["clone: { vmid: 9000, full: false }"]));
    lab.admin("POST /storage storage=thick type=lvm vgname=data content=images");
    lab.add_template("thick", "");
    lab.rejects_at("clone:").says("scsi0 on a storage that cannot make linked clones");
    lab.edit("full: false", "full: true");
    lab.converge();
    assert!(lab.volume(104, "scsi0").starts_with("thick:"));
}

#[test]
fn a_clone_can_start_from_a_snapshot() {
    let lab = Lab::with(vm(&["clone: { vmid: 200, snapshot: before }"]));
    lab.create_vm(200, "cores=3 scsi0=local-lvm:1");
    lab.admin("POST /nodes/pve1/qemu/200/snapshot snapname=before");
    lab.configure(200, "cores=8");
    lab.converge();
    assert_eq!(lab.config(104, "cores"), "3");
}

#[test]
fn a_template_is_never_started_and_its_clones_wait_for_it_by_name() {
    let lab = Lab::with(
        vm(&["clone: { name: golden, full: false }"])
            + &format!("  golden: {{ vmid: 9000, node: pve1, template: true, {DISK} }}"),
    );
    assert_eq!(lab.converge().events_of(9000), ["create"]);
    assert_eq!([lab.config(9000, "template"), lab.marker(104, "address").unwrap()], ["1", "vm.web"]);
    lab.pxctl("destroy --yes").succeeds();
    assert!(lab.vmids().is_empty() && lab.volumes().is_empty());
}

#[test]
fn cloned_containers_get_their_mount_points() {
    let copies = "
  copy:
    count: 3
    vmid: ${201 + count.index}
    node: [pve1, pve2]
    clone: { vmid: 110 }
    disks: { mp0: { storage: local-lvm, size: 2G, mp: /data } }";
    let lab = Lab::applied(container(&[ROOTFS, "template: true"]) + copies);
    for vmid in 201..=203 {
        assert_eq!([lab.property(vmid, "mp0", "mp"), lab.property(vmid, "rootfs", "size")], ["/data", "4G"]);
        assert_eq!(lab.status(vmid), "running");
    }
}

#[test]
fn a_changed_or_vanished_source_does_not_rebuild_the_clone() {
    let lab = with_template("local-lvm", vm(&[CLONE]));
    lab.converge();
    lab.delete(9000);
    lab.assert_settled();
    lab.edit("9000", "9001");
    lab.plan().is(&[]).notes("vm.web", "clone");
}

#[test]
fn a_clone_made_by_hand_is_adopted_with_its_original_manifest() {
    let lab = with_template("local-lvm", vm(&[CLONE, "name: web", "lifecycle: { replace_on: [clone] }"]));
    lab.admin("POST /nodes/pve1/qemu/9000/clone newid=104 name=web full=1");
    lab.plan().is(&["adopt vm.web"]);
    assert_eq!(lab.converge_with("--adopt 104").disturbs_nothing().options_written(), ["description"]);
}

#[test]
fn thirty_clones_of_one_template_succeed_on_slow_storage() {
    let lab = with_template("shared", block("vm", "node", &["count: 30", CLONE]));
    // As on storage that takes half of Proxmox's lock wait for each volume.
    lab.hook("cluster", json!({ "storage_lock_ms": 100, "lock_wait_ms": 200 }));
    lab.converge_with("--parallelism 30");
    assert_eq!((lab.vmids().len(), lab.volumes().len()), (31, 31));
}

#[test]
fn a_lock_timeout_inside_a_task_is_retried() {
    for target in ["POST /clone$", "PUT /resize$", "POST /status/start$"] {
        let lab = with_template("shared", vm(&[CLONE, "disks: { scsi0: { size: 20G } }"]));
        let fault = lab.fault(target, json!({ "effect": "lock_timeout", "times": 2 }));
        lab.converge();
        assert!(fault.has_struck());
        assert_eq!([lab.property(104, "scsi0", "size"), lab.status(104)], ["20G", "running"]);
        assert_eq!(lab.volumes().len(), 2);
    }
}

#[test]
fn a_half_made_clone_is_finished_by_the_next_run() {
    for target in ["POST /clone$", "POST /migrate$", "PUT /resize$", "POST /status/start$"] {
        let lab =
            with_template("local-lvm", block("vm", "web", &["node: pve2", CLONE, "disks: { scsi0: { size: 20G } }"]));
        let task = lab.hold(target, "task");
        lab.start_apply("").until(&task).kill();
        task.release();
        lab.converge();
        assert_eq!(lab.vmids(), [100, 9000]);
        assert_eq!([lab.node(100), lab.property(100, "scsi0", "size"), lab.status(100)], ["pve2", "20G", "running"]);
    }
}

#[test]
fn a_vmid_taken_just_before_the_clone_is_left_alone() {
    let lab = with_template("local-lvm", vm(&[CLONE, "cores: 8"]));
    let clone = lab.hold("POST /clone$", "before");
    let apply = lab.start_apply("").until(&clone);
    lab.create_vm(104, "name=theirs scsi0=local-lvm:1");
    let before = lab.dump();
    clone.release();
    apply.finish().exits(3).leaves_alone(104);
    assert_eq!(lab.dump(), before);
}

/// A lab with the container template 9100 on that storage of pve1, and a manifest that clones it to 111 on pve2.
fn with_container_template(storage: &str, clone: &str) -> Lab {
    let lab = Lab::with(block("container", "copy", &["vmid: 111", "node: pve2", clone]));
    lab.add_ostemplate();
    lab.admin(&format!("POST /nodes/pve1/lxc vmid=9100 ostemplate={OSTEMPLATE} rootfs={storage}:4 unprivileged=1"));
    lab.admin("POST /nodes/pve1/lxc/9100/template");
    lab
}

#[test]
fn a_cloned_container_reaches_another_node_before_its_first_start() {
    for (storage, events) in [("local-lvm", &["create", "migrate", "start"][..]), ("shared", &["create", "start"])] {
        let lab = with_container_template(storage, "clone: { vmid: 9100 }");
        assert_eq!(lab.converge().events_of(111), events);
        assert_eq!([lab.node(111), lab.status(111)], ["pve2", "running"]);
        let volume = lab.volume(111, "rootfs");
        assert!(volume.starts_with(storage) && !volume.contains("base-"), "{volume}");
    }
}

#[test]
fn a_linked_container_cannot_leave_local_storage() {
    let lab = with_container_template("local-lvm", "clone: { vmid: 9100, full: false }");
    lab.rejects_at("clone").says("linked");
    lab.edit("pve2", "pve1");
    assert_eq!(lab.converge().writes_to("/clone")[0].param("full"), Some("0"));
    assert_eq!([lab.node(111), lab.status(111)], ["pve1", "running"]);
}

#[test]
fn a_guest_that_names_a_missing_mapping_is_refused_at_plan() {
    for device in ["hostpci0: { mapping: gone }", "usb0: { mapping: gone }", "virtiofs0: { dirid: gone }"] {
        let lab = with_template("local-lvm", vm(&[CLONE, &format!("devices: {{ {device} }}")]));
        lab.rejects_at("gone").says("mapping `gone`");
    }
}
