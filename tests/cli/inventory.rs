//! The cluster's guests as an inventory for Ansible.

use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use crate::support::*;

fn list(lab: &Lab) -> Value {
    lab.run("inventory --list").succeeds().writes_nothing().json()
}

fn host_names(list: &Value) -> Vec<&str> {
    list["_meta"]["hostvars"].as_object().unwrap().keys().map(String::as_str).collect()
}

#[test]
fn every_guest_is_a_host_with_its_address_and_its_groups() {
    let lab = Lab::new();
    lab.admin("POST /pools poolid=web-team");
    lab.add_template("local-lvm", "tags=prod");
    lab.add_ostemplate();
    let nic = "scsi0=local-lvm:8 net0=virtio,bridge=vmbr0";
    lab.create_vm(101, &format!("name=fixed {nic} ipconfig0=ip=192.0.2.11/24 tags=prod;k8s.io pool=web-team"));
    lab.create_vm(102, &format!("name=leased {nic} agent=1 tags=prod"));
    lab.create_vm(103, &format!("name=off {nic} agent=1"));
    lab.create_vm(104, &format!("name=silent {nic} agent=1 ipconfig0=ip6=2001:db8::4/64"));
    lab.create_container(110, "hostname=dns net0=name=eth0,bridge=vmbr0,ip=dhcp");
    lab.hook("guests/104", json!({ "silent_agent": true }));
    [102, 104, 110].into_iter().for_each(|vmid| lab.power(vmid, "start"));

    let list = list(&lab);
    assert_eq!(host_names(&list), ["dns", "fixed", "leased", "off", "silent"]);
    let addresses =
        Value::from_iter(host_names(&list).iter().map(|name| list["_meta"]["hostvars"][name]["ansible_host"].clone()));
    assert_eq!(addresses, json!(["198.51.100.112", "192.0.2.11", "198.51.100.104", null, "2001:db8::4"]));
    assert_eq!(list["all"]["children"], json!(["node_pve1", "pool_web_team", "tag_k8s_io", "tag_prod"]));
    assert_eq!(list["tag_prod"]["hosts"], json!(["fixed", "leased"]));
    assert_eq!(list["pool_web_team"]["hosts"], json!(["fixed"]));
    assert_eq!(list["node_pve1"]["hosts"], json!(host_names(&list)));
    assert_eq!(
        lab.run("inventory --host off").succeeds().json(),
        json!({ "pxctl_vmid": 103, "pxctl_kind": "vm", "pxctl_node": "pve1", "pxctl_running": false })
    );
    assert!(!lab.path(".pxctl").exists());
}

#[test]
fn no_two_guests_become_one_host() {
    let lab = Lab::new();
    for (vmid, options) in [(101, "name=web"), (102, "name=web"), (103, "cores=1"), (104, "name=localhost")] {
        lab.create_vm(vmid, options);
    }
    assert_eq!(host_names(&list(&lab)), ["localhost_104", "vm_103", "web_101", "web_102"]);
}

#[test]
fn a_guest_that_cannot_be_read_is_reported_and_a_sensitive_value_is_left_out() {
    let lab = Lab::with(
        "
        variables: { ip: { sensitive: true, default: 192.0.2.77/24 } }
        vm:
          a: { vmid: 101, node: pve1, agent: { enabled: true }, networks: { net0: { bridge: vmbr0, ip: '${var.ip}' } },
               disks: { scsi0: { storage: local-lvm, size: 8G } } }
          b: { vmid: 102, node: pve2 }",
    );
    lab.converge();
    lab.set_online("pve2", false);
    let run = lab.pxctl("inventory --list");
    run.succeeds().says("vm 102 is left out").says("pve2").never_says("192.0.2.77");
    assert_eq!(host_names(&run.json()), ["a"]);
}

#[test]
fn ansible_reads_the_fleet_of_the_example() {
    if !is_installed("script") || !is_installed("ansible-inventory") {
        return;
    }
    let lab = Lab::new();
    let example = Path::new(env!("CARGO_MANIFEST_DIR")).join("examples/ansible");
    for name in ["fleet.yaml", "inventory.sh", "site.yml"] {
        std::fs::copy(example.join(name), lab.path(name)).unwrap();
    }
    assert_ne!(lab.path("inventory.sh").metadata().unwrap().permissions().mode() & 0o100, 0);
    lab.select("-f fleet.yaml");
    lab.converge();

    lab.set_env("HOME", lab.path("").to_str().unwrap());
    lab.set_env("LC_ALL", "C.UTF-8");
    lab.type_line("ansible-inventory -i inventory.sh --list --output seen.json", &[]).succeeds().never_says("warning");
    let seen: Value = serde_json::from_str(&lab.read("seen.json")).unwrap();
    assert_eq!(seen["tag_web"]["hosts"], json!(["web-1", "web-2", "web-3"]));
    assert_eq!(seen["pool_fleet"]["hosts"], json!(["db", "web-1", "web-2", "web-3"]));
    assert_eq!(seen["node_pve2"]["hosts"].as_array().unwrap().len(), 1);
    assert!(seen["_meta"]["hostvars"]["web-2"]["ansible_host"].to_string().contains("\"192.0.2.62\""));
    // This connects to no host.
    let plays = lab.type_line("ansible-playbook -i inventory.sh --list-hosts site.yml", &[]);
    plays.succeeds().says("hosts (3)").says("hosts (1)");
}
