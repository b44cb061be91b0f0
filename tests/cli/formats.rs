//! A value whose shape Proxmox refuses is refused first. A replacement would otherwise destroy, and then fail to create.

use crate::support::*;

const KEY: &str = "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIAABAgMEBQYHCAkKCwwNDg8QERITFBUWFxgZGhscHR4f";

/// A guest that can be made, but for `value` as that attribute.
fn guest_with(kind: &str, attribute: &Attribute, value: &str) -> Value {
    let disk = json!({ "storage": "local-lvm", "size": 1 });
    let mut guest = json!({ "node": "pve1", "state": "stopped" });
    if kind == "container" {
        (guest["ostemplate"], guest["disks"]) = (json!(OSTEMPLATE), json!({ "rootfs": disk }));
    }
    let parent = attribute.parent(&mut guest);
    match attribute.path.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        ["disks", _, "volume" | "cdrom"] => *parent = json!({}),
        ["disks", _, _] => *parent = disk,
        ["networks", _, _] => *parent = json!({ "bridge": "vmbr0" }),
        [_, "rules[]", _] => *parent = json!({ "type": "in", "action": "ACCEPT" }),
        _ => {}
    }
    *attribute.place(&mut guest) = json!(value);
    json!({ kind: { "odd": guest } })
}

#[test]
fn nonsense_in_any_text_of_a_guest_is_refused_before_a_write_or_else_accepted() {
    for kind in ["vm", "container"] {
        let lab = Lab::new();
        lab.add_ostemplate();
        let attributes: Vec<_> = attributes_of(kind).into_iter().filter(|attribute| attribute.ty == "text").collect();
        assert!(attributes.len() > 30);
        for attribute in attributes {
            lab.manifest(guest_with(kind, &attribute, "not valid!").to_string());
            let run = lab.apply("");
            if lab.vmids().is_empty() {
                run.exits(1).writes_nothing().says("cluster.yaml:");
            } else {
                run.succeeds();
                lab.assert_settled();
                lab.pxctl("destroy --yes").succeeds();
            }
        }
    }
}

#[test]
fn a_file_without_its_storage_is_refused_at_its_place() {
    let lab = Lab::new();
    for (manifest, hint) in [
        (vm(&["disks: { ide2: { cdrom: debian.iso } }"]), "STORAGE:iso/NAME"),
        (vm(&["disks: { scsi0: { storage: local-lvm, import_from: debian.qcow2 } }"]), "STORAGE:NAME"),
        (container(&[ROOTFS]).replace(OSTEMPLATE, "debian.tar.zst"), "STORAGE:vztmpl/NAME"),
    ] {
        lab.manifest(manifest);
        lab.rejects_at("debian.").says(hint);
    }
}

#[test]
fn a_key_that_was_cut_short_does_not_cost_the_guest_that_it_was_to_replace() {
    let lab = Lab::applied(container(&[ROOTFS, &format!("ssh_keys: ['no-pty {KEY} ops@example.net']")]));
    for cut in [&KEY[..KEY.len() - 4], &KEY[..KEY.len() - 1], "ssh-rsa AAAA", &KEY[12..], "~/.ssh/id_ed25519.pub"] {
        lab.manifest(container(&[ROOTFS, &format!("ssh_keys: ['{cut}']")]));
        lab.apply("--replace 110 --allow-destroy 110").exits(1).writes_nothing().says("a whole OpenSSH public key");
    }
    assert_eq!(lab.status(110), "running");
}

#[test]
fn a_value_that_clashes_with_what_the_vm_has_is_refused_at_its_place() {
    let lab = Lab::with(vm(&["networks: { net0: { bridge: vmbr0, gw: 192.0.2.1 } }"]));
    lab.rejects_at("gw:").says("`gw` without `ip`");
    lab.edit("gw:", "ip: 192.0.2.9/24, gw:");
    lab.converge();
    lab.edit("ip: 192.0.2.9/24, ", "");
    lab.rejects_at("gw:").says("`gw` without `ip`");

    lab.manifest(vm(&["balloon: 1G"]));
    lab.rejects_at("balloon").says("more than its `memory`");
    lab.manifest(vm(&["memory: 4G", NIC]));
    lab.converge();
    lab.configure(104, "balloon=3072");
    lab.edit("4G", "2G");
    lab.rejects_at("memory").says("more than its `memory`");
}

#[test]
fn a_range_of_vlans_is_refused_on_a_container_and_taken_on_a_vm() {
    let nic = "networks: { net0: { bridge: vmbr0, trunks: [10-20] } }";
    Lab::with(container(&[ROOTFS, nic])).rejects_at("trunks").says("takes no range");
    assert_eq!(Lab::applied(vm(&[nic])).property(104, "net0", "trunks"), "10-20");
}
