//! The state file, and the `state` commands.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use crate::support::*;

const STATE: &str = ".pxctl/cluster.db";

#[test]
fn the_state_is_private_and_can_be_listed_and_shown() {
    let lab = Lab::applied_on_files(vm(&["cores: 2"]) + "pool: { team: {} }");
    assert_eq!(fs::metadata(lab.path(STATE)).unwrap().permissions().mode() & 0o777, 0o600);
    lab.pxctl("state list").succeeds().says("vm.web").says("104").says("pool.team");
    lab.pxctl("state show vm.web").succeeds().says("104").says("cores");
    for command in ["show vm.typo", "rm vm.typo", "mv vm.typo vm.other"] {
        lab.pxctl(&format!("state {command}")).exits(1).writes_nothing().says("vm.typo");
    }
}

#[test]
fn mv_renames_without_rebuilding_and_never_onto_another_object() {
    let lab = Lab::applied("vm: { web: { name: site }, db: {} }");
    let vmids = lab.vmids();
    lab.pxctl("state mv vm.web vm.db").exits(1).writes_nothing();
    lab.pxctl("state mv vm.web pool.web").exits(1).writes_nothing();
    lab.pxctl("state mv vm.web vm.front").succeeds();
    lab.edit("web: { name: site }", "front: { name: shop }");
    lab.plan().is(&["update vm.front"]);
    lab.converge().disturbs_nothing();
    assert_eq!(lab.vmids(), vmids);
}

#[test]
fn rm_releases_a_guest() {
    let lab = Lab::applied(vm(&["description: Notes"]));
    lab.pxctl("state rm vm.web").succeeds().disturbs_nothing();
    assert_eq!(lab.config(104, "description").trim(), "Notes");
    lab.plan().is(&["adopt vm.web"]);
}

#[test]
fn a_lost_state_makes_no_duplicates_and_is_rebuilt_from_the_markers() {
    let lab = Lab::applied(vm(&["lifecycle: { protect: true }"]) + "  unnumbered: { cores: 2 }");
    let lineage = lab.marker(104, "lineage").unwrap();
    lab.lose_state();
    lab.plan().is(&["conflict vm.web", "conflict vm.unnumbered"]).says(&format!("state rebuild {lineage}"));
    lab.refuses("");

    lab.pxctl(&format!("state rebuild {lineage}")).succeeds();
    lab.assert_settled();
    lab.manifest(NOTHING);
    lab.plan().is(&["conflict vm.web", "destroy vm.unnumbered"]);
}

#[test]
fn a_stale_state_makes_no_duplicates() {
    let lab = Lab::applied_on_files("vm: { node: { count: 1 } }");
    let (state, backup) = (lab.path(".pxctl"), lab.path("../backup"));
    lab.cd("backup");
    lab.copy_from(&state);
    lab.cd("project");
    lab.edit("count: 1", "count: 2");
    lab.converge();
    fs::remove_dir_all(&state).unwrap();
    fs::rename(backup, state).unwrap();
    lab.plan().is(&["conflict vm.node[1]"]);
    lab.refuses("").says("state rebuild");
}

#[test]
fn a_second_apply_finds_the_state_locked() {
    let lab = Lab::with(vm(&[]));
    let create = lab.hold("POST /qemu$", "before");
    let first = lab.start_apply("").until(&create);
    lab.apply("").exits(1).writes_nothing().says("lock");
    create.release();
    first.finish().succeeds();
    assert_eq!(lab.vmids(), [104]);
    lab.assert_settled();
}

#[test]
fn a_damaged_or_newer_state_is_refused_and_left_untouched() {
    let lab = Lab::applied_on_files(vm(&[]));
    rusqlite::Connection::open(lab.path(STATE)).unwrap().pragma_update(None, "user_version", 9999).unwrap();
    let newer = fs::read(lab.path(STATE)).unwrap();
    for (content, phrase) in [(newer, "newer"), (b"not a database\n".repeat(100), "cluster.db")] {
        lab.write(STATE, &content);
        for command in ["plan", "apply --yes", "destroy --yes", "state list"] {
            lab.pxctl(command).exits(1).writes_nothing().says(phrase);
        }
        assert!(fs::read(lab.path(STATE)).unwrap() == content, "the state was changed");
    }
}

#[test]
fn the_state_can_be_kept_elsewhere() {
    let lab = Lab::with(vm(&[]));
    lab.select("-f cluster.yaml --state elsewhere.db");
    lab.converge();
    assert!(lab.path("elsewhere.db").exists() && !lab.path(STATE).exists());
}

#[test]
fn a_bad_url_is_refused_and_its_password_neither_shown_nor_remembered() {
    let lab = Lab::with(vm(&[]));
    for (arguments, complaint) in [
        ("--state mysql://ops:hunter2@localhost/px", "postgres://"),
        ("--state postgres://ops:hunter2@localhost/px?sslmode=maybe", "sslmode"),
        ("--state postgres://ops:hunter2@localhost/px?schema=a;b", "schema"),
        ("--state postgres://ops:a/hunter2@localhost/px", "%2F"),
        ("--state postgres:/ops:hunter2@localhost/px", "postgres://"),
        ("--state password=hunter2", "postgres://"),
        ("postgres://ops:hunter2@localhost/px", "unexpected argument"),
    ] {
        lab.pxctl(&format!("plan {arguments}")).exits(1).says(complaint).never_says("hunter2");
    }
    lab.assert_not_stored("hunter2");
}
