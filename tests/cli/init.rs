//! `pxctl init`.

use crate::support::*;

/// A lab whose environment says nothing about the cluster but the token.
fn newcomer() -> Lab {
    let lab = Lab::new();
    lab.unset_env("PXCTL_ENDPOINT");
    lab.unset_env("PXCTL_FINGERPRINT");
    lab
}

fn with_flags(lab: &Lab, more: &str) -> Run {
    lab.run(&format!("init --endpoint {} --fingerprint {} {more}", lab.access.endpoint, lab.access.fingerprint))
}

fn is_empty(lab: &Lab) -> bool {
    lab.path("").read_dir().unwrap().next().is_none()
}

#[test]
fn the_manifest_applies_as_it_is_in_either_format() {
    for (flags, file) in [("", "cluster.yaml"), ("--format hcl", "cluster.hcl"), ("-f lab/new.yml", "lab/new.yml")] {
        let lab = newcomer();
        lab.create_vm(100, "name=first");
        with_flags(&lab, flags).succeeds().writes_nothing().says(&format!("Wrote {file}")).says("pxctl plan");
        assert!(lab.read(file).contains("# Nodes: pve1, pve2, pve3") && !lab.path(".pxctl").exists());
        lab.select(&format!("-f {file}"));
        lab.converge().leaves_alone(100);
        assert_eq!([lab.status(101), lab.property(101, "net0", "bridge")], ["stopped", "vmbr0"]);
        lab.assert_never_leaked(lab.access.token.split('=').nth(1).unwrap());
    }
}

#[test]
fn it_picks_what_is_online_and_what_the_token_may_use() {
    let lab = Lab::new();
    lab.set_online("pve1", false);
    lab.hook("cluster", json!({ "interfaces": { "pve2": { "vmbr7": { "type": "bridge", "method": "dhcp" } } } }));
    let grants = [
        ("/vms", "PVEVMAdmin"),
        ("/storage/local-lvm", "PVEAuditor"),
        ("/storage/shared", "PVEDatastoreUser"),
        ("/sdn/zones/localnetwork/vmbr7", "PVESDNUser"),
    ];
    lab.set_env("PXCTL_TOKEN", &lab.token_with(&grants));
    lab.run("init --stack mine").succeeds().says("a VM on pve2, with a disk on shared and a NIC on vmbr7");
    lab.converge();
    assert_eq!(lab.marker(100, "stack").unwrap(), "mine");
}

#[test]
fn nothing_is_written_for_a_token_that_can_make_no_guest() {
    let lab = Lab::new();
    lab.set_env("PXCTL_TOKEN", &lab.token_with(&[("/", "PVEAuditor")]));
    lab.run("init").exits(1).says("VM.Allocate").says("pveum user token add");
    assert!(is_empty(&lab));
}

#[test]
fn no_request_is_sent_until_the_fingerprint_is_confirmed() {
    let lab = newcomer();
    let (endpoint, fingerprint) = (&lab.access.endpoint, &lab.access.fingerprint);
    lab.run("init").exits(1).says("--endpoint");
    let unconfirmed = lab.run(&format!("init --endpoint {endpoint}"));
    unconfirmed.exits(3).says(&format!("--fingerprint {fingerprint}"));
    let wrong = lab.run(&format!("init --endpoint {endpoint} --fingerprint {}", "AB".repeat(32)));
    wrong.exits(1).says("not the pinned one");
    lab.set_env("PROXMOX_VE_INSECURE", "true");
    let insecure = lab.run(&format!("init --endpoint {endpoint}"));
    insecure.exits(3);
    assert!([unconfirmed, wrong, insecure].iter().all(|run| run.requests.is_empty()));
    if is_installed("script") {
        assert!(lab.type_line("pxctl init", &[endpoint, "n"]).exits(3).says(fingerprint).requests.is_empty());
    }
    assert!(is_empty(&lab));
}

#[test]
fn a_terminal_is_asked_for_all_three_and_the_advised_token_is_enough() {
    let lab = newcomer();
    lab.unset_env("PXCTL_TOKEN");
    let mut advice = with_flags(&lab, "");
    advice.exits(1).says("export PXCTL_TOKEN");
    assert!(is_empty(&lab));
    advice.stdout = advice.stderr.clone();
    let token = crate::doctor::run_pveum(&lab, &advice).unwrap();
    if !is_installed("script") {
        return;
    }
    let answers = [lab.access.endpoint.as_str(), "y", "only-the-value", &token];
    lab.type_line("pxctl init", &answers).exits(0).says("all four parts").says("PXCTL_TOKEN='pxctl@pve!pxctl=VALUE'");
    lab.assert_not_stored(token.split('=').nth(1).unwrap());
    lab.set_env("PXCTL_TOKEN", &token);
    lab.converge();
    assert_eq!(lab.marker(100, "stack").unwrap(), "project");
}

#[test]
fn no_file_is_overwritten_and_no_stack_is_taken_over() {
    let lab = Lab::applied_on_files(format!("stack: project\n{}", vm(&[])));
    let manifest = lab.read("cluster.yaml");
    for flags in ["", "--sandbox", "--format hcl", "-f cluster.yaml"] {
        assert!(lab.run(&format!("init {flags}")).exits(1).says("cluster.yaml exists already").requests.is_empty());
    }
    lab.run("init -f other.yaml").exits(3).says("--stack");
    lab.run("init -f other.yaml --format hcl").exits(1).says("*.hcl");
    assert!(lab.read("cluster.yaml") == manifest && !lab.path("other.yaml").exists());
    lab.run("init -f other.yaml --stack other").succeeds().says("pxctl plan -f other.yaml");
}

#[test]
fn the_sandbox_needs_no_cluster() {
    let lab = Lab::new();
    lab.cd("My Lab (2)");
    assert!(lab.run("init --sandbox").succeeds().says("pxctl apply --sandbox").requests.is_empty());
    assert!(lab.read("cluster.yaml").starts_with("stack: My-Lab--2\n"));
    lab.select("--sandbox");
    assert!(lab.converge().says("1 created").requests.is_empty());
}
