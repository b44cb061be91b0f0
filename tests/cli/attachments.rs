//! A volume is attached to one guest at a time, unless the manifest says otherwise.

use crate::support::*;

const VOLUME: &str = "volume: { data: { node: pve1, storage: shared, vmid: 9999, size: 1G } }\n";
const VOLID: &str = "shared:9999/vm-9999-data.raw";
const DATA: &str = "scsi1: { volume: '${volume.data.volid}' }";

/// The running VMs `a` (401) and `b` (402), each with a boot disk and these further ones.
fn pair(a: &str, b: &str) -> String {
    let one = |name, vmid, more| {
        format!(
            "  {name}: {{ vmid: {vmid}, node: pve1, disks: {{ scsi0: {{ storage: local-lvm, size: 1G }}, {more} }} }}\n"
        )
    };
    format!("{VOLUME}vm:\n{}{}", one("a", 401, a), one("b", 402, b))
}

#[test]
fn another_guests_disk_is_attached_only_with_multi_attach() {
    let disk = "{ volume: 'local-lvm:vm-450-disk-0', mp: /data }";
    let of_vm = vm(&[&format!("disks: {{ scsi0: {} }}", disk.replace(", mp: /data", ""))]);
    let of_container = container(&[&format!("disks: {{ rootfs: {{ storage: local-lvm, size: 1G }}, mp0: {disk} }}")]);
    for (manifest, vmid, slot) in [(of_vm, 104, "scsi0"), (of_container, 110, "mp0")] {
        let lab = Lab::new();
        lab.add_ostemplate();
        lab.manifest(manifest);
        if vmid == 104 {
            lab.create_vm(450, "scsi0=local-lvm:1")
        } else {
            lab.create_container(450, "")
        }
        lab.refuses("").says("VMID 450").says("multi_attach");

        lab.edit("disk-0'", "disk-0', multi_attach: true");
        let run = lab.converge();
        assert_eq!(lab.volume(vmid, slot), "local-lvm:vm-450-disk-0");
        assert!(!json!(run.requests).to_string().contains("multi"));

        // What is attached already is nothing to decide about.
        lab.edit(", multi_attach: true", "");
        lab.assert_settled();
    }
}

#[test]
fn two_guests_of_one_plan_do_not_both_attach_a_volume() {
    let lab = Lab::with(pair(DATA, DATA));
    lab.refuses("").says("vm.a attaches too");
    lab.manifest(pair(&DATA.replace(" }", ", multi_attach: true }"), DATA));
    lab.converge();
    assert_eq!([lab.volume(401, "scsi1"), lab.volume(402, "scsi1")], [VOLID, VOLID]);
}

#[test]
fn a_disk_of_a_guest_that_is_yet_to_be_made_is_not_attached_either() {
    let lab = Lab::with(pair("", "scsi1: { volume: '${vm.a.disks.scsi0.volume}' }"));
    lab.rejects_at("vm.a.disks").says("multi_attach");
}

#[test]
fn a_volume_is_handed_over_in_one_apply_and_never_attached_twice() {
    for (from, to, before, after) in
        [(401, 402, pair(DATA, ""), pair("", DATA)), (402, 401, pair("", DATA), pair(DATA, ""))]
    {
        let lab = Lab::applied(before);
        lab.manifest(after);
        let run = lab.converge_with(&format!("--restart {from}"));
        let order: Vec<_> =
            run.disturbs_nothing().writes_to("/config").iter().map(|write| write.path.clone()).collect();
        assert_eq!(order, [from, to].map(|vmid| format!("/nodes/pve1/qemu/{vmid}/config")));
        assert_eq!([lab.volume(from, "scsi1"), lab.volume(to, "scsi1")], ["", VOLID]);
    }
}

#[test]
fn a_volume_is_taken_over_from_a_guest_that_is_destroyed_or_renumbered() {
    let lab = Lab::applied(pair(DATA, ""));
    lab.edit("401", "403");
    lab.converge_with("--replace vm.a --allow-destroy 401");
    assert_eq!(lab.volume(403, "scsi1"), VOLID);

    lab.manifest(pair("", DATA).lines().filter(|line| !line.starts_with("  a:")).collect::<Vec<_>>().join("\n"));
    lab.converge_with("--allow-destroy 403");
    assert_eq!((lab.vmids(), lab.volume(402, "scsi1")), (vec![402], VOLID.to_owned()));
}

#[test]
fn a_volume_whose_removal_awaits_a_restart_is_still_attached() {
    let lab = Lab::applied(pair(&DATA.replace("scsi1", "sata1"), ""));
    lab.manifest(pair("", DATA));
    lab.refuses("").says("VMID 401");
    lab.apply("--target vm.a").succeeds();
    lab.refuses("").says("VMID 401");
    assert_eq!(lab.converge_with("--restart 401").events_of(401), ["shutdown", "start"]);
    assert_eq!([lab.volume(401, "sata1"), lab.volume(402, "scsi1")], ["", VOLID]);
}

#[test]
fn a_detached_disk_is_handed_over_and_does_not_come_back_meanwhile() {
    let own = "scsi1: { storage: local-lvm, size: 2G }";
    let lab = Lab::applied(pair(own, ""));
    let volume = lab.volume(401, "scsi1");
    let taken = format!("scsi1: {{ volume: '{volume}' }}");
    lab.manifest(pair("", &taken));
    lab.converge_with("--restart 401");
    assert_eq!([lab.config(401, "unused0"), lab.volume(402, "scsi1")], [volume.as_str(); 2]);

    lab.manifest(pair(own, &taken));
    lab.refuses("").says("VMID 402");
}

#[test]
fn a_disk_is_not_taken_from_a_guest_that_is_destroyed_with_it() {
    let lab = Lab::applied(pair("", ""));
    let taking = pair("", "scsi1: { volume: 'local-lvm:vm-401-disk-0' }");
    lab.manifest(taking.lines().filter(|line| !line.starts_with("  a:")).collect::<Vec<_>>().join("\n"));
    lab.refuses("--allow-destroy 401").says("this plan deletes");
}

#[test]
fn a_volume_that_someone_attaches_after_the_plan_is_not_attached_again() {
    let lab = Lab::applied(pair("", ""));
    lab.manifest(pair("", DATA));
    let hold = lab.hold("GET /qemu/402/status/current$", "before");
    let running = lab.start_apply("").until(&hold);
    lab.configure(401, &format!("scsi1={VOLID}"));
    hold.release();
    running.finish().exits(1).leaves_alone(402).says("VMID 401");
}

#[test]
fn a_guest_on_an_offline_node_might_have_a_shared_volume() {
    let lab = Lab::applied(pair("", ""));
    lab.admin(&format!("POST /nodes/pve2/qemu vmid=450 scsi0={VOLID}"));
    lab.set_online("pve2", false);
    lab.manifest(pair("", DATA));
    lab.plan().is(&["deferred vm.b"]).says("450");
}

#[test]
fn containers_share_a_folder_of_the_host() {
    let disks = "disks: { rootfs: { storage: local-lvm, size: 1G }, mp0: { volume: /srv/media, mp: /media } }";
    let lab =
        Lab::with(block("container", "dns", &["count: 2", "node: pve1", &format!("ostemplate: {OSTEMPLATE}"), disks]));
    lab.unset_env("PXCTL_TOKEN");
    lab.set_env("PXCTL_USERNAME", "root@pam");
    lab.set_env("PXCTL_PASSWORD", "sandbox");
    lab.converge();
    assert_eq!(lab.vmids().iter().map(|vmid| lab.volume(*vmid, "mp0")).collect::<Vec<_>>(), ["/srv/media"; 2]);
}

#[test]
fn a_template_never_takes_over_a_volume() {
    let disks = format!("disks: {{ scsi0: {{ storage: local-lvm, size: 1G }}, {DATA} }}");
    let lab = Lab::with(vm(&[&disks, "template: true"]) + VOLUME);
    lab.rejects_at("template: true").says("disks.scsi1");
    lab.edit("template: true", "state: stopped");
    lab.converge();
    lab.edit("state: stopped", "template: true");
    lab.rejects_at("template: true");

    lab.edit(DATA, "");
    lab.converge();
    assert_eq!(lab.volumes(), ["local-lvm:base-104-disk-0", VOLID]);
}

#[test]
fn a_template_takes_over_no_disk_that_was_attached_by_hand_and_renames_none_in_use() {
    let lab = Lab::applied(vm(&[DISK, "state: stopped"]) + VOLUME);
    lab.configure(104, &format!("scsi5={VOLID}"));
    lab.edit("state: stopped", "template: true");
    lab.rejects_at("template: true").says("disks.scsi5");

    lab.configure(104, "delete=scsi5");
    lab.create_vm(450, "scsi0=local-lvm:vm-104-disk-0");
    lab.refuses("").says("450");
}

#[test]
fn the_sandbox_makes_a_base_of_every_disk_of_a_template() {
    let lab = Lab::applied(VOLUME);
    lab.create_vm(450, &format!("scsi0={VOLID}"));
    lab.admin("POST /nodes/pve1/qemu/450/template");
    assert_eq!(lab.volumes(), ["shared:9999/base-9999-data.raw"]);
}
