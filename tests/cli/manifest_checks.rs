//! `checks`: conditions that a plan has to meet.

use crate::support::*;
use crate::watch::Watch;

/// `vm.web`, which may have up to four cores.
fn capped(level: &str) -> String {
    format!(
        "variables: {{ cores: {{ type: number, default: 2 }} }}\n{}\
         checks:\n  small:\n    condition: ${{vm.web.cores <= 4}}\n    \
         error_message: web has ${{vm.web.cores}} cores\n    level: {level}\n",
        vm(&["cores: ${var.cores}"])
    )
}

/// The first VM gets VMID 100, which no plan knows.
fn judged_late(level: &str, least: u32) -> Lab {
    Lab::with(format!(
        "vm:\n  first: {{ node: pve1 }}\n  second: {{ vmid: 300, node: pve1, depends_on: [vm.first] }}\n\
         locals: {{ id: '${{vm.first.vmid}}' }}\n\
         checks:\n  range: {{ condition: '${{local.id >= {least}}}', error_message: 'it got ${{local.id}}', level: {level} }}"
    ))
}

#[test]
fn a_failed_check_stops_validate_plan_and_apply_before_any_write() {
    let lab = Lab::with(capped("error"));
    let (failure, place) = ("check.small failed: web has 8 cores", lab.place_of("condition"));
    lab.pxctl("validate --var cores=8").exits(1).says(failure).says(&place);
    lab.pxctl("plan --var cores=8 --out saved").exits(1).says("+ create").says("1 check has failed").says(&place);
    assert!(!lab.path("saved").exists());
    lab.apply("--var cores=8").exits(1).writes_nothing().says(failure);
    let failed =
        json!({ "address": "check.small", "level": "error", "status": "failed", "message": "web has 8 cores" });
    assert_eq!(lab.plan_with("--var cores=8").exits(1).json()["checks"], json!([failed]));
    lab.pxctl("plan --var cores=8 --format markdown").exits(1).says("| failed | `check.small` | `web has 8 cores` |");

    assert_eq!(lab.plan().json()["checks"][0]["status"], "passed");
    lab.converge().never_says("check");
    assert_eq!(lab.config(104, "cores"), "2");
}

#[test]
fn a_warning_is_shown_and_stops_nothing() {
    let lab = Lab::with(capped("warning").replace("default: 2", "default: 8"));
    lab.pxctl("validate").exits(0).says("warning: check.small failed");
    let run = lab.converge();
    assert_eq!((run.stdout.clone() + &run.stderr).matches("web has 8 cores").count(), 1, "{run}");
    assert_eq!(lab.config(104, "cores"), "8");
}

#[test]
fn an_unknown_check_is_judged_by_the_apply_and_stops_what_has_not_begun() {
    let lab = judged_late("error", 200);
    lab.pxctl("validate").succeeds();
    let check = &lab.plan().exits(0).json()["checks"][0];
    assert_eq!([&check["status"], &check["awaits"]], ["unknown", "vm.first.vmid"]);
    lab.apply("").exits(1).says("check.range failed: it got 100").says("1 created");
    assert_eq!(lab.vmids(), [100]);
    lab.apply("").exits(1).writes_nothing().says("it got 100");
    lab.edit(">= 200", ">= 100");
    lab.converge();
    assert_eq!(lab.vmids(), [100, 300]);
}

#[test]
fn an_unknown_check_may_pass_or_warn_at_apply() {
    judged_late("error", 100).converge().says("later").never_says("failed").never_says("could not be judged");
    let lab = judged_late("warning", 200);
    lab.apply("").exits(0).says("warning: check.range failed: it got 100");
    lab.assert_settled();
    assert_eq!(lab.vmids(), [100, 300]);
}

#[test]
fn a_check_that_stays_unknown_does_not_pass() {
    let lab = Lab::with(
        vm(&[DISK, "agent: true"])
            + "ephemeral: { guest_file: { role: { guest: '${vm.web.vmid}', path: /etc/role } } }\n\
               checks: { role: { condition: '${ephemeral.guest_file.role.value == \"web\"}', error_message: wrong } }",
    );
    lab.apply("").exits(4).says("check.role could not be judged");
    lab.hook("guests/104", json!({ "files": { "/etc/role": "db" } }));
    lab.apply("").exits(1).says("check.role failed: wrong");
    lab.hook("guests/104", json!({ "files": { "/etc/role": "web" } }));
    lab.converge();
}

#[test]
fn a_later_round_is_checked_before_it_writes() {
    let lab = Lab::with(
        "vm:
           first: { node: pve1 }
           more: { for_each: ['n${vm.first.vmid}'], vmid: 300, node: pve1, cores: 8 }
         checks:
           small:
             for_each: ${vm.more}
             condition: ${each.value.cores <= 4}
             error_message: ${each.key} is too big"
            .replace("\n         ", "\n"),
    );
    lab.apply("").exits(1).says(r#"check.small["n100"] failed: n100 is too big"#).says("1 created");
    assert_eq!(lab.vmids(), [100]);
    lab.edit("cores: 8", "cores: 4");
    lab.converge();
}

#[test]
fn each_instance_of_a_module_is_checked_and_a_target_counts_only_its_own() {
    let lab = Lab::with(
        "modules:\n  site:\n    source: ./site\n    for_each: { a: 1, b: 2 }\n    inputs: { n: '${each.value}' }\n\
         vm: { other: { vmid: 200, node: pve1 } }",
    );
    lab.write(
        "site/main.hcl",
        "variable \"n\" {}\nvm \"web\" {\n  vmid = 100 + var.n\n  node = \"pve1\"\n  cores = var.n\n}\n\
         check \"cores\" {\n  condition = vm.web.cores < 2\n  error_message = \"too many\"\n}\n\
         check \"input\" {\n  condition = var.n < 2\n  error_message = \"too high\"\n}\n",
    );
    let run = lab.apply("");
    run.exits(1).writes_nothing().says(r#"module.site["b"].check.cores failed"#).says("site/main.hcl:8");
    run.says(r#"`n` is passed to module.site["b"] here"#).never_says(r#"module.site["a"].check"#);
    lab.apply("--target 102").exits(1).writes_nothing().says("too many").says("too high");
    lab.apply("--target vm.other").succeeds();
    lab.apply("--exclude module.site[b]").succeeds();
    assert_eq!(lab.vmids(), [101, 200]);
    lab.edit(", b: 2", "");
    lab.assert_settled();
}

#[test]
fn a_target_reads_all_that_its_checks_need() {
    let lab = Lab::applied("vm:\n  a: { vmid: 101, node: pve1, cores: 1 }\n  b: { vmid: 102, node: pve1 }");
    lab.configure(102, "cores=6");
    lab.edit("cores: 1 }", "cores: 4 }");
    let check = "checks: { sum: { condition: '${vm.a.cores + vm.b.cores <= 8}', error_message: over budget } }";
    lab.edit("vm:", &format!("{check}\nvm:"));
    lab.apply("--target vm.a").exits(1).writes_nothing().says("over budget");
    // What would make room is left out.
    lab.edit("vmid: 102,", "vmid: 102, cores: 2,");
    lab.apply("--target vm.a").exits(1).writes_nothing().says("over budget");
    lab.apply("--exclude vm.b").exits(1).writes_nothing().says("over budget");
    lab.apply("--target vm.b").succeeds();
    lab.converge_with("--target vm.a");
}

#[test]
fn a_saved_plan_is_checked_again_when_it_is_applied() {
    let lab = Lab::with(
        vm(&[])
            + "data: { vm: { db: { vmid: 200 } } }\n\
               checks: { db: { condition: '${data.vm.db.cores >= 2}', error_message: db is too small } }",
    );
    lab.create_vm(200, "cores=2");
    lab.pxctl("plan --out saved").succeeds();
    lab.configure(200, "cores=1");
    lab.run("apply saved").exits(1).writes_nothing().says("db is too small");
    lab.configure(200, "cores=2");
    lab.run("apply saved").succeeds();
    lab.assert_settled();
}

#[test]
fn a_sensitive_value_never_reaches_a_message() {
    let lab = Lab::with(
        vm(&[])
            + "variables: { password: { sensitive: true } }\n\
               ephemeral: { env: { pin: { name: PIN } } }\n\
               checks:\n  long: { condition: '${length(var.password) > 40}', error_message: '${upper(var.password)} is short' }\n  \
               broken: { condition: false, error_message: '${tonumber(upper(var.password))}' }\n  \
               number: { condition: '${tonumber(upper(var.password)) > 1}', error_message: none }\n  \
               pin: { condition: '${length(ephemeral.env.pin.value) > 40}', error_message: '${upper(ephemeral.env.pin.value)}' }",
    );
    lab.set_env("PXCTL_VAR_password", "hunter-two");
    lab.set_env("PIN", "open-sesame");
    for command in ["validate", "plan", "plan --format json", "plan --format markdown", "apply --yes --format json"] {
        lab.pxctl(command).exits(1).says("its error_message is sensitive");
    }
    lab.pxctl("plan").says("check.pin failed");
    lab.pxctl("watch --cycles 1").says("check failed");
    for secret in ["hunter-two", "HUNTER-TWO", "open-sesame", "OPEN-SESAME"] {
        lab.assert_never_leaked(secret);
    }
}

#[test]
fn only_an_apply_of_the_manifests_is_stopped() {
    let lab = Lab::applied(vm(&[DISK]));
    let checks = "checks:\n  no: { condition: false, error_message: nope }\n  \
                  broken: { condition: '${[][0]}', error_message: nope }\n";
    lab.edit("vm:", &format!("{checks}vm:"));
    lab.apply("").exits(1).says("2 checks have failed");
    for command in ["status", "drain pve1 --yes", "snapshot create 104 before --yes", "plan --destroy", "destroy --yes"]
    {
        lab.pxctl(command).exits(0).never_says("nope");
    }
    assert!(lab.vmids().is_empty());
}

#[test]
fn watch_reports_a_check_when_it_begins_and_ceases_to_fail() {
    let check = "checks: { cores: { condition: '${vm.web.cores < 4}', error_message: '${vm.web.cores} cores' } }";
    let lab = Lab::applied(vm(&[]) + check);
    let mut watch = Watch::start(&lab, "");
    watch.next("watching");
    lab.configure(104, "cores=6");
    let event = watch.next("check_failed");
    assert_eq!([&event["address"], &event["message"]], ["check.cores", "6 cores"]);
    lab.configure(104, "cores=2");
    assert_eq!(watch.next("check_passed")["address"], "check.cores");
    assert_eq!(watch.stop().stdout.matches("check_failed").count(), 1);
}

#[test]
fn a_mistake_in_a_check_is_an_error_at_its_place() {
    let lab = Lab::new();
    let validator = jsonschema::draft7::new(&lab.run("schema").json()).unwrap();
    assert!(validator.is_valid(&serde_yaml::from_str(&capped("warning")).unwrap()));
    for (check, complaint, fits_schema) in [
        ("{ condition: true }", "needs a condition and an error_message", false),
        ("{ conditon: true, error_message: a }", "did you mean `condition`", false),
        ("{ condition: true, error_message: a, level: warn }", "`error` or `warning`", false),
        ("{ condition: vm.web.cores > 1, error_message: a }", "write the expression as ${…}", false),
        ("{ condition: '${vm.web.coers > 1}', error_message: a, level: warning }", "did you mean `cores`", true),
        ("{ condition: true, error_message: '${var.nothing}' }", "`var.nothing` is not declared", true),
    ] {
        lab.manifest(format!("{}checks:\n  one: {check}", vm(&[])));
        lab.pxctl("validate").exits(1).says(complaint).says(&lab.place_of("one:"));
        assert_eq!(
            validator.is_valid(&serde_yaml::from_str(&lab.read("cluster.yaml")).unwrap()),
            fits_schema,
            "{check}"
        );
    }
    lab.write("a.hcl", "check \"one\" {\n  assert {\n    condition = true\n  }\n}\n");
    lab.run("validate -f a.hcl").exits(1).says("no `assert` blocks");
}

#[test]
fn terraforms_conditions_become_checks() {
    let lab = Lab::new();
    let code = r#"
        variable "cores" {
          type    = number
          default = 2
        }
        resource "VM" "web" {
          count     = 2
          vm_id     = 101 + count.index
          node_name = "pve1"
          cpu { cores = var.cores + count.index }
          lifecycle {
            precondition {
              condition     = var.cores + count.index < 8
              error_message = "web ${count.index} is too big"
            }
            postcondition {
              condition     = self.vm_id > 100
              error_message = "a low VMID"
            }
          }
        }
        output "cores" {
          value = var.cores
          precondition {
            condition     = var.cores != 5
            error_message = "not five"
          }
        }
        check "advice" {
          assert {
            condition     = VM.web[0].vm_id == 1
            error_message = "only a warning"
          }
        }
        check "health" {
          data "http" "site" { url = "https://example.invalid" }
          assert {
            condition     = data.http.site.status_code == 200
            error_message = "down"
          }
        }"#;
    lab.write(
        "old/main.tf",
        code.replace("VM.", "proxmox_virtual_environment_vm.").replace("\"VM\"", "\"proxmox_virtual_environment_vm\""),
    );
    lab.run("convert old --out new").exits(0).says("no data source of its own").never_says("no such setting");
    lab.select("-f new");
    lab.apply("--var cores=7").exits(1).writes_nothing().says("check.web_precondition[1] failed: web 1 is too big");
    lab.apply("--var cores=5").exits(1).writes_nothing().says("check.cores_precondition failed: not five");
    assert_eq!(lab.plan().json()["checks"].as_array().unwrap().len(), 6);
    lab.converge().says("warning  check.advice: only a warning");
}
