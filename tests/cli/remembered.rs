//! What a command without `-f` acts on.

use crate::support::*;

fn pools(lab: &Lab) -> Vec<String> {
    lab.dump()["pools"].as_object().unwrap().keys().cloned().collect()
}

fn two_stacks() -> Lab {
    let lab = Lab::new().on_files();
    lab.write("staging.yaml", "pool: { staging: {}, extra: {} }");
    lab.write("prod.yaml", "pool: { prod: {} }");
    lab
}

#[test]
fn no_command_about_another_stack_changes_what_a_bare_apply_does() {
    let lab = two_stacks();
    lab.run("plan -f staging.yaml --target pool.staging").succeeds();
    let remembered = lab.read(".pxctl/last.json");
    let reading = ["validate", "output", "graph", "export", "history", "doctor", "state list", "state show pool.prod"];
    let failing = [
        "import vm 999",
        "import --all",
        "state rm pool.prod",
        "state claim",
        "state pull",
        "destroy --target vm.none",
    ];
    for command in reading.iter().chain(&failing) {
        for place in ["-f prod.yaml", "-f staging.yaml --sandbox", "-f staging.yaml", "-f missing.yaml", ""] {
            lab.run(&format!("{command} {place}"));
            assert_eq!(lab.read(".pxctl/last.json"), remembered, "{command} {place}");
        }
    }
    lab.run("apply --yes").succeeds().says("Using -f staging.yaml").says("Using --target pool.staging");
    assert_eq!(pools(&lab), ["staging"]);
    lab.run("plan --target pool.staging --detailed-exitcode").succeeds();
}

#[test]
fn a_bare_apply_refuses_a_plan_to_destroy_and_a_saved_one_is_carried_out() {
    let lab = Lab::applied("pool: { team: {} }");
    lab.pxctl("plan --destroy --out saved.plan").succeeds();
    for apply in ["apply --yes", "apply --yes --allow-destroy cluster", "apply --yes --target pool.team"] {
        lab.run(apply).exits(3).writes_nothing().says("pxctl destroy -f cluster.yaml");
    }
    lab.assert_settled();
    lab.run("apply saved.plan --allow-destroy cluster").succeeds();
    assert!(pools(&lab).is_empty());
}

#[test]
fn flags_that_pick_another_stack_are_not_mixed_with_what_is_remembered() {
    let lab = two_stacks();
    lab.write("a.tfvars", "");
    lab.run("plan -f staging.yaml --stack blue").succeeds();
    for flags in ["--stack green", "--state other.db", "--var-file a.tfvars", "--sandbox"] {
        for command in ["apply --yes", "plan", "state list", "import --all --yes"] {
            lab.run(&format!("{command} {flags}")).exits(3).writes_nothing().says("-f staging.yaml --stack blue");
        }
    }
    lab.run("apply --yes --stack blue").succeeds();
    assert_eq!(pools(&lab), ["extra", "staging"]);
    lab.run("plan --detailed-exitcode").succeeds();
}

#[test]
fn a_flag_never_takes_a_bare_apply_out_of_the_sandbox() {
    let lab = Lab::with("pool: { team: {} }");
    lab.run("plan").succeeds();
    lab.run("plan --sandbox").succeeds().says("on the sandbox");
    lab.run("apply --yes --stack other").exits(3).writes_nothing();
}

#[test]
fn a_plan_is_not_applied_to_the_stack_or_state_that_a_variable_now_picks() {
    let lab = Lab::with("variables: { env: { default: prod } }\nstack: ${var.env}\npool: { team: {} }").on_files();
    lab.pxctl("plan --var env=staging").succeeds();
    lab.run("apply --yes").exits(3).writes_nothing().says("stack staging");

    lab.converge();
    lab.edit("team: {}", "team: {}, more: {}");
    lab.pxctl("plan --target pool.more").succeeds();
    lab.set_env("PXCTL_STATE", "other.db");
    lab.run("apply --yes").exits(3).writes_nothing().says("another state");
}

#[test]
fn an_apply_that_failed_keeps_its_selectors_for_the_next_try() {
    let lab = two_stacks();
    lab.run("plan -f staging.yaml --exclude pool.extra").succeeds();
    lab.fault("POST /pools$", json!({ "effect": "status", "status": 400, "message": "not now" }));
    lab.run("apply --yes").exits(1);
    lab.run("apply --yes").succeeds().says("Using --exclude pool.extra");
    assert_eq!(pools(&lab), ["staging"]);
    lab.run("apply --yes").succeeds().never_says("--exclude");
    lab.run("plan --detailed-exitcode").succeeds();
}

#[test]
fn a_plan_is_not_saved_over_the_manifest_or_the_state() {
    let lab = Lab::applied_on_files("pool: { team: {} }");
    for path in ["cluster.yaml", ".pxctl/cluster.db"] {
        lab.pxctl(&format!("plan --out {path}")).exits(1).says("would be overwritten");
    }
    lab.assert_settled();
}
