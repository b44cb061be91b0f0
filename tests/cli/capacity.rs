//! A new guest goes where it has what it needs, and room.

use crate::support::*;

/// Stopped guests that take this many GiB of the 256 of pve1, pve2 and pve3.
fn loaded(gibibytes: [u32; 3]) -> Lab {
    let lab = Lab::new();
    for (index, size) in gibibytes.into_iter().enumerate() {
        lab.admin(&format!("POST /nodes/pve{}/qemu vmid={} memory={}", index + 1, 201 + index, size * 1024));
    }
    lab
}

fn web(attributes: &[&str]) -> String {
    block("vm", "web", &[&["vmid: 104"], attributes].concat())
}

fn add_bridge(lab: &Lab, node: &str) {
    lab.admin(&format!("POST /nodes/{node}/network iface=vmbr1 type=bridge"));
    lab.admin(&format!("PUT /nodes/{node}/network"));
}

#[test]
fn the_most_unassigned_memory_wins_and_nothing_is_rebalanced() {
    let lab = loaded([64, 8, 32]);
    lab.admin("POST /nodes/pve2/qemu vmid=210 memory=1024");
    lab.admin("POST /nodes/pve2/qemu vmid=211 memory=200000 template=1");
    lab.manifest(web(&[]));
    let plan = lab.plan();
    assert_eq!([&plan.change("vm.web")["node"], &plan.change("vm.web")["code"]], ["pve2", "placed"]);
    plan.says("the most unassigned memory, 247G");
    lab.converge();
    lab.configure(202, "memory=250000");
    lab.assert_settled();
    lab.converge_with("--replace 104 --allow-destroy 104");
    assert_eq!(lab.node(104), "pve2");
}

#[test]
fn a_larger_node_wins_over_an_emptier_one() {
    let lab = loaded([64, 8, 8]);
    lab.hook("cluster", json!({ "memory": { "pve2": 64_u64 << 30, "pve3": 64_u64 << 30 } }));
    lab.manifest(web(&[]));
    lab.converge();
    assert_eq!(lab.node(104), "pve1");
}

#[test]
fn what_the_plan_itself_adds_counts() {
    let lab = loaded([1, 2, 100]);
    lab.manifest("vm: { a: { vmid: 101, memory: 64G }, b: { vmid: 102 }, c: { vmid: 103, node: pve1, memory: 8G } }");
    lab.converge();
    assert_eq!([lab.node(101), lab.node(102)], ["pve2", "pve1"]);
}

#[test]
fn a_group_is_kept_apart_on_the_nodes_that_have_room() {
    let lab = loaded([100, 1, 250]);
    lab.manifest(block("vm", "node", &["count: 3", "vmid: ${101 + count.index}", "memory: 16G"]));
    lab.plan().says("not pve3 (too little memory)");
    lab.converge();
    assert_eq!([101, 102, 103].map(|vmid| lab.node(vmid)), ["pve2", "pve1", "pve2"]);
}

#[test]
fn a_guest_that_fits_nowhere_is_placed_with_a_warning() {
    let lab = loaded([250, 240, 250]);
    lab.manifest(web(&["memory: 32G", "state: stopped"]));
    lab.plan().notes("vm.web", "no node has room");
    lab.converge();
    assert_eq!(lab.node(104), "pve2");
}

#[test]
fn a_node_without_its_storage_bridge_mapping_or_file_is_passed_over() {
    let lab = loaded([1, 1, 100]);
    lab.admin("POST /storage storage=fast type=dir path=/fast content=images nodes=pve3");
    add_bridge(&lab, "pve3");
    lab.admin("POST /cluster/mapping/usb id=key map=node=pve3,id=1234:5678");
    lab.admin("POST /nodes/pve3/storage/local/download-url content=iso filename=a.iso url=https://example.net/a.iso");
    for (attribute, cause) in [
        ("disks: { scsi0: { storage: fast, size: 1G } }", "no storage `fast`"),
        ("networks: { net0: { bridge: vmbr1 } }", "no bridge `vmbr1`"),
        ("devices: { usb0: { mapping: key } }", "no mapping `key`"),
        ("disks: { ide2: { cdrom: 'local:iso/a.iso' } }", "no `local:iso/a.iso`"),
    ] {
        lab.manifest(web(&[attribute]));
        assert_eq!(lab.plan().says(&format!("not pve1, pve2 ({cause})")).json()["changes"][0]["node"], "pve3");
    }
    lab.converge();
}

#[test]
fn a_clone_needs_what_it_inherits() {
    let lab = loaded([100, 1, 50]);
    ["pve1", "pve3"].into_iter().for_each(|node| add_bridge(&lab, node));
    lab.add_template("shared", "net1=virtio,bridge=vmbr1");
    lab.manifest(web(&["clone: { vmid: 9000 }"]));
    lab.converge();
    assert_eq!(lab.node(104), "pve3");
}

#[test]
fn what_the_same_plan_makes_on_one_node_draws_a_guest_there() {
    for (other, attribute) in [
        ("interface: { vmbr1: { node: pve3, type: bridge } }", "networks: { net0: { bridge: vmbr1 } }"),
        (
            "mapping: { key: { type: usb, map: [{ node: pve3, id: '1234:5678' }] } }",
            "devices: { usb0: { mapping: key } }",
        ),
        (
            "storage: { fast: { type: dir, path: /fast, content: [images], nodes: [pve3] } }",
            "disks: { scsi0: { storage: fast, size: 1G } }",
        ),
    ] {
        let lab = loaded([1, 1, 100]);
        lab.manifest(format!("{other}\n{}", web(&[attribute])));
        lab.converge();
        assert_eq!(lab.node(104), "pve3", "{other}");
    }
}
