//! Ephemerals: where they may flow, and when they are opened, renewed and closed.

use sha2::{Digest, Sha256};

use crate::support::*;

const TOKENS: &str = "/access/users/root@pam/token";

/// `vm.web`, whose password is the `value` of `ephemeral.KIND.x`.
fn password_from(kind: &str, attributes: &str) -> String {
    vm(&[DISK, &format!("cloud_init: {{ password: '${{ephemeral.{kind}.x.value}}' }}")])
        + &format!("ephemeral:\n  {kind}:\n    x: {{ {attributes} }}\n")
}

#[track_caller]
pub fn assert_password(lab: &Lab, vmid: u32, password: &str) {
    let stored = [lab.pending(vmid, "cipassword"), lab.config(vmid, "cipassword")];
    let (salt, hash) = stored.iter().find_map(|stored| stored.rsplit_once('$')).expect("it has no password");
    assert_eq!(hash, hex::encode(Sha256::digest(format!("{salt}{password}"))), "{vmid} has another password");
}

/// A lab that logs in with one token, and puts a second in a VM's user data.
fn with_tokens(ttl: &str) -> Lab {
    let tokens = format!(
        "
        cluster: {{ token: '${{ephemeral.api_token.login.value}}' }}
        ephemeral:
          api_token:
            login: {{ user: root@pam, ttl: {ttl} }}
            guest: {{ user: root@pam, privsep: true }}"
    );
    let password = "cloud_init: { password: '${substr(ephemeral.api_token.guest.value, 0, 8)}' }";
    Lab::with(dedent(&tokens) + &vm(&[DISK, password]))
}

fn open_tokens(lab: &Lab) -> usize {
    let tokens = lab.admin(&format!("GET {TOKENS}"));
    tokens.as_array().unwrap().iter().filter(|token| token["tokenid"] != "sandbox").count()
}

/// What a run did to tokens, which are numbered as they first appear. Repeated renewals count once.
fn history(run: &Run) -> Vec<String> {
    let (mut paths, mut steps) = (Vec::new(), Vec::new());
    for write in run.writes().into_iter().filter(|write| write.path.starts_with(TOKENS) && write.status == 200) {
        paths.extend((!paths.contains(&&write.path)).then_some(&write.path));
        let verb = match write.method.as_str() {
            "POST" => "open",
            "PUT" => "renew",
            _ => "close",
        };
        let step = format!("{verb} {}", paths.iter().position(|path| **path == write.path).unwrap() + 1);
        steps.extend((!steps.contains(&step)).then_some(step));
    }
    steps
}

#[track_caller]
fn assert_settles(lab: &Lab) {
    lab.apply("").succeeds();
    lab.pxctl("plan --detailed-exitcode").succeeds();
    assert_eq!(open_tokens(lab), 0);
}

#[test]
fn a_variable_a_file_and_a_command_give_a_password() {
    for (kind, attributes) in [("env", "name: PW"), ("file", "path: pw"), ("command", "args: [/bin/cat, pw]")] {
        let lab = Lab::with(password_from(kind, attributes));
        for password in ["first one", "second one"] {
            lab.set_env("PW", password);
            lab.write("pw", format!("{password}\n"));
            lab.converge().check(lab.events().iter().all(|event| event.event != "destroy"), "it was rebuilt");
            assert_password(&lab, 104, password);
        }
    }
}

#[test]
fn no_shell_reads_a_commands_arguments() {
    let lab = Lab::applied(password_from("command", "args: [/bin/echo, '$HOME;', '*']"));
    assert_password(&lab, 104, "$HOME; *");
}

#[test]
fn one_that_cannot_be_opened_stops_the_run_at_its_line() {
    for (kind, attributes, message) in [
        ("env", "name: UNSET", "no variable"),
        ("file", "path: missing", "cannot read"),
        ("command", "args: [./missing]", "could not be run"),
        ("command", "args: [/bin/sh, -c, 'exit 7']", "7"),
        ("command", "args: [/bin/sleep, 600], timeout: 1s", "did not finish within 1s"),
    ] {
        Lab::with(password_from(kind, attributes)).rejects_at("x:").says(message);
    }
    let lab = Lab::with(password_from("api_token", "user: nobody@pve"));
    lab.apply("").exits(1).says(&lab.place_of("x:")).says("nobody@pve").never_says("still open");
    lab.edit("nobody@pve", "root@pam");
    lab.set_env("PXCTL_TOKEN", &lab.token_with(&[("/", "PVEAuditor")]));
    for _ in 0..2 {
        lab.apply("").exits(1).says("cannot make the token").never_says("warning");
    }
}

#[test]
fn validate_checks_the_settings_of_an_ephemeral() {
    for (kind, attributes, message) in [
        ("command", "args: [/bin/true], timeout: soon", "duration"),
        ("command", "args: []", "`args`"),
        ("command", "args: /bin/echo hi", "list of strings"),
        ("command", "args: [/bin/echo, [a]]", "list of strings"),
        ("api_token", "user: root@pam, ttl: 0s", "duration"),
        ("api_token", "user: root@pam, ttl: 1ms", "at least"),
        ("api_token", "user: root@pam, ttl: 500000000000y", "duration"),
        ("api_token", "user: root", "ci@pve"),
        ("api_token", "user: '${sensitive(\"root@pam\")}'", "cannot be sensitive"),
        ("env", "nmae: PW", "did you mean `name`"),
    ] {
        let lab = Lab::with(password_from(kind, attributes));
        lab.pxctl("validate").exits(1).says(&lab.place_of("x:")).says(message);
    }
}

#[test]
fn it_is_opened_once_a_run_and_only_if_needed() {
    let counting = "args: [/bin/sh, -c, 'echo >> opened; echo password']";
    let later = "  seed: {}\n  next: { for_each: ['n${vm.seed.vmid}'] }\nephemeral:";
    let lab = Lab::with(
        password_from("command", counting).replace("ephemeral:", later) + "    unused: { args: [./missing] }",
    );
    lab.write("opened", "");
    lab.pxctl("validate").succeeds();
    assert_eq!(lab.read("opened"), "");
    lab.apply("").succeeds().says("round 2");
    assert_eq!(lab.read("opened"), "\n");
    lab.assert_settled();
    lab.write("opened", "");
    lab.pxctl("destroy --yes").succeeds();
    assert_eq!(lab.read("opened"), "");
}

#[test]
fn it_is_not_opened_before_its_inputs_are_known_and_its_dependencies_done() {
    for attributes in ["args: [/bin/sh, run, '${vm.seed.vmid}']", "args: [/bin/sh, run, 400], depends_on: [vm.seed]"] {
        let seed = "  seed: {}\ncluster: { vmid_range: 400-499 }\nephemeral:";
        let lab = Lab::with(password_from("command", attributes).replace("ephemeral:", seed));
        lab.write("run", "echo > opened; echo pass-$1");
        lab.plan().is(&["create vm.seed", "create vm.web"]);
        assert!(!lab.path("opened").exists(), "{attributes}");
        lab.converge();
        assert_password(&lab, 104, "pass-400");
    }
}

#[test]
fn it_may_feed_another_and_pass_through_a_module() {
    let lab = Lab::with(
        "
        ephemeral:
          env: { half: { name: HALF } }
          command: { whole: { args: [/bin/echo, '${ephemeral.env.half.value}', more] } }
        modules: { app: { source: ./app, inputs: { password: '${ephemeral.command.whole.value}' } } }",
    );
    lab.write(
        "app/main.yaml",
        vm(&[DISK, "cloud_init: { password: '${var.password}' }"]) + "variables: { password: {} }",
    );
    lab.set_env("HALF", "hunter2");
    lab.converge();
    assert_password(&lab, 104, "hunter2 more");
}

#[test]
fn validate_refuses_a_flow_to_anything_lasting_and_shows_its_path() {
    for lasting in [
        "vm: { web: { description: '${local.second}' } }",
        "vm: { web: { cores: '${length(local.second)}' } }",
        "vm: { web: { onboot: '${local.second == \"a\" ? true : false}' } }",
        "vm: { web: { name: '${nonsensitive(local.second)}' } }",
        "vm: { web: { for_each: ['${local.second}'] } }",
        "vm: { web: { for_each: { a: '${local.second}' }, description: '${each.value}' } }",
        "data: { vm: { web: { name: '${local.second}' } } }",
        "outputs: { web: { value: '${local.second}', sensitive: true } }",
    ] {
        let lab = Lab::with(format!(
            "
            ephemeral: {{ command: {{ x: {{ args: [/bin/sh, -c, 'echo > opened'] }} }} }}
            locals:
              first: ${{ephemeral.command.x.value}}
              second: ${{upper(local.first)}}
            {lasting}"
        ));
        lab.pxctl("validate")
            .exits(1)
            .says(&lab.place_of("web"))
            .says("ephemeral.command.x → local.first → local.second");
        lab.rejects_at("web");
        assert!(!lab.path("opened").exists());
    }
}

#[test]
fn a_flow_through_a_module_or_a_password_is_refused_too() {
    let lab = Lab::with("modules: { vault: { source: ./vault } }\noutputs: { key: '${module.vault.key}' }");
    lab.write(
        "vault/main.yaml",
        "ephemeral: { env: { x: { name: PW } } }\noutputs: { key: '${ephemeral.env.x.value}' }",
    );
    lab.pxctl("validate").exits(1).says("module.vault.ephemeral.env.x → module.vault.output.key → output.key");
    lab.manifest(password_from("env", "name: PW") + "outputs: { key: '${vm.web.cloud_init.password}' }");
    lab.pxctl("validate").exits(1).says("ephemeral.env.x → vm.web → output.key");
}

#[test]
fn validate_follows_a_flow_out_of_a_module_whose_keys_are_unknown() {
    let lab = Lab::new();
    lab.write(
        "vault/main.yaml",
        "ephemeral: { env: { x: { name: PW } } }\noutputs: { id: 1, key: '${ephemeral.env.x.value}' }",
    );
    for (pick, code) in [("[\"a\"].id", 0), (".a.id", 0), (".key.id", 0), ("[\"a\"].key", 1), (".a.key", 1)] {
        let call = "variables: { keys: {} }\nmodules: { vault: { source: ./vault, for_each: '${var.keys}' } }";
        lab.manifest(format!("{call}\noutputs: {{ picked: '${{module.vault{pick}}}' }}"));
        lab.pxctl("validate").exits(code).says(if code == 0 { "valid" } else { "ephemeral.env.x →" });
    }
}

#[test]
fn a_deferred_group_with_an_ephemeral_password_gives_up_its_other_attributes_only() {
    let group = |attribute: &str| {
        let lab = Lab::with(format!(
            "
            ephemeral: {{ env: {{ x: {{ name: PW }} }} }}
            vm:
              seed: {{}}
              web:
                for_each: ['n${{vm.seed.vmid}}']
                vmid: 500
                cloud_init: {{ password: '${{ephemeral.env.x.value}}' }}
            outputs: {{ all: '${{values(vm.web)[*].{attribute}}}' }}"
        ));
        lab.set_env("PW", "hunter2");
        lab
    };
    let lab = group("vmid");
    lab.converge();
    assert_eq!(lab.outputs()["all"], json!([500]));

    let lab = group("cloud_init.password");
    lab.apply("").exits(1).says("ephemeral.env.x → vm.web → output.all").leaves_alone(500);
    lab.assert_never_leaked("hunter2");
}

#[test]
fn the_run_logs_in_with_the_token_that_the_environments_credentials_made() {
    let lab = with_tokens("10m");
    let as_sandbox = json!({ "effect": "status", "status": 403, "message": "wrong token", "user": "root@pam!sandbox" });
    let wrong = lab.fault("* ^/nodes", as_sandbox);
    let run = lab.apply("");
    assert_eq!(history(run.succeeds()), ["open 1", "open 2", "close 2", "close 1"]);
    assert!(!wrong.has_struck());
    let opened: Vec<_> = run.writes().into_iter().filter(|write| write.param("privsep").is_some()).collect();
    assert_eq!([opened[0].param("privsep"), opened[1].param("privsep")], [Some("0"), Some("1")]);
    assert!(opened.iter().all(|write| write.param("expire").is_some_and(|expire| expire != "0")));
    assert_settles(&lab);
}

#[test]
fn tokens_are_opened_renewed_and_closed_in_order_however_the_run_ends() {
    for code in [0, 1, 130] {
        let lab = with_tokens("15s");
        if code == 1 {
            lab.fault("POST /status/start$", json!({ "effect": "fail_task" }));
        }
        let creation = lab.hold("POST /qemu$", "before");
        let running = lab.start_apply("").until(&creation);
        let renewal = lab.hold("PUT /token/", "after");
        let running = running.until(&renewal);
        if code == 130 {
            running.interrupt();
            running.wait_for("Interrupted");
        }
        renewal.release();
        creation.release();
        let mut steps = history(running.finish().exits(code));
        let renewed = steps.iter().position(|step| step == "renew 1").expect("it was never renewed");
        assert!((1..steps.len() - 1).contains(&renewed), "{steps:?}");
        steps.remove(renewed);
        assert_eq!(steps, ["open 1", "open 2", "close 2", "close 1"]);
        assert_eq!(open_tokens(&lab), 0);
        lab.edit("15s", "10m");
        assert_settles(&lab);
    }
}

#[test]
fn ctrl_c_while_a_token_is_being_made_closes_it() {
    let lab = with_tokens("10m");
    let running = lab.start_apply("").until(&lab.hold("POST /token/", "after"));
    running.interrupt();
    running.finish().exits(130);
    assert_eq!(open_tokens(&lab), 0);
}

#[test]
fn a_second_ctrl_c_cuts_closing_short_and_the_next_run_finishes_it() {
    let lab = with_tokens("10m");
    let (creation, closing) = (lab.hold("POST /qemu$", "before"), lab.hold("DELETE /token/", "before"));
    let running = lab.start_apply("").until(&creation);
    running.interrupt();
    running.wait_for("Interrupted");
    creation.release();
    let running = running.until(&closing);
    running.interrupt();
    running.finish().exits(130).says("the next run closes").never_says("too long");
    assert_eq!(open_tokens(&lab), 2);
    assert_settles(&lab);
}

#[test]
fn closing_has_a_deadline() {
    let lab = with_tokens("10m");
    lab.hold("DELETE /token/", "before");
    lab.apply("").exits(0).says("took too long");
    assert_settles(&lab);
}

#[test]
fn one_that_cannot_be_closed_does_not_keep_the_others_open() {
    let lab = with_tokens("10m");
    lab.fault("DELETE /token/", json!({ "effect": "status", "status": 403, "message": "not now" }));
    lab.apply("").exits(0).says("ephemeral.api_token.guest is still open");
    assert_eq!(open_tokens(&lab), 1);
    assert_settles(&lab);
}

#[test]
fn a_token_left_by_a_kill_is_removed_by_the_next_run() {
    for (target, left) in [("POST /token/", 1), ("POST /qemu$", 2)] {
        let lab = with_tokens("10m");
        lab.start_apply("").until(&lab.hold(target, "after")).kill();
        assert_eq!(open_tokens(&lab), left);
        lab.pxctl("plan").succeeds();
        assert_eq!(open_tokens(&lab), 0);
        assert_settles(&lab);
    }
}

#[test]
fn a_plan_leaves_the_tokens_of_a_running_apply_alone() {
    let lab = with_tokens("10m");
    let creation = lab.hold("POST /qemu$", "before");
    let running = lab.start_apply("").until(&creation);
    lab.pxctl("plan").succeeds();
    assert_eq!(open_tokens(&lab), 2);
    creation.release();
    running.finish().succeeds();
    assert_settles(&lab);
}

#[test]
fn the_built_in_sandbox_opens_no_credentials_and_makes_other_tokens_itself() {
    let lab = with_tokens("10m");
    lab.edit("login: { user: root@pam", "login: { user: ci@pve");
    lab.select("-f cluster.yaml --sandbox");
    let run = lab.converge_with("-v");
    run.says("closing ephemeral.api_token.guest").never_says("api_token.login");
    assert!(run.requests.is_empty());
}
