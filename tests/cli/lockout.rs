//! A change of the firewall that shuts anyone out of the API or SSH needs `--restart`.

use crate::support::*;

const NEEDS: &[&str] = &["--restart firewall.cluster"];

fn cluster(rules: &str) -> String {
    format!("firewall: {{ cluster: {{ enable: true, rules: [{rules}] }} }}\n")
}

#[test]
fn a_rule_that_stops_the_api_or_ssh_needs_consent() {
    for rule in [
        "{ type: in, action: DROP }",
        "{ type: in, action: REJECT, proto: tcp, dport: '8000:9000' }",
        "{ type: in, action: DROP, macro: SSH }",
        "{ type: in, action: DROP, proto: tcp, dport: ssh, iface: vmbr0 }",
        "{ type: in, action: DROP, source: 192.0.2.0/24 }",
        "{ type: in, action: DROP, source: 127.0.0.1 }",
        "{ type: out, action: DROP }",
        "{ type: in, action: ACCEPT, macro: SSH }, { type: in, action: DROP }",
    ] {
        Lab::with(cluster(rule)).needs_consent(NEEDS).says("this shuts");
    }
}

#[test]
fn rules_that_leave_them_open_need_nothing() {
    for rule in [
        "",
        "{ type: in, action: DROP, proto: udp }",
        "{ type: in, action: DROP, macro: FTP }",
        "{ type: in, action: DROP, source: 203.0.113.9 }",
        "{ type: in, action: DROP, iface: eno2 }",
        "{ type: in, action: DROP, enable: false }",
        "{ type: in, action: ACCEPT, proto: tcp, dport: [22, 8006] }, { type: in, action: DROP }",
    ] {
        Lab::applied(cluster(rule));
    }
}

#[test]
fn switching_on_counts_the_rules_that_are_there() {
    let lab = Lab::applied("firewall: { one: { node: pve2, rules: [{ type: in, action: DROP }] } }");
    lab.edit("firewall: {", "firewall: { cluster: { enable: true },");
    lab.needs_consent(NEEDS).says("on pve2");
}

#[test]
fn the_consent_names_the_group_set_or_alias_that_changes() {
    let manifest = cluster("{ type: group, action: admin }")
        + "firewall_group: { admin: { rules: [{ type: in, action: ACCEPT, source: +admins, macro: SSH }] } }
firewall_ipset: { admins: { entries: { office: {}, 203.0.113.9: {} } } }
firewall_alias: { office: { cidr: 198.51.100.0/24 } }";
    for (old, new, address) in [
        ("macro: SSH", "macro: Web", "firewall_group.admin"),
        (", 203.0.113.9: {}", "", "firewall_ipset.admins"),
        ("198.51.100.0/24", "198.51.101.0/24", "firewall_alias.office"),
    ] {
        let lab = Lab::applied(&manifest);
        lab.edit(old, new);
        lab.needs_consent(&[&format!("--restart {address}")]);
    }
    let lab = Lab::applied(&manifest);
    lab.edit("198.51.100.0/24", "198.51.0.0/16");
    lab.converge();
}

#[test]
fn the_management_set_goes_only_by_consent() {
    let lab = Lab::applied(cluster("") + "firewall_ipset: { management: { entries: { 203.0.113.9: {} } } }");
    lab.manifest(cluster(""));
    lab.needs_consent(&["--restart firewall_ipset.management"]);
}

#[test]
fn a_rule_that_is_known_only_at_apply_is_judged_there() {
    let rule = "{ type: in, action: DROP, comment: 'VM ${vm.web.vmid}' }";
    let lab = Lab::with(cluster(rule) + "vm: { web: { node: pve1, state: stopped } }");
    let run = lab.apply("");
    assert!(run.exits(3).says("this shuts").writes_to("/rules").is_empty(), "{run}");
    lab.needs_consent(NEEDS);
}
