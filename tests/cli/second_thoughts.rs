//! A run is killed, and the next one has been told something else.

use crate::support::*;

const UPLOAD: [&str; 4] = ["node: pve1", "storage: local", "content: iso", "source: tools.iso"];

#[test]
fn a_cloud_init_iso_that_was_being_deleted_is_uploaded_again() {
    let lab = Lab::applied(vm(&[DISK, "cloud_init: { user_data: one }"]));
    lab.start_apply("--replace 104 --allow-destroy 104").until(&lab.hold("DELETE /content/", "after")).kill();
    lab.converge();
    assert_eq!((lab.files(), lab.status(104)), (vec![lab.volume(104, "ide2")], "running".to_owned()));
}

#[test]
fn a_cloud_init_iso_that_was_deleted_with_its_vm_is_uploaded_again() {
    let lab = Lab::applied(vm(&[DISK, "cloud_init: { user_data: one }"]));
    let iso = lab.volume(104, "ide2");
    lab.delete(104);
    lab.admin(&format!("DELETE /nodes/pve1/storage/local/content/{}", iso.replace('/', "%2F")));
    lab.converge();
    assert_eq!(lab.files(), [iso]);
}

#[test]
fn what_a_killed_run_made_is_destroyed_like_the_rest() {
    let volume = block("volume", "data", &["node: pve1", "storage: shared", "vmid: 9999", "size: 1G"]);
    for (manifest, request) in [
        ("pool: { team: {} }".to_owned(), "/pools$"),
        (volume, "/content$"),
        (block("file", "tools", &UPLOAD), "/upload$"),
    ] {
        let lab = Lab::with(manifest);
        lab.write("tools.iso", "content");
        let untouched = lab.dump();
        lab.start_apply("").until(&lab.hold(&format!("POST {request}"), "after")).kill();
        lab.pxctl("destroy --yes").succeeds();
        assert_eq!(lab.dump(), untouched, "{request}");
    }
}

#[test]
fn a_source_that_changed_after_a_killed_upload_is_noticed() {
    let lab = Lab::with(block("file", "tools", &UPLOAD));
    lab.write("tools.iso", "old");
    lab.start_apply("").until(&lab.hold("POST /upload$", "after")).kill();
    lab.write("tools.iso", "rebuilt");
    lab.converge_with("--allow-destroy file.tools");
    assert_eq!(lab.iso("pve1", "local:iso/tools.iso"), b"rebuilt");
}

#[test]
fn a_second_attempt_to_take_a_guest_sends_the_same_marker() {
    for command in ["apply --yes --adopt 104", "import vm 104"] {
        let lab = Lab::with(vm(&[]));
        lab.create_vm(104, "");
        lab.fault("PUT /config$", json!({ "effect": "timeout", "times": 4 }));
        let first = lab.pxctl(command).exits(1).clone();
        lab.pxctl(command).succeeds();
        assert!(first.writes()[0].param("description").unwrap().contains(&lab.marker(104, "token").unwrap()));
        lab.assert_settled();
    }
}

#[test]
fn a_guest_is_started_again_when_its_removal_or_conversion_is_called_off() {
    for (edited, flags) in
        [(NOTHING.to_owned(), "--allow-destroy 104"), (vm(&[DISK, "template: true"]), "--restart 104")]
    {
        let lab = Lab::applied(vm(&[DISK]));
        lab.manifest(edited);
        lab.start_apply(flags).until(&lab.hold("POST /status/(stop|shutdown)$", "after")).kill();
        lab.manifest(vm(&[DISK]));
        lab.converge();
        assert_eq!(lab.status(104), "running", "{flags}");
    }
}

#[test]
fn a_guest_that_did_become_a_template_is_not_started() {
    let lab = Lab::applied(vm(&[DISK]));
    lab.manifest(vm(&[DISK, "template: true"]));
    lab.start_apply("--restart 104").until(&lab.hold("POST /template$", "after")).kill();
    lab.manifest(vm(&[DISK]));
    lab.converge().writes_nothing();
}

#[test]
fn a_killed_import_is_finished_by_the_next() {
    let lab = Lab::with(NOTHING);
    lab.create_vm(104, "name=db");
    lab.spawn("import vm 104").until(&lab.hold("PUT /config$", "after")).kill();
    lab.run("import vm 104").succeeds().writes_nothing();
    lab.run("state list").says("vm.db").never_says("unfinished");
    lab.assert_settled();
}
