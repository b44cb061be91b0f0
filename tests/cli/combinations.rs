//! Options that Proxmox refuses together, when they are written or when the guest starts, are refused by the plan.

use crate::support::*;

const SCSI: &str = "disks: { scsi0: { storage: local-lvm, size: 8G, ";

#[test]
fn what_proxmox_would_not_write_is_refused() {
    let disk = |options: &str| format!("{SCSI}{options} }} }}");
    in_parallel(
        &[
            (disk("mbps: 1, mbps_rd: 1"), "not both"),
            (disk("iops: 1, iops_wr: 1"), "not both"),
            (disk("mbps_max: 5"), "needs `mbps`"),
            (disk("iops_max_length: 5"), "needs `iops_max`"),
            (disk("bps: 1048576, mbps: 1"), "cannot have `bps` too"),
            ("disks: { virtio0: { cdrom: none } }".into(), "cannot hold a CD-ROM"),
            ("machine: { type: pc, viommu: intel }".into(), "needs the machine type q35"),
            ("machine: { type: q35, aw_bits: 39 }".into(), "needs a `viommu`"),
            ("vga: { type: none, clipboard: vnc }".into(), "no `clipboard`"),
            ("cpu: { cputype: host, flags: [+avx512] }".into(), "a flag that Proxmox lets a VM set"),
            (r#"devices: { hostpci0: { mapping: gpu, mdev: "two\nlines" } }"#.into(), "one line"),
            ("disks: { efidisk0: { storage: local-lvm, ms_cert: 2023k } }".into(), "needs `pre_enrolled_keys`"),
            ("disks: { efidisk0: { storage: local-lvm, pre_enrolled_keys: true, ms_cert: 2023w } }".into(), "2023k"),
            ("cpu: nonsense".into(), "no CPU model `nonsense`"),
            ("boot: { legacy: c, order: [net0] }".into(), "would drop `legacy`"),
        ],
        |(attribute, says)| _ = Lab::with(vm(&["state: stopped", attribute])).rejects_at(attribute).says(says),
    );
}

#[test]
fn what_could_not_start_is_refused_unless_it_stays_off() {
    in_parallel(
        &[
            ("hotplug: [memory]", "needs `numa: true`"),
            ("vcpus: 4", "more than `cores` times `sockets`"),
            ("vga: serial0", "needs `devices.serial0`"),
            ("networks: { net0: { bridge: vmbr0, mtu: 9000 } }", "more than the 1500 of vmbr0"),
            ("networks: { net0: { bridge: vmbr0, mtu: 100 } }", "at least 576"),
            (&format!("{SCSI}aio: native, cache: writeback }} }}"), "needs a `cache` of none"),
        ],
        |(attribute, says)| {
            let lab = Lab::with(vm(&["state: running", attribute]));
            lab.rejects_at(attribute).says(says);
            lab.edit("state: running", "state: stopped");
            lab.converge();
        },
    );
}

#[test]
fn a_running_vm_is_not_given_what_it_could_not_start_with() {
    let lab = Lab::applied(vm(&[DISK, "cores: 4", "vcpus: 4", "state: running"]));
    lab.edit("cores: 4", "cores: 2");
    lab.rejects_at("cores: 2").says("could not start");
    lab.apply("--restart 104").exits(1).writes_nothing();
}

#[test]
fn a_fault_that_a_vm_has_already_stops_only_its_start() {
    let lab = Lab::applied(vm(&[DISK, "state: stopped", "description: one"]));
    lab.configure(104, "hotplug=memory");
    lab.edit("one", "two");
    lab.converge();
    lab.edit("state: stopped", "state: running");
    lab.rejects_at("state: running").says("needs `numa: true`");
}

#[test]
fn a_limit_set_by_hand_counts() {
    let lab = Lab::applied(vm(&[DISK, "state: stopped"]));
    lab.configure(104, &format!("scsi0={},mbps=10", lab.volume(104, "scsi0")));
    lab.edit("size: 8G", "size: 8G, mbps_rd: 5");
    lab.rejects_at("mbps_rd").says("not both");
}

#[test]
fn a_legacy_boot_order_cannot_join_an_order() {
    let lab = Lab::applied(vm(&[DISK, "state: stopped"]));
    lab.edit("state: stopped", "state: stopped\n    boot: { legacy: c }");
    lab.rejects_at("legacy").says("would drop `legacy`");
}

#[test]
fn a_container_is_held_to_its_own_rules() {
    for (attribute, says) in [
        ("networks: { net0: { bridge: vmbr0, mtu: 9000 } }", "more than the 1500 of vmbr0"),
        ("networks: { net0: { bridge: vmbr0, host_managed: true, ip6: auto } }", "cannot have `ip6: auto`"),
        ("timezone: Mars/Base", "no such time zone"),
    ] {
        Lab::with(container(&[ROOTFS, "state: stopped", attribute])).rejects_at(attribute).says(says);
    }
}

#[test]
fn a_token_cannot_edit_a_slot_that_holds_hardware_of_the_host() {
    let devices = "devices: { hostpci0: { host: '0000:01:00' } }";
    let lab = Lab::with(vm(&["state: stopped", "disks: { scsi1: { volume: /dev/disk/by-id/ata-1 } }", devices]));
    lab.log_in_as_root();
    lab.converge();
    lab.connect_to(&lab);
    lab.edit("ata-1", "ata-1, backup: true, serial: ABC");
    lab.rejects_at("serial").says("only root@pam");
    lab.edit(", backup: true, serial: ABC", "");
    lab.edit("'0000:01:00'", "'0000:01:00', rombar: false");
    lab.rejects_at("rombar").says("only root@pam");
}
