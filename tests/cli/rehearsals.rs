//! `pxctl rehearse`.

use std::collections::BTreeMap;
use std::path::PathBuf;

use walkdir::WalkDir;

use crate::support::*;

/// Every file in the lab's folder, with its content.
fn files(lab: &Lab) -> BTreeMap<PathBuf, Vec<u8>> {
    let entries = WalkDir::new(lab.path("")).into_iter().map(Result::unwrap);
    entries.map(|entry| (entry.path().to_owned(), std::fs::read(entry.path()).unwrap_or_default())).collect()
}

/// Rehearses, and asserts that the cluster and the folder stay as they are, and that nothing is left in `TMPDIR`.
#[track_caller]
fn rehearse(lab: &Lab, flags: &str) -> Run {
    std::fs::create_dir_all(lab.path("temporary")).unwrap();
    lab.set_env("TMPDIR", lab.path("temporary").to_str().unwrap());
    let before = (lab.dump(), files(lab));
    let run = lab.pxctl(&format!("rehearse {flags}"));
    let is_read = |request: &Request| request.method == "GET" || request.path == "/access/ticket";
    run.check(run.requests.iter().all(is_read), "it sent more than reads");
    run.check((lab.dump(), files(lab)) == before, "it changed the cluster or a file").clone()
}

#[track_caller]
fn report(run: &Run) -> Value {
    let mut events = run.stdout.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
    events.find(|event| event["event"] == "rehearsal").unwrap_or_else(|| panic!("no report\n{run}"))
}

fn events_of(report: &Value, vmid: u32) -> Vec<&str> {
    let events = report["events"].as_array().unwrap().iter().filter(|event| event["vmid"] == vmid);
    events.map(|event| event["event"].as_str().unwrap()).collect()
}

fn group(lifecycle: &str) -> String {
    format!("vm: {{ web: {{ count: 4, node: pve1, cores: 1, {DISK}, lifecycle: {{ {lifecycle} }} }} }}")
}

#[test]
fn it_reports_what_the_apply_then_does() {
    let lab = Lab::applied(group("max_unavailable: 2"));
    lab.edit("cores: 1", "cores: 2");
    let report = report(rehearse(&lab, "--restart vm.web --json").succeeds());
    assert_eq!((&report["most_down_at_once"], &report["next_plan_is_empty"]), (&json!(2), &json!(true)));
    let went_down = report["went_down"].as_array().unwrap();
    assert!(went_down.len() == 4 && went_down.iter().all(|guest| guest["end"] == "back"), "{report}");

    let text = rehearse(&lab, "--restart vm.web");
    text.succeeds().says("vm.web[0] (VMID 100) shuts down on pve1").says("At most 2 guests were down at once");
    text.says("The next plan is empty").says("nothing real was changed");

    let apply = lab.converge_with("--restart vm.web");
    (100..104).for_each(|vmid| assert_eq!(events_of(&report, vmid), apply.events_of(vmid)));
}

#[test]
fn a_guest_whose_successor_runs_first_is_not_down() {
    let lab = Lab::applied(group("create_before_destroy: true"));
    let report = report(rehearse(&lab, "--replace vm.web --allow-destroy vm.web --format json").succeeds());
    assert_eq!((&report["most_down_at_once"], &report["went_down"][3]["end"]), (&json!(0), &json!("succeeded")));

    lab.edit("create_before_destroy: true", "max_unavailable: 1");
    lab.converge();
    let report = self::report(rehearse(&lab, "--replace vm.web --allow-destroy vm.web --json").succeeds());
    assert_eq!((&report["most_down_at_once"], &report["went_down"][3]["end"]), (&json!(1), &json!("back")));

    lab.edit("count: 4", "count: 3");
    rehearse(&lab, "--allow-destroy vm.web").succeeds().says("vm.web[3] (VMID 103): is destroyed");
}

#[test]
fn it_exits_as_the_apply_would_and_takes_the_real_approval_code() {
    let lab = Lab::applied(format!("vm:\n  a: {{ vmid: 104, node: pve1, {DISK} }}\n  b: {{ vmid: 105, node: pve2 }}"));
    lab.edit(&format!("  a: {{ vmid: 104, node: pve1, {DISK} }}\n"), "");
    rehearse(&lab, "").exits(3).says("--allow-destroy 104");
    let plan = lab.pxctl("plan").stdout;
    let code = plan
        .split("--approve ")
        .nth(1)
        .unwrap()
        .split(|c: char| !c.is_ascii_alphanumeric() && c != '-')
        .next()
        .unwrap();
    rehearse(&lab, &format!("--approve {code}")).succeeds();

    lab.set_online("pve2", false);
    rehearse(&lab, "--allow-destroy 104").exits(4).says("node pve2 and its guests");
    lab.apply("--allow-destroy 104").exits(4);
}

#[test]
fn it_goes_through_every_round() {
    let lab = Lab::with(format!(
        "{}pool: {{ of: {{ for_each: '${{toset([replace(vm.web.ipv4, \".\", \"-\")])}}', name: 'p${{each.key}}' }} }}",
        vm(&["agent: true", DISK, NIC]),
    ));
    rehearse(&lab, "").succeeds().says("\"]: created").says("No guest went down").says("The next plan is empty");
    assert!(!lab.path(".pxctl").exists());
}

#[test]
fn it_runs_no_program_writes_no_file_and_contacts_no_other_server() {
    let lab = Lab::applied(
        r#"
        secret: { db: { path: keys/db } }
        local_file: { kept: { path: kept, content: one }, gone: { path: gone, content: "${secret.db.value}" } }
        "#,
    );
    let site = Site::new(|_| (200, b"an image".to_vec()));
    lab.manifest(format!(
        r#"
        ephemeral: {{ command: {{ word: {{ args: [/bin/sh, -c, "echo > opened; echo a-word"] }} }} }}
        secret: {{ db: {{ path: keys/db }}, other: {{ path: keys/other }} }}
        local_file: {{ kept: {{ path: kept, content: two }} }}
        run: {{ it: {{ args: [/bin/sh, -c, "echo > ran"], output_file: printed }} }}
        api_token: {{ ci: {{ user: root@pam, secret_file: ci.token }} }}
        talos_schematic: {{ it: {{ factory: "{url}" }} }}
        file: {{ it: {{ node: pve1, storage: local, content: iso, name: a.iso, url: "{url}/a.iso" }} }}
        vm: {{ web: {{ node: pve1, cloud_init: {{ password: "${{ephemeral.command.word.value}}" }} }} }}
        "#,
        url = site.url,
    ));
    let run = rehearse(&lab, "");
    run.succeeds().says("local_file.kept: updated").says("local_file.gone: destroyed").never_says("secret.db:");
    run.says("run.it: created").says("file.it: created").says("vm.web: cloud_init.password").says("next plan is empty");
    assert_eq!(site.visits().len(), 0);
}

#[test]
fn it_logs_in_without_a_program_or_a_new_token() {
    for source in
        ["command: { login: { args: [/bin/sh, -c, 'echo > opened'] } }", "api_token: { login: { user: root@pam } }"]
    {
        let name = source.split(':').next().unwrap();
        let lab = Lab::with(format!(
            "ephemeral: {{ {source} }}\ncluster: {{ token: '${{ephemeral.{name}.login.value}}' }}\npool: {{ team: {{}} }}"
        ));
        rehearse(&lab, "").succeeds().says("runs no program and makes no token").says("pool.team: created");
    }
}

#[test]
fn it_meets_the_real_files_that_are_in_the_way() {
    for (manifest, code) in [
        ("api_token: { ci: { user: root@pam, secret_file: keys/it } }", 1),
        ("local_file: { it: { path: keys/it } }", 3),
    ] {
        let lab = Lab::with(manifest);
        lab.write("keys/it", "someone else's");
        rehearse(&lab, "").exits(code).says("keys/it");
        lab.apply("").exits(code);
    }
}

#[test]
fn it_compares_secrets_as_the_apply_does() {
    let lab = Lab::applied(vm(&["state: stopped", "cloud_init: { password: first-word }"]));
    rehearse(&lab, "").succeeds().never_says("vm.web");
    lab.edit("first-word", "other-word");
    rehearse(&lab, "").succeeds().says("vm.web: updated").never_says("-word");
}

#[test]
fn it_asks_the_real_cluster_about_a_vmid_that_the_token_may_not_see() {
    let lab = Lab::with("vm: { web: { vmid: 700, node: pve1, pool: team } }");
    lab.admin("POST /pools poolid=team");
    lab.create_vm(700, "");
    lab.set_env("PXCTL_TOKEN", &lab.token_with(&[("/pool/team", "Administrator")]));
    rehearse(&lab, "").exits(3).says("cannot see");
    lab.edit("700", "701");
    rehearse(&lab, "").succeeds().says("vm.web: created");
}

#[test]
fn a_state_that_is_another_folders_is_refused() {
    let lab = Lab::applied_on_files(vm(&[]));
    let original = lab.path("");
    lab.cd("copy");
    lab.copy_from(&original);
    rehearse(&lab, "").exits(3).says("looks like a copy");
}

/// `content` gives all that the store holds.
fn leaves_the_store_alone(variables: &[(&str, String)], content: impl Fn() -> String) {
    let lab = Lab::with(format!("stack: prod\n{}", vm(&["tags: [one]"]))).on_files();
    variables.iter().for_each(|(name, value)| lab.set_env(name, value));
    lab.converge();
    let before = content();
    lab.edit("one", "two");
    rehearse(&lab, "").succeeds().says("vm.web: updated");
    assert!(before.contains("vm.web") && content() == before);
}

#[test]
fn it_only_reads_a_state_in_postgresql() {
    let Some(database) = Database::new() else { return };
    leaves_the_store_alone(&[("PXCTL_STATE", database.url())], || database.content());
}

#[test]
fn it_only_reads_a_state_in_s3() {
    let Some(bucket) = Bucket::new() else { return };
    let variables = [&bucket.variables()[..], &[("PXCTL_STATE", bucket.url())]].concat();
    leaves_the_store_alone(&variables, || bucket.content());
}
