//! One bad corner of the cluster defers only itself, and what a proxy says is not taken for Proxmox's word.

use crate::support::*;

const TWO: &str = "vm: { a: { vmid: 405, node: pve1, cores: 1 }, b: { vmid: 406, node: pve2, cores: 1 } }";

#[test]
fn a_hung_node_defers_only_its_guests() {
    let lab = Lab::applied(TWO);
    let hang = lab.fault("GET ^/nodes/pve2/", json!({ "effect": "timeout", "times": 0 }));
    lab.manifest(TWO.replace("cores: 1", "cores: 2"));
    lab.plan().is(&["update vm.a", "deferred vm.b"]);
    lab.apply("").exits(4);
    assert_eq!(lab.pending(405, "cores"), "2");
    hang.release();
    lab.converge();
}

#[test]
fn a_config_left_by_a_removed_node_stops_nothing_else() {
    let lab = Lab::applied(TWO);
    lab.create_vm(300, "");
    lab.hook("guests/300", json!({ "node": "pve3" }));
    lab.hook("cluster", json!({ "remove_node": "pve3" }));
    lab.manifest("vm: { a: { vmid: 405, node: pve1, cores: 1 }, c: { node: pve1 } }");
    lab.converge_with("--allow-destroy 406");
    assert_eq!(lab.vmids(), [100, 300, 405]);
}

#[test]
fn lost_quorum_is_named_and_nothing_is_tried() {
    let lab = Lab::with(vm(&[]));
    lab.hook("cluster", json!({ "quorate": false }));
    assert_eq!(lab.plan().is(&["deferred vm.web"]).change("vm.web")["code"], "no_quorum");
    lab.apply("").exits(4).says("no quorum").writes_nothing();
    lab.hook("cluster", json!({ "quorate": true }));
    lab.converge();
}

#[test]
fn a_proxys_passing_refusal_is_waited_out() {
    for (target, status) in [("GET qmstart.*/status$", 429), ("GET /cluster/resources", 522), ("POST /qemu$", 429)] {
        let lab = Lab::with(vm(&[DISK]));
        let fault = lab.fault(target, json!({ "effect": "status", "status": status, "message": "Try later" }));
        lab.converge();
        assert!(fault.has_struck());
    }
}

#[test]
fn an_upload_can_be_interrupted() {
    let lab = Lab::with(block("file", "iso", &["node: pve1", "storage: local", "content: iso", "source: tools.iso"]));
    lab.write("tools.iso", "data");
    let hold = lab.hold("POST /upload$", "after");
    let apply = lab.start_apply("").until(&hold);
    apply.interrupt();
    apply.finish().exits(130);
    hold.release();
    lab.converge();
    assert_eq!(lab.files(), ["local:iso/tools.iso"]);
}

#[test]
fn an_offline_storage_defers_only_what_is_on_it() {
    let file = block("file", "iso", &["node: pve1", "storage: shared", "content: iso", "source: tools.iso"]);
    let lab = Lab::with(file + &vm(&[DISK]));
    lab.write("tools.iso", "data");
    lab.hook("cluster", json!({ "storage_online": { "shared": false } }));
    lab.plan().is(&["create vm.web", "deferred file.iso"]);
    lab.apply("").exits(4);
    lab.hook("cluster", json!({ "storage_online": { "shared": true } }));
    lab.converge();
}

#[test]
fn a_read_that_stalls_can_be_interrupted() {
    let lab = Lab::with(vm(&[DISK]));
    let hold = lab.hold("GET /104/status/current$", "before");
    let apply = lab.start_apply("").until(&hold);
    apply.interrupt();
    apply.finish().exits(130).never_says("no answer");
    hold.release();
    lab.converge();
}
