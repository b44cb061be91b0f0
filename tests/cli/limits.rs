//! A plan that was shown or saved limits the apply after it, and allows the consents that it advised.

use crate::support::*;

const APPLIES: [&str; 2] = ["apply --yes", "apply saved.plan"];

const RULES: &str = "firewall: { cluster: { rules: [{ type: in, action: ACCEPT, proto: tcp, dport: 80 }] } }";
const ADD_RULE: &str = "POST /cluster/firewall/rules type=in action=DROP source=203.0.113.9 enable=1";
const SET: &str = "pool: { kept: {} }\nfirewall_ipset: { admins: { entries: { 192.0.2.80: {} } } }";
const ADD_ENTRY: &str = "POST /cluster/firewall/ipset/admins cidr=203.0.113.9";

/// Plans an edit, has someone else act, and expects both kinds of apply to refuse even with every consent.
#[track_caller]
fn assert_refused(lab: &Lab, meanwhile: &str) {
    lab.pxctl("plan --out saved.plan").succeeds();
    lab.admin(meanwhile);
    for apply in APPLIES {
        lab.run(&format!("{apply} --allow-destroy cluster --restart cluster")).exits(3).writes_nothing().says("beyond");
    }
    lab.converge_with("--allow-destroy cluster");
}

#[test]
fn nothing_that_was_added_or_changed_since_the_plan_is_overwritten() {
    for (manifest, meanwhile) in [
        (RULES, ADD_RULE),
        (SET, ADD_ENTRY),
        ("pool: { team: { comment: port 80 } }", "PUT /pools poolid=team comment=theirs"),
        ("vm: { a: { vmid: 104, node: pve1, tags: [p80] } }", "PUT /nodes/pve1/qemu/104/config tags=p80;theirs"),
    ] {
        let lab = Lab::applied(manifest);
        lab.edit("80", "81");
        assert_refused(&lab, meanwhile);
    }
}

#[test]
fn a_set_is_not_deleted_with_an_entry_that_was_added_since() {
    let lab = Lab::applied(SET);
    lab.manifest("pool: { kept: {} }");
    assert_refused(&lab, ADD_ENTRY);
}

#[test]
fn what_was_only_announced_deletes_no_rule_of_someone_elses() {
    let lab = Lab::applied(RULES);
    let waiting = "\nvm: { seed: {}, next: { vmid: '${vm.seed.vmid + 100}' } }";
    lab.manifest(RULES.replace("80 }]", "81 }], depends_on: [vm.next]") + waiting);
    lab.plan().is(&["create vm.seed", "deferred vm.next", "deferred firewall.cluster"]);
    lab.admin(ADD_RULE);
    let run = lab.run("apply --yes --allow-destroy cluster");
    assert!(run.exits(3).says("beyond").writes().iter().all(|write| !write.path.contains("firewall")));
    lab.converge_with("--allow-destroy cluster");
}

#[test]
fn a_sensitive_list_is_held_to_the_plan_without_being_saved() {
    let rules = RULES.replace("dport: 80", "dport: 80, comment: '${var.why}'");
    let lab = Lab::with(rules + "\nvariables: { why: { sensitive: true } }");
    lab.set_env("PXCTL_VAR_why", "zq7k-reason");
    lab.converge();
    lab.edit("80", "81");
    lab.pxctl("plan --out saved.plan").succeeds();
    lab.assert_not_stored("zq7k");
    assert_refused(&lab, ADD_RULE);
}

#[test]
fn a_plan_saved_without_the_present_values_still_deletes_no_new_rule() {
    let lab = Lab::applied(RULES);
    lab.edit("80", "81");
    lab.pxctl("plan --out saved.plan").succeeds();
    let mut saved: Value = serde_json::from_str(&lab.read("saved.plan")).unwrap();
    saved["plan"]["outline"]["changes"][0]["attributes"][0].as_object_mut().unwrap().remove("before").unwrap();
    lab.write("saved.plan", saved.to_string());
    lab.admin(ADD_RULE);
    lab.run("apply saved.plan --allow-destroy cluster").exits(3).writes_nothing().says("beyond");
    lab.admin("DELETE /cluster/firewall/rules/0");
    lab.run("apply saved.plan").succeeds();
    lab.assert_settled();
}

#[test]
fn a_restart_that_the_plan_advised_is_not_beyond_it() {
    for (apply, is_written) in APPLIES.into_iter().flat_map(|apply| [(apply, true), (apply, false)]) {
        let lab = Lab::applied(vm(&[DISK, "memory: 1G"]));
        lab.edit("memory: 1G", "memory: 2G");
        if is_written {
            lab.converge();
        }
        lab.pxctl("plan --out saved.plan").succeeds().says("restart");
        lab.run(&format!("{apply} --restart 104")).succeeds();
        assert_eq!((lab.config(104, "memory"), lab.pending(104, "memory")), ("2048".into(), String::new()));
        lab.assert_settled();
    }
}

#[test]
fn a_restart_lets_nothing_else_slip_past_the_plan() {
    let lab = Lab::applied(vm(&[DISK, "memory: 1G", "tags: [old]"]));
    lab.edit("memory: 1G", "memory: 2G");
    lab.pxctl("plan").succeeds();
    lab.edit("old", "new");
    lab.run("apply --yes --restart 104").exits(3).writes_nothing().says("tags");
    lab.edit("new", "old");
    lab.configure(104, "cores=7");
    lab.run("apply --yes --restart 104 --overwrite 104").exits(3).writes_nothing().says("beyond");
}

#[test]
fn the_other_consents_that_a_plan_advised_are_accepted() {
    for apply in APPLIES {
        let lab = Lab::applied("vm: { moved: { vmid: 101 } }");
        lab.manifest("vm: { moved: { vmid: 102 }, same: { vmid: 103 }, other: { vmid: 104, name: ours } }");
        lab.create_vm(103, "");
        lab.create_vm(104, "name=theirs");
        lab.pxctl("plan --out saved.plan").exits(3);
        lab.run(&format!("{apply} --replace 101 --allow-destroy 101 --adopt 103 --overwrite 104")).succeeds();
        assert_eq!(lab.vmids(), [102, 103, 104]);
        lab.assert_settled();
    }
}
