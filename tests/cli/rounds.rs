//! What depends on a value that is known only after apply is deferred, and done in a later round.

use crate::support::*;

const KEYED: &str = "
    cluster: { vmid_range: 400-499 }
    vm:
      seed: { node: pve1 }
      follower:
        for_each: ${toset([tostring(vm.seed.vmid)])}
        vmid: 500
        name: after-${each.key}";

#[test]
fn unknown_keys_defer_a_group_and_one_apply_finishes_it() {
    let lab = Lab::with(KEYED);
    lab.plan().is(&["create vm.seed", "deferred vm.follower"]).says("vm.seed.vmid").exits(0);
    lab.converge();
    assert_eq!(lab.config(500, "name"), "after-400");
}

#[test]
fn an_unknown_vmid_defers_its_guest() {
    let lab = Lab::with("cluster: { vmid_range: 400-499 }\nvm: { seed: {}, next: { vmid: '${vm.seed.vmid + 100}' } }");
    lab.plan().is(&["create vm.seed", "deferred vm.next"]);
    lab.converge();
    assert_eq!(lab.vmids(), [400, 500]);
}

#[test]
fn any_other_unknown_is_filled_in_during_the_same_round() {
    let lab =
        Lab::with("cluster: { vmid_range: 400-499 }\nvm: { seed: {}, next: { vmid: 500, name: 'n${vm.seed.vmid}' } }");
    lab.plan().is(&["create vm.seed", "create vm.next"]);
    lab.converge();
    assert_eq!(lab.config(500, "name"), "n400");
}

#[test]
fn yes_does_not_cover_a_collision_in_a_later_round() {
    let lab = Lab::with(KEYED);
    lab.create_vm(500, "name=theirs");
    lab.apply("").exits(3).leaves_alone(500).says("--overwrite 500");
    assert_eq!(lab.vmids(), [400, 500]);
    lab.converge_with("--overwrite 500");
    assert_eq!(lab.config(500, "name"), "after-400");
}

#[test]
fn a_deferred_group_keeps_its_members_and_a_later_round_needs_consent_to_destroy() {
    let lab = Lab::applied(KEYED.replace("vmid: 500", "vmid: ${each.key + 100}"));
    lab.delete(400);
    lab.create_vm(400, "name=theirs");
    lab.edit("seed", "sprout");
    let plan = lab.plan();
    plan.check(plan.json()["summary"]["destroy"].is_null(), "a deferred group lost a member");
    assert_eq!(plan.change("vm.follower")["action"], "deferred");
    lab.apply("").exits(3).leaves_alone(500).leaves_alone(400);
    lab.converge_with("--allow-destroy 500");
    assert_eq!(lab.vmids(), [400, 401, 501]);
}
