//! What the HA manager does on several nodes, and on version 8.

use serde_json::json;

use super::Sandbox;

#[tokio::test]
async fn a_finished_task_has_only_filed_a_request() {
    let sandbox = Sandbox::with_prompt_ha(9).await;
    sandbox.ok("POST /nodes/pve1/qemu vmid=100 scsi0=local-lvm:1 ha-managed=1").await;
    sandbox.hook("cluster", json!({ "ha_frozen": true })).await;
    sandbox.ok("POST /nodes/pve1/qemu/100/status/start").await;
    sandbox.ok("POST /nodes/pve1/qemu/100/migrate target=pve2").await;
    assert_eq!(sandbox.get("/nodes/pve1/qemu/100/status/current").await["status"], "stopped");
    sandbox.hook("cluster", json!({ "ha_frozen": false })).await;
    assert_eq!(sandbox.get("/nodes/pve2/qemu/100/status/current").await["status"], "running");
    assert_eq!(sandbox.volumes().await, ["pve2 local-lvm:vm-100-disk-0"]);

    sandbox.ok("PUT /cluster/ha/resources/vm:100 state=ignored").await;
    let upid = sandbox.send("POST /nodes/pve2/qemu/100/status/stop").await.unwrap();
    assert!(upid.as_str().unwrap().contains(":qmstop:"));
}

#[tokio::test]
async fn rules_place_started_guests() {
    let sandbox = Sandbox::with_prompt_ha(9).await;
    for vmid in 100..103 {
        sandbox.ok(&format!("POST /nodes/pve1/qemu vmid={vmid} ha-managed=1 start=1")).await;
    }
    let add = "POST /cluster/ha/rules";
    sandbox.ok(&format!("{add} rule=pair type=resource-affinity affinity=positive resources=vm:100,vm:101")).await;
    sandbox.ok(&format!("{add} rule=home type=node-affinity resources=vm:100 nodes=pve3")).await;
    sandbox.ok(&format!("{add} rule=apart type=resource-affinity affinity=negative resources=vm:100,vm:102")).await;
    sandbox
        .fails(&format!("{add} rule=no type=resource-affinity affinity=negative resources=vm:100,vm:101"), "invalid")
        .await;
    // A migration against the rules is undone.
    sandbox.ok("POST /nodes/pve3/qemu/101/migrate target=pve2 online=1").await;
    for (vmid, node) in [(100, "pve3"), (101, "pve3"), (102, "pve1")] {
        assert_eq!(sandbox.guest(vmid).await["node"], node);
    }
    sandbox.hook("cluster", json!({ "online": { "pve3": false } })).await;
    let recovered = sandbox.guest(100).await;
    assert_eq!((&recovered["node"], &recovered["status"]), (&json!("pve2"), &json!("running")));
}

#[tokio::test]
async fn rules_are_held_against_each_other() {
    let sandbox = Sandbox::with_prompt_ha(9).await;
    for vmid in 100..104 {
        sandbox.ok(&format!("POST /nodes/pve1/qemu vmid={vmid} ha-managed=1 start=1")).await;
    }
    let place = "POST /cluster/ha/rules type=node-affinity";
    let tie = "POST /cluster/ha/rules type=resource-affinity";
    sandbox.ok(&format!("{tie} rule=pair affinity=positive resources=vm:100,vm:101")).await;
    sandbox.fails(&format!("{place} rule=aa resources=vm:100 nodes=pve1:2,pve2:1"), "multiple priorities").await;
    sandbox.ok(&format!("{place} rule=aa resources=vm:100 nodes=pve1")).await;
    sandbox.fails(&format!("{place} rule=bb resources=vm:101 nodes=pve1"), "other node affinity rule").await;
    sandbox.ok(&format!("{place} rule=bb resources=vm:102 nodes=pve1")).await;
    sandbox.fails(&format!("{tie} rule=apart affinity=negative resources=vm:100,vm:102"), "less nodes").await;

    sandbox.ok("POST /nodes/pve1/qemu/103/migrate target=pve2 online=1").await;
    sandbox.ok(&format!("{tie} rule=apart affinity=negative resources=vm:100,vm:103")).await;
    let blocking = &sandbox.get("/nodes/pve2/qemu/103/migrate").await["not_allowed_nodes"]["pve1"];
    assert_eq!(blocking["blocking-ha-resources"][0]["sid"], "vm:100");
    sandbox.fails("POST /nodes/pve2/qemu/103/migrate target=pve1 online=1", "exit code 2").await;
}

#[tokio::test]
async fn version_8_has_groups_and_no_rules() {
    let sandbox = Sandbox::with_prompt_ha(8).await;
    sandbox.fails("GET /cluster/ha/rules", "501").await;
    sandbox.create_container(100).await;
    sandbox.ok("POST /cluster/ha/groups group=east nodes=pve2 restricted=1").await;
    sandbox.ok("POST /cluster/ha/resources sid=100 group=east").await;
    assert_eq!(sandbox.get("/nodes/pve2/lxc/100/status/current").await["ha"]["state"], "started");
    sandbox.fails("DELETE /cluster/ha/groups/east", "used by service 'ct:100'").await;
    sandbox.hook("guests/100", json!({ "node": "pve3" })).await;
    assert_eq!(sandbox.guest(100).await["node"], "pve3");
}

#[tokio::test]
async fn a_failed_start_must_be_cleared_by_disabling() {
    let sandbox = Sandbox::with_prompt_ha(9).await;
    sandbox.ok("POST /nodes/pve1/qemu vmid=100 net0=virtio,bridge=vmbr9 ha-managed=1 start=1").await;
    assert_eq!(sandbox.get("/cluster/resources?type=vm").await[0]["hastate"], "error");
    sandbox.fails("PUT /cluster/ha/resources/vm:100 state=stopped", "error state").await;
    sandbox.ok("PUT /cluster/ha/resources/vm:100 state=disabled").await;
    sandbox.ok("PUT /cluster/ha/resources/vm:100 state=stopped").await;
}

#[tokio::test]
async fn the_manager_cannot_migrate_a_vm_with_a_local_iso() {
    let sandbox = Sandbox::with_prompt_ha(9).await;
    let file = "content=iso filename=a.iso url=https://example.invalid/a";
    sandbox.ok(&format!("POST /nodes/pve1/storage/local/download-url {file}")).await;
    sandbox.ok("POST /nodes/pve1/qemu vmid=100 ide2=local:iso/a.iso,media=cdrom ha-managed=1 start=1").await;
    for (medium, node) in [("local:iso/a.iso", "pve1"), ("none", "pve2")] {
        sandbox.ok(&format!("PUT /nodes/pve1/qemu/100/config ide2={medium},media=cdrom")).await;
        sandbox.ok("POST /nodes/pve1/qemu/100/migrate target=pve2 online=1").await;
        assert_eq!(sandbox.guest(100).await["node"], node);
    }
}

#[tokio::test]
async fn a_rules_comment_is_decoded_as_it_is_written() {
    let sandbox = Sandbox::with_prompt_ha(9).await;
    sandbox.ok("POST /nodes/pve1/qemu vmid=100 ha-managed=1").await;
    let rule = "POST /cluster/ha/rules rule=home type=node-affinity resources=vm:100 nodes=pve1";
    sandbox.fails(&format!("{rule} comment=日本"), "Wide character").await;
    sandbox.ok(&format!("{rule} comment=%41")).await;
    assert_eq!(sandbox.get("/cluster/ha/rules/home").await["comment"], "A");
}
