//! `examples/manifests/talos`, and the `talos_schematic` that it rests on.

use std::collections::HashSet;
use std::path::Path;

use sha2::{Digest, Sha256};

use crate::support::*;

const NODES: [u32; 4] = [801, 802, 803, 811];
/// The public factory's ID for `AGENT_ONLY`.
const AGENT_ID: &str = "ce4c980550dd2ab1b17bbf2b08801c7eb59418eafe8f279833297925d67c7515";
const AGENT_ONLY: &str = "customization: { systemExtensions: { officialExtensions: [siderolabs/qemu-guest-agent] } }";

fn example() -> Lab {
    let lab = Lab::new();
    lab.copy_from(&Path::new(env!("CARGO_MANIFEST_DIR")).join("examples/manifests/talos"));
    // Left by anyone who has tried the example in place.
    let _ = std::fs::remove_dir_all(lab.path(".pxctl"));
    let _ = std::fs::remove_file(lab.path("csi.token"));
    lab.select("-f .");
    lab
}

/// A factory whose IDs cannot be foreseen, and which has images only for the schematics that it was given.
fn own_factory() -> Site {
    let mut known = HashSet::new();
    let qcow2 = [b"QFI\xfb\0\0\0\x03".as_slice(), &[0; 15], &[16], &(1u64 << 30).to_be_bytes(), &[0; 480]].concat();
    Site::new(move |visit| match visit.path.split('/').collect::<Vec<_>>()[..] {
        ["", "schematics"] if visit.method == "POST" => {
            let id = hex::encode(Sha256::digest(format!("owner: us\n{}", visit.body)));
            known.insert(id.clone());
            (201, json!({ "id": id }).to_string().into())
        }
        ["", "image", id, _, "nocloud-amd64.qcow2"] if known.contains(id) => (200, qcow2.clone()),
        _ => (404, Vec::new()),
    })
}

fn example_with(factory: &Site) -> Lab {
    let lab = example();
    lab.set_env("PXCTL_VAR_factory", &factory.url);
    lab
}

#[track_caller]
fn edit(lab: &Lab, file: &str, old: &str, new: &str) {
    let text = lab.read(file);
    assert!(text.contains(old), "{old:?} is not in {file}");
    lab.write(file, text.replace(old, new));
}

#[track_caller]
fn assert_built(lab: &Lab) {
    assert_eq!(lab.vmids(), NODES);
    assert_eq!(NODES.map(|vmid| lab.node(vmid)), ["pve1", "pve2", "pve3", "pve1"]);
    assert_eq!(NODES.map(|vmid| lab.status(vmid)), ["running"; 4]);
    assert_eq!(NODES.map(|vmid| lab.config(vmid, "cores")), ["4", "4", "4", "8"]);
    assert_eq!([lab.config(802, "name"), lab.property(802, "scsi0", "size")], ["control-2", "40G"]);
    assert_eq!([lab.property(811, "hostpci0", "mapping"), lab.config(801, "hostpci0")], ["igpu", ""]);
    assert!(lab.read("csi.token").starts_with("kubernetes-csi@pve!csi="));
    assert_eq!(lab.admin("GET /access/acl")[0]["ugid"], "kubernetes-csi@pve");
    assert_eq!(lab.property(802, "net0", "virtio"), "00:00:5E:00:53:52");
    assert_eq!(lab.property(802, "ipconfig0", "ip"), "192.0.2.82/24");
    assert_eq!(lab.files().len(), 3, "the two nodes on pve1 share an image");
    assert_eq!(lab.volumes().iter().filter(|volid| volid.contains("vm-9999-pv-")).count(), 3);
    assert_eq!(lab.outputs()["control_planes"], json!(["192.0.2.81", "192.0.2.82", "192.0.2.83"]));
    assert_eq!(lab.outputs()["volumes"]["metrics"], "local-lvm:vm-9999-pv-metrics");
}

#[track_caller]
fn assert_only_replaced(run: &Run, vmid: u32) {
    assert!(run.events_of(vmid).ends_with(&["destroy", "create", "start"]), "{:?}", run.events);
    NODES.into_iter().filter(|other| *other != vmid).for_each(|other| _ = run.leaves_alone(other));
}

#[test]
fn the_default_factory_takes_one_round() {
    let lab = example();
    assert_eq!(lab.plan().json()["summary"], json!({ "create": 17 }));
    lab.converge().never_says("round 2");
    assert_built(&lab);
    lab.pxctl("destroy --yes").succeeds();
    assert!(lab.vmids().is_empty() && lab.files().is_empty() && lab.volumes().is_empty());
}

#[test]
fn a_factory_of_ones_own_takes_two_rounds() {
    let factory = own_factory();
    let lab = example_with(&factory);
    let plan = lab.plan();
    assert_eq!(plan.change("module.talos.file.image")["action"], "deferred");
    plan.says(r#"talos_schematic.release[\"current\"].id"#);
    assert!(factory.visits().is_empty(), "a plan registered a schematic");

    lab.converge().says("round 2").never_says("round 3");
    assert_built(&lab);
    let methods: Vec<_> = factory.visits().into_iter().map(|visit| visit.method).collect();
    assert_eq!(methods, ["POST", "POST", "GET", "GET", "GET"]);
}

#[test]
fn the_built_in_sandbox_stands_in_for_any_factory() {
    for factory in ["https://factory.talos.dev", "https://factory.example.net"] {
        let lab = example();
        lab.select(&format!("-f . --sandbox --var factory={factory}"));
        assert!(lab.converge().requests.is_empty());
        lab.pxctl("state list").succeeds().says(r#"module.talos.vm.node["worker-1"]"#);
    }
}

#[test]
fn another_form_of_the_image_keys_rebuilds_nothing() {
    let factory = own_factory();
    for lab in [example(), example_with(&factory)] {
        lab.converge();
        let before = lab.dump();
        edit(
            &lab,
            "nodes/images.hcl",
            "${image.host}_${image.schematic}_${image.version}",
            "${image.version}@${image.host}",
        );
        assert_eq!(lab.plan().json()["summary"], json!({ "move": 3 }));
        lab.converge().writes_nothing();
        assert_eq!(lab.dump(), before);
    }
}

#[test]
fn upgrading_a_node_replaces_that_node_alone() {
    let lab = example();
    lab.converge();
    let volumes = lab.volumes();
    edit(&lab, "main.hcl", "vmid = 802,", r#"vmid = 802, release = "next","#);
    assert_eq!(lab.plan().json()["summary"], json!({ "create": 1, "replace": 1, "destroy": 1 }));
    lab.refuses("").says("--allow-destroy 802");
    assert_only_replaced(&lab.converge_with("--allow-destroy 802"), 802);
    assert_eq!(lab.files().iter().filter(|volid| volid.contains("v1.11.1")).count(), 1);
    assert_eq!((lab.files().len(), lab.volumes()), (3, volumes));
}

#[test]
fn an_upgrade_to_an_id_that_is_not_known_yet_spares_the_other_nodes() {
    let factory = own_factory();
    let lab = example_with(&factory);
    lab.converge();
    edit(&lab, "main.hcl", "iscsi-tools", "nfsd");
    edit(&lab, "main.hcl", "vmid = 811,", r#"vmid = 811, release = "next","#);
    let plan = lab.plan();
    plan.check(plan.json()["summary"]["replace"].is_null(), "a node is replaced on a guess");
    lab.apply("").exits(3).disturbs_nothing().says("--allow-destroy 811");
    assert_only_replaced(&lab.converge_with("--allow-destroy 811"), 811);
    assert_eq!(lab.files().len(), 4, "pve1 still needs its first image");
}

#[test]
fn a_node_with_a_wrong_role_is_reported_where_it_is_passed() {
    let lab = example();
    edit(&lab, "main.hcl", r#"role = "worker""#, r#"role = "wroker""#);
    lab.pxctl("validate").exits(1).says("control or worker").says("main.hcl:");
}

fn schematic(attributes: &[&str]) -> String {
    block("talos_schematic", "os", attributes) + "outputs: { id: '${talos_schematic.os.id}' }"
}

#[test]
fn the_id_is_known_at_plan_and_confirmed_at_apply() {
    let lab = Lab::with(schematic(&[AGENT_ONLY]) + "\npool: { p: { comment: '${talos_schematic.os.id}' } }");
    assert_eq!(lab.plan().attribute("pool.p", "comment")["after"], AGENT_ID);
    lab.converge();
    assert_eq!(lab.dump()["pools"]["p"]["comment"], AGENT_ID);
}

#[test]
fn an_id_in_doubt_is_unknown_until_the_factory_gives_it() {
    let keyed = "\npool: { p: { for_each: ['id-${substr(talos_schematic.os.id, 0, 8)}'] } }";
    let lab = Lab::with(schematic(&["customization: { extraKernelArgs: [-console] }"]) + keyed);
    lab.plan().is(&["create talos_schematic.os", "deferred pool.p"]);
    lab.converge();
    assert!(lab.dump()["pools"][format!("id-{}", &lab.outputs()["id"].as_str().unwrap()[..8])].is_object());
}

#[test]
fn a_factory_that_refuses_fails_the_apply_with_its_words() {
    let factory = Site::new(|_| (400, b"no such extension".into()));
    let lab = Lab::with(schematic(&[AGENT_ONLY, &format!("factory: {}", factory.url)]));
    lab.apply("").exits(1).says("400").says("no such extension");
    lab.plan().is(&["create talos_schematic.os"]);
}

#[test]
fn a_factorys_credentials_are_sent_and_not_kept() {
    let factory = own_factory();
    let url = factory.url.replace("://", "://us:${var.key}@");
    for declaration in ["{}", "{ sensitive: true }"] {
        let lab =
            Lab::with(schematic(&[&format!("factory: {url}")]) + &format!("\nvariables: {{ key: {declaration} }}"));
        lab.set_env("PXCTL_VAR_key", "hunter2");
        lab.converge_with("-vv");
        assert_eq!(factory.visits().last().unwrap().header("authorization"), Some("Basic dXM6aHVudGVyMg=="));
        lab.assert_never_leaked("hunter2");
        lab.set_env("PXCTL_VAR_key", "rotated");
        lab.assert_settled();
    }
}

#[test]
fn a_misspelt_field_is_caught_without_a_factory() {
    let lab = Lab::with(schematic(&["customization: { systemExtension: {} }"]));
    lab.pxctl("validate").exits(1).says(&lab.place_of("systemExtension")).says("did you mean `systemExtensions`");
}

#[test]
fn a_bootloader_is_spelt_as_the_factory_prints_it() {
    let id = |bootloader: &str| {
        let lab = Lab::applied(schematic(&[&format!("customization: {{ bootloader: {bootloader} }}")]));
        lab.outputs()["id"].clone()
    };
    assert_eq!(id("GRUB"), id("grub"));
    assert_eq!(id("none"), "376567988ad370138ad8b2698212367b8edcb69b5fd68c80be1f2ec7d603b4ba");
    Lab::with(schematic(&["customization: { bootloader: lilo }"])).rejects_at("lilo").says("sd-boot");
}
