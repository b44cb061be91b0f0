//! `--sandbox` touches nothing real.

use crate::support::*;

#[test]
fn a_tokens_secret_goes_into_the_sandboxs_folder() {
    let lab = Lab::new();
    let absolute = lab.path("../absolute.token");
    lab.manifest(format!(
        "user: {{ ci: {{ name: ci@pve }} }}\n\
         api_token:\n  near: {{ user: ci@pve, secret_file: near.token }}\n  far: {{ user: ci@pve, secret_file: '{}' }}",
        absolute.display()
    ));
    lab.converge();
    let real = || [lab.read("near.token"), lab.read("../absolute.token")];
    let before = real();
    lab.select("-f cluster.yaml --sandbox");
    lab.converge().writes_nothing();
    lab.converge_with("--replace api_token.near,api_token.far --allow-destroy cluster");
    assert_eq!(real(), before);
    assert!(lab.read(".pxctl/sandbox/secrets/near.token").starts_with("ci@pve!near="));
    assert_eq!(lab.path(".pxctl/sandbox/secrets").read_dir().unwrap().count(), 2);
}

#[test]
fn no_state_that_is_named_is_opened() {
    let lab = Lab::with("pool: { team: {} }").on_files();
    lab.set_env("PXCTL_STATE", "real.db");
    lab.converge();
    let before = std::fs::read(lab.path("real.db")).unwrap();
    let database = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    database.set_nonblocking(true).unwrap();
    let url = format!("postgres://me@{}/infra", database.local_addr().unwrap());
    for state in [String::new(), "--state real.db".into(), "--state new.db".into(), format!("--state {url}")] {
        lab.select(&format!("-f cluster.yaml --sandbox {state}"));
        lab.converge().says("1 created");
        lab.pxctl("state claim").succeeds();
        for direction in ["push", "pull"] {
            lab.pxctl(&format!("state {direction} {url} --force")).exits(1).says("--sandbox");
        }
        lab.pxctl("destroy --yes").succeeds();
    }
    assert_eq!(std::fs::read(lab.path("real.db")).unwrap(), before);
    assert!(!lab.path("new.db").exists() && database.accept().is_err());
}

const EPHEMERALS: &str = "
ephemeral:
  command:
    x: { args: [/bin/sh, -c, 'touch ran'] }
    chained: { args: [/bin/sh, -c, 'touch ran', '${ephemeral.file.x.value}'] }
  file: { x: { path: missing } }
  sops: { x: { path: missing.yaml } }
  env: { x: { name: UNSET } }";

#[test]
fn an_ephemeral_gives_a_stand_in_that_is_no_change() {
    for attribute in ["password", "user_data"] {
        let guest = |value: &str| vm(&[DISK, &format!("cloud_init: {{ {attribute}: '{value}' }}")]) + EPHEMERALS;
        let lab = Lab::with(guest("a-real-value"));
        lab.select("-f cluster.yaml --sandbox");
        lab.converge();
        for value in [
            "${ephemeral.command.x.value}",
            "${jsondecode(ephemeral.command.chained.value).web}",
            "x-${ephemeral.sops.x.data.web.passwords[0]}",
            "${ephemeral.file.x.value}",
            "${ephemeral.env.x.value}",
        ] {
            lab.manifest(guest(value));
            lab.assert_settled();
            lab.converge_with("--replace 104 --allow-destroy 104").says("1 replaced");
        }
        assert!(!lab.path("ran").exists());
    }
}

#[test]
fn options_that_only_root_may_set_can_be_tried() {
    let lab = Lab::with(vm(&["hugepages: any", "numa: true"]));
    lab.apply("").exits(1).says("root@pam");
    lab.select("-f cluster.yaml --sandbox");
    lab.converge().says("1 created");
    lab.pxctl("export vm 104").succeeds().says("hugepages");
}
