//! The suite, run in the sandbox.

use serde_json::{Value, json};

use crate::cluster::{Cluster, Settings};
use crate::sandbox::{Sandbox, download_of};
use crate::suite;

const EVERYTHING: &[(&str, &str)] = &[
    ("STORAGE", "local-lvm"),
    ("SECOND_STORAGE", "shared"),
    ("FILES", "shared"),
    ("IMAGE", "shared:import/a.qcow2"),
    ("TEMPLATE", "shared:vztmpl/a.tar.zst"),
    // The sandbox only simulates a download.
    ("URL", "https://example.net/a.iso"),
    ("OCI", "registry.example/app:1"),
    ("SPARE_NIC", "eno2"),
    ("ROOT_PASSWORD", "sandbox"),
    ("HA", "1"),
    ("NETWORK", "1"),
    ("NODE_SETTINGS", "1"),
    ("ACME_DIRECTORY", "https://acme.example/directory"),
    ("ROUTING", "192.0.2.19"),
    ("OPEN_VSWITCH", "1"),
    ("SDN_SERVER", "https://sdn.example"),
    ("OPTIONS", "1"),
    ("CEPH", "1"),
    ("REALMS", "1"),
];

fn settings(more: &[(&str, &str)]) -> Settings {
    let bounds = [("VMIDS", "9100-9159"), ("PREFIX", "pxt"), ("STORAGE", "local")];
    bounds.iter().chain(more).map(|(name, value)| ((*name).to_owned(), (*value).to_owned())).collect()
}

fn with_everything(more: &[(&str, &str)]) -> Sandbox {
    let sandbox = Sandbox::start(9, 3, settings(&[EVERYTHING, more].concat()));
    for name in ["IMAGE", "TEMPLATE"] {
        sandbox.cluster.try_call(&download_of(&sandbox.cluster.settings[name])).unwrap();
    }
    sandbox
}

/// What the scenarios could have touched outside their bounds.
fn contents(cluster: &Cluster) -> Vec<Value> {
    let storages = ["local", "local-lvm", "shared"].map(|name| format!("/nodes/pve1/storage/{name}/content"));
    let others = [
        "/nodes/pve1/qemu/100/config",
        "/access/acl",
        "/cluster/ha/resources",
        "/cluster/options",
        "/cluster/firewall/options",
        "/cluster/firewall/rules",
    ];
    let paths = storages.iter().map(String::as_str).chain(others);
    paths.map(|path| cluster.try_call(&format!("GET {path}")).unwrap()).collect()
}

/// Runs the suite beside someone else's guest, and gives the names of the scenarios that were skipped.
fn rehearse(sandbox: &Sandbox) -> Vec<String> {
    sandbox.cluster.try_call("POST /nodes/pve1/qemu vmid=100 scsi0=local:1").unwrap();
    let before = contents(&sandbox.cluster);
    let skipped = suite::run(&sandbox.cluster);
    assert_eq!(contents(&sandbox.cluster), before);
    skipped
}

#[test]
fn the_written_scenarios_pass() {
    assert_eq!(rehearse(&with_everything(&[("ONLY", "^(basic/|nodes/|settings/|sources/|calls/|many/vms)")])), [""; 0]);
}

#[test]
fn the_operations_pass() {
    assert_eq!(rehearse(&with_everything(&[("ONLY", "^operations/")])), [""; 0]);
}

#[test]
fn the_written_captures_pass() {
    // The hand-made disks are qcow2 files.
    let sandbox = with_everything(&[("STORAGE", "local"), ("ONLY", "^captures/(hand_made_guests|nodes|pool)$")]);
    assert_eq!(rehearse(&sandbox), [""; 0]);
}

#[test]
fn the_network_scenarios_pass() {
    assert_eq!(rehearse(&with_everything(&[("ONLY", "^networks/")])), [""; 0]);
}

#[test]
fn the_registry_walk_passes() {
    assert_eq!(
        rehearse(&with_everything(&[("ONLY", "^registry/")])),
        ["registry/ha_group", "registry/disk_pool", "registry/replication"]
    );
}

#[test]
fn a_sample_of_the_attribute_walk_passes() {
    let only = "^attributes/(vm(-running)?/(cores|onboot)|container-devices/.*uid|role/|datacenter/max_workers)";
    assert_eq!(rehearse(&with_everything(&[("ONLY", only)])), [""; 0]);
}

#[test]
fn what_the_cluster_lacks_or_the_user_has_not_allowed_is_skipped() {
    let only = "^(basic/|nodes/spreading|registry/(datacenter|firewall|ceph_pool|interface|ha_group)$|many/vms)";
    let sandbox = Sandbox::start(8, 1, settings(&[("ONLY", only), ("VMIDS", "9100-9103")]));
    let expected = "basic/linked_clone basic/disk_move basic/cloud_image basic/download basic/container \
        basic/backup_job basic/high_availability basic/bridge basic/sdn basic/cluster_firewall nodes/spreading \
        registry/ha_group registry/interface registry/firewall registry/ceph_pool registry/datacenter many/vms";
    assert_eq!(rehearse(&sandbox).join(" "), expected);
}

#[test]
#[should_panic = "the range and the prefix have to be free"]
fn a_range_that_is_in_use_is_refused() {
    let sandbox = Sandbox::start(9, 1, settings(&[]));
    sandbox.cluster.try_call("POST /nodes/pve1/qemu vmid=9102").unwrap();
    suite::run(&sandbox.cluster);
}

#[test]
#[should_panic = "2 failures:\nattributes/vm: cores = \"2\": passed the plan and failed at apply"]
fn the_walk_goes_on_after_an_edit_that_fails_at_apply() {
    let sandbox = Sandbox::start(9, 1, settings(&[("ONLY", "^attributes/vm/(cores|sockets)$")]));
    for params in [json!({ "cores": 2 }), json!({ "sockets": 2 })] {
        let rule = json!({ "path": "/config$", "params": params, "effect": "status", "status": 400, "message": "no" });
        sandbox.hook("faults", &rule);
    }
    suite::run(&sandbox.cluster);
}

#[test]
fn a_sandbox_does_not_differ_from_a_sandbox() {
    let only = "^(basic/(life_of_a_vm|cloud_image|accounts)|registry/firewall_group)$";
    assert_eq!(rehearse(&with_everything(&[("ONLY", only), ("COMPARE", "1")])), [""; 0]);
}

#[test]
#[should_panic = "the sandbox differs in PUT /nodes/NODE/qemu/VMID/config: status"]
fn a_reply_that_the_sandbox_would_not_give_is_reported() {
    let sandbox = Sandbox::start(9, 1, settings(&[("ONLY", "^attributes/vm/cores$"), ("COMPARE", "1")]));
    let rule =
        json!({ "path": "/config$", "params": { "cores": 2 }, "effect": "status", "status": 400, "message": "no" });
    sandbox.hook("faults", &rule);
    suite::run(&sandbox.cluster);
}
