//! What is tried across nodes.

use crate::cluster::poll;
use crate::occupants::is_guest;
use crate::scenarios::{DISK, vm};
use crate::suite::{Outcome, Written, named};
use crate::trial::{Skip, Trial};

pub const ALL: &[Written] = named![
    live_migration,
    live_migration_on_shared_storage,
    offline_migration,
    migration_with_cloud_init,
    running_container_migration,
    stopped_container_migration,
    clone_to_another_node,
    clone_from_shared_storage,
    container_clone_to_another_node,
    ha_rule_moves_a_guest,
    spreading
];

pub const SMALL_DISK: &str = "disks: { scsi0: { storage: %STORAGE, size: 32M } }";

pub fn needs_two_nodes(trial: &Trial) -> Outcome {
    if trial.nodes.len() < 2 {
        return Err(Skip("the cluster has one node".into()));
    }
    Ok(())
}

/// Puts the disks of a manifest on a shared storage.
pub fn on_shared_storage(trial: &Trial, text: &str) -> Result<String, Skip> {
    needs_two_nodes(trial)?;
    let mut storages = ["STORAGE", "SECOND_STORAGE"].into_iter().filter_map(|name| trial.cluster.setting(name));
    let shared = storages.find(|name| trial.call(&format!("GET /nodes/%NODE/storage/{name}/status"))["shared"] == 1);
    Ok(text.replace("%STORAGE", shared.ok_or(Skip("neither storage for disks is shared".into()))?))
}

pub fn container(state: &str, more: &str) -> String {
    let origin = "ostemplate: '%TEMPLATE', disks: { rootfs: { storage: %STORAGE, size: 1G } }";
    format!("container:\n  a: {{ vmid: %A, hostname: %P-a, node: %NODE, state: {state}, {origin}, {more} }}\n")
}

/// Moves the guest at `TYPE/%A`, and asserts that it arrives in the same state, and leaves no volume behind.
fn migrate(trial: &Trial, manifest: &str, guest: &str, flags: &str) -> Outcome {
    needs_two_nodes(trial)?;
    trial.needs_all_in(manifest)?;
    trial.manifest(manifest);
    trial.converge("");
    let before = trial.call(&format!("GET /nodes/%NODE/{guest}/status/current"));
    let objects = trial.cluster.occupants().len();
    trial.edit("node: %NODE", "node: %OTHER");
    trial.converge(flags);
    assert_eq!(trial.call(&format!("GET /nodes/%OTHER/{guest}/status/current"))["status"], before["status"]);
    assert_eq!(trial.cluster.occupants().len(), objects);
    Ok(())
}

fn live_migration(trial: &Trial) -> Outcome {
    migrate(trial, &vm("running", SMALL_DISK), "qemu/%A", "")
}

fn live_migration_on_shared_storage(trial: &Trial) -> Outcome {
    migrate(trial, &on_shared_storage(trial, &vm("running", SMALL_DISK))?, "qemu/%A", "")
}

fn offline_migration(trial: &Trial) -> Outcome {
    migrate(trial, &vm("stopped", SMALL_DISK), "qemu/%A", "")
}

fn migration_with_cloud_init(trial: &Trial) -> Outcome {
    migrate(trial, &vm("stopped", &format!("{SMALL_DISK}, cloud_init: {{ user: admin }}")), "qemu/%A", "")
}

fn running_container_migration(trial: &Trial) -> Outcome {
    migrate(trial, &container("running", ""), "lxc/%A", "--restart %A")
}

fn stopped_container_migration(trial: &Trial) -> Outcome {
    migrate(trial, &container("stopped", ""), "lxc/%A", "")
}

/// Clones the template `%A` to `%B` on the other node.
fn clone(trial: &Trial, template: &str, guest_type: &str) -> Outcome {
    needs_two_nodes(trial)?;
    trial.needs_all_in(template)?;
    trial.manifest(&format!("{template}  b: {{ vmid: %B, state: stopped, node: %OTHER, clone: {{ vmid: %A }} }}"));
    trial.converge("");
    trial.shows(&format!("/nodes/%OTHER/{guest_type}/%B/config"), "-%B-disk-0");
    trial.shows(&format!("/nodes/%NODE/{guest_type}/%A/config"), r#""template":1"#);
    Ok(())
}

fn clone_to_another_node(trial: &Trial) -> Outcome {
    clone(trial, &vm("null", &format!("template: true, {SMALL_DISK}")), "qemu")
}

fn clone_from_shared_storage(trial: &Trial) -> Outcome {
    clone(trial, &on_shared_storage(trial, &vm("null", &format!("template: true, {DISK}")))?, "qemu")
}

fn container_clone_to_another_node(trial: &Trial) -> Outcome {
    clone(trial, &container("null", "template: true"), "lxc")
}

fn ha_rule_moves_a_guest(trial: &Trial) -> Outcome {
    trial.needs("HA")?;
    let guest = on_shared_storage(trial, &vm("running", &format!("ha: true, {SMALL_DISK}")))?;
    if trial.cluster.major() < 9 {
        return Err(Skip("HA rules came with version 9".into()));
    }
    trial.manifest(&(guest + "ha_rule: { %P: { type: node-affinity, guests: [%A], nodes: { %NODE: 1 } } }"));
    trial.converge("");
    trial.edit("nodes: { %NODE: 1 }", "nodes: { %OTHER: 1 }");
    trial.exits("apply --yes", 0);
    let status = || trial.cluster.try_call(&trial.fill("GET /nodes/%OTHER/qemu/%A/status/current")).ok();
    let has_arrived = || status().filter(|it| it["status"] == "running" && it["ha"]["state"] == "started");
    assert!(poll(has_arrived).is_some(), "HA did not move the guest");
    // pxctl does not fetch it back from where HA has put it.
    trial.converge("");
    trial.shows("/nodes/%OTHER/qemu/%A/status/current", r#""status":"running""#);
    Ok(())
}

fn spreading(trial: &Trial) -> Outcome {
    needs_two_nodes(trial)?;
    let count_on = |node: &str| {
        let start = trial.fill(&format!("/nodes/{node}/"));
        trial.cluster.occupants().iter().filter(|path| is_guest(path) && path.starts_with(&start)).count()
    };
    trial.manifest("vm: { %P: { count: 4, node: [%NODE, %OTHER], state: stopped } }");
    trial.converge("");
    assert_eq!([count_on("%NODE"), count_on("%OTHER")], [2, 2]);
    trial.edit("[%NODE, %OTHER]", "[%OTHER]");
    trial.converge("");
    assert_eq!([count_on("%NODE"), count_on("%OTHER")], [0, 4]);
    Ok(())
}
