//! An export keeps what matters to a copy, and names what it leaves out.

use crate::support::*;

/// Both the terminal and the manifest name each of these.
#[track_caller]
fn assert_named(run: &Run, names: &[&str]) {
    run.succeeds();
    let comments: Vec<&str> = run.stdout.lines().filter(|line| line.trim_start().starts_with('#')).collect();
    for name in names {
        run.check(run.stderr.contains(name), format!("stderr lacks {name}"));
        run.check(comments.iter().any(|line| line.contains(name)), format!("no comment has {name}"));
    }
}

fn tuned_container(lab: &Lab) {
    lab.add_ostemplate();
    lab.create_container(110, "hostname=dns mp0=local-lvm:1,mp=/data net0=name=eth0,bridge=vmbr0");
    lab.hook("guests/110", json!({ "lxc": [["lxc.idmap", "u 0 100000 1000"], ["lxc.cap.drop", "sys_time"]] }));
}

#[test]
fn what_a_guests_block_lacks_is_named_in_both_formats() {
    let lab = Lab::new();
    tuned_container(&lab);
    lab.create_vm(
        104,
        "name=web scsi0=local-lvm:1,snapshot=0 scsi1=local-lvm:1 ide2=local-lvm:cloudinit cipassword=hunter2-secret",
    );
    lab.configure(104, "delete=scsi1");
    lab.admin("POST /nodes/pve1/qemu/104/snapshot snapname=before");
    lab.admin("POST /nodes/pve1/qemu/104/firewall/ipset name=ipfilter-net0");
    lab.admin("POST /nodes/pve1/qemu/104/firewall/aliases name=peer cidr=192.0.2.9");
    for format in ["yaml", "hcl"] {
        let run = lab.run(&format!("export container 110 --format {format}"));
        assert_named(&run, &["lxc.idmap", "lxc.cap.drop", "ostemplate"]);
        run.never_says("net0.type");
        let run = lab.run(&format!("export vm 104 --format {format}"));
        assert_named(&run, &["disks.scsi0.snapshot", "cloud_init.password", "unused0", "snapshots"]);
        run.says("ipfilter-net0").says("192.0.2.9").never_says("Left out: firewall");
        run.never_says("hunter2");
    }
}

#[test]
fn a_guests_ha_options_and_what_the_token_cannot_read_are_named() {
    let lab = Lab::new();
    lab.create_vm(104, "scsi0=shared:1");
    lab.admin("POST /cluster/ha/resources sid=vm:104 state=stopped comment=important");
    let run = lab.run("export vm 104");
    assert_named(&run, &["ha.comment", "node (HA"]);
    run.never_says("pool");
    lab.set_env("PXCTL_TOKEN", &lab.token_with(&[("/vms", "PVEAuditor")]));
    assert_named(&lab.run("export vm 104"), &["any pool, ha (these credentials cannot read"]);
}

#[test]
fn an_import_names_it_too_wherever_the_block_goes() {
    for (file, before) in [("a.yaml", ""), ("a.yaml", "container: {}\n"), ("a.yaml", "{}"), ("a.hcl", "")] {
        let lab = Lab::new();
        tuned_container(&lab);
        lab.write(file, before);
        lab.select(&format!("-f {file}"));
        let run = lab.pxctl("import container 110");
        run.succeeds().check(run.stderr.contains("lxc.idmap"), "stderr lacks it");
        let manifest = lab.read(file);
        assert!(manifest.contains("# Left out: lxc.cap.drop, lxc.idmap"), "{manifest}");
        lab.assert_settled();
    }
}

#[test]
fn unknown_options_and_secrets_of_other_kinds_are_named() {
    let lab = Lab::new();
    lab.admin("POST /cluster/backup id=nightly schedule=daily all=1 storage=local ionice=5 pigz=2");
    lab.admin("POST /access/users userid=ci@pve password=hunter2-secret");
    lab.admin("POST /access/users/ci@pve/token/deploy");
    lab.admin("POST /storage storage=share type=cifs server=192.0.2.5 share=a username=b password=hunter2-secret");
    lab.admin("POST /nodes/pve1/network iface=vmbr1 type=bridge");
    lab.admin("PUT /nodes/pve1/network");
    let tuned = json!({ "type": "bridge", "method": "dhcp", "bridge_stp": "on", "options": "post-up ip route add" });
    lab.hook("cluster", json!({ "interfaces": { "pve1": { "vmbr2": tuned } } }));
    lab.add_file("iso", "tools.iso");
    for (object, names) in [
        ("backup_job nightly", &["ionice", "pigz"][..]),
        ("user ci@pve", &["password"]),
        ("api_token ci@pve!deploy", &["its secret"]),
        ("storage share", &["password"]),
        ("interface pve1/vmbr2", &["inet dhcp", "bridge_stp", "options"]),
        ("file pve1/shared/iso/tools.iso", &["url"]),
    ] {
        let run = lab.run(&format!("export {object}"));
        assert_named(&run, names);
        run.never_says("hunter2");
    }
    for object in ["interface pve1/vmbr1", "storage shared", "storage local-lvm"] {
        lab.run(&format!("export {object}")).succeeds().never_says("Left out");
    }
}

#[test]
fn a_value_that_is_dropped_is_named() {
    let lab = Lab::new();
    for vmid in [101, 102] {
        lab.create_vm(vmid, "net0=virtio,bridge=vmbr0 ipconfig0=ip=192.0.2.7/24");
    }
    let odd = json!({ "type": "bridge", "method": "manual", "mtu": "600" });
    lab.hook("cluster", json!({ "interfaces": { "pve1": { "vmbr2": odd } } }));
    assert_named(&lab.run("export vm"), &["networks.net0.ip"]);
    assert_named(&lab.run("export interface pve1/vmbr2"), &["mtu"]);
}

#[test]
fn objects_and_kinds_that_are_passed_over_are_named() {
    let lab = Lab::new();
    lab.create_vm(101, "");
    let switch = json!({ "type": "vxlan", "method": "manual" });
    lab.hook("cluster", json!({ "interfaces": { "pve1": { "vmbr5": switch } } }));
    assert_named(&lab.run("export"), &["interface, firewall, firewall_group", "second factors"]);
    lab.set_online("pve2", false);
    let run = lab.run("export interface");
    assert_named(&run, &["pve1/vmbr5", "every interface on pve2"]);
    run.never_says("pve1/eno2");
}

#[test]
fn a_password_that_the_stack_has_set_is_named_once() {
    let lab = Lab::applied(
        "vm: { web: { vmid: 104, node: pve1, cloud_init: { storage: local-lvm, password: hunter2-secret } } }",
    );
    assert_eq!(lab.pxctl("export vm 104").succeeds().stdout.matches("cloud_init.password").count(), 1);
}
