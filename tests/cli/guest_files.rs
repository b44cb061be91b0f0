//! The ephemeral `guest_file`.

use crate::support::*;

const TOKEN: &str = "K10-jöin-tøken";
const PATH: &str = "/srv/join token";
const HANDOVER: &str = "
ephemeral:
  guest_file:
    token: { guest: '${vm.server.vmid}', path: /srv/join token }
vm:
  server:
    vmid: 104
    node: pve1
    agent: true
    disks: { scsi0: { storage: local-lvm, size: 8G } }
  worker:
    vmid: 105
    node: pve1
    cloud_init: { user_data: '#!join <${ephemeral.guest_file.token.value}>' }
";

fn handover(major: u8) -> Lab {
    let lab = Lab::on(major);
    lab.manifest(HANDOVER);
    put(&lab, json!(format!("{TOKEN}\n")));
    lab
}

fn put(lab: &Lab, content: Value) {
    lab.hook("guests/104", json!({ "files": { PATH: content } }));
}

#[track_caller]
fn assert_handed_over(lab: &Lab, token: &str) {
    let iso = lab.iso("pve1", &lab.volume(105, "ide2"));
    assert!(String::from_utf8_lossy(&iso).contains(&format!("#!join <{token}>")));
}

fn reads(run: &Run) -> usize {
    run.requests.iter().filter(|request| request.path.ends_with("/file-read")).count()
}

#[test]
fn a_token_passes_from_one_guest_to_the_next_and_is_not_kept() {
    for major in [8, 9] {
        let lab = handover(major);
        crate::doctor::follow_advice(&lab);
        assert_eq!(reads(lab.plan().is(&["create vm.server", "create vm.worker"])), 0);
        assert_eq!(reads(&lab.converge_with("-vv")), 1);
        assert_handed_over(&lab, TOKEN);
        lab.converge().writes_nothing();
        assert_eq!(reads(lab.pxctl("status").succeeds()), 0);
        assert_eq!(reads(lab.pxctl("destroy --yes").succeeds()), 0);
        lab.assert_never_leaked(TOKEN);
    }
}

#[test]
fn a_guest_that_is_replaced_is_read_only_afterwards() {
    let lab = handover(9);
    lab.converge();
    let hold = lab.hold("POST /104/status/start$", "after");
    let apply = lab.start_apply("--replace vm.server --allow-destroy 104").until(&hold);
    put(&lab, json!("a-new-token"));
    hold.release();
    assert_eq!(reads(apply.finish().succeeds()), 1);
    assert_handed_over(&lab, "a-new-token");
    lab.assert_settled();
}

#[test]
fn another_change_of_the_guest_leaves_the_reader_of_its_file_alone() {
    let lab = handover(9);
    lab.converge();
    lab.edit("agent: true", "agent: true\n    tags: [k3s]");
    lab.converge().leaves_alone(105);
}

#[test]
fn an_apply_waits_for_the_agent() {
    let lab = handover(9);
    let silence = json!({ "effect": "status", "status": 500, "message": "QEMU guest agent is not running" });
    lab.fault("GET /file-read$", silence);
    assert_eq!(reads(&lab.converge()), 2);

    let lab = handover(9);
    lab.edit("token }", "token, timeout: 1s }");
    lab.hook("guests/104", json!({ "silent_agent": true }));
    lab.apply("").exits(1).says("does not answer within 1s");
    assert_eq!(lab.vmids(), [104]);
}

#[test]
fn a_file_that_cannot_be_read_whole_stops_its_dependents() {
    for (hook, cause) in [
        (json!({ "files": { PATH: null } }), "there is no such file"),
        (json!({ "files": { PATH: { "size": 20_000_000 } } }), "16 MiB"),
        (json!({ "blocked_calls": ["guest-file-open"] }), "has been disabled"),
    ] {
        let lab = handover(9);
        lab.hook("guests/104", hook);
        lab.apply("").exits(1).says(cause).says(&lab.place_of("path:"));
        assert_eq!(lab.vmids(), [104]);
        lab.rejects_at("path:").says(cause);
    }
}

#[test]
fn a_guest_that_is_off_defers_only_what_needs_its_file() {
    let lab = handover(9);
    lab.converge();
    lab.power(104, "stop");
    lab.manifest(format!("{HANDOVER}pool: {{ other: {{}} }}"));
    lab.plan().is(&["create pool.other", "deferred vm.worker"]).says("VM 104 is not running");
    lab.apply("").leaves_alone(105);
    assert!(lab.dump()["pools"]["other"].is_object());
    lab.power(104, "start");
    lab.assert_settled();
}

#[test]
fn a_file_that_nothing_needs_any_longer_may_be_gone() {
    let lab = handover(9);
    lab.edit("vmid: 105", "vmid: 105\n    lifecycle: { ignore_changes: [cloud_init.user_data] }");
    lab.converge();
    put(&lab, Value::Null);
    lab.manifest(lab.read("cluster.yaml") + "pool: { other: {} }");
    lab.converge().leaves_alone(105);
    lab.power(104, "stop");
    lab.assert_settled();
}

#[test]
fn what_is_no_vm_or_no_path_is_named() {
    let lab = handover(9);
    lab.edit("'${vm.server.vmid}'", "110");
    lab.rejects_at("guest:").says("sees no VM 110").says("vm.NAME.vmid");
    lab.add_ostemplate();
    lab.create_container(110, "hostname=dns");
    lab.rejects_at("guest:").says("is a container");
    for path in ["token", "/srv/grüß"] {
        lab.manifest(HANDOVER.replace(PATH, path));
        lab.pxctl("validate").exits(1).says("an absolute path in ASCII");
    }
}

#[test]
fn a_missing_privilege_is_named() {
    let lab = handover(9);
    lab.converge();
    lab.set_env("PXCTL_TOKEN", &lab.token_with(&[("/", "PVEAuditor")]));
    lab.rejects_at("path:").says("lacks VM.GuestAgent.FileRead on /vms/104");
}

#[test]
fn the_built_in_sandbox_gives_a_stand_in() {
    let lab = handover(9);
    lab.select("-f cluster.yaml --sandbox");
    assert!(lab.converge().says("2 created").requests.is_empty());
}

#[test]
fn a_command_gets_a_file_that_another_has_written_and_needs_it_only_once() {
    let lab = handover(9);
    lab.edit("token }", "token, depends_on: [run.invite] }");
    lab.edit(
        "cloud_init: { user_data: '#!join <${ephemeral.guest_file.token.value}>' }",
        &format!("agent: true\n    {DISK}"),
    );
    let runs = "run:
  invite: { guest: '${vm.server.vmid}', args: [invite] }
  join: { guest: '${vm.worker.vmid}', args: [join], stdin: '${ephemeral.guest_file.token.value}' }";
    lab.manifest(lab.read("cluster.yaml") + runs);
    put(&lab, Value::Null);
    let hold = lab.hold("GET /104/agent/exec-status$", "before");
    let apply = lab.start_apply("").until(&hold);
    put(&lab, json!(TOKEN));
    hold.release();
    apply.finish().succeeds();
    assert_eq!(lab.guest(105)["executed"][0]["input"], TOKEN);
    put(&lab, Value::Null);
    lab.converge().writes_nothing();
    lab.assert_never_leaked(TOKEN);
}
