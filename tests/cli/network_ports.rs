//! Physical ports and Open vSwitch.

use crate::networks::{guest_on, reloads, running, staged};
use crate::sdn::refuse;
use crate::support::*;

const PORT: &str = "interface:\n  eno2: { node: pve1, type: eth, mtu: 9000, comments: Storage }\n";
const SWITCH: &str = "interface:
  eno2: { node: pve1, type: eth, mtu: 9000, ovs_options: vlan_mode=native-untagged }
  vmbr1: { node: pve1, type: OVSBridge, mtu: 9000, ovs_ports: [eno2] }
  vlan40: { node: pve1, type: OVSIntPort, mtu: 9000, ovs_bridge: vmbr1, ovs_tag: 40, cidr: 198.51.100.11/24 }
";
const BONDED: &str = "interface:
  eno2: { node: pve1, type: eth, mtu: 9000 }
  vmbr1: { node: pve1, type: OVSBridge, mtu: 9000 }
  vlan40: { node: pve1, type: OVSIntPort, mtu: 9000, ovs_bridge: vmbr1, ovs_tag: 40, cidr: 198.51.100.11/24 }
  bond0: { node: pve1, type: OVSBond, mtu: 9000, ovs_bridge: vmbr1, ovs_bonds: [eno2], bond_mode: lacp-balance-tcp }
";

#[test]
fn a_bare_port_is_free_and_loses_only_what_was_declared() {
    let lab = Lab::with(PORT);
    lab.plan().is(&["create interface.eno2"]);
    lab.converge();
    assert_eq!(running(&lab, "pve1", "eno2")["mtu"], "9000");
    lab.admin("PUT /nodes/pve1/network/eno2 type=eth cidr=198.51.100.11/24");
    lab.admin("PUT /nodes/pve1/network");
    lab.pxctl("destroy --yes").succeeds();
    let port = running(&lab, "pve1", "eno2");
    assert_eq!(
        (&port["mtu"], &port["comments"], &port["cidr"]),
        (&Value::Null, &Value::Null, &json!("198.51.100.11/24"))
    );
    lab.refuses("").says("--overwrite");
}

#[test]
fn a_port_beneath_the_management_bridge_or_a_guest_needs_consent() {
    let lab = Lab::with(PORT.replace("eno2", "eno1"));
    lab.needs_consent(&["--restart interface.eno1"]).says("management address");

    let bridge = "  vmbr1: { node: pve1, type: bridge, bridge_ports: [eno2] }\n";
    let lab = Lab::applied(format!("{PORT}{bridge}{}", guest_on("vmbr1")));
    lab.edit("  eno2: { node: pve1, type: eth, mtu: 9000, comments: Storage }\n", "");
    lab.needs_consent(&["--restart interface.eno2"]).says("VMID 104");
    assert_eq!(running(&lab, "pve1", "vmbr1")["bridge_ports"], "eno2");
}

#[test]
fn mtus_rise_and_fall_through_all_layers_in_one_reload() {
    let linux = "interface:
  eno2: { node: pve1, type: eth, mtu: 9000 }
  bond0: { node: pve1, type: bond, slaves: [eno2], mtu: 9000 }
  vmbr1: { node: pve1, type: bridge, bridge_ports: [bond0], mtu: 9000 }
";
    for manifest in [linux, SWITCH, BONDED] {
        let lab = Lab::applied(manifest);
        for mtu in ["1400", "9100"] {
            lab.manifest(manifest.replace("9000", mtu));
            assert_eq!(reloads(&lab.converge()), ["pve1"]);
            assert_eq!(running(&lab, "pve1", "eno2")["mtu"], mtu);
        }
        lab.pxctl("destroy --yes").succeeds();
        assert!(running(&lab, "pve1", "eno2")["mtu"].is_null() && running(&lab, "pve1", "vmbr1").is_null());
    }
}

#[test]
fn a_port_moves_between_a_switch_and_its_bond_and_keeps_its_settings() {
    for major in [8, 9] {
        let lab = Lab::on(major);
        lab.manifest(SWITCH.to_owned() + &guest_on("vmbr1"));
        assert_eq!(reloads(&lab.converge()), ["pve1"]);
        assert_eq!(running(&lab, "pve1", "vmbr1")["ovs_ports"], "eno2 vlan40");
        lab.manifest(BONDED.to_owned() + &guest_on("vmbr1"));
        assert_eq!(reloads(&lab.converge_with("--restart interface.vmbr1 --restart interface.eno2")), ["pve1"]);
        assert_eq!(running(&lab, "pve1", "vmbr1")["ovs_ports"], "vlan40 bond0");
        assert_eq!(running(&lab, "pve1", "eno2")["mtu"], "9000");
        lab.edit("  bond0: {", "  # bond0: {");
        lab.needs_consent(&["--restart interface.bond0"]).says("VMID 104");
    }
}

#[test]
fn a_failure_takes_a_port_and_a_switch_back_beside_someone_elses_edit() {
    let lab = Lab::with(SWITCH);
    lab.admin("POST /nodes/pve1/network iface=vmbr9 type=bridge");
    let before = staged(&lab, "pve1");
    refuse(&lab, "PUT /pve1/network$");
    lab.apply("--overwrite interface.vmbr1").exits(1).never_says("could not be rolled back");
    assert_eq!(staged(&lab, "pve1"), before);
}

#[test]
fn a_switch_is_imported_whole_and_not_deleted_under_its_ports() {
    let lab = Lab::applied(BONDED);
    lab.admin("POST /nodes/pve1/network iface=theirs type=OVSIntPort ovs_bridge=vmbr1");
    lab.admin("PUT /nodes/pve1/network");
    lab.assert_settled();
    lab.pxctl("destroy --yes").exits(3).writes_nothing().says("pve1/theirs");
    lab.pxctl("import interface pve1/theirs").succeeds();
    lab.assert_settled();
}

#[test]
fn what_proxmox_would_refuse_or_garble_stops_the_plan() {
    let lab = Lab::new();
    for (manifest, old, new, phrase) in [
        (PORT, "eno2", "eno9", "no physical port `eno9`"),
        (PORT, "comments: Storage", "ovs_tag: 5", "in the `ovs_ports` of a bridge"),
        (SWITCH, "OVSBridge, mtu: 9000", "OVSBridge", "cannot be above that of vmbr1"),
        (SWITCH, "vlan_mode=native-untagged", "tag=5", "set `ovs_tag`"),
        (SWITCH, "vlan40", "enx", "for a bond or a physical port"),
        (SWITCH, "ovs_bridge: vmbr1", "ovs_bridge: vmbr0", "of type OVSBridge"),
        (BONDED, "lacp-balance-tcp", "802.3ad", "an OVS bond's `bond_mode`"),
        (BONDED, "type: OVSBridge", "type: OVSBridge, ovs_ports: [bond0]", "only physical ports"),
    ] {
        lab.manifest(manifest.replacen(old, new, 1));
        lab.apply("").exits(1).writes_nothing().says(phrase);
    }
    lab.hook("cluster", json!({ "open_vswitch": false }));
    lab.manifest(SWITCH);
    lab.apply("").exits(1).writes_nothing().says("apt install openvswitch-switch");
}
