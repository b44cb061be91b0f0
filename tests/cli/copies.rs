//! A copied folder or manifest, or another cluster, cannot borrow a stack's state.

use crate::support::*;

fn manifest() -> String {
    format!("stack: prod\n{}", vm(&["name: live"]))
}

fn production() -> Lab {
    Lab::applied(manifest())
}

#[test]
fn a_copied_folder_is_refused() {
    let lab = Lab::applied_on_files(manifest());
    let original = lab.path("");
    lab.cd("copy");
    lab.copy_from(&original);
    lab.edit("name: live", "name: test");
    lab.pxctl("plan").exits(3).says("state claim");
    lab.refuses("").says("state claim");
    lab.run("apply --yes").exits(3).writes_nothing();
    lab.pxctl("destroy --yes").exits(3).writes_nothing();
    lab.pxctl("state rm vm.web").exits(3).writes_nothing();
    lab.cd("project");
    lab.assert_settled();
}

#[test]
fn a_moved_folder_works_again_once_claimed() {
    let lab = Lab::applied_on_files(manifest());
    std::fs::rename(lab.path("../project"), lab.path("../moved")).unwrap();
    lab.cd("moved");
    lab.refuses("");
    lab.pxctl("state claim").succeeds();
    lab.converge().writes_nothing();
}

#[test]
fn a_manifest_copied_with_its_stack_name_is_refused() {
    let lab = production();
    lab.write("copy.yaml", lab.read("cluster.yaml").replace("live", "test"));
    lab.select("-f copy.yaml");
    lab.pxctl("plan").exits(3).says("cluster.yaml");
    lab.refuses("").says("state claim");
    lab.pxctl("destroy --yes").exits(3).writes_nothing();
    lab.plan_with("--stack test").is(&["conflict vm.web"]);
}

#[test]
fn a_manifest_copied_to_another_folder_finds_the_guests_marked() {
    let lab = production();
    let manifest = lab.read("cluster.yaml");
    lab.cd("elsewhere");
    lab.manifest(manifest);
    lab.plan().is(&["conflict vm.web"]).says("state rebuild");
    lab.refuses("");
}

#[test]
fn a_renamed_manifest_is_no_copy() {
    let lab = production();
    std::fs::rename(lab.path("cluster.yaml"), lab.path("renamed.yaml")).unwrap();
    lab.select("-f renamed.yaml");
    lab.converge().writes_nothing();
}

#[test]
fn leaving_out_one_of_the_stacks_files_is_refused() {
    let lab = production();
    lab.write("more.yaml", "vm: { db: { vmid: 105 } }");
    lab.select("-f cluster.yaml -f more.yaml");
    lab.converge();
    lab.select("-f cluster.yaml");
    lab.refuses("--allow-destroy prod").says("more.yaml");
}

#[test]
fn another_variable_file_does_not_repoint_the_stack() {
    let lab = Lab::with(vm(&["name: ${var.name}"]) + "variables: { name: { type: string } }");
    lab.write("prod.tfvars", "name = \"live\"\n");
    lab.write("test.tfvars", "name = \"test\"\n");
    lab.select("-f cluster.yaml --var-file prod.tfvars");
    lab.converge();
    lab.select("-f cluster.yaml --var-file test.tfvars");
    lab.refuses("").says("prod.tfvars");
}

#[test]
fn a_state_is_not_used_on_another_cluster() {
    let (lab, other) = (production(), Lab::new());
    lab.connect_to(&other);
    lab.pxctl("plan").exits(3);
    lab.refuses("").says("state claim");
    assert!(other.vmids().is_empty());
}

#[test]
fn the_built_in_sandbox_has_states_of_its_own() {
    let lab = production();
    lab.plan_with("--sandbox").is(&["create vm.web"]);
    lab.apply("--sandbox").succeeds().writes_nothing();
    lab.pxctl("destroy --yes --sandbox").succeeds().writes_nothing();
    lab.assert_settled();
}
