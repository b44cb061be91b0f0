//! `--yes` alone cuts no running guest off, and leaves none less protected.

use crate::support::*;

const VM_DEVICES: &str = "disks: { scsi0: { storage: local-lvm, size: 1G }, scsi1: { storage: local-lvm, size: 2G } }
    networks: { net0: { bridge: vmbr0, tag: 5, firewall: true }, net1: { bridge: vmbr0, trunks: [7, 8] } }";
const CONTAINER_DEVICES: &str =
    "disks: { rootfs: { storage: local-lvm, size: 1G }, mp0: { storage: local-lvm, size: 2G, mp: /data, backup: true } }
    networks: { net0: { bridge: vmbr0, tag: 5, firewall: true, ip: dhcp }, net1: { bridge: vmbr0, trunks: [7, 8] } }";
const REST: &str = "interface: { vmbr1: { node: pve1, type: bridge } }
volume: { spare: { node: pve1, storage: local-lvm, vmid: 9999, size: 1G } }\n";
const FIREWALL: &str = "protection: true
    firewall: { enable: true, ipfilter: true, policy_out: DROP, rules: [{ type: in, action: ACCEPT, proto: tcp }] }";

/// A guest's address, VMID and manifest.
type Guest = (&'static str, u32, String);

fn guests(more: &str) -> [Guest; 2] {
    [
        ("vm.web", 104, vm(&[VM_DEVICES, more]) + REST),
        ("container.dns", 110, container(&[CONTAINER_DEVICES, more]) + REST),
    ]
}

/// Makes each edit that fits the guest, and takes it back. Only `flag` allows it, and nothing is restarted.
fn each_needs(flag: &str, (address, vmid, manifest): &Guest, edits: &[(&str, &str)]) {
    let (lab, consent) = (Lab::applied(manifest), format!("{flag} {vmid}"));
    for (old, new) in edits.iter().filter(|(old, _)| manifest.contains(old)) {
        lab.edit(old, new);
        lab.plan().needs(address, &[&consent]);
        lab.refuses("");
        assert!(!lab.converge_with(&consent).disturbs_nothing().writes().is_empty(), "{old}");
        lab.manifest(manifest);
        lab.converge_with(&format!("--restart {vmid}")).disturbs_nothing();
    }
}

const UNPLUGGING: &[(&str, &str)] = &[
    (", net1: { bridge: vmbr0, trunks: [7, 8] }", ""),
    ("tag: 5", "tag: 5, link_down: true"),
    ("bridge: vmbr0, tag", "bridge: vmbr1, tag"),
    ("tag: 5", "tag: 6"),
    ("tag: 5, ", ""),
    (", ip: dhcp", ""),
    (", scsi1: { storage: local-lvm, size: 2G }", ""),
];

#[test]
fn unplugging_needs_consent_and_no_restart() {
    in_parallel(&guests("state: running"), |guest| each_needs("--restart", guest, UNPLUGGING));
}

#[test]
fn a_disk_swap_a_narrower_trunk_and_another_mac_need_consent_and_no_restart() {
    let [(_, _, manifest), _] = guests("");
    let lab = Lab::applied(manifest);
    for (old, new) in [
        ("[7, 8]", "[7]"),
        ("tag: 5", "tag: 5, mac: '02:00:00:00:00:01'"),
        ("storage: local-lvm, size: 2G", "volume: '${volume.spare.volid}'"),
    ] {
        lab.edit(old, new);
        lab.refuses("").says("--restart 104");
        lab.converge_with("--restart 104").disturbs_nothing();
    }
    assert_eq!(lab.volume(104, "scsi1"), "local-lvm:vm-9999-spare");
}

#[test]
fn a_nic_that_is_in_the_boot_order_is_unplugged_without_a_restart() {
    for rest in [DISK, "cores: 1"] {
        let lab = Lab::applied(vm(&[rest, NIC]));
        assert!(lab.config(104, "boot").contains("net0"));
        lab.manifest(vm(&[rest]));
        lab.converge_with("--restart 104").disturbs_nothing();
        assert_eq!(lab.config(104, "net0"), "");
        lab.converge_with("--restart 104").writes_nothing();
    }
}

#[test]
fn unplugging_takes_no_right_to_power_the_guest() {
    let lab = Lab::applied(vm(&[DISK, NIC]));
    lab.admin("POST /access/roles roleid=Cabling privs=VM.Audit,VM.Config.Network,SDN.Use");
    lab.set_env("PXCTL_TOKEN", &lab.token_with(&[("/", "Cabling")]));
    lab.edit("vmbr0", "vmbr0, link_down: true");
    lab.converge_with("--restart 104").disturbs_nothing();
    assert_eq!(lab.property(104, "net0", "link_down"), "1");
}

#[test]
fn a_stopped_guest_is_unplugged_without_consent() {
    for (_, _, manifest) in guests("state: stopped") {
        let lab = Lab::applied(manifest);
        lab.edit(", net1: { bridge: vmbr0, trunks: [7, 8] }", "");
        lab.edit("tag: 5", "tag: 6, link_down: true");
        lab.converge().disturbs_nothing();
    }
}

#[test]
fn what_cuts_nothing_off_needs_no_consent() {
    let [(_, _, manifest), _] = guests("hotplug: [network]");
    let lab = Lab::applied(manifest.replace("tag: 5", "tag: 5, link_down: true"));
    for (old, new) in [
        ("tag: 5", "tag: 6"),
        ("link_down: true", "rate: 10"),
        ("[7, 8] }", "[7, 8, 9] }, net2: { bridge: vmbr1 }"),
        // It stays in until the next restart.
        (", scsi1: { storage: local-lvm, size: 2G }", ""),
    ] {
        lab.edit(old, new);
        lab.converge().disturbs_nothing();
    }
    assert_eq!(lab.guest(104)["pending_delete"], json!(["scsi1"]));
}

const WEAKENING: &[(&str, &str)] = &[
    ("enable: true", "enable: false"),
    ("enable: true, ", ""),
    ("ipfilter: true", "ipfilter: true, macfilter: false"),
    ("ipfilter: true, ", ""),
    ("policy_out: DROP", "policy_out: DROP, policy_in: ACCEPT"),
    ("policy_out: DROP, ", ""),
    ("[{ type: in, action: ACCEPT, proto: tcp }]", "[]"),
    (", firewall: true", ""),
    ("protection: true", "protection: false"),
    ("protection: true", ""),
    ("size: 2G }", "size: 2G, backup: false }"),
    ("size: 2G }", "size: 2G, replicate: false }"),
];

#[test]
fn weakening_a_protection_needs_consent() {
    in_parallel(&guests(FIREWALL), |guest| each_needs("--allow-destroy", guest, WEAKENING));
}

#[test]
fn a_mount_leaves_the_backups_only_with_consent() {
    let [_, guest] = guests("state: stopped");
    each_needs("--allow-destroy", &guest, &[(", backup: true", ""), ("backup: true", "backup: false")]);
}

#[test]
fn a_clone_sheds_its_sources_protections_without_consent_even_after_a_kill() {
    let lab = Lab::with(vm(&[
        "clone: { vmid: 9000 }",
        "networks: { net0: { firewall: false } }",
        "disks: { scsi0: { backup: false } }",
    ]));
    lab.add_template("local-lvm", "");
    lab.start_apply("").until(&lab.hold("POST /clone$", "after")).kill();
    lab.converge();
    assert_eq!([lab.property(104, "net0", "firewall"), lab.property(104, "scsi0", "backup")], ["0", "0"]);
}
