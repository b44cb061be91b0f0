//! The drains and image rolls that are struck.

use super::scenarios::{SHARED, Written};
use crate::image_rolls::rebuild;
use crate::support::*;

pub const MOVES: &[Written] = &[
    Written { name: "drain", prepare: drain, command: "drain pve1 --yes" },
    Written { name: "drain container", prepare: drain_container, command: "drain pve1 --yes --restart 110" },
    Written { name: "drain HA guest", prepare: drain_ha, command: "drain pve1 --yes" },
    Written { name: "create before destroy", prepare: successor, command: "apply --yes --allow-destroy 102" },
    Written { name: "replace with", prepare: replace_with, command: "apply --yes --allow-destroy cluster" },
];

fn applied(lab: &Lab, manifest: String) {
    lab.manifest(manifest);
    lab.apply("").succeeds();
}

/// Its ISO has to be taken out, and uploaded again on the other node.
fn drain(lab: &Lab) {
    applied(lab, vm(&[DISK, "cloud_init: { user_data: '#cloud-config', iso_storage: local }"]));
}

fn drain_container(lab: &Lab) {
    applied(lab, container(&[ROOTFS]));
}

/// The manager acts at once, since waiting for it would make the number of requests vary.
fn drain_ha(lab: &Lab) {
    lab.hook("cluster", json!({ "ha_delay_ms": 0 }));
    applied(lab, vm(&[SHARED, "ha: true"]));
}

fn successor(lab: &Lab) {
    lab.add_template("shared", "");
    let lifecycle = "lifecycle: { replace_on: [clone], create_before_destroy: true }";
    applied(lab, block("vm", "web", &["node: pve1", "clone: { vmid: 9000 }", "cores: 2", lifecycle]));
    rebuild(lab, "new");
}

fn replace_with(lab: &Lab) {
    let manifest = "vm:
      db: { vmid: 104, node: pve1, name: old, lifecycle: { replace_on: [name] } }
      cache: { vmid: 105, node: pve2, lifecycle: { replace_with: [vm.db] } }";
    applied(lab, manifest.to_owned());
    lab.edit("old", "new");
}
