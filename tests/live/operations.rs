//! The commands of day two: snapshots, backups, restores, drains, image rolls, status and drift.

use serde_json::Value;

use crate::nodes::{SMALL_DISK, container, needs_two_nodes, on_shared_storage};
use crate::scenarios::{CONFIG, vm};
use crate::suite::{Outcome, Written, named};
use crate::trial::{Skip, Trial};

pub const ALL: &[Written] = named![
    snapshot_and_rollback,
    apply_with_snapshot,
    vm_backup_and_restore,
    container_backup_and_restore,
    backup_before_destroy,
    vm_from_archive,
    container_from_archive,
    status_accept_and_heal,
    drain,
    image_roll
];

const CONTAINER_CONFIG: &str = "/nodes/%NODE/lxc/%A/config";
const NIC: &str = "networks: { net0: { bridge: %BRIDGE } }";

fn storage_type(trial: &Trial) -> Value {
    trial.call("GET /nodes/%NODE/storage/%STORAGE/status")["type"].take()
}

/// A disk that can have snapshots.
fn disk_for_snapshots(trial: &Trial) -> Result<String, Skip> {
    match storage_type(trial).as_str().unwrap() {
        "dir" | "nfs" | "cifs" => Ok(SMALL_DISK.replace("size:", "format: qcow2, size:")),
        "lvm" => Err(Skip("the storage is of type lvm, which has no snapshots".into())),
        _ => Ok(SMALL_DISK.to_owned()),
    }
}

fn option(trial: &Trial, config: &str, name: &str) -> Value {
    trial.call(&format!("GET {config}"))[name].take()
}

fn snapshots(trial: &Trial) -> usize {
    trial.call("GET /nodes/%NODE/qemu/%A/snapshot").as_array().unwrap().len() - 1
}

fn assert_settled(trial: &Trial) {
    trial.exits("plan --detailed-exitcode", 0);
}

fn snapshot_and_rollback(trial: &Trial) -> Outcome {
    trial.manifest(&vm("running", &format!("tags: [old], {}", disk_for_snapshots(trial)?)));
    trial.converge("");
    trial.exits("snapshot create vm.a before --yes", 0);
    assert!(trial.exits("snapshot list vm.a", 0).contains("before"));
    trial.edit("[old]", "[new]");
    trial.converge("");
    trial.exits("snapshot rollback vm.a before --yes", 3);
    trial.exits("snapshot rollback vm.a before --yes --allow-destroy vm.a", 0);
    assert_eq!(option(trial, CONFIG, "tags"), "old");
    trial.shows("/nodes/%NODE/qemu/%A/status/current", r#""status":"running""#);
    trial.converge("");
    trial.exits("snapshot delete vm.a before --yes --allow-destroy vm.a", 0);
    assert_eq!(snapshots(trial), 0);
    Ok(())
}

fn apply_with_snapshot(trial: &Trial) -> Outcome {
    trial.manifest(&vm("stopped", &format!("cores: 1, {}", disk_for_snapshots(trial)?)));
    trial.converge("");
    trial.edit("cores: 1", "cores: 2");
    trial.exits("apply --yes --snapshot", 0);
    assert_settled(trial);
    assert_eq!(snapshots(trial), 1);
    trial.exits("snapshot rollback %A --yes --allow-destroy %A", 0);
    assert_eq!(option(trial, CONFIG, "cores"), 1);
    trial.converge("");
    Ok(())
}

/// Backs the applied guest up twice, changes its memory by hand, and restores it.
fn back_up_and_restore(trial: &Trial, config: &str) {
    for _ in 0..2 {
        trial.exits("backup %A --storage %FILES --yes", 0);
    }
    assert_eq!(trial.archives().len(), 2);
    let memory = option(trial, config, "memory");
    trial.call(&format!("PUT {config} memory=192"));
    trial.exits("restore %A --yes", 3);
    trial.exits("restore %A --yes --allow-destroy %A", 0);
    assert_eq!(option(trial, config, "memory"), memory);
    assert_settled(trial);
}

fn vm_backup_and_restore(trial: &Trial) -> Outcome {
    trial.will_back_up()?;
    let disks = SMALL_DISK.replace("{ scsi0:", "{ scsi1: { storage: %STORAGE, size: 32M, backup: false }, scsi0:");
    trial.manifest(&vm("stopped", &format!("description: 'Grüße: 100%', {NIC}, {disks}")));
    trial.converge("");
    let left_out = option(trial, CONFIG, "scsi1");
    back_up_and_restore(trial, CONFIG);
    assert_eq!(option(trial, CONFIG, "scsi1"), left_out);
    Ok(())
}

fn container_backup_and_restore(trial: &Trial) -> Outcome {
    trial.needs("TEMPLATE").and(trial.will_back_up())?;
    trial.manifest(&container("running", &format!("ostype: unmanaged, {NIC}")));
    trial.converge("");
    back_up_and_restore(trial, CONTAINER_CONFIG);
    trial.shows("/nodes/%NODE/lxc/%A/status/current", r#""status":"running""#);
    Ok(())
}

fn backup_before_destroy(trial: &Trial) -> Outcome {
    trial.will_back_up()?;
    trial.manifest(&vm("stopped", &format!("{NIC}, {SMALL_DISK}")));
    trial.converge("");
    let hardware = || ["net0", "smbios1"].map(|name| option(trial, CONFIG, name));
    let before = hardware();
    trial.exits("destroy --yes --backup-to %FILES", 0);
    trial.manifest(&vm("stopped", &format!("restore: '{}'", trial.archives()[0])));
    trial.converge("");
    assert_eq!(hardware(), before);
    Ok(())
}

fn vm_from_archive(trial: &Trial) -> Outcome {
    trial.will_back_up()?;
    let disks =
        "scsi0=%STORAGE:0.125 scsi1=%STORAGE:0.125,backup=0 efidisk0=%STORAGE:1,efitype=4m ide2=%STORAGE:cloudinit";
    trial.provide(&[
        format!("POST /nodes/%NODE/qemu vmid=%B name=%P-b cores=2 net0=virtio,bridge=%BRIDGE ipconfig0=ip=192.0.2.7/24 {disks}"),
        "POST /nodes/%NODE/qemu/%B/template".into(),
        "POST /nodes/%NODE/vzdump vmid=%B storage=%FILES".into(),
    ]);
    let original = trial.call("GET /nodes/%NODE/qemu/%B/config");
    let more = format!("restore: '{}', networks: {{ net0: {{ ip: 192.0.2.8/24 }} }}", trial.archives()[0]);
    trial.manifest(&vm("running", &more));
    trial.converge("");
    let copy = trial.call(&format!("GET {CONFIG}"));
    assert!(copy["cores"] == 2 && copy["net0"] != original["net0"] && copy["smbios1"] != original["smbios1"], "{copy}");
    assert!(["scsi1", "efidisk0", "unused0"].iter().all(|slot| copy.get(slot).is_none()), "{copy}");
    assert_eq!(trial.call("GET /nodes/%NODE/qemu/%B/config"), original);
    Ok(())
}

fn container_from_archive(trial: &Trial) -> Outcome {
    trial.needs("TEMPLATE").and(trial.will_back_up())?;
    let nic = "networks: { net0: { bridge: %BRIDGE, ip: 192.0.2.7/24 } }";
    let original = container("stopped", &format!("ostype: unmanaged, {nic}"));
    trial.manifest(&original);
    trial.converge("");
    trial.exits("backup %A --storage %FILES --yes", 0);
    let copy = format!("  b: {{ vmid: %B, hostname: %P-b, node: %NODE, restore: '{}' }}", trial.archives()[0]);
    trial.manifest(&(original + &copy));
    trial.exits("apply --yes", 3);
    trial.edit("restore:", "networks: { net0: { ip: 192.0.2.8/24 } }, restore:");
    trial.converge("");
    trial.shows("/nodes/%NODE/lxc/%B/status/current", r#""status":"running""#);
    trial.shows("/nodes/%NODE/lxc/%B/config", r#""rootfs":"%STORAGE:"#);
    Ok(())
}

fn status_accept_and_heal(trial: &Trial) -> Outcome {
    trial.manifest(&vm("stopped", "cores: 1"));
    trial.converge("");
    trial.exits("status --detailed-exitcode", 0);
    trial.call(&format!("PUT {CONFIG} cores=2 net0=virtio,bridge=%BRIDGE"));
    let status: Value = serde_json::from_str(&trial.exits("status --detailed-exitcode --format json", 2)).unwrap();
    assert_eq!([&status["guests"][0]["drift"][0], &status["guests"][0]["undeclared"][0]], ["cores", "networks.net0"]);
    trial.exits("accept --yes", 0);
    assert!(trial.read("cluster.yaml").contains("cores: 2"));
    trial.converge("");
    trial.call(&format!("PUT {CONFIG} cores=3"));
    trial.exits("watch --heal --cycles 1", 0);
    assert_eq!(option(trial, CONFIG, "cores"), 2);
    assert_settled(trial);
    Ok(())
}

fn drain(trial: &Trial) -> Outcome {
    needs_two_nodes(trial)?;
    trial.manifest(&on_shared_storage(trial, &vm("running", SMALL_DISK))?);
    trial.converge("");
    let is_home = || trial.cluster.try_call(&trial.fill(&format!("GET {CONFIG}"))).is_ok();
    trial.exits("drain %NODE --yes", 0);
    trial.converge("");
    assert!(!is_home());
    trial.exits("drain %NODE --undo --yes", 0);
    trial.converge("");
    assert!(is_home());
    Ok(())
}

fn image_roll(trial: &Trial) -> Outcome {
    let lifecycle = "lifecycle: { replace_on: [clone], create_before_destroy: true }";
    let clone = format!("  b: {{ name: %P-b, node: %NODE, state: stopped, clone: {{ vmid: %A }}, {lifecycle} }}");
    trial.manifest(&(vm("null", &format!("template: true, {SMALL_DISK}")) + &clone));
    trial.converge("");
    trial.shows("/nodes/%NODE/qemu/%B/config", "%P-b");
    trial.converge("--replace %A --allow-destroy %P");
    trial.shows("/nodes/%NODE/qemu/%C/config", "%P-b");
    assert!(trial.cluster.try_call(&trial.fill("GET /nodes/%NODE/qemu/%B/config")).is_err());
    Ok(())
}
