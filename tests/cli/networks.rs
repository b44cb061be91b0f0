//! A node's interfaces are staged, and then reloaded once per node.

use crate::support::*;

const BRIDGE: &str = "interface:\n  vmbr1: { node: pve1, type: bridge, bridge_ports: [eno2] }\n";
const EVERYWHERE: &str = "interface:
  lan:
    for_each: [pve1, pve2, pve3]
    node: ${each.key}
    name: vmbr1
    type: bridge
    bridge_ports: [eno2]
";
const BONDED: &str = "interface:
  vmbr1: { node: pve1, type: bridge, bridge_ports: [bond0] }
  bond0: { node: pve1, type: bond, slaves: [eno2], bond_mode: active-backup }
";
const THEIRS: &str = "POST /nodes/pve1/network iface=vmbr9 type=bridge";

pub fn running(lab: &Lab, node: &str, name: &str) -> Value {
    lab.dump()["networks"][node]["running"][name].take()
}

pub fn staged(lab: &Lab, node: &str) -> Value {
    lab.dump()["networks"][node]["staged"].take()
}

pub fn reloads(run: &Run) -> Vec<&str> {
    let reloads = run.writes_to("/network").into_iter().filter(|request| request.method == "PUT");
    reloads.map(|request| request.path.split('/').nth(2).unwrap()).collect()
}

/// Proxmox sets `autostart` on a port that joins a bond, and leaves it set. So this sets it beforehand.
pub fn start_spare_ports(lab: &Lab) {
    for node in ["pve1", "pve2", "pve3"] {
        lab.admin(&format!("PUT /nodes/{node}/network/eno2 type=eth autostart=1"));
        lab.admin(&format!("PUT /nodes/{node}/network"));
    }
}

pub fn guest_on(bridge: &str) -> String {
    format!("vm:\n  web: {{ vmid: 104, node: pve1, networks: {{ net0: {{ bridge: {bridge} }} }} }}\n")
}

#[test]
fn every_node_is_staged_before_each_is_reloaded_once() {
    let lab = Lab::with(EVERYWHERE);
    let run = lab.converge();
    assert_eq!(
        run.writes().iter().map(|request| &*request.method).collect::<Vec<_>>().join(" "),
        "POST POST POST PUT PUT PUT"
    );
    assert_eq!(reloads(&run), ["pve1", "pve2", "pve3"]);
    assert_eq!(running(&lab, "pve3", "vmbr1")["autostart"], "1");
    lab.converge().writes_nothing();
    lab.manifest(NOTHING);
    assert_eq!(reloads(&lab.converge_with("--allow-destroy cluster")), ["pve1", "pve2", "pve3"]);
    assert!(running(&lab, "pve3", "vmbr1").is_null());
}

#[test]
fn a_bridge_moves_onto_a_new_bond_and_back_with_one_reload_each() {
    let lab = Lab::applied(format!("{BRIDGE}{}", guest_on("vmbr1")));
    lab.manifest(format!("{BONDED}{}", guest_on("vmbr1")));
    assert_eq!(reloads(&lab.converge_with("--restart interface.vmbr1")), ["pve1"]);
    assert_eq!(running(&lab, "pve1", "vmbr1")["bridge_ports"], "bond0");
    assert_eq!(running(&lab, "pve1", "bond0")["slaves"], "eno2");
    lab.manifest(format!("{BRIDGE}{}", guest_on("vmbr1")));
    assert_eq!(reloads(&lab.converge_with("--restart interface.vmbr1")), ["pve1"]);
    assert_eq!(running(&lab, "pve1", "vmbr1")["bridge_ports"], "eno2");
    assert!(running(&lab, "pve1", "bond0").is_null());
}

#[test]
fn a_reference_between_interfaces_costs_no_second_reload() {
    let lab = Lab::with(BONDED.replace("[bond0]", "[\"${interface.bond0.name}\"]"));
    assert_eq!(reloads(&lab.converge()), ["pve1"]);
    assert_eq!(running(&lab, "pve1", "vmbr1")["bridge_ports"], "bond0");
}

#[test]
fn guests_move_to_a_new_bridge_before_the_old_one_goes() {
    let lab = Lab::applied(format!("{BRIDGE}{}", guest_on("vmbr1")));
    lab.manifest(format!("{BRIDGE}{}", guest_on("vmbr1")).replace("vmbr1", "vmbr2"));
    assert_eq!(reloads(&lab.converge_with("--restart 104")), ["pve1", "pve1"]);
    assert_eq!(lab.property(104, "net0", "bridge"), "vmbr2");
    assert!(running(&lab, "pve1", "vmbr1").is_null());
}

#[test]
fn an_update_keeps_the_addresses_and_a_dropped_attribute_is_reset() {
    let lab = Lab::applied(BRIDGE.replace(" }", ", mtu: 1450, bridge_vlan_aware: true, bridge_vids: [10, 20-29] }"));
    lab.admin("PUT /nodes/pve1/network/vmbr1 type=bridge cidr=198.51.100.2/24 cidr6=fd00:db8::2/64 mtu=1400");
    lab.admin("PUT /nodes/pve1/network");
    assert_eq!(lab.plan().attribute("interface.vmbr1", "mtu")["drift"], true);
    lab.manifest(BRIDGE.replace(" }", ", bridge_vlan_aware: false }"));
    lab.converge();
    let bridge = running(&lab, "pve1", "vmbr1");
    assert_eq!([&bridge["method"], &bridge["method6"], &bridge["cidr"]], ["static", "static", "198.51.100.2/24"]);
    assert!(bridge["mtu"].is_null() && bridge["bridge_vlan_aware"].is_null());
}

#[test]
fn addresses_in_a_stanza_without_a_method_are_imported_and_survive_an_edit() {
    let lab = Lab::with(NOTHING);
    let bridge = json!({
        "type": "bridge", "autostart": "1", "comments": "first\n", "method": "manual", "method6": "manual",
        "cidr": "198.51.100.2/24", "address": "198.51.100.2", "netmask": "24",
        "cidr6": "fd00:db8::2/64", "address6": "fd00:db8::2", "netmask6": "64",
        "bridge_stp": "off", "bridge_fd": "0",
    });
    lab.hook("cluster", json!({ "interfaces": { "pve1": { "vmbr1": bridge } } }));
    lab.pxctl("import interface pve1/vmbr1").succeeds();
    let manifest = lab.read("cluster.yaml");
    assert!(manifest.contains("198.51.100.2/24") && manifest.contains("fd00:db8::2/64"), "{manifest}");
    lab.manifest("interface: { vmbr1: { node: pve1, type: bridge, comments: second } }");
    lab.converge();
    let bridge = running(&lab, "pve1", "vmbr1");
    assert_eq!([&bridge["cidr"], &bridge["cidr6"]], ["198.51.100.2/24", "fd00:db8::2/64"]);
}

#[test]
fn an_edit_that_would_drop_what_the_api_cannot_write_is_refused_at_plan() {
    for (column, value, complaint) in
        [("method6", "auto", "gets its address by `auto`"), ("options6", "post-up ip -6 route add", "`inet6` stanza")]
    {
        let lab = Lab::with(NOTHING);
        let bridge = json!({ "type": "bridge", "method": "manual", "comments": "first\n", column: value });
        lab.hook("cluster", json!({ "interfaces": { "pve1": { "vmbr1": bridge } } }));
        lab.pxctl("import interface pve1/vmbr1").succeeds();
        lab.assert_settled();
        lab.edit("first", "second");
        lab.apply("").exits(1).writes_nothing().says(complaint);
    }
}

#[test]
fn the_management_interface_and_those_beneath_it_need_consent() {
    let lab = Lab::with(NOTHING);
    lab.pxctl("import interface pve1/vmbr0").succeeds().writes_nothing();
    lab.assert_settled();
    lab.manifest(BONDED.replace("vmbr1", "vmbr0").replace("eno2", "eno1, eno2"));
    lab.refuses("").says("vmbr0 carries the management address of pve1").says("--restart interface.vmbr0");
    assert_eq!(reloads(&lab.converge_with("--restart interface.vmbr0")), ["pve1"]);
    let bridge = running(&lab, "pve1", "vmbr0");
    assert_eq!([&bridge["bridge_ports"], &bridge["method"], &bridge["gateway"]], ["bond0", "static", "192.0.2.1"]);
    lab.edit("active-backup", "802.3ad");
    lab.refuses("").says("bond0 is beneath vmbr0");
    lab.manifest(NOTHING);
    lab.plan().needs("interface.vmbr0", &["--allow-destroy interface.vmbr0", "--restart interface.vmbr0"]);
    lab.pxctl("destroy -f cluster.yaml --yes").exits(3).writes_nothing();
}

#[test]
fn an_interface_made_by_hand_is_a_collision() {
    let lab = Lab::with(BRIDGE);
    lab.admin("POST /nodes/pve1/network iface=vmbr1 type=bridge");
    lab.admin("PUT /nodes/pve1/network");
    lab.refuses("").says("--overwrite interface.vmbr1");
    lab.converge_with("--overwrite interface.vmbr1");
    assert_eq!(running(&lab, "pve1", "vmbr1")["bridge_ports"], "eno2");
    lab.pxctl("state rm interface.vmbr1").succeeds();
    lab.converge_with("--adopt interface.vmbr1").writes_nothing();
}

#[test]
fn the_edits_of_others_are_applied_only_with_consent() {
    let lab = Lab::with(BRIDGE);
    lab.admin(THEIRS);
    lab.refuses("").says("iface vmbr9").says("--overwrite interface.vmbr1");
    lab.converge_with("--overwrite interface.vmbr1");
    assert!(!running(&lab, "pve1", "vmbr9").is_null());
}

#[test]
fn a_failure_rolls_back_every_node() {
    let lab = Lab::with(EVERYWHERE);
    let before = lab.dump()["networks"].take();
    lab.fault("POST /pve3/network$", json!({ "effect": "status", "status": 500, "message": "disk full" }));
    let run = lab.apply("");
    run.exits(1).says("disk full").says("rolled back").never_says("created");
    assert!(reloads(&run).is_empty());
    assert_eq!(lab.dump()["networks"], before);
    lab.pxctl("state list").never_says("interface.");
    lab.converge().never_says("outside pxctl");
}

#[test]
fn a_rollback_spares_the_edits_of_others() {
    let lab = Lab::applied(BRIDGE);
    start_spare_ports(&lab);
    lab.admin(THEIRS);
    let before = lab.dump()["networks"].take();
    lab.manifest(BONDED);
    lab.fault("PUT /pve1/network$", json!({ "effect": "status", "status": 500, "message": "busy" }));
    lab.apply("--overwrite interface.vmbr1").exits(1).says("busy");
    assert_eq!(lab.dump()["networks"], before);
    lab.converge_with("--overwrite interface.vmbr1");
}

#[test]
fn an_edit_that_someone_stages_meanwhile_stops_the_reload() {
    let lab = Lab::with(BRIDGE);
    let hold = lab.hold("POST /network$", "after");
    let apply = lab.start_apply("").until(&hold);
    lab.admin(THEIRS);
    hold.release();
    let run = apply.finish();
    run.exits(3).says("vmbr9");
    assert!(reloads(&run).is_empty());
    assert!(staged(&lab, "pve1")["vmbr1"].is_null() && !staged(&lab, "pve1")["vmbr9"].is_null());
}

#[test]
fn what_someone_else_reloads_before_a_failure_stays_ours() {
    let lab = Lab::with(BONDED);
    let hold = lab.fault("POST /network$", json!({ "effect": "hold", "at": "before", "skip": 1 }));
    lab.fault("POST /network$", json!({ "effect": "status", "status": 500, "message": "disk full", "skip": 1 }));
    let apply = lab.start_apply("").until(&hold);
    lab.admin("PUT /nodes/pve1/network");
    hold.release();
    apply.finish().exits(1);
    lab.plan().is(&["create interface.vmbr1"]);
    lab.converge();
}

#[test]
fn a_node_that_falls_silent_halts_the_others() {
    let lab = Lab::with(EVERYWHERE);
    let hold = lab.hold("PUT /pve2/network$", "task");
    let apply = lab.start_apply("").until(&hold);
    let silence = lab.fault("GET /pve2/network$", json!({ "effect": "unreachable", "times": 0 }));
    hold.release();
    let run = apply.finish();
    run.exits(1).says("pve2 no longer answers");
    assert_eq!(reloads(&run), ["pve1", "pve2"]);
    assert!(staged(&lab, "pve3").is_null() && running(&lab, "pve3", "vmbr1").is_null());
    silence.release();
    assert_eq!(reloads(&lab.converge()), ["pve2", "pve3"]);
}

#[test]
fn a_reload_whose_reply_is_lost_is_not_repeated() {
    let lab = Lab::with(BRIDGE);
    lab.fault("PUT /network$", json!({ "effect": "lost_reply" }));
    assert_eq!(reloads(&lab.converge()), ["pve1"]);
}

#[test]
fn a_run_killed_at_any_write_is_finished_by_the_next() {
    for (skip, target) in [(0, "PUT /vmbr1$"), (0, "POST /network$"), (1, "PUT /vmbr1$"), (0, "PUT /network$")] {
        let lab = Lab::applied(BRIDGE);
        lab.manifest(BONDED);
        let hold = lab.fault(target, json!({ "effect": "hold", "at": "after", "skip": skip }));
        lab.start_apply("").until(&hold).kill();
        hold.release();
        lab.plan().needs("interface.vmbr1", &[]).succeeds();
        lab.converge();
        assert_eq!(running(&lab, "pve1", "vmbr1")["bridge_ports"], "bond0", "{target}");
        assert!(staged(&lab, "pve1").is_null());
    }
}

#[test]
fn a_staged_removal_is_finished_after_a_kill() {
    let lab = Lab::applied(BRIDGE);
    lab.manifest(NOTHING);
    let hold = lab.hold("DELETE /vmbr1$", "after");
    lab.start_apply("--allow-destroy cluster").until(&hold).kill();
    lab.plan().is(&["destroy interface.vmbr1"]);
    lab.converge_with("--allow-destroy cluster");
    assert!(running(&lab, "pve1", "vmbr1").is_null());
}

#[test]
fn what_others_stage_after_a_kill_is_not_taken_for_ours() {
    for edit in [
        THEIRS,
        "PUT /nodes/pve1/network/vmbr1 type=bridge mtu=1400",
        "PUT /nodes/pve1/network/vmbr1 type=bridge comments6=theirs",
    ] {
        let lab = Lab::with(BRIDGE);
        let hold = lab.hold("POST /network$", "after");
        lab.start_apply("").until(&hold).kill();
        lab.admin(edit);
        lab.refuses("").says("--overwrite interface.vmbr1");
        lab.converge_with("--overwrite interface.vmbr1");
    }
}

#[test]
fn ctrl_c_takes_back_what_is_staged() {
    let lab = Lab::with(BONDED);
    let hold = lab.hold("POST /network$", "after");
    let apply = lab.start_apply("").until(&hold);
    apply.interrupt();
    apply.wait_for("Interrupted");
    hold.release();
    apply.finish().exits(130);
    assert!(staged(&lab, "pve1").is_null() && running(&lab, "pve1", "bond0").is_null());
}

#[test]
fn what_is_in_use_is_not_deleted() {
    let lab = Lab::applied(BONDED);
    lab.edit("  bond0: { node: pve1, type: bond, slaves: [eno2], bond_mode: active-backup }\n", "");
    lab.refuses("").says("bond0 is in use by interface pve1/vmbr1");
    lab.create_vm(200, "net0=virtio,bridge=vmbr1");
    lab.manifest(NOTHING);
    lab.refuses("").says("vmbr1 is in use by VMID 200");
    lab.delete(200);
    assert_eq!(reloads(&lab.converge_with("--allow-destroy cluster")), ["pve1"]);
}

#[test]
fn a_replacement_reloads_once() {
    let lab = Lab::applied(BRIDGE.replace("vmbr1", "bond1"));
    lab.edit("type: bridge, bridge_ports", "type: bond, slaves");
    lab.rejects_at("type: bond").says("--replace");
    assert_eq!(reloads(&lab.converge_with("--replace interface.bond1")), ["pve1"]);
    assert_eq!(running(&lab, "pve1", "bond1")["type"], "bond");
}

#[test]
fn faults_are_found_at_plan() {
    let lab = Lab::new();
    for (block, complaint) in [
        ("vmbr1: { node: pve7, type: bridge }", "no node `pve7`"),
        ("vmbr1: { node: pve1, type: bridge, bridge_ports: [eno3] }", "no interface `eno3`"),
        ("vmbr1: { node: pve1, type: bridge, bridge_ports: [eno1] }", "eno1 on pve1 is already used by vmbr0"),
        ("vmbr1: { node: pve1, type: bridge, cidr: 10.0.0.2/24, gateway: 10.0.0.1 }", "its `gateway` on vmbr0"),
        ("vmbr1: { node: pve1, type: bridge, slaves: [eno2] }", "`slaves` needs `type` to be bond"),
        ("vmbr1: { node: pve1, type: bridge, bridge_vids: [10] }", "needs `bridge_vlan_aware`"),
        ("office: { node: pve1, type: vlan, vlan_id: 7 }", "needs `vlan_raw_device`"),
        ("office: { node: pve1, type: vlan, name: eno9.7 }", "no interface `eno9`"),
    ] {
        lab.manifest(format!("interface:\n  {block}\n"));
        lab.rejects_at(block).says(complaint);
    }
    lab.manifest(format!("{BRIDGE}  bond0: {{ node: pve1, type: bond, slaves: [eno2] }}\n"));
    lab.apply("").exits(1).writes_nothing().says("port eno2 of pve1 is claimed by both");
    lab.manifest(BRIDGE);
    lab.set_env("PXCTL_TOKEN", &lab.token_with(&[("/", "PVEAuditor")]));
    lab.apply("").exits(1).writes_nothing().says("lacks Sys.Modify on /nodes/pve1");
}

#[test]
fn an_offline_node_defers_only_its_own_interfaces() {
    let lab = Lab::with(EVERYWHERE);
    lab.set_online("pve2", false);
    assert_eq!(reloads(lab.apply("").exits(4)), ["pve1", "pve3"]);
    lab.set_online("pve2", true);
    assert_eq!(reloads(&lab.converge()), ["pve2"]);
}

#[test]
fn a_sensitive_value_stays_out_of_the_state_while_it_is_staged() {
    let lab = Lab::applied(BRIDGE.replace(" }", ", comments: '${sensitive(\"first-secret\")}' }"));
    lab.edit("first-secret", "second-secret");
    let hold = lab.hold("PUT /network$", "before");
    let apply = lab.start_apply("").until(&hold);
    lab.manifest(NOTHING);
    lab.assert_not_stored("first-secret");
    lab.assert_not_stored("second-secret");
    hold.release();
    let run = apply.finish();
    assert!(!format!("{}{}", run.succeeds().stdout, run.stderr).contains("-secret"));
}

#[test]
fn a_bridge_that_is_made_on_another_node_excuses_no_guest() {
    let bridge = "interface: { vmbr7: { node: pve2, type: bridge } }";
    let lab = Lab::with(vm(&["networks: { net0: { bridge: vmbr7 } }"]) + bridge);
    lab.rejects_at("bridge: vmbr7").says("node pve1 has no bridge `vmbr7`");
}

#[test]
fn someones_staged_edit_does_not_reveal_an_old_secret() {
    let lab = Lab::with(
        "variables: { s: { sensitive: true } }\ninterface: { vmbr7: { node: pve1, type: bridge, comments: '${var.s}' } }",
    );
    lab.set_env("PXCTL_VAR_s", "first-hush");
    lab.converge();
    lab.admin("PUT /nodes/pve1/network/vmbr7 type=bridge comments=theirs");
    lab.set_env("PXCTL_VAR_s", "second-hush");
    lab.pxctl("plan").says("someone else's").never_says("-hush");
}
