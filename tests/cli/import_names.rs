//! An import ends in an empty plan whatever the object is called, or else it writes nothing.

use crate::support::*;

#[track_caller]
fn assert_refused(lab: &Lab, object: &str, why: &str) {
    let before = lab.read("cluster.yaml");
    let run = lab.pxctl(&format!("import {object}"));
    run.writes_nothing().says(why).check(matches!(run.code, Some(1 | 3)), "expected a failure");
    assert_eq!(lab.read("cluster.yaml"), before);
    lab.assert_settled();
}

#[test]
fn a_backup_job_keeps_an_id_that_begins_with_a_digit() {
    let lab = Lab::with(NOTHING);
    let ids = || Vec::from_iter(lab.dump()["backup_jobs"].as_object().unwrap().keys().cloned());
    let id = loop {
        lab.admin("POST /cluster/backup schedule=daily all=1 storage=local comment=first");
        if let Some(id) = ids().into_iter().find(|id| id.starts_with(|c: char| c.is_ascii_digit())) {
            break id;
        }
    };
    let before = ids();
    lab.pxctl(&format!("import backup_job {id}")).succeeds();
    lab.converge().writes_nothing();
    lab.edit("first", "second");
    lab.converge();
    assert_eq!((ids(), &lab.dump()["backup_jobs"][&id]["comment"]), (before, &json!("second")));
    lab.admin(&format!("DELETE /cluster/backup/{id}"));
    lab.apply("").exits(1).writes_nothing().says("begins with a digit");
}

#[test]
fn awkward_names_of_every_shape_settle_in_both_formats() {
    for format in ["yaml", "hcl"] {
        let lab = Lab::new();
        for name in ["007", "1e3", "true", "null", ".hidden", "-dash", "_", "a.b", "x-ray", "count", "A", "a"] {
            lab.admin(&format!("POST /access/groups groupid={name}"));
            lab.admin(&format!("POST /access/roles roleid={name} privs=VM.Audit"));
            lab.admin(&format!("POST /access/users userid={name}@pve groups={name}"));
            lab.admin(&format!("PUT /access/acl path=/vms roles={name} groups={name} users={name}@pve"));
        }
        for name in ["host$@pve", "a@example.net@pve", "${x}@pve", "o'neil@pve", "#1@pve"] {
            lab.admin(&format!("POST /access/users userid={name}"));
        }
        for name in ["true", "Null", "x-ray", "for", "Mixed_Case-1"] {
            lab.admin(&format!("POST /pools poolid={name}"));
            lab.admin(&format!("POST /pools poolid={name}/{name}"));
            lab.admin(&format!("POST /cluster/firewall/aliases name={name} cidr=2001:DB8::0001/128"));
            lab.admin(&format!("POST /cluster/firewall/ipset name={name}"));
            lab.admin(&format!("POST /cluster/firewall/groups group={name}"));
            lab.admin(&format!("POST /cluster/backup id={name} schedule=1:00 pool={name} compress=0"));
            lab.admin(&format!("POST /cluster/mapping/usb id={name} map=node=pve1,id=1234:5e78"));
            lab.admin(&format!("POST /storage storage={name} type=dir path=/srv/{name}"));
            lab.admin(&format!("POST /access/users/a@pve/token/{name}"));
        }
        lab.select(&format!("-f cluster.{format}"));
        lab.pxctl("import --all --yes").succeeds().never_says("Skipped").says("Imported 68 objects");
        let named = "storage,api_token,backup_job,firewall_alias,firewall_ipset,firewall_group";
        lab.pxctl(&format!("import --all --yes --kind {named}")).succeeds().says("Imported 33 objects");
        lab.converge().writes_nothing();
    }
}

#[test]
fn an_object_that_no_manifest_can_name_is_refused_rather_than_renamed() {
    let lab = Lab::with(NOTHING);
    let bridge = json!({ "type": "bridge", "method": "manual" });
    lab.hook("cluster", json!({ "interfaces": { "pve1": { "br-lan": bridge } } }));
    assert_refused(&lab, "interface pve1/br-lan --as lan", "`name`: expected an interface name");
    lab.run("export interface pve1/br-lan").exits(1);
    lab.pxctl("import --all --yes --kind interface").succeeds().says("Skipped").says("br-lan");
    lab.converge().writes_nothing();
}

#[test]
fn an_object_that_is_only_staged_is_refused() {
    let lab = Lab::with(NOTHING);
    lab.admin("POST /nodes/pve1/network iface=vmbr1 type=bridge");
    lab.admin("POST /cluster/sdn/zones zone=lan type=simple");
    assert_refused(&lab, "interface pve1/vmbr1", "what is staged");
    assert_refused(&lab, "sdn_zone lan", "what is staged");
}

#[test]
fn what_the_stack_has_under_another_id_is_refused() {
    let lab = Lab::with(NOTHING);
    lab.create_vm(104, "scsi0=local-lvm:1");
    lab.add_file("iso", "tools.iso");
    lab.pxctl("import vm 104").succeeds();
    lab.pxctl("import file pve1/shared/iso/tools.iso").succeeds();
    assert_refused(&lab, "volume pve1/local-lvm/104/disk-0", "VMID 104");
    assert_refused(&lab, "file pve2/shared/iso/tools.iso", "already");
}

#[test]
fn removals_right_after_an_import_go_in_the_order_of_their_dependencies() {
    let lab = Lab::with(NOTHING);
    lab.admin("POST /access/users userid=ci@pve");
    lab.admin("PUT /access/acl path=/vms roles=PVEAuditor users=ci@pve");
    lab.admin("POST /pools poolid=team");
    lab.admin("POST /cluster/backup id=nightly schedule=daily pool=team storage=local");
    lab.pxctl("import --all --yes --kind user,acl,pool,backup_job").succeeds();
    let run = lab.pxctl("destroy --yes --parallelism 1 --allow-destroy cluster");
    let paths: Vec<&str> = run.succeeds().writes().iter().map(|request| request.path.as_str()).collect();
    let at = |prefix: &str| paths.iter().position(|path| path.starts_with(prefix)).unwrap();
    assert!(at("/cluster/backup") < at("/pools") && at("/access/acl") < at("/access/users"), "{paths:?}");
}
