//! `node` and `apt_repository`, which are singletons on each node. `registry.rs` takes them through their lives.

use crate::support::*;

fn node(body: &str) -> String {
    format!("node:\n  pve2: {{ {body} }}\n")
}

fn repository(body: &str) -> String {
    format!("apt_repository:\n  it: {{ node: pve2, {body} }}\n")
}

fn settings(lab: &Lab) -> Value {
    lab.dump()["node_settings"]["pve2"].take()
}

fn hosts(lab: &Lab) -> String {
    lab.admin("GET /nodes/pve2/hosts")["data"].as_str().unwrap().to_owned()
}

fn is_on(lab: &Lab, handle: &str) -> Option<bool> {
    let listing = lab.admin("GET /nodes/pve2/apt/repositories");
    let row = listing["standard-repos"].as_array().unwrap().iter().find(|row| row["handle"] == handle).unwrap();
    row["status"].as_u64().map(|status| status == 1)
}

#[test]
fn settings_that_differ_are_a_collision_and_the_others_are_sent_back() {
    for major in [8, 9] {
        let lab = Lab::on(major);
        lab.manifest(node(
            "dns: { servers: [192.0.2.1, '2001:DB8::0001'] }, timezone: Europe/Oslo, ballooning_target: 70",
        ));
        lab.admin("PUT /nodes/pve2/config description=theirs");
        lab.needs_consent(&["--overwrite node.pve2"]);
        let now = settings(&lab);
        assert_eq!([&now["dns"]["search"], &now["dns"]["dns1"]], ["sandbox.example", "192.0.2.1"]);
        assert_eq!([&now["timezone"], &now["options"]["description"]], ["Europe/Oslo", "theirs\n"]);

        lab.manifest(node("dns: { search: example.net }"));
        lab.converge();
        let now = settings(&lab);
        assert_eq!([&now["dns"]["search"], &now["dns"]["dns1"]], ["example.net", "192.0.2.1"]);
        assert_eq!(now["options"], json!({ "description": "theirs\n" }));
        assert_eq!(now["timezone"], "Europe/Oslo");

        lab.apply("--replace node.pve2").exits(1).says("cannot be replaced").writes_nothing();
        lab.pxctl("destroy --yes").succeeds().writes_nothing();
    }
}

#[test]
fn both_names_of_utc_are_one_zone() {
    let lab = Lab::with(node("timezone: UTC"));
    lab.needs_consent(&["--adopt node.pve2"]);
    assert!(settings(&lab)["timezone"].is_null());
}

#[test]
fn only_the_declared_hosts_are_managed() {
    let lab = Lab::with(node("hosts: { 192.0.2.9: 'nas.example  nas', 'FD00:0::9': nas6 }"));
    let before = format!("# Grüße\n{}192.0.2.90\ttheirs\n", hosts(&lab));
    lab.hook("cluster", json!({ "hosts": { "pve2": before } }));
    lab.plan().is(&["create node.pve2"]);
    lab.converge();
    assert_eq!(hosts(&lab), format!("{before}192.0.2.9 nas.example nas\nfd00::9 nas6\n"));
    for format in ["yaml", "hcl"] {
        lab.run(&format!("export node pve2 --format {format}")).says("192.0.2.90").never_says("localhost");
    }
    lab.admin_with("POST /nodes/pve2/hosts", &[("data", &hosts(&lab).replace("nas.example", "files.example"))]);
    lab.pxctl("accept --yes").succeeds();
    assert!(lab.read("cluster.yaml").contains("files.example nas"));
    lab.assert_settled();
    lab.manifest(node(""));
    lab.converge();
    assert_eq!(hosts(&lab), before);
}

#[test]
fn a_node_keeps_the_address_of_its_own_name() {
    let lab = Lab::applied(node("description: ours"));
    lab.manifest(node("hosts: { 192.0.2.12: other }"));
    lab.rejects_at("hosts").says("would no longer give pve2 its address");
    lab.manifest(node("hosts: { 192.0.2.12: pve2 console }"));
    lab.converge();
    lab.manifest(node(""));
    lab.converge();
    assert!(hosts(&lab).contains("192.0.2.12 pve2 console\n"));
    lab.manifest(node("hosts: { 192.0.2.12: console, 192.0.2.99: pve2 }"));
    lab.needs_consent(&["--restart node.pve2"]).says("at 192.0.2.99");
}

#[test]
fn what_proxmox_would_refuse_or_drop_fails_the_plan() {
    let lab = Lab::applied(node("description: ours"));
    for (body, message) in [
        ("timezone: Europe/Olso", "Europe/Oslo"),
        ("dns: { servers: [192.0.2.1, 192.0.2.1] }", "three different"),
        ("dns: { servers: [0.0.0.0] }", "three different"),
        ("dns: { servers: [192.0.2.1, 192.0.2.2, 192.0.2.3, 192.0.2.4] }", "three different"),
        ("dns: { search: a.example b.example }", "one domain"),
        ("hosts: { nas: 192.0.2.9 }", "has to be an IP address"),
        ("hosts: { 192.0.2.9: a_b }", "expected names"),
        ("name: pve9, description: theirs", "no node `pve9`"),
    ] {
        lab.manifest(node(body));
        lab.rejects_at(body).says(message);
    }
    lab.hook("cluster", json!({ "hosts": { "pve2": "192.0.2.12 pve2\n192.0.2.8 a # old\n" } }));
    lab.manifest(node("hosts: { 192.0.2.9: nas }"));
    lab.rejects_at("hosts").says("line 2");
}

#[test]
fn an_option_keeps_the_part_that_someone_elses_part_needs() {
    let lab = Lab::applied(node(
        "wakeonlan: 'bc:24:11:00:00:01', location: { latitude: 59.9, longitude: -10, name: Tromsø }",
    ));
    lab.admin("PUT /nodes/pve2/config wakeonlan=BC:24:11:00:00:01,bind-interface=eno2");
    lab.manifest(node(""));
    lab.converge();
    assert_eq!(settings(&lab)["options"], json!({ "wakeonlan": "BC:24:11:00:00:01,bind-interface=eno2" }));
}

#[test]
fn only_the_options_take_the_privilege_on_the_root() {
    let lab = Lab::with(node("hosts: { 192.0.2.9: nas }"));
    lab.set_env("PXCTL_TOKEN", &lab.token_with(&[("/", "PVEAuditor"), ("/nodes/pve2", "Administrator")]));
    lab.converge();
    lab.manifest(node("description: ours"));
    lab.rejects_at("description").says("lacks Sys.Modify on /");
}

#[test]
fn an_offline_node_defers_its_own_settings_and_nothing_that_names_it() {
    let storage = "storage: { data: { type: dir, path: /srv, nodes: [pve1, pve2] } }";
    let lab = Lab::with(node("description: ours") + &repository("handle: test") + storage);
    lab.set_online("pve2", false);
    lab.plan().is(&["deferred apt_repository.it", "deferred node.pve2", "create storage.data"]);
    lab.set_online("pve2", true);
    lab.converge();
}

#[test]
fn every_standard_repository_goes_on_and_off() {
    for (major, handle) in [(8, "test"), (9, "test"), (8, "ceph-reef-no-subscription"), (9, "ceph-squid-test")] {
        let lab = Lab::on(major);
        lab.manifest(repository(&format!("handle: {handle}")));
        lab.converge();
        assert_eq!(is_on(&lab, handle), Some(true));
        lab.edit("handle", "enabled: false, handle");
        lab.converge();
        assert_eq!([is_on(&lab, handle), is_on(&lab, "enterprise")], [Some(false), Some(true)]);
    }
}

#[test]
fn a_repository_that_is_there_is_a_collision_and_one_that_is_not_is_off() {
    let lab = Lab::with(repository("handle: enterprise, enabled: false"));
    lab.needs_consent(&["--overwrite apt_repository.it"]).never_says("Choose another");
    assert_eq!(is_on(&lab, "enterprise"), Some(false));
    lab.manifest(repository("handle: test, enabled: false"));
    lab.converge_with("--adopt apt_repository.it").writes_nothing();
    assert_eq!(is_on(&lab, "test"), None);
    lab.manifest(repository("handle: no-subscriptoin"));
    lab.rejects_at("handle").says("did you mean `no-subscription`");
}

#[test]
fn a_repository_is_switched_off_in_every_file_and_takes_no_other_with_it() {
    let lab = Lab::applied(repository("handle: test"));
    let entry = |path: &str, components: &[&str]| json!({ "path": path, "uri": "http://download.proxmox.com/debian/pve/", "components": components, "enabled": true });
    let set = |entries: Value| lab.hook("cluster", json!({ "repositories": { "pve2": entries } }));
    set(json!([entry("/a.list", &["pve-test", "pve-no-subscription"])]));
    lab.edit("handle", "enabled: false, handle");
    lab.rejects_at("enabled").says("would go off too");
    set(json!([
        entry("/a.list", &["pve-no-subscription"]),
        entry("/a.list", &["pve-test"]),
        entry("/b.list", &["pve-test"])
    ]));
    lab.converge();
    assert_eq!([is_on(&lab, "test"), is_on(&lab, "no-subscription")], [Some(false), Some(true)]);
}

#[test]
fn what_takes_sys_modify_on_the_root_is_imported_only_by_name() {
    let lab = Lab::with(NOTHING);
    lab.admin("POST /pools poolid=team");
    lab.admin("POST /cluster/backup id=nightly schedule=daily all=1 storage=local");
    lab.admin("POST /cluster/firewall/aliases name=office cidr=192.0.2.0/24");
    lab.admin("POST /cluster/acme/plugins id=dns type=dns api=cf");
    lab.admin("POST /cluster/acme/account name=ca contact=a@example.net directory=https://acme.example/directory");
    lab.pxctl("import --all --yes").succeeds().says("Imported 1 object").says("acme_plugin").says("backup_job");
    lab.log_in_as_root();
    let kinds = "backup_job,firewall_alias,acme_plugin,acme_account,node,apt_repository,certificate";
    lab.pxctl(&format!("import --all --yes --kind {kinds}")).succeeds().says("Imported 13 objects").writes_nothing();
    lab.assert_settled();
}

#[test]
fn a_collision_on_a_node_does_not_advise_another_node() {
    let lab = Lab::with(node("timezone: Asia/Tokyo"));
    lab.needs_consent(&["--overwrite node.pve2"]).never_says("Choose another");
}
