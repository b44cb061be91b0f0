//! A replacement keeps its MAC addresses.

use crate::support::*;

const NICS: &str = "networks: { net0: { bridge: vmbr0 }, net1: { bridge: vmbr0 } }";

fn nics(lab: &Lab, vmid: u32) -> [String; 2] {
    ["net0", "net1"].map(|slot| lab.config(vmid, slot))
}

/// A VM and a container from scratch, and a clone of each, whose `net0` is inherited.
fn labs() -> [(&'static str, String); 4] {
    let (clone, more) = ("clone: { vmid: 9000 }", "networks: { net1: { bridge: vmbr0 } }");
    let of_container =
        |attributes: &[&str]| block("container", "dns", &[&["vmid: 104", "node: pve1"], attributes].concat());
    [
        ("qemu", vm(&[DISK, NICS])),
        ("qemu", vm(&[clone, more])),
        ("lxc", of_container(&[ROOTFS, NICS, &format!("ostemplate: {OSTEMPLATE}")])),
        ("lxc", of_container(&[clone, more])),
    ]
}

fn applied(api: &str, manifest: &str) -> Lab {
    let lab = Lab::new();
    lab.add_ostemplate();
    match api {
        "qemu" => lab.add_template("local-lvm", ""),
        _ => lab.create_container(9000, "net0=name=eth0,bridge=vmbr0"),
    }
    lab.manifest(manifest);
    lab.converge();
    lab
}

#[test]
fn a_replacement_keeps_them_wherever_it_is_killed() {
    in_parallel(&labs(), |(api, manifest)| {
        let lab = applied(api, manifest);
        let (before, flags) = (nics(&lab, 104), "--replace 104 --allow-destroy 104");
        assert!(lab.converge_with(flags).events_of(104).contains(&"destroy"));
        assert_eq!(nics(&lab, 104), before);

        for target in ["DELETE /104$", "POST /(qemu|lxc|clone)$"] {
            let hold = lab.hold(target, "after");
            lab.start_apply(flags).until(&hold).kill();
            hold.release();
            lab.converge();
            assert_eq!(nics(&lab, 104), before, "{target}");
        }
    });
}

#[test]
fn they_follow_a_guest_to_another_vmid_even_after_a_kill() {
    let lab = Lab::applied(vm(&[DISK, NICS]));
    let before = nics(&lab, 104);
    lab.edit("104", "105");
    lab.converge_with("--replace vm.web --allow-destroy 104");
    assert_eq!(nics(&lab, 105), before);

    lab.edit("105", "106");
    lab.start_apply("--replace vm.web --allow-destroy 105").until(&lab.hold("DELETE /105$", "after")).kill();
    lab.converge();
    assert_eq!(nics(&lab, 106), before);
}

#[test]
fn a_stated_address_wins_and_is_not_given_out_twice() {
    let lab = Lab::applied(vm(&[DISK, NICS]));
    let first = lab.property(104, "net0", "virtio");
    lab.edit("net1: {", &format!("net1: {{ mac: '{first}',"));
    lab.converge_with("--replace 104 --allow-destroy 104");
    assert_eq!(lab.property(104, "net1", "virtio"), first);
    assert_ne!(lab.property(104, "net0", "virtio"), first);
}

#[test]
fn a_link_local_address_is_not_the_guests() {
    let nics = "networks: { net0: { bridge: vmbr0, ip: 169.254.0.2/16 }, net1: { bridge: vmbr0, ip: 192.0.2.20/24 } }";
    let lab = Lab::applied(vm(&[DISK, nics]) + "outputs:\n  ip: ${vm.web.ipv4}\n");
    assert_eq!(lab.outputs()["ip"], "192.0.2.20");
}
