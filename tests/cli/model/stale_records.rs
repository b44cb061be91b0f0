//! Cases of the model's kind, written out: a VMID that the state still records for one guest goes to another.

use crate::support::*;

#[test]
fn a_deleted_guest_without_a_stated_vmid_leaves_it_to_one_that_states_it() {
    let lab = Lab::applied("vm: { old: { node: pve1 } }");
    lab.delete(100);
    lab.manifest("vm: { old: { node: pve1 }, new: { vmid: 100 } }");
    lab.plan().is(&["create vm.old", "create vm.new"]);
    lab.converge();
    assert_eq!([lab.config(100, "name"), lab.config(101, "name")], ["new", "old"]);
}

#[test]
fn a_deleted_guest_that_gets_another_vmid_does_not_take_its_successors_record_along() {
    let lab = Lab::applied("vm: { old: { vmid: 100 } }");
    lab.delete(100);
    lab.manifest("vm: { old: { vmid: 101, depends_on: [vm.new] }, new: { vmid: 100 } }");
    lab.converge();
    assert_eq!([100, 101].map(|vmid| lab.marker(vmid, "address").unwrap()), ["vm.new", "vm.old"]);
}

#[test]
fn a_guest_that_lost_its_vmid_does_not_take_the_record_of_the_one_adopted_there() {
    let lab = Lab::applied("vm: { old: { node: pve1 } }");
    lab.delete(100);
    lab.create_vm(100, "name=theirs");
    lab.manifest("vm: { old: { node: pve1, depends_on: [vm.new] }, new: { vmid: 100 } }");
    lab.converge_with("--adopt 100");
    assert_eq!([100, 101].map(|vmid| lab.marker(vmid, "address").unwrap()), ["vm.new", "vm.old"]);
}
