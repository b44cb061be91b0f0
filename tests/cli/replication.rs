//! `replication`, which is all the jobs of one guest. `registry.rs` takes it through its life.

use crate::support::*;

const STACK: &str = "
storage:
  zfs: { type: zfspool, pool: tank }
vm:
  db: { vmid: 104, node: pve1, state: stopped, disks: { scsi0: { storage: zfs, size: 1G } } }
replication:
  copies: { guest: 104, nodes: [pve1, pve2, pve3], schedule: '*/5' }
";

fn jobs(lab: &Lab) -> Vec<Value> {
    lab.dump()["replication_jobs"].as_object().unwrap().values().map(|job| job["options"].clone()).collect()
}

fn targets(lab: &Lab) -> Vec<String> {
    let active = jobs(lab).into_iter().filter(|job| job["remove_job"].is_null());
    let mut targets: Vec<String> = active.map(|job| job["target"].as_str().unwrap().to_owned()).collect();
    targets.sort();
    targets
}

#[test]
fn a_migration_turns_a_job_round_and_changes_nothing() {
    let lab = Lab::applied(STACK);
    assert_eq!(targets(&lab), ["pve2", "pve3"]);
    lab.edit("node: pve1", "node: pve2");
    lab.plan().is(&["update vm.db"]);
    lab.converge();
    assert_eq!(targets(&lab), ["pve1", "pve3"]);
}

#[test]
fn a_guest_that_leaves_the_nodes_is_replicated_to_them_all() {
    let lab = Lab::applied(
        STACK.replace(", pve3]", "]").replace("node: pve1,", "node: pve1, lifecycle: { ignore_changes: [node] },"),
    );
    lab.admin("POST /nodes/pve1/qemu/104/migrate target=pve3");
    lab.converge();
    assert_eq!(targets(&lab), ["pve1", "pve2"]);
}

#[test]
fn every_job_gets_the_options_and_one_that_differs_is_fixed() {
    let lab = Lab::applied(STACK);
    lab.admin("PUT /cluster/replication/104-1 schedule=daily comment=theirs");
    assert_eq!(lab.converge().writes().len(), 1);
    lab.edit("schedule: '*/5'", "rate: 2.5");
    lab.converge();
    assert!(jobs(&lab).iter().all(|job| job["rate"] == "2.5" && job["schedule"].is_null()));
    assert_eq!(jobs(&lab)[1]["comment"], "theirs");
}

#[test]
fn a_copy_goes_only_by_consent_and_a_node_can_come_back() {
    let lab = Lab::applied(STACK);
    lab.edit(", pve3]", "]");
    lab.needs_consent(&["--allow-destroy replication.copies"]).says("volumes on pve3");
    assert_eq!(targets(&lab), ["pve2"]);
    lab.edit("pve2]", "pve2, pve3]");
    lab.converge();
    assert_eq!(targets(&lab), ["pve2", "pve3"]);
    lab.edit("schedule:", "disable: true, schedule:");
    lab.needs_consent(&["--allow-destroy replication.copies"]);
}

#[test]
fn the_jobs_come_back_with_a_replaced_guest() {
    for stack in [STACK.to_owned(), STACK.replace("vmid: 104, ", "").replace("104", "'${vm.db.vmid}'")] {
        let lab = Lab::applied(stack);
        lab.converge_with("--replace vm.db --allow-destroy vm.db");
        assert_eq!(targets(&lab), ["pve2", "pve3"]);
    }
}

#[test]
fn a_guest_is_destroyed_only_once_its_copies_are_gone() {
    let lab = Lab::applied(STACK);
    let hold = lab.hold("DELETE /qemu/104$", "before");
    let destroy = lab.spawn("destroy --yes -f cluster.yaml").until(&hold);
    assert_eq!(jobs(&lab), Vec::<Value>::new());
    hold.release();
    destroy.finish().succeeds();
}

#[test]
fn a_run_that_is_killed_between_two_jobs_is_finished_by_the_next() {
    let lab = Lab::with(STACK);
    let hold = lab.hold("POST /cluster/replication$", "after");
    lab.start_apply("").until(&hold).kill();
    hold.release();
    lab.converge();
    assert_eq!(targets(&lab), ["pve2", "pve3"]);
}

#[test]
fn a_job_that_could_not_work_is_refused_at_plan() {
    let lab = Lab::new();
    lab.admin("POST /storage storage=narrow type=zfspool pool=tank nodes=pve1,pve2");
    lab.create_vm(200, "scsi0=narrow:1 scsi1=local-lvm:1");
    lab.create_vm(201, "scsi0=shared:1");
    lab.create_vm(202, "scsi0=narrow:1");
    for (body, message) in [
        ("guest: 200, nodes: [pve1, pve2]", "`scsi1` of VMID 200 cannot be replicated"),
        ("guest: 201, nodes: [pve1, pve2]", "has a volume on local ZFS"),
        ("guest: 202, nodes: [pve1, pve3]", "node pve3 has no storage `narrow`"),
        ("guest: 202, nodes: [pve1]", "which the guest is on"),
        ("guest: 202, nodes: [pve1, pve9]", "no node `pve9`"),
    ] {
        lab.manifest(format!("replication:\n  copies: {{ {body} }}"));
        lab.rejects_at("copies").says(message);
    }
    lab.manifest(STACK.replace("storage: zfs", "storage: local-lvm"));
    lab.rejects_at("copies").says("has a volume on local ZFS");
}

#[test]
fn version_8_wants_another_privilege() {
    let lab = Lab::on(8);
    lab.manifest(STACK);
    crate::doctor::follow_advice(&lab);
    lab.converge();
    assert_eq!(targets(&lab), ["pve2", "pve3"]);
}
