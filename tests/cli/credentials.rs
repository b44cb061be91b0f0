//! A manifest can neither send the environment's credentials elsewhere nor loosen their certificate check.

use crate::support::*;

const WRONG_PIN: &str =
    "AB:AB:AB:AB:AB:AB:AB:AB:AB:AB:AB:AB:AB:AB:AB:AB:AB:AB:AB:AB:AB:AB:AB:AB:AB:AB:AB:AB:AB:AB:AB:AB";
const READ_TOKEN: &str = "ephemeral: { env: { x: { name: PXCTL_TOKEN } } }";
const MAKE_TOKEN: &str = "ephemeral: { api_token: { x: { user: root@pam } } }";

#[test]
fn no_manifest_leads_them_to_another_endpoint() {
    let lab = Lab::new();
    let other = Relay::to(&lab.access.endpoint);
    lab.set_env("PXCTL_PASSWORD", "sandbox");
    let (ours, theirs) = (&lab.access.endpoint, &other.endpoint);
    for manifest in [
        format!("cluster: {{ endpoint: '{theirs}' }}"),
        format!("cluster: {{ endpoint: ['{ours}', '{theirs}'] }}"),
        format!("cluster: {{ endpoint: '{ours}/elsewhere' }}"),
        format!("cluster: {{ endpoint: '{theirs}', username: root@pam }}"),
        format!("cluster: {{ endpoint: '{theirs}', token: '${{ephemeral.env.x.value}}' }}\n{READ_TOKEN}"),
        format!("cluster: {{ endpoint: '{theirs}', token: '${{ephemeral.api_token.x.value}}' }}\n{MAKE_TOKEN}"),
    ] {
        lab.manifest(&manifest);
        for command in ["plan", "apply --yes", "doctor", "export", "graph"] {
            assert!(lab.pxctl(command).exits(1).says("PXCTL_ENDPOINT").requests.is_empty(), "{manifest}");
        }
    }
    assert!(other.last_request().is_none());
}

#[test]
fn a_manifest_with_its_own_credentials_goes_where_it_likes_but_takes_no_others_along() {
    let lab = Lab::new();
    let other = Relay::to(&lab.access.endpoint);
    let cluster =
        format!("cluster: {{ endpoint: '{}', insecure: true, username: root, password: sandbox }}\n", other.endpoint);
    lab.manifest(cluster.clone() + "pool: { team: {} }");
    lab.converge();
    assert!(other.last_request().is_some());
    lab.manifest(cluster + &vm(&["cloud_init: { password: '${ephemeral.env.x.value}' }"]) + READ_TOKEN);
    lab.rejects_at("PXCTL_TOKEN").says("PXCTL_ENDPOINT");
}

#[test]
fn a_program_is_not_handed_them() {
    let program = "ephemeral: { command: { x: { args: [/bin/sh, -c, 'echo \"got-$PXCTL_TOKEN-$OTHER\"'] } } }";
    let lab = Lab::with(vm(&[DISK, "cloud_init: { password: '${ephemeral.command.x.value}' }"]) + program);
    lab.set_env("OTHER", "this");
    lab.converge();
    crate::ephemerals::assert_password(&lab, 104, "got--this");
}

#[test]
fn no_manifest_loosens_the_environments_certificate_check() {
    let lab = Lab::new();
    lab.write("ours.pem", crate::connection::authority(&lab));
    lab.write("theirs.pem", crate::connection::authority(&Lab::new()));
    let pin = format!("fingerprint: '{}'", lab.access.fingerprint);
    let borrowed = "insecure: true, token: '${ephemeral.env.x.value}'";
    for (name, value) in [("PXCTL_FINGERPRINT", WRONG_PIN), ("PXCTL_CA_FILE", "theirs.pem")] {
        lab.unset_env("PXCTL_FINGERPRINT");
        lab.set_env(name, value);
        for trust in ["insecure: true", "ca_file: ours.pem", &pin, borrowed] {
            lab.manifest(format!("cluster: {{ {trust} }}\n{READ_TOKEN}"));
            assert!(lab.pxctl("plan").exits(1).says("not trusted").requests.is_empty(), "{name}, {trust}");
        }
    }
    lab.unset_env("PXCTL_CA_FILE");
    lab.manifest("cluster: { insecure: true }");
    assert!(lab.pxctl("plan").exits(1).says("cluster.insecure").requests.is_empty());
}

#[test]
fn a_manifest_can_tighten_it() {
    let lab = Lab::new();
    lab.write("ours.pem", crate::connection::authority(&lab));
    lab.manifest("cluster: { ca_file: ours.pem }");
    lab.assert_settled();
    lab.manifest(format!("cluster: {{ fingerprint: '{WRONG_PIN}' }}"));
    assert!(lab.pxctl("plan").exits(1).says("not the pinned one").requests.is_empty());
}
