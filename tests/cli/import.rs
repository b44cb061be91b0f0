//! `import` takes a guest, and adds it to the manifest.

use crate::support::*;

const LEGACY: &str = "name=legacy cores=2 memory=2048 tags=b;a cpu=host,flags=+aes scsi0=local-lvm:8,discard=on \
                      ide0=none,media=cdrom ide2=local-lvm:cloudinit ciuser=ops ipconfig0=ip=dhcp tdf=1 \
                      net0=virtio,bridge=vmbr0,tag=20 boot=order=scsi0 onboot=1 start=1";

/// `after` is `before` with one run of bytes inserted.
#[track_caller]
fn assert_only_added_to(before: &str, after: &str) {
    let shared = before.bytes().zip(after.bytes()).take_while(|(old, new)| old == new).count();
    assert!(after.len() > before.len() && after.as_bytes().ends_with(&before.as_bytes()[shared..]), "{after}");
}

#[test]
fn an_import_writes_only_the_marker_and_the_next_plan_is_empty() {
    for major in [8, 9] {
        let lab = Lab::on(major);
        lab.create_vm(104, LEGACY);
        lab.describe(104, "Costs ${PRICE} %{ a month: \"ask\"\n# Second line");
        lab.add_ostemplate();
        lab.create_container(110, "hostname=dns mp0=local-lvm:1,mp=/data net0=name=eth0,bridge=vmbr0,ip=dhcp");
        for guest in ["vm 104", "container 110"] {
            let run = lab.run(&format!("import {guest}"));
            assert_eq!(run.succeeds().disturbs_nothing().options_written(), ["description"]);
        }
        let manifest = lab.read("cluster.yaml");
        assert!(manifest.contains("legacy:") && manifest.contains("dns:") && !manifest.contains("<!--"), "{manifest}");
        lab.converge().writes_nothing();
    }
}

#[test]
fn the_rest_of_a_manifest_stays_byte_for_byte() {
    let yaml = "# Mine\nvm:\n    db:   {vmid: 101}   # odd  spacing\n\n# Trailing\noutputs: {id: '${vm.db.vmid}'}";
    let hcl = "// Mine\nvm \"db\" {\n\tvmid=101 # odd  spacing\n}\n\n\n/* Trailing */";
    let windows = format!("\u{feff}{}", yaml.replace('\n', "\r\n"));
    for (file, before) in [("cluster.yaml", yaml), ("cluster.yaml", &windows), ("cluster.hcl", hcl)] {
        let lab = Lab::new();
        lab.write(file, before);
        lab.select(&format!("-f {file}"));
        lab.converge();
        lab.create_vm(104, LEGACY);
        lab.describe(104, "Costs ${PRICE} %{ a month");
        lab.pxctl("import vm 104").succeeds();
        assert_only_added_to(before, &lab.read(file));
        lab.assert_settled();
    }
}

#[test]
fn a_guest_that_the_manifest_names_is_bound_to_that_address() {
    let lab = Lab::with(vm(&["cores: 2"]));
    lab.create_vm(104, LEGACY);
    lab.pxctl("import vm 104").succeeds();
    assert_eq!(lab.read("cluster.yaml"), vm(&["cores: 2"]));
    assert_eq!(lab.marker(104, "address").unwrap(), "vm.web");
    lab.assert_settled();
}

#[test]
fn binding_leaves_differences_to_the_next_plan() {
    let lab = Lab::with(vm(&["name: web"]));
    lab.create_vm(104, LEGACY);
    lab.pxctl("import vm 104").succeeds();
    lab.plan().is(&["update vm.web"]).changes("vm.web", "name", "legacy", "web");
}

#[test]
fn the_label_is_the_name_unless_that_is_invalid_or_taken() {
    let lab = Lab::new();
    for (vmid, options, flags, address) in [
        (101, "name=web", "", "vm.web"),
        (102, "name=web", "", "vm.vm_102"),
        (103, "name=web.example.net", "", "vm.vm_103"),
        (104, "", "", "vm.vm_104"),
        (105, "name=web", "--as shop", "vm.shop"),
    ] {
        lab.create_vm(vmid, options);
        lab.run(&format!("import vm {vmid} {flags}")).succeeds();
        assert_eq!(lab.marker(vmid, "address").unwrap(), address);
    }
    lab.assert_settled();
}

#[test]
fn an_imported_leaf_is_released_and_not_reset() {
    let lab = Lab::new();
    lab.create_vm(104, LEGACY);
    lab.run("import vm 104 --as web").succeeds();
    let before = lab.guest(104);
    lab.manifest(vm(&[]));
    lab.converge().writes_nothing();
    assert_eq!(lab.guest(104), before);
}

#[test]
fn a_failed_import_changes_neither_the_cluster_nor_the_manifest() {
    let lab = Lab::applied(vm(&[]));
    lab.create_vm(105, "");
    for arguments in ["vm 999", "container 105", "vm abc", "nonsense 105", "vm 105 --as web", "vm 105 --as a.b"] {
        let run = lab.pxctl(&format!("import {arguments}"));
        run.writes_nothing().check(matches!(run.code, Some(1 | 3)), "expected a failure");
    }
    lab.pxctl("import vm 104").writes_nothing();
    assert_eq!(lab.read("cluster.yaml"), vm(&[]));
}

#[test]
fn another_stacks_guest_is_not_imported() {
    let lab = Lab::applied(format!("stack: production\n{}", vm(&[])));
    lab.cd("other");
    lab.run("import vm 104").writes_nothing().says("production");
    assert!(!lab.path("cluster.yaml").exists());
}

#[test]
fn addresses_without_a_nic_are_carried_in_extra() {
    let lab = Lab::new();
    lab.create_vm(104, &format!("{LEGACY} ipconfig1=ip=192.0.2.9/24,gw=192.0.2.1"));
    lab.run("import vm 104").succeeds();
    lab.converge().writes_nothing();
    lab.edit("192.0.2.9/24", "192.0.2.10/24");
    lab.converge_with("--restart 104");
    assert_eq!(lab.property(104, "ipconfig1", "ip"), "192.0.2.10/24");
    lab.edit("ipconfig1", "ipconfig0");
    lab.rejects_at("ipconfig0").says("networks.net0");
}
