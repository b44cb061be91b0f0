//! Questions and colour, at a pseudo-terminal made by util-linux's `script`.

use crate::support::*;

#[test]
fn apply_asks_before_it_changes_anything() {
    if !is_installed("script") {
        return;
    }
    let lab = Lab::with(vm(&[]));
    for answer in ["n", ""] {
        assert_ne!(lab.at_terminal("apply", &[answer]).writes_nothing().code, Some(0));
    }
    lab.at_terminal("apply", &["yes"]).exits(0);
    assert_eq!(lab.vmids(), [104]);
    lab.assert_settled();
}

#[test]
fn each_collision_is_settled_by_typing_its_vmid() {
    if !is_installed("script") {
        return;
    }
    let lab = Lab::with("vm: { a: { vmid: 104, name: ours }, b: { vmid: 105, name: ours } }");
    lab.create_vm(104, "name=theirs");
    lab.create_vm(105, "name=theirs");
    for answers in [["yes", "yes", "yes"], ["104", "104", "yes"], ["104", "105", "no"]] {
        assert_ne!(lab.at_terminal("apply", &answers).says("type its VMID").writes_nothing().code, Some(0));
    }
    lab.at_terminal("apply", &["104", "105", "y"]).exits(0);
    assert_eq!([lab.config(104, "name"), lab.config(105, "name")], ["ours", "ours"]);
    lab.assert_settled();
}

#[test]
fn losing_data_takes_a_yes_of_its_own() {
    if !is_installed("script") {
        return;
    }
    let lab = Lab::applied(vm(&[DISK]));
    lab.manifest(NOTHING);
    for answers in [["no", "yes"], ["yes", "no"]] {
        assert_ne!(lab.at_terminal("apply", &answers).writes_nothing().code, Some(0));
    }
    lab.at_terminal("apply", &["yes", "yes"]).exits(0);
    assert!(lab.vmids().is_empty());
    lab.assert_settled();
}

#[test]
fn interrupting_a_guest_takes_a_yes_of_its_own() {
    if !is_installed("script") {
        return;
    }
    let lab = Lab::applied(container(&[ROOTFS]));
    lab.edit("pve1", "pve2");
    assert_ne!(lab.at_terminal("apply", &["no", "yes"]).writes_nothing().code, Some(0));
    lab.at_terminal("apply", &["y", "y"]).exits(0);
    assert_eq!(lab.node(110), "pve2");
    lab.assert_settled();
}

#[test]
fn a_plan_is_coloured_unless_no_color_is_set() {
    if !is_installed("script") {
        return;
    }
    let lab = Lab::with(vm(&[]));
    let colour = regex::Regex::new("\x1b\\[[0-9;]*m").unwrap();
    assert!(colour.is_match(&lab.at_terminal("plan", &[]).exits(0).stdout));
    lab.set_env("NO_COLOR", "1");
    assert!(!colour.is_match(&lab.at_terminal("apply --yes", &[]).exits(0).says("vm.web").stdout));
}

#[test]
fn an_overwrite_that_is_allowed_at_the_terminal_is_still_checked_first() {
    if !is_installed("script") {
        return;
    }
    let lab = Lab::with(vm(&[&NIC.replace("vmbr0", "vmbr9")]));
    lab.create_vm(104, "name=theirs");
    lab.at_terminal("apply", &["104", "y"]).exits(1).says("no bridge").writes_nothing();
}
