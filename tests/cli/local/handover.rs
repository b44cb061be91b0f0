//! What `import --from-tfstate` does about provisioners, passwords and local files.

use super::{lab_with, mode};
use crate::support::*;

#[test]
fn the_first_apply_repeats_and_rotates_nothing() {
    let blocks = "
secret: { db: { path: ../db } }
local_file: { env: { path: ../env, content: 'DB=${secret.db.value}' } }
run:
  web_1: { guest: '${vm.web.vmid}', args: [first] }
  web_2: { args: [touch, second] }
  each: { for_each: [a, b], args: [touch, '${each.key}'], triggers: '${secret.db.value}' }";
    let lab = lab_with(vm(&["agent: true"]) + blocks);
    lab.create_vm(104, "agent=1 start=1");
    lab.write("../env", "DB=earlier-zq7k");
    std::fs::set_permissions(lab.path("../env"), std::os::unix::fs::PermissionsExt::from_mode(0o600)).unwrap();
    let resource = |kind: &str, name: &str, instances: Value| json!({ "mode": "managed", "type": kind, "name": name, "instances": instances });
    let resources = [
        resource("proxmox_virtual_environment_vm", "web", json!([{ "attributes": { "id": "104" } }])),
        resource("random_password", "db", json!([{ "attributes": { "result": "earlier-zq7k" } }])),
        resource("local_file", "env", json!([{ "attributes": { "content": "DB=earlier-zq7k" } }])),
        resource("null_resource", "each", json!([{ "index_key": "a" }, { "index_key": "b", "status": "tainted" }])),
    ];
    lab.write("../old.tfstate", json!({ "version": 4, "resources": resources }).to_string());
    for _ in 0..2 {
        lab.pxctl("import --from-tfstate ../old.tfstate").succeeds().says("state rm local_file.env");
    }
    assert_eq!((lab.read("../db").as_str(), mode(&lab, "../db")), ("earlier-zq7k\n", 0o600));
    lab.plan().is(&["create run.each[\"b\"]"]);
    lab.converge().writes_nothing();
    assert_eq!(["a", "b", "second"].map(|name| lab.path(name).exists()), [false, true, false]);
    lab.assert_never_leaked("zq7k");

    lab.converge_with("--replace secret.db --allow-destroy secret.db");
    assert!(lab.path("a").exists());
    assert_eq!(lab.read("../env"), format!("DB={}", lab.read("../db").trim_end()));
}

/// A VM and its command, both just taken over from Terraform.
fn imported_with_command() -> Lab {
    let lab = lab_with(vm(&["agent: true", DISK]) + "run: { web: { guest: '${vm.web.vmid}', args: [first] } }");
    lab.create_vm(104, "agent=1 scsi0=local-lvm:8 start=1");
    let instances = json!([{ "attributes": { "id": "104" } }]);
    let resource = json!({ "mode": "managed", "type": "proxmox_vm_qemu", "name": "web", "instances": instances });
    lab.write("old.tfstate", json!({ "version": 4, "resources": [resource] }).to_string());
    lab.pxctl("import --from-tfstate old.tfstate").succeeds().says("run.web");
    lab
}

#[test]
fn a_guest_that_is_deleted_before_the_first_apply_is_not_made_again_without_its_command() {
    let lab = imported_with_command();
    lab.power(104, "stop");
    lab.delete(104);
    lab.refuses("").says("--replace run.web");
    lab.converge_with("--replace run.web");
    assert_eq!(lab.guest(104)["executed"].as_array().unwrap().len(), 1);
}

#[test]
fn a_guest_that_the_first_apply_replaces_gets_its_command() {
    let lab = imported_with_command();
    lab.converge_with("--replace 104 --allow-destroy 104");
    assert_eq!(lab.guest(104)["executed"].as_array().unwrap().len(), 1);
}
