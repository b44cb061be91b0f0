//! A user, a password and keys beside raw cloud-init data, and snippets.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use sha_crypt::{PasswordVerifier, ShaCrypt};

use crate::support::*;

const KEY: &str = "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIOMqqnkVzrm0SdG6UOoqKLsabgH5C9okWi0dh2l9GKJl ops@example.net";
const DATA: &str = r##"user_data: "#cloud-config\nruncmd: [echo grüß]\n""##;

fn with(settings: &str, more: &[&str]) -> String {
    vm(&[&[DISK, &format!("cloud_init: {{ {settings} }}")], more].concat())
}

/// The ISO's name holds the instance ID.
fn iso(lab: &Lab) -> String {
    lab.volume(104, "ide2")
}

fn image(lab: &Lab) -> String {
    String::from_utf8_lossy(&lab.iso(&lab.node(104), &iso(lab))).into_owned()
}

fn parts(lab: &Lab) -> Vec<String> {
    parts_of(lab, 104)
}

/// The decoded parts of a VM's user data.
pub fn parts_of(lab: &Lab, vmid: u32) -> Vec<String> {
    let image = lab.iso(&lab.node(vmid), &lab.volume(vmid, "ide2"));
    let decode = |part: &str| {
        let encoded = part.split("\n--").next().unwrap().replace('\n', "");
        String::from_utf8(BASE64_STANDARD.decode(encoded).unwrap()).unwrap()
    };
    String::from_utf8_lossy(&image).split("Content-Transfer-Encoding: base64\n\n").skip(1).map(decode).collect()
}

fn account(lab: &Lab) -> Value {
    serde_json::from_str(parts(lab).last().unwrap().strip_prefix("#cloud-config\n").unwrap()).unwrap()
}

#[test]
fn the_account_is_a_second_part_with_a_hashed_password() {
    let password = "${ephemeral.env.ops.value}";
    let lab = Lab::with(with(&format!("{DATA}, user: ops, password: '{password}', ssh_keys: ['{KEY}']"), &[]));
    lab.manifest(lab.read("cluster.yaml") + "ephemeral: { env: { ops: { name: OPS } } }");
    lab.set_env("OPS", "hünter22");
    crate::doctor::follow_advice(&lab);
    lab.converge();
    assert_eq!(parts(&lab)[0], "#cloud-config\nruncmd: [echo grüß]\n");
    let account = account(&lab);
    assert_eq!((&account["user"]["name"], &account["ssh_authorized_keys"]), (&json!("ops"), &json!([KEY])));
    ShaCrypt::SHA512.verify_password("hünter22".as_bytes(), account["password"].as_str().unwrap()).unwrap();
    lab.assert_never_leaked("hünter22");
    lab.pxctl("export").succeeds().says("user: ops").says("cloud_init.password").says("cloud_init.user_data");
}

#[test]
fn beside_vendor_data_it_is_all_of_the_user_data() {
    let lab =
        Lab::applied(with("vendor_data: '#!/bin/vendor', user: root, password: $6$salt$hash, upgrade: false", &[]));
    let image = image(&lab);
    for text in ["#!/bin/vendor", "\"$6$salt$hash\"", "\"disable_root\": false", "\"package_upgrade\": false"] {
        assert!(image.contains(text), "{text}");
    }
    assert!(!image.contains("multipart"));
}

#[test]
fn the_iso_changes_with_the_declared_account_and_with_nothing_else() {
    let lab = Lab::applied(with(&format!("{DATA}, user: ops, password: first-one"), &["cores: 1"]));
    let mut names = vec![iso(&lab)];
    lab.edit("cores: 1", "cores: 2");
    lab.configure(104, "ciuser=other");
    lab.converge();
    lab.edit("pve1", "pve2");
    lab.converge();
    assert_eq!(iso(&lab), names[0]);
    for (old, new) in [("ops", "admin"), ("first-one", "second-one"), (", user: admin", "")] {
        lab.edit(old, new);
        lab.converge().disturbs_nothing();
        assert!(!names.contains(&iso(&lab)), "{old}");
        assert_eq!(lab.files(), [iso(&lab)]);
        names.push(iso(&lab));
    }
    assert!(account(&lab)["user"].is_null());
}

#[test]
fn an_inherited_account_stays_off_the_iso() {
    let lab = Lab::with(vm(&["clone: { vmid: 9000 }", &format!("cloud_init: {{ {DATA} }}")]));
    lab.add_template("local-lvm", "ciuser=golden");
    lab.converge();
    assert!(image(&lab).contains("echo grüß") && !image(&lab).contains("golden"));
}

#[test]
fn a_drain_takes_the_account_along() {
    let lab =
        Lab::applied(with(&format!("{DATA}, user: ops, password: hunter22"), &[]).replace("node: pve1", "cores: 1"));
    let (node, before) = (lab.node(104), iso(&lab));
    lab.pxctl(&format!("drain {node} --yes")).succeeds();
    assert_ne!(lab.node(104), node);
    assert_eq!((iso(&lab), &account(&lab)["user"]["name"]), (before, &json!("ops")));
    lab.assert_settled();
}

#[test]
fn only_what_is_ignored_leaves_the_iso_alone() {
    let ignoring = "lifecycle: { ignore_changes: [cloud_init.password, cloud_init.user_data] }";
    let lab = Lab::applied(with(&format!("{DATA}, user: ops, password: first-one"), &[ignoring]));
    lab.edit("first-one", "second-one");
    lab.converge().writes_nothing();

    // Once the option is written, only the record says that the ISO has to follow.
    lab.edit("ops", "admin");
    lab.fault("POST /upload$", json!({ "effect": "status", "status": 500, "message": "disk full" }));
    lab.apply("").exits(1);
    assert_eq!(lab.config(104, "ciuser"), "admin");
    lab.converge();
    assert_eq!(account(&lab)["user"]["name"], "admin");
}

#[test]
fn what_cannot_be_combined_is_refused() {
    for (settings, more, cause) in [
        ("user_data: 'version: v1alpha1', user: ops", "cores: 1", "not for cloud-init"),
        ("user_data: '#cloud-config', user: ops", "ostype: win11", "Windows"),
        ("user_data: '#cloud-config', custom: { vendor: 'local:snippets/v.yaml' }", "cores: 1", "Proxmox's drive"),
        ("custom: { user: 'local:iso/u.yaml' }", "cores: 1", "STORAGE:snippets/NAME"),
        ("custom: { user: 'local-lvm:snippets/u.yaml' }", "cores: 1", "does not take `snippets`"),
    ] {
        Lab::with(with(settings, &[more])).rejects_at("cloud_init").says(cause);
    }
}

#[test]
fn snippets_get_proxmoxs_drive_and_are_managed_one_by_one() {
    for major in [8, 9] {
        let lab = Lab::on(major);
        lab.manifest(with("user: ops, custom: { user: 'local:snippets/u.yaml', meta: 'local:snippets/m.yaml' }", &[]));
        crate::doctor::follow_advice(&lab);
        lab.plan().notes("vm.web", "cloud_init.user has no effect");
        lab.converge();
        assert_eq!(iso(&lab), "local-lvm:vm-104-cloudinit");
        assert_eq!(lab.property(104, "cicustom", "user"), "local:snippets/u.yaml");

        lab.configure(
            104,
            "cicustom=user=local:snippets/u.yaml,meta=local:snippets/m.yaml,vendor=local:snippets/v.yaml",
        );
        lab.manifest(with("user: ops", &[]));
        lab.converge().disturbs_nothing();
        assert_eq!(lab.config(104, "cicustom"), "vendor=local:snippets/v.yaml");
    }
}

const WITH_SNIPPET: &str = "name=web scsi0=local-lvm:8 ide2=local-lvm:cloudinit ciuser=ops start=1 \
                            cicustom=user=local:snippets/u.yaml";

#[test]
fn snippets_are_imported_and_the_older_spelling_still_works() {
    let lab = Lab::new();
    lab.create_vm(104, WITH_SNIPPET);
    lab.run("import vm 104").succeeds();
    let manifest = lab.read("cluster.yaml");
    assert!(manifest.contains("custom:") && !manifest.contains("extra"), "{manifest}");
    lab.converge().writes_nothing();

    let lab = Lab::applied(vm(&[DISK, "extra: { cicustom: 'user=local:snippets/u.yaml' }"]));
    assert_eq!(lab.config(104, "cicustom"), "user=local:snippets/u.yaml");
}

#[test]
fn an_imported_snippet_stands_for_the_raw_data_until_that_changes() {
    for (old, new) in [("grüß", "hello"), ("user: ops", "user: admin")] {
        let lab = Lab::with(with(&format!("{DATA}, user: ops"), &[]));
        lab.create_vm(104, WITH_SNIPPET);
        lab.pxctl("import vm 104").succeeds();
        lab.converge().writes_nothing();
        lab.edit(old, new);
        lab.converge().disturbs_nothing();
        assert_eq!(parts(&lab).len(), 2);
    }
}

#[test]
fn a_clones_snippet_does_not_stand_for_its_raw_data() {
    let lab = Lab::with(vm(&["clone: { vmid: 9000 }"]));
    lab.add_template("local-lvm", "ide2=local-lvm:cloudinit cicustom=user=local:snippets/u.yaml");
    lab.converge();
    lab.manifest(vm(&["clone: { vmid: 9000 }", &format!("cloud_init: {{ {DATA} }}")]));
    lab.converge();
    assert!(image(&lab).contains("echo grüß"));
}
