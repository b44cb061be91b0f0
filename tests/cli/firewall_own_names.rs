//! A guest's own aliases and IP sets.

use crate::support::*;

const NAMES: &str = "      aliases:
        Gateway: { cidr: 192.0.2.1/32, comment: Upstream }
      ipsets:
        ipfilter-net0: { entries: { 192.0.2.20: {} } }
        peers: { comment: Near, entries: { gateway: {}, 198.51.100.9/24: {} } }
      rules: [{ type: in, action: ACCEPT, source: +guest/peers, dest: gateway }]
";

fn manifest() -> String {
    let nic = "networks: { net0: { bridge: vmbr0, firewall: true } }";
    format!("vm:\n  web:\n    vmid: 104\n    node: pve1\n    {nic}\n    firewall:\n      enable: true\n{NAMES}")
}

fn firewall(lab: &Lab) -> Value {
    lab.dump()["firewalls"]["vms/104"].take()
}

fn entries(lab: &Lab, set: &str) -> Vec<Value> {
    firewall(lab)["ipsets"][set]["entries"].as_array().unwrap().iter().map(|entry| entry["cidr"].clone()).collect()
}

#[test]
fn they_come_before_the_rules_and_the_start_and_go_after_the_rules() {
    for major in [8, 9] {
        let lab = Lab::on(major);
        lab.manifest(manifest());
        let run = lab.converge();
        assert!(run.writes().last().unwrap().path.ends_with("/status/start"));
        assert_eq!(entries(&lab, "peers"), ["198.51.100.0/24", "gateway"]);
        let renamed = manifest().replace("ateway", "ate").replace("peers", "near");
        lab.manifest(renamed);
        lab.converge().disturbs_nothing();
        assert_eq!(entries(&lab, "near"), ["198.51.100.0/24", "gate"]);
        assert!(firewall(&lab)["aliases"]["gateway"].is_null() && firewall(&lab)["ipsets"]["peers"].is_null());
    }
}

#[test]
fn drift_and_edits_of_several_entries_are_put_right() {
    let lab = Lab::applied(manifest());
    lab.admin("POST /nodes/pve1/qemu/104/firewall/aliases name=theirs cidr=203.0.113.1");
    lab.admin("POST /nodes/pve1/qemu/104/firewall/ipset/peers cidr=203.0.113.2");
    lab.edit(
        "comment: Near, entries: { gateway: {}, ",
        "entries: { 198.51.100.7: { nomatch: true }, 203.0.113.3: {}, ",
    );
    lab.edit("192.0.2.1/32, comment: Upstream", "192.0.2.2");
    lab.converge();
    assert_eq!(entries(&lab, "peers"), ["198.51.100.0/24", "198.51.100.7", "203.0.113.3"]);
    assert_eq!(
        firewall(&lab)["aliases"],
        json!({ "gateway": { "name": "gateway", "cidr": "192.0.2.2", "comment": "" } })
    );
}

#[test]
fn an_entry_that_came_since_the_plan_is_not_removed() {
    let lab = Lab::applied(manifest());
    lab.edit("gateway: {}, ", "203.0.113.3: {}, ");
    let hold = lab.hold("POST /ipset/peers$", "after");
    let apply = lab.start_apply("").until(&hold);
    lab.admin("POST /nodes/pve1/qemu/104/firewall/ipset/peers cidr=203.0.113.99");
    hold.release();
    apply.finish().exits(3).says("changed since the plan");
    assert!(entries(&lab, "peers").contains(&json!("203.0.113.99")));
}

#[test]
fn a_name_is_not_removed_under_a_rule_or_a_set_and_an_address_filter_only_with_consent() {
    let lab = Lab::applied(manifest());
    for (old, new, phrase) in
        [("Gateway:", "Other:", "no alias `gateway`"), ("peers: {", "other: {", "no IP set `peers`")]
    {
        lab.manifest(manifest().replace(old, new));
        lab.apply("").exits(1).writes_nothing().says(phrase);
    }
    lab.manifest(manifest());
    lab.edit("        ipfilter-net0: { entries: { 192.0.2.20: {} } }\n", "");
    lab.needs_consent(&["--allow-destroy 104"]).says("ipfilter-net0");
}

#[test]
fn they_are_left_alone_unless_declared_and_come_with_an_import() {
    let lab = Lab::applied(manifest());
    let before = firewall(&lab);
    lab.pxctl("state rm vm.web").succeeds();
    lab.manifest(manifest().replace(NAMES, ""));
    lab.converge_with("--adopt 104");
    assert_eq!(firewall(&lab), before);
    lab.pxctl("state rm vm.web").succeeds();
    lab.manifest("");
    lab.pxctl("export vm").succeeds().says("ipfilter-net0").says("Upstream");
    lab.pxctl("import vm 104").succeeds();
    lab.assert_settled();
}

#[test]
fn a_firewall_block_has_them_too() {
    let guest = "vm: { web: { vmid: 104, node: pve1, state: stopped } }\n";
    let lab = Lab::applied(format!("{guest}firewall:\n  web:\n      guest: 104\n{NAMES}"));
    assert_eq!(entries(&lab, "ipfilter-net0"), ["192.0.2.20"]);
    lab.manifest(guest);
    lab.converge_with("--allow-destroy firewall.web");
    assert_eq!(firewall(&lab), Value::Null);
}
