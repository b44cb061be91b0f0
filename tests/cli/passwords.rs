//! A changed password is applied if the credentials can, and is an error if not.

use crate::support::*;

const ANN: &str = "user: { ann: { name: ann@pve, password: first-password } }";

fn log_in(lab: &Lab, user: &str, password: &str) {
    lab.unset_env("PXCTL_TOKEN");
    lab.set_env("PXCTL_USERNAME", user);
    lab.set_env("PXCTL_PASSWORD", password);
}

fn lets_in(lab: &Lab, password: &str) -> bool {
    lab.admin(&format!("POST /access/ticket username=ann@pve password={password}"))["ticket"].is_string()
}

#[test]
fn a_token_cannot_change_or_add_one() {
    for manifest in [ANN, "user: { ann: { name: ann@pve } }"] {
        let lab = Lab::applied(manifest);
        lab.manifest(ANN.replace("first", "second"));
        lab.rejects_at("second").says("no API token");
        lab.edit("ann@pve,", "ann@pve, lifecycle: { ignore_changes: [password] },");
        lab.converge().writes_nothing();
    }
}

#[test]
fn root_changes_one() {
    let lab = Lab::applied(ANN);
    log_in(&lab, "root@pam", "sandbox");
    lab.edit("first", "second");
    assert!(lab.converge().writes_to("/password")[0].param("confirmation-password").is_none());
    assert!(lets_in(&lab, "second-password"));
}

#[test]
fn another_administrator_confirms_with_their_own() {
    let lab = Lab::applied(ANN);
    lab.admin("POST /access/users userid=boss@pve password=boss-password");
    lab.admin("PUT /access/acl path=/ roles=Administrator users=boss@pve");
    log_in(&lab, "boss@pve", "boss-password");
    lab.edit("first", "second");
    lab.converge_with("-vv");
    assert!(lets_in(&lab, "second-password"));
    lab.assert_not_stored("boss-password");
}

#[test]
fn a_user_that_is_taken_keeps_its_own() {
    let lab = Lab::with(ANN.replace("ann@pve,", "ann@pve, comment: Ours,"));
    lab.admin("POST /access/users userid=ann@pve password=their-password");
    lab.plan().notes("user.ann", "left as it is");
    lab.needs_consent(&["--overwrite user.ann"]);
    assert!(lets_in(&lab, "their-password"));
}

#[test]
fn the_one_that_a_killed_create_carried_counts_as_set() {
    let lab = Lab::with(ANN);
    let hold = lab.hold("POST ^/access/users$", "after");
    lab.start_apply("").until(&hold).kill();
    hold.release();
    lab.converge().writes_nothing();
    assert!(lets_in(&lab, "first-password"));
}

#[test]
fn a_key_that_is_taken_from_a_container_is_not_reported_as_revoked() {
    let key = |byte: char| format!("'ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIA{} ops'", String::from(byte).repeat(42));
    let with = |keys: &[char]| {
        container(&[ROOTFS, &format!("ssh_keys: [{}]", keys.iter().map(|it| key(*it)).collect::<Vec<_>>().join(", "))])
    };
    let lab = Lab::applied(with(&['a', 'b']));
    lab.manifest(with(&['a', 'b', 'c']));
    lab.plan().is(&[]).notes("container.dns", "only at creation");
    lab.manifest(with(&['a']));
    lab.rejects_at("ssh_keys").says("only at creation");
}
