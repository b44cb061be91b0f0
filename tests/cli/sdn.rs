//! SDN objects are staged, under the lock on version 9, and then applied once.

use std::path::Path;

use crate::networks::{guest_on, reloads, running, staged, start_spare_ports};
use crate::support::*;

const ZONE: &str = "sdn_zone:\n  lan: { type: vlan, bridge: vmbr0 }\n";
const VNET: &str = "sdn_vnet:\n  dmz: { zone: lan, tag: 30 }\n";
const SUBNET: &str = "sdn_subnet:
  front:
    vnet: dmz
    cidr: 203.0.113.0/24
    gateway: 203.0.113.1
    dhcp_ranges: [{ start: 203.0.113.100, end: 203.0.113.119 }, { start: 203.0.113.20, end: 203.0.113.29 }]
";
const THEIRS: &str = "POST /cluster/sdn/zones zone=theirs type=simple";

fn lab_on(major: u8) -> Lab {
    let lab = Lab::on(major);
    lab.manifest([ZONE, VNET, SUBNET].concat());
    lab
}

pub fn applies(run: &Run) -> usize {
    run.writes_to("/cluster/sdn").len()
}

/// What is in force, after checking that nothing else is staged and that the lock is free.
#[track_caller]
pub fn in_force(lab: &Lab) -> Value {
    let mut sdn = lab.dump()["sdn"].take();
    assert_eq!((&sdn["staged"], &sdn["locked"]), (&sdn["running"], &json!(false)));
    sdn["running"].take()
}

pub fn refuse(lab: &Lab, target: &str) {
    lab.fault(target, json!({ "effect": "status", "status": 500, "message": "disk full" }));
}

#[test]
fn a_single_vnet_takes_effect_by_one_apply_before_its_guest_starts() {
    for major in [8, 9] {
        let lab = Lab::on(major);
        lab.admin("POST /cluster/sdn/zones zone=lan type=vlan bridge=vmbr0");
        lab.admin("PUT /cluster/sdn");
        lab.manifest(format!("{VNET}{}", guest_on("dmz")));
        let run = lab.converge();
        assert_eq!((applies(&run), run.writes_to("/lock").len()), (1, usize::from(major == 9)));
        assert_eq!(in_force(&lab)["vnets"]["dmz"]["tag"], "30");
        assert_eq!(lab.status(104), "running");
    }
}

#[test]
fn the_example_applies_settles_and_is_destroyed_without_a_trace() {
    for major in [8, 9] {
        let lab = Lab::on(major);
        let example = Path::new(env!("CARGO_MANIFEST_DIR")).join("examples/manifests/datacenter/network.yaml");
        lab.manifest(std::fs::read_to_string(example).unwrap() + &guest_on("dmz"));
        start_spare_ports(&lab);
        let before = lab.dump();
        let run = lab.converge();
        assert_eq!((reloads(&run), applies(&run)), (vec!["pve1", "pve2", "pve3"], 1));
        assert_eq!(running(&lab, "pve2", "vmbr1.40")["cidr"], "198.51.100.12/24");
        let run = lab.pxctl("destroy -f cluster.yaml --yes");
        assert_eq!((reloads(run.succeeds()), applies(&run)), (vec!["pve1", "pve2", "pve3"], 1));
        assert_eq!(lab.dump(), before);
        lab.pxctl("state list").never_says("sdn_").never_says("interface.");
    }
}

#[test]
fn the_manuals_manifest_settles() {
    let page = std::fs::read_to_string(Path::new(env!("CARGO_MANIFEST_DIR")).join("docs/networks.md")).unwrap();
    let lab = Lab::applied(page.split("```yaml").nth(1).unwrap().split("```").next().unwrap());
    assert_eq!(in_force(&lab)["vnets"]["dmz"]["zone"], "campus");
}

#[test]
fn the_manuals_other_manifests_settle() {
    let page = std::fs::read_to_string(Path::new(env!("CARGO_MANIFEST_DIR")).join("docs/networks.md")).unwrap();
    for example in page.split("```yaml").skip(2) {
        let lab = Lab::with(example.split("```").next().unwrap());
        assert!(!lab.converge().writes().is_empty());
    }
}

#[test]
fn every_type_of_zone_settles() {
    let lab = Lab::applied(
        "sdn_zone:
  plain: { type: simple, dhcp: dnsmasq, ipam: pve, nodes: [pve2, pve1] }
  outer: { type: qinq, bridge: vmbr0, tag: 100, vlan_protocol: 802.1ad, mtu: 1496 }
  wide: { type: vxlan, peers: [192.0.2.12, 192.0.2.11], vxlan_port: 4790 }
sdn_vnet:
  one: { zone: plain, alias: Test bed (1), isolate_ports: true }
  two: { zone: outer, vlanaware: true }
  three: { zone: wide, tag: 70000 }
sdn_subnet:
  six: { vnet: one, cidr: '2001:DB8:0::/64', gateway: '2001:db8::1', snat: true }
",
    );
    let sdn = in_force(&lab);
    assert_eq!(sdn["zones"]["outer"]["vlan-protocol"], "802.1ad");
    assert_eq!(sdn["subnets"]["plain-2001:db8::-64"]["snat"], "1");
}

#[test]
fn updates_resets_and_drift_share_one_apply() {
    let lab = lab_on(9);
    lab.converge();
    lab.admin("PUT /cluster/sdn/vnets/dmz tag=31 alias=kept");
    lab.admin("PUT /cluster/sdn");
    lab.edit("    gateway: 203.0.113.1\n", "");
    lab.edit(", { start: 203.0.113.20, end: 203.0.113.29 }", "");
    assert_eq!(lab.plan().attribute("sdn_vnet.dmz", "tag")["drift"], true);
    assert_eq!(applies(&lab.converge()), 1);
    let sdn = in_force(&lab);
    assert_eq!([&sdn["vnets"]["dmz"]["tag"], &sdn["vnets"]["dmz"]["alias"]], ["30", "kept"]);
    let subnet = &sdn["subnets"]["lan-203.0.113.0-24"];
    assert!(subnet["gateway"].is_null() && !subnet["dhcp-range"].as_str().unwrap().contains(".29"));
}

#[test]
fn a_renamed_vnet_can_keep_its_tag() {
    let lab = lab_on(9);
    lab.converge();
    lab.manifest([ZONE, VNET, SUBNET].concat().replace("dmz", "edge"));
    assert_eq!(applies(&lab.converge()), 1);
    assert_eq!(in_force(&lab)["subnets"]["lan-203.0.113.0-24"]["vnet"], "edge");
}

#[test]
fn each_kind_is_imported() {
    let lab = lab_on(9);
    lab.converge();
    lab.cd("other");
    lab.manifest(NOTHING);
    for object in ["sdn_zone lan", "sdn_vnet dmz", "sdn_subnet dmz/203.0.113.0/24"] {
        lab.pxctl(&format!("import {object}")).succeeds().writes_nothing();
    }
    lab.assert_settled();
    assert!(lab.read("cluster.yaml").contains("203.0.113.119"));
}

#[test]
fn the_edits_of_others_need_consent_on_the_nodes_too() {
    for major in [8, 9] {
        for (edit, shown) in [(THEIRS, "theirs"), ("POST /nodes/pve3/network iface=vmbr9 type=bridge", "vmbr9")] {
            let lab = lab_on(major);
            lab.admin(edit);
            lab.refuses("").says(shown).says("--overwrite sdn_");
            lab.converge_with("--overwrite sdn_vnet.dmz");
            assert!(!in_force(&lab)["zones"]["lan"].is_null() && staged(&lab, "pve3").is_null());
        }
    }
}

#[test]
fn what_someone_has_only_staged_does_not_count_as_in_force() {
    let lab = Lab::applied([ZONE, VNET].concat());
    lab.admin("PUT /cluster/sdn/vnets/dmz alias=theirs");
    lab.assert_settled();
    lab.admin("PUT /cluster/sdn/vnets/dmz tag=31");
    lab.edit("tag: 30", "tag: 31");
    lab.refuses("").says("theirs");
    lab.converge_with("--overwrite sdn_vnet.dmz");
    assert_eq!(in_force(&lab)["vnets"]["dmz"]["tag"], "31");
}

#[test]
fn a_failure_takes_back_our_edits_and_no_others() {
    for (major, mixed) in [(8, false), (8, true), (9, false), (9, true)] {
        let lab = lab_on(major);
        lab.converge();
        if mixed {
            lab.admin(THEIRS);
        }
        let before = lab.dump()["sdn"].take();
        lab.manifest("sdn_zone:\n  lan: { type: vlan, bridge: vmbr0, mtu: 1400 }\n  lab: { type: simple }\n");
        refuse(&lab, "PUT ^/cluster/sdn$");
        let flags = if mixed { "--overwrite sdn_zone.lan" } else { "" };
        let run = lab.apply(flags);
        run.exits(1).says("disk full").says("rolled back");
        // Only making the subnet anew puts it back in the IPAM.
        assert!(run.writes_to("/rollback").is_empty());
        assert!(run.writes_to("/subnets").iter().any(|request| request.status == 200));
        assert_eq!(lab.dump()["sdn"], before);
        lab.plan_with(flags).is(&[
            "update sdn_zone.lan",
            "create sdn_zone.lab",
            "destroy sdn_vnet.dmz",
            "destroy sdn_subnet.front",
        ]);
        lab.converge_with(flags);
    }
}

#[test]
fn a_failure_of_the_first_edit_releases_the_lock_and_skips_the_guests() {
    let lab = Lab::with([ZONE, VNET, &guest_on("dmz")].concat());
    refuse(&lab, "POST /zones$");
    lab.apply("").exits(1).leaves_alone(104);
    assert_eq!(in_force(&lab)["zones"], json!({}));
    lab.pxctl("state list").never_says("sdn_");
    lab.converge();
}

#[test]
fn a_run_killed_at_any_write_is_finished_by_the_next() {
    let writes = ["POST /zones$", "POST /subnets$", "PUT ^/cluster/sdn$"];
    for (major, target) in writes.iter().flat_map(|write| [(8, *write), (9, *write)]).chain([(9, "POST /lock$")]) {
        let lab = lab_on(major);
        let hold = lab.hold(target, "after");
        lab.start_apply("").until(&hold).kill();
        hold.release();
        lab.plan().needs("sdn_zone.lan", &[]).succeeds();
        let run = lab.converge();
        let forced = run.writes_to("/lock").iter().any(|request| request.param("force").is_some());
        assert_eq!(forced, target.contains("lock"), "{target}");
        assert_eq!(in_force(&lab)["subnets"]["lan-203.0.113.0-24"]["vnet"], "dmz");
    }
}

#[test]
fn a_killed_run_leaves_no_lock_even_if_the_manifest_is_emptied() {
    let lab = lab_on(9);
    let hold = lab.hold("POST /vnets$", "after");
    lab.start_apply("").until(&hold).kill();
    lab.pxctl("destroy -f cluster.yaml --yes").succeeds();
    assert_eq!(in_force(&lab), Lab::new().dump()["sdn"]["running"]);
}

#[test]
fn lost_replies_leave_no_lock_and_no_second_apply() {
    for target in ["POST /lock$", "POST /vnets$", "PUT ^/cluster/sdn$"] {
        let lab = lab_on(9);
        lab.fault(target, json!({ "effect": "lost_reply" }));
        assert_eq!(applies(&lab.converge()), 1);
        assert_eq!(in_force(&lab)["vnets"]["dmz"]["zone"], "lan");
    }
}

#[test]
fn the_lock_of_someone_else_is_left_alone() {
    let lab = lab_on(9);
    let token = lab.admin("POST /cluster/sdn/lock");
    for _ in 0..2 {
        lab.apply("").exits(3).says("someone else holds the SDN lock");
        assert_eq!(lab.dump()["sdn"]["locked"], true);
    }
    lab.admin(&format!("DELETE /cluster/sdn/lock lock-token={}", token.as_str().unwrap()));
    lab.converge();
}

#[test]
fn every_node_has_to_answer_before_and_after() {
    let lab = lab_on(9);
    lab.set_online("pve3", false);
    lab.apply("").exits(4).writes_nothing().says("pve3 is offline");
    lab.set_online("pve3", true);
    let hold = lab.hold("PUT ^/cluster/sdn$", "task");
    let apply = lab.start_apply("").until(&hold);
    lab.set_online("pve3", false);
    hold.release();
    apply.finish().exits(1).says("pve3 no longer answers");
    lab.set_online("pve3", true);
    assert_eq!(applies(&lab.converge()), 1);
    lab.manifest(NOTHING);
    lab.set_online("pve3", false);
    lab.apply("").exits(4).writes_nothing();
}

#[test]
fn a_reload_that_fails_on_one_node_fails_the_apply_and_stays_owed() {
    for major in [8, 9] {
        let lab = Lab::on(major);
        lab.manifest([ZONE, VNET, &guest_on("dmz")].concat());
        lab.hook("cluster", json!({ "failing_reload": { "pve2": true } }));
        for _ in 0..2 {
            lab.apply("").exits(1).says("reloading pve2 failed: command 'ifreload -a' failed").leaves_alone(104);
        }
        lab.hook("cluster", json!({ "failing_reload": { "pve2": false } }));
        assert_eq!(applies(&lab.converge()), 1);
        assert_eq!(in_force(&lab)["vnets"]["dmz"]["tag"], "30");
    }
}

#[test]
fn a_token_that_cannot_see_how_the_reloads_go_is_refused_at_plan() {
    let lab = lab_on(9);
    lab.set_env("PXCTL_TOKEN", &lab.token_with(&[("/sdn", "PVESDNAdmin")]));
    lab.apply("").exits(1).writes_nothing().says("lacks Sys.Audit on /nodes/pve1");
}

#[test]
fn what_is_in_use_is_not_deleted() {
    let lab = lab_on(9);
    lab.converge();
    lab.manifest([VNET, SUBNET].concat());
    lab.refuses("").says("in use by sdn_vnet.dmz");
    lab.admin("POST /cluster/sdn/vnets vnet=theirs zone=lan tag=31");
    lab.admin("PUT /cluster/sdn");
    lab.manifest(NOTHING);
    lab.refuses("").says("lan is in use by sdn_vnet theirs");
    lab.create_vm(200, "net0=virtio,bridge=dmz");
    lab.manifest(ZONE);
    lab.refuses("").says("dmz is in use by VMID 200");
}

#[test]
fn a_zone_leaves_a_node_on_which_a_guest_uses_it_only_by_consent() {
    let lab = lab_on(9);
    lab.converge();
    lab.create_vm(200, "net0=virtio,bridge=dmz start=1");
    lab.edit("bridge: vmbr0", "bridge: vmbr0, nodes: [pve1, pve2]");
    lab.converge();

    lab.edit("[pve1, pve2]", "[pve2]");
    lab.plan().needs("sdn_zone.lan", &["--restart sdn_zone.lan"]);
    lab.refuses("").says("changing `nodes` of sdn_zone lan cuts off VMID 200");
    lab.converge_with("--restart sdn_zone.lan");
    assert_eq!(in_force(&lab)["zones"]["lan"]["nodes"], "pve2");

    lab.edit("[pve2]", "[pve2, pve3]");
    lab.converge();
}

#[test]
fn faults_are_found_at_plan() {
    let lab = Lab::new();
    let whole = [ZONE, VNET, SUBNET].concat();
    for (old, new, complaint) in [
        ("bridge: vmbr0", "bridge: vmbr7", "has no bridge `vmbr7`"),
        ("bridge: vmbr0", "bridge: vmbr0, nodes: [pve7]", "no node `pve7`"),
        ("vlan, bridge: vmbr0", "vlan", "a vlan zone needs `bridge`"),
        ("vlan, bridge: vmbr0", "simple", "its vnets take no `tag`"),
        ("zone: lan", "zone: wan", "no zone `wan`"),
        (", tag: 30", "", "needs a `tag`"),
        ("tag: 30", "tag: 30, vlanaware: true", "cannot have a subnet"),
        ("vnet: dmz", "vnet: edge", "no vnet `edge`"),
        ("  dmz:", "  far_too_long:", "2 to 8 letters"),
        ("113.0/24", "113.7/24", "did you mean 203.0.113.0/24?"),
        ("gateway: 203", "gateway: 204", "is not in 203.0.113.0/24"),
        ("113.29", "113.110", "overlaps another"),
    ] {
        lab.manifest(whole.replace(old, new));
        lab.apply("").exits(1).writes_nothing().says(complaint).says("cluster.yaml:");
    }
    lab.manifest(whole.replace("vmbr0", "vmbr1") + "interface:\n  vmbr1: { node: pve1, type: bridge }\n");
    lab.rejects_at("type: vlan").says("node pve2 has no bridge `vmbr1`");
    lab.manifest(whole);
    lab.set_env("PXCTL_TOKEN", &lab.token_with(&[("/", "PVEAuditor")]));
    lab.apply("").exits(1).writes_nothing().says("lacks SDN.Allocate on /sdn");
}

#[test]
fn a_zone_with_subnets_keeps_its_ipam() {
    let rest = "sdn_vnet: { dmz: { zone: lan } }\nsdn_subnet: { a: { vnet: dmz, cidr: 203.0.113.0/24 } }";
    let lab = Lab::applied(format!("sdn_zone: {{ lan: {{ type: simple }} }}\n{rest}"));
    lab.edit("type: simple", "type: simple, ipam: pve");
    lab.rejects_at("ipam").says("while it has subnets");
}

#[test]
fn new_objects_are_taken_back_with_one_call_on_version_9() {
    let lab = lab_on(9);
    let before = lab.dump()["sdn"].take();
    refuse(&lab, "PUT ^/cluster/sdn$");
    assert_eq!(lab.apply("").exits(1).writes_to("/rollback").len(), 1);
    assert_eq!(lab.dump()["sdn"], before);
    lab.converge();
}

#[test]
fn dhcp_needs_dnsmasq_on_the_nodes() {
    let lab = Lab::with("sdn_zone: { lan: { type: simple, dhcp: dnsmasq } }");
    lab.hook("cluster", json!({ "dnsmasq": false }));
    lab.rejects_at("dhcp: dnsmasq").says("pve3 lacks it").says("apt install dnsmasq");
    lab.hook("cluster", json!({ "dnsmasq": true }));
    lab.converge();
    assert_eq!(in_force(&lab)["zones"]["lan"]["dhcp"], "dnsmasq");
}

#[test]
fn a_zone_names_only_dns_servers_and_ipams_that_exist() {
    let lab = Lab::new();
    lab.admin("POST /cluster/sdn/dns dns=names type=powerdns key=k url=https://dns.invalid");
    for (attribute, complaint) in
        [("dns: name", "did you mean `names`?"), ("reversedns: other", "no DNS server"), ("ipam: netbox", "no IPAM")]
    {
        lab.manifest(format!("sdn_zone: {{ lan: {{ type: simple, {attribute} }} }}"));
        lab.rejects_at(attribute).says(complaint);
    }
    lab.manifest("sdn_zone: { lan: { type: simple, dns: names } }");
    lab.converge();
    lab.edit("dns: names", "dns: names, dnszone: example.net");
    lab.converge();
    assert_eq!(in_force(&lab)["zones"]["lan"]["dnszone"], "example.net");
}

#[test]
fn a_subnet_goes_only_after_the_guests_that_have_a_lease_in_it() {
    let network = "sdn_zone: { lan: { type: simple, ipam: pve, dhcp: dnsmasq } }\nsdn_vnet: { dmz: { zone: lan } }\n";
    let lab = Lab::applied([network, SUBNET, &guest_on("dmz")].concat());
    lab.manifest([network, &guest_on("dmz")].concat());
    lab.refuses("--restart sdn_subnet.front").says("in use by");
    lab.manifest(network);
    lab.converge_with("--allow-destroy 104");
    assert_eq!(in_force(&lab)["subnets"], json!({}));
}

#[test]
fn version_8_0_makes_and_deletes_what_it_has_and_changes_nothing() {
    let lab = Lab::on(8);
    lab.hook("cluster", json!({ "version": "8.0.4" }));
    lab.manifest([ZONE, VNET, SUBNET].concat());
    lab.rejects_at("dhcp_ranges").says("needs Proxmox VE 8.1");
    lab.manifest([ZONE, VNET].concat());
    lab.converge();
    lab.edit("tag: 30", "tag: 31");
    lab.rejects_at("dmz").says("needs Proxmox VE 8.1");
    lab.manifest(ZONE);
    lab.converge();
    assert_eq!(in_force(&lab)["vnets"], json!({}));
}

#[test]
fn no_interface_is_built_on_a_vnet() {
    let lab = Lab::applied([ZONE, VNET].concat());
    for interface in ["name: dmz.5, type: vlan", "name: vmbr7, type: bridge, bridge_ports: [dmz]"] {
        lab.manifest(format!("{ZONE}{VNET}interface: {{ it: {{ node: pve1, {interface} }} }}"));
        lab.rejects_at("interface").says("no interface `dmz`");
    }
}
