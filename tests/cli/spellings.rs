//! Values that Proxmox respells, mangles or ignores, and the forms that its web UI reads.

use crate::support::*;

#[test]
fn a_limit_in_bytes_is_a_real_limit() {
    let lab = Lab::applied(vm(&["disks: { scsi0: { storage: local-lvm, size: 1G, bps_rd: 1048576, bps_wr: 100 } }"]));
    assert_eq!([lab.property(104, "scsi0", "mbps_rd"), lab.property(104, "scsi0", "mbps_wr")], ["1", "0.001"]);
}

#[test]
fn smbios_takes_plain_text_and_keeps_its_uuid() {
    let lab = Lab::applied(vm(&["smbios1: { serial: 'ds=nocloud;s=a, b' }", "state: stopped"]));
    let uuid = lab.property(104, "smbios1", "uuid");
    assert_eq!(uuid.len(), 36);
    assert_eq!(lab.config(104, "smbios1"), format!("uuid={uuid},serial=ZHM9bm9jbG91ZDtzPWEsIGI=,base64=1"));

    lab.configure(104, &format!("smbios1=uuid={uuid},sku=plain"));
    lab.edit("'ds=nocloud;s=a, b'", "d2ViLTE=, base64: true");
    lab.converge();
    assert_eq!(lab.config(104, "smbios1"), format!("uuid={uuid},sku=cGxhaW4=,serial=d2ViLTE=,base64=1"));
    lab.run("export vm 104").says("serial: web-1").says("sku: plain").never_says("base64");
}

#[test]
fn cpu_flags_come_with_the_model_that_the_vm_has_by_default() {
    let lab = Lab::applied(vm(&["state: stopped"]));
    lab.configure(104, "delete=cpu");
    lab.edit("state: stopped", "state: stopped\n    cpu: { flags: [+aes] }");
    lab.converge();
    assert_eq!(lab.config(104, "cpu"), "kvm64,flags=+aes");
}

#[test]
fn values_are_written_as_the_web_ui_reads_them() {
    let devices = "devices: { rng0: { source: /dev/urandom }, usb0: { host: spice } }";
    let lab = Lab::applied(vm(&["startup: { order: 3, up: 30 }", devices]));
    let written = ["startup", "rng0", "usb0"].map(|option| lab.config(104, option));
    assert_eq!(written, ["order=3,up=30", "source=/dev/urandom", "host=spice"]);
}

#[test]
fn tags_follow_the_clusters_style() {
    let lab = Lab::applied(vm(&["tags: [web, Prod, prod]"]));
    assert_eq!(lab.config(104, "tags"), "prod;web");
    lab.admin("PUT /cluster/options tag-style=ordering=config");
    lab.converge();
    assert_eq!(lab.config(104, "tags"), "web;prod");
    lab.admin("PUT /cluster/options tag-style=case-sensitive=1");
    lab.converge();
    assert_eq!(lab.config(104, "tags"), "Prod;prod;web");
}

#[test]
fn a_registered_tag_takes_its_privilege() {
    let lab = Lab::applied(vm(&["tags: [web]"]));
    lab.admin("PUT /cluster/options registered-tags=backup");
    lab.set_env("PXCTL_TOKEN", &lab.token_with(&[("/", "PVEVMAdmin"), ("/", "PVEAuditor")]));
    lab.edit("[web]", "[web, backup]");
    lab.rejects_at("tags").says("Sys.Modify");
    lab.edit("backup", "other");
    lab.converge();
}

#[test]
fn a_containers_pending_option_can_be_taken_back() {
    let lab = Lab::applied(container(&[ROOTFS]));
    lab.manifest(container(&[ROOTFS, "features: { nesting: true }", "nameserver: [192.0.2.1]"]));
    lab.converge();
    assert_eq!(lab.pending(110, "features"), "nesting=1");
    lab.manifest(container(&[ROOTFS]));
    lab.converge().disturbs_nothing();
    assert_eq!([lab.pending(110, "features"), lab.pending(110, "nameserver")], ["", ""]);
}

#[test]
fn a_pending_cd_drive_is_taken_back_with_its_place_in_the_boot_order() {
    let lab = Lab::applied(vm(&[DISK]));
    lab.edit("8G }", "8G }, ide2: { cdrom: none }");
    lab.converge();
    assert!(lab.pending(104, "boot").ends_with("ide2"));
    lab.manifest(vm(&[DISK]));
    lab.converge();
    assert_eq!([lab.pending(104, "ide2"), lab.pending(104, "boot")], ["", ""]);
}

#[test]
fn swapping_a_cd_leaves_the_boot_order_as_it_is() {
    for state in ["state: running", "state: stopped"] {
        let disks = "disks: { scsi0: { storage: local-lvm, size: 8G }, ide2: { cdrom: none } }";
        let lab = Lab::applied(vm(&[disks, "state: stopped"]));
        lab.add_file("iso", "tools.iso");
        lab.configure(104, "boot=order=scsi0");
        lab.edit("state: stopped", state);
        lab.converge();
        lab.edit("cdrom: none", "cdrom: 'shared:iso/tools.iso'");
        lab.converge();
        assert_eq!([lab.config(104, "boot"), lab.pending(104, "boot")], ["order=scsi0", ""], "{state}");
    }
}

#[test]
fn a_disk_grows_under_a_pending_option() {
    let lab = Lab::applied(vm(&[DISK]));
    lab.edit("size: 8G", "size: 8G, cache: writeback");
    lab.converge();
    lab.edit("8G", "16G");
    lab.converge().disturbs_nothing();
    let pending = lab.pending(104, "scsi0");
    assert!(pending.contains("cache=writeback") && pending.contains("size=16G"), "{pending}");
}

#[test]
fn what_proxmox_holds_back_is_labelled_so() {
    let options = ["numa: true", "memory: 1G", "hotplug: [disk, memory]", "agent: { enabled: true }"];
    let lab = Lab::applied(vm(&[&[DISK], &options[..]].concat()));
    lab.edit("[disk, memory]", "[disk, memory, network]");
    lab.edit("enabled: true", "enabled: true, freeze_fs_on_backup: false");
    lab.plan().impact("vm.web", "hotplug", "restart").impact("vm.web", "agent.freeze_fs_on_backup", "restart");
    lab.converge();
}

#[test]
fn a_disk_becomes_a_cd_drive_only_while_the_vm_is_down() {
    let lab = Lab::applied(vm(&[
        "disks: { scsi0: { storage: local-lvm, size: 8G }, scsi1: { storage: local-lvm, size: 1G } }",
    ]));
    lab.edit("scsi1: { storage: local-lvm, size: 1G }", "scsi1: { cdrom: none }");
    lab.needs_consent(&["--restart 104"]);
    assert_eq!([lab.property(104, "scsi1", "media"), lab.status(104)], ["cdrom", "running"]);
}

#[test]
fn a_clone_gets_its_cloud_init_drive_in_the_declared_slot() {
    let lab = Lab::with(vm(&["clone: { vmid: 9000 }", "cloud_init: { user: ops, slot: scsi5 }"]));
    lab.add_template("local-lvm", "ide2=local-lvm:cloudinit");
    lab.converge();
    assert_eq!([lab.config(104, "ide2"), lab.volume(104, "scsi5")], ["", "local-lvm:vm-104-cloudinit"]);
}

#[test]
fn the_newer_options_can_be_declared() {
    let mount =
        "mp0: { storage: local-lvm, size: 1G, mp: /data, keepattrs: true, idmap: ['u:0:1000:1', 'g:0:1000:1'] }";
    let disks = format!("disks: {{ rootfs: {{ storage: local-lvm, size: 2G }}, {mount} }}");
    let lab = Lab::applied(container(&[&disks, "env: ['GREETING=a b, c', 'EMPTY=']"]));
    assert_eq!(lab.config(110, "env"), "GREETING=a b, c\0EMPTY=");
    assert_eq!(lab.property(110, "mp0", "idmap"), "u:0:1000:1;g:0:1000:1");

    let lab = Lab::with(vm(&[
        "state: stopped",
        "cpu: { cputype: host, level: 30 }",
        "machine: { type: q35, viommu: intel, aw_bits: 48 }",
        "disks: { efidisk0: { storage: local-lvm, pre_enrolled_keys: true, ms_cert: 2023k } }",
        "devices: { hostpci0: { host: '0000:01:00', driver: keep } }",
    ]));
    lab.log_in_as_root();
    lab.converge();
    let keys = [("cpu", "level"), ("machine", "aw-bits"), ("efidisk0", "ms-cert"), ("hostpci0", "driver")];
    assert_eq!(keys.map(|(option, key)| lab.property(104, option, key)), ["30", "48", "2023k", "keep"]);
}

#[test]
fn text_that_proxmox_would_garble_is_refused() {
    Lab::with(vm(&["cloud_init: { user: 日本 }"])).rejects_at("日本").says("beyond Latin-1");
    Lab::with(container(&[ROOTFS, "features: { mount: [grüße] }"])).rejects_at("grüße");
    let lab =
        Lab::applied(vm(&["description: Grüße 日本", "smbios1: { product: 日本 }", "cloud_init: { user: müller }"]));
    assert!(lab.config(104, "description").starts_with("Grüße 日本"));
}
