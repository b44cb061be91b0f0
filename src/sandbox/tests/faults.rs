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
