//! What would fail at apply is reported at plan, at its place in the manifest.

use crate::support::*;

/// Rights on the pool `team`, on the storage `local-lvm` and on the bridge.
const POOL_RIGHTS: [(&str, &str); 3] = [
    ("/pool/team", "PVEVMAdmin,PVEPoolUser"),
    ("/storage/local-lvm", "PVEDatastoreUser"),
    ("/sdn/zones/localnetwork/vmbr0", "PVESDNUser"),
];

fn tenant(manifest: impl AsRef<str>, grants: &[(&str, &str)]) -> Lab {
    let lab = Lab::with(manifest);
    lab.admin("POST /pools poolid=team");
    lab.set_env("PXCTL_TOKEN", &lab.token_with(grants));
    lab
}

#[test]
fn whatever_is_missing_is_named_before_anything_changes() {
    let lab = Lab::new();
    for (line, name) in [
        ("node: pve9", "pve9"),
        ("pool: nobody", "nobody"),
        ("clone: { vmid: 9000 }", "9000"),
        ("clone: { name: golden }", "golden"),
        ("networks: { net0: { bridge: vmbr9 } }", "vmbr9"),
        ("disks: { scsi0: { storage: ceph, size: 1G } }", "ceph"),
        ("disks: { ide0: { cdrom: 'local:iso/gone.iso' } }", "gone.iso"),
        ("disks: { scsi0: { storage: local-lvm, size: 1G, import_from: 'local:import/gone.qcow2' } }", "gone.qcow2"),
        ("cloud_init: { user_data: '#cloud-config', iso_storage: local-lvm }", "iso"),
    ] {
        lab.manifest(block("vm", "web", &[line]) + "  fine: {}");
        lab.rejects_at(line).says(name);
    }
    lab.manifest(container(&[ROOTFS]));
    lab.rejects_at("ostemplate").says("debian.tar.zst");
    lab.manifest("file: { a: { node: pve1, storage: local-lvm, content: iso, url: 'https://files.example/a.iso' } }");
    lab.rejects_at("storage").says("local-lvm");
}

#[test]
fn all_findings_come_in_one_run() {
    let lab =
        Lab::with(vm(&[&NIC.replace("vmbr0", "vmbr9"), &DISK.replace("local-lvm", "ceph")]) + "  db: { node: pve9 }");
    lab.rejects_at("vmbr9").says(&lab.place_of("ceph")).says(&lab.place_of("pve9"));
}

#[test]
fn a_clone_source_must_be_unambiguous() {
    let lab = Lab::with(vm(&["clone: { name: golden }"]));
    lab.add_template("shared", "");
    lab.create_vm(9001, "name=golden template=1");
    lab.hook("cluster", json!({ "listing": "refresh" }));
    lab.rejects_at("clone").says("9000").says("9001");
}

#[test]
fn space_is_counted_over_the_whole_plan() {
    let lab = Lab::with(block("vm", "node", &["count: 2", "disks: { scsi0: { storage: shared, size: 8G } }"]));
    lab.hook("cluster", json!({ "capacity": { "shared": 10u64 << 30 } }));
    lab.rejects_at("disks").says("shared");
    lab.edit("count: 2", "count: 1");
    lab.converge();
    assert_eq!(lab.volumes().len(), 1);
}

#[test]
fn a_mac_or_an_address_cannot_be_used_twice() {
    let lab = Lab::new();
    for (key, value) in [("mac", "BC:24:11:00:00:01"), ("ip", "192.0.2.20/24")] {
        let nic = format!("networks: {{ net0: {{ bridge: vmbr0, {key}: '{value}' }} }}");
        lab.manifest(block("vm", "node", &["count: 2", DISK, &nic]));
        lab.rejects_at("networks").says("vm.node[0]").says("vm.node[1]");
    }
}

#[test]
fn a_root_only_option_is_refused_for_a_token_and_works_with_roots_password() {
    let lab = Lab::with(vm(&["devices: { hostpci0: { host: '0000:01:00.0' } }"]));
    lab.rejects_at("hostpci0").says("mapping");
    lab.add_ostemplate();
    lab.manifest(container(&[
        "disks:",
        "  rootfs: { storage: local-lvm, size: 4G }",
        "  mp0: { volume: /srv, mp: /srv }",
    ]));
    lab.rejects_at("mp0").says("root@pam");

    lab.unset_env("PXCTL_TOKEN");
    lab.set_env("PXCTL_USERNAME", "root@pam");
    lab.set_env("PXCTL_PASSWORD", "sandbox");
    lab.converge();
    assert_eq!(lab.volume(110, "mp0"), "/srv");
}

#[test]
fn an_option_that_this_version_lacks_is_refused() {
    let manifest = vm(&["allow_ksm: false"]);
    let old = Lab::on(8);
    old.manifest(&manifest);
    old.rejects_at("allow_ksm").says("9.1");
    assert_eq!(Lab::applied(manifest).config(104, "allow-ksm"), "0");
}

#[test]
fn each_missing_privilege_is_named_with_its_path() {
    let lab = tenant(vm(&["pool: team", DISK, NIC]), &POOL_RIGHTS[..1]);
    let run = lab.apply("");
    run.exits(1).writes_nothing().says("Datastore.AllocateSpace").says("/storage/local-lvm");
    run.says("SDN.Use").says("/sdn/zones/localnetwork/vmbr0");
}

#[test]
fn a_token_without_rights_is_told_so_and_not_that_things_are_missing() {
    let lab = tenant(vm(&["clone: { vmid: 9000 }"]), &[]);
    lab.add_template("local-lvm", "");
    lab.apply("").exits(1).writes_nothing().says("VM.Clone").says("/vms/9000").never_says("does not exist");
}

#[test]
fn an_auditor_can_plan_a_settled_stack() {
    let lab = Lab::applied(vm(&[DISK, NIC]));
    lab.set_env("PXCTL_TOKEN", &lab.token_with(&[("/", "PVEAuditor")]));
    lab.assert_settled();
}

#[test]
fn rights_on_one_pool_are_enough_for_the_whole_job() {
    let manifest = "
        file:
          image: { node: pve1, storage: local, content: import, url: 'URL' }
        vm:
          golden:
            vmid: 9000
            node: pve1
            pool: team
            template: true
            disks: { scsi0: { storage: local-lvm, size: 1G, import_from: '${file.image.volid}' } }
            networks: { net0: { bridge: vmbr0 } }
          node:
            count: 2
            node: [pve1, pve2]
            pool: team
            clone: { vmid: 9000 }
            cores: 1
            cloud_init: { user_data: '#cloud-config' }";
    let grants = [POOL_RIGHTS.as_slice(), &[("/storage/local", "PVEDatastoreAdmin")]].concat();
    let lab = tenant(manifest.replace("URL", &publish("os.raw", &[7; 4096])), &grants);
    lab.create_vm(100, "name=hidden");
    lab.converge().leaves_alone(100);
    assert_eq!(lab.dump()["pools"]["team"]["guests"].as_array().unwrap().len(), 3);

    lab.edit("cores: 1", "cores: 2");
    lab.converge_with("--restart vm.node");
    lab.pxctl("destroy --yes").succeeds();
    assert_eq!(lab.vmids(), [100]);
    assert!(lab.files().is_empty() && lab.volumes().is_empty());
}

#[test]
fn joining_a_pool_takes_the_right_to_see_its_members() {
    let lab = Lab::applied(vm(&["cores: 1"]));
    lab.admin("POST /pools poolid=team");
    lab.admin("PUT /pools poolid=team vms=104");
    lab.admin("POST /access/roles roleid=Narrow privs=VM.Audit,VM.Allocate,VM.Config.Options,Pool.Allocate");
    lab.set_env("PXCTL_TOKEN", &lab.token_with(&[("/", "Narrow")]));
    lab.edit("cores: 1", "cores: 1\n    pool: team");
    lab.rejects_at("pool: team").says("Pool.Audit");
    // Nor is a collision said to overwrite the pool that the guest is in.
    lab.lose_state();
    lab.rejects_at("pool: team").says("Pool.Audit");
}
