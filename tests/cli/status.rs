//! `pxctl status`.

use crate::support::*;

#[track_caller]
fn status(lab: &Lab, flags: &str, code: i32) -> Value {
    lab.pxctl(&format!("status --format json --detailed-exitcode {flags}")).exits(code).writes_nothing().json()
}

fn fields(object: &Value, names: &str) -> Value {
    names.split(' ').map(|name| object[name].clone()).collect()
}

#[test]
fn it_shows_what_runs_and_what_was_changed_outside() {
    let nic = "networks: { net0: { bridge: vmbr0, ip: 192.0.2.10/24 } }";
    let web = vm(&["cores: 1", "tags: [a]", "disks: { scsi0: { storage: shared, size: 8G } }", nic, "ha: true"]);
    let lab = Lab::applied(web + &container(&[ROOTFS, "state: stopped"]) + "pool: { team: { comment: ours } }");
    let clean = status(&lab, "", 0);
    let names = "address vmid node power ipv4 ha drift pending undeclared snapshots has_backup";
    assert_eq!(
        fields(&clean["guests"][1], names),
        json!(["vm.web", 104, "pve1", "running", "192.0.2.10", true, [], [], [], [], false])
    );
    assert_eq!(fields(&clean["guests"][0], "address power ipv4 ha"), json!(["container.dns", "stopped", null, false]));
    lab.pxctl("status").succeeds().says("No drift.").says("never");

    lab.configure(104, "cores=4 tags=b scsi1=shared:1 net1=virtio,bridge=vmbr0");
    lab.admin("PUT /pools/team comment=theirs");
    let drifted = status(&lab, "", 2);
    let expected = json!([["tags", "cores"], ["cores"], ["disks.scsi1", "networks.net1"]]);
    assert_eq!(fields(&drifted["guests"][1], "drift pending undeclared"), expected);
    assert_eq!(drifted["objects"][0]["values"], json!([{ "path": "comment", "declared": "ours", "actual": "theirs" }]));
    lab.pxctl("status").succeeds().says("cores 1 → 4").says("pool.team").says("1 guest awaits a restart");

    assert_eq!(fields(&status(&lab, "110", 0), "objects"), json!([[]]));
    assert_eq!(fields(&status(&lab, "pool.team", 2), "guests"), json!([[]]));
    lab.pxctl("status vm.wbe").exits(1).says("did you mean `vm.web`");
    lab.converge();
    status(&lab, "cluster", 0);
}

#[test]
fn an_edit_is_no_drift_and_its_restart_is_pending() {
    let lab = Lab::applied(vm(&["cores: 1", DISK]));
    lab.edit("cores: 1", "cores: 2");
    assert_eq!(status(&lab, "", 0)["edited"], 1);
    lab.converge();
    assert_eq!(fields(&status(&lab, "", 2)["guests"][0], "drift pending"), json!([[], ["cores"]]));
    lab.converge_with("--restart 104");
    lab.edit("pve1", "pve2");
    status(&lab, "", 0);
    lab.converge();
    lab.hook("guests/104", json!({ "node": "pve3" }));
    assert_eq!(fields(&status(&lab, "", 2)["guests"][0], "node drift"), json!(["pve3", ["node"]]));
}

#[test]
fn a_disk_has_drifted_only_if_it_grew_after_the_apply() {
    let lab = Lab::with(vm(&["clone: { vmid: 9000 }", "disks: { scsi0: { size: 4G } }"]));
    lab.add_template("local-lvm", "");
    lab.converge();
    assert_eq!(fields(&status(&lab, "", 0)["guests"][0], "drift undeclared"), json!([[], ["networks.net0"]]));
    lab.admin("PUT /nodes/pve1/qemu/104/resize disk=scsi0 size=16G");
    lab.converge();
    assert_eq!(status(&lab, "", 2)["guests"][0]["drift"], json!(["disks.scsi0.size"]));
}

#[test]
fn a_guest_that_cannot_be_read_is_unknown_and_one_that_is_gone_is_lost() {
    let lab = Lab::applied("vm: { a: { vmid: 104, node: pve1 }, b: { vmid: 105, node: pve2 }, c: { node: pve1 } }");
    lab.set_online("pve2", false);
    let offline = status(&lab, "", 4);
    assert_eq!(
        fields(&offline["guests"][1], "condition power snapshots has_backup"),
        json!(["unknown", "unknown", null, null])
    );
    lab.pxctl("status").succeeds().says("node pve2 is offline").never_says("No drift.");
    lab.set_online("pve2", true);

    lab.delete(104);
    lab.describe(105, "mine now");
    lab.delete(100);
    lab.create_vm(100, "name=stranger");
    let guests = status(&lab, "", 2)["guests"].take();
    let found: Vec<Value> = guests.as_array().unwrap().iter().map(|guest| fields(guest, "condition code")).collect();
    assert_eq!(json!(found), json!([["lost", "deleted_outside"], ["lost", "marker_lost"], ["lost", "no_longer_ours"]]));
}

#[test]
fn an_auditor_sees_drift_without_a_quorum_and_is_not_told_that_there_is_no_backup() {
    let lab = Lab::applied(vm(&["cores: 1", "state: stopped", DISK]));
    lab.configure(104, "cores=2");
    lab.set_env("PXCTL_TOKEN", &lab.token_with(&[("/", "PVEAuditor")]));
    lab.hook("cluster", json!({ "quorate": false }));
    assert_eq!(fields(&status(&lab, "", 2)["guests"][0], "drift has_backup"), json!([["cores"], null]));
}

#[test]
fn the_last_backup_is_this_guests_and_not_its_vmids() {
    let lab = Lab::with(vm(&["disks: { scsi0: { storage: local-lvm, size: 1G } }", "state: stopped"]));
    let back_up = || lab.admin("POST /nodes/pve1/vzdump vmid=104 storage=shared remove=0");
    lab.create_vm(104, "name=earlier scsi0=local-lvm:1");
    back_up();
    lab.delete(104);
    lab.converge();
    assert_eq!(fields(&status(&lab, "", 0)["guests"][0], "has_backup last_backup"), json!([false, null]));
    lab.admin("POST /nodes/pve1/vzdump vmid=104 storage=local remove=0");
    lab.admin("POST /nodes/pve1/qemu/104/snapshot snapname=before");
    let guest = status(&lab, "", 0)["guests"][0].take();
    assert_eq!(fields(&guest, "has_backup snapshots"), json!([true, ["before"]]));
    assert!(guest["last_backup_volid"].as_str().unwrap().starts_with("local:backup/"));
    lab.pxctl("status").says("min ago");
}

#[test]
fn it_asks_no_agent_unless_it_is_told_to() {
    let lab = Lab::applied(vm(&[DISK, NIC, "agent: true"]));
    lab.pxctl("status").says("--ask-agents");
    let leased = status(&lab, "--ask-agents", 0)["guests"][0]["ipv4"].clone();
    assert!(leased.is_string());
    lab.manifest(lab.read("cluster.yaml") + "outputs: { ip: '${vm.web.ipv4}' }");
    lab.converge();
    let asked = lab.fault("GET /agent/", json!({ "effect": "unreachable" }));
    assert_eq!(status(&lab, "", 0)["guests"][0]["ipv4"], leased);
    assert!(!asked.has_struck());
}

#[test]
fn it_reads_little_more_than_a_plan() {
    let group = ["count: 60", "vmid: ${200 + count.index}", "node: pve${count.index % 3 + 1}", "agent: true", NIC];
    let lab = Lab::applied(block("vm", "web", &group));
    let plan = lab.pxctl("plan").requests.len();
    assert!(lab.pxctl("status --quick").succeeds().requests.len() <= plan);
    let whole = lab.pxctl("status");
    let is_column = |request: &&Request| request.path.ends_with("/snapshot") || request.path.ends_with("/content");
    let columns = whole.requests.iter().filter(is_column).count();
    assert_eq!(columns, 60 + 4, "one for each guest, and one for each storage for backups");
    assert!(2 * (whole.requests.len() - columns) <= 3 * plan);
}

#[test]
fn it_shows_no_secret() {
    let nic = "networks: { net0: { bridge: vmbr0, ip: '${var.ip}' } }";
    let variables = "variables: { ip: { sensitive: true }, notes: { sensitive: true } }";
    let lab = Lab::with(vm(&[nic, "description: ${var.notes}"]) + variables);
    lab.set_env("PXCTL_VAR_ip", "192.0.2.77/24");
    lab.set_env("PXCTL_VAR_notes", "first-secret");
    lab.converge();
    lab.describe(104, &lab.config(104, "description").replace("first", "second"));
    let commands =
        ["status", "status --format json", "watch --cycles 1", "watch --cycles 1 --format json", "accept --yes"];
    for command in commands.into_iter().chain(["watch --cycles 1 --heal -vv", "history"]) {
        let run = lab.pxctl(command);
        run.succeeds().says("description");
        for secret in ["192.0.2.77", "first-secret", "second-secret"] {
            run.never_says(secret);
            lab.assert_not_stored(secret);
        }
    }
    lab.assert_settled();
}
