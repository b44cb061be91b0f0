//! Faults, locks and the other conditions that hooks set.

use serde_json::json;

use super::Sandbox;

const CREATE: &str = "POST /nodes/pve1/qemu vmid=100 scsi0=local-lvm:1";

#[tokio::test]
async fn each_effect_leaves_what_it_should() {
    for (mut rule, outcome, volumes, lock) in [
        (json!({ "effect": "lost_reply" }), "no reply", 1, None),
        (json!({ "effect": "unreachable" }), "595", 0, None),
        (json!({ "effect": "timeout", "applied": true }), "596", 1, None),
        (json!({ "effect": "status", "status": 503, "message": "busy" }), "503 busy", 0, None),
        (json!({ "effect": "fail_task", "message": "broken" }), "unable to create VM 100 - broken", 0, None),
        (json!({ "effect": "kill_task" }), "unexpected status", 0, Some("create")),
        (json!({ "effect": "warn_task" }), "WARNINGS: 1", 1, None),
        (json!({ "effect": "lock_timeout" }), "pve-storage-local-lvm' - got timeout", 0, None),
    ] {
        let sandbox = Sandbox::new().await;
        (rule["path"], rule["params"]) = (json!("/qemu$"), json!({ "vmid": 100 }));
        sandbox.hook("faults", rule).await;
        sandbox.ok("POST /nodes/pve1/qemu vmid=101").await;
        sandbox.fails(CREATE, outcome).await;
        assert_eq!(sandbox.volumes().await.len(), volumes, "{outcome}");
        let guest = sandbox.guest(100).await;
        assert_eq!((guest.is_object(), guest["config"]["lock"].as_str()), (volumes > 0 || lock.is_some(), lock));
    }
}

#[tokio::test]
async fn a_held_request_outlives_its_client() {
    let sandbox = Sandbox::new().await;
    sandbox.hook("faults", json!({ "path": "/qemu$", "effect": "hold", "at": "before" })).await;
    sandbox.hook("faults", json!({ "path": "/qemu$", "effect": "hold", "at": "after" })).await;
    tokio::select! {
        reply = sandbox.send(CREATE) => panic!("not held: {reply:?}"),
        _ = sandbox.hook("faults/0/wait", json!({})) => {}
    }
    assert!(sandbox.guest(100).await.is_null());
    sandbox.hook("faults/0/release", json!({})).await;
    sandbox.hook("faults/1/wait", json!({})).await;
    assert_eq!(sandbox.guest(100).await["status"], "stopped");
}

#[tokio::test]
async fn clones_share_their_source_and_writers_wait_for_it() {
    let sandbox = Sandbox::new().await;
    sandbox.ok(CREATE).await;
    sandbox.hook("cluster", json!({ "lock_wait_ms": 20 })).await;
    let (upid, _) = sandbox.hold("POST /nodes/pve1/qemu/100/clone newid=101").await;
    assert_eq!(sandbox.guest(101).await["config"], json!({ "lock": "clone" }));
    assert_eq!(sandbox.get("/nodes/pve1/tasks source=active").await[0]["upid"], upid);
    sandbox.ok("POST /nodes/pve1/qemu/100/clone newid=102").await;
    sandbox.fails("PUT /nodes/pve1/qemu/100/config cores=2", "lock-100.conf' - got timeout").await;

    sandbox.ok(&format!("DELETE /nodes/pve1/tasks/{upid}")).await;
    assert_eq!(sandbox.exit_status(&upid).await, "clone failed: received interrupt");
    assert!(sandbox.guest(101).await.is_null());
    sandbox.ok("PUT /nodes/pve1/qemu/100/config cores=2").await;
}

#[tokio::test]
async fn a_busy_or_full_storage_fails_a_create_and_keeps_nothing() {
    let sandbox = Sandbox::new().await;
    sandbox.hook("cluster", json!({ "capacity": { "local-lvm": 1 << 30 } })).await;
    sandbox.fails(&format!("{CREATE} scsi1=local-lvm:1"), "No space left").await;
    sandbox.hook("cluster", json!({ "lock_wait_ms": 20, "storage_lock_ms": 60_000 })).await;
    sandbox.send("POST /nodes/pve1/qemu vmid=100 scsi0=shared:1").await.unwrap();
    sandbox.fails("POST /nodes/pve2/qemu vmid=101 scsi0=shared:1", "got lock request timeout").await;
    assert!(sandbox.volumes().await.is_empty());
}

#[tokio::test]
async fn the_cluster_can_lag_and_lose_nodes_and_quorum() {
    let sandbox = Sandbox::new().await;
    sandbox.hook("cluster", json!({ "listing": "freeze" })).await;
    sandbox.ok(CREATE).await;
    sandbox.hook("guests/100", json!({ "node": "pve2", "lock": "backup" })).await;
    assert_eq!(sandbox.volumes().await, ["pve2 local-lvm:vm-100-disk-0"]);
    sandbox.fails("PUT /nodes/pve2/qemu/100/config cores=2", "VM is locked (backup)").await;
    assert_eq!(sandbox.get("/cluster/resources type=vm").await[0]["status"], "unknown");
    sandbox.hook("cluster", json!({ "listing": "refresh", "online": { "pve2": false }, "quorate": false })).await;
    assert_eq!(sandbox.get("/cluster/resources type=vm").await[0]["status"], "stopped");
    sandbox.fails("GET /nodes/pve2/qemu/100/config", "595").await;
    sandbox.fails("POST /nodes/pve1/qemu vmid=101", "no quorum").await;
}

#[tokio::test]
async fn a_worker_that_does_not_start_leaves_only_what_its_handler_wrote() {
    let sandbox = Sandbox::new().await;
    sandbox.create_container(100).await;
    sandbox.ok("POST /nodes/pve1/qemu vmid=101").await;
    sandbox.hook("faults", json!({ "path": "", "method": "POST", "effect": "no_worker", "times": 3 })).await;
    for call in ["qemu vmid=102 name=new", "qemu/101/clone newid=103", "lxc/100/clone newid=104"] {
        sandbox.fails(&format!("POST /nodes/pve1/{call}"), "500 got no worker upid - start worker failed").await;
    }
    assert_eq!(sandbox.guest(102).await["config"], json!({ "lock": "create" }));
    assert!(sandbox.guest(103).await.is_null());
    assert_eq!(sandbox.guest(100).await["config"]["lock"], "disk");
    sandbox.fails("DELETE /nodes/pve1/qemu/102", "VM is locked (create)").await;
    sandbox.fails("PUT /nodes/pve1/qemu/102/config delete=lock", "only root can set 'lock' config").await;
    sandbox.fails("DELETE /nodes/pve1/lxc/104", "500 CT is locked (create)").await;
}

#[tokio::test]
async fn without_quorum_each_write_fails_in_its_own_way() {
    let sandbox = Sandbox::new().await;
    sandbox.ok("POST /nodes/pve1/qemu vmid=100 scsi0=local-lvm:1 start=1").await;
    sandbox.hook("cluster", json!({ "quorate": false })).await;
    assert_eq!(sandbox.get("/cluster/status").await[0]["quorate"], 0);
    sandbox.fails("PUT /nodes/pve1/qemu/100/config cores=2", "Permission denied").await;
    sandbox.fails("POST /pools poolid=team", "cfs-lock 'file-user_cfg' error: no quorum!").await;
    sandbox.ok("POST /nodes/pve1/qemu/100/status/stop").await;
    sandbox.fails("DELETE /nodes/pve1/qemu/100", "Permission denied").await;
    assert!(sandbox.guest(100).await.is_object() && sandbox.volumes().await.is_empty());
}

#[tokio::test]
async fn a_removed_node_leaves_its_guests_and_an_offline_storage_hides_its_volumes() {
    let sandbox = Sandbox::new().await;
    sandbox.ok("POST /nodes/pve3/qemu vmid=100").await;
    sandbox.hook("cluster", json!({ "remove_node": "pve3", "storage_online": { "shared": false } })).await;
    assert_eq!(sandbox.get("/cluster/resources type=vm").await[0]["status"], "unknown");
    sandbox.fails("GET /nodes/pve3/qemu/100/config", "500 hostname lookup 'pve3' failed").await;
    sandbox.fails("GET /nodes/pve1/storage/shared/content", "storage 'shared' is not online").await;
    assert_eq!(sandbox.get("/nodes/pve1/storage/shared/status").await["active"], 0);
}
