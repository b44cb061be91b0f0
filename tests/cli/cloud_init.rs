//! Proxmox's own cloud-init options, and raw user data on a NoCloud ISO.

use std::process::Command;

use percent_encoding::percent_decode_str;

use crate::support::*;

const STATIC: &str = "networks: { net0: { bridge: vmbr0, ip: 192.0.2.20/24, gw: 192.0.2.1 } }";

fn with_user_data(more: &[&str]) -> String {
    vm(&[&[DISK, STATIC, "cloud_init:", r##"  user_data: "#cloud-config\npackages: [nginx]\n""##], more].concat())
}

/// The one seed on the cluster, which must be in the VM's drive.
#[track_caller]
fn seed(lab: &Lab) -> String {
    let files = lab.files();
    assert_eq!(files.len(), 1, "{files:?}");
    assert!(lab.guest(104)["config"].to_string().contains(&files[0]), "{files:?} is not attached");
    files[0].clone()
}

/// Asks `isoinfo`, from Debian's genisoimage, about the seed.
fn isoinfo(lab: &Lab, arguments: &str) -> String {
    lab.write("seed.iso", lab.iso(&lab.node(104), &seed(lab)));
    let output =
        Command::new("isoinfo").arg("-i").arg(lab.path("seed.iso")).args(arguments.split(' ')).output().unwrap();
    assert!(output.status.success(), "{output:?}");
    String::from_utf8(output.stdout).unwrap()
}

#[test]
fn proxmoxs_options_get_a_drive_and_settle() {
    let key = "ssh-rsa AAAAB3NzaC1yc2EAAAADAQABAAAAgQDB/T/rPJJQt5dKm1KLaWNjIaRhtV71W3vq/YCamp6SW3mmNC+g/biylNl/xhA9kgib\
        JfpeA59SqOipX2TWWJwfeEQGZULsOACNMx39OyckFjF2lOL+hgOXt3QwY3i1Q32KdVYi1tegtIywSPJ5gpyqZSr4maPh8WvcRcyOJl87NQ== cardno:1 me@example.net";
    let options = r#"cloud_init: { user: ops, ssh_keys: ['${file("ops.pub")}'], nameservers: [192.0.2.1, 192.0.2.2] }"#;
    for major in [8, 9] {
        let lab = Lab::on(major);
        lab.write("ops.pub", format!("{key}\n"));
        lab.manifest(vm(&[DISK, STATIC, options]));
        lab.converge();
        assert_eq!(percent_decode_str(&lab.config(104, "sshkeys")).decode_utf8().unwrap().trim(), key);
        assert_eq!([lab.config(104, "ciuser"), lab.config(104, "nameserver")], ["ops", "192.0.2.1 192.0.2.2"]);
        assert_eq!(["ip", "gw"].map(|key| lab.property(104, "ipconfig0", key)), ["192.0.2.20/24", "192.0.2.1"]);
        assert_eq!(lab.volume(104, "ide2"), "local-lvm:vm-104-cloudinit");
    }
}

#[test]
fn changing_or_dropping_cloud_init_never_rebuilds_the_vm() {
    let lab = Lab::applied(vm(&[DISK, "cloud_init: { user: ops }"]));
    lab.edit("ops", "admin");
    lab.plan().is(&["update vm.web"]);
    lab.converge().disturbs_nothing();
    assert_eq!(lab.config(104, "ciuser"), "admin");
    lab.manifest(vm(&[DISK]));
    lab.converge().disturbs_nothing();
    assert_eq!(lab.config(104, "ciuser"), "");
}

#[test]
fn a_clone_uses_the_drive_of_its_template() {
    let lab = Lab::with(vm(&["clone: { vmid: 9000 }", "cloud_init: { user: ops }"]));
    lab.add_template("local-lvm", "ide0=local-lvm:cloudinit");
    lab.converge();
    assert_eq!([lab.volume(104, "ide0"), lab.config(104, "ide2")], ["local-lvm:vm-104-cloudinit", ""]);
}

#[test]
fn an_independent_reader_sees_a_nocloud_seed() {
    if !is_installed("isoinfo") {
        return;
    }
    let lab = Lab::applied(with_user_data(&["  vendor_data: '#cloud-config'"]));
    assert!(isoinfo(&lab, "-d").to_lowercase().lines().any(|line| line.trim() == "volume id: cidata"));
    let listing = isoinfo(&lab, "-J -f");
    let mut names: Vec<_> = listing.lines().collect();
    names.sort_unstable();
    assert_eq!(names, ["/meta-data", "/network-config", "/user-data", "/vendor-data"]);
    assert_eq!(isoinfo(&lab, "-J -x /user-data"), "#cloud-config\npackages: [nginx]\n");
    assert!(isoinfo(&lab, "-J -x /meta-data").contains("instance-id"));
    assert!(isoinfo(&lab, "-J -x /network-config").contains("192.0.2.20"));
}

#[test]
fn edited_user_data_swaps_the_seed_and_destroying_cleans_it_up() {
    let lab = Lab::applied(with_user_data(&[]));
    let first = lab.iso("pve1", &seed(&lab));
    lab.edit("nginx", "caddy");
    lab.plan().is(&["update vm.web"]).needs("vm.web", &[]);
    lab.converge().disturbs_nothing();
    assert!(lab.iso("pve1", &seed(&lab)) != first);
    lab.pxctl("destroy --yes").succeeds();
    assert!(lab.files().is_empty());
}

#[test]
fn dropped_user_data_takes_its_seed_along() {
    let lab = Lab::applied(with_user_data(&[]));
    lab.manifest(vm(&[DISK, STATIC]));
    assert!(!lab.converge_with("--restart 104").events_of(104).contains(&"destroy"));
    assert!(lab.files().is_empty());
}

#[test]
fn raw_user_data_takes_the_place_of_a_templates_drive() {
    let lab = Lab::with(with_user_data(&["clone: { vmid: 9000 }"]));
    lab.add_template("local-lvm", "ide2=local-lvm:cloudinit");
    lab.converge();
    seed(&lab);
    assert!(!lab.guest(104)["config"].to_string().contains("vm-104-cloudinit"));
}

#[test]
fn a_seed_on_local_storage_follows_a_migration() {
    let lab = Lab::applied(with_user_data(&[]));
    lab.edit("pve1", "pve2");
    assert_eq!(lab.converge().events_of(104), ["migrate"]);
    seed(&lab);
    assert_eq!(lab.dump()["files"][0]["node"], "pve2");
}

#[test]
fn a_kill_during_a_swap_leaves_no_stray_seed() {
    let lab = Lab::applied(with_user_data(&[]));
    lab.edit("nginx", "caddy");
    lab.start_apply("").until(&lab.hold("POST /upload$", "after")).kill();
    lab.edit("caddy", "apache2");
    lab.converge();
    seed(&lab);
}

#[test]
fn user_data_is_neither_shown_nor_stored() {
    let lab =
        Lab::with(vm(&[DISK, "cloud_init: { user_data: '${var.data}' }"]) + "variables: { data: { type: string } }");
    lab.set_env("PXCTL_VAR_data", "#cloud-config\npassword: hunter2\n");
    lab.plan_with("--out saved.plan").is(&["create vm.web"]);
    lab.converge_with("-v");
    seed(&lab);
    lab.assert_never_leaked("hunter2");
}
