//! A vnet's firewall, which Proxmox serves only once the vnet is in force.

use crate::networks::guest_on;
use crate::sdn::applies;
use crate::support::*;

const MANIFEST: &str = "firewall_alias:
  office: { cidr: 198.51.100.0/24 }
sdn_zone:
  lan: { type: simple }
sdn_vnet:
  dmz:
    zone: lan
    alias: first
    firewall:
      enable: true
      policy_forward: DROP
      rules: [{ type: forward, action: ACCEPT, source: office, dest: +sdn/dmz-all }]
";

fn firewall(lab: &Lab) -> Value {
    lab.dump()["firewalls"]["vnets/dmz"].take()
}

#[test]
fn it_is_set_before_a_guest_starts_and_goes_with_its_vnet() {
    for major in [8, 9] {
        let lab = Lab::on(major);
        let before = lab.dump();
        lab.manifest(format!("{MANIFEST}{}", guest_on("dmz")));
        let run = lab.converge();
        let last = |part: &str| run.writes().iter().rposition(|request| request.path.contains(part)).unwrap();
        assert!(last("/dmz/firewall/") < last("/qemu"));
        assert_eq!(firewall(&lab)["options"], json!({ "enable": "1", "policy_forward": "DROP" }));
        lab.pxctl("destroy --yes").succeeds();
        assert_eq!(lab.dump(), before);
    }
}

#[test]
fn its_edits_reload_no_node_and_opening_it_needs_consent() {
    let lab = Lab::applied(MANIFEST);
    lab.admin("POST /cluster/sdn/vnets/dmz/firewall/rules type=forward action=ACCEPT enable=1");
    assert_eq!(lab.plan().attribute("sdn_vnet.dmz", "firewall.rules")["drift"], true);
    assert_eq!(applies(&lab.converge()), 0);
    assert_eq!(firewall(&lab)["rules"].as_array().unwrap().len(), 1);
    lab.edit("      policy_forward: DROP\n", "");
    lab.edit("first", "second");
    lab.needs_consent(&["--allow-destroy sdn_vnet.dmz"]);
    assert_eq!(firewall(&lab)["options"], json!({ "enable": "1" }));
}

#[test]
fn a_run_that_is_killed_around_the_commit_is_finished_by_the_next() {
    for (target, at) in
        [("PUT /cluster/sdn$", "before"), ("PUT /cluster/sdn$", "after"), ("POST /firewall/rules$", "after")]
    {
        let lab = Lab::with(MANIFEST);
        let hold = lab.hold(target, at);
        lab.start_apply("").until(&hold).kill();
        hold.release();
        lab.converge();
        assert_eq!(firewall(&lab)["rules"].as_array().unwrap().len(), 1);
        assert_eq!(firewall(&lab)["options"]["enable"], "1");
    }
}

#[test]
fn it_is_imported_with_its_vnet_and_holds_on_to_what_it_names() {
    let lab = Lab::applied(MANIFEST);
    lab.pxctl("state rm sdn_vnet.dmz").succeeds();
    lab.manifest("sdn_zone: { lan: { type: simple } }\n");
    lab.refuses("").says("sdn_vnet dmz");
    lab.manifest("sdn_zone: { lan: { type: simple } }\nfirewall_alias: { office: { cidr: 198.51.100.0/24 } }\n");
    lab.pxctl("export sdn_vnet").succeeds().says("policy_forward: DROP");
    lab.pxctl("import sdn_vnet dmz").succeeds();
    lab.assert_settled();
}

#[test]
fn a_rule_that_a_vnet_cannot_have_stops_the_plan() {
    let lab = Lab::new();
    for (new, phrase) in
        [("type: in", "only `forward` and `group`"), ("type: forward, iface: eno1", "cannot have an `iface`")]
    {
        lab.manifest(MANIFEST.replace("type: forward", new));
        lab.rejects_at("rules:").says(phrase);
    }
}
