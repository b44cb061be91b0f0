//! `ha_rule` and `ha_group`.

use crate::ha::{eventually, resource};
use crate::support::*;

const GUESTS: &str = "
vm:
  a: { vmid: 104, node: pve1, disks: { scsi0: { storage: shared, size: 1G } }, ha: true }
  b: { vmid: 105, node: pve1, disks: { scsi0: { storage: shared, size: 1G } }, ha: { max_restart: 1 } }
";

/// The VMs 104 and 105 under HA, and the rule `home`.
fn with_rule(attributes: &[&str]) -> String {
    format!("{GUESTS}{}", block("ha_rule", "home", attributes))
}

fn home(guests: &str) -> String {
    with_rule(&["type: node-affinity", &format!("guests: {guests}"), "nodes: { pve1: 2, pve2: 1 }"])
}

fn rule(lab: &Lab, name: &str) -> Value {
    lab.dump()["ha"]["rules"][name].clone()
}

fn position(run: &Run, path: &str) -> usize {
    run.writes().iter().position(|write| write.path.ends_with(path)).unwrap_or_else(|| panic!("{path}\n{run}"))
}

#[test]
fn rules_wait_for_their_guests_and_go_before_them() {
    let apart = "\n  apart: { type: resource-affinity, affinity: negative, guests: ['${container.dns.vmid}', 104] }\n";
    let dns = container(&["disks: { rootfs: { storage: shared, size: 1G } }", "ha: true"]).replace("vmid: 110", "");
    let lab = Lab::applied(home("[105, 104]").replace("pve2: 1", "pve2: 2") + apart + &dns.replace("pve1", "pve3"));
    assert_eq!([&rule(&lab, "home")["resources"], &rule(&lab, "home")["nodes"]], ["vm:104,vm:105", "pve1:2,pve2:2"]);
    assert_eq!([&rule(&lab, "apart")["resources"], &rule(&lab, "apart")["affinity"]], ["ct:100,vm:104", "negative"]);
    let run = lab.pxctl("destroy --yes");
    assert!(position(run.succeeds(), "/rules/home") < position(&run, "/qemu/105"));
    assert_eq!(lab.dump()["ha"], json!({ "resources": {}, "rules": {}, "groups": {} }));
}

#[test]
fn a_rule_is_updated_mended_and_enabled_again() {
    let lab = Lab::applied(home("[104]"));
    lab.edit("nodes: { pve1: 2, pve2: 1 }", "nodes: { pve1: 0 }\n    strict: true\n    disable: true\n    comment: x");
    lab.converge();
    let now = rule(&lab, "home");
    assert_eq!([&now["nodes"], &now["strict"], &now["disable"], &now["comment"]], ["pve1", "1", "1", "x"]);

    lab.edit("disable: true\n    comment: x", "disable: false");
    lab.admin("PUT /cluster/ha/rules/home type=node-affinity nodes=pve1,pve3:5 resources=vm:104,vm:105");
    lab.converge();
    let now = rule(&lab, "home");
    assert_eq!([&now["nodes"], &now["resources"]], ["pve1", "vm:104"]);
    assert!(now["disable"].is_null() && now["comment"].is_null(), "{now}");
}

#[test]
fn a_guest_that_its_rule_moves_stays_there() {
    let lab = Lab::applied(with_rule(&["type: node-affinity", "guests: [104]", "nodes: { pve3: 1 }"]));
    eventually(|| lab.node(104) == "pve3");
    lab.converge().writes_nothing();
}

#[test]
fn someone_elses_rule_is_a_collision_and_can_be_imported() {
    let lab = Lab::applied(GUESTS);
    lab.admin("POST /cluster/ha/rules rule=home type=node-affinity resources=vm:104 nodes=pve1:3,pve2 strict=1");
    lab.manifest(home("[104]"));
    lab.refuses("").says("--overwrite");
    lab.manifest(GUESTS);
    lab.run("import ha_rule home").succeeds().writes_nothing();
    assert!(lab.read("cluster.yaml").contains("pve1: 3"), "{}", lab.read("cluster.yaml"));
    lab.converge().writes_nothing();
}

#[test]
fn a_replaced_guest_gets_its_place_in_the_rules_back() {
    for guests in ["[104]", "[104, 105]"] {
        let lab = Lab::applied(home(guests));
        let before = rule(&lab, "home");
        lab.converge_with("--replace 104 --allow-destroy 104");
        assert_eq!(rule(&lab, "home"), before);
    }
}

#[test]
fn a_guest_leaves_ha_together_with_its_rule() {
    let lab = Lab::applied(home("[105]"));
    lab.manifest(GUESTS.replace("{ max_restart: 1 }", "false"));
    let run = lab.converge();
    assert!(position(&run, "/rules/home") < position(&run, "/resources/vm:105"));
    assert!(rule(&lab, "home").is_null() && resource(&lab, "vm:105").is_null());
}

#[test]
fn a_rule_is_changed_before_its_guest_leaves_ha() {
    let lab = Lab::applied(home("[105]"));
    lab.edit("{ max_restart: 1 }", "false");
    lab.refuses("").says("ha_rule home");
    lab.edit("[105]", "[104]");
    let run = lab.converge();
    assert!(position(&run, "/rules/home") < position(&run, "/resources/vm:105"));
    assert_eq!(rule(&lab, "home")["resources"], "vm:104");
}

#[test]
fn a_rule_that_proxmox_dropped_is_no_error() {
    let lab = Lab::applied(home("[105]"));
    lab.admin("DELETE /cluster/ha/resources/vm:105");
    lab.converge();
    assert_eq!(rule(&lab, "home")["resources"], "vm:105");
    lab.admin("DELETE /cluster/ha/resources/vm:105");
    lab.manifest(GUESTS);
    lab.plan().is(&["update vm.b", "forget ha_rule.home"]);
    lab.converge();
}

#[test]
fn a_guest_changes_its_node_affinity_rule_in_two_steps() {
    let lab = Lab::applied(home("[104, 105]"));
    lab.manifest(home("[104]") + "\n  away: { type: node-affinity, guests: [105], nodes: [pve1] }");
    lab.rejects_at("away").says("--target");
    lab.apply("--target ha_rule.home").succeeds();
    lab.converge();
    assert_eq!([&rule(&lab, "home")["resources"], &rule(&lab, "away")["resources"]], ["vm:104", "vm:105"]);
}

#[test]
fn a_rule_that_proxmox_would_refuse_is_an_error_at_its_place() {
    let lab = Lab::new();
    lab.create_vm(200, "");
    lab.create_vm(201, "");
    lab.admin("POST /cluster/ha/resources sid=vm:201 state=stopped");
    lab.admin("POST /cluster/ha/rules rule=theirs type=node-affinity resources=vm:201 nodes=pve1");
    let second = "\n  again: { type: node-affinity, guests: [104], nodes: { pve1: 1 } }";
    let affinity = |more: &[&str]| with_rule(&[&["type: resource-affinity"], more].concat());
    for (manifest, place, message) in [
        (home("[104]").replace("pve2", "pve9"), "pve9", "no node `pve9`"),
        (home("[104]").replace("pve2: 1", "pve2: high"), "high", "priority"),
        (home("[200]"), "guests", "VMID 200 is not under HA"),
        (home("[104]").replace("ha: true", "ha: false"), "guests", "VMID 104 is not under HA"),
        (home("[201]"), "guests", "`theirs`"),
        (with_rule(&["type: node-affinity", "guests: [104]"]), "type", "needs `nodes`"),
        (affinity(&["guests: [104, 105]"]), "type", "needs `affinity`"),
        (affinity(&["guests: [104]", "affinity: positive"]), "guests", "two guests"),
        (affinity(&["guests: [104, 105]", "affinity: positive", "strict: true"]), "strict", "no `strict`"),
        (affinity(&["guests: [104, 105, 201, 202]", "affinity: negative"]), "guests", "3 nodes"),
    ] {
        lab.manifest(manifest);
        lab.rejects_at(place).says(message);
    }
    lab.manifest(home("[104]") + second);
    lab.apply("").exits(1).writes_nothing().says("node affinity of VMID 104 is claimed by both").says("cluster.yaml:");
}

#[test]
fn rules_need_privileges_on_the_root() {
    let lab = Lab::applied(GUESTS);
    lab.manifest(home("[104]"));
    lab.set_env("PXCTL_TOKEN", &lab.token_with(&[("/", "PVEAuditor")]));
    lab.apply("").exits(1).writes_nothing().says("lacks Sys.Console on /");
}

const EAST: &str = "ha_group:\n  east:\n    nodes: { pve1: 2, pve2: 1 }\n    restricted: true\n";

fn in_group() -> String {
    format!("{EAST}{}", vm(&["disks: { scsi0: { storage: shared, size: 1G } }", "ha: { group: east }"]))
}

fn applied_on_8(manifest: &str) -> Lab {
    let lab = Lab::on(8);
    lab.manifest(manifest);
    lab.converge();
    lab
}

#[test]
fn a_guest_waits_for_its_group_and_a_group_in_use_is_not_deleted() {
    let lab = Lab::on(8);
    lab.manifest(in_group());
    let run = lab.converge();
    assert!(position(&run, "/ha/groups") < position(&run, "/ha/resources"));
    assert_eq!(lab.dump()["ha"]["groups"]["east"], json!({ "nodes": "pve1:2,pve2:1", "restricted": "1" }));
    assert_eq!(resource(&lab, "vm:104")["group"], "east");

    lab.edit(EAST, "");
    lab.refuses("").says("in use by vm.web");
    lab.edit("{ group: east }", "false");
    lab.create_vm(200, "");
    lab.admin("POST /cluster/ha/resources sid=vm:200 state=stopped group=east");
    lab.refuses("").says("in use by VMID 200");
    lab.admin("DELETE /cluster/ha/resources/vm:200");
    lab.converge();
    assert_eq!(lab.dump()["ha"], json!({ "resources": {}, "rules": {}, "groups": {} }));
}

#[test]
fn a_group_is_updated_mended_renamed_and_destroyed() {
    let lab = applied_on_8(&in_group());
    lab.admin("PUT /cluster/ha/groups/east nodes=pve1:2,pve3");
    lab.edit("restricted: true", "nofailback: true");
    lab.converge();
    assert_eq!(lab.dump()["ha"]["groups"]["east"], json!({ "nodes": "pve1:2,pve2:1", "nofailback": "1" }));
    lab.manifest(lab.read("cluster.yaml").replace("east", "west"));
    lab.converge();
    assert_eq!(resource(&lab, "vm:104")["group"], "west");
    assert!(lab.dump()["ha"]["groups"]["east"].is_null());
    lab.pxctl("destroy --yes").succeeds();
    assert_eq!(lab.dump()["ha"]["groups"], json!({}));
}

#[test]
fn someone_elses_group_is_a_collision_and_can_be_imported() {
    let lab = Lab::on(8);
    lab.admin("POST /cluster/ha/groups group=east nodes=pve3,pve2:4 comment=theirs");
    lab.manifest(EAST);
    lab.refuses("").says("--overwrite");
    lab.manifest(vm(&["ha: { group: eats }"]));
    lab.rejects_at("eats").says("did you mean `east`?");
    lab.manifest(NOTHING);
    lab.run("import ha_group east").succeeds();
    assert!(lab.read("cluster.yaml").contains("pve2: 4"));
    lab.converge().writes_nothing();
}

#[test]
fn the_cluster_and_not_its_version_chooses_between_groups_and_rules() {
    let lab = Lab::on(8);
    lab.manifest(home("[104]"));
    lab.rejects_at("home").says("ha_group");
    Lab::with(EAST).rejects_at("east").says("ha_rule");

    // Version 9 goes on answering for groups until it has migrated them.
    let lab = Lab::with(home("[104]"));
    lab.fault("GET /ha/groups$", json!({ "effect": "status", "status": 200, "message": "OK", "times": 0 }));
    lab.rejects_at("home").says("not migrated");
    lab.manifest(EAST);
    lab.plan().is(&["create ha_group.east"]);
}

#[test]
fn a_rule_that_would_restart_a_container_needs_consent() {
    let guest = container(&["ha: true", "disks: { rootfs: { storage: shared, size: 1G } }"]);
    let lab = Lab::applied(&guest);
    lab.manifest(guest + "ha_rule: { home: { type: node-affinity, guests: [110], nodes: { pve1: 2, pve2: 1 } } }");
    lab.converge().disturbs_nothing();
    lab.edit("pve2: 1", "pve2: 3");
    lab.refuses("").says("HA may restart container 110");
    lab.apply("--restart ha_rule.home").succeeds();
    crate::ha::eventually(|| lab.node(110) == "pve2" && lab.status(110) == "running");
    lab.assert_settled();
}

#[test]
fn rules_that_do_not_go_together_are_refused_whether_planned_or_present() {
    let pin = |guests: &str, nodes: &str| format!("type: node-affinity, guests: {guests}, nodes: {nodes}");
    let tie = |affinity: &str| format!("type: resource-affinity, affinity: {affinity}, guests: [104, 105]");
    let rules = |rules: &[String]| {
        let blocks = rules.iter().enumerate().map(|(index, rule)| format!("  r{index}: {{ {rule} }}\n"));
        format!("{GUESTS}ha_rule:\n{}", blocks.collect::<String>())
    };
    for (all, complaint) in [
        (vec![pin("[104]", "{ pve1: 2, pve2: 1 }"), tie("negative")], "different priorities"),
        (vec![tie("positive"), pin("[104]", "{ pve1: 2, pve2: 1 }")], "different priorities"),
        (vec![pin("[104, 105]", "[pve1]"), tie("negative")], "as many nodes"),
        (vec![tie("positive"), pin("[104]", "[pve1]"), pin("[105]", "[pve1]")], "only one node-affinity rule"),
        (vec![tie("positive"), tie("negative")], "both together and apart"),
    ] {
        let lab = Lab::with(rules(&all));
        lab.apply("").exits(1).writes_nothing().says(complaint);
        lab.manifest(rules(&all[..all.len() - 1]));
        lab.converge();
        lab.manifest(rules(&all));
        lab.rejects_at("type:").says(complaint);
    }
    let lab = Lab::applied(rules(&[pin("[104, 105]", "[pve1, pve2]"), tie("negative")]));
    assert_eq!(rule(&lab, "r1")["affinity"], "negative");
}

#[test]
fn a_rule_that_counts_nodes_waits_until_the_ha_manager_knows_them() {
    let lab = Lab::with(with_rule(&["type: resource-affinity", "affinity: negative", "guests: [104, 105]"]));
    lab.fault("GET /manager_status$", json!({ "effect": "status", "status": 200, "message": "OK", "times": 2 }));
    let run = lab.converge();
    let earlier =
        run.requests.iter().take_while(|request| !(request.is_write() && request.path.ends_with("/ha/rules")));
    assert_eq!(earlier.filter(|request| request.path.ends_with("/manager_status")).count(), 3);
    assert_eq!(rule(&lab, "home")["affinity"], "negative");
}
