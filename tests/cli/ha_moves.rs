//! Rules that keep guests off nodes, and the consent for whatever makes HA restart or stop a running guest.

use crate::ha::eventually;
use crate::support::*;

/// Runs VM 200 and container 210 on pve1, on shared storage.
fn with_guests(major: u8, under_ha: &[&str]) -> Lab {
    let lab = Lab::on(major);
    lab.add_ostemplate();
    lab.create_vm(200, "scsi0=shared:1 start=1");
    lab.admin(&format!("POST /nodes/pve1/lxc vmid=210 ostemplate={OSTEMPLATE} rootfs=shared:1 unprivileged=1 start=1"));
    for sid in under_ha {
        lab.admin(&format!("POST /cluster/ha/resources sid={sid} state=started"));
    }
    lab.manifest(NOTHING);
    lab
}

fn rule(attributes: &str) -> String {
    format!("ha_rule: {{ it: {{ {attributes} }} }}\n")
}

#[test]
fn a_negative_node_rule_is_declared_and_turned_round() {
    let lab = with_guests(9, &["vm:200"]);
    let affinity = || lab.dump()["ha"]["rules"]["it"]["affinity"].clone();
    lab.manifest(rule("type: node-affinity, guests: [200], affinity: negative, nodes: [pve1, pve2]"));
    lab.plan().notes("ha_rule.it", "HA may migrate VM 200");
    lab.converge();
    eventually(|| lab.node(200) == "pve3");
    for (old, new, stored) in [
        ("negative", "positive", Value::Null),
        ("positive", "negative", json!("negative")),
        ("affinity: negative, ", "", Value::Null),
    ] {
        lab.edit(old, new);
        lab.converge();
        assert_eq!(affinity(), stored);
    }
    for (nodes, complaint) in [("[pve1, pve2, pve3]", "off every node"), ("{ pve1: 2 }", "no priorities")] {
        lab.manifest(rule(&format!("type: node-affinity, guests: [200], affinity: negative, nodes: {nodes}")));
        lab.rejects_at("nodes").says(complaint);
    }
}

#[test]
fn a_negative_node_rule_is_never_read_as_its_opposite() {
    let lab = with_guests(9, &["vm:200"]);
    let by_hand = "POST /cluster/ha/rules rule=it type=node-affinity resources=vm:200 nodes=pve2 affinity=negative";
    lab.admin(by_hand);
    lab.pxctl("import ha_rule it").succeeds();
    lab.converge().writes_nothing();
    lab.admin("DELETE /cluster/ha/rules/it");
    lab.converge();
    assert_eq!(lab.dump()["ha"]["rules"]["it"]["affinity"], "negative");

    lab.pxctl("state rm ha_rule.it").succeeds();
    lab.manifest(rule("type: node-affinity, guests: [200], nodes: [pve2]"));
    lab.pxctl("import ha_rule it").succeeds();
    lab.refuses("").says("set `affinity: negative`");
}

#[test]
fn a_rule_that_restarts_or_stops_a_running_guest_needs_consent() {
    let lab = with_guests(9, &["vm:200", "ct:210"]);
    lab.admin("POST /cluster/ha/rules rule=pair type=resource-affinity affinity=positive resources=vm:200,ct:210");
    for (attributes, why) in [
        ("guests: [210], affinity: negative, nodes: [pve1]", "restart container 210"),
        ("guests: [200], nodes: [pve2]", "restart container 210"),
    ] {
        lab.manifest(rule(&format!("type: node-affinity, {attributes}")));
        lab.refuses("").says(why).says("--restart ha_rule.it");
    }
    lab.set_online("pve3", false);
    lab.manifest(rule("type: node-affinity, guests: [200], nodes: [pve3], strict: true"));
    lab.refuses("").says("HA may stop VMID 200, 210");
    lab.manifest(rule("type: node-affinity, guests: [200], affinity: negative, nodes: [pve2], strict: true"));
    lab.converge().disturbs_nothing();
}

#[test]
fn dropping_the_rule_that_kept_a_container_from_its_preferred_node_needs_consent() {
    let lab = with_guests(9, &["vm:200", "ct:210"]);
    lab.hook("cluster", json!({ "ha_frozen": true }));
    lab.hook("guests/200", json!({ "node": "pve2" }));
    let keep = "pool: { keep: {} }\n";
    lab.manifest(rule("type: resource-affinity, affinity: negative, guests: [200, 210]") + keep);
    lab.converge();
    lab.admin("POST /cluster/ha/rules rule=home type=node-affinity resources=ct:210 nodes=pve2");
    lab.edit("affinity: negative", "affinity: negative, disable: true");
    lab.refuses("").says("restart container 210");
    lab.manifest(keep);
    lab.refuses("").says("restart container 210").says("--restart ha_rule.it");
}

#[test]
fn a_container_that_starts_after_the_plan_is_not_restarted() {
    let lab = with_guests(9, &[]);
    lab.power(210, "stop");
    lab.admin("POST /cluster/ha/resources sid=ct:210 state=stopped");
    let attributes = "type: node-affinity, guests: [210], nodes: [pve2], comment: '${pool.first.name}'";
    lab.manifest(rule(attributes) + "pool: { first: {} }");
    let hold = lab.hold("POST ^/pools$", "before");
    let apply = lab.start_apply("").until(&hold);
    lab.admin("PUT /cluster/ha/resources/ct:210 state=started");
    hold.release();
    apply.finish().exits(3).says("restart container 210");
    assert_eq!(lab.dump()["ha"]["rules"], json!({}));
}

#[test]
fn a_container_that_the_same_apply_makes_needs_no_consent() {
    let lab = with_guests(9, &[]);
    let guest = container(&["ha: true", "disks: { rootfs: { storage: shared, size: 1G } }"]);
    lab.manifest(guest + &rule("type: node-affinity, guests: [110], nodes: [pve2]"));
    lab.apply("").succeeds();
    eventually(|| lab.node(110) == "pve2" && lab.status(110) == "running");
    lab.assert_settled();
}

#[test]
fn a_container_that_joins_ha_in_the_same_apply_counts() {
    let lab = with_guests(9, &[]);
    lab.pxctl("import container 210 --as dns").succeeds();
    lab.manifest(
        rule("type: node-affinity, guests: [210], nodes: [pve2]") + "container: { dns: { vmid: 210, ha: true } }",
    );
    lab.refuses("").says("restart container 210").says("--restart ha_rule.it");
    lab.edit("pve2", "pve1");
    lab.converge().disturbs_nothing();
}

#[test]
fn a_containers_own_group_or_failback_needs_consent_if_it_moves_it() {
    let lab = with_guests(8, &["ct:210"]);
    lab.admin("POST /cluster/ha/groups group=here nodes=pve1");
    lab.admin("POST /cluster/ha/groups group=there nodes=pve2");
    lab.pxctl("import container 210 --as dns").succeeds();
    lab.manifest("container: { dns: { vmid: 210, ha: { group: here } } }");
    lab.converge().disturbs_nothing();
    lab.edit("here", "there");
    lab.refuses("").says("restart container 210").says("--restart 210");
    lab.apply("--restart 210").succeeds();
    eventually(|| lab.node(210) == "pve2" && lab.status(210) == "running");
    lab.assert_settled();

    let lab = with_guests(9, &["ct:210"]);
    lab.pxctl("import container 210 --as dns").succeeds();
    let guest = "container: { dns: { vmid: 210, ha: { failback: false } } }";
    lab.manifest(guest);
    lab.converge();
    lab.manifest(rule("type: node-affinity, guests: [210], nodes: [pve2]") + guest);
    lab.converge().disturbs_nothing();
    lab.edit("false", "true");
    lab.refuses("").says("restart container 210").says("--restart 210");
}

#[test]
fn a_migration_that_ha_fails_ends_the_apply_at_once() {
    let lab = Lab::applied(vm(&["ha: true", "disks: { scsi0: { storage: shared, size: 1G } }"]));
    lab.hook("cluster", json!({ "ha_frozen": true }));
    let drain = lab.spawn("drain pve1 --yes -f cluster.yaml");
    drain.wait_for("HA to finish moving it");
    lab.hook("cluster", json!({ "storage_online": { "shared": false }, "ha_frozen": false }));
    drain.finish().exits(1).says("the cluster tried");
    assert_eq!(lab.node(104), "pve1");
}
