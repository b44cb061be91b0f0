//! What is in use stays: by a snapshot too, by whoever came to use it since the plan, and while nobody can tell.

use crate::support::*;

const REST: &str = "pool: { rest: {} }\n";
const VOLUME: &str = "volume: { data: { node: pve1, storage: shared, vmid: 999, size: 1G, format: qcow2 } }\n";
const VOLID: &str = "shared:999/vm-999-data.qcow2";
const ISO: &str = "file: { a: { node: pve1, storage: shared, content: iso, url: 'https://files.example/a.iso' } }\n";

#[test]
fn a_snapshot_holds_on_to_what_it_names() {
    for (block, option, value) in [
        (ISO, "ide0", "shared:iso/a.iso,media=cdrom"),
        (VOLUME, "scsi1", VOLID),
        ("interface: { vmbr1: { node: pve1, type: bridge } }", "net1", "virtio,bridge=vmbr1"),
        ("mapping: { stick: { type: usb, map: [{ node: pve1, id: '1234:5678' }] } }", "usb0", "mapping=stick"),
    ] {
        let lab = Lab::applied(format!("{REST}{block}"));
        lab.create_vm(300, &format!("{option}={value}"));
        lab.admin("POST /nodes/pve1/qemu/300/snapshot snapname=before");
        lab.configure(300, &format!("delete={option}"));
        lab.manifest(REST);
        lab.refuses("--allow-destroy cluster").says("in use by snapshot before of VMID 300");
        lab.delete(300);
        lab.converge_with("--allow-destroy cluster");
    }
}

#[test]
fn a_cloud_init_iso_stays_for_as_long_as_a_snapshot_names_it() {
    let lab = Lab::applied(vm(&["state: stopped", DISK, "cloud_init: { user_data: '#cloud-config a' }"]));
    lab.admin("POST /nodes/pve1/qemu/104/snapshot snapname=before");
    lab.edit("config a", "config b");
    lab.converge();
    assert_eq!(lab.files().len(), 2);
    lab.manifest(NOTHING);
    lab.converge_with("--allow-destroy 104");
    assert!(lab.files().is_empty());
}

#[test]
fn only_dropping_the_very_attribute_lets_go() {
    let user = |disks: &str, nics: &str| {
        format!("  b: {{ vmid: 402, node: pve1, state: stopped, disks: {{ {disks} }}, networks: {{ {nics} }} }}\n")
    };
    let owner = format!("vm:\n  a: {{ vmid: 401, node: pve1, state: stopped, {DISK} }}\n");
    let lab = Lab::applied(owner + &user("scsi0: { storage: local-lvm, size: 1G }", "net0: { bridge: vmbr0 }"));
    lab.configure(402, "scsi1=local-lvm:vm-401-disk-0");
    lab.manifest(format!("vm:\n{}", user("", "")));
    lab.refuses("--allow-destroy 401").says("vm-401-disk-0 is in use by VMID 402");
}

#[test]
fn a_detached_disk_still_holds_its_storage() {
    let disk = "disks: { scsi0: { storage: tank, size: 1G } }";
    let lab = Lab::applied(vm(&["state: stopped", disk]) + "storage: { tank: { type: dir, path: /tank } }");
    lab.manifest(vm(&["state: stopped"]));
    lab.refuses("").says("tank is in use by VMID 104");
    lab.manifest(vm(&["state: stopped", "lifecycle: { removed_disks: delete }"]));
    lab.needs_consent(&["--allow-destroy 104"]);
}

#[test]
fn a_pool_that_a_backup_job_selects_is_in_use_and_one_with_guests_can_be_edited() {
    let lab = Lab::applied(format!("role: {{ Keep: {{}} }}\n{}", "pool: { team: { storages: [local] } }"));
    lab.create_vm(300, "pool=team");
    lab.edit("storages: [local]", "storages: [local], comment: Ours");
    lab.converge();
    lab.delete(300);
    lab.admin("POST /cluster/backup id=theirs schedule=daily pool=team");
    lab.manifest("role: { Keep: {} }");
    lab.refuses("").says("in use by backup_job theirs");
}

#[test]
fn a_user_that_came_since_the_plan_is_seen_right_before_the_delete() {
    let guest = format!("vm: {{ a: {{ vmid: 401, node: pve1, state: stopped, {DISK} }} }}");
    let tank = "storage: { a: { name: tank, type: dir, path: /tank } }";
    for (block, address, meanwhile) in [
        (guest.as_str(), "vm.a", "PUT /nodes/pve1/qemu/300/config scsi1=local-lvm:vm-401-disk-0"),
        (ISO, "file.a", "PUT /nodes/pve1/qemu/300/config ide0=shared:iso/a.iso,media=cdrom"),
        (tank, "storage.a", "PUT /nodes/pve1/qemu/300/config scsi1=tank:1"),
        (
            "firewall_alias: { a: { name: office, cidr: 192.0.2.1 } }",
            "firewall_alias.a",
            "POST /nodes/pve1/qemu/300/firewall/rules type=in action=DROP source=office",
        ),
    ] {
        // An earlier delete of the same run has read every guest already.
        let earlier = format!(
            "mapping: {{ m1: {{ depends_on: [{address}], type: usb, map: [{{ node: pve1, id: '1234:5678' }}] }} }}"
        );
        let lab = Lab::applied(format!("{REST}{block}\n{earlier}"));
        lab.create_vm(300, "");
        lab.manifest(REST);
        let hold = lab.hold("DELETE /usb/m1$", "after");
        let apply = lab.start_apply("--allow-destroy cluster").until(&hold);
        lab.admin(meanwhile);
        hold.release();
        let run = apply.finish();
        assert_eq!(run.exits(3).says("still in use by VMID 300").writes().len(), 1, "{run}");
    }
}

#[test]
fn a_storage_that_cannot_be_read_defers_what_is_on_it() {
    for message in [
        "unable to activate storage 'shared' - directory '/mnt/pve/shared' does not exist or is unreachable",
        "storage 'shared' is not online",
        "storage 'shared' is disabled",
    ] {
        let lab = Lab::applied(format!("{REST}{VOLUME}{ISO}"));
        let rule = json!({ "effect": "status", "status": 500, "message": message, "times": 0 });
        let _fault = lab.fault("GET /storage/shared/content", rule);
        lab.plan().is(&["deferred volume.data", "deferred file.a"]);
        lab.manifest(REST);
        lab.apply("--allow-destroy cluster").exits(4).writes_nothing();
        lab.pxctl("state list").says("volume.data").says("file.a");
    }
}

#[test]
fn guests_that_the_token_cannot_see_might_be_users() {
    let lab = Lab::applied(format!("{REST}{ISO}"));
    lab.create_vm(300, "ide0=shared:iso/a.iso,media=cdrom");
    let token = lab.token_with(&[("/storage", "PVEDatastoreAdmin"), ("/pool", "PVEAuditor")]);
    lab.set_env("PXCTL_TOKEN", &token);
    lab.manifest(REST);
    lab.refuses("").says("VM.Audit on /vms").says("--allow-destroy file.a");
}

#[test]
fn a_disk_that_its_own_guests_snapshot_has_is_not_deleted() {
    let lifecycle = "lifecycle: { removed_disks: delete }";
    let lab = Lab::applied(vm(&["state: stopped", DISK, lifecycle]));
    lab.admin("POST /nodes/pve1/qemu/104/snapshot snapname=before");
    lab.manifest(vm(&["state: stopped", lifecycle]));
    lab.refuses("--allow-destroy 104").says("in use by snapshot before of VMID 104");
    lab.manifest(vm(&["state: stopped"]));
    lab.converge();
    assert_eq!(lab.volumes().len(), 1);
}

#[test]
fn a_guests_own_set_holds_an_alias_and_its_place_for_memory_a_storage() {
    for (block, uses) in [
        (
            "firewall_alias: { office: { cidr: 192.0.2.1 } }",
            &[
                "POST /nodes/pve1/qemu/300/firewall/ipset name=own",
                "POST /nodes/pve1/qemu/300/firewall/ipset/own cidr=dc/office",
            ][..],
        ),
        ("storage: { tank: { type: dir, path: /tank } }", &["PUT /nodes/pve1/qemu/300/config vmstatestorage=tank"]),
    ] {
        let lab = Lab::applied(format!("{REST}{block}"));
        lab.create_vm(300, "");
        uses.iter().for_each(|request| _ = lab.admin(request));
        lab.manifest(REST);
        lab.refuses("").says("in use by VMID 300");
    }
}
