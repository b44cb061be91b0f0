//! A network change needs `--restart` if it would cut off a running guest or a node's management, and only then.

use crate::networks::{guest_on, running, staged};
use crate::support::*;

const NETWORKS: &str = "interface:
  bond0: { node: pve1, type: bond, slaves: [eno2, eno3], bond_mode: active-backup }
  vmbr1: { node: pve1, type: bridge, bridge_ports: [bond0], bridge_vlan_aware: true, bridge_vids: [10, 20, 30] }
  uplink: { node: pve1, type: vlan, vlan_raw_device: eno4, vlan_id: 40 }
  vmbr2: { node: pve1, type: bridge, bridge_ports: [uplink], cidr: 198.51.100.1/24 }
  vmbr3: { node: pve1, type: bridge, cidr: 198.18.0.1/24 }
sdn_zone:
  campus: { type: vlan, bridge: vmbr1, nodes: [pve1] }
  wide: { type: vxlan, peers: [198.18.0.1, 198.18.0.2] }
  nat: { type: simple }
sdn_vnet:
  dmz: { zone: campus, tag: 30 }
  far: { zone: wide, tag: 700 }
  home: { zone: nat }
sdn_subnet:
  home: { vnet: home, cidr: 203.0.113.0/24, gateway: 203.0.113.1, snat: true }
";

/// VMID 200 is on a VLAN of vmbr1, 201 on vmbr2, and 202 to 204 on one vnet each.
fn estate() -> Lab {
    let lab = Lab::with(NETWORKS);
    let port = json!({ "type": "eth", "method": "manual" });
    lab.hook("cluster", json!({ "interfaces": { "pve1": { "eno3": port, "eno4": port, "eno5": port } } }));
    lab.converge();
    for (vmid, bridge) in (200..).zip(["vmbr1,tag=10", "vmbr2", "dmz", "far", "home"]) {
        lab.create_vm(vmid, &format!("net0=virtio,bridge={bridge} start=1"));
    }
    lab
}

/// Each edit, the object that it changes, and the guests that it cuts off.
const HARMFUL: &[(&str, &str, &str, &str)] = &[
    ("bridge_ports: [bond0], ", "", "interface.vmbr1", "VMID 200, VMID 202"),
    ("true, bridge_vids: [10, 20, 30]", "false", "interface.vmbr1", "VMID 200, VMID 202"),
    ("[10, 20, 30]", "[20, 30]", "interface.vmbr1", "VMID 200"),
    ("[10, 20, 30]", "[10, 20]", "interface.vmbr1", "VMID 202"),
    ("[eno2, eno3]", "[eno2]", "interface.bond0", "VMID 200, VMID 202"),
    ("active-backup", "802.3ad", "interface.bond0", "VMID 200, VMID 202"),
    ("vlan_id: 40", "vlan_id: 41", "interface.uplink", "VMID 201"),
    ("[uplink],", "[uplink], mtu: 1400,", "interface.vmbr2", "VMID 201"),
    ("[uplink],", "[uplink], autostart: false,", "interface.vmbr2", "VMID 201"),
    ("198.51.100.1/24", "198.51.100.2/24", "interface.vmbr2", "VMID 201"),
    ("198.18.0.1/24", "198.18.0.9/24", "interface.vmbr3", "VMID 203"),
    ("bridge: vmbr1", "bridge: vmbr0", "sdn_zone.campus", "VMID 202"),
    (", 198.18.0.2]", "]", "sdn_zone.wide", "VMID 203"),
    ("type: simple", "type: simple, nodes: [pve2]", "sdn_zone.nat", "VMID 204"),
    ("type: simple", "type: simple, mtu: 1400", "sdn_zone.nat", "VMID 204"),
    ("tag: 30", "tag: 20", "sdn_vnet.dmz", "VMID 202"),
    ("zone: campus", "zone: wide", "sdn_vnet.dmz", "VMID 202"),
    ("tag: 700", "tag: 700, isolate_ports: true", "sdn_vnet.far", "VMID 203"),
    ("113.1,", "113.2,", "sdn_subnet.home", "VMID 204"),
    (", snat: true", "", "sdn_subnet.home", "VMID 204"),
    ("0.113.", "0.114.", "sdn_subnet.home", "VMID 204"),
];

#[test]
fn a_change_under_a_running_guest_needs_consent_for_the_object_that_changes() {
    let lab = estate();
    for (old, new, address, guests) in HARMFUL {
        lab.manifest(NETWORKS.replace(old, new));
        lab.refuses("").says(&format!("cuts off {guests}\n")).says(&format!("--restart {address}"));
    }
    lab.manifest(NETWORKS);
    lab.refuses("--replace sdn_subnet.home").says("replacing sdn_subnet").says("--restart sdn_subnet.home");
    lab.edit("active-backup", "802.3ad");
    lab.edit("tag: 30", "tag: 20");
    lab.refuses("--restart interface.bond0");
    lab.converge_with("--restart interface.bond0 --restart sdn_vnet.dmz").disturbs_nothing();
    assert_eq!(running(&lab, "pve1", "bond0")["bond_mode"], "802.3ad");
}

#[test]
fn harmless_edits_and_changes_under_stopped_guests_need_nothing() {
    let lab = estate();
    for (old, new) in [
        ("[bond0],", "[bond0, eno5], comments: uplink, mtu: 1500, cidr6: 'fd00:db8::1/64',"),
        ("[10, 20, 30]", "[10, 30-39]"),
        ("tag: 30", "tag: 30, alias: front"),
        ("198.18.0.2]", "198.18.0.2, 198.18.0.3]"),
        ("type: simple", "type: simple, nodes: [pve1]"),
        ("snat: true", "snat: true, dhcp_dns_server: 203.0.113.53"),
    ] {
        lab.edit(old, new);
    }
    lab.converge();
    (200..205).for_each(|vmid| lab.power(vmid, "stop"));
    lab.admin("POST /nodes/pve2/qemu vmid=300 net0=virtio,bridge=vmbr0 start=1");
    for (old, new) in [("active-backup", "802.3ad"), ("tag: 30", "tag: 31"), ("113.1,", "113.2,")] {
        lab.edit(old, new);
    }
    lab.edit("simple, nodes: [pve1]", "simple, nodes: [pve2]");
    lab.converge();
}

#[test]
fn a_guest_that_starts_while_the_edit_is_being_staged_is_not_cut_off() {
    for (old, new, target) in [("active-backup", "802.3ad", "PUT /bond0$"), ("tag: 30", "tag: 20", "PUT /vnets/dmz$")] {
        let lab = estate();
        [200, 202].into_iter().for_each(|vmid| lab.power(vmid, "stop"));
        let before = lab.dump();
        lab.edit(old, new);
        let hold = lab.hold(target, "after");
        let apply = lab.start_apply("").until(&hold);
        lab.power(202, "start");
        hold.release();
        apply.finish().exits(3).says("cuts off VMID 202");
        let after = lab.dump();
        assert_eq!((&after["networks"], &after["sdn"]), (&before["networks"], &before["sdn"]));
    }
}

#[test]
fn a_guest_that_starts_after_a_kill_is_not_cut_off_by_what_was_left_staged() {
    for (old, new, target) in [("active-backup", "802.3ad", "PUT /bond0$"), ("tag: 30", "tag: 20", "PUT /vnets/dmz$")] {
        let lab = estate();
        [200, 202].into_iter().for_each(|vmid| lab.power(vmid, "stop"));
        lab.edit(old, new);
        let hold = lab.hold(target, "after");
        lab.start_apply("").until(&hold).kill();
        hold.release();
        lab.power(202, "start");
        lab.refuses("").says("cuts off VMID 202");
        lab.power(202, "stop");
        lab.converge();
        assert!(staged(&lab, "pve1").is_null());
    }
}

#[test]
fn guests_that_the_same_apply_starts_or_destroys_do_not_count() {
    let lab = estate();
    (200..205).for_each(|vmid| lab.delete(vmid));
    let guest = guest_on("vmbr1").replace("vmid: 104, ", "");
    lab.manifest(NETWORKS.replace("active-backup", "802.3ad") + &guest);
    let hold = lab.hold("PUT /bond0$", "before");
    let apply = lab.start_apply("").until(&hold);
    poll(|| (lab.guest(100)["status"] == "running").then_some(())).unwrap();
    hold.release();
    apply.finish().succeeds();
    lab.manifest(NETWORKS);
    lab.converge_with("--allow-destroy 100");
    assert_eq!(running(&lab, "pve1", "bond0")["bond_mode"], "active-backup");
}

#[test]
fn a_bridge_that_hands_its_port_to_its_successor_cuts_off_the_guests_that_have_yet_to_move() {
    let manifest =
        format!("interface:\n  vmbr1: {{ node: pve1, type: bridge, bridge_ports: [eno2] }}\n{}", guest_on("vmbr1"));
    let lab = Lab::applied(&manifest);
    lab.manifest(manifest.replace("vmbr1", "vmbr2"));
    lab.refuses("").says("removing vmbr1 cuts off VMID 104");
}

#[test]
fn guests_that_cannot_be_seen_are_not_taken_for_none() {
    let lab = estate();
    lab.admin("POST /access/roles roleid=net privs=Sys.Audit,Sys.Modify,SDN.Audit,SDN.Allocate");
    lab.set_env("PXCTL_TOKEN", &lab.token_with(&[("/", "net")]));
    lab.edit("active-backup", "802.3ad");
    lab.refuses("").says("cannot see").says("--restart interface.bond0");
}

#[test]
fn whatever_a_node_is_managed_through_needs_consent() {
    let lab = Lab::with(NOTHING);
    let cluster_link = json!({ "type": "eth", "method": "static", "cidr": "192.0.2.11/24" });
    let way_out = json!({
        "type": "bridge", "autostart": "1", "bridge_ports": "eno1", "method": "static", "cidr": "198.51.100.2/24",
        "gateway": "198.51.100.1", "bridge_stp": "off", "bridge_fd": "0",
    });
    lab.hook("cluster", json!({ "interfaces": { "pve1": { "eno2": cluster_link, "vmbr0": way_out } } }));
    lab.pxctl("import interface pve1/vmbr0").succeeds();
    lab.manifest("interface: { vmbr0: { node: pve1, type: bridge, cidr: 198.51.100.2/24, comments: outside } }");
    lab.converge();
    lab.edit("198.51.100.2/24", "198.51.100.3/24");
    lab.refuses("").says("vmbr0 carries the default route of pve1");

    let lab = Lab::with("interface: { vmbr1: { node: pve1, type: bridge, cidr: 192.0.2.99/24 } }");
    lab.refuses("").says("in the management network of pve1").says("--restart interface.vmbr1");
    lab.manifest(
        "sdn_zone: { nat: { type: simple } }\nsdn_vnet: { home: { zone: nat } }\n\
         sdn_subnet: { home: { vnet: home, cidr: 192.0.2.0/24, gateway: 192.0.2.1 } }",
    );
    lab.refuses("").says("in the management network of pve1").says("--restart sdn_subnet.home");
}
