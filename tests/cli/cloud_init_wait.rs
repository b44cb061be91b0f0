//! `wait_for: cloud_init`.

use crate::support::*;

const RESULT: &str = "/run/cloud-init/result.json";
const SUCCESS: &str = r#"{"v1": {"errors": []}}"#;
const NEXT: &str = "  next: { vmid: 105, depends_on: [vm.web] }\n";

fn waiting(major: u8) -> Lab {
    let lab = Lab::on(major);
    let data = "cloud_init: { user_data: '#cloud-config one' }";
    lab.manifest(vm(&[DISK, "agent: true", data, "lifecycle: { wait_for: cloud_init }"]) + NEXT);
    lab
}

#[test]
fn dependents_wait_until_it_has_finished_even_across_a_kill() {
    let lab = waiting(9);
    lab.hook("guests/104", json!({ "files": { RESULT: null } }));
    let apply = lab.start_apply("");
    apply.wait_for("waiting for cloud-init");
    apply.kill();
    assert_eq!(lab.vmids(), [104]);

    let apply = lab.start_apply("");
    apply.wait_for("waiting for cloud-init");
    lab.hook("guests/104", json!({ "files": { RESULT: SUCCESS } }));
    apply.finish().succeeds();
    assert_eq!(lab.vmids(), [104, 105]);
    let again = lab.converge();
    again.check(!again.requests.iter().any(|request| request.path.contains("/agent/")), "it asks a settled guest");
}

#[test]
fn a_failure_is_an_error_that_quotes_no_data_and_a_restart_with_better_data_fixes_it() {
    let lab = waiting(9);
    let failure = json!({ "v1": { "errors": ["('scripts_user', RuntimeError('join --token hunter2'))"] } });
    lab.hook("guests/104", json!({ "files": { RESULT: failure.to_string() } }));
    for _ in 0..2 {
        lab.apply("").exits(1).says("cloud-init failed in scripts_user").never_says("hunter2");
        assert_eq!(lab.vmids(), [104]);
    }
    lab.edit("one", "two");
    lab.hook("guests/104", json!({ "files": { RESULT: SUCCESS } }));
    assert_eq!(lab.converge_with("--restart 104").events_of(104), ["shutdown", "start"]);
}

#[test]
fn what_waiting_cannot_fix_is_an_error_at_once() {
    for (hook, cause) in [
        (json!({ "files": { RESULT: null, "/run/cloud-init/disabled": "" } }), "cloud-init did not run"),
        (json!({ "files": { RESULT: "[]" } }), "is not as cloud-init writes it"),
        (json!({ "blocked_calls": ["guest-file-open"] }), "has been disabled"),
    ] {
        let lab = waiting(9);
        lab.hook("guests/104", hook);
        lab.apply("").exits(1).says(cause).never_says("gave up");
    }
}

#[test]
fn a_guest_that_has_switched_it_off_since_can_be_restarted() {
    let lab = waiting(9);
    lab.converge();
    lab.hook("guests/104", json!({ "files": { RESULT: null, "/run/cloud-init/disabled": "" } }));
    lab.edit("agent: true", "agent: true\n    cores: 2");
    assert_eq!(lab.converge_with("--restart 104").events_of(104), ["shutdown", "start"]);
}

#[test]
fn it_takes_only_the_privilege_to_read_files() {
    for (major, privilege) in [(8, "VM.Monitor"), (9, "VM.GuestAgent.FileRead")] {
        let lab = waiting(major);
        lab.pxctl("doctor").says(privilege).never_says("Unrestricted").never_says("GuestAgent.Audit");
        crate::doctor::follow_advice(&lab);
        lab.converge();
    }
}

#[test]
fn it_takes_a_vm_with_an_agent() {
    let lab = waiting(9);
    lab.edit("agent: true", "agent: false");
    lab.rejects_at("wait_for").says("no guest agent");
    Lab::with(container(&[ROOTFS, "lifecycle: { wait_for: cloud_init }"])).rejects_at("wait_for").says("container");
}
