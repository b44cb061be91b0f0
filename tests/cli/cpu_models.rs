//! `cpu_model`, and the VMs that name one. `registry.rs` takes it through its life.

use crate::support::*;

const MODEL: &str = "cpu_model:\n  fast: { reported_model: Haswell, flags: [+avx2, -pcid] }\n";

fn with_vm(cpu: &str) -> String {
    format!("vm:\n  web: {{ vmid: 104, node: pve1, state: stopped, cpu: '{cpu}' }}\n")
}

#[test]
fn a_model_is_made_before_its_vm_however_that_names_it_and_goes_once_the_vm_has_another() {
    for cpu in ["custom-fast", "${cpu_model.fast.cputype}"] {
        let lab = Lab::with(with_vm(cpu) + MODEL);
        lab.plan().changes("vm.web", "cpu.cputype", Value::Null, "custom-fast");
        lab.converge();
        assert_eq!(lab.config(104, "cpu"), "custom-fast");
        lab.manifest(with_vm("custom-fast"));
        lab.refuses("--allow-destroy cpu_model.fast").says("vm.web");
        lab.manifest(with_vm("host"));
        lab.converge();
        assert_eq!(lab.dump()["cpu_models"], json!({}));
    }
}

#[test]
fn it_is_not_deleted_from_under_a_vm_or_a_snapshot() {
    let lab = Lab::applied(MODEL);
    lab.create_vm(200, "cpu=cputype=custom-fast,hidden=1");
    lab.manifest(NOTHING);
    lab.refuses("--allow-destroy cpu_model.fast").says("in use by VMID 200");
    lab.admin("POST /nodes/pve1/qemu/200/snapshot snapname=before");
    lab.configure(200, "cpu=host");
    lab.refuses("--allow-destroy cpu_model.fast").says("snapshot before of VMID 200");
    lab.delete(200);
    lab.converge_with("--allow-destroy cpu_model.fast");
}

#[test]
fn what_proxmox_would_refuse_is_refused_at_plan() {
    let lab = Lab::new();
    for (old, new, message) in [
        ("Haswell", "Haswel", "did you mean `Haswell`?"),
        ("Haswell", "x86-64-v3", "no CPU model `x86-64-v3` to build on"),
        ("fast: {", "fast: { name: custom-fast,", "has no `custom-`"),
    ] {
        lab.manifest(MODEL.replace(old, new));
        lab.rejects_at("fast").says(message);
    }
    lab.manifest(with_vm("custom-slow") + MODEL);
    lab.rejects_at("web").says("offers no CPU model `custom-slow`");
}

#[test]
fn version_8_has_none() {
    let lab = Lab::on(8);
    lab.manifest(MODEL);
    lab.rejects_at("fast").says("needs Proxmox VE 9.2");
    lab.run("export").succeeds();
}
