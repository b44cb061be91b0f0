//! The manifest that `export` writes for a guest makes another like it.

use crate::support::*;

/// Exports guest 450, checks that the block fits it, and makes guest 451 from that block and `more`.
fn copy(lab: &Lab, kind: &str, more: &str) {
    let exported = lab.run(&format!("export {kind} 450")).succeeds().stdout.clone();
    lab.manifest(&exported);
    lab.plan().is(&[&format!("adopt {kind}.old")]);
    lab.manifest(exported.replace("vmid: 450", &format!("vmid: 451\n    state: stopped\n    {more}")));
    lab.converge();
}

#[test]
fn a_copy_of_a_vm_gets_none_of_the_choices_for_new_guests() {
    let lab = Lab::new();
    lab.create_vm(
        450,
        "name=old scsi0=local:1,format=qcow2 efidisk0=local-lvm:1 tpmstate0=local-lvm:1 ide0=local-lvm:cloudinit",
    );
    copy(&lab, "vm", "");
    assert_eq!(["ostype", "scsihw"].map(|option| lab.config(451, option)), ["other", "lsi"]);
    assert!(lab.config(451, "cpu").ends_with("kvm64"));
    assert_eq!([lab.property(451, "efidisk0", "efitype"), lab.property(451, "tpmstate0", "version")], ["2m", "v1.2"]);
    assert_eq!(
        [lab.volume(451, "scsi0"), lab.volume(451, "ide0")],
        ["local:451/vm-451-disk-0.qcow2", "local-lvm:vm-451-cloudinit"]
    );
}

#[test]
fn a_copy_of_a_container_stays_privileged_and_unmanaged() {
    for major in [8, 9] {
        let lab = Lab::on(major);
        lab.add_ostemplate();
        let options = "hostname=old rootfs=local-lvm:1 unprivileged=0 ostype=unmanaged";
        lab.admin(&format!("POST /nodes/pve1/lxc vmid=450 ostemplate={OSTEMPLATE} {options}"));
        copy(&lab, "container", &format!("ostemplate: {OSTEMPLATE}"));
        assert_ne!(lab.config(451, "unprivileged"), "1");
        assert_eq!(lab.config(451, "ostype"), "unmanaged");
    }
}
