//! `--target` reads its objects and what they depend on, and decides as a whole plan would.

use std::collections::BTreeSet;

use crate::support::*;

const FLEET: &str = "
vm:
  one: { vmid: 104, node: pve1, state: stopped, tags: [old] }
  fleet: { count: 3, vmid: '${200 + count.index}', node: pve1, memory: 1G }
";

/// The guests that a run has asked about, or 0 for a list of a node's guests.
fn guests_read(run: &Run) -> BTreeSet<u32> {
    let vmid = |path: &str| match path.split('/').collect::<Vec<_>>()[..] {
        ["", "nodes", _, "qemu"] => Some(0),
        ["", "nodes", _, "qemu", vmid, ..] => vmid.parse().ok(),
        _ => None,
    };
    run.requests.iter().filter_map(|request| vmid(&request.path)).collect()
}

#[test]
fn a_target_is_all_that_a_plan_an_apply_and_a_destroy_read() {
    let lab = Lab::applied(FLEET);
    lab.manifest(FLEET.to_owned() + "data: { vm: { other: { vmid: 202 } } }");
    for (target, vmid) in [("vm.one", 104), ("104", 104), ("vm.fleet[1]", 201)] {
        assert_eq!(guests_read(lab.plan_with(&format!("--target {target}")).is(&[])), [vmid].into());
    }
    lab.edit("old", "new");
    assert_eq!(guests_read(lab.apply("--target vm.one").succeeds()), [104].into());
    lab.assert_settled();
    assert_eq!(guests_read(lab.pxctl("destroy --yes --target vm.one").succeeds()), [104].into());
    assert_eq!(lab.vmids(), [200, 201, 202]);
}

#[test]
fn what_it_refers_to_or_names_is_read_and_made_first() {
    let lab = Lab::applied(FLEET);
    let more = "
  web: { vmid: 105, node: pve1, pool: team, description: 'after ${vm.one.vmid}' }
pool: { team: {}, other: {} }";
    lab.manifest(FLEET.trim_end().to_owned() + more);
    let plan = lab.plan_with("--target vm.web");
    // Before a guest is made, the nodes' lists are searched for one of its name.
    assert_eq!(guests_read(plan.is(&["create pool.team", "create vm.web"])), [0, 104].into());
    lab.apply("--target vm.web").succeeds();
    lab.plan().is(&["create pool.other"]);
    lab.converge();
}

#[test]
fn a_restart_of_one_member_counts_the_others_that_are_down() {
    let lab = Lab::applied(FLEET);
    lab.power(202, "stop");
    lab.edit("1G", "2G");
    let run = lab.apply("--target vm.fleet[0] --restart 200");
    assert!(guests_read(&run).contains(&202));
    assert!(run.events_of(200).is_empty(), "{run}");
}

#[test]
fn an_output_that_the_change_feeds_is_stored_whole_and_others_stay() {
    let outputs = "outputs:
  all: { value: '${concat(vm.one.tags, vm.fleet[*].state)}' }
  fleet: { value: '${vm.fleet[0].state}' }";
    let lab = Lab::applied(FLEET.to_owned() + outputs);
    let before = lab.outputs();
    assert_eq!(guests_read(lab.apply("--target vm.one").succeeds()), [104].into());
    assert_eq!(lab.outputs(), before);
    lab.edit("old", "new");
    lab.apply("--target vm.one").succeeds();
    assert_eq!(lab.outputs().to_string(), before.to_string().replace("old", "new"));
    lab.assert_settled();
}

#[test]
fn a_guest_whose_vmid_or_address_changed_is_not_taken_for_one_that_left() {
    let lab = Lab::applied(FLEET);
    lab.edit("vmid: 104", "vmid: 105");
    lab.plan_with("--target 104").needs("vm.one", &["--replace 104", "--allow-destroy 104"]);
    lab.manifest(FLEET.replace("one: {", "two: { lifecycle: { moved_from: vm.one },"));
    lab.plan_with("--target 104").is(&["move vm.two"]);
}

#[test]
fn a_value_that_an_unread_guest_claims_is_still_refused() {
    let lab = Lab::applied(
        "
        vm:
          seed: { node: pve1 }
          old: { vmid: 201, node: pve1, networks: { net0: { bridge: vmbr0, ip: '192.0.2.${vm.seed.vmid}/24' } } }
          new: { vmid: 202, node: pve1, networks: { net0: { bridge: vmbr0, ip: 192.0.2.7/24 } } }",
    );
    lab.edit("192.0.2.7", "192.0.2.100");
    lab.apply("--target vm.new").exits(1).says("claimed by both").writes_nothing();
}
