//! `plan`, `apply`, `validate` and `output`: their flags, streams and exit codes.

use crate::support::*;

const THREE: &str = "vm: { db: { vmid: 101 }, app: { vmid: 102, depends_on: [vm.db] }, other: { vmid: 103 } }";

#[test]
fn plan_is_followed_by_a_bare_apply_and_an_import() {
    let lab = Lab::with(THREE);
    lab.run("plan -f cluster.yaml").succeeds().writes_nothing().says("3 to create");
    lab.run("apply --yes").succeeds();
    lab.create_vm(104, "name=legacy");
    lab.run("import vm 104").succeeds();
    lab.run("plan --detailed-exitcode").succeeds();
    assert_eq!(lab.marker(104, "address").unwrap(), "vm.legacy");
}

#[test]
fn a_bare_apply_remembers_the_paths_the_stack_and_the_selectors_once() {
    let lab = Lab::new().on_files();
    lab.write("site/main.yaml", THREE);
    lab.run("plan -f site/main.yaml --stack blue --target vm.other").succeeds();
    lab.run("apply --auto-approve").succeeds();
    assert_eq!(lab.vmids(), [103]);
    assert!(lab.path("site/.pxctl/blue.db").exists());
    lab.run("apply --yes").succeeds();
    assert_eq!(lab.vmids(), [101, 102, 103]);
    lab.run("plan --detailed-exitcode").succeeds();
}

#[test]
fn a_bare_apply_stays_in_the_sandbox() {
    let lab = Lab::with(THREE);
    lab.pxctl("plan --sandbox").succeeds();
    lab.run("apply --yes").succeeds().writes_nothing();
    lab.plan_with("--sandbox").is(&[]);
}

#[test]
fn a_bare_apply_does_not_go_beyond_the_plan() {
    for (old, new) in [("cores: 2", "cores: 8"), ("cores: 2", "cores: 2\n  db: { vmid: 105 }")] {
        let lab = Lab::with(vm(&["cores: 2"]));
        lab.pxctl("plan").succeeds();
        lab.edit(old, new);
        lab.run("apply --yes").exits(3).writes_nothing();
    }
}

#[test]
fn consents_and_variables_are_not_remembered() {
    let lab = Lab::with(vm(&["name: ${var.name}"]) + "variables: { name: { type: string } }");
    lab.create_vm(104, "name=theirs");
    lab.pxctl("plan --var name=web --overwrite 104 --out saved.plan").succeeds();
    for apply in ["apply --yes", "apply saved.plan --yes"] {
        lab.run(&format!("{apply} --var name=web")).exits(3).writes_nothing();
        lab.run(&format!("{apply} --overwrite 104")).exits(1).writes_nothing();
    }
}

#[test]
fn a_saved_plan_is_applied() {
    let lab = Lab::with(THREE);
    lab.pxctl("plan --out saved.plan --exclude vm.other").succeeds();
    lab.run("apply saved.plan --yes").succeeds();
    assert_eq!(lab.vmids(), [101, 102]);
    lab.plan().is(&["create vm.other"]);
}

#[test]
fn a_saved_plan_is_refused_once_the_manifest_or_the_cluster_asks_for_more() {
    let lab = Lab::applied(vm(&["name: web", "tags: [old]"]));
    lab.edit("old", "new");
    lab.pxctl("plan --out saved.plan").succeeds();
    lab.edit("new", "newer");
    lab.run("apply saved.plan --yes").exits(3).writes_nothing();
    lab.edit("newer", "new");
    lab.configure(104, "name=drifted");
    lab.run("apply saved.plan --yes").exits(3).writes_nothing();
}

#[test]
fn a_damaged_saved_plan_is_an_error() {
    let lab = Lab::with(THREE);
    lab.write("saved.plan", "{\"format_version\": ");
    lab.run("apply saved.plan --yes").exits(1).writes_nothing().says("saved.plan");
}

#[test]
fn apply_without_a_terminal_needs_yes() {
    let lab = Lab::with(THREE);
    lab.pxctl("apply").exits(1).writes_nothing().says("--yes");
}

#[test]
fn exit_codes_tell_changes_from_usage_errors() {
    let lab = Lab::with(THREE);
    lab.pxctl("plan").exits(0);
    lab.pxctl("plan --detailed-exitcode").exits(2);
    for usage in
        ["plan --nonsense", "nonsense", "plan --format xml", "apply --parallelism many", "plan -f missing.yaml"]
    {
        lab.run(usage).exits(1);
    }
    lab.run("--help").exits(0).says("apply");
    lab.run("--version").exits(0).says(env!("CARGO_PKG_VERSION"));
    lab.cd("empty");
    lab.run("plan").exits(1).says("cluster.yaml");
}

#[test]
fn the_json_plan_has_the_documented_shape() {
    let lab = Lab::applied(vm(&["memory: 16G"]) + "  same: { vmid: 106 }");
    lab.edit("16G", "8G\n  db: { vmid: 105 }");
    let plan = lab.plan();
    plan.is(&["update vm.web", "create vm.db"]).changes("vm.web", "memory", "16G", "8G");
    let json = plan.json();
    assert_eq!([&json["format_version"], &json["stack"]], [&json!(1), &json!("cluster")]);
    assert_eq!(json["summary"], json!({ "create": 1, "update": 1 }));
    assert_eq!(plan.change("vm.web")["vmid"], 104);
    assert!(json["notes"].is_array());
}

#[test]
fn a_plan_goes_to_stdout_and_progress_to_stderr_in_plain_lines() {
    let lab = Lab::with(THREE);
    let run = lab.converge();
    run.never_says("\x1b").never_says("\r");
    run.check(run.stdout.contains("Stack cluster") && run.stdout.contains("Proxmox VE 9"), "no heading on stdout");
    run.check(run.stderr.contains("vm.app"), "no progress on stderr");
}

#[test]
fn long_text_is_shown_as_a_line_diff() {
    let lines: String = (1..=40).map(|number| format!("line {number}.\\n")).collect();
    let lab = Lab::applied(vm(&[&format!("description: \"{lines}\"")]));
    lab.edit("line 20.", "the middle");
    lab.pxctl("plan").says("line 20.").says("the middle").never_says("line 35.");
}

#[test]
fn a_target_brings_its_dependencies_and_an_exclusion_takes_its_dependents() {
    let lab = Lab::with(THREE);
    lab.plan_with("--target vm.app").is(&["create vm.db", "create vm.app"]);
    lab.plan_with("--exclude vm.db").is(&["create vm.other"]);
    lab.converge();
    lab.plan_with("--target vm.other").is(&[]);
    lab.pxctl("destroy --yes --target vm.other").succeeds();
    assert_eq!(lab.vmids(), [101, 102]);
}

#[test]
fn a_selector_or_consent_that_matches_nothing_is_an_error() {
    let lab = Lab::with(THREE);
    for flag in ["target", "exclude", "replace", "adopt", "overwrite", "take-over", "allow-destroy", "restart"] {
        for id in ["vm.typo", "999"] {
            lab.apply(&format!("--{flag} {id}")).exits(1).writes_nothing().says(id);
        }
    }
}

#[test]
fn with_a_parallelism_of_one_guests_are_made_in_turn() {
    let lab = Lab::with("vm: { node: { count: 4, state: stopped } }");
    lab.hook("cluster", json!({ "task_time_ms": 30 }));
    let run = lab.converge_with("--parallelism 1");
    let steps = run.requests.iter().filter(|request| request.is_write() || request.path.contains("/tasks/"));
    let kinds: Vec<_> = steps.map(Request::is_write).collect();
    run.check(!kinds.windows(2).any(|pair| pair[0] && pair[1]), "a create was sent before the last was followed");
    assert_eq!(lab.vmids().len(), 4);
}

#[test]
fn independent_guests_are_made_at_once() {
    let lab = Lab::with(THREE);
    let [db, other] = [101, 103]
        .map(|vmid| lab.fault("POST /qemu$", json!({ "params": { "vmid": vmid }, "effect": "hold", "at": "task" })));
    let apply = lab.start_apply("").until(&db).until(&other);
    db.release();
    other.release();
    apply.finish().succeeds();
    assert_eq!(lab.vmids(), [101, 102, 103]);
    lab.assert_settled();
}

#[test]
fn validate_needs_no_cluster() {
    let lab = Lab::with(THREE);
    lab.unset_env("PXCTL_ENDPOINT");
    lab.unset_env("PXCTL_TOKEN");
    lab.pxctl("validate").succeeds();
    lab.edit("vmid: 103", "cores: many");
    lab.pxctl("validate").exits(1).says("cluster.yaml:1");
}

#[test]
fn outputs_hold_computed_values() {
    let outputs =
        "outputs:\n  id: ${vm.web.vmid}\n  mac: { value: '${vm.web.networks.net0.mac}', description: For DHCP }";
    let lab = Lab::applied(block("vm", "web", &[NIC]) + outputs);
    let vmid = lab.vmids()[0];
    let mac = lab.property(vmid, "net0", "virtio");
    assert_eq!(lab.outputs(), json!({ "id": vmid, "mac": mac }));
    assert_eq!(lab.pxctl("output mac").succeeds().stdout, format!("{mac}\n"));
    lab.pxctl("output typo").exits(1).says("typo");
}

#[test]
fn passwords_reach_the_cluster_and_nothing_else() {
    let variables = "variables: { password: { type: string } }";
    let lab = Lab::with(
        vm(&[DISK, "cloud_init: { user: ops, password: '${var.password}' }"])
            + &container(&[ROOTFS, "password: ${var.password}"])
            + variables,
    );
    lab.set_env("PXCTL_VAR_password", "first-hunter2");
    lab.plan_with("--out saved.plan -v").is(&["create vm.web", "create container.dns"]);
    let run = lab.converge_with("-v");
    assert!(run.writes_to("/qemu")[0].param("cipassword").is_none(), "a create stores it unhashed");
    assert!(run.writes_to("/lxc")[0].param("password").is_some());
    let hash = lab.config(104, "cipassword");

    lab.set_env("PXCTL_VAR_password", "second-hunter2");
    lab.apply("").exits(1).writes_nothing().says("`password` of container.dns can be set only at creation");
    lab.edit("vmid: 110", "vmid: 110\n    lifecycle: { ignore_changes: [password] }");
    lab.plan().is(&["update vm.web"]);
    lab.converge_with("-v");
    assert!(
        ![lab.config(104, "cipassword"), lab.pending(104, "cipassword")]
            .iter()
            .all(|new| *new == hash || new.is_empty())
    );
    lab.pxctl("state show vm.web").succeeds();
    lab.assert_never_leaked("hunter2");
    lab.assert_never_leaked(lab.access.token.split_once('=').unwrap().1);
}

#[test]
fn a_sensitive_value_is_hidden_before_and_after_and_in_errors() {
    let lab = Lab::with(vm(&["description: Key ${var.key}"]) + "variables: { key: { type: string, sensitive: true } }");
    lab.set_env("PXCTL_VAR_key", "first-hunter2");
    lab.fault("POST /qemu$", json!({ "effect": "status", "status": 500, "message": "cannot store first-hunter2" }));
    lab.apply("").exits(1).says("cannot store").never_says("hunter2");
    lab.converge().never_says("hunter2");
    lab.set_env("PXCTL_VAR_key", "second-hunter2");
    lab.plan().is(&["update vm.web"]).never_says("hunter2");
    lab.converge().never_says("hunter2");
    assert!(lab.config(104, "description").contains("second-hunter2"));
    lab.assert_not_stored("hunter2");
}
