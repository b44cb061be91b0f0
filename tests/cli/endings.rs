//! How an apply ends: its last line, and a terminal that closes under it.

use crate::support::*;

#[test]
fn the_last_line_counts_the_guests_that_await_a_restart() {
    let guests = format!("vm: {{ web: {{ count: 3, vmid: '${{101 + count.index}}', memory: 1G, {DISK} }} }}");
    let lab = Lab::applied(guests + "\noutputs: { a: 1 }");
    let last_line = |flags: &str| lab.converge_with(flags).stdout.lines().last().unwrap().to_owned();
    lab.edit("memory: 1G", "memory: 2G");
    assert_eq!(last_line("--restart 101"), "Applied: 3 updated. 2 guests await a restart.");
    assert_eq!(last_line(""), "2 guests await a restart.");
    assert_eq!(last_line("--restart 102"), "Applied: 1 updated. 1 guest awaits a restart.");
    lab.converge_with("--format json").says(r#""awaiting_restart":["vm.web[2]"]"#);
    assert_eq!(last_line("--restart 103"), "Applied: 1 updated.");
}

#[test]
fn hangups_let_the_guest_that_is_mid_restart_come_back() {
    let lab = Lab::applied(container(&[ROOTFS]));
    lab.edit("pve1", "pve2");
    let first_write = lab.hold("POST /lxc/110/", "after");
    // The tests themselves may run under nohup, which only GNU's `env` undoes.
    let launcher = if cfg!(target_os = "linux") { "exec env --default-signal=HUP \"$@\"" } else { "exec \"$@\"" };
    let apply = lab.spawn_through(launcher, "apply --yes --restart 110 -f cluster.yaml").until(&first_write);
    apply.signal("HUP");
    apply.wait_for("Interrupted");
    apply.signal("HUP");
    first_write.release();
    apply.finish().exits(130);
    assert_eq!(lab.status(110), "running");
    lab.converge_with("--restart 110");
}

#[test]
fn a_terminal_that_closes_does_not_abandon_the_apply() {
    if !is_installed("script") {
        return;
    }
    let lab = Lab::with("pool: { first: {}, second: { depends_on: [pool.first] } }").on_files();
    let create = lab.hold("POST /pools$", "after");
    let line = "exec script -qec \"trap : HUP; $*; echo \\$? > status\" /dev/null";
    lab.set_env("TERM", "xterm");
    lab.spawn_through(line, "apply --yes").until(&create).kill();
    create.release();
    let status = poll(|| std::fs::read_to_string(lab.path("status")).ok().filter(|text| text.ends_with('\n')));
    assert!(matches!(status.as_deref(), Some("0\n" | "130\n" | "1\n")), "{status:?}");
    lab.run("history --format json").says(r#""outcome": "ok""#);
    lab.converge().never_says("an earlier run");
}

#[cfg(target_os = "linux")]
#[test]
fn under_nohup_a_hangup_changes_nothing() {
    let lab = Lab::with("pool: { first: {}, second: { depends_on: [pool.first] } }");
    let create = lab.hold("POST /pools$", "after");
    let apply = lab.spawn_through("exec nohup \"$@\"", "apply --yes").until(&create);
    apply.signal("HUP");
    create.release();
    apply.finish().succeeds();
    lab.assert_settled();
}
