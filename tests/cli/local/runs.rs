//! `run`.

use super::{applied, lab_with, mode};
use crate::support::*;

const COUNTING: &str =
    "pool: { other: {} }\nrun: { it: { args: [sh, -c, 'printf x >> count'], triggers: { version: 1 } } }";

fn in_guest(attributes: &str) -> String {
    vm(&[DISK, "agent: true"]) + &format!("run: {{ it: {{ guest: '${{vm.web.vmid}}', {attributes} }} }}\n")
}

fn executed(lab: &Lab) -> Vec<Value> {
    lab.guest(104)["executed"].as_array().cloned().unwrap_or_default()
}

#[test]
fn it_runs_once_and_again_only_for_its_triggers() {
    let lab = lab_with(COUNTING);
    lab.pxctl("plan").succeeds().says("printf x >> count");
    assert!(!lab.path("count").exists());
    lab.converge();
    lab.converge();
    lab.edit("printf x", "printf y");
    lab.converge();
    lab.edit("it: {", "renamed: { lifecycle: { moved_from: run.it },");
    lab.converge();
    assert_eq!(lab.read("count"), "x");
    lab.edit("version: 1", "version: 2");
    lab.pxctl("watch --heal --cycles 1").succeeds();
    lab.converge();
    lab.converge_with("--replace run.renamed");
    lab.manifest("pool: { other: {} }");
    lab.converge();
    assert_eq!(lab.read("count"), "xyy");
}

#[test]
fn a_trigger_that_is_unknown_and_turns_out_the_same_runs_nothing() {
    let run = "run: { it: { args: [sh, -c, 'printf x >> count'], triggers: '${length(secret.s.value)}' } }";
    let lab = applied(format!("secret: {{ s: {{ path: s }} }}\n{run}"));
    lab.converge_with("--replace secret.s --allow-destroy secret.s");
    assert_eq!(lab.read("count"), "x");
}

#[test]
fn arguments_variables_and_input_arrive_as_text_and_the_login_does_not() {
    let script = r#"printf "%s|%s|%s|" "$1" "$A" "$PXCTL_TOKEN"; cat"#;
    let lab = applied(format!(
        "run: {{ it: {{ args: [sh, -c, '{script}', sh, '$(id); ü'], env: {{ A: \" a\\nb \" }}, stdin: in, output_file: out }} }}"
    ));
    assert_eq!((lab.read("out").as_str(), mode(&lab, "out")), ("$(id); ü| a\nb ||in", 0o600));
    lab.converge_with("--replace run.it");
    lab.manifest("stack: cluster\npool: { other: {} }");
    lab.needs_consent(&["--allow-destroy run.it"]);
    assert!(!lab.path("out").exists());
}

#[test]
fn a_failure_shows_the_end_of_its_output_keeps_none_of_it_and_stops_its_dependents() {
    let lab = lab_with(
        "run:
           it: { args: [sh, -c, 'test -e fixed || { seq 5000 5100; echo $A >&2; exit 7; }'], env: { A: '${var.s}' } }
           next: { args: [touch, after], depends_on: [run.it] }
         variables: { s: { sensitive: true } }"
            .replace("\n         ", "\n"),
    );
    lab.set_env("PXCTL_VAR_s", "planted-zq7k");
    lab.apply("").exits(1).says("exited with 7").says("5099\n").never_says("5050\n");
    assert!(!lab.path("after").exists());
    lab.assert_not_stored("5099\n");
    lab.assert_not_stored("output ends");
    lab.assert_never_leaked("zq7k");
    lab.write("fixed", "");
    lab.converge();
    assert!(lab.path("after").exists());
}

#[test]
fn a_command_that_cannot_start_or_takes_too_long_fails() {
    for (attributes, complaint) in
        [("args: [./absent]", "could not be started"), ("args: [sleep, 600], timeout: 1s", "did not finish within 1s")]
    {
        let lab = lab_with(format!("run: {{ it: {{ {attributes} }} }}"));
        lab.apply("").exits(1).says(complaint);
        lab.plan().is(&["create run.it"]);
    }
    for bad in ["args: ls -l", "args: ['']", "args: [a], timeout: soon", "args: [a], env: { 'a b': c }"] {
        lab_with(format!("run: {{ it: {{ {bad} }} }}")).rejects_at("run");
    }
}

#[test]
fn after_a_kill_it_is_repeated_only_if_it_is_idempotent_or_named() {
    for (extra, flags) in [("", "--replace run.it"), ("idempotent: true,", "")] {
        let script = "printf x >> count; test -e survive || kill -9 $PPID";
        let lab = lab_with(format!("run: {{ it: {{ {extra} args: [sh, -c, '{script}'], triggers: 1 }} }}"));
        for round in 1..=2 {
            assert_eq!(lab.apply("").code, None);
            lab.write("survive", "");
            if extra.is_empty() {
                lab.refuses("").says("--replace run.it");
            }
            lab.converge_with(flags);
            assert_eq!(lab.read("count").len(), 2 * round);
            std::fs::remove_file(lab.path("survive")).unwrap();
            lab.edit(&format!("triggers: {round}"), &format!("triggers: {}", round + 1));
        }
    }
}

#[test]
fn in_a_guest_it_runs_again_whenever_that_is_another() {
    for major in [8, 9] {
        let lab = Lab::on(major);
        lab.manifest(in_guest("args: [kubeadm, init], stdin: config, output_file: out"));
        lab.hook("guests/104", json!({ "commands": [{ "program": "kubeadm", "stdout": "grüße\n", "polls": 2 }] }));
        lab.pxctl("plan").says("in VM 104");
        lab.converge();
        assert_eq!(
            executed(&lab),
            [json!({ "command": ["/bin/sh", "-c", "exec \"$@\"", "sh", "kubeadm", "init"], "input": "config" })]
        );
        assert_eq!(lab.read("out"), "grüße\n");
        lab.edit("agent: true", "agent: true\n    cores: 2");
        lab.converge_with("--restart 104");
        assert_eq!(executed(&lab).len(), 1);

        let replace = "--replace 104 --allow-destroy 104";
        lab.pxctl(&format!("plan {replace}")).says("kubeadm");
        lab.converge_with(replace);
        assert_eq!(executed(&lab).len(), 1);
        lab.apply(&format!("{replace} --exclude run.it")).succeeds();
        assert_eq!(executed(&lab).len(), 0);
        lab.converge();
        assert_eq!(executed(&lab).len(), 1);
        lab.power(104, "stop");
        lab.delete(104);
        lab.converge();
        assert_eq!(executed(&lab).len(), 1);
    }
}

#[test]
fn in_a_guest_no_fault_makes_it_run_twice() {
    for (target, effect) in
        [("POST /agent/exec$", "lost_reply"), ("POST /agent/exec$", "hold"), ("GET /exec-status$", "hold")]
    {
        let lab = Lab::with(in_guest("args: [once]"));
        if effect == "hold" {
            let hold = lab.hold(target, "after");
            lab.start_apply("").until(&hold).kill();
            hold.release();
        } else {
            lab.fault(target, json!({ "effect": effect }));
            lab.apply("").exits(1);
        }
        lab.refuses("");
        assert_eq!(executed(&lab).len(), 1);
        lab.converge_with("--replace run.it");
    }
    let lab = Lab::with(in_guest("args: [once]"));
    lab.fault("GET /exec-status$", json!({ "effect": "unreachable", "times": 8 }));
    lab.converge();
    assert_eq!(executed(&lab).len(), 1);
}

#[test]
fn in_a_guest_a_failure_is_shown_and_tried_again_and_a_silent_agent_is_waited_for() {
    let lab = Lab::with(in_guest("args: [apt], env: { TOKEN: planted-zq7k }"));
    lab.hook(
        "guests/104",
        json!({ "silent_agent": true, "commands": [{ "program": "apt", "exit": 100, "stderr": "no mirror" }] }),
    );
    let apply = lab.start_apply("");
    apply.wait_for("waiting for the guest agent");
    lab.hook("guests/104", json!({ "silent_agent": false }));
    apply.finish().exits(1).says("exited with 100").says("no mirror");
    lab.hook("guests/104", json!({ "commands": [] }));
    lab.converge();
    assert!(
        executed(&lab)
            .iter()
            .all(|it| !it["command"].to_string().contains("zq7k") && it["input"].to_string().contains("zq7k"))
    );
}

#[test]
fn it_runs_in_no_guest_but_the_stacks_own() {
    let lab = Lab::applied(vm(&[DISK, "agent: true"]));
    lab.cd("copy");
    for (vmid, complaint) in [(104, "is not this stack's"), (105, "there is no VM 105")] {
        lab.manifest(format!("run: {{ it: {{ guest: {vmid}, args: [reboot] }} }}"));
        lab.rejects_at("guest").says(complaint);
    }
    assert!(executed(&lab).is_empty());
}

#[test]
fn a_plan_shows_what_is_known_of_the_command_and_is_the_limit_for_a_second_try() {
    let guest = block("vm", "web", &["node: pve1", DISK, "agent: true"]);
    let lab = Lab::with(guest + "run: { it: { guest: '${vm.web.vmid}', args: [join, '${vm.web.vmid}', now] } }");
    lab.pxctl("plan --out saved.plan").says(r#"["join", (known after apply), "now"]"#);
    lab.fault(
        "POST /agent/exec$",
        json!({ "effect": "status", "status": 500, "message": "QEMU guest agent is not running" }),
    );
    lab.run("apply saved.plan --yes").exits(1);
    lab.run("apply saved.plan --yes").succeeds();
    assert!(lab.guest(100)["executed"][0]["command"].to_string().contains(r#""join","100","now""#));
    lab.assert_settled();
}

#[test]
fn in_a_guest_a_missing_program_is_an_ordinary_failure() {
    let lab = Lab::with(in_guest("args: [absent]"));
    lab.hook("guests/104", json!({ "commands": [{ "program": "absent", "missing": true }] }));
    lab.apply("").exits(1).says("absent: not found");
    lab.edit("absent", "present");
    lab.converge();
}

#[test]
fn arguments_beyond_ascii_go_to_a_guest_as_input_and_never_to_windows() {
    let lab = Lab::applied(in_guest("args: [echo, grüß €]"));
    assert_eq!(executed(&lab)[0]["input"], "set -- 'echo' 'grüß €'\n");

    let lab = Lab::applied(in_guest("args: [cmd, /c, ver]").replace("agent: true", "agent: true\n    ostype: win11"));
    assert_eq!(executed(&lab)[0]["command"], json!(["cmd", "/c", "ver"]));
    lab.edit("ver]", "grüß €], triggers: 1");
    lab.rejects_at("args").says("beyond ASCII");
}
