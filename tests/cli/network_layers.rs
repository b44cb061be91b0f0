//! Proxmox checks all of a node's interfaces at each write, so a change of several has to fit at every step.

use crate::networks::{reloads, running, staged};
use crate::support::*;

/// A VLAN on a bridge on a bond, with these attributes for each from the top down.
fn layers([vlan, bridge, bond]: [&str; 3]) -> String {
    format!(
        "interface:
  top: {{ node: pve1, name: vmbr1.40, type: vlan, {vlan} }}
  vmbr1: {{ node: pve1, type: bridge, bridge_ports: [bond0], bridge_vlan_aware: true, {bridge} }}
  bond0: {{ node: pve1, type: bond, slaves: [eno2], {bond} }}
"
    )
}

/// The interfaces that a run updated, in order.
fn updated(run: &Run) -> Vec<&str> {
    run.writes().iter().filter_map(|write| write.path.strip_prefix("/nodes/pve1/network/")).collect()
}

#[test]
fn an_mtu_is_lowered_from_the_top_and_raised_from_the_bottom() {
    let lab = Lab::applied(layers(["mtu: 9000"; 3]));
    let (down, up) = (["vmbr1.40", "vmbr1", "bond0"], ["bond0", "vmbr1", "vmbr1.40"]);
    for (mtu, order) in [("1400", down), ("9000", up)] {
        lab.manifest(layers([&format!("mtu: {mtu}"); 3].map(String::as_str)));
        let run = lab.converge();
        assert_eq!((updated(&run), reloads(&run)), (order.to_vec(), vec!["pve1"]));
        order.iter().for_each(|name| assert_eq!(running(&lab, "pve1", name)["mtu"], mtu));
    }
    lab.manifest(layers([""; 3]));
    assert_eq!(updated(&lab.converge())[0], "vmbr1.40");
    assert!(running(&lab, "pve1", "vmbr1")["mtu"].is_null());
}

#[test]
fn an_mtu_is_not_lowered_beneath_a_higher_one() {
    let lab = Lab::applied(layers(["mtu: 9000"; 3]));
    lab.manifest(layers(["mtu: 9000", "mtu: 9000", "mtu: 1500"]));
    lab.rejects_at("bond0:").says("the MTU of vmbr1 cannot be above that of bond0, which is 1500");
}

#[test]
fn mtus_that_were_lowered_early_are_taken_back_after_a_failure() {
    let lab = Lab::applied(layers(["mtu: 9000"; 3]));
    lab.manifest(layers(["mtu: 1500"; 3]));
    lab.fault("PUT /network/bond0$", json!({ "effect": "status", "status": 500, "message": "disk full" }));
    lab.apply("").exits(1).says("disk full");
    assert!(staged(&lab, "pve1").is_null());
    assert_eq!(running(&lab, "pve1", "vmbr1")["mtu"], "9000");
    lab.converge();
}

#[test]
fn a_port_leaves_its_bridge_before_it_gets_an_address() {
    let lab = Lab::applied(layers([""; 3]));
    lab.manifest(layers(["", "", "cidr: 198.51.100.2/24"]));
    lab.rejects_at("bond0:").says("already used by vmbr1");
    lab.edit("bridge_ports: [bond0], ", "");
    assert_eq!(updated(&lab.converge()), ["vmbr1", "bond0"]);
    assert_eq!(running(&lab, "pve1", "bond0")["cidr"], "198.51.100.2/24");
}
