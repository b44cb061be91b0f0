//! `pxctl console`.

use crate::support::*;

const STACK: &str = "
    variables: { password: { sensitive: true, default: hunter-two }, unset: {} }
    locals: { names: [a, b], login: { user: ops, password: '${var.password}' } }
    vm:
      web: { node: pve1, cores: 2 }
    outputs: { id: '${vm.web.vmid}' }";

fn piped(lab: &Lab, input: &str) -> Run {
    lab.write("../input", input);
    lab.spawn_through(r#""$@" < ../input"#, "console -f cluster.yaml").finish()
}

#[test]
fn what_needs_no_cluster_asks_none_and_writes_nothing() {
    let lab = Lab::with(STACK);
    let run = piped(
        &lab,
        "\u{feff}1 + 2\r\n\r\n# a comment\n${upper(local.names[0])}\nlocal.login\nupper(var.password)\nvar.unset\nexit\n4",
    );
    let lines = ["3", r#""A""#, r#"{ password = (sensitive), user = "ops" }"#, "(sensitive)", "(known after apply)"];
    assert_eq!(run.exits(0).says("It awaits var.unset").stdout.lines().collect::<Vec<_>>(), lines);
    assert!(run.requests.is_empty() && !lab.path(".pxctl").exists());
    assert_eq!(lab.pxctl("console -e -1").succeeds().stdout, "-1\n");
    lab.pxctl("console -e tonumber(var.password)").exits(1).never_says("hunter");
    lab.pxctl("console -e nonsensitive(var.password)").exits(0).never_says("hunter");
}

#[test]
fn resources_have_their_planned_values() {
    let lab = Lab::with(STACK.replace(", unset: {}", ""));
    let ask = || piped(&lab, "vm.web.cores\nvm.web.vmid\noutput.id").succeeds().writes_nothing().stdout.clone();
    assert_eq!(ask(), "2\n(known after apply)\n(known after apply)\n");
    assert!(!lab.path(".pxctl").exists());
    lab.converge();
    lab.configure(100, "sockets=2");
    assert_eq!(ask(), "2\n100\n100\n");
    lab.pxctl("console -e vm.web").succeeds().says("\n  sockets = 2\n");
}

#[test]
fn a_leased_address_is_asked_for() {
    let lab = Lab::applied(vm(&[DISK, "agent: true", "networks: { net0: { bridge: vmbr0, ip: dhcp } }"]));
    let address = lab.pxctl("console -e vm.web.ipv4").succeeds().stdout.clone();
    assert!(address.trim().trim_matches('"').parse::<std::net::Ipv4Addr>().is_ok(), "{address}");
    lab.pxctl("console -e vm.web").succeeds().says(&format!("ipv4 = {address}"));
}

#[test]
fn no_ephemeral_is_opened() {
    let ephemeral = "ephemeral: { command: { pw: { args: [/bin/sh, -c, 'echo > ran; echo secret'] } } }";
    let lab = Lab::with(vm(&["cloud_init: { password: '${ephemeral.command.pw.value}' }"]) + ephemeral);
    let run = piped(&lab, "ephemeral.command.pw.value\nvm.web.cloud_init.password\nvm.web.vmid");
    assert_eq!(run.succeeds().stdout, "(sensitive)\n(sensitive)\n104\n");
    assert!(!lab.path("ran").exists());
}

#[test]
fn a_mistake_is_shown_and_the_next_line_is_read() {
    let lab = Lab::with(STACK);
    let run = piped(&lab, "local.nmes\n1 +\noutput.di\nvm.web.coers\n7");
    run.exits(1).says("did you mean `local.names`").says("syntax error").says("no output `di`").says("`cores`");
    assert_eq!(run.stdout, "7\n");
}

#[test]
fn without_a_cluster_only_what_is_declared_is_known() {
    let lab = Lab::with(STACK);
    lab.unset_env("PXCTL_ENDPOINT");
    assert_eq!(lab.pxctl("console -e vm.web.cores").exits(0).says("no cluster is named").stdout, "2\n");
    assert_eq!(lab.pxctl("console -e vm.web.vmid").exits(4).stdout, "(known after apply)\n");
}

#[test]
fn a_terminal_gets_a_prompt() {
    if is_installed("script") {
        Lab::with(STACK).at_terminal("console", &["nothing", "40 + 2", "exit"]).exits(0).says("> 42");
    }
}
