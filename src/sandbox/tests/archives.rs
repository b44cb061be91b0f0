//! What the recordings cannot show of snapshots and backups: data, privileges, locks, failures and other storages.

use serde_json::{Value, json};

use super::Sandbox;

const VM: &str = "/nodes/pve1/qemu/100";
const BACKUP: &str = "POST /nodes/pve1/vzdump vmid=100 storage=shared";

impl Sandbox {
    async fn write(&self, data: &str) {
        self.hook("guests/100", json!({ "write": data })).await;
    }

    async fn data(&self) -> Vec<Value> {
        self.inspect("dump").await["volumes"].as_array().unwrap().iter().map(|row| row["data"].clone()).collect()
    }

    async fn archives(&self, storage: &str) -> Vec<String> {
        let rows = self.get(&format!("/nodes/pve1/storage/{storage}/content content=backup")).await;
        rows.as_array().unwrap().iter().map(|row| row["volid"].as_str().unwrap().to_owned()).collect()
    }

    async fn fail_next_task(&self) {
        self.hook("faults", json!({ "method": "POST", "path": "", "effect": "fail_task" })).await;
    }
}

async fn with_vm() -> Sandbox {
    let sandbox = Sandbox::with_prompt_ha(9).await;
    sandbox.ok("POST /nodes/pve1/qemu vmid=100 scsi0=local-lvm:1 description=mine").await;
    sandbox
}

#[tokio::test]
async fn a_rollback_and_a_restore_bring_back_the_data() {
    let sandbox = with_vm().await;
    sandbox.write("first").await;
    sandbox.ok(&format!("POST {VM}/snapshot snapname=one")).await;
    sandbox.write("second").await;
    sandbox.ok(BACKUP).await;
    sandbox.ok(&format!("POST {VM}/snapshot/one/rollback")).await;
    assert_eq!(sandbox.data().await, ["first"]);
    sandbox
        .ok(&format!("POST /nodes/pve1/qemu vmid=100 force=1 archive={}", sandbox.archives("shared").await[0]))
        .await;
    assert_eq!(sandbox.data().await, ["second"]);
}

#[tokio::test]
async fn a_guest_runs_after_a_rollback_if_its_memory_was_saved_or_ha_wants_it() {
    let sandbox = with_vm().await;
    sandbox.ok(&format!("POST {VM}/status/start")).await;
    sandbox.ok(&format!("POST {VM}/snapshot snapname=warm vmstate=1")).await;
    sandbox.ok(&format!("POST {VM}/snapshot snapname=cold")).await;
    for (name, status) in [("cold", "stopped"), ("warm", "running")] {
        sandbox.ok(&format!("POST {VM}/snapshot/{name}/rollback")).await;
        assert_eq!(sandbox.guest(100).await["status"], status);
    }
    sandbox.ok(&format!("DELETE {VM}/snapshot/warm")).await;
    assert_eq!(sandbox.volumes().await, ["pve1 local-lvm:vm-100-disk-0"]);
    sandbox.ok("POST /cluster/ha/resources sid=vm:100 state=started").await;
    sandbox.ok(&format!("POST {VM}/snapshot/cold/rollback")).await;
    assert_eq!(sandbox.guest(100).await["status"], "running");
}

#[tokio::test]
async fn zfs_rolls_back_only_to_the_newest_snapshot() {
    let sandbox = Sandbox::new().await;
    sandbox.ok("POST /storage storage=tank type=zfspool pool=tank content=images").await;
    sandbox.ok("POST /nodes/pve1/qemu vmid=100 scsi0=tank:1 start=1").await;
    for name in ["one", "two"] {
        sandbox.ok(&format!("POST {VM}/snapshot snapname={name}")).await;
    }
    sandbox.fails(&format!("POST {VM}/snapshot/one/rollback"), "is not most recent snapshot").await;
    assert_eq!(sandbox.guest(100).await["status"], "running");
    sandbox.ok(&format!("POST {VM}/snapshot/two/rollback")).await;
}

#[tokio::test]
async fn a_backup_follows_the_retention_of_its_storage_unless_told_otherwise() {
    let sandbox = with_vm().await;
    sandbox.ok("PUT /storage/shared prune-backups=keep-last=1").await;
    sandbox.ok(BACKUP).await;
    sandbox.logs(&format!("{BACKUP} remove=0"), "max backup limit of 1").await;
    sandbox.ok(&format!("{BACKUP} prune-backups=keep-all=1")).await;
    assert_eq!(sandbox.archives("shared").await.len(), 2);
    sandbox.ok(BACKUP).await;
    assert_eq!(sandbox.archives("shared").await.len(), 1);
}

#[tokio::test]
async fn a_backup_locks_its_guest_and_tells_why_it_failed_only_in_its_log() {
    let sandbox = with_vm().await;
    let (upid, release) = sandbox.hold(BACKUP).await;
    sandbox.fails(&format!("PUT {VM}/config cores=2"), "VM is locked (backup)").await;
    sandbox.hook(&release, json!({})).await;
    assert_eq!(sandbox.exit_status(&upid).await, "OK");
    sandbox.fail_next_task().await;
    sandbox.fails(BACKUP, "job errors").await;
    assert_eq!(sandbox.guest(100).await["config"]["lock"], Value::Null);
    sandbox.hook("guests/100", json!({ "lock": "migrate" })).await;
    sandbox.logs(BACKUP, "ERROR: Backup of VM 100 failed - VM is locked (migrate)").await;
    assert_eq!(sandbox.guest(100).await["config"]["lock"], "migrate");
    sandbox.fails("POST /nodes/pve1/vzdump vmid=100 storage=local-lvm", "wrong content type").await;
}

#[tokio::test]
async fn a_backup_server_names_archives_in_its_own_way() {
    let sandbox = with_vm().await;
    sandbox
        .ok("POST /storage storage=vault type=pbs server=pbs.example datastore=a username=a@pbs password=12345678")
        .await;
    sandbox.ok("POST /nodes/pve1/vzdump vmid=100 storage=vault").await;
    let archive = sandbox.archives("vault").await.remove(0);
    assert!(archive.starts_with("vault:backup/vm/100/20") && archive.ends_with('Z'), "{archive}");
    sandbox.ok(&format!("POST /nodes/pve2/qemu vmid=101 archive={archive}")).await;
    assert_eq!(sandbox.guest(101).await["config"]["description"], "mine");
}

#[tokio::test]
async fn a_restore_that_fails_leaves_a_bare_vm_and_no_container() {
    let sandbox = with_vm().await;
    sandbox.create_container(101).await;
    sandbox.ok("POST /nodes/pve1/vzdump vmid=100,101 storage=shared").await;
    let [container, vm] = sandbox.archives("shared").await.try_into().unwrap();
    sandbox.fail_next_task().await;
    sandbox.fails(&format!("POST /nodes/pve1/qemu vmid=100 force=1 archive={vm}"), "simulated").await;
    assert_eq!(sandbox.guest(100).await["config"], json!({ "memory": "128" }));
    sandbox.fail_next_task().await;
    let restore = format!("POST /nodes/pve1/lxc vmid=101 force=1 restore=1 ostemplate={container}");
    sandbox.fails(&restore, "unable to restore CT 101 - simulated").await;
    assert_eq!(sandbox.guest(101).await, Value::Null);
    assert_eq!(sandbox.volumes().await, [""; 0]);
    sandbox.fails(&format!("POST /nodes/pve1/qemu vmid=102 storage=none archive={vm}"), "does not exist").await;
    assert_eq!(sandbox.guest(102).await["config"], json!({}));
}

#[tokio::test]
async fn archives_are_hidden_from_a_caller_who_could_not_make_them() {
    let sandbox = with_vm().await;
    sandbox.ok(BACKUP).await;
    sandbox.ok("POST /access/users userid=ann@pve").await;
    let token = sandbox.send("POST /access/users/ann@pve/token/ci privsep=0").await.unwrap();
    let listed = async || {
        let url = format!("{}/api2/json/nodes/pve1/storage/shared/content?content=backup", sandbox.server.endpoint);
        let header = format!("PVEAPIToken=ann@pve!ci={}", token["value"].as_str().unwrap());
        let reply = sandbox.client.get(url).header("Authorization", header).send().await.unwrap();
        reply.json::<Value>().await.unwrap()["data"].as_array().unwrap().len()
    };
    for (role, count) in [("PVEAuditor", 0), ("PVEDatastoreUser", 0), ("PVEVMUser", 1)] {
        sandbox.ok(&format!("PUT /access/acl path=/ users=ann@pve roles={role}")).await;
        assert_eq!(listed().await, count, "{role}");
    }
}

#[tokio::test]
async fn a_delay_inside_a_task_keeps_the_storage_locked() {
    let sandbox = Sandbox::new().await;
    sandbox.hook("cluster", json!({ "lock_wait_ms": 1 })).await;
    sandbox.hook("faults", json!({ "path": "/qemu$", "effect": "delay", "ms": 3_600_000, "at": "storage" })).await;
    sandbox.send("POST /nodes/pve1/qemu vmid=100 scsi0=shared:1").await.unwrap();
    sandbox.fails("POST /nodes/pve2/qemu vmid=101 scsi0=shared:1", "got lock request timeout").await;
}
