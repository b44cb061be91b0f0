//! Fabrics, controllers and EVPN zones.

use crate::networks::guest_on;
use crate::sdn::{applies, in_force, refuse};
use crate::support::*;

const FABRIC: &str = "sdn_fabric:
  mesh:
    type: openfabric
    ip_prefix: 10.20.0.0/24
    hello_interval: 2
    csnp_interval: 9
    nodes:
      pve1: { ip: 10.20.0.1, interfaces: [eno2] }
      pve2: { ip: 10.20.0.2, interfaces: [{ name: eno2, ip: 10.21.0.0/31 }] }
";
const CONTROLLER: &str = "sdn_controller:\n  main: { type: evpn, asn: 65000, fabric: mesh }\n";
const ZONE: &str = "sdn_zone:\n  routed: { type: evpn, controller: main, vrf_vxlan: 4000, exitnodes: [pve2, pve1] }\n";
const VNET: &str = "sdn_vnet:\n  dmz: { zone: routed, tag: 4001 }\n";

fn whole() -> String {
    [FABRIC, CONTROLLER, ZONE, VNET].concat()
}

fn renumber(lab: &Lab) {
    for (old, new) in [("10.20.0.0/24", "10.30.0.0/24"), ("10.20.0.1", "10.30.0.1"), ("10.20.0.2", "10.30.0.2")] {
        lab.edit(old, new);
    }
}

#[test]
fn all_layers_take_effect_by_one_apply_and_go_without_a_trace() {
    let lab = Lab::with(whole() + &guest_on("dmz"));
    let before = lab.dump();
    assert_eq!(applies(&lab.converge()), 1);
    let sdn = in_force(&lab);
    assert_eq!(sdn["fabric_nodes"]["mesh_pve2"]["interfaces"], "name=eno2,ip=10.21.0.0/31");
    assert_eq!(sdn["controllers"]["main"]["fabric"], "mesh");
    assert!(sdn["zones"]["routed"]["mac"].is_string());
    assert_eq!(applies(lab.pxctl("destroy --yes").succeeds()), 1);
    assert_eq!(lab.dump(), before);
}

#[test]
fn version_8_has_evpn_and_no_fabrics() {
    let lab = Lab::on(8);
    lab.manifest(whole());
    lab.apply("").exits(1).writes_nothing().says("needs Proxmox VE 9.0");
    lab.manifest([CONTROLLER, ZONE, VNET].concat().replace("fabric: mesh", "peers: [192.0.2.11, 192.0.2.12]"));
    lab.converge();
    assert_eq!(in_force(&lab)["zones"]["routed"]["exitnodes"], "pve1,pve2");
}

#[test]
fn nodes_swap_addresses_change_prefix_and_gain_a_family() {
    let lab = Lab::applied(FABRIC);
    let address = |node: &str, family: &str| in_force(&lab)["fabric_nodes"][format!("mesh_{node}")][family].clone();
    lab.edit("pve1: { ip: 10.20.0.1", "pve1: { ip: 10.20.0.2");
    lab.edit("pve2: { ip: 10.20.0.2", "pve2: { ip: 10.20.0.1");
    lab.edit("    hello_interval: 2\n    csnp_interval: 9\n", "");
    lab.converge();
    assert_eq!((address("pve1", "ip"), address("pve2", "ip")), (json!("10.20.0.2"), json!("10.20.0.1")));
    renumber(&lab);
    lab.edit("    nodes:", "    ip6_prefix: 'fd00:20::/64'\n    nodes:");
    lab.edit("pve1: {", "pve1: { ip6: 'FD00:20:0::1',");
    lab.edit("pve2: {", "pve3: { ip6: 'fd00:20::3',");
    assert_eq!(applies(&lab.converge()), 1);
    assert_eq!((address("pve3", "ip"), address("pve2", "ip")), (json!("10.30.0.1"), Value::Null));
}

#[test]
fn a_run_that_is_killed_between_the_nodes_of_a_fabric_needs_no_help() {
    let lab = Lab::with(FABRIC);
    for edit in [|_: &Lab| (), renumber] {
        edit(&lab);
        let hold = lab.hold("POST /fabrics/node/mesh$", "after");
        lab.start_apply("").until(&hold).kill();
        hold.release();
        lab.converge();
        assert_eq!(in_force(&lab)["fabric_nodes"].as_object().unwrap().len(), 2);
    }
}

#[test]
fn a_failure_takes_a_fabric_back_beside_someone_elses_staged_edit() {
    let lab = Lab::applied(FABRIC);
    lab.admin("POST /cluster/sdn/controllers controller=theirs type=bgp node=pve3 asn=65001 peers=192.0.2.1");
    let before = lab.dump();
    renumber(&lab);
    lab.refuses("").says("sdn_controller theirs").says("--overwrite");
    refuse(&lab, "PUT /cluster/sdn$");
    lab.apply("--overwrite sdn_fabric.mesh").exits(1);
    assert_eq!(lab.dump(), before);
}

#[test]
fn someone_elses_staged_fabric_needs_consent() {
    let lab = Lab::with("sdn_zone: { lan: { type: simple } }");
    lab.admin("POST /cluster/sdn/fabrics/fabric id=theirs protocol=ospf area=0 ip_prefix=10.9.0.0/24");
    lab.needs_consent(&["--overwrite sdn_zone.lan"]).says("sdn_fabric theirs");
}

#[test]
fn what_is_in_use_stays() {
    let lab = Lab::applied([FABRIC, CONTROLLER].concat());
    lab.admin("POST /cluster/sdn/zones zone=theirs type=evpn controller=main vrf-vxlan=7");
    lab.admin("POST /cluster/sdn/zones zone=wide type=vxlan fabric=mesh");
    lab.admin("PUT /cluster/sdn");
    lab.pxctl("destroy --yes").exits(3).writes_nothing().says("sdn_zone theirs").says("sdn_zone wide");

    let lab = Lab::applied(
        FABRIC.replace("[eno2]", "[bond0]") + "interface: { bond0: { node: pve1, type: bond, slaves: [eno2] } }",
    );
    lab.edit("interface: { bond0: { node: pve1, type: bond, slaves: [eno2] } }", "");
    lab.refuses("").says("sdn_fabric mesh");
}

#[test]
fn a_controller_leaves_its_fabric_in_the_apply_that_removes_that() {
    let lab = Lab::applied(whole());
    lab.edit(FABRIC, "");
    lab.edit("fabric: mesh", "peers: [192.0.2.11]");
    assert_eq!(applies(&lab.converge()), 1);
    assert_eq!(in_force(&lab)["controllers"]["main"], json!({ "type": "evpn", "asn": "65000", "peers": "192.0.2.11" }));
}

#[test]
fn only_what_cuts_off_a_guest_or_a_node_needs_consent() {
    let lab = Lab::applied(whole() + &guest_on("dmz"));
    lab.edit("    nodes:\n", "    nodes:\n      pve3: { ip: 10.20.0.3, interfaces: [eno2] }\n");
    lab.edit("[pve2, pve1]", "[pve1, pve2, pve3]");
    lab.converge();
    for (old, new, address) in [
        ("10.20.0.3", "10.20.0.4", "sdn_fabric.mesh"),
        ("65000", "65001", "sdn_controller.main"),
        ("vrf_vxlan: 4000", "vrf_vxlan: 4002", "sdn_zone.routed"),
    ] {
        lab.edit(old, new);
        lab.needs_consent(&[&format!("--restart {address}")]).says("cuts off VMID 104");
    }
    lab.edit("sdn_vnet:", "interface: { eno2: { node: pve1, type: eth, mtu: 1400 } }\nsdn_vnet:");
    lab.needs_consent(&["--restart interface.eno2"]).says("cuts off VMID 104");

    let lab = Lab::with(FABRIC.replace("[eno2]", "[vmbr0]"));
    lab.needs_consent(&["--restart sdn_fabric.mesh"]).says("management address of pve1");
}

#[test]
fn what_proxmox_would_refuse_stops_the_plan() {
    let lab = Lab::new();
    let other = "sdn_fabric:\n  other: { type: ospf, area: '0', ip_prefix: 10.20.0.128/25 }\n";
    let second = "sdn_controller:\n  second: { type: evpn, asn: 1, peers: [192.0.2.1] }\n";
    for (old, new, phrase) in [
        ("10.20.0.2", "10.99.0.2", "needs an `ip` within `ip_prefix`"),
        ("10.20.0.2", "10.20.0.1", "the same address"),
        ("[eno2]", "[eno9]", "no interface `eno9`"),
        ("pve2: {", "pve9: {", "no node `pve9`"),
        ("10.20.0.0/24", "10.20.0.9/24", "did you mean 10.20.0.0/24"),
        ("sdn_fabric:\n", other, "overlaps that of fabric"),
        ("sdn_controller:\n", second, "one EVPN controller"),
        ("fabric: mesh", "fabric: mash", "no fabric `mash`"),
        ("fabric: mesh", "fabric: mesh, peers: [192.0.2.1]", "and not both"),
        ("type: evpn, asn: 65000, fabric: mesh", "type: bgp, asn: 1, node: pve1, peers: [192.0.2.1]", "of type evpn"),
        ("[pve2, pve1]", "[pve2], exitnodes_primary: pve1", "one of the `exitnodes`"),
        (", tag: 4001", "", "needs a `tag`"),
        ("tag: 4001", "tag: 4001, vlanaware: true", "cannot be `vlanaware`"),
    ] {
        lab.manifest(whole().replacen(old, new, 1));
        lab.apply("").exits(1).writes_nothing().says(phrase);
    }
}

#[test]
fn each_node_that_comes_to_route_needs_frr() {
    let evpn = "sdn_controller: { main: { type: evpn, asn: 65000, peers: [192.0.2.11] } }\n";
    let zone =
        format!("{evpn}sdn_zone: {{ routed: {{ type: evpn, controller: main, vrf_vxlan: 4000, nodes: [pve2] }} }}");
    let bgp = "sdn_controller: { up: { type: bgp, node: pve2, asn: 65000, peers: [192.0.2.1] } }";
    let isis = "sdn_controller:
  up: { type: isis, node: pve2, isis_domain: lab, isis_ifaces: [eno2], isis_net: 49.0001.1921.6800.2001.00 }";
    for manifest in [FABRIC, &zone, bgp, isis] {
        let lab = Lab::with(manifest);
        lab.hook("cluster", json!({ "frr": false }));
        let refusal = lab.apply("");
        refusal.exits(1).writes_nothing().says("needs FRR on pve2").says("apt install frr").never_says("pve3");
        lab.hook("cluster", json!({ "frr": true }));
        lab.converge();
        lab.hook("cluster", json!({ "frr": false }));
        lab.pxctl("destroy --yes").succeeds();
    }
}

#[test]
fn a_peer_that_a_node_has_no_route_to_is_refused_until_an_interface_gives_it_one() {
    // The nodes have a gateway for IPv4 only.
    for manifest in [
        "sdn_controller: { up: { type: bgp, node: pve2, asn: 65000, peers: ['fd00:7::1'] } }\n",
        "sdn_zone: { far: { type: vxlan, nodes: [pve2], peers: ['fd00:7::1'] } }\n",
    ] {
        let lab = Lab::with(manifest);
        lab.rejects_at("peers:").says("node pve2 has no route").says("`gateway6`").never_says("pve1");
        lab.manifest(format!("{manifest}interface: {{ eno2: {{ node: pve2, type: eth, cidr6: 'fd00:7::2/64' }} }}"));
        lab.converge();
        lab.edit("fd00:7::1", "fd00:7::3");
        lab.converge();
        lab.edit("fd00:7::3", "fd00:8::1");
        lab.apply("").exits(1).writes_nothing().says("node pve2 has no route");
    }
}

#[test]
fn an_evpn_controller_needs_a_route_on_every_node_that_learns_none() {
    let lab = Lab::with(FABRIC.to_owned() + &CONTROLLER.replace("fabric: mesh", "peers: ['fd00:7::1']"));
    lab.apply("").exits(1).writes_nothing().says("node pve3 has no route").never_says("node pve1 has no route");
}
