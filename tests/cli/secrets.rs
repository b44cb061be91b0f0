//! A secret reaches the cluster, and no file or screen.

use std::process::Command;

use walkdir::WalkDir;

use crate::ephemerals::assert_password;
use crate::support::*;

/// Every planted secret holds this.
const MARK: &str = "zq7k";

/// Secrets by every route. `SITE` stands for a host and port.
const PLANTED: &str = r#"
    cluster: { token: '${ephemeral.env.login.value}' }
    variables:
      flag: { sensitive: true }
      file: { sensitive: true }
      environment: { sensitive: true }
      default: { sensitive: true, default: zq7k-default }
    ephemeral:
      env: { login: { name: LOGIN }, x: { name: PW } }
      file: { x: { path: ../pw } }
      command: { x: { args: [/bin/sh, -c, 'echo $PW-command; echo $PW-stderr >&2'] } }
    data:
      http:
        page:
          url: http://SITE/page
          headers: { Authorization: 'Bearer ${var.flag}' }
    file:
      tools: { node: pve1, storage: local, content: iso, url: 'http://me:zq7k-url@SITE/tools.iso' }
    pool:
      team: { comment: '${var.file}' }
    vm:
      guest:
        for_each:
          501: ${var.flag}
          502: ${var.file}
          503: ${var.environment}
          504: ${var.default}
          505: ${ephemeral.env.x.value}
          506: ${ephemeral.file.x.value}
          507: ${ephemeral.command.x.value}
        name: guest
        vmid: ${each.key}
        node: pve1
        cloud_init: { password: '${each.value}' }
      literal:
        vmid: 508
        node: pve1
        cloud_init: { password: zq7k-literal }
      seeded:
        vmid: 509
        node: pve1
        cloud_init:
          user_data: |
            #cloud-config
            runcmd: [join zq7k-user-data]
    outputs:
      derived: ${upper(var.flag)}
      echoed: ${data.http.page.body}
      url: ${file.tools.url}
      password: ${vm.literal.cloud_init.password}"#;

/// The files that hold secrets on purpose are outside the folder that is searched, except for the manifest.
fn planted(flags: &str) -> (Lab, Site) {
    let site = Site::new(|visit| {
        let status = if visit.path == "/gone.iso" { 404 } else { 200 };
        (status, visit.header("authorization").unwrap_or_default().into())
    });
    let lab = Lab::with(PLANTED.replace("SITE", site.url.trim_start_matches("http://")));
    lab.unset_env("PXCTL_TOKEN");
    lab.set_env("LOGIN", &lab.access.token);
    lab.set_env("PW", "zq7k-env");
    lab.set_env("PXCTL_VAR_environment", "zq7k-variable");
    lab.write("../pw", "zq7k-file\n");
    lab.write("../secret.tfvars", "file = \"zq7k-tfvars\"\n");
    std::fs::create_dir(lab.path("tmp")).unwrap();
    lab.set_env("TMPDIR", lab.path("tmp").to_str().unwrap());
    lab.select(&format!("-f cluster.yaml --var flag=zq7k-flag --var-file ../secret.tfvars -vv {flags}"));
    (lab, site)
}

fn token_secret(lab: &Lab) -> &str {
    lab.access.token.split_once('=').unwrap().1
}

/// Returns the names of the files that were searched.
#[track_caller]
fn assert_in_no_file(lab: &Lab) -> Vec<String> {
    let files = WalkDir::new(lab.path("")).into_iter().map(Result::unwrap).filter(|entry| entry.path().is_file());
    let search = |entry: walkdir::DirEntry| {
        let content = String::from_utf8_lossy(&std::fs::read(entry.path()).unwrap()).to_lowercase();
        assert!(!content.contains(MARK) && !content.contains(token_secret(lab)), "a secret is in {:?}", entry.path());
        entry.file_name().to_string_lossy().into_owned()
    };
    files.filter(|entry| entry.file_name() != "cluster.yaml").map(search).collect()
}

#[track_caller]
fn clean(lab: &Lab, run: Run) -> Run {
    run.never_says(MARK).never_says(token_secret(lab));
    assert_in_no_file(lab);
    run
}

fn plan_and_apply(lab: &Lab) {
    clean(lab, lab.pxctl("validate")).succeeds();
    clean(lab, lab.pxctl("plan")).succeeds().says("(sensitive)");
    clean(lab, lab.pxctl("plan --format json --out saved.plan")).succeeds();
    clean(lab, lab.run("apply saved.plan --var flag=zq7k-flag -vv")).succeeds();
    clean(lab, lab.pxctl("plan --detailed-exitcode")).succeeds();
    for command in ["output", "output --format json", "state list", "state show vm.literal", "state show pool.team"] {
        clean(lab, lab.pxctl(command)).succeeds();
    }
}

#[test]
fn a_secret_by_every_route_arrives_and_is_in_no_file_or_output() {
    let (lab, site) = planted("");
    plan_and_apply(&lab);
    for (vmid, route) in (501..).zip(["flag", "tfvars", "variable", "default", "env", "file", "env-command", "literal"])
    {
        assert_password(&lab, vmid, &format!("{MARK}-{route}"));
    }
    assert_eq!(lab.dump()["pools"]["team"]["comment"], "zq7k-tfvars");
    assert_eq!(site.visits()[0].header("authorization"), Some("Bearer zq7k-flag"));
    assert!(String::from_utf8_lossy(&lab.iso("pve1", &lab.volume(509, "ide2"))).contains("zq7k-user-data"));

    // The old value of a sensitive attribute is a secret too, even once the manifest lets go of it.
    lab.write("../secret.tfvars", "file = \"zq7k-rotated\"\n");
    clean(&lab, lab.pxctl("plan")).says("pool.team");
    clean(&lab, lab.converge());
    assert_password(&lab, 502, "zq7k-rotated");
    lab.write("../secret.tfvars", "file = \"zq7k-again\"\n");
    lab.edit("comment: '${var.file}'", "comment: plain");
    clean(&lab, lab.pxctl("plan --format json")).says("pool.team");
    clean(&lab, lab.converge());
    clean(&lab, lab.pxctl("destroy --yes")).succeeds();
}

#[test]
fn the_built_in_sandbox_keeps_no_password_either() {
    let (lab, _site) = planted("--sandbox");
    // A cluster has to keep a comment as it is, and this one lives in the folder.
    lab.edit("comment: '${var.file}'", "");
    plan_and_apply(&lab);
    lab.edit("tools.iso", "gone.iso");
    clean(&lab, lab.apply("")).exits(1).says("download failed");
    lab.edit("gone.iso", "tools.iso");
    clean(&lab, lab.converge());
}

#[test]
fn no_secret_is_on_disk_during_a_run_or_after_a_kill() {
    let (lab, _site) = planted("");
    let lab = lab.on_files();
    for target in ["POST /status/start$", "POST /upload$", "POST /download-url$"] {
        let hold = lab.hold(target, "before");
        let running = lab.start_apply("").until(&hold);
        assert!(assert_in_no_file(&lab).contains(&"cluster.db-wal".to_owned()));
        clean(&lab, running.kill());
        hold.release();
        clean(&lab, lab.converge());
        clean(&lab, lab.pxctl("destroy --yes")).succeeds();
    }
}

#[test]
fn a_server_that_echoes_secrets_fails_the_apply_without_showing_them() {
    let (lab, _site) = planted("");
    let echo = format!(
        "refused zq7k-flag zq7k-tfvars zq7k-variable zq7k-default zq7k-env zq7k-file zq7k-env-command zq7k-literal \
         zq7k-url http://me:zq7k-url@files.example/ {} near runcmd: [join zq7k-user-data]",
        token_secret(&lab)
    );
    let faults = [
        lab.fault("POST /pools$", json!({ "effect": "status", "status": 400, "message": echo, "times": 0 })),
        lab.fault("POST /(qemu|download-url)$", json!({ "effect": "fail_task", "message": echo, "times": 0 })),
    ];
    clean(&lab, lab.apply("")).exits(1).says("refused ***");
    faults.iter().for_each(Fault::release);
    clean(&lab, lab.converge());
}

#[test]
fn a_login_password_and_a_made_token_are_never_shown() {
    let lab = Lab::with("cluster: { username: ops@pve, password: zq7k-login }\npool: { team: {} }");
    lab.admin("POST /access/users userid=ops@pve password=zq7k-login");
    lab.admin("PUT /access/acl path=/ roles=Administrator users=ops@pve");
    clean(&lab, lab.converge_with("-vv"));
    lab.edit("zq7k-login", "zq7k-wrong");
    clean(&lab, lab.apply("-vv")).exits(1);

    lab.manifest("cluster: { token: '${ephemeral.api_token.x.value}' }\nephemeral: { api_token: { x: { user: root@pam } } }\npool: { team: {}, more: {} }");
    let uuid = regex::Regex::new(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}").unwrap();
    let hold = lab.hold("POST /pools$", "before");
    let running = lab.start_apply("-vv").until(&hold);
    for entry in WalkDir::new(lab.path("")).into_iter().map(Result::unwrap).filter(|entry| entry.path().is_file()) {
        assert!(!uuid.is_match(&String::from_utf8_lossy(&std::fs::read(entry.path()).unwrap())), "{entry:?}");
    }
    hold.release();
    let run = running.finish();
    run.succeeds().check(!uuid.is_match(&run.to_string()), "a token was printed");
    lab.pxctl("plan --detailed-exitcode").succeeds();
}

#[test]
fn an_error_on_the_line_of_a_secret_does_not_quote_it() {
    let mut leaks = Vec::new();
    let lab = Lab::new();
    lab.write("m/main.yaml", "variables: { key: { type: number, sensitive: true } }");
    lab.set_env("PXCTL_VAR_given", "something else");
    for (file, text) in [
        ("yaml", "vm: { a: { cloud_init: { password: zq7k, usr: x } } }"),
        ("yaml", "vm: { a: { cloud_init: { password: zq7, usr: x } } }"),
        ("yaml", "vm: { a: { cloud_init: { password: 'a$zq7k' } }"),
        ("yaml", "vm: { a: { cloud_init: { password: \"a\\\"zq7k\" } }"),
        ("yaml", "vm:\n  a:\n    cloud_init:\n      password: a$b,zq7k\n      password: c}zq7k"),
        ("yaml", "vm: { a: { cloud_init: { password: 'zq7k${var.nothing}' } } }"),
        ("yaml", "vm: { a: { cloud_init: { password: [zq7k] } } }"),
        (
            "yaml",
            "vm:\n  a:\n    cloud_init:\n      user_data: |\n        #cloud-config\n        runcmd: [join zq7k ${HOME}]",
        ),
        ("yaml", "vm:\n  a:\n    cloud_init:\n      user_data: |\n        key: zq7k ${var.nothing}"),
        ("yaml", "vm:\n  a:\n    cloud_init:\n      usr: a\n      user_data: |\n        zq7k\n      ugrade: b"),
        ("yaml", "variables: { pin: { type: number, sensitive: true, default: zq7k } }"),
        ("yaml", "variables: { pin: { sensitive: true, default: zq7, typo: 1 } }"),
        ("yaml", "variables: { given: { sensitive: true, default: zq7k, typo: 1 } }"),
        (
            "yaml",
            "variables: { pin: { sensitive: true, default: zq7k, validation: { condition: false, error_message: 'not ${var.pin}' } } }",
        ),
        ("yaml", "modules: { m: { source: ./m, inputs: { key: zq7k } } }"),
        ("yaml", "cluster: { token: zq7k }"),
        ("yaml", "cluster: { password: é${HOME}zq7ké, typo: 1 }"),
        ("yaml", "variables: { pin: { sensitive: true, default: zq7k }"),
        ("yaml", "cluster: { endpoint: 'https://root:zq7k@localhost', typo: 1 }"),
        ("yaml", "file: { a: { url: 'https://me:zq7k@files.example/a.iso', typo: 1 } }"),
        ("yaml", "data: { http: { a: { url: 1, headers: { Authorization: Bearer zq7k, X-Api-Key: zq7k2 } } } }"),
        ("yaml", "locals: { a: '${tonumber(sensitive(\"zq7k\"))}' }"),
        ("hcl", "vm \"a\" { cloud_init = { password = \"zq7k\" usr } }"),
        ("hcl", "vm \"a\" {\n  cloud_init {\n    user_data = <<-EOT\n      zq7k ${nothing}\n    EOT\n  }\n}"),
        ("hcl", "variable \"pin\" {\n  type = number\n  sensitive = true\n  default = \"zq7k\"\n}"),
    ] {
        lab.write(&format!("bad.{file}"), text);
        let run = lab.run(&format!("validate -f bad.{file}"));
        leaks.extend(run.exits(1).says("bad.").stderr.contains("zq7").then(|| run.stderr.clone()));
    }
    assert!(leaks.is_empty(), "{}", leaks.join("\n"));
}

#[test]
fn a_bad_value_for_a_sensitive_variable_is_not_quoted() {
    let lab = Lab::with("variables: { pins: { type: list(number), sensitive: true } }");
    lab.write("../open.tfvars", "pins = [\"zq7k");
    lab.write("../wrong.yml", "pins: [zq7k]");
    for flags in [
        "--var pins=zq7k",
        "--var pins=[\"zq7k\"]",
        "--var zq7k",
        "--var-file ../open.tfvars",
        "--var-file ../wrong.yml",
    ] {
        clean(&lab, lab.apply(flags)).exits(1);
    }
}

#[test]
fn a_sensitive_value_cannot_name_anything() {
    for resource in ["pool: { a: { for_each: ['${var.x}'] } }", "pool: { a: { name: '${var.x}' } }", "stack: ${var.x}"]
    {
        let lab = Lab::with(format!("variables: {{ x: {{ sensitive: true }} }}\n{resource}"));
        clean(&lab, lab.apply("--var x=zq7k")).exits(1).writes_nothing().says("sensitive");
    }
}

fn output_of(command: &mut Command) -> String {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{output:?}");
    String::from_utf8(output.stdout).unwrap()
}

#[test]
fn sops_decrypts_a_secret_that_is_then_in_no_file_or_output() {
    if !is_installed("age-keygen") || !has_sops() {
        return;
    }
    let ephemeral = "ephemeral: { sops: { x: { path: secrets.yaml } } }";
    let lab = Lab::with(vm(&[DISK, "cloud_init: { password: '${ephemeral.sops.x.data.web.password}' }"]) + ephemeral);
    let key = lab.path("../age.key");
    lab.write("../age.key", output_of(&mut Command::new("age-keygen")));
    lab.write("../plain.yaml", "web: { password: zq7k-sops }");
    let recipient = output_of(Command::new("age-keygen").arg("-y").arg(&key));
    let encrypt = ["--encrypt", "--age", recipient.trim()];
    lab.write("secrets.yaml", output_of(Command::new("sops").args(encrypt).arg(lab.path("../plain.yaml"))));
    lab.set_env("PATH", &std::env::var("PATH").unwrap());
    clean(&lab, lab.rejects_at("path")).says("sops failed");

    lab.set_env("SOPS_AGE_KEY_FILE", key.to_str().unwrap());
    clean(&lab, lab.pxctl("plan -vv --out saved.plan")).succeeds();
    lab.fault("POST /qemu$", json!({ "effect": "fail_task", "message": "refused zq7k-sops" }));
    clean(&lab, lab.run("apply saved.plan -vv")).exits(1).says("refused ***");
    clean(&lab, lab.converge_with("-vv"));
    assert_password(&lab, 104, "zq7k-sops");
    clean(&lab, lab.apply("--sandbox -vv")).succeeds();

    lab.edit("web.password", "web.passwort");
    clean(&lab, lab.rejects_at("passwort"));
}

/// Asked for its version, as `is_installed` would, sops looks online for a newer one.
fn has_sops() -> bool {
    let found = Command::new("sops").arg("--help").output().is_ok();
    found || is_installed("sops")
}
