//! What guests learn from their storages: who owns a volume, and whether it can be reached.

use crate::support::*;

const SHARED_DISK: &str = "disks: { scsi0: { storage: shared, size: 8G } }";

fn cut_off<'a>(lab: &'a Lab, storage: &str) -> Fault<'a> {
    let message = format!(
        "unable to activate storage '{storage}' - directory '/mnt/pve/{storage}' does not exist or is unreachable"
    );
    let rule = json!({ "effect": "status", "status": 500, "message": message, "times": 0 });
    lab.fault(&format!("GET /storage/{storage}/content$"), rule)
}

/// A VM whose disk is on LINSTOR, which names it `pm-12cf742a_104`.
fn on_linstor() -> Lab {
    let lab = Lab::with(vm(&[&DISK.replace("local-lvm", "linstor")]));
    lab.admin("POST /storage storage=linstor type=drbd resourcegroup=pve");
    lab.converge();
    assert!(lab.volume(104, "scsi0").starts_with("linstor:pm-"));
    lab
}

#[test]
fn a_disk_whose_name_shows_no_owner_is_grown_exported_and_moved() {
    let lab = on_linstor();
    lab.edit("8G", "9G");
    lab.converge();
    assert_eq!(lab.property(104, "scsi0", "size"), "9G");
    lab.run("export vm 104").succeeds().says("9G").never_says("pm-");
    lab.edit("linstor", "shared");
    lab.converge();
    assert_eq!(lab.volumes(), ["shared:104/vm-104-disk-0.raw"]);
}

#[test]
fn such_a_disk_is_listed_as_lost_with_its_owner_and_as_kept_with_another_guest() {
    let lab = on_linstor();
    lab.create_vm(450, "scsi0=linstor:1");
    let (own, other) = (lab.volume(104, "scsi0"), lab.volume(450, "scsi0"));
    lab.configure(104, &format!("scsi1={other}"));
    let plan = lab.plan_with("--destroy");
    let losses = plan.change("vm.web")["loses"].to_string();
    assert!(losses.contains(&own) && !losses.contains(&other), "{losses}");

    let fault = cut_off(&lab, "linstor");
    lab.plan_with("--destroy").is(&["deferred vm.web"]);
    fault.release();
    lab.pxctl("destroy --yes").succeeds();
    assert_eq!(lab.volumes(), [other]);
}

#[test]
fn a_change_that_needs_an_unreachable_storage_is_deferred() {
    let manifest = vm(&[SHARED_DISK, "cores: 1", "tags: [a]", "cloud_init: { user_data: '#cloud-config one' }"]);
    let lab = Lab::applied(&manifest);
    let fault = cut_off(&lab, "shared");
    lab.assert_settled();
    for (old, new, flags) in [
        ("8G", "9G", ""),
        ("storage: shared", "storage: local-lvm", ""),
        ("one", "two", ""),
        ("cores: 1", "cores: 2", "--restart 104"),
        ("cores: 1", "cores: 1", "--replace 104 --allow-destroy 104"),
    ] {
        lab.manifest(manifest.replace(old, new));
        lab.apply(flags).exits(4).writes_nothing().says("cannot be reached").never_says("not on its storage");
    }
    lab.pxctl("destroy --yes").exits(4).writes_nothing();

    lab.manifest(manifest.replace("[a]", "[b]"));
    lab.converge();
    fault.release();
}

#[test]
fn a_guest_is_not_replaced_while_its_image_is_out_of_reach() {
    let lab = Lab::applied(container(&[ROOTFS]));
    cut_off(&lab, "shared");
    lab.apply("--replace 110 --allow-destroy 110").exits(4).writes_nothing().says("cannot be reached");
}

#[test]
fn an_iso_is_deleted_through_another_node_or_waits_for_its_own() {
    for (disks, code) in [(SHARED_DISK, 0), (DISK, 4)] {
        let lab = Lab::applied(vm(&[disks, "cloud_init: { user_data: '#cloud-config' }"]));
        lab.delete(104);
        lab.set_online("pve1", false);
        lab.pxctl("destroy --yes").exits(code);
        assert_eq!(lab.files().is_empty(), code == 0);
    }
}

#[test]
fn an_iso_that_is_left_on_an_unreachable_storage_is_not_forgotten() {
    let lab = Lab::applied(vm(&[SHARED_DISK, "cloud_init: { user_data: '#cloud-config' }"]));
    lab.delete(104);
    let fault = cut_off(&lab, "shared");
    lab.pxctl("destroy --yes").exits(4).writes_nothing();
    fault.release();
    lab.pxctl("destroy --yes").succeeds();
    assert!(lab.files().is_empty());
}
