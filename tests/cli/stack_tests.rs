//! `pxctl test`.

use std::collections::BTreeMap;

use crate::support::*;

const STACK: &str = "
    variables:
      workers: { type: number, default: 2, validation: { condition: '${var.workers < 9}', error_message: at most 8 } }
      password: { sensitive: true, default: hunter-two }
    vm:
      worker: { count: '${var.workers}', node: pve1, cores: 2, state: stopped }
    checks:
      few: { condition: '${var.workers < 5}', error_message: too many workers }
      even: { condition: '${var.workers % 2 == 0}', error_message: an odd number, level: warning }
    outputs: { ids: '${sort(vm.worker[*].vmid)}' }";

const LIFE: &str = r#"
    variables: { workers: 3 }
    steps:
      plans:
        command: plan
        expect: { actions: { vm.worker: create }, warning: odd, conditions: ["${vm.worker[2].cores == 2}"] }
      applies:
        command: apply
        expect:
          conditions:
            - ${join(",", output.ids) == "100,101,102"}
      grows:
        command: plan
        variables: { workers: 4 }
        expect: { actions: { vm.worker: keep, "vm.worker[3]": create } }
      is capped:
        command: apply
        variables: { workers: 6 }
        expect: { refusal: too many workers }
      is validated:
        command: plan
        variables: { workers: 9 }
        expect: { refusal: at most 8 }
      loses nothing unasked:
        command: apply
        variables: { workers: 2 }
        expect: { refusal: --allow-destroy, actions: { "vm.worker[2]": destroy } }
      shrinks:
        command: apply
        variables: { workers: 2 }
        allow_destroy: ["vm.worker[2]"]
        expect: { actions: { "vm.worker[2]": destroy } }
      is settled:
        command: plan
        variables: { workers: 2 }
        expect: { actions: {} }"#;

const IN_HCL: &str = r#"
    step "starts from nothing" {
      command = "apply"
      target  = [vm.worker[0]]
      expect {
        actions = { "vm.worker[0]" = "create" }
        conditions = [{ condition = vm.worker[0].vmid == 100, error_message = "another VMID" }]
      }
    }
    step "is destroyed" {
      command = "destroy"
      allow_destroy = 100
      expect { actions = { "vm.worker[0]" = "destroy" } }
    }"#;

fn with_test(text: &str) -> Lab {
    let lab = Lab::with(STACK);
    lab.write("tests/one.yaml", dedent(text));
    lab
}

/// Every file and folder, with its content.
fn tree(lab: &Lab) -> BTreeMap<std::path::PathBuf, Vec<u8>> {
    let entries = walkdir::WalkDir::new(lab.path("")).into_iter().map(|entry| entry.unwrap().into_path());
    entries.map(|path| (path.clone(), std::fs::read(path).unwrap_or_default())).collect()
}

#[test]
fn each_file_has_its_own_sandbox_in_either_format() {
    let lab = with_test(LIFE);
    lab.write("tests/two.hcl", format!("\u{feff}{}", dedent(IN_HCL).replace('\n', "\r\n")));
    lab.run("test").exits(0).says("10 steps passed, in 2 files");
    lab.run("test tests/two.hcl").exits(0).says("2 steps passed, in 1 file");
    lab.run("validate -f .").succeeds().says("in 1 file");
}

#[test]
fn a_step_fails_at_the_place_of_what_it_expects() {
    let lab = Lab::with(STACK);
    for (step, complaint) in [
        ("expect: { actions: {} }", "unexpected action: create vm.worker[0]"),
        ("expect: { actions: { vm.worker: update } }", "the action of vm.worker[1] is create, and not update"),
        ("expect: { actions: { vm.worker: create, vm.wroker: keep } }", "the plan has no `vm.wroker`"),
        ("expect: { refusal: anything }", "there was no refusal"),
        ("expect: { warning: anything }", "there was no warning"),
        ("expect: { refusal: at most 8 }, variables: { workers: 6 }", "no refusal says `at most 8`"),
        ("expect: { actions: { vm.worker: create } }, variables: { workers: 6 }", "too many workers"),
        ("expect: { actions: {}, refusal: at most 8 }, variables: { workers: 9 }", "there is no plan"),
        ("expect: { refusal: workers }, variables: { wrokers: 0 }", "did you mean `workers`"),
        ("expect: { conditions: ['${vm.worker[0].cores == 4}'] }", "vm.worker[0].cores is 2"),
        ("expect: { conditions: ['${vm.worker[0].vmid == 100}'] }", "it awaits vm.worker[0].vmid"),
        ("expect: { conditions: ['${vm.wroker[0].cores == 2}'] }", "is not declared"),
        ("expect: { conditions: [vm.worker == 2] }", "not a boolean"),
        ("expect: { conditions: ['${upper(var.password) == \"\"}'] }", "var.password is (sensitive)"),
    ] {
        let next = "next: { command: plan, expect: { actions: {} } }";
        lab.write("tests/one.yaml", format!("steps:\n  it: {{ command: plan, {step} }}\n  {next}\n"));
        let run = lab.run("test");
        run.never_says("hunter-two");
        run.exits(1).says(complaint).says("tests/one.yaml:2").says("0 steps passed, 1 failed, 1 skipped");
    }
}

#[test]
fn a_file_that_asserts_nothing_or_is_misspelt_does_not_run() {
    let lab = Lab::with(STACK);
    lab.run("test").exits(1).says("no tests were found");
    lab.write("tests/notes.txt", "");
    lab.run("test").exits(1).says("no tests were found");
    for (text, complaint) in [
        ("", "no steps"),
        ("steps: {}", "no steps"),
        ("stesp: {}", "did you mean `steps`"),
        ("steps: [{ command: plan }]", "each step needs a name"),
        ("steps: { a: { command: apply } }", "expects nothing"),
        ("steps: { a: { command: apply, expect: { conditions: [] } } }", "expects nothing"),
        ("steps: { a: { expect: { actions: {} } } }", "no command"),
        ("steps: { a: { command: aply, expect: { actions: {} } } }", "no command `aply`"),
        ("steps: { a: { command: plan, expcet: { actions: {} } } }", "did you mean `expect`"),
        ("steps: { a: { command: plan, expect: { actions: {}, conditons: [false] } } }", "did you mean `conditions`"),
        ("steps: { a: { command: plan, expect: { actions: { vm.worker: craete } } } }", "no action `craete`"),
        ("steps: { a: { command: plan, expect: { actions: } } }", "must be a map"),
        ("steps: { a: { command: plan, expect: { refusal: true } } }", "words that the message has"),
        ("steps: { a: { command: plan, expect: { refusal: '' } } }", "expected text"),
        ("{ sandbox_from: gone.json, steps: { a: { command: plan, expect: { actions: {} } } } }", "gone.json"),
    ] {
        lab.write("tests/one.yaml", text);
        lab.run("test").exits(1).says(complaint).says("tests/one.yaml:1").says("0 steps passed, 1 failed");
    }
}

#[test]
fn nothing_real_is_run_written_or_contacted() {
    let lab = Lab::applied_on_files(vm(&[]));
    lab.manifest(
        "
        ephemeral: { command: { pw: { args: [/bin/sh, -c, 'echo > opened; echo secret'] } } }
        vm: { web: { vmid: 104, node: pve1, cloud_init: { password: '${ephemeral.command.pw.value}' } } }
        run: { script: { args: [/bin/sh, -c, 'echo > ran'], output_file: out.txt } }
        local_file: { note: { path: note.txt, content: hello } }
        secret: { key: { path: keys/key } }
        api_token: { ci: { user: root@pam, name: ci, secret_file: ci.token } }",
    );
    let all =
        "{ vm.web: create, run.script: create, local_file.note: create, secret.key: create, api_token.ci: create }";
    lab.write("tests/one.yaml", format!("steps: {{ all: {{ command: apply, expect: {{ actions: {all} }} }} }}"));
    std::fs::create_dir(lab.path("tmp")).unwrap();
    lab.set_env("TMPDIR", lab.path("tmp").to_str().unwrap());
    lab.set_env("PXCTL_STATE", ".pxctl/cluster.db");
    let before = (tree(&lab), lab.dump());
    assert!(lab.run("test").exits(0).requests.is_empty());
    assert!((tree(&lab), lab.dump()) == before, "{:?}", tree(&lab).keys());
}

#[test]
fn junit_xml_is_well_formed_for_any_text() {
    let lab = with_test(
        r#"
        steps:
          "a <b> & \"c\" ]]> \e[31m \uffff ü":
            command: plan
            expect: { actions: { vm.worker: create } }
          fails:
            command: plan
            expect: { conditions: { condition: false, error_message: "</failure> \x01 \ufffe &\nmore" } }
          is skipped: { command: plan, expect: { actions: {} } }"#,
    );
    lab.write("tests/z&<.hcl", "step {");
    lab.run("test --junit tests/one.yaml").exits(1).says("would be overwritten");
    lab.run("test --junit reports/out.xml").exits(1).says("1 step passed, 2 failed, 1 skipped, in 2 files");
    let xml = lab.read("reports/out.xml");
    let document = roxmltree::Document::parse(&xml).unwrap();
    let totals =
        ["tests", "failures", "errors", "skipped"].map(|name| document.root_element().attribute(name).unwrap());
    assert_eq!(totals, ["4", "1", "1", "1"]);
    let first = |tag| document.descendants().find(|node| node.has_tag_name(tag)).unwrap();
    assert!(first("testcase").attribute("name").unwrap().starts_with(r#"a <b> & "c" ]]> "#));
    assert!(first("failure").attribute("message").unwrap().starts_with("</failure> "));
    assert!(first("failure").text().unwrap().contains("tests/one.yaml:"));
    assert_eq!(first("error").parent().unwrap().attribute("classname"), Some("tests/z&<.hcl"));
}

#[test]
fn a_test_can_start_from_a_capture() {
    let lab = Lab::applied(vm(&["cores: 2"]).replace("vm:", "variables: { id: { default: 105 } }\nvm:"));
    lab.create_vm(200, "name=handmade");
    lab.pxctl("sandbox capture --out prod.json").exits(0);
    lab.edit("cores: 2", "cores: 4\n  new: { vmid: '${var.id}', node: pve1 }");
    let steps = "steps:
  collides: { command: plan, variables: { id: 200 }, expect: { refusal: handmade } }
  applies: { command: apply, restart: vm.web, expect: { actions: { vm.web: update, vm.new: create } } }";
    lab.write("tests/one.yaml", steps);
    lab.run("test").exits(1).says("there was no refusal");
    assert!(lab.run("test --sandbox-from prod.json").exits(0).requests.is_empty());
    lab.write("tests/one.yaml", format!("sandbox_from: ../prod.json\n{steps}"));
    lab.run("test").exits(0).says("2 steps passed");
    assert_eq!(lab.vmids(), [104, 200]);
}

#[test]
fn the_tests_of_the_k3s_example_pass() {
    let lab = crate::examples::examples(9, "-f k3s");
    assert!(lab.pxctl("test").exits(0).says("5 steps passed").requests.is_empty());
    assert!(!lab.path("k3s/kubeconfig").exists());
}
