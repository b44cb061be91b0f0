//! `secret`, and `output --show-sensitive`.

use super::{applied, lab_with};
use crate::support::*;

const PASSWORD: &str = "
    secret: { db: { path: ../db } }
    user: { ann: { name: ann@pve, password: '${secret.db.value}' } }
    outputs: { login: 'ann:${secret.db.value}' }";

#[test]
fn a_password_is_made_once_and_used_in_the_same_apply() {
    let lab = applied(PASSWORD);
    let password = lab.read("../db").trim_end().to_owned();
    assert!(password.len() == 32 && password.chars().all(|c| c.is_ascii_alphanumeric()));
    lab.admin(&format!("POST /access/ticket username=ann@pve password={password}"));
    lab.pxctl("output login").exits(1).says("--show-sensitive");
    lab.write("../db", format!("\u{feff}{password}\r\n"));
    lab.converge().writes_nothing();
    lab.assert_never_leaked(&password);
    assert_eq!(lab.pxctl("output login --show-sensitive").succeeds().stdout, format!("ann:{password}\n"));
    lab.assert_not_stored(&password);
}

#[test]
fn a_missing_or_other_file_is_a_refusal_and_never_a_rotation() {
    let lab = applied("secret: { db: { path: db, length: 12 } }\noutputs: { it: '${secret.db.value}' }");
    let password = lab.read("db");
    assert_eq!(password.len(), 13);
    lab.write("db", "another-zq7k");
    lab.refuses("").says("another value").never_says("zq7k");
    std::fs::remove_file(lab.path("db")).unwrap();
    lab.refuses("").says("is missing");
    lab.pxctl("status --detailed-exitcode").exits(2);
    lab.pxctl("output it --show-sensitive").exits(1);
    lab.pxctl("watch --heal --cycles 1").succeeds();
    lab.refuses("--replace secret.db").says("--allow-destroy secret.db");
    lab.edit("path: db", "path: other");
    lab.refuses("");
    lab.edit("path: other", "path: db");
    assert!(!lab.path("db").exists() && !lab.path("other").exists());
    lab.converge_with("--replace secret.db --allow-destroy secret.db");
    assert_ne!(lab.read("db"), password);
}

#[test]
fn a_key_is_one_that_ssh_reads() {
    let key = "secret: { ssh: { path: id, type: ed25519 } }\noutputs: { public: '${secret.ssh.public_key}' }\n";
    let lab = lab_with(key.to_owned() + &vm(&[DISK, "cloud_init: { ssh_keys: ['${secret.ssh.public_key}'] }"]));
    lab.converge();
    let public = lab.outputs()["public"].as_str().unwrap().to_owned();
    assert!(public.starts_with("ssh-ed25519 ") && lab.config(104, "sshkeys").starts_with("ssh-ed25519"));
    if is_installed("ssh-keygen") {
        let derived = std::process::Command::new("ssh-keygen").arg("-yf").arg(lab.path("id")).output().unwrap();
        assert_eq!(String::from_utf8(derived.stdout).unwrap().trim(), public);
    }
    lab.edit(", type: ed25519", "");
    lab.apply("").exits(1).says("cannot be changed in place");
}
