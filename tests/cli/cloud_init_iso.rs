//! Where the cloud-init ISO is kept, what it takes from the node, and when its instance ID changes.

use crate::support::*;

const STATIC: &str = "networks: { net0: { bridge: vmbr0, ip: 192.0.2.20/24, gw: 192.0.2.1 } }";
const DATA: &str = "cloud_init: { user_data: '#cloud-config one' }";
const SHARED_DISK: &str = "disks: { scsi0: { storage: shared, size: 8G } }";

/// The storage and the file name, which holds the instance ID.
fn iso(lab: &Lab) -> (String, String) {
    let volume = lab.volume(104, "ide2");
    assert_eq!(lab.files(), [volume.as_str()]);
    let (storage, name) = volume.split_once(":iso/").unwrap();
    (storage.to_owned(), name.to_owned())
}

fn content(lab: &Lab) -> String {
    String::from_utf8_lossy(&lab.iso(&lab.node(104), &lab.volume(104, "ide2"))).into_owned()
}

#[test]
fn it_is_on_shared_storage_when_the_disks_are() {
    for (disks, storage) in [(DISK, "local"), (SHARED_DISK, "shared"), ("clone: { vmid: 9000 }", "shared")] {
        let lab = Lab::with(vm(&[disks, DATA]));
        lab.add_template("shared", "");
        lab.converge();
        assert_eq!(iso(&lab).0, storage);
    }
}

#[test]
fn disks_on_shared_block_storage_get_it_on_a_shared_file_storage() {
    let lab = Lab::with(vm(&[&SHARED_DISK.replace("shared", "ceph"), DATA]));
    lab.admin("POST /storage storage=ceph type=rbd content=images");
    lab.converge();
    assert_eq!(iso(&lab).0, "shared");
    lab.admin("POST /nodes/pve1/qemu/104/migrate target=pve2 online=1");
}

#[test]
fn it_follows_the_disks_or_ha_to_shared_storage_with_the_same_instance_id() {
    for (old, new) in [("local-lvm", "shared"), ("node: pve1", "node: pve1\n    ha: true")] {
        let lab = Lab::applied(vm(&[DISK, STATIC, DATA]));
        let (_, name) = iso(&lab);
        lab.edit(old, new);
        lab.plan().impact("vm.web", "cloud_init.iso_storage", "live");
        lab.converge().disturbs_nothing();
        assert_eq!(iso(&lab), ("shared".to_owned(), name));
        assert!(!lab.plan().has_note("vm.web", "restart"));
    }
}

#[test]
fn an_iso_that_would_break_ha_is_refused() {
    let lab = Lab::with(vm(&[SHARED_DISK, "ha: true", &DATA.replace(" }", ", iso_storage: local }")]));
    lab.rejects_at("iso_storage").says("HA cannot start it on another node");
    lab.edit(", iso_storage: local", "");
    lab.admin("PUT /storage/shared content=images");
    lab.rejects_at("cloud_init");

    lab.edit("ha: true", "ha: false");
    lab.converge();
    lab.edit("ha: false", "ha: true");
    lab.rejects_at("cloud_init");
}

#[test]
fn one_that_is_in_place_stays_until_its_data_changes() {
    let lab = Lab::applied(vm(&[SHARED_DISK, STATIC, &DATA.replace(" }", ", iso_storage: local }")]));
    lab.edit(", iso_storage: local", "");
    lab.converge().writes_nothing();
    lab.edit("one", "two");
    lab.converge();
    assert_eq!(iso(&lab).0, "shared");
}

#[test]
fn it_has_the_nodes_dns_settings_unless_the_vm_has_its_own() {
    let lab = Lab::with(vm(&[DISK, STATIC, DATA]));
    lab.admin("PUT /nodes/pve1/dns search=one.example dns1=192.0.2.51 dns2=192.0.2.52");
    lab.converge();
    assert!(["one.example", "192.0.2.51", "192.0.2.52"].iter().all(|text| content(&lab).contains(text)));

    lab.edit("user_data", "nameservers: [192.0.2.99], user_data");
    lab.converge();
    let content = content(&lab);
    assert!(content.contains("192.0.2.99") && content.contains("one.example") && !content.contains("192.0.2.51"));
}

#[test]
fn neither_the_nodes_dns_nor_a_migration_changes_the_instance_id() {
    let lab = Lab::applied(vm(&[DISK, STATIC, DATA]));
    let before = iso(&lab);
    lab.admin("PUT /nodes/pve1/dns search=one.example dns1=192.0.2.51");
    lab.admin("PUT /nodes/pve2/dns search=two.example dns1=192.0.2.52");
    lab.converge().writes_nothing();

    lab.edit("pve1", "pve2");
    assert_eq!(lab.converge_with("--restart 104").events_of(104), ["migrate"]);
    assert_eq!(iso(&lab), before);
    let id = before.1.trim_start_matches("pxctl-seed-").trim_end_matches(".iso");
    assert!(content(&lab).contains(&format!("\"instance-id\": \"{id}\"")) && content(&lab).contains("192.0.2.52"));
}

#[test]
fn a_token_that_cannot_read_the_nodes_dns_has_to_state_servers() {
    let lab = Lab::with(vm(&[DISK, STATIC, DATA]));
    let grants = [("/vms", "Administrator"), ("/storage", "Administrator"), ("/sdn", "Administrator")];
    lab.set_env("PXCTL_TOKEN", &lab.token_with(&grants));
    lab.rejects_at("cloud_init").says("Sys.Audit on /nodes/pve1");
    lab.edit("user_data", "nameservers: [192.0.2.99], user_data");
    lab.converge();
    assert!(content(&lab).contains("192.0.2.99"));
}
