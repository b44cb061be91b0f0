//! The operations that are struck, and the applies with a safeguard.

use super::scenarios::{SHARED, Written, change};
use crate::support::*;

const ROLL_BACK: &str = "snapshot rollback 104 before --yes --allow-destroy 104";
const RESTORE: &str = "restore cluster --yes --allow-destroy cluster";

pub const OPERATIONS: &[Written] = &[
    Written { name: "snapshot", prepare: running, command: "snapshot create 104 before --yes" },
    Written {
        name: "snapshot deletion",
        prepare: snapshotted,
        command: "snapshot delete 104 before --yes --allow-destroy 104",
    },
    Written { name: "snapshot first", prepare: to_restart, command: "apply --yes --snapshot --restart 104" },
    Written { name: "rollback", prepare: snapshotted, command: ROLL_BACK },
    Written { name: "rollback under HA", prepare: snapshotted_under_ha, command: ROLL_BACK },
    Written { name: "backup", prepare: running, command: "backup 104 --storage local --yes" },
    Written { name: "backup first", prepare: to_destroy, command: "apply --yes --allow-destroy 104 --backup-to local" },
    Written { name: "restore", prepare: backed_up_vm, command: RESTORE },
    Written { name: "restore container", prepare: backed_up_container, command: RESTORE },
];

/// Whether the command does its work once more when it is typed again: a user who asks for a backup gets a new one.
pub fn is_repeated(command: &str) -> bool {
    ["rollback", "backup", "restore"].iter().any(|word| command.contains(word))
}

fn apply_then(lab: &Lab, manifest: String, vmid: u32, command: &str) {
    lab.manifest(manifest);
    lab.apply("").succeeds();
    lab.guest_writes(vmid, "old");
    lab.pxctl(command).succeeds();
    lab.guest_writes(vmid, "new");
}

fn running(lab: &Lab) {
    change(lab, vm(&[DISK]), vm(&[DISK]));
}

fn to_restart(lab: &Lab) {
    change(lab, vm(&[DISK, "cores: 1"]), vm(&[DISK, "cores: 2"]));
}

fn to_destroy(lab: &Lab) {
    change(lab, vm(&[DISK]), NOTHING);
}

fn snapshotted(lab: &Lab) {
    apply_then(lab, vm(&[DISK]), 104, "snapshot create 104 before --yes");
}

/// The manager acts at once, since waiting for it would make the number of requests vary.
fn snapshotted_under_ha(lab: &Lab) {
    lab.hook("cluster", json!({ "ha_delay_ms": 0 }));
    let disk = SHARED.replace("8G", "8G, format: qcow2");
    apply_then(lab, vm(&[&disk, "ha: true"]), 104, "snapshot create 104 before --yes");
}

fn backed_up_vm(lab: &Lab) {
    apply_then(lab, vm(&[DISK, NIC]), 104, "backup 104 --storage local --yes");
}

fn backed_up_container(lab: &Lab) {
    apply_then(lab, container(&[ROOTFS]), 110, "backup 110 --storage local --yes");
}
