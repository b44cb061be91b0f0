//! What pxctl does with whatever it finds at a VMID or a name.

use crate::support::*;

/// A manifest for VMID 104, where a VM made by hand already runs.
fn collision() -> Lab {
    let lab = Lab::with(vm(&["name: web", "memory: 8G"]));
    lab.create_vm(104, "name=k8s-worker-1 memory=16384 scsi0=local-lvm:8 onboot=1 start=1");
    lab
}

#[test]
fn a_free_vmid_is_confirmed_and_created_with_its_marker() {
    let lab = Lab::with(vm(&["description: Serves the site"]));
    let plan = lab.plan();
    plan.is(&["create vm.web"]).needs("vm.web", &[]).exits(0);
    assert!(plan.requests.iter().any(|request| request.path == "/cluster/nextid"));

    let run = lab.converge();
    assert!(run.writes_to("/qemu")[0].param("description").unwrap().contains("<!-- pxctl v=1 "));
    let description = lab.config(104, "description");
    assert!(description.starts_with("Serves the site\n"));
    assert!(description.trim_end().lines().last().unwrap().starts_with("<!-- pxctl"));
    let fields = ["stack", "address", "vmid", "protect", "retain"].map(|field| lab.marker(104, field).unwrap());
    assert_eq!(fields, ["cluster", "vm.web", "104", "0", "0"]);
}

#[test]
fn a_guest_deleted_by_hand_is_created_again() {
    let lab = Lab::applied(vm(&[]));
    lab.delete(104);
    lab.plan().is(&["create vm.web"]).says("deleted outside pxctl");
    lab.converge();
    assert_eq!(lab.vmids(), [104]);
}

#[test]
fn drift_is_labelled_and_undone() {
    let lab = Lab::applied(vm(&["name: web", "onboot: true"]));
    lab.configure(104, "name=renamed");
    lab.edit("onboot: true", "onboot: false");
    let plan = lab.plan();
    plan.is(&["update vm.web"]).changes("vm.web", "name", "renamed", "web").changes("vm.web", "onboot", true, false);
    assert_eq!(plan.attribute("vm.web", "name")["drift"], true);
    assert_ne!(plan.attribute("vm.web", "onboot")["drift"], true);
    lab.converge();
    assert_eq!(lab.config(104, "name"), "web");
}

#[test]
fn the_marker_is_recognised_on_any_line_and_never_shown() {
    let lab = Lab::applied(vm(&[]));
    lab.describe(104, &format!("Above\n{}\nBelow", lab.config(104, "description").trim()));
    lab.assert_settled();

    lab.manifest(vm(&["description: Mine"]));
    lab.plan().is(&["update vm.web"]).says("Below").never_says("<!--");
    lab.pxctl("plan").says("Below").never_says("<!--");
    lab.converge();
    assert_eq!(lab.config(104, "description").matches("<!-- pxctl").count(), 1);
}

#[test]
fn a_renamed_block_is_a_move() {
    let lab = Lab::applied(vm(&["name: site", DISK]));
    lab.edit("  web:", "  front:");
    assert_eq!(lab.plan().is(&["move vm.front"]).change("vm.front")["from"], "vm.web");
    lab.converge().disturbs_nothing();
    assert_eq!(lab.marker(104, "address").unwrap(), "vm.front");
}

#[test]
fn a_renamed_block_with_other_values_is_an_overwrite() {
    let lab = Lab::applied(vm(&["name: site"]));
    lab.manifest(vm(&["name: database"]).replace("  web:", "  db:"));
    lab.plan().is(&["overwrite vm.db"]).needs("vm.db", &["--overwrite 104"]).exits(3);
    lab.refuses("");
    lab.converge_with("--overwrite 104").disturbs_nothing();
    assert_eq!(lab.config(104, "name"), "database");
}

#[test]
fn moved_from_carries_a_guest_and_its_changes_to_a_new_address() {
    let lab = Lab::applied(block("vm", "web", &["name: site"]));
    let vmids = lab.vmids();
    lab.manifest(block("vm", "front", &["name: shop", "lifecycle: { moved_from: vm.web }"]));
    let plan = lab.plan();
    plan.needs("vm.front", &[]).exits(0);
    assert_eq!(plan.change("vm.front")["from"], "vm.web");
    lab.converge().disturbs_nothing();
    assert_eq!(lab.vmids(), vmids);
    assert_eq!(lab.config(vmids[0], "name"), "shop");
}

#[test]
fn a_matching_stranger_is_adopted_by_writing_only_the_marker() {
    for consent in ["--adopt 104", "--adopt vm.web", "--overwrite 104"] {
        let lab = Lab::with(vm(&["name: web", "cores: 2"]));
        lab.create_vm(104, "name=web cores=2 description=Handmade");
        lab.plan().is(&["adopt vm.web"]).needs("vm.web", &["--adopt 104"]).exits(3);
        lab.refuses("");

        lab.plan_with(consent).is(&["adopt vm.web"]).needs("vm.web", &[]).exits(0);
        let run = lab.converge_with(consent);
        assert_eq!(run.disturbs_nothing().options_written(), ["description"]);
        assert!(lab.config(104, "description").starts_with("Handmade\n"));
    }
}

#[test]
fn a_differing_stranger_is_an_overwrite_that_shows_what_is_lost() {
    let lab = collision();
    lab.plan()
        .is(&["overwrite vm.web"])
        .needs("vm.web", &["--overwrite 104"])
        .changes("vm.web", "name", "k8s-worker-1", "web")
        .changes("vm.web", "memory", "16G", "8G")
        .impact("vm.web", "memory", "restart")
        .exits(3);
    lab.pxctl("plan").exits(3).says("k8s-worker-1").says("running").says("--overwrite 104").never_says("to create");
    lab.pxctl("plan --detailed-exitcode").exits(3);
}

#[test]
fn an_overwrite_updates_in_place_and_keeps_what_is_unstated() {
    let lab = collision();
    lab.converge_with("--overwrite 104").disturbs_nothing();
    assert_eq!([lab.config(104, "name"), lab.config(104, "onboot"), lab.pending(104, "memory")], ["web", "1", "8192"]);
    assert_eq!(lab.volumes(), ["local-lvm:vm-104-disk-0"]);
}

#[test]
fn no_other_consent_stands_in_for_an_overwrite() {
    let lab = collision();
    lab.refuses("");
    lab.pxctl("apply").exits(3).writes_nothing();
    for flags in [
        "--adopt 104",
        "--allow-destroy 104",
        "--replace 104 --allow-destroy cluster",
        "--overwrite cluster",
        "--overwrite *",
    ] {
        let run = lab.apply(flags);
        run.writes_nothing().check(matches!(run.code, Some(1 | 3)), "expected a refusal");
    }
}

#[test]
fn nothing_changes_while_one_consent_is_missing() {
    let lab = Lab::with(
        "
        vm:
          worker: { count: 2, vmid: '${104 + count.index}', node: pve1, name: new }
          free: { vmid: 106, node: pve1 }",
    );
    lab.create_vm(104, "name=old");
    lab.create_vm(105, "name=old");
    lab.refuses("--overwrite 104").says("--overwrite 105");
    let run = lab.apply("--overwrite vm.worker");
    run.writes_nothing().check(run.code != Some(0), "a group is no consent for a collision");
    lab.converge_with("--overwrite 104,vm.worker[1]");
    assert_eq!(lab.vmids(), [104, 105, 106]);
}

#[test]
fn another_stacks_guest_is_a_conflict_until_it_is_taken_over() {
    let lab = Lab::applied(format!("stack: production\n{}", vm(&["name: live"])));
    lab.cd("other");
    lab.manifest(vm(&["name: test"]));
    lab.plan()
        .is(&["conflict vm.web"])
        .needs("vm.web", &["--take-over 104"])
        .changes("vm.web", "name", "live", "test")
        .says("production")
        .exits(3);
    assert_ne!(lab.apply("--overwrite 104").writes_nothing().code, Some(0));

    lab.plan_with("--take-over 104").is(&["overwrite vm.web"]).exits(0);
    lab.converge_with("--take-over 104").disturbs_nothing();
    assert_eq!([lab.config(104, "name"), lab.marker(104, "stack").unwrap()], ["test", "cluster"]);

    lab.cd("project");
    lab.plan().is(&["conflict vm.web"]);
    lab.pxctl("destroy --yes").succeeds().writes_nothing();
}

#[test]
fn a_clone_made_by_hand_does_not_inherit_ownership() {
    let lab = Lab::applied(vm(&[]));
    lab.admin("POST /nodes/pve1/qemu/104/clone newid=105");
    assert_eq!(lab.marker(105, "vmid").unwrap(), "104");
    lab.assert_settled();
    lab.pxctl("destroy --yes").succeeds().leaves_alone(105);
    assert_eq!(lab.vmids(), [105]);
}

#[test]
fn a_guest_that_lost_its_marker_must_be_adopted_again() {
    let lab = Lab::applied(vm(&["name: web"]));
    lab.describe(104, "Rewritten by hand");
    lab.plan().is(&["adopt vm.web"]).exits(3);
    lab.converge_with("--adopt 104");
    assert!(lab.marker(104, "token").is_some());
}

#[test]
fn a_changed_vmid_is_a_conflict_until_replacement_is_asked_for() {
    let lab = Lab::applied(vm(&[DISK]));
    lab.edit("vmid: 104", "vmid: 105");
    lab.plan().is(&["conflict vm.web"]).says("--replace").exits(3);
    lab.refuses("");
    lab.refuses("--replace vm.web").says("--allow-destroy");
    lab.converge_with("--replace vm.web --allow-destroy vm.web");
    assert_eq!(lab.vmids(), [105]);
    assert_eq!(lab.volumes(), ["local-lvm:vm-105-disk-0"]);
}

#[test]
fn the_other_kind_of_guest_is_a_conflict_that_no_flag_lifts() {
    let lab = Lab::with(vm(&[]));
    lab.add_ostemplate();
    lab.create_container(104, "");
    lab.plan().is(&["conflict vm.web"]).says("container").exits(3);
    for flags in ["--overwrite 104", "--take-over 104"] {
        assert_ne!(lab.apply(flags).writes_nothing().code, Some(0));
    }
}

#[test]
fn a_vmid_claimed_twice_is_a_conflict() {
    let lab = Lab::with("vm: { one: { vmid: 104, node: pve1 }, two: { vmid: 104, node: pve2 } }");
    lab.refuses("").says("vm.one").says("vm.two");
}

#[test]
fn a_guest_hidden_from_the_token_is_neither_created_nor_forgotten() {
    let lab = Lab::applied(vm(&[]));
    lab.set_env("PXCTL_TOKEN", &lab.token_with(&[]));
    lab.plan().is(&["conflict vm.web"]).says("VM.Audit").exits(3);
    lab.manifest(NOTHING);
    lab.refuses("");

    lab.connect_to(&lab);
    lab.plan().is(&["destroy vm.web"]);
}

#[test]
fn a_guest_on_an_offline_node_is_deferred_and_the_rest_is_applied() {
    let lab = Lab::applied("vm: { a: { vmid: 101, node: pve1, name: old }, b: { vmid: 102, node: pve2, name: old } }");
    lab.set_online("pve2", false);
    lab.edit("old", "new");
    lab.plan().is(&["update vm.a", "deferred vm.b"]).says("pve2").never_says("deleted").exits(0);
    lab.apply("").exits(4).leaves_alone(102);
    assert_eq!(lab.config(101, "name"), "new");

    lab.set_online("pve2", true);
    lab.converge().disturbs_nothing();
    assert_eq!(lab.config(102, "name"), "new");
}

#[test]
fn a_locked_guest_is_deferred() {
    let lab = Lab::applied(vm(&["name: old"]));
    lab.hook("guests/104", json!({ "lock": "backup" }));
    lab.edit("old", "new");
    lab.plan().is(&["deferred vm.web"]).says("backup");
    lab.apply("").exits(4).writes_nothing();
    lab.hook("guests/104", json!({ "lock": "" }));
    lab.converge();
    assert_eq!(lab.config(104, "name"), "new");
}

#[test]
fn someone_elses_pending_change_is_not_activated_without_consent() {
    let lab = Lab::applied(vm(&["cores: 1", DISK]));
    lab.configure(104, "sockets=2");
    lab.edit("cores: 1", "cores: 2");
    lab.refuses("--restart 104").says("sockets").says("--overwrite 104");
    lab.converge_with("--restart 104 --overwrite 104");
    assert_eq!([lab.config(104, "cores"), lab.config(104, "sockets")], ["2", "2"]);
}

#[test]
fn an_existing_pool_collides_like_a_guest() {
    let lab = Lab::with("pool: { same: { comment: Ours }, other: { comment: Ours } }");
    lab.admin("POST /pools poolid=same comment=Ours");
    lab.admin("POST /pools poolid=other comment=Theirs");
    lab.plan().is(&["adopt pool.same", "overwrite pool.other"]).needs("pool.other", &["--overwrite pool.other"]);
    lab.refuses("--adopt pool.same");
    lab.converge_with("--adopt pool.same --overwrite pool.other");
    assert_eq!(lab.dump()["pools"]["other"]["comment"], "Ours");
}
