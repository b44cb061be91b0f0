//! A guest that no longer proves whose it is must be taken back, and never made a second time.

use crate::support::*;

const DB: &str = "
    cluster: { vmid_range: 400-499 }
    vm:
      db:
        node: pve1
        lifecycle: { protect: true }
        cloud_init: { user: ops, password: first-password }
        disks: { scsi0: { storage: local-lvm, size: 1G } }
        networks: { net0: { bridge: vmbr0, ip: 192.0.2.7/24 } }";

/// Makes `to` from the config of `from` as a restore would, and deletes `from`. With `unique` it gets new hardware.
fn restore(lab: &Lab, from: u32, to: u32, unique: bool) {
    let kept = if unique { &["name", "description"][..] } else { &["name", "description", "smbios1", "net0"] };
    let options: Vec<(&str, String)> = kept.iter().map(|option| (*option, lab.config(from, option))).collect();
    lab.delete(from);
    let options: Vec<(&str, &str)> = options.iter().map(|(option, value)| (*option, value.as_str())).collect();
    lab.admin_with(&format!("POST /nodes/pve1/qemu vmid={to}"), &options);
}

fn plain(vmid: &str) -> Lab {
    Lab::applied(format!(
        "stack: cluster\ncluster: {{ vmid_range: 400-499 }}\nvm: {{ db: {{ {vmid} node: pve1, state: stopped, {NIC} }} }}"
    ))
}

#[test]
fn a_guest_whose_notes_were_replaced_is_taken_back_as_it_is() {
    let lab = Lab::applied(DB);
    let before = lab.guest(400);
    lab.describe(400, "Production database");
    lab.needs_consent(&["--adopt 400"]).says("duplicate");
    assert_eq!(lab.vmids(), [400]);
    assert!(lab.config(400, "description").starts_with("Production database"));
    assert_eq!(lab.marker(400, "protect").as_deref(), Some("1"));
    for path in ["/pid", "/config/cipassword", "/pending"] {
        assert_eq!(lab.guest(400).pointer(path), before.pointer(path), "{path}");
    }
}

#[test]
fn what_pxctl_wrote_is_still_reset_after_it_is_taken_back() {
    let lab = plain("vmid: 400, cores: 4,");
    lab.describe(400, "");
    lab.needs_consent(&["--adopt 400"]);
    lab.edit("cores: 4,", "");
    lab.converge();
    assert_eq!(lab.config(400, "cores"), "");
}

#[test]
fn a_renamed_member_of_a_group_is_known_by_its_hardware() {
    let lab = Lab::applied("cluster: { vmid_range: 400-499 }\nvm: { web: { count: 3, node: pve1, state: stopped } }");
    lab.describe(401, "mine");
    lab.configure(401, "name=renamed");
    lab.needs_consent(&["--adopt 401"]);
    assert_eq!(lab.vmids(), [400, 401, 402]);
}

#[test]
fn a_container_without_hardware_to_go_by_is_not_made_again() {
    let lab = Lab::applied(format!(
        "cluster: {{ vmid_range: 400-499 }}\ncontainer: {{ dns: {{ node: pve1, ostemplate: '{OSTEMPLATE}', {ROOTFS} }} }}"
    ));
    lab.admin("PUT /nodes/pve1/lxc/400/config description=resolver hostname=renamed");
    lab.needs_consent(&["--adopt 400"]);
    assert_eq!(lab.vmids(), [400]);
}

#[test]
fn a_guest_restored_under_another_vmid_is_taken_back_there() {
    for (unique, wiped, consent) in [(false, false, "adopt"), (false, true, "adopt"), (true, false, "overwrite")] {
        let lab = plain("");
        restore(&lab, 400, 450, unique);
        if wiped {
            lab.describe(450, "restored on Monday");
        }
        lab.needs_consent(&[&format!("--{consent} 450")]).says("back from a backup");
        assert_eq!(lab.vmids(), [450]);
        assert_eq!(lab.marker(450, "vmid").as_deref(), Some("450"));
    }
}

#[test]
fn a_restored_guest_is_found_without_a_state_too() {
    let lab = plain("");
    restore(&lab, 400, 450, false);
    lab.lose_state();
    lab.needs_consent(&["--adopt 450"]);
    assert_eq!(lab.vmids(), [450]);
}

#[test]
fn a_declared_vmid_is_not_filled_again_while_its_guest_runs_under_another() {
    let lab = plain("vmid: 400,");
    restore(&lab, 400, 450, false);
    lab.refuses("").says("VMID 450").says("set `vmid: 450`");
    lab.lose_state();
    lab.refuses("").says("VMID 450");
    lab.edit("vmid: 400", "vmid: 450");
    lab.needs_consent(&["--adopt 450"]);
    assert_eq!(lab.vmids(), [450]);
}

#[test]
fn a_new_vmid_makes_no_duplicate_of_a_guest_without_its_marker() {
    let lab = plain("vmid: 400,");
    lab.describe(400, "");
    lab.edit("vmid: 400", "vmid: 401");
    lab.refuses("").says("duplicate");
}

#[test]
fn a_newcomer_at_the_vmid_and_a_clone_made_by_hand_are_other_guests() {
    let lab = plain("");
    lab.admin("POST /nodes/pve1/qemu/400/clone newid=450 name=experiment");
    lab.delete(400);
    lab.create_vm(400, "name=theirs");
    lab.converge().leaves_alone(400).leaves_alone(450);
    assert_eq!(lab.vmids(), [400, 401, 450]);
}

#[test]
fn dropping_the_record_is_the_way_to_a_new_guest() {
    let lab = plain("");
    lab.delete(400);
    lab.create_vm(400, "name=db");
    lab.refuses("").says("pxctl state rm vm.db");
    lab.pxctl("state rm vm.db").succeeds().writes_nothing();
    lab.converge().leaves_alone(400);
    assert_eq!(lab.vmids(), [400, 401]);
}

#[test]
fn another_stacks_namesake_at_the_vmid_is_another_guest_and_the_one_that_it_took_over_is_not() {
    let theirs = "stack: other\nvm: { db: { vmid: 400, node: pve1, state: stopped } }";
    let lab = plain("");
    lab.cd("other");
    lab.manifest(theirs);
    lab.converge_with("--take-over 400");
    lab.cd("project");
    lab.refuses("").says("duplicate").says("--take-over 400");
    lab.delete(400);
    lab.cd("other");
    lab.converge();
    lab.cd("project");
    lab.converge().leaves_alone(400);
    assert_eq!(lab.vmids(), [400, 401]);
}

#[test]
fn renaming_the_block_of_a_guest_without_its_marker_makes_no_duplicate() {
    for restored in [false, true] {
        let lab = plain("");
        lab.describe(400, "");
        if restored {
            restore(&lab, 400, 450, false);
        }
        lab.edit("db: {", "store: {");
        lab.refuses("").says("could be a duplicate of it").says("moved_from: vm.db");
        lab.edit("store: {", "store: { lifecycle: { moved_from: vm.db },");
        let vmid = if restored { 450 } else { 400 };
        lab.needs_consent(&[&format!("--adopt {vmid}")]);
        assert_eq!(lab.vmids(), [vmid]);
    }
}

#[test]
fn without_any_record_a_guest_is_known_by_its_name_and_address() {
    let lab = Lab::applied(DB);
    lab.describe(400, "");
    lab.lose_state();
    lab.refuses("").says("VMID 400").says("duplicate");
    lab.edit("192.0.2.7", "192.0.2.8");
    lab.converge().leaves_alone(400);
}
