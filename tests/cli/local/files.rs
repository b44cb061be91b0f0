//! `local_file`.

use super::{applied, lab_with, mode};

const HOSTS: &str = "pool: { other: {} }\nlocal_file: { hosts: { path: out/hosts, content: \"one\\n\" } }";

#[test]
fn a_file_follows_its_block() {
    let lab = applied(HOSTS);
    assert_eq!((lab.read("out/hosts").as_str(), mode(&lab, "out/hosts")), ("one\n", 0o644));
    lab.edit("one", "two");
    lab.plan().changes("local_file.hosts", "content", "one\n", "two\n");
    lab.converge();
    lab.edit("path:", "mode: '755', path:");
    lab.converge();
    assert_eq!((lab.read("out/hosts").as_str(), mode(&lab, "out/hosts")), ("two\n", 0o755));
    lab.edit("out/hosts", "hosts");
    lab.converge();
    assert!(!lab.path("out/hosts").exists());
    std::fs::remove_file(lab.path("hosts")).unwrap();
    lab.converge();
    assert_eq!(lab.read("hosts"), "two\n");
    lab.manifest("pool: { other: {} }");
    lab.converge();
    assert!(!lab.path("hosts").exists());
}

#[test]
fn an_edit_by_hand_is_lost_only_with_consent() {
    for after in [HOSTS, "pool: { other: {} }"] {
        let lab = applied(HOSTS);
        lab.write("out/hosts", "by hand");
        lab.pxctl("watch --heal --cycles 1").succeeds();
        lab.manifest(after);
        lab.refuses("").never_says("by hand");
        assert_eq!(lab.read("out/hosts"), "by hand");
        lab.converge_with("--allow-destroy local_file.hosts");
    }
}

#[test]
fn the_same_file_is_adopted_with_consent() {
    let lab = lab_with(HOSTS);
    lab.write("out/hosts", "one\n");
    lab.needs_consent(&["--adopt local_file.hosts"]);
    lab.edit("one", "two");
    lab.converge();
    assert_eq!(lab.read("out/hosts"), "two\n");
}

#[test]
fn nothing_is_written_through_a_link_or_to_a_folder() {
    let lab = lab_with("local_file: { it: { path: link, content: x } }");
    std::os::unix::fs::symlink("elsewhere", lab.path("link")).unwrap();
    lab.refuses("").says("not a plain file");
    for path in ["out/", "..", "a/."] {
        lab.manifest(format!("local_file: {{ it: {{ path: '{path}' }} }}"));
        lab.rejects_at("path").says("the path of a file");
    }
}

#[test]
fn an_ephemeral_goes_into_a_private_file_in_the_home_folder() {
    let lab = lab_with(
        "ephemeral: { env: { it: { name: TOKEN } } }\nlocal_file: { it: { path: ~/token, content: '${ephemeral.env.it.value}' } }",
    );
    lab.set_env("HOME", lab.path("../home").to_str().unwrap());
    lab.set_env("TOKEN", "fleeting-zq7k");
    lab.converge();
    assert_eq!((lab.read("../home/token").as_str(), mode(&lab, "../home/token")), ("fleeting-zq7k", 0o600));
    lab.assert_never_leaked("zq7k");
}
